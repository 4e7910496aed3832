from scantid._kernels.isa cimport st_link, st_order, st_rows, st_signal
from scantid._kernels.tiles cimport Columns, LagMatrix, Tile


# Columns that follow the matrix's in the sums, and have no part in the index. `fill` writes n rows
# of them, from row `first` on, to the tile's first work columns. The link has been applied by then.
cdef struct Extras:
    Py_ssize_t count
    void (*fill)(void *state, Tile *tile, const st_rows *rows, Py_ssize_t first, Py_ssize_t n) noexcept nogil
    void *state

# Rows and what was read at each. `weights` and `flips` may have NULL data.
cdef struct Observed:
    const LagMatrix *matrix
    st_signal readings, weights, flips
    bint single  # the Gram matrix may be in single precision
    Extras extras

# `count` runs of rows, each a start and a stop. A positive `batch` is the number of rows, counted
# from `batch_origin`, that share a row of the batch scores.
cdef struct Spans:
    const long long *bounds
    Py_ssize_t count, batch, batch_origin

# Unless `sums` is NULL, one tile in `every` is binned by its index, from `low` in steps of `width`.
# A bin holds the weight, and the weighted index, code and per-sample flips.
cdef struct Bins:
    double *sums
    Py_ssize_t every
    double low, width

cdef enum:
    BINS = 64
    HEAD = 7  # the value, then an st_census

cdef int add_likelihood(const Observed *record, Spans spans, Bins bins, st_link link, st_order order,
                        const double *parameters, double *sums) noexcept nogil


cdef class KernelLink:
    cdef st_link link
    cdef object arguments


cdef class LikelihoodKernel:
    cdef Observed record
    cdef Columns columns
    cdef object held
