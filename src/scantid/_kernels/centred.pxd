from libc.string cimport memset

from scantid._kernels.isa cimport column, kernels, st_pairs, st_signal


# Samples `origin` on of a signal with one part (real) or two (real and imaginary). Each part loses
# its `reference`, then its `shift`: two steps, so that a huge offset costs no digits.
cdef struct Centred:
    st_signal part[2]
    int parts
    Py_ssize_t origin
    double reference[2]
    double shift[2]


cdef inline double load_part(double *out, const Centred *series, int part, Py_ssize_t first,
                             Py_ssize_t n, Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
    """Load n centred samples, with zeros before sample `begin` and from `end` on; their sum."""
    begin = min(max(begin - first, 0), n)
    end = min(max(end - first, begin), n)
    if begin:
        memset(out, 0, begin * sizeof(double))
    kernels().load(out + begin, series.part[part], first + begin - series.origin, end - begin,
                   series.reference[part])
    if end < n:
        memset(out + end, 0, (n - end) * sizeof(double))
    return kernels().recentre(out + begin, series.shift[part], end - begin)


cdef inline st_pairs pairs_of(column *now, column *later, int parts, int family, int part,
                              Py_ssize_t gap) noexcept nogil:
    """A part of R (family 0) or Q, for the gaps from `gap` on."""
    cdef st_pairs pairs
    pairs.now[0], pairs.later[0] = now[0], later[part] + gap
    pairs.now[1], pairs.later[1] = now[1], later[1 - part] + gap
    pairs.sign = 0 if parts == 1 else 1 if family == part else -1
    return pairs


cdef inline Py_ssize_t place(Py_ssize_t a, Py_ssize_t b, Py_ssize_t c) noexcept nogil:
    """That of the fourth moment at lags a >= b >= c."""
    return a * (a + 1) * (a + 2) // 6 + b * (b + 1) // 2 + c


cdef inline Py_ssize_t third_place(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """That of the third moment at lags a >= b. A register tile may write three places past a."""
    return a * (a + 7) // 2 + b


cdef inline Py_ssize_t plane_size(int order, Py_ssize_t max_lag) noexcept nogil:
    cdef Py_ssize_t n = max_lag + 1
    return place(n, 0, 0) if order == 4 else third_place(n, 0) if order == 3 else n if order == 2 else 1
