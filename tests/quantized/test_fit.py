import tracemalloc

import numpy as np
import pytest
import quantized_reference as ref
from numpy.testing import assert_allclose, assert_array_equal
from quantized_reference import THETA
from scipy import optimize, signal, stats

from scantid import FitWarning, lags
from scantid import quantized as qz

STATED = qz.Comparator("above", 0.5, 0.8, 0.1)
MOVING = np.sin(np.arange(3000.0))
EDGES = [-1.0, 0.2, 1.0]


def comparator(**stated):
    def build(threshold=None, noise_scale=None, flips=None, offset=None, **rates):
        flips = qz.Asymmetric(**rates) if rates else flips
        fields = {
            "threshold": threshold,
            "noise_scale": noise_scale,
            "flips": flips,
            "offset": offset,
        }
        return qz.Comparator(**{"one_means": "above", **fields, **stated})

    return build


# A sensor from its unknowns, and their true values.
CASES = {
    "stated": (comparator(threshold=0.5, noise_scale=0.8, flips=0.1), {}),
    "mostly wrong": (comparator(threshold=0.5, noise_scale=0.8, flips=0.9), {}),
    "bell": (comparator(noise_scale=1, flips=qz.NearThreshold(0.3, 1)), {"threshold": 0.5}),
    "curve": (comparator(threshold=0.5, noise_scale=1, flips=qz.FlipCurve(ref.curve)), {}),
    "varying flips": (comparator(noise_scale=1, flips=MOVING**2 / 4), {"threshold": 0.5}),
    "threshold": (comparator(one_means="below", noise_scale=0.7, flips=0), {"threshold": 0.5}),
    "scale": (comparator(threshold=1.1, offset=0.3, flips=0.05), {"noise_scale": 0.6}),
    "logistic": (
        comparator(threshold=0.8, offset=0, noise="logistic"),
        {"noise_scale": 0.3, "flips": 0.1},
    ),
    "moving threshold": (comparator(threshold=MOVING), {"noise_scale": 0.5, "flips": 0.1}),
    "two rates": (
        comparator(one_means="below", noise_scale=0.4),
        {"threshold": 0.3, "zero_to_one": 0.05, "one_to_zero": 0.2},
    ),
    "offset": (comparator(threshold=0.5, noise_scale=0.8, flips=0.1), {"offset": -0.6}),
    "offset of codes": (
        lambda **own: qz.Quantizer(EDGES, flips=0.05, **own),
        {"noise_scale": 0.4, "offset": 0.5},
    ),
    "quantizer": (lambda **own: qz.Quantizer(EDGES, **own), {"noise_scale": 0.4, "flips": 0.1}),
}


@pytest.mark.parametrize("case", CASES)
def test_estimates_and_joint_errors_match_scipys_maximum(rng, case):
    build, truth = CASES[case]
    _, matrix, readings = ref.record(rng, build(**truth))

    def sensor_of(*values):
        return build(**dict(zip(truth, values, strict=True)))

    z, value, cov = ref.maximum(matrix, readings, sensor_of, [*THETA, *truth.values()])
    errors = np.sqrt(cov.diagonal())
    fit = qz.fit(matrix, readings, build(**dict.fromkeys(truth)))
    assert (fit.converged, fit.relative, fit.n_samples) == (True, False, 3000)
    assert fit.loglik == pytest.approx(value, abs=1e-6)
    assert_allclose(fit.theta, z[:3], atol=3e-6)
    assert_allclose(fit.cov, cov[:3, :3], atol=1e-4 * cov[0, 0])
    assert_allclose(fit.stderr, errors[:3], rtol=1e-4)
    assert fit.sensor_stderr == pytest.approx(dict(zip(truth, errors[3:], strict=True)), rel=1e-4)
    for name, expected in zip(truth, z[3:], strict=True):
        holder = fit.sensor.flips if "_to_" in name else fit.sensor
        assert getattr(holder, name) == pytest.approx(expected, abs=3e-6)


