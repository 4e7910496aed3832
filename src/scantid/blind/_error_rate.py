"""The share of wrong symbols, up to what no blind method can know."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, as_vector
from scantid._containers import in_memory
from scantid._engine import check_finite, first_row
from scantid.blind._sources import Source, square_axis

PROBE = 1 << 15  # symbols that place one sequence in the other
STEP = 1 << 20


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
        from scipy.spatial import KDTree

        tree = KDTree(np.column_stack([levels.real, levels.imag]))
        places = np.asarray(tree.query(np.column_stack([values.real, values.imag]))[1])
        spacing = np.asarray(tree.query(tree.data, [2])[0]).min()
    else:
        places, spacing = (
            np.searchsorted((levels[1:] + levels[:-1]) / 2, values),
            np.diff(levels).min(),
        )
    if bad := first_row(np.abs(values - levels[places]), lambda miss: miss > 1e-3 * spacing):
        raise ValueError(
            f"{name} holds {values[bad[0]]} in row {bad[0]}, which is not a level of the source. "
            "Scale the symbols to the source's levels."
        )
    return places.astype(np.min_scalar_type(len(levels)))


def _alignments(ours: Array, theirs: Array, source: Source) -> list[tuple[int, Array]]:
    """Likely delays, and for each the sent symbols under the symmetry that agrees most."""
    points = source.levels - source.probabilities @ source.levels
    points = (points / np.abs(points).max()).astype(
        np.complex64 if points.imag.any() else np.float32
    )
    found, maps = [], _symmetries(source)
    for turned in [points, points.conj()][: 1 + (points.dtype.kind == "c")]:
        for delay in _delays(ours, points, theirs, turned):
            seen, truth = ours[max(delay, 0) :][:PROBE], theirs[max(-delay, 0) :][:PROBE]
            seen, truth = seen[: len(truth)], truth[: len(seen)]
            best = max(maps, key=lambda places: np.count_nonzero(places[truth] == seen))
            found.append((delay, best.astype(theirs.dtype)[theirs]))
    return found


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


def _delays(ours: Array, our_points: Array, theirs: Array, their_points: Array) -> set[int]:
    """0, and those at which the middle of the shorter sequence matches the other best."""
    from scipy.signal import oaconvolve

    if len(ours) > len(theirs):
        return {-each for each in _delays(theirs, their_points, ours, our_points)}
    first = max(len(ours) - PROBE, 0) // 2
    middle = our_points[ours[first : first + PROBE]][::-1].conj()
    found = []
    for start in range(0, len(theirs), STEP):
        sizes = np.abs(oaconvolve(their_points[theirs[start : start + STEP + PROBE]], middle))
        delays = first + len(middle) - 1 - start - np.arange(len(sizes))
        overlaps = np.minimum(len(ours), len(theirs) + delays) - np.maximum(delays, 0)
        sizes[2 * overlaps < len(ours)] = 0
        found.append((float(sizes.max()), int(delays[sizes.argmax()])))
    return {0, max(found)[1]}
