"""A climb that ended short of the maximum."""

import math

from scantid._errors import option
from scantid._stack import Each, where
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
        ascent, objective, coordinates = found.ascent, found.objective, found.objective.coordinates
        self._converged, self._unfinished = ascent.converged, ascent.outcome is Outcome.UNFINISHED
        self._steps, self._by_em, self._rise = len(ascent.path) - 1, by_em, 0.0
        if by_em and found.ascent.converged and not coordinates.link.is_concave:
            values = objective.values(coordinates.stretched(found.ascent.z, STRETCHES))
            inner = values[1:-1]
            peaks = inner[(inner > values[:-2] + 1e-6) & (inner > values[2:] + 1e-6)]
            self._rise = float(peaks.max(initial=-math.inf)) - found.ascent.value
        self._beyond = ascent.summit - ascent.value
        self._runs_on = runaway_chance(found, self._beyond) < LEVEL
        sound = ascent.converged and self._rise < 1e-3 and ~self._runs_on
        self.finding = where(sound, Finding(), Finding(0, math.inf))

    def statement(self) -> str:
        if self._unfinished:
            return f"The fit did not converge in {self._steps} iterations."
        if not self._converged:
            return "The fit did not converge: the likelihood is too flat to locate its maximum."
        if self._runs_on:
            rise = self._beyond
            return f"The fit converged, but far larger taps raise the log-likelihood by {rise:.3g}."
        lower = f", to a maximum at least {self._rise:.3g} below another" * bool(self.finding.fails)
        return f"The fit converged{lower}."

    def remedy(self) -> str:
        if self._converged and self._runs_on:
            return (
                f"The noise may be too small to show the taps' size: state {option('flips')}, "
                "dither the threshold, or use a richer input."
            )
        if self._converged:
            return "Use Newton's method, which compares maxima."
        newton = "; or use Newton's method, which also tells if there is a maximum to reach"
        if self._unfinished:
            return f"Raise {option('max_iter')}{newton * self._by_em}."
        return f"Use a prior, tighter bounds or a larger {option('tol')}{newton * self._by_em}."


def runaway_chance(found: Maximum, rise: Each) -> Each:
    """That of such a rise at infinity, where each unknown fits a few more readings by chance."""
    return chi_square_chance(2 * found.ascent.z.shape[-1], 2 * rise / found.inflation())
