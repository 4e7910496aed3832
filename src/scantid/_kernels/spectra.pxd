from scantid._kernels.isa cimport ST_PAD, st_couple, st_roots
from scantid._kernels.centred cimport Centred

cdef enum:
    LEAST_SLACK = 5


# Frames of 2m samples, `hop` apart, for blocks of left signals that are taken `band` at a time.
# `memory` is NULL until the first use.
cdef struct Frames:
    int order
    Py_ssize_t max_lag, m, hop, band
    void *memory
    st_roots *roots
    st_couple *couples
    double *samples
    double *spectra
    double *sums


cdef inline bint covers(Py_ssize_t max_lag, Py_ssize_t gap, Py_ssize_t other) noexcept nogil:
    """Whether spectra give the fourth moments of two gaps: not if their blocks have few lags."""
    return gap // ST_PAD * ST_PAD + other // ST_PAD * ST_PAD + LEAST_SLACK <= max_lag


cdef Frames plan_frames(int order, Py_ssize_t max_lag, Py_ssize_t n) noexcept nogil
cdef double frames_cost(const Frames *frames, Py_ssize_t n) noexcept nogil
cdef int add_by_frames(Frames *frames, const Centred *series, Py_ssize_t start, Py_ssize_t stop,
                       Py_ssize_t end, double *sums) noexcept nogil
