"""The checks' kernels against slow, obvious references."""

import numpy as np
import pytest
import quantized_reference as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats

from scantid import lags
from scantid import quantized as qz
from scantid._engine import Team
from scantid._kernels import scores
from scantid._kernels.likelihood import carry
from scantid._terms.design import Design
from scantid.quantized._model.layout import Kernel
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.probes import probe_pass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._passes.sums import Order

SEEDS = st.integers(0, 2**32)
SENSOR = qz.Comparator("above", 0.0, 1.0, 0.05)


def at_lag(signal, lag):
    """With zeros outside the record."""
    places = np.arange(len(signal)) - lag
    return np.where((places >= 0) & (places < len(signal)), signal.take(places, mode="clip"), 0)


@given(
    seed=SEEDS,
    n=st.sampled_from([41, 300, 1111]),
    inputs=st.integers(1, 3),
    taps=st.integers(1, 5),
    delay=st.integers(-2, 3),
    feedback=st.booleans(),
)
def test_the_probe_pass_is_the_likelihood_with_further_columns(
    isa, seed, n, inputs, taps, delay, feedback
):
    rng, delay = np.random.default_rng(seed), abs(delay) if feedback else delay
    u, theta = rng.standard_t(3, (n, inputs)), rng.uniform(-0.4, 0.4, (inputs, taps))
    bits = np.where(rng.random(n) < 0.1, np.nan, rng.random(n) < 0.5)
    term, link = lags(u, taps, delay=delay, feedback=feedback), SENSOR._link()
    with Team() as team:
        record = SensorRecord(Design(term), bits, link, None)
        likelihood, v = LikelihoodPass(record, team), np.r_[theta.ravel(), 0.2, link.own]
        final = likelihood.sums(link, Order.FISHER, v, final=True)
        found = probe_pass(likelihood, link, v, final, n, None)
        rough = probe_pass(likelihood, link, v, final, n, None, single=True)

    def filtered(signal, taps):
        return sum(tap * at_lag(signal, delay + lag) for lag, tap in enumerate(taps))

    centred = (u - record.centres).T
    own = [at_lag(signal, delay + lag) for signal in centred for lag in range(taps)]
    index, used = theta.ravel() @ own + 0.2, np.isin(np.arange(n), term.usable) & ~np.isnan(bits)
    chance, slope, _ = ref.chances(index, SENSOR)
    residuals = used * np.where(bits == 1, *(slope / chance).T[::-1])
    information = used * (slope**2 / chance).sum(1)

    tamed = (centred / record.sizes[:, None]).clip(-8, 8)
    columns = [
        sum(
            at_lag(tamed[k], delay + j) if k < inputs else at_lag(residuals, j)
            for j in range(*band)
        )
        for k, *band in found.layout.bands
    ]
    for signal, each in zip(tamed, theta, strict=True):
        columns += [filtered(signal**2, each), filtered(signal.clip(-0.8, 0.8), each)]
    low, high = link.span(link.own)
    t = index * 10 / (high - low)
    last = (at_lag(used * t, 1) / 2.1).clip(-1, 1)
    columns += [t.clip(-3, 3) ** 2, t.clip(-3, 3) ** 3, 3 * last - last**3]
    columns += [columns[-1] * columns[-3]]
    columns = np.array([*own, *columns, np.ones(n)])

    kept = slice(Kernel.INTERCEPT + 1)
    assert_allclose(found.scores.sum(0)[kept], columns @ residuals, rtol=1e-7, atol=1e-7)
    expected = columns * information @ columns.T
    assert_allclose(found.matrix[kept, kept], expected, atol=1e-8 * expected.max())
    assert_allclose(rough.matrix[kept, kept], expected, atol=1e-5 * expected.max())
    rows = slice(term.usable.start, term.usable.stop)
    rest = residuals[rows] - residuals[rows].mean()
    for ours, signal in zip(found.correlation, tamed, strict=True):
        sums = [at_lag(signal, delay + lag)[rows] @ rest for lag in found.layout.lags]
        assert_allclose(ours / np.linalg.norm(ours), sums / np.linalg.norm(sums), atol=1e-5)
    pairs = residuals[1:] * residuals[:-1]
    assert found.persistence == pytest.approx(pairs.sum() / np.linalg.norm(pairs))


@pytest.mark.parametrize("sensor", [SENSOR, qz.Quantizer([-1, 0, 1], 0.5, 0.05)])
def test_values_at_many_points_are_those_of_each(isa, rng, sensor):
    u, link = rng.standard_normal(700), sensor._link()
    record = SensorRecord(Design(lags(u, 2)), ref.draw(u, sensor, rng), link, None)
    likelihood, points = LikelihoodPass(record, Team(1)), rng.normal(size=(4, 5)).repeat(3, axis=0)
    points[:, Kernel.OWN] = rng.uniform(0, 0.3, (12, 2))
    points[1::3, -1] = points[::3, -1]
    expected = [likelihood.sums(link, Order.SCORE, v).value for v in points]
    assert_allclose(likelihood.values(link, points), expected, rtol=1e-12)


