"""The symbol rate and the carrier, roughly, from the beat of a signal's two band edges.

A band of each likely width is cut from a window's spectrum and whitened. Its squared magnitude then
has a line at the symbol rate.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats, Integers

FEWEST_SYMBOLS, MOST_SYMBOLS = 250, 20_000  # in a window
PER_RATE, PER_BAND = 16, 28  # cells of the spectrum, for the rate that is tried and for its band
SPREAD, STATED_SPREAD = 1.25, 1.025  # the factor on either side of that rate
DIM = 0.15  # of the band's strongest cells, above its noise: a weaker one is not whitened
LIKELY_HARMONIC, SURELY_HARMONIC = 0.58, 0.8  # of the focus
BAR = 14.0  # a line's power over the noise's, beyond the log of the number of lines


class Guess(NamedTuple):
    """Samples a symbol; the carrier in cycles a sample, or None at baseband; the line's strength.

    `focus` is the share of the band's power in its middle third, which is large at a harmonic.
    """

    step: float
    carrier: float | None
    strength: float
    focus: float


def rates_for(length: int, step: float | None) -> list[tuple[int, range]]:
    """The bins in a cell and the bins of the line, for each rate that such a window can show."""
    from scipy import fft

    if step is not None:
        rates, spread = [length / step], STATED_SPREAD
    else:
        rates, spread = [length / (k << twos) * 3 / 4 for twos in range(14) for k in (2, 3)], SPREAD
        rates.append(length / 2)
    return [
        (
            fft.next_fast_len(round(rate / PER_RATE)),
            range(int(rate / spread), int(rate * spread) + 2),
        )
        for rate in rates
        if FEWEST_SYMBOLS <= rate <= MOST_SYMBOLS
    ]


def guesses(windows: Array, step: float | None, may_be_baseband: bool) -> list[list[Guess]]:
    """Those of each row of samples, the likeliest first."""
    from scipy import fft

    length, is_real = windows.shape[1], windows.dtype.kind != "c"
    spectra = fft.fft(windows)
    roots = np.zeros((len(windows), length + 1))
    sizes = np.abs(spectra)
    spectra *= 1 / (sizes + np.float32(1e-30))
    np.cumsum(np.sqrt(sizes), axis=1, out=roots[:, 1:])  # a tone counts for little
    found: list[list[Guess]] = [[] for _ in windows]
    for cell, lines in rates_for(length, step):
        levels = np.diff(roots[:, : length // (1 + is_real) + 1 : cell]) ** 4
        for at_baseband in [False, True][: 1 + (is_real and may_be_baseband)]:
            cells, heights = _bands(levels, is_real, at_baseband)
            for row, line, strength, band in _lines(
                spectra, cells, heights, cell, lines, 1 + at_baseband
            ):
                carrier = None
                if at_baseband and not _is_low_pass(roots[row], line):
                    continue
                if not at_baseband:
                    middle = _middle(band, heights[row].repeat(cell), line) + cells[row, 0] * cell
                    if is_real and not _is_band_pass(roots[row], middle, line):
                        continue
                    carrier = float(middle / length + 0.5) % 1 - 0.5
                found[row].append(
                    Guess(length / line, carrier, strength, _focus(heights[row], line / cell))
                )
    return [_ranked(each) for each in found]


def _bands(levels: Floats, is_real: bool, at_baseband: bool) -> tuple[Integers, Floats]:
    """The cells of each window's strongest band, and their levels."""
    count, offsets = levels.shape[1], np.arange(PER_BAND) - PER_BAND // 2
    if at_baseband:
        cells = np.broadcast_to(offsets, (len(levels), PER_BAND))
        return cells, levels[:, np.minimum(np.maximum(offsets, -1 - offsets), count - 1)]
    sums = np.sqrt(np.sqrt(np.hstack([levels, levels[:, :PER_RATE] * (not is_real)]))).cumsum(
        axis=1
    )
    cells = (sums[:, PER_RATE:] - sums[:, :-PER_RATE]).argmax(axis=1)[:, None] + (
        PER_RATE // 2 + 1 + offsets
    )
    inside = (cells >= 0) & (cells < count) | (not is_real)
    return cells, np.take_along_axis(levels, cells % count, axis=1) * inside


