"""The panels in the picture of a fit."""

import numpy as np

from scantid._arrays import Floats
from scantid._figures import BAND, GUIDE, Axes, band, draw_taps, legend
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._passes.forward import chances_at


def impulse_response(
    axes: Axes, filters: Floats, errors: Floats, names: list[str], delay: int | None
) -> None:
    """A row of `filters` for each input, or one row for the columns of a matrix."""
    count, places = len(filters), np.arange(filters.shape[1]) + (1 if delay is None else delay)
    for k, (taps, stderr) in enumerate(zip(filters, errors, strict=True)):
        draw_taps(axes, places + 0.5 * (k - (count - 1) / 2) / count, taps, 1.96 * stderr)
    if count > 1:
        axes.margins(y=0.25)
        legend(axes, names)
    if delay is None and len(places) <= 12:
        axes.set_xticks(places, names, rotation=30, ha="right", parse_math=False, usetex=False)


def frequency_response(axes: Axes, filters: Floats, cov: Floats) -> None:
    """The gain of each row of `filters`, with a band."""
    cycles, taps = np.linspace(0, 0.5, 257), filters.shape[1]
    waves = np.exp(-2j * np.pi * np.outer(cycles, np.arange(taps)))
    responses = filters @ waves.T
    for k, response in enumerate(responses):
        gain, own = np.abs(response), slice(k * taps, (k + 1) * taps)
        (line,) = axes.plot(cycles, _decibels(gain))
        if np.isfinite(cov).all():
            slopes = (waves * np.exp(-1j * np.angle(response))[:, None]).real
            error = 1.96 * np.sqrt(np.abs(((slopes @ cov[own, own]) * slopes).sum(axis=1)))
            band(axes, line, _decibels(gain - error), _decibels(gain + error))
    levels = _decibels(np.abs(responses))
    axes.set(xlim=(0, 0.5), ylim=(max(levels.min() - 6, levels.max() - 60), levels.max() + 4))


def _decibels(gain: Floats) -> Floats:
    return 20 * np.log10(np.maximum(gain, 1e-300))


def calibration(axes: Axes, sensor: Sensor, bins: Floats) -> None:
    """Neighbouring bins are merged until each has rows enough, and a prediction of its own."""
    weights, x, observed, flips = bins.T
    link = sensor._link()
    if link.flips is not None and not flips.any():  # the fit took them as one constant
        flips = flips + link.flips[0]
    rates = None if link.flips is None else flips.clip(0, 1)
    chances = chances_at(link, x.copy(), range(link.levels), rates)
    codes = np.arange(chances.shape[1])
    predicted = chances @ codes
    variances = chances @ codes**2 - predicted**2
    groups, group, held, level = np.zeros(len(weights), int), 0, 0.0, predicted[0]
    for k, weight in enumerate(weights):
        if held >= 20 and abs(predicted[k] - level) > 0.03 * codes[-1]:
            group, held, level = group + 1, 0, predicted[k]
        groups[k], held = group, held + weight
    totals = np.bincount(groups, weights)
    predicted, observed, variances = (
        np.bincount(groups, weights * each) / totals for each in (predicted, observed, variances)
    )
    errors = 1.96 * np.sqrt(np.abs(variances) / totals)
    axes.plot([0, codes[-1]], [0, codes[-1]], **GUIDE)
    axes.errorbar(predicted, observed, errors, fmt="o", markersize=4, linewidth=1)


def correlation(axes: Axes, table: Floats, names: list[str]) -> None:
    """A line for each input that has one, from `Fit.correlation`."""
    shown = np.flatnonzero(np.isfinite(table[1:, 0]))
    axes.plot(table[0], table[1 + shown].T, linewidth=1)
    axes.axhspan(-1.96, 1.96, **BAND)
    if len(names) > 1:
        axes.margins(y=0.25)
        legend(axes, [names[k] for k in shown])


def course(axes: Axes, table: Floats) -> None:
    """The batches of `Fit.course`. Those that say next to nothing may lie off the scale."""
    rows, means, errors = table.T
    axes.plot(rows, means, ".-", linewidth=1)
    axes.fill_between(rows, -1.96 * errors, 1.96 * errors, **BAND)
    sure = errors <= 5 * np.median(errors)
    reach = 1.15 * np.maximum(np.abs(means), 1.96 * errors)[sure].max()
    axes.set_ylim(-reach, reach)
    axes.locator_params(axis="x", nbins=5)
