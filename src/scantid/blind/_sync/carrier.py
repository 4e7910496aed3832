"""The carrier of a filter's outputs: its frequency by a spectrogram, then its phase on a grid."""

import functools
import math

import numpy as np

from scantid._arrays import Array, frozen
from scantid._kernels import sync as kernel
from scantid.blind._sync.alphabet import Alphabet
from scantid.blind._sync.passes import BLOCK, parts_of, phasors
from scantid.blind._sync.smoothing import at_edges, moving_mean
from scantid.blind._sync.tones import best_path, ridge

FRAME_SNR = 30  # of the line, in each frame of the spectrogram
JUMP, PER_STATE = 4.0, 0.7  # the cost of a sudden step, as when the frequency jumps
SPREADS = 0.4, 0.8, 1.6, 2.5, 4.0, 6.0  # of the phase's step from block to block, in states
STIFFNESS = 24  # blocks to either side: a frequency that turned faster could hide a slip
LEAP = 64.0  # the nats by which no leap at all beats a whole turn of the ring
MOST_TRIED = 256  # blocks that choose among those


class Carrier:
    """`phases` in turns at the blocks' edges, and `frequencies` within them in turns a symbol.

    `margins` are the nats by which each block's phase beats a slip. Without a `spread`, it takes
    the likeliest.
    """

    def __init__(self, outputs: Array, alphabet: Alphabet, spread: float | None) -> None:
        rings, angles = np.empty(len(outputs), np.int32), np.empty(len(outputs), np.float32)
        kernel.polar(
            parts_of(outputs), alphabet.per_radius, len(alphabet.table) - 1, _arcs(), rings, angles
        )
        harmonic, weights, snr = alphabet.line
        length = 1 << min(
            max(round(math.log2(FRAME_SNR / snr)), 5), 10, len(outputs).bit_length() - 1
        )
        middles = BLOCK * (np.arange(len(outputs) // BLOCK) + 0.5)
        line = ridge(weights.take(rings) * phasors(harmonic * angles), length, middles)
        self.frequencies = moving_mean(line, STIFFNESS) / harmonic
        rough = BLOCK * np.append(0, self.frequencies.cumsum())

        per_turn = alphabet.states * alphabet.turns
        scores = np.empty((len(self.frequencies), alphabet.states), np.float32)
        kernel.phase_scores(rings, angles, rough, alphabet.table, per_turn, scores)
        self.spread = _likeliest(scores) if spread is None else spread
        moves = np.arange(max(math.ceil(3 * self.spread), 8) + 1)
        costs = np.minimum(moves**2 / (2 * self.spread**2), JUMP + PER_STATE * moves)
        forward, self.margins = scores.copy(), np.empty(len(scores))
        path = best_path(forward, costs)
        backward = scores[::-1].copy()
        kernel.slip_margins(forward, backward, scores, costs.astype(np.float32), path, self.margins)
        # A leap of nearly half the ring may as well have gone the other way round.
        leaps = np.abs(path[2:] - path[:-2]) / alphabet.states
        np.minimum(self.margins[1:-1], LEAP * (1 - 2 * leaps), out=self.margins[1:-1])
        self.phases = rough + at_edges(path / per_turn)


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
