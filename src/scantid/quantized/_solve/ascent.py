"""What a solver returns: a path uphill, and why it ended."""

import enum
import math
from dataclasses import dataclass

import numpy as np

from scantid._arrays import Floats
from scantid._stack import Each, live, where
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

    In a stack, a lane that rests repeats its pair, and one that took no part has the value minus
    infinity. Every other lane has converged, or it would have been set aside.

    Attributes
    ----------
    curvature : ndarray or None
        If it converged, the matrix of the last step.
    final : Point or None
        The last one that has its `information`.
    direction : ndarray or None
        Where z was heading when the objective went flat.
    first_gain : float
        Twice the rise that the first step promised.
    summit : float
        The highest value of any ascent beside it, such as one that ran away.
    """

    path: list[tuple[Floats, Each]]
    curvature: Floats | None = None
    outcome: Outcome = Outcome.UNFINISHED
    final: Point | None = None
    direction: Floats | None = None
    first_gain: Each = math.nan
    summit: Each = -math.inf

    def extend(self, z: Floats, value: Each, moves: Each = np.True_) -> None:
        """Add a point in the live lanes where the path `moves`."""
        self.path.append(where(moves & live(), (z, value), self.path[-1]))

    @property
    def z(self) -> Floats:
        """The last point."""
        return self.path[-1][0]

    @property
    def value(self) -> Each:
        """The last value."""
        return self.path[-1][1]

    @property
    def converged(self) -> bool:
        """Whether it ended at a maximum."""
        return self.outcome is Outcome.CONVERGED
