"""The model of `scantid.quantized`, written out slowly. It reads only sensors' public fields."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from scantid import quantized as qz

THETA = np.array([1.0, -0.6, 0.4])


def curve(x):
    """The function behind every FlipCurve that this module is given."""
    return 0.05 + 0.2 / (1 + x * x)


def lag_matrix(u, taps, delay=0):
    signals = np.asarray(u, float).reshape(len(u), -1).T
    delayed = [
        np.concatenate([np.zeros(delay + tap), signal])[: len(u)]
        for signal in signals
        for tap in range(taps)
    ]
    return np.column_stack(delayed)


def _cdf(x, noise="normal"):
    """The noise's distribution function and its first two derivatives."""
    if noise == "logistic":
        density = special.expit(x) * special.expit(-x)
        return np.array([special.expit(x), density, -density * np.tanh(x / 2)])
    density = np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    return np.array([special.ndtr(x), density, -x * density])


def _rates(flips, x):
    """The chances of 0 to 1 and of 1 to 0, each with its first two derivatives."""
    if isinstance(flips, qz.Asymmetric):
        return _rates(flips.zero_to_one, x)[0], _rates(flips.one_to_zero, x)[0]
    if isinstance(flips, qz.NearThreshold):
        q, b = flips.a * np.exp(-flips.b * x * x), flips.b
        rate = q, -2 * b * x * q, (4 * b * b * x * x - 2 * b) * q
    elif isinstance(flips, qz.FlipCurve):
        rate = curve(x), -0.4 * x / (1 + x * x) ** 2, 0.4 * (3 * x * x - 1) / (1 + x * x) ** 3
    else:
        rate = flips + 0 * x, 0 * x, 0 * x
    return np.array(rate), np.array(rate)


def _product(f, g):
    return np.array(
        [f[0] * g[0], f[1] * g[0] + f[0] * g[1], f[2] * g[0] + 2 * f[1] * g[1] + f[0] * g[2]]
    )


def chances(output, sensor):
    """Shape (3, N, codes): each code's chance, and its two derivatives in the output."""
    scale, output = sensor.noise_scale, output + (sensor.offset or 0)
    mirror = np.array([1, -1, 1])[:, None]
    if isinstance(sensor, qz.Quantizer):
        bounds = [-1e9, *sensor.edges, 1e9]
        cells = []
        for low, high in itertools.pairwise(bounds):
            a, b = (output - low) / scale, (output - high) / scale
            cells.append(np.where(b > 0, mirror * (_cdf(-b) - _cdf(-a)), _cdf(a) - _cdf(b)))
        glitch = np.asarray(sensor.flips)
        read = [
            cell * (1 - glitch) + sum(cells[:j] + cells[j + 1 :]) * glitch / len(sensor.edges)
            for j, cell in enumerate(cells)
        ]
    else:
        x = (output - sensor.threshold) / scale
        above, below = _cdf(x, sensor.noise), mirror * _cdf(-x, sensor.noise)
        zero, one = (below, above) if sensor.one_means == "above" else (above, below)
        up, down = _rates(sensor.flips, x)
        sure = np.array([1, 0, 0])[:, None]
        read = [
            _product(zero, sure - up) + _product(one, down),
            _product(one, sure - down) + _product(zero, up),
        ]
    return np.stack(read, axis=-1) / scale ** np.arange(3)[:, None, None]


def draw(output, sensor, rng):
    cumulative = chances(output, sensor)[0].cumsum(axis=1)[:, :-1]
    return (rng.random((len(output), 1)) > cumulative).sum(axis=1)


def record(rng, sensor, n=3000, theta=THETA):
    """A white input, its lag matrix from rest, and readings."""
    u = rng.standard_normal(n)
    matrix = lag_matrix(u, len(theta))
    return u, matrix, draw(matrix @ theta, sensor, rng)


class Sums(NamedTuple):
    value: float
    score: np.ndarray
    hessian: np.ndarray
    fisher: np.ndarray


def sums(matrix, readings, sensor, theta, weights=None):
    """The log-likelihood and its derivatives, without the rows that hold a NaN."""
    every = chances(matrix @ theta, sensor)
    kept = ~np.isnan(every[0, :, 0] + readings)
    weights = (np.ones(len(matrix)) if weights is None else weights)[kept]
    every, rows = every[:, kept], matrix[kept]
    g, slope, bend = every[:, np.arange(len(rows)), readings[kept].astype(int)]
    information = (every[1] ** 2 / np.maximum(every[0], 1e-300)).sum(axis=1)
    return Sums(
        weights @ np.log(g),
        (weights * slope / g) @ rows,
        rows.T * (weights * (bend / g - (slope / g) ** 2)) @ rows,
        rows.T * (weights * information) @ rows,
    )


def slopes(function, z, step=1e-5):
    """Central differences, a row for each entry of z."""
    return np.array([function(z + h) - function(z - h) for h in step * np.eye(len(z))]) / (2 * step)


def maximum(matrix, readings, sensor_of, start):
    """The maximum near `start` over taps and ``sensor_of(*rest)``, its value and covariance."""
    n, p = matrix.shape

    def table(z):
        return chances(matrix @ z[:p], sensor_of(*z[p:]))[0]

    def cost(z):
        return -np.log(table(z)[np.arange(n), readings]).mean()

    found = optimize.root(lambda z: slopes(cost, z), start, options={"eps": 1e-8, "factor": 0.1})
    z = found.x
    assert np.abs(found.fun).max() < 1e-8
    assert cost(z) <= cost(np.asarray(start))
    change = slopes(table, z).reshape(len(z), -1)
    fisher = change / np.maximum(table(z).ravel(), 1e-300) @ change.T
    return z, -n * cost(z), np.linalg.inv(fisher)


def constrained_maximum(matrix, readings, sensor, precision=None, **limits):
    """SciPy's maximum over the taps, with a Gaussian prior, bounds or constraints."""
    n, p = matrix.shape
    precision = np.zeros((p, p)) if precision is None else precision

    def cost(theta):
        at, pull = sums(matrix, readings, sensor, theta), precision @ theta
        return (theta @ pull / 2 - at.value) / n, (pull - at.score) / n

    options = {"ftol": 1e-15, "maxiter": 500}
    start = np.full(p, 0.01)
    return optimize.minimize(cost, start, jac=True, method="SLSQP", options=options, **limits).x
