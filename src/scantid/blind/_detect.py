"""Symbols from a channel that is known."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Floats, as_count, as_finite_vector, as_number, check_choice, frozen
from scantid._checks import Check, verdict
from scantid._engine import Team, serial_blas
from scantid._kernels import trellis as kernel
from scantid.blind._decisions import Decisions, preview
from scantid.blind._model.windows import branches
from scantid.blind._residuals import Clearance
from scantid.blind._signal import as_received
from scantid.blind._sources import Source, real_and_finite
from scantid.blind._trellis.checks import check_channel
from scantid.blind._trellis.passes import TrellisPass

METHODS = {"map": kernel.MAP, "viterbi": kernel.VITERBI, "inverse": kernel.INVERSE}


def detect(
    received: ArrayLike,
    source: Source,
    channel: Callable[[Floats], ArrayLike],
    *,
    taps: int,
    noise_scale: float,
    method: Literal["map", "viterbi", "inverse"] = "map",
    workers: int | None = None,
    progress: bool = False,
) -> Decisions:
    """Decide the symbols that went through a known channel.

    Parameters
    ----------
    received : array_like, shape (N,)
        Real, one sample a symbol. A sample far outside the channel's outputs is passed over.
    source : Source
        Real. Its levels to the power taps may be at most 65,536.
    channel : callable
        From windows of shape (n, taps), newest symbol first, to n noise-free outputs.
    taps : int
    noise_scale : float
        The standard deviation of the noise.
    method : {"map", "viterbi", "inverse"}
        The likeliest symbols, the likeliest sequence, or the paper's inverse system: the symbol
        whose output is closest, given the earlier decisions.
    workers : int, optional
        Threads; by default the CPUs that the process may use. The result does not depend on it.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Decisions
        Symbol k is the newest of sample k. `soft` is its posterior mean or, for ``"inverse"``,
        the inverse's output before the decision.

    See Also
    --------
    identify : Find the channel.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import blind, lags
    >>> rng, source = np.random.default_rng(0), blind.pam(2)
    >>> sent = rng.choice(source.levels, 2000)
    >>> received = lags(sent, 2) @ [1, 0.8] + rng.normal(0, 0.1, len(sent))
    >>> found = blind.detect(received, source, lambda w: w @ [1, 0.8], taps=2, noise_scale=0.1)
    >>> blind.error_rate(found.symbols[1:], sent[1:], source)
    0.0
    """
    if not callable(channel):
        raise TypeError("channel must be a callable, such as lambda windows: windows @ weights.")
    noise = as_number(noise_scale, "noise_scale", positive=True)
    taps = as_count(taps, "taps")
    return decisions(received, source, channel, taps, noise, method, workers, progress)


def decisions(
    received: ArrayLike,
    source: Any,
    channel: Callable[[Floats], ArrayLike],
    taps: int,
    noise: float,
    method: str,
    workers: int | None,
    progress: bool,
    *inherited: Check,
) -> Decisions:
    """`detect`, perhaps with the verdict on a fitted channel."""
    check_choice(method, "method", METHODS)
    windows = branches(real_and_finite(source, "Detection"), taps)[0]
    means = as_finite_vector(channel(windows), "The channel's output", len(windows))
    signal = as_received(received)
    centre, scale = float(means.mean()), float(np.hypot(np.ptp(means) / 4, noise))
    with Team(workers, progress) as team, serial_blas():
        whole = TrellisPass(signal, source, taps, team)
        clearance = Clearance.of_channel(means, len(source.levels), taps, noise)
        symbols, soft, wrong, wild = whole.decide(means, noise, METHODS[method], clearance)
        part = whole.subsample(max(2560, min(9 * whole.branches + 400, 1 << 14)), centre, scale)
        standard = (means - centre) / scale, noise / scale
        checks = [*inherited, *check_channel(part, *standard, (wrong, wild))]
    outputs = frozen(symbols), frozen(soft), wrong, preview(signal)
    return Decisions(*outputs, checks=verdict("The decisions are", checks))
