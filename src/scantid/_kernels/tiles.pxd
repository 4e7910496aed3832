from scantid._kernels.isa cimport column, st_ahead, st_signal


# One signal, and the columns signal[k - delay], ..., signal[k - delay - taps + 1] of row k.
cdef struct Input:
    st_signal signal
    Py_ssize_t taps, delay
    Py_ssize_t abreast  # how many one-tap inputs, from this one on, lie side by side in memory
    Py_ssize_t guard  # so many of the last taps are no columns, yet lose the rows that they touch
    bint as_sides  # the signal is bits, which read as -1/2 and 1/2, or as 0 where one is lost
    double gain  # the factor on its centred samples

# Columns that follow those of the inputs, and that `fill` writes ST_TILE apart for n rows from `first`
# on. It may use their `factors` in the index. Without `with_slopes`, only those with a factor matter.
cdef struct Made:
    Py_ssize_t count
    void (*fill)(const LagMatrix *matrix, double *out, Py_ssize_t first, Py_ssize_t n) noexcept nogil
    void *state
    const double *factors
    bint with_slopes

# The matrix that is never built. Samples `origin` to `origin + length` are at hand; the others
# read as 0 or, with `pad_with_centre`, as the input's centre.
cdef struct LagMatrix:
    Input *inputs
    const double *centres
    const double *limits  # of each input, or NULL: a centred sample beyond its limit is lost
    Py_ssize_t n_inputs, n_columns, origin, length
    bint pad_with_centre
    Made made  # its columns count among `n_columns`

# Up to ST_TILE centred rows of a LagMatrix, and room for a pass to work in.
cdef struct Tile:
    void *memory
    column *columns
    double *samples
    double *made
    double *weight
    double *spare  # at least 4 * ST_TILE
    double *work   # the caller's own columns, ST_TILE apart

cdef enum:
    NOT_FINITE = 1
    INFINITE = 2
    LOST = 4  # not finite, or beyond its limit


cdef int open_tile(Tile *tile, const LagMatrix *matrix, Py_ssize_t work_columns) noexcept nogil
cdef void close_tile(Tile *tile) noexcept nogil
cdef bint load_signal(double *out, const LagMatrix *matrix, Py_ssize_t i, Py_ssize_t first,
                      Py_ssize_t n) noexcept nogil
cdef int load_tile(Tile *tile, const LagMatrix *matrix, Py_ssize_t first, Py_ssize_t n) noexcept nogil
cdef void look_ahead(st_ahead *ahead, const LagMatrix *matrix, Py_ssize_t first, Py_ssize_t n) noexcept nogil
cdef int describe(st_signal *signal, object array, Py_ssize_t length) except -1


cdef class Maker:
    cdef Made made
    cdef Py_ssize_t sources  # the inputs that it needs


cdef class Columns:
    cdef LagMatrix matrix
    cdef object arrays
    cdef const double[::1] centres
    cdef LagMatrix with_made(self, Maker maker) except *
