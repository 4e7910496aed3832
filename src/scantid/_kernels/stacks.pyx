"""Small linear algebra for one record, or for the live lanes of a stack. Other lanes get zeros."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport fabs, sqrt

import numpy as np

from scantid._stack import live

cdef object zeros = np.zeros, ndarray = np.ndarray, FLOAT = np.dtype(np.float64), INTEGER = np.dtype(np.int64)
cdef unsigned char ALONE = 1


cdef class Lanes:
    """Those of a call, whose main argument has so many `axes` for each record."""

    def __cinit__(self, array, int axes):
        cdef const unsigned char[::1] flags
        self.count, self.live, self.shape, self.held = 1, &ALONE, (), []
        if getattr(array, "ndim", 0) > axes:
            flags = mask = live().view(np.uint8)
            self.count, self.live, self.shape = flags.shape[0], &flags[0], (flags.shape[0],)
            self.held.append(mask)

    cdef Stacked view(self, array, int axes) except *:
        """An array of 8-byte entries where it lies. Without an axis for them, the lanes share it."""
        cdef Py_buffer buffer
        cdef Stacked out = Stacked(NULL, 0, 0, 1, 1)
        PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
        cdef int last = buffer.ndim - 1
        cdef bint sound = buffer.itemsize == 8 and (
            buffer.ndim == axes or (buffer.ndim == axes + 1 and (buffer.shape[0],) == self.shape))
        if sound:
            out.data, out.apart = <double *>buffer.buf, buffer.strides[0] // 8 if buffer.ndim > axes else 0
            if axes > 0:
                out.columns = buffer.shape[last]
                sound = buffer.strides[last] == 8 or out.columns < 2 or buffer.len == 0
            if axes > 1:
                out.rows, out.pitch = buffer.shape[last - 1], buffer.strides[last - 1] // 8
        PyBuffer_Release(&buffer)
        if not sound:
            raise ValueError("an array does not fit the lanes")
        self.held.append(array)
        return out

    cdef Stacked read(self, array, int axes, bint integers=False) except *:
        """The same for an argument of any type and layout."""
        kind = INTEGER if integers else FLOAT
        if type(array) is not ndarray or array.dtype is not kind or (axes and array.strides[array.ndim - 1] != 8):
            array = np.array(array, kind, order="C")
        return self.view(array, axes)

    cdef object make(self, Stacked *out, tuple shape):
        """A result of this `shape` for each record."""
        array = zeros(self.shape + shape)
        out[0] = self.view(array, len(shape))
        return array


cdef inline void add_multiple(double *to, double factor, const double *row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        to[k] += factor * row[k]


def cholesky(matrices):
    """The upper factor, and the least share of a diagonal entry that is left as its pivot."""
    cdef Lanes lanes = Lanes(matrices, 2)
    cdef Stacked given = lanes.read(matrices, 2), root, least
    cdef Py_ssize_t lane, i, k, n = given.rows
    cdef double *row
    cdef double pivot
    if given.columns != n:
        raise ValueError("expected square matrices")
    roots, pivots = lanes.make(&root, (n, n)), lanes.make(&least, ())
    with nogil:
        for lane in range(lanes.count):
            pivot = lanes.live[lane]
            for i in range(n * lanes.live[lane]):
                row = at(root, lane, i) + i
                add_multiple(row, 1, at(given, lane, i) + i, n - i)
                for k in range(i):
                    add_multiple(row, -at(root, lane, k)[i], at(root, lane, k) + i, n - i)
                if not 0 < row[0] < 1e308:
                    pivot = 0
                    break
                pivot = min(pivot, row[0] / at(given, lane, i)[i])
                scale(row, 1 / sqrt(row[0]), n - i)
            at(least, lane, 0)[0] = pivot
    return roots, pivots[()]


cdef inline void scale(double *row, double factor, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        row[k] *= factor


def substituted(roots, rows, bint and_back):
    """Each row times the inverse of an upper factor and then, `and_back`, of its transpose."""
    cdef Lanes lanes = Lanes(roots, 2)
    cdef Stacked root = lanes.read(roots, 2), given = lanes.read(rows, 2), out
    cdef Py_ssize_t lane, r, i, k, n = root.rows
    cdef double *row
    cdef double *factor
    cdef double total
    if not root.columns == given.columns == n:
        raise ValueError("the rows do not fit the factor")
    solved = lanes.make(&out, (given.rows, n))
    with nogil:
        for lane in range(lanes.count):
            for i in range(n * lanes.live[lane]):
                factor = at(root, lane, i)
                total = 1 / factor[i]
                for r in range(given.rows):
                    row = at(out, lane, r)
                    row[i] = (row[i] + at(given, lane, r)[i]) * total
                    add_multiple(row + i + 1, -row[i], factor + i + 1, n - i - 1)
            for r in range(given.rows * lanes.live[lane] * and_back):
                row = at(out, lane, r)
                for i in range(n - 1, -1, -1):
                    factor, total = at(root, lane, i), row[i]
                    for k in range(i + 1, n):
                        total -= factor[k] * row[k]
                    row[i] = total / factor[i]
    return solved


cdef void multiply(Stacked out, Stacked left, Stacked right, Py_ssize_t lane) noexcept nogil:
    """Add left times right, skipping the zeros of right."""
    cdef Py_ssize_t i, j, r
    cdef double entry
    cdef double *to = at(out, lane, 0)
    cdef const double *source = at(left, lane, 0)
    for i in range(right.rows):
        for j in range(right.columns):
            entry = at(right, lane, i)[j]
            if entry != 0:
                for r in range(left.rows):
                    to[r * out.pitch + j] += entry * source[r * left.pitch + i]


def along(rows, directions):
    """``rows @ directions``, where the directions are mostly zeros."""
    cdef Lanes lanes = Lanes(rows, 2)
    cdef Stacked left = lanes.read(rows, 2), right = lanes.read(directions, 2), out
    cdef Py_ssize_t lane
    if left.columns != right.rows:
        raise ValueError("the directions do not fit the rows")
    product = lanes.make(&out, (left.rows, right.columns))
    with nogil:
        for lane in range(lanes.count):
            if lanes.live[lane]:
                multiply(out, left, right, lane)
    return product


def congruent(matrices, directions):
    """``directions.T @ matrix @ directions``, for such directions."""
    cdef Lanes lanes = Lanes(matrices, 2)
    cdef Stacked matrix = lanes.read(matrices, 2), right = lanes.read(directions, 2), out, half
    cdef Py_ssize_t lane, i, j
    if not matrix.rows == matrix.columns == right.rows:
        raise ValueError("the directions do not fit the matrix")
    product = lanes.make(&out, (right.columns, right.columns))
    half = lanes.view(zeros((right.rows, right.columns)), 2)
    with nogil:
        for lane in range(lanes.count):
            if lanes.live[lane]:
                multiply(half, matrix, right, lane)
                for i in range(right.rows):
                    for j in range(right.columns):
                        if at(right, lane, i)[j] != 0:
                            add_multiple(at(out, lane, j), at(right, lane, i)[j], at(half, 0, i), right.columns)
                    for j in range(right.columns):
                        at(half, 0, i)[j] = 0
    return product


def relative_size(steps, points, units):
    """The largest entry of a step over that of a point, or over 1; each entry times its unit."""
    cdef Lanes lanes = Lanes(steps, 1)
    cdef Stacked step = lanes.read(steps, 1), point = lanes.read(points, 1), unit = lanes.read(units, 1), out
    cdef Py_ssize_t lane, k
    cdef double top, bottom, entry
    if not step.columns == point.columns == unit.columns:
        raise ValueError("expected vectors of one length")
    sizes = lanes.make(&out, ())
    for lane in range(lanes.count):
        top, bottom = 0, 1
        for k in range(step.columns * lanes.live[lane]):
            entry = fabs(at(step, lane, 0)[k] * at(unit, lane, 0)[k])
            top = entry if entry > top or entry != entry else top
            bottom = max(bottom, fabs(at(point, lane, 0)[k] * at(unit, lane, 0)[k]))
        at(out, lane, 0)[0] = top / bottom
    return sizes[()]
