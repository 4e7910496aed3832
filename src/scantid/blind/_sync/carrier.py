"""The carrier of a filter's outputs: its frequency by a spectrogram, then its phase on a grid."""

import functools
import math

import numpy as np

from scantid._arrays import Array, Floats, frozen
from scantid._kernels import sync as kernel
from scantid.blind._sync.alphabet import Alphabet
from scantid.blind._sync.passes import BLOCK, parts_of, phasors
from scantid.blind._sync.smoothing import smooth

FRAME_SNR = 30  # of the line, in each frame of the spectrogram
RIDGE_COSTS = np.array([0, 1, 3, 5.5, 8, 10, 12, 14, 16], np.float32)  # of a move by so many bins
SPREADS = 0.4, 0.8, 1.6, 3.2  # of the phase's step from block to block, in states
MOST_TRIED = 256  # blocks that choose among those


class Carrier:
    """`phases` in turns at the edges of the blocks, and `frequencies` within them in turns a symbol.

    Without a `spread`, it takes the likeliest.
    """

    def __init__(self, outputs: Array, alphabet: Alphabet, spread: float | None) -> None:
        rings, angles = np.empty(len(outputs), np.int32), np.empty(len(outputs), np.float32)
        kernel.polar(
            parts_of(outputs), alphabet.per_radius, len(alphabet.table) - 1, _arcs(), rings, angles
        )
        harmonic, weights, snr = alphabet.line
        self.frequencies = _ridge(weights.take(rings) * phasors(harmonic * angles), snr) / harmonic
        rough = BLOCK * np.append(0, self.frequencies.cumsum())

        per_turn = alphabet.states * alphabet.turns
        scores = np.empty((len(self.frequencies), alphabet.states), np.float32)
        kernel.phase_scores(rings, angles, rough, alphabet.table, per_turn, scores)
        self.spread = _likeliest(scores) if spread is None else spread
        costs = np.arange(math.ceil(3 * self.spread) + 1) ** 2 / (2 * self.spread**2)
        self.phases = rough + at_edges(_path(scores, costs) / per_turn)


def at_edges(middles: Floats) -> Floats:
    """A course at the edges of blocks, from its values at their middles."""
    edges = np.empty(len(middles) + 1)
    edges[1:-1], edges[0], edges[-1] = (middles[1:] + middles[:-1]) / 2, middles[0], middles[-1]
    return edges


def _ridge(tone: Array, snr: float) -> Floats:
    """The frequency of a noisy tone in each block."""
    from scipy import fft

    length = 1 << min(max(round(math.log2(FRAME_SNR / snr)), 5), 10, len(tone).bit_length() - 1)
    frames = tone[: len(tone) // length * length].reshape(-1, length)
    powers = np.abs(fft.fft(frames, 2 * length))
    powers *= powers / (np.vecdot(frames, frames).real[:, None] + np.float32(1e-30))
    path = _path(powers.copy(), RIDGE_COSTS)
    near = (path.astype(np.intp)[:, None] + (-1, 0, 1)) % (2 * length)
    below, top, above = np.sqrt(np.take_along_axis(powers, near, axis=1)).T
    path += ((above - below) / np.maximum(4 * top - 2 * (above + below), 1e-9)).clip(-0.5, 0.5)
    path = smooth(path) / (2 * length)
    middles = BLOCK * (np.arange(len(tone) // BLOCK) + 0.5) / length - 0.5
    return np.interp(middles, np.arange(len(path)), path - round(float(np.median(path))))


def _path(scores: Array, costs: Array) -> Floats:
    path = np.empty(len(scores))
    kernel.ring_path(scores, costs.astype(np.float32), path)
    return path


def _likeliest(scores: Array) -> float:
    middle = scores[max(len(scores) - MOST_TRIED, 0) // 2 :][:MOST_TRIED]
    chances = np.exp(middle - middle.max(axis=1, keepdims=True)).astype(float)

    def likelihood(spread: float) -> float:
        moves = np.exp(-(np.arange(math.ceil(3 * spread) + 1) ** 2) / (2 * spread**2))
        return kernel.ring_likelihood(chances, moves / (2 * moves.sum() - 1))

    return max(SPREADS, key=likelihood)


@functools.cache
def _arcs() -> Array:
    way = (np.arange(8192) + 0.5) / 2048 - 2
    x = 1 - np.abs(way)
    return frozen((np.arctan2(np.sign(way) * (1 - np.abs(x)), x) / (2 * np.pi)).astype(np.float32))
