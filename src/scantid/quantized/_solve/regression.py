"""Least squares of a pilot's targets on one input through a plant, whose poles it moves.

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


class Trial(NamedTuple):
    """A fitted plant. `gain` is how far it raises a normal log-likelihood."""

    lattice: Lattice
    delay: int
    gain: float
    factors: Floats  # on the states of the input and of a pulse


class Regression:
    """That of some `targets` on `u`, from the row `first` on or from a plant's delay if later."""

    def __init__(self, u: Floats, targets: Floats, first: int = 0) -> None:
        self.u, self.targets, self.rows, self._first = u, targets, len(u), first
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
        return np.fft.rfft(self.targets - self.output(beside), self._length) * self.spectrum.conj()

    @cached_property
    def _cross(self) -> Array:
        return np.fft.rfft(self.targets, self._length) * self.spectrum.conj()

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
            trial, poles, _ = self._step(lattice, delay, None)
            trials.append(trial)
            lattice = self._lattice(poles, lattice.taps)
        return max(trials, key=lambda each: each.gain)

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
        u = self.u[first - delay : self.rows - delay]
        gram = lattice.regression(u, self.targets[first:], factors)
        gram = gram[:-1, :-1] - gram[-1, :-1, None] * (gram[-1, :-1] / max(gram[-1, -1], 1))
        half = factor(gram[:-1, :-1]).whitener()
        white = gram[-1, :-1] @ half
        gain, hope = self.gain((white**2).cumsum()[[-n - 1, -1]] / (gram[-1, -1] + 1e-200)).tolist()
        poles = eigenvalues(lattice.transition + lattice.entry[:, None] * (half[-n:] @ white))
        return Trial(lattice, delay, gain, half[:-n, :-n] @ white[:-n]), poles, hope - gain
