"""What identification returns."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from scantid._checks import Checked
from scantid._figures import Figure
from scantid._io import Saveable
from scantid.blind._decisions import Decisions
from scantid.blind._detect import decisions
from scantid.blind._model.channels import Channel
from scantid.blind._model.models import Model
from scantid.blind._model.windows import SymbolWindows
from scantid.blind._plot import plot_channel
from scantid.blind._sources import ContinuousSource, Source


@dataclass(frozen=True, slots=True)
class Step:
    """One iteration of a fit.

    Attributes
    ----------
    objective : float
        What the method minimises.
    """

    objective: float


@dataclass(frozen=True, eq=False, repr=False)
class ChannelFit(Checked, Saveable):
    """A channel, estimated from its output.

    Attributes
    ----------
    channel : BlockChannel or NetworkChannel
        A callable from windows of symbols, newest first, to noise-free outputs.
    source, model
        As they were given.
    noise_scale : float
        The standard deviation of the noise.
    loglik : float or None
        None without a likelihood stage.
    cumulant_misfit : float
        The norm of the channel's true fourth-order cumulants less the measured ones, over the
        norm of the measured.
    history : tuple of Step
        For `identify`, minus the log-likelihood per sample along the winner's path. It jumps
        where the search changes its part of the record, or tries a rival.
    checks : dict of Check
        The tests of the channel against the data, by name.
    trusted : bool
        Whether they all passed.
    """

    channel: Channel
    source: Source | ContinuousSource
    model: Model
    noise_scale: float
    loglik: float | None
    cumulant_misfit: float
    history: tuple[Step, ...]

    def __repr__(self) -> str:
        noise = f"noise_scale={self.noise_scale:.4g}"
        return f"ChannelFit(model={self.model}, {noise}, trusted={self.trusted})"

    def equalize(
        self,
        received: ArrayLike,
        method: Literal["map", "viterbi", "inverse"] = "map",
        *,
        workers: int | None = None,
        progress: bool = False,
    ) -> Decisions:
        """Decide the symbols of this or another record from the same channel.

        Parameters
        ----------
        received, method, workers, progress
            As for `detect`.

        Returns
        -------
        Decisions
        """
        known = self.source, self.channel, self.channel.taps, self.noise_scale
        return decisions(received, *known, method, workers, progress, self._inherited("fit"))

    def plot(self) -> Figure:
        """Draw the filter, the curve and the learning curve. It needs matplotlib.

        Returns
        -------
        matplotlib.figure.Figure
        """
        windows = SymbolWindows.draw(self.source, self.channel.taps, 4096)
        objective = "objective" if self.loglik is None else "-log-likelihood per sample"
        history = [step.objective for step in self.history]
        return plot_channel(self.channel, windows, history, objective, bool(self.trusted))

    def summary(self) -> str:
        """The channel's parameters and how well it fits.

        Returns
        -------
        str
        """
        rows: dict[str, Any] = {"model": self.model, "noise scale": self.noise_scale}
        rows |= {"log-likelihood": self.loglik, "cumulant misfit": self.cumulant_misfit}
        rows |= self.channel._parameters()
        lines = [f"{name:<21}{_shown(value)}" for name, value in rows.items() if value is not None]
        return "\n".join(lines + self._verdict_lines())


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, 100, prefix=" " * 21, formatter={"float": "{:10.4g}".format})
    return f"{value:.7g}" if isinstance(value, float) else str(value)
