"""Dai's three methods, against the paper's equations written out one sum at a time."""

import itertools

import blind_reference as reference
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, minimize
from scipy.special import expit

from scantid import blind, cumulants
from scantid._engine.team import Team
from scantid.blind._model.forms import Units
from scantid.blind._model.windows import SymbolWindows
from scantid.blind._moments import backprop, hme, me
from scantid.blind._moments.statistics import Measured
from scantid.blind._moments.tangents import Tangents

# Two units, two taps and three tangents.
SOURCE, KURTOSIS = blind.Source([-1, 1]), -2
RECEIVED = np.tanh(np.convolve(np.random.default_rng(0).choice([-1.0, 1], 40_000), [1, 0.4]))
MEASURED = cumulants.estimate(RECEIVED / RECEIVED.std(), 4, 1)
TARGET, LAGS = MEASURED.values, MEASURED.lags.tolist()
INNER, BIASES = np.array([[2.5, 0.7], [-1.1, 1.9]]), np.array([0.3, -0.2])
OUTER = np.array([1.3, 0.8])
START = np.r_[np.c_[INNER, BIASES].ravel(), OUTER, 0]
MIDDLES = np.array([-4, 0, 4])
SLOPES = expit(MIDDLES) * expit(-MIDDLES)  # eq. 4
DRIVES = reference.windows(SOURCE, 2)[0] @ INNER.T - BIASES  # eq. 5
CELLS = np.abs(DRIVES[..., None] - MIDDLES).argmin(axis=2)
FORM = Units(SymbolWindows.every(SOURCE, 2), 2)
TANGENTS = Tangents(FORM, Measured.of(RECEIVED, 1, Team(1)), 3)


def of_filter(taps):
    """Eq. 9."""
    a = [*taps, 0]
    sums = [sum(a[m] * a[m + i] * a[m + j] * a[m + k] for m in range(2)) for i, j, k in LAGS]
    return KURTOSIS * np.array(sums)


def e_step(priors, experts, sharpness, target):
    """Eqs. 8 and 10: the posterior of each expert at each lag, and minus the log-likelihood."""
    joint = [
        prior * np.sqrt(sharpness / np.pi) * np.exp(-sharpness * (target - expert) ** 2)
        for prior, expert in zip(priors, experts, strict=True)
    ]
    return joint / np.sum(joint, axis=0), -np.log(np.sum(joint, axis=0)).sum()


def matched(misses, start):
    return least_squares(misses, start, xtol=1e-14, ftol=1e-14, gtol=1e-14).x


def every_expert():
    """Eq. 7 for all K**I choices of tangents: their slopes, filters and priors."""
    choices = list(itertools.product(range(3), repeat=2))
    filters = [sum(OUTER[i] * SLOPES[k] * INNER[i] for i, k in enumerate(each)) for each in choices]
    priors = [(each == CELLS).all(axis=1).mean() for each in choices]
    return SLOPES[choices], np.array(filters), np.array(priors)


def test_the_mixtures_e_step_is_bayes_rule_on_equation_8():
    _, filters, priors = every_expert()
    expected, objective = e_step(priors, map(of_filter, filters), 3.0, TARGET)
    shares, found = me.e_step(TANGENTS, me.Mixture(filters, priors, 3.0))
    assert_allclose(shares, expected, atol=1e-12)
    assert found == pytest.approx(objective)


def test_the_mixtures_m_step_fits_each_expert_its_prior_and_lambda():
    filters, priors = np.array([[0.9, 0.3], [0.5, 0.8]]), np.array([0.3, 0.7])
    shares = e_step(priors, map(of_filter, filters), 3.0, TARGET)[0]
    found = me.m_step(TANGENTS, me.Mixture(filters, priors, 3.0), shares, 200)
    experts = [
        matched(lambda a, share=share: np.sqrt(share) * (TARGET - of_filter(a)), start)
        for share, start in zip(shares, filters, strict=True)
    ]
    squares = (shares * (TARGET - np.array([of_filter(a) for a in experts])) ** 2).sum()
    assert_allclose(found.filters, experts, atol=1e-5)
    assert_allclose(found.priors, shares.sum(axis=1) / len(LAGS))
    assert found.sharpness == pytest.approx(len(LAGS) / 2 / squares, rel=1e-6)


def test_the_network_is_the_least_squares_solution_of_equation_7(rng):
    slopes, filters, _ = every_expert()
    filters += 0.05 * rng.normal(size=filters.shape)
    inner, outer = me.to_network(filters, slopes, INNER, OUTER)
    assert_allclose(outer[:, None] * inner, np.linalg.solve(slopes.T @ slopes, slopes.T @ filters))
    assert_allclose(np.linalg.norm(inner, axis=1), np.linalg.norm(INNER, axis=1))


def test_the_mixture_starts_from_all_experts_and_never_loses_likelihood():
    _, filters, priors = every_expert()
    first = e_step(priors, map(of_filter, filters), 0.5 / np.mean(TARGET**2), TARGET)[1]
    history = me.train(TANGENTS, START, 30)[1]
    assert history[0] == pytest.approx(first)
    assert np.diff(history).max() <= 0 and history[-1] < first - 10


