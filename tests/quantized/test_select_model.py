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
