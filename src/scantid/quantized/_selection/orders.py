"""The orders of one input's term, and a local search among them."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from scantid._terms.lattice import MOST_ZEROS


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

    def neighbours(self, stride: int, delays: range) -> Iterator["Orders"]:
        """Those with a tap more or fewer at either end, or with a delay up to `stride` away."""
        steps = [(-1, 0), (-1, 1), (0, -1), (0, 1), (1, 0), (1, -1)]
        steps += [
            (0, sign * 3**k) for k in range(1, int(math.log(stride, 3)) + 1) for sign in (-1, 1)
        ]
        for more, later in steps:
            taps, delay = self.taps + more, self.delay + later
            if delay in delays and 1 <= taps <= (MOST_ZEROS + 1 if self.poles else math.inf):
                yield Orders(self.poles, taps, delay)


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
            if (lower := cost(other, best)) < lowest:
                best, lowest, improved = other, lower, True
                break
    return best
