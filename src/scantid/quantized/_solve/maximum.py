"""A maximum with its covariance."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._linalg import diagonal, quadratic, times, with_diagonal
from scantid._stack import (
    Each,
    anywhere,
    larger,
    live,
    only,
    settled,
    smaller,
    spread_over,
    strays,
    where,
)
from scantid.quantized._model.layout import Index, Kernel
from scantid.quantized._solve.ascent import Ascent
from scantid.quantized._solve.covariance import LEAST_ROWS, Scatter, fisher_covariance
from scantid.quantized._solve.newton import is_near
from scantid.quantized._solve.objective import Objective, Point

SURE = 3  # standard errors
FEW_NEAR, FAR_SHARE = 400, 0.1  # rows near a threshold, and the share of those beyond its reach


@dataclass(eq=False)
class Maximum:
    """An ascent, the pass at its end, and the inverse of its information (inf if singular).

    `at_bound` holds the sensor's unknowns that the objective had to take as stated. `left_out`
    has the variance that each tap which a prior holds at 0 would have, and 0 for the others.
    """

    objective: Objective
    ascent: Ascent
    final: Point
    fisher: Floats
    whitener: Floats | None
    at_bound: dict[str, float] = field(default_factory=dict)
    left_out: Floats | None = None
    lanes: Each = field(default_factory=live)

    @classmethod
    def of(cls, objective: Objective, ascent: Ascent) -> Self:
        """Work out the information at the end of an ascent."""
        final = ascent.final
        if anywhere(lacks := final is None or ~is_near(objective, final, ascent.z)):
            with only(lacks):
                final = where(lacks, objective.with_information(ascent.z), final)
        if strays(final is None or final.value == -np.inf) or final is None:
            objective.likelihood.record.refuse()
        return cls(objective, ascent, final, *fisher_covariance(objective, final))

    @property
    def singular(self) -> bool:
        """Whether the record says nothing at all about some combination of the unknowns."""
        return self.whitener is None

    @property
    def loglik(self) -> Each:
        """The log-likelihood, without the prior."""
        return self.objective.loglik(self.ascent.z, self.ascent.value)

    @settled
    def information(self) -> Each:
        """That in the index's intercept: roughly the number of rows near a threshold."""
        assert self.final.sums.matrix is not None
        return larger(self.final.sums.matrix.T[Kernel.INTERCEPT, Kernel.INTERCEPT], 1e-200)

    @settled
    def is_sharp(self) -> Each:
        """Whether scores cannot see a much blunter sensor.

        Many rows then lie beyond the noise's reach, and those within it are few or tied.
        """
        assert self.final.sums.bins is not None
        weights = self.final.sums.bins.T[0]
        if not anywhere(far := weights[0] + weights[-1] >= FAR_SHARE * weights.sum(0)):
            return False
        tied = (weights == 0).sum(0) > len(weights) / 2
        return far & ((self.information < FEW_NEAR * self.inflation()) | tied)

    @property
    def settled_by_prior(self) -> Each:
        """How many unknowns' worth of the information is a prior's."""
        precision, taps = self.objective.precision, self.objective.coordinates.unknowns.taps
        if precision is None or self.singular:
            return 0.0
        return np.vecdot(self.fisher[..., taps, taps], precision).sum(-1)

    def in_time_order(self) -> Each:
        """Whether the rows may be. A matrix's are not if they are counts, or sorted by reading."""
        likelihood, levels = self.objective.likelihood, self.objective.coordinates.link.levels
        design = likelihood.record.design
        if (timed := design.has_lags or design.chart is not None) or likelihood.record.is_weighted:
            return timed
        return likelihood.changes() - (levels - 1) > 0.01 * self.information

    @settled
    def scatter(self) -> Scatter | None:
        """That of the batches' scores, if there are two and the information is not singular."""
        batches = self.final.sums.batches
        if self.whitener is None or batches is None or strays(batches.count < 2):
            return None
        return Scatter(self.objective, self.final, self.fisher, self.whitener)

    @settled
    def is_coloured(self) -> Each:
        """Whether the batches show that the rows are not independent."""
        if not anywhere(is_long := self.final.sums.rows >= LEAST_ROWS) or self.scatter is None:
            return False
        with only(suspect := is_long & self.scatter.contradicts_fisher()):
            return anywhere(suspect) and suspect & self.in_time_order()

    @settled
    def cov(self) -> Floats:
        """The covariance of the unknowns."""
        if not (anywhere(self.is_coloured) and self.scatter):
            return self.fisher
        return where(self.is_coloured, self.floored(self.scatter.sandwich()), self.fisher)

    def floored(self, cov: Floats) -> Floats:
        """A covariance with no variance below Fisher's."""
        return with_diagonal(cov, np.maximum(diagonal(self.fisher), diagonal(cov)))

    def inflation(self, unknowns: slice | Integers = slice(None)) -> Each:
        """The largest factor by which colour widens the variance of these unknowns."""
        if not anywhere(self.is_coloured):
            return 1.0
        return (diagonal(self.cov) / diagonal(self.fisher))[..., unknowns].max(-1)

    def precision_slopes(self) -> tuple[Each, tuple[Floats, Floats]]:
        """1 / noise_scale; and its gradient, plain and at a fixed length of the taps.

        A quiet sensor shows it only roughly, but shows well its ratio to that length.
        """
        coordinates, z = self.objective.coordinates, self.ascent.z
        u, slopes = coordinates.parameters(z), coordinates.slopes(z)
        s, slope, taps = u.T[Index.PRECISION], slopes[..., Index.PRECISION, :], u[..., Index.TAPS]
        scales = self.objective.likelihood.record.scales
        pull = taps * np.where(scales.spreads, scales.spreads, 1)[..., : scales.taps] ** 2
        length, of_length = np.vecdot(pull, taps), times(slopes[..., Index.TAPS, :].mT, pull)
        return s, (slope, slope - spread_over(s / (length + (length == 0))) * of_length)

    def precision_of_noise(self) -> tuple[Each, Each]:
        """1 / noise_scale, and the smaller of the standard errors that those gradients give."""
        s, slopes = self.precision_slopes()
        if self.singular:
            return s, math.inf
        return s, larger(smaller(*(quadratic(self.cov, each) for each in slopes)), 0) ** 0.5

    @settled
    def fixes_scale(self) -> Each:
        """Whether an unknown noise scale is surely positive and finite."""
        s, error = self.precision_of_noise()
        return (s > SURE * error) | self.objective.coordinates.link.fixes_scale
