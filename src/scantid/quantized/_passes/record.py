"""A term and its readings, checked and made ready for the kernels."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from scantid._arrays import Array, Floats, as_vector
from scantid._engine import Record, first_row, first_rows, probe
from scantid._errors import place
from scantid._kernels.likelihood import LikelihoodKernel
from scantid._kernels.scores import quantile_ranges
from scantid._kernels.tiles import Columns
from scantid._terms.term import Term
from scantid.quantized._model.layout import Scales
from scantid.quantized._model.links import Link

MOST_MOVES = 1000
LONG = 20_000  # rows, from which more samples cost nothing


class SensorRecord:
    """After the term's columns come any per-sample threshold, and the last reading if it matters.

    An `exact` record is for single passes at given taps: its columns are not centred, and its sums
    are all in double precision.
    """

    def __init__(
        self, term: Term, readings: Any, link: Link, weights: Any, *, exact: bool = False
    ) -> None:
        self.term, self._levels = term, link.levels
        self.readings = self._per_row(readings, "readings")
        self.is_weighted = weights is not None
        self._weights = None if weights is None else self._per_row(weights, "weights")
        if not term.usable:
            raise ValueError(
                f"The record has no usable row: it has {len(term)} samples, and a row needs "
                f"{len(term) - term.usable.stop + term.usable.start + 1}."
            )
        extra = [] if link.thresholds is None else [link.thresholds]
        taps = [term.taps] * term.inputs + [1] * len(extra)
        delays = [term.delay] * term.inputs + [0] * len(extra)
        self.signals = signals = [*term.signals, *extra]
        centres, spreads = np.zeros((2, len(taps))) if exact else _quartiles(signals)
        self.centres, self._spreads = centres, spreads  # of each of the `signals`' columns
        if link.has_band:
            extra, taps, delays = [*extra, self.readings], [*taps, 1], [*delays, 1]
            centres, spreads = np.append(centres, 0), np.append(spreads, 0.5)
        self._taps = taps
        self._context = max(term.reach, link.has_band), term.lead
        self.scales = Scales(term.shape[1], centres.repeat(taps), spreads.repeat(taps))
        guards = [term.guard] * term.inputs + [0] * len(extra)
        optional = [self._weights, link.flips]
        present = [each is not None for each in optional]
        self._opener = partial(
            _open, (taps, delays, centres, False, link.has_band, guards), present
        )
        self._rest = [*extra, self.readings, *(each for each in optional if each is not None)]
        self.fits_floats = weights is None and all(1e-8 < each < 1e8 for each in spreads.tolist())
        """Whether the products of its columns lie well inside the range of single precision."""

    def for_link(self, link: Link) -> "SensorRecord":
        """The same rows, with the columns that another link needs."""
        return SensorRecord(self.term, self.readings, link, self._weights)

    @cached_property
    def sizes(self) -> Floats:
        """A typical distance of each of the `signals` from its centre, or 0 if none was seen.

        It is the spread or, for a signal that mostly rests, the median of what movement there is.
        """
        sizes: Floats = self._spreads
        if 0 in sizes.tolist():
            sizes = sizes.copy()
            samples = np.column_stack(probe(self.signals, 64, min(64, len(self.term))))
            for k in np.flatnonzero(sizes == 0):
                sizes[k] = _typical_move(samples[:, k], self.centres[k])
        return sizes

    def find_sizes(self, information: Floats | None) -> None:
        """Search the record for the movement that a pass's matrix shows, and `sizes` missed."""
        if information is None or 0 not in self.sizes.tolist():
            return
        columns = [
            column for each in self.signals for column in (each.T if each.ndim == 2 else [each])
        ]
        moves = information.diagonal()[np.cumsum(self._taps) - 1] > 0
        for k in np.flatnonzero((self.sizes == 0) & moves[: len(columns)]):
            found = first_rows(columns[k], partial(_differs, self.centres[k]), MOST_MOVES)
            self.sizes[k] = _typical_move(np.array([value for _, value in found]), self.centres[k])

    def by_column(self, values: Floats, rest: float) -> Floats:
        """A value for each of the kernel's columns, from one for each signal and the `rest`."""
        every = np.append(values, rest) if len(values) < len(self._taps) else values
        return every.repeat(self._taps)

    def _per_row(self, values: Any, name: str) -> Array:
        vector = as_vector(values, name)
        if len(vector) != len(self.term):
            raise ValueError(
                f"There are {len(vector)} {name} for {len(self.term)} rows of regressors. "
                "Give one for each row."
            )
        return vector

    def holding(self, signals: Sequence[Array]) -> Record[LikelihoodKernel]:
        """The record whose columns are the lags of these signals of the term."""
        return Record([*signals, *self._rest], self._opener, *self._context)

    def refuse(self) -> NoReturn:
        """Name the first thing that is wrong, once a pass has met something."""
        for signal in self.term.signals:
            if bad := first_row(signal, np.isinf):
                raise ValueError(
                    f"The regressors hold {bad[1]} in {place(bad[0])}. Use NaN for a lost sample."
                )
        weights = self._weights
        if weights is not None and (bad := first_row(weights, lambda w: ~(w >= 0) | np.isinf(w))):
            raise ValueError(
                "weights count rows, so must be finite and not negative; "
                f"{place(bad[0])} is {bad[1]}."
            )
        codes = np.arange(-(self._levels == 2), self._levels)
        if bad := first_row(self.readings, lambda y: ~(np.isin(y, codes) | np.isnan(y))):
            allowed = "0 and 1, or -1 and +1" if self._levels == 2 else f"codes 0 to {codes[-1]}"
            raise ValueError(
                f"readings must be {allowed}, or NaN if lost; {place(bad[0])} is {bad[1]}."
            )
        minus_one = first_row(self.readings, lambda y: y < 0)
        zero = first_row(self.readings, lambda y: y == 0)
        if minus_one and zero:
            raise ValueError(
                f"readings hold both -1 ({place(minus_one[0])}) and 0 ({place(zero[0])}). Use 0 "
                "and 1, or -1 and +1, and NaN for a lost bit."
            )
        raise ValueError("The regressors are too large to add up. Rescale them.")


def _open(
    layout: tuple[Any, ...], present: list[bool], pieces: Sequence[Array], origin: int
) -> LikelihoodKernel:
    rest = list(pieces)
    flips, weights = (rest.pop() if there else None for there in reversed(present))
    readings = rest.pop()
    columns = Columns(rest, origin, *layout)
    return LikelihoodKernel(columns, readings, weights, flips)


def _differs(centre: float, piece: Array) -> Array:
    return (piece < centre) | (piece > centre)


def _typical_move(samples: Array, centre: float) -> float:
    moves = np.sort(np.abs(samples[_differs(centre, samples)] - centre))
    return float(moves[(len(moves) - 1) // 2]) if len(moves) else 0.0


def _quartiles(signals: Sequence[Array]) -> Floats:
    """A centre and a spread for each signal, from a few samples, whatever outliers there are."""
    samples = np.column_stack(probe(signals, 63 if len(signals[0]) < LONG else 255))
    found = np.array(quantile_ranges(samples.astype(np.float64), 0.25))
    found[1] /= 1.35
    return found
