"""From the unknowns z to the index's parameters u and the kernel's v, as `layout` names them."""

import copy
from itertools import compress
from typing import Self

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import outer, relative_size, times
from scantid._stack import Each, common, for_lanes, larger, spread_over
from scantid.quantized._model.layout import Index, Kernel, Scales, Unknowns
from scantid.quantized._model.links import Link

FLAT = 100  # a column's centre over its spread, from which it is nearly constant


class Coordinates:
    """An affine map ``v = origin + basis @ z``.

    Parameters
    ----------
    plain_taps : bool
        Keep the taps themselves in z (w, if the noise scale is unknown), for a prior or a
        constraint to act on.
    """

    is_affine = True

    def __init__(self, link: Link, scales: Scales, plain_taps: bool = False) -> None:
        p, centres, spreads, angles = scales
        self.link, self._angles, after = link, angles, angles.stop
        varies = link.thresholds is not None
        lanes = centres.shape[:-1]
        level = (centres.T[after] if varies else link.threshold or 0.0) - (link.offset or 0.0)
        floats = link.threshold is None or link.offset is None
        shows_scale = link.has_ruler or bool(not floats and level)
        self.relative = link.noise_scale is None and not shows_scale
        self.scale_is_free = link.noise_scale is None and shows_scale
        free = link.hysteresis is None, floats, self.scale_is_free
        self.unknowns = unknowns = Unknowns(p, *free, after - p, len(link.rates))
        self._free = [*range(p), *compress((Index.BAND, Index.LOCATION, Index.PRECISION), free)]

        # These maps act on (z, 1). With a stated noise scale, z is in the output's units.
        unit = 1 / (link.noise_scale or 1)
        to_u = np.zeros((p + Index.SENSOR_SIZE, unknowns.size + 1))
        to_u[self._free, range(len(self._free))] = unit
        to_u[Index.PRECISION, -1] = 0 if self.scale_is_free else unit
        to_u[Index.BAND] += (link.hysteresis or 0.0) * to_u[Index.PRECISION]
        intercept = centres[..., :p] @ to_u[Index.TAPS] - spread_over(level) * to_u[Index.PRECISION]
        intercept -= to_u[Index.LOCATION]

        reach = np.zeros((len(to_u), *lanes))
        reach[Index.TAPS], reach[Index.BAND] = spreads.T[:p], 0.5
        reach[Index.PRECISION] = larger(spreads.T[after] if varies else 0, link.width)
        self.units = np.ones((*lanes, unknowns.size))
        """How far a unit of each unknown moves the index."""
        self.units[..., unknowns.linear] = unit * reach[self._free].T

        # An unknown whose column is nearly constant gives way to the intercept itself.
        if (pivot := self._flattest(intercept, plain_taps)) >= 0:
            entry = intercept.T[pivot]
            exchange = -intercept / spread_over(entry)
            exchange[..., pivot] = unit / entry - 1
            to_u = to_u + outer(to_u[:, pivot], exchange)
            to_u[..., self._free[pivot], pivot] = unit**2 / entry
            intercept = unit * (np.arange(unknowns.size + 1) == pivot)
            self.units[..., pivot] = unit

        to_v = np.zeros((*lanes, centres.shape[-1] + Kernel.LINK_SIZE, unknowns.size + 1))
        columns, own = to_v[..., Kernel.COLUMNS, :], to_v[..., Kernel.OWN, :]
        precision = to_u[..., Index.PRECISION, None, :]
        columns[..., :p, :], columns[..., after:, :] = to_u[..., Index.TAPS, :], -precision
        if unknowns.is_curved:
            columns[angles, unknowns.angles] = np.eye(after - p)
        if link.has_band:
            columns[..., -1, :] = link.side_of_one * to_u[..., Index.BAND, :]
        to_v[..., Kernel.INTERCEPT, :] = intercept
        own[:] = link.own_precision[:, None] * precision
        own[..., -1] += link.own
        for rate, place in zip(link.rates, unknowns.each_rate, strict=True):
            own[..., list(rate.slots), place] = 1
        self.origin, self.basis = to_v[..., -1].copy(), to_v[..., :-1].copy()
        self._u_origin, self._u_basis = to_u[..., -1].copy(), to_u[..., :-1].copy()

    def _flattest(self, intercept: Floats, plain_taps: bool) -> int:
        """The unknown that acts most like a constant column, or -1 if none does."""
        unknowns = self.unknowns
        if unknowns.location is not None:
            return unknowns.location
        levels = np.abs(intercept[..., unknowns.linear])
        flatness = levels / (self.units[..., unknowns.linear] + 1e-200 * (1 + levels))
        flatness[..., unknowns.taps] *= (self.units[..., unknowns.taps] > 0) & (not plain_taps)
        return int(common((flatness.argmax(-1) + 1) * (flatness.max(-1) > FLAT) - 1))

    def learn_units(self, mean_squares: Floats) -> None:
        """Use the columns' mean squares where their quartiles showed no spread."""
        units = self.units[..., self.unknowns.linear]
        np.copyto(units, np.sqrt(np.abs(mean_squares)), where=units == 0)

    def distance(self, step: Floats, z: Floats) -> Each:
        """The size of a step from z, relative to ``max(1, |z|)`` in units of the index."""
        return relative_size(step, z, self.units)

    def natural(self, z: Floats) -> Floats:
        """The kernel's parameters, for one z or a row each."""
        return self.origin + times(self.basis, z)

    def jacobian(self, z: Floats) -> Floats:
        """The derivative of `natural`."""
        return self.basis

    def bend(self, score: Floats) -> Floats | float:
        """What the map's own curvature adds to minus the Hessian, given the score in v."""
        return 0.0

    def parameters(self, z: Floats) -> Floats:
        """The index's parameters, for one z or a row each."""
        return self._u_origin + times(self._u_basis, z)

    def slopes(self, z: Floats) -> Floats:
        """The derivative of `parameters`."""
        return self._u_basis

    def stretched(self, z: Floats, factors: Floats) -> Floats:
        """Points along the ray through z, a row for each factor on the index."""
        points = z[None].repeat(len(factors), axis=0)
        points[..., self.unknowns.linear] *= for_lanes(factors)[..., None]
        return points

    def blurred(self, factor: Each) -> Self:
        """The same unknowns behind `factor` times the noise."""
        other, over = copy.copy(self), spread_over(factor)
        rows = np.ones(self.origin.shape) / over
        rows[..., Kernel.OWN] **= self.link.own_precision
        rows[..., self._angles] = 1
        other.origin, other.basis = self.origin * rows, self.basis * rows[..., None]
        other._u_origin = self._u_origin / over
        other._u_basis = self._u_basis / spread_over(factor, 2)
        other.units = self.units.copy()
        other.units[..., self.unknowns.linear] /= over
        return other

    def restricted(self, z: Floats, taps: slice) -> Self:
        """Those in which only some `taps` move, and the rest stay as in z."""
        other, basis = copy.copy(self), self.basis[:, taps]
        other.origin, other.basis, other.units = (
            self.natural(z) - basis @ z[taps],
            basis,
            self.units[taps],
        )
        other.unknowns = Unknowns(basis.shape[1], False, False, False, 0, 0)
        return other

    def placed(self, theta: Floats, near: Floats) -> Floats:
        """The z with these parameters of the design, and with the sensor that `near` stands for."""
        u, z, linear = self.parameters(near), near.copy(), self.unknowns.linear
        change = np.zeros_like(u)
        change[Index.TAPS] = theta[self.unknowns.taps] * abs(u[Index.PRECISION]) - u[Index.TAPS]
        z[linear] += np.linalg.solve(self._u_basis[self._free, linear], change[self._free])
        if self.unknowns.is_curved:  # a plant's gain is vague, so keep the output's level instead
            z[self.unknowns.angles] = theta[self._angles]
            if (location := self.unknowns.location) is not None:
                z[location] = near[location]
        return z


