"""`fit_many` against a loop of `fit`."""

import json
import pickle
import tracemalloc
import warnings
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import scantid
from scantid import FitWarning, lags, rational, trend
from scantid import quantized as qz
from scantid.quantized._many import stacks

C, THETA, COUNT, ROWS = qz.Comparator, np.array([1.2, -0.8, 0.5]), 14, 1500
SOUND, FLIPPED, UNKNOWN = C("above", 0.5, 1.0, 0.0), C("above", 0.5, 1.0, 0.05), C("above")
U = np.random.default_rng(0).standard_normal((COUNT, ROWS))
TERMS = [lags(u, 3) for u in U]
LEVELS = np.random.default_rng(1).uniform(-1, 1, ROWS)
quiet = pytest.mark.filterwarnings("ignore::scantid.FitWarning")


def drawn(sensor, terms=TERMS, theta=THETA):
    return [qz.simulate(each, theta, sensor, rng=100 + k) for k, each in enumerate(terms)]


@cache
def bits():
    return np.array(drawn(FLIPPED))


def compare(regressors, readings, sensor, weights=None, **options):
    """The share of the records that a stack fitted, once each is seen to have its own fit."""
    fits = qz.fit_many(regressors, readings, sensor, weights=weights, **options)
    is_each = isinstance(regressors, list) or getattr(regressors, "ndim", 0) == 3
    frame = fits.to_frame()
    for k, ours in enumerate(fits.outcomes):
        own = regressors[k] if is_each else regressors, readings[k], sensor
        try:
            alone = qz.fit(*own, weights=None if weights is None else weights[k], **options)
        except ValueError as refusal:
            assert (type(ours), str(ours)) == (type(refusal), str(refusal))
            continue
        assert_allclose([ours.theta, fits.theta[k]], [alone.theta] * 2, rtol=1e-5, atol=1e-5)
        assert_allclose([ours.stderr, fits.stderr[k]], [alone.stderr] * 2, rtol=2e-3)
        assert_allclose([ours.loglik, fits.loglik[k]], alone.loglik, atol=1e-4)
        assert ours.trusted is alone.trusted == fits.trusted[k]
        assert [*ours.checks] == [*alone.checks]
        for name in ours.checks.keys() - {"information"}:  # which has many digits
            assert ours.checks[name] == alone.checks[name]
        for name in "n_samples", "cov_kind", "relative", "structure", "converged":
            assert getattr(ours, name) == getattr(alone, name)
        for name, error in alone.sensor_stderr.items():
            assert ours.sensor_stderr[name] == pytest.approx(error, rel=2e-3, nan_ok=True)
            assert ours.sensor._estimate(name) == pytest.approx(
                alone.sensor._estimate(name), abs=1e-4
            )
        assert_allclose(ours.correlation, alone.correlation, atol=0.01)
        assert_allclose(ours.course, alone.course, atol=0.01)
        assert ours.calibration[:, 0].sum() == pytest.approx(alone.calibration[:, 0].sum())
        assert all(
            np.any(a.theta != b.theta) for a, b in zip(ours.history, ours.history[1:], strict=False)
        )
        for name, error in ours.sensor_stderr.items():
            found = frame.loc[k, [name, f"{name} stderr"]].astype(float)
            assert_array_equal(found, [ours.sensor._estimate(name), error])
        assert frame.n_samples[k] == ours.n_samples and bool(frame.failed[k]) != ours.trusted
    return 1 - len(fits.outcomes.lone) / len(fits)


SENSORS = {
    "sound": (SOUND, SOUND),
    "flips": (FLIPPED, FLIPPED),
    "unknown": (FLIPPED, UNKNOWN),
    "no flips, unstated": (SOUND, UNKNOWN),
    "quiet": (C("above", 0.5, 0.3, 0.0),) * 2,
    "rare crossings": (C("above", 3.0, 1.0, 0.02),) * 2,
    "two rates": (FLIPPED, C("above", 0.5, 1.0, qz.Asymmetric())),
    "logistic": (C("below", 0.5, 0.5, 0.02, "logistic"), C("below", flips=0.02, noise="logistic")),
    "dither": (C("above", LEVELS, 0.7, 0.02), C("above", LEVELS)),
    "flips by row": (C("above", 0.0, 1.0, abs(LEVELS) / 10),) * 2,
    "near the threshold": (C("above", 0.0, 1.0, qz.NearThreshold(0.2, 1)),) * 2,
    "hysteresis": (C("above", 0.0, 1.0, 0.0, hysteresis=0.5),) * 2,
    "quantizer": (qz.Quantizer([-1, 0, 1], 0.5, 0.02), qz.Quantizer([-1, 0, 1])),
    "many codes": (qz.Quantizer(np.linspace(-3, 3, 31), 0.3, 0.0),) * 2,
}


