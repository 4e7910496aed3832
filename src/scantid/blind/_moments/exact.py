"""Matching a model's true cumulants to the measured ones."""

import numpy as np
from numpy.polynomial import chebyshev

from scantid._arrays import Floats, Rng
from scantid.blind._model.forms import Cascade, Form
from scantid.blind._model.least_squares import LevenbergMarquardt
from scantid.blind._moments.statistics import Measured, modelled
from scantid.blind._sources import Source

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
        outputs = np.hstack([values @ whiten, parameters @ ridge])
        return outputs, np.dstack([slopes @ whiten, anchors])

    targets = np.hstack([np.tile(measured.values @ whiten, (len(starts), 1)), starts @ ridge])
    solver = LevenbergMarquardt(evaluate, starts)
    costs = solver.run(targets, 1.0, steps, 1e-3)
    return solver.parameters, costs


def starts_from(form: Form, filters: Floats, quantiles: Floats) -> Floats:
    """Parameters with each filter, the curve that gives the output's quantiles, and some noise."""
    parameters = form.start(filters, form.windows.matched(filters, quantiles))
    return np.column_stack([parameters, np.full(len(filters), 0.1)])


def first_filters(measured: Measured, taps: int, count: int, rng: Rng) -> Floats:
    """Each tap alone, what the slice c4(taps - 1, k, 0) says of a linear channel, then chance."""
    filters = rng.standard_normal((max(count, taps + 2), taps))
    filters[:taps] = np.eye(taps) + 0.05 * filters[:taps] + 0.1
    times = measured.points.times[2]
    edge = (times[:, 1] == 0) & (times[:, 3] == taps - 1)
    if edge.sum() == taps:
        filters[taps] = measured.fourth[edge] + 1e-9
    return filters


def monotonic(form: Form, parameters: Floats) -> Floats:
    """Sort a Hammerstein curve's values: no cumulant sees the order of equally likely ones."""
    windows = form.windows
    if not isinstance(form, Cascade) or form.front > 1 or form.degree == 1:
        return parameters
    if isinstance(windows.source, Source) and np.ptp(windows.source.probabilities) > 1e-9:
        return parameters
    x, sorted_rows = np.unique(windows.x[0]), parameters.copy()
    for row in sorted_rows:
        basis = chebyshev.chebvander(np.sign(row[0]) * x, form.degree)
        values = basis[:, 1:] @ row[form.taps : -1]
        rising = np.sort(values)
        target = max(rising, rising[::-1], key=lambda each: abs((x - x.mean()) @ each))
        series = np.linalg.lstsq(basis, target)[0]
        row[form.taps : -1], row[-1] = series[1:], row[-1] + series[0] * row[1 : form.taps].sum()
    return sorted_rows
