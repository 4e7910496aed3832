"""Small symmetric systems, judged after scaling so that the parameters' units do not matter.

But for `eigenvalues`, `root_of` and `rank`, each function also takes a stack of them.
"""

import functools
from contextlib import suppress
from typing import Any

import numpy as np

from scantid._arrays import Array, Floats
from scantid._kernels.stacks import along as along
from scantid._kernels.stacks import cholesky, substituted
from scantid._kernels.stacks import congruent as congruent
from scantid._kernels.stacks import relative_size as relative_size
from scantid._stack import anywhere, live, only, where

# Sums of products are good to about 1e-15, so smaller pivots and eigenvalues are rounding.
LEAST_PIVOT, LEAST_EIGENVALUE = 1e-14, 1e-13
LAPACK_PAYS = 24  # rows, from which its speed makes up for its overhead
LIFT = 1e-9  # of a diagonal, so that columns may repeat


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
        if matrix.ndim > 2 or len(matrix) < LAPACK_PAYS:
            self.root, self.pivot = cholesky(matrix)
        else:
            self.root, failure = _lapack().dpotrf(matrix)
            self.pivot = (
                np.float64(0) if failure else (self.root.diagonal() ** 2 / matrix.diagonal()).min()
            )
        self.definite = self.pivot > LEAST_PIVOT

    def solve(self, right: Floats) -> Floats:
        """The inverse times a vector or a matrix."""
        if self.root.ndim == 2:
            solution: Floats = _lapack().dpotrs(self.root, right)[0]
            return solution
        if right.ndim == 2:
            return substituted(self.root, right[:, None], True)[:, 0]
        return substituted(self.root, right.mT, True).mT

    def whiten(self, rows: Floats) -> Floats:
        """Each row times the inverse of the upper factor."""
        if self.root.ndim == 2:
            solution: Floats = _lapack().dtrtrs(self.root, rows.T, 0, 1)[0].T
            return solution
        return substituted(self.root, rows.reshape(len(rows), -1, rows.shape[-1]), False).reshape(
            rows.shape
        )

    def whitener(self) -> Floats:
        """The inverse of the upper factor."""
        if self.root.ndim > 2:
            return substituted(self.root, np.eye(self.root.shape[-1]), False)
        half: Floats = _lapack().dtrtri(self.root)[0]
        return half

    def inverse(self) -> Floats:
        """The whole inverse."""
        half = self.whitener()
        return half @ half.mT


def diagonal(matrix: Array) -> Array:
    """A view of it."""
    return matrix.diagonal(0, -2, -1)


def with_diagonal(matrix: Floats, entries: Floats) -> Floats:
    """A copy with these on its diagonal."""
    other = matrix.copy()
    other.reshape(*matrix.shape[:-2], -1)[..., :: matrix.shape[-1] + 1] = entries
    return other


def times(matrix: Floats, vectors: Floats) -> Floats:
    """The matrix times a vector, or times each of several."""
    if matrix.ndim == 2:
        return vectors.dot(matrix.T)  # type: ignore[no-any-return]
    if vectors.ndim == 3:
        return (vectors.swapaxes(0, 1) @ matrix.mT).swapaxes(0, 1)
    if len(lanes := np.flatnonzero(live())) > len(matrix) / 4:
        return (matrix @ vectors[..., None])[..., 0]
    product, vectors = np.zeros(matrix.shape[:-1]), np.broadcast_to(vectors, matrix.shape[::2])
    product[lanes] = (matrix[lanes] @ vectors[lanes, :, None])[..., 0]
    return product


def inner(left: Floats, right: Floats) -> Any:
    """The dot product of two vectors."""
    return left.dot(right) if right.ndim == 1 else np.vecdot(left, right)


def quadratic(matrix: Floats, vector: Floats) -> Any:
    """``vector @ matrix @ vector``."""
    return inner(times(matrix, vector), vector)


def outer(left: Floats, right: Floats) -> Floats:
    """That of two vectors."""
    return left[..., :, None] * right[..., None, :]


def spectrum(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Eigenvalues, eigenvectors and the scale of ``matrix / outer(scale, scale)``."""
    scale = np.sqrt(np.abs(diagonal(matrix)))
    scale[scale < 1e-150] = 1
    values, vectors = np.linalg.eigh(matrix / scale[..., None, :] / scale[..., None])
    return values, vectors, scale


def eigenvalues(matrix: Floats) -> Array:
    """Those of any small square matrix, without the overhead of NumPy's checks."""
    real, imaginary, *_ = _lapack().dgeev(matrix, 0, 0)
    return np.asarray(real + 1j * imaginary)


def mended(model: Cholesky) -> Cholesky:
    """If the matrix is not positive definite, its eigenvalues are mirrored and lifted."""
    if not anywhere(flawed := ~model.definite):
        return model
    flawed, matrix = flawed & live(), model.matrix.copy()
    values, vectors, scale = spectrum(matrix[flawed])
    sizes = np.abs(values)
    sizes = np.maximum(sizes, 1e-10 * sizes.max(-1, keepdims=True, initial=1))
    root = vectors * np.sqrt(sizes)[:, None] * scale[..., None]
    matrix[flawed] = root @ root.mT
    with only(flawed):
        other = Cholesky(matrix)
    other.root, other.pivot, other.definite = where(
        flawed, (other.root, other.pivot, other.definite), (model.root, model.pivot, model.definite)
    )
    return other


def definite(matrix: Floats) -> Cholesky:
    """The matrix itself if it is positive definite, and otherwise made so."""
    return mended(Cholesky(matrix))


def factor(matrix: Floats, lift: float = LIFT) -> Cholesky:
    """That of a Gram matrix whose columns may repeat one another, or be empty."""
    return definite(with_diagonal(matrix, diagonal(matrix) * (1 + lift) + 1e-200))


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
    values = spectrum(gram)[0]
    return int((values > LEAST_EIGENVALUE * values[-1]).sum())
