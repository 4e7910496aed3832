"""Raw recordings of known symbols, and the score of decisions on them. None is made by scantid."""

import numpy as np
from scipy import signal

ECHOES = np.array([1, 0.12 - 0.2j, 0, -0.1 + 0.05j])  # half a symbol apart
FINE, SPAN = 32, 12  # samples a symbol of the waveform; symbols on either side of a pulse


def pulse(roll_off):
    """A root raised cosine, from its spectrum."""
    f = np.abs(np.fft.fftfreq(256 * FINE, 1 / FINE))
    spectrum = np.cos(np.pi / 2 * np.clip((f - (1 - roll_off) / 2) / roll_off, 0, 1))
    return np.roll(np.fft.ifft(spectrum).real, SPAN * FINE)[: 2 * SPAN * FINE + 1] * FINE


def record(
    rng, sent, step, snr_db, *, roll_off=0.25, ppm=0.0, wander=0.0, carrier=0.0, doppler=0.0,
    linewidth=0.0, echoes=(1,), gain=None,
):  # fmt: skip
    """`carrier`, its change `doppler` and `linewidth` are in cycles a symbol. `snr_db` is Es/N0.

    The clock is `ppm` slow, and swings once by `wander` symbols. Real symbols give a real waveform.
    `gain` is a function of the share of the record that has passed.
    """
    shape = signal.upfirdn(pulse(roll_off), np.asarray(echoes) / np.linalg.norm(echoes), FINE // 2)
    waveform = signal.upfirdn(shape, sent, FINE)
    count = int(len(sent) * step * (1 + ppm * 1e-6))
    share = np.arange(count) / count
    times = FINE * (SPAN + len(sent) * share + wander * np.sin(2 * np.pi * share))
    clean = np.interp(times, np.arange(len(waveform)), waveform)
    noise = np.sqrt(np.mean(np.abs(clean) ** 2) * step / 10 ** (snr_db / 10))
    clean = clean * gain(share) if gain else clean
    if not np.iscomplexobj(clean):
        return clean + rng.normal(0, noise, count)
    walk = rng.normal(0, np.sqrt(linewidth / step / (2 * np.pi)), count)
    turns = np.cumsum((carrier + doppler * (share - 0.5)) / step + walk)
    return clean * np.exp(2j * np.pi * turns) + rng.normal(0, noise / 2**0.5, (count, 2)) @ [1, 1j]


def on_audio_carrier(iq, carrier):
    """A real signal, with the carrier in cycles a sample."""
    return (iq * np.exp(2j * np.pi * carrier * np.arange(len(iq)))).real


def snr_db(soft, sent):
    """That of soft values, granted one delay, gain and reflection, bar 50 symbols at either end."""
    best = -np.inf
    for seen in (soft[50:-50], soft[50:-50].conj()):
        delay = np.abs(signal.correlate(sent, seen, method="fft")).argmax() - len(seen) + 1
        seen, truth = seen[max(-delay, 0) :], sent[max(delay, 0) :]
        seen, truth = seen[: len(truth)], truth[: len(seen)]
        clean = truth * np.vdot(truth, seen) / np.vdot(truth, truth)
        best = max(best, 20 * np.log10(np.linalg.norm(clean) / np.linalg.norm(seen - clean)))
    return best
