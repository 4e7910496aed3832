"""The frequency and the phase of a noisy tone that drifts."""

import numpy as np

from scantid._arrays import Array, Floats
from scantid._kernels.sync import ring_path
from scantid.blind._sync.smoothing import moving_sum, smooth

RIDGE_COSTS = np.array([0, 1, 3, 5.5, 8, 10, 12, 14, 16])  # of a move by so many bins
REACHES = 2, 6, 18, 54  # of the windows that may unwrap a phase
SHORT_FRAME = 8
STEADY = 0.85  # the coherence of a tone that is clear


def best_path(scores: Array, costs: Floats) -> Floats:
    """That round a ring of states, with a row of `scores` for each step, which it overwrites."""
    path = np.empty(len(scores))
    ring_path(scores, costs.astype(np.float32), path)
    return path


def ridge(tone: Array, length: int, times: Floats) -> Floats:
    """The frequency at some times, along the best path through a spectrogram of such frames."""
    from scipy import fft

    frames = (
        tone[: len(tone) // length * length].astype(np.complex64, copy=False).reshape(-1, length)
    )
    powers = np.abs(fft.fft(frames, 2 * length))
    powers *= powers / (np.vecdot(frames, frames).real[:, None] + np.float32(1e-30))
    path = best_path(powers.copy(), RIDGE_COSTS)
    near = (path.astype(np.intp)[:, None] + (-1, 0, 1)) % (2 * length)
    below, top, above = np.sqrt(np.take_along_axis(powers, near, axis=1)).T
    path += ((above - below) / np.maximum(4 * top - 2 * (above + below), 1e-9)).clip(-0.5, 0.5)
    path = smooth(path) / (2 * length)
    return np.interp(
        times / length - 0.5, np.arange(len(path)), path - round(float(np.median(path)))
    )


def follow(tone: Array) -> tuple[Floats, Floats]:
    """The phase in turns, and how well each sample's neighbours foretell it.

    The frequency is steady; or the turn from sample to sample, if that is clear; or the ridge's.
    The window that foretells best unwraps the rest.
    """
    from scipy import fft

    def tried(phase: Floats) -> tuple[float, int, Floats, Floats, Array]:
        steady, best = tone * np.exp(-2j * np.pi * phase), None
        for reach in (each for each in REACHES if each < max(n, 3)):
            others = moving_sum(steady, reach) - steady
            foretold = (steady * others.conj()).real / (np.abs(others) + 1e-300)
            if best is None or foretold.sum() > best[0]:
                best = float(foretold.sum()), reach, foretold, phase, steady
        assert best is not None
        return best

    n, size = len(tone), fft.next_fast_len(4 * len(tone))
    line = int(np.abs(fft.fft(tone, size)).argmax()) / size if n > SHORT_FRAME else 0
    best = tried(np.arange(n, dtype=float) * ((line + 0.5) % 1 - 0.5))
    if best[0] < STEADY * np.abs(tone).sum() and n > 3:
        turns = tone[1:] * tone[:-1].conj()
        local = moving_sum(turns, 2)
        if np.abs(local).sum() > STEADY * moving_sum(np.abs(turns), 2).sum():
            phase = np.append(0, np.unwrap(np.angle(local)).cumsum() / (2 * np.pi))
            best = max(best, tried(phase), key=lambda each: each[0])
        elif n >= 2 * SHORT_FRAME:  # a ridge also fits the noise, so it must do clearly better
            drifting = tried(ridge(tone, SHORT_FRAME, np.arange(n, dtype=float)).cumsum())
            best = drifting if drifting[0] > best[0] + 0.25 * np.abs(tone).sum() else best
    _, reach, foretold, phase, steady = best
    rough = np.unwrap(np.angle(moving_sum(moving_sum(steady, reach), reach // 2)))
    rest = steady * np.exp(-1j * rough)
    return smooth(phase + (rough + rest.imag / (rest.real.mean() + 1e-300)) / (2 * np.pi)), foretold
