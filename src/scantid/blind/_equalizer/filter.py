"""An inverse filter, and its features: samples, products of them, and 1."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._kernels.equalizer import EqualizerKernel
from scantid._kernels.tiles import Columns
from scantid.blind._sources import Source


@dataclass(frozen=True, eq=False)
class Equalizer:
    """An inverse filter, as `equalize` finds it.

    Symbol k is estimated from the `taps` samples centred on sample ``k * samples_per_symbol``.

    Attributes
    ----------
    source : Source
    taps, samples_per_symbol, nonlinear_taps : int
    centre : ndarray
        What is first taken from the samples: one value, or one each for I and Q.
    limit : float
        A sample further than this from the centre is wild, and reads as the centre.
    weights : ndarray, shape (rails, features)
        For each rail, the weights of the samples at `offsets`, of the nonlinear features, and of 1.
    gains, variances : ndarray, shape (rails,)
        A rail's output is its gain times the standardised symbol plus noise of that variance.
    """

    source: Source
    taps: int
    samples_per_symbol: int
    nonlinear_taps: int
    centre: Floats
    limit: float
    weights: Floats = field(repr=False)
    gains: Floats
    variances: Floats

    @cached_property
    def _phases(self) -> list[Integers]:
        """The offsets that each phase of a symbol supplies, latest first."""
        offsets, step = np.arange(self.taps)[::-1] - self.taps // 2, self.samples_per_symbol
        phases = (offsets[offsets % step == k] for k in range(step))
        return [phase for phase in phases if len(phase)]

    @property
    def offsets(self) -> Integers:
        """The sample behind each linear feature, counted from the centre: those of I, then of Q."""
        return np.tile(np.concatenate(self._phases), len(self.centre))

    def _central(self, taps: int) -> Integers:
        """The linear features of a shorter filter."""
        return np.flatnonzero((self.offsets >= -(taps // 2)) & (self.offsets < taps - taps // 2))

    @cached_property
    def _products(self) -> Integers:
        """Every pair of central samples, and the cubes of each."""
        central, offsets = self._central(self.nonlinear_taps).tolist(), self.offsets
        features = [(*pair, -1) for pair in itertools.combinations_with_replacement(central, 2)]
        for offset in np.unique(offsets[central]):
            parts = np.flatnonzero(offsets == offset).tolist()
            features += itertools.combinations_with_replacement(parts, 3)
        return np.array(features, np.int64).reshape(-1, 3)

    @property
    def _features(self) -> int:
        return len(self.offsets) + len(self._products) + 1

    def _open(self, phases: Sequence[Array], origin: int) -> EqualizerKernel:
        count = len(self.centre)
        parts = [part(phase) for part in [np.real, np.imag][:count] for phase in phases]
        taps = [len(phase) for phase in self._phases] * count
        delays = [-int(phase[0] // self.samples_per_symbol) for phase in self._phases] * count
        columns = Columns(parts, origin, taps, delays, self.centre.repeat(len(phases)), True)
        return EqualizerKernel(columns, np.full(sum(taps), self.limit), self._products)