def test_without_threshold_or_scale_the_fit_is_in_units_of_the_noise(rng):
    _, matrix, bits = ref.record(rng, STATED)
    z = ref.maximum(matrix, bits, lambda c: qz.Comparator("above", c, 1, 0.1), [*THETA, 0.5])[0]
    fit = qz.fit(matrix, bits, qz.Comparator("above", flips=0.1))
    assert fit.relative
    assert_allclose([*fit.theta, fit.sensor.threshold], z, atol=3e-6)
    assert "units of the noise" in fit.summary()


def test_a_threshold_at_the_mean_output_warns_and_gives_a_relative_fit(rng):
    _, matrix, bits = ref.record(rng, qz.Comparator("above", 1e-3, 1, 0))
    with pytest.warns(FitWarning, match="does not fix the noise scale"):
        assert qz.fit(matrix, bits, qz.Comparator("above", 1e-3, flips=0, offset=0)).relative


def test_a_rate_of_zero_is_an_answer_without_an_interval():
    # Chances of 0.6 and 0.99 at 1 and 2 rise faster than any flips allow.
    matrix, bits, weights = [1, 1, 2, 2], [1, 0, 1, 0], [600, 400, 990, 10]
    fit = qz.fit(matrix, bits, qz.Comparator("above", 0, 1), weights=weights)
    assert fit.sensor.flips == 0
    assert np.isnan(fit.sensor_stderr["flips"])
    assert "at its bound" in fit.summary()


def test_a_weight_counts_as_that_many_copies(rng):
    _, matrix, bits = ref.record(rng, STATED, 500)
    weights = rng.integers(0, 4, 500)
    expected = ref.constrained_maximum(matrix.repeat(weights, 0), bits.repeat(weights), STATED)
    fit = qz.fit(matrix, bits, STATED, weights=weights)
    assert_allclose(fit.theta, expected, atol=3e-6)
    assert fit.n_samples == weights.sum()


def test_lost_and_early_rows_are_not_counted(rng):
    u, _, bits = ref.record(rng, STATED, 500)
    u[100], bits = np.nan, np.where(np.arange(500) == 200, np.nan, bits)
    assert qz.fit(lags(u, 3), bits, STATED).n_samples == 500 - 2 - 3 - 1


@pytest.mark.parametrize(("unit", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e7)])
def test_units_and_offsets_do_not_change_the_fit(rng, unit, offset):
    _, matrix, bits = ref.record(rng, STATED)
    sensor = qz.Comparator("above", None, 0.8, 0.1)
    plain, moved = qz.fit(matrix, bits, sensor), qz.fit(matrix * unit + offset, bits, sensor)
    assert_allclose(moved.theta * unit, plain.theta, atol=3e-6)
    assert_allclose(moved.stderr * unit, plain.stderr, rtol=1e-4)


def one_em_step(matrix, bits, start, **options):
    with pytest.warns(FitWarning, match="did not converge in 1 "):
        fit = qz.fit(matrix, bits, STATED, method="em", start=start, max_iter=1, **options)
    assert not fit.converged
    assert_allclose(fit.history[0].theta, start)
    return fit.theta


def test_an_em_step_is_the_score_over_the_gram_matrix(rng):
    _, matrix, bits = ref.record(rng, STATED, 500)
    start = np.array([0.2, 0.1, -0.1])
    score = ref.sums(matrix, bits, STATED, start).score
    expected = start + 0.8**2 * np.linalg.solve(matrix.T @ matrix, score)
    assert_allclose(one_em_step(matrix, bits, start), expected, atol=1e-10)


def test_em_projects_in_the_norm_of_the_gram_matrix(rng):
    matrix = ref.lag_matrix(signal.lfilter([1], [1, -0.7], rng.standard_normal(500)), 3)
    bits, start = ref.draw(matrix @ THETA, STATED, rng), np.array([0.1, 0, 0])
    score = ref.sums(matrix, bits, STATED, start).score
    free = start + 0.8**2 * np.linalg.solve(matrix.T @ matrix, score)
    expected = optimize.lsq_linear(matrix, matrix @ free, (-0.15, 0.15), method="bvls").x
    assert np.abs(expected - free.clip(-0.15, 0.15)).max() > 0.01
    found = one_em_step(matrix, bits, start, within=qz.Box(-0.15, 0.15))
    assert_allclose(found, expected, atol=1e-9)


