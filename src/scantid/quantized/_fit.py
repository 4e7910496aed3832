"""`fit`."""

from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from scantid._arrays import Floats
from scantid._checks import verdict
from scantid._engine import Team, serial_blas
from scantid._terms.design import Design
from scantid.quantized._checks.convergence import Convergence
from scantid.quantized._model.constraints import Constraint
from scantid.quantized._model.priors import Prior, priors_of
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._request import Request
from scantid.quantized._result import Fit
from scantid.quantized._solve.estimates import Estimates, estimates_of
from scantid.quantized._solve.guess import pass_for
from scantid.quantized._solve.problem import Problem


def fit(
    regressors: Any,
    readings: ArrayLike,
    sensor: Sensor,
    *,
    weights: ArrayLike | None = None,
    within: Constraint | None = None,
    prior: Prior | Mapping[str, Prior | None] | None = None,
    method: Literal["newton", "em"] = "newton",
    cov: Literal["auto", "fisher", "sandwich"] = "auto",
    start: ArrayLike | None = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Fit:
    """Estimate taps, and whatever the sensor leaves unstated, by maximum likelihood.

    Parameters
    ----------
    regressors : term, matrix or dict
        `scantid.lags`, `scantid.rational`, an array of shape (N, p) or a DataFrame; or a dict of
        those and a `scantid.trend`, whose outputs add up. Rows that hold a NaN are left out.
    readings : array_like, shape (N,)
        Bits (0 and 1, booleans, or -1 and +1) or a `Quantizer`'s codes. NaN is a lost reading.
        Complex readings, I + jQ, give complex taps.
    sensor : Comparator or Quantizer
    weights : array_like, shape (N,), optional
        Frequencies: a weight of 3 equals three copies of the row.
    within : Box or Ball, optional
        A set that holds the taps, if they are real and there is no rational term.
    prior : Ridge, SmoothDecay or Sparse, or a dict of them, optional
        A prior on the taps, or one for each of some terms. The result is then the posterior's mode.
    method : {"newton", "em"}
        ``"em"`` is Algorithm 1 of Guo et al. and nothing else: it climbs to the nearest maximum,
        and refuses no runaway. It needs a fully stated sensor, and is far slower.
    cov : {"auto", "fisher", "sandwich"}
        The kind of covariance. By default it is Fisher's, unless the scores of consecutive batches
        of rows show coloured noise. The sandwich rests on those scores alone.
    start : array_like, shape (p,), optional
        Where EM starts, by default at least squares. Newton tries it beside its own start.
    tol : float
        The distance from the maximum that counts as converged, relative to ``max(1, |theta|)``
        with the columns and the noise scaled to 1.
    max_iter : int, optional
        By default 200 for Newton and 20,000 for EM.
    workers : int, optional
        Threads; by default the CPUs that the process may use. The result does not depend on it.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Fit
        The best finite local maximum, with its `checks` and whether it is `trusted`.

    Raises
    ------
    NotIdentifiableError
        The input is too poor, or the record too short to tell flips from noise.
    NoFiniteEstimateError
        The likelihood has no finite maximum.
    ValueError
        Bad input, or readings that contradict the stated polarity and threshold.

    Warns
    -----
    FitWarning
        If a check fails, or the taps can be given only in units of the noise.

    See Also
    --------
    select_model : Choose the delay, the structure and the order too.
    select_taps : Choose the number of taps too.
    fit_many : Many records in one call.
    Tracker : A record as it arrives.
    simulate : Readings from known taps.

    References
    ----------
    Guo, Xue, Wang and Zhang, "Iterative parameter identification of binary output FIR systems with
    measurement errors", Control Theory & Applications 41(7), 2024.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import lags, quantized as qz
    >>> u = np.random.default_rng(0).standard_normal(100_000)
    >>> sensor = qz.Comparator("below", threshold=1.0, noise_scale=1.0, flips=0.2)
    >>> bits = qz.simulate(lags(u, 2), [-1, 0.5], sensor, rng=1)
    >>> qz.fit(lags(u, 2), bits, sensor).theta.round(1)
    array([-1. ,  0.5])
    """
    request = Request(sensor, within, prior, cov, tol, max_iter, method, start)
    with Team(workers, progress) as team, serial_blas():
        return request.fit(regressors, readings, weights, team)


def unchecked(rows: Floats, bits: Any, sensor: Sensor, weights: Any, prior: Prior) -> Estimates:
    """The maximum alone, for a classifier: it is judged by its predictions, not as a true model."""
    design = Design(rows)
    link = link_of(sensor, design)
    with Team() as team, serial_blas():
        likelihood = pass_for(design, bits, link, weights, team)
        found = Problem(likelihood, link, priors=priors_of(prior, design)).solve()
        verdict("The fit is", [Convergence(found, by_em=False).check()])
        return estimates_of(found, found.fisher)
