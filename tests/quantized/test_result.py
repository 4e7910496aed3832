from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import quantized_reference as ref
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

from scantid import lags
from scantid import quantized as qz
from scantid.quantized._passes.forward import chances_at

STATED = qz.Comparator("above", 0.5, 0.8, 0.1)
SENSORS = [
    STATED,
    qz.Comparator("below", -0.3, 0.5, qz.Asymmetric(0.05, 0.3), "logistic"),
    qz.Comparator("below", 0.2, 0.7, qz.NearThreshold(0.4, 1)),
    qz.Comparator("above", 0.2, 0.7, qz.FlipCurve(ref.curve)),
    qz.Quantizer([-1, 0, 0.5], 0.6, 0.2),
]


@pytest.mark.parametrize("sensor", SENSORS)
def test_simulated_readings_have_the_models_frequencies(sensor):
    levels = np.array([-1.0, 0.1, 0.9])
    readings = qz.simulate(levels.repeat(20_000), [1], sensor, rng=3).reshape(3, -1)
    for row, chances in zip(readings, ref.chances(levels, sensor)[0], strict=True):
        assert stats.chisquare(np.bincount(row), 20_000 * chances).pvalue > 1e-4


@pytest.mark.parametrize(("logistic", "law"), [(False, stats.norm), (True, stats.logistic)])
def test_the_noises_distribution_matches_scipys(isa, logistic, law):
    x = np.append(np.linspace(-35, 35, 1001), [np.nan, np.inf, -np.inf, 1e200, -1e200])
    link = qz.Comparator("above", 0, 1, 0, "logistic" if logistic else "normal")._link()
    assert_allclose(chances_at(link, x, range(2)).T, [law.sf(x), law.cdf(x)], rtol=1e-12)


def test_a_seed_fixes_the_simulation(rng):
    u = rng.standard_normal(200)
    first, again, other = (qz.simulate(u, [1], STATED, rng=seed) for seed in (1, 1, 2))
    assert first.dtype.kind == "u"
    assert_array_equal(first, again)
    assert (first != other).any()


def test_a_long_simulation_keeps_each_row_with_its_threshold_on_any_workers(rng):
    u, thresholds = rng.standard_normal((2, 200_003))
    exact = qz.simulate(lags(u, 2), [1, 0.5], qz.Comparator("above", thresholds, 1e-12, 0))
    assert_array_equal(exact, np.convolve(u, [1, 0.5])[:-1] > thresholds)
    one, two = (qz.simulate(0 * u, [1], STATED, rng=1, workers=count) for count in (1, 2))
    assert_array_equal(one, two)
    assert abs(np.corrcoef(one[: 1 << 15], one[1 << 15 : 1 << 16])[0, 1]) < 0.03


def test_prediction_refuses_lags_that_are_not_the_fits(rng):
    u, _, bits = ref.record(rng, STATED, 500)
    fit = qz.fit(lags(np.roll(u, -1), 4, delay=1), bits, STATED)
    with pytest.raises(ValueError, match="delay=1"):
        fit.predict_proba(lags(u, 4))
    with pytest.raises(ValueError, match="2 inputs"):
        fit.predict_proba(lags(np.c_[u, u], 2, delay=1))


def test_simulation_starts_from_rest_and_loses_rows_that_touch_a_nan():
    sensor = qz.Comparator("above", 1.5, 1e-6, 0)
    bits = qz.simulate(lags([1, 1, np.nan, 1, 1, 0], 2), [1, 1], sensor, rng=0)
    assert_array_equal(bits, [0, 1, np.nan, np.nan, 1, 0])


@pytest.mark.parametrize("sensor", SENSORS)
def test_predict_proba_gives_the_models_chances(rng, sensor):
    u, matrix, readings = ref.record(rng, sensor, 1000)
    fit = qz.fit(lags(u, 3), readings, sensor)
    expected = ref.chances(matrix @ fit.theta, sensor)[0]
    expected = expected if isinstance(sensor, qz.Quantizer) else expected[:, 1]
    assert_allclose(fit.predict_proba(lags(u, 3)), expected, atol=1e-10)


