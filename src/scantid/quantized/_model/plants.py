"""What a fit assumes of a plant's angles and initial states, so that a maximum always exists."""

from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid._terms.design import Design

ANGLE_SCALE = 8.0  # an angle of 5 is a time constant of 10,000 samples
STATE_SCALE = 3.0  # of a free response's peak, in noise scales


class PoleGuess(NamedTuple):
    """Sets of `angles` to start from, the likeliest first; and for that, each column's spread."""

    angles: list[Floats]
    spreads: Floats


class WeakPrior:
    """Angles are normal. States have Student's distribution with 2 degrees of freedom.

    Its tails let a plant start far from where it will run, and its peak keeps a state finite where
    a few readings are all that see it.
    """

    def __init__(self, design: Design, angles: Floats) -> None:
        parameters = np.append(np.zeros(design.taps), angles)
        heights = [
            np.tile(plant.lattice(parameters).heights, np.count_nonzero(plant.states >= 0))
            for plant in design.plants
        ]
        self._squares = (STATE_SCALE / np.concatenate(heights)) ** 2
        self.states = slice(design.taps - len(self._squares), design.taps)
        self.angles = slice(design.taps, design.size)

    def value(self, points: Floats) -> Floats:
        """Its logarithm, bar a constant, at one point or at each row."""
        states = np.log1p(points[..., self.states] ** 2 / self._squares).sum(-1)
        return np.asarray(
            -1.5 * states - (points[..., self.angles] ** 2).sum(-1) / 2 / ANGLE_SCALE**2
        )

    def slopes(self, point: Floats, exact: bool) -> tuple[Floats, Floats]:
        """The gradient; and the diagonal of minus the Hessian or, unless `exact`, a bound on it."""
        bends, squares = np.zeros(len(point)), point[self.states] ** 2
        bends[self.states], bends[self.angles] = 3 / (self._squares + squares), ANGLE_SCALE**-2
        gradient = -bends * point
        if exact:
            bends[self.states] *= (self._squares - squares) / (self._squares + squares)
        return gradient, bends
