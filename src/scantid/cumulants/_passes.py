"""The passes over a signal: its mean, the moments of consecutive batches, and their cumulants."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._containers import in_memory
from scantid._engine import (
    VECTOR,
    Record,
    Rows,
    Team,
    batches,
    check_finite,
    first_row,
    one_run,
    plan,
    share,
)
from scantid._kernels.cumulants import Moments
from scantid._kernels.moments import MomentKernel, cost, offsets
from scantid.cumulants._lag_region import LagRegion

FFT_FROM = 600  # the lag from which an FFT finds second moments sooner
FFT_COST, FFT_MOST = 20.0, 1 << 17  # nanoseconds a sample, and samples at once
MOST_KEPT = 1 << 22  # sums over all batches, unless that would leave too few batches
MOST_READ = 1 << 18  # samples of a block

Centre = tuple[complex, complex]
Add = Callable[[MomentKernel, Integers, Floats], None]  # a row of sums for each run


@dataclass(frozen=True, eq=False)
class Batches:
    """The kernel's sums, a column per batch, with each batch's share of the terms.

    `length` is that of the record or of a segment, and the sums are those of one such.
    """

    region: LagRegion
    sums: Floats
    shares: Floats
    length: int
    segmented: bool = False

    def cumulants(
        self, team: Team, *, unbiased: bool = False, raw: bool = False, each: Floats | None = None
    ) -> tuple[Array, Floats]:
        """The estimates, and the batches' standard deviation about them.

        There is a row for each pattern, over the sorted lags. `raw` asks for the moments, and
        `each` takes the batches' own estimates for a real signal.
        """
        region, parts = self.region, 1 + self.region.is_complex
        counts = self.length - unbiased * np.arange(region.max_lag + 1.0)
        moments = Moments(self.sums, self.shares, counts, region.order, parts, self.segmented)
        lags, count = region.sorted_lags(), len(region.patterns)
        values, spreads = np.empty((count, len(lags), parts)), np.empty((count, len(lags)))

        def fill(at: slice) -> None:
            own = None if each is None else each[at]
            for k, signs in enumerate(region.patterns):
                moments.estimate(signs, lags[at], values[k, at], spreads[k, at], own, raw)

        team.map(fill, share(len(lags), 200 * count * parts**2))
        return values.view(complex if region.is_complex else float)[..., 0], spreads


class MomentPass:
    """A signal, and the threads that read it."""

    def __init__(self, x: Array, name: str, region: LagRegion, team: Team) -> None:
        self.region, self._x, self._name = region, x, name
        self._rows = Rows(Record([x], MomentKernel, after=region.max_lag + 16), team)
        self._size = offsets(region.order, 1 + region.is_complex, region.max_lag)[-1]
        self.cost, self._least = cost(region.order, 1 + region.is_complex, region.max_lag)

    def mean(self, start: int, stop: int) -> Centre:
        """The mean, as the first sample and the rest."""
        reference, parts = complex(in_memory(self._x[start])), list[complex]()
        blocks = plan(one_run(start, stop), 0.3, most=MOST_READ)
        self._rows.run(lambda signal, runs: signal.total(runs, reference), blocks, parts.append)
        return reference, sum(parts) / (stop - start)

    def whole(self, start: int, stop: int, centre: Centre, count: int | None = None) -> Batches:
        """The moments of a stretch of samples less `centre`, in about `count` batches."""
        if not np.isfinite(centre).all():
            self.refuse()
        region, n = self.region, stop - start
        count = count or self._count(n // (8 * region.max_lag + 8), self._size)
        runs = batches(start, stop, VECTOR * -(-n // (VECTOR * count)))

        def directly(signal: MomentKernel, runs: Integers, sums: Floats) -> None:
            signal.add(runs, stop, *centre, region.order, region.max_lag, sums)

        add: Add = directly
        cost, least, most = self.cost, self._least, MOST_READ
        if region.order == 2 and region.max_lag >= FFT_FROM:
            add = partial(_by_fft, region, stop, centre)
            cost, least, most = FFT_COST, region.max_lag, FFT_MOST
        blocks = plan(runs, cost, least=least, most=_within(most, runs, self._size))
        sums = self._collect(add, self._size, runs, blocks, VECTOR)
        return Batches(region, sums, np.diff(runs)[:, 0] / n, n)

    def segments(self, count: int, length: int, step: int) -> Batches:
        """The mean moments of `count` short segments, each less its own mean."""
        region = self.region
        seconds = (region.max_lag + 1) * (4 if region.is_complex else 1)
        size = self._size + seconds**2 * (region.order == 4)
        runs = batches(0, count, -(-count // self._count(count, size)))  # of whole segments
        cost, most = (self.cost + 0.3) * (length + self._least), max(1, MOST_READ // step)
        blocks = plan(runs, cost, most=_within(most, runs, size), multiple=1)
        blocks = [block * step + (0, length - step) for block in blocks]

        def add(signal: MomentKernel, runs: Integers, sums: Floats) -> None:
            signal.add_segments(runs, length, step, region.order, region.max_lag, sums)

        sums = self._collect(add, size, runs * step, blocks, multiple=0)
        return Batches(region, sums / count, np.diff(runs)[:, 0] / count, length, segmented=True)

    def refuse(self) -> NoReturn:
        """Name the cause of sums that are not finite."""
        check_finite(self._x, self._name)
        raise ValueError(f"{self._name} is too large for products of its samples. Rescale it.")

    @staticmethod
    def _count(wanted: int, size: int) -> int:
        return max(8 if size < MOST_KEPT else 4, min(32, wanted, MOST_KEPT // size))

    def _collect(
        self, add: Add, size: int, runs: Integers, blocks: list[Integers], multiple: int
    ) -> Floats:
        """The `size` sums of each batch among `runs`, a column each."""
        sums = np.zeros((size, len(runs)))

        def task(signal: MomentKernel, block: Integers) -> tuple[Integers, Floats]:
            rows = np.zeros((len(block), size))
            add(signal, block, rows)
            return block[:, 0], rows

        def take(found: tuple[Integers, Floats]) -> None:
            owners = runs[:, 0].searchsorted(found[0], "right") - 1
            for owner, row in zip(owners.tolist(), found[1], strict=True):
                sums[:, owner] += row

        with np.errstate(invalid="ignore", over="ignore"):
            self._rows.run(task, blocks, take, multiple=multiple)
            if not math.isfinite(sums.sum()):
                self.refuse()
        self._check_size(sums)
        return sums

    def _check_size(self, sums: Floats) -> None:
        """Refuse a signal whose products have underflowed."""
        parts, least = 1 + self.region.is_complex, 1e-280 ** (1 / self.region.order)
        squares = sums[[parts, parts + (parts * parts - 1) * (self.region.max_lag + 1)]]
        if squares.sum() / len(self._x) < least**2 and first_row(
            self._x, lambda piece: (piece != 0) & (np.abs(piece) < np.float64(1e17 * least))
        ):
            raise ValueError(f"{self._name} is too small for products of its samples. Rescale it.")


def _within(most: int, runs: Integers, size: int) -> int:
    """At most `most` rows, and few enough runs that their sums are a part of those kept."""
    return min(most, max(1, MOST_KEPT // 4 // size) * int(runs[0, 1] - runs[0, 0]))


def _by_fft(
    region: LagRegion, end: int, centre: Centre, signal: MomentKernel, runs: Integers, sums: Floats
) -> None:
    """Second moments from frames of n samples: each with itself and with the next one."""
    from scipy import fft

    parts = 1 + region.is_complex
    n = fft.next_fast_len(max(region.max_lag + 1, 1024), real=True)
    alternating = np.resize([1.0, -1.0], n + 1)  # a delay of n
    for row, (start, stop) in zip(sums, runs.tolist(), strict=True):
        frames = -(-(stop - start) // n)
        x = np.zeros((parts, (frames + 1) * n))
        signal.copy(np.array([[start, min(stop + n, end)]]), *centre, x)
        spectra = fft.rfft(x.reshape(parts, -1, n), 2 * n)
        later = spectra[:, :-1] + alternating * spectra[:, 1:]
        x[:, stop - start :] = 0
        spectra[:, -2] = fft.rfft(x[:, (frames - 1) * n : frames * n], 2 * n)
        products = fft.irfft(np.einsum("ifk,jfk->ijk", spectra[:, :-1].conj(), later))
        row[:parts], row[parts:] = x.sum(axis=1), products[..., : region.max_lag + 1].ravel()
