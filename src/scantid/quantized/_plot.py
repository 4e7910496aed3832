"""The picture of a `Fit`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scantid._figures import GUIDE, draw_taps, legend, name_ticks, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from scantid.quantized._result import Fit


def plot(fit: Fit) -> Figure:
    """The impulse response, the frequency response, and the sensor model against the readings."""
    what = fit.sensor._mean_reading
    figure, (impulse, frequency, check) = panels(
        (
            "Impulse response, 95% intervals",
            "column" if fit.delay is None else "lag (samples)",
            "tap (noise scales)" if fit.relative else "tap",
        ),
        ("Frequency response", "frequency (cycles per sample)", "gain (dB)"),
        ("Sensor model, 95% intervals", f"predicted {what}", f"observed {what}"),
    )
    count = 1 if fit.delay is None else len(fit.inputs)
    taps = len(fit.theta) // count
    cycles = np.linspace(0, 0.5, 257)
    waves = np.exp(-2j * np.pi * np.outer(cycles, np.arange(taps)))
    top = -np.inf
    for k in range(count):
        own = slice(k * taps, (k + 1) * taps)
        places = (
            np.arange(taps)
            + (1 if fit.delay is None else fit.delay)
            + 0.5 * (k - (count - 1) / 2) / count
        )
        draw_taps(impulse, places, fit.theta[own], 1.96 * fit.stderr[own])
        response = waves @ fit.theta[own]
        gain = np.abs(response) + 1e-300
        (line,) = frequency.plot(cycles, 20 * np.log10(gain))
        top = max(top, float(20 * np.log10(gain.max())))
        if np.isfinite(fit.cov).all():
            slopes = (waves * np.exp(-1j * np.angle(response))[:, None]).real
            error = 1.96 * np.sqrt(np.abs(((slopes @ fit.cov[own, own]) * slopes).sum(axis=1)))
            low, high = (20 * np.log10(np.maximum(gain + side * error, 1e-300)) for side in (-1, 1))
            frequency.fill_between(
                cycles, low, high, color=line.get_color(), alpha=0.2, linewidth=0
            )
    lowest = min(float(np.min(line.get_ydata())) for line in frequency.lines)
    frequency.set(xlim=(0, 0.5), ylim=(max(lowest - 6, top - 60), top + 4))
    if count > 1:
        impulse.margins(y=0.25)
        legend(impulse, list(fit.inputs))
    if fit.delay is None:
        frequency.set_title("Frequency response, if these are lags", loc="left", fontsize=11)
        if taps <= 12:
            name_ticks(impulse, places, list(fit.inputs))
    if not fit.converged:
        figure.suptitle("Not converged")
    _calibration(check, fit)
    return figure


def _calibration(axes: Axes, fit: Fit) -> None:
    """Neighbouring bins are merged until each has rows enough, and a prediction of its own."""
    weights, x, observed, flips = fit.calibration.T
    chances = fit.sensor._codes_at(x, flips)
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
    axes.plot([0, codes[-1]], [0, codes[-1]], **GUIDE)
    axes.errorbar(
        predicted,
        observed,
        1.96 * np.sqrt(np.abs(variances) / totals),
        fmt="o",
        markersize=4,
        linewidth=1,
    )
