"""The pictures of a `ChannelFit` and of `Decisions`."""

from typing import Any

import numpy as np

from scantid._arrays import Array
from scantid._figures import COLOURS, GUIDE, Figure, draw_taps, legend, panels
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
    levels = np.unique(symbols[::step])
    if np.iscomplexobj(levels):
        row[1].plot(levels.real, levels.imag, "+", color=COLOURS[1], markersize=5)
    else:
        for level in levels[:64]:
            row[1].axhline(level, **GUIDE)
    return figure
