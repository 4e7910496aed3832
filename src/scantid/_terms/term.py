"""A term: a part of the index, made from signals and their lags."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from scantid._arrays import Array, Integers
from scantid._engine import native, width_of

MOST_COLUMNS = 4096
Kind: TypeAlias = Literal["lags", "rational", "matrix", "trend"]


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """Row k holds ``signal[k - delay], ..., signal[k - delay - taps + 1]`` for each signal.

    The term is these columns times its parameters; with `poles`, that is only its numerator.
    """

    signals: tuple[Array, ...]
    taps: int = 1
    delay: int = 0
    initial: str = "zero"
    names: tuple[str, ...] | None = None
    feedback: bool = False
    index: Any = None  # pandas' labels of the rows
    guard: int = 0  # further lags that a row must have, so that it is one of a longer term's
    poles: int = 0

    kind: ClassVar[Kind]

    def __post_init__(self) -> None:
        check_columns(self.shape[1])

    def __len__(self) -> int:
        return len(self.signals[0])

    @cached_property
    def inputs(self) -> int:
        """The number of signals."""
        return width_of(self.signals)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Rows and parameters."""
        return len(self), self.inputs * (self.taps + self.poles)

    @property
    def has_lags(self) -> bool:
        """Whether its columns are lags, and so its rows are in time order."""
        return self.kind != "matrix"

    @property
    def is_complex(self) -> bool:
        """Whether any signal is."""
        return any(signal.dtype.kind == "c" for signal in self.signals)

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

    def take(self, rows: Integers) -> Array:
        """Build some of the rows."""
        at = rows[:, None] - self.delay - np.arange(self.taps)
        inside = at.clip(0, len(self) - 1).ravel()
        pieces = [native(signal[inside]) for signal in self.signals]
        samples = np.column_stack(pieces).astype(complex if self.is_complex else float, copy=False)
        samples[at.ravel() != inside] = 0
        by_input = samples.reshape(len(rows), self.taps, self.inputs).transpose(0, 2, 1)
        return by_input.reshape(len(rows), self.inputs * self.taps)


def check_columns(count: int) -> None:
    """Refuse too many, or none."""
    if not 1 <= count <= MOST_COLUMNS:
        raise ValueError(
            f"The regressors have {count:,} columns; the limit is {MOST_COLUMNS:,} and the least "
            "is 1. Samples run down the rows, and there is a column for each tap."
        )


def vectors(signals: Sequence[Array]) -> list[Array]:
    """Each column of some vectors and matrices."""
    return [column for each in signals for column in (each.T if each.ndim == 2 else [each])]


def numbered(stem: str, inputs: int) -> tuple[str, ...]:
    """Names for signals that came without any."""
    return tuple(f"{stem}{k + 1}" for k in range(inputs)) if inputs > 1 else (stem,)
