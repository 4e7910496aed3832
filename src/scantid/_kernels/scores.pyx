"""Statistics of a few batches or samples, where NumPy's calls would cost far more than the work.

A *component* is a score whose variance is 1 by Fisher's matrix, and that is uncorrelated with the
others of its group. It is judged against the larger of 1 and its variance over the batches. A test
returns the chance of so much evidence, and the excess of the squared scores over chance.
"""

from libc.math cimport M_PI, cbrt, copysign, cos, erfc, exp, fabs, isfinite, log, log1p, sqrt
from libc.stdlib cimport calloc, free, qsort

cdef enum:
    MOST_COSINES = 4

cdef double LEAST_INFORMATION = 10, LONE_FREEDOM = 10, MOST_OVERLAP = 6


cdef struct Tally:
    double count, squares, largest, excess


cpdef double chi_square_chance(double freedom, double x) noexcept:
    """That of exceeding x. Past one degree of freedom it is Wilson and Hilferty's, a little high."""
    cdef double variance = 2 / (9 * freedom)
    if not x > 0:
        return 1
    if freedom <= 1:
        return erfc(sqrt(x / 2))
    return erfc((cbrt(x / freedom) - 1 + variance) / sqrt(2 * variance)) / 2


cdef double normal_deviate(double t, double freedom) noexcept:
    """The one that is as rare as Student's t, by Wallace's formula."""
    return copysign(sqrt(freedom * log1p(t * t / freedom)) * (8 * freedom + 1) / (8 * freedom + 3), t)


cdef double add(Tally *tally, double total, double variance, double freedom) noexcept:
    variance = max(variance, 1)
    cdef double z = normal_deviate(total / sqrt(variance), freedom)
    tally[0] = Tally(tally.count + 1, tally.squares + z * z, max(tally.largest, z * z),
                     tally.excess + total * total - variance)
    return z


cdef tuple outcome(Tally tally):
    """The stronger of the components' sum of squares and their largest."""
    cdef double chance = chi_square_chance(1, tally.largest)
    if tally.count > 1:
        chance = min(1, 2 * tally.count * chance, 2 * chi_square_chance(tally.count, tally.squares))
    return chance, max(tally.excess, 0)


cdef double dot(const double *a, const double *b, Py_ssize_t n) noexcept:
    cdef Py_ssize_t k
    cdef double total = 0
    for k in range(n):
        total += a[k] * b[k]
    return total


def group_tests(const double[:, :] root, const double[:, :] scores, groups, double freedom):
    """The outcome of each group, a slice of the columns; and each column's normal deviate.

    `root` is the upper Cholesky factor of the information, and `scores` has each batch's scores
    times its inverse. A group's columns are taken without those of the other groups. With no
    `root`, they are components already.
    """
    cdef Py_ssize_t b, i, j, k, first, batches = scores.shape[0], n = scores.shape[1]
    cdef double total, squares, length, overlap
    cdef Tally tally
    if batches < 1 or (root is not None and not root.shape[0] == root.shape[1] == n):
        raise ValueError("expected scores, and a square root of their information")
    bounds = [group.indices(n)[:2] for group in groups]
    outcomes, deviates = [], [0.0] * n
    cdef double *basis = <double *>calloc(n * n * (root is not None) + 1, sizeof(double))
    cdef double *new
    if basis == NULL:
        raise MemoryError
    try:
        for first, stop in bounds:
            tally = Tally(0, 0, 0, 0)
            for j in range(first, stop):
                total = squares = 0
                if root is not None:  # Gram and Schmidt, on the columns of the root
                    new, length = basis + j * n, 0
                    for k in range(n):
                        new[k] = root[k, j] if k <= j else 0
                    for i in range(first, j):
                        overlap = dot(new, basis + i * n, i + 1)
                        for k in range(i + 1):
                            new[k] -= overlap * basis[i * n + k]
                    length = sqrt(dot(new, new, j + 1))
                    for k in range(j + 1):
                        new[k] /= length
                for b in range(batches):
                    overlap = scores[b, j] if root is None else 0
                    for k in range(0 if root is None else j + 1):
                        overlap += scores[b, k] * new[k]
                    total, squares = total + overlap, squares + overlap * overlap
                squares = (squares * batches - total * total) / max(batches - 1, 1)
                deviates[j] = add(&tally, total, squares, freedom)
            outcomes.append(outcome(tally))
    finally:
        free(basis)
    return outcomes, deviates


