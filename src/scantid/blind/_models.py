"""The kinds of channel that can be fitted. Each includes an output offset."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

from scantid._arrays import as_count
from scantid.blind._forms import Cascade, Form, TiedUnits, Units
from scantid.blind._inputs import Inputs
from scantid.blind._sources import Source

MOST_TAPS, MOST_UNITS = 64, 64


class _Model(ABC):
    """A model names its forms: one to match cumulants, one to search with, and its own."""

    _degrees = (4, 6, 8, 12)  # of the curve, at each stage of the search and at last
    _via_table = False  # whether it is reached from the search's form through a free table

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            most = MOST_UNITS if name == "hidden" else MOST_TAPS
            if as_count(value, name) > most:
                remedy = "" if name == "hidden" else " Use equalize for a long channel."
                raise ValueError(f"{name} must be at most {most}, not {value}.{remedy}")
            object.__setattr__(self, name, int(value))

    @abstractmethod
    def _form(self, inputs: Inputs, degree: int | None = None) -> Form:
        """The model itself, with a curve of this degree or its last."""

    def _matching_form(self, inputs: Inputs) -> Form:
        """With no more parameters than cumulants can fix."""
        return self._form(inputs, 5)

    def _search_form(self, inputs: Inputs, degree: int) -> Cascade:
        """One filter and a curve."""
        return _cascade(inputs, inputs.taps, degree)


def _cascade(inputs: Inputs, front: int, degree: int) -> Cascade:
    """The curve needs no more terms than its argument has values."""
    if isinstance(inputs.source, Source):
        degree = min(degree, len(inputs.source.levels) ** min(front, 4) - 1)
    return Cascade(inputs, front, degree)


@dataclass(frozen=True)
class Linear(_Model):
    """A filter.

    Parameters
    ----------
    taps : int
    """

    taps: int

    def _form(self, inputs: Inputs, degree: int | None = None) -> Cascade:
        return Cascade(inputs, 1, 1)

    _search_form = _form


@dataclass(frozen=True)
class Wiener(_Model):
    """A filter, then a smooth curve.

    Parameters
    ----------
    taps : int
    """

    taps: int

    def _form(self, inputs: Inputs, degree: int | None = None) -> Cascade:
        return _cascade(inputs, self.taps, degree or self._degrees[-1])


@dataclass(frozen=True)
class Hammerstein(_Model):
    """A monotonic curve, then a filter.

    Parameters
    ----------
    taps : int
    """

    taps: int
    _degrees = (1, 3, 5, 15)

    def _form(self, inputs: Inputs, degree: int | None = None) -> Cascade:
        return _cascade(inputs, 1, degree or self._degrees[-1])

    _search_form = _form


@dataclass(frozen=True)
class Sandwich(_Model):
    """A filter, a smooth curve, then another filter.

    Parameters
    ----------
    front, back : int
        The filters' taps.
    """

    front: int
    back: int
    _via_table = True

    @property
    def taps(self) -> int:
        """The symbols that one output depends on."""
        return self.front + self.back - 1

    def _form(self, inputs: Inputs, degree: int | None = None) -> Cascade:
        return _cascade(inputs, self.front, degree or 9)


@dataclass(frozen=True)
class Network(_Model):
    """The paper's model: a weighted sum of sigmoid units, each with its own filter.

    Parameters
    ----------
    taps, hidden : int
    """

    taps: int
    hidden: int
    _via_table = True

    def _form(self, inputs: Inputs, degree: int | None = None) -> Units:
        return Units(inputs, self.hidden)

    def _matching_form(self, inputs: Inputs) -> Form:
        return TiedUnits(inputs, self.hidden)


Model: TypeAlias = Linear | Wiener | Hammerstein | Sandwich | Network


def check_model(model: object) -> None:
    """Refuse anything but a model."""
    if not isinstance(model, _Model):
        raise TypeError(f"model must be one such as Wiener(4) or Network(4, 6), not {model!r}.")
