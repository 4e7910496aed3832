"""`Tracker` against the batch fit."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from scantid import FitWarning, lags
from scantid import quantized as qz
from scantid.quantized._stream import state

C, THETA, ROWS = qz.Comparator, np.array([1.2, -0.8, 0.5]), 150_000
FLIPPED, UNKNOWN = C("above", 0.5, 1.0, 0.05), C("above")
U = np.random.default_rng(0).standard_normal(ROWS)
BITS = qz.simulate(lags(U, 3), THETA, FLIPPED, rng=1)


def fed(tracker, u, readings, size=7001):
    for k in range(0, len(readings), size):
        tracker.update(u[k : k + size], readings[k : k + size])
    return tracker


def assert_like_batch(fit, batch):
    assert fit.n_samples == batch.n_samples and fit.trusted and batch.trusted
    assert (np.abs(fit.theta - batch.theta) < 0.5 * batch.stderr).all()
    assert_allclose(fit.stderr, batch.stderr, rtol=0.1)
    assert fit.loglik == pytest.approx(batch.loglik, abs=3)
    assert (fit.checks.keys(), fit.relative) == (batch.checks.keys(), batch.relative)
    assert fit.sensor_stderr.keys() == batch.sensor_stderr.keys()


@pytest.mark.parametrize(
    ("true", "stated", "delay"),
    [
        (FLIPPED, FLIPPED, 0),
        (FLIPPED, UNKNOWN, -2),
        (C("above", 0.5, 1.0, 0.0), UNKNOWN, 3),
        (C("above", 0.5, 1.0, qz.Asymmetric(0.04, 0.055)), C("above", 0.5, 1.0), 0),
        (C("above", 0.5, 1.0, 0.0, hysteresis=0.5), C("above", noise_scale=1.0, flips=0.0), 0),
        (qz.Quantizer([-1, 0, 1], 0.5, 0.02), qz.Quantizer([-1, 0, 1]), 1),
    ],
)
def test_a_stream_gives_the_batch_fit(true, stated, delay):
    term = lags(U, 3, delay=delay)
    readings = qz.simulate(term, THETA, true, rng=2)
    tracker = fed(qz.Tracker(stated, 3, delay=delay), U, readings)
    assert_like_batch(tracker.fit, qz.fit(term, readings, stated))


def test_several_inputs_complex_taps_and_gaps(rng):
    u = pd.DataFrame({"i": U + 1j * U[::-1], "q": rng.standard_normal(ROWS)})[:60_000]
    readings = qz.simulate(lags(u, 2), [1, 0.5j, -0.5, 0.2], FLIPPED, rng=rng)
    readings[rng.random(len(u)) < 0.1], u.iloc[20_000:36_000] = np.nan, np.nan
    fit = fed(qz.Tracker(FLIPPED, 2), u, readings).fit
    assert_like_batch(fit, qz.fit(lags(u, 2), readings, FLIPPED))
    assert fit.inputs == ("i", "q")


def test_single_samples_and_a_buffer_that_is_reused():
    tracker, buffers = qz.Tracker(FLIPPED, 3), (np.empty(100), np.empty(100))
    assert tracker.fit is None and "no usable row" in tracker.refusal
    for k in range(200):
        tracker.update(U[k], BITS[k])
        if k == 8:
            assert tracker.fit is None and tracker.refusal
    for k in range(200, 3000, 100):
        buffers[0][:], buffers[1][:] = U[k : k + 100], BITS[k : k + 100]
        tracker.update(*buffers)
    tracker.update([], [])
    assert_allclose(tracker.fit.theta, qz.fit(lags(U[:3000], 3), BITS[:3000], FLIPPED).theta)
    assert tracker.refusal is None
    assert repr(tracker) == "Tracker(taps=3, delay=0, memory=None, samples=3000)"


def test_a_pickle_is_small_and_goes_on():
    tracker, sizes = qz.Tracker(UNKNOWN, 3), []
    for k in range(0, ROWS, 15_000):
        tracker.update(U[k : k + 15_000], BITS[k : k + 15_000])
        tracker = pickle.loads(packed := pickle.dumps(tracker))
        sizes.append(len(packed))
    assert max(sizes[4:]) < 1.05 * min(sizes[4:]) < 200_000
    assert_like_batch(tracker.fit, qz.fit(lags(U, 3), BITS, UNKNOWN))


@pytest.mark.parametrize("memory", [500, 20_000])
def test_forgetting_is_a_weight_that_falls_with_age(memory):
    fit = fed(qz.Tracker(UNKNOWN, 3, memory=memory), U, BITS).fit
    weights = np.exp(np.arange(1 - ROWS, 1) / memory)
    batch = qz.fit(lags(U, 3), BITS, UNKNOWN, weights=weights)
    assert (np.abs(fit.theta - batch.theta) < 0.1 * batch.stderr).all()
    assert_allclose([*fit.stderr, fit.n_samples], [*batch.stderr, memory], rtol=0.05)


@pytest.mark.parametrize("sensor", [FLIPPED, C("above", noise_scale=1.0)])
def test_a_change_is_followed_with_a_memory_and_distrusted_without(sensor):
    readings = np.r_[BITS[:70_000], qz.simulate(lags(U, 3), -THETA, FLIPPED, rng=3)[70_000:]]
    fit = fed(qz.Tracker(sensor, 3, memory=4000), U, readings).fit
    assert fit.trusted and (np.abs(fit.theta + THETA) < 4 * fit.stderr).all()
    with pytest.warns(FitWarning, match="not trusted"):
        assert (
            not fed(qz.Tracker(sensor, 3), U[:80_000], readings[:80_000]).fit.checks["drift"].passed
        )


def test_a_bad_stretch_long_ago_is_still_named():
    readings = BITS.copy()
    readings[40_000:41_500] = 1
    with pytest.warns(FitWarning, match=r"shift near row 4[01],?\d\d\d"):
        assert not fed(qz.Tracker(FLIPPED, 3), U, readings).fit.trusted


@pytest.mark.parametrize("memory", [None, 20_000])
def test_flips_that_rise_from_none_do_not_shrink_the_taps(memory):
    aging = C("above", 0.5, 1.0, 0.04 * (np.arange(ROWS) > 90_000))
    tracker = qz.Tracker(C("above", noise_scale=1.0), 3, memory=memory)
    with warnings.catch_warnings(action="ignore"):
        fit = fed(tracker, U, qz.simulate(lags(U, 3), THETA, aging, rng=6)).fit
    assert (np.abs(fit.theta - THETA) < 3 * fit.stderr).all() and fit.sensor.flips > 0.03


@pytest.mark.parametrize("row", [5000, 70_000, ROWS - 100])
def test_a_wild_sample_is_left_out_with_a_warning(row):
    sound, u = C("above", 0.5, 1.0, 0.0), U.copy()
    readings, u[row] = qz.simulate(lags(U, 3), THETA, sound, rng=7), -9999
    with pytest.warns(FitWarning, match=f"-9999 in row {row}"):
        tracker = fed(qz.Tracker(sound, 3), u[:-500], readings[:-500])
        assert tracker.fit.trusted
        fit = fed(tracker, u[-500:], readings[-500:]).fit
    assert_like_batch(fit, qz.fit(lags(np.where(u < -999, np.nan, u), 3), readings, sound))


def test_large_samples_that_the_readings_bear_out_are_kept(rng):
    for u in rng.standard_t(2, ROWS), U * np.where(np.arange(ROWS) < 100_000, 0.3, 6):
        readings = qz.simulate(lags(u, 3), THETA, FLIPPED, rng=rng)
        fit, batch = (
            fed(qz.Tracker(UNKNOWN, 3), u, readings).fit,
            qz.fit(lags(u, 3), readings, UNKNOWN),
        )
        assert fit.n_samples == batch.n_samples and fit.trusted
        assert (np.abs(fit.theta - batch.theta) < 0.5 * batch.stderr).all()
        assert (fit.stderr > 0.9 * batch.stderr).all() and (fit.stderr < 1.6 * batch.stderr).all()


def test_a_flaw_that_comes_late_is_found_once_it_moves_the_estimate():
    readings = np.r_[BITS[:70_000], BITS[70_000::2].repeat(2)]
    with pytest.warns(FitWarning, match="held for at least 2 rows"):
        assert not fed(qz.Tracker(UNKNOWN, 3, memory=30_000), U, readings).fit.trusted


def test_an_estimate_that_a_bad_stretch_has_spoilt_is_not_trusted(rng):
    quiet = C("above", 0.5, 0.05, 0.0)
    readings = qz.simulate(lags(U, 3), THETA, quiet, rng=8)
    readings[:20_000] ^= rng.random(20_000) < 0.1
    with pytest.warns(FitWarning, match="not trusted"):
        assert not fed(qz.Tracker(quiet, 3), U, readings).fit.checks["drift"].passed


@pytest.mark.parametrize("stuck", [False, True])
def test_trust_returns_once_a_bad_stretch_is_forgotten(rng, stuck):
    readings, tracker = BITS.copy(), qz.Tracker(UNKNOWN, 3, memory=3000)
    readings[30_000:70_000] = 1 if stuck else BITS[30_000:70_000:2].repeat(2)
    with warnings.catch_warnings(action="ignore"):
        during = fed(tracker, U[:70_000], readings[:70_000]).fit
    assert during is None or not during.trusted
    fit = fed(tracker, U[70_000:], readings[70_000:]).fit
    assert fit.trusted and (np.abs(fit.theta - THETA) < 4 * fit.stderr).all()
    assert fit.course[0, 0] > ROWS - 30_000


def test_hysteresis_that_comes_late_starts_the_fit_again():
    latching = qz.simulate(lags(U, 3), THETA, C("above", 0.5, 1.0, 0.05, hysteresis=1.5), rng=9)
    fit = fed(qz.Tracker(FLIPPED, 3), U, np.r_[BITS[:20_000], latching[20_000:]]).fit
    assert fit.trusted and fit.sensor.hysteresis == pytest.approx(1.5, abs=0.1)
    assert ROWS / 2 < fit.n_samples < ROWS - 10_000


def test_the_checks_of_the_rows_are_made():
    readings = qz.simulate(lags(U, 5), [*THETA, 0, 0.4], FLIPPED, rng=4)
    with pytest.warns(FitWarning, match="use about . taps"):
        assert (
            not fed(qz.Tracker(UNKNOWN, 3), U[:40_000], readings[:40_000]).fit.checks["tail"].passed
        )


def test_coloured_noise_widens_the_errors(rng):
    u, noise = signal.lfilter([0.44], [1, -0.9], rng.standard_normal((2, ROWS)))
    sensor = C("above", 0.5, 1.0, 0.0, hysteresis=0.0)
    fit, batch = (
        fed(qz.Tracker(sensor, 1), u, u + noise > 0.5).fit,
        qz.fit(lags(u, 1), u + noise > 0.5, sensor),
    )
    assert fit.cov_kind == "sandwich"
    assert_allclose(fit.stderr, batch.stderr, rtol=0.25)


def test_an_idle_start_is_held_and_then_dropped_with_a_warning(monkeypatch):
    u = np.r_[np.zeros(50_000), U[:60_000]]
    readings = qz.simulate(lags(u, 3), THETA, FLIPPED, rng=5)
    tracker = fed(qz.Tracker(FLIPPED, 3), u[:50_000], readings[:50_000])
    assert tracker.fit is None and "excites only 0 of 3" in tracker.refusal
    assert_like_batch(
        fed(tracker, u[50_000:], readings[50_000:]).fit, qz.fit(lags(u, 3), readings, FLIPPED)
    )
    monkeypatch.setattr(state, "MOST_HELD", 20_000)
    with pytest.warns(FitWarning, match="drops older ones"):
        fit = fed(qz.Tracker(FLIPPED, 3), u, readings).fit
    assert 60_000 <= fit.n_samples < 90_000


LONG = np.zeros(300_000)


@pytest.mark.parametrize(
    ("u", "readings", "words"),
    [
        ([0.0, 1.0], [1], "1 readings for 2 rows"),
        ([0.0, 1.0], [1, 7], "row 1 of the piece is 7"),
        ([0.0, 1.0], [1, 0.5], "row 1 of the piece is 0.5"),
        ([0.0, 1.0], [1, -1], "hold -1, but earlier ones held 0"),
        ([0.0, np.inf], [1, 0], "inf in row 1 of the piece"),
        ([[0.0, 1.0]], [1], "2 columns, but the stream has had 1"),
        ([1j], [1], "complex"),
        ([1.0], [1 + 1j], "all real, or all complex"),
        (["a"], [1], "numbers"),
        (np.zeros((2, 0)), [1, 0], "0 columns"),
        (np.r_[LONG, 1e200], np.r_[LONG, 1], "row 300000 of the piece"),
    ],
)
def test_a_bad_piece_leaves_the_state_whole(u, readings, words):
    tracker = fed(qz.Tracker(FLIPPED, 3), U[:20_000], BITS[:20_000])
    before = pickle.dumps(tracker)
    with pytest.raises((ValueError, TypeError), match=words):
        tracker.update(u, readings)
    assert pickle.dumps(tracker) == before


def test_results_are_the_same_for_any_workers():
    one, two = (fed(qz.Tracker(FLIPPED, 3, workers=k), U, BITS).fit for k in (1, 2))
    assert_array_equal(one.theta, two.theta)


@pytest.mark.parametrize(
    ("sensor", "options", "words"),
    [
        (C("above", U), {}, "for each sample"),
        (FLIPPED, {"memory": 0.99}, "forgetting factor"),
        (FLIPPED, {"delay": 10**9}, "limit"),
        ("above", {}, "sensor must be"),
    ],
)
def test_bad_options_are_refused(sensor, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        qz.Tracker(sensor, 3, **options)
