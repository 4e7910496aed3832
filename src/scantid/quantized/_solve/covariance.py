"""The covariance of a maximum's unknowns: by Fisher's matrix, or by the scores of batches."""

import math

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import Cholesky
from scantid.quantized._passes.scores import chi_square_chance
from scantid.quantized._solve.objective import Objective, Point

VAGUE = 1e6  # errors so many times the estimate are what rounding leaves of a flat likelihood
LEAST_ROWS = 500  # below which batches are too few or too short to overrule Fisher's matrix
COLOUR_LEVEL = 5e-4  # the chance that white noise overrules it


def fisher_covariance(objective: Objective, final: Point) -> tuple[Floats, Floats | None]:
    """The information's inverse and its whitener; or infinities and None if it is singular."""
    assert final.information is not None
    model = Cholesky(final.information)
    if model.definite:
        half = model.whitener()
        cov = half @ half.T
        vague = objective.coordinates.distance(np.sqrt(cov.diagonal()), final.z) > VAGUE
        if not vague or objective.precision is not None:
            return _with_rates_at_zero(objective, final, cov), half
    return np.full_like(final.information, np.inf), None


def _with_rates_at_zero(objective: Objective, final: Point, cov: Floats) -> Floats:
    """Give such a rate no more information than its observed scores show.

    Fisher's counts on readings far into the tails, which a rate of 0 all but never gives. The
    likelihood falls only as its slope and the scores' scatter say.
    """
    coordinates, batches = objective.coordinates, final.sums.batches
    for i in coordinates.unknowns.each_rate:
        if final.z[i] == 0 and batches is not None:
            follow = cov[i] / cov[i, i]
            scores = batches.scores @ (coordinates.jacobian(final.z) @ follow)
            seen = scores @ scores + final.score[i] ** 2
            if 0 < seen * cov[i, i] < 1:
                cov = cov + (1 / seen - cov[i, i]) * follow * follow[:, None]
    return cov


class Scatter:
    """The centred scores of a final pass's batches: `white`, and as `shifts` of the unknowns.

    Batches that share the information unevenly have fewer degrees of `freedom`.
    """

    def __init__(
        self, objective: Objective, final: Point, fisher: Floats, whitener: Floats
    ) -> None:
        sums, batches = final.sums, final.sums.batches
        assert batches is not None
        count, self._objective, self._fisher = len(batches.scores), objective, fisher
        scores = (batches.scores - sums.score / count) @ objective.coordinates.jacobian(final.z)
        self.white, self.shifts = scores @ whitener, scores @ fisher
        # Copies of a row are independent, so their scores do not add up as one row's would.
        self._factor = sums.weight / sums.squared_weight * count / (count - 1)
        shares = batches.information.tolist()
        self.freedom = max((sum(shares) / (math.hypot(*shares) or 1)) ** 2 - 1, 1)

    def contradicts_fisher(self) -> bool:
        """Whether the shifts are too large: those of one unknown, of the gain, or of all."""
        coordinates, shifts, freedom = self._objective.coordinates, self.shifts, self.freedom
        linear, taps = coordinates.unknowns.linear, coordinates.unknowns.taps
        each = (np.vecdot(shifts.T, shifts.T) / self._fisher.diagonal()).tolist()[linear]
        gain = coordinates.units[taps]
        of_gain = shifts[:, taps] @ gain
        each.append(of_gain @ of_gain / (gain @ self._fisher[taps, taps] @ gain or 1))
        of_one = chi_square_chance(freedom, freedom * self._factor * max(each)) * len(each)
        total = self._factor * float(np.vdot(self.white, self.white))
        return (
            min(of_one, chi_square_chance(freedom * len(self._fisher), freedom * total))
            < COLOUR_LEVEL / 2
        )

    def sandwich(self) -> Floats:
        """Their covariance, widened so that a normal 95% interval is Student's."""
        # The series of Student's quantile over the normal one; its last term is fitted at 1.
        widening = (1 + 1.21 / self.freedom + 1.44 / self.freedom**2 + 2.8 / self.freedom**3) ** 2
        cov: Floats = widening * self._factor * (self.shifts.T @ self.shifts)
        if (precision := self._objective.precision) is not None:
            taps = self._objective.coordinates.unknowns.taps
            cov += self._fisher[:, taps] @ precision @ self._fisher[taps]
        return cov