@quiet
@pytest.mark.parametrize("name", SENSORS)
def test_a_stack_gives_each_sensor_its_fit(name):
    true, stated = SENSORS[name]
    assert compare(TERMS, drawn(true), stated) > 0.7


def ragged(rng):
    lengths = rng.integers(1415, 1435, COUNT)
    return [lags(u[:n], 3, delay=0) for u, n in zip(U, lengths, strict=True)], [
        y[:n] for y, n in zip(bits(), lengths, strict=True)
    ]


def gaps(rng):
    readings = np.where(rng.random(U.shape) < 0.1, np.nan, bits())
    for row in readings:
        row[rng.integers(1200) :][:200] = np.nan
    return [lags(np.where(rng.random(ROWS) < 0.01, np.nan, u), 4, delay=-1) for u in U], readings


def wide(rng):
    matrices = rng.standard_normal((COUNT, ROWS, 12))
    matrices[:, :, 0], matrices[:, :, 1] = 1, matrices[:, :, 1] > 1
    return matrices, drawn(FLIPPED, matrices, np.linspace(-0.6, 0.6, 12))


def heavy(rng):
    terms = [lags(each, 3) for each in rng.standard_t(2, U.shape)]
    return terms, drawn(FLIPPED, terms)


def coloured(rng):
    u, noise = signal.lfilter([0.44], [1, -0.9], rng.standard_normal((2, COUNT, ROWS)))
    return u[..., None], (u + noise > 0.5) ^ (rng.random(U.shape) < 0.05)


def complex_taps(rng):
    terms = [lags(u + 1j * v, 3) for u, v in zip(U, U[::-1], strict=True)]
    return terms, drawn(FLIPPED, terms, THETA * (0.7 + 0.3j))


def long_records(rng):
    term = lags(rng.standard_normal(40_000), 14)
    return term, drawn(FLIPPED, [term] * 4, np.linspace(-0.5, 0.6, 14))


RECORDS = [ragged, gaps, wide, heavy, coloured, complex_taps, long_records]
RECORDS += [
    lambda _: (TERMS[0], drawn(FLIPPED, TERMS[:1] * COUNT)),
    lambda _: ([{"a": lags(u, 3), "b": v} for u, v in zip(U, U[::-1], strict=True)], bits()),
    lambda _: ([lags(u.astype(">f4"), 3) for u in U], (2 * bits().astype(int) - 1).tolist()),
]


@quiet
@pytest.mark.parametrize("make", RECORDS)
def test_a_stack_gives_each_form_of_record_its_fit(rng, make):
    assert compare(*make(rng), FLIPPED) > 0.6


@quiet
@pytest.mark.parametrize(
    "options",
    [
        {"prior": qz.Ridge(1.0)},
        {"prior": qz.Ridge(0.15)},
        {"prior": qz.Ridge()},
        {"prior": qz.SmoothDecay()},
        {"cov": "sandwich"},
        {"weights": np.random.default_rng(2).poisson(1, U.shape)},
    ],
)
def test_a_stack_takes_the_options(options):
    assert compare(TERMS, bits(), FLIPPED, **options) > 0.6


@quiet
def test_a_stack_words_the_failures_of_its_records():
    theta = np.r_[THETA, np.zeros(27), 0.45]
    readings = drawn(SOUND, [lags(u, 31) for u in U], theta)
    assert compare(TERMS, readings, C("above", flips=0.0)) > 0.6
    with pytest.warns(FitWarning, match=r"not trusted: 14 of 14 .*tail 14.*about 31 taps"):
        qz.fit_many(TERMS, readings, C("above", flips=0.0))


