import blind_reference as reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scantid
from scantid import blind
from scantid._engine.team import Team
from scantid.blind._trellis.passes import TrellisPass

PAM = blind.pam(4)


def linear(windows):
    return np.asarray(windows) @ [1, 0.4, -0.2]


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
@settings(max_examples=12)
@given(
    st.sampled_from([(2, 1), (5, 1), (2, 2), (2, 5), (3, 3), (4, 2), (7, 2)]),
    st.sampled_from([1, 2, 15, 17, 100, 333]),
    st.integers(0, 99),
)
def test_the_recursions_match_a_dense_hidden_markov_model(isa, shape, n, seed):
    (levels, taps), rng = shape, np.random.default_rng(seed)
    source = blind.Source(rng.normal(size=levels), rng.dirichlet([5] * levels))
    weights = np.append(1, rng.uniform(-0.5, 0.5, taps - 1))

    def channel(windows):
        return np.tanh(windows @ weights / 3)

    _, received, noise = reference.transmit(rng, source, channel, taps, n + 50, 12)
    problem, symbols = (
        (received[:n], source, channel, taps, noise),
        reference.windows(source, taps)[0],
    )
    posterior, loglik = reference.forward_backward(*problem)
    by_level = posterior.reshape(n, levels, -1).sum(axis=2)

    found = blind.detect(*problem[:3], taps=taps, noise_scale=noise)
    assert_allclose(found.soft, by_level @ source.levels, atol=3e-3)
    assert_allclose(
        by_level[range(n), source.levels.searchsorted(found.symbols)], by_level.max(1), atol=2e-3
    )
    assert_allclose(found.expected_error_rate, 1 - by_level.max(1).mean(), atol=5e-4)
    found = blind.detect(*problem[:3], taps=taps, noise_scale=noise, method="viterbi")
    assert_array_equal(found.symbols, symbols[reference.viterbi(*problem), 0])

    seen = TrellisPass(received[:n], source, taps, Team()).expect(
        channel(symbols)[None], np.array([noise])
    )
    misses = received[:n, None] - channel(symbols)
    assert_allclose(seen.loglik[0], loglik, atol=2e-4 * n)
    assert_allclose(seen.weights[0], posterior.sum(0), atol=3e-3 * np.sqrt(n))
    assert_allclose(seen.residuals[0], (posterior * misses).sum(0), atol=3e-3 * noise * np.sqrt(n))
    assert_allclose(seen.squares[0], (posterior * misses**2).sum(), rtol=2e-3)


@pytest.mark.parametrize("method", ["map", "viterbi", "inverse"])
def test_a_clean_signal_is_decided_exactly_on_any_workers(isa, rng, method):
    sent, received, noise = reference.transmit(rng, PAM, linear, 3, 100_003, 45)
    one, three = (
        blind.detect(
            received.astype(">f4"),
            PAM,
            linear,
            taps=3,
            noise_scale=noise,
            method=method,
            workers=workers,
        )
        for workers in (1, 3)
    )
    assert_array_equal(one.symbols[20:], sent[20:])
    assert_array_equal(one.soft, three.soft)
    assert one.trusted


@pytest.mark.parametrize("method", ["map", "viterbi"])
@pytest.mark.parametrize("wild", [7.5, -1e6, 1e300])
def test_a_wild_sample_spoils_only_its_neighbours(isa, rng, method, wild):
    sent, received, noise = reference.transmit(rng, PAM, linear, 3, 5000, 35)
    received[1000] = wild
    wrong = (
        blind.detect(received, PAM, linear, taps=3, noise_scale=noise, method=method).symbols
        != sent
    )
    assert not wrong[5:990].any() and not wrong[1012:].any()


def test_a_noise_scale_far_too_small_still_decides_and_is_reported(isa, rng):
    sent, received, _ = reference.transmit(rng, PAM, linear, 3, 5000, 30)
    with pytest.warns(scantid.FitWarning, match="noise scale"):
        found = blind.detect(received, PAM, linear, taps=3, noise_scale=1e-12)
    assert np.isfinite(found.soft).all()
    assert np.mean(found.symbols != sent) < 0.5


def test_the_wrong_channel_is_not_trusted(rng):
    _, received, noise = reference.transmit(rng, PAM, linear, 3, 5000, 25)
    with pytest.warns(scantid.FitWarning, match="from every output"):
        assert not blind.detect(
            received, PAM, lambda w: w @ [1, -0.4, 0.2], taps=3, noise_scale=noise
        ).trusted


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"received": np.r_[np.ones(77), np.nan]}, "row 77"),
        ({"received": []}, "empty"),
        ({"taps": 9}, "equalize"),
        ({"noise_scale": 0}, "noise_scale"),
        ({"method": "best"}, "viterbi"),
        ({"channel": lambda windows: windows[:5, 0]}, "64"),
        ({"source": blind.qam(4)}, "equalize"),
    ],
)
def test_bad_input_is_named(change, words):
    arguments = {
        "received": np.ones(9),
        "source": PAM,
        "channel": linear,
        "taps": 3,
        "noise_scale": 1,
    }
    with pytest.raises(ValueError, match=words):
        blind.detect(**arguments | change)


def test_error_rate_sees_through_delay_mirror_and_swapped_rails(rng):
    sent = rng.choice(blind.qam(16).levels, 4000)
    decided = np.roll(sent.imag, 300) - 1j * np.roll(sent.real, -2)
    assert blind.error_rate(decided[:-2], sent, blind.qam(16)) == 0
    decided = -sent.real[100:]
    decided[::10] *= -1
    assert blind.error_rate(decided, sent.real, PAM) == 0.1
    lopsided = blind.Source([0, 1, 5])
    sent = rng.choice(lopsided.levels, 4000)
    assert blind.error_rate(np.select([sent == 0, sent == 1], [5, 1]), sent, lopsided) > 0.5
    with pytest.raises(ValueError, match="not a level"):
        blind.error_rate(sent / 3, sent, lopsided)


def test_an_offset_is_not_blamed_on_anything_else(rng):
    _, received, noise = reference.transmit(rng, PAM, linear, 3, 5000, 25)
    with pytest.warns(scantid.FitWarning, match="gain and offset"):
        found = blind.detect(received + 1000, PAM, linear, taps=3, noise_scale=noise)
    assert list(found.checks) == ["wild"]
