"""A few wild samples that carry the fit."""

import numpy as np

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

    def __init__(self, found: Maximum, were_seen: bool) -> None:
        objective, self.finding = found.objective, Finding()
        record, coordinates = objective.likelihood.record, objective.coordinates
        if not (were_seen or self._are_felt(found)):
            return
        v, limits = coordinates.natural(found.final.z), record.by_input(limits_of(record))
        sums = objective.likelihood.tame_sums(coordinates.link, v, limits)
        if not 0 < sums.rows < found.final.sums.rows:
            return
        assert sums.matrix is not None and sums.batches is not None
        jacobian = coordinates.jacobian(found.final.z)
        scores = sums.batches.scores
        if found.ascent.converged:  # a prior or a bound may hold the score away from 0
            scores = scores - found.final.sums.score / len(scores)
        scores = whitened(sums.matrix, scores, jacobian)[1]
        outcomes = group_tests(None, scores, [slice(None)], freedom_of(len(scores), True))[0]
        (self.finding,) = sized(outcomes, sums.matrix[Kernel.INTERCEPT, Kernel.INTERCEPT])
        self._samples = wild_samples(record) if self.finding.fails else ""

    def statement(self) -> str:
        return super().statement().replace("its spread", "the noise")

    def remedy(self) -> str:
        return f"They are {self._samples}: if they mark lost samples, write NaN there."

    @staticmethod
    def _are_felt(found: Maximum) -> bool:
        sums, record = found.final.sums, found.objective.likelihood.record
        assert sums.matrix is not None and sums.batches is not None
        scores = sums.batches.scores.T
        weights = (np.vecdot(scores, scores) + sums.matrix.diagonal()).tolist()
        sizes = record.by_column(record.sizes).tolist()
        most = HEAVY**2 * weights[Kernel.INTERCEPT]
        return any(
            size and not weight < most * size * size
            for weight, size in zip(weights, sizes, strict=False)
        )
