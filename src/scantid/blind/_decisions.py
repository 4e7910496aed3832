"""Decided symbols."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from scantid._arrays import Array, frozen
from scantid._engine.blocks import gather, spread

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Decisions:
    """The symbols behind a received signal.

    Attributes
    ----------
    symbols : ndarray
        Levels of the source, one for each symbol received.
    soft : ndarray
        The estimate of each symbol before the decision.
    expected_error_rate : float
        The share of wrong symbols, if the channel and the noise are what they seem.
    trusted : bool
        False when the data contradict the result.
    preview : ndarray
        Up to 4,096 received samples from all over the record, for `plot`.
    """

    symbols: Array
    soft: Array
    expected_error_rate: float
    trusted: bool
    preview: Array

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(symbols={len(self.symbols)}, "
            f"expected_error_rate={self.expected_error_rate:.3g}, trusted={self.trusted})"
        )

    def plot(self) -> Figure:
        """Draw the levels or the constellation, before and after. It needs matplotlib.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from scantid.blind._plot import plot_decisions

        return plot_decisions(self)

    def summary(self) -> str:
        """The count, the first symbols and the expected error rate.

        Returns
        -------
        str
        """
        first = " ".join(f"{symbol:g}" for symbol in np.asarray(self.symbols[:12]).tolist())
        first += " ..." * (len(self.symbols) > 12)
        return (
            f"symbols              {len(self.symbols):,}: {first}\n"
            f"expected error rate  {self.expected_error_rate:.3g}\n"
            f"trusted              {'yes' if self.trusted else 'NO'}"
        )


def preview(signal: Array, step: int = 1) -> Array:
    """Some samples of a signal that has `step` of them for each symbol."""
    symbols = len(signal) // step
    (samples,) = gather([signal], step * spread(0, symbols, min(symbols, 4096)))
    return frozen(samples.astype(np.result_type(samples, np.float64)))
