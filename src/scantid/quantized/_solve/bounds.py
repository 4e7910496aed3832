"""Where the unknowns may lie: taps inside a constraint, and flip rates of at least 0."""

from dataclasses import dataclass

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import Cholesky, inner, mended, quadratic
from scantid._stack import Each, anywhere, only, spread_over, where
from scantid.quantized._model.constraints import Constraint
from scantid.quantized._model.layout import Unknowns


@dataclass(frozen=True, slots=True)
class Bounds:
    """The steps that stay feasible."""

    unknowns: Unknowns
    within: Constraint | None

    def step(self, z: Floats, score: Floats, curvature: Floats) -> tuple[Floats, Each]:
        """Maximise a quadratic model within the bounds, and say if it was concave.

        Where it is not, its curvature is mirrored, so that the step still leads uphill.
        """
        held = {i: (z.T[i] == 0) & (score.T[i] <= 0) for i in self.unknowns.each_rate}
        curvature, score = _pinned(curvature, score, held, z)
        model = Cholesky(curvature)
        concave, model = model.definite, mended(model)
        step, on_boundary = self._solved(z, score, model, held)
        if held and anywhere(crosses := self._crosses(z + step)):
            # There are at most two rates: try each way of setting some of them to 0.
            best: Each = -np.inf
            for zeroed in [[i] for i in held] + [[*held]] * (len(held) > 1):
                pins = {i: each | (i in zeroed) for i, each in held.items()}
                with only(crosses):
                    matrix, pull = _pinned(model.matrix, score, pins, z)
                    option = self._solved(z, pull, Cholesky(matrix), pins)
                rise = inner(option[0], score) - quadratic(model.matrix, option[0]) / 2
                better = crosses & ~self._crosses(z + option[0]) & (rise > best)
                step, on_boundary, best = where(better, (*option, rise), (step, on_boundary, best))
        return step, np.True_ if on_boundary else concave

    def nearest(self, z: Floats, metric: Floats | None = None) -> Floats:
        """The nearest point to z whose taps are inside the constraint."""
        return z + self._correction(z, metric) if self.excludes(z) else z

    def excludes(self, z: Floats) -> bool:
        """Whether the taps lie outside the constraint."""
        return self.within is not None and not self.within._contains(z[self.unknowns.taps])

    def _crosses(self, z: Floats) -> Each:
        rates = z.T[self.unknowns.rates]
        return (rates[0] < 0) | (rates[-1] < 0)

    def _solved(
        self, z: Floats, score: Floats, model: Cholesky, pins: dict[int, Each]
    ) -> tuple[Floats, bool]:
        step = model.solve(score)
        if on_boundary := self.within is not None and self.excludes(z + step):
            step += self._correction(z + step, model.matrix)
        for i, pinned in pins.items():
            step.T[i] = where(pinned, -z.T[i], step.T[i])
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


def _pinned(
    matrix: Floats, score: Floats, pins: dict[int, Each], z: Floats
) -> tuple[Floats, Floats]:
    """The quadratic model of the other entries, given that the pinned ones go to 0."""
    for i, pinned in pins.items():
        if anywhere(pinned):
            score, matrix = score + matrix[..., i] * spread_over(z.T[i] * pinned), matrix.copy()
            matrix[pinned, i] = matrix[pinned, :, i] = 0
            matrix[pinned, i, i] = 1
    return matrix, score
