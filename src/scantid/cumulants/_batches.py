"""The moments of consecutive batches, and the cumulants that they give."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scantid._arrays import Array, Floats
from scantid._engine import Team, share
from scantid._kernels.cumulants import Moments
from scantid.cumulants._lag_region import LagRegion


@dataclass(frozen=True, eq=False)
class Batches:
    """The kernel's sums, a column per batch, with each batch's share of the terms.

    `length` is that of the record or of a segment, and the sums are those of one such.
    """

    region: LagRegion
    sums: Floats
    shares: Floats
    length: int
    segmented: bool = False

    def cumulants(
        self, team: Team, *, unbiased: bool = False, raw: bool = False, each: Floats | None = None
    ) -> tuple[Array, Floats]:
        """The estimates, and the batches' standard deviation about them.

        There is a row for each pattern, over the sorted lags. `raw` asks for the moments, and
        `each` takes the batches' own estimates for a real signal.
        """
        region, parts = self.region, 1 + self.region.is_complex
        counts = self.length - unbiased * np.arange(region.max_lag + 1.0)
        moments = Moments(self.sums, self.shares, counts, region.order, parts, self.segmented)
        lags, count = region.sorted_lags(), len(region.patterns)
        values, spreads = np.empty((count, len(lags), parts)), np.empty((count, len(lags)))

        def fill(at: slice) -> None:
            own = None if each is None else each[at]
            for k, signs in enumerate(region.patterns):
                moments.estimate(signs, lags[at], values[k, at], spreads[k, at], own, raw)

        team.map(fill, share(len(lags), 200 * count * parts**2))
        return values.view(complex if region.is_complex else float)[..., 0], spreads
