"""The share of wrong symbols, up to what no blind method can know."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, as_vector
from scantid._containers import in_memory
from scantid._engine import check_finite, first_row
from scantid.blind._sources import Source

MOST_DELAY, PROBE = 4096, 1 << 15


def error_rate(decided: ArrayLike, sent: ArrayLike, source: Source) -> float:
    """The share of wrong symbols at the best delay and symmetry.

    A symmetric alphabet may be mirrored. For complex symbols, I and Q each have their own sign and
    delay, and may be swapped; a symbol is wrong if either is.

    Parameters
    ----------
    decided, sent : array_like
        Levels of the source. They may differ in length, and are compared where they overlap. The
        delay may be up to 4,096 symbols, and a quarter of the shorter.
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
    rails = [np.real, np.imag] if source.levels.dtype.kind == "c" else [np.real]
    alphabets = [_distinct(rail(source.levels)) for rail in rails]
    ours, theirs = _by_rail(decided, "decided", alphabets), _by_rail(sent, "sent", alphabets)
    swappable = len(rails) == 2 and len(alphabets[0]) == len(alphabets[1])
    rates = []
    for order in [theirs, theirs[::-1]][: 1 + swappable]:
        pairs = zip(ours, order, alphabets, strict=True)
        options = [list(_alignments(*pair, source._is_symmetric)) for pair in pairs]
        for choice in itertools.product(*options):
            start = max(0, *(delay for delay, _ in choice))
            stop = min(len(ours[0]), *(len(truth) + delay for delay, truth in choice))
            truths = [truth[start - delay : stop - delay] for delay, truth in choice]
            wrong = np.not_equal([rail[start:stop] for rail in ours], truths)
            rates.append(float(np.any(wrong, axis=0).mean()))
    return min(rates)


def _by_rail(values: ArrayLike, name: str, alphabets: list[Array]) -> list[Array]:
    """The number of each symbol's level, on each rail."""
    symbols = in_memory(as_vector(values, name, complex_ok=len(alphabets) == 2))
    if not len(symbols):
        raise ValueError(f"{name} is empty.")
    check_finite(symbols, name)
    rails = zip([symbols.real, symbols.imag], alphabets, strict=False)
    return [_indices(rail, name, levels) for rail, levels in rails]


def _indices(values: Array, name: str, levels: Array) -> Array:
    places = np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
    room = 1e-3 * np.diff(levels).min(initial=np.ptp(levels) or 1)
    if bad := first_row(np.abs(values - levels[places]), lambda miss: miss > room):
        raise ValueError(
            f"{name} holds {values[bad[0]]} in row {bad[0]}, which is not a level of the source. "
            "Scale the symbols to the source's levels."
        )
    return places.astype(np.min_scalar_type(len(levels)))


def _alignments(
    ours: Array, theirs: Array, levels: Array, mirrored: bool
) -> Iterator[tuple[int, Array]]:
    """The sent symbols and perhaps their mirror image, each with the delay at which most agree."""
    from scipy import fft

    reach = min(MOST_DELAY, min(len(ours), len(theirs)) // 4)
    head, size = ours[:PROBE], 1 << (min(PROBE, max(len(ours), len(theirs))) + reach).bit_length()
    delays = np.arange(-reach, reach + 1)
    delays = delays[np.argsort(np.abs(delays), kind="stable")]
    for truth in [theirs, len(levels) - 1 - theirs][: 1 + mirrored]:
        other = truth[:PROBE]
        spectrum: Any = sum(
            fft.rfft(head == level, size) * fft.rfft(other == level, size).conj()
            for level in np.unique(head)
        )
        overlap = np.minimum(len(head), len(other) + delays) - np.maximum(delays, 0)
        yield int(delays[(fft.irfft(spectrum)[delays].round() / overlap).argmax()]), truth


def _distinct(values: Array) -> Array:
    """Ascending, and one of any that differ only by rounding."""
    ordered = np.sort(values)
    return np.asarray(ordered[np.diff(ordered, prepend=-np.inf) > 1e-9 * np.ptp(ordered)])
