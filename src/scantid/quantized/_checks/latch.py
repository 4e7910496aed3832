"""Free an unstated hysteresis, if the record calls for it and not for coloured noise.

Both make a residual persist. Only hysteresis follows the *predicted* chance of the last reading,
and only colour outlasts that reading.
"""

from contextlib import suppress
from typing import NamedTuple

from scantid._arrays import Floats
from scantid._stack import strays
from scantid.quantized._checks.evidence import PERSISTS, Evidence
from scantid.quantized._checks.widen import Widened, gains, widened
from scantid.quantized._solve.estimates import estimates_of
from scantid.quantized._solve.problem import Problem

LEANS = 2.3  # standard errors of the predicted chance's column, from which it decides
PLAUSIBLE = 2e-3  # the chance of what a fit with hysteresis leaves, below which it is ruled out


class Latch(NamedTuple):
    """A fit with hysteresis that explains the record. Unless it `is_sure`, so may colour.

    `shift` is how far it moves the taps.
    """

    widened: Widened
    evidence: Evidence
    is_sure: bool
    width: float
    shift: Floats


def try_hysteresis(problem: Problem, evidence: Evidence) -> Latch | None:
    """That fit, if there is one."""
    record, probed = problem.likelihood.record, evidence.probed
    may = "hysteresis" in problem.link.held and record.design.has_lags and not record.is_weighted
    if not (may and problem.may_widen):
        return None
    deviate, findings = (
        evidence.deviates.T[probed.layout.groups["hysteresis"].start],
        evidence.findings,
    )
    shows = findings["hysteresis"].significant & (
        findings["tail"].size < 2 * findings["hysteresis"].size
    )
    leans = (deviate > LEANS) & (shows | (probed.persistence > PERSISTS))
    if not strays(leans | (evidence.may_latch & (probed.rows == problem.likelihood.count))):
        return None
    with suppress(ValueError):
        wide = widened(problem.freed(["hysteresis"]))
        found = wide.found
        old, new = (estimates_of(each, each.fisher) for each in (evidence.found, found))
        width = new.values["hysteresis"]
        if not (found.ascent.converged and width > 0 and gains(found, evidence.found)):
            return None
        wider = Evidence.gather(found)
        left = [wider.findings[name] for name in ("hysteresis", "white", "tail")]
        failed = evidence.findings["hysteresis"].fails
        if not any(each.fails if failed else each.chance < PLAUSIBLE for each in left):
            is_sure = bool(leans) or old.relative != new.relative
            return Latch(wide, wider, is_sure, width, new.path[-1] - old.path[-1])
    return None
