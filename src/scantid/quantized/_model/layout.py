"""The three vectors of a fit, and the names of their parts.

The index is linear in its *parameters* u = (w, s, k), with w = theta / sigma,
s = 1 / sigma and k = (unknown threshold) / sigma::

    x = row . w - s * (stated threshold) - k

The solver moves the *unknowns* z, and a pass takes the *kernel's* parameters v.
"""

from typing import NamedTuple

from scantid._arrays import Floats


class Index:
    """Places in u."""

    TAPS = slice(-2)
    PRECISION = -2
    LOCATION = -1
    SENSOR_SIZE = 2


class Kernel:
    """Places in v: a factor for each column, the index's intercept, and the link's own two."""

    COLUMNS = slice(-3)
    INTERCEPT = -3
    INDEX = slice(-2)  # the columns and the intercept
    OWN = slice(-2, None)
    LINK_SIZE = 3


class Unknowns:
    """Places in z: the taps, then k and s if they are unknown, then the flip rates."""

    def __init__(self, taps: int, location: bool, precision: bool, rates: int) -> None:
        linear = taps + location + precision
        self.size = linear + rates
        self.taps = slice(0, taps)
        self.location = taps if location else None
        self.precision = linear - 1 if precision else None
        self.linear = slice(0, linear)  # those that the index is linear in
        self.rates = slice(linear, self.size)
        self.each_rate = range(linear, self.size)


class Scales(NamedTuple):
    """Of the kernel's columns: the term's `taps` columns, then any per-sample threshold.

    The kernels subtract `centres`, so that huge offsets do no harm. `spreads` are robust standard
    deviations, 0 for a column that is mostly constant.
    """

    taps: int
    centres: Floats
    spreads: Floats
