"""B(q) / A(q) as a normalised lattice, whose coordinates stay well conditioned for slow poles.

The poles are given by *angles*: stage j reflects by tanh(angle j), so any angles are stable. The
lattice's states are G_i(q) / A(q) times the input, and orthonormal for a white one. The numerator
is given by *weights* on mixtures of the states. The first mixture has a gain of 1 at zero frequency
and the others of 0, so the first weight is the system's gain.

A. H. Gray and J. D. Markel, "A normalized digital filter structure", IEEE Transactions on
Acoustics, Speech, and Signal Processing 23(3), 1975.
"""

import decimal
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._engine import VECTOR
from scantid._kernels.recursions import add_regression, respond, tabulate
from scantid._linalg import eigenvalues

MOST_POLES, MOST_ZEROS = 32, 63
MOST_ANGLE = 15.0  # a pole within 2e-13 of the unit circle
STEP = 1e-30  # along the imaginary axis, which gives derivatives without cancellation


class Expansion(NamedTuple):
    """In powers of 1 / q: A, each G_i, and each mixture's numerator."""

    denominator: Array
    states: Array
    mixtures: Array


class Slopes(NamedTuple):
    """What a change of each angle adds to the output, as factors on the pass's columns.

    `driven` is linear in the weights, and `ringing` in the initial state.
    """

    driven: Floats  # angle, weight, column
    ringing: Floats  # angle, state, column
    echoed: Floats  # angle, column


class Lattice:
    """That of some angles, with a numerator of `taps` coefficients."""

    def __init__(self, angles: Floats, taps: int) -> None:
        self.angles, self.taps = np.ascontiguousarray(angles), taps
        self.order = max(len(angles), taps)
        self.table = np.empty((self.order, VECTOR + self.order, VECTOR))
        tabulate(self.angles, self.table)

    @property
    def transition(self) -> Floats:
        """The matrix that moves the states of the poles on by a sample."""
        n = len(self.angles)
        return self.table[:n, VECTOR : VECTOR + n, 0]

    @property
    def entry(self) -> Floats:
        """What a unit input adds to those states."""
        return self.table[: len(self.angles), 0, 0]

    @cached_property
    def poles(self) -> Array:
        """The roots of A."""
        return eigenvalues(self.transition)

    @cached_property
    def time_constant(self) -> float:
        """That of the slowest pole, in samples."""
        return -1 / math.log(min(max(*map(abs, self.poles.tolist()), 1e-3), 1 - 1e-14))

    @property
    def memory(self) -> int:
        """The rows over which its response falls to about 1e-12, even if its poles coincide."""
        return int((25 + 2.5 * len(self.angles)) * self.time_constant) + 2 * self.order

    @cached_property
    def gains(self) -> Floats:
        """That of each state at zero frequency."""
        return _gains(self.angles, self.order)

    @cached_property
    def mixing(self) -> Floats:
        """A row of factors on the states for each weight."""
        return _mixing(self.gains[: self.taps])

    def states(self, u: Floats, count: int) -> Floats:
        """The first `count` of those that `u` drives from rest, a row for each."""
        out = np.empty((count, len(u)))
        respond(self.table, u, out)
        return out

    def regression(self, u: Floats, y: Floats, factors: Floats | None) -> Floats:
        """The Gram matrix of the states of u, of a pulse and of y one row late; of y; and of 1.

        With `factors` on the first two groups, their output takes the place of the late y.
        """
        n = len(self.angles)
        gram = np.zeros((self.taps + 2 * n + 2,) * 2)
        add_regression(self.table, self.taps, n, self.memory, u, y, factors, gram)
        gram = gram + gram.T
        gram.ravel()[:: len(gram) + 1] /= 2
        return gram

    @cached_property
    def heights(self) -> Floats:
        """Roughly the peak of each pole's state after a pulse: unit energy over its duration."""
        durations, power = np.eye(len(self.angles)), self.transition
        for _ in range(self.memory.bit_length()):
            durations, power = durations + power @ durations @ power.T, power @ power
        return np.asarray(durations.diagonal() ** -0.5)

    @cached_property
    def _stepped(self) -> Expansion:
        """A stack, with an imaginary step in each angle."""
        angles = self.angles + STEP * 1j * np.eye(len(self.angles))
        return _expansion(angles, self.taps, self.order)

    @cached_property
    def slopes(self) -> Slopes:
        """Those at these angles."""
        (denominator, states, mixtures), n, m = self._stepped, len(self.angles), self.taps
        to_states = np.linalg.inv(states[0].real) / STEP
        return Slopes(
            mixtures.imag @ to_states[:m, :m],
            states[:, :n, :n].imag @ to_states[:n, :n],
            -denominator[:, 1:].imag @ to_states[:n, :n],
        )

    def coefficients(self, weights: Floats) -> Floats:
        """Those of B, and then those of A after its leading 1."""
        denominator, _, mixtures = self._stepped
        return np.concatenate([weights @ mixtures[0].real, denominator[0, 1:].real])

    def coefficient_slopes(self, weights: Floats) -> Floats:
        """Their derivatives, a column for each weight and then for each angle."""
        (denominator, _, mixtures), m = self._stepped, self.taps
        slopes = np.zeros((m + len(self.angles),) * 2)
        slopes[:m, :m], slopes[:m, m:] = mixtures[0].real.T, (weights @ mixtures.imag).T / STEP
        slopes[m:, m:] = denominator[:, 1:].imag.T / STEP
        return slopes

    def weights(self, numerator: Floats) -> Floats:
        """Those that give these coefficients of B."""
        states = self._stepped.states[0, : self.taps, : self.taps].real
        return np.asarray(np.linalg.solve(self.mixing.T, np.linalg.solve(states.T, numerator)))


