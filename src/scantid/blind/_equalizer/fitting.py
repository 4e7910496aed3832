"""From a signal on the symbol clock to an inverse filter, and to decisions with their checks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats, as_count, frozen
from scantid._checks import Check, judge
from scantid._engine import Team, check_finite, first_row, probe
from scantid.blind._equalizer.checks import SPURIOUS, check_lock
from scantid.blind._equalizer.filter import Equalizer
from scantid.blind._equalizer.passes import BROKEN, CLOSED, ROWS, WRONG, EqualizerPass
from scantid.blind._equalizer.rails import Rails
from scantid.blind._equalizer.search import OUT_OF_RANGE, Inversion
from scantid.blind._sources import Source

MOST_TAPS, MOST_NONLINEAR_TAPS = 4096, 40
TOO_SHORT = "Use fewer taps or a longer record: ten symbols a coefficient at least."


class Decided(NamedTuple):
    """The fields of `Decisions`, with checks that have given no warning yet."""

    symbols: Array
    soft: Array
    expected_error_rate: float
    checks: list[Check]


def checked_taps(taps: int, nonlinear_taps: int) -> tuple[int, int]:
    """The user's options."""
    taps = as_count(taps, "taps", 1, MOST_TAPS)
    return taps, as_count(nonlinear_taps, "nonlinear_taps", 0, min(taps, MOST_NONLINEAR_TAPS))


def blank_equalizer(signal: Array, source: Source, taps: int, bent: int, step: int) -> Equalizer:
    """One with no weights yet: the centre of the signal's parts, and where samples are wild."""
    shares, nothing = Rails.of(source).shares, np.zeros(0)
    samples = probe([signal], int(max(2048, min(40 / shares.min(), 1e6))))[0]
    if not np.isfinite(samples).all():
        check_finite(signal, "received")
    parts = [samples.real, samples.imag][: 1 + (signal.dtype.kind == "c")]
    inner = np.sort(np.array(parts, np.float64))
    if np.abs(inner).max() > 1e300:
        raise ValueError(OUT_OF_RANGE)
    tail = int(inner.shape[1] * min(0.01, shares[[0, -1]].min() / 3))
    inner = inner[:, tail : inner.shape[1] - tail]
    width = float((inner[:, -1] - inner[:, 0]).max())
    if not width and not first_row(signal, lambda piece: piece != samples[0]):
        raise ValueError("received is constant, so it says nothing about the symbols.")
    centre, limit = frozen(inner.mean(axis=1)), 2.5 * width or float(np.finfo(float).max)
    return Equalizer(source, taps, step, bent, centre, limit, nothing, nothing, nothing)


def fit_equalizer(
    blank: Equalizer, signal: Array, team: Team, start: Floats | None = None
) -> tuple[EqualizerPass, Check]:
    """The pass of a filter found blind or from some `start`, and its check of length."""
    symbols, features = len(signal) // blank.samples_per_symbol, blank._features
    enough = max(8192, 60 * features, 1000 * len(Rails.of(blank.source).shares))
    inversion = Inversion(part := EqualizerPass(blank, signal, team, enough))
    filters = (
        inversion.search() if start is None else inversion.settled(inversion.centred(start))[0]
    )
    if part.count < 0.9 * symbols:
        whole = EqualizerPass(blank, signal, team, symbols)
        by_chance = filters.size / part.count / 2  # what a part's filter lacks, and one step mends
        filters = inversion.finish(whole, filters, 12, 0.003 + by_chance)[0]
    gains, variances = frozen(filters[:, -2:].T.copy())
    found = replace(blank, weights=frozen(filters[:, :-2].copy()), gains=gains, variances=variances)
    finding = f"There are {symbols / features:,.1f} symbols for each coefficient."
    length = judge("length", symbols >= 10 * features, finding, TOO_SHORT)
    return EqualizerPass(found, signal, team), length


def decide(passes: EqualizerPass, of_filter: Check, advice: str = "") -> Decided:
    """The decisions of a pass's filter."""
    equalizer, rails = passes.equalizer, passes.rails
    filters = np.column_stack([equalizer.weights, equalizer.gains, equalizer.variances])
    found = passes.decide(filters)
    # A filter that overhangs the record sees a step, which its weights need not have allowed for.
    reach, room = (
        equalizer.taps // (2 * equalizer.samples_per_symbol) + 1,
        rails.scale * rails.spacing,
    )
    for end in (slice(reach), slice(-reach, None)):
        found.soft[end] = found.soft[end].clip(found.symbols[end] - room, found.symbols[end] + room)
    checks, right = [of_filter, *check_lock(passes, found, advice)], 1.0
    for clearance, head in zip(
        passes.clearances(filters), found.heads.sum(0).tolist(), strict=True
    ):
        wild = passes.count - head[ROWS]  # a symbol with a wild sample under the filter is a guess
        seen = [*head[WRONG:BROKEN], head[CLOSED] + wild]
        right *= 1 - clearance.errors(rails.shares, passes.count, seen) / passes.count
    if any(not check.passed and check.name in SPURIOUS for check in checks):
        right = min(right, float(equalizer.source.probabilities.max()))
    kind = np.complex128 if rails.count == 2 else np.float64
    symbols, soft = (frozen(each.view(kind)[:, 0]) for each in (found.symbols, found.soft))
    return Decided(symbols, soft, 1 - right, checks)
