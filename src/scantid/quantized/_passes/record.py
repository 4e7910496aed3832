"""A term and its readings, checked and made ready for the kernels."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from scantid._arrays import Array, Floats, as_vector
from scantid._engine import Record, first_row, probe
from scantid._errors import place
from scantid._kernels.likelihood import LikelihoodKernel
from scantid._kernels.tiles import Columns
from scantid._terms.term import Term
from scantid.quantized._model.layout import Scales
from scantid.quantized._model.links import Link


class SensorRecord:
    """A per-sample threshold is one more column after the term's.

    An `exact` record is for single passes at given taps: its columns are not centred, and its sums
    are all in double precision.
    """

    def __init__(
        self, term: Term, readings: Any, link: Link, weights: Any, *, exact: bool = False
    ) -> None:
        self.term, self._levels = term, link.levels
        self.readings = self._per_row(readings, "readings")
        self._weights = None if weights is None else self._per_row(weights, "weights")
        if term.first_row >= len(term):
            raise ValueError(
                f"The record has no usable row: it has {len(term)} samples, and a row needs "
                f"{term.reach + 1}."
            )
        extra = [] if link.thresholds is None else [link.thresholds]
        taps = [term.taps] * term.inputs + [1] * len(extra)
        delays = [term.delay] * term.inputs + [0] * len(extra)
        signals = [*term.signals, *extra]
        centres, spreads = np.zeros((2, len(taps))) if exact else _quartiles(signals)
        self.scales = Scales(term.shape[1], centres.repeat(taps), spreads.repeat(taps))
        optional = [self._weights, link.flips]
        present = [each is not None for each in optional]
        self._opener = partial(_open, taps, delays, centres, present)
        self._rest = [*extra, self.readings, *(each for each in optional if each is not None)]
        self.fits_floats = weights is None and 1e-8 < spreads.min() <= spreads.max() < 1e8
        """Whether the products of its columns lie well inside the range of single precision."""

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
        return Record([*signals, *self._rest], self._opener, before=self.term.reach)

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
    taps: list[int],
    delays: list[int],
    centres: Floats,
    present: list[bool],
    pieces: Sequence[Array],
    origin: int,
) -> LikelihoodKernel:
    rest = list(pieces)
    flips, weights = (rest.pop() if there else None for there in reversed(present))
    readings = rest.pop()
    return LikelihoodKernel(Columns(rest, origin, taps, delays, centres), readings, weights, flips)


def _quartiles(signals: Sequence[Array]) -> tuple[Floats, Floats]:
    """A centre and a spread for each signal, from a few samples, whatever outliers there are."""
    samples = np.column_stack(probe(signals, 63)).astype(np.float64)
    finite = np.isfinite(samples)
    samples[~finite] = np.nan
    samples.sort(axis=0)
    counts, columns = finite.sum(0), np.arange(samples.shape[1])
    samples[0, counts == 0] = 0
    low, high = samples[counts // 4, columns], samples[counts * 3 // 4, columns]
    return low / 2 + high / 2, (high - low) / 1.35
