import mpmath
import numpy as np
import pandas as pd
import pytest
import quantized_reference as ref
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from scantid import lags
from scantid import quantized as qz

CURVE = qz.FlipCurve(ref.curve)
PLAIN = qz.Comparator("above", 0.3, 1.2, 0.1)
SIZES = st.sampled_from([1, 2, 7, 8, 9, 15, 17, 255, 256, 257, 511, 512, 513, 1023, 1025])
SEEDS = st.integers(0, 2**32)


def rates(rng, n):
    return rng.choice([0, 0.01, 0.3, 0.5, 0.8, 1], n)


FLIPS = {
    "none": 0.0,
    "constant": 0.2,
    "mostly": 0.9,
    "always": 1.0,
    "per-sample": rates,
    "asymmetric": qz.Asymmetric(0.05, 0.3),
    "never up": qz.Asymmetric(0, 0.3),
    "never down": qz.Asymmetric(0.3, 0),
    "always up": qz.Asymmetric(1, 0.3),
    "always down": qz.Asymmetric(0.3, 1),
    "near threshold": qz.NearThreshold(0.3, 2),
    "certain at threshold": qz.NearThreshold(1, 0.1),
    "curve": CURVE,
}


def check(regressors, matrix, sensor, rng, *, readings=None, weights=None, first=0):
    """Compare all four sums at random taps; rows before `first` must not count."""
    n, p = matrix.shape
    theta = rng.standard_normal(p) / np.sqrt(p) / max(1, np.nanmax(np.abs(matrix)) / 4)
    if readings is None:
        readings = ref.draw(matrix @ theta, sensor, rng)
    counts = (np.arange(n) >= first) * (1.0 if weights is None else weights.astype(float))
    expected = ref.sums(matrix, readings.astype(float).clip(0), sensor, theta, counts)
    likelihood = qz.Likelihood(regressors, readings, sensor, weights=weights)
    for name, value in expected._asdict().items():
        slack = 1e-9 * (np.abs(value).max() + 1e-2)
        if name == "hessian" and sensor.flips is CURVE:
            slack *= 1000  # differentiating a table twice magnifies its rounding
        assert_allclose(getattr(likelihood, name)(theta), value, 0, slack, err_msg=name)


@pytest.mark.parametrize("flips", FLIPS)
@settings(max_examples=12)
@given(
    n=SIZES,
    seed=SEEDS,
    side=st.sampled_from(["above", "below"]),
    noise=st.sampled_from(["normal", "logistic"]),
    moving=st.booleans(),
)
def test_comparator_sums_match_the_reference(isa, flips, n, seed, side, noise, moving):
    rng, flips = np.random.default_rng(seed), FLIPS[flips]
    threshold = rng.standard_normal(n) if moving else rng.normal()
    flips = rates(rng, n) if flips is rates else flips
    matrix = rng.standard_normal((n, 3))
    check(matrix, matrix, qz.Comparator(side, threshold, rng.uniform(0.5, 2), flips, noise), rng)


@given(
    n=SIZES,
    seed=SEEDS,
    edges=st.sampled_from([1, 2, 3, 7, 16]),
    flips=st.sampled_from([0.0, 0.1, 1.0, None]),
)
def test_quantizer_sums_match_the_reference(isa, n, seed, edges, flips):
    rng = np.random.default_rng(seed)
    edges = rng.uniform(0.1, 0.6, edges).cumsum() - 0.15 * edges
    sensor = qz.Quantizer(edges, rng.uniform(0.5, 2), rates(rng, n) if flips is None else flips)
    matrix = rng.standard_normal((n, 3))
    check(matrix, matrix, sensor, rng)


@given(n=SIZES, p=st.integers(1, 140), order=st.sampled_from("CF"), weighted=st.booleans())
def test_any_width_of_matrix_matches_the_reference(isa, n, p, order, weighted):
    rng = np.random.default_rng([n, p])
    matrix = np.asarray(rng.standard_normal((n, p)), order=order)
    check(matrix, matrix, PLAIN, rng, weights=rng.uniform(0, 3, n) if weighted else None)


@given(
    rows=SIZES,
    inputs=st.integers(1, 3),
    taps=st.integers(1, 47),
    delay=st.sampled_from([0, 1, 8, 260]),
    initial=st.sampled_from(["unknown", "zero"]),
)
def test_lags_match_the_built_matrix(isa, rows, inputs, taps, delay, initial):
    rng = np.random.default_rng([rows, taps])
    first = delay + taps - 1 if initial == "unknown" else 0
    u = rng.standard_normal((max(first + rows, 2), inputs))
    regressors = lags(u, taps, delay=delay, initial=initial)
    check(regressors, ref.lag_matrix(u, taps, delay), PLAIN, rng, first=first)


@pytest.mark.parametrize(
    ("n", "dtype"), [(4095, "<f8"), (4096, ">f8"), (4097, "<f4"), (4113, ">f4")]
)
def test_no_row_is_lost_or_repeated_between_blocks(isa, rng, n, dtype):
    u = rng.standard_normal(n).astype(dtype)
    check(lags(u, 140, delay=3, initial="zero"), ref.lag_matrix(u, 140, 3), PLAIN, rng)


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


