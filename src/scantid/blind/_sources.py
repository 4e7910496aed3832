"""What is sent: independent, identically distributed symbols."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from scantid._arrays import (
    Array,
    Floats,
    Integers,
    as_count,
    as_finite_vector,
    as_vector,
    frozen,
    set_fields,
)


@dataclass(frozen=True, eq=False)
class Source:
    """Symbols from a finite alphabet.

    Parameters
    ----------
    levels : array_like
        At least two distinct numbers. They are kept in ascending order.
    probabilities : array_like, optional
        One for each level, at least 1e-6, adding up to 1. By default all are equal.
    """

    levels: Any
    probabilities: Any = None

    def __post_init__(self) -> None:
        levels = as_vector(self.levels, "levels", complex_ok=True)
        is_real = np.all(np.abs(levels.imag) <= 1e-14 * np.abs(levels.real))  # such as exp(i pi)
        levels = levels.real.astype(float) if is_real else levels.astype(complex)
        if len(levels) < 2 or len(np.unique(levels)) < len(levels) or not np.isfinite(levels).all():
            raise ValueError(f"levels must be two or more distinct, finite numbers, not {levels}.")
        chances = np.full(len(levels), 1 / len(levels))
        if self.probabilities is not None:
            chances = as_finite_vector(self.probabilities, "probabilities", len(levels))
            if chances.min() < 1e-6 or abs(chances.sum() - 1) > 1e-3:
                raise ValueError(
                    f"probabilities must add up to 1 and each be at least 1e-6, not {chances}. "
                    "Leave out a level that is never sent."
                )
        order = np.argsort(levels)
        chances = chances[order] / chances.sum()
        set_fields(self, levels=frozen(levels[order]), probabilities=frozen(chances))

    def _cumulants(self) -> Floats:
        """Of orders 1 to 4."""
        mean = self.probabilities @ self.levels
        second, third, fourth = (self.probabilities @ (self.levels - mean) ** k for k in (2, 3, 4))
        return np.array([mean, second, third, fourth - 3 * second**2])

    @property
    def _is_symmetric(self) -> bool:
        """Whether the mirror image about the mean is the same source."""
        offsets = self.levels - self.levels.mean()
        offsets, chances = (offsets / np.abs(offsets).max()).round(9), self.probabilities
        order, mirrored = np.argsort(offsets), np.argsort(-offsets)
        same_levels = np.allclose(offsets[order], -offsets[mirrored])
        return same_levels and np.allclose(chances[order], chances[mirrored])

    def _mapped(self, turn: complex, *, reflect: bool = False) -> Integers | None:
        """Where each level goes in a turn about the mean, if the source stays the same."""
        offsets = self.levels - self.probabilities @ self.levels
        moved = turn * (offsets.conj() if reflect else offsets)
        places = nearest(moved, offsets)
        is_near = np.abs(moved - offsets[places]).max() < 1e-3 * np.abs(offsets).max()
        return (
            places
            if is_near and np.allclose(self.probabilities[places], self.probabilities)
            else None
        )

    @property
    def _turns(self) -> int:
        """How many equal turns leave the source the same."""
        radii = np.abs(self.levels - self.probabilities @ self.levels)
        outer = np.count_nonzero(radii > 0.999 * radii.max())
        orders = (k for k in range(outer, 0, -1) if outer % k == 0)
        return next(k for k in orders if self._mapped(np.exp(2j * np.pi / k)) is not None)

    def _quantiles(self, shares: Floats) -> Floats:
        return np.asarray(self.levels[np.searchsorted(self.probabilities.cumsum()[:-1], shares)])


@dataclass(frozen=True, eq=False)
class ContinuousSource:
    """Real symbols from any distribution, for `match_cumulants`.

    Parameters
    ----------
    distribution : frozen scipy.stats distribution
        With four finite moments.
    """

    distribution: Any

    def __post_init__(self) -> None:
        if not all(hasattr(self.distribution, name) for name in ("stats", "ppf", "dist")):
            raise TypeError("distribution must be frozen, from scipy.stats, as stats.laplace() is.")
        if not np.isfinite(self._cumulants()).all():
            raise ValueError("distribution must have four finite moments.")

    def _cumulants(self) -> Floats:
        """Of orders 1 to 4."""
        mean, variance, skew, kurtosis = map(float, self.distribution.stats("mvsk"))
        return np.array([mean, variance, skew * variance**1.5, kurtosis * variance**2])

    def _quantiles(self, shares: Floats) -> Floats:
        return np.asarray(self.distribution.ppf(shares), np.float64)


def pam(order: int) -> Source:
    """Pulse-amplitude modulation: equally likely levels ..., -3, -1, 1, 3, ....

    Parameters
    ----------
    order : int
        The number of levels.

    Returns
    -------
    Source

    See Also
    --------
    psk, qam, Source

    Examples
    --------
    >>> from scantid import blind
    >>> blind.pam(4).levels
    array([-3., -1.,  1.,  3.])
    """
    order = as_count(order, "order", 2, 65_536)
    return Source(np.arange(1 - order, order, 2))


def qam(order: int) -> Source:
    """Quadrature amplitude modulation: the levels of `pam` on both axes, or those less the corners.

    Parameters
    ----------
    order : int
        The number of points: a square (4, 16, 64, ...) or a cross (32, 128, ...).

    Returns
    -------
    Source

    See Also
    --------
    pam, psk, Source

    Examples
    --------
    >>> from scantid import blind
    >>> len(blind.qam(16).levels)
    16
    """
    order = as_count(order, "order", 4, 65_536)
    is_cross = order >= 32 and order.bit_count() == 1 and order.bit_length() % 2 == 0
    side = math.isqrt(order * 9 // 8 if is_cross else order)
    if not (is_cross or side * side == order):
        raise ValueError(
            f"QAM is a square (4, 16, 64, ... points) or a cross (32, 128, ...), not {order}. Give "
            "other points as a Source."
        )
    levels = pam(side).levels
    points = (levels[:, None] + 1j * levels).ravel()
    in_corner = np.minimum(abs(points.real), abs(points.imag)) > 2 * side / 3
    return Source(points[~(is_cross & in_corner)])


def psk(order: int) -> Source:
    """Phase-shift keying: equally likely points round the unit circle, one of them at 1.

    Parameters
    ----------
    order : int
        The number of points. With 2 they are real.

    Returns
    -------
    Source

    See Also
    --------
    pam, qam, Source

    Examples
    --------
    >>> from scantid import blind
    >>> blind.psk(2).levels
    array([-1.,  1.])
    """
    order = as_count(order, "order", 2, 256)
    return Source(np.exp(2j * np.pi * np.arange(order) / order).round(15) + 0.0)


def nearest(values: Array, points: Array) -> Integers:
    """The place of the nearest point to each value, in the complex plane."""
    if len(values) * len(points) < 1 << 18:
        return np.asarray(np.abs(values[:, None] - points).argmin(axis=1))
    from scipy.spatial import KDTree

    tree = KDTree(np.column_stack([points.real, points.imag]))
    return np.asarray(tree.query(np.column_stack([values.real, values.imag]))[1])


def square_axis(source: Source) -> Source | None:
    """One rail of square QAM, whose I and Q are independent and alike."""
    side, size = math.isqrt(len(source.levels)), np.abs(source.levels).max()
    order = np.lexsort((source.levels.imag, (source.levels.real / size).round(9)))
    if side * side == len(order):
        places = order.reshape(side, side)
        grid, chances = source.levels[places], source.probabilities[places]
        axis, shares = grid[:, 0].real, chances.sum(axis=1)
        is_square = np.allclose(grid, axis[:, None] + 1j * axis, 0, 1e-9 * size)
        if is_square and np.allclose(chances, np.outer(shares, shares)):
            return Source(axis, shares)
    return None


def real_and_finite(source: object, caller: str) -> Source:
    """The source, if a trellis can be built on it."""
    if isinstance(source, ContinuousSource):
        raise TypeError(f"{caller} needs a finite Source; match_cumulants takes continuous ones.")
    if not isinstance(source, Source):
        raise TypeError(f"source must be a Source, such as pam(4), not {type(source).__name__}.")
    if source.levels.dtype.kind == "c":
        raise ValueError(f"{caller} takes real symbols only. Use equalize for complex ones.")
    return source
