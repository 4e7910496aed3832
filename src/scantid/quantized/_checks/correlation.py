"""The residuals' correlation with each input, at lags far to either side of the taps."""

from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.significance import Finding
from scantid.quantized._passes.scores import chi_square_chance

LUCK = 0.02  # the chance of so tall a peak, above which it is not worth a test
RISE = 4.3  # standard errors, at which a peak begins
MARGIN = 3  # the factor by which those errors may be too small
SHOWN_AHEAD, SHOWN_PAST = 10, 30  # lags beside the taps or a peak


class Peak(NamedTuple):
    """The tallest in some range: what it shows, and the lags of its top and of its rise."""

    finding: Finding = Finding()
    lag: int = 0
    start: int = 0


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
            self.ahead = self._peak(self._lags.start, 0)
            self.past = self._peak(evidence.term.taps, self._lags.stop)

    def table(self) -> Floats:
        """The lags near the taps or out to a peak, and then a row for each input."""
        term = self._evidence.term
        first = max(min(self.ahead.lag, 0) - SHOWN_AHEAD, self._lags.start)
        stop = min(max(self.past.lag, 2 * term.taps) + SHOWN_PAST, self._lags.stop)
        table = np.empty((1 + term.inputs, stop - first))
        table[0], table[1:] = np.arange(first + term.delay, stop + term.delay), np.nan
        table[1:][self._evidence.probed.chosen] = self._between(first, stop)
        return table

    def _peak(self, first: int, stop: int) -> Peak:
        """A tall one is judged as one more column, at the cost of another pass."""
        heights = np.abs(self._between(first, stop))
        if not _is_tall(heights):
            return Peak()
        which, place = divmod(int(heights.argmax()), heights.shape[1])
        band, evidence = (which, first + place, first + place + 1), self._evidence
        chance, size = Evidence(evidence.found, evidence.rows, evidence.duty, band).findings["peak"]
        # A few busy batches cannot show by their scatter how sure even a towering peak is.
        chance = min(chance, chi_square_chance(1, (float(heights.max()) / MARGIN) ** 2))
        finding = Finding(min(chance * heights.size, 1.0), size)
        rise = int(np.argmax(heights[which] >= min(RISE, heights.max())))
        return Peak(finding, first + place, first + rise) if finding.significant else Peak()

    def _between(self, first: int, stop: int) -> Floats:
        return self._deviates[:, first - self._lags.start : stop - self._lags.start]


def _is_tall(heights: Floats) -> bool:
    return bool(heights.size) and heights.size * chi_square_chance(1, heights.max() ** 2) < LUCK
