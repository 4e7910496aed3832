"""Poles to start from, by least squares on the readings of a pilot record.

For a normal input, a reading is on average proportional to the output (Bussgang), so least squares
sees the plant's shape. The iteration of Steiglitz and McBride moves the poles from several starts.

K. Steiglitz and L. McBride, "A technique for the identification of linear systems", IEEE
Transactions on Automatic Control 10(4), 1965.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._linalg import eigenvalues, factor
from scantid._terms.lattice import Lattice, angles_of

FIRST_ROUNDS, LEADERS, ROUNDS = 4, 2, 10
SETTLED, RIVAL = 1.0, 12.0  # of log-likelihood: no progress, and a gap that the readings may close
DISTINCT = 0.15  # in angle
TALL = 11.0  # a peak of the coherence over its median, which chance seldom gives
OF_INPUT = "_spectrum", "autocorrelation"
SCALE_RATIO = 5.0  # between the time constants of starts


class Trial(NamedTuple):
    """A plant fitted to a pilot. `gain` is how far it raises a normal log-likelihood."""

    lattice: Lattice
    delay: int
    gain: float
    factors: Floats  # on the states of the input and of a pulse


class PoleSearch:
    """Least squares of some `targets` on one input `u`, with any of some `delays`."""

    def __init__(self, u: Floats, targets: Floats, delays: range = range(1)) -> None:
        self.u, self.targets, self.rows, self._delays = u, targets, len(u), delays
        self._energy = float(targets @ targets) + 1e-200
        self._length = 1 << (self.rows + (delays[-1] and self.rows // 2) - 1).bit_length()

    def gain(self, explained: Any) -> Any:
        """How far a normal log-likelihood rises, if so much of the targets' energy is explained."""
        return -self.rows / 2 * np.log(np.maximum(1 - explained / self._energy, 1e-9))

    @cached_property
    def _spectrum(self) -> Array:
        return np.fft.rfft(self.u, self._length)

    @cached_property
    def _cross(self) -> Array:
        return np.fft.rfft(self.targets, self._length) * self._spectrum.conj()

    @cached_property
    def correlation(self) -> Floats:
        """The sums of the targets times the input, at each lag from 0."""
        return np.fft.irfft(self._cross, self._length)[: self.rows]

    @cached_property
    def autocorrelation(self) -> Floats:
        """Those of the input times itself."""
        return np.fft.irfft(np.abs(self._spectrum) ** 2, self._length)[: self.rows]

    def straightened_by(self, output: Floats) -> "PoleSearch":
        """The search without the sensor's distortion, which is coloured and so attracts poles.

        The distortion is how the targets' mean at each level of a fitted output differs from it.
        """
        if not (spread := output.std()):
            return self
        levels = np.rint((output - output.mean()) * (3 / spread)).clip(-9, 9).astype(np.intp) + 9
        (seen,) = (counts := np.bincount(levels)).nonzero()
        knots, means = (
            np.bincount(levels, each)[seen] / counts[seen] for each in (output, self.targets)
        )
        straight = self.targets + output - np.interp(output, knots, means)
        other = PoleSearch(self.u, straight - straight.mean(), self._delays)
        vars(other).update({name: value for name, value in vars(self).items() if name in OF_INPUT})
        return other

    def rough_output(self, poles: int, taps: int) -> Floats:
        """That of a quick fit."""
        starts = (Lattice(angles_for(each), taps) for each in self._starts(poles, few=True))
        return self.output(
            max((self.relocated(each, 0, 2) for each in starts), key=lambda each: each.gain)
        )

    def trials(self, poles: int, taps: int, seeds: Sequence[Array] = ()) -> list[Trial]:
        """The ends of the iteration from the starts that lead after a few rounds, the best first.

        A resonance that the best leaves unexplained then takes the place of its fastest poles.
        """
        starts = [
            Lattice(angles_for(each), taps) for each in [*seeds, *self._starts(poles, bool(seeds))]
        ]
        first = [self.relocated(each, self._delay_for(each)) for each in starts]
        leaders = distinct(first, math.inf)[:LEADERS]
        found = distinct(
            [self.refined(each.lattice, self._delay_for(each.lattice)) for each in leaders]
        )
        for pole in self.resonances(found[0]) if poles > 2 else ():
            ringing = np.append(
                resized(found[0].lattice.poles, poles - 2), [pole, pole.conjugate()]
            )
            found.append(
                self.refined(
                    self.relocated(Lattice(angles_for(ringing), taps), found[0].delay).lattice,
                    found[0].delay,
                )
            )
        return distinct(found)

    def _starts(self, count: int, few: bool) -> Iterator[Array]:
        """Real poles about each time scale, and ringing ones where the input and output cohere."""
        for scale in SCALE_RATIO ** np.arange(
            few, max(math.log(self.rows / 20, SCALE_RATIO), 2), 1 + few
        ):
            yield spaced_poles(count, scale)
        for pole in self.resonances() if count > 1 else ():
            yield np.array([pole, pole.conjugate(), *spaced_poles(count - 2, 10)])

    def resonances(self, beside: Trial | None = None) -> list[complex]:
        """A pole for a clear peak of the coherence, at a fine and at a coarse resolution."""
        cross, power, found = self._cross, np.abs(self._spectrum) ** 2, []
        if beside:
            cross = cross - np.fft.rfft(self.output(beside), self._length) * self._spectrum.conj()
        delay = beside.delay if beside else self._delay_for(Lattice(np.zeros(1), 1))
        if delay:
            cross = cross * np.exp(2j * np.pi * delay / self._length * np.arange(len(cross)))
        for count in (256, 32):
            width = max(len(cross) // count, 1)
            edges = np.arange(0, len(cross), width)
            heights = np.abs(np.add.reduceat(cross, edges)) ** 2 / (
                np.add.reduceat(power, edges) + 1e-200
            )
            turn = min((int(heights.argmax()) + 0.5) * width / len(cross), 0.99) * math.pi
            if not beside or heights.max() > TALL * np.median(heights):
                found.append(np.exp(complex(-2 / count, turn)))
        return found

    def _delay_for(self, lattice: Lattice) -> int:
        """The best at these poles. The states' correlations are the input's, filtered backwards."""
        if len(delays := self._delays) == 1:
            return delays[0]
        m, stop = lattice.taps, min(delays.stop + lattice.memory, self.rows)
        sums = lattice.states(self.correlation[:stop][::-1].copy(), m)[:, ::-1][
            :, delays.start : delays.stop
        ]
        states = lattice.states(self.u[: max(self.rows // 4, 4096)], m)
        white = factor(states @ states.T).whitener().T @ sums
        return delays[int((white**2).sum(0).argmax())]

    def relocated(self, lattice: Lattice, delay: int, rounds: int = FIRST_ROUNDS) -> Trial:
        """The best plant in some rounds of Steiglitz and McBride, which move far but are biased."""
        trials, u = [], self.delayed(delay)
        for _ in range(rounds):
            gain, factors, following, _ = self._regressed(lattice, u, None)
            trials.append(Trial(lattice, delay, gain, factors))
            lattice = following
        return max(trials, key=lambda each: each.gain)

    def refined(self, lattice: Lattice, delay: int) -> Trial:
        """The plant that Gauss and Newton's steps reach."""
        u = self.delayed(delay)
        best = Trial(lattice, delay, -math.inf, self._regressed(lattice, u, None)[1])
        for _ in range(ROUNDS):
            gain, factors, following, promise = self._regressed(lattice, u, best.factors)
            if gain < best.gain:
                following = Lattice(
                    best.lattice.angles + (lattice.angles - best.lattice.angles) / 3, lattice.taps
                )
            else:
                best, rise = Trial(lattice, delay, gain, factors), gain - best.gain
                if min(promise, 2 * rise) < SETTLED:
                    break
            lattice = following
        return best

    def delayed(self, delay: int) -> Floats:
        """The input, so much later."""
        return np.concatenate([np.zeros(delay), self.u])[: self.rows] if delay else self.u

    def output(self, trial: Trial) -> Floats:
        """What it makes of the input."""
        taps = trial.lattice.taps
        return trial.factors[:taps] @ trial.lattice.states(self.delayed(trial.delay), taps)

    def _regressed(
        self, lattice: Lattice, u: Floats, factors: Floats | None
    ) -> tuple[float, Floats, Lattice, float]:
        """The gain and the factors at these poles; the poles of one step on, and what that promises.

        The step regresses the targets on the states of the input, of a pulse and of the past output.
        """
        gram, n = lattice.regression(u, self.targets, factors), len(lattice.angles)
        gram = gram[:-1, :-1] - gram[-1, :-1, None] * (gram[-1, :-1] / self.rows)
        model = factor(gram[:-1, :-1])
        white, half = model.whiten(gram[-1, :-1]), model.whitener()
        gain, hope = (float(self.gain(each @ each)) for each in (white[:-n], white))
        poles = eigenvalues(lattice.transition + lattice.entry[:, None] * (half[-n:] @ white))
        return (
            gain,
            half[:-n, :-n] @ white[:-n],
            Lattice(angles_for(poles), lattice.taps),
            hope - gain,
        )


def distinct(trials: list[Trial], within: float = RIVAL) -> list[Trial]:
    """The best, and then those nearly as good that have other poles."""
    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda each: -each.gain):
        gaps = (np.abs(trial.lattice.angles - each.lattice.angles).max() for each in kept)
        if not kept or (trial.gain > kept[0].gain - within and all(gap > DISTINCT for gap in gaps)):
            kept.append(trial)
    return kept


def spaced_poles(count: int, scale: float) -> Floats:
    """Real poles whose time constants fall from `scale` by a factor of up to 3 apiece."""
    return (
        np.exp(-np.geomspace(1, min(3 ** (count - 1), 10 * scale), count) / scale)
        if count
        else np.empty(0)
    )


def resized(poles: Array, count: int) -> Array:
    """The slowest of some poles, or all and some faster ones."""
    poles = poles[np.argsort(-np.abs(poles), kind="stable")][:count]
    if abs(poles.sum().imag) > 1e-12:  # half of a pair
        poles = np.append(poles[:-1], abs(poles[-1]))
    return np.append(poles, spaced_poles(count - len(poles), max(quickest(poles) / 4, 1)))


def quickest(poles: Array) -> int:
    """About the samples that the fastest of some poles takes to move."""
    return int(1 + 1 / np.abs(1 - poles).max()) if len(poles) else 1


def angles_for(poles: Array, damping: float = 1e-8) -> Floats:
    """Those of some poles, mirrored into the unit circle and with at least some `damping`.

    They are drawn further in until a polynomial can hold them.
    """
    sizes, margin = np.abs(poles) + 1e-300, 1e-12
    inside = (poles * (np.minimum(np.minimum(sizes, 1 / sizes), 1 - damping) / sizes)).tolist()
    while True:
        a = [1.0]
        for pole in inside:
            a = [
                ours - pole * (1 - margin) * last
                for ours, last in zip([*a, 0], [0, *a], strict=True)
            ]
        if (angles := angles_of(np.real(a))) is not None:
            return angles
        margin = min(4 * margin, 1)


def at_pace(poles: Array, step: float) -> Array:
    """The poles at `step` times as many samples. One on the negative axis has no such form."""
    poles = np.where((poles.imag == 0) & (poles.real <= 0) & (step != 1), 1e-3, poles)
    return np.asarray(poles.astype(complex) ** (1 / step))
