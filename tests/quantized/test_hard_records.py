"""Records on which a plain climb from least squares ends at the wrong place."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import scantid
from scantid import lags
from scantid import quantized as qz

THETA = np.array([1.0, 0.5, -0.3])
SENSOR = qz.Comparator("above", 0.5, 1.0, 0.1)


def record(seed, n, sensor):
    u = np.random.default_rng(seed).standard_normal(n)
    return u, qz.simulate(lags(u, 3), THETA, sensor, rng=seed + 100)


def beats_the_truth(regressors, readings, sensor, asked=None, theta=THETA):
    fit = qz.fit(regressors, readings, asked or sensor)
    return fit.converged and fit.loglik >= qz.Likelihood(regressors, readings, sensor).value(theta)


@pytest.mark.parametrize("seed", range(50, 60))
def test_one_rate_at_zero_does_not_hold_the_other_there(seed):
    true = qz.Comparator("above", 2.4, 2.0, qz.Asymmetric(0, 0.1))
    u, bits = record(seed, 3000, true)
    both, one = (
        qz.fit(lags(u, 3), bits, qz.Comparator("above", 2.4, 2.0, qz.Asymmetric(rate)))
        for rate in (None, 0.0)
    )
    assert both.loglik >= one.loglik - 1e-7


@pytest.mark.parametrize("spike", [1e3, -9999, 9.9e37])
@pytest.mark.parametrize(("seed", "n"), [(0, 5000), (1, 5000), (2, 200_000)])
@pytest.mark.parametrize("sensor", [SENSOR, qz.Quantizer([-1, 0, 1], 0.3, 0.1)])
def test_spikes_in_the_input_do_not_pin_the_taps(seed, n, spike, sensor):
    u, readings = record(seed, n, sensor)
    u[100::5000] = spike
    assert beats_the_truth(lags(u, 3), readings, sensor)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("flips_known", [True, False])
def test_rare_crossings_are_found_among_many_flips(seed, flips_known):
    sensor = qz.Comparator("above", 3.0, 0.3, 0.25)
    u, bits = record(seed, 100_000, sensor)
    asked = sensor if flips_known else qz.Comparator("above", 3.0, 0.3)
    assert beats_the_truth(lags(u, 3), bits, sensor, asked)


@pytest.mark.parametrize("seed", range(3))
def test_a_narrow_peak_is_found_under_a_binary_input(seed):
    u = np.random.default_rng(seed).choice([-1.0, 1.0], 20_000)
    sensor = qz.Comparator("above", 1.02, 0.02, 0.1)
    bits = qz.simulate(lags(u, 1), [1], sensor, rng=seed + 100)
    assert beats_the_truth(lags(u, 1), bits, sensor, theta=[1])


@pytest.mark.parametrize("option", [{"prior": qz.Ridge(10)}, {"within": qz.Box(-10, 10)}, {}])
def test_a_wrong_polarity_is_refused_with_a_stated_noise_scale(option):
    u, bits = record(0, 20_000, SENSOR)
    with pytest.raises(ValueError, match="one_means"):
        qz.fit(lags(u, 3), bits, qz.Comparator("below", 0.5, 1.0, 0.1), **option)


def test_weights_on_lags_are_not_taken_for_coloured_noise():
    u, bits = record(0, 5000, SENSOR)
    weighted = qz.fit(lags(u, 3), bits, SENSOR, weights=np.full(5000, 3))
    assert_allclose(
        weighted.stderr * np.sqrt(3), qz.fit(lags(u, 3), bits, SENSOR).stderr, rtol=1e-4
    )


def test_select_taps_does_not_pass_over_a_length_that_separates_the_bits():
    u = np.random.default_rng(0).standard_normal(2000)
    with pytest.raises(scantid.NoFiniteEstimateError):
        qz.select_taps(u, lags(u, 3) @ THETA > 0.5, qz.Comparator("above"), 8)


def test_noiseless_codes_get_a_fit_whose_noise_is_at_its_bound():
    u, edges = np.random.default_rng(0).standard_normal(2000), np.linspace(-2, 2, 7)
    fit = qz.fit(lags(u, 3), np.searchsorted(edges, lags(u, 3) @ THETA), qz.Quantizer(edges))
    assert np.all(np.abs(fit.theta - THETA) < 3 * fit.stderr) and fit.stderr.max() < 2e-3
    assert fit.sensor.noise_scale < 0.02 and np.isnan(fit.sensor_stderr["noise_scale"])


def test_a_per_sample_field_that_never_changes_is_a_constant():
    u, bits = record(0, 5000, qz.Comparator("above", 0.0, 1.0, 0.0))
    assert qz.fit(lags(u, 3), bits, qz.Comparator("above", np.zeros(5000), flips=0.0)).relative
    with pytest.raises(ValueError, match=r"flips=0\.5"):
        qz.fit(lags(u, 3), bits, qz.Comparator("above", flips=np.full(5000, 0.5)))


@pytest.mark.parametrize(
    ("taps", "n", "pole"),
    [(13, 150_001, 0), (37, 150_001, 0.9), (37, 150_001, 0.999), (101, 20_011, 0)],
)
def test_a_wide_fit_has_the_exact_maximum_and_covariance(isa, rng, taps, n, pole):
    u = lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=n))
    bits = qz.simulate(lags(u, taps), rng.normal(size=taps) / np.sqrt(taps), SENSOR, rng=rng)
    rows = np.asarray(lags(u, taps, initial="zero"))
    fit, exact = qz.fit(rows, bits, SENSOR), qz.Likelihood(rows, bits, SENSOR)
    assert np.abs(np.linalg.solve(exact.hessian(fit.theta), exact.score(fit.theta))).max() < 1e-6
    assert_allclose(fit.stderr**2, np.linalg.inv(exact.fisher(fit.theta)).diagonal(), rtol=3e-4)


def test_a_fit_keeps_its_own_copy_of_a_read_only_view(rng):
    thresholds = rng.normal(size=3000)
    view, kept = thresholds[:], thresholds.copy()
    view.flags.writeable = False
    sensor = qz.Comparator("above", view, 1.0, 0.1)
    u, bits = record(0, 3000, sensor)
    fit = qz.fit(lags(u, 3), bits, sensor)
    thresholds[:] = 0
    assert fit.sensor.threshold.tolist() == kept.tolist()


def test_a_tiny_flip_rate_is_not_held_near_zero_by_fishers_matrix():
    rng = np.random.default_rng(74)
    u = rng.standard_t(3, 60_000)
    bits = np.convolve(u, [1.5, -0.8, 0.5])[:-2] + rng.standard_normal(len(u)) > 0.4
    found, exact = (qz.fit(lags(u, 3), bits, qz.Comparator("above"), tol=t) for t in (1e-6, 1e-11))
    assert exact.sensor.flips > 1e-6
    assert_allclose(found.sensor.flips, exact.sensor.flips, rtol=0.05)
    assert_allclose(found.theta, exact.theta, atol=1e-6)
