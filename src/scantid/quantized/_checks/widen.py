"""Free the flips' symmetry and the offset, if they are unstated and the record calls for it."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from scantid._errors import option
from scantid._linalg import along, congruent, definite, factor, inner
from scantid._stack import Each, anywhere, larger, only, smaller, strays, where
from scantid.quantized._checks.significance import freedom_of, whitened
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.layout import Index, Kernel
from scantid.quantized._passes.scores import group_tests
from scantid.quantized._solve.estimates import estimates_of
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.problem import Problem
from scantid.quantized._solve.search import POLE_ROWS, search

# Standard errors: of a score that calls for a trial, and of what a trial must gain.
PULLS, SURELY, LIKELY = 3.3, 3.9, 2.5
FAR_OFF = 6.0  # standard errors of an offset, from which there is no need to try without it
SMALL_RATE = 0.01
PLACES = {"offset": Kernel.INTERCEPT, "flips": -1}  # the kernel's parameter that each frees


class Widened(NamedTuple):
    """A problem and its maximum. The record pulls on the `unsettled`, but cannot fix them."""

    problem: Problem
    found: Maximum
    unsettled: tuple[str, ...] = ()


def widened(problem: Problem) -> Widened:
    """The simplest sensor that the record does not reject."""
    link = problem.link
    names = [name for name in PLACES if name in link.held]
    if link.threshold is None and "offset" in names:
        names.remove("offset")
    if not names or not problem.may_widen:
        return Widened(problem, problem.solve())
    if "offset" in names and _is_far_off(problem):
        return _on_its_side(widened(problem.freed(["offset"])))
    try:
        narrow = problem.solve()
    except ValueError:
        if strays() and (wide := _wider(problem, names)) and any(_needed(wide.found).values()):
            return _on_its_side(wide)
        raise
    doubtful = not narrow.ascent.converged or _pulls(narrow, names) | _lifts(narrow, names)
    if not anywhere(doubtful := doubtful | ("offset" in names and narrow.is_sharp)):
        return Widened(problem, narrow)
    with only(doubtful):
        if (wide := _wider(problem, names)) is None:
            return Widened(problem, narrow, tuple(names) * strays())
        return _on_its_side(wide) if strays(gains(wide.found, narrow)) else Widened(problem, narrow)


def _is_far_off(problem: Problem) -> bool:
    """Whether a plant's offset is plain to see. Held at 0, it would send the poles far astray."""
    likelihood = problem.likelihood
    if not likelihood.record.design.plants:
        return False
    coordinates = Coordinates(problem.link.freed(["offset"]), likelihood.record.scales)
    with suppress(ValueError):
        ascent = search(
            Objective(likelihood.subsample(POLE_ROWS) or likelihood, coordinates),
            1e-2,
            20,
            rough=True,
        )
        if ascent.converged and ascent.curvature is not None:
            slopes = coordinates.slopes(ascent.z)[Index.LOCATION]
            variance = slopes @ definite(ascent.curvature).solve(slopes)
            return bool(
                coordinates.parameters(ascent.z)[Index.LOCATION] ** 2 > FAR_OFF**2 * variance
            )
    return False


def gains(wide: Maximum, narrow: Maximum) -> Each:
    """Whether a wider model is surely the better, or likely so with taps of quite another size."""
    gain = 2 * (wide.loglik - narrow.loglik) / wide.inflation()
    if not anywhere(likely := (gain > LIKELY**2) & (gain <= SURELY**2)):
        return gain > SURELY**2
    driven = wide.objective.likelihood.record.design.driven
    with only(likely):
        ours, theirs = (
            np.linalg.norm(estimates_of(each, each.fisher).path[-1][..., driven], axis=-1)
            for each in (wide, narrow)
        )
    return where(likely, larger(ours, theirs) > 1.5 * smaller(ours, theirs), gain > SURELY**2)


