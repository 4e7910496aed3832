"""What the pictures have in common."""

from typing import TYPE_CHECKING, Any

import numpy as np

from scantid._arrays import Array, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
else:
    Axes = Figure = Line2D = Any  # matplotlib loads only when a picture is drawn

__all__ = ["Axes", "Figure"]

COLOURS = ("#1f5fa8", "#d1611a", "#2f8f5b", "#8a4fa8", "#a8342f", "#5f6b73", "#b8960c", "#17a2b8")
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 1}
BAND: dict[str, Any] = {"color": "0.5", "alpha": 0.2, "linewidth": 0}  # of what chance gives


def panels(*labels: tuple[str, str, str]) -> tuple[Figure, list[Axes]]:
    """Axes, from the title, x label and y label of each. There are up to three in a row."""
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("Pictures need matplotlib, which is scantid's plot extra.") from None
    counts = [min(left, 3) for left in range(len(labels), 0, -3)]
    figure = pyplot.figure(figsize=(max(4 * counts[0], 6), 3.5 * len(counts)), layout="constrained")
    rows = figure.add_gridspec(len(counts), 1)
    grid = [rows[row].subgridspec(1, count) for row, count in enumerate(counts)]
    every = [figure.add_subplot(cells[k]) for cells in grid for k in range(cells.ncols)]
    for axes, (title, x, y) in zip(every, labels, strict=True):
        axes.set_title(title, loc="left", fontsize=11)
        axes.set(xlabel=x, ylabel=y, axisbelow=True)
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
    return figure, every


def draw_taps(
    axes: Axes, places: Array, taps: Floats, errors: Floats | None = None, *, integer: bool = True
) -> None:
    """A filter, with intervals of these half-widths."""
    few = len(taps) <= 80
    (line,) = axes.plot(places, taps, "o" if few else "-", markersize=4, linewidth=1.2)
    if few:
        axes.vlines(places, 0, taps, color=line.get_color(), linewidth=1, alpha=0.35)
    if errors is not None and np.isfinite(errors).all():
        if few:
            axes.errorbar(places, taps, errors, fmt="none", c=line.get_color(), capsize=2.5, lw=1)
        else:
            band(axes, line, taps - errors, taps + errors)
    axes.axhline(0, **GUIDE)
    axes.locator_params(axis="x", integer=integer, min_n_ticks=1)


def band(axes: Axes, line: Line2D, low: Array, high: Array) -> None:
    """Shade an interval round a line."""
    axes.fill_between(line.get_xdata(), low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def legend(axes: Axes, names: list[str]) -> None:
    """Name the first few colours. The names are shown as they are, never as mathematics."""
    from matplotlib.lines import Line2D

    keys = [Line2D([], [], color=colour) for colour in COLOURS[: len(names)]]
    box = axes.legend(keys, names[: len(keys)], frameon=False, fontsize=9, ncols=1 + len(keys) // 5)
    for text in box.get_texts():
        text.set(parse_math=False, usetex=False)
