"""The errors that the residuals show, where a Gaussian model of the noise would miss them."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from scantid._arrays import Floats
from scantid._kernels.equalizer import SPELL_LENGTH

# A closed eye leaves a mean square of about 1/3, in half distances. A stretch counts as closed from
# CLOSED on, unless the usual noise could give as much. BY_CHANCE has that, in variances of the
# noise, for each number of spells.
CLOSED = 0.18
BY_CHANCE = {1: 3.6, 8: 1.6}
SEEN = 0.5  # the share of dropouts whose residuals are far
CUT = 1.35  # strong noise needs a lower bar, since its squares are cut


class Clearance(NamedTuple):
    """Half the `distance` between the nearest symbols, as the receiver sees it.

    `variance` is the noise's over its square. `focus` is the share of that square which one sample
    settles, given the earlier ones: 1 if no symbol reaches into its neighbours. `folds` says
    whether only outer levels can be overshot, as with a slicer of evenly spaced ones.
    """

    distance: float
    variance: float
    focus: float
    folds: bool

    @classmethod
    def of_channel(cls, means: Floats, levels: int, taps: int, noise: float) -> Self:
        """That of a trellis, from how the output moves with each symbol of a window."""
        scale = float(np.ptp(means)) + noise
        places = np.arange(len(means)).reshape([levels] * taps)
        tables = means[np.array([places.swapaxes(0, k) for k in range(taps)])] / scale
        steps = np.diff(tables.reshape(taps, levels, -1), axis=1)
        squares = np.vecdot(steps, steps).sum(0) / steps.shape[2]
        gains = np.abs(np.fft.rfft(steps.mean((1, 2)), 64)) ** 2 / (squares.mean() or 1)
        focus = min(max(math.exp(np.log(gains + 0.01).mean()), 0.15), 1)
        variance = max(noise / scale, 1e-9) ** 2
        least = max(float(squares.min()), 1e-12 * variance)
        folds = focus == 1 and squares.max() < 1.1 * least
        return cls(scale * math.sqrt(least) / 2, 4 * variance / least, focus, folds)

    def closed(self, spells: Floats) -> int:
        """How many symbols lie where the eye is closed, from the squares of each spell."""
        closed, floor = np.zeros(len(spells), bool), CLOSED * self.focus
        for count, most in BY_CHANCE.items():
            sums = np.add.reduceat(spells, np.arange(0, len(spells), count))
            by_chance = min(most * self.variance, CLOSED + CUT * self.variance)
            beyond = sums > count * SPELL_LENGTH * max(floor, by_chance)
            closed |= beyond.repeat(count)[: len(spells)]
        return SPELL_LENGTH * int(np.count_nonzero(closed))

    def errors(self, shares: Floats, count: int, seen: Iterable[float]) -> float:
        """The wrong symbols among `count`, whose levels have these `shares`.

        `seen` has those that the Gaussian model expects, the residuals' tails as `residuals.pxd`
        counts them, and the symbols where the eye is closed. Added noise of any shape overshoots an
        outer level as often as it crosses to each neighbour, and points inwards no more than
        outwards. A dropout points inwards: its symbol is a guess, like those in a closed eye.
        """
        modelled, overshoots, inwards, outwards, closed = seen
        outer = float(shares[[0, -1]].sum())
        if not self.folds:  # then Gaussian noise may overshoot this often, beside what is modelled
            usual = count * math.erfc(1 / math.sqrt(2 * self.variance + 1e-300))
            overshoots -= usual**2 / (overshoots or 1)
        dropouts = (inwards - outwards - 2 * math.sqrt(2 * outwards + 1)) / SEEN
        guess = 1 - float(shares.max())
        wrong = max(modelled, overshoots * (2 - outer) / outer) + max(closed, dropouts) * guess
        return max(min(wrong, count * guess), modelled)
