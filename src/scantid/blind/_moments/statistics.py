"""Cumulants of orders 1 to 4: those measured, and a model's with their derivatives.

They lie end to end, each order over its sorted lags. Outputs are standardised.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine import Team
from scantid.blind._model.forms import Form
from scantid.blind._model.windows import SymbolWindows
from scantid.blind._sources import Source
from scantid.cumulants._estimation import batch_estimates
from scantid.cumulants._lag_region import LagRegion, position

PAIRINGS = [((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 3), (1, 2))]


@dataclass(frozen=True, eq=False)
class Points:
    """The times of each cumulant's factors, from order 2 on."""

    max_lag: int

    @cached_property
    def times(self) -> list[Integers]:
        """Ascending from 0, an array for each order."""
        regions = (LagRegion(order, self.max_lag).sorted_lags() for order in (2, 3, 4))
        return [np.column_stack([np.zeros(len(lags), np.int64), lags[:, ::-1]]) for lags in regions]

    @cached_property
    def powers(self) -> Integers:
        """How many factors each point has at each time."""
        steps = np.arange(self.max_lag + 1)
        return np.vstack([(times[..., None] == steps).sum(axis=1) for times in self.times])

    @property
    def fourth(self) -> slice:
        """Where order 4 lies."""
        return slice(-len(self.times[2]), None)


