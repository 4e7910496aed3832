"""Smoothers that take their width from the data, and the stretch over which evidence holds."""

import numpy as np

from scantid._arrays import Array, Floats

SURE = 2.5  # standard errors by which a band must exceed the noise


def smooth(values: Floats) -> Floats:
    """A course from its samples under white noise: a parabola, and a Wiener filter of the rest."""
    from scipy import fft

    n = len(values)
    t = np.linspace(-1, 1, n)
    trend = np.full(n, values.mean())
    for shape in (t, t * t - t @ t / n)[: min(n // 3, 2)]:
        trend += shape * (shape @ values / (shape @ shape))
    if n < 16:
        return trend
    size = fft.next_fast_len(n, real=True)
    rest = values - trend
    spectrum = fft.dct(np.append(rest, rest[: n - size - 1 : -1]), norm="ortho")
    energies = spectrum * spectrum
    noise = np.partition(energies[size // 2 :], size // 4)[size // 4] / 0.455
    edges = np.rint(4 * (1.4 ** np.arange(np.log(size / 8 + 1) / np.log(1.4)) - 1) * 2).astype(int)
    counts = np.diff(edges, append=size)
    shares = noise * counts / (np.add.reduceat(energies, edges) + 1e-300)
    gains = (1 - shares) * (shares * (1 + SURE * np.sqrt(2 / counts)) < 1)
    return np.asarray(trend + fft.idct(spectrum * gains.repeat(counts), norm="ortho")[:n])


def moving_sum(values: Array, reach: int) -> Array:
    """The sum of each value and its neighbours to `reach` on either side."""
    sums = np.zeros(len(values) + 2 * reach + 1, np.result_type(values, np.float64))
    np.cumsum(values, out=sums[reach + 1 : reach + 1 + len(values)])
    sums[reach + 1 + len(values) :] = sums[reach + len(values)]
    return np.asarray(sums[2 * reach + 1 :] - sums[: len(values)])


def moving_mean(values: Array, reach: int) -> Array:
    """Their mean."""
    return np.asarray(moving_sum(values, reach) / moving_sum(np.ones(len(values)), reach))


def follow(tone: Array) -> tuple[Floats, Floats]:
    """The phase of a noisy tone in turns, and how well each sample's neighbours foretell it.

    The window that foretells them best unwraps it.
    """
    from scipy import fft

    n, size = len(tone), fft.next_fast_len(4 * len(tone))
    line = (np.abs(fft.fft(tone, size)).argmax() / size + 0.5) % 1 - 0.5
    steady = tone * np.exp(-2j * np.pi * line * np.arange(n))

    def foretold(reach: int) -> Floats:
        others = moving_sum(steady, reach) - steady
        return np.asarray((steady * others.conj()).real / (np.abs(others) + 1e-300))

    tries = {reach: foretold(reach) for reach in (2, 6, 18, 54) if reach < max(n, 3)}
    reach = max(tries, key=lambda each: tries[each].sum())
    rough = np.unwrap(np.angle(moving_sum(moving_sum(steady, reach), reach // 2)))
    rest = steady * np.exp(-1j * rough)
    fine = smooth(rough + rest.imag / (rest.real.mean() + 1e-300))
    return line * np.arange(n) + fine / (2 * np.pi), tries[reach]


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
