"""What the checks share: one scoring step from the fit towards all their columns at once."""

import functools

import numpy as np

from scantid._arrays import Floats, Integers, frozen
from scantid._linalg import LIFT
from scantid._stack import Each, smaller, strays
from scantid.quantized._checks.significance import MATERIAL, Finding, freedom_of, sized, whitened
from scantid.quantized._model.layout import Kernel
from scantid.quantized._passes.probes import BUSY, Band, probe_pass
from scantid.quantized._passes.scores import group_tests
from scantid.quantized._solve.maximum import Maximum

# The first rows show a material flaw in a typical record at about 6 standard errors.
FIRST_ROWS, MORE_ROWS = 22_000, 132_000
SINGLE_LIFT = 2e-5  # of the diagonal, which outweighs the rounding of single precision
OF_INPUTS = "peak", "tail", "lead", "curve"
SUSPECT = 0.01  # the chance below which a material finding calls for more rows
COLOUR, PERSISTS = 2.5, 3.5  # standard errors of the residuals' correlation: a hint, and a fact


class Evidence:
    """The scores of the further columns on about `rows` rows, perhaps with one for a `peak`.

    A `duty` below 1 makes up for an input that mostly rests.

    Attributes
    ----------
    spread : float
        That of the output and its noise together, in noise scales.
    findings : dict
        Those of each group, given the fit and the widest sensor; and of that sensor's "fields".
    deviates : ndarray
        One for each further column, given its group's earlier ones too.
    """

    def __init__(
        self, found: Maximum, rows: int, duty: float = 1, peak: Band | None = None
    ) -> None:
        likelihood, coordinates = found.objective.likelihood, found.objective.coordinates
        self.found, self.link, self.design = found, coordinates.link, likelihood.record.design
        self.point, sums = coordinates.natural(found.final.z), found.final.sums
        self.rows, self.duty = rows, duty
        assert sums.matrix is not None
        own = sums.matrix[..., Kernel.INDEX, Kernel.INDEX]
        self._single = self.design.chart is None and likelihood.suits_floats(own)
        self.probed = probed = probe_pass(
            likelihood, self.link, self.point, sums, rows, peak, duty, self._single
        )
        self.spread = np.hypot(probed.deviation, self.link.deviation)
        self.coloured = (abs(probed.persistence) > COLOUR) | found.is_coloured
        information = probed.matrix.T[Kernel.INTERCEPT, Kernel.INTERCEPT]
        outcomes, self.deviates = self._tests()
        findings = sized(outcomes, information * self.spread**2)
        self.findings = dict(zip([*probed.layout.groups, "fields"], findings, strict=True))
        for name in OF_INPUTS if duty < 1 else ():  # these act only while the input moves
            chance, size = self.findings[name]
            self.findings[name] = Finding(chance, size / smaller(probed.duty / BUSY, 1) ** 0.5)

    @classmethod
    def gather(cls, found: Maximum) -> "Evidence":
        """Take more rows if they cost little beside the fit, or the first only hint at a flaw."""
        count, least = found.objective.likelihood.count, 20 * found.ascent.z.shape[-1]
        rows = max(FIRST_ROWS, min(count // 100, MORE_ROWS), least)
        found.objective.likelihood.record.find_sizes(found.final.sums.matrix)
        evidence = cls(found, rows)
        if strays(evidence.probed.duty < BUSY):
            evidence = cls(found, rows, evidence.probed.duty)
        if evidence.probed.rows == count or 2 * rows > MORE_ROWS:
            return evidence
        fails, hinted = np.False_, evidence.may_latch
        for each in evidence.findings.values():
            fails = fails | each.fails
            hinted = hinted | ((each.size > MATERIAL) & (each.chance < SUSPECT))
        return cls(found, MORE_ROWS, evidence.duty) if strays(hinted & ~fails) else evidence

    @property
    def may_latch(self) -> Each:
        """Whether the residuals persist as under hysteresis: for one row, and no further."""
        in_question = self.design.has_lags and "hysteresis" in self.link.held
        return in_question & (self.probed.persistence > PERSISTS) & (self.probed.memory < PERSISTS)

    def _tests(self) -> tuple[Floats, Floats]:
        probed, found, p = self.probed, self.found, self.design.size
        jacobian = found.objective.coordinates.jacobian(found.final.z)
        (*lanes, kernel, own), count = jacobian.shape, probed.layout.width
        columns = kernel - Kernel.LINK_SIZE
        directions = np.zeros((*lanes, kernel + count, own + kernel - p + count))
        directions.reshape(*lanes, -1)[..., _ones(p, kernel, own, count)] = 1
        directions[..., :columns, :own] = jacobian[..., Kernel.COLUMNS, :]
        directions[..., Kernel.LINK, :own] = jacobian[..., Kernel.LINK, :]
        model, scores = whitened(
            probed.matrix, probed.scores, directions, SINGLE_LIFT if self._single else LIFT
        )
        freedom, groups = freedom_of(probed.batches, self.coloured), probed.layout.groups.values()
        further = model.root[..., -count:, -count:], scores[..., -count:]
        outcomes, deviates = group_tests(*further, probed.batches, groups, freedom)
        of_fields = group_tests(None, scores, probed.batches, [slice(own, -count)], freedom)[0]
        return np.concatenate([outcomes, of_fields], -2), deviates


@functools.lru_cache(16)
def _ones(p: int, kernel: int, own: int, count: int) -> Integers:
    """Flat places for the directions after the fit's: the sensor's, then further columns."""
    columns, size = kernel - Kernel.LINK_SIZE, kernel + count
    rows = np.r_[p:columns, size - Kernel.LINK_SIZE : size, columns : columns + count]
    return frozen(rows * (own + len(rows)) + own + np.arange(len(rows)))
