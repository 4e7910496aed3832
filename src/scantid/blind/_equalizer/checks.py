"""Whether an equaliser has locked. An open eye alone is no proof: a pure tone has one."""

from collections.abc import Iterator

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._checks import Check, judge
from scantid._engine import probe
from scantid._kernels.equalizer import SPELL_LENGTH
from scantid.blind._decisions import check_levels
from scantid.blind._equalizer.passes import EYE, ROWS, STRETCHES, WRONG, EqualizerPass, Outputs
from scantid.blind._equalizer.patterns import pattern_errors
from scantid.blind._equalizer.rails import Rails
from scantid.blind._equalizer.rivals import advantage, beat

LEAST_EYE, WIDE_EYE = 0.2, 0.7
PROBE = 16_384  # decisions whose frequencies and correlations are tested
FEWEST_SPELLS, MOST_SPELLS = 6, 16  # that could hide a slip
MOST_BEAT = 0.07  # of the squared residuals, in half distances; a closed eye has 1/3
MOST_CODED = 0.35  # correlation; two binary symbols that pass for one of four levels give 0.4
SPURIOUS = "eye", "shape", "beat", "levels", "pattern", "independence"
"""The checks whose failure means that the decisions may be no better than guesses."""


def check_lock(passes: EqualizerPass, found: Outputs, advice: str = "") -> Iterator[Check]:
    """Those of a pass's decisions. The `advice` is for a clock or a carrier that moves."""
    heads, rails = found.heads, passes.rails
    rows = np.maximum(heads[..., ROWS], 1)
    eyes, parts = heads[..., EYE].sum(axis=0) / rows.sum(axis=0), heads[..., EYE] / rows
    wild = 1 - heads[:, 0, ROWS].sum() / passes.count
    finding = f"{wild:.1%} of the symbols touch a wild sample."
    yield judge("wild", wild <= 0.5, finding, "The gain may have changed.")
    finding = f"The eye's opening is {eyes.min():.2f}."
    remedy = f"A lock needs {LEAST_EYE}. Check the alphabet, the carrier and the clock.{advice}"
    yield judge("eye", eyes.min() >= LEAST_EYE, finding, remedy)
    if not eyes.min() >= LEAST_EYE:  # the rest would only echo it
        return
    finding = f"In the worst stretch of the record, the eye's opening is {parts.min():.2f}."
    if (closed := _closed_at(found.course, len(passes.equalizer.source.levels))) is not None:
        finding += f" Near symbol {closed:,} it is shut for long enough to hide a slip."
    remedy = f"That happens when the carrier, clock or channel drifts, or the signal fades.{advice}"
    is_even = np.all(parts >= eyes / 2 - 2 / np.sqrt(rows))
    yield judge("drift", is_even and closed is None, finding, remedy)

    symbols, soft = (_stretches(each) for each in (found.symbols, found.soft))
    squares = np.minimum(((soft - symbols) * (2 / rails.scale / rails.spacing)) ** 2, 1)
    swing, period = beat(squares.mean(axis=0))
    if (slow := beat(found.course[None]))[0] > swing:
        swing, period = slow[0], slow[1] * passes.count / len(found.course)
    finding = (
        f"The eye closes every {period:,.0f} symbols."
        if swing > MOST_BEAT
        else "The eye is steady."
    )
    remedy = f"The clock slips or the carrier spins.{advice}"
    yield judge("beat", swing <= MOST_BEAT, finding, remedy)

    outputs = (
        soft.reshape(len(soft), -1)[:, :: soft[0].size // 4096 + 1] - _means(rails)
    ) / rails.scale
    lead = advantage(
        rails, outputs[0] + 1j * outputs[1] if len(soft) > 1 else outputs[0], found.variance
    )
    finding = f"The alphabet beats a smooth density or a ring by {lead:.2g} nats a symbol."
    remedy = f"This may be hiss, a finer alphabet, or a moving carrier or clock.{advice}"
    yield judge("shape", lead > 0, finding, remedy)

    codes, chances = _codes(rails, symbols), rails.source.probabilities
    counts = np.array([np.bincount(each.ravel(), minlength=len(chances)) for each in codes])
    misses = counts / codes[0].size - chances
    room = 0.25 * chances + 4 * np.sqrt(chances / codes[0].size)
    is_wide = bool(eyes.min() > WIDE_EYE)
    if is_wide and len(chances) == 2:  # such as a preamble of flags; both levels must occur
        room = np.maximum(room, 0.9 * chances.min())
    yield check_levels(np.all(np.abs(misses) <= room), misses)

    broken = pattern_errors(codes.astype(np.uint8))
    if broken is not None and len(rails.points) > 2:  # no filter can make one bit of others
        most = 3 * heads[..., WRONG].sum() / rows.sum() + 0.002
        finding = f"The decisions follow a test pattern, and {broken:.1%} of them break it."
        yield judge("pattern", broken <= most, finding, "The filter has learnt it; try fewer taps.")
    reach = max(32, passes.equalizer.taps // passes.equalizer.samples_per_symbol)
    yield _independence(rails, symbols, reach, broken is not None, is_wide)


def _closed_at(course: Floats, points: int) -> int | None:
    """Where the eye is closed for spells on end, if it is. A fine alphabet's closes easily."""
    spells = min(max(points, FEWEST_SPELLS), MOST_SPELLS)
    means = np.convolve(course, np.full(spells, 1 / spells), "valid")
    usual, worst = float(np.median(course[:: len(course) // 999 + 1])), int(means.argmax())
    return SPELL_LENGTH * (worst + spells // 2) if means[worst] > 0.2 + usual else None


def _independence(
    rails: Rails, symbols: Floats, reach: int, is_pattern: bool, is_wide: bool
) -> Check:
    """Coded data correlate. In a wide eye, that is suspect only if a filter could make it."""
    joined = symbols.reshape(len(symbols), -1) - _means(rails)
    products = _correlations(joined, reach, with_magnitudes=rails.dimensions == 1)
    if rails.dimensions == 2:  # the two parts of a point may well depend on each other
        products[..., 0] = 0
    largest = float(products.max())
    most = 0.95 if is_pattern else max(0.06 + 4 / np.sqrt(joined.shape[1]), MOST_CODED * is_wide)
    changes, own = np.diff(joined) != 0, np.eye(len(joined), dtype=bool)
    is_oversampled = np.mean(changes[:, 1:] & changes[:, :-1]) < 0.4 * changes.mean() ** 2
    passed = largest <= most
    if is_wide and not passed and len(rails.points) == 2:
        is_tone = products[..., :5].max() > 0.6
        passed = not is_tone and products[0, ~own].max(initial=0) <= most
    passed &= not is_oversampled
    finding = f"The decisions' correlation reaches {largest:.2f}."
    remedy = "A tone, coded data in a narrow eye, too many symbols or the wrong alphabet does this."
    return judge("independence", passed, finding, remedy)


def _means(rails: Rails) -> Floats:
    return rails.by_dimension(np.array([rails.mean]))


def _stretches(values: Floats) -> Floats:
    """For each rail, a short record whole, or stretches from all over a long one."""
    if len(values) <= 2 * PROBE:
        return np.ascontiguousarray(values.T[:, None])
    return probe([values], STRETCHES, PROBE // STRETCHES)[0].T.reshape(
        values.shape[1], STRETCHES, -1
    )


def _codes(rails: Rails, symbols: Array) -> Integers:
    """The number of each decision's level: on each rail, or for the pair."""
    points = symbols if rails.dimensions == 1 else symbols[:1] + 1j * symbols[1:]
    return np.asarray(rails.source.levels.searchsorted(points))


def _correlations(rails: Floats, reach: int, *, with_magnitudes: bool) -> Floats:
    """The size of those of each two rails at each lag to `reach`; then of their magnitudes'."""
    from scipy import fft

    size, found = fft.next_fast_len(rails.shape[1] + reach, real=True), []
    for signals in (rails, np.abs(rails))[: 1 + with_magnitudes]:
        centred = signals - signals.mean(axis=1, keepdims=True)
        lengths = np.sqrt((centred**2).sum(axis=1, keepdims=True))
        if lengths.min() > 1e-6 * np.abs(signals).max():  # two levels have one magnitude
            spectra = fft.rfft((centred / lengths).astype(np.float32), size)
            products = fft.irfft(spectra[:, None].conj() * spectra, size)[..., : reach + 1]
            products[range(len(rails)), range(len(rails)), 0] = 0
            found.append(np.abs(products))
    return np.array(found or [np.ones((len(rails), len(rails), reach + 1))])
