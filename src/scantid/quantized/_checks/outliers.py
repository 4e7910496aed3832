"""A few wild samples that carry the fit."""

import numpy as np

from scantid._linalg import diagonal
from scantid._stack import Each, anywhere, only, spread_over, strays, where
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.significance import Finding, freedom_of, sized, whitened
from scantid.quantized._model.layout import Kernel
from scantid.quantized._passes.scores import group_tests
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.wild import limits_of, wild_samples

HEAVY = 2.5  # a column's rms in the sums over its typical size, from which they may


class Outliers(Diagnostic):
    """A step without the wild rows, if some were seen, or weigh on the score or the information.

    They may bend the taps, or pass for flips. They can also swell the output's spread, so the
    noise is the yardstick.
    """

    name, addition = "outliers", "Leaving out the wildest samples"
    comes_first = True

    def __init__(self, found: Maximum, were_seen: Each) -> None:
        self.finding = Finding()
        if anywhere(suspect := were_seen | self._are_felt(found)):
            with only(suspect):
                self.finding = where(suspect, self._without_them(found), self.finding)
        if strays(self.finding.fails):
            self._samples = wild_samples(found.objective.likelihood.record)

    @staticmethod
    def _without_them(found: Maximum) -> Finding:
        objective, final = found.objective, found.final
        record, coordinates = objective.likelihood.record, objective.coordinates
        v, limits = coordinates.natural(final.z), record.by_input(limits_of(record))
        sums = objective.likelihood.tame_sums(coordinates.link, v, limits)
        if not anywhere(differ := (sums.rows > 0) & (sums.rows < final.sums.rows)):
            return Finding()
        assert sums.matrix is not None and sums.batches is not None
        scores, count = sums.batches.scores, sums.batches.count
        if found.ascent.converged:  # a prior or a bound may hold the score away from 0
            scores = scores - (final.sums.score / spread_over(count))[..., None, :]
        with only(differ):
            scores = whitened(sums.matrix, scores, coordinates.jacobian(final.z))[1]
            outcomes = group_tests(None, scores, count, [slice(None)], freedom_of(count, True))[0]
        (finding,) = sized(outcomes, sums.matrix.T[Kernel.INTERCEPT, Kernel.INTERCEPT])
        return where(differ, finding, Finding())

    def statement(self) -> str:
        return super().statement().replace("its spread", "the noise")

    def remedy(self) -> str:
        return f"They are {self._samples}: if they mark lost samples, write NaN there."

    @staticmethod
    def _are_felt(found: Maximum) -> Each:
        sums, record = found.final.sums, found.objective.likelihood.record
        assert sums.matrix is not None and sums.batches is not None
        scores, sizes = sums.batches.scores.mT, record.by_column(record.sizes)
        weights = np.vecdot(scores, scores) + diagonal(sums.matrix)
        most = HEAVY**2 * weights[..., Kernel.INTERCEPT, None] * sizes * sizes
        return ((sizes != 0) & ~(weights[..., Kernel.COLUMNS] < most)).any(-1)
