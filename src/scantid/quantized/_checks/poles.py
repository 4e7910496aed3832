"""Poles that the record does not fix."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from scantid._arrays import Floats
from scantid._errors import option
from scantid._linalg import root_of
from scantid._terms.chart import Plant
from scantid._terms.design import Design
from scantid._terms.lattice import Lattice, angles_of
from scantid._terms.rational import with_poles
from scantid._terms.term import vectors
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.significance import LACKING, Finding
from scantid.quantized._checks.widen import Widened
from scantid.quantized._solve.guess import pass_for

FIRM = 0.04  # the standard error of the angles, below which no pole can be surplus
SLOW, STRETCH = 10, 2.0  # a time constant in samples, and the factor that two errors may put on it
TRIAL_STEPS = 12  # a model that fits as well needs few
ROUNDED = 1e-3  # of an angle, by the rounding of the coefficients


class Poles(Diagnostic):
    """Errors mean nothing if a pole cancels a zero, or if the slowest might be far slower."""

    name = "poles"

    def __init__(self, solved: Widened) -> None:
        self.comes_first = not solved.found.ascent.converged
        self._problem, self._found = solved.problem, solved.found
        self._design, coordinates = (
            solved.problem.likelihood.record.design,
            solved.found.objective.coordinates,
        )
        self._point = coordinates.natural(solved.found.ascent.z)
        self._flaw, self._advice = "", ""
        for plant in self._design.plants:
            own = (
                np.arange(plant.angles.start, plant.angles.stop)
                - self._design.taps
                + coordinates.unknowns.angles.start
            )
            root, lattice = root_of(solved.found.cov[own[:, None], own]), plant.lattice(self._point)
            name = self._design.label(plant.source)
            if (
                np.linalg.norm(root, axis=1).max() > FIRM
                and (loss := self._loss_without_pair(plant)) is not None
            ):
                self._flaw = (
                    f"A pole of {name} cancels a zero: without one of each, the log-likelihood "
                    f"falls by only {loss:.2g}."
                )
                self._advice = f"Use fewer poles and zeros, or let {option('select_model')} choose."
            elif _may_be_far_slower(lattice, root, len(self._design)):
                self._flaw = (
                    f"The slowest time constant of {name}, about {lattice.time_constant:.3g} "
                    "samples, might be far longer, and with it the gain."
                )
                self._advice = (
                    "Record for longer, or with a slower input; or use fewer poles. For an "
                    "integrator, fit the input's running sum."
                )
            elif _is_rounded_away(lattice):
                self._flaw = (
                    f"The poles of {name} are too slow for a polynomial's coefficients to hold."
                )
                self._advice = (
                    "Average the input over several samples, and keep one reading of each."
                )
        self.finding = LACKING if self._flaw else Finding()

    def statement(self) -> str:
        return self._flaw or "The record fixes the poles, and none cancels a zero."

    def remedy(self) -> str:
        return self._advice

    def _loss_without_pair(self, plant: Plant) -> float | None:
        """That of log-likelihood, if it is less than BIC's price of the two."""
        problem, design, record = self._problem, self._design, self._problem.likelihood.record
        name, term, _, inputs = design.part_of(plant.source)
        if term.taps == 1:
            return None
        terms, priors = dict(design.terms), dict(problem.priors)
        del terms[name]
        prior = priors.pop(name, None)
        for source, signal in zip(inputs, vectors(term.signals), strict=True):
            less, own = source == plant.source, f"{name}\0{source}"
            guard = term.guard + less  # so that the rows stay the same
            terms[own] = with_poles(
                replace(term, signals=(signal,), names=None),
                term.poles - less,
                taps=term.taps - less,
                guard=guard,
            )
            priors |= {own: prior} if prior else {}
        with suppress(ValueError):
            smaller = pass_for(
                Design(terms),
                record.readings,
                problem.link,
                record.weights,
                problem.likelihood.team,
            )
            other = replace(
                problem,
                likelihood=smaller,
                priors=priors,
                start=None,
                tol=1e-3,
                max_iter=TRIAL_STEPS,
                rough=True,
            ).solve()
            loss = max(self._found.loglik - other.loglik, 0)
            price = math.log(self._found.final.sums.weight) + len(plant.states)
            return loss if loss < price * self._found.inflation(design.driven) else None
        return None


def _may_be_far_slower(lattice: Lattice, root: Floats, rows: int) -> bool:
    if lattice.time_constant < SLOW:
        return False
    if lattice.time_constant > rows or not np.isfinite(root).all():
        return True
    others = (Lattice(lattice.angles + 2 * step, 1).time_constant for step in [*root.T, *-root.T])
    return max(others) > STRETCH * lattice.time_constant


def _is_rounded_away(lattice: Lattice) -> bool:
    angles = angles_of(np.append(1, lattice.coefficients(np.zeros(lattice.taps))[lattice.taps :]))
    return angles is None or bool(np.abs(angles - lattice.angles).max() > ROUNDED)
