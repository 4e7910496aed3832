"""Levenberg-Marquardt steps for many starts at once."""

from collections.abc import Callable

import numpy as np

from scantid._arrays import Floats

Evaluate = Callable[[Floats], tuple[Floats, Floats]]


class LevenbergMarquardt:
    """Rows of parameters, with their outputs and Jacobians. The targets may change at each step."""

    def __init__(self, evaluate: Evaluate, parameters: Floats) -> None:
        self._evaluate, self.parameters = evaluate, parameters.copy()
        self.outputs, self._jacobian = evaluate(self.parameters)
        self._damping = np.full(len(parameters), 1e-3)

    def cost(self, targets: Floats, weights: Floats | float = 1.0) -> Floats:
        """Each row's weighted sum of squares."""
        return np.asarray((weights * (targets - self.outputs) ** 2).sum(axis=1))

    def step(self, targets: Floats, weights: Floats | float = 1.0) -> None:
        """Try one step for each row, and keep those that lower the cost."""
        weighted = self._jacobian * np.atleast_1d(weights)[..., None, :]
        normal = weighted @ self._jacobian.transpose(0, 2, 1)
        diagonal = np.einsum("kpp->kp", normal)
        scale = diagonal + 0.01 * diagonal.mean(axis=1, keepdims=True)
        diagonal += self._damping[:, None] * scale + 1e-100
        pull = weighted @ (targets - self.outputs)[..., None]
        trial = self.parameters + np.linalg.solve(normal, pull)[..., 0]
        with np.errstate(all="ignore"):
            outputs, jacobian = self._evaluate(trial)
            costs = (weights * (targets - outputs) ** 2).sum(axis=1)
        worse = ~(costs <= self.cost(targets, weights))
        if worse.any():
            trial[worse], outputs[worse] = self.parameters[worse], self.outputs[worse]
            jacobian[worse] = self._jacobian[worse]
        self.parameters, self.outputs, self._jacobian = trial, outputs, jacobian
        self._damping = (self._damping * np.where(worse, 8, 1 / 3)).clip(1e-9, 1e9)

    def run(
        self, targets: Floats, weights: Floats | float, steps: int, tol: float = 1e-4
    ) -> Floats:
        """Step until the best cost has settled. Returns the costs, a row for each step."""
        costs = [self.cost(targets, weights)]
        for _ in range(steps):
            self.step(targets, weights)
            costs.append(self.cost(targets, weights))
            if len(costs) > 5 and np.all(costs[-6] - costs[-1] <= tol * costs[-1]):
                break
        return np.array(costs)
