"""Records of one form and size, fitted together."""

from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Integers, as_array
from scantid._checks import Check
from scantid._engine import Team
from scantid._stack import stacked
from scantid._terms.design import Design
from scantid.quantized._checks.examine import examine
from scantid.quantized._many.records import Records
from scantid.quantized._model.priors import Sparse
from scantid.quantized._passes.likelihood import size_class
from scantid.quantized._passes.record import LONG
from scantid.quantized._report import Draft
from scantid.quantized._request import Request, design_of

FEWEST_RECORDS, FEWEST_ROWS = 3, 16
# Of one stack. Its work is in nanoseconds, which Ctrl-C may have to wait for.
MOST_BYTES, LEAST_WORK, MOST_WORK = 32e6, 15e6, 120e6


class Plan(NamedTuple):
    """The records of each stack, longest first; those to fit alone; and a design of each form."""

    stacks: list[Integers]
    alone: list[int]
    designs: dict[int, Design]


class Solved(NamedTuple):
    """A stack's `draft`, the `records` that it kept, their `lanes`, and any failed checks."""

    draft: Draft
    records: Integers
    lanes: Integers
    failures: dict[int, list[Check]]


def plan_for(request: Request, records: Records) -> Plan:
    """It depends on the records alone, so results are the same for any number of workers."""
    plan, alike = Plan([], [], {}), defaultdict[tuple[Hashable, int], list[int]](list)
    for k, (readings, weights) in enumerate(zip(records.readings, records.weights, strict=True)):
        try:
            form, signals, _ = records.unpacked(k)
            alike[(form, _is_complex(readings), weights is None), len(signals[0])].append(k)
        except (ValueError, TypeError):
            plan.alone.append(k)

    link, designs = request.sensor._link(), dict[Hashable, Design]()
    varies = link.thresholds is not None or link.flips is not None
    groups = defaultdict[tuple[Hashable, ...], list[tuple[int, list[int]]]](list)
    for (form, length), listed in alike.items():
        if form not in designs:
            with suppress(ValueError, TypeError):
                plan.designs[listed[0]] = designs[form] = design_of(*records[listed[0]][:2])
        design = designs.get(form)
        rows = (
            length - design.usable.start - design.lead
            if design is not None and _stacks(request, design)
            else 0
        )
        if design is not None and rows >= FEWEST_ROWS:
            groups[form, size_class(rows, design.size), length < LONG, varies and length].append(
                (length, listed)
            )
        else:
            plan.alone.extend(listed)

    for (form, *_), by_length in groups.items():
        by_length.sort(reverse=True)
        group = np.concatenate([listed for _, listed in by_length])
        for stack in np.array_split(group, _pieces(len(group), by_length[0][0], designs[form])):
            if len(stack) < FEWEST_RECORDS:
                plan.alone.extend(stack.tolist())
            else:
                plan.stacks.append(stack)
    return plan


def _is_complex(readings: Any) -> bool:
    if type(readings) is not np.ndarray or readings.dtype.kind not in "biuf":
        readings = as_array(readings, "readings", complex_ok=True)
    return bool(readings.dtype.kind == "c")


def _stacks(request: Request, design: Design) -> bool:
    """Whether records of this design can be stacked."""
    plain = not any(isinstance(each, Sparse) for each in request.priors_for(design).values())
    return plain and design.chart is None and request.within is None


def _pieces(count: int, rows: int, design: Design) -> int:
    """The stacks for so many records: a power of 2 if they are few, to share out evenly."""
    p, probes = design.size, design.size + 40
    work = count * (rows * design.rails * (50 + p * (p + 20) / 30) + 3e4)
    memory = count * (
        40 * probes**2 + 1000 * p + 40 * min(rows, 4096) * min(design.inputs, 8) ** design.has_lags
    )
    least = int(max(work / MOST_WORK, memory / MOST_BYTES, min(work / LEAST_WORK, 4) / 2))
    return min(1 << least.bit_length() if least < 8 else -(-least // 8) * 8, count)


def solve(request: Request, records: Records, stack: Integers) -> Solved | None:
    """Those records of a stack that stay on the plain path, if any do."""
    # Once a block of this size has been freed, glibc keeps a stack's pages for the next one.
    np.empty(int(MOST_BYTES), np.uint8)
    indexes = {name: each for name, each in request.sensor._indexes.items() if each is not None}
    members, listed = [], []
    for k in stack.tolist():
        if member := records.member(k, indexes):
            members.append(member)
            listed.append(k)
    if len(members) < FEWEST_RECORDS:
        return None
    # A refusal of them all is met again, and named, as each is fitted alone.
    with stacked(len(members)) as lanes, suppress(ValueError, TypeError):
        regressors, readings, weights = records[listed[0]]
        problem, _ = request.problem(
            design_of(regressors, readings), readings, weights, Team(1), members
        )
        draft, fails = Draft.of(examine(problem), request.cov), np.zeros(len(members), bool)
        for each in draft.diagnostics:
            fails |= each.finding.fails
        (kept,) = lanes.kept.nonzero()
        failures = {lane: draft.of_lane(lane).checks() for lane in kept[fails[kept]].tolist()}
        for each in draft.diagnostics:
            each.shed()
        return Solved(draft, np.array(listed)[kept], kept, failures)
    return None
