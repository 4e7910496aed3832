"""The arguments of `fit_many`, taken apart by record."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Array, as_array, as_vector
from scantid._containers import check_aligned, index_of, named_columns
from scantid._engine import native, readable
from scantid._terms.design import Design
from scantid._terms.matrix import as_term
from scantid._terms.term import Term
from scantid._terms.trend import Trend
from scantid.quantized._passes.members import Member


class Unpacked(NamedTuple):
    """A record's regressors: a `form` that is equal where their designs are, and their signals."""

    form: Hashable
    signals: list[Array]
    index: Any = None  # pandas' labels of the rows


class Records:
    """The regressors, readings and weights of each record, and the `names` that any came with."""

    def __init__(self, regressors: Any, readings: Any, weights: Any) -> None:
        self.readings, self.names = _vectors(readings, "readings")
        count = len(self.readings)
        if not count:
            raise ValueError("readings hold no record.")
        is_list = isinstance(regressors, list | tuple)
        self.is_shared = not is_list and getattr(regressors, "ndim", 2) != 3
        if self.is_shared:
            regressors = _as_terms(regressors)
            _check_length(len(Design(regressors)), self.readings)
        elif not is_list:
            regressors = as_array(regressors, "regressors", complex_ok=True)
        self.regressors = [regressors] * count if self.is_shared else regressors
        self.weights: Sequence[Any] = [weights] * count
        if weights is not None and not _is_vector(weights):
            self.weights, names = _vectors(weights, "weights")
            if names and self.names and names != self.names:
                raise ValueError(f"The weights are for {names}, but the readings for {self.names}.")
        for name, given in [("regressors", self.regressors), ("weights", self.weights)]:
            if len(given) != count:
                raise ValueError(
                    f"There are {name} for {len(given):,} records, but readings for {count:,}. A "
                    "list has an entry for each record; what all share is an array or a term."
                )
        self._unpacked: dict[int, Unpacked] = {}

    def __len__(self) -> int:
        return len(self.readings)

    def __getitem__(self, k: int) -> tuple[Any, Any, Any]:
        return self.regressors[k], self.readings[k], self.weights[k]

    def unpacked(self, k: int) -> Unpacked:
        """The regressors of a record. They are kept, unless they had to be converted."""
        if (found := self._unpacked.get(k := 0 if self.is_shared else k)) is None:
            found = _unpacked(given := self.regressors[k])
            if self.is_shared or isinstance(given, Term) or type(given) is np.ndarray:
                self._unpacked[k] = found
        return found

    def member(self, k: int, indexes: dict[str, Any]) -> Member | None:
        """A record as a stack takes it, if it is in memory and nothing is seen to be wrong with it.

        Any pandas labels of its rows must match the sensor's `indexes`.
        """
        (_, signals, index), readings, weights = self.unpacked(k), self.readings[k], self.weights[k]
        try:
            if (
                type(readings) is not np.ndarray
                or readings.ndim != 1
                or weights is not None
                or index is not None
            ):
                others = {"readings": index_of(readings), "weights": index_of(weights)}
                check_aligned(regressors=index, **others, **indexes)
                readings = as_vector(readings, "readings", complex_ok=True)
                weights = (
                    None
                    if weights is None
                    else _ready(as_vector(weights, "weights"), len(readings))
                )
            return Member(
                [_ready(each, len(readings)) for each in signals],
                _ready(readings, len(readings)),
                weights,
            )
        except (ValueError, TypeError):
            return None


def _ready(array: Array, rows: int) -> Array:
    if not isinstance(array, np.ndarray) or len(array) != rows:
        raise ValueError
    return array if readable(array) else native(as_array(array, "an array", complex_ok=True))


def _vectors(value: Any, name: str) -> tuple[Sequence[Any], tuple[str, ...]]:
    """One for each record, and their names if they have any."""
    if columns := [*value.items()] if isinstance(value, Mapping) else named_columns(value):
        return [each for _, each in columns], tuple(str(label) for label, _ in columns)
    if isinstance(value, list | tuple) and not (value and _is_vector(value)):
        return value, ()
    array: Any = as_array(value, name, complex_ok=True)
    if array.ndim != 2:
        raise ValueError(
            f"{name} must have shape (records, N), or be a list of vectors, but its shape is "
            f"{array.shape}. For one record, use fit."
        )
    return array, ()


def _is_vector(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(np.isscalar(each) for each in value[:1])
    return getattr(value, "ndim", len(getattr(value, "shape", ()))) == 1


def _check_length(rows: int, readings: Any) -> None:
    lengths = (
        {len(each) for each in readings if hasattr(each, "__len__")}
        if isinstance(readings, list | tuple)
        else {readings.shape[1]}
    )
    if rows not in lengths:
        raise ValueError(
            f"The regressors have {rows:,} rows, but the first of {len(readings):,} records has "
            f"{np.size(readings[0]):,} readings. An array has a record in each row, and a table "
            "one in each column. If each has its own regressors, give a list of those."
        )


def _as_terms(regressors: Any) -> Any:
    """Converted once for all records."""
    if not isinstance(regressors, Mapping):
        return regressors if isinstance(regressors, Trend) else as_term(regressors)
    return Design(regressors).terms


def _unpacked(regressors: Any) -> Unpacked:
    if type(regressors) is np.ndarray and regressors.ndim == 2 and readable(regressors):
        return Unpacked((regressors.shape[1], regressors.dtype), [regressors])
    if isinstance(regressors, Term) or not isinstance(regressors, Mapping | Trend):
        term = as_term(regressors)
        shapes = [(each.shape[1:], each.dtype.kind) for each in term.signals]
        layout = (
            term.kind,
            term.taps,
            term.poles,
            term.delay,
            term.guard,
            term.initial,
            term.feedback,
        )
        return Unpacked((layout, term.names, *shapes), [*term.signals], term.index)
    design = Design(regressors)
    forms = [
        (name, each.pieces if isinstance(each, Trend) else _unpacked(each).form)
        for name, each in design.terms.items()
    ]
    return Unpacked(tuple(forms), design.signals, design.index)