@quiet
def test_what_cannot_be_stacked_is_fitted_alone():
    few = bits()[:3]
    assert compare(TERMS[:3], few, FLIPPED, prior=qz.Sparse()) == 0
    assert compare(TERMS[:3], few, FLIPPED, within=qz.Ball(1.0)) == 0
    assert compare(TERMS[:3], few, FLIPPED, max_iter=1) == 0
    assert compare([rational(u, 1, 2) for u in U[:3]], few, FLIPPED) == 0
    assert compare([{"u": each, "slow": trend(2)} for each in TERMS[:3]], few, FLIPPED) == 0
    assert compare(TERMS[:3], da.from_array(few, (1, 500)), FLIPPED) == 0


def spoilt():
    terms, readings = [*TERMS], [*bits().astype(float)]
    terms[1], terms[2] = lags(np.ones(ROWS), 3), lags(np.r_[U[2, 1:], np.inf], 3)
    readings[3], readings[4] = np.r_[readings[3][1:], 7], readings[4][:-1]
    readings[5], readings[6] = np.full(ROWS, np.nan), TERMS[6] @ THETA > 0
    return terms, readings


def test_a_refused_record_spoils_only_itself():
    with pytest.warns(
        FitWarning, match="Refused: 6 of 14 records. The first is record 1"
    ) as caught:
        fits = qz.fit_many(*spoilt(), FLIPPED)
    assert len(caught) == 1 and [*fits.errors] == [1, 2, 3, 4, 5, 6]
    assert np.isnan(fits.theta[1:7]).all() and np.isnan(fits.loglik[1:7]).all()
    assert fits.trusted.tolist() == [True] + [False] * 6 + [True] * 7
    assert all(error.__traceback__ is None for error in fits.errors.values())
    with pytest.raises(scantid.NoFiniteEstimateError):
        fits[6]
    with warnings.catch_warnings(action="ignore"):
        assert compare(*spoilt(), FLIPPED) == pytest.approx(8 / 14)


@quiet
def test_a_stack_goes_on_with_few_lanes_or_none():
    dither = C("above", LEVELS, 1.0, 0.0)
    lost = [np.full(ROWS, np.nan)] * 4
    assert compare(TERMS[0], drawn(dither)[:1] + lost, C("above", LEVELS)) == pytest.approx(0.2)
    term = lags(U[0] + 1j * U[1], 3)
    readings = drawn(SOUND, [term] * 3, THETA + 0j)
    fits = qz.fit_many(term, [readings[0].astype(str), *readings, *np.real(readings)], SOUND)
    assert [*fits.errors] == [0, 4, 5, 6] and fits.trusted[1:4].all()
    fits = qz.fit_many(term, drawn(SOUND, [term] * 3, 1e6j * THETA), SOUND)
    assert [type(each) for each in fits.errors.values()] == [scantid.NoFiniteEstimateError] * 3


def test_results_are_the_same_for_any_workers(monkeypatch):
    monkeypatch.setattr(stacks, "MOST_BYTES", 5e5)
    one, three = (qz.fit_many(TERMS, bits(), UNKNOWN, workers=k) for k in (1, 3))
    assert len(one.outcomes._stacks) > 2
    assert_array_equal([one.theta, one.stderr], [three.theta, three.stderr])


def test_memory_does_not_grow_with_the_records(monkeypatch):
    def beyond_results(count):
        readings = np.broadcast_to(bits()[0], (count, ROWS))
        tracemalloc.start()
        fits = qz.fit_many(TERMS[0], readings, FLIPPED, workers=1)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert fits.trusted.all() and kept < 50_000 + 10_000 * count
        return peak - kept

    monkeypatch.setattr(stacks, "MOST_BYTES", 4e6)
    qz.fit_many(TERMS, bits(), FLIPPED)
    assert beyond_results(800) < 1.5 * beyond_results(200)


def test_a_result_is_safe_from_later_changes_to_its_inputs():
    levels, u = LEVELS.copy(), U[0].copy()
    readings = np.array(drawn(C("above", levels, 1.0, 0.0), [lags(u, 3)] * 4))
    fits = qz.fit_many(lags(u, 3), readings, C("above", levels, 1.0, 0.0))
    before = fits[1].summary()
    levels[:], u[:], readings[:] = 0, 0, 0
    assert fits[1].summary() == before and fits[1].sensor.threshold is fits[2].sensor.threshold
    assert_array_equal(fits[1].sensor.threshold, LEVELS)


