import json

import blind_reference as reference
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scantid
from scantid import blind
from scantid.cli import main

PAM = blind.pam(4)
CASES = {
    "linear": (blind.pam(2), blind.Linear(6), lambda w: 2 + w @ [0.3, -0.5, 1, 0.6, 0, -0.3]),
    "wiener": (PAM, blind.Wiener(3), lambda w: np.sin(w @ [0.2, 0.3, -0.1] + 0.3)),
    "hammerstein": (PAM, blind.Hammerstein(3), lambda w: np.tanh(0.4 * w + 0.3) @ [0.7, -1, 0.5]),
    "sandwich": (
        PAM,
        blind.Sandwich(2, 2),
        lambda w: np.tanh(0.3 * w[:, :2] + 0.1 * w[:, 1:]) @ [1, -0.5],
    ),
    "network": (
        PAM,
        blind.Network(3, 4),
        lambda w: np.tanh(w @ [0.3, 0.1, 0]) + np.tanh(w @ [0.1, -0.1, 0.1] + 1),
    ),
    "unequal": (
        blind.Source([0, 1, 4], [0.6, 0.3, 0.1]),
        blind.Wiener(3),
        lambda w: np.sqrt(1 + w @ [0.5, 1, 0.3]),
    ),
    "eight levels": (blind.pam(8), blind.Wiener(2), lambda w: np.tanh(w @ [0.1, 0.04])),
    "one tap": (PAM, blind.Wiener(1), lambda w: np.exp(0.2 * w[:, 0])),
}


@pytest.mark.parametrize("case", CASES)
def test_blind_is_as_good_as_knowing_the_channel(rng, case):
    source, model, channel = CASES[case]
    sent, received, noise = reference.transmit(rng, source, channel, model.taps, 8000, 22)
    told = blind.detect(received, source, channel, taps=model.taps, noise_scale=noise)
    fit = blind.identify(received, source, model)
    assert fit.trusted
    assert_allclose(fit.noise_scale, noise, rtol=0.06)
    floor = blind.error_rate(told.symbols, sent, source)
    assert blind.error_rate(fit.equalize(received).symbols, sent, source) <= 1.25 * floor + 0.002


def test_the_log_likelihood_is_the_fitted_channels_and_workers_do_not_matter(rng):
    source, model, channel = CASES["eight levels"]
    received = 1e-7 * reference.transmit(rng, source, channel, 2, 1500, 25)[1] + 3
    fit = blind.identify(received, source, model, workers=1)
    assert_allclose(
        fit.loglik,
        reference.forward_backward(received, source, fit.channel, 2, fit.noise_scale)[1],
        atol=0.3,
    )
    assert_array_equal(
        fit.channel.weights, blind.identify(received, source, model, workers=3).channel.weights
    )


def test_wild_samples_do_not_derail_the_search(rng):
    source, model, channel = CASES["wiener"]
    _, received, noise = reference.transmit(rng, source, channel, 3, 8000, 25)
    received[[100, 4000]] = 1e6, -50
    assert_allclose(blind.identify(received, source, model).noise_scale, noise, rtol=0.06)


def test_a_hammerstein_curve_is_monotonic(rng):
    source, model, channel = CASES["hammerstein"]
    for seed in range(4):
        fit = blind.identify(
            reference.transmit(rng, source, channel, 3, 3000, 25)[1], source, model, rng=seed
        )
        assert abs(np.sign(np.diff(fit.channel.curve(source.levels))).sum()) == 3


def test_a_shorter_fit_is_a_start_for_a_richer_model(rng):
    source, model, channel = CASES["wiener"]
    received = reference.transmit(rng, source, channel, 3, 8000, 25)[1]
    start = blind.identify(received, source, model)
    assert (
        blind.identify(received, source, blind.Network(4, 6), start=start).loglik
        > start.loglik - 10
    )


def test_too_few_taps_are_not_trusted(rng):
    received = reference.transmit(rng, PAM, lambda w: w @ [1, 0.2, 0, 0, 0.5], 5, 5000, 30)[1]
    with pytest.warns(scantid.FitWarning, match="Try more taps"):
        fit = blind.identify(received, PAM, blind.Linear(2))
    with pytest.warns(scantid.FitWarning, match="The fit was not trusted"):
        assert not fit.trusted and not fit.equalize(received).trusted


