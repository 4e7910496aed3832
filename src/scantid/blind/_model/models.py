"""The kinds of channel that can be fitted. Each includes an output offset."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scantid._arrays import as_count
from scantid.blind._model.forms import Cascade, Form, TiedUnits, Units
from scantid.blind._model.windows import SymbolWindows
from scantid.blind._sources import Source

MOST = 64  # taps of a filter, and units
TOO_LONG = "Use equalize for a long channel."


class Model(ABC):
    """A model names its forms: one to match cumulants, one to search with, and its own."""

    _degrees = (4, 6, 8, 12)  # of the curve: rough, finer and fine in the search, and at last
    _via_table = False  # whether it is reached from the search's form through a free table

    if TYPE_CHECKING:

        @property
        def taps(self) -> int:
            """The symbols that one output depends on."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = as_count(value, name, 1, MOST, "" if name == "hidden" else TOO_LONG)

    @abstractmethod
    def _form(self, windows: SymbolWindows, degree: int | None = None) -> Form:
        """The model itself, with a curve of this degree or its last."""

    def _matching_form(self, windows: SymbolWindows) -> Form:
        """With no more parameters than cumulants can fix."""
        return self._form(windows, 5)

    def _search_form(self, windows: SymbolWindows, degree: int) -> Cascade:
        """One filter and a curve."""
        return _cascade(windows, windows.taps, degree)


def _cascade(windows: SymbolWindows, front: int, degree: int) -> Cascade:
    """The curve needs no more terms than its argument has values."""
    if isinstance(windows.source, Source):
        degree = min(degree, len(windows.source.levels) ** min(front, 4) - 1)
    return Cascade(windows, front, degree)


@dataclass(frozen=True)
class Linear(Model):
    """A filter.

    Parameters
    ----------
    taps : int
    """

    taps: int

    def _form(self, windows: SymbolWindows, degree: int | None = None) -> Cascade:
        return Cascade(windows, 1, 1)

    _search_form = _form


@dataclass(frozen=True)
class Wiener(Model):
    """A filter, then a smooth curve.

    Parameters
    ----------
    taps : int
    """

    taps: int

    def _form(self, windows: SymbolWindows, degree: int | None = None) -> Cascade:
        return _cascade(windows, self.taps, degree or self._degrees[-1])


@dataclass(frozen=True)
class Hammerstein(Model):
    """A monotonic curve, then a filter.

    Parameters
    ----------
    taps : int
    """

    taps: int
    _degrees = (1, 3, 5, 15)

    def _form(self, windows: SymbolWindows, degree: int | None = None) -> Cascade:
        return _cascade(windows, 1, degree or self._degrees[-1])

    _search_form = _form


@dataclass(frozen=True)
class Sandwich(Model):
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

    def _form(self, windows: SymbolWindows, degree: int | None = None) -> Cascade:
        return _cascade(windows, self.front, degree or 9)


@dataclass(frozen=True)
class Network(Model):
    """The paper's model: a weighted sum of sigmoid units, each with its own filter.

    Parameters
    ----------
    taps, hidden : int
    """

    taps: int
    hidden: int
    _via_table = True

    def _form(self, windows: SymbolWindows, degree: int | None = None) -> Units:
        return Units(windows, self.hidden)

    def _matching_form(self, windows: SymbolWindows) -> Form:
        return TiedUnits(windows, self.hidden)


def check_model(model: object) -> None:
    """Refuse anything but a model."""
    if not isinstance(model, Model):
        raise TypeError(f"model must be one such as Wiener(4) or Network(4, 6), not {model!r}.")
