"""The equaliser pass: correlations of the input with a function of a filter's output.

Its terms are the columns of a matrix of lags, then products of two or three of them, then 1.
"""

from libc.stdlib cimport calloc, free

from scantid._kernels.isa cimport *
from scantid._kernels.tiles cimport *

cdef enum:
    HEAD = 7  # an st_slicer_sums, and whether a sample was not finite
    SCRATCH = 3

HEAD_SIZE = HEAD


cdef struct Terms:
    Matrix matrix
    Tile tile
    const long long *products  # three columns each; the last may be -1
    Py_ssize_t n_products, count
    double *output
    double *miss
    double *choice


cdef int load_terms(Terms *terms, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    cdef Tile *tile = &terms.tile
    cdef Py_ssize_t k
    cdef const long long *factors
    cdef double *out
    for k in range(n):
        tile.weight[k] = 1
    for k in range(n, padded(n)):
        tile.weight[k] = 0
    cdef int met = load_tile(tile, &terms.matrix, first, n) & NOT_FINITE
    for k in range(terms.n_products):
        factors, out = terms.products + 3 * k, tile.work + k * ST_TILE
        kernels().multiply(out, tile.columns[factors[0]], tile.columns[factors[1]], 0, NULL, NULL,
                           padded(n))
        if factors[2] >= 0:
            kernels().multiply(out, out, tile.columns[factors[2]], 0, NULL, NULL, padded(n))
    return met


cdef class Slicer:
    """One rail's standardised levels."""

    cdef st_slicer slicer
    cdef const double[::1] values, log_priors

    def __cinit__(self, values, log_priors, double spacing):
        self.values, self.log_priors = values, log_priors
        if len(values) != len(log_priors) or len(values) < 2:
            raise ValueError("expected a prior for each of two or more levels")
        self.slicer.levels, self.slicer.spacing = len(values), spacing
        self.slicer.values, self.slicer.log_priors = &self.values[0], &self.log_priors[0]


cdef class Samples:
    """The terms of a received signal. A sample beyond its column's limit counts as lost."""

    cdef Columns columns
    cdef const double[::1] limits
    cdef const long long[:, ::1] products
    cdef Py_ssize_t count

    def __cinit__(self, Columns columns not None, limits, products):
        self.columns, self.limits, self.products = columns, limits, products
        cdef Py_ssize_t p = columns.matrix.n_columns
        if len(limits) != p or products.shape[1] != 3 or (len(products) and not (
                0 <= products[:, :2].min() and products.max() < p)):
            raise ValueError("expected a limit for each column, and products of columns")
        self.count = p + len(products) + 1

    cdef int open(self, Terms *terms, bint with_products) except -1:
        cdef Py_ssize_t k, extra = self.products.shape[0]
        terms.matrix, terms.count = self.columns.matrix, self.count
        terms.matrix.limits, terms.n_products = &self.limits[0], extra * with_products
        terms.products = &self.products[0, 0] if extra else NULL
        if open_tile(&terms.tile, &terms.matrix, extra + 1 + SCRATCH) < 0:
            raise MemoryError
        for k in range(ST_TILE):
            terms.tile.work[extra * ST_TILE + k] = 1
        terms.output = terms.tile.work + (extra + 1) * ST_TILE
        terms.miss, terms.choice = terms.output + ST_TILE, terms.output + 2 * ST_TILE
        return 0

    def gram(self, const long long[:, ::1] runs, double[:, ::1] sums):
        """Add the lower triangle of the terms' Gram matrix. True if a sample was not finite."""
        cdef Terms terms
        cdef Py_ssize_t run, first, n, last = self.count - 1
        cdef int met = 0
        if sums.shape[0] != self.count or sums.shape[1] != self.count or runs.shape[1] != 2:
            raise ValueError("the sums do not fit the terms")
        self.open(&terms, True)
        with nogil:
            for run in range(runs.shape[0]):
                first = runs[run, 0]
                while first < runs[run, 1]:
                    n = min(<Py_ssize_t>ST_TILE, runs[run, 1] - first)
                    met |= load_terms(&terms, first, n)
                    kernels().gram(&sums[0, 0], terms.count, terms.tile.columns, last,
                                   terms.tile.weight, terms.tile.spare, padded(n), NULL)
                    kernels().project(&sums[last, last], terms.tile.columns + last, 1,
                                      terms.tile.weight, padded(n))
                    first += n
        close_tile(&terms.tile)
        return bool(met)

    def correlate(self, const long long[:, ::1] runs, const long long[::1] used,
                  const double[::1] weights, double[::1] sums):
        """Add the `used` linear terms, or 1, times y^3 - 3y; y is their sum with `weights`."""
        cdef Terms terms
        cdef Py_ssize_t run, first, n, k, p = used.shape[0]
        cdef double y
        if weights.shape[0] != p or sums.shape[0] != p or runs.shape[1] != 2 or not p:
            raise ValueError("expected a weight and a sum for each term")
        for k in range(p):
            if not 0 <= used[k] < self.count:
                raise ValueError("no such term")
        self.open(&terms, False)
        cdef column *chosen = <column *>calloc(p, sizeof(column))
        with nogil:
            for k in range(p if chosen else 0):
                chosen[k] = terms.tile.columns[used[k]]
            for run in range(runs.shape[0] if chosen else 0):
                first = runs[run, 0]
                while first < runs[run, 1]:
                    n = min(<Py_ssize_t>ST_TILE, runs[run, 1] - first)
                    load_terms(&terms, first, n)
                    first, n = first + n, padded(n)
                    kernels().combine(terms.output, chosen, &weights[0], p, 0, n)
                    for k in range(n):
                        y = terms.output[k]
                        terms.miss[k] = terms.tile.weight[k] * y * (y * y - 3)
                    kernels().project(&sums[0], chosen, p, terms.miss, n)
        close_tile(&terms.tile)
        if chosen == NULL:
            raise MemoryError
        free(chosen)

    def slice(self, const long long[:, ::1] runs, Slicer slicer not None,
              const double[:, ::1] filters, double[:, ::1] sums, const double[::1] levels=None,
              double[:, ::1] symbols=None, double[:, ::1] soft=None):
        """Add a row of `sums` for each rail: the HEAD, then each term times the output's miss.

        A row of `filters` is the weights, the gain and the variance. With `levels`, a row of
        `symbols` and of `soft` is written for each row of the runs, in place of the terms' sums.
        """
        cdef Terms terms
        cdef Py_ssize_t run, first, n, k, rail, done = 0, rails = filters.shape[0], p = self.count
        cdef st_slicer own = slicer.slicer
        cdef bint deciding = levels is not None
        cdef double stretch = 0, factor
        if filters.shape[1] != p + 2 or (sums.shape[0], sums.shape[1]) != (rails, HEAD + p):
            raise ValueError("the filters or the sums do not fit the terms")
        if deciding:
            for run in range(runs.shape[0]):
                done += max(runs[run, 1] - runs[run, 0], 0)
            if levels.shape[0] != own.levels or symbols is None or soft is None or not (
                    (symbols.shape[0], symbols.shape[1]) == (soft.shape[0], soft.shape[1]) == (done, rails)):
                raise ValueError("the outputs do not fit the runs")
            stretch, done = (levels[1] - levels[0]) / (own.values[1] - own.values[0]), 0
        self.open(&terms, True)
        with nogil:
            for run in range(runs.shape[0]):
                first = runs[run, 0]
                while first < runs[run, 1]:
                    n = min(<Py_ssize_t>ST_TILE, runs[run, 1] - first)
                    sums[0, HEAD - 1] += load_terms(&terms, first, n)
                    for rail in range(rails):
                        own.gain, own.variance = filters[rail, p], filters[rail, p + 1]
                        kernels().combine(terms.output, terms.tile.columns, &filters[rail, 0], p, 0,
                                          padded(n))
                        kernels().slice(&own, terms.output, terms.tile.weight, terms.miss,
                                        terms.choice, padded(n), <st_slicer_sums *>&sums[rail, 0])
                        if not deciding:
                            kernels().project(&sums[rail, HEAD], terms.tile.columns, p, terms.miss,
                                              padded(n))
                            continue
                        factor = stretch / own.gain
                        for k in range(n):
                            symbols[done + k, rail] = levels[<int>terms.choice[k]]
                            soft[done + k, rail] = (levels[0] - own.values[0] * stretch
                                                    + terms.output[k] * factor)
                    first, done = first + n, done + n
        close_tile(&terms.tile)
