"""The unknowns z that a solver moves, and the kernel's parameters v that they stand for.

The index is linear in u = (w, s, k, rates), with w = theta / sigma, s = 1 / sigma and
k = (unknown threshold) / sigma::

    x = row . w - s * (stated threshold) - k

z holds the entries of u that are unknown: the taps first, the rates last.
"""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np

from scantid._arrays import Floats
from scantid.quantized._model.links import Wiring
from scantid.quantized._passes.likelihood import Observations


class Coordinates:
    """An affine map ``v = origin + basis @ z``.

    Parameters
    ----------
    taps : int
        How many of the regressors' columns are used, shared equally among the inputs; the later
        lags have a tap of zero.
    plain_taps : bool
        Keep ``z[:taps]`` as the taps themselves (w, if the noise scale is unknown), for a prior
        or a constraint to act on.
    """

    is_affine = True

    def __init__(self, data: Observations, wiring: Wiring, taps: int, plain_taps: bool) -> None:
        self.wiring, self.taps = wiring, taps
        p, columns, rates = data.matrix.shape[1], len(data.centres), wiring.errors.rates
        s, k = p, p + 1
        level = data.centres[p] if columns > p else wiring.threshold or 0.0
        fixes_scale = bool(columns > p or level or wiring.has_edges)
        self.scale_is_free = wiring.noise_scale is None and fixes_scale
        self.relative = wiring.noise_scale is None and not fixes_scale
        each, used = data.matrix.taps, taps // data.matrix.inputs
        free = [column for column in range(p) if column % each < used]
        reported = [*free, *range(p, p + 2 + len(rates))]
        free += [s] * self.scale_is_free + [k] * (wiring.threshold is None)
        self.linear = len(free)
        self.size = self.linear + len(rates)

        # Both maps act on (z, 1).
        to_u = np.zeros((p + 2 + len(rates), self.size + 1))
        precision = 1 / (wiring.noise_scale or 1)
        to_u[free, range(self.linear)] = precision
        to_u[s, -1] = 0 if self.scale_is_free else precision
        for row, place in enumerate(range(self.linear, self.size), k + 1):
            to_u[row, place] = 1
        offset = data.centres[:p] @ to_u[:p] - level * to_u[s] - to_u[k]

        # An unknown whose column is nearly constant gives way to the offset at the centre.
        of_scale = data.spreads[p] if columns > p else wiring.has_edges * wiring.targets[-1]
        spreads = np.concatenate([data.spreads[:p], [of_scale, 0]])[free]
        flatness = np.abs(offset[: self.linear]) / (precision * spreads + 1e-200)
        flatness[:taps] *= (spreads[:taps] > 0) & (not plain_taps)
        pivot = self.linear - 1 if wiring.threshold is None else int(flatness.argmax())
        if flatness[pivot] > 100:
            exchange = -offset / offset[pivot]
            exchange[pivot] = precision / offset[pivot] - 1
            to_u += to_u[:, pivot, None] * exchange
            to_u[free[pivot], pivot] = precision**2 / offset[pivot]
            offset = precision * (np.arange(self.size + 1) == pivot)
            spreads[pivot] = 1

        to_v = np.zeros((columns + 3, self.size + 1))
        to_v[:p], to_v[p:columns], to_v[columns] = to_u[:p], -to_u[s], offset
        to_v[-2:, -1] = wiring.errors.own
        if wiring.has_edges:
            to_v[-1] = to_u[s]
        for place, rate in enumerate(rates, self.linear):
            to_v[[columns + 1 + slot for slot in rate.slots], place] = 1
        self.origin, self.basis = to_v[:, -1].copy(), to_v[:, :-1].copy()
        self._to_u = to_u[reported]
        self.units = np.concatenate([precision * spreads, np.ones(len(rates))])
        """How far a unit of each unknown moves the index."""

    def learn_units(self, mean_squares: Floats) -> None:
        """Use the columns' mean squares where their quartiles showed no spread."""
        units = self.units[: self.linear]
        np.copyto(units, np.sqrt(np.abs(mean_squares)), where=units == 0)

    def distance(self, step: Floats, z: Floats) -> float:
        """The size of a step from z, relative to ``max(1, |z|)`` in units of the index."""
        steps, sizes = (step * self.units).tolist(), (z * self.units).tolist()
        return float(max(map(abs, steps)) / max(1, *map(abs, sizes)))

    def natural(self, z: Floats) -> Floats:
        """The kernel's parameters, for one z or a row each."""
        return self.origin + z @ self.basis.T

    def jacobian(self, z: Floats) -> Floats:
        """The derivative of `natural`."""
        return self.basis

    def bend(self, score: Floats) -> Floats | float:
        """What the map's own curvature adds to minus the Hessian, given the score in v."""
        return 0.0

    def allows(self, v: Floats) -> bool:
        """Whether the sensor makes sense: of two mirror solutions, the one that is mostly right."""
        first, second = v[-2:].tolist()
        if self.wiring.has_edges and second <= 0:
            return False
        return self.size == self.linear or self.wiring.contrast(first, second) > 1e-3

    def stretched(self, z: Floats, factors: Floats) -> Floats:
        """Points along the ray through z, a row for each factor."""
        points = np.tile(z, (len(factors), 1))
        points[:, : self.linear] *= factors[:, None]
        return points

    def blurred(self, factor: float) -> Self:
        """The same unknowns behind `factor` times the noise."""
        rows = np.full(len(self.origin), 1 / factor)
        rows[-2:] = 1, 1 / factor if self.wiring.has_edges else 1
        other = copy.copy(self)
        other.origin, other.basis = self.origin * rows, self.basis * rows[:, None]
        other.units = np.concatenate(
            [self.units[: self.linear] / factor, self.units[self.linear :]]
        )
        return other

    def parameters(self, z: Floats) -> tuple[Floats, Floats]:
        """(w, s, k, rates) for one z or a row each, and their derivative."""
        basis = self._to_u[:, :-1].copy()
        return self._to_u[:, -1] + z @ basis.T, basis

    def placed(self, theta: Floats, near: Floats) -> Floats:
        """The z with these taps, and with the sensor that `near` stands for."""
        u, basis = self.parameters(near)
        change = np.zeros_like(u)
        change[: self.taps] = theta * abs(u[self.taps]) - u[: self.taps]
        moved = basis.any(axis=1)
        return near + np.linalg.solve(basis[moved], change[moved])