def test_the_correlation_is_that_of_residuals_and_input_at_each_lag(isa, rng):
    u = rng.standard_normal(20_000)
    bits = ref.draw(u + 0.03 * at_lag(u, 9), SENSOR, rng)
    fit = qz.fit(lags(u, 1), bits, qz.Comparator("above", None, 1.0, 0.05))
    chance, slope, _ = ref.chances(fit.theta * u, fit.sensor)
    residuals = (slope / chance)[np.arange(len(u)), bits]
    shown, found = fit.correlation
    expected = [np.corrcoef(residuals, at_lag(u, int(lag)))[0, 1] for lag in shown]
    assert_allclose(found, np.sqrt(len(u)) * np.array(expected), atol=0.15)


@given(seed=SEEDS, before=st.sampled_from([0, 0.3, 1, np.nan]))
def test_carry_is_a_markov_chain_that_restarts_after_gaps(seed, before):
    rng, found, expected = np.random.default_rng(seed), np.empty(50), [before]
    cases = np.where(rng.random(50) < 0.1, np.nan, rng.random((3, 50)))
    for zero, lost, one in cases.T:
        last = expected[-1]
        expected.append(lost if np.isnan(last) else last * one + (1 - last) * zero)
    carry(cases, before, found)
    assert_allclose(found, expected[1:])


@given(freedom=st.integers(1, 500), digits=st.floats(0.5, 5))
def test_chi_square_chances_are_close(freedom, digits):
    found = scores.chi_square_chance(freedom, stats.chi2.isf(10**-digits, freedom))
    assert 0.95 < found * 10**digits < 2.2


@given(seed=SEEDS, batches=st.integers(8, 60), split=st.integers(1, 4))
def test_a_group_is_tested_without_the_other_groups(seed, batches, split):
    rng, groups = np.random.default_rng(seed), [slice(0, split), slice(split, 5)]
    columns = rng.standard_normal((12, 5))
    information = columns.T @ columns
    raw = rng.normal(0.3, 1, (batches, 12)) @ columns / np.sqrt(batches)
    root = linalg.cholesky(information)
    outcomes, deviates = scores.group_tests(
        root, raw @ linalg.inv(root), batches, groups, batches - 1
    )
    for group, (chance, excess) in zip(groups, outcomes, strict=True):
        white = raw[:, group] @ linalg.inv(linalg.cholesky(information[group, group]))
        totals, variances = white.sum(0), np.maximum(batches * white.var(0, ddof=1), 1)
        z = stats.norm.isf(stats.t.sf(totals / np.sqrt(variances), batches - 1))
        assert_allclose(deviates[group], z, atol=0.03)
        assert excess == pytest.approx(max(totals @ totals - variances.sum(), 0))
        either = min(len(z) * stats.chi2.sf(max(z * z), 1), stats.chi2.sf(z @ z, len(z)))
        assert 0.7 * either < chance < 5 * either


def test_cosine_tests_find_a_slow_change_and_hold_their_level(rng):
    information = rng.uniform(0, 2, 100) * (rng.random(100) < 0.7)
    shares = information / information.sum()
    noise = np.sqrt(shares)[:, None] * rng.standard_normal((100, 2000))
    each = [slice(k, k + 1) for k in range(2000)]
    chances = scores.cosine_tests(3 * noise, information, 100, each, False, 1)[:, 0]
    assert 0.01 < np.mean(chances < 0.05) < 0.07
    wave = 40 * np.sqrt(2) * shares * np.cos(2 * np.pi * (shares.cumsum() - shares / 2))
    ((chance, excess),) = scores.cosine_tests(wave[:, None], information, 100, each[:1], False, 1)
    assert chance < 1e-20 and excess == pytest.approx(40**2 - 4, rel=0.005)


def test_the_lone_test_finds_the_batch_that_strays(rng):
    information = rng.uniform(20, 80, 60)
    sums = np.sqrt(information) * rng.standard_normal(60)
    assert scores.lone_test(sums, information, 60, False)[0][0, 0] > 0.1
    sums[17] = -20 * np.sqrt(information[17])
    ((chance, excess),), which, course = scores.lone_test(sums, information, 60, False)
    assert which == 17 and chance < 1e-6 and excess == pytest.approx(400, abs=2)
    assert_allclose(course.T, [sums / information, information**-0.5])


@given(seed=SEEDS, n=st.integers(1, 70), tail=st.sampled_from([0.1, 0.25]))
def test_quantile_ranges_leave_out_what_is_not_finite(seed, n, tail):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(n)
    low, high = np.sort(x)[[int(n * tail), int(n * (1 - tail))]]
    spoilt = rng.permutation(np.r_[x, np.nan, np.inf, -np.inf])[:, None]
    assert_allclose(scores.quantile_ranges(spoilt, tail), [[(low + high) / 2], [high - low]])


@pytest.mark.parametrize("side", [-1, 1])
def test_tail_surprise_is_poisson_s_log_likelihood_ratio(side):
    x, wrong = np.array([-4.0, -1, 1, 4]), np.array([7, 150, 160, 2])
    bins = np.column_stack([[1000] * 4, 1000 * x, np.where(x * side > 0, 1000 - wrong, wrong)])
    expected = stats.poisson.logpmf(9, 9) - stats.poisson.logpmf(9, 2000 * stats.norm.sf(4))
    assert scores.tail_surprise(bins, side, False) == pytest.approx(expected)
