"""The orders that least squares on a pilot record finds likely for one input."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._linalg import factor
from scantid._terms.lattice import Lattice
from scantid._terms.poles import angles_for, fewer, quickest, spaced_poles, with_pair
from scantid.quantized._selection.orders import Orders, descend
from scantid.quantized._solve.poles import resonances, trials
from scantid.quantized._solve.regression import Regression, Trial
from scantid.quantized._solve.straighten import straightened

MOST_TAPS, MOST_EARLIER = 512, 256  # of a finite response, and of its lags before its peak
FINITE_ENTRIES, ROWS_PER_TAP = 12, 8
SPARE_ORDERS = 2  # tried past the best, since a resonance takes two
HOPELESS = 150.0  # a lag in BIC that other zeros and delays seldom make up


class Entry(NamedTuple):
    """Some orders' BIC, less that of no response at all; and any poles."""

    bic: float
    poles: Array


class Shortlist:
    """Every `Entry` that the search met, by its orders; and the best `trial` with poles."""

    def __init__(
        self, u: Floats, targets: Floats, trust: Floats, delays: range, most_poles: int
    ) -> None:
        self.raw = self._fitter = Regression(u, targets)
        self._delays, self._price, self._trials = (
            delays,
            math.log(max(trust.sum(), 8)),
            dict[Orders, Trial](),
        )
        for trial in self._by_order(min(most_poles, int(trust.sum()) // (4 * ROWS_PER_TAP)), trust):
            start = Orders(poles := len(trial.lattice.angles), poles, trial.delay)
            self._trials.setdefault(
                start, self._fitter.refined(self._fitter.at(trial.lattice, trial.delay))
            )
            if (
                self._bic(start, start)
                < min(self._bic(each, each) for each in self._trials) + HOPELESS
            ):
                descend(self._bic, self._around, start)
        plants = {
            orders: Entry(self._bic(orders, orders), each.lattice.poles)
            for orders, each in self._trials.items()
        }
        self.entries = dict(sorted((plants | self._finite()).items(), key=lambda each: each[1].bic))
        self.best = next(iter(self.entries))
        self.trial = next(
            (self.raw.at(*self._trials[each][:2]) for each in self.entries if each.poles), None
        )

    def output(self, u: Floats) -> Floats:
        """What the best makes of an input."""
        raw, (poles, taps, delay) = self.raw, self.best
        if poles and self.trial:
            return Regression(u, raw.targets).output(self.trial)
        response = factor(_toeplitz(raw, taps)).solve(raw.correlation[delay : delay + taps])
        return np.convolve(np.pad(u, (delay, 0)), response)[: raw.rows]

    def _by_order(self, most: int, trust: Floats) -> list[Trial]:
        """Raise the order while that pays. Returns the best's plant, the next, and all lower."""
        winners, leader = list[Trial](), 0
        for poles in range(1, most + 1):
            winners.append(
                new := trials(self._fitter, poles, poles, self._delays, self._grown(winners))[0]
            )
            if not leader or new.gain > winners[leader - 1].gain + (poles - leader) * self._price:
                self._fitter, leader = straightened(self.raw, self._on_raw(new), trust), poles
                winners[-1] = self._fitter.refined(self._fitter.at(new.lattice, new.delay))
            elif poles >= leader + SPARE_ORDERS:
                break
        return winners[leader - 1 : leader + 1] + winners[: max(leader - 1, 0)][::-1]

    def _on_raw(self, trial: Trial) -> Trial:
        """With the initial state that suits the raw targets' rows."""
        states = self.raw.at(trial.lattice, trial.delay).factors[trial.lattice.taps :]
        return trial._replace(factors=np.append(trial.factors[: trial.lattice.taps], states))

    def _grown(self, winners: list[Trial]) -> list[Array]:
        """Poles for the next order: the last winner's and a real one, or a ringing pair more."""
        seeds = []
        for scale in (1.5, 3 * winners[-1].lattice.time_constant) if winners else ():
            seeds.append(np.append(winners[-1].lattice.poles, spaced_poles(1, scale)))
        if winners[1:]:
            pairs = resonances(self._fitter, winners[-2].delay, self._fitter.at(*winners[-2][:2]))
            seeds += [with_pair(winners[-2].lattice.poles, pole) for pole in pairs]
        return seeds

    def _bic(self, orders: Orders, near: Orders) -> float:
        if orders not in self._trials:
            lattice = self._trials[near].lattice
            options = [lattice.angles]
            if orders.poles < near.poles:
                options = [
                    angles_for(each) for each in fewer(lattice.poles, near.poles - orders.poles)
                ]
            fits = (self._fitter.at(Lattice(each, orders.taps), orders.delay) for each in options)
            self._trials[orders] = self._fitter.refined(max(fits, key=lambda each: each.gain))
        return orders.size * self._price - 2 * self._trials[orders].gain

    def _around(self, orders: Orders) -> Iterator[Orders]:
        lattice = self._trials[orders].lattice
        yield from orders.simpler()
        yield from orders.neighbours(quickest(lattice.poles), self._delays)
        if orders.taps > 1:  # zeros may stand in for a delay
            weights = np.asarray(
                np.linalg.solve(lattice.mixing.T, self._trials[orders].factors[: orders.taps])
            )
            numerator = lattice.coefficients(weights)[: orders.taps]
            centroid = numerator @ np.arange(orders.taps) / (numerator.sum() or 1)
            if (delay := orders.delay + round(float(centroid))) in self._delays:
                yield Orders(orders.poles, 1, delay)

    def _finite(self) -> dict[Orders, Entry]:
        """Every length from every delay has the same Gram matrix, bar the record's ends."""
        fitter, first, stop = self._fitter, self._delays.start, self._delays.stop
        longest = min(max(int(math.exp(self._price)) // ROWS_PER_TAP, 1), MOST_TAPS)
        peak = first + int(np.abs(fitter.correlation[first:stop]).argmax())
        starts = np.arange(max(peak - MOST_EARLIER, first), min(peak + MOST_EARLIER // 8, stop))
        sums = fitter.correlation.take(starts[:, None] + np.arange(longest), mode="clip")
        explained = (factor(_toeplitz(fitter, longest)).whiten(sums) ** 2).cumsum(1)
        gains = fitter.gain(explained / (fitter.targets @ fitter.targets + 1e-200))
        bics = self._price * np.arange(1, longest + 1) - 2 * gains
        lowest = np.argpartition(bics.ravel(), min(FINITE_ENTRIES, bics.size - 1))[:FINITE_ENTRIES]
        return {
            Orders(0, int(last) + 1, int(starts[row])): Entry(float(bics[row, last]), np.empty(0))
            for row, last in zip(*np.unravel_index(lowest, bics.shape), strict=True)
        }


def _toeplitz(fitter: Regression, taps: int) -> Floats:
    lags = np.arange(taps)
    return np.asarray(np.fft.irfft(np.abs(fitter.spectrum) ** 2)[np.abs(lags - lags[:, None])])
