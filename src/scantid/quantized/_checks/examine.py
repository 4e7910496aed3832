"""From a problem to a maximum with its checks."""

from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid._stack import anywhere, only, strays
from scantid.quantized._checks.columns import Curve, Hysteresis, Lead, Tail, White
from scantid.quantized._checks.convergence import Convergence
from scantid.quantized._checks.correlation import Correlation
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.drift import Drift
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.latch import try_hysteresis
from scantid.quantized._checks.outliers import Outliers
from scantid.quantized._checks.poles import Poles
from scantid.quantized._checks.prior import PriorTest
from scantid.quantized._checks.repeats import Repeats
from scantid.quantized._checks.sensor import SensorTest
from scantid.quantized._checks.signal import Information, Signal
from scantid.quantized._checks.widen import Widened, widened
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.problem import Problem


class Examined(NamedTuple):
    """A maximum, what was found of it, and the fields of `Fit` that draw its residuals."""

    found: Maximum
    diagnostics: list[Diagnostic]
    doubt: Floats | None = None  # how far the taps would move under a model that fits as well
    correlation: Floats = np.empty((0, 0))
    course: Floats = np.empty((0, 3))
    evidence: Evidence | None = None


@np.errstate(all="ignore")
def examine(problem: Problem, models: int = 1) -> Examined:
    """Free what is unstated where the record calls for it, and check the rest.

    The problem may be the best of so many `models`.
    """
    found = (solved := widened(problem)).found
    convergence = Convergence(found, problem.by_em)
    if not found.ascent.converged:
        return Examined(found, [convergence, Outliers(found, were_seen=True), *_of_plants(solved)])
    evidence = Evidence.gather(found)
    latch = try_hysteresis(problem, evidence)
    if latch and latch.is_sure:
        solved, evidence, latch = latch.widened, latch.evidence, None
        convergence = Convergence(evidence.found, problem.by_em)

    found, design, link = evidence.found, evidence.design, evidence.link
    tests: list[Diagnostic] = [convergence]
    pictures: dict[str, Floats] = {}
    if design.has_lags:
        correlation = Correlation(evidence)
        tests.append(Tail(evidence, correlation.past))
        tests += [Lead(evidence, correlation.ahead)] if evidence.probed.layout.lags.start else []
        tests += [White(evidence)] if design.feedback or link.has_band else []
        tests += [Hysteresis(evidence, latch and latch.width)] if link.levels == 2 else []
        tests.append(Repeats(found))
        pictures["correlation"] = correlation.table()
    drift = Drift(found, evidence.coloured, evidence.spread, problem.likelihood.record.lengths)
    if not _is_timeless(found, drift):
        tests.append(drift)
        pictures["course"] = drift.course
    tests += [Curve(evidence), SensorTest(evidence, solved), *_of_plants(solved)]
    if problem.priors or problem.within is not None:
        tests.append(PriorTest(evidence))
    tests += [Signal(found, models), Information(found), Outliers(found, evidence.probed.wild)]
    return Examined(found, tests, latch and latch.shift, evidence=evidence, **pictures)


def _is_timeless(found: Maximum, drift: Drift) -> bool:
    """The order of a matrix's rows takes a pass to judge, so that waits until it matters."""
    if found.objective.likelihood.record.is_weighted:
        return not found.in_time_order()
    with only(matters := drift.finding.significant):
        return anywhere(matters) and strays(np.logical_not(found.in_time_order()))


def _of_plants(solved: Widened) -> list[Diagnostic]:
    return [Poles(solved)] if solved.problem.likelihood.record.design.plants else []
