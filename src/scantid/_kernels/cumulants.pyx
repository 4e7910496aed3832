"""From the batches' moments to cumulants.

A batch's cumulant is linearised about the whole record's, mean included. So the batches average
to the estimate, and their spread gives its standard error.
"""

cimport cython
from libc.math cimport pow, sqrt

from scantid._kernels.isa cimport *
from scantid._kernels.moments cimport offset_of
from scantid._kernels.centred cimport place, plane_size, third_place

cdef enum:
    MOST_TERMS = 52

# Samples at ascending times; a sign of -1 conjugates one.
cdef struct Product:
    int order
    int signs[4]
    Py_ssize_t times[4]

# Rows of the sums, with a factor for each.
cdef struct Terms:
    int count
    Py_ssize_t rows[MOST_TERMS]
    double complex factors[MOST_TERMS]


cdef inline void pair(Product *out, const Product *product, int i, int j) noexcept nogil:
    out.order = 2
    out.signs[0], out.times[0] = product.signs[i], product.times[i]
    out.signs[1], out.times[1] = product.signs[j], product.times[j]


cdef inline void without(Product *out, const Product *product, int left_out) noexcept nogil:
    cdef int i
    out.order = product.order - 1
    for i in range(3):
        out.signs[i] = product.signs[i + (i >= left_out)]
        out.times[i] = product.times[i + (i >= left_out)]


cdef inline void append(Terms *terms, Py_ssize_t row, double complex factor) noexcept nogil:
    terms.rows[terms.count], terms.factors[terms.count] = row, factor
    terms.count += 1


