"""Test patterns: decisions whose bits follow a linear recurrence."""

from functools import reduce
from operator import xor

import numpy as np

from scantid._arrays import Array
from scantid._kernels.equalizer import shortest_recurrence

WINDOW, TRIES = 96, 32  # bits that one recurrence is found from, and how many such are tried
LONGEST, STRETCH = 36, 320
FOLLOWS = 0.6  # of the share of broken parities that independent bits would give


def pattern_errors(codes: Array) -> float | None:
    """About the share of errors, if some bit of the levels' numbers follows a recurrence.

    `codes` has stretches for each rail. Gray coding, inversion, precoding and taking several bits
    to a symbol all leave at least one bit that does. Bits that only nearly follow it count too.
    """
    planes = [rail >> k & 1 for rail in codes for k in range(int(codes.max()).bit_length())]
    found = {lags for plane in planes for lags in _recurrences(plane)}
    for lags in sorted(found, key=lambda lags: (len(lags), lags))[:4]:
        shares = [share for plane in planes if (share := _broken(plane, lags)) is not None]
        if shares:
            return max(shares) / len(lags)
    return None


def _recurrences(plane: Array) -> set[tuple[int, ...]]:
    """The lags of those that hold in some window. Those of a tone or a constant are too short."""
    windows = plane[:, : plane.shape[1] // WINDOW * WINDOW].reshape(-1, WINDOW)
    masks = map(shortest_recurrence, windows[:: len(windows) // TRIES + 1])
    short = {mask for mask in masks if 6 < mask.bit_length() <= LONGEST and mask.bit_count() > 2}
    return {tuple(k for k in range(LONGEST) if mask >> k & 1) for mask in short}


def _broken(plane: Array, lags: tuple[int, ...]) -> float | None:
    """The share of parities that differ from most, unless the bits' own frequency explains that.

    It is that of the better stretches, since a pattern may only fill the gaps between data.
    """
    parities = reduce(xor, (plane[:, lags[-1] - lag : -lag or None] for lag in lags))
    length = min(STRETCH, parities.shape[1])
    stretches = parities[:, : parities.shape[1] // length * length].reshape(-1, length)
    shares = np.count_nonzero(stretches, axis=1) / length
    share = float(np.sort(np.minimum(shares, 1 - shares))[len(shares) // 4])
    by_chance = (1 - abs(1 - 2 * np.count_nonzero(plane) / plane.size) ** len(lags)) / 2
    return share if share < FOLLOWS * by_chance else None
