"""From a record and a sensor to a maximum: the choice of unknowns and prior, and the refusals."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NoFiniteEstimateError, NotIdentifiableError
from scantid._stack import strays
from scantid.quantized._model.constraints import Constraint
from scantid.quantized._model.coordinates import Coordinates, ScaledCoordinates
from scantid.quantized._model.links import Link
from scantid.quantized._model.priors import Prior
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._solve.ascent import Ascent, Outcome
from scantid.quantized._solve.em import em
from scantid.quantized._solve.evidence import maximise_evidence, units_of
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.newton import newton
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.quiet import quietest
from scantid.quantized._solve.refusals import polarity, runaway
from scantid.quantized._solve.refusals.flips import check_flips
from scantid.quantized._solve.search import search
from scantid.quantized._solve.signal import least_squares_chance, signal_chance
from scantid.quantized._solve.starts import Squares
from scantid.quantized._solve.tuners import WEAK

NEWTON_STEPS, EM_STEPS = 200, 20_000
REFUSALS = NoFiniteEstimateError, NotIdentifiableError
NO_SIGNAL = 0.01  # the chance above which an input counts as explaining nothing
OVERFLOW = "The likelihood overflows at start. Give smaller taps."


@dataclass(frozen=True, eq=False)
class Problem:
    """What `fit` was asked. `start` holds the design's parameters."""

    likelihood: LikelihoodPass
    link: Link
    within: Constraint | None = None
    priors: dict[str, Prior] = field(default_factory=dict)
    start: Floats | None = None
    tol: float = 1e-6
    max_iter: int = NEWTON_STEPS
    by_em: bool = False
    rough: bool = False  # only the maximum's height is wanted

    @property
    def may_widen(self) -> bool:
        """Whether unstated fields may be freed. A boundary can mimic any flaw."""
        return self.within is None and not self.by_em

    def solve(self) -> Maximum:
        """The best maximum, or where the paper's iteration ends."""
        if self.by_em:
            return self._under_prior(self._objective(), self._iterated)
        try:
            return self._by_newton()
        except REFUSALS as refusal:
            runs_away = isinstance(refusal, NoFiniteEstimateError)
            for limit in [self._without_signal, *[self._without_noise] * runs_away]:
                with suppress(*REFUSALS):
                    if found := limit():
                        return found
            raise

    def summit(self) -> float:
        """The highest log-likelihood that a search meets, without prior or bounds."""
        plain = replace(self, priors={}, within=None)._objective()
        with suppress(NotIdentifiableError):
            return float(search(plain, 1e-3, NEWTON_STEPS).summit)
        return -np.inf

    def freed(self, names: Collection[str]) -> Self:
        """The problem with these of the sensor's fields unknown, for Newton's method."""
        link, likelihood = self.link.freed(names), self.likelihood
        if link.has_band != self.link.has_band:
            likelihood = likelihood.for_link(link)
        steps = NEWTON_STEPS if self.by_em else self.max_iter
        return replace(self, likelihood=likelihood, link=link, by_em=False, max_iter=steps)

    def _by_newton(self) -> Maximum:
        objective, starts = self._objective(), list[Floats]()
        coordinates = objective.coordinates
        shaped = self.within is not None or bool(self.priors)
        if shaped and coordinates.scale_is_free and strays():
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
            with suppress(*REFUSALS):
                self._rough(freed, polarity.STATED_ERRORS)
        return found

    def _without_signal(self) -> Maximum | None:
        """Where the input explains nothing, no record could show the flips: the fit without any."""
        if not self.link.rates or least_squares_chance(self._objective()) < NO_SIGNAL:
            return None
        found = replace(self, link=replace(self.link, rates=()))._by_newton()
        found.at_bound = {rate.name: 0.0 for rate in self.link.rates}
        return found if signal_chance(found, NO_SIGNAL) > NO_SIGNAL else None

    def _without_noise(self) -> Maximum | None:
        """Where the noise is too small to show, the fit at the least that the record can test."""
        coordinates = self._objective().coordinates
        if not coordinates.scale_is_free:
            return None
        rough = self._rough(coordinates, polarity.UNKNOWN_ERRORS)
        if not rough.fixes_scale:
            return None
        stated = replace(self.link, noise_scale=1 / rough.precision_of_noise()[0])
        return quietest(replace(self, link=stated)._by_newton(), self.tol, self.max_iter)

    def _objective(self) -> Objective:
        shaped = self.within is not None or bool(self.priors)
        coordinates = Coordinates(self.link, self.likelihood.record.scales, plain_taps=shaped)
        return Objective(self.likelihood, coordinates, within=self.within)

    def _under_prior(
        self, objective: Objective, solve: Callable[[Objective, Ascent | None], Maximum]
    ) -> Maximum:
        return (
            maximise_evidence(objective, self.priors, solve)
            if self.priors
            else solve(objective, None)
        )

    def _searched(
        self, starts: Sequence[Floats], objective: Objective, known: Ascent | None
    ) -> Maximum:
        """The best finite maximum, unless the record does not support it."""
        starts = starts if known is None else [known.z]
        ascent = search(objective, self.tol, self.max_iter, starts, self.start, known, self.rough)
        if ascent.outcome is Outcome.SEPARATED:
            raise runaway.refusal(objective, ascent)
        found = None if ascent.outcome is Outcome.RUNAWAY else Maximum.of(objective, ascent)
        if found and found.singular and objective.within is None:
            found = None
        check_flips(objective, ascent, found, self.max_iter)
        if found:
            return found
        direction = runaway.heading(objective.coordinates, ascent)
        if objective.within is None or not objective.within._bounds(direction):
            raise runaway.refusal(objective, ascent)
        ascent.outcome = Outcome.STUCK
        return Maximum.of(objective, ascent)

    def _iterated(self, objective: Objective, known: Ascent | None) -> Maximum:
        squares = Squares(objective)
        squares.check_rank()
        z = squares.solve() if known is None else known.z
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
        objective = replace(objective, precision=np.diag((units_of(objective) / WEAK) ** 2))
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
