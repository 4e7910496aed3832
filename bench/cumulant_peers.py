"""One adapter per peer: (x, max_lag) -> fourth-order cumulants over the sorted region."""

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def region(max_lag):
    return np.array(
        [(a, b, c) for a in range(max_lag + 1) for b in range(a + 1) for c in range(b + 1)]
    )


def _finish(x, moments, max_lag):
    a, b, c = region(max_lag).T
    r = np.array([x[: len(x) - k] @ x[k:] for k in range(max_lag + 1)]) / len(x)
    return moments[a, b, c] / len(x) - r[a] * r[b - c] - r[b] * r[a - c] - r[c] * r[a - b]


def numpy_products(x, max_lag, block=4096):
    """For each middle lag, a matrix product of two sets of pair products."""
    x = x - x.mean()
    padded, moments = np.append(x, np.zeros(2 * max_lag)), np.zeros((max_lag + 1,) * 3)
    for start in range(0, len(x), block):
        n = min(block, len(x) - start)
        shifted = sliding_window_view(padded[start : start + n + 2 * max_lag], n + max_lag)
        pairs = shifted * shifted[0]
        for b in range(max_lag + 1):
            moments[b:, b, : b + 1] += pairs[: max_lag + 1 - b, b : b + n] @ pairs[: b + 1, :n].T
    return _finish(x, moments, max_lag)


@numba.njit(parallel=True, fastmath=True)
def _loop(x, length, max_lag, block, chunks):
    moments = np.zeros((chunks, max_lag + 1, max_lag + 1, max_lag + 1))
    for chunk in numba.prange(chunks):
        triple = np.empty(block)
        for start in range(chunk * block, length, chunks * block):
            n, now = min(block, length - start), x[start:]
            for b in range(max_lag + 1):
                for c in range(b + 1):
                    middle, early = now[b:], now[c:]
                    for t in range(n):
                        triple[t] = now[t] * middle[t] * early[t]
                    for a in range(b, max_lag + 1):
                        total, late = 0.0, now[a:]
                        for t in range(n):
                            total += triple[t] * late[t]
                        moments[chunk, a, b, c] += total
    return moments.sum(0)


def numba_loop(x, max_lag):
    x = x - x.mean()
    moments = _loop(np.append(x, np.zeros(max_lag)), len(x), max_lag, 2048, numba.get_num_threads())
    return _finish(x, moments, max_lag)


def higher_spectrum_slices(x, max_lag, slices):
    """Some of the slices (b, c) that make up the region; each costs the same."""
    import spectrum._spectrum_core  # noqa: F401 (a plain install leaves the C core out)
    from spectrum import cumest

    return [cumest(x, 4, max_lag, len(x), 0, "biased", b, c).ravel() for b, c in slices]
