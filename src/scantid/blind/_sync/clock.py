"""The symbol clock, from the tone at which the two band edges beat (Godard)."""

import numpy as np

from scantid._arrays import Array, Floats
from scantid.blind._sync.passes import KNOT
from scantid.blind._sync.smoothing import moving_mean
from scantid.blind._sync.tones import follow

FRAME = 64  # symbols
SURE = 5.5  # standard errors of a tone that counts as there
MOST_TILT = 0.22  # turns a symbol
UPPER = slice(FRAME // 4, 3 * FRAME // 4 + 1)  # bins of a frame, round half the symbol rate
LOWER = slice(UPPER.start + FRAME, UPPER.stop + FRAME)
TAPER = (
    np.sin(np.pi / 2 * np.minimum((FRAME - np.abs(np.arange(2 * FRAME) + 0.5 - FRAME)) / 24, 1))
    ** 2
)


class Clock:
    """That of samples at about two a symbol, from their edges' products under some `weights`.

    Without weights, it learns them. `offsets` is each frame's delay in symbols, and `coherence`
    tells where there is a tone.
    """

    def __init__(self, samples: Array, weights: Floats | None) -> None:
        from scipy import fft

        frames = samples[: len(samples) // (2 * FRAME) * 2 * FRAME].reshape(-1, 2 * FRAME)
        spectra = fft.fft(frames * TAPER.astype(np.float32), overwrite_x=True)
        products = spectra[:, UPPER] * spectra[:, LOWER].conj()
        powers = np.vecdot(frames, frames).real[:, None] + np.float32(1e-30)
        # Neither a quiet gap nor loud hiss counts much. A signal that has locked has a power of 1.
        usual = powers.mean() if weights is None else 2 * FRAME * 1.2
        powers = usual * np.maximum(powers / usual, 1) ** (1 if weights is None else 2)
        self.weights = (
            _learnt(spectra / np.sqrt(powers), products / powers) if weights is None else weights
        )
        self._tone = products @ self.weights.astype(np.complex64) / powers[:, 0]
        phase, self.coherence = follow(self._tone)
        self.offsets, self._spectra, self._powers = -phase, spectra, powers

    def centre(self) -> float:
        """How far the middle of the two edges lies from the carrier, in turns a symbol."""
        spectra = self._spectra / np.sqrt(self._powers)
        products, levels = (
            spectra[:, :FRAME] * spectra[:, FRAME:].conj(),
            np.vecdot(spectra.T, spectra.T).real,
        )
        beats = np.abs(np.exp(2j * np.pi * self.offsets) @ products) ** 2
        beats -= np.vecdot(products.T, products.T).real
        # Echoes tilt the beats, but hardly their coherence. That may be flat, with wide pulses.
        rough, fine = _middle(beats), _middle(beats / (levels[:FRAME] * levels[FRAME:] + 1e-30))
        return fine if abs(fine - rough) < MOST_TILT else rough

    def may_slip(self) -> Array:
        """Whether the tone runs against the course that was found for it, in each frame."""
        rest = self._tone * np.exp(2j * np.pi * self.offsets)
        usual = max(float(rest.real.mean()), 1e-30)
        reach = min(int(SURE**2 * float(np.mean(rest.imag**2)) / usual**2 / 2 + 0.25), len(rest))
        return moving_mean(rest.real, reach) < 0.1 * usual

    def times(self, count: float) -> Floats:
        """The time of every knot of the symbols within a `count` of nominal ones, in those."""
        middles, offsets = FRAME * (np.arange(len(self.offsets)) + 0.5), self.offsets
        few, far = min(len(offsets) - 1, 4), 4.0 * FRAME
        slopes = np.array([offsets[0] - offsets[few], offsets[-1] - offsets[-1 - few]]) / (
            few * FRAME or 1
        )
        middles = np.concatenate([[middles[0] - far], middles, [middles[-1] + far]])
        offsets = np.concatenate(
            [offsets[:1] + far * slopes[0], offsets, offsets[-1:] + far * slopes[1]]
        )
        numbers = np.maximum.accumulate(middles - offsets)
        first, last = np.interp([0, count], middles, numbers)
        return np.asarray(
            np.interp(np.arange(np.ceil(first), last + KNOT, KNOT // 2), numbers, middles)
        )


def _middle(profile: Floats) -> float:
    """That of its peak, in turns from the middle bin."""
    weights = np.maximum(profile - 0.2 * profile.max(), 0)
    return float(np.angle(-weights @ np.exp(2j * np.pi * np.arange(FRAME) / FRAME))) / (2 * np.pi)


def _learnt(spectra: Array, products: Array) -> Floats:
    """Each product's coherent part over its noise."""
    levels = (np.abs(spectra) ** 2).mean(axis=0).astype(float)
    levels += 1e-3 * levels.mean() + 1e-30
    both = levels[UPPER] * levels[LOWER]
    phase = follow(products @ (np.hanning(len(both)) / np.sqrt(both)))[0]
    beats = np.abs(moving_mean(np.exp(-2j * np.pi * phase) @ products / len(phase), 1))
    weights = beats / np.maximum(both - beats**2, 0.1 * both)
    return np.asarray(weights / (weights.max() or 1))
