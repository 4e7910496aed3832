"""Whether an equaliser has locked. An open eye alone is no proof: a pure tone has one."""

from collections.abc import Iterator
from functools import reduce
from operator import xor

import numpy as np

from scantid._arrays import Array, Floats
from scantid._checks import Check, judge
from scantid._engine import probe
from scantid.blind._decisions import check_levels
from scantid.blind._equalizer.passes import EYE, ROWS, STRETCHES, WRONG, EqualizerPass

LEAST_EYE = 0.2
PROBE = 16_384  # decisions whose frequencies and correlations are tested
# The lags in the recurrences of PRBS7, 9, 10, 11, 13, 15, 20, 23 and 31.
PATTERNS = [(6, 7), (5, 9), (7, 10), (9, 11), (1, 2, 12, 13), (14, 15), (3, 20), (18, 23), (28, 31)]


def check_lock(passes: EqualizerPass, symbols: Floats, heads: Floats) -> Iterator[Check]:
    """Those of decisions, a column for each rail, and of the heads of their stretches."""
    rows, source = np.maximum(heads[..., ROWS], 1), passes.rails.source
    eyes, parts = heads[..., EYE].sum(axis=0) / rows.sum(axis=0), heads[..., EYE] / rows
    wild = 1 - heads[:, 0, ROWS].sum() / passes.count
    finding = f"{wild:.1%} of the symbols touch a wild sample."
    yield judge("wild", wild <= 0.5, finding, "The gain may have changed.")
    finding = f"The eye's opening is {eyes.min():.2f}."
    remedy = f"A lock needs {LEAST_EYE}. Check the alphabet, the carrier and the clock."
    yield judge("eye", eyes.min() >= LEAST_EYE, finding, remedy)
    if not eyes.min() >= LEAST_EYE:  # the rest would only echo it
        return
    finding = f"In the worst stretch of the record, the eye's opening is {parts.min():.2f}."
    remedy = "It closes there, as when the carrier, clock or channel drifts."
    yield judge("drift", np.all(parts >= eyes / 2 - 2 / np.sqrt(rows)), finding, remedy)

    sampled = source.levels.searchsorted(symbols[:: -(-len(symbols) // PROBE)].T)
    counts = np.array([np.bincount(rail, minlength=len(source.levels)) for rail in sampled])
    misses = counts / sampled.shape[1] - source.probabilities
    room = 0.25 * source.probabilities + 4 * np.sqrt(source.probabilities / sampled.shape[1])
    yield check_levels(np.all(np.abs(misses) <= room), misses)

    long = len(symbols) > 2 * PROBE
    rails = (probe([symbols], STRETCHES, PROBE // STRETCHES)[0] if long else symbols).T
    codes = source.levels.searchsorted(rails[:, : rails.shape[1] // STRETCHES * STRETCHES])
    broken = _pattern_errors(codes.astype(np.uint8).reshape(len(rails), STRETCHES, -1))
    if broken is not None:
        most = 3 * heads[..., WRONG].sum() / rows.sum() + 0.002
        finding = f"The decisions follow a test pattern, and {broken:.1%} of them break it."
        yield judge("pattern", broken <= most, finding, "The filter has learnt it; try fewer taps.")
    reach = max(32, passes.equalizer.taps // passes.equalizer.samples_per_symbol)
    largest = _correlation(rails - source._cumulants()[0], reach)
    most = 0.06 + 4 / np.sqrt(rails.shape[1]) if broken is None else 0.95
    finding = f"The decisions' correlation reaches {largest:.2f}."
    remedy = "A tone, coded data or the wrong alphabet does this."
    yield judge("independence", largest <= most, finding, remedy)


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
