"""The passes that other tools may call without the GIL. ``kernels.pxd`` declares them."""

from libc.math cimport isfinite
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from scantid._kernels.isa cimport *
from scantid._kernels.likelihood cimport HEAD, Bins, Observed, Spans, add_likelihood
from scantid._kernels.moments cimport add_moments, offset_of
from scantid._kernels.centred cimport Centred, plane_size, third_place
from scantid._kernels.tiles cimport Input, LagMatrix, Made

cdef enum:
    NO_MEMORY = -1
    BAD_ARGUMENT = -2


cdef int likelihood_pass(const double *samples, const unsigned char *bits, Py_ssize_t n,
                         Py_ssize_t inputs, Py_ssize_t taps, const double *parameters, double flips,
                         double *value, double *score, double *hessian) noexcept nogil:
    if n < 0 or inputs < 1 or not 1 <= taps <= 4096 // inputs or not 0 <= flips <= 1:
        return BAD_ARGUMENT
    cdef Py_ssize_t i, j, p = inputs * taps, d = p + 3
    cdef double *point = <double *>calloc(inputs + HEAD + d * (2 + d * (hessian != NULL)), sizeof(double))
    cdef Input *signals = <Input *>calloc(inputs, sizeof(Input))
    cdef double *sums = point + d + inputs
    cdef long long[2] bounds = [min(taps - 1, n), n]
    cdef LagMatrix matrix = LagMatrix(signals, point + d, NULL, inputs, p, 0, n, False,
                                      Made(0, NULL, NULL, NULL, False))
    cdef Observed record
    cdef st_link link
    cdef int status = NO_MEMORY
    if point and signals:
        for i in range(inputs):
            signals[i].signal = st_signal(<const char *>(samples + i), inputs * sizeof(double), ST_F64)
            signals[i].gain, signals[i].taps, signals[i].abreast = 1, taps, inputs - i if taps == 1 else 1
        memcpy(point, parameters, (p + 1) * sizeof(double))
        point[p + 1] = point[p + 2] = flips
        memset(&record, 0, sizeof(record))
        memset(&link, 0, sizeof(link))
        record.matrix, record.readings = &matrix, st_signal(<const char *>bits, 1, ST_U8)
        link.kind, link.levels = ST_BITS, 2
        status = add_likelihood(&record, Spans(&bounds[0], 1, 0, 0), Bins(NULL, 1, 0, 1), link,
                                ST_HESSIAN if hessian else ST_SCORE if score else ST_VALUE, point, sums)
    if status == 0:
        value[0], status = sums[0], BAD_ARGUMENT if (<st_census *>(sums + 1)).invalid else 0
        if score:
            memcpy(score, sums + HEAD, (p + 1) * sizeof(double))
        for i in range(p + 1 if hessian else 0):
            for j in range(p + 1):
                hessian[i * (p + 1) + j] = -sums[HEAD + (1 + i) * d + j]
    free(point)
    free(signals)
    return status


cdef Py_ssize_t moments_size(int order, Py_ssize_t max_lag) noexcept nogil:
    if not 2 <= order <= 4 or not 0 <= max_lag < (1 << 20 if order > 2 else 1 << 30):
        return BAD_ARGUMENT
    return (max_lag + 1) * (max_lag + 2) // 2 if order == 3 else plane_size(order, max_lag)


cdef int moments_pass(const double *samples, Py_ssize_t n, double centre, int order,
                      Py_ssize_t max_lag, double *sums) noexcept nogil:
    if n < 0 or moments_size(order, max_lag) < 0:
        return BAD_ARGUMENT
    cdef Py_ssize_t a
    cdef Centred series
    cdef double *every = <double *>calloc(offset_of(order + 1, 1, max_lag), sizeof(double))
    if every == NULL:
        return NO_MEMORY
    memset(&series, 0, sizeof(series))
    series.part[0], series.parts = st_signal(<const char *>samples, sizeof(double), ST_F64), 1
    series.reference[0] = centre
    cdef int status = add_moments(&series, 0, n, n, order, max_lag, every)
    cdef double *wanted = every + offset_of(order, 1, max_lag)
    if order == 3:
        for a in range(max_lag + 1):
            memcpy(sums + a * (a + 1) // 2, wanted + third_place(a, 0), (a + 1) * sizeof(double))
    else:
        memcpy(sums, wanted, plane_size(order, max_lag) * sizeof(double))
    status = status if isfinite(every[0]) else BAD_ARGUMENT
    free(every)
    return status
