"""The pictures of a `ChannelFit`, of `Decisions` and of a `Reception`."""

from typing import Any

import numpy as np

from scantid._arrays import Array, Floats
from scantid._figures import COLOURS, GUIDE, Axes, Figure, draw_taps, legend, panels
from scantid.blind._model.channels import BlockChannel, Channel
from scantid.blind._model.windows import SymbolWindows

DOTS: dict[str, Any] = {"s": 3, "c": COLOURS[0], "alpha": 0.4, "linewidths": 0, "rasterized": True}


def plot_channel(
    channel: Channel, windows: SymbolWindows, history: list[float], objective: str, trusted: bool
) -> Figure:
    """The filter, the curve and the learning curve."""
    blocks = isinstance(channel, BlockChannel)
    figure, (taps, curve, learning) = panels(
        ("Filter" if blocks else "Best linear approximation", "lag (symbols)", "tap"),
        ("Curve", "input" if blocks else "output of that filter", "output"),
        ("Learning curve" + " (not trusted)" * (not trusted), "iteration", objective),
    )
    if isinstance(channel, BlockChannel):
        both = min(len(channel.front), len(channel.back)) > 1
        for k, weights in enumerate([channel.front, channel.back] if both else [channel.weights]):
            draw_taps(taps, np.arange(len(weights)) + 0.1 * both * (2 * k - 1), weights)
        if both:
            legend(taps, ["front", "back"])
        reached = windows.symbols[:, : len(channel.front)] @ channel.front
        s = np.linspace(reached.min(), reached.max(), 300)
        curve.plot(s, channel.curve(s) + channel.offset * (len(channel.back) == 1))
    else:
        outputs = channel(windows.symbols)
        weights = windows.best_filters(outputs[None])[0] / windows.half
        draw_taps(taps, np.arange(len(weights), dtype=float), weights)
        curve.plot(windows.symbols @ weights, outputs, ".", markersize=3, rasterized=True)
    learning.plot(history, marker="o" if len(history) < 60 else "", markersize=3)
    learning.locator_params(axis="x", integer=True, min_n_ticks=1)
    learning.ticklabel_format(axis="y", useOffset=False)
    return figure


def plot_decisions(before: Array, soft: Array, symbols: Array, verdict: str) -> Figure:
    """Some received samples beside as many soft estimates."""
    step = -(-len(soft) // len(before))
    after = soft[::step]
    names = ("I", "Q") if np.iscomplexobj(after) else ("symbol", "value")
    figure, row = panels(("Received", *names), (f"Equalised: {verdict}", *names))
    for axes, points in zip(row, (before, after), strict=True):
        if np.iscomplexobj(points):
            axes.scatter(points.real, points.imag, **DOTS)
            axes.set_aspect("equal", "datalim")
        else:
            axes.scatter(np.linspace(0, len(soft), len(points)), points, **DOTS)
            low, high = np.quantile(points, [0.002, 0.998])
            if high > low:  # wild samples must not set the scale
                axes.set_ylim(1.15 * low - 0.15 * high, 1.15 * high - 0.15 * low)
    _mark_levels(row[1], symbols[::step])
    return figure


def plot_reception(
    spectrogram: Floats,
    length: int,
    bursts: list[tuple[Array, Array, Floats, bool]],
    rate: float | None,
) -> Figure:
    """The spectrogram, and each burst's soft values, symbols and course: orange if not trusted."""
    time, unit = ("sample", "cycles a sample") if rate is None else ("time (s)", "Hz")
    rate, is_complex = rate or 1, any(np.iscomplexobj(soft) for soft, *_ in bursts)
    title = "Spectrogram" + (" and bursts" if bursts else ": no burst locked")
    eye = (
        ("Constellation", "I", "Q")
        if is_complex
        else ("Eye at the symbols' instants", time, "value")
    )
    labels = [(title, time, f"frequency ({unit})")]
    labels += [eye, ("Clock, against a steady one", time, "lead (symbols)")] * bool(bursts)
    has_carrier = any(course[:, 2].any() for _, _, course, _ in bursts)
    labels += [("Carrier's phase, against a steady one", time, "lead (cycles)")] * has_carrier
    figure, (spectra, *rest) = panels(*labels)
    extent = 0, length / rate, -rate / 2 * (len(spectrogram) % 2 == 0), rate / 2
    spectra.imshow(
        spectrogram,
        "Greys",
        vmin=np.quantile(spectrogram, 0.2),
        aspect="auto",
        origin="lower",
        extent=extent,
    )
    spectra.grid(visible=False)
    step = sum(len(soft) for soft, *_ in bursts) // 6000 + 1
    for soft, _, course, trusted in bursts:
        colour, times = COLOURS[not trusted], course[:, 0] / rate
        spectra.axvspan(times[0], times[-1], 0.96, 1, color=colour, linewidth=0)
        spectra.axvspan(times[0], times[-1], color=colour, alpha=0.12, linewidth=0)
        shown = soft[::step]
        x, y = (
            (shown.real, shown.imag)
            if is_complex
            else (np.linspace(times[0], times[-1], len(shown)), shown)
        )
        rest[0].scatter(x, y, **DOTS).set_color(colour)
        for axes, values in zip(rest[1:], course.T[1:], strict=False):
            axes.plot(times, values, color=colour, linewidth=1)
            axes.set_xlim(extent[:2])
    if bursts:
        _mark_levels(rest[0], np.concatenate([symbols[::step] for _, symbols, *_ in bursts]))
        rest[0].set_aspect(*(("equal", "datalim") if is_complex else ("auto",)))
    return figure


def _mark_levels(axes: Axes, symbols: Array) -> None:
    levels = np.unique(symbols)
    if np.iscomplexobj(levels):
        axes.plot(levels.real, levels.imag, "+", color=COLOURS[1], markersize=5)
    else:
        for level in levels[:64]:
            axes.axhline(level, **GUIDE)