@pytest.mark.parametrize(("inputs", "taps", "delay"), [(1, 1, 0), (1, 3, 0), (2, 3, 2)])
def test_to_dlti_filters_as_the_taps_do(rng, inputs, taps, delay):
    u = rng.standard_normal((400, inputs))
    matrix = ref.lag_matrix(u, taps, delay)
    bits = ref.draw(matrix @ rng.uniform(0.4, 0.9, inputs * taps), STATED, rng)
    fit = qz.fit(lags(u, taps, delay=delay), bits, STATED)
    system = fit.to_dlti(dt=0.25)
    assert system.dt == 0.25
    assert_allclose(signal.dlsim(system, u)[1][:, 0], matrix @ fit.theta, atol=1e-12)


@pytest.mark.parametrize(("taps", "delay"), [(120, 0), (3, 48_000), (3, -5)])
def test_to_dlti_has_the_taps_frequency_response_at_any_length(rng, taps, delay):
    term = lags(rng.standard_normal(60_000), taps, delay=delay)
    fit = qz.fit(term, qz.simulate(term, 0.7 ** np.arange(taps), STATED, rng=rng), STATED)
    w, found = fit.to_dlti().freqresp(n=16)
    assert_allclose(
        found, np.exp(-1j * np.outer(w, delay + np.arange(taps))) @ fit.theta, atol=1e-8
    )


def test_to_dlti_takes_long_inputs_one_at_a_time(rng):
    term = lags(pd.DataFrame(rng.standard_normal((9000, 2)), columns=["a", "b"]), 2, delay=5000)
    fit = qz.fit(term, qz.simulate(term, [1, 0.5, -1, 0.3], STATED, rng=rng), STATED)
    with pytest.raises(ValueError, match="input="):
        fit.to_dlti()
    assert_array_equal(fit.to_dlti(input="b").num, fit.theta[2:])
    assert_array_equal(fit.to_dlti(input=0).num, fit.theta[:2])


@pytest.mark.parametrize("field", ["threshold", "flips"])
def test_new_rows_never_get_the_old_rows_sensor(rng, field):
    old, new = (replace(STATED, **{field: rng.uniform(0, 0.3, 3000)}) for _ in range(2))
    u, matrix, bits = ref.record(rng, old)
    fit = qz.fit(lags(u, 3), bits, old)
    with pytest.raises(ValueError, match=f"{field}="):
        fit.predict_proba(lags(u, 3))
    found = fit.predict_proba(lags(u, 3), **{field: getattr(new, field)})
    assert_allclose(found, ref.chances(matrix @ fit.theta, new)[0, :, 1], atol=1e-10)


def test_intervals_and_summary_show_normal_quantiles_under_the_taps_names(rng):
    u, _, bits = ref.record(rng, STATED)
    regressors = lags(pd.DataFrame({"heat": u}), 3)
    fit = qz.fit(regressors, bits, qz.Comparator("above", None, 0.8, 0.1))
    assert_allclose(fit.conf_int(0.8).T, stats.norm.interval(0.8, fit.theta, fit.stderr))
    assert "2,998 samples" in fit.summary()
    table = np.array([line.split() for line in fit.summary().splitlines()[-4:]])
    assert table[:, 0].tolist() == ["heat[k]", "heat[k-1]", "heat[k-2]", "threshold"]
    values = [*fit.theta, fit.sensor.threshold]
    errors = [*fit.stderr, fit.sensor_stderr["threshold"]]
    expected = [values, errors, *stats.norm.interval(0.95, values, errors)]
    assert_allclose(table[:, 1:].astype(float).T, expected, rtol=1e-5)


def test_a_fit_refuses_what_does_not_suit_it(rng):
    _, matrix, bits = ref.record(rng, STATED, 500)
    frame = pd.DataFrame(matrix, columns=["a", "b", "c"])
    fit = qz.fit(frame, bits, STATED)
    with pytest.raises(ValueError, match="in the fit's order"):
        fit.predict_proba(frame[["b", "a", "c"]])
    with pytest.raises(ValueError, match="2 columns, but the fit has 3 taps"):
        fit.predict_proba(matrix[:, :2])
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        fit.conf_int(95)