class ScaledCoordinates(Coordinates):
    """z = (theta, s, rates), for a prior or a constraint on taps whose noise scale is unknown."""

    is_affine = False

    def __init__(self, plain: Coordinates, s: float) -> None:
        vars(self).update(vars(plain))
        self._plain = plain
        self.units = plain.units.copy()
        self.units[: self.taps] *= s
        self.units[self.taps] = 1 / s
        # (w, s, rates) to the plain unknowns, of which the offset may have replaced s.
        u_basis = plain.parameters(np.zeros(plain.size))[1]
        self._to_plain = np.linalg.inv(np.delete(u_basis, plain.taps + 1, axis=0))

    def _unscaled(self, z: Floats) -> Floats:
        u = z.copy()
        u[..., : self.taps] *= z[..., self.taps, None]
        return u @ self._to_plain.T

    def _slope(self, z: Floats) -> Floats:
        slope = np.eye(self.size)
        slope[: self.taps] *= z[self.taps]
        slope[: self.taps, self.taps] = z[: self.taps]
        return self._to_plain @ slope

    def natural(self, z: Floats) -> Floats:
        """The kernel's parameters, for one z or a row each."""
        return self._plain.natural(self._unscaled(z))

    def jacobian(self, z: Floats) -> Floats:
        """The derivative of `natural`."""
        return self.basis @ self._slope(z)

    def bend(self, score: Floats) -> Floats | float:
        """What w = s * theta adds to minus the Hessian."""
        bend, in_w = np.zeros((self.size, self.size)), score @ self.basis @ self._to_plain
        bend[: self.taps, self.taps] = bend[self.taps, : self.taps] = -in_w[: self.taps]
        return bend

    def stretched(self, z: Floats, factors: Floats) -> Floats:
        """Points along the ray through z, a row for each factor."""
        points = np.tile(z, (len(factors), 1))
        points[:, self.taps] *= factors
        return points

    def parameters(self, z: Floats) -> tuple[Floats, Any]:
        """(w, s, k, rates) for one z or a row each, and their derivative at the last."""
        u, basis = self._plain.parameters(self._unscaled(z))
        return u, basis @ self._slope(np.atleast_2d(z)[-1])

    def placed(self, theta: Floats, near: Floats) -> Floats:
        """The z with these taps, and with the sensor that `near` stands for."""
        return np.concatenate([theta, near[self.taps :]])
