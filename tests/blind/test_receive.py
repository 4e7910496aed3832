"""Raw recordings to symbols."""

import json
import tracemalloc

import links
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from scipy.io import wavfile

import scantid
from scantid import blind
from scantid.cli import main

BPSK, QPSK, QAM = blind.psk(2), blind.psk(4), blind.qam(16)
APSK = blind.Source(
    np.r_[np.exp(2j * np.pi * (np.arange(4) + 0.5) / 4), 2.7 * blind.psk(12).levels]
)


def link(rng, source, n=6000, step=4.3, snr_db=20, *, baseband=False, **how):
    sent = rng.choice(source.levels, n, p=source.probabilities)
    return sent, links.record(rng, sent if baseband else sent + 0j, step, snr_db, **how)


def noise(rng, n, scale=0.2):
    return rng.normal(0, scale, (n, 2)) @ [1, 1j]


def only_burst(recording, sent, source, most=1e-3, **options):
    (burst,) = blind.receive(recording, source, **options).bursts
    assert burst.trusted and abs(len(burst.symbols) - len(sent)) < 30
    assert blind.error_rate(burst.symbols, sent, source) < most
    return burst


@pytest.mark.parametrize(
    ("source", "snr_db"),
    [(BPSK, 10), (blind.psk(8), 19), (QAM, 21), (APSK, 22), (blind.qam(32), 24),
     (blind.qam(64), 27), (blind.Source([0, 1]), 16), (blind.Source([1, 1j, -1 - 1j, 2 - 1j]), 18)],
)  # fmt: skip
def test_only_the_alphabet_is_stated(isa, rng, source, snr_db):
    drift = {"ppm": 200, "wander": 0.5, "carrier": -0.31, "doppler": 0.003, "linewidth": 1e-5}
    sent, recording = link(rng, source, 10_000, 5.7, snr_db, echoes=links.ECHOES, **drift)
    burst = only_burst(recording, sent, source, 2e-3)
    assert burst.samples_per_symbol == pytest.approx(5.7 * 1.0002, rel=2e-5)
    assert burst.carrier * 5.7 == pytest.approx(-0.31, abs=3e-4)


@pytest.mark.parametrize("baseband", [False, True])
@pytest.mark.parametrize("source", [BPSK, blind.pam(4)])
def test_the_snr_and_the_evm_are_the_link_s(rng, source, baseband):
    sent, recording = link(rng, source, baseband=baseband, snr_db=22)
    burst = only_burst(recording, sent, source)
    assert burst.snr_db == pytest.approx(22, abs=0.4)
    assert burst.evm == pytest.approx(10 ** (-22 / 20) / np.sqrt(2 - baseband), rel=0.1)


@pytest.mark.parametrize(
    ("step", "stated"), [(2, None), (1.97, 2), (3.1, 3.15), (41.5, None), (310, None)]
)
def test_any_rate(rng, step, stated):
    sent, recording = link(rng, QPSK, 2500, step, carrier=0.1)
    burst = only_burst(recording, sent, QPSK, samples_per_symbol=stated)
    assert burst.samples_per_symbol == pytest.approx(step, rel=2e-4)


@pytest.mark.parametrize("source", [BPSK, QAM])
def test_a_real_signal_on_a_carrier(rng, source):
    sent, recording = link(rng, source, step=8, snr_db=24)
    audio = (3000 * links.on_audio_carrier(recording, 0.21)).astype(np.int16)
    assert only_burst(audio, sent, source).carrier == pytest.approx(0.21, abs=1e-6)


def test_square_pulses_are_not_taken_at_a_harmonic_of_their_clock(rng):
    sent = rng.choice(BPSK.levels, 4000)
    only_burst(
        signal.lfilter([0.5], [1, -0.5], sent.repeat(20)) + rng.normal(0, 0.05, 80_000), sent, BPSK
    )


@pytest.mark.parametrize("source", [QPSK, blind.psk(8)])
def test_square_pulses_do_not_give_an_alias_of_their_carrier(rng, source):
    for step in (6, 9, 25):
        sent = rng.choice(source.levels, 2000)
        iq = sent.repeat(step) * np.exp(0.1j * np.arange(2000 * step))
        only_burst(iq + noise(rng, len(iq), 0.1), sent, source)


