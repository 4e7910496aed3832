"""A maximum with its covariance."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from scantid._arrays import Floats, Integers
from scantid.quantized._model.layout import Index, Kernel
from scantid.quantized._solve.ascent import Ascent
from scantid.quantized._solve.covariance import LEAST_ROWS, Scatter, fisher_covariance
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

    @classmethod
    def of(cls, objective: Objective, ascent: Ascent) -> Self:
        """Work out the information at the end of an ascent."""
        final = ascent.final or objective.with_information(ascent.z)
        if final is None or final.information is None:
            objective.likelihood.record.refuse()
        return cls(objective, ascent, final, *fisher_covariance(objective, final))

    @property
    def singular(self) -> bool:
        """Whether the record says nothing at all about some combination of the unknowns."""
        return self.whitener is None

    @property
    def loglik(self) -> float:
        """The log-likelihood, without the prior."""
        return self.objective.loglik(self.ascent.z, self.ascent.value)

    @cached_property
    def information(self) -> float:
        """That in the index's intercept: roughly the number of rows near a threshold."""
        assert self.final.sums.matrix is not None
        return max(float(self.final.sums.matrix[Kernel.INTERCEPT, Kernel.INTERCEPT]), 1e-200)

    @property
    def is_sharp(self) -> bool:
        """Whether scores cannot see a much blunter sensor.

        Many rows then lie beyond the noise's reach, and those within it are few or tied.
        """
        assert self.final.sums.bins is not None
        weights = self.final.sums.bins[:, 0].tolist()
        if weights[0] + weights[-1] < FAR_SHARE * sum(weights):
            return False
        return self.information < FEW_NEAR * self.inflation() or weights.count(0) > len(weights) / 2

    @cached_property
    def in_time_order(self) -> bool:
        """Whether the rows may be. A matrix's are not if they are counts, or sorted by reading."""
        likelihood, levels = self.objective.likelihood, self.objective.coordinates.link.levels
        design = likelihood.record.design
        if (timed := design.has_lags or design.chart is not None) or likelihood.record.is_weighted:
            return timed
        return likelihood.changes - (levels - 1) > 0.01 * self.information

    @cached_property
    def scatter(self) -> Scatter | None:
        """That of the batches' scores, if there are two and the information is not singular."""
        batches = self.final.sums.batches
        if self.whitener is None or batches is None or len(batches.scores) < 2:
            return None
        return Scatter(self.objective, self.final, self.fisher, self.whitener)

    @cached_property
    def is_coloured(self) -> bool:
        """Whether the batches show that the rows are not independent."""
        if self.final.sums.rows < LEAST_ROWS or self.scatter is None:
            return False
        return self.scatter.contradicts_fisher() and self.in_time_order

    @cached_property
    def cov(self) -> Floats:
        """The covariance of the unknowns."""
        if not (self.is_coloured and self.scatter):
            return self.fisher
        return self.floored(self.scatter.sandwich())

    def floored(self, cov: Floats) -> Floats:
        """A covariance with no variance below Fisher's."""
        lack: Floats = np.diag(np.maximum(self.fisher.diagonal() - cov.diagonal(), 0))
        return cov + lack

    def inflation(self, unknowns: slice | Integers = slice(None)) -> float:
        """The largest factor by which colour widens the variance of these unknowns."""
        if not self.is_coloured:
            return 1.0
        return float((self.cov.diagonal() / self.fisher.diagonal())[unknowns].max())

    def precision_slopes(self) -> tuple[float, tuple[Floats, Floats]]:
        """1 / noise_scale; and its gradient, plain and at a fixed length of the taps.

        A quiet sensor shows it only roughly, but shows well its ratio to that length.
        """
        coordinates, z = self.objective.coordinates, self.ascent.z
        u, slopes = coordinates.parameters(z), coordinates.slopes(z)
        s, slope = float(u[Index.PRECISION]), slopes[Index.PRECISION]
        scales = self.objective.likelihood.record.scales
        pull = u[Index.TAPS] * np.where(scales.spreads, scales.spreads, 1)[: scales.taps] ** 2
        return s, (slope, slope - s * (pull @ slopes[Index.TAPS]) / (pull @ u[Index.TAPS] or 1))

    def precision_of_noise(self) -> tuple[float, float]:
        """1 / noise_scale, and the smaller of the standard errors that those gradients give."""
        s, slopes = self.precision_slopes()
        variance = math.inf if self.singular else min(each @ self.cov @ each for each in slopes)
        return s, math.sqrt(max(variance, 0))

    @cached_property
    def fixes_scale(self) -> bool:
        """Whether an unknown noise scale is surely positive and finite."""
        s, error = self.precision_of_noise()
        return s > SURE * error or self.objective.coordinates.link.fixes_scale
