"""A record and a sensor, with the choice of unknowns, prior and solver for them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NoFiniteEstimateError, NotIdentifiableError, warn
from scantid._kernels.likelihood import SCORE
from scantid._linalg import Cholesky
from scantid.quantized._model.constraints import Region
from scantid.quantized._model.coordinates import Coordinates, ScaledCoordinates
from scantid.quantized._model.links import Wiring
from scantid.quantized._model.priors import Prior, Ridge, SmoothDecay, StableSpline
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._passes.likelihood import Sample
from scantid.quantized._report import report
from scantid.quantized._result import Fit
from scantid.quantized._solve import em as _em
from scantid.quantized._solve.maximum import Estimate, estimate
from scantid.quantized._solve.newton import Outcome, climb
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.starts import Squares

NEWTON_STEPS = 200


@dataclass(frozen=True, eq=False)
class Problem:
    """A record and a sensor, with `taps` of the columns to be fitted."""

    sample: Sample
    wiring: Wiring
    taps: int
    within: Region | None = None
    prior: Prior | None = None
    tol: float = 1e-6
    max_iter: int = NEWTON_STEPS

    def newton(self, theta: Floats | None = None) -> Estimate:
        """The best maximum, trying `theta` as a start too."""
        shaped = self.within is not None or self.prior is not None
        coordinates = Coordinates(self.sample.source, self.wiring, self.taps, shaped)
        objective = Objective(self.sample, coordinates, region=self.within)
        starts: list[Floats] = []
        if shaped and coordinates.scale_is_free:
            # The taps' units hang on the noise scale, so first find that roughly.
            rough = self._rough(coordinates, errors=3)
            s, error = rough.precision_of_noise()
            if s > 3 * error or self.wiring.has_edges:
                objective = replace(objective, coordinates=ScaledCoordinates(coordinates, s))
                u = coordinates.parameters(rough.ascent.z)[0]
                z = np.concatenate([u[: self.taps] / s, [s], u[self.taps + 2 :]])
                starts = [objective.inside(z)]
            else:
                coordinates.relative = True
        found = self._with_prior(objective, starts, theta)
        if coordinates.scale_is_free and not shaped:
            _check_polarity(found, errors=3)
        return found if theta is None else self._from(theta, found)

    def em(self, theta: Floats | None, max_iter: int) -> Estimate:
        """Run the paper's iteration, once Newton's has shown that there is a maximum to reach."""
        best = self.newton(theta)
        objective = best.objective
        squares = Squares(objective)
        gram = squares.gram if objective.precision is None else squares.gram + objective.precision
        z = (
            squares.starts()[0]
            if theta is None
            else objective.coordinates.placed(theta, best.ascent.z)
        )
        point = objective.at(z + objective.projected(z, np.zeros_like(z), gram)[0], SCORE)
        if point is None:
            raise ValueError("The likelihood overflows at start. Give smaller taps.")
        ascent = _em.iterate(objective, point, gram, self.tol, max_iter)
        if ascent.outcome is Outcome.CONVERGED and ascent.value < best.ascent.value - 1e-3:
            warn(
                f"EM reached a local maximum {best.ascent.value - ascent.value:.3g} below the best "
                'one in log-likelihood. Use another start, or method="newton".'
            )
        return Estimate.of(objective, ascent)

    def result(self, found: Estimate, sensor: Sensor) -> Fit:
        """The user's view of an estimate, with a warning for what falls short."""
        coordinates = found.objective.coordinates
        relative = coordinates.relative
        if coordinates.scale_is_free and not isinstance(coordinates, ScaledCoordinates):
            s, error = found.precision_of_noise()
            relative |= s <= 3 * error and not self.wiring.has_edges
            if relative:
                warn(
                    f"The record does not fix the noise scale (1 / noise_scale = {s:.3g} +- "
                    f"{error:.3g}), so taps and threshold are in units of the noise. State "
                    "noise_scale, or move the threshold away from the mean output."
                )
        if found.ascent.outcome is not Outcome.CONVERGED:
            warn(
                f"The fit did not converge in {len(found.ascent.path) - 1} iterations. "
                "Raise max_iter."
                if found.ascent.outcome is Outcome.UNFINISHED
                else "The fit did not converge: the likelihood is too flat to locate its maximum. "
                "Use a prior, a smaller within or a larger tol."
            )
        return report(found, sensor, relative)

    def check_stated_polarity(self, found: Estimate) -> None:
        """If the score pulls a stated noise scale towards the wrong sign, test that sign."""
        wiring, sums = self.wiring, found.final.sums
        if wiring.noise_scale is None or wiring.threshold is None or wiring.has_edges:
            return
        assert sums.matrix is not None
        model = Cholesky(sums.matrix[:-2, :-2].copy())
        if not model.definite or sums.score[:-2] @ model.solve(sums.score[:-2]) < 36:
            return
        freed = replace(wiring, noise_scale=None)
        coordinates = Coordinates(self.sample.source, freed, self.taps, True)
        basis = coordinates.basis
        model = Cholesky(basis.T @ sums.matrix @ basis)
        if coordinates.scale_is_free and model.definite:
            step = model.solve(sums.score @ basis)
            if coordinates.parameters(step)[0][self.taps] < -0.5 / wiring.noise_scale:
                try:
                    self._rough(coordinates, errors=6)
                except (NoFiniteEstimateError, NotIdentifiableError):
                    return

    def _rough(self, coordinates: Coordinates, errors: int) -> Estimate:
        """A fit that shows the noise scale, under a prior just strong enough that one exists."""
        objective = Objective(self.sample, coordinates, np.diag(self._weak(coordinates)))
        found = estimate(objective, 1e-4, NEWTON_STEPS)
        _check_polarity(found, errors)
        return found

    def _weak(self, coordinates: Coordinates) -> Floats:
        """The precisions of a prior that lets each tap move the index by about 3."""
        if not coordinates.units.all():
            Squares(Objective(self.sample, coordinates))
        units = coordinates.units[: self.taps]
        return (np.where(units, units, 1) / 3) ** 2

    def _with_prior(
        self, objective: Objective, starts: list[Floats], guess: Floats | None
    ) -> Estimate:
        if isinstance(self.prior, Ridge):
            objective = replace(objective, precision=np.eye(self.taps) / self.prior.scale**2)
        if not isinstance(self.prior, SmoothDecay):
            return estimate(objective, self.tol, self.max_iter, starts, guess)

        p, matrix = self.taps, self.sample.source.matrix
        taps = matrix.taps if matrix.in_time_order else p
        sizes = self._weak(objective.coordinates).reshape(-1, taps).mean(1) ** -0.5 / 4
        spline = StableSpline(sizes, taps)
        known = None
        for _ in range(30):
            shaped = replace(objective, precision=spline.precision())
            found = estimate(shaped, self.tol, self.max_iter, starts, guess, known)
            z, known, sums = found.final.z, found.ascent, found.final.sums
            starts, jacobian = [known.z], objective.coordinates.jacobian(z)
            assert sums.matrix is not None
            score, fisher = sums.score @ jacobian, jacobian.T @ sums.matrix @ jacobian
            # The sensor's unknowns are integrated out, bar a rate that sits at 0.
            rest = [i for i in range(p, len(z)) if i < objective.coordinates.linear or z[i] > 0]
            cross = fisher[:p, rest]
            follow = np.linalg.lstsq(fisher[np.ix_(rest, rest)], cross.T)[0]
            information = fisher[:p, :p] - cross @ follow
            if spline.adapt(information, score[:p] + information @ z[:p]) < 0.003:
                break
        else:  # the prior's size and decay were still moving
            found.ascent.outcome = Outcome.STUCK
        return found

    def _from(self, theta: Floats, found: Estimate) -> Estimate:
        """The ascent from the user's start, unless `found` is a better maximum."""
        objective = found.objective
        z = objective.inside(objective.coordinates.placed(theta, found.ascent.z))
        ascent = climb(objective, z, self.tol, self.max_iter)
        if ascent is None:
            raise ValueError("The likelihood overflows at start. Give smaller taps.")
        as_high = ascent.value > found.ascent.value - 1e-6 - 1e-12 * abs(ascent.value)
        if as_high and ascent.outcome is Outcome.CONVERGED:
            return Estimate.of(objective, ascent)
        return found


def _check_polarity(found: Estimate, errors: int) -> None:
    """Refuse a noise scale that is negative by `errors` standard errors."""
    s, error = found.precision_of_noise()
    if s < -errors * error:
        raise ValueError(
            f"The readings contradict the sensor: they need a negative noise scale "
            f"(1 / noise_scale = {s:.3g} +- {error:.3g}). Either one_means is the wrong way "
            "round, or the threshold has the wrong sign, or the output has an offset at zero "
            "input; for an offset, leave the threshold unstated."
        )
