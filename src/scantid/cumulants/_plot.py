"""The picture of cumulants."""

import numpy as np

from scantid._arrays import Array, Floats
from scantid._figures import GUIDE, Figure, band, legend, panels
from scantid.cumulants._lag_region import LagRegion

SLICES = {2: ["τ"], 3: ["τ0", "ττ"], 4: ["τ00", "ττ0", "τττ"]}


def slices(region: LagRegion, values: Array, stderr: Floats) -> Figure:
    """Those through the origin, with bands of two standard errors."""
    errors = " ± 2 standard errors" if stderr.any() and region.max_lag else ""
    titles = [f"c{region.order}({', '.join(each)}){errors}" for each in SLICES[region.order]]
    figure, row = panels(*((title, "lag τ (samples)", "") for title in titles))
    row[0].set_ylabel("cumulant")
    lags = range(-region.max_lag, region.max_lag + 1)
    for axes, direction in zip(row, SLICES[region.order], strict=True):
        points = ([lag if axis == "τ" else 0 for axis in direction] for lag in lags)
        rows, conjugate = np.transpose([region.find(point) for point in points])
        along = np.where(conjugate, values[rows].conj(), values[rows])
        for part in [along.real, along.imag][: 1 + region.is_complex]:
            (line,) = axes.plot(lags, part, "o-" if len(lags) < 70 else "-", markersize=3, lw=1.2)
            band(axes, line, part - 2 * stderr[rows], part + 2 * stderr[rows])
        axes.axhline(0, **GUIDE)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if region.is_complex:
        legend(row[0], ["real", "imaginary"])
    return figure
