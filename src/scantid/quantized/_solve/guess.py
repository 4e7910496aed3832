"""From a design to its likelihood pass, with a guess at the poles of any plants."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scantid._arrays import Floats
from scantid._engine import Team
from scantid._terms.design import Design
from scantid._terms.lattice import Lattice
from scantid._terms.poles import angles_for, at_pace, spaced_poles
from scantid._terms.term import vectors
from scantid.quantized._model.links import Link
from scantid.quantized._model.plants import PoleGuess
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.members import Member
from scantid.quantized._passes.pilot import Pilot, pilots
from scantid.quantized._passes.record import SensorRecord, checked_rows
from scantid.quantized._solve.poles import rough_trial, trials
from scantid.quantized._solve.regression import Regression, Trial
from scantid.quantized._solve.straighten import straightened

MOST_RIVALS = 3
SWINGS = 40
CLEAR = 200.0  # a gain that leaves no doubt of the time scale


def pass_for(
    design: Design,
    readings: Any,
    link: Link,
    weights: Any,
    team: Team,
    start: Floats | None = None,
    members: Sequence[Member] = (),
) -> LikelihoodPass:
    """That of a whole record. The angles of a user's `start` join the guess."""
    guess = None
    if design.plants:
        with np.errstate(all="ignore"):  # the pass names what is too large
            guess = guess_for(design, *checked_rows(design, readings, weights), link, team)
        guess.angles.extend([] if start is None else [start[design.taps :]])
    return LikelihoodPass(
        SensorRecord(design, readings, link, weights, guess=guess, members=members), team
    )


def guess_for(design: Design, readings: Any, weights: Any, link: Link, team: Team) -> PoleGuess:
    """Coarser pilots follow for as long as a plant is slow, or barely shows."""
    signals, delays = vectors(design.signals), design.wiring.delays
    first, stop = design.reach, len(design) - design.lead
    first = min(first, stop - 1)
    inputs = [
        signals[each.source][max(first - delays[each.source], 0) :][: stop - first]
        for each in design.plants
    ]
    weights = None if weights is None else weights[first:stop]
    found: list[tuple[float, Floats, Floats]] = []
    for pilot in pilots(inputs, readings[first:stop], weights, link, team):
        rivals = _rivals(design, pilot)
        found += [(rivals[0][0].gain, *as_guess(design, pilot, chosen)) for chosen in rivals]
        pairs = zip(pilot.inputs, rivals[0], strict=True)
        if all(is_settled(Regression(u, pilot.targets), trial) for u, trial in pairs):
            break
    found.sort(key=lambda each: -each[0])
    angles = [each for _, each, _ in found]
    # Least squares sees the controller in a closed loop, and runs on through gaps.
    if design.feedback or any(len(each.runs) > 1 for each in design.plants):
        longest = min(np.diff(each.runs).max() for each in design.plants)
        for scale in 4.0 ** np.arange(np.log(longest / 3) / np.log(4)):
            angles.append(
                np.concatenate(
                    [angles_for(spaced_poles(each.poles, scale)) for each in design.plants]
                )
            )
    return PoleGuess(angles, found[0][2])


def is_settled(raw: Regression, trial: Trial, clear: float = CLEAR) -> bool:
    """Whether a coarser pilot could add nothing: this one saw the output swing many times."""
    above = (output := raw.output(trial)[::4]) > output.mean()
    swings = int(np.count_nonzero(above[1:] != above[:-1]))
    return trial.gain > clear and min(swings, raw.rows / trial.lattice.time_constant) > SWINGS


def as_guess(design: Design, pilot: Pilot, chosen: list[Trial]) -> tuple[Floats, Floats]:
    """The angles of a trial for each plant, and the spreads of the columns."""
    angles, spreads = [], np.zeros(design.taps)
    for k, (plant, trial) in enumerate(zip(design.plants, chosen, strict=True)):
        ours = trial.lattice.angles
        angles.append(
            angles_for(at_pace(trial.lattice.poles, pilot.step)) if pilot.step > 1 else ours
        )
        lattice = Lattice(ours, plant.taps)
        sizes = (lattice.mixing @ lattice.states(pilot.inputs[k], plant.taps)).std(1)
        spreads[plant.weights] = sizes * np.where(np.arange(plant.taps), pilot.step**0.5, 1)
    return np.concatenate(angles), spreads


def _rivals(design: Design, pilot: Pilot) -> list[list[Trial]]:
    """A trial for each plant, on what the others leave; then the same with one plant's rival."""
    outputs, ranked = np.zeros_like(pilot.inputs), list[list[Trial]]()
    for _ in range(1 + (len(design.plants) > 1)):
        ranked = []
        for k, plant in enumerate(design.plants):
            raw = Regression(pilot.inputs[k], pilot.targets - outputs.sum(0) + outputs[k])
            fitter = straightened(raw, rough_trial(raw, plant.poles, plant.taps), pilot.trust)
            ranked.append(
                [raw.at(each.lattice, 0) for each in trials(fitter, plant.poles, plant.taps)]
            )
            outputs[k] = raw.output(ranked[k][0]) if design.plants[1:] else 0
    best = [each[0] for each in ranked]
    others = [
        [*best[:k], rival, *best[k + 1 :]] for k, each in enumerate(ranked) for rival in each[1:]
    ]
    return [best, *others[: MOST_RIVALS - 1]]
