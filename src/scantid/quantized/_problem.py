"""From a record and a sensor to a maximum: the choice of unknowns and prior, and the refusals."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NoFiniteEstimateError, NotIdentifiableError
from scantid.quantized._checks import polarity, runaway
from scantid.quantized._checks.flips import check_flips
from scantid.quantized._model.constraints import Constraint
from scantid.quantized._model.coordinates import Coordinates, ScaledCoordinates
from scantid.quantized._model.links import Link
from scantid.quantized._model.priors import Prior, Ridge, SmoothDecay
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._solve.ascent import Ascent, Outcome
from scantid.quantized._solve.em import em
from scantid.quantized._solve.evidence import maximise_evidence, weak_precisions
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.newton import newton
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.search import search
from scantid.quantized._solve.starts import Squares

NEWTON_STEPS, EM_STEPS = 200, 20_000
OVERFLOW = "The likelihood overflows at start. Give smaller taps."


@dataclass(frozen=True, eq=False)
class Problem:
    """What `fit` was asked. `start` holds the user's taps."""

    likelihood: LikelihoodPass
    link: Link
    within: Constraint | None
    prior: Prior | None
    start: Floats | None
    tol: float
    max_iter: int

    def by_newton(self) -> Maximum:
        """The best maximum."""
        objective, starts = self._objective(), list[Floats]()
        coordinates = objective.coordinates
        shaped = self.within is not None or self.prior is not None
        if shaped and coordinates.scale_is_free:
            # The taps' units hang on the noise scale, so first find that roughly.
            rough = self._rough(coordinates, polarity.UNKNOWN_ERRORS)
            if rough.fixes_scale:
                scaled = ScaledCoordinates(coordinates, rough.precision_of_noise()[0])
                objective = replace(objective, coordinates=scaled)
                starts = [objective.bounds.nearest(scaled.scaled(rough.ascent.z))]
            else:
                coordinates.relative = True
        found = self._under_prior(objective, partial(self._searched, starts))
        if coordinates.scale_is_free and not shaped:
            polarity.check_polarity(found)
        if self.start is not None:
            found = self._from_start(found)
        if freed := polarity.with_free_scale(found):
            with suppress(NoFiniteEstimateError, NotIdentifiableError):
                self._rough(freed, polarity.STATED_ERRORS)
        return found

    def by_em(self) -> Maximum:
        """Where the paper's iteration ends, from the user's start or from least squares."""
        return self._under_prior(self._objective(), self._iterated)

    def _objective(self) -> Objective:
        shaped = self.within is not None or self.prior is not None
        coordinates = Coordinates(self.link, self.likelihood.record.scales, plain_taps=shaped)
        return Objective(self.likelihood, coordinates, within=self.within)

    def _under_prior(
        self, objective: Objective, solve: Callable[[Objective, Ascent | None], Maximum]
    ) -> Maximum:
        if isinstance(self.prior, SmoothDecay):
            return maximise_evidence(objective, solve)
        if isinstance(self.prior, Ridge):
            identity = np.eye(len(objective.coordinates.used))
            objective = replace(objective, precision=identity / self.prior.scale**2)
        return solve(objective, None)

    def _searched(
        self, starts: Sequence[Floats], objective: Objective, known: Ascent | None
    ) -> Maximum:
        """The best finite maximum, unless the record does not support it."""
        starts = starts if known is None else [known.z]
        ascent = search(objective, self.tol, self.max_iter, starts, self.start, known)
        found = None if ascent.outcome is Outcome.RUNAWAY else Maximum.of(objective, ascent)
        if found and found.singular and objective.within is None:
            found = None
        check_flips(objective, ascent, found, self.max_iter)
        if found:
            return found
        direction = runaway.heading(objective.coordinates, ascent)
        if objective.within is None or not objective.within._bounds(direction):
            raise runaway.refusal(objective.coordinates, direction)
        ascent.outcome = Outcome.STUCK
        return Maximum.of(objective, ascent)

    def _iterated(self, objective: Objective, known: Ascent | None) -> Maximum:
        squares = Squares(objective)
        if objective.precision is None:
            squares.check_rank()
        z = squares.solve()[0] if known is None else known.z
        if known is None and self.start is not None:
            z = objective.bounds.nearest(
                objective.coordinates.placed(self.start, z), squares.normal
            )
        if (ascent := em(objective, z, squares.normal, self.tol, self.max_iter)) is None:
            raise ValueError(OVERFLOW)
        return Maximum.of(objective, ascent)

    def _rough(self, coordinates: Coordinates, errors: int) -> Maximum:
        """A fit that shows the noise scale, under a prior just strong enough that one exists."""
        objective = Objective(self.likelihood, coordinates)
        objective = replace(objective, precision=np.diag(weak_precisions(objective)))
        roughly = replace(self, start=None, tol=1e-4, max_iter=NEWTON_STEPS)
        found = roughly._searched((), objective, None)
        polarity.check_polarity(found, errors)
        return found

    def _from_start(self, found: Maximum) -> Maximum:
        """The ascent from the user's start, unless `found` is a better maximum."""
        assert self.start is not None
        objective = found.objective
        z = objective.bounds.nearest(objective.coordinates.placed(self.start, found.ascent.z))
        if (ascent := newton(objective, z, self.tol, self.max_iter)) is None:
            raise ValueError(OVERFLOW)
        as_high = ascent.value > found.ascent.value - 1e-6 - 1e-12 * abs(ascent.value)
        return Maximum.of(objective, ascent) if as_high and ascent.converged else found