def test_a_carrier_is_not_taken_for_a_clock_at_baseband(rng):
    sent, recording = link(rng, BPSK, 1500, 400)
    only_burst(links.on_audio_carrier(recording, 0.05), sent, BPSK)


@pytest.mark.parametrize(("source", "roll_off"), [(blind.psk(8), 0.9), (APSK, 0.9), (APSK, 0.35)])
def test_an_echo_does_not_tilt_the_band_onto_an_alias(rng, source, roll_off):
    for _ in range(3):
        sent, recording = link(rng, source, 3000, 4, 27, roll_off=roll_off, echoes=[1, 0, 0.3j])
        only_burst(recording, sent, source)


def test_hum_beside_a_signal_on_a_carrier(rng):
    sent, recording = link(rng, BPSK, step=5)
    hum = 0.7 * np.cos(0.0065 * np.arange(len(recording)))
    only_burst(links.on_audio_carrier(recording, 0.25) + hum, sent, BPSK)


def test_a_preamble_of_flags(rng):
    sent = np.append(np.tile([1.0] * 7 + [-1], 150), rng.choice(BPSK.levels, 1200))
    only_burst(links.record(rng, sent, 5, 22, roll_off=0.6), sent, BPSK)


def test_short_packets_between_hiss_are_found_to_their_ends(rng):
    sent = rng.choice(BPSK.levels, (6, 400))
    deviation = np.pad(
        np.convolve(sent.repeat(5), np.ones(3) / 3, "same").reshape(6, -1), ((0, 0), (5000, 5000))
    )
    fm = (deviation != 0).ravel() * np.exp(0.38j * deviation.cumsum()) + noise(
        rng, deviation.size, 0.1
    )
    fm = signal.lfilter(signal.firwin(41, 0.32), 1, fm)
    bursts = blind.receive(np.angle(fm[1:] * fm[:-1].conj()), BPSK).bursts
    for burst, own in zip(bursts, sent, strict=True):
        assert len(burst.symbols) > 390 and blind.error_rate(burst.symbols, own, BPSK) < 0.01


def test_a_swinging_clock_under_sparse_transitions(rng):
    source = blind.Source([-1, 1], [0.85, 0.15])
    for _ in range(4):
        sent, recording = link(rng, source, 3000, 4, wander=2)
        for burst in blind.receive(recording, source).bursts:
            assert blind.error_rate(burst.symbols, sent, source) < 0.01


def test_a_burst_too_short_for_its_alphabet_is_not_trusted(rng):
    with pytest.warns(scantid.FitWarning, match="needs 384"):
        blind.receive(link(rng, blind.psk(8), 330, snr_db=28)[1], blind.psk(8))


DRIFTS = {
    "a carrier that moves by twice the band": {"doppler": 2.5, "step": 10, "n": 100_000},
    "a clock that swings by 0.4%": {"wander": 20, "n": 30_000},
    "the same, slowly": {"wander": 200, "n": 300_000, "step": 2.5},
    "a gain that swings by 15 dB": {
        "gain": lambda t: 1 + 0.7 * np.sin(30 * t),
        "snr_db": 25,
        "n": 20_000,
    },
}


@pytest.mark.parametrize("kind", DRIFTS)
def test_drift_is_followed_with_no_slip(rng, kind):
    sent, recording = link(rng, QPSK, **DRIFTS[kind])
    only_burst(recording, sent, QPSK)


def test_the_course_is_that_of_the_clock_and_the_carrier(rng):
    sent, recording = link(rng, QPSK, 20_000, wander=1.5, doppler=0.002)
    times, clock, phase = only_burst(recording, sent, QPSK).course.T
    share = times / len(recording)
    assert_allclose(clock, 1.5 * np.sin(2 * np.pi * share), atol=0.1)
    assert_allclose(phase, 20 * share * (share - 1), atol=0.05)


