"""Dai's baseline: plain gradient descent on the squared fourth-order misfit (eq. 2)."""

import numpy as np

from scantid._arrays import Floats
from scantid.blind._model.forms import Form
from scantid.blind._moments.statistics import Measured, modelled


def train(form: Form, measured: Measured, starts: Floats, steps: int) -> tuple[Floats, Floats]:
    """The networks that each row of `starts` leads to, and a row of relative misfits for each.

    The learning rate starts at 1, and is halved whenever a step would make things worse.
    """
    fourth, target = measured.points.fourth, measured.fourth

    def evaluate(parameters: Floats) -> tuple[Floats, Floats]:
        values, slopes = modelled(form, parameters, measured.points)
        misses = values[:, fourth] - target
        return np.linalg.norm(misses, axis=1), np.einsum("kpq,kq->kp", slopes[..., fourth], misses)

    parameters, rates = starts.copy(), np.ones((len(starts), 1))
    cost, gradient = evaluate(parameters)
    history = [cost]
    for _ in range(steps):
        trial = parameters - rates * gradient
        with np.errstate(all="ignore"):
            trial_cost, trial_gradient = evaluate(trial)
        better = trial_cost <= cost
        parameters[better], gradient[better] = trial[better], trial_gradient[better]
        rates[~better] /= 2
        cost = np.where(better, trial_cost, cost)
        history.append(cost)
    return parameters, np.transpose(history) / np.linalg.norm(target)
