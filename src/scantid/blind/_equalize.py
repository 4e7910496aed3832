"""`equalize`."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, as_count, frozen
from scantid._checks import Check, judge, verdict
from scantid._engine import Team, check_finite, first_row, probe, serial_blas
from scantid._io import Saveable
from scantid.blind._decisions import Decisions, preview
from scantid.blind._equalizer.checks import check_lock
from scantid.blind._equalizer.filter import Equalizer
from scantid.blind._equalizer.passes import BROKEN, CLOSED, ROWS, WRONG, EqualizerPass
from scantid.blind._equalizer.rails import Rails
from scantid.blind._equalizer.search import OUT_OF_RANGE, Inversion
from scantid.blind._signal import as_received
from scantid.blind._sources import Source

MOST_TAPS, MOST_NONLINEAR_TAPS = 4096, 40


@dataclass(frozen=True, eq=False, repr=False)
class Equalized(Decisions, Saveable):
    """`Decisions` that keep the filter which made them.

    Attributes
    ----------
    equalizer : Equalizer
    """

    equalizer: Equalizer

    def apply(
        self, received: ArrayLike, *, workers: int | None = None, progress: bool = False
    ) -> Equalized:
        """Decide another record with the same filter.

        Parameters
        ----------
        received : array_like, shape (N,)
            With the same gain, phase, offset and sampling instant.
        workers, progress
            As for `equalize`.

        Returns
        -------
        Equalized
        """
        equalizer = self.equalizer
        signal = _checked(received, Rails.of(equalizer.source), equalizer.samples_per_symbol)
        with Team(workers, progress) as team:
            return _decided(EqualizerPass(equalizer, signal, team), self._inherited("filter"))


def equalize(
    received: ArrayLike,
    source: Source,
    *,
    taps: int = 31,
    samples_per_symbol: int = 1,
    nonlinear_taps: int = 0,
    workers: int | None = None,
    progress: bool = False,
) -> Equalized:
    """Undo a long channel with an inverse filter found blind, and decide the symbols.

    Gain, phase and offset do not matter, but they must be steady: neither carrier nor clock is
    tracked.

    Parameters
    ----------
    received : array_like, shape (N,)
        Complex for QAM, and otherwise real.
    source : Source
        Real, or square QAM.
    taps : int
        The filter's length in samples, at most 4,096.
    samples_per_symbol : int
    nonlinear_taps : int
        Add the pairwise products and the cubes of this many central samples, at most 40.
    workers : int, optional
        Threads; by default the CPUs that the process may use. The result does not depend on it.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Equalized
        ``N // samples_per_symbol`` symbols, up to a delay and the alphabet's symmetries.

    See Also
    --------
    identify : For a short channel that is nonlinear, or has spectral nulls.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import blind, lags
    >>> rng, source = np.random.default_rng(0), blind.pam(2)
    >>> sent = rng.choice(source.levels, 5000)
    >>> received = lags(sent, 2) @ [1, 0.4] + rng.normal(0, 0.1, len(sent))
    >>> blind.error_rate(blind.equalize(received, source).symbols, sent, source)
    0.0
    """
    rails, step = Rails.of(source), as_count(samples_per_symbol, "samples_per_symbol")
    taps = as_count(taps, "taps", 1, MOST_TAPS)
    bent = as_count(nonlinear_taps, "nonlinear_taps", 0, min(taps, MOST_NONLINEAR_TAPS))
    signal, nothing = _checked(received, rails, step), np.zeros(0)
    blank = Equalizer(source, taps, step, bent, *_range(signal, rails), nothing, nothing, nothing)
    symbols, features = len(signal) // step, blank._features
    remedy = "Use fewer taps or a longer record: ten symbols a coefficient at least."
    if symbols < 2 * features + taps // step + 20:
        raise ValueError(
            f"received has {symbols:,} symbols, too few for {features:,} coefficients. {remedy}"
        )

    with Team(workers, progress) as team, serial_blas():
        enough = max(8192, 60 * features, 1000 * len(rails.values))
        part = EqualizerPass(blank, signal, team, enough)
        inversion = Inversion(part)
        filters = inversion.search()
        if part.count < 0.9 * symbols:
            whole = EqualizerPass(blank, signal, team, symbols)
            filters = inversion.finish(whole, filters, 12, 0.003)[0]
        weights = frozen(filters[:, :-2].copy())
        gains, variances = frozen(filters[:, -2:].T.copy())
        found = replace(blank, weights=weights, gains=gains, variances=variances)
        finding = f"There are {symbols / features:,.1f} symbols for each coefficient."
        length = judge("length", symbols >= 10 * features, finding, remedy)
        return _decided(EqualizerPass(found, signal, team), length)


def _checked(received: ArrayLike, rails: Rails, step: int) -> Array:
    signal = as_received(received, complex_ok=rails.count == 2)
    if rails.count == 2 and signal.dtype.kind != "c":
        raise TypeError("received is real, but the source is QAM. Give both I and Q.")
    if len(signal) < step:
        raise ValueError(f"received has {len(signal)} samples, less than one symbol.")
    return signal


def _range(signal: Array, rails: Rails) -> tuple[Floats, float]:
    """The centre of each part, and the distance from it past which a sample is wild."""
    samples = probe([signal], int(max(2048, min(40 / rails.source.probabilities.min(), 1e6))))[0]
    if not np.isfinite(samples).all():
        check_finite(signal, "received")
    inner = np.sort(np.array([samples.real, samples.imag][: rails.count], np.float64))
    if np.abs(inner).max() > 1e300:
        raise ValueError(OUT_OF_RANGE)
    rarest = float(rails.source.probabilities[[0, -1]].min())
    tail = int(inner.shape[1] * min(0.01, rarest / 3))
    inner = inner[:, tail : inner.shape[1] - tail]
    width = float((inner[:, -1] - inner[:, 0]).max())
    if not width and not first_row(signal, lambda piece: piece != samples[0]):
        raise ValueError("received is constant, so it says nothing about the symbols.")
    return frozen(inner.mean(axis=1)), 2.5 * width or float(np.finfo(float).max)


def _decided(passes: EqualizerPass, of_filter: Check) -> Equalized:
    equalizer, rails = passes.equalizer, passes.rails
    filters = np.column_stack([equalizer.weights, equalizer.gains, equalizer.variances])
    symbols, soft, heads = passes.decide(filters)
    checks = verdict("The decisions are", [of_filter, *check_lock(passes, symbols, heads)])
    right, sums = 1.0, heads.sum(axis=0)
    for clearance, head in zip(passes.clearances(filters), sums.tolist(), strict=True):
        wild = passes.count - head[ROWS]  # a symbol with a wild sample under the filter is a guess
        seen = [*head[WRONG:BROKEN], head[CLOSED] + wild]
        right *= 1 - clearance.errors(rails.source, passes.count, seen) / passes.count
    kind = np.complex128 if rails.count == 2 else np.float64
    symbols, soft = (frozen(each.view(kind)[:, 0]) for each in (symbols, soft))
    samples = preview(passes.signal, equalizer.samples_per_symbol)
    return Equalized(symbols, soft, 1 - right, samples, equalizer, checks=checks)