def _pulls(found: Maximum, names: list[str]) -> Each:
    """Whether the whole record's score leans towards freeing these."""
    sums, jacobian = found.final.sums, found.objective.coordinates.jacobian(found.final.z)
    assert sums.matrix is not None and sums.batches is not None
    directions = np.zeros((*jacobian.shape[:-1], jacobian.shape[-1] + len(names)))
    directions[..., : -len(names)] = jacobian
    for k, name in enumerate(names, -len(names)):
        directions[..., PLACES[name], k] = 1
    scores = whitened(sums.matrix, sums.batches.scores, directions)[1][..., -len(names) :]
    totals, count = scores.sum(-2), sums.batches.count
    pulls = inner(totals, totals) > PULLS**2
    if not (anywhere(pulls) and anywhere(coloured := pulls & found.is_coloured)):
        return pulls
    deviates = group_tests(None, scores, count, [slice(None)], freedom_of(count, False))[1]
    return where(coloured, inner(deviates, deviates) > PULLS**2, pulls)


def _lifts(found: Maximum, names: list[str]) -> Each:
    """Whether the score of either rate leans upwards from about 0, by its own scatter.

    Fisher's information is all but infinite there, and would hide any score.
    """
    coordinates, sums = found.objective.coordinates, found.final.sums
    if "flips" not in names or not anywhere(is_small := found.ascent.z.T[-1] <= SMALL_RATE):
        return False
    assert sums.matrix is not None and sums.batches is not None
    linear = coordinates.jacobian(found.final.z)[..., coordinates.unknowns.linear]
    shared = along(sums.matrix[..., Kernel.OWN, :], linear).mT
    follow = linear @ factor(congruent(sums.matrix, linear)).solve(shared)
    scores = (sums.batches.scores[..., Kernel.OWN] - sums.batches.scores @ follow).mT
    return is_small & (scores.sum(-1) > LIKELY * np.sqrt(np.vecdot(scores, scores))).any(-1)


def _wider(problem: Problem, names: list[str]) -> Widened | None:
    """Fit them all, and then drop what is not needed. If either of two would do, both stay."""
    best = None
    for tried in [names, *([name] for name in names if len(names) > 1)]:
        if best and not strays(_needs_only(best.found, tried[0])):
            continue
        with suppress(ValueError):
            found = (wide := problem.freed(tried)).solve()
            if found.ascent.converged and not (best and gains(best.found, found)):
                best = Widened(wide, found)
    return best


def _needs_only(found: Maximum, name: str) -> Each:
    first, second = (needed := _needed(found)).values()
    return needed[name] & (first != second)


def _needed(found: Maximum) -> dict[str, Each]:
    """Whether each of the freed fields surely differs from its simplest value."""
    needed: dict[str, Each] = dict.fromkeys(PLACES, False)
    if found.singular:
        return needed
    estimates, rates = estimates_of(found, found.cov), found.objective.coordinates.unknowns.rates
    offset, error = estimates.values.get("offset", 0), estimates.errors.get("offset", np.inf)
    needed["offset"] = abs(offset) > SURELY * error
    if len(z := found.ascent.z.T[rates]) == 2:
        cov = found.cov.T[rates, rates]
        needed["flips"] = (z[0] - z[1]) ** 2 > SURELY**2 * (cov[0, 0] + cov[1, 1] - 2 * cov[0, 1])
    return needed


def _on_its_side(wide: Widened) -> Widened:
    """The other polarity, without an offset, is this one with an offset of twice the threshold."""
    link, estimates = wide.problem.link, estimates_of(wide.found, wide.found.cov)
    if link.offset is not None or link.has_ruler or not link.threshold:
        return wide
    offset, error = estimates.values["offset"], estimates.errors["offset"]
    threshold = float(link.threshold)
    if abs(offset - 2 * threshold) - 0.1 * abs(threshold) < 3 * error < abs(offset):
        raise ValueError(
            f"The readings contradict the sensor: they need an offset of {offset:.3g}, about twice "
            f"the threshold, and none if 0 and 1 are swapped, as when {option('one_means')} is the "
            f"wrong way round. Swap them, or state {option('offset')}."
        )
    return wide
