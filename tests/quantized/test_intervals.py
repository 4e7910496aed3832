"""Standard errors where the textbook's would be too small, and fits at the edge of the model."""

import re

import numpy as np
import pytest
import quantized_reference as ref
from numpy.testing import assert_allclose
from sensor_records import NOISE, TAPS, THRESHOLD, record

import scantid
from scantid import lags
from scantid import quantized as qz

SOUND = qz.Comparator("above", None, NOISE, 0.0)


def covers_gain(fit, taps=TAPS):
    return abs(np.sum(fit.theta - taps)) < 1.96 * fit.cov.sum() ** 0.5


@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_short_coloured_record_gets_the_sandwich(rng, as_matrix):
    covered = {"auto": 0, "fisher": 0}
    for _ in range(100):
        case = record(rng, 1500, pole=0.9, colour=0.9, flips=0.0, sensor=SOUND, as_matrix=as_matrix)
        for cov in covered:
            case.options = {"cov": cov}
            covered[cov] += covers_gain(case.fit())
    assert covered["fisher"] < 80 and covered["auto"] >= 88


def test_a_sandwich_on_request_agrees_with_fisher_under_white_noise(rng):
    case = record(rng, options={"cov": "sandwich"})
    asked, case.options = case.fit(), {}
    assert (asked.cov_kind, case.fit().cov_kind) == ("sandwich", "fisher")
    assert 0.001 < np.abs(asked.stderr / case.fit().stderr - 1).max() < 0.25
    with pytest.raises(ValueError, match="cov"):
        qz.fit(lags(case.u, 4), case.readings, SOUND, cov="robust")


def test_a_sandwich_of_counts_is_no_smaller_than_fisher_s(rng):
    x = np.linspace(-2, 2, 400).repeat(2)[:, None]
    ones = rng.binomial(500, ref.chances(x[::2, 0], qz.Comparator("above", 0.0, 1.0, 0.0))[0, :, 1])
    table = x, np.tile([1, 0], 400), SOUND
    counts = np.column_stack([ones, 500 - ones]).ravel()
    fisher, asked = (qz.fit(*table, weights=counts, cov=cov) for cov in ("fisher", "sandwich"))
    assert_allclose(asked.stderr, fisher.stderr, rtol=0.2)


def test_flips_that_land_on_zero_still_widen_the_taps(rng):
    covered, widened = [], []
    for _ in range(150):
        case = record(rng, 5000, response=TAPS / 4, flips=0.03)
        fit, case.sensor = case.fit(), SOUND
        covered.append(abs(fit.theta[0] - TAPS[0] / 4) < 1.96 * fit.stderr[0])
        if fit.sensor.flips == 0:
            widened.append(fit.stderr[0] / case.fit().stderr[0])
    assert len(widened) > 20 and min(widened) > 1.2 and np.mean(covered) > 0.9


def test_a_rate_s_interval_stays_above_zero(rng):
    fit = record(rng, 3000, response=TAPS / 2, flips=0.02).fit()
    value, error, low, _ = map(float, re.search(r"\nflips (.*)", fit.summary())[1].split())
    assert value < 1.96 * error and low == 0


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
def test_smooth_decay_leaves_late_taps_some_doubt(rng):
    sensor = qz.Comparator("above", THRESHOLD, NOISE, 0.04)
    fit = record(
        rng, 1500, taps=np.zeros(80), sensor=sensor, options={"prior": qz.SmoothDecay()}
    ).fit()
    assert fit.stderr.min() > 1e-4


def test_a_noise_free_converter_gets_its_taps(rng):
    fit = record(rng, 4000, scale=0.0, edges=np.linspace(-4, 4, 63)).fit()
    assert fit.trusted and not fit.relative and np.isnan(fit.sensor_stderr["noise_scale"])
    assert np.all(np.abs(fit.theta - TAPS) < 4 * fit.stderr) and fit.stderr.max() < 1e-3


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
def test_a_quiet_comparator_keeps_its_units(rng):
    sensor = qz.Comparator("above", THRESHOLD, offset=0.0)
    for _ in range(5):
        fit = record(rng, 2000, scale=0.03, sensor=sensor).fit()
        assert not fit.relative
        assert_allclose(fit.theta, TAPS, atol=0.1)


def test_an_input_without_effect_is_not_called_a_short_record(rng):
    for _ in range(10):
        with pytest.warns(scantid.FitWarning, match="The taps may all be zero"):
            record(rng, 3000, gain=0.0).fit()


def test_a_runaway_names_its_column_among_many(rng):
    u, spikes = rng.standard_normal(5000), np.zeros(5001, bool)
    for k, fires in enumerate(ref.lag_matrix(u, 4) @ TAPS + rng.standard_normal(5000) > 1):
        spikes[k + 1] = fires and not spikes[k]
    term = lags(np.column_stack([u, spikes[:-1]]), 12, feedback=True)
    for flips in (0.0, None):
        with pytest.raises(scantid.NoFiniteEstimateError, match=r"separated.*\(u2\[k\] = -1\)"):
            qz.fit(term, spikes[1:], qz.Comparator("above", flips=flips))


def test_select_taps_says_when_it_reaches_its_limit(rng):
    case = record(rng, response=0.9 ** np.arange(40))
    with pytest.warns(scantid.FitWarning) as caught:
        qz.select_taps(case.u, case.readings, SOUND, 10)
    assert any("Raise max_taps" in str(each.message) for each in caught)
