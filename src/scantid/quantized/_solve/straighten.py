"""A regression in which least squares counts as the likelihood would, near a fitted plant.

Two things would otherwise attract poles that are not there: the sensor's distortion, and coloured
noise or a drift. One scoring step, as in a generalised linear model, removes the first. A filter
that whitens its residuals removes the second.
"""

import numpy as np

from scantid._arrays import Floats
from scantid.quantized._solve.regression import Regression, Trial

LEVELS = 64  # of the output, at which the sensor's curve is measured
STEEPNESSES, MIDDLES = np.geomspace(0.15, 8, 18), np.linspace(-3, 3, 61)  # that it may have
NEARBY = 64  # samples by which a delay may grow, and keep its rows
NARROWEST, BANDS = 10, 24  # of the residuals' spectrum: cycles over the record, and how many
COLOURED = 4.0  # standard errors above the typical power, from which a band is damped


def straightened(raw: Regression, trial: Trial, trust: Floats) -> Regression:
    """That of a trial on `raw` targets, of which a share `trust` was read in each row."""
    output = raw.output(trial)
    steps = _scoring_steps(output, raw.targets, trust * (np.arange(raw.rows) >= trial.delay))
    first, u, spectrum = trial.delay + min(trial.delay, NEARBY, raw.rows // 8), raw.u, raw.spectrum
    residuals = np.fft.rfft(steps, 2 * len(spectrum) - 2)
    if (gains := _whitening(np.abs(residuals) ** 2, raw.rows)) is not None:
        u, steps = np.fft.irfft([(spectrum := spectrum * gains), residuals * gains])[
            :, : raw.rows
        ].copy()
        output = Regression(u, steps).output(trial)
    other = Regression(u, output + steps - (output + steps).mean(), first)
    other.spectrum = spectrum
    return other


def _scoring_steps(output: Floats, targets: Floats, trust: Floats) -> Floats:
    """Each row's score over the mean information, with a tanh for the sensor's curve."""
    total = trust.sum() + 1e-200
    standard = output - output @ trust / total
    if not (spread := np.sqrt(standard**2 @ trust / total)):
        return targets - output
    steepness, middle = _best_tanh(standard / spread, targets, trust)
    curve = np.tanh(steepness * (standard / spread - middle))
    base, height = _line(curve, targets * (trust > 0), trust)
    if not height > 0:
        return targets - output
    residuals, rises = targets * (trust > 0) - trust * (base + height * curve), 1 - curve**2
    floor, excess = _line(rises, squares := residuals**2, trust)
    pulls = rises / np.maximum(floor + excess * rises, squares.sum() / total / 5 + 1e-200)
    information = (pulls * rises) @ trust / len(output) * height * steepness / spread
    return np.asarray(pulls * residuals / (information + 1e-200))


def _line(x: Floats, sums: Floats, counts: Floats) -> tuple[float, float]:
    """The intercept and the slope of least squares, for `sums` of so many values at each x."""
    total = counts.sum() + 1e-200
    centred = x - (mean := x @ counts / total)
    slope = centred @ sums / (centred**2 @ counts + 1e-200)
    return float(sums.sum() / total - slope * mean), float(slope)


def _best_tanh(x: Floats, sums: Floats, counts: Floats) -> tuple[float, float]:
    """The steepness and the middle that fit best, for an x of unit variance."""
    bins = np.rint(x * (LEVELS / 8) + LEVELS / 2).clip(0, LEVELS).astype(np.intp)
    levels, sums, counts = (
        np.bincount(bins, each).astype(float) for each in (x * counts, sums * (counts > 0), counts)
    )
    curves = np.tanh(STEEPNESSES[:, None, None] * (levels / (counts + 1e-200) - MIDDLES[:, None]))
    curves -= (curves @ counts / counts.sum())[..., None]
    row, column = divmod(
        int(((curves @ sums) ** 2 / (curves**2 @ counts + 1e-6)).argmax()), len(MIDDLES)
    )
    return STEEPNESSES[row], MIDDLES[column]


def _whitening(powers: Floats, rows: int) -> Floats | None:
    """Gains that bring each coloured band down to the typical power; None if there is none."""
    padding = 2 * len(powers) / rows
    least = min(int(NARROWEST * padding), len(powers) // 2)
    edges = np.unique(
        np.append(0, np.geomspace(least, len(powers), BANDS) // least * least)
    ).astype(int)
    widths = np.diff(edges)
    levels = np.add.reduceat(powers[: edges[-1]], edges[:-1]) / widths
    ratios = levels / (np.median(levels.repeat(widths // least)) + 1e-200)
    if not (coloured := ratios > 1.3 + COLOURED * np.sqrt(padding / widths)).any():
        return None
    ratios = np.where(
        np.arange(len(ratios)) <= coloured.nonzero()[0][-1] + 1, np.maximum(ratios, 1), 1
    )
    return np.interp(np.arange(len(powers)), edges[:-1] + widths / 2, ratios**-0.5)
