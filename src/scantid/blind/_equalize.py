"""`equalize`."""

from __future__ import annotations

from dataclasses import dataclass

from numpy.typing import ArrayLike

from scantid._arrays import Array, as_count
from scantid._checks import Check, verdict
from scantid._engine import Team, serial_blas
from scantid._errors import option
from scantid._io import Saveable
from scantid.blind._decisions import Decisions, preview
from scantid.blind._equalizer.filter import Equalizer
from scantid.blind._equalizer.fitting import (
    TOO_SHORT,
    blank_equalizer,
    checked_taps,
    decide,
    fit_equalizer,
)
from scantid.blind._equalizer.passes import EqualizerPass
from scantid.blind._equalizer.rails import Rails
from scantid.blind._signal import as_received
from scantid.blind._sources import Source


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
        signal = _checked(received, equalizer.samples_per_symbol, len(equalizer.centre) == 2)
        with Team(workers, progress) as team:
            return _result(EqualizerPass(equalizer, signal, team), self._inherited("filter"))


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
    tracked. `receive` does that.

    Parameters
    ----------
    received : array_like, shape (N,)
        Complex for a complex source. A real source may come as either.
    source : Source
        Any real or complex points: at most 256, or so many on each axis of square QAM.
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
    receive : For a raw recording.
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
    signal = _checked(received, step, rails.count == 2 or None)
    blank = blank_equalizer(signal, source, *checked_taps(taps, nonlinear_taps), step)
    symbols, features = len(signal) // step, blank._features
    if symbols < 2 * features + taps // step + 20:
        raise ValueError(
            f"received has {symbols:,} symbols, too few for {features:,} coefficients. {TOO_SHORT}"
        )
    with Team(workers, progress) as team, serial_blas():
        return _result(*fit_equalizer(blank, signal, team))


def _checked(received: ArrayLike, step: int, is_complex: bool | None) -> Array:
    signal = as_received(received, complex_ok=True)
    if is_complex and signal.dtype.kind != "c":
        raise TypeError("received is real, but the source or the filter is complex. Give I and Q.")
    if is_complex is False and signal.dtype.kind == "c":
        raise TypeError("received is complex, but the filter was found from real samples.")
    if len(signal) < step:
        raise ValueError(f"received has {len(signal)} samples, less than one symbol.")
    return signal


def _result(passes: EqualizerPass, of_filter: Check) -> Equalized:
    found = decide(passes, of_filter, f" If those move, use {option('receive')}.")
    samples, checks = preview(passes.signal, passes.equalizer.samples_per_symbol), found.checks
    outputs = found.symbols, found.soft, found.expected_error_rate, samples, passes.equalizer
    return Equalized(*outputs, checks=verdict("The decisions are", checks))
