"""Statistics of a few batches or samples, where NumPy's calls would cost far more than the work.

A *component* is a score whose variance is 1 by Fisher's matrix, and that is uncorrelated with the
others of its group. It is judged against the larger of 1 and its variance over the batches. A test
returns its *outcome*: the chance of so much evidence, and the excess of the squared scores over chance.

Each function serves one record or a stack. A record's `batches` are the first rows of its scores.
"""

from libc.math cimport M_PI, cbrt, copysign, cos, erfc, exp, fabs, isfinite, log, log1p, sqrt

from scantid._kernels.stacks cimport Lanes, Stacked, at

import numpy as np

cdef enum:
    MOST_COSINES = 4

cdef double LEAST_INFORMATION = 10, LONE_FREEDOM = 10, MOST_OVERLAP = 6


cdef struct Tally:
    double count, squares, largest, excess


cdef double chance_of(double freedom, double x) noexcept nogil:
    cdef double variance = 2 / (9 * freedom)
    if not x > 0:
        return 1
    if freedom <= 1:
        return erfc(sqrt(x / 2))
    return erfc((cbrt(x / freedom) - 1 + variance) / sqrt(2 * variance)) / 2


def chi_square_chance(freedom, x):
    """That of exceeding x. Past one degree of freedom it is Wilson and Hilferty's, a little high."""
    cdef Lanes lanes = Lanes(x, 0)
    cdef Stacked degrees = lanes.read(freedom, 0), given = lanes.read(x, 0), out
    cdef Py_ssize_t lane
    chances = lanes.make(&out, ())
    for lane in range(lanes.count):
        if lanes.live[lane]:
            at(out, lane, 0)[0] = chance_of(at(degrees, lane, 0)[0], at(given, lane, 0)[0])
    return chances[()]


cdef double normal_deviate(double t, double freedom) noexcept nogil:
    """The one that is as rare as Student's t, by Wallace's formula."""
    return copysign(sqrt(freedom * log1p(t * t / freedom)) * (8 * freedom + 1) / (8 * freedom + 3), t)


cdef double add(Tally *tally, double total, double variance, double freedom) noexcept nogil:
    variance = max(variance, 1)
    cdef double z = normal_deviate(total / sqrt(variance), freedom)
    tally[0] = Tally(tally.count + 1, tally.squares + z * z, max(tally.largest, z * z),
                     tally.excess + total * total - variance)
    return z


cdef void conclude(Tally tally, double *outcome) noexcept nogil:
    """The stronger of the components' sum of squares and their largest."""
    cdef double chance = chance_of(1, tally.largest)
    if tally.count > 1:
        chance = min(1, 2 * tally.count * chance, 2 * chance_of(tally.count, tally.squares))
    outcome[0], outcome[1] = chance, max(tally.excess, 0)


