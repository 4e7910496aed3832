"""Tiles of a matrix whose columns are signals at shifted addresses.

Row k, column j of an input is ``signal[k - delay - j] - centre``. A plain matrix has one tap
per input.
"""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from scantid._kernels.isa cimport *

import numpy as np

cdef dict TYPE_OF = {np.dtype(name): kind for name, kind in {
    "f8": ST_F64, "f4": ST_F32, "i1": ST_I8, "u1": ST_U8, "b1": ST_U8, "i2": ST_I16, "u2": ST_U16,
    "i4": ST_I32, "i8": ST_I64}.items()}


def readable(array):
    """Whether the kernels can read `array` where it lies."""
    return array.dtype in TYPE_OF and array.flags.aligned


cdef int describe(st_signal *signal, object array, Py_ssize_t length) except -1:
    """Point at a vector, or a matrix's first column. The caller keeps `array` alive."""
    cdef Py_buffer view
    if not readable(array) or len(array) != length:
        raise ValueError(f"expected {length} aligned native numbers")
    signal.type = TYPE_OF[array.dtype]
    PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    signal.data = <const char *>view.buf
    signal.stride = view.strides[0]
    PyBuffer_Release(&view)
    return 0


cdef inline Py_ssize_t pitch_of(Py_ssize_t taps) noexcept nogil:
    return ST_TILE + padded(taps - 1) + ST_PAD


cdef inline Py_ssize_t copies_of(Py_ssize_t taps) noexcept nogil:
    """Many taps get a copy of their signal at each shift, so that every load is aligned."""
    return kernels().lanes if taps > 8 else 1


cdef inline Py_ssize_t sideways(const Input *source) noexcept nogil:
    """The bytes from an input to the next, which lies abreast of it."""
    return source[1].signal.data - source.signal.data


cdef int open_tile(Tile *tile, const LagMatrix *matrix, Py_ssize_t work_columns) noexcept nogil:
    cdef Py_ssize_t i, j, shift, taps, size = 0, spare = 4 * ST_TILE
    for i in range(matrix.n_inputs):
        taps = matrix.inputs[i].taps
        size += copies_of(taps) * pitch_of(taps)
        spare = max(spare, pitch_of(taps) + ST_PAD)
    size += spare + (1 + work_columns + matrix.made.count) * ST_TILE
    tile.memory = calloc(size + matrix.n_columns + work_columns + ST_PAD, sizeof(double))
    if tile.memory == NULL:
        return -1
    tile.weight = aligned(tile.memory)
    tile.work = tile.weight + ST_TILE
    tile.made = tile.work + work_columns * ST_TILE
    tile.spare = tile.made + matrix.made.count * ST_TILE
    tile.samples = tile.spare + spare
    tile.columns = <column *>(tile.weight + size)

    cdef double *samples = tile.samples
    cdef column *columns = tile.columns
    for i in range(matrix.n_inputs):
        taps = matrix.inputs[i].taps
        for j in range(taps - matrix.inputs[i].guard):
            shift = (taps - 1 - j) % copies_of(taps)
            columns[j] = samples + shift * pitch_of(taps) + (taps - 1 - j - shift)
        columns += taps - matrix.inputs[i].guard
        samples += copies_of(taps) * pitch_of(taps)
    for j in range(matrix.made.count):
        columns[j] = tile.made + j * ST_TILE
    for j in range(work_columns):
        columns[matrix.made.count + j] = tile.work + j * ST_TILE
    return 0


cdef void close_tile(Tile *tile) noexcept nogil:
    free(tile.memory)


