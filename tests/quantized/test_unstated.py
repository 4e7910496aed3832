"""Unequal flips, an offset and hysteresis: estimated when the record calls for them."""

import numpy as np
import pytest
import quantized_reference as ref
import sensor_records as records
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr
from sensor_records import EDGES, NOISE, SCALED, TAPS, THRESHOLD, record

import scantid
from scantid import lags
from scantid import quantized as qz


def assert_estimated(fit, **true):
    for name, value in true.items():
        owner = fit.sensor if hasattr(fit.sensor, name) else fit.sensor.flips
        assert abs(getattr(owner, name) - value) < 4 * fit.sensor_stderr[name] < 0.2


def test_a_simple_record_keeps_the_simple_answer(rng):
    case = record(rng, sensor=records.PLACED)
    held = qz.Comparator("above", THRESHOLD, NOISE, qz.Symmetric(), offset=0, hysteresis=0)
    fit = case.fit()
    assert set(fit.sensor_stderr) == {"flips"}
    assert (fit.sensor.offset, fit.sensor.hysteresis) == (0, 0)
    assert_array_equal(fit.theta, qz.fit(lags(case.u, 4), case.readings, held).theta)


@pytest.mark.parametrize("flips", [(0.0, 0.3), (0.2, 0.03)])
def test_unequal_flips(rng, flips):
    fit = record(rng, flips=flips).fit()
    assert_estimated(fit, one_to_zero=flips[1], threshold=THRESHOLD)
    assert fit.sensor.flips.zero_to_one == pytest.approx(flips[0], abs=0.02)


@pytest.mark.parametrize("offset", [0.3, -25.0, 1e4])
def test_an_offset_wherever_something_else_sets_the_units(rng, offset):
    dither = offset + rng.uniform(-2, 2, records.ROWS)
    for options in [
        {"threshold": offset + 1, "sensor": qz.Comparator("above", offset + 1, NOISE)},
        {"threshold": dither, "sensor": qz.Comparator("above", dither)},
        {"edges": EDGES + offset},
    ]:
        fit = record(rng, added=offset, **options).fit()
        assert_estimated(fit, offset=offset)
        assert_allclose(fit.theta, TAPS, atol=0.05)


def test_one_threshold_alone_gives_taps_in_units_of_the_noise(rng):
    case = record(rng, added=20, threshold=21, sensor=qz.Comparator("above", 21.0))
    with pytest.warns(scantid.FitWarning, match="offset"):
        fit = case.fit()
    assert fit.relative
    assert_allclose(fit.theta, TAPS / NOISE, atol=0.1)
    case.sensor = qz.Comparator("above", 21.0, offset=20)
    assert_allclose(case.fit().theta, TAPS, atol=0.05)


def test_the_wrong_polarity_is_not_taken_for_an_offset(rng):
    with pytest.raises(ValueError, match="one_means"):
        record(rng, threshold=1.0, sensor=qz.Comparator("below", 1.0, NOISE)).fit()


def test_a_vague_offset_is_not_taken_for_the_wrong_polarity(rng):
    sensor = qz.Comparator("above", 0.06, NOISE)
    for _ in range(20):
        assert (
            record(rng, 1000, threshold=0.06, flips=(0.02, 0.2), sensor=sensor).fit().theta[0] > 0
        )


def test_select_taps_does_not_take_hysteresis_for_more_taps(rng):
    case = records.latching(rng, 1.5, 20_000)
    assert len(qz.select_taps(case.u, case.readings, SCALED, 30).theta) == 4


@pytest.mark.parametrize("side", ["above", "below"])
def test_hysteresis_is_the_fit_with_the_last_reading_as_a_column(rng, side):
    case = records.latching(rng, 0.8, 10_000)
    bits = np.where(rng.random(10_000) < 0.05, np.nan, case.readings)
    last = np.nan_to_num(np.r_[np.nan, bits[:-1]] - 0.5)
    sensor = qz.Comparator(side, None, NOISE, 0.0)
    bits = bits if side == "above" else 1 - bits
    fit = qz.fit(lags(case.u, 4, initial="zero"), bits, sensor)
    by_hand = qz.fit(np.column_stack([ref.lag_matrix(case.u, 4), last]), bits, sensor)
    assert_estimated(fit, hysteresis=0.8, threshold=THRESHOLD)
    assert_allclose([*fit.theta, fit.sensor.hysteresis], by_hand.theta, atol=1e-5)
    assert_allclose([*fit.stderr, fit.sensor_stderr["hysteresis"]], by_hand.stderr, rtol=1e-3)


def test_a_stated_hysteresis_sets_the_units(rng):
    fit = records.latching(rng, 0.8, sensor=qz.Comparator("above", hysteresis=0.8)).fit()
    assert not fit.relative
    assert_estimated(fit, noise_scale=NOISE)


def test_coloured_noise_is_not_taken_for_hysteresis(rng):
    assert record(rng, colour=0.6).fit().sensor.hysteresis == 0


def test_simulated_bits_latch_across_pieces_and_not_across_gaps(rng):
    u = np.where(rng.random(300_000) < 0.01, np.nan, rng.uniform(-1.2, 1.2, 300_000))
    expected, last = [], np.nan
    for y in u.tolist():
        last = np.nan if np.isnan(y) else y > (0 if np.isnan(last) else 1 - 2 * last)
        expected.append(last)
    sensor = qz.Comparator("above", 0.0, 1e-12, 0.0, hysteresis=2.0)
    assert_array_equal(qz.simulate(lags(u, 1), [1.0], sensor, rng=0), expected)


def test_predictions_carry_the_chance_of_the_last_reading(rng):
    case = records.latching(rng, 0.8, sensor=qz.Comparator("above", None, NOISE, 0.0))
    fit, chance, expected = case.fit(), None, []
    half = fit.sensor.hysteresis / 2 / NOISE
    for x in (ref.lag_matrix(case.u[:300], 4) @ fit.theta - fit.sensor.threshold) / NOISE:
        after = ndtr([x + half, x - half])
        expected.append(chance := ndtr(x) if chance is None else after @ [chance, 1 - chance])
    assert_allclose(fit.predict_proba(lags(case.u[:300], 4)), expected, atol=1e-12)


def test_new_fields_survive_saving(rng, tmp_path):
    fit = records.latching(rng, 0.8).fit()
    fit.save(tmp_path / "fit.json")
    again = scantid.load(tmp_path / "fit.json")
    assert again.checks == fit.checks and again.trusted is True
    assert again.sensor.hysteresis == fit.sensor.hysteresis > 0.7
    assert_array_equal(again.course, fit.course)


def test_a_negative_delay_is_the_record_shifted(rng):
    case = record(rng, 5000)
    early = qz.fit(lags(case.u[:-7], 4, delay=-7), case.readings[7:], SCALED)
    plain = qz.fit(lags(case.u[4:-7], 4), case.readings[4:-7], SCALED)
    assert early.n_samples == plain.n_samples and "u[k+7]" in early.summary()
    assert_allclose(early.theta, plain.theta, atol=1e-5)


@pytest.mark.parametrize("field", [{"hysteresis": -1}, {"offset": np.nan}, {"hysteresis": np.inf}])
def test_bad_fields_are_refused_by_name(field):
    with pytest.raises(ValueError, match=next(iter(field))):
        qz.Comparator("above", **field)
