from scantid._kernels.source cimport Source


cdef Py_ssize_t offset_of(int order, int parts, Py_ssize_t max_lag) noexcept nogil
cdef int add_moments(const Source *source, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t end,
                     int order, Py_ssize_t max_lag, double *sums) noexcept nogil
