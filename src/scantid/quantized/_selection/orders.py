"""The orders of one input's term, and a local search among them."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from scantid._terms.lattice import MOST_ZEROS

TIE = 0.3  # of BIC


class Orders(NamedTuple):
    """Without poles, the term is `lags`."""

    poles: int
    taps: int
    delay: int

    @property
    def size(self) -> int:
        """The parameters."""
        return self.poles + self.taps

    @property
    def reach(self) -> int:
        """The last lag."""
        return self.delay + self.taps - 1

    def neighbours(self, stride: int, delays: range, finest: int = 1) -> Iterator["Orders"]:
        """Those with a delay from `stride` down to `finest` away, or a tap more at either end."""
        powers = range(int(math.log(stride, 3)), int(math.log(finest, 3)) - 1, -1)
        steps = [(-1, 0), (-1, 1)] + [(0, sign * 3**k) for k in powers for sign in (-1, 1)]
        for more, later in [*steps, (1, 0), (1, -1)]:
            taps, delay = self.taps + more, self.delay + later
            if delay in delays and 1 <= taps <= (MOST_ZEROS + 1 if self.poles else math.inf):
                yield Orders(self.poles, taps, delay)

    def simpler(self) -> Iterator["Orders"]:
        """Those with fewer poles, but some."""
        for poles, taps in (2, 2), (1, 1), (1, 0):
            if self.poles > poles and self.taps > taps:
                yield Orders(self.poles - poles, self.taps - taps, self.delay)

    def richer(self, stride: int, delays: range) -> Iterator["Orders"]:
        """Those with more. A fast pole may take the place of some delay."""
        for poles, taps, earlier in (
            (1, 0, 0),
            (1, 0, min(stride // 4, self.delay // 2)),
            (1, 1, 0),
            (2, 2, 0),
        ):
            if self.delay - earlier in delays and self.taps + taps <= MOST_ZEROS + 1:
                yield Orders(self.poles + poles, self.taps + taps, self.delay - earlier)


def descend(
    cost: Callable[[Orders, Orders], float],
    around: Callable[[Orders], Iterator[Orders]],
    start: Orders,
) -> Orders:
    """Take each step that lowers the cost, for as long as it does. `cost` is told where from."""
    best, lowest, improved = start, cost(start, start), True
    while improved:
        improved = False
        for other in around(best):
            if (lower := cost(other, best)) < lowest - TIE:
                best, lowest, improved = other, lower, True
                break
    return best
