"""Other accounts of an equaliser's output, which a lock must beat."""

import functools
import math

import numpy as np

from scantid._arrays import Array, Floats
from scantid.blind._equalizer.rails import Rails

BINS = 64
ABSURD = -12.0  # a log-likelihood, below which an output counts as an impulse under any account
# Flat densities with normal edges: the share of the variance that is the edges', and the share of
# the outputs that a limiter has piled up there.
SMOOTH = [(edges, 0.0) for edges in (0.003, 0.02, 0.07, 0.15, 0.3, 0.6, 0.99)]
SMOOTH += [(edges, piled) for edges in (0.005, 0.015, 0.035, 0.07) for piled in (0.3, 0.6)]


def advantage(rails: Rails, outputs: Array, variance: float) -> float:
    """How much better the alphabet explains standardised outputs than any rival, in nats each.

    A smooth density stands for hiss, clipped or not, or for a finer alphabet. A ring stands for a
    carrier that spins.
    """
    bound = 2 + np.abs(rails.points).max()
    outputs = outputs[np.abs(outputs) < bound * rails.count]
    if len(outputs) < 8:
        return -math.inf
    parts = [outputs.real, outputs.imag][: 1 + (outputs.dtype.kind == "c")]
    rivals = [sum(map(_smooth, parts)), *[_ring(np.abs(outputs)) for _ in parts[1:]]]
    # Impulses swell the variance, which the bulk of the outputs need not share.
    heights = (rails.weigh(outputs, variance / k)[1] for k in (1, 3))
    return max(float(np.maximum(each, ABSURD).mean()) for each in heights) - max(rivals)


def _smooth(values: Floats) -> float:
    deviation = float(values.std()) + 1e-9
    places = ((values - values.mean()) * (BINS / 8 / deviation) + BINS / 2).clip(0, BINS - 1)
    counts = np.bincount(places.astype(np.intp), minlength=BINS)
    return float((_smooth_heights() @ counts).max()) / len(values) - math.log(deviation)


@functools.cache
def _smooth_heights() -> Floats:
    """The log-density of each of the `SMOOTH` in each bin, from -4 to 4 standard deviations."""
    from scipy.special import ndtr

    x, (edges, piled) = (
        np.abs(np.arange(BINS) + 0.5 - BINS / 2) * (8 / BINS),
        np.array(SMOOTH).T[..., None],
    )
    half, blur = np.sqrt(3 * (1 - edges) / (1 + 2 * piled)), np.sqrt(edges)
    flat = (ndtr((half - x) / blur) - ndtr((-half - x) / blur)) / (2 * half)
    pile = np.exp(-(((x - half) / blur) ** 2) / 2) / (2 * blur * math.sqrt(2 * math.pi))
    return np.asarray(np.log((1 - piled) * flat + piled * pile + math.exp(ABSURD)))


def _ring(radii: Floats) -> float:
    """The histogram of the radii, less what it gains by chance, at any angle."""
    low, width = radii.min(), (np.ptp(radii) + 1e-6) / (BINS - 1)
    counts = np.bincount(((radii - low) / width).astype(np.intp))
    (filled,) = counts.nonzero()
    areas = 2 * np.pi * (low + (filled + 0.5) * width) * width
    heights = np.log(counts[filled] / len(radii) / areas)
    return float(counts[filled] @ heights - len(filled) / 2) / len(radii)


def beat(squares: Floats) -> tuple[float, float]:
    """The strongest steady swing of squared residuals, a row for each stretch, and its period.

    A clock that slips or a carrier that spins closes the eye in turn. Chance is taken off.
    """
    from scipy import fft

    length = squares.shape[1]
    size = fft.next_fast_len(2 * length, real=True)
    centred = (squares - squares.mean(axis=1, keepdims=True)).astype(np.float32)
    powers = (np.abs(fft.rfft(centred, size)) ** 2).mean(axis=0)
    peak, luck = int(powers.argmax()), 1 + (math.log(length) + 12) / math.sqrt(len(squares))
    excess = float(powers[peak]) - luck * float(powers.mean())
    return 2 * math.sqrt(max(excess, 0)) / length, size / max(peak, 1)
