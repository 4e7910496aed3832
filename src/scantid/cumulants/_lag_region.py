"""The non-redundant region of lags, and the symmetries that lead into it.

A product's factors, put in time order, lie at 0 and at some *sorted* lags a >= b >= c >= 0. For a
real signal that is all there is to it. For a complex one, a *pattern* says which of them are
conjugated (-1).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from scantid._arrays import Array, Integers, as_count
from scantid._errors import option

MOST_POINTS = 50_000_000
PATTERNS: dict[int, list[tuple[int, ...]]] = {
    2: [(-1, 1)],
    3: [(-1, 1, 1), (1, -1, 1), (1, 1, -1)],
    4: [(-1, -1, 1, 1), (-1, 1, -1, 1), (-1, 1, 1, -1)],
}


@dataclass(frozen=True)
class LagRegion:
    """The lags that a result holds, in ascending order."""

    order: int
    max_lag: int
    is_complex: bool = False

    @classmethod
    def checked(cls, order: int, max_lag: int, is_complex: bool) -> Self:
        """From the user's arguments."""
        if as_count(order, "order", -(1 << 62)) not in PATTERNS:
            raise ValueError(f"order must be 2, 3 or 4, not {order}.")
        region = cls(int(order), as_count(max_lag, "max_lag", 0), is_complex)
        if region.size > MOST_POINTS:
            raise ValueError(
                f"{option('max_lag')} {max_lag} gives {region.size:,} points at order {order}; "
                f"the limit is {MOST_POINTS:,}. Use a smaller one."
            )
        return region

    @property
    def size(self) -> int:
        """The number of points."""
        n, triangle = self.max_lag + 1, math.comb(self.max_lag + 2, 2)
        if self.is_complex and self.order > 2:
            return triangle * n if self.order == 4 else triangle - n + n * n
        return math.comb(self.max_lag + self.order - 1, self.order - 1)

    @property
    def patterns(self) -> list[tuple[int, ...]]:
        """Those that are needed."""
        return PATTERNS[self.order][: 3 if self.is_complex else 1]

    def sorted_lags(self) -> Integers:
        """The region of a real signal."""
        lags = np.arange(self.max_lag + 1)[:, None]
        for _ in range(self.order - 2):
            lags = _extended(lags, 0, lags[:, -1])
        return lags

    def lags(self) -> Integers:
        """A row for each point."""
        if not self.is_complex or self.order == 2:
            return self.sorted_lags()
        if self.order == 4:
            pairs = LagRegion(3, self.max_lag).sorted_lags()
            return _extended(pairs, 0, np.full(len(pairs), self.max_lag))
        first = np.arange(-self.max_lag, self.max_lag + 1)
        return _extended(first[:, None], np.maximum(first, 0) - self.max_lag, first)

    def arranged(self, table: Array, lags: Integers) -> Array:
        """From a row per pattern over the sorted lags, the entry for each of `lags`."""
        if len(table) == 1:
            return np.asarray(table[0])
        if self.order == 4:
            pattern = (lags[:, :2] < lags[:, 2:]).sum(axis=1)
            return np.asarray(table[pattern, position(np.sort(lags)[:, ::-1].T)])
        times = np.sort(np.column_stack([lags, np.zeros(len(lags), np.int64)]))
        pattern, spans = (lags < 0).sum(axis=1), times[:, :0:-1] - times[:, :1]
        return np.asarray(table[pattern, position(spans.T)])

    def find(self, lags: Sequence[int]) -> tuple[int, bool]:
        """The row that holds the cumulant at any lags, and whether it holds the conjugate."""
        first, reach = min(0, *lags), self.max_lag
        if max(0, *lags) - first > reach:
            raise IndexError(
                f"The lags {tuple(lags)} span {max(0, *lags) - first} samples with 0; max_lag is "
                f"{reach}."
            )
        if not self.is_complex or self.order == 2:
            times = sorted((lag - first for lag in (0, *lags)), reverse=True)
            return int(position(times[:-1])), self.is_complex and first < 0
        high, low = max(lags[:2]), min(lags[:2])
        if self.order == 3:
            if high < 0:
                return int(position([high + reach, low + reach])), False
            return int(position([reach, 0])) + high * (reach + 1) + low - high + reach, False
        starred = max(0, lags[2]), min(0, lags[2])
        plain, other = ((high, low), starred) if starred[1] == first else (starred, (high, low))
        row = int(position([lag - first for lag in plain])) * (reach + 1) + other[0] - first
        return row, starred[1] != first


def position(lags: Sequence[int] | Sequence[Array] | Array) -> Array:
    """The row of sorted lags a >= b >= c (or fewer) in the region of a real signal."""
    padded: list[Any] = [0, 0, *lags]
    a, b, c = padded[-3:]
    return np.asarray(a * (a + 1) * (a + 2) // 6 + b * (b + 1) // 2 + c)


def _extended(lags: Integers, low: int | Integers, high: Integers) -> Integers:
    """Each row, once for every further lag from `low` to `high`."""
    counts = high - low + 1
    longer = np.repeat(np.column_stack([lags, high + 1 - counts.cumsum()]), counts, axis=0)
    longer[:, -1] += np.arange(len(longer))
    return longer
