"""The errors and the warning that scantid raises."""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scantid._arrays import Floats


class NotIdentifiableError(ValueError):
    """The data cannot tell the model's parameters apart."""


class NoFiniteEstimateError(ValueError):
    """The likelihood has no finite maximum.

    Attributes
    ----------
    direction : ndarray
        Where the taps run away to, an entry per tap. It has unit length, or is zero if only the
        sensor's parameters run away.
    """

    def __init__(self, message: str, direction: Floats) -> None:
        super().__init__(message, direction)
        self.direction = direction

    def __str__(self) -> str:
        return str(self.args[0])


class FitWarning(UserWarning):
    """A result is not converged, not trusted, or less than was asked for."""


def warn(message: str) -> None:
    """Issue a `FitWarning` from the line that called scantid."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("scantid."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)
