"""Smoothers that take their width from the data, and the stretch over which evidence holds."""

import functools

import numpy as np

from scantid._arrays import Array, Floats, Integers, frozen

SURE = 2.5  # standard errors by which a band must exceed the noise


def smooth(values: Floats) -> Floats:
    """A course from its samples under white noise: a parabola, and a Wiener filter of the rest."""
    from scipy import fftpack

    n, shapes = len(values), _parabolas(len(values))
    trend: Floats = shapes @ values @ shapes
    if n < 16:
        return trend
    size, rest = fftpack.next_fast_len(n), values - trend
    spectrum = fftpack.dct(np.concatenate([rest, rest[: n - size - 1 : -1]]), norm="ortho")
    energies, (edges, counts, bars) = spectrum * spectrum, _bands(size)
    shares = energies[size // 2 :].mean() * counts / (np.add.reduceat(energies, edges) + 1e-300)
    spectrum *= ((1 - shares) * (shares < bars)).repeat(counts)
    return np.asarray(trend + fftpack.idct(spectrum, norm="ortho")[:n])


@functools.lru_cache(16)
def _parabolas(n: int) -> Floats:
    """Orthonormal rows: a constant, and a line and a parabola if there is room."""
    t = np.arange(n) - (n - 1) / 2
    shapes = np.array([np.ones(n), t, t * t - (n * n - 1) / 12][: n // 3 + 1])
    return frozen(shapes / np.sqrt(np.vecdot(shapes, shapes))[:, None])


@functools.lru_cache(64)
def _bands(size: int) -> tuple[Integers, Integers, Floats]:
    """Where ever wider bands start, their widths, and the most of each that may be noise."""
    edges = np.rint(8 * (1.4 ** np.arange(np.log(size / 8 + 1) / np.log(1.4)) - 1)).astype(int)
    edges = edges[edges < size]
    counts = np.diff(edges, append=size)
    return edges, counts, 1 / (1 + SURE * np.sqrt(2 / counts + 4 / size))


def moving_sum(values: Array, reach: int) -> Array:
    """The sum of each value and its neighbours to `reach` on either side."""
    sums = np.zeros(len(values) + 2 * reach + 1, np.result_type(values, np.float64))
    np.cumsum(values, out=sums[reach + 1 : reach + 1 + len(values)])
    sums[reach + 1 + len(values) :] = sums[reach + len(values)]
    return np.asarray(sums[2 * reach + 1 :] - sums[: len(values)])


def moving_mean(values: Array, reach: int) -> Array:
    """Their mean, with the values mirrored at the ends."""
    from scipy.ndimage import uniform_filter1d

    return uniform_filter1d(values, 2 * reach + 1)


def at_edges(middles: Floats) -> Floats:
    """A course at the edges of blocks, from its values at the middles of two or more."""
    edges = np.empty(len(middles) + 1)
    edges[1:-1] = (middles[1:] + middles[:-1]) / 2
    edges[0], edges[-1] = 2 * middles[0] - edges[1], 2 * middles[-1] - edges[-2]
    return edges


def best_anchor(evidence: Floats) -> int:
    """The middle of the stretch with the largest sum."""
    sums = np.append(0, evidence.cumsum())
    stop = int((sums - np.minimum.accumulate(sums)).argmax())
    return (int(sums[: stop + 1].argmin()) + stop) // 2


def stretch(evidence: Floats, anchor: int, patience: float) -> slice:
    """As far each way from an anchor as the sum rises, bar setbacks within some `patience`."""

    def reach(onward: Floats) -> int:
        sums = np.append(0, onward.cumsum())
        lost = np.maximum.accumulate(sums) - sums > patience
        return int(sums[: lost.argmax() if lost.any() else None].argmax())

    return slice(anchor - reach(evidence[:anchor][::-1]), anchor + reach(evidence[anchor:]))
