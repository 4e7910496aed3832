"""`estimate` and `of_fir`."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, as_count, as_flag, as_number, as_vector, frozen
from scantid._engine import Team
from scantid._errors import option
from scantid.cumulants._lag_region import LagRegion
from scantid.cumulants._passes import MomentPass
from scantid.cumulants._result import Cumulants

LONG_SEGMENT = 2e6  # nanoseconds of work, from which a segment is a record of its own
LONGER = 16  # the factor on the segments that show the bias
ENDS = 10  # the variance of an estimate over that of the measured bias, about


def estimate(
    x: ArrayLike,
    order: int,
    max_lag: int,
    *,
    segment: int | None = None,
    overlap: float = 0.0,
    unbiased: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Cumulants:
    """Estimate a stationary signal's cumulants at every lag up to `max_lag`.

    Parameters
    ----------
    x : array_like, shape (N,)
        Real or complex, of any type. Its mean is removed.
    order : {2, 3, 4}
    max_lag : int
        The longest span of the lags with 0.
    segment : int, optional
        Average the cumulants of segments of this length, each less its own mean. A shorter tail
        is left out. Short segments bias the estimates, so the default is the whole record. The
        standard errors count that bias, which takes a second pass.
    overlap : float
        The share of a segment that the next one repeats, from 0 to below 1.
    unbiased : bool
        Divide each sum by its number of terms, and not by the length.
    workers : int, optional
        Threads; by default the CPUs that the process may use. The result does not depend on it.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Cumulants

    See Also
    --------
    of_fir : The exact cumulants of a filter's output.

    Examples
    --------
    >>> from scantid import cumulants
    >>> cumulants.estimate([1, -1] * 50, 4, 2)[0, 0, 0]
    -2.0
    """
    signal = as_vector(x, "x", complex_ok=True)
    region = LagRegion.checked(order, max_lag, signal.dtype.kind == "c")
    unbiased = as_flag(unbiased, "unbiased")
    length = len(signal) if segment is None else as_count(segment, "segment")
    if length > len(signal):
        raise ValueError(f"segment={length} is longer than the {len(signal)} samples of x.")
    if region.max_lag >= length:
        holder = "x" if segment is None else "a segment"
        raise ValueError(f"{option('max_lag')} must be less than the {length} samples of {holder}.")
    if not 0 <= as_number(overlap, "overlap") < 1:
        raise ValueError(f"overlap is a share of a segment, from 0 to below 1; got {overlap}.")
    if overlap and segment is None:
        raise ValueError("overlap needs a segment length.")
    step, count = _steps(len(signal), length, overlap)
    used = (count - 1) * step + length
    with Team(workers, progress) as team:
        passes = MomentPass(signal, "x", region, team)
        by_segments = partial(_by_segments, passes, team, unbiased=unbiased)
        values, stderr = by_segments(used, length, overlap)
        if (apart := used // length) > 1:
            # The bias falls as 1 / length, so longer segments show it (Quenouille). The two differ
            # only at the segments' ends, so with long ones a part of the record will do.
            ratio = apart // math.ceil(apart / LONGER)
            wanted = math.ceil(apart / ratio * ENDS * (region.max_lag + 4) / length)
            part = min(wanted, apart // ratio) * ratio * length
            short = by_segments(part, length, 0)[0] if overlap or 3 * part < used else values
            gap = by_segments(used if short is values else part, ratio * length, 0)[0] - short
            stderr = np.hypot(stderr, np.abs(gap) * ratio / (ratio - 1))
    return _result(region, values, stderr, used)


def _steps(samples: int, length: int, overlap: float) -> tuple[int, int]:
    """The distance from one segment to the next, and how many there are."""
    step = max(1, length - math.floor(overlap * length + 1e-9))
    return step, 1 + (samples - length) // step


def _by_segments(
    passes: MomentPass, team: Team, samples: int, length: int, overlap: float, unbiased: bool
) -> tuple[Array, Floats]:
    """The mean of the segments' cumulants, and its sampling error."""
    step, count = _steps(samples, length, overlap)
    if count >= 8 and length * passes.cost < LONG_SEGMENT and length < 1 << 19:
        batches = passes.segments(count, length, step)
        values, spread = batches.cumulants(team, unbiased=unbiased)
        whole, part = (_variance(n, step / length) for n in (count, batches.shares[0] * count))
        return values, spread * math.sqrt(whole / (part - whole))
    values, stderr = np.zeros(1), np.zeros(1)
    for start in range(0, count * step, step):
        batches = passes.whole(start, start + length, passes.mean(start, start + length))
        own, spread = batches.cumulants(team, unbiased=unbiased)
        error = spread / math.sqrt(len(batches.shares) - 1 or math.nan)
        values, stderr = values + own / count, np.hypot(stderr, error)
    return values, stderr * math.sqrt(_variance(count, step / length) / count)


