from scantid._kernels.isa cimport st_link, st_order, st_rows, st_signal
from scantid._kernels.stacks cimport Lanes
from scantid._kernels.tiles cimport Columns, LagMatrix, Tile


# Columns that follow the matrix's in the sums, and have no part in the index. `fill` writes n rows
# of them, from row `first` on, to the tile's first work columns. The link has been applied by then.
cdef struct Extras:
    Py_ssize_t count
    void (*fill)(void *state, Tile *tile, const st_rows *rows, Py_ssize_t first, Py_ssize_t n) noexcept nogil
    void *state

# Rows and what was read at each. `weights` and `flips` may have NULL data. The last `unused` rows are
# left out, so that records of different lengths can share their runs.
cdef struct Observed:
    const LagMatrix *matrix
    st_signal readings, weights, flips
    Py_ssize_t unused
    bint single  # the Gram matrix may be in single precision
    Extras extras
    # With ST_VALUE, so many more points follow the first, each with its own sums.
    Py_ssize_t more_points, point_pitch, sum_pitch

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

cdef inline Py_ssize_t end_of(const Observed *record) noexcept nogil:
    return record.matrix.origin + record.matrix.length - record.unused


cdef int add_likelihood(const Observed *record, Spans spans, Bins bins, st_link link, st_order order,
                        const double *parameters, double *sums) noexcept nogil


cdef class KernelLink:
    cdef st_link link
    cdef object arguments


cdef class LikelihoodKernel:
    cdef Observed *records
    cdef Py_ssize_t count
    cdef Columns columns
    cdef object held
    cdef Lanes lanes_of(self, points, int axes)