cdef inline double dot(const double *a, const double *b, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    cdef double total = 0
    for k in range(n):
        total += a[k] * b[k]
    return total


cdef inline Py_ssize_t rows_of(Stacked counts, Py_ssize_t lane, Py_ssize_t most) noexcept nogil:
    return max(min(<Py_ssize_t>at(counts, lane, 0)[0], most), 1)


cdef Stacked bounds_of(Lanes lanes, groups, Py_ssize_t n) except *:
    return lanes.read([group.indices(n)[:2] for group in groups], 2)


cdef void orthonormal(double *basis, const double *root, Py_ssize_t pitch, Py_ssize_t n,
                      Py_ssize_t first, Py_ssize_t j) noexcept nogil:
    """Row j of the basis, from column j of the root and the rows from `first` on (Gram and Schmidt)."""
    cdef Py_ssize_t i, k
    cdef double *new = basis + j * n
    cdef double overlap
    for k in range(j + 1):
        new[k] = root[k * pitch + j]
    for i in range(first, j):
        overlap = dot(new, basis + i * n, i + 1)
        for k in range(i + 1):
            new[k] -= overlap * basis[i * n + k]
    overlap = 1 / sqrt(dot(new, new, j + 1))
    for k in range(j + 1):
        new[k] *= overlap


def group_tests(roots, scores, batches, groups, freedom):
    """The outcome of each group, a slice of the columns; and each column's normal deviate.

    A root is the upper Cholesky factor of the information, and `scores` has each batch's scores
    times its inverse. A group's columns are taken without those of the other groups. With no
    `roots`, they are components already.
    """
    cdef Lanes lanes = Lanes(scores, 2)
    cdef Stacked given = lanes.read(scores, 2), counts = lanes.read(batches, 0), degrees = lanes.read(freedom, 0)
    cdef Py_ssize_t lane, b, g, j, k, first, count, n = given.columns
    cdef bint rooted = roots is not None
    cdef Stacked root = lanes.read(roots, 2) if rooted else given, bounds = bounds_of(lanes, groups, n)
    cdef Stacked outcome, deviate
    cdef double total, squares
    cdef Tally tally
    if given.rows < 1 or (rooted and not root.rows == root.columns == n):
        raise ValueError("expected scores, and a square root of their information")
    outcomes, deviates = lanes.make(&outcome, (bounds.rows, 2)), lanes.make(&deviate, (n,))
    cdef double *component = lanes.view(np.empty(given.rows * (n + 1) + n * n * rooted), 1).data
    cdef double *columns = component + given.rows
    cdef double *basis = columns + given.rows * n
    with nogil:
        for lane in range(lanes.count):
            if not lanes.live[lane]:
                continue
            count = rows_of(counts, lane, given.rows)
            for b in range(count):
                for j in range(n):
                    columns[j * count + b] = at(given, lane, b)[j]
            for g in range(bounds.rows):
                tally, first = Tally(0, 0, 0, 0), <Py_ssize_t>at(bounds, 0, g)[0]
                for j in range(first, <Py_ssize_t>at(bounds, 0, g)[1]):
                    for b in range(count):
                        component[b] = 0 if rooted else columns[j * count + b]
                    if rooted:
                        orthonormal(basis, at(root, lane, 0), root.pitch, n, first, j)
                        for k in range(j + 1):
                            total = basis[j * n + k]
                            for b in range(count):
                                component[b] += total * columns[k * count + b]
                    total = 0
                    for b in range(count):
                        total += component[b]
                    squares = (dot(component, component, count) * count - total * total) / max(count - 1, 1)
                    at(deviate, lane, 0)[j] = add(&tally, total, squares, at(degrees, lane, 0)[0])
                conclude(tally, at(outcome, lane, g))
    return outcomes, deviates


cdef void find_waves(double *shares, double *waves, const double *information, Py_ssize_t batches) noexcept nogil:
    """Each batch's share of the information, and the cosines at its middle."""
    cdef Py_ssize_t b, k
    cdef double whole = 0, time = 0, first, now, before
    for b in range(batches):
        whole += max(information[b], 1e-100)
    for b in range(batches):
        shares[b] = max(information[b], 1e-100) / whole
        before, now = 1, cos(M_PI * (time + shares[b] / 2))
        first, time = now, time + shares[b]
        for k in range(MOST_COSINES):
            waves[b * MOST_COSINES + k] = sqrt(2) * now * (k < batches // 4)
            before, now = now, 2 * first * now - before


cdef void add_cosines(Tally *tally, const double *scores, Py_ssize_t pitch, const double *shares,
                      const double *waves, Py_ssize_t batches, bint coloured, double boost) noexcept nogil:
    """Those of one column."""
    cdef Py_ssize_t b, k, count = min(batches // 4, MOST_COSINES)
    cdef double[MOST_COSINES] totals, variances
    cdef double mean = 0, last = 0, squares = 0, products = 0, freedom = batches - count - 1, rest
    for b in range(batches):
        mean += scores[b * pitch]
    for k in range(MOST_COSINES):
        totals[k] = variances[k] = 0
    for b in range(batches):
        for k in range(MOST_COSINES):
            totals[k] += waves[b * MOST_COSINES + k] * (scores[b * pitch] - shares[b] * mean)
    for b in range(batches):
        rest = scores[b * pitch] - shares[b] * (mean + dot(waves + b * MOST_COSINES, totals, MOST_COSINES))
        squares, products, last = squares + rest * rest, products + rest * last, rest
        for k in range(MOST_COSINES):
            variances[k] += waves[b * MOST_COSINES + k] * waves[b * MOST_COSINES + k] * rest * rest
    # Slow noise outlasts a batch. Removing the cosines lowers the correlation.
    cdef double overlap = 1 + 2 * max(products / (squares or 1) + (count + 1.0) / batches, 0) * coloured
    # A sudden change swells what the cosines leave, but not its differences.
    cdef double factor = min(overlap, MOST_OVERLAP * (1 - products / (squares or 1))) * batches / freedom
    for k in range(count):
        add(tally, totals[k], factor * variances[k], boost * freedom / overlap)


def cosine_tests(scores, information, batches, groups, coloured, boost):
    """The outcome of each group of whitened columns, times slow cosines of the batches' time.

    Time runs by `information`, so that the cosines stay orthogonal through gaps. The variances
    come from what the cosines leave, with `boost` times their degrees of freedom. If the noise is
    `coloured`, they allow for neighbouring batches' correlation.
    """
    cdef Lanes lanes = Lanes(scores, 2)
    cdef Stacked given = lanes.read(scores, 2), weights = lanes.read(information, 1), counts = lanes.read(batches, 0)
    cdef Stacked colour = lanes.read(coloured, 0), boosts = lanes.read(boost, 0), outcome
    cdef Stacked bounds = bounds_of(lanes, groups, given.columns)
    cdef Py_ssize_t lane, g, j, count
    cdef double before, most
    cdef Tally tally
    if not 0 < weights.columns == given.rows:
        raise ValueError("expected the information of each batch")
    outcomes = lanes.make(&outcome, (bounds.rows, 2))
    cdef double *shares = lanes.view(np.empty(given.rows * (1 + MOST_COSINES)), 1).data
    with nogil:
        for lane in range(lanes.count):
            if not lanes.live[lane]:
                continue
            count = rows_of(counts, lane, given.rows)
            find_waves(shares, shares + count, at(weights, lane, 0), count)
            for g in range(bounds.rows):
                tally, most = Tally(0, 0, 0, 0), 0
                for j in range(<Py_ssize_t>at(bounds, 0, g)[0], <Py_ssize_t>at(bounds, 0, g)[1]):
                    before = tally.squares
                    add_cosines(&tally, at(given, lane, 0) + j, given.pitch, shares, shares + count, count,
                                at(colour, lane, 0)[0] != 0, at(boosts, lane, 0)[0])
                    most = max(most, tally.squares - before)
                if at(colour, lane, 0)[0]:  # the columns share their noise, so only one's cosines add up
                    tally.squares = min(tally.squares, most + tally.count - min(count // 4, MOST_COSINES))
                conclude(tally, at(outcome, lane, g))
    return outcomes


cdef double ranked(double *values, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """The value that sorting would put at `rank`, by Hoare's selection. It reorders the values."""
    cdef Py_ssize_t k, below, level
    cdef double pivot, value
    while n > 1:
        pivot, below = values[n // 2], 0
        for k in range(n):
            value = values[k]
            values[k], values[below] = values[below], value
            below += value < pivot
        if rank < below:
            n = below
            continue
        level = below
        for k in range(below, n):
            value = values[k]
            values[k], values[level] = values[level], value
            level += not value > pivot
        if rank < level:
            return pivot
        values, n, rank = values + level, n - level, rank - level
    return values[0]


def lone_test(scores, information, batches, coloured):
    """The outcome for the batch whose score strays most beside the median one; and which that is.

    One batch cannot show its own tails, so it needs rows enough and gets a heavy-tailed test. Last
    comes each batch's scoring step, and its standard error.
    """
    cdef Lanes lanes = Lanes(scores, 1)
    cdef Stacked given = lanes.read(scores, 1), weights = lanes.read(information, 1), counts = lanes.read(batches, 0)
    cdef Stacked colour = lanes.read(coloured, 0), outcome, which, course
    cdef Py_ssize_t lane, b, count, tallest, peers
    cdef double height, unit, z
    cdef double *held
    cdef double *step
    if not 0 < given.columns == weights.columns:
        raise ValueError("expected the information of each batch")
    found = lanes.make(&outcome, (1, 2)), lanes.make(&which, ()), lanes.make(&course, (given.columns, 2))
    cdef double *heights = lanes.view(np.empty(given.columns), 1).data
    with nogil:
        for lane in range(lanes.count):
            if not lanes.live[lane]:
                continue
            count, held, height, tallest, peers = rows_of(counts, lane, given.columns), at(weights, lane, 0), 0, 0, 0
            for b in range(count):
                step = at(course, lane, b)
                step[1] = 1 / sqrt(max(held[b], 1e-100))
                step[0], heights[b] = at(given, lane, 0)[b] * step[1] * step[1], fabs(at(given, lane, 0)[b]) * step[1]
                if heights[b] > height and held[b] > LEAST_INFORMATION:
                    tallest, height = b, heights[b]
            for b in range(count):  # colour weighs most on the batches that hold most information
                if not at(colour, lane, 0)[0] or 2 * held[b] >= held[tallest]:
                    heights[peers], peers = heights[b], peers + 1
            unit = max(1.48 * ranked(heights, peers, peers // 2), 1)
            for b in range(count if at(colour, lane, 0)[0] else 0):
                at(course, lane, b)[1] *= unit
            z = normal_deviate(height / unit, min(LONE_FREEDOM, max(peers, 1) / 3.0))
            at(outcome, lane, 0)[0] = count * chance_of(1, z * z)
            at(outcome, lane, 0)[1] = max(height * height - unit * unit, 0)
            at(which, lane, 0)[0] = tallest
    return found[0], found[1].astype(np.int64)[()], found[2]


def quantile_ranges(samples, double tail):
    """Two rows: the middle and the width of each column's range, less a `tail` at either end.

    What is not finite is left out.
    """
    cdef Lanes lanes = Lanes(samples, 2)
    cdef Stacked given = lanes.read(samples, 2), out
    cdef Py_ssize_t lane, j, k, count
    cdef double low, high
    if not 0 < tail < 0.5:
        raise ValueError("expected a tail of less than half")
    ranges = lanes.make(&out, (2, given.columns))
    cdef double *values = lanes.view(np.empty(given.rows + 1), 1).data
    with nogil:
        for lane in range(lanes.count):
            for j in range(given.columns * lanes.live[lane]):
                count = 0
                for k in range(given.rows):
                    values[count] = at(given, lane, k)[j]
                    count += isfinite(values[count]) != 0
                values[count] = 0
                low = ranked(values, count, <Py_ssize_t>(count * tail))
                high = ranked(values, count, <Py_ssize_t>(count * (1 - tail)))
                at(out, lane, 0)[j], at(out, lane, 1)[j] = low / 2 + high / 2, high - low
    return ranges


def tail_surprise(bins, int side_of_one, bint logistic):
    """How far the bits on the wrong side outnumber a sound sensor's, as a log-likelihood ratio.

    It is the largest over all tails of the `bins`, which hold sums of 1, the index and the bit.
    """
    cdef Lanes lanes = Lanes(bins, 2)
    cdef Stacked given = lanes.read(bins, 2), most
    cdef Py_ssize_t lane, b, side
    cdef double x, seen, due
    cdef double *sums
    if given.columns < 3:
        raise ValueError("expected bins")
    surprises = lanes.make(&most, ())
    with nogil:
        for lane in range(lanes.count):
            seen, due = 0, 1e-9
            for b in range(given.rows // 2 * lanes.live[lane]):
                for side in range(2):
                    sums = at(given, lane, given.rows - 1 - b if side else b)
                    if sums[0] > 0:
                        x = sums[1] / sums[0]
                        seen += sums[0] - sums[2] if x * side_of_one > 0 else sums[2]
                        due += sums[0] * (1 / (1 + exp(fabs(x))) if logistic else erfc(fabs(x) / sqrt(2)) / 2)
                if seen > due:
                    at(most, lane, 0)[0] = max(at(most, lane, 0)[0], seen * log(seen / due) - seen + due)
    return surprises[()]
