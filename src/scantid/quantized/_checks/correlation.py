"""The residuals' correlation with each input, at lags far to either side of the taps."""

from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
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
    lag: int = 0
    start: int = 0
    signal: int = 0


class Correlation:
    """The tallest peak `ahead` of the taps, and that `past` them.

    Under colour, the scatter over all lags gives the standard error.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._lags = evidence, evidence.probed.layout.lags
        self._deviates = evidence.probed.correlation
        if evidence.coloured:
            middle = np.sort(np.abs(self._deviates))[:, len(self._lags) // 2, None]
            self._deviates = self._deviates / np.maximum(1.48 * middle, 1)
        self.ahead = self.past = Peak()
        if _is_tall(np.abs(self._deviates)):
            taps, lagged, looped = np.array(evidence.probed.layout.forms).T[:, :, None]
            lags = np.array(self._lags)
            self.ahead = self._peak((lags < 0) & (lagged > looped))
            self.past = self._peak((lags >= taps) & (lagged > 0))

    def table(self) -> Floats:
        """The lags near the taps or out to a peak, and then a row for each input.

        Where the delays differ, each input's lags count from its own.
        """
        design, probed = self._evidence.design, self._evidence.probed
        taps = max([form.taps or PLANT_LAGS for form in probed.layout.forms], default=1)
        first = max(min(self.ahead.lag, 0) - SHOWN_AHEAD, self._lags.start)
        stop = min(max(self.past.lag, 2 * taps) + SHOWN_PAST, self._lags.stop)
        table = np.full((1 + design.inputs, stop - first), np.nan)
        delays = {part.term.delay for part in design.parts if part.term.has_lags}
        table[0] = np.arange(first, stop) + (delays.pop() if len(delays) == 1 else 0)
        shown = self._deviates[:, first - self._lags.start : stop - self._lags.start]
        for k, form, row in zip(probed.chosen.tolist(), probed.layout.forms, shown, strict=True):
            table[1 + k] = row if form.has_lags else np.nan
            table[1 + k, : -first * form.feedback] = np.nan  # it holds later readings there
        return table

    def _peak(self, where: Array) -> Peak:
        """A tall one is judged as one more column, at the cost of another pass."""
        heights, first = np.abs(self._deviates) * where, self._lags.start
        if not _is_tall(heights[where]):
            return Peak()
        which, place = divmod(int(heights.argmax()), heights.shape[1])
        band, evidence = (which, first + place, first + place + 1), self._evidence
        chance, size = Evidence(evidence.found, evidence.rows, evidence.duty, band).findings["peak"]
        # A few busy batches cannot show by their scatter how sure even a towering peak is.
        chance = min(chance, chi_square_chance(1, (float(heights.max()) / MARGIN) ** 2))
        finding = Finding(min(chance * int(where.sum()), 1.0), size)
        rise = int(np.argmax(heights[which] >= min(RISE, heights.max())))
        return Peak(finding, first + place, first + rise, which) if finding.significant else Peak()


def _is_tall(heights: Floats) -> bool:
    return bool(heights.size) and heights.size * chi_square_chance(1, heights.max() ** 2) < LUCK
