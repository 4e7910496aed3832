"""Gaussian priors on the taps."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from scantid._arrays import Floats, as_scale
from scantid._linalg import definite

FLOOR = 1e-4


@dataclass(frozen=True)
class Ridge:
    """Independent normal taps with mean zero.

    Parameters
    ----------
    scale : float
        Their standard deviation, in the units of `Fit.theta`.
    """

    scale: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", as_scale(self.scale, "the ridge's scale"))


@dataclass(frozen=True)
class SmoothDecay:
    """Taps that vary smoothly and die away: the first-order stable spline.

    The covariance of taps i and j of one input is ``c * decay**max(i, j)``, plus a floor of at most
    ``c / 10_000`` that keeps late taps from being certain. Each input's c and decay maximise the
    Laplace approximation of the evidence. The columns of a plain matrix count as one input's taps.

    References
    ----------
    G. Pillonetto and G. De Nicolao, "A new kernel-based approach for linear system identification",
    Automatica 46(1), 2010.
    """


Prior: TypeAlias = Ridge | SmoothDecay


class StableSpline:
    """`SmoothDecay` for given inputs and taps, with its c and decay.

    Under it the differences theta[i] - theta[i + 1] are independent, with variance
    c (1 - decay) decay**i; the last tap has variance c decay**i. Each also gets c FLOOR / taps.
    """

    def __init__(self, sizes: Floats, taps: int) -> None:
        """Start with slow decay, from the typical size of each input's first tap."""
        self._taps, self._lag = taps, np.arange(taps)
        log_c = 2 * np.log(sizes)
        # For each input: log c, and the log of -log decay.
        self._tuning = np.column_stack([log_c, np.full(len(sizes), np.log(3 / taps))]).ravel()
        rates = (np.log(0.01 / taps), np.log(min(5, 100 / taps)))
        self._bounds = [bound for middle in log_c for bound in ((middle - 25, middle + 8), rates)]

    def _log_variances(self, guess: Floats) -> tuple[Floats, Floats]:
        """Those of the differences, and their slopes in the log of -log decay."""
        log_c, rate = guess[0::2, None], np.exp(guess[1::2, None])
        inner = self._lag < self._taps - 1
        logs = log_c - rate * self._lag + inner * np.log(-np.expm1(-rate))
        floored = np.logaddexp(logs, log_c + np.log(FLOOR / self._taps))
        return floored, rate * (inner / np.expm1(rate) - self._lag) * np.exp(logs - floored)

    def precision(self) -> Floats:
        """The inverse of the prior's covariance."""
        weights = np.exp(-self._log_variances(self._tuning)[0])
        links = (weights * (self._lag < self._taps - 1)).ravel()[:-1]
        beside = np.diag(links, 1)
        return np.asarray(np.diag(weights.ravel() + np.append(0, links)) - beside - beside.T)

    def adapt(self, information: Floats, pull: Floats) -> float:
        """Maximise the evidence of the log-likelihood ``pull @ t - t @ information @ t / 2``.

        Returns the gain in log evidence.
        """
        from scipy.optimize import minimize

        blocks = (-1, self._taps)
        pull = pull.reshape(blocks).cumsum(1).ravel()
        for _ in range(2):
            information = information.reshape(len(pull), *blocks).cumsum(2).reshape(len(pull), -1).T

        def cost(guess: Floats) -> tuple[float, Floats]:
            logs, slopes = self._log_variances(guess)
            deviations = np.exp(logs.ravel() / 2)
            matrix = np.eye(len(pull)) + information * deviations * deviations[:, None]
            model = definite(matrix)
            mean = model.solve(deviations * pull)
            by_log = (1 - mean**2 - model.inverse().diagonal()).reshape(blocks) / 2
            value = np.log(model.root.diagonal()).sum() - mean @ (deviations * pull) / 2
            return value, np.column_stack([by_log.sum(1), (by_log * slopes).sum(1)]).ravel()

        before = cost(self._tuning)[0]

        def change(guess: Floats) -> tuple[float, Floats]:
            value, slope = cost(guess)
            return value - before, slope

        best = minimize(change, self._tuning, jac=True, bounds=self._bounds, tol=1e-5)
        self._tuning = best.x
        return -float(best.fun)
