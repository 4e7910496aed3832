"""The lag matrix that is never built: row k is ``u[k - delay], ..., u[k - delay - taps + 1]``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scantid._arrays import (
    Array,
    Floats,
    Integers,
    as_array,
    as_count,
    as_finite_vector,
    check_choice,
    is_instance,
)
from scantid._engine.blocks import Record, native
from scantid._engine.team import Team
from scantid._kernels.tiles import Columns

MOST_COLUMNS = 4096


@dataclass(frozen=True, eq=False, repr=False)
class Lags:
    """A matrix of delayed copies of one or more signals. `lags` makes one.

    ``np.asarray`` builds the matrix, and ``@`` multiplies it by a vector without building it.
    Both take the past as zero.
    """

    signals: tuple[Array, ...]
    taps: int = 1
    delay: int = 0
    initial: str = "zero"
    in_time_order: bool = False
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.shape[1] <= MOST_COLUMNS:
            raise ValueError(
                f"The regressors have {self.shape[1]:,} columns; the limit is {MOST_COLUMNS:,} and "
                "the least is 1. Samples run down the rows, and there is a column for each tap."
            )

    @property
    def inputs(self) -> int:
        """The number of signals."""
        return sum(signal.shape[1] if signal.ndim == 2 else 1 for signal in self.signals)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self), self.inputs * self.taps

    @property
    def reach(self) -> int:
        """How far back a row looks."""
        return self.delay + self.taps - 1

    @property
    def first_row(self) -> int:
        """The first row that a fit may use."""
        return 0 if self.initial == "zero" else min(self.reach, len(self))

    def __len__(self) -> int:
        return len(self.signals[0])

    def __repr__(self) -> str:
        return (
            f"Lags(samples={len(self)}, inputs={self.inputs}, taps={self.taps}, "
            f"delay={self.delay}, initial={self.initial!r})"
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A lag matrix cannot become an array without being built.")
        return np.asarray(self.take(np.arange(len(self))), dtype)

    def __matmul__(self, theta: ArrayLike) -> Floats:
        with Team() as team:
            return self.multiply(as_finite_vector(theta, "theta", self.shape[1]), team)

    def take(self, rows: Integers) -> Floats:
        """Build some of the rows."""
        at = rows[:, None] - self.delay - np.arange(self.taps)
        pieces = [native(signal[np.maximum(at, 0).ravel()]) for signal in self.signals]
        samples = np.column_stack(pieces).astype(np.float64, copy=False)
        samples[at.ravel() < 0] = 0
        by_input = samples.reshape(len(rows), self.taps, self.inputs).transpose(0, 2, 1)
        return by_input.reshape(len(rows), self.shape[1])

    def multiply(self, theta: Floats, team: Team) -> Floats:
        """The matrix times `theta`; NaN for a row that is not finite."""
        out = np.empty(len(self))

        def fill(columns: Columns, block: Integers) -> None:
            columns.multiply(block[0, 0], theta, out[block[0, 0] : block[0, 1]])

        record = self.record()
        record.run(
            team, fill, record.cut(0, len(self), 1 + len(theta) / 20), lambda _: None, here=True
        )
        return out

    def record(self) -> Record[Columns]:
        """The matrix, ready for a pass."""
        taps, delays, centres = [self.taps] * self.inputs, [self.delay] * self.inputs, self.inputs

        def opener(pieces: Sequence[Array], origin: int) -> Columns:
            return Columns(pieces, origin, taps, delays, np.zeros(centres))

        return Record(self.signals, opener, before=self.reach)


def lags(
    u: ArrayLike, taps: int, *, delay: int = 0, initial: Literal["unknown", "zero"] = "unknown"
) -> Lags:
    """Stand for the matrix whose row k is ``u[k - delay], ..., u[k - delay - taps + 1]``.

    The matrix has as many rows as `u`, and is never built.

    Parameters
    ----------
    u : array_like, shape (N,) or (N, inputs)
        The input signals. A fit leaves out the rows that touch a NaN.
    taps : int
        Columns per input. They run through the first input's taps, then the next input's.
    delay : int
        The lag of the first tap.
    initial : {"unknown", "zero"}
        What came before the record. A fit leaves out the rows that reach into an unknown past.

    Returns
    -------
    Lags
    """
    check_choice(initial, "initial", ("unknown", "zero"))
    signals, names = _signals(u, "u")
    if len(signals) == 1 and signals[0].ndim == 2 and len(signals[0]) == 1:
        signals = (signals[0][0],)
    return Lags(signals, as_count(taps, "taps"), as_count(delay, "delay", 0), initial, True, names)


def as_regressors(regressors: Any) -> Lags:
    """View lags, a matrix or a DataFrame as lags: a matrix has one tap for each column."""
    if isinstance(regressors, Lags):
        return regressors
    signals, names = _signals(regressors, "regressors")
    return Lags(signals, names=names)


def _signals(value: Any, name: str) -> tuple[tuple[Array, ...], tuple[str, ...] | None]:
    if is_instance(value, "pandas", "DataFrame") and value.shape[1]:
        columns = [
            as_array(column, f"column {label!r} of {name}") for label, column in value.items()
        ]
        return _side_by_side(columns), tuple(map(str, value.columns))
    array = as_array(value, name)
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