def angles_of(denominator: Floats) -> Floats | None:
    """Those of A, given with its leading 1; None unless it is stable.

    Stepping down from slow poles loses digits at every stage, so it carries many.
    """
    with decimal.localcontext(prec=30 + 6 * len(denominator)):
        a, angles = [decimal.Decimal(each) for each in denominator.tolist()], []
        while len(a) > 1:
            if not abs(k := a[-1] / a[0]) < 1:
                return None
            angles.append(math.log(float((1 + k) / (1 - k))) / 2)
            a = [ours - k * mirrored for ours, mirrored in zip(a[:-1], a[:0:-1], strict=True)]
    return np.array(angles[::-1]) if max(map(abs, angles)) < MOST_ANGLE else None


def _gains(angles: Array, order: int) -> Array:
    later = np.zeros((*angles.shape[:-1], order), angles.dtype)
    later[..., : angles.shape[-1]] = angles[..., ::-1].cumsum(-1)[..., ::-1]
    return np.exp(-later)


def _mixing(gains: Array) -> Array:
    """Helmert's orthonormal contrasts, after the mixture of least energy that has a gain of 1."""
    energies, count = (gains**2).cumsum(-1), gains.shape[-1]
    mixing = np.empty((*gains.shape, count), gains.dtype)
    mixing[..., 0, :] = gains / energies[..., -1:]
    earlier = gains[..., 1:, None] * gains[..., None, :] * np.tri(count - 1, count)
    rows = earlier - energies[..., :-1, None] * np.eye(count - 1, count, 1)
    mixing[..., 1:, :] = rows / np.sqrt(energies[..., :-1] * energies[..., 1:])[..., None]
    return mixing


def _expansion(angles: Array, taps: int, order: int) -> Expansion:
    """Levinson's recursion, for a stack of angles."""
    count, n = angles.shape
    sines, a = np.tanh(angles), np.zeros((count, order + 1), angles.dtype)
    states = np.zeros((count, order, order), angles.dtype)
    a[:, 0] = 1
    for i in range(order):
        states[:, i, : i + 1] = a[:, i::-1]
        if i < n:
            a[:, 1 : i + 2] += sines[:, i, None] * states[:, i, : i + 1]
    states[:, :n] /= np.cosh(angles)[:, ::-1].cumprod(1)[:, ::-1, None]
    mixtures = _mixing(_gains(angles, order)[:, :taps]) @ states[:, :taps, :taps]
    return Expansion(a[:, : n + 1], states, mixtures)
