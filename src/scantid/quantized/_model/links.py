"""What a sensor tells the solver: the chance of a reading, given the index, and what is unknown.

The index is x = (output - threshold) / noise_scale. A link has two parameters of its own, which
``st_link`` in scantid.h lists for each `kind`.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from scantid._arrays import Array, Floats
from scantid._containers import in_memory
from scantid._stack import Each

NO_TABLE = np.empty(0)


class Rate(NamedTuple):
    """An unknown flip rate, and which of the link's own parameters equal it."""

    name: str
    slots: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Link:
    """That of a comparator. A field that is None is unknown.

    `flips` holds a rate for each sample, if there is one. `held` names the sensor's fields that
    the user left unstated, and that stay at their simplest values until they are `freed`.
    """

    threshold: float | Array | None
    noise_scale: float | None
    logistic: bool = False
    one_is_below: bool = False
    kind: Literal["bits", "bell", "curve", "codes"] = "bits"
    own: tuple[float, float] = (0.0, 0.0)
    table: Floats = field(default_factory=lambda: NO_TABLE)
    rates: tuple[Rate, ...] = ()
    flips: Array | None = None
    offset: float | None = 0.0
    hysteresis: float | None = 0.0
    held: frozenset[str] = frozenset()

    fixes_scale: ClassVar[bool] = False
    """Whether the readings show the noise scale, and its sign, whatever the threshold."""
    own_precision: ClassVar[Floats] = np.zeros(2)
    """The multiple of 1 / noise_scale in each of its own parameters."""

    @property
    def levels(self) -> int:
        """The number of codes."""
        return 2

    @property
    def deviation(self) -> float:
        """The noise's standard deviation, in noise scales."""
        return math.pi / math.sqrt(3) if self.logistic else 1.0

    @property
    def side_of_one(self) -> int:
        """1 if a reading of 1 means "above", and otherwise -1."""
        return -1 if self.one_is_below else 1

    @property
    def every_rate(self) -> tuple[Rate, ...]:
        """The rates of the widest model of constant flips."""
        up, down = ("zero_to_one", "one_to_zero")[:: self.side_of_one]
        return Rate(up, (0,)), Rate(down, (1,))

    @property
    def has_band(self) -> bool:
        """Whether a reading may move the threshold of the next."""
        return self.hysteresis != 0

    @property
    def has_ruler(self) -> bool:
        """Whether stated distances show the noise scale, whatever the offset."""
        return self.fixes_scale or self.thresholds is not None or bool(self.hysteresis)

    @property
    def hides_offset(self) -> bool:
        """Whether an unstated offset and the noise scale are one unknown."""
        unknown = "offset" in self.held and self.noise_scale is None
        return unknown and not self.has_ruler and bool(self.threshold)

    @property
    def targets(self) -> Floats:
        """A typical x for each code, over `gain`, from which least squares makes a start."""
        mostly_wrong = self.kind == "bits" and sum(self.own) > 1
        typical = 2.4 if self.logistic else 1.5
        of_one = -typical if self.one_is_below != mostly_wrong else typical
        return np.array([-of_one, of_one])

    @property
    def width(self) -> float:
        """How far the outer edges lie from the threshold, in the output's units."""
        return (self.hysteresis or 0.0) / 2

    @property
    def thresholds(self) -> Array | None:
        """The threshold, if there is one per sample."""
        return None if isinstance(self.threshold, float | None) else self.threshold

    @property
    def is_concave(self) -> bool:
        """Whether the log-likelihood is: it is if no reading can be wrong."""
        wrong = self.flips is not None or self.kind == "curve" or any(self.own) or self.rates
        return not wrong

    @property
    def own_is_unknown(self) -> bool:
        """Whether its own parameters need derivatives."""
        return bool(self.rates) or (self.fixes_scale and self.noise_scale is None)

    def identifiable(self) -> Self:
        """The link without a threshold that an unknown offset makes useless."""
        return replace(self, threshold=None) if self.hides_offset else self

    def freed(self, names: Collection[str]) -> Self:
        """The link with these of the sensor's fields unknown."""
        changes: dict[str, Any] = dict.fromkeys(names)
        if "flips" in names:
            changes |= {"own": (0.0, 0.0), "rates": self.every_rate}
        return replace(self, held=self.held.difference(names), **changes)

    def index(self, output: Floats, rows: slice) -> Floats:
        """The x of these rows' outputs, for a stated sensor."""
        level = self.threshold if self.thresholds is None else in_memory(self.thresholds[rows])
        level = np.subtract(level, self.offset or 0.0, dtype=np.float64)  # type: ignore[arg-type]
        return np.asarray((output - level) / (self.noise_scale or 1))

    def flips_in(self, rows: slice) -> Floats | None:
        """Those of these rows, if they vary."""
        if self.flips is None:
            return None
        return np.ascontiguousarray(in_memory(self.flips[rows]), np.float64)

    def gain(self, own: Floats, stretch: Each) -> Each:
        """The factor on the `targets`: `stretch`, unless the link's own parameters fix it."""
        return stretch

    def span(self, own: Floats) -> tuple[Each, Each]:
        """The range of x over which the readings change."""
        return (-9.0, 9.0) if self.logistic else (-5.0, 5.0)

    def contrast(self, first: Each, second: Each) -> Each:
        """How much likelier a right reading is than a given wrong one, at these own parameters."""
        return 1 - first - second

    def allows(self, first: Each, second: Each) -> Each:
        """Whether they make sense: of two mirror solutions, the one that is mostly right."""
        return not self.rates or self.contrast(first, second) > 1e-3


@dataclass(frozen=True, eq=False)
class CodeLink(Link):
    """That of a quantizer, whose `table` holds its edges, measured from the threshold."""

    fixes_scale = True
    own_precision = np.array([0.0, 1.0])

    @property
    def levels(self) -> int:
        return len(self.table) - 1

    @property
    def every_rate(self) -> tuple[Rate, ...]:
        return (Rate("flips", (0,)),)

    @property
    def targets(self) -> Floats:
        """The middle of each cell. The outer ones are as wide as their neighbours."""
        bounds = np.pad(self.table[1:-1], 1, "reflect", reflect_type="odd")
        return (bounds[1:] + bounds[:-1]) / 2

    @property
    def width(self) -> float:
        return float(self.targets[-1])

    def gain(self, own: Floats, stretch: Each) -> Each:
        """The factor on the `targets`: 1 / noise_scale."""
        return own.T[1]

    def span(self, own: Floats) -> tuple[Each, Each]:
        low, high = super().span(own)
        return own.T[1] * self.table[1] + low, own.T[1] * self.table[-2] + high

    def contrast(self, first: Each, second: Each) -> Each:
        """How much likelier a right reading is than a given wrong one, at this glitch rate."""
        return 1 - first * self.levels / (self.levels - 1)

    def allows(self, first: Each, second: Each) -> Each:
        """Whether the noise scale is positive, and the readings are mostly right."""
        return (second > 0) & super().allows(first, second)
