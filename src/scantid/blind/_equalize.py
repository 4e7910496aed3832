"""`equalize`."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, as_count, frozen
from scantid._engine.blocks import check_finite, first_row, probe
from scantid._engine.team import Team
from scantid._errors import warn
from scantid._io.saved import Saveable
from scantid.blind._decisions import Decisions, preview
from scantid.blind._equalizer.checks import doubt
from scantid.blind._equalizer.passes import DOUBT, ROWS, Equalizer, Passes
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
        signal = _checked(
            received, Rails.of(self.equalizer.source), self.equalizer.samples_per_symbol
        )
        with Team(workers, progress) as team:
            return _decided(
                Passes(self.equalizer, signal, team), None if self.trusted else "the filter was not"
            )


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
    """
    rails, step = Rails.of(source), as_count(samples_per_symbol, "samples_per_symbol")
    if as_count(taps, "taps") > MOST_TAPS:
        raise ValueError(f"taps is {taps:,}; the limit is {MOST_TAPS:,}.")
    if as_count(nonlinear_taps, "nonlinear_taps", 0) > min(taps, MOST_NONLINEAR_TAPS):
        raise ValueError(
            f"nonlinear_taps is {nonlinear_taps}; the limit is taps, and {MOST_NONLINEAR_TAPS}."
        )
    signal, nothing = _checked(received, rails, step), np.zeros(0)
    centre, limit = _range(signal, rails)
    shape = Equalizer(
        source, int(taps), step, int(nonlinear_taps), centre, limit, nothing, nothing, nothing
    )
    symbols, terms = len(signal) // step, shape._terms
    if symbols < 2 * terms + taps // step + 20:
        raise ValueError(
            f"received has {symbols:,} symbols, too few for {terms:,} coefficients. Use fewer taps "
            "or a longer record: ten symbols a coefficient at least."
        )

    with Team(workers, progress) as team:
        part = Passes(shape, signal, team, max(8192, 60 * terms, 1000 * len(rails.values)))
        inversion = Inversion(part)
        filters = inversion.search()
        if part.count < 0.9 * symbols:
            filters = inversion.finish(Passes(shape, signal, team, symbols), filters, 12, 0.003)[0]
        weights, gains, variances = (
            frozen(each.copy()) for each in (filters[:, :-2], *filters[:, -2:].T)
        )
        found = replace(shape, weights=weights, gains=gains, variances=variances)
        overfitted = (
            "there are under ten symbols for each coefficient" if symbols < 10 * terms else None
        )
        return _decided(Passes(found, signal, team), overfitted)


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


def _decided(passes: Passes, reason: str | None) -> Equalized:
    shape = passes.shape
    symbols, soft, heads = passes.decide(
        np.column_stack([shape.weights, shape.gains, shape.variances])
    )
    if reason := reason or doubt(passes, symbols, heads):
        warn(f"The decisions are not trusted: {reason}.")
    # A symbol with a wild sample under the filter counts as a guess.
    guessed = (passes.count - heads[..., ROWS].sum(axis=0)) * (
        1 - passes.rails.source.probabilities.max()
    )
    right = 1 - (heads[..., DOUBT].sum(axis=0) + guessed) / passes.count
    kind = np.complex128 if passes.rails.count == 2 else np.float64
    symbols, soft = (frozen(each.view(kind)[:, 0]) for each in (symbols, soft))
    return Equalized(
        symbols,
        soft,
        float(1 - right.prod()),
        not reason,
        preview(passes.signal, shape.samples_per_symbol),
        shape,
    )