cdef bint load_signal(double *out, const LagMatrix *matrix, Py_ssize_t i, Py_ssize_t first,
                      Py_ssize_t n) noexcept nogil:
    """Load n centred samples of input i. Returns whether any is not finite."""
    cdef Py_ssize_t k, begin = min(max(-first, 0), n)
    cdef Py_ssize_t end = max(min(matrix.length - first, n), begin)
    cdef double centre = matrix.centres[i], outside = 0 if matrix.pad_with_centre else -centre
    for k in range(begin):
        out[k] = outside
    for k in range(end, n):
        out[k] = outside
    if matrix.inputs[i].as_sides and end > begin:
        kernels().load(out + begin, matrix.inputs[i].signal, first + begin, end - begin, 0.5)
        kernels().clip(out, out, 1, 0.5, padded(n))
        return False
    return end > begin and kernels().load(
        out + begin, matrix.inputs[i].signal, first + begin, end - begin, centre)


cdef int load_tile(Tile *tile, const LagMatrix *matrix, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    """Load n rows, and zero the weight of those that are lost. Returns what it met."""
    cdef Py_ssize_t i = 0, j, taps, pitch, width, start
    cdef double *samples = tile.samples
    cdef const Input *source
    cdef column row
    cdef int broken, met = 0
    while i < matrix.n_inputs:
        source = &matrix.inputs[i]
        taps, pitch, width = source.taps, pitch_of(source.taps), source.abreast
        start = first - source.delay - (taps - 1) - matrix.origin
        if width > 1 and 0 <= start <= matrix.length - n:
            broken = kernels().load_rows(samples, pitch, source.signal, sideways(source), width,
                                         start, n, matrix.length, matrix.centres + i)
        else:
            width = 1
            broken = load_signal(samples, matrix, i, start, n + taps - 1)
        met |= NOT_FINITE * broken
        for j in range(width if matrix.limits else 0):
            broken |= kernels().censor(samples + j * pitch, matrix.limits[i + j], n + taps - 1)
        met |= LOST * broken
        for j in range(width if broken else 0):
            met |= INFINITE * kernels().scrub(samples + j * pitch, taps, tile.weight, tile.spare,
                                              padded(n))
        for j in range(width):
            if source[j].gain != 1:
                row = samples + j * pitch
                kernels().combine(<double *>row, &row, &source[j].gain, 1, 0, padded(n + taps - 1))
        for j in range(1, copies_of(taps)):
            memcpy(samples + j * pitch, samples + j, (n + taps - 1 - j) * sizeof(double))
        samples += width * copies_of(taps) * pitch
        i += width
    if matrix.made.count:
        matrix.made.fill(matrix, tile.made, first, n)
    return met


cdef void look_ahead(st_ahead *ahead, const LagMatrix *matrix, Py_ssize_t first,
                     Py_ssize_t n) noexcept nogil:
    """List where n rows lie. The loads can keep up with a lone signal by themselves."""
    cdef Py_ssize_t i = 0, done, stride
    cdef const Input *source
    ahead.taken = ahead.count = 0
    while matrix.n_inputs > 1 and i < matrix.n_inputs:
        source, done, stride = &matrix.inputs[i], 0, matrix.inputs[i].signal.stride
        while 0 < stride <= 16 * source.abreast and done < n * stride and ahead.count < ST_MOST_PIECES:
            ahead.pieces[ahead.count] = source.signal.data + (first - matrix.origin) * stride + done
            ahead.count += 1
            done += ST_PIECE
        i += source.abreast


def shortest_runs(readings):
    """The length and the number of the shortest runs of equal readings between two changes.

    A lost reading hides its neighbours' ends. It stops at the first run of one.
    """
    cdef st_signal signal
    cdef double[64] tile
    cdef double last = 0
    cdef Py_ssize_t k, start = -1, count = 0, length = len(readings), shortest = length + 1
    describe(&signal, readings, length)
    for k in range(length):
        if k % 64 == 0:
            kernels().load(tile, signal, k, min(64, length - k), 0)
        if k and tile[k % 64] != last:
            if tile[k % 64] + last != tile[k % 64] + last:
                start = -1
            else:
                if start >= 0 and k - start <= shortest:
                    shortest, count = k - start, 1 + count * (k - start == shortest)
                start = k
            if shortest == 1:
                break
        last = tile[k % 64]
    return shortest, count


cdef class Maker:
    """What makes further columns."""


cdef class Columns:
    """Vectors and matrices of equal length, whose first row is sample `origin` of a record.

    `taps`, `delays` and `centres` have an entry for each column of each array. With
    `last_as_sides`, the last array is bits, which read as -1/2 and 1/2. A row is also lost to a
    NaN in so many further lags as its input's entry of `guards`. Any `gains` multiply the inputs.
    """

    def __cinit__(self, arrays, Py_ssize_t origin, taps, delays, const double[::1] centres,
                  bint pad_with_centre=False, bint last_as_sides=False, guards=None, gains=None):
        cdef Py_ssize_t i = 0, j, width, n_inputs = centres.shape[0]
        cdef Py_ssize_t apart, tap, guard
        cdef bint in_rows
        cdef Input *source
        if not 0 < len(taps) == len(delays) == len(guards or taps) == len(gains or taps) == n_inputs:
            raise ValueError("expected taps, a delay, a centre, and any guard and gain for each input")
        self.arrays, self.centres = arrays, centres
        self.matrix = LagMatrix(<Input *>calloc(n_inputs, sizeof(Input)), &centres[0], NULL,
                             n_inputs, 0, origin, len(arrays[0]), pad_with_centre,
                             Made(0, NULL, NULL, NULL, False))
        if self.matrix.inputs == NULL:
            raise MemoryError
        for array in arrays:
            source, width = &self.matrix.inputs[i], array.shape[1] if array.ndim == 2 else 1
            if not 0 < width <= n_inputs - i:
                raise ValueError("expected taps for each column")
            describe(&source.signal, array, self.matrix.length)
            apart = array.strides[1] if width > 1 else 0
            in_rows = 0 < width * apart <= source.signal.stride
            for j in range(width):
                tap, guard = taps[i + j], guards[i + j] if guards else 0
                if tap < 0 or guard < 0 or tap + guard == 0:
                    raise ValueError("expected taps or a guard for each input")
                source[j] = Input(source.signal, tap + guard, delays[i + j], 1, guard,
                                  last_as_sides and i == n_inputs - 1, gains[i + j] if gains else 1)
                source[j].signal.data += j * apart
                in_rows &= tap == 1 and not guard and source[j].delay == source.delay
                self.matrix.n_columns += tap
            for j in range(width * in_rows):
                source[j].abreast = width - j
            i += width
        if i != n_inputs:
            raise ValueError("expected a column for each input")

    def __dealloc__(self):
        free(self.matrix.inputs)

    cdef LagMatrix with_made(self, Maker maker) except *:
        cdef LagMatrix matrix = self.matrix
        if maker is not None:
            if maker.sources > matrix.n_inputs:
                raise ValueError("the maker needs more inputs")
            matrix.made, matrix.n_columns = maker.made, matrix.n_columns + maker.made.count
        return matrix

    def multiply(self, Py_ssize_t first, const double[::1] factors, double[::1] out, Maker maker=None):
        """Write row(first + k) . factors to out[k]; NaN for a row that is not finite."""
        cdef Tile tile
        cdef Py_ssize_t k, n, done = 0
        cdef double nan = float("nan")
        cdef LagMatrix matrix = self.with_made(maker)
        if not 0 < factors.shape[0] == matrix.n_columns:
            raise ValueError("expected a factor for each column")
        matrix.made.factors = &factors[0] + self.matrix.n_columns
        if open_tile(&tile, &matrix, 1) < 0:
            raise MemoryError
        with nogil:
            while done < out.shape[0]:
                n = min(<Py_ssize_t>ST_TILE, out.shape[0] - done)
                for k in range(n):
                    tile.weight[k] = 1
                load_tile(&tile, &matrix, first + done, n)
                kernels().combine(tile.work, tile.columns, &factors[0], factors.shape[0], 0,
                                  padded(n))
                for k in range(n):
                    out[done + k] = tile.work[k] if tile.weight[k] else nan
                done += n
        close_tile(&tile)
