"""From the batches' moments to cumulants.

A batch's cumulant is linearised about the whole record's, mean included. So the batches average
to the estimate, and their spread gives its standard error.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from scantid._arrays import Array, Integers
from scantid._kernels.moments import offsets
from scantid.cumulants._passes import Batches
from scantid.cumulants._region import place

PAIRINGS = [((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 3), (1, 2))]
Signs = Sequence[int]


class Moments:
    """Each batch's mean products, for any times and conjugations; the last axis is the batch."""

    def __init__(self, batches: Batches, unbiased: bool = False) -> None:
        self._region, self._batches = batches.region, batches
        self._offsets = offsets(
            self._region.order, 1 + self._region.is_complex, self._region.max_lag
        )
        self._sums = batches.sums.T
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

    def sums(self, signs: Signs, times: Sequence[Integers]) -> Array:
        """Each batch's part of the mean product of samples at ascending `times`."""
        order, n = len(signs), self._region.max_lag + 1
        lags = [time - times[0] for time in times[:0:-1]] or [np.zeros(1, np.int64)]
        at = lags[0] * n + lags[1] if order == 3 else place(lags)
        first, factors = self._planes(signs)
        begin, end = self._offsets[order - 1 : order + 1]
        size = (end - begin) // (2 ** min(order, 3) if self._region.is_complex else 1)
        planes = (self._sums[begin + (first + k) * size + at] for k in range(len(factors)))
        total = next(planes)
        for factor, plane in zip(factors[1:], planes, strict=True):
            total = total + factor * plane
        return np.asarray(total / self._terms[lags[0], None])

    def cumulants(self, signs: Signs, lags: Integers) -> Array:
        """Each batch's own estimate at sorted `lags`."""
        times, shares = [np.zeros(len(lags), np.int64), *lags.T[::-1]], self._batches.shares
        found = self.sums(signs, times)

        def pick(which: Sequence[int]) -> tuple[Signs, list[Integers]]:
            return [signs[i] for i in which], [times[i] for i in which]

        if len(signs) == 4:
            for first, second in PAIRINGS:
                found -= self._products(pick(first), pick(second))
        if len(signs) > 2 and not self._batches.segmented:
            whole = self._whole
            for rest in itertools.combinations(range(len(signs)), len(signs) - 1):
                (other,) = set(range(len(signs))) - set(rest)
                found -= whole.sums(*pick(rest)) * self.sums(*pick([other]))
        return np.asarray(found / shares)

    @functools.cached_property
    def _whole(self) -> Moments:
        batches = self._batches
        total = batches.sums[:, : self._offsets[-2]].sum(axis=0, keepdims=True)
        whole = Moments(Batches(batches.region, total, np.ones(1), batches.length))
        whole._terms = self._terms
        return whole

    def _products(
        self, first: tuple[Signs, list[Integers]], second: tuple[Signs, list[Integers]]
    ) -> Array:
        """Each batch's part of the product of two second moments."""
        if not self._batches.segmented:
            one, other = self._whole.sums(*first), self._whole.sums(*second)
            parts = self.sums(*first) * other + self.sums(*second) * one
            return np.asarray(parts - one * other * self._batches.shares)
        n, (left, right) = (
            self._region.max_lag + 1,
            (self._planes(each[0])[1] for each in (first, second)),
        )
        outer = self._sums[self._offsets[-1] :].reshape(len(left), n, len(right), n, -1)
        i, j = (times[1] - times[0] for _, times in (first, second))
        mixed = np.einsum("p,piqjb,q->ijb", left, outer, right)
        return np.asarray(mixed[i, j] / (self._terms[i] * self._terms[j])[:, None])


def tabulate(batches: Batches, reduce: Callable[[Signs, Integers], Array]) -> Array:
    """`reduce` for each pattern over all sorted lags, a few of them at a time."""
    lags, step = batches.region.sorted_lags(), max(1, (1 << 16) // len(batches.shares))
    return np.array(
        [
            np.concatenate(
                [reduce(signs, lags[k : k + step]) for k in range(0, len(lags), step)], -1
            )
            for signs in batches.region.patterns
        ]
    )
