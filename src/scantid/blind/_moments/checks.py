"""Whether a signal's cumulants support a matched channel."""

from collections.abc import Iterator

import numpy as np

from scantid._checks import Check, judge
from scantid.blind._moments.statistics import Measured
from scantid.cumulants import Cumulants

BEYOND = 15  # lags past a model's memory that are searched for correlation


def check_match(measured: Measured, misfit: float, second: Cumulants, taps: int) -> Iterator[Check]:
    """`second` holds the signal's covariances, up to `BEYOND` lags past the model's `taps`."""
    chance = np.sqrt(measured.fourth_variance / np.mean(measured.fourth**2))
    finding = f"Sampling error is {chance:.0%} of the measured cumulants."
    remedy = "The signal is nearly Gaussian or too short, or a few wild samples dominate it."
    yield judge("sampling", chance <= 0.4, finding, remedy)
    finding = f"The channel's cumulants miss the measured ones by {misfit:.0%}."
    remedy = "Try another model."
    yield judge("cumulants", misfit <= 0.1 + 2 * chance, finding, remedy)
    late, errors = np.abs(second.values[taps:]) / second[0], second.stderr[taps:] / second[0]
    finding = f"Past the model's memory, the output's correlation reaches {late.max():.3f}."
    yield judge("correlation", np.all(late <= 0.02 + 6 * errors), finding, "Try more taps.")
