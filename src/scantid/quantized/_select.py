"""The number of taps, by the Bayesian information criterion."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Floats, as_count
from scantid._engine.team import Team
from scantid._errors import NotIdentifiableError
from scantid._linalg import Cholesky
from scantid._terms.lags import Lags, lags
from scantid.quantized._fit import fit
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.links import Wiring
from scantid.quantized._model.sensors import Sensor, wire
from scantid.quantized._passes.likelihood import Observations, Sample
from scantid.quantized._result import Fit
from scantid.quantized._solve.maximum import Estimate
from scantid.quantized._solve.newton import Ascent, Outcome
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.problem import NEWTON_STEPS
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
    matrix = lags(u, as_count(max_taps, "max_taps"), delay=delay, initial=initial)
    wiring = wire(sensor, len(matrix))
    with Team(workers, progress) as team:
        sample = Observations(matrix, readings, wiring, weights).whole(team)
        taps = _best_length(sample, wiring, matrix)
    chosen = replace(matrix, taps=taps)
    return fit(chosen, readings, sensor, weights=weights, workers=workers, progress=progress)


def _best_length(sample: Sample, wiring: Wiring, matrix: Lags) -> int:
    """Fit only the lengths that the longest fit's quadratic model cannot rule out.

    A length whose taps run away competes with the likelihood that it approaches.
    """
    lengths = np.arange(1, matrix.taps + 1)
    heights: dict[int, float] = {}

    def attempt(taps: int) -> tuple[Objective, Ascent | None]:
        objective = Objective(
            sample, Coordinates(sample.source, wiring, taps * matrix.inputs, False)
        )
        try:
            ascent = search(objective, 1e-6, NEWTON_STEPS)
        except NotIdentifiableError:
            return objective, None
        heights[taps] = ascent.value
        return objective, ascent

    objective, longest = attempt(matrix.taps)
    price = matrix.inputs * math.log(max(sample.weight, 1)) / 2
    if longest and longest.outcome is Outcome.CONVERGED:
        losses = _losses(Estimate.of(objective, longest), matrix)
        # The quadratic model is the better, the less of the likelihood it has to span.
        doubt = losses * np.minimum(4 * np.sqrt(losses / (1 - longest.value)), 0.9)
        scores = losses + price * lengths
        lengths = lengths[scores - doubt <= (scores + doubt).min()]
        if len(lengths) == 1:
            return int(lengths[0])
    for taps in lengths[lengths < matrix.taps].tolist():
        attempt(taps)
    return max(heights, key=lambda taps: heights[taps] - price * taps, default=1)


def _losses(longest: Estimate, matrix: Lags) -> Floats:
    """The log-likelihood that each length gives up, by Wald's statistic on the taps past it."""
    assert longest.final.matrix is not None
    u, slopes = longest.objective.coordinates.parameters(longest.ascent.z)
    information = Cholesky(longest.final.matrix)
    last_first = np.arange(matrix.shape[1]).reshape(-1, matrix.taps).T[::-1].ravel()
    if longest.singular or not information.definite:
        return np.zeros(matrix.taps)
    tails = Cholesky(slopes[last_first] @ information.inverse() @ slopes[last_first].T)
    if not tails.definite:
        return np.zeros(matrix.taps)
    dropped = np.cumsum((u[last_first] @ tails.whitener()) ** 2) / 2
    return np.append(0, dropped)[: -1 : matrix.inputs][::-1]
