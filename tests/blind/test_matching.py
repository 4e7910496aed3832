import itertools

import blind_reference as reference
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import scantid
from scantid import blind, cumulants
from scantid._engine.team import Team
from scantid.blind._model.forms import Units
from scantid.blind._model.windows import Inputs
from scantid.blind._moments import experts as _experts
from scantid.blind._moments.statistics import Measured, Points, modelled

SOURCE = blind.Source([0, 1, 3], [0.5, 0.3, 0.2])
MODELS = [
    blind.Linear(3),
    blind.Wiener(3),
    blind.Hammerstein(3),
    blind.Sandwich(2, 2),
    blind.Network(3, 2),
]


def some_parameters(form, rng):
    filters = rng.normal(size=(1, form.inputs.taps))
    start = form.start(filters, np.tanh(form.inputs.standardised(filters)))
    return start + 0.1 * rng.normal(size=start.shape)


def slopes_of(function, parameters):
    steps = 1e-6 * np.eye(parameters.shape[1])
    return (function(parameters + steps)[0] - function(parameters - steps)[0]) / 2e-6


@pytest.mark.parametrize("kind", ["_form", "_matching_form"])
@pytest.mark.parametrize("model", MODELS)
def test_a_form_agrees_with_its_channel_and_its_differences(rng, model, kind):
    form = getattr(model, kind)(Inputs.every(SOURCE, 3))
    parameters = some_parameters(form, rng)
    outputs, jacobian = form.evaluate(parameters)
    assert_allclose(
        form.channel(parameters[0], 5, 2)(reference.windows(SOURCE, 3)[0]), 5 + 2 * outputs[0]
    )
    assert_allclose(jacobian[0], slopes_of(form.evaluate, parameters), atol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_a_models_cumulants_are_those_of_all_its_sequences(rng, model):
    form, points = model._matching_form(Inputs.every(SOURCE, 3)), Points(3)
    parameters = some_parameters(form, rng)
    channel, (values, jacobian) = (
        form.channel(parameters[0], 0, 1),
        modelled(form, parameters, points),
    )
    times = [[0], *itertools.chain(*points.times)]
    assert_allclose(
        values[0], [reference.true_cumulant(SOURCE, channel, 3, each) for each in times], atol=1e-11
    )
    assert_allclose(
        jacobian[0], slopes_of(lambda p: modelled(form, p, points), parameters), atol=1e-6
    )


def test_a_long_draw_gives_nearly_the_true_cumulants(rng):
    exact, drawn = (
        Units(inputs, 2) for inputs in (Inputs.every(SOURCE, 3), Inputs.draw(SOURCE, 3, 200_000))
    )
    parameters = some_parameters(exact, rng)
    for ours, theirs in zip(
        *(modelled(form, parameters, Points(2)) for form in (drawn, exact)), strict=True
    ):
        assert_allclose(ours, theirs, atol=0.02 * np.abs(theirs).max())


@pytest.fixture
def tiny(rng):
    """Two units, two taps and three tangents, with the paper's quantities spelled out."""
    source, pieces = blind.Source([-1, 1]), 3
    received = np.tanh(np.convolve(rng.choice([-1.0, 1], 4000), [1, 0.4]))
    form = Units(Inputs.every(source, 2), 2)
    start = np.array([2.5, 0.7, 0.3, -1.1, 1.9, -0.2, 1.3, 0.8, 0.0])
    inner, outer = start[:6].reshape(2, 3), start[6:8]
    drive = reference.windows(source, 2)[0] @ inner[:, :2].T - inner[:, 2]
    cells = np.abs(drive[..., None] - [-4, 0, 4]).argmin(axis=2)
    slopes = expit([-4, 0, 4]) * expit([4, 0, -4])
    target = cumulants.estimate(received / received.std(), 4, 1).values
    return (
        _experts.Tangents(form, Measured.of(received, 1, Team()), pieces),
        start,
        inner[:, :2],
        outer,
        cells,
        slopes,
        target,
    )


def fir(taps):
    return cumulants.of_fir(taps, 4, 1, input_cumulant=-2).values


def test_the_mixture_over_reached_experts_is_that_over_all_of_them(tiny):
    tangents, start, inner, outer, cells, slopes, target = tiny
    sharpness, density = 0.5 / np.mean(target**2), 0
    for choice in itertools.product(range(3), repeat=2):
        expert = fir((outer * slopes[list(choice)]) @ inner)  # eqs. 7 and 9
        prior = (cells == choice).all(axis=1).mean()
        density += (
            prior * np.sqrt(sharpness / np.pi) * np.exp(-sharpness * (target - expert) ** 2)
        )  # eq. 8
    history = tangents.mixture(start, 10)[1]
    assert_allclose(history[0], -np.log(density).sum())
    assert history[-1] < history[0]


def test_the_hierarchy_starts_from_the_papers_sum_of_unit_cumulants(tiny):
    tangents, start, inner, outer, cells, slopes, target = tiny
    units = [np.mean(slopes[cells[:, i]] ** 4) * fir(inner[i]) for i in range(2)]  # eqs. 11 and 15
    history = tangents.hierarchy(start, 10)[1]
    assert_allclose(history[0], np.linalg.norm(target - outer**4 @ units) / np.linalg.norm(target))
    assert history[-1] < 0.5 * history[0]


def test_hidden_cumulants_follow_equation_18(rng):
    units, powers, target, variances = (
        rng.normal(size=(3, 5)),
        rng.random(3),
        rng.normal(size=5),
        rng.random(3),
    )
    gain = np.linalg.solve(np.diag(1 / variances) + 7 * np.outer(powers, powers), 7 * powers)
    expected = units + np.outer(gain, target - powers @ units)
    assert_allclose(_experts.hidden_cumulants(units, powers, target, 7, variances), expected)


def test_a_skewed_source_gives_a_non_minimum_phase_filter_with_its_gain(rng):
    weights = np.array([0.4, -1, 0.6])
    received = (
        3 + np.convolve(rng.gamma(2, size=200_000), weights, "valid") + rng.normal(0, 0.3, 199_998)
    )
    fit = blind.match_cumulants(received, blind.ContinuousSource(stats.gamma(2)), blind.Linear(3))
    assert_allclose([*fit.channel.weights, fit.channel.offset], [*weights, 3], atol=0.05)
    assert fit.trusted and fit.loglik is None


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
@pytest.mark.parametrize("method", ["exact", "me", "hme", "backprop"])
def test_each_completed_method_recovers_the_symbols(rng, method):
    source = blind.pam(4)
    sent, received, _ = reference.transmit(
        rng, source, lambda w: np.tanh(w @ [0.3, 0.1]), 2, 30_000, 30
    )
    fit = blind.match_cumulants(received, source, blind.Network(2, 4), method=method)
    assert blind.error_rate(fit.equalize(received).symbols, sent, source) < 0.02
    true = [reference.true_cumulant(source, fit.channel, 2, times) for times in Points(1).times[2]]
    measured = cumulants.estimate(received, 4, 1).values
    assert_allclose(fit.cumulant_misfit, np.linalg.norm(true - measured) / np.linalg.norm(measured))


def test_what_cumulants_cannot_identify_is_refused(rng):
    x = rng.normal(size=2000)
    with pytest.raises(scantid.NotIdentifiableError, match="Gaussian"):
        blind.match_cumulants(x, blind.ContinuousSource(stats.norm(1, 2)), blind.Linear(2))
    with pytest.raises(ValueError, match="Network"):
        blind.match_cumulants(x, SOURCE, blind.Wiener(2), method="me")
    with pytest.warns(scantid.FitWarning):
        assert not blind.match_cumulants(x, blind.pam(2), blind.Linear(2)).trusted


def test_a_continuous_source_gets_a_monotonic_curve_and_enough_taps(rng):
    source = blind.ContinuousSource(stats.uniform(-1, 2))
    received = np.convolve(rng.uniform(-1, 1, 100_000), [1, 0.5, -0.3], "valid")
    curve = blind.match_cumulants(received, source, blind.Hammerstein(3)).channel.curve(
        np.linspace(-1, 1, 50)
    )
    assert abs(np.corrcoef(curve, range(50))[0, 1]) > 0.99
    with pytest.warns(scantid.FitWarning, match="more taps"):
        blind.match_cumulants(received, source, blind.Linear(2))
