import itertools

import blind_reference as reference
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import scantid
from scantid import blind, cumulants
from scantid.blind._model.forms import Units
from scantid.blind._model.windows import SymbolWindows
from scantid.blind._moments.statistics import Points, modelled

SOURCE = blind.Source([0, 1, 3], [0.5, 0.3, 0.2])
MODELS = [
    blind.Linear(3),
    blind.Wiener(3),
    blind.Hammerstein(3),
    blind.Sandwich(2, 2),
    blind.Network(3, 2),
]


def some_parameters(form, rng):
    filters = rng.normal(size=(1, form.windows.taps))
    start = form.start(filters, np.tanh(form.windows.standardised(filters)))
    return start + 0.1 * rng.normal(size=start.shape)


def slopes_of(function, parameters):
    steps = 1e-6 * np.eye(parameters.shape[1])
    return (function(parameters + steps)[0] - function(parameters - steps)[0]) / 2e-6


@pytest.mark.parametrize("kind", ["_form", "_matching_form"])
@pytest.mark.parametrize("model", MODELS)
def test_a_form_agrees_with_its_channel_and_its_differences(rng, model, kind):
    form = getattr(model, kind)(SymbolWindows.every(SOURCE, 3))
    parameters = some_parameters(form, rng)
    outputs, jacobian = form.evaluate(parameters)
    assert_allclose(
        form.channel(parameters[0], 5, 2)(reference.windows(SOURCE, 3)[0]), 5 + 2 * outputs[0]
    )
    assert_allclose(jacobian[0], slopes_of(form.evaluate, parameters), atol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_a_models_cumulants_are_those_of_all_its_sequences(rng, model):
    form, points = model._matching_form(SymbolWindows.every(SOURCE, 3)), Points(3)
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
        Units(inputs, 2)
        for inputs in (SymbolWindows.every(SOURCE, 3), SymbolWindows.draw(SOURCE, 3, 200_000))
    )
    parameters = some_parameters(exact, rng)
    for ours, theirs in zip(
        *(modelled(form, parameters, Points(2)) for form in (drawn, exact)), strict=True
    ):
        assert_allclose(ours, theirs, atol=0.02 * np.abs(theirs).max())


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
    with pytest.warns(scantid.FitWarning, match="nearly Gaussian"):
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
