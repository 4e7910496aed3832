"""The picture of `Cumulants`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scantid._figures import GUIDE, legend, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from scantid.cumulants._result import Cumulants

SLICES: dict[int, list[tuple[int, ...]]] = {
    2: [(1,)],
    3: [(1, 0), (1, 1)],
    4: [(1, 0, 0), (1, 1, 0), (1, 1, 1)],
}


def plot(found: Cumulants) -> Figure:
    """Slices through the origin, with bands of two standard errors."""
    slices = SLICES[found.order]
    errors = " ± 2 standard errors" if found.n_samples and found.max_lag else ""
    titles = [
        f"c{found.order}({', '.join('τ' if step else '0' for step in each)}){errors}"
        for each in slices
    ]
    figure, row = panels(*((title, "lag τ (samples)", "") for title in titles))
    row[0].set_ylabel("cumulant")
    lags = np.arange(-found.max_lag, found.max_lag + 1)
    for axes, direction in zip(row, slices, strict=True):
        rows, conjugate = np.array(
            [found._find(tuple(lag * step for step in direction)) for lag in lags.tolist()]
        ).T
        values, band = (
            np.where(conjugate, found.values[rows].conj(), found.values[rows]),
            2 * found.stderr[rows],
        )
        for part in [values.real, values.imag][: 1 + np.iscomplexobj(values)]:
            (line,) = axes.plot(
                lags, part, marker="o" if len(lags) < 70 else "", markersize=3, linewidth=1.2
            )
            axes.fill_between(
                lags, part - band, part + band, color=line.get_color(), alpha=0.2, linewidth=0
            )
        axes.axhline(0, **GUIDE)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if np.iscomplexobj(found.values):
        legend(row[0], ["real", "imaginary"])
    return figure