def test_records_in_other_units_are_named():
    terms, sensor = TERMS[:4], C("above", 0.8, None, 0.0, offset=0.0)
    readings = [
        qz.simulate(terms[k], THETA, C("above", level, 1.0, 0.0), rng=100 + k)
        for k, level in enumerate([0.8, 0.8, 0.0, 0.8])
    ]
    with pytest.warns(FitWarning, match="units of the noise.* 1 of 4 .*record 2"):
        assert qz.fit_many(terms, readings, sensor).relative.tolist() == [False, False, True, False]
    with pytest.warns(FitWarning, match="cannot tell the output's offset"):
        qz.fit_many(TERMS, bits(), C("above", 0.5, flips=0.05))


@pytest.fixture(scope="module")
def named():
    table = pd.DataFrame(
        dict(zip(["$a_$", "b", "c", "d"], drawn(FLIPPED, TERMS[:1] * 4), strict=True))
    )
    table["dead"] = 1
    with pytest.warns(FitWarning, match="record 'dead'"):
        return qz.fit_many(TERMS[0], table, C("above", noise_scale=1.0, flips=0.05))


def test_a_table_names_its_records(named):
    assert_array_equal(named["b"].theta, named.theta[1])
    assert_array_equal(named[-2].theta, named.theta[3])
    assert repr(named) == "Fits(records=5, parameters=3, trusted=4, refused=1)"
    frame = named.to_frame()
    assert frame.index.tolist() == ["$a_$", "b", "c", "d", "dead"]
    assert frame.loc["c", "u[k-1]"] == named.theta[2, 1]
    assert frame.loc["c", "threshold stderr"] == named[2].sensor_stderr["threshold"]
    assert frame.error["dead"] == str(named.errors[4]) and frame.n_samples["b"] == ROWS - 2
    assert (
        "record 'dead': refused" in named.summary()
        and f"{named.theta[1, 0]:.6g}" in named.summary()
    )
    with pytest.raises(KeyError, match="'e'"):
        named["e"]
    with pytest.raises(TypeError, match="index theta"):
        named[named.trusted]
    with pytest.raises(IndexError):
        named[5]


def test_the_summary_and_picture_of_many_show_their_spread(named):
    fits = qz.fit_many(TERMS, bits(), FLIPPED)
    median = np.median(fits.theta[:, 0])
    assert "Over 14 trusted records" in fits.summary() and f"{median:.6g}" in fits.summary()
    spread, each = fits.plot().axes[:2]
    assert spread.lines[0].get_ydata()[0] == median
    assert_array_equal(each.images[0].get_array(), fits.theta)
    figure = named.plot()
    figure.canvas.draw()  # the first name is no valid mathematics
    assert "1 of 5" in figure.get_suptitle()


def test_fits_are_saved_and_pickled_whole(named, tmp_path):
    named.save(tmp_path / "fits.json")
    assert json.loads((tmp_path / "fits.json").read_text())["result"]["type"] == "Fits"
    for copy in scantid.load(tmp_path / "fits.json"), pickle.loads(pickle.dumps(named)):
        assert_array_equal(copy.theta, named.theta)
        assert copy.summary() == named.summary() and copy["b"].summary() == named["b"].summary()
        assert type(copy.errors[4]) is type(named.errors[4])


FRAME = pd.DataFrame(U[:2].T, columns=["a", "b"])


@pytest.mark.parametrize(
    ("regressors", "readings", "options", "words"),
    [
        (TERMS[0], lambda y: y[0], {}, "For one record, use fit"),
        (TERMS[0], lambda y: y.T, {}, "a record in each row"),
        (TERMS[0], lambda y: [], {}, "no record"),
        (lags(U, 2), lambda y: y, {}, "have 14 rows.*give a list"),
        (TERMS[:3], lambda y: y, {}, "regressors for 3 records, but readings for 14"),
        (TERMS, lambda y: y, {"weights": U[:2]}, "weights for 2 records"),
        ([TERMS[0], lags(U[1], 4)], lambda y: y[:2], {}, "Record 1 has 4 taps"),
        ([FRAME, FRAME[["b", "a"]]], lambda y: y[:2], {}, "in one order"),
        (TERMS, lambda y: y, {"prior": {"v": qz.Ridge()}}, "names the term 'v'"),
        (TERMS, lambda y: y, {"tol": 0}, "tol must be positive"),
        (["a", "b"], lambda y: y[:2], {}, "regressors must hold numbers"),
    ],
)
def test_a_bad_call_is_refused_at_once(regressors, readings, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        qz.fit_many(regressors, readings(bits()), FLIPPED, **options)
