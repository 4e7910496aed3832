from scantid._kernels.centred cimport Centred


cdef Py_ssize_t offset_of(int order, int parts, Py_ssize_t max_lag) noexcept nogil
cdef int add_moments(const Centred *series, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t end,
                     int order, Py_ssize_t max_lag, double *sums) noexcept nogil