def _lines(
    white: Array, cells: Integers, heights: Floats, cell: int, lines: range, copies: int
) -> Iterator[tuple[int, int, float, Array]]:
    """Each window that has a clear line: its row, the line's bin and strength, and the white band.

    A real signal's band holds two `copies` of each product.
    """
    from scipy import fft

    bands = np.empty((len(white), PER_BAND * cell), white.dtype)
    for band, spectrum, first in zip(bands, white, (cells[:, 0] * cell).tolist(), strict=True):
        head = spectrum[first % len(spectrum) :][: len(band)]
        band[: len(head)], band[len(head) :] = head, spectrum[: len(band) - len(head)]
    heights = np.sqrt(heights)  # a cell that an edge only half fills must still count
    ordered = np.sort(heights, axis=1)
    top, floor = ordered[:, -PER_RATE // 4, None], ordered[:, 2, None]
    above = np.maximum(heights - floor, 0.01 * heights)
    weights = above / (above + DIM * (top - floor) + 1e-300)
    bands.reshape(-1, cell)[:] *= weights.reshape(-1, 1).astype(np.float32)
    size = fft.next_fast_len(PER_BAND * cell + lines.stop + 2, real=True)
    signals = fft.ifft(bands, size, norm="ortho")
    sums = fft.rfft(signals.real**2 + signals.imag**2)[:, lines.start : lines.stop + 1]
    # A line between two bins shows in their difference.
    powers = np.maximum(np.abs(sums[:, :-1]) ** 2, np.abs(np.diff(sums)) ** 2 / 2)

    # Noise gives each line the overlap of the weights with themselves, or more if it is unsteady.
    overlaps = fft.irfft(np.abs(fft.rfft(weights**2, 2 * PER_BAND)) ** 2)
    powers /= (
        copies
        * cell
        * (overlaps[:, np.arange(lines.start, lines.stop) // cell] + 0.01 * overlaps[:, :1] + 1e-30)
    )
    middle = np.partition(powers, len(lines) // 2, axis=1)[:, len(lines) // 2]
    strengths = powers.max(axis=1) / np.maximum(middle / 1.05, 1)
    for row in np.flatnonzero(strengths > BAR + math.log(len(lines))).tolist():
        yield row, lines[powers[row].argmax()], float(strengths[row]), bands[row]


def _middle(band: Array, levels: Floats, line: int) -> float:
    """The bin midway between the edges: the centroid of the cyclic spectrum."""
    width, sizes = max(line // 32, 8), np.sqrt(np.sqrt(levels / levels.max()))
    products = (band[line:] * band[:-line].conj()) * (sizes[line:] * sizes[:-line])
    starts = np.arange(0, len(products), width)
    beats = np.abs(np.add.reduceat(products, starts)) ** 2
    beats -= 2 * np.add.reduceat(np.abs(products) ** 2, starts)
    weights = np.maximum(beats - 0.2 * abs(beats.max()), 1e-300)
    return float(weights @ starts / weights.sum()) + (width + line) / 2


def _focus(heights: Floats, rate: float) -> float:
    """The most power in a third of the `rate`, which is in cells, over the whole band's."""
    above = heights - np.sort(heights)[2]
    return float(np.convolve(above, np.ones(round(rate / 3))).max() / (above.sum() or 1))


def _is_band_pass(roots: Floats, middle: float, line: int) -> bool:
    """Whether a real signal is weaker below a band than in it. `roots` is as in `guesses`."""
    edge, low, high = (int(middle + share * line) for share in (-0.5, -0.25, 0.25))
    return edge > 0 and bool(
        roots[edge] / edge < 0.5**0.25 * (roots[high] - roots[low]) / (high - low)
    )


def _is_low_pass(roots: Floats, line: int) -> bool:
    """Whether a real signal fills the low end of the band that such a rate needs."""
    edges = (line * np.array([0.05, 0.25, 0.5, 0.75])).astype(int)
    levels = (np.diff(roots[edges]) / np.diff(edges)) ** 4
    return bool(levels[0] > 0.25 * levels.max())


def _ranked(found: list[Guess]) -> list[Guess]:
    """The two best that differ. A carrier comes first: at baseband it would pass for a clock."""
    kept: list[Guess] = []
    found = [each for each in found if each.focus < SURELY_HARMONIC]
    found.sort(
        key=lambda each: (each.carrier is None, each.focus > LIKELY_HARMONIC, -each.strength)
    )
    for guess in found:
        alike = (each for each in kept if (each.carrier is None) == (guess.carrier is None))
        if all(abs(each.step / guess.step - 1) > 0.01 for each in alike):
            kept.append(guess)
    return kept[:2]