SPOILERS = {
    "an offset": lambda r, x: x + 7,
    "a strong tone": lambda r, x: x + 3 * np.exp(2j * np.arange(len(x))),
    "a marker": lambda r, x: np.where(np.arange(len(x)) == 9000, 9.9e37, x),
    "silence": lambda r, x: np.pad(x, 40_000),
    "huge units": lambda r, x: x * 1e150,
    "tiny units": lambda r, x: x * 1e-150,
    "big-endian": lambda r, x: x.astype(">c8"),
}


@pytest.mark.parametrize("kind", SPOILERS)
def test_what_does_no_harm(rng, kind):
    sent, recording = link(rng, QPSK, carrier=0.1)
    only_burst(SPOILERS[kind](rng, recording), sent, QPSK, 2e-3)


def test_a_baseline_that_drifts(rng):
    sent, recording = link(rng, BPSK, baseband=True)
    only_burst(recording + np.linspace(-1, 1, len(recording)), sent, BPSK)


def test_bursts_each_have_their_own_rate_carrier_and_gain(rng):
    plans = [(400, 3.3, 0.2, 1), (5000, 7.1, -0.4, 5), (1200, 4.0, 0.0, 2)]
    made = [link(rng, QPSK, n, step, 40, carrier=carrier) for n, step, carrier, _ in plans]
    parts = [
        each
        for (_, x), plan in zip(made, plans, strict=True)
        for each in (np.zeros(9000), plan[3] * x)
    ]
    edges = np.cumsum(list(map(len, parts))).reshape(3, 2)
    found = blind.receive(np.concatenate(parts) + noise(rng, edges[-1, 1]), QPSK)
    assert found.trusted
    assert_allclose([(burst.start, burst.stop) for burst in found.bursts], edges, atol=60)
    for burst, (sent, _) in zip(found.bursts, made, strict=True):
        assert blind.error_rate(burst.symbols, sent, QPSK) < 5e-3
    assert_array_equal(found.symbols, np.concatenate([burst.symbols for burst in found.bursts]))


def test_a_packet_in_hiss_that_is_louder(rng):
    sent, packet = link(rng, BPSK, 1500, 5, baseband=True)
    hiss = signal.lfilter(*signal.butter(3, 0.3), rng.normal(0, 3, (2, 30_000))).clip(-1.1, 1.1)
    only_burst(np.r_[hiss[0], packet, hiss[1]], sent, BPSK, 5e-3)


@pytest.mark.parametrize("at", [0.2, 0.5, 0.73, 0.85])
def test_a_fade_that_could_hide_a_slip_ends_the_burst(rng, at):
    sent, recording = link(rng, QPSK, gain=lambda t: (abs(t - at) > 0.005) * 1j ** (t > at))
    first, second = blind.receive(recording, QPSK).bursts
    assert max(blind.error_rate(each.symbols, sent, QPSK) for each in (first, second)) < 3e-3


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
def test_a_carrier_that_may_slip_is_not_trusted(rng):
    found = blind.receive(link(rng, QPSK, 20_000, snr_db=11, linewidth=1e-3)[1], QPSK)
    assert len(found.bursts) > 1 and not found.trusted
    assert "differentially" in found.checks["bursts"].message


