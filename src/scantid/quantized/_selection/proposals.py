"""The orders that enter the contest, for each input."""

import math
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._terms.poles import at_pace, may_be_drift, spaced_poles
from scantid.quantized._passes.pilot import Pilot, pilots
from scantid.quantized._selection.contest import Contest
from scantid.quantized._selection.orders import Orders
from scantid.quantized._selection.shortlist import Shortlist
from scantid.quantized._solve.guess import is_settled

MOST_DELAY = 8192  # steps of a pilot
MOST_LOOP_DELAY = 256
MARGIN, CLOSE_ENTRIES = 12.0, 3  # of BIC, within which so many orders enter
FAR, FAR_SHARE = 40.0, 0.25  # the lag in BIC, and of the gain, within which a simpler kind enters
BANDS, BAND_BINS = 12, 60  # at most, and at least in each, where inputs are compared
LUCK = 6.0  # of BIC, beside the price of a delay: what an input must gain to count at all


class Entrant(NamedTuple):
    """Orders for one input, with poles to start from. The delay is known to within `step`."""

    orders: Orders
    poles: Array
    step: int = 1


def proposals(
    contest: Contest, delays: range, most_poles: int
) -> tuple[list[list[Entrant]], list[Pilot]]:
    """Those of least squares, the likeliest first; and its pilots, coarser while a plant is slow.

    One of several inputs may also have no effect.
    """
    signals = [term.signals[0] for term in contest.inputs.values()]
    found, seen = [list[Entrant]() for _ in signals], []
    for pilot in pilots(signals, contest.readings, contest.weights, contest.link, contest.team):
        lists = _shortlists(pilot, delays[-1], most_poles)
        seen.append(pilot)
        is_slow = [
            bool(each.trial and each.best.poles and not is_settled(each.raw, each.trial, 0))
            for each in lists
        ]
        for k, shortlist in enumerate(lists):
            ours = _entrants(shortlist, pilot.step)
            found[k] = ours + found[k][:2] if ours else found[k]
        if any(found) and not any(is_slow):
            break
    nothing = Entrant(Orders(0, 1, delays.start), np.empty(0))
    return [own + [nothing] * (len(found) > 1 or not own) for own in found], seen


def ladder(delays: range, most_poles: int) -> list[Entrant]:
    """For a closed loop, where least squares sees the controller: one pole at many dead times."""
    doubling = [2**k for k in range(min(delays[-1], MOST_LOOP_DELAY).bit_length())]
    poles = [Entrant(Orders(1, 1, delay), spaced_poles(1, 5 + 3 * delay)) for delay in doubling]
    return poles * bool(most_poles) + [Entrant(Orders(0, 3, 1), np.empty(0))]


def _shortlists(pilot: Pilot, longest: int, most_poles: int) -> list[Shortlist]:
    """Each input's, for what the others leave.

    The first input takes the effects of all that are like it. So the search starts again from the
    last, on that part of each input which the earlier ones do not share.
    """
    delays = range(min(longest // pilot.step, MOST_DELAY, len(pilot.targets) // 2) + 1)
    outputs, inputs = np.zeros_like(pilot.inputs), range(len(pilot.inputs))

    def search(k: int, u: Floats) -> Shortlist:
        targets = pilot.targets - outputs.sum(0) + outputs[k]
        shortlist = Shortlist(u, targets, pilot.trust, delays, most_poles)
        outputs[k] = shortlist.output(pilot.inputs[k]) if len(inputs) > 1 else 0
        return shortlist

    for k in inputs[:-1]:
        search(k, pilot.inputs[k])
    for k in inputs[:0:-1]:
        search(k, _unshared(pilot.inputs[k], pilot.inputs[:k]))
    return [search(k, pilot.inputs[k]) for k in inputs]


def _unshared(u: Floats, others: Floats) -> Floats:
    """What is left of a signal after least squares on others, in each of some bands."""
    own, spectra = np.fft.rfft(u), np.fft.rfft(others)
    edges = np.unique(np.geomspace(1, len(own) / BAND_BINS + 1, BANDS).astype(int) - 1) * BAND_BINS
    for band in map(slice, edges, [*edges[1:-1], None]):
        own[band] -= np.linalg.lstsq(spectra[:, band].T, own[band])[0] @ spectra[:, band]
    return np.fft.irfft(own, len(u))


def _entrants(shortlist: Shortlist, step: int) -> list[Entrant]:
    """The best few, and the best with each number of poles or with fewer zeros.

    A coarse pilot shows only poles.
    """
    entries = [each for each in shortlist.entries.items() if step == 1 or each[0].poles]
    if not entries or entries[0][1].bic > -LUCK - 2 * math.log(1 + entries[0][0].delay):
        return []
    (best, (lowest, _)), kinds, found = entries[0], set[tuple[int, int]](), []
    for rank, (orders, (bic, poles)) in enumerate(entries):
        kind = (
            orders.poles,
            min(orders.taps, best.taps if orders.poles == best.poles else 2) * bool(orders.poles),
        )
        reach = max(FAR, -FAR_SHARE * lowest) if orders.poles and orders.size < best.size else FAR
        if may_be_drift(entries[0][1].poles, shortlist.raw.rows) and kind[1] < 2:
            reach = math.inf
        is_close = rank < 2 or (rank < CLOSE_ENTRIES and bic < lowest + MARGIN)
        if is_close or (kind not in kinds and bic < lowest + reach):
            found.append(
                Entrant(orders._replace(delay=orders.delay * step), at_pace(poles, step), step)
            )
        kinds.add(kind)
    return found
