"""An alphabet as a receiver meets it: at any angle, and under the most noise that it can bear."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array
from scantid.blind._equalizer.rails import Rails
from scantid.blind._equalizer.rivals import advantage
from scantid.blind._sources import Source
from scantid.blind._sync.passes import BLOCK, block_sums
from scantid.blind._sync.smoothing import moving_mean

HALF_SPACING = 2.6  # in standard deviations of that noise, which gives about 1% of errors
IMPULSE = -4.0  # the log-likelihood ratio of one symbol, so that an impulse counts for little
RINGS = 4  # in each standard deviation


class Line(NamedTuple):
    """The angle's harmonic that shows a carrier best, each ring's weight, and a symbol's SNR."""

    harmonic: int
    weights: Array
    snr: float


class Alphabet:
    """Points in the units of `Rails`. On a carrier, their mean turns with them."""

    def __init__(self, source: Source, *, on_carrier: bool) -> None:
        self.rails, self.on_carrier = (rails := Rails.of(source)), on_carrier
        self.deviation = rails.spacing / 2 / HALF_SPACING
        mean = complex(source.probabilities @ source.levels) / rails.scale
        self.shift = np.complex64(mean) if on_carrier and abs(mean) > 1e-3 else np.float32(0)
        self.turns = 1 if self.shift else source._turns
        self.power = rails.count + abs(complex(self.shift)) ** 2
        self.radius = (
            float(np.abs(source.levels - rails.scale * (mean - self.shift)).max()) / rails.scale
        )

    def weigh(self, outputs: Array) -> tuple[Array, Array]:
        """Each output's expected point, and its log-likelihood."""
        if not self.shift:
            return self.rails.weigh(outputs, self.deviation**2)
        means, heights = self.rails.weigh(outputs - self.shift, self.deviation**2)
        return means + self.shift, heights

    def evidence(self, outputs: Array, heights: Array) -> Array:
        """Each symbol's log-likelihood ratio against normal noise of the outputs' own power.

        A real alphabet is judged along its axis alone, since real noise would lie along one too.
        At baseband the noise has its own mean, or a baseline could make a level of silence.
        """
        if self.on_carrier and self.rails.count == 1:
            variance, across, outputs = self.deviation**2, outputs.imag, outputs.real
            heights = heights + (across * across / variance + math.log(2 * math.pi * variance)) / 2
        if not self.on_carrier:
            outputs = outputs - moving_mean(block_sums(outputs), 2).repeat(BLOCK) / BLOCK
        squares, half = np.abs(outputs) ** 2, self.rails.count / 2
        powers = moving_mean(block_sums(squares), 2)[:, None] / BLOCK
        powers = np.maximum(powers, self.rails.count * self.deviation**2)
        noise = half * (np.log(np.pi / half * powers) + squares.reshape(len(powers), -1) / powers)
        return np.asarray(np.maximum(heights + noise.ravel(), IMPULSE))

    def beats_rivals(self, outputs: Array) -> bool:
        """Whether it explains steady outputs better than hiss, a ring or a finer alphabet would."""
        outputs = outputs - self.shift
        outputs = outputs.real if self.rails.count == 1 else outputs
        misses = outputs - self.rails.weigh(outputs, (self.deviation / 2) ** 2)[0]
        variance = np.vdot(misses, misses).real / (self.rails.count * len(outputs)) + 1e-6
        return advantage(self.rails, outputs, float(variance)) > 0

    @cached_property
    def states(self) -> int:
        """The phases that are told apart, in the angle after which the alphabet repeats."""
        wanted = 2 * np.pi * self.radius / self.turns / self.deviation
        return 1 << min(max(math.ceil(math.log2(wanted)), 5), 8)

    @cached_property
    def per_radius(self) -> float:
        """The rings in a unit."""
        return min(RINGS / self.deviation, 256 / self.radius)

    @cached_property
    def table(self) -> Array:
        """The log-likelihood of each ring at each of the `states`, backwards and twice over."""
        radii = (
            np.arange((self.radius + 4 * self.deviation) * self.per_radius) + 0.5
        ) / self.per_radius
        angles = np.exp(-2j * np.pi * np.arange(self.states) / self.states / self.turns)
        heights = self.weigh(np.outer(radii, angles).ravel())[1].reshape(len(radii), -1)
        return np.tile(np.logaddexp(heights, heights.max() - 8), 2)

    @cached_property
    def line(self) -> Line:
        """The strongest spectral line that any function of the radius can make of the outputs."""
        harmonics = np.fft.rfft(np.exp(self.table[:, : self.states].astype(float)))
        masses = harmonics[:, 0].real * (np.arange(len(harmonics)) + 0.5)
        weights = harmonics[:, 1:] / harmonics[:, :1]
        snrs = masses @ np.abs(weights) ** 2 / masses.sum()
        best = int(np.argmax(snrs / np.sqrt(np.arange(1, len(snrs) + 1))))  # high ones are fragile
        return Line(
            (best + 1) * self.turns, weights[:, best].astype(np.complex64), float(snrs[best])
        )
