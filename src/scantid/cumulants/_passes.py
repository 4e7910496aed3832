"""The passes over a signal: its mean, and the moments of consecutive batches."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine.blocks import Record, check_finite, cut, first_row, grouped
from scantid._engine.team import Team
from scantid._kernels.moments import Signal, cost, offsets
from scantid.cumulants._batches import Batches
from scantid.cumulants._lag_region import Region

FFT_FROM = 600  # the lag from which an FFT finds second moments sooner
MOST_KEPT = 1 << 22  # sums over all batches, unless that would leave too few batches


class Passes:
    """A signal, and the threads that read it."""

    def __init__(self, x: Array, name: str, region: Region, team: Team) -> None:
        self.region, self._name, self._team = region, name, team
        self._record = Record([x], Signal, after=region.max_lag + 16)
        self._size = offsets(region.order, 1 + region.is_complex, region.max_lag)[-1]
        self._by_fft = region.order == 2 and region.max_lag >= FFT_FROM
        self.cost, self._least = cost(region.order, 1 + region.is_complex, region.max_lag)

    def mean(self, start: int, stop: int) -> tuple[complex, complex]:
        """The mean, as the first sample and the rest."""
        reference = complex(np.asarray(self._record.arrays[0][start]))
        parts: list[complex] = []
        blocks = self._record.cut(start, stop, 0.3)
        self._record.run(self._team, Signal.total, blocks, parts.append, reference)
        return reference, sum(parts) / (stop - start)

    def whole(
        self, start: int, stop: int, centre: tuple[complex, complex], batches: int | None = None
    ) -> Batches:
        """The moments of a stretch of samples less `centre`."""
        if not np.isfinite(centre).all():
            self.refuse()
        region, n = self.region, stop - start
        batches = batches or self._count(n // (8 * region.max_lag + 8), self._size)
        size = 8 * -(-n // (8 * batches))
        # Every batch is cut into the same number of runs, a whole number of vectors each.
        cost, least = (20.0, region.max_lag) if self._by_fft else (self.cost, self._least)
        inner = cut(
            0, size, cost, least=least, most=1 << 17 if self._by_fft else 1 << 19, share=False
        )
        runs = np.minimum(np.arange(start, stop, size)[:, None, None] + inner, stop).reshape(-1, 2)
        runs = self._record.aligned(runs[runs[:, 0] < stop], 8)
        task = _by_fft if self._by_fft else _directly
        owners = (runs[:, 0] - start) // size
        sums = self._collect(task, runs, owners, cost * n, self._size, stop, centre)
        shares = np.diff(np.arange(0, n, size), append=n) / n
        return Batches(region, sums, shares, n)

    def segments(self, count: int, length: int, step: int) -> Batches:
        """The mean moments of `count` short segments, each less its own mean."""
        region = self.region
        seconds = (region.max_lag + 1) * (4 if region.is_complex else 1)
        size = self._size + seconds**2 * (region.order == 4)
        each = -(-count // self._count(count, size))
        cost = (self.cost + 0.3) * (length + self._least)
        most = max(1, min(each, int(10e6 / cost), (1 << 19) // step))
        firsts = np.arange(0, count, each)[:, None] + np.arange(0, each, most)
        firsts = firsts[firsts < count]
        runs = np.column_stack([firsts * step, (np.append(firsts[1:], count) - 1) * step + length])
        sums = self._collect(_in_segments, runs, firsts // each, cost * count, size, length, step)
        shares = np.diff(np.arange(0, count, each), append=count) / count
        return Batches(region, sums / count, shares, length, segmented=True)

    def refuse(self) -> NoReturn:
        """Name the cause of sums that are not finite."""
        check_finite(self._record.arrays[0], self._name)
        raise ValueError(f"{self._name} is too large for products of its samples. Rescale it.")

    @staticmethod
    def _count(wanted: int, size: int) -> int:
        return max(8 if size < MOST_KEPT else 4, min(32, wanted, MOST_KEPT // size))

    def _collect(
        self,
        task: Any,
        runs: Integers,
        owners: Integers,
        work: float,
        size: int,
        *arguments: object,
    ) -> Floats:
        """Add each run's sums to the column of the batch that owns it."""
        most = min(MOST_KEPT // 4 // size, (1 << 20) // int(np.diff(runs).max()))
        sums, due = np.zeros((size, owners[-1] + 1)), iter(owners.tolist())

        def take(rows: Floats) -> None:
            for row in rows:
                sums[:, next(due)] += row

        blocks = grouped(runs, work, most)
        with np.errstate(invalid="ignore", over="ignore"):
            self._record.run(self._team, task, blocks, take, self.region, size, *arguments)
            if not math.isfinite(sums.sum()):
                self.refuse()
        self._check_size(sums)
        return sums

    def _check_size(self, sums: Floats) -> None:
        """Refuse a signal whose products have underflowed."""
        parts, least = 1 + self.region.is_complex, 1e-280 ** (1 / self.region.order)
        squares = sums[[parts, parts + (parts * parts - 1) * (self.region.max_lag + 1)]]
        if squares.sum() / len(self._record) < least**2 and first_row(
            self._record.arrays[0],
            lambda piece: (piece != 0) & (np.abs(piece) < np.float64(1e17 * least)),
        ):
            raise ValueError(f"{self._name} is too small for products of its samples. Rescale it.")


def _directly(
    signal: Signal,
    runs: Integers,
    region: Region,
    size: int,
    end: int,
    centre: tuple[complex, complex],
) -> Floats:
    sums = np.zeros((len(runs), size))
    signal.add(runs, end, *centre, region.order, region.max_lag, sums)
    return sums


def _in_segments(
    signal: Signal, runs: Integers, region: Region, size: int, length: int, step: int
) -> Floats:
    sums = np.zeros((len(runs), size))
    signal.add_segments(runs, length, step, region.order, region.max_lag, sums)
    return sums


def _by_fft(
    signal: Signal,
    runs: Integers,
    region: Region,
    size: int,
    end: int,
    centre: tuple[complex, complex],
) -> Floats:
    """Second moments from frames of n samples: each with itself and with the next one."""
    from scipy import fft

    parts, sums = 1 + region.is_complex, np.zeros((len(runs), size))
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
    return sums
