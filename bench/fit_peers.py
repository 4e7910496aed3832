"""One adapter per peer: (matrix, labels as floats) -> taps, then the intercept."""

import math
from functools import partial

import numba
import numpy as np


def statsmodels_probit(matrix, labels, **options):
    from statsmodels.api import Probit

    result = Probit(labels, matrix.with_ones, **options).fit(disp=0)
    assert np.isfinite(result.bse).all()
    return result.params


def sklearn_logistic(solver):
    def fit(matrix, labels):
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=np.inf, solver=solver, tol=1e-7).fit(matrix.rows, labels)
        return np.append(model.coef_, model.intercept_)

    return fit


def glum_logistic(matrix, labels):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0).fit(matrix.columns, labels)
    return np.append(model.coef_, model.intercept_)


@numba.njit(parallel=True, fastmath=True)
def _probit_rows(rows, labels, theta, slopes, rooted):
    for k in numba.prange(len(rows)):
        sign, t = 2 * labels[k] - 1, 0.0
        for j in range(len(theta)):
            t += sign * rows[k, j] * theta[j]
        hazard = math.sqrt(2 / math.pi) * math.exp(-t * t / 2) / math.erfc(-t / math.sqrt(2))
        slopes[k], root = sign * hazard, math.sqrt(hazard * (hazard + t))
        for j in range(len(theta)):
            rooted[k, j] = root * rows[k, j]


def numba_newton(matrix, labels):
    rows = matrix.with_ones
    theta, slopes, rooted = np.zeros(rows.shape[1]), np.empty(len(rows)), np.empty_like(rows)
    while True:
        _probit_rows(rows, labels, theta, slopes, rooted)
        step = np.linalg.inv(rooted.T @ rooted) @ (slopes @ rows)
        theta += step
        if np.abs(step).max() < 1e-4:  # what is left is its square
            return theta


PROBIT = {
    "statsmodels Probit": statsmodels_probit,
    "statsmodels Probit, check_rank=False": partial(statsmodels_probit, check_rank=False),
    "Numba + BLAS Newton": numba_newton,
}
LOGISTIC = {
    "scikit-learn lbfgs": sklearn_logistic("lbfgs"),
    "scikit-learn newton-cholesky": sklearn_logistic("newton-cholesky"),
    "glum": glum_logistic,
}
