"""The options of a fit, checked, and the problem that they pose for a record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scantid._arrays import as_array, as_count, as_number, check_choice
from scantid._engine import Team
from scantid._errors import option
from scantid._terms.design import Design
from scantid.quantized._checks.examine import examine
from scantid.quantized._model.constraints import Constraint
from scantid.quantized._model.links import Link
from scantid.quantized._model.priors import Prior, priors_of
from scantid.quantized._model.sensors import Sensor, check_sensor, link_of
from scantid.quantized._passes.members import Member
from scantid.quantized._report import CovKind, report
from scantid.quantized._result import Fit
from scantid.quantized._solve.guess import pass_for
from scantid.quantized._solve.problem import EM_STEPS, NEWTON_STEPS, Problem

COV_KINDS = "auto", "fisher", "sandwich"


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` that are not the record."""

    sensor: Sensor
    within: Constraint | None = None
    prior: Any = None
    cov: CovKind = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    method: str = "newton"
    start: Any = None

    def __post_init__(self) -> None:
        check_choice(self.method, "method", ("newton", "em"))
        check_choice(self.cov, "cov", COV_KINDS)
        check_sensor(self.sensor)
        if not isinstance(self.within, Constraint | None):
            raise TypeError(f"within must be a Box or a Ball, not {type(self.within).__name__}.")
        as_number(self.tol, "tol", positive=True)
        if self.max_iter is not None:
            as_count(self.max_iter, "max_iter")

    def priors_for(self, design: Design) -> dict[str, Prior]:
        """That of each term, once the options are seen to suit the design."""
        within = self.within
        if (within is not None and not design.is_plain) or (self.method == "em" and design.plants):
            what = option('method="em"') if within is None else "A bound on the taps"
            raise ValueError(
                f"{what} is not for {'rational terms' if design.plants else 'complex taps'}."
            )
        if within is not None:
            within._check(design.taps)
        return {} if self.prior is None else priors_of(self.prior, design)

    def problem(
        self,
        design: Design,
        readings: Any,
        weights: Any,
        team: Team,
        members: Sequence[Member] = (),
    ) -> tuple[Problem, Link]:
        """That of a record, or of the stack that it leads; and the link as it was stated."""
        by_em = self.method == "em"
        needed_by = option('method="em"') if by_em else None
        stated = link_of(
            self.sensor, design, needed_by=needed_by, readings=readings, weights=weights
        )
        link, priors = stated.identifiable(), self.priors_for(design)
        theta = None if self.start is None else design.parameters(self.start, "start")
        steps = int(self.max_iter or (EM_STEPS if by_em else NEWTON_STEPS))
        likelihood = pass_for(design, readings, link, weights, team, theta, members)
        return Problem(
            likelihood, link, self.within, priors, theta, float(self.tol), steps, by_em
        ), stated

    def fit(self, regressors: Any, readings: Any, weights: Any, team: Team) -> Fit:
        """That of one record."""
        problem, stated = self.problem(design_of(regressors, readings), readings, weights, team)
        return report(examine(problem), self.sensor, self.cov, stated)


def design_of(regressors: Any, readings: Any) -> Design:
    """That of a fit to these readings."""
    return Design(
        regressors, as_complex=as_array(readings, "readings", complex_ok=True).dtype.kind == "c"
    )