REGIONS = {
    "free": (None, {}),
    "box": (qz.Box(-0.5, 0.7), {"bounds": [(-0.5, 0.7)] * 3}),
    "fixed tap": (
        qz.Box([-np.inf, 0, 0], [np.inf, 0, 9]),
        {"bounds": [(None, None), (0, 0), (0, 9)]},
    ),
    "loose ball": (qz.Ball(10), {}),
    "ball": (
        qz.Ball(0.5, [0.2, 0, 0]),
        {"constraints": {"type": "ineq", "fun": lambda t: 0.25 - np.sum((t - [0.2, 0, 0]) ** 2)}},
    ),
}


@pytest.mark.filterwarnings("ignore:.*any bounds")
@pytest.mark.parametrize("method", ["newton", "em"])
@pytest.mark.parametrize("region", REGIONS)
def test_both_methods_climb_to_scipys_maximum_over_a_region(rng, region, method):
    within, limits = REGIONS[region]
    _, matrix, bits = ref.record(rng, STATED, 600)
    fit = qz.fit(matrix, bits, STATED, within=within, method=method)
    assert_allclose(fit.theta, ref.constrained_maximum(matrix, bits, STATED, **limits), atol=3e-6)
    assert np.diff([point.loglik for point in fit.history]).min(initial=0) > -1e-9


def test_ridge_gives_the_posterior_mode_and_adds_its_precision(rng):
    _, matrix, bits = ref.record(rng, STATED, 200)
    precision = np.eye(3) / 0.3**2
    expected = ref.constrained_maximum(matrix, bits, STATED, precision)
    at = ref.sums(matrix, bits, STATED, expected)
    fit = qz.fit(matrix, bits, STATED, prior=qz.Ridge(0.3))
    assert_allclose(fit.theta, expected, atol=3e-6)
    assert_allclose(fit.cov, np.linalg.inv(at.fisher + precision), atol=1e-6)
    assert fit.loglik == pytest.approx(at.value, abs=1e-4)


def test_ridge_is_in_the_units_of_the_taps_when_the_scale_is_estimated(rng):
    _, matrix, bits = ref.record(rng, qz.Comparator("above", 1, 0.5, 0))
    fit = qz.fit(matrix, bits, qz.Comparator("above", 1, flips=0, offset=0), prior=qz.Ridge(0.4))
    assert_allclose(
        ref.sums(matrix, bits, fit.sensor, fit.theta).score, fit.theta / 0.16, atol=0.01
    )


def test_smooth_decay_is_a_stable_spline_that_beats_no_prior(rng):
    theta, sensor = 0.5 * 0.8 ** np.arange(20), qz.Comparator("above", 0.5, 1, 0)
    u, matrix, bits = ref.record(rng, sensor, 300, theta)
    fit = qz.fit(lags(u, 20, initial="zero"), bits, sensor, prior=qz.SmoothDecay())
    plain = ref.constrained_maximum(matrix, bits, sensor)
    assert np.linalg.norm(fit.theta - theta) < 0.6 * np.linalg.norm(plain - theta)
    prior = np.linalg.inv(np.linalg.inv(fit.cov) - ref.sums(matrix, bits, sensor, fit.theta).fisher)
    later = np.maximum.outer(np.arange(20), np.arange(20))
    floor = prior[0, 0] * 1e-4 * (20 - later) / 20
    assert_allclose(prior, prior[0, 0] * (prior[1, 1] / prior[0, 0]) ** later + floor, rtol=1e-2)


