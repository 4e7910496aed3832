"""Whether an equaliser has locked. An open eye alone is no proof: a pure tone has one."""

from __future__ import annotations

from functools import reduce
from operator import xor

import numpy as np

from scantid._arrays import Array, Floats
from scantid._engine.blocks import spread
from scantid.blind._equalizer.passes import DOUBT, EYE, ROWS, Passes

LEAST_EYE = 0.2
PROBE = 16_384  # decisions whose frequencies and correlations are tested
# The lags in the recurrences of PRBS7, 9, 10, 11, 13, 15, 20, 23 and 31.
PATTERNS = [(6, 7), (5, 9), (7, 10), (9, 11), (1, 2, 12, 13), (14, 15), (3, 20), (18, 23), (28, 31)]


def doubt(passes: Passes, symbols: Floats, heads: Floats) -> str | None:
    """The first reason not to trust decisions, a column for each rail."""
    rows = np.maximum(heads[..., ROWS], 1)
    eyes, parts = heads[..., EYE].sum(axis=0) / rows.sum(axis=0), heads[..., EYE] / rows
    if heads[:, 0, ROWS].sum() < 0.5 * passes.count:
        return "most symbols touch a wild sample, as when the gain has changed"
    if not eyes.min() >= LEAST_EYE:
        return f"the eye is closed (its opening is {eyes.min():.2f}; a lock needs {LEAST_EYE})"
    if np.any(parts < eyes / 2 - 2 / np.sqrt(rows)):
        return "the eye closes in part of the record, as when the carrier, clock or channel drifts"

    source, length = passes.rails.source, min(len(symbols), PROBE) // 16
    sampled = symbols[:: -(-len(symbols) // PROBE)].T
    runs = spread(0, len(symbols), 16, length)[:, None] + np.arange(length)
    probe = (symbols[runs.ravel()] if len(symbols) > 2 * PROBE else symbols).T
    for rail in sampled:
        shares = np.bincount(source.levels.searchsorted(rail), minlength=len(source.levels)) / len(
            rail
        )
        room = 0.25 * source.probabilities + 4 * np.sqrt(source.probabilities / len(rail))
        if np.any(np.abs(shares - source.probabilities) > room):
            return "the levels do not occur as often as the source says"
    reach = max(32, passes.shape.taps // passes.shape.samples_per_symbol)
    stretches = source.levels.searchsorted(probe[:, : probe.shape[1] // 16 * 16]).astype(np.uint8)
    wrong = _pattern_errors(stretches.reshape(len(probe), 16, -1))
    if wrong is not None and wrong > 3 * heads[..., DOUBT].sum() / rows.sum() + 0.002:
        return f"they follow a test pattern, but {wrong:.1%} of them break it"
    most = 0.06 + 4 / np.sqrt(probe.shape[1]) if wrong is None else 0.95
    if _correlation(probe - source._cumulants()[0], reach) > most:
        return "the decisions are correlated, as for a tone, coded data or the wrong alphabet"
    return None


def _pattern_errors(codes: Array) -> float | None:
    """About the share of errors, if every bit of the levels' numbers follows one recurrence.

    `codes` has stretches for each rail. Gray coding, inversion and taking two or four bits to a
    symbol all keep a standard pattern's recurrence.
    """
    planes = [1 << k for k in range(int(codes.max()).bit_length())]
    for lags in PATTERNS if planes and codes.shape[2] > 60 else []:
        parities = reduce(xor, (codes[..., lags[-1] - lag : -lag or None] for lag in (0, *lags)))
        shares = (np.count_nonzero(rail & bit) / rail.size for rail in parities for bit in planes)
        if (broken := max(min(share, 1 - share) for share in shares)) < 0.3:
            return float(broken / (1 + len(lags)))
    return None


def _correlation(rails: Floats, reach: int) -> float:
    """The largest, to lag `reach`, of the rails with each other, and of their magnitudes."""
    from scipy import fft

    size, largest = fft.next_fast_len(rails.shape[1] + reach, real=True), 0.0
    for signals in (rails, np.abs(rails)):
        centred = signals - signals.mean(axis=1, keepdims=True)
        lengths = np.sqrt((centred**2).sum(axis=1, keepdims=True))
        if lengths.min() > 1e-6 * np.abs(signals).max():  # two levels have one magnitude
            spectra = fft.rfft((centred / lengths).astype(np.float32), size)
            products = fft.irfft(spectra[:, None].conj() * spectra, size)[..., : reach + 1]
            products[range(len(rails)), range(len(rails)), 0] = 0
            largest = max(largest, float(np.abs(products).max()))
    return largest
