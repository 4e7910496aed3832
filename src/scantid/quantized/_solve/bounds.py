"""Where the unknowns may lie: taps inside a constraint, and flip rates of at least 0."""

from dataclasses import dataclass

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import Cholesky, made_definite
from scantid.quantized._model.constraints import Constraint
from scantid.quantized._model.layout import Unknowns


@dataclass(frozen=True, slots=True)
class Bounds:
    """The steps that stay feasible."""

    unknowns: Unknowns
    within: Constraint | None

    def step(self, z: Floats, score: Floats, curvature: Floats) -> tuple[Floats, bool]:
        """Maximise a quadratic model within the bounds, and say if it was concave.

        Where it is not, its curvature is mirrored, so that the step still leads uphill.
        """
        held = [i for i in self.unknowns.each_rate if z[i] == 0 and score[i] <= 0]
        free = [i for i in self.unknowns.each_rate if i not in held]
        if held:
            curvature, score = _pinned(curvature, score, held, np.zeros(len(z)))
        model = Cholesky(curvature)
        concave = model.definite
        if not concave:
            model = made_definite(curvature)
        step, on_boundary = self._solved(z, score, model, held)
        if any(z[i] + step[i] < 0 for i in free):
            # There are at most two rates: try each way of setting some of them to 0.
            options = []
            for zeroed in [[i] for i in free] + [free] * (len(free) > 1):
                matrix, pull = _pinned(model.matrix, score, zeroed, -z)
                step, on_boundary = self._solved(z, pull, Cholesky(matrix), held + zeroed)
                if all(z[i] + step[i] >= 0 for i in free):
                    options.append((step @ (score - model.matrix @ step / 2), step, on_boundary))
            _, step, on_boundary = max(options, key=lambda option: option[0])
        return step, concave or on_boundary

    def nearest(self, z: Floats, metric: Floats | None = None) -> Floats:
        """The nearest point to z whose taps are inside the constraint."""
        return z + self._correction(z, metric) if self.excludes(z) else z

    def excludes(self, z: Floats) -> bool:
        """Whether the taps lie outside the constraint."""
        return self.within is not None and not self.within._contains(z[self.unknowns.taps])

    def _solved(
        self, z: Floats, score: Floats, model: Cholesky, zeroed: list[int]
    ) -> tuple[Floats, bool]:
        step = model.solve(score)
        if on_boundary := self.within is not None and self.excludes(z + step):
            step += self._correction(z + step, model.matrix)
        if zeroed:
            step[zeroed] = -z[zeroed]
        return step, on_boundary

    def _correction(self, z: Floats, metric: Floats | None) -> Floats:
        """The taps are projected, and the sensor's unknowns follow them."""
        assert self.within is not None
        metric = np.eye(len(z)) if metric is None else metric
        taps, rest = self.unknowns.taps, slice(self.unknowns.taps.stop, None)
        follow = np.linalg.solve(metric[rest, rest], metric[rest, taps])
        reduced = metric[taps, taps] - metric[taps, rest] @ follow
        change = self.within._project(z[taps], reduced) - z[taps]
        return np.concatenate([change, -follow @ change])


def _pinned(matrix: Floats, score: Floats, held: list[int], step: Floats) -> tuple[Floats, Floats]:
    """A quadratic model with the entries `held` of its step fixed, and so cut loose."""
    score, matrix = score - matrix[:, held] @ step[held], matrix.copy()
    matrix[held] = matrix[:, held] = 0
    matrix[held, held], score[held] = 1, step[held]
    return matrix, score
