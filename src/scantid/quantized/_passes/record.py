"""A design and its readings, checked and made ready for the kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from scantid._arrays import Array, Floats, as_vector
from scantid._engine import Opener, Record, first_row, first_rows, probe
from scantid._errors import place
from scantid._kernels.scores import quantile_ranges
from scantid._linalg import diagonal
from scantid._stack import Each, anywhere, for_each, settled, strays
from scantid._terms.design import Design, Wiring, rail_of
from scantid._terms.term import vectors
from scantid.quantized._model.layout import Kernel, Scales
from scantid.quantized._model.links import Link
from scantid.quantized._model.plants import PoleGuess, WeakPrior
from scantid.quantized._passes.members import Member, Opening, Rails, probe_each

MOST_MOVES = 1000
LONG = 20_000  # rows, from which more samples cost nothing


class SensorRecord:
    """After the design's columns come any per-sample threshold, and the last reading if it matters.

    An `exact` record is for single passes at given taps: its columns are not centred, and its sums
    are all in double precision. A design with plants needs a `guess`. `ranges` are those of an
    earlier record, if this one must keep to its centres and spreads.

    A stack has `members`. The other arguments are then those of the first, which is the longest.
    """

    lanes = True

    def __init__(
        self,
        design: Design,
        readings: Any,
        link: Link,
        weights: Any,
        *,
        exact: bool = False,
        guess: PoleGuess | None = None,
        members: Sequence[Member] = (),
        ranges: Floats | None = None,
    ) -> None:
        self.design, self._levels, self.guess = design, link.levels, guess
        self.readings, self.weights = checked_rows(design, readings, weights)
        self.is_weighted, self.members = weights is not None, members
        self._thresholds = extra = [] if link.thresholds is None else [link.thresholds]
        self._members = members or [Member(design.signals, self.readings, self.weights)]
        self.signals, counts = self._signals_of(self._members[0]), design.wiring.counts
        self.lengths = self.of_each(lambda member: len(member.readings))
        if exact:
            ranges = np.zeros((2, design.inputs + len(extra)))
        self.ranges = self._ranges() if ranges is None else ranges
        self.centres, self.spreads = self.ranges.swapaxes(0, -2)  # of the `signals`' columns
        centres, spreads = self.centres.T, self.spreads.T
        if link.has_band:
            extra, side = [*extra, self.readings], np.ones_like(centres[:1])
            centres = np.concatenate([centres, 0 * side])
            spreads = np.concatenate([spreads, side / 2])
        taps, delays, guards, _, _ = design.wiring
        late = [0] * (len(extra) - link.has_band) + [1] * link.has_band
        wiring = Wiring(
            taps + [1] * len(extra), delays + late, guards + [0] * len(extra), counts, link.has_band
        )
        self._sources = design.sources
        if extra:
            self._sources = np.append(design.sources, design.inputs + np.arange(len(extra)))
        self.scales = Scales(
            design.taps,
            centres[self._sources].T,
            spreads[self._sources].T,
            slice(design.taps, design.size),
        )
        self.prior: WeakPrior | None = None
        self.memory = 0
        if design.chart:
            self._scale_made_columns()
        opening = Opening(wiring, centres.T.copy(), self.is_weighted, link.flips is not None)
        lanes = [
            [*signals, *self._thresholds, *[own] * (1 + link.has_band)]
            + [each for each in (weights, link.flips) if each is not None]
            for signals, own, weights in self._members
        ]
        opener: Opener[Rails] = opening.of_one
        if members:
            opener = partial(opening.of_stack, lanes, design.lead)
        self.arrays = Record(lanes[0], opener, max(design.reach, link.has_band), design.lead)
        if self.arrays.opened is None:
            strays()
        self.fits_floats = not (weights is not None or guess) and not anywhere(
            ~((spreads > 1e-8) & (spreads < 1e8)).all(0)
        )
        """Whether the products of its columns lie well inside the range of single precision."""

    def of_each(self, function: Callable[[Member], Any]) -> Each:
        """A function's value for the record or, in an array, for each live one of a stack."""
        return for_each(lambda lane: function(self._members[lane or 0]))

    def _ranges(self) -> Floats:
        """A centre and a spread for each column, from a few rows, whatever outliers there are."""
        ranges = quantile_ranges(self._sampled(63 if len(self.design) < LONG else 255), 0.25)
        centres, spreads = ranges.T[:, 0], ranges.T[:, 1]
        spreads /= 1.35
        for part in self.design.parts if self.design.is_complex else ():  # rails exchange columns
            real, imaginary = np.split((centres**2 + spreads**2)[part.inputs], 2)
            centres[part.inputs] = 0
            spreads[part.inputs] = np.concatenate([np.sqrt((real + imaginary) / 2)] * 2)
        return ranges

    def _signals_of(self, member: Member) -> list[Array]:
        own, counts = member.signals, self.design.wiring.counts
        return [*(own if counts is None else rail_of(own, counts, 0)[0]), *self._thresholds]

    def _sampled(self, count: int, length: int = 1) -> Floats:
        """Runs of rows from all over the `signals`, side by side."""
        if self.members:
            return probe_each([*map(self._signals_of, self.members)], count, length)
        return np.column_stack(probe(self.signals, count, length))

    def _scale_made_columns(self) -> None:
        """A trend's and a state's act on a part of the rows only."""
        design, (_, centres, spreads, _), made = self.design, self.scales, self._sources < 0
        centres[made], spreads[made] = 0, 0
        for name, each in design.structure.items():
            if each.kind == "trend":
                spreads[design.places[name]] = each.taps**-0.5
        if self.guess:
            self.prior = WeakPrior(design, self.guess.angles[0])
            spreads[self.prior.states] = len(design) ** -0.5
            parameters = np.append(np.zeros(design.taps), self.guess.angles[0])
            for plant in design.plants:
                spreads[plant.weights] = self.guess.spreads[plant.weights]
                self.memory = max(self.memory, plant.lattice(parameters).memory)

    @property
    def guesses(self) -> list[Floats]:
        """The angles to start from. Without plants, there is one empty set."""
        return self.guess.angles if self.guess else [np.empty(0)]

    def for_link(self, link: Link) -> "SensorRecord":
        """The same rows, with the columns that another link needs."""
        return SensorRecord(
            self.design, self.readings, link, self.weights, guess=self.guess, members=self.members
        )

    @settled
    def sizes(self) -> Floats:
        """A typical distance of each of the `signals` from its centre, or 0 if none was seen.

        It is the spread or, for a signal that mostly rests, the median of what movement there is.
        """
        sizes: Floats = self.spreads
        if anywhere(~sizes.all(-1)):
            sizes, samples = sizes.copy(), self._sampled(64, min(64, len(self.design))).mT
            for k in zip(*(sizes == 0).nonzero(), strict=True):
                sizes[k] = _typical_move(samples[k], self.centres[k])
        return sizes

    def find_sizes(self, information: Floats | None) -> None:
        """Search the record for the movement that a pass's matrix shows, and `sizes` missed."""
        if information is None or self.sizes.all():
            return
        owns = self._sources[:, None] == np.arange(self.sizes.shape[-1])
        missed = (diagonal(information)[..., Kernel.COLUMNS] > 0) @ owns & (self.sizes == 0)
        for k in np.flatnonzero(missed) if strays(missed.any(-1)) else ():
            moved = partial(_differs, self.centres[k])
            found = first_rows(vectors(self.signals)[k], moved, MOST_MOVES)
            self.sizes[k] = _typical_move(np.array([value for _, value in found]), self.centres[k])

    def by_column(self, values: Floats) -> Floats:
        """A value for each of the kernel's columns, from one for each signal; else 0."""
        return _extended(values, 0, 2)[..., self._sources]

    @property
    def tap_sizes(self) -> Floats:
        """How far a unit of each linear parameter moves the output, or 1 if that is not known."""
        taps, _, spreads, _ = self.scales
        sizes = np.where(spreads, spreads, self.by_column(self.sizes))[..., :taps]
        return np.where(sizes, sizes, 1)

    def by_input(self, values: Floats) -> Floats:
        """A limit for each of the kernel's inputs, from one for each signal."""
        return _extended(values, np.inf, 1) if self._sources[-1] == values.shape[-1] else values

    def refuse(self) -> NoReturn:
        """Name the first thing that is wrong, once a pass has met something."""
        for signal in self.design.signals:
            if bad := first_row(signal, np.isinf):
                raise ValueError(
                    f"The regressors hold {bad[1]} in {place(bad[0])}. Use NaN for a lost sample."
                )
        weights = self.weights
        if weights is not None and (bad := first_row(weights, lambda w: ~(w >= 0) | np.isinf(w))):
            raise ValueError(
                "weights count rows, so must be finite and not negative; "
                f"{place(bad[0])} is {bad[1]}."
            )
        check_codes(self.readings, self._levels)
        raise ValueError("The regressors are too large to add up. Rescale them.")


