"""A maximum with its covariance, or the reason why the record has none."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NoFiniteEstimateError, NotIdentifiableError
from scantid._linalg import Cholesky
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._solve.newton import Ascent, Outcome
from scantid.quantized._solve.objective import Objective, Point
from scantid.quantized._solve.search import search

REMEDIES = "Bound the taps with within=Ball(...), or use prior=Ridge(...) or more data."


@dataclass(eq=False)
class Estimate:
    """An ascent, the pass at its end, and the covariance of its unknowns (inf if singular)."""

    objective: Objective
    ascent: Ascent
    final: Point
    cov: Floats
    cov_kind: Literal["fisher", "sandwich"] = "fisher"

    @classmethod
    def of(cls, objective: Objective, ascent: Ascent) -> Estimate:
        """Work out the covariance at the end of an ascent."""
        coordinates, z = objective.coordinates, ascent.z
        final = ascent.final or objective.at(z, coordinates.wiring.information, final=True)
        if final is None or final.matrix is None:
            objective.sample.source.refuse()
        # A rate of exactly 0 has no sampling error to first order.
        fixed = [i for i in range(coordinates.linear, len(z)) if z[i] == 0]
        information = final.matrix.copy()
        if fixed:
            information[fixed] = information[:, fixed] = 0
            information[fixed, fixed] = 1
        model = Cholesky(information)
        cov = model.inverse() if model.definite else np.full_like(information, np.inf)
        # Errors a million times the estimate are what rounding leaves of a flat likelihood.
        vague = not model.definite or coordinates.distance(np.sqrt(cov.diagonal()), z) > 1e6
        if vague and (objective.precision is None or not model.definite):
            return cls(objective, ascent, final, np.full_like(information, np.inf))
        cov[fixed, fixed] = 0
        scores = objective.batch_scores(final)
        if scores is not None and (count := len(scores)) > 1:
            # Copies of a row are independent, so their scores do not add up as one row's would.
            scores = (scores - scores.mean(0)) * math.sqrt(
                final.sums.weight / final.sums.squared_weight
            )
            shifts, size = scores @ cov, len(z) - len(fixed)
            if (shifts * scores).sum() / size > 1 + 3 * math.sqrt(2 / (count * size)):
                sandwich = shifts.T @ shifts * (count / (count - 1))
                if objective.precision is not None:
                    p = coordinates.taps
                    sandwich += cov[:, :p] @ objective.precision @ cov[:p]
                return cls(objective, ascent, final, sandwich, "sandwich")
        return cls(objective, ascent, final, cov)

    @property
    def singular(self) -> bool:
        """Whether the record says nothing at all about some combination of the unknowns."""
        return math.isinf(self.cov[0, 0])

    def precision_of_noise(self) -> tuple[float, float]:
        """1 / noise_scale, and its standard error."""
        coordinates = self.objective.coordinates
        u, slopes = coordinates.parameters(self.ascent.z)
        slope = slopes[coordinates.taps]
        variance = math.inf if self.singular else slope @ self.cov @ slope
        return float(u[coordinates.taps]), math.sqrt(max(variance, 0))


def estimate(
    objective: Objective,
    tol: float,
    max_iter: int,
    starts: Sequence[Floats] = (),
    guess: Floats | None = None,
    known: Ascent | None = None,
) -> Estimate:
    """Find the best finite maximum, and refuse one that the record does not support."""
    ascent = search(objective, tol, max_iter, starts, guess, known)
    coordinates, bounded = objective.coordinates, objective.region is not None
    found = None if ascent.outcome is Outcome.RUNAWAY else Estimate.of(objective, ascent)
    failed = found is None or (found.singular and not bounded)
    flips_found = (
        ascent.z[coordinates.linear :].any()
        and objective.precision is None
        and coordinates.is_affine
    )
    if flips_found and (found is None or found.singular or _length_is_uncertain(found)):
        _check_flips(objective, ascent, failed, max_iter)
    if found is not None and not failed:
        return found

    z = ascent.z
    direction = ascent.z - ascent.path[0][0] if ascent.direction is None else ascent.direction
    moved = (coordinates.parameters(z)[1] @ direction)[: coordinates.taps]
    in_index = np.abs(direction * coordinates.units)
    if in_index[: coordinates.taps].max() < 1e-3 * in_index.max():
        moved[:] = 0
    if coordinates.wiring.has_edges and coordinates.scale_is_free:
        s = coordinates.parameters(z)[0][coordinates.taps]
        if abs(
            coordinates.parameters(z)[1][coordinates.taps] @ direction
        ) > 0.01 * s * coordinates.distance(direction, z):
            moved[:] = 0  # it is the noise that vanishes
    moved /= np.linalg.norm(moved) or 1
    if objective.region is not None and objective.region._bounds(moved):
        ascent.outcome = Outcome.STUCK
        return Estimate.of(objective, ascent)
    raise NoFiniteEstimateError(_runaway(objective, moved), moved)


def _runaway(objective: Objective, direction: Floats) -> str:
    coordinates = objective.coordinates
    if not direction.any():
        return (
            "The likelihood rises for ever as the sensor's own parameters run away, as when every "
            "reading is the same or the codes show no noise. Check the readings, or state "
            "noise_scale and any threshold; within= and prior= bound only the taps."
        )
    along = np.array2string(direction.round(3) + 0.0, threshold=12, separator=", ")
    if coordinates.wiring.errors.possible:
        return (
            f"The likelihood's maximum lies at infinity: it rises for ever as the taps grow along "
            f"{along}, with flips explaining every error. {REMEDIES}"
        )
    return (
        f"The readings are separated: taps along {along} put no reading on the wrong side, so the "
        f"likelihood rises for ever as they grow. {REMEDIES}"
    )


def _length(coordinates: Coordinates, z: Floats, units: Floats) -> float:
    """That of the taps, in units of the noise and of each column's spread."""
    return float(np.linalg.norm(coordinates.parameters(z)[0][: coordinates.taps] * units))


def _length_is_uncertain(found: Estimate) -> bool:
    coordinates = found.objective.coordinates
    z, units = found.ascent.z[: coordinates.taps], coordinates.units[: coordinates.taps]
    along = z * units**2
    return bool(along @ found.cov[: len(z), : len(z)] @ along > (0.03 * along @ z) ** 2)


def _check_flips(objective: Objective, ascent: Ascent, failed: bool, max_iter: int) -> None:
    """Refuse estimated flips that change the taps much and the likelihood little."""
    coordinates, data = objective.coordinates, objective.sample.source
    wiring = coordinates.wiring
    without = replace(wiring, errors=replace(wiring.errors, rates=()))
    plain = Coordinates(data, without, coordinates.taps, objective.region is not None)
    other = search(replace(objective, coordinates=plain), 1e-4, max_iter)
    if other.outcome is not Outcome.CONVERGED or ascent.value - other.value >= 3:
        return
    units = np.where(data.spreads, data.spreads, 1)[: coordinates.taps]
    stretch = _length(coordinates, ascent.z, units) / (_length(plain, other.z, units) or 1)
    if failed or stretch > 2:
        rates = " and ".join(f"{rate:.3g}" for rate in ascent.z[coordinates.linear :])
        taps = "taps of no fixed length" if failed else f"taps {stretch:.3g} times longer"
        raise NotIdentifiableError(
            f"The record cannot tell flips from noise: no flips give a log-likelihood of "
            f"{other.value:.2f}, and a rate of {rates} with {taps} gives {ascent.value:.2f}. "
            "State flips= (0 for a sound sensor), or use prior=Ridge(...) or a longer record."
        )