class ScaledCoordinates(Coordinates):
    """z holds theta in place of w, for a prior or a constraint under an unknown noise scale."""

    is_affine = False

    def __init__(self, plain: Coordinates, s: float) -> None:
        vars(self).update(vars(plain))
        self._plain, self._s, linear = plain, plain.unknowns.precision, plain.unknowns.linear
        self.units = plain.units.copy()
        self.units[self.unknowns.taps] *= s
        self.units[self._s] = 1 / s
        # From the free entries of u to the plain unknowns, of which the intercept may be one.
        self._to_plain = np.eye(self.unknowns.size)
        self._to_plain[linear, linear] = np.linalg.inv(self._u_basis[self._free, linear])

    def scaled(self, plain: Floats) -> Floats:
        """The z that the plain coordinates' z stands for."""
        z = plain.copy()
        z[self.unknowns.linear] = self._plain.parameters(plain)[self._free]
        z[self.unknowns.taps] /= z[self._s]
        return z

    def _unscaled(self, z: Floats) -> Floats:
        u = z.copy()
        u[..., self.unknowns.taps] *= z[..., self._s, None]
        return u @ self._to_plain.T

    def _slope(self, z: Floats) -> Floats:
        slope, taps = np.eye(len(z)), self.unknowns.taps
        slope[taps] *= z[self._s]
        slope[taps, self._s] = z[taps]
        return self._to_plain @ slope

    def natural(self, z: Floats) -> Floats:
        return super().natural(self._unscaled(z))

    def jacobian(self, z: Floats) -> Floats:
        return self.basis @ self._slope(z)

    def bend(self, score: Floats) -> Floats | float:
        """What w = s * theta adds to minus the Hessian."""
        bend, taps = np.zeros_like(self._to_plain), self.unknowns.taps
        bend[taps, self._s] = bend[self._s, taps] = -(score @ self.basis @ self._to_plain)[taps]
        return bend

    def parameters(self, z: Floats) -> Floats:
        return super().parameters(self._unscaled(z))

    def slopes(self, z: Floats) -> Floats:
        return self._u_basis @ self._slope(z)

    def stretched(self, z: Floats, factors: Floats) -> Floats:
        points = super().stretched(z, factors)
        points[:, self.unknowns.taps] = z[self.unknowns.taps]
        return points

    def placed(self, theta: Floats, near: Floats) -> Floats:
        z = near.copy()
        z[self.unknowns.taps], z[self.unknowns.angles] = (
            theta[self.unknowns.taps],
            theta[self._angles],
        )
        return z
