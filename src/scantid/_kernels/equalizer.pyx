"""The equaliser pass: correlations of the input with a function of a filter's output.

Its features are the columns of a matrix of lags, then products of two or three of them, then 1.
"""

from libc.string cimport memset

from scantid._kernels.isa cimport *
from scantid._kernels.tiles cimport *
from scantid._kernels.residuals cimport *

cdef enum:
    HEAD = 10  # an st_slicer_sums, the residuals' Tails, and whether a sample was not finite
    SCRATCH = 5  # two outputs, two misses and the choices

HEAD_SIZE, SPELL_LENGTH = HEAD, SPELL


# A sweep over runs of rows, a tile at a time. The tile holds `n` rows, and `done` came before it.
cdef struct Sweep:
    LagMatrix matrix
    Tile tile
    const long long *products  # three columns each; the last may be -1
    const long long *run
    const long long *end
    Py_ssize_t n_products, first, n, done
    int broken  # a sample was not finite
    double *output
    double *miss
    double *choice


cdef bint next_tile(Sweep *sweep) noexcept nogil:
    """Load the next tile of features; past the last one, free the sweep and return False."""
    cdef Tile *tile = &sweep.tile
    cdef Py_ssize_t k
    cdef const long long *factors
    cdef double *out
    sweep.first += sweep.n
    sweep.done += sweep.n
    while sweep.run < sweep.end and sweep.first >= sweep.run[1]:
        sweep.run += 2
        sweep.first = sweep.run[0] if sweep.run < sweep.end else 0
    if sweep.run == sweep.end:
        close_tile(tile)
        return False
    cdef Py_ssize_t n = min(<Py_ssize_t>ST_TILE, sweep.run[1] - sweep.first)
    for k in range(n):
        tile.weight[k] = 1
    for k in range(n, padded(n)):
        tile.weight[k] = 0
    sweep.broken |= load_tile(tile, &sweep.matrix, sweep.first, n) & NOT_FINITE
    sweep.n, n = n, padded(n)
    for k in range(sweep.n_products):
        factors, out = sweep.products + 3 * k, tile.work + k * ST_TILE
        kernels().multiply(out, tile.columns[factors[0]], tile.columns[factors[1]], 0, NULL, NULL, n)
        if factors[2] >= 0:
            kernels().multiply(out, out, tile.columns[factors[2]], 0, NULL, NULL, n)
    return True


