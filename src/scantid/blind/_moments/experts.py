"""The paper's two methods, which replace each unit by one of K tangents, and its baseline.

The two fit a stand-in for the network's fourth-order cumulants, not the cumulants themselves.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scantid._arrays import Floats, Integers
from scantid.blind._model.channels import sigmoid
from scantid.blind._model.forms import Form, Units
from scantid.blind._model.least_squares import Descent
from scantid.blind._moments.statistics import Measured, modelled, of_filters

REACH = 6.0  # the tangents tile [-REACH, REACH]


def responsibilities(priors: Floats, misses: Floats, sharpness: float) -> tuple[Floats, float]:
    """Each expert's share at each lag (eqs. 8 and 10), and the negative log-likelihood.

    `misses` has a row for each expert.
    """
    with np.errstate(divide="ignore"):
        logs = np.log(priors)[:, None] - sharpness * misses**2
    peak = logs.max(axis=0)
    shares = np.exp(logs - peak)
    total = shares.sum(axis=0)
    return shares / total, -float((np.log(total) + peak + np.log(sharpness / np.pi) / 2).sum())


def hidden_cumulants(
    by_unit: Floats, fourth_powers: Floats, measured: Floats, precision: float, variances: Floats
) -> Floats:
    """Each unit's expected cumulants (eq. 18), with the rank-one inverse written out."""
    gains = variances * fourth_powers / (1 / precision + fourth_powers**2 @ variances)
    return np.asarray(by_unit + gains[:, None] * (measured - fourth_powers @ by_unit))


@dataclass(frozen=True, eq=False)
class Tangents:
    """A network, its `pieces` tangents and the cumulants to be matched."""

    form: Units
    measured: Measured
    pieces: int

    @property
    def target(self) -> Floats:
        """The measured fourth-order cumulants."""
        return self.measured.values[self.measured.points.fourth]

    @property
    def slopes(self) -> Floats:
        """The sigmoid's, at the middle of each cell."""
        heights = sigmoid(REACH * ((2 * np.arange(self.pieces) + 1) / self.pieces - 1))
        return heights * (1 - heights)

    def cells(self, inner: Floats) -> Integers:
        """The cell of each unit, a row each, on each window."""
        drive = inner[:, :-1] @ self.form.inputs.x - inner[:, -1:]
        return ((drive / REACH + 1) * self.pieces / 2).clip(0, self.pieces - 1).astype(np.int64)

    def cumulants(self, filters: Floats) -> tuple[Floats, Floats]:
        """Those of linear experts (eq. 9), and their slopes."""
        values, slopes = of_filters(filters, self.measured.points.times[2])
        kurtosis = self.form.inputs.cumulants()[3]
        return kurtosis * values, kurtosis * slopes

    def experts(self, inner: Floats) -> tuple[Floats, Floats]:
        """The experts that the input reaches: their units' slopes, a row each, and their priors."""
        choices, which = np.unique(self.cells(inner).T, axis=0, return_inverse=True)
        return self.slopes[choices], np.asarray(
            np.bincount(which.ravel(), self.form.inputs.chances), float
        )

    def mixture(self, start: Floats, steps: int) -> tuple[Floats, list[float]]:
        """Section 3: EM on the mixture of experts. Returns the best iterate and the way to it."""
        parameters, path, history = start.copy(), list[Floats](), list[float]()
        inner, outer = self.form.split(parameters)
        sharpness = 0.5 / np.mean(self.target**2)
        for _ in range(steps):
            slopes, priors = self.experts(inner)

            # An expert's filter (eq. 7) is linear in the products of outer and inner weights.
            def evaluate(products: Floats, slopes: Floats = slopes) -> tuple[Floats, Floats]:
                values, by_tap = self.cumulants(slopes @ products.reshape(len(outer), -1))
                return values.reshape(1, -1), np.einsum("ni,ntq->itnq", slopes, by_tap).reshape(
                    1, products.size, -1
                )

            descent = Descent(evaluate, (outer[:, None] * inner[:, :-1]).reshape(1, -1))
            shares, objective = responsibilities(
                priors, descent.outputs.reshape(len(priors), -1) - self.target, sharpness
            )
            path.append(parameters.copy())
            history.append(objective)
            targets, weights = np.tile(self.target, (1, len(priors))), shares.reshape(1, -1)
            descent.step(targets, weights)
            descent.step(targets, weights)
            sharpness = len(self.target) / (2 * float(descent.cost(targets, weights)[0]) + 1e-12)
            # Of the ways to split a product, keep the length of the unit's filter.
            products = descent.parameters.reshape(len(outer), -1)
            lengths = np.linalg.norm(products, axis=1) / np.linalg.norm(inner[:, :-1], axis=1)
            outer[:] = np.copysign(lengths + 1e-300, (products * inner[:, :-1]).sum(axis=1))
            inner[:, :-1] = products / outer[:, None]
        return _up_to_the_best(path, history)

    def hierarchy(self, start: Floats, steps: int) -> tuple[Floats, list[float]]:
        """Section 4: the two-level method. Returns the best iterate and the way to it."""
        from scipy.optimize import nnls

        parameters, path, history = start.copy(), list[Floats](), list[float]()
        inner, outer = self.form.split(parameters)
        gains, chances = self.slopes[:, None] ** 4, self.form.inputs.chances
        priors = np.array([np.bincount(row, chances, self.pieces) for row in self.cells(inner)])
        shares = priors[..., None].repeat(len(self.target), axis=2)
        for _ in range(steps):
            by_unit = (shares * gains).sum(axis=1) * self.cumulants(inner[:, :-1])[0]  # eqs. 11, 15
            if history:
                outer[:] = np.copysign(
                    nnls(by_unit.T, self.target, maxiter=1000)[0] ** 0.25, outer
                )  # eq. 13
            path.append(parameters.copy())
            history.append(self.measured.misfit(outer**4 @ by_unit))
            precision = 1 / (np.mean((self.target - outer**4 @ by_unit) ** 2) + 1e-300)
            variances = np.mean(by_unit**2, axis=1)
            hidden = hidden_cumulants(by_unit, outer**4, self.target, precision, variances)

            # Each unit's own EM (eq. 10). Its experts differ only by a gain.
            priors = np.array([np.bincount(row, chances, self.pieces) for row in self.cells(inner)])
            descent = Descent(self.cumulants, inner[:, :-1])
            for unit, own in enumerate(descent.outputs):
                sharpness = 0.5 / (np.mean(hidden[unit] ** 2) + 1e-300)
                shares[unit] = responsibilities(
                    priors[unit], gains * own - hidden[unit], sharpness
                )[0]
            weights = (shares * gains**2).sum(axis=1)
            descent.run(hidden * (shares * gains).sum(axis=1) / weights, weights, 3)
            inner[:, :-1] = descent.parameters
        return _up_to_the_best(path, history)


