"""Decided symbols."""

from dataclasses import dataclass

import numpy as np

from scantid._arrays import Array, frozen
from scantid._checks import Check, Checked, judge
from scantid._engine import probe
from scantid._figures import Figure
from scantid.blind._plot import plot_decisions


@dataclass(frozen=True, eq=False, repr=False)
class Decisions(Checked):
    """The symbols behind a received signal.

    Attributes
    ----------
    symbols : ndarray
        Levels of the source, one for each symbol received.
    soft : ndarray
        The estimate of each symbol before the decision.
    expected_error_rate : float
        The share of wrong symbols, counted from the whole record's residuals, tails and bad
        stretches included. Through fades and impulses it errs high.
    checks : dict of Check
        The tests of the result against the data, by name.
    trusted : bool
        Whether they all passed.
    preview : ndarray
        Up to 4,096 received samples from all over the record, for `plot`.
    """

    symbols: Array
    soft: Array
    expected_error_rate: float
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
        expected = f"{self.expected_error_rate:.2g} expected wrong"
        verdict = expected if self.trusted else "not trusted"
        return plot_decisions(self.preview, self.soft, self.symbols, verdict)

    def summary(self) -> str:
        """The count, the first symbols, the expected error rate and the checks.

        Returns
        -------
        str
        """
        first = " ".join(f"{symbol:g}" for symbol in np.asarray(self.symbols[:12]).tolist())
        first += " ..." * (len(self.symbols) > 12)
        lines = [f"{'symbols':<21}{len(self.symbols):,}: {first}"]
        lines += [f"{'expected error rate':<21}{self.expected_error_rate:.3g}"]
        return "\n".join(lines + self._verdict_lines())


def preview(signal: Array, step: int = 1) -> Array:
    """Some samples of a signal that has `step` of them for each symbol."""
    (samples,) = probe([signal[: len(signal) // step * step : step]], 4096)
    return frozen(samples.astype(np.result_type(samples, np.float64)))


def check_levels(passed: object, misses: Array) -> Check:
    """The check of how often each level was decided, given its share less the source's."""
    finding = f"The levels' shares differ from the source's by up to {np.abs(misses).max():.3f}."
    return judge("levels", passed, finding, "Check the source's levels and probabilities.")
