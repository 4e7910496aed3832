"""A maximum with its covariance."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import Cholesky
from scantid.quantized._model.layout import Index
from scantid.quantized._solve.ascent import Ascent
from scantid.quantized._solve.objective import Objective, Point

VAGUE = 1e6  # errors so many times the estimate are what rounding leaves of a flat likelihood


@dataclass(eq=False)
class Maximum:
    """An ascent, the pass at its end, and the covariance of its unknowns (inf if singular)."""

    objective: Objective
    ascent: Ascent
    final: Point
    cov: Floats
    cov_kind: Literal["fisher", "sandwich"] = "fisher"

    @classmethod
    def of(cls, objective: Objective, ascent: Ascent) -> Self:
        """Work out the covariance at the end of an ascent."""
        coordinates, z = objective.coordinates, ascent.z
        final = ascent.final or objective.with_information(z)
        if final is None or final.information is None:
            objective.likelihood.record.refuse()
        # A rate of exactly 0 has no sampling error to first order.
        fixed = [i for i in coordinates.unknowns.each_rate if z[i] == 0]
        information = final.information.copy()
        if fixed:
            information[fixed] = information[:, fixed] = 0
            information[fixed, fixed] = 1
        model = Cholesky(information)
        unknown = np.full_like(information, np.inf)
        cov = model.inverse() if model.definite else unknown
        vague = model.definite and coordinates.distance(np.sqrt(cov.diagonal()), z) > VAGUE
        if not model.definite or (vague and objective.precision is None):
            return cls(objective, ascent, final, unknown)
        cov[fixed, fixed] = 0
        if (sandwich := _sandwich(objective, final, cov, len(z) - len(fixed))) is not None:
            return cls(objective, ascent, final, sandwich, "sandwich")
        return cls(objective, ascent, final, cov)

    @property
    def singular(self) -> bool:
        """Whether the record says nothing at all about some combination of the unknowns."""
        return math.isinf(self.cov[0, 0])

    def precision_of_noise(self) -> tuple[float, float]:
        """1 / noise_scale, and its standard error."""
        coordinates, z = self.objective.coordinates, self.ascent.z
        slope = coordinates.slopes(z)[Index.PRECISION]
        variance = math.inf if self.singular else slope @ self.cov @ slope
        return float(coordinates.parameters(z)[Index.PRECISION]), math.sqrt(max(variance, 0))

    @property
    def fixes_scale(self) -> bool:
        """Whether an unknown noise scale is surely positive and finite."""
        s, error = self.precision_of_noise()
        return s > 3 * error or self.objective.coordinates.link.fixes_scale


def _sandwich(objective: Objective, final: Point, cov: Floats, size: int) -> Floats | None:
    """The covariance that the batches' scores give, if they contradict Fisher's."""
    scores = objective.batch_scores(final)
    if scores is None or (count := len(scores)) < 2:
        return None
    # Copies of a row are independent, so their scores do not add up as one row's would.
    scores = (scores - scores.mean(0)) * math.sqrt(final.sums.weight / final.sums.squared_weight)
    shifts, taps = scores @ cov, objective.coordinates.unknowns.taps
    if (shifts * scores).sum() / size <= 1 + 3 * math.sqrt(2 / (count * size)):
        return None
    sandwich: Floats = shifts.T @ shifts * (count / (count - 1))
    if objective.precision is not None:
        sandwich += cov[:, taps] @ objective.precision @ cov[taps]
    return sandwich
