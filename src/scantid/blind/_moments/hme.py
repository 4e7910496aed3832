"""Dai's section 4: estimate each unit's hidden cumulants, then fit each layer to them."""

from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid.blind._model.least_squares import LevenbergMarquardt
from scantid.blind._moments.tangents import Tangents, responsibilities

MATCHING_STEPS = 3  # of a unit's M step, which need only improve


class Hierarchy(NamedTuple):
    """A row for each unit: its filter, its tangents' priors and lambda (eq. 10), and w**4."""

    filters: Floats
    priors: Floats
    sharpness: Floats
    powers: Floats


def train(tangents: Tangents, start: Floats, steps: int) -> tuple[Floats, list[float]]:
    """The best iterate, since the iteration is not monotonic, and the misfits on the way to it."""
    parameters, chances = start.copy(), tangents.form.windows.chances
    (inner, outer), target = tangents.form.split(parameters), tangents.measured.fourth
    priors = np.array([np.bincount(row, chances, tangents.pieces) for row in tangents.cells(inner)])
    state = Hierarchy(inner[:, :-1].copy(), priors.astype(float), np.empty(0), outer**4)
    spreads = [np.mean(unit_cumulants(tangents, state) ** 2, axis=1) + 1e-300]
    path, squares = [state._replace(sharpness=0.5 / spreads[0])], list[float]()
    while True:
        modelled, powers = unit_cumulants(tangents, path[-1]), path[-1].powers
        squares.append(((target - powers @ modelled) ** 2).mean())
        if len(squares) > steps:
            break
        noise, variances = float(np.mean(squares)), np.mean(spreads, axis=0)  # under eq. 18
        hidden, cov = e_step(modelled, powers, target, noise, variances)
        spreads.append(np.mean((hidden - modelled) ** 2, axis=1) + cov.diagonal())
        path.append(m_step(tangents, path[-1], hidden, cov))
    best = int(np.nanargmin(squares))
    inner[:, :-1], outer[:] = path[best].filters, np.copysign(path[best].powers ** 0.25, outer)
    return parameters, np.sqrt(np.array(squares[: best + 1]) / np.mean(target**2)).tolist()


def unit_cumulants(tangents: Tangents, state: Hierarchy) -> Floats:
    """Each unit's, as its tangents' mean (eqs. 11 and 15)."""
    return (state.priors @ tangents.slopes**4)[:, None] * tangents.cumulants(state.filters)[0]


def e_step(
    modelled: Floats, powers: Floats, target: Floats, noise: float, variances: Floats
) -> tuple[Floats, Floats]:
    """Step 1: the mean and covariance of the units' cumulants (eqs. 17 and 18).

    The inverse in eq. 18 is of a diagonal matrix plus one of rank one, and is written out.
    """
    gains = variances * powers / (noise + powers**2 @ variances + 1e-300)
    hidden = modelled + gains[:, None] * (target - powers @ modelled)
    return hidden, np.diag(variances) - np.outer(gains, variances * powers)


def m_step(
    tangents: Tangents, state: Hierarchy, hidden: Floats, cov: Floats, steps: int = MATCHING_STEPS
) -> Hierarchy:
    """Step 2: an EM step of each unit on its `hidden` cumulants (eq. 10), and of eq. 13."""
    from scipy.optimize import nnls

    target = tangents.measured.fourth
    gains = tangents.slopes[:, None] ** 4  # a unit's experts differ only by these
    matching = LevenbergMarquardt(tangents.cumulants, state.filters)
    misses = gains * matching.outputs[:, None] - hidden[:, None]
    e_steps = map(responsibilities, state.priors, misses, state.sharpness)
    shares = np.array([each for each, _ in e_steps])
    weights = (shares * gains**2).sum(axis=1)
    matching.run(hidden * (shares * gains).sum(axis=1) / weights, weights, steps, 0)
    misses = gains * matching.outputs[:, None] - hidden[:, None]
    sharpness = 0.5 / ((shares * misses**2).sum(axis=1).mean(axis=1) + 1e-300)
    # The expected squared miss of eq. 13 is that of the means, plus w**4 @ cov @ w**4 a lag.
    values, vectors = np.linalg.eigh(len(target) * cov)
    rows = np.vstack([hidden.T, (vectors * np.sqrt(values.clip(0))).T])
    powers = nnls(rows, np.pad(target, (0, len(cov))), maxiter=1000)[0]
    return Hierarchy(matching.parameters, shares.mean(axis=2), sharpness, powers)
