"""The windows of symbols on which a channel is evaluated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from scantid._arrays import Floats
from scantid._terms.lags import lags
from scantid.blind._sources import ContinuousSource, Source

MOST_BRANCHES = 65_536
EXACT_UP_TO = 4096  # branches; past it, a draw is quicker


def count_branches(source: Source, taps: int) -> float:
    """The levels to the power taps, or infinity."""
    return len(source.levels) ** taps if taps <= 64 else np.inf


def branches(source: Source, taps: int) -> tuple[Floats, Floats]:
    """Every window of symbols, newest first and varying slowest, and its chance."""
    if count_branches(source, taps) > MOST_BRANCHES:
        raise ValueError(
            f"{len(source.levels)} levels and {taps} taps make a trellis of {len(source.levels)}^"
            f"{taps} branches; the limit is {MOST_BRANCHES:,}. Use fewer taps, or equalize."
        )
    digits = np.indices((len(source.levels),) * taps).reshape(taps, -1).T
    return source.levels[digits], source.probabilities[digits].prod(axis=1)


@dataclass(frozen=True, eq=False)
class SymbolWindows:
    """Windows with their chances: every branch of a trellis, or those of one long draw.

    ``x`` holds them as ``(symbol - middle) / half``, within [-1, 1], with a row for each tap.
    """

    source: Source | ContinuousSource
    x: Floats
    chances: Floats
    middle: float
    half: float
    drawn: bool

    @classmethod
    def every(cls, source: Source, taps: int) -> Self:
        """All branches."""
        return cls._of(source, *branches(source, taps), drawn=False)

    @classmethod
    def draw(cls, source: Source | ContinuousSource, taps: int, count: int) -> Self:
        """The windows of a fixed sequence, in order and wrapping round, true to the quantiles."""
        ordered = source._quantiles((np.arange(count) + 0.5) / count)
        symbols = np.random.default_rng(0).permutation(ordered)
        windows = np.asarray(lags(np.concatenate([symbols[count - taps :], symbols]), taps))[taps:]
        return cls._of(source, windows, np.full(count, 1 / count), drawn=True)

    @classmethod
    def _of(
        cls, source: Source | ContinuousSource, windows: Floats, chances: Floats, drawn: bool
    ) -> Self:
        tail = 1e-7 if isinstance(source, Source) else 1e-5
        ends = source._quantiles(np.array([tail, 1 - tail]))
        middle, half = float(ends.mean()), float(ends[1] - ends[0]) / 2
        x = np.ascontiguousarray((windows.T - middle) / half)
        return cls(source, x, chances, middle, half, drawn)

    @property
    def taps(self) -> int:
        """The length of a window."""
        return len(self.x)

    @property
    def symbols(self) -> Floats:
        """As a channel takes them."""
        return self.middle + self.half * self.x.T

    def cumulants(self) -> Floats:
        """Those of a symbol in `x`, of orders 1 to 4."""
        return (self.source._cumulants() - [self.middle, 0, 0, 0]) / self.half ** np.arange(1, 5)

    def best_filters(self, tables: Floats) -> Floats:
        """The best linear approximation of each row of outputs."""
        mean, variance = self.cumulants()[:2]
        centred = tables - (tables @ self.chances)[:, None]
        return np.asarray((centred * self.chances) @ (self.x - mean).T / variance)

    def standardised(self, filters: Floats) -> Floats:
        """Each filter's outputs, with mean 0 and variance 1."""
        mean, variance = self.cumulants()[:2]
        gains = np.sqrt(variance * (filters**2).sum(axis=1, keepdims=True)) + 1e-300
        return np.asarray(filters / gains @ (self.x - mean))

    def matched(self, filters: Floats, quantiles: Floats) -> Floats:
        """Each filter's outputs, through the rising curve that gives them these quantiles."""
        tables = (filters @ self.x).round(9)
        for table in tables:
            _, which = np.unique(table, return_inverse=True)
            shares = np.bincount(which, self.chances)
            ranks = (shares.cumsum() - shares / 2) * len(quantiles) - 0.5
            table[:] = np.interp(ranks, np.arange(len(quantiles)), quantiles)[which]
        return np.asarray(tables)


def windows_for(source: Source | ContinuousSource, taps: int, count: int) -> SymbolWindows:
    """The windows over which a model's cumulants are worked out: all, or a draw of `count`."""
    if isinstance(source, Source) and count_branches(source, taps) <= EXACT_UP_TO:
        return SymbolWindows.every(source, taps)
    return SymbolWindows.draw(source, taps, count)
