"""The number of taps, by the Bayesian information criterion."""

from dataclasses import replace
from typing import Any, Literal

from numpy.typing import ArrayLike

from scantid._arrays import as_count, check_choice
from scantid._engine import Team, serial_blas
from scantid._errors import option, warn
from scantid._terms.design import Design
from scantid._terms.lags import lags
from scantid._terms.term import Term
from scantid.quantized._fit import fit
from scantid.quantized._model.links import Link
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._request import COV_KINDS
from scantid.quantized._result import Fit
from scantid.quantized._selection.lengths import LengthSearch


def select_taps(
    u: ArrayLike,
    readings: ArrayLike,
    sensor: Sensor,
    max_taps: int,
    *,
    delay: int = 0,
    initial: Literal["unknown", "zero"] = "unknown",
    feedback: bool = False,
    weights: ArrayLike | None = None,
    cov: Literal["auto", "fisher", "sandwich"] = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Fit:
    """Fit the number of taps that has the lowest BIC.

    Every length is judged on the same rows, those that `max_taps` can use. The winner is then
    fitted on all the rows that it can use.

    Parameters
    ----------
    u, delay, initial, feedback
        As for `scantid.lags`. Every input gets the same number of taps.
    readings, sensor, weights, cov, workers, progress
        As for `fit`.
    max_taps : int
        The most taps to try for each input. A `FitWarning` says if the best length is near it.

    Returns
    -------
    Fit

    See Also
    --------
    fit : For a given number of taps.

    References
    ----------
    G. Schwarz, "Estimating the dimension of a model", Annals of Statistics 6(2), 1978.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import lags, quantized as qz
    >>> u = np.random.default_rng(0).standard_normal(20_000)
    >>> sensor = qz.Comparator("above", threshold=0.5, noise_scale=1.0, flips=0.05)
    >>> bits = qz.simulate(lags(u, 3), [1, 0.6, -0.4], sensor, rng=1)
    >>> len(qz.select_taps(u, bits, sensor, max_taps=20).theta)
    3
    """
    term = lags(u, as_count(max_taps, "max_taps"), delay=delay, initial=initial, feedback=feedback)
    check_choice(cov, "cov", COV_KINDS)
    common: dict[str, Any] = {"weights": weights, "workers": workers, "progress": progress}
    taps = best_length(term, readings, sensor, **common)
    found = fit(replace(term, taps=taps), readings, sensor, cov=cov, **common)
    warn_at_limit(taps, term.taps)
    return found


def is_near_limit(taps: int, limit: int) -> bool:
    """Whether a longer limit might give a longer filter."""
    return 4 * taps > 3 * limit


def warn_at_limit(taps: int, limit: int) -> None:
    """Say so if the best length leaves little of the limit to spare."""
    if 10 * taps > 9 * limit:
        warn(
            f"The response may be longer than {limit} taps, the most that were tried. Raise "
            f"{option('max_taps')}."
        )


def best_length(
    term: Term, readings: Any, sensor: Sensor, weights: Any, workers: int | None, progress: bool
) -> int:
    """The best number of taps up to the term's."""
    if term.is_complex:
        raise TypeError("The length is chosen for real inputs only. For complex ones, use fit.")
    link = link_of(sensor, Design(term), readings=readings, weights=weights).identifiable()
    with Team(workers, progress) as team, serial_blas():

        def pass_of(taps: int, link: Link) -> LikelihoodPass:
            shorter = replace(term, taps=taps, guard=term.taps - taps)
            return LikelihoodPass(SensorRecord(Design(shorter), readings, link, weights), team)

        return LengthSearch(pass_of, term.taps, link).best()
