"""Filters as SciPy's discrete systems."""

from typing import Any

import numpy as np

from scantid._arrays import Array, Floats

MOST_STATES = 4096  # the state matrix is dense
MOST_ORDER = 1 << 27


def transfer_function(taps: Array, denominator: Floats, delay: int, dt: float) -> Any:
    """One filter, as polynomials in z."""
    from scipy.signal import TransferFunction

    if abs(last := delay + len(taps) - 1) > MOST_ORDER:
        raise ValueError(f"The filter's order is {last:,}; the limit is {MOST_ORDER:,}.")
    order = max(last, len(denominator) - 1)
    system = TransferFunction([1.0], np.pad(denominator, (0, order + 1 - len(denominator))), dt=dt)
    system.num = np.pad(taps, (0, order - last))  # the constructor would drop tiny first taps
    return system


def state_space(filters: Floats, delay: int, dt: float) -> Any:
    """A row of `filters` for each input, which SciPy's transfer functions cannot hold."""
    from scipy.signal import StateSpace

    states = max(delay + filters.shape[1] - 1, 1)
    if delay < 0 or states > MOST_STATES:
        raise ValueError(
            f"Several inputs need a state space, for which the delay must be at least 0 and the "
            f"last lag at most {MOST_STATES:,}. Take one at a time, with to_dlti(input=...)."
        )
    response = np.zeros((states + 1, len(filters)), filters.dtype)
    response[delay : delay + filters.shape[1]] = filters.T
    return StateSpace(np.eye(states, k=1), response[1:], np.eye(1, states), response[:1], dt=dt)
