"""The ways in which a comparator's bits are inverted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from scantid._arrays import Array, Floats, as_number, as_vector, frozen, set_fields, with_fields
from scantid._engine import first_row
from scantid._errors import place
from scantid.quantized._model.links import Link, Rate

CURVE_PIECES, CURVE_TERMS = 1024, 8  # as in scantid.h


class FlipModel(ABC):
    """What a sensor asks of its flips."""

    @abstractmethod
    def _link(self, link: Link) -> Link:
        """A sound sensor's link, with these flips."""


def as_chance(value: Any, name: str) -> float:
    """A number in [0, 1]."""
    chance = as_number(value, name)
    if not 0 <= chance <= 1:
        raise ValueError(f"{name} is a chance and must lie in [0, 1], not {value}.")
    return chance


def as_rate(flips: Any, levels: int) -> float | Array | None:
    """The `flips` of a sensor with `levels` codes, given as a number, one per sample or None."""
    if callable(flips):
        raise TypeError("flips cannot be a bare function; use flips=FlipCurve(function).")
    if flips is None:
        return None
    if np.ndim(flips):
        rates = as_vector(flips, "flips")
        if bad := first_row(rates, lambda piece: ~((piece >= 0) & (piece <= 1))):
            raise ValueError(f"flips must lie in [0, 1]; {place(bad[0])} is {bad[1]}.")
        return rates
    if as_chance(flips, "flips") == (levels - 1) / levels:
        raise ValueError(
            f"With flips={flips} every reading is equally likely whatever the output, so the "
            "record says nothing. State another rate, or None to estimate it."
        )
    return float(flips)


def with_flips(link: Link, flips: FlipModel | float | Array | None) -> Link:
    """A sound sensor's link, with these flips."""
    if isinstance(flips, FlipModel):
        return flips._link(link)
    if flips is None:
        return Symmetric()._link(with_fields(link, held=link.held | {"flips"}))
    if isinstance(flips, float):
        return with_fields(link, own=(flips, flips))
    return with_fields(link, flips=flips)


@dataclass(frozen=True)
class Symmetric(FlipModel):
    """Flips with one unknown chance, which stays the same for both bits whatever the record shows.

    See Also
    --------
    Asymmetric : A chance for each bit.
    """

    def _link(self, link: Link) -> Link:
        return with_fields(link, rates=(Rate("flips", (0, 1)),))


@dataclass(frozen=True)
class Asymmetric(FlipModel):
    """Flips whose chance depends on the true bit.

    Parameters
    ----------
    zero_to_one, one_to_zero : float or None
        The chance that a true 0 is read as 1, and the reverse. None is estimated.
    """

    zero_to_one: float | None = None
    one_to_zero: float | None = None

    def __post_init__(self) -> None:
        stated = {name: rate for name, rate in vars(self).items() if rate is not None}
        for name, rate in stated.items():
            object.__setattr__(self, name, as_chance(rate, f"flips.{name}"))
        total = sum(stated.values())
        if abs(total - 1) < 1e-12:
            raise ValueError(
                f"With flips={self}, the rates add up to 1 and the bits say nothing about the "
                "output. State other rates, or None to estimate them."
            )

    def _link(self, link: Link) -> Link:
        first, second = (getattr(self, rate.name) or 0.0 for rate in link.every_rate)
        rates = tuple(rate for rate in link.every_rate if getattr(self, rate.name) is None)
        return with_fields(link, own=(first, second), rates=rates)


@dataclass(frozen=True)
class NearThreshold(FlipModel):
    """Flips with chance ``a * exp(-b * x**2)``, x noise scales from the threshold.

    Parameters
    ----------
    a : float
        The chance at the threshold.
    b : float
        How fast it falls; at least 0.
    """

    a: float
    b: float

    def __post_init__(self) -> None:
        set_fields(self, a=as_chance(self.a, "flips.a"), b=as_number(self.b, "flips.b"))
        if self.b < 0:
            raise ValueError(f"flips.b must be at least 0, not {self.b}.")
        if self.b == 0:
            as_rate(self.a, 2)

    def _link(self, link: Link) -> Link:
        if self.a == 0 or self.b == 0:
            return with_flips(link, self.a)
        return with_fields(link, kind="bell", own=(self.a, self.b))


@dataclass(frozen=True, eq=False, init=False)
class FlipCurve(FlipModel):
    """Flips whose chance is any smooth function of the distance from the threshold.

    Parameters
    ----------
    function : callable
        From distances, at least 0 and in units of the noise, to chances. It is tabulated once,
        as 1,024 pieces of degree 7 that are equally long in ``x / (x + 4)``, and not kept.
    """

    table: Floats = field(repr=False)

    def __init__(self, function: Callable[[Floats], Any]) -> None:
        pieces, terms = CURVE_PIECES, CURVE_TERMS
        nodes = np.cos(np.pi * (np.arange(terms) + 0.5) / terms)
        along = (np.arange(pieces)[:, None] + (nodes + 1) / 2).ravel() / pieces
        x = np.minimum(4 * along / (1 - along), 4.0 * (pieces - 1))
        with np.errstate(over="ignore", under="ignore"):
            chances = np.broadcast_to(np.asarray(function(x), np.float64), x.shape)
        if bad := first_row(chances, lambda piece: ~((piece >= 0) & (piece <= 1))):
            where = f"{bad[1]} at {x[bad[0]]:.4g}"
            raise ValueError(f"flips are chances and must lie in [0, 1], but the curve is {where}.")
        powers = polynomial.polyvander(nodes, terms - 1)
        table = np.linalg.solve(powers, chances.reshape(-1, terms).T)
        object.__setattr__(self, "table", frozen(table.T.copy()))

    def _link(self, link: Link) -> Link:
        return with_fields(link, kind="curve", table=self.table.ravel())
