import itertools
import json
import tracemalloc

import links
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax

import scantid
from scantid import blind
from scantid._engine.team import Team
from scantid.blind._equalizer import passes as _equalizer
from scantid.cli import main

PAM, QAM = blind.pam(4), blind.qam(16)


def link(rng, source, n=20_000, noise=0.1, response=(0.2, 1, -0.35, 0.1)):
    sent = rng.choice(source.levels, n, p=source.probabilities)
    received = np.convolve(sent, response, "same") + rng.normal(0, noise, n)
    return sent, received + 1j * rng.normal(0, noise, n) if sent.dtype.kind == "c" else received


def features(equalizer, signal):
    """The matrix that is never built."""
    parts = (
        np.array([signal.real, signal.imag][: len(equalizer.centre)]) - equalizer.centre[:, None]
    )
    n, step, pad = (
        len(signal) // equalizer.samples_per_symbol,
        equalizer.samples_per_symbol,
        equalizer.taps + 3,
    )
    parts = np.pad(parts[:, : n * step], ((0, 0), (pad, pad)))
    columns = [
        parts[k // equalizer.taps, pad + offset :: step][:n]
        for k, offset in enumerate(equalizer.offsets)
    ]
    products = [
        np.prod([columns[k] for k in each if k >= 0], axis=0) for each in equalizer._products
    ]
    return np.column_stack([*columns, *products, np.ones(n)])


@given(
    st.sampled_from([17, 255, 257, 5003]),
    st.integers(1, 20),
    st.integers(1, 3),
    st.integers(0, 3),
    st.booleans(),
)
def test_the_passes_match_the_built_matrix(isa, n, taps, step, nonlinear, is_complex):
    rng, source = (
        np.random.default_rng(n),
        QAM if is_complex else blind.Source([0, 1, 3], [0.45, 0.1, 0.45]),
    )
    signal, centre = link(rng, source, n)[1], rng.normal(size=1 + is_complex)
    equalizer = blind.Equalizer(
        source, taps, step, min(nonlinear, taps), centre, 1e9, None, None, None
    )
    passes, x = _equalizer.EqualizerPass(equalizer, signal, Team(1)), features(equalizer, signal)
    assert sorted(set(equalizer.offsets)) == list(range(-(taps // 2), taps - taps // 2))
    assert_allclose(passes.gram(), x.T @ x / len(x), atol=1e-8)

    weights = rng.normal(size=x.shape[1]) / np.sqrt((x**2).mean(0).sum())
    used = np.array([0, x.shape[1] - 1])
    y = x[:, used] @ weights[used]
    assert_allclose(
        passes.correlate(used, weights[None, used])[0],
        (y**3 - 3 * y) @ x[:, used] / len(x),
        atol=1e-10,
    )

    y, filters, rails = x @ weights, np.append(weights, [0.9, 0.05])[None], passes.rails
    logs = np.log(rails.source.probabilities) - (y[:, None] / 0.9 - rails.points) ** 2 / 0.1
    posterior, means = softmax(logs, axis=1), passes.slice(filters)[0]
    assert_allclose(means[_equalizer.LOGLIK], logsumexp(logs, axis=1).mean())
    assert_allclose(means[_equalizer.POWER], (posterior @ rails.points**2).mean())
    assert_allclose(
        means[_equalizer.SQUARES], (posterior * (rails.points - y[:, None]) ** 2).sum(1).mean()
    )
    assert_allclose(means[_equalizer.WRONG], 1 - posterior.max(1).mean())
    assert_allclose(means[-x.shape[1] :], (posterior @ rails.points - y) @ x / len(x), atol=1e-9)
    assert_array_equal(passes.decide(filters)[0][:, 0], rails.source.levels[logs.argmax(1)])


@pytest.mark.parametrize(
    "source",
    [
        blind.pam(2),
        blind.pam(8),
        blind.qam(4),
        blind.qam(64),
        blind.Source([0, 1, 4], [0.3, 0.3, 0.4]),
    ],
)
@pytest.mark.parametrize("gain", [1e-9, -3e8])
def test_gain_phase_and_offset_do_no_harm(rng, source, gain):
    sent, received = link(rng, source, noise=0.05)
    found = blind.equalize(
        (received + 1e4) * gain * (np.exp(0.7j) if sent.dtype.kind == "c" else 1), source
    )
    assert found.trusted
    assert blind.error_rate(found.symbols[20:-20], sent, source) == 0
    assert np.abs(found.soft - found.symbols)[20:-20].std() < 0.08


def test_two_samples_a_symbol_do_as_well_as_training(rng):
    sent = rng.choice(PAM.levels, 60_000)
    received = np.convolve(sent.repeat(2), [0.1, 0.4, 0.7, 0.3, -0.2, -0.1], "same") + rng.normal(
        0, 0.55, 120_000
    )
    found = blind.equalize(received, PAM, samples_per_symbol=2)
    x = features(found.equalizer, received)
    trained = x @ np.linalg.lstsq(x, sent)[0]
    floor = np.mean(
        np.clip(2 * np.floor(trained * 5 / np.mean(trained * sent) / 2) + 1, -3, 3) != sent
    )
    assert floor > 0.001
    assert blind.error_rate(found.symbols, sent, PAM) < 1.1 * floor + 2e-4
    assert_allclose(found.expected_error_rate, floor, rtol=0.3)


def test_nonlinear_terms_undo_a_bent_channel(rng):
    sent, clean = link(rng, PAM, noise=0.12)
    received = clean + 0.035 * clean**2
    plain, bent = (blind.equalize(received, PAM, nonlinear_taps=count) for count in (0, 5))
    assert blind.error_rate(bent.symbols[20:-20], sent, PAM) < 1e-4
    assert bent.equalizer.variances[0] < 0.5 * plain.equalizer.variances[0]


def test_skewed_rails_do_not_lock_onto_each_other(rng):
    sent, received = link(rng, QAM)
    received = (received.real + 0.8j * np.roll(received.imag, 3)) * np.exp(0.4j)
    found = blind.equalize(received, QAM)
    assert found.trusted
    assert blind.error_rate(found.symbols[20:-20], sent, QAM) == 0


def test_the_filter_decides_another_record_and_notices_a_changed_one(rng):
    found, (sent, other) = blind.equalize(link(rng, QAM)[1], QAM), link(rng, QAM, 3000)
    assert blind.error_rate(found.apply(other).symbols[20:-20], sent, QAM) == 0
    with pytest.warns(scantid.FitWarning, match="A lock needs"):
        assert not found.apply(other * np.exp(0.5j)).trusted


def test_a_wild_sample_spoils_only_its_neighbours(rng):
    sent, received = link(rng, PAM, 9000)
    received[4000] = 1e9
    assert blind.error_rate(blind.equalize(received, PAM).symbols, sent, PAM) < 0.001


def test_workers_do_not_matter_and_memory_is_that_of_the_result(rng):
    received = (1000 * link(rng, PAM, 3_000_000)[1]).astype(">i2")
    blind.equalize(received[:20_000], PAM)
    tracemalloc.start()
    found = blind.equalize(received, PAM, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * found.soft.nbytes + 8e6
    assert_array_equal(found.soft, blind.equalize(received, PAM, workers=3).soft)


@pytest.mark.parametrize(
    ("kind", "name", "words"),
    [
        ("noise", "eye", "A lock needs"),
        ("tone", "independence", "A tone"),
        ("two levels", "independence", "the wrong alphabet"),
        ("uneven", "levels", "levels' shares"),
        ("repeated", "independence", "too many symbols"),
        ("closed", "eye", "A lock needs"),
        ("drift", "drift", "channel drifts"),
        ("short", "length", "ten symbols a coefficient"),
    ],
)
def test_what_has_not_locked_is_not_trusted(rng, kind, name, words):
    time = np.arange(20_000)
    received = {
        "noise": rng.normal(size=20_000),
        "tone": np.cos(np.pi * time / 4 + np.pi / 8),
        "two levels": link(rng, blind.pam(2))[1],
        "uneven": link(rng, blind.Source(PAM.levels, [0.35, 0.15, 0.15, 0.35]))[1],
        "repeated": link(rng, PAM, 10_000)[1].repeat(2),
        "closed": link(rng, PAM, noise=0.3, response=[0.4, 0.8, 0.4])[1],
        "drift": link(rng, QAM)[1] * np.exp(4e-5j * time),
        "short": link(rng, PAM, 250)[1],
    }[kind]
    with pytest.warns(scantid.FitWarning, match=words) as caught:
        found = blind.equalize(received, QAM if kind == "drift" else PAM)
    assert not found.trusted and not found.checks[name].passed
    assert found.checks[name].message in str(caught.pop().message)
    assert f"failed: {name}" in found.summary() and not caught


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"source": blind.qam(512)}, "limit is 256"),
        ({"source": blind.ContinuousSource(stats.laplace())}, "finite"),
        ({"source": blind.Source([-1, 0, 1], [1 / 6, 2 / 3, 1 / 6])}, "Gaussian"),
        ({"source": QAM}, "real"),
        ({"taps": 5000}, "4,096"),
        ({"taps": 1000}, "too few"),
        ({"nonlinear_taps": 33}, "nonlinear_taps"),
        ({"received": np.ones(2000)}, "constant"),
        ({"received": np.r_[np.nan, np.arange(99_999) % 7]}, "row 0"),
        ({"received": np.arange(2000) * 1e200}, "Rescale"),
    ],
)
def test_bad_input_is_named(change, words):
    with pytest.raises((ValueError, TypeError), match=words):
        blind.equalize(**{"received": np.arange(2000.0), "source": PAM} | change)


def test_the_command_reads_and_writes_complex_symbols(rng, tmp_path, capsys):
    sent, received = link(rng, QAM, 5000)
    np.savetxt(
        tmp_path / "rx.csv", np.c_[received.real, received.imag], delimiter=",", header="I,Q"
    )
    assert (
        main(
            [
                "equalize",
                str(tmp_path / "rx.csv"),
                "--column=I,Q",
                "--source=qam16",
                "--json",
                f"--symbols={tmp_path}/x.csv",
            ]
        )
        == 0
    )
    written = np.loadtxt(tmp_path / "x.csv", delimiter=",")
    assert_array_equal(written, json.loads(capsys.readouterr().out)["symbols"])
    assert blind.error_rate(written @ [1, 1j], sent, QAM) < 0.002


@pytest.mark.parametrize("seed", range(5, 15))
def test_many_levels_do_not_stall_with_a_swollen_noise(seed):
    rng, source = np.random.default_rng(seed), blind.pam(16)
    sent, received = link(rng, source, 30_000, 0.05, np.insert(rng.normal(0, 0.15, 4), 2, 1))
    assert blind.error_rate(blind.equalize(received, source).symbols[20:-20], sent, source) < 1e-3


def test_a_strong_tone_beside_the_signal_is_notched_out(rng):
    sent, received = link(rng, QAM)
    found = blind.equalize(received + 4 * np.exp(0.7j * np.arange(len(sent))), QAM, taps=101)
    assert blind.error_rate(found.symbols[60:-60], sent, QAM) < 0.01


def test_a_tone_late_in_the_record_is_not_trusted(rng):
    received = np.append(link(rng, blind.pam(2), 30_000, response=[1])[1], np.tile([1, -1], 35_000))
    with pytest.warns(scantid.FitWarning, match="A tone"):
        assert not blind.equalize(received, blind.pam(2)).trusted


def test_a_rare_level_is_not_taken_for_wild_samples(rng):
    source = blind.Source([0, 1], [0.998, 0.002])
    sent, received = link(rng, source, noise=0.01, response=[1])
    assert_array_equal(blind.equalize(received, source).symbols, sent)


def test_qpsk_from_its_angles_is_square_qam(rng):
    source = blind.Source(np.exp(0.25j * np.pi * np.array([1, 3, 5, 7])))
    sent, received = link(rng, source, noise=0.05)
    assert blind.error_rate(blind.equalize(received, source).symbols[20:-20], sent, source) == 0


def pattern(lags, levels):
    bits = [1] * lags[-1]
    while len(bits) < 40_000:
        bits.append(bits[-lags[0]] ^ bits[-lags[1]])
    return np.take(levels, np.reshape(bits, (-1, 2)) @ [2, 1])


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
@pytest.mark.parametrize("taps", [41, 51, 61])
def test_a_filter_that_learns_a_short_pattern_wrongly_is_not_trusted(rng, taps):
    sent = pattern((6, 7), [-3, -1, 3, 1])
    received = rng.normal(np.convolve(sent, [0, 1, 0.34, 0.31, -0.13], "same"), 0.12)
    found = blind.equalize(received, PAM, taps=taps)
    assert not found.trusted or blind.error_rate(found.symbols, sent, PAM) < 0.003


@pytest.mark.parametrize(("lags", "taps"), [((5, 9), 101), ((28, 31), 31)])
@pytest.mark.parametrize("levels", [[-3, -1, 1, 3], [3, 1, -3, -1]], ids=["binary", "gray"])
def test_a_standard_test_pattern_is_decided_and_trusted(rng, lags, taps, levels):
    sent = pattern(lags, levels)
    received = rng.normal(np.convolve(sent, [0.2, 1, 0.35, -0.15], "same"), 0.08)
    found = blind.equalize(received, PAM, taps=taps)
    assert found.trusted
    assert blind.error_rate(found.symbols, sent, PAM) < 0.001


@pytest.mark.parametrize(
    "source",
    [
        blind.psk(3),
        blind.psk(8),
        blind.qam(32),
        blind.Source([1, 1j, -1 - 1j, 2 - 1j], [0.4, 0.2, 0.2, 0.2]),
    ],
)
def test_any_complex_alphabet(isa, rng, source, tmp_path):
    sent, received = link(rng, source, noise=0.04)
    found = blind.equalize(received * (3 - 2j) + 1j, source)
    assert found.trusted and blind.error_rate(found.symbols[20:-20], sent, source) == 0
    found.save(tmp_path / "fit.json")
    assert_array_equal(
        scantid.load(tmp_path / "fit.json").apply(received * (3 - 2j) + 1j).soft, found.soft
    )


@pytest.mark.parametrize(("source", "noise"), [(blind.psk(8), 0.14), (blind.qam(32), 0.36)])
def test_a_complex_alphabet_s_expected_error_rate(rng, source, noise):
    sent, received = link(rng, source, 60_000, noise, [1])
    found = blind.equalize(received, source)
    assert found.expected_error_rate == pytest.approx(
        blind.error_rate(found.symbols, sent, source), rel=0.3
    )


def test_complex_samples_of_a_real_source(rng):
    sent = rng.choice(PAM.levels, 20_000)
    received = np.convolve(sent, [0.7j, 1, 0.9 - 0.2j], "same")
    found = blind.equalize(received + rng.normal(0, 0.1, (20_000, 2)) @ [1, 1j], PAM)
    assert found.trusted and found.symbols.dtype == float
    assert blind.error_rate(found.symbols[20:-20], sent, PAM) == 0
    with pytest.raises(TypeError, match="I and Q"):
        found.apply(received.real)


@pytest.mark.parametrize(("n", "ppm"), [(1_000_000, 20), (40_000, 30), (20_000, 5000)])
def test_a_clock_that_slips_is_not_trusted(rng, n, ppm):
    received = links.record(rng, rng.choice([-1.0, 1], n), 2, 25, roll_off=0.4, ppm=ppm)
    with pytest.warns(scantid.FitWarning, match="use receive"):
        found = blind.equalize(received, blind.pam(2), samples_per_symbol=2)
    assert found.expected_error_rate == 0.5


@pytest.mark.parametrize("kind", ["ring", "finer", "clipped hiss"])
def test_a_half_open_eye_must_beat_its_rivals(rng, kind):
    qpsk = blind.qam(4)
    received, source = {
        "ring": (np.exp(2j * np.pi * rng.random(4000)) + rng.normal(0, 0.02, 4000), qpsk),
        "finer": (link(rng, blind.psk(8), noise=0.03)[1], qpsk),
        "clipped hiss": (
            rng.normal(size=10_000).clip(-0.6, 0.6) + rng.normal(0, 0.05, 10_000),
            blind.pam(2),
        ),
    }[kind]
    with pytest.warns(scantid.FitWarning):
        found = blind.equalize(received, source)
    assert found.checks["eye"].passed and not found.checks["shape"].passed


@pytest.mark.parametrize("ones", [0.03, 0.15, 0.2113, 0.4])
def test_a_skewed_source(rng, ones):
    source = blind.Source([0, 1], [1 - ones, ones])
    sent, received = link(rng, source, noise=0.03, response=[0, 1, 0.25])
    found = blind.equalize(received, source)
    assert found.trusted and blind.error_rate(found.symbols, sent, source) == 0


@pytest.mark.parametrize("lags", [(1, 7), (4, 9), (2, 11), (3, 31)])
@pytest.mark.parametrize("precoded", [False, True])
def test_any_polynomial_and_precoding_are_trusted(rng, lags, precoded):
    codes = pattern(lags, np.arange(4))
    for k in range(1, len(codes) * precoded):
        codes[k] = (codes[k] - codes[k - 1]) % 4
    sent = PAM.levels[codes]
    found = blind.equalize(rng.normal(np.convolve(sent, [0.1, 1, 0.2], "same"), 0.08), PAM)
    assert found.trusted and blind.error_rate(found.symbols, sent, PAM) == 0


def test_line_coded_data_in_a_wide_eye_is_trusted(rng):
    words = [list(each) for each in itertools.product([-1.0, 1], repeat=6) if not sum(each)]
    idle = [-1.0, -1, 1, 1, 1, 1, 1, -1, 1, -1, 1, -1, -1, 1, -1, -1, -1, 1, -1, 1]
    sent = np.append(np.tile(idle, 400), rng.choice(words, 2000))
    found = blind.equalize(rng.normal(np.convolve(sent, [0.1, 1, 0.3], "same"), 0.05), blind.pam(2))
    assert found.trusted and blind.error_rate(found.symbols, sent, blind.pam(2)) == 0


def test_soft_values_stay_near_the_alphabet_at_a_record_s_ends(rng):
    received = links.record(rng, rng.choice(PAM.levels, 5000), 8, 200)
    assert np.abs(blind.equalize(received, PAM, taps=63, samples_per_symbol=8).soft).max() < 5.01


@pytest.mark.parametrize("source", [PAM, QAM, blind.psk(8), blind.qam(32)])
@pytest.mark.parametrize("delay", [0, 9000, -150_000])
def test_error_rate_finds_any_delay_and_symmetry(rng, source, delay):
    sent = rng.choice(source.levels, 200_000)
    decided = -sent[max(-delay, 0) :][:40_000].conj() * (1j if source is not PAM else 1)
    decided[::100] *= -1
    assert blind.error_rate(decided, sent[max(delay, 0) :], source) == pytest.approx(0.01, abs=1e-4)


def test_cross_qam_and_psk():
    assert [len(blind.qam(order).levels) for order in (32, 128, 512)] == [32, 128, 512]
    assert np.abs(blind.qam(32).levels).max() == pytest.approx(abs(5 + 3j))
    assert_allclose(blind.psk(8).levels ** 8, 1)
    with pytest.raises(ValueError, match="cross"):
        blind.qam(8)


@pytest.mark.parametrize("order", [2, 4, 8])
def test_a_brief_slip_of_the_phase_is_not_trusted(rng, order):
    source = blind.psk(order)
    slip = np.exp(2j * np.pi / order * ((np.arange(20_000) - 7000) / 250).clip(0, 1))
    with pytest.warns(scantid.FitWarning, match="Near symbol 7,[01].. it is shut"):
        blind.equalize(
            rng.choice(source.levels, 20_000) * slip + rng.normal(0, 0.05, (20_000, 2)) @ [1, 1j],
            source,
        )


def test_error_rate_is_not_misled_by_the_middle_of_a_record(rng):
    sent = rng.choice(PAM.levels, 200_000)
    decided = sent[5:].copy()
    decided[80_000:120_000] = rng.choice(PAM.levels, 40_000)
    assert blind.error_rate(decided, sent, PAM) == pytest.approx(0.15, abs=0.003)


@pytest.mark.parametrize(
    ("levels", "words"), [([1j, -1j], "on a line"), ([1, 1 + 1e-4j, -1, 1j], "coincide")]
)
def test_degenerate_alphabets_are_refused_by_name(levels, words):
    with pytest.raises(ValueError, match=words):
        blind.equalize(np.arange(2000) * (1 + 1j), blind.Source(levels))


def test_points_that_are_real_but_for_rounding_are_real():
    assert blind.Source(np.exp(1j * np.pi * np.arange(2))).levels.dtype == float
