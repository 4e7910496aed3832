"""Each prior as a precision that adapts to a quadratic model of the log-likelihood."""

import math

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._linalg import definite

FLOOR = 1e-4
WEAK = 3.0  # how far a weak prior lets each tap move the index
PIN = 1e14  # a precision that holds a tap at 0, over the weak one


class Tuner:
    """A prior with nothing to choose."""

    def __init__(self, precisions: Floats) -> None:
        self._precisions = precisions

    def precision(self) -> Floats:
        """The inverse of the prior's covariance."""
        return np.diag(self._precisions)

    def adapt(self, information: Floats, pull: Floats) -> float:
        """Maximise the evidence of the log-likelihood ``pull @ t - t @ information @ t / 2``.

        Returns the gain in log evidence.
        """
        return 0.0


class TunedRidge(Tuner):
    """The taps over their `norms` are independent, with one variance.

    That never falls below what the record can resolve, or the taps would seem certain to be 0.
    """

    def __init__(self, norms: Floats, units: Floats) -> None:
        self._norms, self._variance = norms, 1 / float(((units * norms) ** 2).sum())
        self._most = self._variance * 1e8

    def precision(self) -> Floats:
        return np.diag(self._norms**-2 / self._variance)

    def adapt(self, information: Floats, pull: Floats) -> float:
        values, vectors = np.linalg.eigh(information * self._norms * self._norms[:, None])
        values, squares = np.maximum(values, 0), (pull * self._norms @ vectors) ** 2
        least = 1 / max(values.mean(), 2 / self._most)
        variances = np.append(self._variance, np.geomspace(least, self._most, 500))[:, None]
        shrinks = 1 + variances * values
        evidence = (squares * variances / shrinks - np.log(shrinks)).sum(1) / 2
        self._variance = float(variances[evidence.argmax(), 0])
        return float(evidence.max() - evidence[0])


class Selection(Tuner):
    """`Sparse`, by stepwise regression. It starts from a ridge that keeps the index small.

    The `rails` parts of a complex tap come and go together.
    """

    def __init__(self, units: Floats, rails: int) -> None:
        super().__init__(units**2 * len(units))
        self._units, self._rails, self._reach = units, rails, WEAK
        self._taken = np.zeros(len(units) // rails, bool)
        self._price = 2 * math.log(len(self._taken)) + 2 + 3 * (rails - 1)
        self._tried = set[bytes]()

    @property
    def left_out(self) -> Integers:
        """The parameters that it holds at 0."""
        return np.flatnonzero(~np.tile(self._taken, self._rails))

    @property
    def weak(self) -> Floats:
        """The precision of each tap that is taken."""
        return (self._units / self._reach) ** 2

    def adapt(self, information: Floats, pull: Floats) -> float:
        """Returns 1 unless this choice was tried before."""
        taken, count = np.zeros_like(self._taken), len(self._taken)
        table = np.column_stack([information + np.diag(self.weak), pull])
        steps = [*np.flatnonzero(self._taken)]
        for _ in range(4 * count + 1):
            for tap in steps:
                for i in range(tap, len(pull), count):
                    _sweep(table, i, -1 if taken[tap] else 1)
                taken[tap] ^= True
            statistics = (table[:, -1] ** 2 / np.abs(table.diagonal())).reshape(-1, count).sum(0)
            gains = np.where(taken, self._price - statistics, statistics - self._price)
            if gains.max() <= 0:
                break
            idle = taken & (gains > 0)
            steps = [np.argmax(np.where(idle, gains, 0) if idle.any() else gains)]
        self._taken = taken
        largest = np.abs(table[:, -1] * self._units * np.tile(taken, self._rails)).max()
        self._reach *= WEAK ** (2 * largest > self._reach)
        choice = taken.tobytes() + str(self._reach).encode()
        self._precisions = self.weak
        self._precisions[self.left_out] *= PIN * self._reach**2
        is_new = choice not in self._tried
        self._tried.add(choice)
        return float(is_new)


def _sweep(table: Floats, i: int, sign: int) -> None:
    """Move unknown i into a regression or, with a `sign` of -1, out of it (Dempster's sweep)."""
    row, column, pivot = table[i].copy(), table[:, i].copy(), table[i, i]
    table -= np.outer(column / pivot, row)
    table[i], table[:, i], table[i, i] = sign * row / pivot, sign * column / pivot, -1 / pivot


class StableSpline(Tuner):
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
        weights = np.exp(-self._log_variances(self._tuning)[0])
        links = (weights * (self._lag < self._taps - 1)).ravel()[:-1]
        beside = np.diag(links, 1)
        return np.asarray(np.diag(weights.ravel() + np.append(0, links)) - beside - beside.T)

    def adapt(self, information: Floats, pull: Floats) -> float:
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
