# scantid's passes, for Cython (cimport) and Numba (get_cython_function_address).
#
# They run on the calling thread, need no GIL, and overwrite their outputs. Each returns 0, or
# -1 if memory ran out, or -2 for a bad argument, an infinite sample or a bit that is not 0 or 1.


# The log-likelihood of bits that read 1 with chance flips + (1 - 2 flips) Phi(x), where
#
#     x[k] = parameters[p] + sum over i, j of parameters[i * taps + j] * samples[k - j][i]
#
# and p = inputs * taps. `samples` is n by `inputs`, row-major; with taps = 1 it is a plain matrix.
# Rows before taps - 1, and rows that touch a NaN, are left out. `score` has p + 1 entries and
# `hessian` their square; either may be NULL.
cdef int likelihood_pass(const double *samples, const unsigned char *bits, Py_ssize_t n,
                         Py_ssize_t inputs, Py_ssize_t taps, const double *parameters, double flips,
                         double *value, double *score, double *hessian) noexcept nogil

# The number of points in the region max_lag >= t1 >= ... >= 0 of order 2, 3 or 4.
cdef Py_ssize_t moments_size(int order, Py_ssize_t max_lag) noexcept nogil

# The sum over t of y(t) y(t + t1) ... at each point, in the order of `Cumulants.lags`, where
# y = samples - centre within the record and 0 outside it.
cdef int moments_pass(const double *samples, Py_ssize_t n, double centre, int order,
                      Py_ssize_t max_lag, double *sums) noexcept nogil
