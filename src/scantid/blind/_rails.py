"""An alphabet as one real rail, or as two equal and independent ones."""

from __future__ import annotations

from dataclasses import dataclass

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
    def of(cls, source: object) -> Rails:
        """Split a source, or refuse it by name."""
        if not isinstance(source, Source):
            raise TypeError(
                f"equalize needs a finite Source, such as pam(4) or qam(16), not a {type(source).__name__}."
            )
        rails = cls(source, 1)
        if source.levels.dtype.kind == "c":
            axis = np.unique(source.levels.real)
            grid = (
                (axis[:, None] + 1j * axis).ravel()
                if len(axis) ** 2 == len(source.levels)
                else None
            )
            square = grid is not None and len(axis) > 1 and np.allclose(grid, source.levels, atol=0)
            chances = source.probabilities.reshape(len(axis), -1).sum(axis=1) if square else axis
            if not square or not np.allclose(
                np.outer(chances, chances).ravel(), source.probabilities
            ):
                raise ValueError(
                    "Of complex alphabets, equalize takes only square QAM, whose I and Q are "
                    "independent and alike. PSK, APSK and cross QAM are not supported."
                )
            rails = cls(Source(axis, chances), 2)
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

    @property
    def symmetric(self) -> bool:
        """Whether a rail's mirror image is the same source."""
        chances = self.source.probabilities
        return np.allclose(self.values, -self.values[::-1]) and np.allclose(chances, chances[::-1])

    def slicer(self) -> Slicer:
        """For the kernels."""
        return Slicer(self.values, np.log2(self.source.probabilities), np.diff(self.values).min())
