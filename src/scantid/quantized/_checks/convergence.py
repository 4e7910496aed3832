"""A climb that ended short of the maximum."""

import math

from scantid._errors import option
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.significance import LEVEL, Finding
from scantid.quantized._passes.scores import chi_square_chance
from scantid.quantized._solve.ascent import Outcome
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.search import STRETCHES


class Convergence(Diagnostic):
    """A maximum must also be the highest, or at infinity no more than chance higher.

    EM climbs to the nearest one, so its ray is searched for another.
    """

    name = "convergence"

    def __init__(self, found: Maximum, by_em: bool) -> None:
        self._ascent, self._by_em, self._rise = found.ascent, by_em, 0.0
        objective, coordinates = found.objective, found.objective.coordinates
        if by_em and found.ascent.converged and not coordinates.link.is_concave:
            values = objective.values(coordinates.stretched(found.ascent.z, STRETCHES))
            inner = values[1:-1]
            peaks = inner[(inner > values[:-2] + 1e-6) & (inner > values[2:] + 1e-6)]
            self._rise = float(peaks.max(initial=-math.inf)) - found.ascent.value
        self._runs_on = runaway_chance(found, found.ascent.summit - found.ascent.value) < LEVEL
        sound = found.ascent.converged and self._rise < 1e-3 and not self._runs_on
        self.finding = Finding() if sound else Finding(0, math.inf)

    def statement(self) -> str:
        steps = len(self._ascent.path) - 1
        if self._ascent.outcome is Outcome.UNFINISHED:
            return f"The fit did not converge in {steps} iterations."
        if not self._ascent.converged:
            return "The fit did not converge: the likelihood is too flat to locate its maximum."
        if self._runs_on:
            rise = self._ascent.summit - self._ascent.value
            return f"The fit converged, but far larger taps raise the log-likelihood by {rise:.3g}."
        lower = f", to a maximum at least {self._rise:.3g} below another" * self.finding.fails
        return f"The fit converged{lower}."

    def remedy(self) -> str:
        if self._ascent.converged and self._runs_on:
            return (
                f"The noise may be too small to show the taps' size: state {option('flips')}, "
                "dither the threshold, or use a richer input."
            )
        if self._ascent.converged:
            return "Use Newton's method, which compares maxima."
        newton = "; or use Newton's method, which also tells if there is a maximum to reach"
        if self._ascent.outcome is Outcome.UNFINISHED:
            return f"Raise {option('max_iter')}{newton * self._by_em}."
        return f"Use a prior, tighter bounds or a larger {option('tol')}{newton * self._by_em}."


def runaway_chance(found: Maximum, rise: float) -> float:
    """That of such a rise at infinity, where each unknown fits a few more readings by chance."""
    return chi_square_chance(2 * len(found.ascent.z), 2 * rise / found.inflation())
