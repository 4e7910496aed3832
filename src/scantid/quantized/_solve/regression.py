"""Least squares of a pilot's targets on one input through a plant, and the steps that move its poles.

For a normal input, a reading is on average proportional to the output (Bussgang), so least squares
sees the plant's shape.

K. Steiglitz and L. McBride, "A technique for the identification of linear systems", IEEE
Transactions on Automatic Control 10(4), 1965.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._linalg import eigenvalues, factor
from scantid._terms.lattice import Lattice
from scantid._terms.poles import angles_for

FAR_ROUNDS, ROUNDS = 4, 10
SETTLED = 1.0  # of log-likelihood
LEVELS = 64  # of the output, at which the sensor's curve is measured
STEEPNESSES, MIDDLES = np.geomspace(0.15, 8, 18), np.linspace(-3, 3, 61)  # that it may have
FLATTEST = 0.02  # its least slope, over its steepest
NEARBY = 64  # samples by which a delay may grow, and keep its rows


class Trial(NamedTuple):
    """A fitted plant. `gain` is how far it raises a normal log-likelihood."""

    lattice: Lattice
    delay: int
    gain: float
    factors: Floats  # on the states of the input and of a pulse


class Regression:
    """That of some `targets` on `u`, from the row `first` on or from a plant's delay if later.

    Any `weights` have a mean of 1. They come with `even` targets, which have the same fit on
    average without them.
    """

    def __init__(
        self,
        u: Floats,
        targets: Floats,
        first: int = 0,
        weights: Floats | None = None,
        even: Floats | None = None,
    ) -> None:
        self.u, self.targets, self.rows, self._first = u, targets, len(u), first
        self._weights = np.ones(len(u)) if weights is None else weights
        self._later = self._weights[::-1].cumsum()[::-1] + 1e-200
        self.plain: Regression = self if even is None else Regression(u, even, first)
        self._length = 1 << (self.rows * 3 // 2).bit_length()

    def gain(self, share: Floats | float) -> Floats:
        """How far a normal log-likelihood rises, if this share of the targets is explained."""
        return -self.rows / 2 * np.log(np.maximum(1 - share, 1e-9))

    @cached_property
    def spectrum(self) -> Array:
        """That of the input, padded with zeros."""
        return np.fft.rfft(self.u, self._length)

    def cross_spectrum(self, beside: Trial | None = None) -> Array:
        """That of the targets with the input; or of what a trial leaves of them."""
        if beside is None:
            return self._cross
        return (
            np.fft.rfft(self.plain.targets - self.output(beside), self._length)
            * self.spectrum.conj()
        )

    @cached_property
    def _cross(self) -> Array:
        return np.fft.rfft(self.plain.targets, self._length) * self.spectrum.conj()

    @cached_property
    def correlation(self) -> Floats:
        """The sums of the targets times the input, at each lag from 0."""
        return np.fft.irfft(self._cross)[: self.rows]

    def output(self, trial: Trial) -> Floats:
        """What it makes of the input and its initial state. It is 0 before its first row."""
        (lattice, delay, _, factors), found = trial, np.zeros(self.rows)
        first, m = max(self._first, delay), lattice.taps
        found[first:] = factors[:m] @ lattice.states(self.u[first - delay : self.rows - delay], m)
        pulse = np.eye(1, min(lattice.memory, self.rows - first))[0]
        found[first : first + len(pulse)] += factors[m:] @ lattice.states(
            pulse, len(lattice.angles)
        )
        return found

    def relocated(self, lattice: Lattice, delay: int, rounds: int = FAR_ROUNDS) -> Trial:
        """The best plant in some rounds of Steiglitz and McBride, which move far but are biased."""
        trials = []
        for _ in range(rounds):
            trial, poles, _ = self.plain._step(lattice, delay, None)
            trials.append(trial)
            lattice = self._lattice(poles, lattice.taps)
        best = max(trials, key=lambda each: each.gain)
        return best if self.plain is self else self.at(best.lattice, delay)

    def at(self, lattice: Lattice, delay: int) -> Trial:
        """The fit at these poles."""
        return self._step(lattice, delay, None)[0]

    def refined(self, trial: Trial) -> Trial:
        """The plant that Gauss and Newton's steps reach from a fit at fixed poles."""
        best, lattice = trial._replace(gain=-math.inf), trial.lattice
        for _ in range(ROUNDS):
            trial, poles, promise = self._step(lattice, best.delay, best.factors)
            if trial.gain < best.gain:
                lattice = Lattice((2 * best.lattice.angles + lattice.angles) / 3, lattice.taps)
                continue
            best, rise = trial, trial.gain - best.gain
            if min(promise, 3 * rise) < SETTLED:
                break
            lattice = self._lattice(poles, lattice.taps)
        return best

    def _lattice(self, poles: Array, taps: int) -> Lattice:
        return Lattice(angles_for(poles, 1 / self.rows), taps)

    def _step(
        self, lattice: Lattice, delay: int, factors: Floats | None
    ) -> tuple[Trial, Array, float]:
        """The fit at these poles; the poles one step on, and the rise that they promise.

        The step also regresses on the states of the past: that of the output which some `factors`
        make, or without them that of the targets.
        """
        first, n = max(self._first, delay), len(lattice.angles)
        u, weights = self.u[first - delay : self.rows - delay], self._weights[first:]
        gram = lattice.regression(u, self.targets[first:], weights, factors)
        gram = gram[:-1, :-1] - gram[-1, :-1, None] * (gram[-1, :-1] / self._later[first])
        half = factor(gram[:-1, :-1]).whitener()
        white = gram[-1, :-1] @ half
        gain, hope = self.gain((white**2).cumsum()[[-n - 1, -1]] / (gram[-1, -1] + 1e-200)).tolist()
        poles = eigenvalues(lattice.transition + lattice.entry[:, None] * (half[-n:] @ white))
        return Trial(lattice, delay, gain, half[:-n, :-n] @ white[:-n]), poles, hope - gain

    def straightened(self, trial: Trial) -> "Regression":
        """That of a scoring step from a fitted output, as in a generalised linear model.

        A sensor's distortion is coloured, and so would attract poles. Its curve is taken as a tanh.
        The rows suit delays near the trial's.
        """
        output, seen = self.output(trial), slice(trial.delay, None)
        if not (spread := output[seen].std()):
            return self
        standard = (output - output[seen].mean()) / spread
        steepness, middle = _best_tanh(standard[seen], self.targets[seen])
        curve = np.tanh(steepness * (standard - middle))
        base, height = _line(curve[seen], self.targets[seen])
        if not height > 0:
            return self
        residuals, rises = self.targets - base - height * curve, np.maximum(1 - curve**2, FLATTEST)
        residuals[: trial.delay] = 0
        floor, excess = _line(rises[seen], residuals[seen] ** 2)
        variance = residuals @ residuals / self.rows + 1e-200
        weights = rises**2 / np.maximum(floor + excess * rises, variance / 5)
        weights /= weights.mean()
        steps = residuals / rises * (spread / steepness / height)
        even, first = (
            output + weights * steps,
            trial.delay + min(trial.delay, NEARBY, self.rows // 8),
        )
        other = Regression(self.u, output + steps, first, weights, even - even.mean())
        other.spectrum = self.spectrum
        return other


def _line(x: Floats, y: Floats) -> tuple[float, float]:
    """The intercept and the slope of least squares."""
    mean, centred = x.mean(), x - x.mean()
    slope = centred @ y / (centred @ centred + 1e-200)
    return float(y.mean() - slope * mean), float(slope)


def _best_tanh(x: Floats, y: Floats) -> tuple[float, float]:
    """The steepness and the middle that fit best, for an x of unit variance."""
    bins = np.rint(x * (LEVELS / 8) + LEVELS / 2).clip(0, LEVELS).astype(np.intp)
    counts = np.bincount(bins)
    levels, sums = np.bincount(bins, x) / np.maximum(counts, 1), np.bincount(bins, y - y.mean())
    curves = np.tanh(STEEPNESSES[:, None, None] * (levels - MIDDLES[:, None]))
    energies = curves**2 @ counts - (curves @ counts) ** 2 / len(x)
    row, column = divmod(int(((curves @ sums) ** 2 / (energies + 1e-6)).argmax()), len(MIDDLES))
    return STEEPNESSES[row], MIDDLES[column]
