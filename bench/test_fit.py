"""A whole `fit` call beside its peers. The error is the largest entry of the Newton step left."""

from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
import pytest
from fit_peers import LOGISTIC, PROBIT
from scipy.special import expit, ndtr

from scantid import lags
from scantid import quantized as qz

N = 1_000_000
PLAIN = qz.Comparator("above", flips=0.0)


class Problem:
    """White input, taps of norm 1 and a threshold of 0.3, in every layout that a peer likes."""

    def __init__(self, n, p):
        self.rng = np.random.default_rng(p)
        self.u, theta = self.rng.standard_normal(n), self.rng.standard_normal(p)
        self.theta, self.lags = theta / np.linalg.norm(theta), lags(self.u, p, initial="zero")
        self.bits = self.read(qz.Comparator("above", 0.3, 1.0, 0.0))
        self.labels = self.bits.astype(float)

    def read(self, sensor):
        return qz.simulate(self.lags, self.theta, sensor, rng=1)

    rows = cached_property(lambda self: np.ascontiguousarray(self.lags))
    columns = cached_property(lambda self: np.asfortranarray(self.rows))
    frame = cached_property(lambda self: pd.DataFrame(self.rows))
    with_ones = cached_property(lambda self: np.c_[self.rows, np.ones(len(self.u))])

    def error(self, logistic=False, labels=None):
        def left(answer):
            if isinstance(answer, qz.Fit):
                answer = np.append(answer.theta, -answer.sensor.threshold)
            sign = 2.0 * (self.labels if labels is None else labels) - 1
            t = sign * (self.with_ones @ answer)
            slope = expit(-t) if logistic else np.exp(-t * t / 2) / np.sqrt(2 * np.pi) / ndtr(t)
            bend = slope * (1 - slope if logistic else slope + t)
            hessian = (self.with_ones.T * bend) @ self.with_ones
            return np.abs(np.linalg.solve(hessian, (sign * slope) @ self.with_ones)).max()

        return left


problem = lru_cache(1)(Problem)
OURS = {"lags": "lags", "row-major": "rows", "column-major": "columns", "DataFrame": "frame"}
SIZES = [(N, 4), (N, 16), (N, 64), (1000, 3)]


@pytest.mark.parametrize("who", [*OURS, "flips", *PROBIT, *LOGISTIC])
@pytest.mark.parametrize(("n", "p"), SIZES)
def test_fit_and_peers(measure, n, p, who):
    data, group = problem(n, p), f"fit, N = {n:,}, p = {p}"
    if who in OURS:
        matrix = getattr(data, OURS[who])
        call = lambda: qz.fit(matrix, data.bits, PLAIN)  # noqa: E731
        assert measure(group, f"scantid, {who}", call, data.error()) < 1e-6
    elif who == "flips":
        prior = None if n == N else qz.Ridge(2)  # a short record cannot tell flips from noise
        bits, unknown = data.read(qz.Comparator("above", 0.3, 1.0, 0.1)), qz.Comparator("above")
        name = "scantid, lags, 10% flips, all unknown"
        measure(group, name, lambda: qz.fit(data.lags, bits, unknown, prior=prior))
    else:
        peer = (PROBIT | LOGISTIC)[who]
        assert (
            measure(group, who, lambda: peer(data, data.labels), data.error(who in LOGISTIC)) < 0.01
        )


def variant(data, name):
    u, bits, sensor, weights = data.u.copy(), data.bits, PLAIN, None
    if name == "gaps":
        u[data.rng.random(N) < 0.002] = np.nan
        bits = np.where(data.rng.random(N) < 0.1, np.nan, bits)
    elif name == "weights":
        weights = data.rng.integers(1, 4, N).astype(float)
    elif name == "known asymmetric flips":
        sensor = qz.Comparator("above", flips=qz.Asymmetric(0.05, 0.1))
        bits = data.read(qz.Comparator("above", 0.3, 1.0, sensor.flips))
    elif name == "logistic noise":
        sensor = qz.Comparator("above", flips=0.0, noise="logistic")
        bits = data.read(qz.Comparator("above", 0.3, 1.0, 0.0, "logistic"))
    elif name.startswith("8 levels"):
        sensor = qz.Quantizer(np.linspace(-1.5, 1.5, 7), 0.3, 0.05)
        bits = data.read(sensor)
        sensor = qz.Quantizer(sensor.edges) if "unknown" in name else sensor
    return lambda: qz.fit(lags(u, 16), bits, sensor, weights=weights)


@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "gaps",
        "weights",
        "known asymmetric flips",
        "logistic noise",
        "8 levels, stated",
        "8 levels, noise and glitches unknown",
    ],
)
def test_real_records(measure, name):
    call = variant(problem(N, 16), name)
    assert measure("real records, p = 16", name, call, lambda fit: 1 - fit.converged) == 0


@pytest.mark.parametrize("who", ["scantid, lags", *LOGISTIC])
def test_logistic_noise(measure, who):
    data, sensor = problem(N, 16), qz.Comparator("above", flips=0.0, noise="logistic")
    bits = data.read(qz.Comparator("above", 0.3, 1.0, 0.0, "logistic"))
    labels = bits.astype(float)

    def call():
        return LOGISTIC[who](data, labels) if who in LOGISTIC else qz.fit(data.lags, bits, sensor)

    assert measure("logistic noise, p = 16", who, call, data.error(True, labels)) < 0.01


@pytest.mark.filterwarnings("ignore:The response may be longer")
@pytest.mark.parametrize("select", [False, True])
@pytest.mark.parametrize("true_taps", [7, 31])
def test_select_taps(measure, true_taps, select):
    data = problem(N, true_taps)

    def call():
        if select:
            return qz.select_taps(data.u, data.bits, PLAIN, 32)
        return qz.fit(lags(data.u, 32), data.bits, PLAIN)

    name = "select_taps up to 32" if select else "one fit of 32 taps"
    assert measure(f"{true_taps} true taps", name, call, lambda fit: 1 - fit.converged) == 0
