"""A user's matrix or DataFrame, as a term with one tap for each column."""

from typing import Any

import numpy as np

from scantid._arrays import Array, as_array
from scantid._containers import index_of, named_columns
from scantid._terms.term import Term


class Matrix(Term):
    """Columns that need not be lags of anything, with rows in any order."""

    kind = "matrix"


def as_term(regressors: Any, name: str = "regressors") -> Term:
    """A term as it is, and anything else as a matrix."""
    if isinstance(regressors, Term):
        return regressors
    signals, names = as_signals(regressors, name)
    return Matrix(signals, names=names, index=index_of(regressors))


def as_signals(value: Any, name: str) -> tuple[tuple[Array, ...], tuple[str, ...] | None]:
    """The columns of an array or a table, and any names that they have."""
    if table := named_columns(value):
        columns = [
            as_array(each, f"column {label!r} of {name}", complex_ok=True) for label, each in table
        ]
        if any(column.ndim != 1 for column in columns):
            raise ValueError(f"Each column of {name} must hold one number in each row.")
        return _side_by_side(columns), tuple(str(label) for label, _ in table)
    array = as_array(value, name, complex_ok=True)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (N,) or (N, columns), not {array.shape}.")
    return (array,), None


def _side_by_side(columns: list[Array]) -> tuple[Array, ...]:
    """Rejoin the columns of a DataFrame that wraps a row-major matrix, which reads faster."""
    first = columns[0]
    if all(
        column.dtype == first.dtype
        and column.strides == first.strides
        and column.ctypes.data == first.ctypes.data + k * first.itemsize
        and column.base is first.base is not None
        for k, column in enumerate(columns)
    ):
        shape, strides = (len(first), len(columns)), (first.strides[0], first.itemsize)
        return (np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False),)
    return tuple(columns)
