"""Dai's section 3: EM on a mixture of linear experts, then least squares back to the network."""

from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid.blind._model.least_squares import LevenbergMarquardt
from scantid.blind._moments.tangents import Tangents, responsibilities

MATCHING_STEPS = 3  # of an M step, which need only improve
LEAST_GAIN = 1e-3  # in log-likelihood, of an iteration


class Mixture(NamedTuple):
    """The parameters of eq. 8: a filter and a prior for each expert, and lambda."""

    filters: Floats
    priors: Floats
    sharpness: float


def train(tangents: Tangents, start: Floats, steps: int) -> tuple[Floats, list[float]]:
    """The network that EM leads to, and minus the log-likelihood at each iteration."""
    parameters, history = start.copy(), list[float]()
    inner, outer = tangents.form.split(parameters)
    choices, which = np.unique(tangents.cells(inner).T, axis=0, return_inverse=True)
    slopes = tangents.slopes[choices]  # a row for each expert that the input reaches
    priors = np.bincount(which.ravel(), tangents.form.windows.chances).astype(float)
    filters = slopes * outer @ inner[:, :-1]  # eq. 7
    mixture = Mixture(filters, priors, _sharpness(tangents, (tangents.measured.fourth**2).mean()))
    while True:
        shares, objective = e_step(tangents, mixture)
        history.append(objective)
        if len(history) > steps or (len(history) > 1 and history[-2] - objective < LEAST_GAIN):
            break
        mixture = m_step(tangents, mixture, shares)
    inner[:, :-1], outer[:] = to_network(mixture.filters, slopes, inner[:, :-1], outer)
    return parameters, history


def e_step(tangents: Tangents, mixture: Mixture) -> tuple[Floats, float]:
    """Each expert's share at each lag, and minus the log-likelihood."""
    misses = tangents.cumulants(mixture.filters)[0] - tangents.measured.fourth
    return responsibilities(mixture.priors, misses, mixture.sharpness)


def m_step(
    tangents: Tangents, mixture: Mixture, shares: Floats, steps: int = MATCHING_STEPS
) -> Mixture:
    """Each expert matches the cumulants by itself, weighted by its shares."""
    totals, target = shares.sum(axis=1), tangents.measured.fourth
    matching = LevenbergMarquardt(tangents.cumulants, mixture.filters)
    costs = matching.run(target, shares / (totals[:, None] + 1e-300), steps, 0)[-1]
    priors = totals / len(target)
    return Mixture(matching.parameters, priors, _sharpness(tangents, priors @ costs))


def to_network(
    filters: Floats, slopes: Floats, inner: Floats, outer: Floats
) -> tuple[Floats, Floats]:
    """Eq. 7 by least squares, which fixes only the products of outer and inner weights.

    Each unit keeps the length of its filter, and what the experts leave open stays as it was.
    """
    products = outer[:, None] * inner
    products += np.linalg.lstsq(slopes, filters - slopes @ products)[0]
    sizes = np.linalg.norm(products, axis=1) / np.linalg.norm(inner, axis=1) + 1e-300
    outer = np.copysign(sizes, (products * inner).sum(axis=1))
    return products / outer[:, None], outer


def _sharpness(tangents: Tangents, mean_square: float) -> float:
    """Experts outnumber lags, so lambda would grow for ever; the sampling error bounds it."""
    return 0.5 / max(float(mean_square), tangents.measured.fourth_variance, 1e-12)