def of_fir(
    taps: ArrayLike, order: int, max_lag: int, *, input_cumulant: complex = 1.0
) -> Cumulants:
    """The cumulants of a filter's output, for independent, identically distributed input.

    Parameters
    ----------
    taps : array_like
        The impulse response, real or complex.
    order : {2, 3, 4}
    max_lag : int
    input_cumulant : float or complex
        The input's cumulant of that order.

    Returns
    -------
    Cumulants
        With standard errors of 0.

    See Also
    --------
    estimate : Those of a record.

    Examples
    --------
    >>> from scantid import cumulants
    >>> cumulants.of_fir([1, 0.5], 3, 1, input_cumulant=2)[1, 0]
    1.0
    """
    gain = as_vector([input_cumulant], "input_cumulant", complex_ok=True)
    response = as_vector(np.atleast_1d(taps), "taps", complex_ok=True)
    if not len(response) or not np.isfinite(gain).all():
        raise ValueError("of_fir needs at least one tap, and a finite input_cumulant.")
    response = response.astype(np.result_type(response, gain, np.float64))
    region = LagRegion.checked(order, max_lag, response.dtype.kind == "c")
    if region.order == 2 and (gain.imag.any() or gain.real < 0):
        raise ValueError(f"At order 2, input_cumulant is a variance; it cannot be {gain[0]}.")
    with Team() as team:
        passes = MomentPass(response, "taps", region, team)
        batches = passes.whole(0, len(response), (0, 0), count=1)
        values = replace(batches, length=1).cumulants(team, raw=True)[0]
    return _result(region, gain * values, np.zeros(values.shape), 0)


def batch_estimates(
    signal: Array, name: str, max_lag: int, count: int, team: Team
) -> tuple[float, list[Floats], Floats]:
    """A real signal's mean, about `count` batches' own cumulants, and the batches' shares.

    There is an array of shape (points, batches) for each order from 1 to 4; the first is centred.
    """
    centre, orders = None, []
    for order in (2, 3, 4):
        passes = MomentPass(signal, name, LagRegion(order, max_lag), team)
        centre = centre or passes.mean(0, len(signal))
        batches = passes.whole(0, len(signal), centre, count)
        orders.append(np.empty((batches.region.size, len(batches.shares))))
        batches.cumulants(team, each=orders[-1])
    means = batches.sums[:1] / len(signal) / batches.shares
    return sum(centre or ()).real, [means, *orders], batches.shares


def _variance(count: float, pace: float) -> float:
    """That of the mean of `count` segments that start `pace` of their length apart, over one's."""
    apart = np.arange(1, min(count, 1 / pace))
    return float(1 + 2 * ((1 - apart / count) * (1 - apart * pace)).sum()) / count


def _result(region: LagRegion, values: Array, stderr: Floats, samples: int) -> Cumulants:
    lags = frozen(region.lags())
    values, stderr = (frozen(region.arranged(table, lags)) for table in (values, stderr))
    return Cumulants(region.order, region.max_lag, lags, values, stderr, samples)
