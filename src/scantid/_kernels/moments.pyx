"""The moments pass: sums over t of products of a signal at t and at later times.

With R_g(t) = conj(x(t)) x(t+g) and, for a complex signal, Q_g(t) = x(t) x(t+g)::

    order 2   x(t)   . x(t+a)           at a
    order 3   R_b(t) . x(t+a)           at a(a+7)/2 + b, for b <= a
    order 4   R_c(t) . R_(a-b)(t+b)     at a(a+1)(a+2)/6 + b(b+1)/2 + c, for c <= b <= a

A complex signal has a plane of sums for each family (R, Q), each part (real, imaginary) of the
earlier factor and each part of the later one, in that order. The orders lie end to end, from 1 up.
A pass of order 4 needs third moments only for its standard errors, so it scales them up from the
first ROUGH samples of each run.
"""

from libc.stdlib cimport calloc, free

from scantid._kernels.isa cimport *
from scantid._kernels.centred cimport load_part, pairs_of, place, plane_size, third_place
from scantid._kernels.spectra cimport *
from scantid._kernels.tiles cimport describe

cdef enum:
    TILE = 768  # long enough to hide the sum across lanes that ends each register tile
    ROUGH = 2 * TILE

cdef struct Work:
    void *memory
    double *x[2]
    double *pairs[4]  # R real, R imaginary, Q real, Q imaginary; a row for each gap
    Py_ssize_t pitch
    Frames frames


cdef Py_ssize_t offset_of(int order, int parts, Py_ssize_t max_lag) noexcept nogil:
    """Where the sums of `order` begin, and so the size of all below it."""
    cdef Py_ssize_t offset = 0
    cdef int lower
    for lower in range(1, order):
        offset += plane_size(lower, max_lag) * (1 if parts == 1 else 1 << min(lower, 3))
    return offset


cdef int open_work(Work *work, int parts, int order, Py_ssize_t max_lag,
                   Py_ssize_t n) noexcept nogil:
    """For runs of about n samples."""
    cdef Py_ssize_t i, span = TILE + padded(max_lag) + 2 * ST_PAD
    work.pitch = (span if order == 4 else TILE) | ST_PAD
    cdef Py_ssize_t family = (max_lag + 1) * work.pitch if order > 2 else 0
    work.memory = calloc(parts * span + parts * parts * family + ST_PAD, sizeof(double))
    cdef double *start = aligned(work.memory)
    for i in range(parts):
        work.x[i] = start + i * span
    for i in range(parts * parts):
        work.pairs[i] = start + parts * span + i * family
    work.frames = plan_frames(order, max_lag, n)
    return -1 if work.memory == NULL else 0


cdef void close_work(Work *work) noexcept nogil:
    free(work.frames.memory)
    free(work.memory)


cdef double direct_cost(int order, Py_ssize_t max_lag) noexcept nogil:
    """Roughly the nanoseconds that a plane takes for each sample, without spectra."""
    return plane_size(order, max_lag) / (25.0 if order == 2 else 90.0 if order == 3 else 45.0)


cdef bint suits_spectra(const Frames *frames, Py_ssize_t n) noexcept nogil:
    return frames.order > 2 and frames.max_lag > 12 and (
        frames_cost(frames, n) < n * direct_cost(frames.order, frames.max_lag))


