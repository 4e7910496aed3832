"""Least squares on the readings: the Gram matrix, its rank, and a point to start from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NotIdentifiableError
from scantid._kernels import likelihood as kernel
from scantid._linalg import Cholesky, made_definite, rank
from scantid.quantized._newton import climb
from scantid.quantized._objective import Objective


class NoUsableRowError(ValueError):
    """Every row of a sample is lost or has no weight."""


class Squares:
    """The sum of (index - t * target)**2 as a quadratic form in the unknowns and t."""

    def __init__(self, objective: Objective) -> None:
        self._objective, coordinates = objective, objective.coordinates
        wiring, source = coordinates.wiring, objective.sample.source
        link = kernel.Link(kernel.SQUARES, wiring.levels, False, False, False, wiring.targets)
        sums = objective.sample.sums(link, kernel.HESSIAN, np.zeros(len(coordinates.origin)))
        if sums.rows == 0:
            raise NoUsableRowError(
                "The record has no usable row: each has a NaN reading, touches a NaN input, or "
                "has a weight of 0."
            )
        form = sums.matrix
        assert form is not None
        if not np.isfinite(form.sum()):
            source.refuse()
        basis = coordinates.basis[:, : coordinates.linear]
        self.gram = basis.T @ form @ basis
        """The Gram matrix of the index's derivatives."""
        coordinates.learn_units(self.gram.diagonal() / sums.weight)
        form[-1] = form[:, -1] = -sums.score
        form[-1, -1] = -2 * sums.value
        self._form, self._weight = form, sums.weight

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
            "rank of the regressors. A single sinusoid, a repeated or constant column, or too few "
            "rows do this. Use a richer input, fewer taps, or prior=Ridge(...)."
        )

    def start(self) -> Floats:
        """Unknowns from which Newton's method can see the maximum."""
        objective, coordinates = self._objective, self._objective.coordinates
        wiring = coordinates.wiring
        z, misfit = self._solve(1.0)
        # Where the stated noise is small beside the misfit, flips make the likelihood flat there.
        blur = misfit / 2 if wiring.errors.possible and not coordinates.scale_is_free else 0.0
        if blur > 1.5 and not wiring.has_edges:
            z = self._solve(blur)[0]
        while blur > 1.5:
            blurred = replace(objective, coordinates=coordinates.blurred(blur))
            ascent = climb(blurred, z, 0.01, 8)
            z, blur = ascent.z if ascent else z, blur / 3
        return z

    def _solve(self, gain: float) -> tuple[Floats, float]:
        """Fit the index to `gain` times the targets: the unknowns, and the rms misfit."""
        objective, coordinates = self._objective, self._objective.coordinates
        wiring, linear = coordinates.wiring, coordinates.linear
        basis, origin = coordinates.basis[:, :linear], coordinates.origin.copy()
        if not wiring.has_edges:
            origin[-1] = gain
        pulled = basis.T @ self._form
        normal = pulled @ basis
        if objective.precision is not None:
            normal[: coordinates.taps, : coordinates.taps] += objective.precision
        model = Cholesky(normal)
        model = model if model.definite else made_definite(normal)
        scales_edges = wiring.has_edges and coordinates.scale_is_free
        z = np.zeros(coordinates.size)
        z[:linear] = model.solve(basis[-1] if scales_edges else -pulled @ origin)
        v = origin + basis @ z[:linear]
        misfit = float(np.sqrt(max(v @ self._form @ v, 0) / self._weight))
        if scales_edges:  # noise as wide as the misfit, or a quarter of the narrowest cell
            quarter = float(v[-1] * np.diff(wiring.targets).min() / 4)
            z /= max(misfit, quarter)
        z[linear:] = 0.05 * wiring.contrast(*wiring.errors.own)
        return z + objective.projected(z, np.zeros_like(z), _bordered(model.matrix, len(z)))[
            0
        ], misfit


def _bordered(matrix: Floats, size: int) -> Floats:
    whole = np.eye(size)
    whole[: len(matrix), : len(matrix)] = matrix
    return whole
