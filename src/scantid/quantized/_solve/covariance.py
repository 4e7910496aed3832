"""The covariance of a maximum's unknowns: by Fisher's matrix, or by the scores of batches."""

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import Cholesky, along, diagonal, inner, outer, quadratic, times
from scantid._stack import Each, anywhere, larger, smaller, spread_over, strays, where
from scantid.quantized._passes.scores import chi_square_chance
from scantid.quantized._solve.objective import Objective, Point

VAGUE = 1e6  # errors so many times the estimate are what rounding leaves of a flat likelihood
LEAST_ROWS = 500  # below which batches are too few or too short to overrule Fisher's matrix
COLOUR_LEVEL = 5e-4  # the chance that white noise overrules it


def fisher_covariance(objective: Objective, final: Point) -> tuple[Floats, Floats | None]:
    """The information's inverse and its whitener; or infinities and None if it is singular."""
    assert final.information is not None
    model = Cholesky(final.information)
    if not strays(~model.definite):
        half = model.whitener()
        cov = half @ half.mT
        vague = objective.coordinates.distance(np.sqrt(diagonal(cov)), final.z) > VAGUE
        if objective.precision is not None or not strays(vague):
            return _with_rates_at_zero(objective, final, cov), half
    return np.full_like(final.information, np.inf), None


def _with_rates_at_zero(objective: Objective, final: Point, cov: Floats) -> Floats:
    """Give such a rate no more information than its observed scores show.

    Fisher's counts on readings far into the tails, which a rate of 0 all but never gives. The
    likelihood falls only as its slope and the scores' scatter say.
    """
    coordinates, batches = objective.coordinates, final.sums.batches
    for i in coordinates.unknowns.each_rate:
        if batches is not None and anywhere(at_zero := final.z.T[i] == 0):
            follow = cov[..., i] / spread_over(variance := cov.T[i, i])
            scores = times(batches.scores, times(coordinates.jacobian(final.z), follow))
            seen = inner(scores, scores) + final.score.T[i] ** 2
            wider = cov + spread_over(1 / seen - variance, 2) * outer(follow, follow)
            cov = where(at_zero & (seen > 0) & (seen * variance < 1), wider, cov)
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
        count, self._objective, self._fisher = batches.count, objective, fisher
        filled = np.arange(batches.scores.shape[-2]) < spread_over(count)
        centred = batches.scores - outer(filled, sums.score / spread_over(count))
        scores = along(centred, objective.coordinates.jacobian(final.z))
        self.white, self.shifts = scores @ whitener, scores @ fisher
        # Copies of a row are independent, so their scores do not add up as one row's would.
        self._factor = sums.weight / sums.squared_weight * count / (count - 1)
        shares = batches.information / spread_over(batches.information.sum(-1))
        self.freedom = np.fmax(1 / inner(shares, shares) - 1, 1)

    def contradicts_fisher(self) -> Each:
        """Whether the shifts are too large: those of one unknown, of the gain, or of all."""
        coordinates, shifts, freedom = self._objective.coordinates, self.shifts, self.freedom
        linear, taps = coordinates.unknowns.linear, coordinates.unknowns.taps
        each = (np.vecdot(shifts.mT, shifts.mT) / diagonal(self._fisher))[..., linear].max(-1)
        gain = coordinates.units[..., taps]
        of_gain, due = (
            times(shifts[..., taps], gain),
            quadratic(self._fisher[..., taps, taps], gain),
        )
        most = larger(each, inner(of_gain, of_gain) / (due + (due == 0)))
        of_one = chi_square_chance(freedom, freedom * self._factor * most) * (linear.stop + 1)
        total = self._factor * np.vecdot(self.white, self.white).sum(-1)
        of_all = chi_square_chance(freedom * shifts.shape[-1], freedom * total)
        return smaller(of_one, of_all) < COLOUR_LEVEL / 2

    def sandwich(self) -> Floats:
        """Their covariance, widened so that a normal 95% interval is Student's."""
        # The series of Student's quantile over the normal one; its last term is fitted at 1.
        widening = (1 + 1.21 / self.freedom + 1.44 / self.freedom**2 + 2.8 / self.freedom**3) ** 2
        cov: Floats = spread_over(widening * self._factor, 2) * (self.shifts.mT @ self.shifts)
        if (precision := self._objective.precision) is not None:
            taps = self._objective.coordinates.unknowns.taps
            cov += self._fisher[..., taps] @ precision @ self._fisher[..., taps, :]
        return cov