@pytest.mark.parametrize(
    ("received", "taps", "words"),
    [
        (np.ones(999), 2, "constant"),
        (np.arange(50), 2, "too few"),
        (np.r_[np.arange(400), np.inf], 2, "row 400"),
        (np.arange(999), 9, "65,536"),
    ],
)
def test_bad_input_is_named(received, taps, words):
    with pytest.raises(ValueError, match=words):
        blind.identify(received, PAM, blind.Wiener(taps))


def test_the_command_writes_the_symbols(rng, tmp_path, capsys):
    sent, received, _ = reference.transmit(rng, PAM, CASES["hammerstein"][2], 3, 4000, 30)
    np.save(tmp_path / "rx.npy", received)
    options = ["--source", "-3,-1,1,3", "--model", "hammerstein", "--taps", "3", "--json"]
    assert (
        main(["identify", str(tmp_path / "rx.npy"), *options, "--symbols", str(tmp_path / "x.txt")])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["trusted"]
    assert blind.error_rate(np.loadtxt(tmp_path / "x.txt"), sent, PAM) < 0.002


def test_the_demo_ends_at_the_known_channels_error_rate(capsys):
    assert main(["demo", "identify"]) == 0
    rates = [float(word[:-1]) for word in capsys.readouterr().out.split() if word.endswith("%")]
    assert rates[-1] < 1.25 * rates[0] < rates[1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "model", [blind.Wiener(1), blind.Wiener(2), blind.Hammerstein(2), blind.Network(2, 4)]
)
def test_a_lopsided_alphabet_is_not_relabelled(seed, model):
    source, rng = blind.Source([0, 1, 5]), np.random.default_rng(seed)
    sent, received, _ = reference.transmit(
        rng, source, lambda w: w @ [1, -0.25][: model.taps], model.taps, 4000, 30
    )
    assert (
        blind.error_rate(
            blind.identify(received, source, model).equalize(received).symbols, sent, source
        )
        < 0.002
    )


def test_a_stretch_from_another_channel_is_noticed(rng):
    received = reference.transmit(rng, PAM, lambda w: w @ [1, 0.5, -0.3], 3, 10_000, 26)[1]
    rng.shuffle(received[-1000:])
    with pytest.warns(scantid.FitWarning, match="worst stretch|from every output"):
        assert not blind.identify(received, PAM, blind.Linear(3)).trusted


def test_a_start_from_rest_does_not_inflate_a_small_noise(rng):
    received = np.convolve(rng.choice([-1, 1], 4000), [1, 0.5, -0.3])[:4000] + rng.normal(
        0, 0.005, 4000
    )
    fit = blind.identify(received, blind.pam(2), blind.Linear(3))
    assert_allclose(fit.noise_scale, 0.005, rtol=0.05)
    assert fit.equalize(received).trusted


@pytest.mark.parametrize("sign", [1, -1])
def test_noiseless_on_off_keying_is_found(rng, sign):
    source = blind.Source([0, 1], [0.9, 0.1])
    received = sign * rng.choice(source.levels, 5000, p=source.probabilities)
    assert_allclose(
        blind.identify(received, source, blind.Linear(1)).channel.weights, [sign], atol=1e-3
    )


def test_an_output_never_replaces_the_input(tmp_path, capsys):
    path = tmp_path / "rx.txt"
    path.write_text("1\n2\n")
    assert main(["identify", str(path), "--source=pam4", "--taps=2", "--symbols", str(path)]) == 2
    assert "would replace" in capsys.readouterr().err
    assert path.read_text() == "1\n2\n"


@pytest.mark.parametrize(("true", "stated"), [(4, 2), (8, 4), (4, 3)])
def test_too_few_levels_are_not_trusted(rng, true, stated):
    _, received, _ = reference.transmit(rng, blind.pam(true), lambda w: w @ [1, 0.3], 2, 10_000, 25)
    with pytest.warns(scantid.FitWarning, match="more levels"):
        assert not blind.identify(received, blind.pam(stated), blind.Linear(2)).trusted


@pytest.mark.parametrize("decibels", [10, 13, 16])
def test_strong_gaussian_noise_is_not_taken_for_more_levels(rng, decibels):
    _, received, _ = reference.transmit(rng, PAM, lambda w: w @ [1, 0.3], 2, 10_000, decibels)
    assert blind.identify(received, PAM, blind.Linear(2)).trusted
