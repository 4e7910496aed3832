"""A whole `receive` call beside its peers, on 16-QAM with echoes, a carrier and a clock 50 ppm off.

The error is the loss in decibels against least squares on the known symbols, with no drift.
"""

from functools import cache

import links
import numpy as np
import pytest
from receiver_peers import PEERS, ROLL_OFF

from scantid import blind

SOURCE, SNR_DB, CARRIER = blind.qam(16), 20, 2e-4  # a larger offset is beyond liquid-dsp's loop


@cache
def link(n, seed=0, step=2, **more):
    """The symbols, their recording, and the SNR of a filter that is trained on a steady one."""
    sent = np.random.default_rng(seed).choice(SOURCE.levels, n)

    def record(step, **drift):
        rng = np.random.default_rng(seed + 1)
        return links.record(
            rng, sent, step, SNR_DB, roll_off=ROLL_OFF, echoes=links.ECHOES, **drift
        )

    rows = np.lib.stride_tricks.sliding_window_view(np.pad(record(2), 15), 31)[::2]
    taps = np.linalg.solve(rows.conj().T @ rows, rows.conj().T @ sent)
    return (
        sent,
        record(step, **{"ppm": 50, "carrier": CARRIER} | more),
        links.snr_db(rows @ taps, sent),
    )


def ours(recording, step=None):
    (burst,) = blind.receive(recording, SOURCE, samples_per_symbol=step).bursts
    return burst.soft


@pytest.mark.parametrize(
    "who", ["scantid, told the rate", "scantid, told only the alphabet", *PEERS]
)
@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:invalid value")  # OptiCommPy's
@pytest.mark.parametrize(("n", "most"), [(300_000, 0.25), (5000, 0.6)])
def test_receive(measure, n, most, who):
    (sent, recording, best), group = link(n), f"receive, 16-QAM, {n:,} symbols"
    if who in PEERS:  # granted the first third, to settle
        call, first = lambda: PEERS[who](recording), n // 3
    else:
        call, first = lambda: ours(recording, 2 if "rate" in who else None), 0
    loss = measure(group, who, call, lambda soft: best - links.snr_db(soft[first:], sent))
    assert who in PEERS or loss < most


@pytest.mark.parametrize(("n", "step"), [(300_000, 8.3), (20_000, 250.7), (1000, 4.3)])
def test_receive_shapes(measure, n, step):
    sent, recording, best = link(n, step=step, carrier=0.13, doppler=0.002)
    name, call = f"{n:,} symbols of {step} samples", lambda: ours(recording)
    assert (
        measure("receive, other shapes", name, call, lambda soft: best - links.snr_db(soft, sent))
        < 1
    )


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
@pytest.mark.parametrize("step", [None, 5])
def test_receive_noise(measure, step):
    noise = np.random.default_rng(0).integers(-999, 999, 2_880_000, np.int16)
    name = f"rate {'stated' if step else 'unknown'}"

    def call():
        return blind.receive(noise, blind.psk(2), samples_per_symbol=step)

    assert (
        measure("receive, a minute of noise at 48 kHz", name, call, lambda found: len(found.bursts))
        == 0
    )
