"""Matching a model's true cumulants to the measured ones."""

from __future__ import annotations

import numpy as np

from scantid._arrays import Floats
from scantid.blind._model.forms import Form
from scantid.blind._model.least_squares import Descent
from scantid.blind._moments.statistics import Measured, modelled

RIDGE = 2.0  # towards the start, which settles what the cumulants leave open


def match(
    form: Form, measured: Measured, starts: Floats, slack: float, steps: int
) -> tuple[Floats, Floats]:
    """Weighted Gauss-Newton on orders 1 to 4, with `slack` added to each cumulant's error.

    A row of parameters ends with the noise's scale. Returns them, and the costs at each step.
    """
    size = len(measured.values)
    whiten = np.linalg.inv(np.linalg.cholesky(measured.cov + (slack**2 + 1e-12) * np.eye(size))).T
    ridge = np.eye(starts.shape[1]) * (1e-3 if form.is_linear else RIDGE)

    def evaluate(parameters: Floats) -> tuple[Floats, Floats]:
        values, slopes = modelled(form, parameters[:, :-1], measured.points)
        slopes = np.concatenate([slopes, np.zeros_like(slopes[:, :1])], axis=1)
        values[:, 1] += parameters[:, -1] ** 2
        slopes[:, -1, 1] = 2 * parameters[:, -1]
        anchors = np.broadcast_to(ridge, (len(parameters), *ridge.shape))
        return np.hstack([values @ whiten, parameters @ ridge]), np.dstack(
            [slopes @ whiten, anchors]
        )

    targets = np.hstack([np.tile(measured.values @ whiten, (len(starts), 1)), starts @ ridge])
    descent = Descent(evaluate, starts)
    costs = descent.run(targets, 1.0, steps, 1e-3)
    return descent.parameters, costs


def starts_from(form: Form, filters: Floats, quantiles: Floats) -> Floats:
    """Parameters with each filter, the curve that gives the output's quantiles, and some noise."""
    parameters = [
        form.start(each, form.inputs.matched(each, quantiles))
        for each in np.array_split(filters, -(-len(filters) // 8))
    ]
    return np.column_stack([np.vstack(parameters), np.full(len(filters), 0.1)])


def first_filters(measured: Measured, taps: int, count: int, rng: np.random.Generator) -> Floats:
    """Each tap alone, what the slice c4(taps - 1, k, 0) says of a linear channel, then chance."""
    filters = rng.standard_normal((max(count, taps + 2), taps))
    filters[:taps] = np.eye(taps) + 0.05 * filters[:taps] + 0.1
    times = measured.points.times[2]
    edge = (times[:, 1] == 0) & (times[:, 3] == taps - 1)
    if edge.sum() == taps:
        filters[taps] = measured.values[measured.points.fourth][edge] + 1e-9
    return filters
