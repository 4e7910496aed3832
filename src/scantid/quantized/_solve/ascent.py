"""What a solver returns: a path uphill, and why it ended."""

import enum
import math
from dataclasses import dataclass

from scantid._arrays import Floats
from scantid.quantized._solve.objective import Point

ROUNDING = 1e-13  # of a log-likelihood, relative to its size


class Outcome(enum.Enum):
    """Why an ascent ended."""

    CONVERGED = enum.auto()
    UNFINISHED = enum.auto()
    STUCK = enum.auto()
    RUNAWAY = enum.auto()
    SEPARATED = enum.auto()  # a runaway that proves that there is no finite maximum at all


@dataclass(eq=False)
class Ascent:
    """A path uphill, as (z, value) pairs.

    Attributes
    ----------
    curvature : ndarray or None
        The last matrix that steps were taken with.
    final : Point or None
        One near the end that has its `information`.
    direction : ndarray or None
        Where z was heading when the objective went flat.
    first_gain : float
        Twice the rise that the first step promised.
    summit : float
        The highest value of any ascent beside it, such as one that ran away.
    """

    path: list[tuple[Floats, float]]
    curvature: Floats | None = None
    outcome: Outcome = Outcome.UNFINISHED
    final: Point | None = None
    direction: Floats | None = None
    first_gain: float = math.nan
    summit: float = -math.inf

    @property
    def z(self) -> Floats:
        """The last point."""
        return self.path[-1][0]

    @property
    def value(self) -> float:
        """The last value."""
        return self.path[-1][1]

    @property
    def converged(self) -> bool:
        """Whether it ended at a maximum."""
        return self.outcome is Outcome.CONVERGED
