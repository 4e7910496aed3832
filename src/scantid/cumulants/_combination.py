"""From the batches' moments to cumulants.

A batch's cumulant is linearised about the whole record's, mean included. So the batches average
to the estimate, and their spread gives its standard error.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from scantid._arrays import Array, Integers
from scantid._kernels.moments import offsets
from scantid.cumulants._passes import Batches
from scantid.cumulants._region import place

PAIRINGS = [((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 3), (1, 2))]
Signs = Sequence[int]
Factors = tuple[Signs, list[Integers]]


class Moments:
    """Each batch's mean products, for any times and conjugations; the last axis is the batch."""

    def __init__(self, batches: Batches, unbiased: bool = False) -> None:
        self._region, self._batches = batches.region, batches
        self._offsets = offsets(
            self._region.order, 1 + self._region.is_complex, self._region.max_lag
        )
        self._sums = np.ascontiguousarray(batches.sums.T)
        self._terms = batches.length - unbiased * np.arange(self._region.max_lag + 1.0)

    def _planes(self, signs: Signs) -> tuple[int, Array]:
        """The first of the kernel's planes that make up a product, and their factors."""
        if not self._region.is_complex:
            return 0, np.ones(1)
        if len(signs) == 1:
            return 0, np.array([1, 1j * signs[0]])
        early, late = 1j * signs[len(signs) > 2], 1j * signs[-1]
        return 4 * (len(signs) > 2 and signs[0] == signs[1]), np.array(
            [1, late, early, early * late]
        )

    def sums(self, signs: Signs, times: Sequence[Integers], gain: Array | float = 1.0) -> Array:
        """Each batch's part of the mean product of samples at ascending `times`, times `gain`."""
        order, n = len(signs), self._region.max_lag + 1
        lags = [time - times[0] for time in times[:0:-1]] or [np.zeros(1, np.int64)]
        at = lags[0] if order < 3 else lags[0] * n + lags[1] if order == 3 else place(lags)
        first, factors = self._planes(signs)
        begin, end = self._offsets[order - 1 : order + 1]
        size = (end - begin) // (2 ** min(order, 3) if self._region.is_complex else 1)
        total = self._sums[begin + first * size :].take(at, axis=0)
        for k, factor in enumerate(factors[1:], first + 1):
            total = total + factor * self._sums[begin + k * size :].take(at, axis=0)
        total *= gain / self._terms[lags[0], None]
        return np.asarray(total)

    def cumulants(self, signs: Signs, lags: Integers) -> Array:
        """Each batch's own estimate at sorted `lags`."""
        order, times = len(signs), [np.zeros(len(lags), np.int64), *lags.T[::-1]]
        found, common = self.sums(signs, times), np.zeros(1)

        def pick(which: Sequence[int]) -> Factors:
            return [signs[i] for i in which], [times[i] for i in which]

        for first, second in [map(pick, pairing) for pairing in PAIRINGS] * (order == 4):
            if self._batches.segmented:
                found -= self._segment_products(first, second)
            else:
                one, other = self._whole.sums(*first), self._whole.sums(*second)
                found -= self.sums(*first, other)
                found -= self.sums(*second, one)
                common = common + one * other
        if order > 2 and not self._batches.segmented:
            slopes = [
                self._whole.sums(*pick([*range(i), *range(i + 1, order)])) for i in range(order)
            ]
            for sign in (1, -1) if self._region.is_complex else (0,):
                slope = sum(each for each, own in zip(slopes, signs, strict=True) if own != -sign)
                found -= slope * self.sums([sign], times[:1])
        found /= self._batches.shares
        found += common
        return found

    @functools.cached_property
    def _whole(self) -> Moments:
        batches = self._batches
        total = batches.sums[:, : self._offsets[-2]].sum(axis=0, keepdims=True)
        whole = Moments(Batches(batches.region, total, np.ones(1), batches.length))
        whole._terms = self._terms
        return whole

    def _segment_products(self, first: Factors, second: Factors) -> Array:
        """Each batch's part of the mean product of a segment's two second moments."""
        n = self._region.max_lag + 1
        left, right = (self._planes(signs)[1] for signs, _ in (first, second))
        outer = self._sums[self._offsets[-1] :].reshape(len(left), n, len(right), n, -1)
        i, j = (times[1] - times[0] for _, times in (first, second))
        mixed = np.einsum("p,kpqb,q->kb", left, outer[:, i, :, j], right)
        return np.asarray(mixed / (self._terms[i] * self._terms[j])[:, None])


def tabulate(batches: Batches, reduce: Callable[[Signs, Integers], Array]) -> Array:
    """`reduce` for each pattern over all sorted lags, a few of them at a time."""
    lags, step = batches.region.sorted_lags(), max(1, (1 << 15) // len(batches.shares))
    return np.array(
        [
            np.concatenate(
                [reduce(signs, lags[k : k + step]) for k in range(0, len(lags), step)], -1
            )
            for signs in batches.region.patterns
        ]
    )