def test_coloured_noise_gives_the_sandwich_of_a_hundred_batches(rng):
    u, noise = signal.lfilter([np.sqrt(0.19)], [1, -0.9], rng.standard_normal((2, 12_000)))
    matrix, sensor = ref.lag_matrix(u, 3), qz.Comparator("above", 0.5, 1, 0)
    bits = (matrix @ THETA + noise > 0.5).astype(int)
    term, kinds = lags(u, 3, initial="zero"), ("auto", "sandwich", "fisher")
    auto, sandwich, fisher = fits = [qz.fit(term, bits, sensor, cov=kind) for kind in kinds]
    assert [fit.cov_kind for fit in fits] == ["sandwich", "sandwich", "fisher"]

    batches = zip(np.split(matrix, 100), np.split(bits, 100), strict=True)
    scores = np.array([ref.sums(*batch, sensor, auto.theta).score for batch in batches])
    bread = np.linalg.inv(ref.sums(matrix, bits, sensor, auto.theta).fisher)
    expected = bread @ (100 * np.cov(scores.T)) @ bread
    expected *= (stats.t(99).ppf(0.975) / stats.norm.ppf(0.975)) ** 2
    assert_allclose(fisher.cov, bread, rtol=1e-3)
    # The batches' information is a little uneven, which costs a degree of freedom or so.
    assert_allclose(sandwich.cov, expected, atol=1e-3 * expected[0, 0])
    assert_allclose(auto.stderr, np.maximum(sandwich.stderr, fisher.stderr))
    assert_allclose(qz.fit(matrix, bits, sensor).cov, auto.cov, rtol=1e-3)
    assert qz.fit(lags(u, 3), ref.draw(matrix @ THETA, sensor, rng), sensor).cov_kind == "fisher"


def test_rows_sorted_by_their_reading_are_not_taken_for_coloured_or_drifting(rng):
    _, matrix, bits = ref.record(rng, STATED)
    order = np.argsort(bits, kind="stable")
    fit = qz.fit(matrix[order], bits[order], STATED)
    assert fit.trusted and "drift" not in fit.checks
    assert_allclose(fit.cov, qz.fit(matrix, bits, STATED).cov, rtol=1e-3)


@pytest.fixture(scope="module")
def long_record():
    return ref.record(np.random.default_rng(1), STATED, 200_000)


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_a_long_record_ends_within_tol_of_its_maximum(long_record, dtype):
    u, matrix, bits = long_record
    fit = qz.fit(lags(u.astype(dtype), 3, initial="zero"), bits, STATED)
    at = ref.sums(matrix, bits, STATED, fit.theta)
    assert np.abs(np.linalg.solve(at.hessian, at.score)).max() < 1e-6
    assert fit.loglik == pytest.approx(at.value, abs=1e-5)
    assert_allclose(fit.stderr, np.sqrt(np.linalg.inv(at.fisher).diagonal()), rtol=1e-4)


def test_a_long_record_ends_within_tol_with_the_sensor_unknown_too(long_record):
    _, matrix, bits = (array[:60_000] for array in long_record)
    fit = qz.fit(matrix, bits, qz.Comparator("above", noise_scale=0.8))
    found = np.array([*fit.theta, fit.sensor.threshold, fit.sensor.flips])

    def table(z):
        return ref.chances(matrix @ z[:3], qz.Comparator("above", z[3], 0.8, z[4]))[0]

    change, chance = ref.slopes(table, found), table(found)
    score = (change / chance)[:, np.arange(len(bits)), bits].sum(axis=1)
    fisher = np.tensordot(change / chance, change, ([1, 2], [1, 2]))
    assert np.abs(np.linalg.solve(fisher, score)).max() < 1e-6


@pytest.mark.parametrize("workers", [2, 3, 7])
def test_any_number_of_workers_gives_the_same_bits(isa, long_record, workers):
    u, _, bits = long_record
    sensor = qz.Comparator("above", 0.5, offset=0)
    one, many = (qz.fit(lags(u, 5), bits, sensor, workers=count) for count in (1, workers))
    assert_array_equal(many.theta, one.theta)
    assert_array_equal(many.cov, one.cov)
    assert many.checks == one.checks
    assert (many.loglik, many.sensor.flips) == (one.loglik, one.sensor.flips)


def test_peak_memory_does_not_grow_with_the_record(long_record):
    def peak(copies):
        u, bits = np.tile(long_record[0], copies), np.tile(long_record[2].astype(bool), copies)
        tracemalloc.start()
        try:
            qz.fit(lags(u, 3), bits, STATED, workers=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # loads what is imported lazily
    # From about 13 million rows on, the checks take no more of them.
    assert peak(140) < peak(70) + 1_500_000  # a byte for each further row would be 14 MB
