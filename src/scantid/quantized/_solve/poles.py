"""The search for a plant's poles and delay on a pilot record, from many starts."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from scantid._arrays import Array
from scantid._linalg import factor
from scantid._terms.lattice import Lattice
from scantid._terms.poles import angles_for, resized, spaced_poles, with_pair
from scantid.quantized._solve.regression import SETTLED, Regression, Trial

LEADERS, RIVAL = 2, 12.0  # the last is a gap in log-likelihood that the readings may yet close
DISTINCT = 0.15  # in angle
MANY = 5
SCALE_RATIO = 5.0  # between the time constants of starts
TALL = 11.0  # a peak of the coherence over its median, which chance seldom gives


def trials(
    fitter: Regression, poles: int, taps: int, delays: range = range(1), seeds: Sequence[Array] = ()
) -> list[Trial]:
    """The best plant, and then its rivals. With `seeds`, there are fewer other starts.

    A resonance that the best leaves unexplained is tried in the place of its fastest poles.
    """

    def relocated(start: Array) -> Trial:
        lattice = Lattice(angles_for(start), taps)
        return fitter.relocated(lattice, best_delay(fitter, lattice, delays))

    first = [relocated(each) for each in [*seeds, *_starts(fitter, poles, delays, bool(seeds))]]
    leaders = _distinct(first, math.inf)[:LEADERS]
    if len(delays) > 1:
        leaders = [
            fitter.at(each.lattice, best_delay(fitter, each.lattice, delays)) for each in leaders
        ]
    found = _distinct([fitter.refined(each) for each in leaders])
    while (earlier := found[0].delay - 1) in delays:  # poles can make up for some missing lags
        other = fitter.refined(fitter.at(found[0].lattice, earlier))
        if other.gain < found[0].gain + SETTLED:
            break
        found = [other]
    for pole in resonances(fitter, found[0].delay, found[0]) if poles > 2 and not seeds else ():
        found.append(
            fitter.refined(relocated(with_pair(resized(found[0].lattice.poles, poles - 2), pole)))
        )
    return _distinct(found)


def rough_trial(fitter: Regression, poles: int, taps: int) -> Trial:
    """A quick fit without a delay."""
    starts = (
        Lattice(angles_for(each), taps) for each in _starts(fitter, poles, range(1), few=True)
    )
    return max((fitter.relocated(each, 0, 2) for each in starts), key=lambda each: each.gain)


def _starts(fitter: Regression, count: int, delays: range, few: bool) -> Iterator[Array]:
    """Real poles about each time scale, and ringing ones where the input and output cohere."""
    for power in np.arange(few, max(math.log(fitter.rows / 20, SCALE_RATIO), 2), 1 + few):
        yield spaced_poles(count, SCALE_RATIO**power)
    if count > MANY:  # so many real poles are a poor start; from none, the first step is ARX
        yield np.zeros(count)
    if count > 1:
        for pole in resonances(fitter, best_delay(fitter, Lattice(np.zeros(1), 1), delays)):
            yield with_pair(spaced_poles(count - 2, 10), pole)


def resonances(fitter: Regression, delay: int, beside: Trial | None = None) -> list[complex]:
    """A pole for the peak of the coherence, at two resolutions; beside a trial, for a tall one."""
    cross, power, found = fitter.cross_spectrum(beside), np.abs(fitter.spectrum) ** 2, []
    if delay:
        cross = cross * np.exp(1j * np.pi * delay / (len(cross) - 1) * np.arange(len(cross)))
    for count in (256, 32):
        edges = np.arange(0, len(cross), width := max(len(cross) // count, 1))
        heights = np.abs(np.add.reduceat(cross, edges)) ** 2 / (
            np.add.reduceat(power, edges) + 1e-200
        )
        turn = min((int(heights.argmax()) + 0.5) * width / len(cross), 0.99) * math.pi
        if not beside or heights.max() > TALL * np.median(heights):
            found.append(np.exp(complex(-2 / count, turn)))
    return found


def best_delay(fitter: Regression, lattice: Lattice, delays: range) -> int:
    """That at these poles. The states' correlations are the input's, filtered backwards."""
    if len(delays) == 1:
        return delays[0]
    backwards = fitter.correlation[: delays.stop + lattice.memory][::-1].copy()
    sums = lattice.states(backwards, lattice.taps)[:, ::-1][:, delays.start : delays.stop]
    states = lattice.states(fitter.u[: max(fitter.rows // 4, 4096)], lattice.taps)
    white = factor(states @ states.T).whitener().T @ sums
    return delays[int(np.vecdot(white.T, white.T).argmax())]


def _distinct(found: list[Trial], within: float = RIVAL) -> list[Trial]:
    """The best, and then those nearly as good that have other poles."""
    kept: list[Trial] = []
    for trial in sorted(found, key=lambda each: -each.gain):
        gaps = (np.abs(trial.lattice.angles - each.lattice.angles).max() for each in kept)
        if not kept or (trial.gain > kept[0].gain - within and all(gap > DISTINCT for gap in gaps)):
            kept.append(trial)
    return kept
