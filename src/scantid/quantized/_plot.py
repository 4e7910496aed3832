"""The panels in the picture of a fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from scantid._arrays import Array, Floats
from scantid._figures import BAND, GUIDE, Axes, Figure, band, draw_taps, legend, panels
from scantid._linalg import root_of
from scantid._terms.trend import knot_values, knots_of
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._passes.forward import chances_at
from scantid.quantized._response import Response

MOST_RESPONSES, MOST_POINTS = 8, 2000
MOST_SHOWN = 1 << 20  # samples of a response


def picture(fit: Any, responses: dict[str, Response], dt: float | None) -> Figure:
    """All the panels that apply."""
    lagged, forms = fit.delay is not None, fit.structure
    what = "share of ones" if fit.sensor._reads_bits else "mean code"
    unit = " (noise scales)" * fit.relative
    time, rate = ("seconds", "Hz") if dt else ("samples", "cycles per sample")
    lag, frequency, when = f"lag ({time})", f"frequency ({rate})", "time (seconds)" if dt else "row"
    labels = {
        "impulse": ("Impulse response, 95% intervals", lag, f"tap{unit}"),
        "columns": ("Columns, 95% intervals", "column", f"factor{unit}"),
        "gain": (
            f"Frequency response{'' if lagged else ', if these are lags'}",
            frequency,
            "gain (dB)",
        ),
        "sensor": ("Sensor model, 95% intervals", f"predicted {what}", f"observed {what}"),
        "step": ("Step response, 95% band", lag, f"output{unit}"),
        "phase": ("Phase, 95% band", frequency, "phase (degrees)"),
        "across": ("Residuals against the input, 95% band", lag, "correlation (stderr)"),
        "along": ("Residuals over time, 95% band", when, "mean residual (noise scales)"),
        "trend": ("Trend, 95% band", when, f"offset{unit}"),
    }
    kinds = {form.kind for form in forms.values()}
    applies = dict.fromkeys(["impulse", "step", "phase"], lagged) | {
        "columns": "matrix" in kinds, "gain": responses, "across": fit.correlation.size,
        "along": fit.course.size, "trend": "trend" in kinds,
    }  # fmt: skip
    names = [name for name in labels if applies.get(name, True)]
    names.sort(key=lambda name: lagged and name == "columns")
    figure, every = panels(*(labels[name] for name in names))
    axes, dt = dict(zip(names, every, strict=True)), dt or 1.0
    if lagged:
        _in_time(axes["impulse"], axes["step"], responses, dt)
    if responses:
        _bode(axes["gain"], axes.get("phase"), list(responses.values()), dt)
    if "columns" in axes:
        _columns(axes["columns"], fit)
    calibration(axes["sensor"], fit.sensor, fit.calibration)
    if "across" in axes:
        parts = (" (Re)", " (Im)") if np.iscomplexobj(fit.theta) else ("",)
        inputs = [
            label + part
            for form in forms.values()
            if form.kind != "trend"
            for part in parts
            for label in form.inputs
        ]
        correlation(axes["across"], fit.correlation, inputs, dt)
    if "along" in axes:
        course(axes["along"], fit.course, dt)
    if "trend" in axes:
        _trend(axes["trend"], fit, dt)
    if not fit.converged:
        figure.suptitle("Not converged")
    elif failed := [name for name, check in fit.checks.items() if not check.passed]:
        figure.suptitle(f"Not trusted: {', '.join(failed)}")
    return figure


def _parts(name: str, values: Array, errors: Floats) -> list[tuple[str, Floats, Floats]]:
    """The real curves of some values, each with the half-width of its 95% interval."""
    if not np.iscomplexobj(values):
        return [(name, values, 1.96 * errors)]
    half = 1.96 * errors / np.sqrt(2)
    return [(f"{name} (Re)", values.real, half), (f"{name} (Im)", values.imag, half)]


def _in_time(impulse: Axes, step: Axes, responses: dict[str, Response], dt: float) -> None:
    """A long dead time is not drawn."""
    names, count = list[str](), sum(1 + np.iscomplexobj(each._taps) for each in responses.values())
    for label, response in responses.items():
        length, prompt = min(response._duration, MOST_SHOWN), replace(response, delay=0)
        taps = length if len(response.poles) else len(response._taps)
        for name, values, half in _parts(label, *prompt.impulse(taps)):
            places = response.delay + np.arange(taps) + 0.5 * (len(names) - (count - 1) / 2) / count
            some = slice(None, None, taps // MOST_POINTS + 1 if len(response.poles) else 1)
            draw_taps(impulse, dt * places[some], values[some], half[some], integer=dt == 1)
            names.append(name)
        places = np.append(min(response.delay - 1, 0), response.delay + np.arange(-1, length))
        for _, values, half in _parts(
            label, *(np.pad(each, (2, 0)) for each in prompt.step(length))
        ):
            some = np.r_[0, 1 : length + 2 : length // MOST_POINTS + 1]
            _with_band(step, dt * places[some], values[some], half[some])
    if count > 1:
        impulse.margins(y=0.25)
        legend(impulse, names)


def _with_band(axes: Axes, x: Array, y: Floats, half: Floats) -> None:
    (line,) = axes.plot(x, y, linewidth=1.2)
    if np.isfinite(half).all():
        band(axes, line, y - half, y + half)


def _bode(gain: Axes, phase: Axes | None, responses: list[Response], dt: float) -> None:
    """A complex system has negative frequencies too, and so a linear axis."""
    two_sided = np.iscomplexobj(responses[0]._taps)
    lowest = min(0.3 / max(each._duration for each in responses), 0.01)
    cycles = np.linspace(-0.5, 0.5, 601) if two_sided else np.geomspace(lowest, 0.5, 600)
    levels = []
    for response in responses:
        values, (along, across) = replace(response, delay=0)._with_errors(cycles)
        size = np.abs(values)
        levels.append(_decibels(size))
        (line,) = gain.plot(cycles / dt, levels[-1], linewidth=1.2)
        if np.isfinite(along).all():
            band(gain, line, _decibels(size - 1.96 * along), _decibels(size + 1.96 * along))
        if phase:
            angles = np.unwrap(np.angle(values))
            angles += np.angle(values[middle := len(cycles) // 2 * two_sided]) - angles[middle]
            angles -= 2 * np.pi * cycles * response.delay
            half = np.minimum(1.96 * across / np.maximum(size, 1e-300), np.pi)
            _with_band(phase, cycles / dt, np.degrees(angles), np.degrees(half))
    gain.set_ylim(max(np.min(levels) - 6, np.max(levels) - 80), np.max(levels) + 4)
    for axes in filter(None, (gain, phase)):
        axes.set(xscale="linear" if two_sided else "log", xlim=cycles[[0, -1]] / dt)
        axes.tick_params(which="minor", labelbottom=False)
        if two_sided:
            axes.locator_params(axis="x", nbins=4)
    if phase and not two_sided:  # a dead time would dwarf the rest
        phase.set_ylim(max(phase.get_ylim()[0], phase.get_ylim()[1] - 900), None)


def _columns(axes: Axes, fit: Any) -> None:
    matrices = {name: form for name, form in fit.structure.items() if form.kind == "matrix"}
    names = [label for form in matrices.values() for label in form.inputs]
    own, places = np.r_[tuple(fit.terms[name] for name in matrices)], np.arange(len(names)) + 1
    for k, (_, values, half) in enumerate(_parts("", fit.theta[own], fit.stderr[own])):
        draw_taps(axes, places + 0.2 * k, values, half)
    if len(places) <= 12:
        axes.set_xticks(places, names, rotation=30, ha="right", parse_math=False, usetex=False)


def _trend(axes: Axes, fit: Any, dt: float) -> None:
    name, form = next(pair for pair in fit.structure.items() if pair[1].kind == "trend")
    own, values = fit.terms[name], knot_values(knots := knots_of(form.taps, form.rows))
    errors = np.linalg.norm(values @ np.nan_to_num(root_of(fit.cov[own, own]), posinf=0), axis=1)
    for _, drift, half in _parts(name, values @ fit.theta[own], errors):
        _with_band(axes, dt * knots, drift, half)
    axes.locator_params(axis="x", nbins=5)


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


def correlation(axes: Axes, table: Floats, names: list[str], dt: float) -> None:
    """A line for each input that has one, from `Fit.correlation`."""
    shown = np.flatnonzero(np.isfinite(table[1:, -1]))
    axes.plot(dt * table[0], table[1 + shown].T, linewidth=1)
    axes.axhspan(-1.96, 1.96, **BAND)
    if len(names) > 1:
        axes.margins(y=0.25)
        legend(axes, [names[k] for k in shown])


def course(axes: Axes, table: Floats, dt: float) -> None:
    """The batches of `Fit.course`. Those that say next to nothing are left out."""
    rows, means, errors = table.T * [[dt], [1], [1]]
    sure = errors <= 5 * np.quantile(errors, 0.25)
    axes.plot(rows, np.where(sure, means, np.nan), ".-", linewidth=1)
    axes.fill_between(rows, -1.96 * errors, 1.96 * errors, sure, **BAND)
    axes.locator_params(axis="x", nbins=5)
