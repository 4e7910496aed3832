"""Least squares on the readings: the Gram matrix, its rank, and points to start from."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NotIdentifiableError
from scantid._kernels import likelihood as kernel
from scantid._linalg import definite, rank
from scantid.quantized._solve.newton import climb
from scantid.quantized._solve.objective import Objective

DEPTHS = np.arange(0.3, 4.3, 0.15)  # of a threshold, in standard deviations of the output


class NoUsableRowError(ValueError):
    """Every row of a sample is lost or has no weight."""


class Squares:
    """The sum of (index - t * target)**2 as a quadratic form in the kernel's parameters.

    t takes the place of the last of them. With `limits`, rows beyond them are left out.
    """

    def __init__(self, objective: Objective, limits: Floats | None = None) -> None:
        self._objective, coordinates = objective, objective.coordinates
        wiring, source = coordinates.wiring, objective.sample.source
        link = kernel.Link(kernel.SQUARES, wiring.levels, False, False, False, wiring.targets)
        origin = np.zeros(len(coordinates.origin))
        sums = objective.sample.sums(link, kernel.HESSIAN, origin, limits=limits)
        if sums.rows == 0:
            raise NoUsableRowError(
                "The record has no usable row: each has a NaN reading, touches a NaN input, or "
                "has a weight of 0."
            )
        form = sums.matrix
        assert form is not None
        if not np.isfinite(form.sum()):
            source.refuse()
        self._basis = coordinates.basis[:, : coordinates.linear]
        self.gram = self._basis.T @ form @ self._basis
        """The Gram matrix of the index's derivatives."""
        coordinates.learn_units(self.gram.diagonal() / sums.weight)
        form[-1] = form[:, -1] = -sums.score
        form[-1, -1] = -2 * sums.value
        self._form, self._weight, self._rows = form, sums.weight, sums.rows
        self._limited = limits is not None
        self._pulled = self._basis.T @ form
        normal = self._pulled @ self._basis
        if objective.precision is not None:
            normal[: coordinates.taps, : coordinates.taps] += objective.precision
        self._normal = normal
        self.faint = False
        """Whether the sample is too small to show the taps' direction; `starts` sets it."""

    def check_rank(self) -> None:
        """Refuse an input that leaves some combination of the unknowns without effect."""
        coordinates = self._objective.coordinates
        p, wiring = coordinates.taps, coordinates.wiring
        size = p if wiring.has_edges else coordinates.linear
        found = rank(self.gram[:size, :size])
        if found == size:
            return
        beside = " beside the threshold, which acts as a constant column" * (size > p)
        raise NotIdentifiableError(
            f"The input excites only {max(found - size + p, 0)} of {p} taps{beside}: that is the "
            "rank of the regressors. A single sinusoid, a repeated or constant column, a huge "
            "offset or too few rows do this. Use a richer input, fewer taps, or prior=Ridge(...)."
        )

    def starts(self) -> list[Floats]:
        """Unknowns from which Newton's method can see the maximum, the likeliest first.

        Any start serves a concave likelihood. Flips make it flat wherever the index is far off.
        """
        objective, coordinates = self._objective, self._objective.coordinates
        wiring, spreads = coordinates.wiring, objective.sample.source.spreads
        z, misfit = self._solve(1.0)
        if not wiring.errors.possible:
            return [z]
        blur = 0.0 if coordinates.scale_is_free else misfit / 2
        if blur > 1.5 and not wiring.has_edges:
            z = self._solve(blur)[0]
        starts = [self._sharpened(z, blur)]
        if not wiring.has_edges:
            starts += self._rare_crossings(blur > 1)
        spiky = self._form.diagonal()[:-3] > 3 * self._weight * spreads**2
        if (spiky & (spreads > 0)).any() and not self._limited:
            try:
                tame = Squares(objective, np.where(spreads, 5 * spreads, np.inf))
            except NoUsableRowError:
                return starts
            starts, self.faint = tame.starts() + starts, tame.faint
        return starts

    def _solve(self, gain: float) -> tuple[Floats, float]:
        """Fit the index to `gain` times the targets: the unknowns, and the rms misfit."""
        coordinates = self._objective.coordinates
        wiring, origin = coordinates.wiring, coordinates.origin.copy()
        if not wiring.has_edges:
            origin[-1] = gain
        scales_edges = wiring.has_edges and coordinates.scale_is_free
        z = definite(self._normal).solve(
            self._basis[-1] if scales_edges else -self._pulled @ origin
        )
        v = origin + self._basis @ z
        misfit = math.sqrt(max(float(v @ self._form @ v), 0) / self._weight)
        if scales_edges:  # noise as wide as the misfit, or a quarter of the narrowest cell
            quarter = float(v[-1] * np.diff(wiring.targets).min() / 4)
            z = z * (1 / float(max(misfit, quarter)))
        return self._completed(z, 0.05), misfit

    def _completed(self, linear: Floats, rate: float) -> Floats:
        """With flip rates, and inside the region."""
        coordinates = self._objective.coordinates
        wiring, count = coordinates.wiring, len(linear)
        z = np.full(coordinates.size, rate * wiring.contrast(*wiring.errors.own))
        z[:count] = linear
        if self._objective.region is None:
            return z
        metric = np.eye(len(z))
        metric[:count, :count] = definite(self._normal).matrix
        z += self._objective.projected(z, np.zeros_like(z), metric)[0]
        return z

    def _sharpened(self, z: Floats, blur: float) -> Floats:
        """Follow the maximum from `blur` times the stated noise down to nearly that noise."""
        while blur > 1.5:
            coordinates = self._objective.coordinates.blurred(blur)
            ascent = climb(replace(self._objective, coordinates=coordinates), z, 0.01, 8)
            z, blur = ascent.z if ascent else z, blur / 2.5
        return z

    def _rare_crossings(self, forced: bool) -> list[Floats]:
        """A start for an output that seldom crosses the threshold, so that most ones are flips.

        Least squares still gives the taps' direction. The threshold's depth is then scanned.
        """
        objective, coordinates = self._objective, self._objective.coordinates
        form, n = self._form, self._weight
        means = form[-3] / n
        centred = form - n * means * means[:, None]
        used = np.flatnonzero(self._basis[:-3].any(axis=1))
        shape = np.zeros(len(form))
        shape[used] = definite(centred[used][:, used]).solve(-centred[used, -1])
        explained = -float(shape @ centred[-1])
        share = explained / centred[-1, -1] if centred[-1, -1] > 1e-9 * n else 0.0
        self.faint = share * self._rows < 60 + 10 * len(used)
        if share <= 0 or (share > 0.12 and not forced):
            return []

        depths = np.concatenate([DEPTHS, -DEPTHS])
        shapes = np.tile(shape / math.sqrt(explained / n), (len(depths), 1))
        shapes[:, -3] = depths - shapes[0] @ means
        model = definite(self._normal)
        stated = np.append(coordinates.origin[:-2], [0, 0])
        base = model.solve(-self._pulled @ stated)
        nearest = stated + self._basis @ base
        reach, gains = nearest @ form @ nearest, np.full(len(depths), 3.0)
        if reach > 0.1 * n:  # the stated threshold and noise fix the gain at each depth
            overlaps = shapes @ (form @ nearest)
            gains = reach / np.where(overlaps > 1e-9 * reach, overlaps, np.inf)
        linear = base + gains[:, None] * (shapes @ self._pulled.T @ model.inverse())
        # The share of readings that say "above" leaves this much to flips.
        above = (1 - means[-1] / abs(coordinates.wiring.targets[0])) / 2
        crossing = np.array([math.erfc(-depth / math.sqrt(2)) / 2 for depth in depths])
        rates = ((above - crossing) / (1 - 2 * crossing)).clip(0.002, 0.45)
        points = np.array([self._completed(*each) for each in zip(linear, rates, strict=True)])
        blurs, natural = np.maximum(gains / 3, 1), coordinates.natural(points)
        natural[:, :-2] /= blurs[:, None]
        best = int(np.argmax(objective.sample.values(coordinates.wiring.link(), natural)))
        return [self._sharpened(points[best], blurs[best])]
