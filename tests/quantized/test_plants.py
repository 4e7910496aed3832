"""Fits of poles and zeros, and the responses that they give."""

import pickle
import tracemalloc
import warnings

import dask.array as da
import numpy as np
import plants
import pytest
import quantized_reference as ref
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, signal, special

import scantid
from scantid import FitWarning, lags, rational, trend
from scantid import quantized as qz
from scantid._engine import Team
from scantid._terms.design import Design
from scantid.quantized._model.plants import PoleGuess
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._passes.sums import Order

STATED = qz.Comparator("above", 0.5, 1.0, 0.05)
UNKNOWN = qz.Comparator("above", noise_scale=1.0)
RINGING = [1, 0.5], np.poly([0.9 + 0.2j, 0.9 - 0.2j]).real


def lowpass(gain, *time_constants):
    a = np.poly(np.exp(-1 / np.array(time_constants)))
    return np.array([gain * a.sum()]), a


def switched(rng, n, hold):
    return rng.choice([0.0, 1.0], n // hold + 1).repeat(hold)[:n]


def covers(fit, gain, name=None):
    response = fit.response(name)
    return abs(response.gain - gain) < 4 * response.gain_stderr < 0.4 * abs(gain)


@pytest.mark.parametrize("n", [3000, 150_000])
def test_a_fit_is_the_maximum_of_the_likelihood(rng, n):
    u = 0.2 + rng.standard_normal(n)
    bits = ref.draw(signal.lfilter([0.8, 0.3], [1, -0.7], u), STATED, rng)

    def cost(theta):
        x = signal.lfilter(theta[:2], [1, theta[2]], u) - 0.5
        return -np.log(0.05 + 0.9 * special.ndtr(np.where(bits, x, -x))).mean()

    fit = qz.fit(rational(u, 1, 1, initial="zero"), bits, STATED)
    expected = optimize.root(lambda theta: ref.slopes(cost, theta), [0.8, 0.3, -0.7]).x
    assert_allclose(fit.theta, expected, atol=2e-3 * fit.stderr.min() + 2e-6)
    assert fit.loglik == pytest.approx(-n * cost(fit.theta), abs=1e-4)


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32), initial=st.sampled_from(["zero", "unknown"]))
def test_the_score_is_the_slope_of_the_value_across_gaps_and_pieces(isa, seed, initial):
    rng, link = np.random.default_rng(seed), STATED._link()
    u, v = rng.normal(1, 1, (2, 1500))
    u[[400, 401, 900]] = np.nan
    terms = {"u": rational(u, 3, 1, delay=2, initial=initial), "t": trend(3), "v": lags(v, 2)}
    design = Design(terms | {"w": rational(v, 1, 3)})
    point = np.r_[rng.normal(0, 0.5, design.size + 1), link.own]
    guess = PoleGuess([point[design.taps : design.size]], np.ones(design.taps))
    record = SensorRecord(design, rng.random(1500) < 0.5, link, None, guess=guess)
    likelihood = LikelihoodPass(record, Team(1))

    def value(moved):
        return likelihood.values(link, np.append(moved, link.own)[None])[0]

    sums = likelihood.sums(link, Order.FISHER, point, final=True)
    assert_allclose(sums.score[:-2], ref.slopes(value, point[:-2]), rtol=1e-5, atol=1e-4)
    assert sums.rows == 1500 - 3 - (2 + 3) - (1 + 3)


