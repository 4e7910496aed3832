"""The residuals' correlation with each input, at lags far to either side of the taps."""

from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._stack import (
    Each,
    anywhere,
    highest,
    larger,
    live,
    only,
    own_lanes,
    picked,
    smaller,
    spread_over,
    where,
)
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.significance import Finding
from scantid.quantized._passes.scores import chi_square_chance

LUCK = 0.02  # the chance of so tall a peak, above which it is not worth a test
RISE = 4.3  # standard errors, at which a peak begins
MARGIN = 3  # the factor by which those errors may be too small
SHOWN_AHEAD, SHOWN_PAST = 10, 30  # lags beside the taps or a peak
PLANT_LAGS = 50  # which stand for a plant's taps


class Peak(NamedTuple):
    """The tallest in some range: what it shows, the lags of its top and its rise, and its input."""

    finding: Finding = Finding()
    lag: Each = 0
    start: Each = 0
    signal: Each = 0


class Correlation:
    """The tallest peak `ahead` of the taps, and that `past` them.

    Under colour, the scatter over all lags gives the standard error.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._lags = evidence, evidence.probed.layout.lags
        self._deviates = evidence.probed.correlation
        if anywhere(coloured := evidence.coloured):
            middle = np.sort(np.abs(self._deviates[coloured]))[..., len(self._lags) // 2, None]
            self._deviates = self._deviates.copy()
            self._deviates[coloured] /= np.maximum(1.48 * middle, 1)
        self.ahead = self.past = Peak()
        heights = np.abs(self._deviates)
        if anywhere(tall := _is_tall(heights, heights.shape[-2] * heights.shape[-1])):
            taps, lagged, looped = np.array(evidence.probed.layout.forms).T[:, :, None]
            lags = np.array(self._lags)
            with only(tall):
                self.ahead = self._peak(heights, (lags < 0) & (lagged > looped))
                self.past = self._peak(heights, (lags >= taps) & (lagged > 0))

    def table(self) -> Floats:
        """The lags near the taps or out to a peak, and then a row for each input.

        Where the delays differ, each input's lags count from its own. In a stack, a lag that is
        there only for other records is NaN.
        """
        design, probed, lanes = (
            self._evidence.design,
            self._evidence.probed,
            self._deviates.shape[:-2],
        )
        taps = max([form.taps or PLANT_LAGS for form in probed.layout.forms], default=1)
        firsts, stops = (
            smaller(self.ahead.lag, 0) - SHOWN_AHEAD,
            larger(self.past.lag, 2 * taps) + SHOWN_PAST,
        )
        first = max(-highest(-firsts), self._lags.start)
        lags = np.arange(first, min(highest(stops), self._lags.stop))
        table = np.full((*lanes, 1 + design.inputs, len(lags)), np.nan)
        delays = {part.term.delay for part in design.parts if part.term.has_lags}
        is_own = (lags >= spread_over(firsts)) & (lags < spread_over(stops))
        np.copyto(table[..., 0, :], lags + (delays.pop() if len(delays) == 1 else 0), where=is_own)
        shown = self._deviates[..., first - self._lags.start :][..., : len(lags)].copy()
        for k, form in enumerate(probed.layout.forms):  # with feedback, earlier lags hold readings
            shown[..., k, : -first * form.feedback if form.has_lags else None] = np.nan
        table[(*own_lanes(), 1 + probed.chosen)] = shown
        return table

    def _peak(self, heights: Floats, among: Array) -> Peak:
        """A tall one is judged as one more column, at the cost of another pass."""
        heights, first, count = heights * among, self._lags.start, int(among.sum())
        if not anywhere(tall := _is_tall(heights, count)):
            return Peak()
        flat, evidence = heights.reshape(*heights.shape[:-2], -1), self._evidence
        (which, place), height = divmod(flat.argmax(-1), len(self._lags)), flat.max(-1)
        with only(tall):
            band = which, first + place, first + place + 1
            chance, size = Evidence(evidence.found, evidence.rows, evidence.duty, band).findings[
                "peak"
            ]
            # A few busy batches cannot show by their scatter how sure even a towering peak is.
            chance = smaller(chance, chi_square_chance(1, (height / MARGIN) ** 2))
            finding = Finding(smaller(chance * count, 1.0), size)
            own = picked(heights.swapaxes(0, -2), which)
            rise = (own >= spread_over(smaller(RISE, height))).argmax(-1)
            peak = Peak(finding, first + place, first + rise, which)
            return where(finding.significant & live(), peak, Peak())


def _is_tall(heights: Floats, count: int) -> Each:
    return count > 0 and count * chi_square_chance(1, heights.max((-2, -1)) ** 2) < LUCK