def test_the_mixture_returns_the_network_of_its_fitted_experts():
    slopes, filters, priors = (each[every_expert()[2] > 0] for each in every_expert())
    mixture = me.Mixture(filters, priors, 0.5 / np.mean(TARGET**2))
    shares = e_step(priors, map(of_filter, filters), mixture.sharpness, TARGET)[0]
    fitted = me.m_step(TANGENTS, mixture, shares).filters
    inner, outer = FORM.split(me.train(TANGENTS, START, 1)[0])
    assert np.abs(fitted - filters).max() > 0.05
    assert_allclose(outer[:, None] * inner[:, :2], np.linalg.lstsq(slopes, fitted)[0])


def first_hierarchy():
    priors = np.array([[np.mean(CELLS[:, i] == k) for k in range(3)] for i in range(2)])
    experts = np.array([[slope**4 * of_filter(w) for slope in SLOPES] for w in INNER])  # eq. 11
    units = np.einsum("ik,ikq->iq", priors, experts)  # eq. 15
    return hme.Hierarchy(INNER, priors, np.array([30.0, 80.0]), OUTER**4), experts, units


def test_the_hierarchys_e_step_is_equations_17_and_18():
    (state, _, units), variances = first_hierarchy(), np.array([0.3, 0.1])
    powers = state.powers
    cov = np.linalg.inv(np.diag(1 / variances) + 7 * np.outer(powers, powers))
    expected = units + np.outer(cov @ (7 * powers), TARGET - powers @ units)
    modelled = hme.unit_cumulants(TANGENTS, state)
    hidden, found = hme.e_step(modelled, powers, TARGET, 1 / 7, variances)
    assert_allclose(hidden, expected)
    assert_allclose(found, cov)


def test_the_hierarchys_m_step_fits_equations_10_and_13_to_the_hidden_cumulants():
    state, experts, units = first_hierarchy()
    hidden, cov = hme.e_step(units, state.powers, TARGET, 0.1, np.array([0.03, 0.1]))
    found = hme.m_step(TANGENTS, state, hidden, cov, 200)
    for i in range(2):
        shares = e_step(state.priors[i], experts[i], state.sharpness[i], hidden[i])[0]

        def misses(w, shares=shares, own=hidden[i]):
            return (np.sqrt(shares) * (own - SLOPES[:, None] ** 4 * of_filter(w))).ravel()

        assert_allclose(found.filters[i], expected := matched(misses, INNER[i]), atol=1e-4)
        assert_allclose(found.priors[i], shares.mean(axis=1), atol=1e-12)
        assert found.sharpness[i] == pytest.approx(len(LAGS) / 2 / np.sum(misses(expected) ** 2))

    def expected_miss(powers):
        return np.sum((TARGET - powers @ hidden) ** 2) + len(LAGS) * powers @ cov @ powers

    best = minimize(expected_miss, state.powers, bounds=[(0, None)] * 2, tol=1e-14).x
    assert np.abs(best - state.powers).max() > 0.05
    assert_allclose(found.powers, best, atol=1e-5)


def test_the_hierarchy_lowers_its_misfit_from_that_of_equation_15():
    state, _, units = first_hierarchy()
    history = hme.train(TANGENTS, START, 30)[1]
    assert history[0] == pytest.approx(TANGENTS.measured.misfit(state.powers @ units))
    assert history[-1] < 0.2 * history[0]


def test_the_hierarchy_returns_the_network_of_its_two_steps():
    state, _, units = first_hierarchy()
    variances, noise = np.mean(units**2, axis=1), np.mean((TARGET - state.powers @ units) ** 2)
    hidden = hme.e_step(units, state.powers, TARGET, noise, variances)
    fitted = hme.m_step(TANGENTS, state._replace(sharpness=0.5 / variances), *hidden)
    inner, outer = FORM.split(hme.train(TANGENTS, START, 1)[0])
    assert np.abs(fitted.filters - INNER).max() > 0.05
    assert_allclose(inner[:, :2], fitted.filters)
    assert_allclose(outer**4, fitted.powers)


def true_miss(parameters):
    """Eq. 2, from all sequences of symbols."""
    inner, outer = parameters[:6].reshape(2, 3), parameters[6:8]

    def channel(windows):
        return expit(windows @ inner[:, :2].T - inner[:, 2]) @ outer

    true = [reference.true_cumulant(SOURCE, channel, 2, [0, *lags[::-1]]) for lags in LAGS]
    return np.sum((true - TARGET) ** 2) / 2


def test_a_step_of_back_propagation_is_minus_the_gradient_of_equation_2():
    gradient = [(true_miss(START + h) - true_miss(START - h)) / 2e-6 for h in 1e-6 * np.eye(9)]
    (network,), (history,) = backprop.train(FORM, TANGENTS.measured, START[None], 1)
    assert_allclose(network, START - gradient, atol=1e-7)
    misses = [true_miss(START), true_miss(network)]
    assert_allclose(history, np.sqrt(2 * np.array(misses)) / np.linalg.norm(TARGET))


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
@pytest.mark.parametrize(("method", "gain"), [("me", 30), ("hme", 0.6), ("backprop", 0.4)])
def test_each_method_alone_improves_its_objective_and_keeps_its_units(rng, method, gain):
    source = blind.Source([0, 1, 2, 3])
    _, received, _ = reference.transmit(
        rng, source, lambda w: np.tanh(w @ [0.5, 0.3, 0.15, 0.05] - 1.5), 4, 20_000, 30
    )
    fit = blind.match_cumulants(
        received, source, blind.Network(4, 6), method=method, complete=False
    )
    assert fit.history[0].objective - fit.history[-1].objective > gain
    outer = np.abs(fit.channel.outer)
    assert np.count_nonzero(outer > 0.05 * outer.max()) >= 4
