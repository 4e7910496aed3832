"""From a guess to a whole burst: a lock on a short stretch, then pieces joined to either end."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from scantid._arrays import Array
from scantid._engine import Team
from scantid.blind._equalizer.fitting import blank_equalizer
from scantid.blind._equalizer.passes import EqualizerPass
from scantid.blind._equalizer.search import Inversion
from scantid.blind._sources import Source
from scantid.blind._sync.clock import FRAME
from scantid.blind._sync.passes import BLOCK, MOST_FILTER_TAPS, Level, filtered, phasors
from scantid.blind._sync.piece import PER_TAP, PHASE, SYMBOL, Piece, Tuning
from scantid.blind._sync.smoothing import best_anchor, stretch
from scantid.blind._sync.tracking import SHORTEST, on_clock, track

SEED = 4096  # symbols that a lock starts from
ROUNDS, CREEPS, MOST_REPEATS = 6, 5, 32
LEAST_EVIDENCE = 60.0  # nats, beyond what the filter's taps gain by chance
ALTERNATING = 0.55  # the correlation from which "symbols" are the half cycles of a carrier
OVERLAP = 384  # symbols that two pieces share
LEAST_REACH, LONGEST, MOST_PIECES = 512, 65_536, 8  # symbols beyond an end; in a piece; at once
SPARE = 1  # symbols kept beyond those that surely were sent
MATCH = 48  # symbols that must agree where two pieces join


def lock(
    recording: Array, source: Source, tuning: Tuning, start: float, stop: float
) -> Piece | None:
    """A piece of some window that locks, from a tuning that has no filter yet."""
    if stop - start < SHORTEST * tuning.step:
        return None
    samples, _, clock = on_clock(recording, tuning, start, stop)
    evidence = clock.coherence - 0.35 * np.quantile(clock.coherence, 0.9)
    middle = best_anchor(evidence)
    frames = stretch(evidence, middle, math.inf)
    reach = max(SEED, 32 * len(source.levels)) // FRAME // 2
    first, last = (
        FRAME * max(frames.start, middle - reach),
        FRAME * min(frames.stop, middle + reach),
    )
    samples = samples[2 * first : 2 * last]
    if len(samples) < 2 * SHORTEST or not (
        size := float(np.sqrt(np.vdot(samples, samples).real / len(samples)))
    ):
        return None
    mean, unit, limit = tuning.level
    tuning = replace(tuning, level=Level(mean, unit * size, limit / size))
    span = start + first * tuning.step, start + last * tuning.step
    for taps in _first_filters(samples / size, source, tuning):
        if found := _settled(recording, replace(tuning, taps=taps), *span):
            return found
    return None


def _first_filters(samples: Array, source: Source, tuning: Tuning) -> Iterator[Array]:
    """Filters that need no carrier: a plain low-pass one, and those that cumulants give."""

    def scaled(taps: Array) -> Array:
        outputs = np.correlate(samples[: 4 * SEED], taps.conj())[len(taps) // 2 % 2 :: 2]
        return np.asarray(taps * math.sqrt(tuning.alphabet.power / np.mean(np.abs(outputs) ** 2)))

    plain = scaled(np.array([-0.1, 0.3, 1, 0.3, -0.1]))
    if len(source.levels) == 2:
        yield plain
    count = min(MOST_FILTER_TAPS, max(len(samples) // (2 * PER_TAP), 5) | 1)
    blank = blank_equalizer(samples, source, count, 0, 2)
    inversion = Inversion(EqualizerPass(blank, samples, Team(1), len(samples)))
    order = np.argsort(blank.offsets[:count])
    for k, weights in enumerate(inversion.openings(len(blank.centre))):
        parts = weights[0, :-1].reshape(-1, count)[:, order]
        if k >= 3 or np.all(parts):  # from 11 taps on
            taps = scaled(parts[0] - 1j * parts[1] if len(parts) == 2 else parts[0])
            yield taps
            yield from [-taps] * (tuning.carrier is None and not source._is_symmetric)
    if len(source.levels) > 2:
        yield plain


def _settled(recording: Array, tuning: Tuning, start: float, stop: float) -> Piece | None:
    """Track and train in turn, while the evidence grows."""
    best, most = None, -math.inf
    for _ in range(ROUNDS):
        piece = track(recording, replace(tuning, edge_weights=None, spread=None), start, stop, None)
        if piece is None:
            break
        total = piece.evidence * len(piece)
        gain, tuning = total - most, piece.tuning_near(len(piece) // 2)
        if gain > 0:
            best, most = piece, total
        if gain < 0.03 * len(piece):
            break
    if not (best and most > LEAST_EVIDENCE + 2 * len(best.tuning.taps)):
        return None
    points = best.points
    if tuning.carrier is None and points[1:] @ points[:-1] < -ALTERNATING * (points @ points):
        return None
    return best if tuning.alphabet.beats_rivals(filtered(best.samples, best.tuning.taps)) else None


def true_tuning(piece: Piece, *, step_is_stated: bool) -> tuple[float, float | None] | None:
    """The step and the carrier, if the piece has locked onto a harmonic or an alias of them.

    At a harmonic of the clock, each symbol is taken several times. Under an alias of the carrier,
    each is turned from the last by one of the alphabet's symmetries.
    """
    points, (step, carrier) = piece.points, (piece.tuning.step, piece.tuning.carrier)
    turns, alias = piece.tuning.alphabet.turns, 0.0
    if turns > 1:
        alias = round(np.angle(np.vdot(points[:-1], points[1:])) / (2 * np.pi) * turns) / turns
        points = points * phasors(-alias * np.arange(len(points)))
    (changes,) = (np.abs(np.diff(points)) > piece.tuning.alphabet.rails.spacing / 2).nonzero()
    for k in range(1 if step_is_stated else min(MOST_REPEATS, len(changes) // 8), 1, -1):
        # Where a symbol's edge is slow, two neighbouring times share its changes.
        counts = np.bincount(changes % k, minlength=k)
        is_periodic = counts.max() > 0.99 * (len(points) // k)  # such as a preamble of flags
        if (counts + np.roll(counts, 1) * (k > 3)).max() > 0.9 * len(changes) and not is_periodic:
            return k * step, None if carrier is None else carrier + alias / step
    if carrier is not None and (alias := round(piece.off_centre() * turns) / turns):
        return step, carrier + alias / step
    return None


def grow(recording: Array, seed: Piece, limits: tuple[float, float], team: Team) -> list[Piece]:
    """The pieces of the whole burst within the `limits`, in order, on one clock and one phase."""
    pieces = [seed]
    for direction in (-1, 1):
        limit, reach = limits[direction > 0], 4 * len(seed)
        while True:
            before, end = sum(map(len, pieces)), pieces[-1]
            edge = len(end) * (direction > 0)
            room = direction * (limit - end.at(edge)) / end.tuning.step
            if room > 16:
                _extend(recording, pieces, direction, room if room < 1.5 * reach else reach, team)
            gained = sum(map(len, pieces)) - before
            if room <= 16 or (gained < FRAME and min(reach, room) <= LEAST_REACH):
                break
            reach = (
                min(8 * reach, LONGEST * MOST_PIECES)
                if gained > 0.8 * reach
                else max(gained, LEAST_REACH)
            )
        pieces.reverse()
    return pieces[::-1]


def _extend(
    recording: Array, pieces: list[Piece], direction: int, reach: float, team: Team
) -> None:
    """Track `reach` more symbols beyond the last of the pieces, and add those that join."""
    end = pieces[-1]
    edge = len(end) * (direction > 0)
    tuning, count = end.tuning_near(edge), math.ceil(reach / LONGEST)
    lead, shared = (
        direction * tuning.step * each for each in (OVERLAP, min(OVERLAP / 2, len(end)))
    )
    bounds = end.at(edge) + direction * tuning.step * np.linspace(
        0, reach, count + count % 2 * (reach > SEED) + 1
    )

    def tracked(k: int) -> Piece | None:
        span, anchor = sorted([bounds[k] - lead, bounds[k + 1]]), bounds[k] - shared / 2
        piece = track(recording, tuning, span[0], span[1], anchor)
        # What lies beyond a lock disturbs the smoothers, so creep up on its ends without that.
        is_short = piece is not None and len(piece) * tuning.step < 0.9 * (span[1] - span[0])

        def again(piece: Piece, symbols: float) -> Piece:
            start, stop = (
                piece.at(0) - symbols * tuning.step,
                piece.at(len(piece)) + symbols * tuning.step,
            )
            return (
                track(recording, tuning, max(span[0], start), min(span[1], stop), anchor) or piece
            )

        for _ in range(CREEPS * is_short):
            assert piece is not None
            before, piece = piece, again(piece, FRAME / 2)
            edge = len(piece) * (direction > 0), len(before) * (direction > 0)
            if direction * (piece.at(edge[0]) - before.at(edge[1])) < -BLOCK / 2 * tuning.step:
                piece = again(before, 0)  # even that margin has cost it ground
            if len(piece) < len(before) + 2 * BLOCK:
                return piece if len(piece) > len(before) - 2 * BLOCK else before
        return piece

    for piece in team.map(tracked, range(len(bounds) - 1)):
        if not (piece and (pair := _joined(pieces[-1], piece, direction))):
            return
        pieces[-1:] = pair


def _joined(known: Piece, new: Piece, direction: int) -> tuple[Piece, Piece] | None:
    """Both, cut where they meet, with the new one turned to agree; if it does, and adds to it."""
    early, late = (known, new)[::direction]
    shared = max(early.at(0), late.at(0)), min(early.at(len(early)), late.at(len(late)))
    if (
        direction * (new.at(len(new) * (direction > 0)) - known.at(len(known) * (direction > 0)))
        <= 0
    ):
        return None
    ours = round(known.symbol_at(sum(shared) / 2))
    theirs = round(new.symbol_at(known.at(ours)))
    if min(ours, theirs, len(known) - ours, len(new) - theirs) < MATCH // 2:
        return None
    a, b = (
        each.points[k - MATCH // 2 : k + MATCH // 2] for each, k in ((known, ours), (new, theirs))
    )
    overlap, turns = complex(np.vdot(b, a)), known.tuning.alphabet.turns
    turn = np.exp(2j * np.pi * round(np.angle(overlap) / (2 * np.pi) * turns) / turns)
    if (overlap / turn).real < 0.7 * np.linalg.norm(a) * np.linalg.norm(b):
        return None
    if abs(turn - 1) > 1e-9:
        factor = np.complex64(turn) if b.dtype.kind == "c" else np.float32(turn.real)
        new = replace(new, samples=new.samples * factor, points=new.points * factor)
    course = new.course.copy()
    course[:, PHASE] += known.at(ours, PHASE) - new.at(theirs, PHASE)
    new = replace(new, course=course)
    if direction > 0:
        return known.cut(0, ours), new.cut(theirs, len(new))
    return known.cut(ours, len(known)), new.cut(0, theirs)


def whole(pieces: list[Piece]) -> Piece:
    """Pieces in order, as one with no points, and with the tuning of the longest."""
    courses, count = [pieces[0].course[:1]], 0
    for piece in pieces:
        courses.append(piece.course[1:].copy())
        courses[-1][:, SYMBOL] += count
        count += len(piece)
    samples = np.concatenate([piece.samples for piece in pieces])
    return replace(
        max(pieces, key=len), samples=samples, points=samples[:0], course=np.vstack(courses)
    )


def sent_span(burst: Piece) -> range:
    """Its symbols, less those at either end that hold only noise."""
    alphabet, reach = burst.tuning.alphabet, min(FRAME, len(burst) // (2 * BLOCK) * BLOCK)

    def noise(samples: Array, direction: int) -> int:
        outputs = filtered(samples, burst.tuning.taps)
        evidence = alphabet.evidence(outputs, alphabet.weigh(outputs)[1])[::direction]
        return max(int(np.append(0, evidence[: reach // 2].cumsum()).argmin()) - SPARE, 0)

    return range(
        noise(burst.samples[: 2 * reach], 1), len(burst) - noise(burst.samples[-2 * reach :], -1)
    )
