"""The number of taps, by the Bayesian information criterion."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Floats, Integers, as_count
from scantid._engine import Team, serial_blas
from scantid._errors import NotIdentifiableError
from scantid._linalg import Cholesky
from scantid._terms.lags import lags
from scantid.quantized._fit import fit
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.links import Link
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._problem import NEWTON_STEPS
from scantid.quantized._result import Fit
from scantid.quantized._solve.ascent import Ascent
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.search import search


def select_taps(
    u: ArrayLike,
    readings: ArrayLike,
    sensor: Sensor,
    max_taps: int,
    *,
    delay: int = 0,
    initial: Literal["unknown", "zero"] = "unknown",
    weights: ArrayLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Fit:
    """Fit the number of taps that has the lowest BIC.

    Every length is judged on the same rows, those that `max_taps` can use. The winner is then
    fitted on all the rows that it can use.

    Parameters
    ----------
    u, delay, initial
        As for `scantid.lags`. Every input gets the same number of taps.
    readings, sensor, weights, workers, progress
        As for `fit`.
    max_taps : int
        The most taps to try for each input.

    Returns
    -------
    Fit
    """
    term = lags(u, as_count(max_taps, "max_taps"), delay=delay, initial=initial)
    link = link_of(sensor, len(term))
    with Team(workers, progress) as team, serial_blas():
        taps = _best_length(LikelihoodPass(SensorRecord(term, readings, link, weights), team), link)
    chosen = replace(term, taps=taps)
    return fit(chosen, readings, sensor, weights=weights, workers=workers, progress=progress)


def _best_length(likelihood: LikelihoodPass, link: Link) -> int:
    """Fit only the lengths that the longest fit's quadratic model cannot rule out.

    A length whose taps run away competes with the likelihood that it approaches.
    """
    term, scales = likelihood.record.term, likelihood.record.scales
    lengths, columns = np.arange(1, term.taps + 1), np.arange(scales.taps).reshape(-1, term.taps)
    heights: dict[int, float] = {}

    def attempt(taps: int) -> tuple[Objective, Ascent | None]:
        used = columns[:, :taps].ravel().tolist()
        objective = Objective(likelihood, Coordinates(link, scales, used))
        try:
            ascent = search(objective, 1e-6, NEWTON_STEPS)
        except NotIdentifiableError:
            return objective, None
        heights[taps] = ascent.value
        return objective, ascent

    objective, longest = attempt(term.taps)
    price = term.inputs * math.log(max(likelihood.weight, 1)) / 2
    if longest and longest.converged:
        losses = _losses(Maximum.of(objective, longest), columns)
        # The quadratic model is the better, the less of the likelihood it has to span.
        margins = losses * np.minimum(4 * np.sqrt(losses / (1 - longest.value)), 0.9)
        scores = losses + price * lengths
        lengths = lengths[scores - margins <= (scores + margins).min()]
        if len(lengths) == 1:
            return int(lengths[0])
    for taps in lengths[lengths < term.taps].tolist():
        attempt(taps)
    return max(heights, key=lambda taps: heights[taps] - price * taps, default=1)


def _losses(longest: Maximum, columns: Integers) -> Floats:
    """The log-likelihood that each length gives up, by Wald's statistic on the taps past it."""
    assert longest.final.information is not None
    coordinates, z = longest.objective.coordinates, longest.ascent.z
    (inputs, taps), last_first = columns.shape, columns.T[::-1].ravel()
    information, slopes = Cholesky(longest.final.information), coordinates.slopes(z)[last_first]
    if longest.singular or not information.definite:
        return np.zeros(taps)
    tails = Cholesky(slopes @ information.inverse() @ slopes.T)
    if not tails.definite:
        return np.zeros(taps)
    dropped = np.cumsum((coordinates.parameters(z)[last_first] @ tails.whitener()) ** 2) / 2
    return np.append(0, dropped)[:-1:inputs][::-1]
