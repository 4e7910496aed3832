"""Whether a signal's cumulants support a matched channel."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from scantid._checks import Check, judge
from scantid.blind._moments.statistics import Measured
from scantid.cumulants import Cumulants

BEYOND = 15  # lags past a model's memory that are searched for correlation


def check_match(measured: Measured, misfit: float, second: Cumulants, taps: int) -> Iterator[Check]:
    """`second` holds the signal's covariances, up to `BEYOND` lags past the model's `taps`."""
    fourth = measured.points.fourth
    chance = np.sqrt(measured.cov.diagonal()[fourth].sum()) / np.linalg.norm(
        measured.values[fourth]
    )
    finding = f"Sampling error is {chance:.0%} of the measured cumulants."
    remedy = "The signal is nearly Gaussian or too short, or a few wild samples dominate it."
    yield judge("sampling", chance <= 0.4, finding, remedy)
    finding = f"The channel's cumulants miss the measured ones by {misfit:.0%}."
    remedy = "Try another model."
    yield judge("cumulants", misfit <= 0.1 + 2 * chance, finding, remedy)
    late = np.abs(second.values[taps:])
    yield judge(
        "correlation",
        np.all(late <= 0.02 * second[0] + 6 * second.stderr[taps:]),
        f"Past the model's memory, the output's correlation reaches {late.max() / second[0]:.3f}.",
        "Try more taps.",
    )