@pytest.mark.parametrize(
    ("kind", "words"),
    [("noise", "No symbol clock"), ("tone", "No symbol clock"), ("constant", "No symbol clock"),
     ("band of noise", "No burst"), ("finer", "clock of 4.3.*Check the alphabet"),
     ("misstated", "2% off")],
)  # fmt: skip
def test_what_does_not_lock_is_explained(rng, kind, words):
    recording = {
        "noise": lambda: noise(rng, 50_000),
        "tone": lambda: noise(rng, 50_000, 0.01) + np.exp(0.4j * np.arange(50_000)),
        "constant": lambda: np.full(5000, 3),
        "band of noise": lambda: signal.lfilter(
            signal.firwin(201, [0.04, 0.96], pass_zero=False), 1, rng.normal(size=50_000)
        ),
        "finer": lambda: link(rng, blind.psk(8))[1],
        "misstated": lambda: link(rng, QPSK)[1],
    }[kind]()
    source, step = BPSK if kind == "band of noise" else QPSK, 5 if kind == "misstated" else None
    with pytest.warns(scantid.FitWarning, match=words):
        found = blind.receive(recording, source, samples_per_symbol=step)
    assert not found.trusted and found.bursts == () and len(found.symbols) == 0
    assert "failed: lock" in found.summary() and len(found.plot().axes) == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"recording": np.ones(300)}, "too few"),
        ({"recording": np.r_[np.ones(700), np.nan]}, "row 700"),
        ({"recording": np.ones((40, 40))}, "recording"),
        ({"samples_per_symbol": 1}, "equalize"),
        ({"samples_per_symbol": 1e9}, "4,096"),
        ({"samples_per_symbol": 50}, "12,500"),
        ({"source": [1, -1]}, "Source"),
        ({"taps": 0}, "taps"),
    ],
)
def test_bad_input_is_named(change, words):
    with pytest.raises((ValueError, TypeError), match=words):
        blind.receive(**{"recording": np.ones(5000), "source": QPSK} | change)


def test_a_memory_map_is_read_in_blocks_and_workers_do_not_matter(rng, tmp_path):
    recording = link(rng, BPSK, 60_000, 100, baseband=True)[1]
    np.save(tmp_path / "x.npy", (1000 * recording).astype(np.int16))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    expected = blind.receive(mapped, BPSK, samples_per_symbol=100, workers=3)
    tracemalloc.start()
    found = blind.receive(mapped, BPSK, samples_per_symbol=100, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < recording.nbytes / 4
    assert_array_equal(found.bursts[0].soft, expected.bursts[0].soft)


def test_the_summary_and_the_picture_take_a_sample_rate(rng):
    found = blind.receive(link(rng, QAM, step=5, carrier=0.25)[1], QAM)
    cells = dict(
        zip(["baud", "carrier"], found.summary(48_000).splitlines()[1].split()[4:], strict=False)
    )
    assert [float(cells["baud"]), float(cells["carrier"])] == pytest.approx([9600, 2400], abs=0.1)
    spectra, constellation, *_ = found.plot(48_000).axes
    image = spectra.images[0]
    assert image.get_extent()[2:] == [-24_000, 24_000]
    strong = np.flatnonzero(image.get_array().mean(axis=1) > image.get_array().mean() + 5)
    assert (strong.mean() / 128 - 0.5) * 48_000 == pytest.approx(2400, abs=400)
    assert len(constellation.lines[0].get_xdata()) == 16


@pytest.fixture
def wav(rng, tmp_path):
    sent, recording = link(rng, BPSK, 3000, 10)
    wavfile.write(
        tmp_path / "x.wav",
        12_000,
        (5000 * links.on_audio_carrier(recording, 0.125)).astype(np.int16),
    )
    return sent, str(tmp_path / "x.wav")


@pytest.mark.parametrize(
    "more", ["", "--baud 1200", "--baud 2400 --rate 24000", "--samples-per-symbol 10"]
)
def test_the_command(wav, tmp_path, capsys, more):
    sent, path = wav
    words = f"receive {path} --source bpsk --json {more}"
    words += f" --symbols {tmp_path}/s.npy --plot {tmp_path}/p.svg"
    assert main(words.split()) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["rate"] == (24_000 if "--rate" in more else 12_000)
    assert found["bursts"][0]["carrier"] == pytest.approx(0.125, abs=1e-5)
    assert blind.error_rate(np.load(tmp_path / "s.npy"), sent, BPSK) == 0
    assert "<svg" in (tmp_path / "p.svg").read_text()


def test_the_command_says_what_is_wrong(wav, tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.ones(5000))
    for words, status, message in [
        (f"{wav[1]} --baud 1000", 3, "No burst locked"),
        (f"{wav[1]} --baud 9600", 2, "half the sample rate"),
        (f"{tmp_path}/x.npy --baud 9600", 2, "Give --rate"),
    ]:
        assert main(["receive", "--source", "psk2", *words.split()]) == status
        assert message in capsys.readouterr().err
