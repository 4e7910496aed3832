"""What the paper's two methods share: each unit is replaced by one of K tangents.

Both fit a stand-in for the network's fourth-order cumulants, not the cumulants themselves.
"""

from dataclasses import dataclass

import numpy as np

from scantid._arrays import Floats, Integers, Rng
from scantid.blind._model.channels import sigmoid
from scantid.blind._model.forms import Units
from scantid.blind._moments.statistics import Measured, of_filters

REACH = 6.0  # the tangents tile [-REACH, REACH]


@dataclass(frozen=True, eq=False)
class Tangents:
    """A network, its `pieces` tangents and the cumulants to be matched."""

    form: Units
    measured: Measured
    pieces: int

    @property
    def slopes(self) -> Floats:
        """The sigmoid's, at the middle of each cell (eq. 4)."""
        heights = sigmoid(REACH * ((2 * np.arange(self.pieces) + 1) / self.pieces - 1))
        return heights * (1 - heights)

    def cells(self, inner: Floats) -> Integers:
        """The cell of each unit, a row each, on each window (eqs. 3 and 5)."""
        drive = inner[:, :-1] @ self.form.windows.x - inner[:, -1:]
        return ((drive / REACH + 1) * self.pieces / 2).clip(0, self.pieces - 1).astype(np.int64)

    def cumulants(self, filters: Floats) -> tuple[Floats, Floats]:
        """Those of linear experts (eq. 9), and their slopes."""
        values, slopes = of_filters(filters, self.measured.points.times[2])
        kurtosis = self.form.windows.cumulants()[3]
        return kurtosis * values, kurtosis * slopes


def responsibilities(priors: Floats, misses: Floats, sharpness: float) -> tuple[Floats, float]:
    """The E step of eqs. 8 and 10: each expert's share at each lag, and minus the log-likelihood.

    `misses` has a row for each expert, and `sharpness` is the paper's lambda.
    """
    with np.errstate(divide="ignore"):
        logs = np.log(priors)[:, None] - sharpness * misses**2
    peak = logs.max(axis=0)
    shares = np.exp(logs - peak)
    total = shares.sum(axis=0)
    return shares / total, -float((np.log(total) + peak + np.log(sharpness / np.pi) / 2).sum())


def first_networks(form: Units, rng: Rng) -> Floats:
    """A random network for each tap, whose units lean on that tap, with outputs of variance 1."""
    taps, (mean, variance) = form.windows.taps, form.windows.cumulants()[:2]
    parameters = np.zeros((taps, form.hidden * (taps + 2) + 1))
    inner, outer = form.split(parameters)
    noise = rng.standard_normal(inner.shape)
    inner[..., :-1] = (np.eye(taps)[:, None] + 0.2 * noise[..., :-1]) / np.sqrt(variance)
    inner[..., -1] = mean * inner[..., :-1].sum(axis=2) + noise[..., -1]
    outer[:] = rng.uniform(0.5, 1.5, outer.shape)
    outputs, chances = form.evaluate(parameters)[0], form.windows.chances
    outer /= np.sqrt(outputs**2 @ chances - (outputs @ chances) ** 2)[:, None]
    return parameters
