import itertools
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from scantid import cumulants
from scantid.cli import main


def reference(x, lags, unbiased=False):
    """One point, from the definition."""
    x = x - x.mean()
    factors = list(zip([x.conj(), x, x, x.conj()], [0, *lags], strict=False))

    def moment(chosen):
        low, high = min(lag for _, lag in chosen), max(lag for _, lag in chosen)
        terms = np.prod([each[lag - low : len(x) - high + lag] for each, lag in chosen], axis=0)
        return terms.sum() / (len(terms) if unbiased else len(x))

    value = moment(factors)
    for k in range(1, 4) if len(lags) == 3 else []:
        value -= moment([factors[0], factors[k]]) * moment(factors[1:k] + factors[k + 1 :])
    return value


def signal(rng, n, is_complex):
    x = np.convolve(rng.exponential(size=n + 1), [1, 0.5], "valid")
    return x + 1j * (0.3 * np.roll(x, 1) + rng.integers(0, 3, n)) if is_complex else x


SIZES = st.sampled_from([1, 2, 7, 8, 9, 63, 65, 767, 769, 6143, 6145, 30_011])


@given(
    SIZES, st.integers(0, 21), st.integers(2, 4), st.booleans(), st.booleans(), st.integers(0, 99)
)
def test_the_region_matches_the_definition(isa, n, max_lag, order, is_complex, unbiased, seed):
    rng, max_lag = np.random.default_rng(seed), min(max_lag, n - 1)
    x = signal(rng, n, is_complex)
    found = cumulants.estimate(x, order, max_lag, unbiased=unbiased)
    rows = [0, -1, *rng.integers(len(found.values), size=20)]
    expected = [reference(x, found.lags[row], unbiased) for row in rows]
    assert_allclose(found.values[rows], expected, atol=1e-10)


@settings(max_examples=12)
@given(st.integers(13, 45), st.integers(0, 999), st.booleans())
def test_spectra_give_every_fourth_moment(isa, max_lag, extra, is_complex):
    rng = np.random.default_rng([max_lag, extra])
    x = signal(rng, 2000 + extra, is_complex)
    shifted = sliding_window_view(np.append(x, np.zeros(max_lag)), len(x))
    pairs = (shifted[:, None] * shifted).reshape(-1, len(x))
    cube = (pairs @ (shifted * x).conj().T).reshape([max_lag + 1] * 3)
    found = cumulants.of_fir(x, 4, max_lag)
    assert_allclose(found.values, cube[tuple(found.lags.T)], atol=1e-9)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("order", "max_lag", "n", "segment"),
    [(3, 47, 200_003, None), (3, 300, 30_011, None), (4, 24, 50_021, None), (4, 17, 40_000, 4001)],
)
def test_long_lags_match_the_definition(isa, rng, order, max_lag, n, segment, is_complex):
    x = signal(rng, n, is_complex)
    found = cumulants.estimate(x, order, max_lag, segment=segment)
    pieces = x[: n - n % (segment or n)].reshape(-1, segment or n)
    for row in [0, -1, *rng.integers(len(found.values), size=12)]:
        expected = np.mean([reference(piece, found.lags[row]) for piece in pieces])
        assert_allclose(found.values[row], expected, atol=1e-10)


@pytest.mark.parametrize(("order", "max_lag"), [(4, 150), (3, 1100)])
def test_a_region_too_large_for_one_band_of_spectra_is_whole(rng, order, max_lag):
    x = signal(rng, 5000, False)
    found = cumulants.of_fir(x, order, max_lag)
    shifted = sliding_window_view(np.append(x, np.zeros(max_lag)), len(x))
    rows = rng.integers(len(found.values), size=500)
    assert_allclose(found.values[rows], shifted[found.lags[rows]].prod(axis=1) @ x, atol=1e-8)


@given(
    st.sampled_from([(500, 7), (500, 64), (500, 200), (9001, 385), (100_000, 33)]),
    st.sampled_from([0, 0.3, 0.75]),
    st.integers(2, 4),
    st.booleans(),
    st.booleans(),
)
def test_segments_average_their_own_cumulants(isa, sizes, overlap, order, is_complex, unbiased):
    (n, segment), rng = sizes, np.random.default_rng(0)
    overlap = overlap if n < 50_000 else 0
    x = signal(rng, n, is_complex)
    found = cumulants.estimate(x, order, 5, segment=segment, overlap=overlap, unbiased=unbiased)
    starts = range(0, n - segment + 1, segment - int(overlap * segment))
    for row in rng.integers(len(found.values), size=3 if n < 50_000 else 1):
        each = [reference(x[k : k + segment], found.lags[row], unbiased) for k in starts]
        assert_allclose(found.values[row], np.mean(each), atol=1e-10)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_any_lags_within_the_span_are_found_by_symmetry(rng, order, is_complex):
    x = signal(rng, 200, is_complex)
    found = cumulants.estimate(x, order, 3)
    assert found.lags.tolist() == sorted(found.lags.tolist())
    for lags in itertools.product(range(-4, 5), repeat=order - 1):
        if max(0, *lags) - min(0, *lags) > 3:
            with pytest.raises(IndexError, match="max_lag"):
                found[lags]
        else:
            assert_allclose(found[lags], reference(x, lags), atol=1e-11)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("n", "max_lag"), [(700, 699), (50_001, 600), (1_200_003, 3000)])
