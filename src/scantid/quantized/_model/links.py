"""What a sensor tells the solver: its link in the kernels, and which parameters are unknown."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._kernels import likelihood as kernel

NO_TABLE = np.empty(0)


class Rate(NamedTuple):
    """An unknown flip rate, and which of the link's own parameters equal it."""

    name: str
    slots: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Errors:
    """How readings go wrong. `own` and `table` are those of ``st_link`` in scantid.h."""

    kind: int = kernel.BITS
    own: tuple[float, float] = (0.0, 0.0)
    table: Floats = field(default_factory=lambda: NO_TABLE)
    rates: tuple[Rate, ...] = ()
    per_sample: Array | None = None

    @property
    def possible(self) -> bool:
        """Whether a reading can be wrong at all. If not, the log-likelihood is concave."""
        varies = self.per_sample is not None or self.kind == kernel.TABLE_FLIPS
        return varies or any(self.own) or bool(self.rates)


@dataclass(frozen=True, eq=False)
class Wiring:
    """A sensor whose index is x = (output - threshold) / noise_scale.

    Attributes
    ----------
    targets : ndarray
        A typical x for each code, from which least squares makes a start.
    has_edges : bool
        The link measures edges from the threshold, so its second parameter is 1 / noise_scale
        and `targets` are in the output's units.
    """

    errors: Errors
    targets: Floats
    threshold: float | Array | None
    noise_scale: float | None
    logistic: bool = False
    one_is_below: bool = False
    has_edges: bool = False

    @property
    def levels(self) -> int:
        """The number of codes."""
        return len(self.targets)

    @property
    def thresholds(self) -> Array | None:
        """The threshold, if there is one per sample."""
        return (
            None if self.threshold is None or isinstance(self.threshold, float) else self.threshold
        )

    @property
    def stated(self) -> bool:
        """Whether nothing is left to estimate."""
        return not (self.threshold is None or self.noise_scale is None or self.errors.rates)

    @property
    def information(self) -> int:
        """What a fit's covariance comes from: Fisher's matrix costs a link for every code."""
        return kernel.FISHER if self.levels <= 16 else kernel.HESSIAN

    def link(self) -> kernel.Link:
        """The link of the likelihood."""
        errors = self.errors
        with_own = bool(errors.rates) or (self.has_edges and self.noise_scale is None)
        return kernel.Link(
            errors.kind, self.levels, self.logistic, self.one_is_below, with_own, errors.table
        )

    def span(self, second: float) -> tuple[float, float]:
        """The range of x over which the readings change, given the link's second parameter."""
        reach = 9.0 if self.logistic else 5.0
        if not self.has_edges:
            return -reach, reach
        return second * self.errors.table[1] - reach, second * self.errors.table[-2] + reach

    def contrast(self, first: float, second: float) -> float:
        """How much likelier a right reading is than a given wrong one, at these own parameters."""
        return 1 - first * self.levels / (self.levels - 1) if self.has_edges else 1 - first - second
