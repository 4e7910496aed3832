from scantid._kernels.isa cimport st_signal


# Samples `origin` on of a signal with one part (real) or two (real and imaginary). Each part loses
# its `reference`, then its `shift`: two steps, so that a huge offset costs no digits.
cdef struct Source:
    st_signal part[2]
    int parts
    Py_ssize_t origin
    double reference[2]
    double shift[2]


cdef Py_ssize_t plane_size(int order, Py_ssize_t max_lag) noexcept nogil
cdef Py_ssize_t offset_of(int order, int parts, Py_ssize_t max_lag) noexcept nogil
cdef int add_moments(const Source *source, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t end,
                     int order, Py_ssize_t max_lag, double *sums) noexcept nogil
