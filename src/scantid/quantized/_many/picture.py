"""The picture of many fits."""

from typing import Any

import numpy as np

from scantid._arrays import Array
from scantid._figures import COLOURS, GUIDE, Axes, Figure, band, draw_taps, legend, panels

MOST_NAMED = 12


def draw(fits: Any, comparable: Array) -> Figure:
    """Few records get their intervals, and many a band; beside that, a map of them all."""
    is_complex, few = np.iscomplexobj(fits.theta), len(fits) <= len(COLOURS)
    theta, places = abs(fits.theta) if is_complex else fits.theta, np.arange(len(fits.parameters))
    tap = ("modulus" if is_complex else "tap") + " (noise scales)" * bool(
        fits.relative[comparable].any()
    )
    title = "Taps, 95% intervals" if few else "Median, and 95% of the records"
    figure, (spread, each) = panels(
        (title, "parameter", tap), ("Every record", "parameter", "record")
    )
    names = fits.names or [str(k) for k in range(len(fits))]
    if few:
        for k in range(len(fits)):
            shift = 0.5 * (k - (len(fits) - 1) / 2) / len(fits)
            draw_taps(spread, places + shift, theta[k], 1.96 * fits.stderr[k])
        spread.margins(y=0.25)
        legend(spread, [*names])
    elif comparable.any():
        low, middle, high = np.quantile(theta[comparable], [0.025, 0.5, 0.975], 0)
        (line,) = spread.plot(places, middle, "o-", markersize=4, linewidth=1.2)
        band(spread, line, low, high)
        spread.vlines(places, low, high, color=line.get_color(), linewidth=1)
        spread.axhline(0, **GUIDE)

    reach = np.quantile(abs(theta[comparable]), 0.995) if comparable.any() else 1
    image = each.imshow(
        theta, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    figure.colorbar(image, ax=each, label=tap)
    each.grid(False)
    (doubted,) = (~fits.trusted).nonzero()
    each.plot(np.full(len(doubted), len(places) - 0.5), doubted, "k<", markersize=4, clip_on=False)
    for axes in (spread, each):
        _name_ticks(axes, "x", fits.parameters, rotation=45, ha="right", rotation_mode="anchor")
    _name_ticks(each, "y", names)
    if len(doubted):
        figure.suptitle(f"Refused or not trusted (marked): {len(doubted):,} of {len(fits):,}")
    return figure


def _name_ticks(axes: Axes, which: Any, names: Any, **style: Any) -> None:
    """Names are shown as they are, never as mathematics. Too many give way to numbers."""
    if len(names) <= MOST_NAMED:
        getattr(axes, f"set_{which}ticks")(
            range(len(names)), names, parse_math=False, usetex=False, **style
        )
    else:
        axes.locator_params(axis=which, integer=True)
