"""A system that changes during the record, seen in the scores of the final pass's batches."""

import numpy as np

from scantid._arrays import Floats
from scantid._errors import option, place
from scantid._linalg import quadratic, times
from scantid._stack import Each, common, picked, smaller, spread_over
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.significance import freedom_of, sized, worst
from scantid.quantized._model.layout import Kernel
from scantid.quantized._passes.scores import cosine_tests, lone_test
from scantid.quantized._passes.sums import BatchSums
from scantid.quantized._solve.maximum import Maximum

HELD = 0.1  # the scatter of a unit score, below which a prior or a few rows fix its unknown
GROUPS = {"level": slice(0, 1), "gain": slice(1, 2), "response": slice(2, None)}


class Drift(Diagnostic):
    """Slow cosines of time, times each of the `GROUPS`; and the one batch that strays most.

    `course` has a row for each batch: its middle, its shift of the index, and that one's error.
    In a stack, the middle is NaN past a record's own batches.
    """

    name = "drift"

    def __init__(self, found: Maximum, coloured: Each, spread: Each, rows: Each) -> None:
        """`coloured` and `spread` are those of an `Evidence`. The record has so many `rows`."""
        design, batches = found.objective.likelihood.record.design, found.final.sums.batches
        assert batches is not None
        own = batches.information, batches.count
        series, level = _series(found, batches), batches.scores[..., Kernel.INTERCEPT]
        outcomes = cosine_tests(series, *own, GROUPS.values(), coloured, freedom_of(2, coloured))
        lone, tallest, steps = lone_test(level, *own, coloured)
        middles = batches.starts + batches.length // 2
        is_own = np.arange(middles.shape[-1]) < spread_over(batches.count)
        self.course = np.concatenate([np.where(is_own, middles, np.nan)[..., None], steps], -1)
        outcomes = np.concatenate([outcomes, lone], -2)
        self.finding, self._which = worst(*sized(outcomes, found.information * spread**2))
        self._row = smaller(picked(middles.T, tallest), rows - 1)
        self._has_trend = bool(design.chart and design.chart.ramp)

    def statement(self) -> str:
        subjects = [f"A slow change of the {name}" for name in GROUPS]
        self.addition = [*subjects, f"A passing shift near {place(int(self._row))}"][self._which]
        return super().statement()

    def remedy(self) -> str:
        if self._which == 0 and self._has_trend:
            return "Give the trend more pieces."
        if self._which == 0:
            return f"The offset drifts: add a {option('trend')}."
        return (
            "The system changes: fit steady stretches of the record, put NaN over a bad one, or "
            "follow it with a Tracker of short memory."
        )


def _series(found: Maximum, batches: BatchSums) -> Floats:
    """Scores of unit variance: of the level, of the gain, and of all unknowns, whitened."""
    design, scores, scatter = (
        found.objective.likelihood.record.design,
        batches.scores,
        found.scatter,
    )
    driven, matrix = design.driven, found.final.sums.matrix
    taps = found.objective.coordinates.natural(found.final.z)[..., driven]
    assert matrix is not None
    white = scatter.white if scatter else scores[..., :0]
    if found.objective.precision is not None or design.plants:
        white = white[..., common(np.vecdot(white.mT, white.mT) > HELD)]
    series = np.empty((*scores.shape[:-1], 2 + white.shape[-1]))
    series[..., 0] = scores[..., Kernel.INTERCEPT] / spread_over(found.information**0.5)
    length = abs(quadratic(matrix[..., driven, :][..., driven], taps)) ** 0.5
    series[..., 1] = times(scores[..., driven], taps / spread_over(length + (length == 0)))
    series[..., 2:] = white
    return series
