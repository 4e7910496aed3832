"""Small symmetric systems, judged after scaling so that the parameters' units do not matter."""

import functools
from contextlib import suppress
from typing import Any

import numpy as np

from scantid._arrays import Array, Floats

# Sums of products are good to about 1e-15, so smaller pivots and eigenvalues are rounding.
LEAST_PIVOT, LEAST_EIGENVALUE = 1e-14, 1e-13


@functools.cache
def _lapack() -> Any:
    from scipy.linalg import lapack

    return lapack


class Cholesky:
    """A matrix with its upper Cholesky factor, of use if `definite` is true."""

    __slots__ = ("definite", "matrix", "pivot", "root")

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self.root: Floats
        self.root, failure = _lapack().dpotrf(matrix)
        pairs = zip(self.root.diagonal().tolist(), matrix.diagonal().tolist(), strict=True)
        self.pivot = 0.0 if failure else min([root * root / entry for root, entry in pairs])
        self.definite = self.pivot > LEAST_PIVOT

    def solve(self, right: Floats) -> Floats:
        """The inverse times `right`."""
        solution: Floats = _lapack().dpotrs(self.root, right)[0]
        return solution

    def whiten(self, rows: Floats) -> Floats:
        """Each row times the inverse of the upper factor."""
        solution: Floats = _lapack().dtrtrs(self.root, rows.T, 0, 1)[0].T
        return solution

    def whitener(self) -> Floats:
        """The inverse of the upper factor."""
        half: Floats = _lapack().dtrtri(self.root)[0]
        return half

    def inverse(self) -> Floats:
        """The whole inverse."""
        half = self.whitener()
        return half @ half.T


def spectrum(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Eigenvalues, eigenvectors and the scale of ``matrix / outer(scale, scale)``."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale < 1e-150] = 1
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    return values, vectors, scale


def eigenvalues(matrix: Floats) -> Array:
    """Those of any small square matrix, without the overhead of NumPy's checks."""
    real, imaginary, *_ = _lapack().dgeev(matrix, 0, 0)
    return np.asarray(real + 1j * imaginary)


def made_definite(matrix: Floats) -> Cholesky:
    """The matrix with its eigenvalues mirrored and lifted until it is positive definite."""
    values, vectors, scale = spectrum(matrix)
    sizes = np.abs(values)
    root = vectors * np.sqrt(np.maximum(sizes, 1e-10 * max(sizes.max(), 1))) * scale[:, None]
    return Cholesky(root @ root.T)


def definite(matrix: Floats) -> Cholesky:
    """The matrix itself if it is positive definite, and otherwise made so."""
    model = Cholesky(matrix)
    return model if model.definite else made_definite(matrix)


def factor(matrix: Floats) -> Cholesky:
    """That of a Gram matrix whose columns may repeat one another, or be empty."""
    lifted = matrix.copy()
    lifted.ravel()[:: len(matrix) + 1] = matrix.diagonal() * (1 + 1e-9) + 1e-200
    return definite(lifted)


def root_of(cov: Array) -> Array:
    """A matrix R with R R^H equal to a covariance, which may be singular or infinite."""
    if not np.isfinite(cov).all():
        return np.full(cov.shape, np.inf)
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(cov)
    values, vectors, scale = spectrum(cov)
    return vectors * np.sqrt(np.maximum(values, 0)) * scale[:, None]


def rank(gram: Floats) -> int:
    """The rank of a Gram matrix."""
    if Cholesky(gram).pivot > 1e-6:
        return len(gram)
    values = spectrum(gram)[0]
    return int((values > LEAST_EIGENVALUE * values[-1]).sum())
