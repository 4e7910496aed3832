"""Plants, trends and complex terms, against filters and matrices built the slow way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal

from scantid import lags, rational, trend
from scantid._terms.lattice import Lattice, angles_of
from scantid._terms.output import output_of

SEEDS = st.integers(0, 2**32)


def denominator(rng, poles):
    pairs = rng.uniform(0.1, 0.97, poles // 2) * np.exp(1j * rng.uniform(0.1, 3, poles // 2))
    return np.poly([*pairs, *pairs.conj(), *rng.uniform(-0.9, 0.999, poles % 2)]).real


@given(
    seed=SEEDS,
    n=st.sampled_from([1, 7, 255, 257, 1100, 90_001]),
    poles=st.integers(1, 7),
    zeros=st.integers(0, 9),
    delay=st.sampled_from([-3, 0, 1, 300]),
    dtype=st.sampled_from([float, np.float32, np.int16, ">f8"]),
)
def test_a_plant_filters_as_scipy_does(isa, seed, n, poles, zeros, delay, dtype):
    rng = np.random.default_rng(seed)
    u, b, a = rng.normal(3, 9, n).astype(dtype), rng.normal(size=zeros + 1), denominator(rng, poles)
    padded = np.pad(u.astype(float), (max(delay, 0), 3))
    expected = signal.lfilter(b, a, padded)[max(-delay, 0) :][:n]
    found = rational(u, poles, zeros, delay=delay) @ np.r_[b, a[1:]]
    assert_allclose(found, expected, atol=1e-8 * (1 + np.abs(expected).max()))


def test_a_very_slow_pole_is_carried_across_every_block(rng):
    u = rng.standard_normal(1_500_000)
    expected = signal.lfilter([1], [1, -0.99999], u)
    assert_allclose(rational(u, 1) @ [1, -0.99999], expected, atol=1e-7)


def test_a_plant_starts_from_rest_again_after_a_gap():
    u = np.array([1, 1, 1, np.nan, 1, 1, 1, 1])
    assert_allclose(rational(u, 1, delay=1) @ [1, -0.5], [0, 1, 1.5, np.nan, np.nan, 1, 1.5, 1.75])


def test_each_input_has_a_plant_of_its_own(rng):
    u = rng.standard_normal((500, 2))
    expected = signal.lfilter([2], [1, -0.5], u[:, 0]) + signal.lfilter([3], [1, 0.9], u[:, 1])
    assert_allclose(rational(u, 1) @ [2, -0.5, 3, 0.9], expected, atol=1e-12)


@given(seed=SEEDS, poles=st.integers(1, 6), taps=st.integers(1, 8))
def test_a_lattice_has_orthonormal_states_and_its_gain_as_first_weight(isa, seed, poles, taps):
    rng = np.random.default_rng(seed)
    a, weights = denominator(rng, poles), rng.normal(size=taps)
    lattice = Lattice(angles_of(a), taps)
    states = lattice.states(np.eye(1, lattice.memory)[0], taps)
    assert_allclose(states @ states.T, np.eye(taps), atol=1e-9)
    b, rest = np.split(lattice.coefficients(weights), [taps])
    assert_allclose(rest, a[1:], atol=1e-10)
    assert b.sum() / a.sum() == pytest.approx(weights[0], rel=1e-6)


@given(seed=SEEDS, n=st.sampled_from([5, 256, 700]), taps=st.integers(1, 5), echo=st.booleans())
def test_the_regression_kernel_is_the_gram_matrix_of_the_states(isa, seed, n, taps, echo):
    rng = np.random.default_rng(seed)
    lattice, (u, y) = Lattice(angles_of(denominator(rng, 3)), taps), rng.normal(size=(2, n))
    own = np.vstack([lattice.states(u, taps), lattice.states(np.eye(1, n)[0], 3)])
    factors = rng.normal(size=taps + 3) if echo else None
    past = np.append(0, factors @ own if echo else y)[:n]
    columns = np.vstack([own, lattice.states(past, 3), y, np.ones(n)])
    assert_allclose(lattice.regression(u, y, factors), columns @ columns.T, atol=1e-7)


@given(seed=SEEDS, n=st.sampled_from([20, 333, 70_000]), pieces=st.integers(1, 10))
def test_a_trend_joins_its_values_and_averages_zero(isa, seed, n, pieces):
    values, knots = (
        np.random.default_rng(seed).normal(size=pieces),
        np.arange(pieces + 1) * n // pieces,
    )
    drift = output_of({"u": np.zeros(n), "drift": trend(pieces)}, np.append(0, values))
    assert_allclose(drift, np.interp(np.arange(n), knots, np.append(drift[0], values)), atol=1e-9)
    assert drift.mean() == pytest.approx(0, abs=1e-9)


@given(seed=SEEDS, taps=st.integers(1, 12), dtype=st.sampled_from([complex, np.complex64, float]))
def test_complex_terms_multiply_as_their_matrices(isa, seed, taps, dtype):
    rng = np.random.default_rng(seed)
    u, extra, theta = (
        rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in [(600,), (600, 3), (taps + 3,)]
    )
    u = u.real if dtype is float else u.astype(dtype)
    expected = np.convolve(u, theta[:taps])[:600] + extra @ theta[taps:]
    assert_allclose(output_of({"u": lags(u, taps), "x": extra}, theta), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: rational([1.0], 33), ValueError, "poles is 33; the limit is 32"),
        (lambda: rational([1.0], 0), ValueError, "poles must be at least 1"),
        (lambda: rational([1.0], 2, 64), ValueError, "zeros is 64; the limit is 63"),
        (lambda: rational([1j], 1), TypeError, "real input"),
        (lambda: rational([1.0], 1) @ [1, -1], ValueError, "not stable"),
        (lambda: rational([1.0], 1) @ [1, 1, -0.5], ValueError, "needs 2 entries"),
        (lambda: trend(257), ValueError, "the limit is 256"),
        (lambda: output_of({"u": [1.0] * 5, "t": trend(3)}, [1] * 4), ValueError, "needs 6 rows"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
