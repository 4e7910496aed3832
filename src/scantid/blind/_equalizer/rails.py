"""An alphabet as one real rail, or as two equal and independent ones."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from scantid._arrays import Floats
from scantid._kernels.equalizer import Slicer
from scantid.blind._sources import Source

MOST_LEVELS = 256


@dataclass(frozen=True, eq=False)
class Rails:
    """`count` rails, each with the levels of the real `source`."""

    source: Source
    count: int

    @classmethod
    def of(cls, source: object) -> Self:
        """Split a source, or refuse it by name."""
        if not isinstance(source, Source):
            kind = type(source).__name__
            raise TypeError(f"equalize needs a finite Source, such as pam(4), not a {kind}.")
        rails = cls(_axis(source), 2) if source.levels.dtype.kind == "c" else cls(source, 1)
        if len(rails.source.levels) > MOST_LEVELS:
            raise ValueError(f"equalize takes at most {MOST_LEVELS} levels on a rail.")
        _, variance, _, fourth = rails.source._cumulants()
        if abs(fourth) < 0.02 * variance**2:
            raise ValueError(
                "The source's fourth cumulant is nearly 0, as a Gaussian's is, so equalize has "
                "nothing to steer by. For a short real channel, use identify."
            )
        return rails

    @property
    def values(self) -> Floats:
        """The levels, with mean 0 and variance 1."""
        mean, variance = self.source._cumulants()[:2]
        return np.asarray((self.source.levels - mean) / np.sqrt(variance))

    def slicer(self) -> Slicer:
        """For the kernels."""
        return Slicer(self.values, np.log2(self.source.probabilities), np.diff(self.values).min())


def _axis(source: Source) -> Source:
    """One rail of square QAM."""
    side, size = math.isqrt(len(source.levels)), np.abs(source.levels).max()
    order = np.lexsort((source.levels.imag, (source.levels.real / size).round(9)))
    if side * side == len(order):
        places = order.reshape(side, side)
        grid, chances = source.levels[places], source.probabilities[places]
        axis, shares = grid[:, 0].real, chances.sum(axis=1)
        is_square = np.allclose(grid, axis[:, None] + 1j * axis, 0, 1e-9 * size)
        if is_square and np.allclose(chances, np.outer(shares, shares)):
            return Source(axis, shares)
    raise ValueError(
        "Of complex alphabets, equalize takes only square QAM, whose I and Q are independent and "
        "alike: not PSK, APSK or cross QAM. For QPSK at any angle, use qam(4)."
    )
