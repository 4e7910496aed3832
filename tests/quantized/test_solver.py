"""Newton's method and EM themselves, apart from the search that starts them."""

import itertools

import numpy as np
import pytest
import quantized_reference as ref
from numpy.testing import assert_allclose

from scantid import FitWarning, lags
from scantid import quantized as qz
from scantid._engine import Team
from scantid._terms.design import Design
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._solve import newton as solver
from scantid.quantized._solve.objective import Objective

STATED = qz.Comparator("above", 0.5, 1.0, 0.1)


def objective_of(term, bits, sensor=STATED):
    link = sensor._link()
    record = SensorRecord(Design(term), bits, link, None)
    coordinates = Coordinates(link, record.scales, plain_taps=True)
    return Objective(LikelihoodPass(record, Team(1)), coordinates)


@pytest.mark.parametrize("error", [[1, 1, 1], [30, 30, 30], [1, 1e6, 1], [0.2, 1, 5]])
def test_a_borrowed_curvature_however_wrong_only_costs_time(rng, error):
    u, matrix, bits = ref.record(rng, STATED, 5000)
    best = ref.constrained_maximum(matrix, bits, STATED)
    lent = np.diag(-ref.sums(matrix, bits, STATED, best).hessian.diagonal() * error)
    objective = objective_of(lags(u, 3, initial="zero"), bits)
    objective.likelihood.hessian_is_cheap = False
    ascent = solver.newton(objective, best + 3e-5, 1e-6, 100, lent)
    assert ascent.converged
    assert_allclose(ascent.z, best, atol=1e-6)


@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-10])
def test_a_converged_fit_is_within_tol(rng, tol):
    u, matrix, bits = ref.record(rng, STATED, 100_000, rng.normal(size=20) / 5)
    fit = qz.fit(lags(u, 20, initial="zero"), bits, STATED, tol=tol)
    at = ref.sums(matrix, bits, STATED, fit.theta)
    assert fit.converged and np.abs(np.linalg.solve(at.hessian, at.score)).max() < tol


def test_em_takes_only_the_papers_steps_from_least_squares(rng, monkeypatch):
    monkeypatch.setattr(solver, "propose", None)
    sensor = qz.Comparator("above", 0.5, 0.05, 0.1)  # where Newton's start would be sharpened
    _, matrix, bits = ref.record(rng, sensor, 500)
    with pytest.warns(FitWarning, match="did not converge in 5 iterations"):
        path = [
            each.theta for each in qz.fit(matrix, bits, sensor, method="em", max_iter=5).history
        ]
    targets = 0.5 + 0.05 * 1.5 * (2 * bits - 1)
    assert_allclose(path[0], np.linalg.lstsq(matrix, targets)[0])
    for before, after in itertools.pairwise(path):
        score = ref.sums(matrix, bits, sensor, before).score
        assert_allclose(after, before + 0.05**2 * np.linalg.solve(matrix.T @ matrix, score))


def test_em_on_separated_bits_runs_to_max_iter_and_points_to_newton(rng):
    _, matrix, _ = ref.record(rng, STATED, 200)
    sensor = qz.Comparator("above", 0.0, 1.0, 0.0)
    with pytest.warns(FitWarning, match="50 iterations.*Newton"):
        assert not qz.fit(
            matrix, matrix @ ref.THETA > 0, sensor, method="em", max_iter=50
        ).converged