@dataclass(frozen=True, eq=False)
class Measured:
    """A signal's standardised cumulants, their covariance, and its mean and standard deviation."""

    points: Points
    values: Floats
    cov: Floats
    centre: float
    scale: float

    @classmethod
    def of(cls, signal: Array, max_lag: int, team: Team) -> Self:
        """From passes over the whole signal."""
        points = Points(max_lag)
        count = max(8, min(max(256, 4 * len(points.powers)), len(signal) // (8 * max_lag + 24)))
        centre, batches, shares = batch_estimates(signal, "received", max_lag, count, team)
        scale = float(np.sqrt(batches[1][0] @ shares))
        if scale == 0:
            raise ValueError("received is constant, so it says nothing about a channel.")
        each = np.vstack([batch / scale**order for order, batch in enumerate(batches, 1)])
        values = each @ shares
        misses = (each - values[:, None]) * np.sqrt(shares / (len(shares) - 1))
        cov = misses @ misses.T
        shrinkage = min(1.0, 0.3 * len(values) / len(shares))
        cov = (1 - shrinkage) * cov + shrinkage * np.diag(cov.diagonal())
        return cls(points, values, cov, centre, scale)

    @cached_property
    def fourth(self) -> Floats:
        """Those of order 4."""
        return self.values[self.points.fourth]

    @cached_property
    def fourth_variance(self) -> float:
        """The mean of their sampling variances."""
        return float(self.cov.diagonal()[self.points.fourth].mean())

    def misfit(self, fourth: Floats) -> float:
        """The relative distance of fourth-order cumulants from the measured ones."""
        return float(np.linalg.norm(fourth - self.fourth) / (np.linalg.norm(self.fourth) + 1e-300))


def of_filters(filters: Floats, times: Integers) -> tuple[Floats, Floats]:
    """Filters' cumulants (..., points) and slopes (..., taps, points), for a unit input."""
    taps, reach = filters.shape[-1], int(times.max())
    padded = np.concatenate([filters, np.zeros((*filters.shape[:-1], reach))], axis=-1)
    at = times.T[..., None] + np.arange(taps)
    factors = [padded[..., each] for each in at]
    slopes = np.zeros((*factors[0].shape[:-1], taps + reach))
    for k, each in enumerate(at):
        others = np.prod(factors[:k] + factors[k + 1 :], axis=0)
        slopes[..., np.arange(len(times))[:, None], each] += others
    return (others * factors[-1]).sum(axis=-1), slopes[..., :taps].swapaxes(-1, -2)


def modelled(form: Form, parameters: Floats, points: Points) -> tuple[Floats, Floats]:
    """A model's true cumulants without noise, (starts, Q), and their Jacobian (starts, P, Q)."""
    if form.is_linear:
        return _of_linear(form, parameters, points)
    rows = max(1, (1 << 21) // (len(points.powers) * len(form.windows.chances)))
    if len(parameters) > rows:
        groups = np.split(parameters, range(rows, len(parameters), rows))
        parts = [modelled(form, each, points) for each in groups]
        return np.vstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])
    outputs, jacobian = form.evaluate(parameters)
    mean, shift = outputs @ form.windows.chances, jacobian @ form.windows.chances
    moments, gradient = _moments(form.windows, outputs - mean[:, None], points)
    slopes = (jacobian - shift[..., None]) @ gradient.transpose(0, 2, 1)
    times = points.times[2]
    for (a, b), (c, d) in PAIRINGS:
        one, other = position([times[:, b] - times[:, a]]), position([times[:, d] - times[:, c]])
        slopes[..., points.fourth] -= slopes[..., one] * moments[:, None, other]
        slopes[..., points.fourth] -= slopes[..., other] * moments[:, None, one]
        moments[:, points.fourth] -= moments[:, one] * moments[:, other]
    return np.column_stack([mean, moments]), np.concatenate([shift[..., None], slopes], axis=2)


def _of_linear(form: Form, parameters: Floats, points: Points) -> tuple[Floats, Floats]:
    """The closed form. The filter is back * gain, with gain = sign(front) * coefficient."""
    sign, back, kappa = np.sign(parameters[:, :1]), parameters[:, 1:-2], form.windows.cumulants()
    gain = sign * parameters[:, -2:-1]
    filters = back * gain
    orders = [(filters.sum(axis=1, keepdims=True), np.ones((*filters.shape, 1)))]
    orders += [of_filters(filters, times) for times in points.times]
    values = np.hstack([kappa[k] * order[0] for k, order in enumerate(orders)])
    slopes = np.dstack([kappa[k] * order[1] for k, order in enumerate(orders)])
    values[:, 0] += parameters[:, -1]
    jacobian = np.zeros((*parameters.shape, values.shape[1]))
    jacobian[:, 1:-2], jacobian[:, -1, 0] = gain[..., None] * slopes, 1
    jacobian[:, -2] = np.einsum("kt,ktq->kq", sign * back, slopes)
    return values, jacobian


def _moments(windows: SymbolWindows, centred: Floats, points: Points) -> tuple[Floats, Floats]:
    """Central moments (starts, points), and their gradient in the outputs (starts, points, B)."""
    count, size = centred.shape
    powers = np.stack([centred**0, *itertools.accumulate([centred] * 4, np.multiply)], axis=1)
    slopes = np.roll(powers, 1, axis=1) * np.arange(5)[:, None]
    gradient = np.zeros((count, len(points.powers), size))
    if windows.drawn:
        for row, times in enumerate(itertools.chain(*points.times)):
            factors = [np.roll(centred, -time, axis=1) for time in times]
            for k, time in enumerate(times):
                others = np.prod(factors[:k] + factors[k + 1 :], axis=0)
                gradient[:, row] += np.roll(others, time, axis=1)
        gradient /= size
        return np.einsum("kqb,kb->kq", gradient, centred) / points.powers.sum(axis=1), gradient

    # A forward pass through the trellis, each step weighted by a power of the branch's output.
    assert isinstance(windows.source, Source)
    levels = len(windows.source.probabilities)
    by_symbol, by_state = (*gradient.shape[:2], levels, -1), (*gradient.shape[:2], -1, levels)
    chances = windows.source.probabilities.repeat(size // levels)
    powers, slopes = powers * chances, slopes * chances
    forward = [windows.chances.reshape(levels, -1).sum(axis=0)[None, None, None]]
    for power in points.powers.T[:-1]:
        through = powers[:, power].reshape(by_symbol) * forward[-1]
        forward.append((through.reshape(by_state) @ np.ones(levels))[:, :, None])
    ahead = np.ones(size)
    for power, before in zip(points.powers.T[::-1], forward[::-1], strict=True):
        gradient += ((slopes[:, power] * ahead).reshape(by_symbol) * before).reshape(gradient.shape)
        ahead = (powers[:, power] * ahead).reshape(by_symbol).sum(axis=2).repeat(levels, axis=2)
    return np.einsum("kqb,kb->kq", gradient, centred) / points.powers.sum(axis=1), gradient
