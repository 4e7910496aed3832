"""The received signal, as the user gives it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, as_vector
from scantid._engine import probe


def as_received(received: Any, *, complex_ok: bool = False) -> Array:
    """The user's signal as a vector."""
    signal = as_vector(received, "received", complex_ok=True)
    if signal.dtype.kind == "c" and not complex_ok:
        raise TypeError("received is complex, which only equalize and receive take.")
    if not len(signal):
        raise ValueError("received is empty.")
    return signal


def checked_signal(received: ArrayLike, taps: int) -> Array:
    """A real signal that is long enough for a model of these taps."""
    signal, least = as_received(received), max(200, 50 * taps)
    if len(signal) < least:
        raise ValueError(
            f"received has {len(signal)} samples, too few: {taps} taps need at least "
            f"{least}, and a good fit needs thousands."
        )
    return signal


def quantiles_of(signal: Array) -> Floats:
    """256 quantiles of the signal."""
    samples = np.sort(probe([signal], 8192)[0])
    return np.asarray(samples[(2 * np.arange(256) + 1) * len(samples) // 512], np.float64)
