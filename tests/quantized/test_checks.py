"""The verdict on sound and flawed records, and the remedies that its messages give."""

import re
import warnings

import numpy as np
import pytest
import sensor_records as records
from numpy.testing import assert_allclose
from sensor_records import FLAWED, NOISE, SCALED, SOUND, TAPS, THRESHOLD, record

import scantid
from scantid import lags
from scantid import quantized as qz


def failure(case, name):
    """The message of a check that must fail."""
    with pytest.warns(scantid.FitWarning, match="not trusted") as caught:
        fit = case.fit()
    assert fit.trusted is False and not fit.checks[name].passed
    assert fit.checks[name].message in str(caught[0].message)
    assert f"failed: {name}" in fit.summary()
    return fit.checks[name].message


def assert_right(fit, taps=TAPS):
    assert fit.trusted
    assert np.all(np.abs(fit.theta - taps) < 4 * fit.stderr)


def number(pattern, message):
    return float(re.search(pattern.replace("#", r"(-?[\d.]+)"), message)[1])


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_record_is_trusted_and_right(rng, kind):
    case = SOUND[kind](rng)
    assert_right(case.fit(), case.taps)


@pytest.mark.parametrize("kind", FLAWED)
def test_a_flaw_is_named(rng, kind):
    name, make = FLAWED[kind]
    assert failure(make(rng), name)


def test_the_largest_failure_comes_first(rng):
    for tail, drift, first in [(0.5, 0.2, "tail"), (0.12, 1.0, "drift")]:
        case = record(rng, response=np.r_[TAPS, tail], added=records.ramp(-drift, drift))
        with warnings.catch_warnings(action="ignore"):
            checks = case.fit().checks
        assert not checks["tail"].passed and not checks["drift"].passed
        assert next(iter(checks)) == first


def test_a_message_gives_the_size_of_the_flaw(rng):
    message = failure(record(rng, response=np.r_[TAPS, 0.15]), "tail")
    spread = np.linalg.norm([*TAPS, 0.15, NOISE])
    assert number("by #%", message) / 100 == pytest.approx(0.15 / spread, rel=0.2)


def test_the_taps_that_tail_asks_for_are_enough(rng):
    response = np.r_[TAPS, np.zeros(30), 0.3]
    case = record(rng, response=response)
    taps = int(number("about # taps", failure(case, "tail")))
    assert taps == len(response)
    assert_right(qz.fit(lags(case.u, taps), case.readings, SCALED), response)


@pytest.mark.parametrize("early", [1, 3, 40])
def test_the_delay_that_lead_asks_for_is_right(rng, early):
    case = records.changed(record(rng), readings=lambda bits: np.roll(bits, -early))
    delay = int(number(r"delay #\.", failure(case, "lead")))
    assert delay == -early
    assert_right(qz.fit(lags(case.u, 4, delay=delay), case.readings, SCALED))


def test_tail_tells_a_dead_time_from_a_long_response(rng):
    case = record(rng, response=np.r_[np.zeros(300), TAPS])
    assert "make delay 300." in failure(case, "tail")


def test_clipped_copies_mend_a_saturation(rng):
    case = record(rng, actuator=lambda u: u.clip(-1.1, 1.1))
    assert "clipped at several levels" in failure(case, "curve")
    copies = [case.u.clip(-level, level) for level in (0.5, 1, 1.5, np.inf)]
    assert qz.fit(lags(np.column_stack(copies), 4), case.readings, SCALED).trusted


def test_nan_over_the_repeats_mends_held_readings(rng):
    case, fresh = record(rng, pole=0.9), np.arange(records.ROWS) % 3 == 0
    case.readings = records.held(case.readings, fresh)
    assert "at least 3 rows" in failure(case, "repeats")
    case.readings = np.where(fresh, case.readings, np.nan)
    assert_right(case.fit())


def test_an_input_that_only_the_whole_record_shows_is_checked(rng):
    u = np.zeros(400_000)
    u[3000:5500] = rng.standard_normal(2500)
    assert failure(record(rng, u=u, response=np.r_[TAPS, 0.6], sensor=records.PLACED), "tail")


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
def test_slow_noise_is_seldom_taken_for_drift(rng):
    assert sum(not record(rng, 10_000, colour=0.98).fit().trusted for _ in range(300)) <= 3


def test_infinite_errors_are_not_trusted(rng):
    sensor = qz.Comparator("above", 0.0, 1.0, qz.Symmetric(), offset=0)
    with pytest.warns(scantid.FitWarning, match="say nothing about"):
        qz.fit(np.ones((9000, 1)), rng.random(9000) < 0.998, sensor, within=qz.Ball(5))


