"""The receiver's kernels and the slicer against slow, obvious references."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from scantid import blind
from scantid._kernels import sync
from scantid._kernels.equalizer import shortest_recurrence
from scantid.blind._equalizer.rails import Rails
from scantid.blind._sync import carrier, passes, smoothing, tones

SEEDS = st.integers(0, 2**32)


def normal(rng, n, is_complex=True):
    values = rng.normal(size=(n, 2)) @ [1, 1j]
    return values.astype(np.complex64) if is_complex else values.real.astype(np.float32)


@given(seed=SEEDS, step=st.floats(0.98, 90), kind=st.sampled_from(["iq", "carrier", "baseband"]))
def test_resampling_keeps_the_band_and_stops_the_rest(isa, seed, step, kind):
    rng, n = np.random.default_rng(seed), int(1700 * step)
    centre, near = 0.25 * (kind != "baseband"), rng.uniform(-0.3, 0.3) / step
    if kind == "carrier":
        step, near, n = step + 4, near * step / (step + 4), n + 6800
    signal = np.exp(2j * np.pi * (centre + near) * np.arange(n))
    signal += (step > 4) * np.exp(2j * np.pi * (centre + 0.7 / step) * np.arange(n))
    signal, start = signal if kind == "iq" else signal.real, 20.3 * step
    level = passes.Level(5.0, 0.5, 100)
    found = passes.to_baseband(signal + 5, start, step, 1600, centre or None, level)
    expected = np.exp(2j * np.pi * near * (start + step * np.arange(1600)))
    assert_allclose(
        found, {"iq": 2 * expected, "carrier": expected}.get(kind, 2 * expected.real), atol=0.02
    )


def test_samples_at_uneven_times_and_beyond_the_ends(isa, rng):
    knots = np.cumsum(rng.uniform(60, 68, 12)) - 130
    times = np.interp(np.arange(11 * 64), 64 * np.arange(12), knots)
    found = passes.at_times(np.exp(1.1j * np.arange(500)).astype(np.complex64), knots, len(times))
    inside = abs(times - 250) < 240
    assert_allclose(found[inside], np.exp(1.1j * times[inside]), atol=0.01)
    assert not found[abs(times - 250) > 260].any()


@given(
    seed=SEEDS,
    taps=st.sampled_from([1, 5, 17, 31]),
    n=st.integers(16, 300),
    is_complex=st.booleans(),
)
def test_the_banded_product_is_a_filter(seed, taps, n, is_complex):
    rng = np.random.default_rng(seed)
    samples, weights = normal(rng, 2 * n, is_complex), normal(rng, taps, is_complex)
    expected = np.convolve(samples, weights[::-1], "same")[::2]
    assert_allclose(passes.filtered(samples, weights), expected, atol=1e-4)


@given(seed=SEEDS, each=st.sampled_from([8, 16]))
def test_corrected_takes_off_a_phase_and_a_gain(seed, each):
    rng = np.random.default_rng(seed)
    values, phases, gains = normal(rng, 9 * each), 1e5 + rng.normal(size=10), rng.uniform(1, 2, 9)
    turns = np.interp(np.arange(9 * each) / each, np.arange(10), phases)
    expected = values * np.exp(-2j * np.pi * turns) / gains.repeat(each)
    assert_allclose(passes.corrected(values, phases, gains), expected, atol=1e-4)


@given(seed=SEEDS, states=st.sampled_from([16, 32, 128]), turns=st.integers(1, 8))
def test_polar_coordinates_and_each_phase_s_score(isa, seed, states, turns):
    rng, rings, angles = (
        np.random.default_rng(seed),
        np.empty(40, np.int32),
        np.empty(40, np.float32),
    )
    values = normal(rng, 40)
    sync.polar(passes.parts_of(values), 3.0, 6, carrier._arcs(), rings, angles)
    assert_array_equal(rings, np.minimum(3 * np.abs(values), 6).astype(int))
    assert_allclose(angles, np.angle(values) / (2 * np.pi), atol=1e-4)

    table, knots = rng.normal(size=(7, states)).astype(np.float32), rng.normal(size=6)
    found = np.empty((5, states), np.float32)
    sync.phase_scores(rings, angles, knots, np.tile(table, 2), states * turns, found)
    lags = np.rint((np.interp(np.arange(40) / 8, np.arange(6), knots) - angles) * states * turns)
    each = table[rings[:, None], (lags.astype(int)[:, None] + np.arange(states)) % states]
    assert_allclose(found, each.reshape(5, 8, -1).sum(1), atol=1e-4)


@given(seed=SEEDS, reach=st.integers(1, 7))
def test_paths_round_a_ring_against_every_path(isa, seed, reach):
    rng = np.random.default_rng(seed)
    scores = rng.normal(0, 3, (3, 16)).astype(np.float32)
    costs = np.append(0, rng.uniform(0, 3, reach)).astype(np.float32)
    paths = np.array(list(itertools.product(range(16), repeat=3)))
    moves = np.abs((np.diff(paths) + 8) % 16 - 8)
    totals = scores[range(3), paths].sum(1) - np.pad(costs, (0, 8), constant_values=np.inf)[
        moves
    ].sum(1)
    forward, margins = scores.copy(), np.empty(3)
    path = tones.best_path(forward, costs)
    assert_array_equal(path % 16, paths[totals.argmax()])
    assert np.abs(np.diff(path)).max() <= reach

    sync.slip_margins(forward, scores[::-1].copy(), scores, costs, path, margins)
    is_far = np.isin((paths - path) % 16, [6, 8, 10])
    assert_allclose(margins, [totals.max() - totals[far].max() for far in is_far.T], atol=1e-4)
    chances = np.exp(-costs.astype(float))
    found = sync.ring_likelihood(np.exp(scores.astype(float)), chances)
    assert found == pytest.approx(
        logsumexp(totals) + np.log((2 * chances.sum() - 1) / 16), abs=1e-4
    )


@pytest.mark.parametrize(
    "source",
    [blind.pam(4), blind.qam(16), blind.psk(8), blind.Source([1, 2j, -3], [0.2, 0.3, 0.5])],
)
@given(seed=SEEDS, n=st.sampled_from([1, 255, 700]))
def test_the_slicer_weighs_every_point(isa, source, seed, n):
    rails, outputs = Rails.of(source), normal(np.random.default_rng(seed), n)
    points = (source.levels - source.probabilities @ source.levels) / rails.scale
    logs = (
        np.log(source.probabilities / (0.2 * np.pi)) - np.abs(outputs[:, None] - points) ** 2 / 0.2
    )
    means, heights = rails.weigh(outputs, 0.1)
    assert_allclose(means, softmax(logs, axis=1) @ points, atol=1e-5)
    assert_allclose(heights, logsumexp(logs, axis=1), atol=1e-4, rtol=1e-5)


@given(seed=SEEDS, lags=st.sampled_from([(1, 7), (6, 7), (1, 2, 12, 13), (3, 31)]))
def test_a_recurrence_is_found_from_its_bits(seed, lags):
    rng = np.random.default_rng(seed)
    bits = [1, *rng.integers(0, 2, lags[-1] - 1)]
    while len(bits) < 96:
        bits.append(sum(bits[-lag] for lag in lags) % 2)
    assert shortest_recurrence(np.array(bits, np.uint8)) == sum(1 << lag for lag in (0, *lags))
    assert shortest_recurrence(rng.integers(0, 2, 200, np.uint8)) == 0


@pytest.mark.parametrize(("step", "most"), [(0, 0.08), (0.03, 0.16), (0.3, 0.45)])
def test_the_smoother_is_nearly_wiener_s_at_any_roughness(rng, step, most):
    course = rng.normal(0, step, 3001).cumsum() + 1e-5 * np.arange(3001) ** 2
    assert np.std(smoothing.smooth(course + rng.normal(size=3001)) - course) < most