cdef class Slicer:
    """Standardised points, with a row of `values` for each of one or two dimensions."""

    cdef st_slicer slicer
    cdef const double[:, ::1] values
    cdef const double[::1] log_priors

    def __cinit__(self, values, log_priors, double spacing):
        self.values, self.log_priors = values, log_priors
        if values.shape[1] != len(log_priors) or len(log_priors) < 2 or not 0 < len(values) < 3:
            raise ValueError("expected a prior for each of two or more points")
        self.slicer.levels, self.slicer.dimensions = len(log_priors), len(values)
        self.slicer.values, self.slicer.log_priors = &self.values[0, 0], &self.log_priors[0]
        self.slicer.gain, self.slicer.spacing = 1, spacing

    def weigh(self, const float[:, ::1] outputs, Py_ssize_t rails, double variance,
              float[:, ::1] means, float[::1] heights):
        """Write the expected symbol of each output, and its log-likelihood bar the constant.

        A row of `outputs` has one part or two. Any past the `rails` holds only noise.
        """
        cdef st_slicer own = self.slicer
        cdef st_slicer_sums sums
        cdef Py_ssize_t first, n, k, d, rail, count = outputs.shape[0], parts = outputs.shape[1]
        cdef double[8 * ST_TILE + ST_PAD] memory
        cdef double *y = aligned(memory)
        cdef double *miss = y + 2 * ST_TILE
        cdef double *weight = y + 4 * ST_TILE
        cdef double *height = y + 6 * ST_TILE
        if not (own.dimensions <= rails <= parts <= 2 and means.shape[1] == parts
                and means.shape[0] == heights.shape[0] == count):
            raise ValueError("the outputs do not fit")
        own.variance = variance
        with nogil:
            memset(y, 0, 8 * ST_TILE * sizeof(double))
            memset(&sums, 0, sizeof(sums))
            for k in range(ST_TILE):
                weight[k] = 1
            first = 0
            while first < count:
                n = min(count - first, <Py_ssize_t>ST_TILE)
                for d in range(parts):
                    for k in range(n):
                        y[d * ST_TILE + k] = outputs[first + k, d]
                for rail in range(rails // own.dimensions):
                    kernels().slice(&own, y + rail * ST_TILE, weight, miss + rail * ST_TILE,
                                    weight + ST_TILE, height + rail * ST_TILE, padded(n), &sums)
                for k in range(n if parts > rails else 0):
                    miss[ST_TILE + k] = -y[ST_TILE + k]
                    height[ST_TILE + k] = y[ST_TILE + k] * y[ST_TILE + k] * (-0.5 / variance)
                for d in range(parts):
                    for k in range(n):
                        means[first + k, d] = y[d * ST_TILE + k] + miss[d * ST_TILE + k]
                for k in range(n):
                    heights[first + k] = height[k] + height[ST_TILE + k]
                first += n


cdef class EqualizerKernel:
    """The features of a received signal. A sample beyond its column's limit counts as lost."""

    cdef Columns columns
    cdef const double[::1] limits
    cdef const long long[:, ::1] products
    cdef Py_ssize_t count

    def __cinit__(self, Columns columns not None, limits, products):
        self.columns, self.limits, self.products = columns, limits, products
        cdef Py_ssize_t p = columns.matrix.n_columns
        if len(limits) != p or products.shape[1] != 3 or (len(products) and not (
                0 <= products[:, :2].min() and products.max() < p)):
            raise ValueError("expected a limit for each column, and products of columns")
        self.count = p + len(products) + 1

    cdef int open(self, Sweep *sweep, const long long[:, ::1] runs, bint with_products) except -1:
        cdef Py_ssize_t k, extra = self.products.shape[0]
        if runs.shape[1] != 2 or not runs.shape[0]:
            raise ValueError("expected starts and stops")
        sweep.matrix = self.columns.matrix
        sweep.matrix.limits, sweep.n_products = &self.limits[0], extra * with_products
        sweep.products = &self.products[0, 0] if extra else NULL
        sweep.run, sweep.end = &runs[0, 0], &runs[0, 0] + 2 * runs.shape[0]
        sweep.first, sweep.n, sweep.done, sweep.broken = runs[0, 0], 0, 0, 0
        if open_tile(&sweep.tile, &sweep.matrix, extra + 1 + SCRATCH) < 0:
            raise MemoryError
        for k in range(ST_TILE):
            sweep.tile.work[extra * ST_TILE + k] = 1
        sweep.output = sweep.tile.work + (extra + 1) * ST_TILE
        sweep.miss, sweep.choice = sweep.output + 2 * ST_TILE, sweep.output + 4 * ST_TILE
        return 0

    def gram(self, const long long[:, ::1] runs, double[:, ::1] sums):
        """Add the lower triangle of the features' Gram matrix. True if a sample was not finite."""
        cdef Sweep sweep
        cdef Tile *tile = &sweep.tile
        cdef Py_ssize_t n, last = self.count - 1
        if sums.shape[0] != self.count or sums.shape[1] != self.count:
            raise ValueError("the sums do not fit the features")
        self.open(&sweep, runs, True)
        with nogil:
            while next_tile(&sweep):
                n = padded(sweep.n)
                kernels().gram(&sums[0, 0], self.count, tile.columns, last, tile.weight, tile.spare,
                               n, NULL)
                kernels().project(&sums[last, last], tile.columns + last, 1, tile.weight, n)
        return bool(sweep.broken)

    def correlate(self, const long long[:, ::1] runs, const long long[::1] used,
                  const double[:, ::1] weights, double[:, ::1] sums):
        """Add the `used` linear features, or 1, times the gradient of the outputs' fourth cumulant.

        Each of the one or two rows of `weights` gives an output of unit variance: a real one, or
        the parts of a circular complex one.
        """
        cdef Sweep sweep
        cdef Py_ssize_t n, k, rail, p = used.shape[0], rails = weights.shape[0]
        cdef double y, other = 0
        if not (0 < rails == sums.shape[0] < 3 and 0 < p == weights.shape[1] == sums.shape[1]):
            raise ValueError("expected a weight and a sum for each feature")
        for k in range(p):
            if not 0 <= used[k] < self.count:
                raise ValueError("no such feature")
        cdef unsigned char[::1] memory = bytearray(p * sizeof(column))
        cdef column *chosen = <column *>&memory[0]
        self.open(&sweep, runs, False)
        with nogil:
            for k in range(p):
                chosen[k] = sweep.tile.columns[used[k]]
            while next_tile(&sweep):
                n = padded(sweep.n)
                for rail in range(rails):
                    kernels().combine(sweep.output + rail * ST_TILE, chosen, &weights[rail, 0], p, 0, n)
                for rail in range(rails):
                    for k in range(n):
                        y = sweep.output[rail * ST_TILE + k]
                        if rails == 2:
                            other = sweep.output[(1 - rail) * ST_TILE + k]
                        sweep.miss[k] = sweep.tile.weight[k] * y * (y * y + other * other - 2 - rails)
                    kernels().project(&sums[rail, 0], chosen, p, sweep.miss, n)

    def slice(self, const long long[:, ::1] runs, Slicer slicer not None,
              const double[:, ::1] filters, double[:, ::1] sums, const double[:, ::1] levels=None,
              double stretch=0, double[:, ::1] symbols=None, double[:, ::1] soft=None,
              double[:, ::1] spells=None):
        """Add a row of `sums` for each rail: the HEAD, then each feature times the output's miss.

        A row of `filters` is the weights, the gain and the variance. A slicer of two dimensions
        takes both rails at once. With `levels`, which are its values times `stretch` and shifted, a
        row of `symbols` and of `soft` is written for each row of the runs, in place of the features'
        sums. Each rail's `spells` then get the residuals' squares, as `residuals.pxd` describes.
        """
        cdef Sweep sweep
        cdef Py_ssize_t run, n, k, d, rail, done = 0, rails = filters.shape[0], p = self.count
        cdef st_slicer own = slicer.slicer
        cdef st_slicer_sums head
        cdef bint deciding = levels is not None
        cdef double factor, pace, output, residual, squares
        cdef const double *values
        cdef Py_ssize_t spell, first
        cdef Tails tails
        cdef int level
        if filters.shape[1] != p + 2 or rails % own.dimensions or (
                (sums.shape[0], sums.shape[1]) != (rails, HEAD + p)):
            raise ValueError("the filters or the sums do not fit the features")
        if deciding:
            for run in range(runs.shape[0]):
                done += max(runs[run, 1] - runs[run, 0], 0)
            if (levels.shape[0], levels.shape[1]) != (own.dimensions, own.levels) or (
                    symbols is None or soft is None) or not (
                    (symbols.shape[0], symbols.shape[1]) == (soft.shape[0], soft.shape[1]) == (done, rails)):
                raise ValueError("the outputs do not fit the runs")
            if spells is None or spells.shape[0] != rails or spells.shape[1] * SPELL < done:
                raise ValueError("the spells do not fit the runs")
        self.open(&sweep, runs, True)
        with nogil:
            while next_tile(&sweep):
                n = padded(sweep.n)
                for rail in range(rails):
                    d = rail % own.dimensions
                    if d == 0:
                        own.gain, own.variance = filters[rail, p], filters[rail, p + 1]
                        for k in range(own.dimensions):
                            kernels().combine(sweep.output + k * ST_TILE, sweep.tile.columns,
                                              &filters[rail + k, 0], p, 0, n)
                        memset(&head, 0, sizeof(head))
                        kernels().slice(&own, sweep.output, sweep.tile.weight, sweep.miss,
                                        sweep.choice, NULL, n, &head)
                    for k in range(sizeof(head) // sizeof(double)):
                        sums[rail, k] += (<double *>&head)[k]
                    if not deciding:
                        kernels().project(&sums[rail, HEAD], sweep.tile.columns, p,
                                          sweep.miss + d * ST_TILE, n)
                        continue
                    factor, pace, tails = 1 / own.gain, 2 / own.spacing, Tails(0, 0, 0)
                    values = own.values + d * own.levels
                    for spell in range((sweep.n + SPELL - 1) // SPELL):
                        first, squares = spell * SPELL, 0
                        for k in range(first, min(first + SPELL, sweep.n)):
                            level, output = <int>sweep.choice[k], sweep.output[d * ST_TILE + k] * factor
                            symbols[sweep.done + k, rail] = levels[d, level]
                            soft[sweep.done + k, rail] = levels[d, 0] + (output - values[0]) * stretch
                            residual = (output - values[level]) * pace * sweep.tile.weight[k]
                            squares += folded_square(residual, values[level], 1, &tails)
                        spells[rail, (sweep.done + first) // SPELL] += squares
                    sums[rail, HEAD - 4] += tails.overshoots
                    sums[rail, HEAD - 3] += tails.inwards
                    sums[rail, HEAD - 2] += tails.outwards
        sums[0, HEAD - 1] += sweep.broken


def shortest_recurrence(const unsigned char[::1] bits):
    """The lags of the shortest linear recurrence of some bits (Berlekamp and Massey).

    They are the set bits of the result, from lag 0 on. It is 0 if they would pass 62.
    """
    cdef unsigned long long taps = 1, last = 1, recent = 0, parity, before
    cdef Py_ssize_t k, shift, length = 0, since = 1
    for k in range(bits.shape[0]):
        recent = recent << 1 | bits[k] & 1
        parity = recent & taps
        for shift in range(6):
            parity ^= parity >> (32 >> shift)
        if parity & 1:
            if max(length, k + 1 - length) > 62:
                return 0
            before, taps = taps, taps ^ last << since
            if 2 * length <= k:
                length, last, since = k + 1 - length, before, 0
        since += 1
    return taps