def _up_to_the_best(path: list[Floats], history: list[float]) -> tuple[Floats, list[float]]:
    """Neither method is monotonic, since the cells move with the weights."""
    best = int(np.nanargmin(history))
    return path[best], history[: best + 1]


def first_networks(form: Units, rng: np.random.Generator) -> Floats:
    """A random network for each tap, whose units lean on that tap, with outputs of variance 1."""
    taps, (mean, variance) = form.inputs.taps, form.inputs.cumulants()[:2]
    parameters = np.zeros((taps, form.hidden * (taps + 2) + 1))
    inner, outer = form.split(parameters)
    noise = rng.standard_normal(inner.shape)
    inner[..., :-1] = (np.eye(taps)[:, None] + 0.2 * noise[..., :-1]) / np.sqrt(variance)
    inner[..., -1] = mean * inner[..., :-1].sum(axis=2) + noise[..., -1]
    outer[:] = rng.uniform(0.5, 1.5, outer.shape)
    outputs, chances = form.evaluate(parameters)[0], form.inputs.chances
    outer /= np.sqrt(outputs**2 @ chances - (outputs @ chances) ** 2)[:, None]
    return parameters


def backpropagate(
    form: Form, measured: Measured, start: Floats, steps: int
) -> tuple[Floats, Floats]:
    """Plain gradient descent on the squared fourth-order misfit (eq. 2), from each row of `start`.

    The learning rate starts high, and is halved whenever a step would make things worse.
    """
    fourth = measured.points.fourth
    target = measured.values[fourth]

    def evaluate(parameters: Floats) -> tuple[Floats, Floats]:
        values, slopes = modelled(form, parameters, measured.points)
        misses = values[:, fourth] - target
        return np.linalg.norm(misses, axis=1), np.einsum("kpq,kq->kp", slopes[..., fourth], misses)

    parameters, rates = start.copy(), np.ones((len(start), 1))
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
    return parameters, np.array(history) / np.linalg.norm(target)
