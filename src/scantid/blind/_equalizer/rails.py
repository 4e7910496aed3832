"""An alphabet as the outputs of real filters: one, two that are decided apart, or a pair."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from scantid._arrays import Array, Floats
from scantid._kernels.equalizer import Slicer
from scantid.blind._sources import Source, square_axis

MOST_LEVELS, LEAST_SPACING = 256, 0.02


@dataclass(frozen=True, eq=False)
class Rails:
    """`count` rails. Each has the levels of a real `source`, or both share a complex one."""

    source: Source
    count: int

    @classmethod
    def of(cls, source: object) -> Self:
        """Split a source, or refuse it by name."""
        if not isinstance(source, Source):
            kind = type(source).__name__
            raise TypeError(f"source must be a finite Source, such as pam(4), not a {kind}.")
        is_complex = source.levels.dtype.kind == "c"
        rails = cls(square_axis(source) or source, 2) if is_complex else cls(source, 1)
        if len(rails.source.levels) > MOST_LEVELS:
            raise ValueError(
                f"The source has {len(source.levels):,} points. The limit is {MOST_LEVELS}, or so "
                "many on each axis of square QAM."
            )
        if rails.dimensions == 2 and rails.spacing < LEAST_SPACING:
            raise ValueError("Two of the source's points all but coincide. Give them as one.")
        if rails.dimensions == 2 and min(np.ptp(rails.by_dimension(rails.points), axis=1)) < 1e-6:
            raise ValueError(
                "The source's points lie on a line. Give real levels; any angle is found."
            )
        chances, powers = rails.source.probabilities, np.abs(rails.points) ** 2
        fourth = chances @ powers**2 - rails.dimensions * (rails.dimensions + 2)
        if abs(fourth) < 0.02 and abs(chances @ rails.points**3) < 0.1:
            raise ValueError(
                "The source's third and fourth cumulants are nearly 0, as a Gaussian's are, so an "
                "equaliser has nothing to steer by. For a short real channel, use identify."
            )
        return rails

    @cached_property
    def dimensions(self) -> int:
        """How many rails are decided together."""
        return 2 if self.source.levels.dtype.kind == "c" else 1

    @cached_property
    def mean(self) -> complex:
        """That of the source."""
        mean: complex = (self.source.probabilities @ self.source.levels).item()
        return mean

    @cached_property
    def scale(self) -> float:
        """The source's standard deviation in each dimension."""
        sizes = np.abs(self.source.levels - self.mean) * np.sqrt(self.source.probabilities)
        return math.hypot(*sizes.tolist()) / math.sqrt(self.dimensions)

    @cached_property
    def points(self) -> Array:
        """The levels, less their mean and over the scale."""
        return np.asarray((self.source.levels - self.mean) / self.scale)

    @cached_property
    def spacing(self) -> float:
        """The least distance between two of the points."""
        return float(np.partition(np.abs(self.points - self.points[:, None]), 1)[:, 1].min())

    @cached_property
    def shares(self) -> Floats:
        """The chances of one rail's levels; for a pair, those of square QAM of about its size."""
        if self.dimensions == 1:
            return np.asarray(self.source.probabilities)
        side = math.ceil(math.sqrt(len(self.points)))
        return np.full(side, 1 / side)

    def by_dimension(self, levels: Array) -> Floats:
        """A row for each dimension."""
        return np.array([levels.real, levels.imag][: self.dimensions])

    @cached_property
    def slicer(self) -> Slicer:
        """For the kernels."""
        priors = np.log2(self.source.probabilities)
        return Slicer(self.by_dimension(self.points), priors, self.spacing)

    def weigh(self, outputs: Array, variance: float) -> tuple[Array, Array]:
        """Each standardised output's expected point and log-likelihood, in single precision.

        The noise has this variance in each of the outputs' parts.
        """
        parts = 1 + (outputs.dtype.kind == "c")
        outputs = np.ascontiguousarray(outputs, np.complex64 if parts == 2 else np.float32)
        means, heights = np.empty_like(outputs), np.empty(len(outputs), np.float32)
        split = (each.view(np.float32).reshape(-1, parts) for each in (outputs, means))
        self.slicer.weigh(next(split), min(self.count, parts), variance, next(split), heights)
        heights -= parts * math.log(2 * math.pi * variance) / 2
        return means, heights
