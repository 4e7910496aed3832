"""Fitted channels: callables from windows of symbols, newest first, to noise-free outputs."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev

from scantid._arrays import Floats
from scantid._terms.matrix import as_term
from scantid._terms.output import output_of
from scantid._terms.term import Term


def sigmoid(x: Floats) -> Floats:
    """The logistic function."""
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _matrix(windows: Any, taps: int) -> Term:
    matrix = as_term(windows)
    if matrix.is_complex or matrix.poles:
        raise TypeError("windows must be real numbers, as an array or as lags.")
    if matrix.shape[1] != taps:
        raise ValueError(f"windows must have {taps} columns, one a tap, not {matrix.shape[1]}.")
    return matrix


@dataclass(frozen=True, eq=False)
class BlockChannel:
    """A filter, a curve and another filter in series, plus an offset.

    A `Wiener` channel has no `back` filter (it is ``[1]``), a `Hammerstein` one no `front`, and a
    `Linear` one has the identity as its curve.

    Attributes
    ----------
    front, back : ndarray
    coefficients : ndarray
        The curve, as a Chebyshev series over `domain`.
    domain : ndarray, shape (2,)
        The front filter's range. Unless it is a line, the curve is flat outside.
    offset : float
    """

    front: Floats
    coefficients: Floats
    domain: Floats
    back: Floats
    offset: float

    @property
    def taps(self) -> int:
        """The symbols that one output depends on."""
        return len(self.front) + len(self.back) - 1

    @property
    def weights(self) -> Floats:
        """The filter: `front` and `back` in series."""
        return np.asarray(np.convolve(self.front, self.back), np.float64)

    def _parameters(self) -> dict[str, Any]:
        """Those that are worth showing."""
        shown: dict[str, Any] = {"front": self.front, "back": self.back}
        if any(each.tolist() == [1] for each in shown.values()):
            shown = {"weights": self.weights}
        if self.coefficients.tolist() != [0, 1]:
            shown |= {"coefficients": self.coefficients, "domain": self.domain}
        return shown | {"offset": self.offset}

    def curve(self, s: Any) -> Floats:
        """The nonlinearity at the front filter's outputs `s`."""
        low, high = self.domain
        place = (2 * np.asarray(s) - (low + high)) / (high - low)
        if len(self.coefficients) > 2:
            place = place.clip(-1, 1)
        return np.asarray(chebyshev.chebval(place, self.coefficients))

    def __call__(self, windows: Any) -> Floats:
        """The outputs for an (n, taps) array or for ``lags(symbols, taps)``."""
        matrix, last = _matrix(windows, self.taps), len(self.back) - 1
        stages = (
            self.curve(output_of(matrix, np.pad(self.front, (j, last - j))))
            for j in range(last + 1)
        )
        return np.asarray(sum(map(np.multiply, self.back, stages), np.float64(self.offset)))


@dataclass(frozen=True, eq=False)
class NetworkChannel:
    """``offset + sum of outer[i] * sigmoid(window @ inner[i] - biases[i])``.

    Attributes
    ----------
    inner : ndarray, shape (hidden, taps)
    biases, outer : ndarray, shape (hidden,)
    offset : float
    """

    inner: Floats
    biases: Floats
    outer: Floats
    offset: float

    @property
    def taps(self) -> int:
        """The symbols that one output depends on."""
        return int(self.inner.shape[1])

    def _parameters(self) -> dict[str, Any]:
        return vars(self)

    def __call__(self, windows: Any) -> Floats:
        """The outputs for an (n, taps) array or for ``lags(symbols, taps)``."""
        matrix = _matrix(windows, self.taps)
        units = (
            sigmoid(output_of(matrix, row) - self.biases[i]) for i, row in enumerate(self.inner)
        )
        return np.asarray(sum(map(np.multiply, self.outer, units), np.float64(self.offset)))


Channel: TypeAlias = BlockChannel | NetworkChannel