@pytest.mark.parametrize("seed", range(8))
def test_random_plants_reach_the_maximum_of_a_start_from_the_truth(seed):
    record = plants.random_record(np.random.default_rng([1, seed]), seed % 4 + 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cancels a zero")
        fit, told = (
            qz.fit(record.term, record.bits, UNKNOWN, start=s) for s in (None, record.theta)
        )
    assert fit.loglik > told.loglik - 0.5 and record.error(fit.response()) < 0.08


def test_the_bands_of_a_response_are_those_of_its_covariance(rng):
    record = plants.record(rng, *RINGING, 2)
    fit = qz.fit(record.term, record.bits, UNKNOWN)
    response, cycles = fit.response(), np.array([0, 0.03, 0.4])

    def filter_of(theta):
        return np.r_[0, 0, theta[:2]], np.r_[1, theta[2:]]

    slow = {
        lambda: response.impulse(30): lambda t: signal.lfilter(*filter_of(t), np.eye(1, 30)[0]),
        lambda: response.step(30): lambda t: signal.lfilter(*filter_of(t), np.ones(30)),
        lambda: response.frequency(cycles): lambda t: signal.freqz(*filter_of(t), cycles, fs=1)[1],
    }
    for ours, theirs in slow.items():
        slopes = (
            np.array([theirs(fit.theta + h) - theirs(fit.theta - h) for h in 1e-7 * np.eye(4)])
            / 2e-7
        )
        errors = np.sqrt(np.einsum("in,ij,jn->n", slopes, fit.cov, slopes.conj()).real)
        assert_allclose(ours(), [theirs(fit.theta), errors], rtol=1e-5, atol=1e-9)
    assert [response.gain, response.gain_stderr] == pytest.approx(np.ravel(response.frequency(0)))
    assert_allclose(
        signal.dimpulse(fit.to_dlti(0.1), n=30)[1][0][:, 0], response.impulse(30)[0], atol=1e-9
    )
    assert_allclose(np.poly(response.poles), response.denominator)


def test_intervals_of_the_gain_cover_the_truth(rng):
    deviates = []
    for _ in range(60):
        record = plants.record(rng, *RINGING, 2, 5000)
        response = qz.fit(record.term, record.bits, UNKNOWN).response()
        deviates.append((response.gain - record.b.sum() / record.a.sum()) / response.gain_stderr)
    assert abs(np.mean(deviates)) < 0.45 and 0.7 < np.std(deviates) < 1.3


def test_time_constants_of_thousands_of_samples_keep_their_errors(rng):
    (b, a), u = lowpass(20, 3000, 900, 300), switched(rng, 600_000, 1500)
    bits = ref.draw(signal.lfilter(b, a, u) - 9.5, STATED, rng)
    fit = qz.fit(rational(u, 3, 0), bits, UNKNOWN)
    assert covers(fit, 20) and fit.response().gain_stderr > 0.02
    assert_allclose(-1 / np.log(fit.response().poles), [3000, 900, 300], rtol=0.15)


def test_a_plant_that_starts_cold_with_an_unknown_offset(rng):
    (b, a), u = lowpass(30, 300, 40), 0.7 + 0.3 * switched(rng, 20_000, 100)
    true = qz.Comparator("above", 45.0, 0.3, 0.02, offset=20.0)
    bits = qz.simulate(rational(u, 2, 0, delay=25), np.r_[b, a[1:]], true, rng=rng)
    fit = qz.fit(rational(u, 2, 0, delay=25), bits, qz.Comparator("above", 45.0, 0.3))
    assert covers(fit, 30) and abs(fit.sensor.offset - 20) < 4 * fit.sensor_stderr["offset"]


def test_experiments_join_with_a_nan_between_them(rng):
    (b, a), pieces = lowpass(12, 100, 20), []
    for _ in range(40):
        u = switched(rng, 1400, 30)
        bits = ref.draw(signal.lfilter(np.r_[np.zeros(10), b], a, u) - 5.5, STATED, rng)
        pieces += [np.c_[u, bits][900:], [[np.nan, np.nan]]]
    u, bits = np.vstack(pieces).T
    fit = qz.fit(rational(u, 2, 0, delay=10), bits, UNKNOWN)
    assert covers(fit, 12) and len(fit.theta) == 3 and fit.n_samples == 40 * 490


SENSORS = {
    "codes": (qz.Quantizer([1, 2, 3, 4], 0.3, 0.02, offset=0.5), qz.Quantizer([1, 2, 3, 4])),
    "hysteresis": (
        qz.Comparator("below", 2.5, 0.3, 0.01, hysteresis=0.5),
        qz.Comparator("below", 2.5, 0.3),
    ),
    "quiet": (qz.Comparator("above", 2.5, 0.02, 0.01), qz.Comparator("above", 2.5, offset=0.0)),
    "bell": (bell := qz.Comparator("above", 2.5, 0.5, qz.NearThreshold(0.2, 1), "logistic"), bell),
    "dither": (
        qz.Comparator("above", dither := 2.5 + 3 * np.sin(np.arange(30_000.0) ** 2), 0.5, 0.0),
        qz.Comparator("above", dither),
    ),
}


@pytest.mark.parametrize("name", SENSORS)
def test_every_sensor_reads_a_plant(rng, name):
    (b, a), (true, asked) = lowpass(5, 20, 5), SENSORS[name]
    term = rational(switched(rng, 30_000, 10), 2, 0, delay=7)
    fit = qz.fit(term, qz.simulate(term, np.r_[b, a[1:]], true, rng=rng), asked)
    assert fit.trusted and covers(fit, 5)


def test_a_relay_loop_is_fitted_and_its_structure_found(rng):
    n, pole, level = 20_000, np.exp(-1 / 40), 5.0
    u, bits, noise = np.zeros(n), np.zeros(n), 0.5 * rng.standard_normal(n)
    for k in range(n):
        u[k] = 1 - bits[k - 1]
        level = pole * level + 10 * (1 - pole) * (u[k - 6] if k > 5 else 0.5)
        bits[k] = level + noise[k] > 5
    fit = qz.select_model(u, bits, qz.Comparator("above", 5.0, 0.5), feedback=True)
    assert str(fit.structure["u"]) == "rational(u, poles=1, zeros=0, delay=6)" and covers(fit, 10)


def test_two_plants_taps_and_a_trend_add_up(rng):
    u, v, w = rng.standard_normal((3, 60_000))
    terms = {"heat": rational(np.c_[u, v], 1, delay=3), "door": lags(w, 2), "drift": trend(4)}
    theta = [0.3, -0.95, 1, 0.5, 0.7, -0.4, 0.5, -0.5, 0, 0.8]
    fit = qz.fit(
        terms, qz.simulate(terms, theta, STATED, rng=rng), UNKNOWN, prior={"heat": qz.Ridge()}
    )
    assert np.all(np.abs(fit.theta - theta) < 4 * fit.stderr) and fit.stderr.max() < 0.06
    assert covers(fit, 6, "heat1") and covers(fit, 1 / 1.5, 1) and covers(fit, 0.3, "door")
    with pytest.raises(ValueError, match=r"heat1.*heat2.*door"):
        fit.response()


def test_weights_count_rows(rng):
    record = plants.record(rng, *RINGING)
    once, thrice = (
        qz.fit(record.term, record.bits, UNKNOWN, weights=w) for w in (None, np.full(20_000, 3))
    )
    assert_allclose(thrice.theta, once.theta, atol=0.1 * once.stderr.min())
    assert_allclose(thrice.stderr * np.sqrt(3), once.stderr, rtol=0.02)


def test_threads_memory_maps_and_dask_give_one_answer(rng, tmp_path):
    record = plants.record(rng, [1], [1, -0.995], 4, 140_000)
    u = record.u.copy()
    u[70_000] = np.nan
    np.save(tmp_path / "u.npy", u.astype(">f8"))

    def fit(u, **how):
        return qz.fit({"u": rational(u, 1, delay=4), "t": trend(2)}, record.bits, UNKNOWN, **how)

    expected = fit(u)
    assert_array_equal(fit(u, workers=1).theta, expected.theta)
    for other in np.load(tmp_path / "u.npy", mmap_mode="r"), da.from_array(u, 33_000):
        assert_allclose(fit(other).theta, expected.theta, atol=1e-5)


def test_memory_does_not_grow_with_the_record(rng):
    peaks = []
    for n in 500_000, 4_000_000:
        record = plants.record(rng, *RINGING, n=n)
        tracemalloc.start()
        qz.fit(record.term, record.bits, UNKNOWN)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1_000_000


def test_a_saved_plant_answers_as_before(rng, tmp_path):
    record = plants.record(rng, *RINGING, 30)
    fit = qz.select_model(record.u, record.bits, UNKNOWN)
    fit.save(tmp_path / "fit.json")
    for other in scantid.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert other.summary() == fit.summary() and other.candidates == fit.candidates
        assert_array_equal(other.response().step(99), fit.response().step(99))
    assert "Runners-up" in fit.summary() and "a dead time of 3 s" in fit.summary(dt=0.1)


def test_the_score_of_held_out_rows_allows_for_their_initial_state(rng):
    record = plants.record(rng, [1], [1, -0.99], 2, 40_000)
    fit = qz.fit(rational(record.u[:30_000], 1, delay=2), record.bits[:30_000], UNKNOWN)
    x = (
        signal.lfilter(fit.response().numerator, fit.response().denominator, record.u)
    ) - fit.sensor.threshold
    chance = fit.sensor.flips + (1 - 2 * fit.sensor.flips) * special.ndtr(x)
    assert_allclose(fit.predict_proba(record.term), chance, atol=1e-9)
    expected = np.log(np.where(record.bits, chance, 1 - chance))[30_002:].mean()
    found = fit.score(fit.terms_for(record.u[30_000:]), record.bits[30_000:])
    assert expected - 1e-9 < found < expected + 5e-4


def failures(term, bits, sensor=UNKNOWN):
    with pytest.warns(FitWarning, match="not trusted"):
        return {
            name: each.message
            for name, each in qz.fit(term, bits, sensor).checks.items()
            if not each.passed
        }


def test_a_pole_that_cancels_a_zero_fails_its_check(rng):
    record = plants.record(rng, [1], [1, -0.9])
    assert "cancels a zero" in failures(rational(record.u, 2), record.bits)["poles"]


def test_an_integrator_has_no_trusted_gain(rng):
    output = signal.lfilter([1], [1, -0.99], rng.standard_normal(10_000))
    bits = ref.draw(0.3 * output, STATED, rng)
    assert "far longer" in failures(rational(np.diff(output, prepend=0), 1), bits)["poles"]


@pytest.mark.parametrize(("name", "poles", "delay"), [("tail", 1, 5), ("lead", 2, 8)])
def test_too_few_poles_or_too_long_a_delay_fail(rng, name, poles, delay):
    record = plants.record(rng, *RINGING, 5)
    assert name in failures(rational(record.u, poles, delay=delay), record.bits)


def test_a_curve_before_a_plant_and_a_marker_in_its_input_are_named(rng):
    u = rng.standard_normal(40_000)
    bits = ref.draw(signal.lfilter([0.6], [1, -0.95], u + 0.2 * (u * u - 1)), STATED, rng)
    assert "curve" in failures(rational(u, 1), bits)
    bits = ref.draw(signal.lfilter([0.6], [1, -0.95], u), STATED, rng)
    u[[777, 20_000]] = 9.9e37
    assert "row 777" in failures(rational(u, 1), bits)["outliers"]


def test_poles_fitted_to_noise_show_no_signal(rng):
    assert "signal" in failures(rational(rng.standard_normal(5000), 2, 0), rng.random(5000) < 0.4)


def test_too_many_gaps_are_refused_at_once(rng):
    u = np.where(np.arange(50_000) % 50, rng.standard_normal(50_000), np.nan)
    with pytest.raises(ValueError, match=r"999 gaps or more.*limit is 1,024"):
        qz.fit(rational(u, 2), u > 0, UNKNOWN)


def test_the_picture_is_in_seconds_and_hertz(rng):
    record = plants.record(rng, *RINGING, 3)
    fit = qz.fit(record.term, record.bits, UNKNOWN)
    _, gain, _, step, phase, *_ = fit.plot(dt=0.5).axes
    hertz, decibels = gain.lines[0].get_data()
    values = fit.response().frequency(hertz * 0.5)[0]
    assert_allclose(decibels, 20 * np.log10(np.abs(values)))
    assert_allclose(np.exp(1j * np.radians(phase.lines[0].get_ydata())), values / np.abs(values))
    seconds, levels = (each[2:] for each in step.lines[0].get_data())
    assert_allclose(levels, fit.response().step(999)[0][(2 * seconds).astype(int)])
    assert "Hz" in gain.get_xlabel() and all(len(each.collections) for each in (gain, step, phase))


def test_many_short_experiments_are_not_trusted(rng):
    u = rng.standard_normal((200, 30))
    output = signal.lfilter([0.4], [1, -0.95], u) + rng.normal(size=(200, 1)) * 0.95 ** np.arange(
        30
    )
    u[:, -1] = np.nan
    found = failures(rational(u.ravel(), 1), ref.draw(output.ravel(), STATED, rng), STATED)
    assert "200 initial states" in found["information"]


def test_joined_step_tests_reach_the_highest_maximum():
    rng, (b, a) = np.random.default_rng(1), lowpass(1, 30, 8)
    u = np.r_[np.zeros(50), np.ones(250), np.nan] * rng.uniform(0.5, 1.5, (20, 1))
    output = signal.lfilter(np.r_[np.zeros(10), b], a, u).ravel()
    bits = output + 0.3 * rng.standard_normal(u.size) > 0.5
    term, sensor = rational(u.ravel(), 2, 0, delay=10), qz.Comparator("above", noise_scale=0.3)
    fit, told = (qz.fit(term, bits, sensor, start=each) for each in (None, np.r_[b, a[1:]]))
    assert fit.loglik > told.loglik - 0.5 and covers(fit, 1)


def test_the_most_poles_can_be_fitted(rng):
    u, a = rng.standard_normal(8000), np.r_[1, np.zeros(31), -0.6]
    fit = qz.fit(rational(u, 32, 0), ref.draw(signal.lfilter([1], a, u), STATED, rng), STATED)
    assert (
        np.all(np.abs(fit.theta - np.r_[1, a[1:]]) < 4.5 * fit.stderr) and fit.stderr.max() < 0.05
    )


def test_an_infinite_input_is_refused_by_a_fit_and_is_a_gap_in_an_output(rng):
    u = np.r_[rng.standard_normal(999), np.inf, 1, 0]
    assert_allclose((rational(u, 1) @ [1, -0.5])[-3:], [np.nan, 1, 0.5])
    with pytest.raises(ValueError, match="inf in row 999"):
        qz.fit(rational(u, 1), u > 0, STATED)