def test_long_second_order_lags_match_the_definition(rng, n, max_lag, is_complex):
    x = signal(rng, n, is_complex)
    found = cumulants.estimate(x, 2, max_lag)
    for lag in (0, 1, 517, max_lag):
        assert_allclose(found[lag], reference(x, [lag]), atol=1e-12)


@pytest.mark.parametrize("dtype", ["i1", "u2", "u8", ">i4", "f2", "f4", ">f8", "c8", "g"])
def test_every_type_and_direction_gives_the_same_values(rng, dtype):
    x = rng.integers(0, 100, 3000)
    found = cumulants.estimate(x[::-1].astype(dtype)[::-1], 4, 2)
    assert_allclose(found[2, 1, 0], reference(x.astype(float), [2, 1, 0]), rtol=1e-10)


@pytest.mark.parametrize("offset", [1e15, np.int64(2**60 + 1), np.uint64(2**62)])
@pytest.mark.parametrize(("order", "max_lag"), [(3, 2), (2, 700)])
def test_a_huge_offset_costs_no_digits(rng, offset, order, max_lag):
    x = rng.integers(0, 5, 3001, np.uint8)
    shifted, plain = (
        cumulants.estimate(each, order, max_lag).values for each in (x + np.array([offset]), x)
    )
    assert_allclose(shifted, plain, atol=1e-12)


@pytest.mark.parametrize(
    "options", [{}, {"segment": 100, "overlap": 0.5}, {"segment": 8000, "overlap": 0.5}]
)
@pytest.mark.parametrize(("order", "is_complex"), [(2, False), (3, False), (4, False), (4, True)])
def test_standard_errors_match_the_errors_over_records(rng, order, is_complex, options):
    records = (
        rng.uniform(size=20_000) ** 2 + (1j * rng.uniform(size=20_000) if is_complex else 0)
        for _ in range(150)
    )
    found = [cumulants.estimate(x, order, 2, **options) for x in records]
    claimed = np.sqrt(np.mean([each.stderr**2 for each in found], axis=0))
    x = np.linspace(0, 1, 10**5) ** 2
    second, third, fourth = (np.mean((x - x.mean()) ** k) for k in (2, 3, 4))
    of_input = [second, third, fourth - 3 * second**2 - is_complex / 120][order - 2]
    truth = of_input * ~found[0].lags.any(axis=1)
    errors = np.abs([each.values - truth for each in found])
    assert_allclose(claimed, np.sqrt(np.mean(errors**2, axis=0)), rtol=0.25)


@pytest.mark.parametrize("order", [2, 3, 4])
def test_a_filters_cumulants_are_sums_over_its_taps(rng, order):
    taps = rng.standard_normal(5) + 1j * rng.standard_normal(5)
    found, h = cumulants.of_fir(taps, order, 6, input_cumulant=2), np.pad(taps, 10)
    for lags, value in zip(found.lags, found.values, strict=True):
        factors = [np.roll(each, -lag) for each, lag in zip([h, h, h.conj()], lags, strict=False)]
        assert_allclose(value, 2 * (h.conj() * np.prod(factors, axis=0)).sum(), atol=1e-12)


def test_results_do_not_depend_on_workers_and_memory_not_on_length(rng):
    x = rng.integers(-9, 9, 8_000_000).astype(">i2")
    tracemalloc.start()
    found = cumulants.estimate(x, 4, 3, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6
    assert_array_equal(found.values, cumulants.estimate(x, 4, 3, workers=3).values)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": np.r_[np.ones(70), np.nan, np.ones(29)]}, "row 70"),
        ({"x": np.r_[np.ones(70), np.inf, np.ones(29)], "segment": 10}, "row 70"),
        ({"x": np.arange(100) * 1e90}, "too large"),
        ({"x": np.arange(100) * 1e-90}, "too small"),
        ({"x": np.arange(100) * 1e-200}, "too small"),
        ({"x": np.ones((10, 10))}, "vector"),
        ({"order": 1}, "order"),
        ({"max_lag": 100}, "max_lag"),
        ({"max_lag": 700}, "50,000,000"),
        ({"segment": 101}, "segment"),
        ({"segment": 20, "overlap": 50}, "overlap"),
    ],
)
def test_bad_input_is_named(change, words):
    with pytest.raises(ValueError, match=words):
        cumulants.estimate(**{"x": np.arange(100.0), "order": 4, "max_lag": 2} | change)


def test_the_command_reads_a_complex_signal_from_two_columns(rng, tmp_path, capsys):
    x, path = signal(rng, 300, True), tmp_path / "iq.csv"
    np.savetxt(path, np.c_[x.real, x.imag], delimiter=",", header="I,Q")
    assert (
        main(
            ["cumulants", str(path), "--column", "i,q", "--order", "3", "--max-lag", "1", "--json"]
        )
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert_allclose(
        np.array(found["values"]) @ [1, 1j], [reference(x, lags) for lags in found["lags"]]
    )


@pytest.mark.parametrize("segment", [48, 128, 1024])
@pytest.mark.parametrize("taps", [[1, 0.6, -0.4], 0.93 ** np.arange(80)], ids=["short", "long"])
def test_standard_errors_count_the_bias_of_segments(rng, segment, taps):
    x = np.convolve(rng.choice([-1.0, 1.0], 2_000_000), taps, "valid")
    found = cumulants.estimate(x, 4, 4, segment=segment)
    errors = np.abs(found.values - cumulants.of_fir(taps, 4, 4, input_cumulant=-2).values)
    assert np.mean(errors < 1.96 * found.stderr) > 0.9
    assert found.stderr.max() < 2 * errors.max()
