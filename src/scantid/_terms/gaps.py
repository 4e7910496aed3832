"""The segments of a plant's input: the stretches between its lost samples."""

from collections.abc import Callable
from functools import partial

import numpy as np

from scantid._arrays import Array, Integers
from scantid._engine import first_rows
from scantid._terms.term import Term

MOST_EDGES = 1 << 16


def segments_of(signal: Array, term: Term, at_rest: bool) -> tuple[Integers, Integers, Array]:
    """For each that is long enough: the row that first sees it, its rows, and if it starts at rest.

    No row mixes two segments, since those may be two experiments.
    """
    is_lost = (lambda x: ~np.isfinite(x)) if at_rest else np.isnan  # a fit refuses an infinity
    most = len(signal) if at_rest else MOST_EDGES
    marks = (
        first_rows(signal, partial(_edges, is_lost), most)
        if signal.dtype.kind == "f"
        else [(0, 0.0)]
    )
    rows = np.array([*(row for row, _ in marks), len(signal)])
    seen = np.array([False, *~is_lost(np.array([value for _, value in marks])), False])
    if len(marks) == MOST_EDGES and not at_rest:
        raise ValueError(
            f"The input of a rational term has over {MOST_EDGES // 2:,} gaps. Fill short gaps, and "
            "keep NaN between experiments."
        )
    bounds = rows[seen[1:] != seen[:-1]].reshape(-1, 2)
    runs = np.add(bounds, (term.reach, -term.lead))
    rests = (bounds[:, 0] == 0) & (at_rest or term.initial == "zero")
    runs[rests, 0] = 0
    if at_rest:
        runs[bounds[:, 1] == len(signal), 1] = len(signal)
    kept = runs[:, 0] < runs[:, 1]
    return bounds[kept, 0] + term.delay, runs[kept], rests[kept] | at_rest


def _edges(is_lost: Callable[[Array], Array], piece: Array) -> Array:
    """The first row, and each that is lost if the last was not, or the reverse."""
    lost = is_lost(piece)
    return np.diff(lost, prepend=~lost[:1])