def checked_rows(design: Design, readings: Any, weights: Any) -> tuple[Array, Array | None]:
    """The readings and any weights, as vectors that suit a design."""
    given = {"readings": as_vector(readings, "readings", complex_ok=True)}
    given |= {} if weights is None else {"weights": as_vector(weights, "weights")}
    for name, vector in given.items():
        if len(vector) != len(design):
            raise ValueError(
                f"There are {len(vector)} {name} for {len(design)} rows of regressors. "
                "Give one for each row."
            )
    if design.is_complex != (given["readings"].dtype.kind == "c"):
        raise TypeError(
            "Complex regressors go with complex readings, I + 1j * Q, and real ones with real. For "
            "one real reading of a complex input, give its real and imaginary parts as two inputs."
        )
    if not design.usable:
        raise ValueError(
            f"The record has no usable row: it has {len(design)} samples, and a row needs "
            f"{len(design) - design.usable.stop + design.usable.start + 1}."
        )
    if design.chart and not len(design.chart.stretches):
        raise ValueError("The record has no usable row: each is too near a NaN in the input.")
    return given["readings"], given.get("weights")


def check_codes(readings: Array, levels: int) -> None:
    """Name the first reading that the sensor cannot give."""
    rails = [readings.real, readings.imag] if readings.dtype.kind == "c" else [readings]
    codes = np.arange(-(levels == 2), levels)

    def first(test: Callable[[Array], Array]) -> tuple[int, Any] | None:
        return min(filter(None, (first_row(each, test) for each in rails)), default=None)

    if bad := first(lambda y: ~(np.isin(y, codes) | np.isnan(y))):
        allowed = "0 and 1, or -1 and +1" if levels == 2 else f"codes 0 to {codes[-1]}"
        raise ValueError(
            f"readings must be {allowed}, or NaN if lost; {place(bad[0])} is {bad[1]}."
        )
    if (minus_one := first(lambda y: y < 0)) and (zero := first(lambda y: y == 0)):
        raise ValueError(
            f"readings hold both -1 ({place(minus_one[0])}) and 0 ({place(zero[0])}). Use 0 "
            "and 1, or -1 and +1, and NaN for a lost bit."
        )


def _extended(values: Floats, filler: float, count: int) -> Floats:
    longer = np.full((*values.shape[:-1], values.shape[-1] + count), filler, float)
    longer[..., :-count] = values
    return longer


def _differs(centre: float, piece: Array) -> Array:
    return (piece < centre) | (piece > centre)


def _typical_move(samples: Array, centre: float) -> float:
    moves = np.sort(np.abs(samples[_differs(centre, samples)] - centre))
    return float(moves[(len(moves) - 1) // 2]) if len(moves) else 0.0
