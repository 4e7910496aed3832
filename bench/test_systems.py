"""Plants, dicts of terms and complex taps, each beside the plain fit that it is judged by."""

import warnings
from functools import lru_cache

import numpy as np
import plants
import pytest
from scipy import optimize, signal, special

from scantid import FitWarning, lags, trend
from scantid import quantized as qz

N = 1_000_000
STATED = qz.Comparator("above", 0.5, 1.0, 0.05)
UNKNOWN = qz.Comparator("above", noise_scale=1.0)
PLANTS = {
    "ringing": ([1, 0.5, -0.3], np.poly([0.8, 0.9 + 0.2j, 0.9 - 0.2j]).real),
    "slow": (np.poly([0.8, 0.98]), np.poly([0.5, 0.95, 0.995])),
}


@lru_cache(1)
def plant(name, n=N):
    return plants.record(np.random.default_rng(0), *PLANTS[name], 3, n, level=0.0)


@lru_cache(1)
def sixteen_taps():
    rng = np.random.default_rng(1)
    term = lags(rng.standard_normal(N), 16)
    return term, qz.simulate(term, rng.standard_normal(16) / 2, STATED, rng=rng)


def lbfgs(record):
    """The same likelihood from rest, started 5% from the true numerator and time constants."""
    u, sign = np.pad(record.u, (record.delay, 0))[: len(record.u)], 2.0 * record.bits - 1

    def cost(theta):
        a = np.r_[1, theta[3:]]
        if np.abs(np.roots(a)).max() >= 1:
            return 10.0, np.zeros(6)
        driven = signal.lfilter([1], a, u)
        output = np.convolve(driven, theta[:3])[: len(u)]
        echoed, x = signal.lfilter([1], a, output), sign * (output - 0.5)
        chance = 0.05 + 0.9 * special.ndtr(x)
        pull = sign * np.exp(-x * x / 2) * (0.9 / np.sqrt(2 * np.pi) / len(u)) / chance
        above = [pull[k:] @ driven[: len(u) - k] for k in range(3)]
        below = [-pull[k:] @ echoed[:-k] for k in range(1, 4)]
        return -np.log(chance).mean(), -np.array(above + below)

    start = np.r_[1.05 * record.b, np.poly(np.roots(record.a) ** 1.05).real[1:]]
    options = {"ftol": 1e-12, "gtol": 1e-7, "maxfun": 1000}
    return -optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options=options).fun


@pytest.mark.parametrize("who", ["lags", "rational", "select_model", "L-BFGS"])
@pytest.mark.parametrize("name", PLANTS)
def test_a_plant_of_order_3(measure, name, who):
    """The error is the log-likelihood short of that of `rational`."""
    record, group = plant(name), f"a {name} plant of order 3, N = {N:,}"
    if who == "lags":
        measure(group, "16 taps", lambda: qz.fit(*sixteen_taps(), STATED))
    elif who == "rational":
        measure(group, who, lambda: qz.fit(record.term, record.bits, STATED))
    elif who == "select_model":
        measure(group, who, lambda: qz.select_model(record.u, record.bits, STATED))
    else:
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            ours = qz.fit(record.term, record.bits, STATED)
        short = lambda mean: (ours.loglik / ours.n_samples - mean) * N  # noqa: E731
        measure(group, "SciPy's L-BFGS", lambda: lbfgs(record), short, scale=0.999999)


@pytest.mark.parametrize("who", ["rational", "select_model"])
@pytest.mark.parametrize("name", PLANTS)
def test_a_short_record(measure, name, who):
    record, group = plant(name, 20_000), f"a {name} plant, N = 20,000, sensor unknown"
    call, first = (qz.fit, record.term) if who == "rational" else (qz.select_model, record.u)
    measure(group, who, lambda: call(first, record.bits, UNKNOWN))


@pytest.mark.parametrize("who", ["one lags", "two lags", "lags and a matrix", "lags and a trend"])
@pytest.mark.parametrize("width", [16, 48])
def test_a_dict_of_terms(measure, width, who):
    rng, half = np.random.default_rng(2), width // 2
    u, v, theta = *rng.standard_normal((2, N)), rng.standard_normal(width) * 2 / width**0.5
    terms = {
        "one lags": lags(u, width),
        "two lags": {"u": lags(u, half + 3), "v": lags(v, half - 3, delay=7)},
        "lags and a matrix": {"u": lags(u, width - 2), "x": rng.standard_normal((N, 2))},
        "lags and a trend": {"u": lags(u, half), "drift": trend(half)},
    }[who]
    bits = qz.simulate(terms, theta, STATED, rng=3)
    measure(f"{width} columns, N = {N:,}", who, lambda: qz.fit(terms, bits, STATED))


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("unknowns", [8, 32])
def test_complex_taps(measure, unknowns, kind):
    rng, group = np.random.default_rng(4), f"{unknowns} unknowns, {N:,} readings"
    theta = (rng.standard_normal(unknowns) * 2 / unknowns**0.5).view(kind)
    term = lags(rng.standard_normal(N).view(kind), len(theta))
    bits = qz.simulate(term, theta, STATED, rng=5)
    measure(group, kind.__name__, lambda: qz.fit(term, bits, STATED))
