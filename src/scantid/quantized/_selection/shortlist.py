"""The orders that least squares on a pilot record finds likely for one input."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._linalg import Cholesky, factor
from scantid._terms.lattice import Lattice
from scantid.quantized._selection.orders import Orders, descend
from scantid.quantized._solve.poles import PoleSearch, Trial, quickest, spaced_poles

MOST_TAPS, MOST_EARLIER = 512, 256  # of a finite response, and of its lags before its peak
SPARE_ORDERS = 2  # tried past the best, since a resonance takes two
ROWS_PER_TAP = 8
HOPELESS = 150.0  # a lag in BIC that other zeros and delays seldom make up


class Entry(NamedTuple):
    """Some orders' BIC, less that of no response at all; and any poles."""

    bic: float
    poles: Array


class Shortlist:
    """Every `Entry` that the search met, by its orders."""

    def __init__(self, u: Floats, targets: Floats, delays: range, most_poles: int) -> None:
        raw = self._search = PoleSearch(u, targets, delays)
        self._delays, self._price, self._trials = delays, math.log(len(u)), dict[Orders, Trial]()
        self.entries, winners, leader = self._finite(), list[Trial](), 0
        for poles in range(1, min(most_poles, len(u) // (4 * ROWS_PER_TAP)) + 1):
            winners.append(new := self._search.trials(poles, poles, self._grown(winners))[0])
            if not leader or new.gain > winners[leader - 1].gain + (poles - leader) * self._price:
                self._search, leader = raw.straightened_by(raw.output(new)), poles
                winners[-1] = self._search.refined(new.lattice, new.delay)
            elif poles >= leader + SPARE_ORDERS:
                break
        if winners:
            if (
                self.entries[self.best].bic
                < 2 * leader * self._price - 2 * raw.refined(*winners[leader - 1][:2]).gain
            ):
                self._search = raw.straightened_by(self._finite_output(raw))
            self.entries = self._finite()
        for trial in winners[max(leader - 2, 0) : leader + 1]:
            start = Orders(poles := len(trial.lattice.angles), poles, trial.delay)
            self._note(start, self._search.refined(trial.lattice, trial.delay))
            if self.entries[start].bic < self.entries[self.best].bic + HOPELESS:
                descend(self._bic, self._around, start)

    @property
    def best(self) -> Orders:
        """Those with the lowest BIC."""
        return min(self.entries, key=lambda each: self.entries[each].bic)

    @property
    def trial(self) -> Trial | None:
        """The best plant."""
        return self._trials.get(
            min(self._trials, key=lambda each: self.entries[each].bic, default=self.best)
        )

    def output(self) -> Floats:
        """What the best makes of the input."""
        if self.best.poles:
            return self._search.output(self._trials[self.best])
        return self._finite_output(self._search)

    def _finite_output(self, search: PoleSearch) -> Floats:
        _, taps, delay = self.best
        response = self._toeplitz(taps).solve(search.correlation[delay : delay + taps])
        return np.convolve(search.delayed(delay), response)[: search.rows]

    def _note(self, orders: Orders, trial: Trial) -> None:
        self._trials[orders] = trial
        self.entries[orders] = Entry(
            orders.size * self._price - 2 * trial.gain, trial.lattice.poles
        )

    def _bic(self, orders: Orders, near: Orders) -> float:
        if orders not in self._trials:
            lattice = Lattice(self._trials[near].lattice.angles, orders.taps)
            self._note(orders, self._search.refined(lattice, orders.delay))
        return self.entries[orders].bic

    def _around(self, orders: Orders) -> Iterator[Orders]:
        return orders.neighbours(quickest(self.entries[orders].poles), self._delays)

    def _grown(self, winners: list[Trial]) -> list[Array]:
        """Poles for the next order: the last winner's and a real one, or a ringing pair more."""
        seeds = []
        for scale in (1.5, 3 * winners[-1].lattice.time_constant) if winners else ():
            seeds.append(np.append(winners[-1].lattice.poles, spaced_poles(1, scale)))
        for pole in self._search.resonances(winners[-2]) if winners[1:] else ():
            seeds.append(np.append(winners[-2].lattice.poles, [pole, pole.conjugate()]))
        return seeds

    def _toeplitz(self, taps: int) -> Cholesky:
        lags = np.arange(taps)
        return factor(self._search.autocorrelation[np.abs(lags - lags[:, None])])

    def _finite(self) -> dict[Orders, Entry]:
        """Every length from every delay has the same Gram matrix, bar the record's ends."""
        search, delays = self._search, self._delays
        longest = min(max(search.rows // ROWS_PER_TAP, 1), MOST_TAPS)
        peak = delays[int(np.abs(search.correlation[delays.start : delays.stop]).argmax())]
        starts = np.arange(
            max(peak - MOST_EARLIER, delays.start), min(peak + MOST_EARLIER // 8, delays.stop)
        )
        white = self._toeplitz(longest).whiten(
            search.correlation[starts[:, None] + np.arange(longest)]
        )
        bics = self._price * np.arange(1, longest + 1) - 2 * search.gain((white**2).cumsum(1))
        lowest = np.argpartition(bics.ravel(), min(12, bics.size - 1))[:12]
        return {
            Orders(0, int(last) + 1, int(starts[first])): Entry(
                float(bics[first, last]), np.empty(0)
            )
            for first, last in zip(*np.unravel_index(lowest, bics.shape), strict=True)
        }
