"""`receive`."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, as_number, as_vector, frozen
from scantid._checks import Check, judge, verdict
from scantid._engine import Team, check_finite, serial_blas
from scantid._errors import option
from scantid.blind._decisions import preview
from scantid.blind._equalizer.filter import Equalizer
from scantid.blind._equalizer.fitting import blank_equalizer, checked_taps, decide, fit_equalizer
from scantid.blind._equalizer.passes import EqualizerPass
from scantid.blind._equalizer.rails import Rails
from scantid.blind._reception import Burst, Reception, spectrogram
from scantid.blind._sources import Source
from scantid.blind._sync.bursts import sent_span, whole
from scantid.blind._sync.lines import FEWEST_SYMBOLS
from scantid.blind._sync.passes import BLOCK
from scantid.blind._sync.piece import PHASE, SYMBOL, TIME, Piece
from scantid.blind._sync.scan import Scan

MOST_STEP = 4096
PER_COEFFICIENT = 12  # symbols, below which a burst gets a shorter filter
MOST_PHASE_STEP = 0.07  # of the angle after which the alphabet repeats
MOST_OFF_CENTRE = 0.35  # of the distance between two aliases of a carrier
PER_TURN, PER_POINT = 48, 8  # symbols, for each of the alphabet's symmetries and points
MOST_COURSE = 2048  # rows


def receive(
    recording: ArrayLike,
    source: Source,
    *,
    samples_per_symbol: float | None = None,
    taps: int = 31,
    nonlinear_taps: int = 0,
    workers: int | None = None,
    progress: bool = False,
) -> Reception:
    """Find the bursts in a raw recording, and decide their symbols.

    Each burst has its own symbol rate, clock, carrier and gain, which are followed as they drift.

    Parameters
    ----------
    recording : array_like, shape (N,)
        Complex I/Q, a real baseband waveform, or a real signal on a carrier.
    source : Source
        The alphabet, as for `equalize`.
    samples_per_symbol : float, optional
        From 2 to 4,096, and right to within 2%. By default it is found.
    taps : int
        The equaliser's length, at two samples a symbol. A short burst gets fewer.
    nonlinear_taps : int
        As for `equalize`.
    workers : int, optional
        Threads; by default the CPUs that the process may use. The result does not depend on it.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Reception
        Each burst's symbols, up to one delay and one of the alphabet's symmetries.

    Warns
    -----
    FitWarning
        If no burst locks, or one is not trusted.

    See Also
    --------
    equalize : For a record that is already on the symbol clock.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import blind
    >>> rng, source = np.random.default_rng(0), blind.psk(4)
    >>> sent = rng.choice(source.levels, 3000)
    >>> iq = sent.repeat(6) * np.exp(0.1j * np.arange(18_000)) + rng.normal(0, 0.2, 18_000)
    >>> (burst,) = blind.receive(iq, source).bursts
    >>> round(burst.samples_per_symbol, 3), blind.error_rate(burst.symbols, sent, source)
    (6.0, 0.0)
    """
    Rails.of(source)
    signal, lengths = (
        as_vector(recording, "recording", complex_ok=True),
        checked_taps(taps, nonlinear_taps),
    )
    step = (
        None if samples_per_symbol is None else as_number(samples_per_symbol, "samples_per_symbol")
    )
    if step is not None and not 2 <= step <= MOST_STEP:
        raise ValueError(
            f"{option('samples_per_symbol')} must be from 2 to {MOST_STEP:,}, not {step:g}. At one "
            f"sample a symbol, use {option('equalize')}."
        )
    if len(signal) < (least := math.ceil(FEWEST_SYMBOLS * (step or 2))):
        raise ValueError(
            f"recording has {len(signal):,} samples, too few: a burst needs {FEWEST_SYMBOLS} "
            f"symbols, which take at least {least:,}."
        )
    check_finite(signal, "recording")
    with Team(workers, progress) as team, serial_blas():
        scan = Scan(signal, source, step, team)
        found = [_burst(pieces, signal, source, *lengths, team) for pieces in scan.bursts()]
    bursts = tuple(sorted(found, key=lambda burst: burst.start))
    checks = verdict("The reception is", [_lock(bursts, scan, step), *_of_bursts(bursts)])
    return Reception(bursts, len(signal), spectrogram(signal), checks=checks)


def _burst(
    pieces: list[Piece], signal: Array, source: Source, taps: int, bent: int, team: Team
) -> Burst:
    """Equalise the pieces as one record, from the filter that tracked them."""
    burst = whole(pieces)
    pieces.clear()
    samples, span, parts = burst.samples, sent_span(burst), 1 + (burst.tuning.carrier is not None)
    taps = min(taps, max(len(burst) // (PER_COEFFICIENT * parts) - 1, 3))
    blank = blank_equalizer(samples, source, taps, min(bent, taps), 2)
    passes = fit_equalizer(blank, samples, team, _as_weights(burst.tuning.taps, blank))[0]
    least = max(PER_TURN * burst.tuning.alphabet.turns, PER_POINT * len(source.levels))
    remedy = f"This alphabet needs {least:,} to rule out a false lock."
    length = judge("length", len(span) >= least, f"The burst has {len(span):,} symbols.", remedy)
    found = decide(EqualizerPass(passes.equalizer, samples, team, span=span), length)
    course = burst.cut(span.start, span.stop).course
    spans = course[-1] - course[0]
    # On a carrier, the noise across a real alphabet counts too.
    noise = passes.equalizer.variances.mean() * parts / passes.rails.count
    return Burst(
        found.symbols,
        found.soft,
        found.expected_error_rate,
        preview(samples, 2),
        start=max(round(course[0, TIME]), 0),
        stop=min(round(course[-1, TIME]), len(signal)),
        samples_per_symbol=float(spans[TIME] / spans[SYMBOL]),
        carrier=float(spans[PHASE] / spans[TIME]),
        snr_db=-10 * math.log10(noise),
        course=_wander(course),
        checks={check.name: check for check in [*found.checks, *_of_carrier(burst)]},
    )


def _of_carrier(burst: Piece) -> Iterator[Check]:
    """The two ways in which a carrier can be wrong under a perfect constellation."""
    alphabet, spread = burst.tuning.alphabet, burst.tuning.spread
    if spread is None:
        return
    share, angle = spread / alphabet.states, 360 / alphabet.turns
    finding = f"The carrier's phase moves by about {share * angle:.1f} degrees in {BLOCK} symbols."
    remedy = f"It may have slipped by {angle:.0f} unseen, so decode the symbols differentially."
    yield judge("phase", share < MOST_PHASE_STEP, finding, remedy)
    centre = burst.off_centre()
    finding = f"The carrier lies {abs(centre):.3f} cycles a symbol from the middle of the band."
    remedy = (
        f"Another would fit as well, with each symbol turned {angle:.0f} degrees from the last."
    )
    yield judge("carrier", abs(centre) * alphabet.turns < MOST_OFF_CENTRE, finding, remedy)


def _as_weights(taps: Array, blank: Equalizer) -> Floats:
    """Those of each rail, from a centred filter."""
    reach = max(len(taps), blank.taps)
    own = np.pad(taps, reach)[reach + len(taps) // 2 + blank.offsets[: blank.taps]]
    rows = np.array([np.append(own.real, -own.imag), np.append(own.imag, own.real)])
    weights = np.zeros((Rails.of(blank.source).count, blank._features))
    weights[:, : len(blank.offsets)] = rows[: len(weights), : len(blank.offsets)]
    return weights


def _wander(course: Floats) -> Floats:
    """Rows of a time, and how far the clock and the carrier are ahead of steady ones."""
    shown = course[np.unique(np.linspace(0, len(course) - 1, MOST_COURSE).astype(int))]
    shares = (shown[:, TIME] - shown[0, TIME]) / (shown[-1, TIME] - shown[0, TIME])
    ahead = shown - shown[0] - np.outer(shares, shown[-1] - shown[0])
    return frozen(np.column_stack([shown[:, TIME], ahead[:, SYMBOL], ahead[:, PHASE]]))


def _lock(bursts: tuple[Burst, ...], scan: Scan, step: float | None) -> Check:
    finding = (
        f"{len(bursts):,} burst{'s' * (len(bursts) != 1)} locked." if bursts else "No burst locked."
    )
    remedy = (
        "No symbol clock shows: the recording may hold only noise or tones, or too short a burst."
    )
    if step is not None:
        remedy += f" If {option('samples_per_symbol')} may be over 2% off, leave it out."
    if window := scan.missed():
        finding += (
            f" Samples {window.start:,} to {window.stop:,} hold a clock of "
            f"{window.guesses[0].step:.4g} samples a symbol that gave no lock."
        )
        remedy = "Check the alphabet; or the signal may be too weak, or its echoes too strong."
    return judge("lock", bursts, finding, remedy)


def _of_bursts(bursts: tuple[Burst, ...]) -> list[Check]:
    doubtful = [(k, burst) for k, burst in enumerate(bursts, 1) if not burst.trusted]
    if not doubtful:
        return [Check("bursts", True, "Each burst passed its checks.")] * bool(bursts)
    (number, first), more = (
        doubtful[0],
        f" So did {len(doubtful) - 1:,} more." * (len(doubtful) > 1),
    )
    messages = " ".join(check.message for check in first.checks.values() if not check.passed)
    return [Check("bursts", False, f"Burst {number} failed a check.{more} {messages}")]