@cython.final
cdef class Moments:
    """Sums of the moments pass with a column for each batch, and each batch's share of the terms.

    `counts` divide the sums at each span from 0 to the longest lag.
    """

    cdef const double[:, ::1] sums
    cdef const double[::1] shares, totals, inverse_counts
    cdef int order, parts
    cdef Py_ssize_t max_lag
    cdef Py_ssize_t offsets[6]
    cdef Py_ssize_t sizes[5]
    cdef bint segmented

    def __cinit__(self, sums, shares, counts, int order, int parts, bint segmented):
        cdef Py_ssize_t max_lag = len(counts) - 1
        cdef Py_ssize_t seconds = parts * parts * (max_lag + 1)
        cdef int each
        if not (2 <= order <= 4 and len(shares) and len(counts) and sums.shape == (
                offset_of(order + 1, parts, max_lag) + seconds * seconds * (segmented and order == 4),
                len(shares))):
            raise ValueError("the sums do not fit the order, the lags and the batches")
        for each in range(1, order + 1):
            self.offsets[each + 1] = offset_of(each + 1, parts, max_lag)
            self.sizes[each] = plane_size(each, max_lag)
        self.sums, self.shares = sums, shares
        self.totals = sums[:self.offsets[max(order, 3)]].sum(axis=1)
        self.order, self.parts, self.max_lag = order, parts, max_lag
        self.inverse_counts, self.segmented = 1 / counts, segmented

    cdef inline void add(self, Terms *terms, const Product *product, double complex gain) noexcept nogil:
        """Each batch's part of a mean product, times `gain`."""
        cdef int order = product.order
        cdef const Py_ssize_t *t = &product.times[0]
        cdef Py_ssize_t span = t[order - 1] - t[0], size = self.sizes[order]
        cdef Py_ssize_t row = self.offsets[order] + (
            place(span, t[2] - t[0], t[1] - t[0]) if order == 4
            else third_place(span, t[1] - t[0]) if order == 3 else span)
        cdef double share = self.inverse_counts[span]
        cdef double complex early = 1j * product.signs[order > 2], late = 1j * product.signs[order - 1]
        gain = gain.real * share + 1j * (gain.imag * share)
        if self.parts == 2 and order > 2 and product.signs[0] == product.signs[1]:
            row += 4 * size
        append(terms, row, gain)
        if self.parts == 2:
            append(terms, row + size, gain * late)
        if self.parts == 2 and order > 1:
            append(terms, row + 2 * size, gain * early)
            append(terms, row + 3 * size, gain * early * late)

    cdef inline double complex whole(self, const Product *product) noexcept nogil:
        """The whole record's mean product, of a lower order."""
        cdef Terms terms
        cdef double complex mean = 0
        cdef int k
        terms.count = 0
        self.add(&terms, product, 1)
        for k in range(terms.count):
            mean += terms.factors[k] * self.totals[terms.rows[k]]
        return mean

    cdef void subtract_outer(self, Terms *terms, const Product *first,
                             const Product *second) noexcept nogil:
        """Each batch's part of the mean product of a segment's two second moments."""
        cdef Terms left, right
        cdef Py_ssize_t i, j, origin = self.offsets[2], count = self.offsets[3] - origin
        left.count = right.count = 0
        self.add(&left, first, -1)
        self.add(&right, second, 1)
        for i in range(left.count):
            for j in range(right.count):
                append(terms, self.offsets[5] + (left.rows[i] - origin) * count + right.rows[j] - origin,
                       left.factors[i] * right.factors[j])

    cdef double complex subtract_lower(self, Terms *terms, const Product *product) noexcept nogil:
        """Turn a moment into a cumulant, and return the part that all batches have in common."""
        cdef int i, order = product.order
        cdef double complex one, other, common = 0
        cdef double complex[2] slopes = [0, 0]  # in the mean's conjugate, and in the mean
        cdef Product first, second
        for i in range(1, 4 if order == 4 else 0):
            pair(&first, product, 0, i)
            pair(&second, product, 1 + (i == 1), 3 - (i == 3))
            if self.segmented:
                self.subtract_outer(terms, &first, &second)
                continue
            one, other = self.whole(&first), self.whole(&second)
            self.add(terms, &first, -other)
            self.add(terms, &second, -one)
            common += one * other
        if order > 2 and not self.segmented:
            for i in range(order):
                without(&first, product, i)
                slopes[self.parts == 2 and product.signs[i] > 0] += self.whole(&first)
            for i in range(self.parts):
                first.order, first.signs[0] = 1, 2 * i - 1
                self.add(terms, &first, -slopes[i])
        return common

    cdef void evaluate(self, const Terms *terms, int part, double *out) noexcept nogil:
        cdef column rows[MOST_TERMS]
        cdef double factors[MOST_TERMS]
        cdef Py_ssize_t k, batch, batches = self.shares.shape[0], whole = batches - batches % ST_PAD
        cdef double total
        for k in range(terms.count):
            rows[k] = &self.sums[terms.rows[k], 0]
            factors[k] = terms.factors[k].imag if part else terms.factors[k].real
        kernels().combine(out, rows, factors, terms.count, 0, whole)
        for batch in range(whole, batches):
            total = 0
            for k in range(terms.count):
                total += factors[k] * rows[k][batch]
            out[batch] = total

    def estimate(self, signs, const long long[:, ::1] lags, double[:, ::1] values,
                 double[::1] spreads, double[:, ::1] each=None, bint raw=False):
        """Write the cumulant's parts at each row of sorted `lags`, and the batches' spread about it.

        `each` takes the batches' own estimates of the real part. `raw` asks for the moments.
        """
        cdef Py_ssize_t point, k, count = lags.shape[0], batches = self.shares.shape[0]
        cdef int part, order = self.order
        cdef double[::1] found = self.shares.copy(), inverses = self.shares.copy()
        cdef double complex common = 0
        cdef double mean, miss, squares, constant
        cdef Product product = Product(2, [-1, 1, 0, 0], [0, 0, 0, 0])
        cdef double unit = pow(self.whole(&product).real, order / 2.0) or 1, shrink = 1 / unit
        cdef Terms terms
        if (len(signs), lags.shape[1], values.shape[0], values.shape[1], spreads.shape[0]) != (
                order, order - 1, count, self.parts, count) or (
                each is not None and (each.shape[0], each.shape[1]) != (count, batches)):
            raise ValueError("the outputs do not fit the lags")
        product.order = order
        for k in range(order):
            product.signs[k] = signs[k]
        for k in range(batches):
            inverses[k] = 1 / self.shares[k]
        with nogil:
            for point in range(count):
                for k in range(1, order):
                    product.times[k] = lags[point, order - 1 - k]
                    if not product.times[k - 1] <= product.times[k] <= self.max_lag:
                        raise ValueError("expected sorted lags")
                terms.count, squares = 0, 0
                self.add(&terms, &product, 1)
                if not raw:
                    common = self.subtract_lower(&terms, &product)
                for part in range(self.parts):
                    self.evaluate(&terms, part, &found[0])
                    mean, constant = 0, common.imag if part else common.real
                    for k in range(batches):
                        mean += found[k]
                    for k in range(batches):
                        miss = (found[k] * inverses[k] - mean) * shrink
                        squares += miss * miss * self.shares[k]
                    for k in range(batches if each is not None and part == 0 else 0):
                        each[point, k] = found[k] * inverses[k] + constant
                    values[point, part] = mean + constant
                spreads[point] = unit * sqrt(squares)
