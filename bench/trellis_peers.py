"""A plain forward-backward loop over the trellis's branches, in Numba."""

import numba
import numpy as np


@numba.njit(fastmath=True)
def numba_forward_backward(received, means, noise, levels):
    """The likeliest level's index at each sample. Branch b leaves b % states for b // levels."""
    n, states, gain = len(received), len(means) // levels, -0.5 / noise**2
    alpha = np.zeros((n + 1, states))
    alpha[0] = 1 / states
    for t in range(n):
        for level in range(levels):
            for state in range(states):
                b = level * states + state
                alpha[t + 1, b // levels] += alpha[t, state] * np.exp(
                    gain * (received[t] - means[b]) ** 2
                )
        alpha[t + 1] /= alpha[t + 1].sum()
    beta, earlier, best = np.ones(states), np.empty(states), np.empty(n, np.int64)
    for t in range(n - 1, -1, -1):
        earlier[:], most = 0, -1.0
        for level in range(levels):
            posterior = 0.0
            for state in range(states):
                b = level * states + state
                through = beta[b // levels] * np.exp(gain * (received[t] - means[b]) ** 2)
                earlier[state] += through
                posterior += through * alpha[t, state]
            if posterior > most:
                most, best[t] = posterior, level
        beta[:] = earlier / earlier.sum()
    return best
