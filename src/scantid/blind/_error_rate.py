"""The share of wrong symbols, up to what no blind method can know."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, as_vector
from scantid._containers import in_memory
from scantid._engine import check_finite, first_row, probe
from scantid.blind._sources import Source, nearest, square_axis

PROBE, PEAKS = (
    1 << 13,
    3,
)  # symbols that place one sequence in the other, and the places that are tried
NEAR, STEP = (
    1 << 12,
    1 << 20,
)  # the delays that are searched first; symbols that are searched at once
MOST_COMPARED = 1 << 16  # symbols that choose among those


def error_rate(decided: ArrayLike, sent: ArrayLike, source: Source) -> float:
    """The share of wrong symbols at the best delay and symmetry.

    A symmetric alphabet may be mirrored. For square QAM, I and Q each have their own sign and
    delay, and may be swapped; a symbol is wrong if either is. Other complex alphabets have one
    delay, turn and reflection.

    Parameters
    ----------
    decided, sent : array_like
        Levels of the source. They may differ in length, and are compared where they overlap. The
        delay may be any that leaves half of the shorter one in the overlap.
    source : Source

    Returns
    -------
    float

    See Also
    --------
    Decisions : Its `expected_error_rate` needs no known symbols.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import blind
    >>> sent = np.random.default_rng(0).choice([-1, 1], 1000)
    >>> blind.error_rate(-sent[3:], sent, blind.pam(2))
    0.0
    """
    if not isinstance(source, Source):
        raise TypeError(f"source must be a Source, such as pam(4), not {type(source).__name__}.")
    axis = square_axis(source) if source.levels.dtype.kind == "c" else None
    ours, theirs = (_codes(*each, source, axis) for each in ((decided, "decided"), (sent, "sent")))
    alphabet, rates = axis or source, []
    for order in [theirs, theirs[::-1]][: len(ours)]:
        options = [_alignments(*pair, alphabet) for pair in zip(ours, order, strict=True)]
        for choice in itertools.product(*options):
            start = max(0, *(delay for delay, _ in choice))
            stop = min(len(ours[0]), *(len(truth) + delay for delay, truth in choice))
            if 2 * (stop - start) >= min(len(ours[0]), len(theirs[0])) - 1:
                truths = [truth[start - delay : stop - delay] for delay, truth in choice]
                wrong = np.not_equal([rail[start:stop] for rail in ours], truths)
                rates.append(float(np.any(wrong, axis=0).mean()))
    return min(rates)


def _codes(values: ArrayLike, name: str, source: Source, axis: Source | None) -> list[Array]:
    """The number of each symbol's level, on each rail of square QAM."""
    symbols = in_memory(as_vector(values, name, complex_ok=source.levels.dtype.kind == "c"))
    if not len(symbols):
        raise ValueError(f"{name} is empty.")
    check_finite(symbols, name)
    parts = [symbols.real, symbols.imag] if axis else [symbols]
    return [_nearest(part, name, (axis or source).levels) for part in parts]


def _nearest(values: Array, name: str, levels: Array) -> Array:
    if levels.dtype.kind == "c":
        places, spacing = nearest(values, levels), np.abs(levels[1:] - levels[0]).min()
    else:
        places = np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
        spacing = np.diff(levels).min()
    if bad := first_row(np.abs(values - levels[places]), lambda miss: miss > 1e-3 * spacing):
        raise ValueError(
            f"{name} holds {values[bad[0]]} in row {bad[0]}, which is not a level of the source. "
            "Scale the symbols to the source's levels."
        )
    return places.astype(np.min_scalar_type(len(levels)))


def _alignments(ours: Array, theirs: Array, source: Source) -> list[tuple[int, Array]]:
    """No delay and the best ones, each with the sent symbols under their best symmetry."""
    points = source.levels - source.probabilities @ source.levels
    points = points / np.abs(points).max()
    points = points.astype(np.complex64 if points.imag.any() else np.float32)
    maps = _symmetries(source)

    def judged(delay: int) -> tuple[float, int, int]:
        seen, truth = ours[max(delay, 0) :], theirs[max(-delay, 0) :]
        count = min(len(seen), len(truth))
        rows = probe([seen[:count], truth[:count]], 256, min(count, MOST_COMPARED // 256))
        wrong = [np.count_nonzero(each[rows[1]] != rows[0]) / len(rows[0]) for each in maps]
        return min(wrong), delay, int(np.argmin(wrong))

    tried, by_chance = {0: judged(0)}, 1 - source.probabilities @ source.probabilities
    for reach in (NEAR, len(ours) + len(theirs)):
        for turned in [points, points.conj()][: 1 + (points.dtype.kind == "c")]:
            delays = set(_delays(ours, points, theirs, turned, reach)) - tried.keys()
            tried |= {delay: judged(delay) for delay in delays}
        if min(tried.values())[0] < by_chance / 4 or max(len(ours), len(theirs)) < NEAR:
            break
    best = {tried[0], *sorted(tried.values())[:2]}
    return [(delay, maps[which].astype(theirs.dtype)[theirs]) for _, delay, which in best]


def _symmetries(source: Source) -> list[Array]:
    """Where each level goes, under each turn or reflection that leaves the source the same."""
    same = np.arange(len(source.levels))
    if source.levels.dtype.kind != "c":
        return [same, same[::-1]][: 1 + source._is_symmetric]
    offsets = source.levels - source.probabilities @ source.levels
    far = offsets[np.abs(offsets).argmax()]
    outer = offsets[np.abs(offsets) > 0.999 * abs(far)]
    maps = [source._mapped(each / far) for each in outer]
    maps += [source._mapped(each / far.conjugate(), reflect=True) for each in outer]
    return [each for each in maps if each is not None]


def _delays(
    ours: Array, our_points: Array, theirs: Array, their_points: Array, reach: int
) -> Iterator[int]:
    """Those within `reach` at which the shorter one's start, middle or end matches best."""
    from scipy.signal import oaconvolve

    if len(ours) > len(theirs):
        yield from (-each for each in _delays(theirs, their_points, ours, our_points, reach))
        return
    spare = max(len(ours) - PROBE, 0)
    for first in {0, spare // 2, spare}:
        part, found = our_points[ours[first : first + PROBE]][::-1].conj(), []
        stop = min(first + PROBE + reach, len(theirs))
        for start in range(max(first - reach, 0), stop, STEP):
            sizes = np.abs(
                oaconvolve(their_points[theirs[start : min(start + STEP + PROBE, stop)]], part)
            )
            delays = first + len(part) - 1 - start - np.arange(len(sizes))
            overlaps = np.minimum(len(ours), len(theirs) + delays) - np.maximum(delays, 0)
            sizes[2 * overlaps < len(ours)] = -1
            tops = sizes.argpartition(-min(PEAKS, len(sizes)))[-PEAKS:]
            found += [(sizes[k], int(delays[k])) for k in tops if sizes[k] >= 0]
        yield from (delay for _, delay in sorted(found)[-PEAKS:])