def test_curve_names_the_input_and_its_square_mends_it(rng):
    u, v = rng.standard_normal((2, records.ROWS))
    case = record(rng, u=u, added=v + 0.3 * v * v, taps=np.zeros(8))
    case.u = np.column_stack([u, v])
    assert "response to u2 " in failure(case, "curve")
    mended = qz.fit(lags(np.column_stack([u, v, v * v]), 4), case.readings, SCALED)
    assert_right(mended, np.r_[TAPS, 1, 0, 0, 0, 0.3, 0, 0, 0])


def test_drift_finds_a_bad_stretch_and_nan_mends_it(rng):
    case = record(rng, 200_000)
    case.readings[120_000:122_000] = True
    assert abs(number("near row #", failure(case, "drift").replace(",", "")) - 121_000) < 2000
    case.readings = np.where(abs(np.arange(200_000) - 121_000) <= 1000, np.nan, case.readings)
    assert_right(case.fit())


def test_outliers_names_the_rows_and_nan_mends_them(rng):
    case = record(rng, 5000, flips=0.0, sensor=qz.Comparator("above", None, NOISE, 0.0))
    case.u[[700, 3100]] = -999
    assert "-999 in row 700, -999 in row 3100" in failure(case, "outliers")
    case.u[[700, 3100]] = np.nan
    assert_right(case.fit())


def test_a_history_input_mends_a_refractory_period(rng):
    case = records.latching(rng, -1.0)
    assert "refractory" in failure(case, "hysteresis")
    inputs = np.column_stack([case.u, np.roll(case.readings, 1)])
    mended = qz.fit(lags(inputs, 4, feedback=True), case.readings, SCALED)
    assert_right(mended, np.r_[TAPS, -1, 0, 0, 0])


def test_sensor_gives_the_value_that_the_record_wants(rng):
    case = record(rng, flips=0.1, sensor=qz.Comparator("above", None, NOISE, 0.0))
    assert number("zero_to_one = #,", failure(case, "sensor")) == pytest.approx(0.1, abs=0.02)


def test_too_few_readings_near_the_threshold_are_not_trusted(rng):
    sensor = qz.Comparator("above", THRESHOLD, 0.05, 0.0)
    case = record(rng, 60, scale=0.05, flips=0.0, sensor=sensor, options={"within": qz.Ball(3)})
    assert "for 4 unknowns" in failure(case, "information")


def test_a_scale_that_rests_on_an_assumed_offset_is_not_trusted(rng):
    dither = 2 + rng.uniform(-0.01, 0.01, 20_000)
    case = record(rng, 20_000, added=1.0, threshold=dither, sensor=qz.Comparator("above", dither))
    assert "state offset or noise_scale" in failure(case, "sensor")


def test_rows_sorted_by_their_reading_are_neither_drift_nor_colour(rng):
    case = record(rng, 10_000)
    matrix, order = np.asarray(lags(case.u, 4)), np.argsort(case.readings, kind="stable")
    plain = qz.fit(matrix, case.readings, SCALED)
    fit = qz.fit(matrix[order], case.readings[order], SCALED)
    assert fit.trusted and "drift" not in fit.checks and "drift" in plain.checks
    assert_allclose(fit.stderr, plain.stderr, rtol=1e-3)


def test_checks_are_the_same_for_any_number_of_workers(rng):
    case = record(rng, 400_000)
    one, two = (qz.fit(lags(case.u, 4), case.readings, SCALED, workers=n) for n in (1, 2))
    assert one.checks == two.checks
    assert np.array_equal(one.correlation, two.correlation)


def test_the_picture_shows_an_echo_and_a_drift(rng):
    case = record(rng, response=np.r_[TAPS, np.zeros(20), 0.3], added=records.ramp(-0.6, 0.6))
    with warnings.catch_warnings(action="ignore"):
        fit = case.fit()
    figure = fit.plot()
    across, along = (
        [each for each in axes.lines if len(each.get_xdata()) > 2] for axes in figure.axes[5:]
    )
    x, y = across[0].get_data()
    assert x[np.argmax(y)] == 24
    x, y = along[0].get_data()
    assert np.polyfit(x / records.ROWS, y, 1)[0] == pytest.approx(1.2 / 0.75, rel=0.25)
    assert figure.get_suptitle().startswith("Not trusted")
