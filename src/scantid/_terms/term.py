"""A term: a part of the index, with its Jacobian as signals whose lags are the columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, Integers, as_finite_vector
from scantid._engine import VECTOR, Record, Rows, Team, native, width_of
from scantid._kernels.tiles import Columns

MOST_COLUMNS = 4096
PIECE = 1 << 15  # rows whose values stay in the cache


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """Row k holds ``signal[k - delay], ..., signal[k - delay - taps + 1]`` for each signal.

    A linear term is these columns times its parameters. Any other overrides `linearised`.
    """

    signals: tuple[Array, ...]
    taps: int = 1
    delay: int = 0
    initial: str = "zero"
    names: tuple[str, ...] | None = None
    feedback: bool = False
    index: Any = None  # pandas' labels of the rows
    guard: int = 0  # further lags that a row must have, so that it is one of a longer term's

    is_linear: ClassVar[bool] = True
    has_lags: ClassVar[bool] = True  # and so its rows are in time order

    def __post_init__(self) -> None:
        if not 1 <= self.shape[1] <= MOST_COLUMNS:
            raise ValueError(
                f"The regressors have {self.shape[1]:,} columns; the limit is {MOST_COLUMNS:,} and "
                "the least is 1. Samples run down the rows, and there is a column for each tap."
            )

    def __len__(self) -> int:
        return len(self.signals[0])

    def linearised(self, theta: Floats) -> tuple[Sequence[Array], Floats]:
        """The Jacobian's signals at `theta`, and the factors that make the term of its columns.

        NaN factors say that `theta` makes no sense, as for an unstable pole.
        """
        return self.signals, theta

    @cached_property
    def inputs(self) -> int:
        """The number of signals."""
        return width_of(self.signals)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self), self.inputs * self.taps

    @cached_property
    def reach(self) -> int:
        """How far back a row looks."""
        return max(self.delay + self.taps + self.guard - 1, 0)

    @property
    def lead(self) -> int:
        """How far ahead it looks."""
        return max(-self.delay, 0)

    @cached_property
    def usable(self) -> range:
        """The rows that a fit may use."""
        return range(0 if self.initial == "zero" else self.reach, len(self) - self.lead)

    @property
    def labels(self) -> tuple[str, ...]:
        """The signals' names, or numbered ones if they have none."""
        return self.names or numbered(self.inputs, self.has_lags)

    def column_names(self) -> list[str]:
        """A name for each column."""
        return column_names(self.labels, self.taps, self.delay if self.has_lags else None)

    def take(self, rows: Integers) -> Floats:
        """Build some of the rows."""
        at = rows[:, None] - self.delay - np.arange(self.taps)
        inside = at.clip(0, len(self) - 1).ravel()
        pieces = [native(signal[inside]) for signal in self.signals]
        samples = np.column_stack(pieces).astype(np.float64, copy=False)
        samples[at.ravel() != inside] = 0
        by_input = samples.reshape(len(rows), self.taps, self.inputs).transpose(0, 2, 1)
        return by_input.reshape(len(rows), self.shape[1])

    def evaluate(
        self,
        theta: Floats,
        team: Team,
        use: Callable[[slice, Floats], None],
        multiple: int = VECTOR,
        out: Floats | None = None,
    ) -> None:
        """Hand the term's values to `use`, up to a `PIECE` at a time and in any order.

        Pieces start at a `multiple` of rows. Samples outside the record are taken as zero, and a
        row that is not finite gives NaN.
        """
        signals, factors = self.linearised(theta)
        layout = [self.taps] * self.inputs, [self.delay] * self.inputs, np.zeros(self.inputs)

        def on_block(columns: Columns, block: Integers) -> None:
            first, stop = block[0].tolist()
            for start in range(first, stop, PIECE):
                rows = slice(start, min(start + PIECE, stop))
                values = np.empty(rows.stop - start) if out is None else out[rows]
                columns.multiply(start, factors, values)
                use(rows, values)

        context = self.reach, self.lead
        rows = Rows(
            Record(signals, lambda pieces, at: Columns(pieces, at, *layout), *context), team
        )
        rows.run(on_block, rows.blocks(3 + len(theta) / 20, multiple=multiple), here=True)

    def __matmul__(self, theta: ArrayLike) -> Floats:
        theta, values = as_finite_vector(theta, "theta", self.shape[1]), np.empty(len(self))
        with Team() as team:
            self.evaluate(theta, team, lambda *_: None, out=values)
        return values


def numbered(inputs: int, has_lags: bool) -> tuple[str, ...]:
    """Names for signals that came without any."""
    stem = "u" if has_lags else "x"
    return tuple(f"{stem}{k + 1}" for k in range(inputs)) if inputs > 1 else (stem,)


def column_names(labels: Sequence[str], taps: int, delay: int | None) -> list[str]:
    """Those of each signal's lags, such as ``u[k-1]``; without a `delay`, the labels themselves."""
    if delay is None:
        return list(labels)
    shifts = [f"{-lag:+}" if lag else "" for lag in range(delay, delay + taps)]
    return [f"{label}[k{shift}]" for label in labels for shift in shifts]