cdef double part_sum(const Centred *series, int part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """The sum of a part less its reference."""
    cdef double samples[TILE]
    cdef double total = 0
    cdef Py_ssize_t n
    while start < stop:
        n = min(<Py_ssize_t>TILE, stop - start)
        kernels().load(samples, series.part[part], start - series.origin, n, series.reference[part])
        total += kernels().recentre(samples, 0, n)
        start += n
    return total


cdef void make_pairs(Work *work, int parts, bint overhang, bint uncovered, Py_ssize_t max_lag,
                     Py_ssize_t n) noexcept nogil:
    """With `uncovered`, only those that `add_uncovered` reads."""
    cdef const st_kernels *run = kernels()
    cdef column[2] x = [work.x[0], work.x[parts - 1]]
    cdef Py_ssize_t gap, length
    cdef st_pairs pairs
    cdef int k
    for gap in range(max_lag + 1):
        if uncovered and covers(max_lag, gap, max_lag - gap):
            continue
        length = n + padded(max_lag - gap) if overhang else n
        for k in range(parts * parts):
            pairs = pairs_of(x, x, parts, k // 2, k % 2, gap)
            run.multiply(work.pairs[k] + gap * work.pitch, pairs.now[0], pairs.later[0], pairs.sign,
                         pairs.now[1] if parts == 2 else NULL, pairs.later[1], length)


cdef void add_second(double *sums, column earlier, column later, Py_ssize_t max_lag,
                     Py_ssize_t n) noexcept nogil:
    cdef column shifted[8]
    cdef Py_ssize_t j, a = 0
    while a <= max_lag:
        for j in range(8):
            shifted[j] = later + a + j
        kernels().project(sums + a, shifted, min(8, max_lag + 1 - a), earlier, n)
        a += 8


cdef void add_third(double *sums, column pairs, column later, Py_ssize_t pitch, Py_ssize_t max_lag,
                    Py_ssize_t n) noexcept nogil:
    cdef column left[ST_CROSS_ROWS]
    cdef column right[ST_CROSS_COLUMNS]
    cdef double *out[ST_CROSS_ROWS]
    cdef Py_ssize_t i, a, b = 0, rows
    while b <= max_lag:
        for i in range(min(<Py_ssize_t>ST_CROSS_COLUMNS, max_lag + 1 - b)):
            right[i] = pairs + (b + i) * pitch
        a = b
        while a <= max_lag:
            rows = min(<Py_ssize_t>ST_CROSS_ROWS, max_lag + 1 - a)
            for i in range(rows):
                left[i], out[i] = later + a + i, sums + third_place(a + i, b)
            a += rows
            kernels().cross(out, left, rows, right, min(<Py_ssize_t>ST_CROSS_COLUMNS, a - b), n)
        b += ST_CROSS_COLUMNS


cdef void add_fourth(double *sums, column earlier, column later, Py_ssize_t pitch,
                     Py_ssize_t max_lag, Py_ssize_t n) noexcept nogil:
    """The middle lag runs innermost, so that the same few rows serve many tiles."""
    cdef column left[ST_CROSS_ROWS]
    cdef column right[ST_CROSS_COLUMNS]
    cdef double *out[ST_CROSS_ROWS]
    cdef Py_ssize_t i, b, gap, rows, c = 0
    while c <= max_lag:
        for i in range(min(<Py_ssize_t>ST_CROSS_COLUMNS, max_lag + 1 - c)):
            right[i] = earlier + (c + i) * pitch
        gap = 0
        while c + gap <= max_lag:
            for b in range(c, max_lag + 1 - gap):
                rows = min(<Py_ssize_t>ST_CROSS_ROWS, max_lag + 1 - gap - b)
                for i in range(rows):
                    left[i] = later + (gap + i) * pitch + b
                    out[i] = sums + place(b + gap + i, b, c)
                kernels().cross(out, left, rows, right, min(<Py_ssize_t>ST_CROSS_COLUMNS, b + 1 - c), n)
            gap += ST_CROSS_ROWS
        c += ST_CROSS_COLUMNS


cdef void add_uncovered(double *sums, column earlier, column later, Py_ssize_t pitch,
                        Py_ssize_t max_lag, Py_ssize_t n) noexcept nogil:
    """The few fourth moments that spectra leave out."""
    cdef column shifted[LEAST_SLACK]
    cdef double found[LEAST_SLACK]
    cdef Py_ssize_t c, gap, k, count
    for c in range(max_lag + 1):
        gap = max_lag - c
        while gap >= 0 and not covers(max_lag, c, gap):
            count = max_lag + 1 - c - gap
            for k in range(count):
                shifted[k], found[k] = later + gap * pitch + c + k, 0
            kernels().project(found, shifted, count, earlier + c * pitch, n)
            for k in range(count):
                sums[place(c + k + gap, c + k, c)] += found[k]
            gap -= 1


cdef int add_tiles(Work *work, const Centred *series, Py_ssize_t start, Py_ssize_t stop,
                   Py_ssize_t end, int order, Py_ssize_t max_lag, Py_ssize_t thirds,
                   double *sums) noexcept nogil:
    """At order 4, third moments come from the first `thirds` samples. -1 if memory ran out."""
    cdef int parts = series.parts, plane, early, late, family
    cdef Py_ssize_t n, reach, first = start
    cdef bint with_third, spectra = suits_spectra(&work.frames, stop - start)
    cdef double *second = sums + offset_of(2, parts, max_lag)
    cdef double *third = sums + offset_of(min(order, 3), parts, max_lag)
    cdef double *fourth = sums + offset_of(order, parts, max_lag)
    while start < stop:
        n = min(<Py_ssize_t>TILE, stop - start)
        reach = min(max_lag, end - 1 - start)
        for early in range(parts):
            sums[early] += load_part(work.x[early], series, early, start, n, start, end)
            load_part(work.x[early] + n, series, early, start + n,
                      padded(n) - n + max_lag + ST_PAD, start, end)
        with_third = not spectra if order == 3 else order == 4 and start - first < thirds
        start += n
        n = padded(n)
        if order == 4 or with_third:
            make_pairs(work, parts, order == 4, spectra and not with_third, max_lag, n)
        for plane in range(1 if parts == 1 else 8):
            family, early, late = plane // 4 * 2, plane // 2 % 2, plane % 2
            if not family:
                add_second(second + plane * plane_size(2, max_lag), work.x[early], work.x[late],
                           reach, n)
            if with_third:
                add_third(third + plane * plane_size(3, max_lag), work.pairs[family + early],
                          work.x[late], work.pitch, max_lag, n)
            if order == 4 and spectra:
                add_uncovered(fourth + plane * plane_size(4, max_lag), work.pairs[family + early],
                              work.pairs[family + late], work.pitch, max_lag, n)
            elif order == 4:
                add_fourth(fourth + plane * plane_size(4, max_lag), work.pairs[family + early],
                           work.pairs[family + late], work.pitch, reach, n)
    if order == 4 and 0 < thirds < stop - first:
        for n in range(fourth - third):
            third[n] *= (stop - first) / <double>thirds
    return add_by_frames(&work.frames, series, first, stop, end, fourth) if spectra else 0


cdef int add_moments(const Centred *series, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t end,
                     int order, Py_ssize_t max_lag, double *sums) noexcept nogil:
    """Add the terms from t = start to stop, with zeros from `end` on. -1 if memory ran out.

    Order 4 leaves out the third moments. Unless stop is `end`, stop - start must be a multiple of ST_PAD.
    """
    cdef Work work
    if open_work(&work, series.parts, order, max_lag, stop - start) < 0:
        return -1
    cdef int status = add_tiles(&work, series, start, stop, end, order, max_lag, 0, sums)
    close_work(&work)
    return status


def cost(int order, int parts, Py_ssize_t max_lag):
    """Roughly the nanoseconds that a sample of a long run takes, and the least such run."""
    cdef Frames frames = plan_frames(order, max_lag, 1 << 30)
    cdef Py_ssize_t planes = 1 if parts == 1 else 4 if order == 2 else 8
    # Long enough to pay for the inverse transforms, yet short enough to obey Ctrl-C where it can.
    cdef double once = frames_cost(&frames, 0), each = frames_cost(&frames, frames.hop) - once
    cdef Py_ssize_t n = frames.hop * <Py_ssize_t>min(16.0, max(once, 3e7 / planes) / max(each, 1.0))
    if suits_spectra(&frames, n):
        return 0.5 + planes * frames_cost(&frames, n) / n, n
    return 0.5 + planes * direct_cost(order, max_lag), 64


def offsets(int order, int parts, Py_ssize_t max_lag):
    """Where the sums of each order from 1 begin, and where the last end."""
    return [offset_of(each, parts, max_lag) for each in range(1, order + 2)]


cdef class MomentKernel:
    """A real or complex vector, whose first entry is sample `origin` of a record."""

    cdef Centred series
    cdef object samples
    cdef Py_ssize_t origin, stop

    def __cinit__(self, pieces, Py_ssize_t origin):
        self.samples, self.origin = pieces[0], origin
        self.series.origin, self.stop = origin, origin + len(self.samples)
        self.series.parts = 1 + (self.samples.dtype.kind == "c")
        describe(&self.series.part[0], self.samples.real, len(self.samples))
        if self.series.parts == 2:
            describe(&self.series.part[1], self.samples.imag, len(self.samples))

    cdef Centred centred(self, const long long[:, ::1] runs, reference, shift) except *:
        cdef Centred series = self.series
        cdef Py_ssize_t k
        if runs.shape[0] == 0 or runs.shape[1] != 2:
            raise ValueError("expected starts and stops")
        for k in range(runs.shape[0]):
            if not self.origin <= runs[k, 0] <= runs[k, 1] <= self.stop:
                raise ValueError("samples out of range")
        series.reference[0], series.reference[1] = reference.real, reference.imag
        series.shift[0], series.shift[1] = shift.real, shift.imag
        return series

    def total(self, const long long[:, ::1] runs, reference):
        """The sum of samples less `reference`, as a complex number."""
        cdef Centred series = self.centred(runs, reference, 0)
        cdef double[2] sums = [0, 0]
        cdef Py_ssize_t k
        cdef int part
        with nogil:
            for k in range(runs.shape[0]):
                for part in range(series.parts):
                    sums[part] += part_sum(&series, part, runs[k, 0], runs[k, 1])
        return complex(sums[0], sums[1])

    def copy(self, long long[:, ::1] run, reference, shift, double[:, ::1] out):
        """Write the centred parts of one run, as far as it is at hand, to the rows of `out`."""
        run[0, 1] = min(run[0, 1], self.stop)
        cdef Centred series = self.centred(run, reference, shift)
        cdef Py_ssize_t part, n = min(run[0, 1] - run[0, 0], out.shape[1])
        with nogil:
            for part in range(min(series.parts, out.shape[0])):
                load_part(&out[part, 0], &series, part, run[0, 0], n, run[0, 0], run[0, 1])

    def add(self, const long long[:, ::1] runs, Py_ssize_t end, reference, shift, int order,
            Py_ssize_t max_lag, double[:, ::1] sums):
        """Write each run's moments to its row of zeros in `sums`, with zeros from sample `end` on."""
        cdef Centred series = self.centred(runs, reference, shift)
        cdef Py_ssize_t k
        cdef Work work
        cdef int status = 0
        end = min(end, self.stop)
        for k in range(runs.shape[0]):
            if runs[k, 1] > end or (runs[k, 1] < end and (runs[k, 1] - runs[k, 0]) % ST_PAD):
                raise ValueError("a run must be whole vectors, or reach the end")
        self.prepare(&work, runs.shape[0], runs[0, 1] - runs[0, 0], order, max_lag, sums, 0)
        with nogil:
            for k in range(runs.shape[0]):
                status |= add_tiles(&work, &series, runs[k, 0], runs[k, 1], end, order, max_lag,
                                    ROUGH, &sums[k, 0])
        close_work(&work)
        if status:
            raise MemoryError

    def add_segments(self, const long long[:, ::1] runs, Py_ssize_t length, Py_ssize_t step,
                     int order, Py_ssize_t max_lag, double[:, ::1] sums):
        """Add the moments of the segments within each run, each less its own mean.

        At order 4, the sums end with those of the outer product of a segment's second moments.
        """
        cdef Centred series = self.centred(runs, 0, 0)
        cdef Py_ssize_t k, i, j, start, parts = series.parts
        cdef Py_ssize_t count = parts * parts * (max_lag + 1), size = offset_of(order + 1, parts, max_lag)
        cdef double *second
        cdef double *own
        cdef double *outer
        cdef Work work
        cdef int status = 0
        if length < 1 or step < 1:
            raise ValueError("segments need a length and a step")
        self.prepare(&work, runs.shape[0], length, order, max_lag, sums, count * count * (order == 4))
        own = <double *>calloc(count, sizeof(double))
        if own == NULL:
            close_work(&work)
            raise MemoryError
        with nogil:
            for k in range(runs.shape[0]):
                start, second, outer = runs[k, 0], &sums[k, parts], &sums[k, 0] + size
                while start + length <= runs[k, 1]:
                    for i in range(parts):
                        kernels().load(&series.reference[i], series.part[i], start - series.origin, 1, 0)
                        series.shift[i] = part_sum(&series, i, start, start + length) / length
                    status |= add_tiles(&work, &series, start, start + length, start + length,
                                        order, max_lag, 0, &sums[k, 0])
                    start += step
                    if order == 4:
                        for i in range(count):
                            for j in range(count):
                                outer[i * count + j] += second[i] * second[j]
                        for i in range(count):
                            own[i] += second[i]
                            second[i] = 0
                for i in range(count):
                    second[i] += own[i]
                    own[i] = 0
        free(own)
        close_work(&work)
        if status:
            raise MemoryError

    cdef int prepare(self, Work *work, Py_ssize_t runs, Py_ssize_t n, int order,
                     Py_ssize_t max_lag, double[:, ::1] sums, Py_ssize_t extra) except -1:
        if not 2 <= order <= 4 or max_lag < 0 or sums.shape[0] != runs or (
                sums.shape[1] != offset_of(order + 1, self.series.parts, max_lag) + extra):
            raise ValueError("the sums do not fit the order and the lags")
        if open_work(work, self.series.parts, order, max_lag, n) < 0:
            raise MemoryError
        return 0