LAYOUTS = {
    "column-major": np.asfortranarray,
    "strided": lambda a: np.stack([a, a + 1], axis=-1)[..., 0],
    "every other row": lambda a: a.repeat(2, axis=0)[::2],
    "negatively strided": lambda a: np.flip(np.flip(a).copy()),
    "unaligned": unaligned,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_array_may_have_any_layout(isa, rng, layout):
    lay, n = LAYOUTS[layout], 523
    matrix = rng.standard_normal((n, 11))
    sensor = qz.Comparator("below", lay(rng.standard_normal(n)), 1.0, lay(rates(rng, n)))
    rest = {"readings": lay(rng.integers(0, 2, n)), "weights": lay(rng.random(n))}
    check(lay(matrix), matrix, sensor, rng, **rest)
    check(lags(lay(matrix), 2), ref.lag_matrix(matrix, 2), sensor, rng, first=1, **rest)


@pytest.mark.parametrize("dtype", "?bBhHiIlLqQefdg")
def test_every_real_dtype_is_read_over_its_range(isa, rng, dtype):
    dtype, shape = np.dtype(dtype), (267, 9)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True).view(dtype)
    else:
        values = rng.standard_normal(shape).clip(0 if dtype.kind == "b" else None).astype(dtype)
    bits, weights = rng.integers(0, 2, 267).astype(dtype), rng.integers(0, 4, 267).astype(dtype)
    for regressors in (values, np.asfortranarray(values)):
        check(regressors, values.astype(float), PLAIN, rng, readings=bits, weights=weights)
    check(lags(values[:, 0], 4), ref.lag_matrix(values[:, 0], 4), PLAIN, rng, first=3)


def test_dataframes_of_one_or_mixed_types_are_matrices(isa, rng):
    matrix = rng.integers(-3, 4, (300, 3)).astype(float)
    check(pd.DataFrame(matrix, copy=False), matrix, PLAIN, rng)
    matrix[5, 2] = np.nan
    check(pd.DataFrame(matrix).astype({0: "int8", 1: "float32", 2: "Int64"}), matrix, PLAIN, rng)


def test_minus_one_reads_as_zero(isa, rng):
    matrix = rng.standard_normal((300, 2))
    check(matrix, matrix, PLAIN, rng, readings=rng.choice([-1, 1], 300))


@given(n=st.sampled_from([40, 255, 256, 257, 1025]), seed=SEEDS, built=st.booleans())
def test_rows_that_touch_a_nan_are_left_out(isa, n, seed, built):
    rng = np.random.default_rng(seed)
    u, threshold, bits = *rng.standard_normal((2, n)), rng.integers(0, 2, n).astype(float)
    for array in (u, threshold, bits):
        array[rng.integers(0, n, 3)] = np.nan
    matrix, sensor = ref.lag_matrix(u, 4, 1), qz.Comparator("above", threshold, 1.0, 0.1)
    regressors = matrix if built else lags(u, 4, delay=1, initial="zero")
    check(regressors, matrix, sensor, rng, readings=bits, weights=rng.random(n))


TAILS = [
    (qz.Comparator("above", 0, 1, 0), mpmath.ncdf),
    (qz.Comparator("above", 0, 1, 1), lambda x: mpmath.ncdf(-x)),
    (qz.Comparator("above", 0, 1, 1e-30), lambda x: mpmath.ncdf(x) + 1e-30 * mpmath.ncdf(-x)),
    (qz.Comparator("above", 0, 1, qz.Asymmetric(0, 0.25)), lambda x: 0.75 * mpmath.ncdf(x)),
    (qz.Comparator("above", 0, 1, 0, "logistic"), lambda x: 1 / (1 + mpmath.exp(-x))),
    (
        qz.Comparator("above", 0, 1, qz.NearThreshold(0.25, 0.25)),
        lambda x: mpmath.ncdf(x) + mpmath.exp(-x * x / 4) / 4 * (1 - 2 * mpmath.ncdf(x)),
    ),
    (qz.Quantizer([-1, 1], 1, 0), lambda x: mpmath.ncdf(1 - abs(x)) - mpmath.ncdf(-1 - abs(x))),
]


@pytest.mark.parametrize(("sensor", "chance_of_one"), TAILS)
def test_far_tails_match_mpmath(isa, sensor, chance_of_one):
    likelihood = qz.Likelihood([[1.0]], [1], sensor)
    for x in [-200, -40, -37.5, -12, -5, -0.5, 3, 8, 40, 200]:
        with mpmath.workdps(40):
            exact = mpmath.diffs(lambda t: mpmath.log(chance_of_one(t)), x, 2)
            value, score, hessian = map(float, exact)
        assert likelihood.value([x]) == pytest.approx(value, rel=1e-11, abs=1e-14), x
        assert likelihood.score([x])[0] == pytest.approx(score, rel=1e-10, abs=1e-14), x
        assert likelihood.hessian([x])[0, 0] == pytest.approx(hessian, rel=1e-7, abs=1e-13), x
