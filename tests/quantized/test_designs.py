"""Dicts of terms, complex taps, and the priors that the record tunes."""

import numpy as np
import pandas as pd
import pytest
import quantized_reference as ref
from numpy.testing import assert_allclose
from scipy import special

import scantid
from scantid import FitWarning, lags, rational, trend
from scantid import quantized as qz

STATED = qz.Comparator("above", 0.5, 1.0, 0.05)
UNKNOWN = qz.Comparator("above", noise_scale=1.0)
U, V = np.random.default_rng(0).standard_normal((2, 4000))
BITS = qz.simulate(lags(U, 2), [1.5, -1], STATED, rng=1)


def normal(rng, *shape):
    return rng.standard_normal((*shape, 2)) @ [1, 1j]


@pytest.mark.parametrize("n", [5000, 200_000])
def test_terms_and_a_trend_equal_the_matrix_that_they_stand_for(rng, n):
    u, v, extra = rng.normal(3, 1, n), rng.standard_normal(n), rng.standard_normal((n, 2))
    terms = {"u": lags(u, 3), "drift": trend(3), "v": lags(v, 2, delay=7), "extra": extra}
    hats = np.column_stack(
        [np.interp(np.arange(n), np.arange(4) * n // 3, row) for row in np.eye(4)]
    )
    hats = hats[:, 1:] - hats[:, :1] * hats[:, 1:].sum(0) / hats[:, 0].sum()
    rows = np.column_stack([terms["u"], hats, terms["v"], extra])
    bits = ref.draw(rows @ np.r_[1, -0.5, -0.4, np.linspace(-1, 1, 7)], STATED, rng)
    fit, expected = qz.fit(terms, bits, UNKNOWN), qz.fit(rows[8:], bits[8:], UNKNOWN)
    assert_allclose(fit.theta, expected.theta, atol=1e-5)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-3)
    assert fit.terms["v"] == slice(6, 8) and fit.inputs == ("u", "v", "extra1", "extra2")
    shuffled = dict(reversed(terms.items()))
    assert_allclose(fit.predict_proba(shuffled), expected.predict_proba(rows), atol=1e-4)
    assert fit.score(terms, bits) == pytest.approx(fit.loglik / fit.n_samples)
    assert all(axes.has_data() for axes in fit.plot().axes) and "drift 3" in fit.summary()


def test_a_spike_history_beside_a_stimulus(rng):
    u, spikes, noise = rng.standard_normal(30_000), np.zeros(30_000), rng.standard_normal(30_000)
    for k in range(2, len(u)):
        spikes[k] = u[k] + 0.5 * u[k - 1] - 1.5 * spikes[k - 1] - 0.6 * spikes[k - 2] + noise[k] > 1
    terms = {"stimulus": lags(u, 2), "history": lags(spikes, 2, delay=1, feedback=True)}
    fit = qz.fit(terms, spikes, qz.Comparator("above", flips=0.0))
    assert np.all(np.abs(fit.theta - [1, 0.5, -1.5, -0.6]) < 4 * fit.stderr)
    assert {"lead", "white"} <= set(fit.checks)


def test_a_check_names_the_term_at_fault(rng):
    u, v = rng.standard_normal((2, 40_000))
    bits = qz.simulate(
        {"u": lags(u, 6), "v": lags(v, 5, delay=3)}, np.full(11, 0.4), STATED, rng=rng
    )
    with pytest.warns(FitWarning, match=r"use about [5-9] taps in 'v'"):
        qz.fit({"u": lags(u, 6), "v": lags(v, 2, delay=3)}, bits, UNKNOWN)
    with pytest.warns(FitWarning, match=r"in 'v' responds.*make delay 3"):
        qz.fit({"u": lags(u, 6), "v": lags(v, 4, delay=4)}, bits, UNKNOWN)


REFUSED = {
    "'v' has 3,999 rows, but 'u' has 4,000": ({"u": U, "v": V[1:]}, {}),
    "terms 'a' and 'c' duplicate": ({"a": lags(U, 3), "b": V, "c": lags(2 * U, 2, delay=2)}, {}),
    "terms 'a' and 'b' duplicate": ({"a": U, "b": U, "c": V}, {"prior": {"c": qz.Ridge(1)}}),
    "trends 'a' and 'b' duplicate": ({"u": U, "a": trend(2), "b": trend(3)}, {}),
    "names the term 'w', but the terms are 'u'": ({"u": U}, {"prior": {"w": qz.Ridge()}}),
    "term 'u' takes Ridge": (rational(U, 1), {"prior": qz.SmoothDecay()}),
    "names repeat": (rational(pd.DataFrame(np.c_[U, V], columns=["a", "a"]), 1), {}),
    "need a term with an input": ({"t": trend(2)}, {}),
    "not for rational terms": (rational(U, 1), {"within": qz.Ball(3)}),
    "index of the term 'b' differs": ({"a": pd.Series(U), "b": pd.Series(V)[::-1]}, {}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_terms_that_make_no_model_are_named(words):
    terms, options = REFUSED[words]
    with pytest.raises(ValueError, match=words):
        qz.fit(terms, BITS, UNKNOWN, **options)


def test_a_trend_is_not_stretched_over_other_rows():
    fit = qz.fit({"u": lags(U, 2), "drift": trend(2)}, BITS, UNKNOWN)
    with pytest.raises(ValueError, match="its own 4,000 rows"):
        fit.predict_proba({"u": lags(U[:99], 2), "drift": trend(2)})
    x = lags(U[:99], 2) @ fit.theta[:2] - fit.sensor.threshold
    expected = fit.sensor.flips + (1 - 2 * fit.sensor.flips) * special.ndtr(x)
    assert_allclose(fit.predict_proba(fit.terms_for(U[:99])), expected)
    with pytest.raises(ValueError, match="another form"):
        fit.score(rational(U, 1), BITS)


def test_a_prior_acts_on_its_own_term_only():
    terms = {"u": lags(U, 2), "v": lags(V, 3)}
    free, held = (qz.fit(terms, BITS, STATED, prior=each) for each in (None, {"v": qz.Ridge(1e-5)}))
    assert np.abs(held.theta[2:]).max() < 1e-6 < 1e-3 < np.abs(free.theta[2:]).max()
    assert_allclose(held.theta[:2], qz.fit(lags(U[1:], 2), BITS[1:], STATED).theta, atol=1e-4)


@pytest.mark.parametrize("sensor", [UNKNOWN, qz.Quantizer([-1, 0, 1])], ids=["bits", "codes"])
def test_complex_taps_equal_the_real_fit_of_both_rails(rng, sensor, tmp_path):
    u, theta = normal(rng, 60_000) + 0.3, np.array([1 + 0.5j, -0.3j, 0.4])
    true = STATED if sensor is UNKNOWN else qz.Quantizer([-1, 0, 1], 0.7, 0.02)
    readings = qz.simulate(lags(u, 3), theta, true, rng=rng)
    readings[100], u[200] = np.nan, np.nan
    fit, rows = qz.fit(lags(u, 3), readings, sensor), np.asarray(lags(u, 3))[2:]
    stacked = np.block([[rows.real, -rows.imag], [rows.imag, rows.real]])
    real = qz.fit(stacked, np.r_[readings.real[2:], readings.imag[2:]], sensor)
    assert_allclose(fit.theta, real.theta[:3] + 1j * real.theta[3:], atol=1e-5)
    assert_allclose(fit.stderr, np.hypot(real.stderr[:3], real.stderr[3:]), rtol=1e-3)
    assert (
        np.all(np.abs(fit.theta - theta) < 3 * fit.stderr) and fit.n_samples == real.n_samples / 2
    )
    chances = fit.predict_proba(lags(u, 3))[2:]
    assert_allclose(np.r_[chances.real, chances.imag], real.predict_proba(stacked), atol=1e-4)
    fit.save(tmp_path / "fit.json")
    loaded = scantid.load(tmp_path / "fit.json")
    assert_allclose(loaded.response().impulse(3), [fit.theta, fit.stderr])
    assert "u[k-2] imag" in loaded.summary() and all(axes.has_data() for axes in loaded.plot().axes)


@pytest.mark.parametrize("echo", [0.3, 0.3j])
def test_a_complex_echo_of_any_phase_fails_the_tail_check(rng, echo):
    u = normal(rng, 30_000)
    readings = qz.simulate(lags(u, 41), np.r_[1j, np.zeros(39), echo], STATED, rng=rng)
    with pytest.warns(FitWarning, match=r"about (41|65) taps"):
        qz.fit(lags(u, 2), readings, UNKNOWN)


def test_a_complex_trend_follows_each_rail(rng):
    terms, theta = (
        {"u": normal(rng, 40_000), "drift": trend(2)},
        np.array([1j, 0.6 - 0.2j, -1 + 1j]),
    )
    fit = qz.fit(terms, qz.simulate(terms, theta, STATED, rng=rng), UNKNOWN)
    assert np.all(np.abs(fit.theta - theta) < 3 * fit.stderr) and fit.stderr.max() < 0.06


@pytest.mark.parametrize("kind", [float, complex])
def test_sparse_taps_are_those_of_a_fit_that_knew_which(rng, kind):
    u = rng.standard_normal(6000).view(kind)
    theta, places = np.zeros(120, kind), [3, 40, 41, 117]
    theta[places] = [1, -0.7, 0.6, 0.8] if kind is float else [1j, -0.7, 0.4 + 0.4j, 0.8]
    readings = qz.simulate(lags(u, 120), theta, STATED, rng=rng)
    fit, rows = qz.fit(lags(u, 120), readings, STATED, prior=qz.Sparse()), np.asarray(lags(u, 120))
    assert np.flatnonzero(fit.theta).tolist() == places
    told = qz.fit(rows[119:, [*places, 7]], readings[119:], STATED)
    assert_allclose(fit.theta[places], told.theta[:4], atol=0.01)
    assert_allclose(fit.stderr[[*places, 7]], told.stderr, rtol=0.03)


def test_sparse_is_not_trusted_for_many_small_taps_or_for_none(rng):
    u = rng.standard_normal(8000)
    bits = qz.simulate(lags(u, 200), np.r_[1.5, rng.choice([-0.04, 0.04], 199)], STATED, rng=rng)
    with pytest.warns(FitWarning, match="Dropping the prior"):
        qz.fit(lags(u, 200), bits, STATED, prior=qz.Sparse())
    with pytest.warns(FitWarning, match="may all be zero"):
        qz.fit(lags(u, 50), rng.random(8000) < 0.4, UNKNOWN, prior=qz.Sparse())


@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_tuned_ridge_does_as_well_as_the_true_scale(rng, unit):
    rows, theta = unit * rng.standard_normal((900, 100)), rng.normal(0, 0.1, 100) / unit
    bits = qz.simulate(rows, theta, STATED, rng=rng)
    priors = qz.Ridge(), qz.Ridge(0.1 / unit), None
    tuned, told, plain = (
        np.linalg.norm(qz.fit(rows, bits, STATED, prior=each).theta - theta) for each in priors
    )
    assert tuned < 1.08 * told < 0.85 * plain


def test_a_tuned_ridge_is_never_sure_that_an_idle_term_is_zero():
    terms = {"u": lags(U, 2), "v": lags(V, 5)}
    free, tuned = (qz.fit(terms, BITS, STATED, prior=each) for each in (None, qz.Ridge()))
    assert np.all(tuned.stderr[2:] > 0.6 * free.stderr[2:])


def test_sparse_is_not_trusted_when_small_taps_add_up_in_the_gain(rng):
    bits = qz.simulate(lags(U, 60), np.r_[1, np.full(59, 0.025)], STATED, rng=rng)
    with pytest.warns(FitWarning, match="Dropping the prior"):
        qz.fit(lags(U, 60), bits, STATED, prior=qz.Sparse())


def test_sparse_is_not_trusted_when_its_neighbours_could_stand_for_a_tap(rng):
    smooth = lags(np.convolve(U, np.hanning(25) / 3, "same"), 40)
    with pytest.warns(FitWarning, match="cannot tell the tap"):
        qz.fit(
            smooth, qz.simulate(smooth, np.eye(40)[9], STATED, rng=rng), STATED, prior=qz.Sparse()
        )


def test_taps_held_at_zero_do_not_hide_a_turning_carrier(rng):
    u = normal(rng, 4000)
    output = u * np.exp(1j * np.linspace(-0.5, 0.5, 4000)) + normal(rng, 4000)
    readings = (output.real > 0.5) + 1j * (output.imag > 0.5)
    with pytest.warns(FitWarning, match="slow change of the response"):
        qz.fit(lags(u, 64), readings, qz.Comparator("above", 0.5, 1.0, 0.0), prior=qz.Sparse())
