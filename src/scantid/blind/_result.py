"""What identification returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from scantid._errors import warn
from scantid._io.saved import Saveable
from scantid.blind._decisions import Decisions
from scantid.blind._detect import decisions
from scantid.blind._model.channels import Channel
from scantid.blind._model.models import Model
from scantid.blind._sources import ContinuousSource, Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
class ChannelFit(Saveable):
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
    trusted : bool
        False when the data contradict the result, or the search did not lock.
    """

    channel: Channel
    source: Source | ContinuousSource
    model: Model
    noise_scale: float
    loglik: float | None
    cumulant_misfit: float
    history: tuple[Step, ...]
    trusted: bool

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
        reason = None if self.trusted else "the fit was not trusted"
        return decisions(received, *known, method, workers, progress, reason)

    def plot(self) -> Figure:
        """Draw the filter, the curve and the learning curve. It needs matplotlib.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from scantid.blind._plot import plot_channel

        return plot_channel(self)

    def summary(self) -> str:
        """The channel's parameters and how well it fits.

        Returns
        -------
        str
        """
        rows: dict[str, Any] = {"model": self.model, "trusted": "yes" if self.trusted else "NO"}
        rows |= {"noise scale": self.noise_scale, "log-likelihood": self.loglik}
        rows |= {"cumulant misfit": self.cumulant_misfit} | self.channel._parameters()
        return "\n".join(
            f"{name:<21}{_shown(value)}" for name, value in rows.items() if value is not None
        )


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(
            value, max_line_width=100, prefix=" " * 21, formatter={"float": "{:10.4g}".format}
        )
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def channel_fit(
    channel: Channel,
    source: Source | ContinuousSource,
    model: Model,
    noise: float,
    loglik: float | None,
    misfit: float,
    history: Sequence[float],
    reason: str | None,
) -> ChannelFit:
    """A result, with a warning if there is a `reason` not to trust it."""
    if reason:
        warn(f"The channel is not trusted: {reason}.")
    return ChannelFit(
        channel, source, model, noise, loglik, misfit, tuple(map(Step, history)), not reason
    )
