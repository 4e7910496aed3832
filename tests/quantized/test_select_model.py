"""The dead time, structure, order and trend, from the record alone."""

import numpy as np
import pandas as pd
import plants
import pytest
import quantized_reference as ref
from numpy.testing import assert_allclose
from scipy import signal

from scantid import FitWarning
from scantid import quantized as qz

STATED = qz.Comparator("above", 0.5, 1.0, 0.05)
UNKNOWN = qz.Comparator("above", noise_scale=1.0)


def chosen(fit):
    return [(each.kind, each.poles, each.taps, each.delay) for each in fit.structure.values()]


@pytest.mark.parametrize("seed", range(8))
def test_random_plants_with_long_dead_times(seed):
    record = plants.random_record(np.random.default_rng([2, seed]), seed % 4 + 1, 700)
    fit = qz.select_model(record.u, record.bits, UNKNOWN)
    assert record.error(fit.response()) < 0.07 and len(fit.response().poles) < len(record.a)
    first, *others = fit.candidates
    assert first.terms == (fit.structure["u"],) and others and all(each.bic > 0 for each in others)


def test_taps_with_an_echo_stay_taps(rng):
    u, taps = rng.standard_normal(30_000), np.r_[np.zeros(900), 1, 0.5, np.zeros(40), 0.7]
    fit = qz.select_model(u, ref.draw(signal.lfilter(taps, 1, u), STATED, rng), UNKNOWN)
    assert chosen(fit) == [("lags", 0, 43, 900)]


def test_each_input_gets_its_own_structure(rng):
    u = pd.DataFrame(rng.standard_normal((40_000, 2)), columns=["heat", "door"])
    output = signal.lfilter([0, 0, 0.4], [1, -0.95], u.heat) + signal.lfilter(
        [0] * 30 + [1, -1, 1], 1, u.door
    )
    fit = qz.select_model(u, ref.draw(output, STATED, rng), UNKNOWN)
    assert chosen(fit) == [("rational", 1, 1, 2), ("lags", 0, 3, 30)]
    assert fit.response("heat").gain == pytest.approx(8, rel=0.1)


@pytest.mark.parametrize("flaw", ["drift", "colour"])
def test_a_drift_gets_a_trend_and_coloured_noise_gets_no_poles(rng, flaw):
    u = rng.choice([-1.0, 1.0], 5000).repeat(8)
    output, noise = signal.lfilter([0, 0.15], [1, -0.96], u), rng.standard_normal(len(u))
    if flaw == "drift":
        noise += 1.5 * np.sin(np.arange(len(u)) / 5000)
    else:
        noise = signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], noise)
    fit = qz.select_model(u, output + noise > 0.5, UNKNOWN)
    assert chosen(fit)[0] == ("rational", 1, 1, 1) and ("drift" in fit.terms) == (flaw == "drift")
    assert abs(fit.response().gain - 3.75) < 4 * fit.response().gain_stderr < 0.8


def test_a_plant_slower_than_the_first_pilot(rng):
    u, a = rng.choice([0.0, 1.0], 200).repeat(1000), np.poly(np.exp([-1 / 2000, -1 / 400]))
    output = signal.lfilter(np.r_[np.zeros(500), 20 * a.sum()], a, u) - 9.5
    response = qz.select_model(u, ref.draw(output, STATED, rng), UNKNOWN).response()
    assert_allclose(
        [response.gain, response.delay, *-1 / np.log(response.poles)],
        [20, 500, 2000, 400],
        rtol=0.15,
    )


def test_readings_in_every_tenth_row(rng):
    record = plants.record(rng, [1], [1, -0.98], 12, 60_000, hold=15)
    fit = qz.select_model(record.u, np.where(np.arange(60_000) % 10, np.nan, record.bits), UNKNOWN)
    assert record.error(fit.response()) < 0.07 and len(fit.theta) == 2


def test_limits_on_poles_and_delay_hold(rng):
    record = plants.record(rng, [1], [1, -0.6], 20)
    assert chosen(qz.select_model(record.u, record.bits, UNKNOWN, max_poles=0))[0][::3] == (
        "lags",
        20,
    )
    assert qz.select_model(record.u, record.bits, UNKNOWN, max_delay=3, max_poles=0).delay <= 3


def test_an_input_without_effect_is_not_trusted(rng):
    for _ in range(20):
        with pytest.warns(FitWarning, match="may all be zero"):
            qz.select_model(
                rng.standard_normal(2000), rng.random(2000) < 0.4, qz.Comparator("above", flips=0.0)
            )


def lowpass(u, gain, time_constant, delay):
    pole = np.exp(-1 / time_constant)
    return signal.lfilter(np.r_[np.zeros(delay), gain * (1 - pole)], [1, -pole], u)


def test_inputs_that_move_together_keep_their_own_effects(rng):
    u = rng.choice([-1.0, 1.0], 480).repeat(25)
    v = u + 0.15 * rng.choice([-1.0, 1.0], 400).repeat(30)
    bits = ref.draw(lowpass(u, 3.3, 30, 10) + lowpass(v, -2.3, 15, 60), STATED, rng)
    fit = qz.select_model({"u": u, "v": v}, bits, UNKNOWN)
    assert_allclose([fit.response(name).gain for name in "uv"], [3.3, -2.3], atol=0.5)


POOR = {
    "a few frequencies": np.sin(np.arange(10_000) / 30),
    "after 126 samples": np.tile(np.random.default_rng(0).choice([-1.0, 1.0], 63).repeat(2), 80),
    "steps only a few times": (np.arange(3000) > 500) - 0.5,
}


@pytest.mark.parametrize("words", POOR)
def test_an_input_that_cannot_tell_models_apart_is_not_trusted(rng, words):
    bits = ref.draw(lowpass(POOR[words], 4, 20, 15), STATED, rng)
    with pytest.warns(FitWarning, match=words):
        assert not qz.select_model(POOR[words], bits, STATED).checks["structure"].passed


def test_a_periodic_input_serves_below_its_period(rng):
    u = POOR["after 126 samples"]
    fit = qz.select_model(u, ref.draw(lowpass(u, 4, 5, 15), STATED, rng), STATED, max_delay=100)
    assert chosen(fit) == [("rational", 1, 1, 15)]


def test_a_ramp_is_a_trend_and_no_slow_pole(rng):
    u = rng.standard_normal(20_000)
    bits = ref.draw(lowpass(u, 6, 10, 9) + np.linspace(-1, 1, 20_000), STATED, rng)
    assert chosen(qz.select_model(u, bits, UNKNOWN)) == [("rational", 1, 1, 9), ("trend", 0, 1, 0)]


def test_rows_without_weight_are_not_searched(rng):
    u, weights = rng.standard_normal(90_000), np.arange(90_000) > 60_000
    bits = np.where(weights, ref.draw(lowpass(u, 3, 3, 40), STATED, rng), rng.random(90_000) < 0.5)
    assert chosen(qz.select_model(u, bits, UNKNOWN, weights=weights)) == [("rational", 1, 1, 40)]


def test_a_runner_up_with_another_step_response_is_named():
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], 101).repeat(100)[:10_000]
    output = lowpass(lowpass(u, 1, 40, 15), 1, 10, 0)
    output += signal.lfilter([0.05], [1, -0.99], rng.standard_normal(10_000))
    bits = output + 0.3 * rng.standard_normal(10_000) > 0.1
    with pytest.warns(FitWarning, match="fits about as well, yet its step response differs"):
        qz.select_model(u, bits, qz.Comparator("above", noise_scale=0.3))
