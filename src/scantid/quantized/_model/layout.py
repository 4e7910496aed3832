"""The three vectors of a fit, and the names of their parts.

The index is linear in its *parameters* u = (w, b, s, k), with w = theta / sigma,
b = hysteresis / sigma and s = 1 / sigma. Of the threshold less the offset, `level` is the stated
part and k * sigma the unknown part. `side` is 1/2 after a reading of "above", and -1/2 after one of
"below"::

    x = row . w + side * b - s * level - k

A plant's rows also depend on its *angles*, which no scale touches.

The solver moves the *unknowns* z, and a pass takes the *kernel's* parameters v.
"""

from typing import NamedTuple

from scantid._arrays import Floats


class Index:
    """Places in u."""

    TAPS = slice(-3)
    BAND = -3
    PRECISION = -2
    LOCATION = -1
    SENSOR_SIZE = 3


class Kernel:
    """Places in v: a factor for each column, the index's intercept, and the link's own two."""

    COLUMNS = slice(-3)
    INTERCEPT = -3
    INDEX = slice(-2)  # the columns and the intercept
    OWN = slice(-2, None)
    LINK = slice(-3, None)  # the intercept and those two
    LINK_SIZE = 3


class Unknowns:
    """Places in z: the taps, those of b, k and s that are unknown, the angles and the rates."""

    def __init__(
        self, taps: int, band: bool, location: bool, precision: bool, angles: int, rates: int
    ) -> None:
        linear = taps + band + location + precision
        self.size = linear + angles + rates
        self.taps = slice(0, taps)
        self.location = taps + band if location else None
        self.precision = linear - 1 if precision else None
        self.linear = slice(0, linear)  # those that the index is linear in
        self.angles = slice(linear, linear + angles)
        self.rates = slice(linear + angles, self.size)
        self.each_rate = range(linear + angles, self.size)
        self.is_curved = angles > 0


class Scales(NamedTuple):
    """Of the kernel's columns: `taps` linear ones, the `angles`, then any threshold and side.

    The kernels subtract `centres`, so that huge offsets do no harm. `spreads` are robust standard
    deviations, 0 for a column that is mostly constant.
    """

    taps: int
    centres: Floats
    spreads: Floats
    angles: slice