def cosine_tests(const double[:, :] scores, const double[:] information, groups, bint coloured, double boost):
    """The outcome of each group of whitened columns, times slow cosines of the batches' time.

    Time runs by `information`, so that the cosines stay orthogonal through gaps. The variances
    come from what the cosines leave, with `boost` times their degrees of freedom. If the noise is
    `coloured`, they allow for neighbouring batches' correlation.
    """
    cdef Py_ssize_t b, j, k, batches = scores.shape[0], count = min(batches // 4, MOST_COSINES)
    cdef double[MOST_COSINES] totals, variances
    cdef double whole = 0, time = 0, mean, rest, last, squares, products, overlap, before, most, factor
    cdef double freedom = batches - count - 1
    cdef Tally tally
    if information.shape[0] != batches:
        raise ValueError("expected the information of each batch")
    cdef double *shares = <double *>calloc(batches * (1 + count) + 1, sizeof(double))
    cdef double *waves = shares + batches
    if shares == NULL:
        raise MemoryError
    for b in range(batches):
        whole += max(information[b], 1e-100)
    for b in range(batches):
        shares[b] = max(information[b], 1e-100) / whole
        for k in range(count):
            waves[b * count + k] = sqrt(2) * cos(M_PI * (k + 1) * (time + shares[b] / 2))
        time += shares[b]
    try:
        outcomes = []
        for group in groups:
            tally, most = Tally(0, 0, 0, 0), 0
            for j in range(*group.indices(scores.shape[1])):
                mean = 0
                for b in range(batches):
                    mean += scores[b, j]
                for k in range(count):
                    totals[k] = variances[k] = 0
                    for b in range(batches):
                        totals[k] += waves[b * count + k] * (scores[b, j] - shares[b] * mean)
                last = squares = products = 0
                for b in range(batches):
                    rest = scores[b, j] - shares[b] * (mean + dot(waves + b * count, totals, count))
                    squares, products, last = squares + rest * rest, products + rest * last, rest
                    for k in range(count):
                        variances[k] += (waves[b * count + k] * rest) ** 2
                before = tally.squares
                # Slow noise outlasts a batch. Removing the cosines lowers the correlation.
                overlap = products / (squares or 1) + (count + 1.0) / batches
                overlap = 1 + 2 * max(overlap, 0) * coloured
                # A sudden change swells what the cosines leave, but not its differences.
                factor = min(overlap, MOST_OVERLAP * (1 - products / (squares or 1))) * batches / freedom
                for k in range(count):
                    add(&tally, totals[k], factor * variances[k], boost * freedom / overlap)
                most = max(most, tally.squares - before)
            if coloured:  # the columns then share their noise, so only one's cosines add up
                tally.squares = min(tally.squares, most + tally.count - count)
            outcomes.append(outcome(tally))
        return outcomes
    finally:
        free(shares)


def lone_test(const double[:] scores, const double[:] information, bint coloured, double[:, :] course):
    """The outcome for the batch whose score strays most beside the median one; and which that is.

    One batch cannot show its own tails, so it needs rows enough and gets a heavy-tailed test. The
    last two columns of `course` get each batch's scoring step and its standard error.
    """
    cdef Py_ssize_t b, tallest = 0, peers = 0, batches = scores.shape[0]
    cdef double height = 0, unit
    if not 0 < batches == information.shape[0] == course.shape[0] or course.shape[1] != 3:
        raise ValueError("expected the information and a row for each batch")
    cdef double *heights = <double *>calloc(batches, sizeof(double))
    if heights == NULL:
        raise MemoryError
    for b in range(batches):
        course[b, 2] = 1 / sqrt(max(information[b], 1e-100))
        course[b, 1], heights[b] = scores[b] * course[b, 2] ** 2, fabs(scores[b]) * course[b, 2]
        if heights[b] > height and information[b] > LEAST_INFORMATION:
            tallest, height = b, heights[b]
    for b in range(batches):  # colour weighs most on the batches that hold most information
        if not coloured or 2 * information[b] >= information[tallest]:
            heights[peers], peers = heights[b], peers + 1
    qsort(heights, peers, sizeof(double), ascending)
    unit = max(1.48 * heights[peers // 2], 1)
    free(heights)
    for b in range(batches if coloured else 0):
        course[b, 2] *= unit
    cdef double z = normal_deviate(height / unit, min(LONE_FREEDOM, max(peers, 1) / 3.0))
    return (batches * chi_square_chance(1, z * z), max(height * height - unit * unit, 0)), tallest


def quantile_ranges(const double[:, :] samples, double tail):
    """Two rows: the middle and the width of each column's range, less a `tail` at either end.

    What is not finite is left out.
    """
    cdef Py_ssize_t j, k, count
    cdef double low, high
    cdef double *values = <double *>calloc(samples.shape[0] + 1, sizeof(double))
    if values == NULL:
        raise MemoryError
    middles, widths = [], []
    try:
        for j in range(samples.shape[1] if 0 < tail < 0.5 else 0):
            count, values[0] = 0, 0
            for k in range(samples.shape[0]):
                if isfinite(samples[k, j]):
                    values[count] = samples[k, j]
                    count += 1
            qsort(values, count, sizeof(double), ascending)
            low, high = values[<Py_ssize_t>(count * tail)], values[<Py_ssize_t>(count * (1 - tail))]
            middles.append(low / 2 + high / 2)
            widths.append(high - low)
    finally:
        free(values)
    return middles, widths


cdef int ascending(const void *a, const void *b) noexcept nogil:
    return ((<double *>a)[0] > (<double *>b)[0]) - ((<double *>a)[0] < (<double *>b)[0])


def tail_surprise(const double[:, ::1] bins, int side_of_one, bint logistic):
    """How far the bits on the wrong side outnumber a sound sensor's, as a log-likelihood ratio.

    It is the largest over all tails of the `bins`, which hold sums of 1, the index and the bit.
    """
    cdef Py_ssize_t b, side, count = bins.shape[0]
    cdef double x, seen = 0, due = 1e-9, most = 0
    if bins.shape[1] < 3:
        raise ValueError("expected bins")
    for b in range(count // 2):
        for side in (b, count - 1 - b):
            if bins[side, 0] > 0:
                x = bins[side, 1] / bins[side, 0]
                seen += bins[side, 0] - bins[side, 2] if x * side_of_one > 0 else bins[side, 2]
                due += bins[side, 0] * (1 / (1 + exp(fabs(x))) if logistic else erfc(fabs(x) / sqrt(2)) / 2)
        if seen > due:
            most = max(most, seen * log(seen / due) - seen + due)
    return most
