"""What `receive` returns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scantid._arrays import Array, Floats, as_number, frozen
from scantid._checks import Checked
from scantid._engine import probe
from scantid._figures import Figure
from scantid.blind._decisions import Decisions
from scantid.blind._plot import plot_reception

MOST_LISTED = 40  # bursts in a summary
FRAMES, BINS = 256, 128  # of the spectrogram


@dataclass(frozen=True, eq=False, repr=False)
class Burst(Decisions):
    """The `Decisions` of one stretch of a recording, with no slip of clock or carrier in it.

    Attributes
    ----------
    start, stop : int
        Its first sample, and the one after its last.
    samples_per_symbol : float
        The mean.
    carrier : float
        The mean, in cycles a sample. It is 0 for a real baseband waveform.
    snr_db : float
        That of the equaliser's output: Es/N0 on a carrier, and signal over noise at baseband.
    course : ndarray, shape (n, 3)
        Rows of a sample's number, and how far the clock, in symbols, and the carrier, in cycles,
        are then ahead of steady ones.
    evm : float
        The root mean square of `soft` less `symbols`, over that of `symbols`.
    """

    start: int
    stop: int
    samples_per_symbol: float
    carrier: float
    snr_db: float
    course: Floats

    def __repr__(self) -> str:
        return f"Burst(start={self.start}, stop={self.stop}, {super().__repr__().partition('(')[2]}"

    @cached_property
    def evm(self) -> float:
        """The error vector magnitude, as a share."""
        errors = self.soft - self.symbols
        return math.sqrt(np.vdot(errors, errors).real / np.vdot(self.symbols, self.symbols).real)


@dataclass(frozen=True, eq=False, repr=False)
class Reception(Checked):
    """The bursts of a recording.

    Attributes
    ----------
    bursts : tuple of Burst
        Those that locked, in order.
    symbols : ndarray
        Theirs, joined. Each burst has its own delay and symmetry.
    trusted : bool
        Whether there is a burst, and all are trusted.
    checks : dict of Check
        "lock" and "bursts", which say those two things.
    n_samples : int
        The recording's length.
    spectrogram : ndarray, shape (frequencies, times)
        For `plot`, in decibels below the peak. A complex recording's has 128 frequencies from -1/2
        cycle a sample, and a real one's 65 from 0.
    """

    bursts: tuple[Burst, ...]
    n_samples: int
    spectrogram: Floats

    def __repr__(self) -> str:
        count = sum(len(burst.symbols) for burst in self.bursts)
        return f"Reception(bursts={len(self.bursts)}, symbols={count}, trusted={self.trusted})"

    @cached_property
    def symbols(self) -> Array:
        """Those of all bursts, joined."""
        if len(self.bursts) == 1:
            return self.bursts[0].symbols
        return frozen(np.concatenate([np.zeros(0), *(burst.symbols for burst in self.bursts)]))

    def summary(self, rate: float | None = None) -> str:
        """Each burst's span, symbol rate, carrier, SNR and EVM, and the verdict.

        Parameters
        ----------
        rate : float, optional
            Samples a second, for seconds, baud and hertz.

        Returns
        -------
        str
        """
        rate = None if rate is None else as_number(rate, "rate", positive=True)
        units = ("start", "stop", "samples/symbol", "cycles/sample")
        units = units if rate is None else ("start (s)", "stop (s)", "baud", "carrier (Hz)")
        rows = [
            [
                "burst",
                *units[:2],
                "symbols",
                *units[2:],
                "SNR (dB)",
                "EVM",
                "expected wrong",
                "trusted",
            ]
        ]
        for number, burst in enumerate(self.bursts[:MOST_LISTED], 1):
            step, ends = burst.samples_per_symbol, (burst.start, burst.stop)
            rows.append([
                str(number), *(f"{end / rate:.6g}" if rate else f"{end:,}" for end in ends),
                f"{len(burst.symbols):,}", f"{rate / step if rate else step:.6g}",
                f"{burst.carrier * (rate or 1):.6g}", f"{burst.snr_db:.1f}", f"{burst.evm:.1%}",
                f"{burst.expected_error_rate:.2g}", "yes" if burst.trusted else "NO",
            ])  # fmt: skip
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows] * bool(self.bursts)
        lines += [f"and {len(self.bursts) - MOST_LISTED:,} more"] * (len(self.bursts) > MOST_LISTED)
        lines += [self.checks["lock"].message] * self.checks["lock"].passed
        return "\n".join(lines + self._verdict_lines())

    def plot(self, rate: float | None = None) -> Figure:
        """Draw the spectrogram with the bursts, their constellation or levels, clock and carrier.

        It needs matplotlib.

        Parameters
        ----------
        rate : float, optional
            Samples a second, for seconds and hertz.

        Returns
        -------
        matplotlib.figure.Figure
        """
        rate = None if rate is None else as_number(rate, "rate", positive=True)
        shown = [(each.soft, each.symbols, each.course, bool(each.trusted)) for each in self.bursts]
        return plot_reception(self.spectrogram, self.n_samples, shown, rate)


def spectrogram(signal: Array) -> Floats:
    """Decibels below the peak, from up to four frames at each of some times."""
    from scipy import fft

    times = min(len(signal) // BINS, FRAMES)
    each = min(len(signal) // BINS // times, 4)
    frames = probe([signal], times, each * BINS)[0].astype(np.result_type(signal.dtype, np.float64))
    frames = frames.reshape(-1, each, BINS) * (np.hanning(BINS) / max(np.abs(frames).max(), 1e-300))
    spectra = (
        fft.fftshift(fft.fft(frames), axes=2) if frames.dtype.kind == "c" else fft.rfft(frames)
    )
    powers = (spectra.real**2 + spectra.imag**2).sum(axis=1).T + 1e-30
    return frozen((10 * np.log10(powers / powers.max())).round(1))
