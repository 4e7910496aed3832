"""The fused likelihood pass.

The parameters are a factor for each of p columns, an offset, and the link's own two; the index
is ``x = columns . factors + offset``. With d = p + 3, the sums lie end to end: HEAD numbers, the
score (d), the information matrix (d by d, from ST_HESSIAN on) and the batches. A batch has its
score, and then the information in the offset (d + 1 each).
"""

from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset

from scantid._kernels.isa cimport *
from scantid._kernels.stacks cimport Lanes, Stacked, at
from scantid._kernels.tiles cimport *

VALUE, SCORE, HESSIAN, FISHER = ST_VALUE, ST_SCORE, ST_HESSIAN, ST_FISHER
BITS, BELL_FLIPS, TABLE_FLIPS = ST_BITS, ST_BELL_FLIPS, ST_TABLE_FLIPS
CODES, SQUARES = ST_CODES, ST_SQUARES
HEAD_SIZE, BIN_COUNT = HEAD, BINS

cdef double FAR = 1e50  # an index past which no chance changes


cdef enum:
    PITCH = 2 * ST_TILE + 16

# Rows rounded to floats, which wait for their Gram matrix. The weights follow the p columns.
cdef struct Narrow:
    const float **columns
    float *start
    Py_ssize_t p, rows


cdef int open_narrow(Narrow *narrow, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t j
    narrow.columns = <const float **>calloc((p + 1) * (sizeof(float *) + PITCH * sizeof(float)) + 64, 1)
    if narrow.columns == NULL:
        return -1
    narrow.start, narrow.p, narrow.rows = <float *>aligned(narrow.columns + p), p, 0
    for j in range(p):
        narrow.columns[j] = narrow.start + j * PITCH
    return 0


cdef void flush(Narrow *narrow, double *information, double *spare, st_ahead *ahead) noexcept nogil:
    kernels().single_gram(information, narrow.p + 3, narrow.columns, narrow.p,
                          narrow.start + narrow.p * PITCH, <float *>spare, narrow.rows, ahead)
    narrow.rows = 0


cdef inline bint load_rows(const Observed *record, Tile *tile, double *code, double *flips,
                           int levels, Py_ssize_t first, Py_ssize_t n, bint all_ones,
                           st_census *census) noexcept nogil:
    """Load a tile, given whether its weights are `all_ones`, and return whether they still are."""
    cdef Py_ssize_t k, start = first - record.matrix.origin
    cdef double *weight = tile.weight
    if record.weights.data:
        census.invalid += kernels().load(weight, record.weights, start, n, 0)
    elif not all_ones:
        for k in range(ST_TILE):
            weight[k] = 1
    for k in range(n, padded(n)):
        weight[k], code[k] = 0, 1
    if record.flips.data:
        kernels().load(flips, record.flips, start, n, 0)
    kernels().load(code, record.readings, start, n, 0)
    cdef int met = load_tile(tile, record.matrix, first, n)
    census.invalid += met & INFINITE
    if not (met or record.weights.data or n % ST_PAD) and levels == 2 and kernels().only_bits(
            code, n, census):
        return True
    kernels().screen(code, weight, levels, padded(n), census)
    return False


cdef void add_bins(Bins bins, const st_rows *rows, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    cdef double place, weight, pace = 1 / bins.width
    cdef double *sums
    for k in range(n):
        place, weight = (rows.index[k] - bins.low) * pace, rows.weight[k]
        sums = bins.sums + 4 * (<int>min(place, BINS - 1.0) if place > 0 else 0)
        sums[0] += weight
        sums[1] += weight * rows.index[k]
        sums[2] += weight * rows.code[k]
        if rows.flips:
            sums[3] += weight * rows.flips[k]


cdef void add_values(const Observed *record, const Tile *tile, st_link link, const st_rows *rows, Py_ssize_t n,
                     const double *points, double *sums) noexcept nogil:
    """Those at each point, on a tile that is loaded once. Neighbours may share their index too."""
    cdef Py_ssize_t k = 0, alike, p = record.matrix.n_columns, pitch = record.point_pitch
    while k <= record.more_points:
        alike = 1
        while k + alike <= record.more_points and not memcmp(points, points + alike * pitch, (p + 1) * sizeof(double)):
            alike += 1
        kernels().combine(<double *>rows.index, tile.columns, points, p, points[p], n)
        kernels().link_values(link, rows, n, points + p + 1, pitch, alike, sums + k * record.sum_pitch, record.sum_pitch)
        k, points = k + alike, points + alike * pitch


cdef inline st_rows part_of(const st_rows *rows, Py_ssize_t k) noexcept nogil:
    """A tile's rows from k on."""
    cdef st_rows part = rows[0]
    part.index, part.code, part.weight, part.slope = part.index + k, part.code + k, part.weight + k, part.slope + k
    part.bend[0], part.bend[1], part.bend[2] = part.bend[0] + k, part.bend[1] + k, part.bend[2] + k
    part.flips = part.flips + k if part.flips else NULL
    return part


cdef void project_part(double *sums, const Tile *tile, Py_ssize_t p, const double *factors, Py_ssize_t first,
                       Py_ssize_t n) noexcept nogil:
    """Add each column times the `factors`, over n rows from `first` on."""
    cdef Py_ssize_t j
    for j in range(p if first else 0):
        tile.columns[j] += first
    kernels().project(sums, tile.columns, p, factors + first, n)
    for j in range(p if first else 0):
        tile.columns[j] -= first


cdef int add_likelihood(const Observed *record, Spans spans, Bins bins, st_link link, st_order order,
                        const double *parameters, double *sums) noexcept nogil:
    """Add the rows of `spans` to `sums`. Returns -1 if memory ran out."""
    cdef const st_kernels *run = kernels()
    cdef Py_ssize_t used = record.matrix.n_columns, p = used + record.extras.count, d = p + 3
    cdef Py_ssize_t variables = 3 if link.with_own else 1
    cdef Py_ssize_t span, start, first, stop, listed, n, i, j, k, head
    cdef double *score = sums + HEAD
    cdef double *information = score + d
    cdef double *into = score
    cdef double earlier
    # Wide rows come in shorter tiles, which stay in the first-level cache beside their source.
    cdef Py_ssize_t width = record.matrix.inputs[0].abreast
    cdef Py_ssize_t most = ST_TILE >> (width > 12) + (width > 24 and (record.single or order < ST_HESSIAN))
    cdef st_link_sums own
    cdef st_rows rows, part
    cdef st_ahead ahead
    rows.ahead, rows.chance = &ahead, NULL
    cdef bint binned, all_ones = False
    cdef Tile tile
    if open_tile(&tile, record.matrix, record.extras.count + 7) < 0:
        return -1
    cdef Narrow narrow
    narrow.columns = NULL
    if record.single and order >= ST_HESSIAN and open_narrow(&narrow, p) < 0:
        close_tile(&tile)
        return -1
    cdef double *index = tile.work + record.extras.count * ST_TILE
    cdef double *code = index + ST_TILE
    cdef double *flips = code + ST_TILE
    rows.index, rows.code, rows.weight, rows.slope = index, code, tile.weight, flips + ST_TILE
    rows.flips = flips if record.flips.data else NULL
    rows.weighted = record.weights.data != NULL
    for i in range(3):
        rows.bend[i] = rows.slope + (1 + i) * ST_TILE
    link.own[0], link.own[1] = parameters[p + 1], parameters[p + 2]
    memset(&own, 0, sizeof(own))

    for span in range(spans.count):
        first = listed = spans.bounds[2 * span]
        stop = min(spans.bounds[2 * span + 1], end_of(record))
        while first < stop:
            n = min(most, stop - first)
            if first >= listed:
                listed = first + 2 * most
                look_ahead(&ahead, record.matrix, listed, min(2 * most, stop - listed))
            head = n  # the rows that are in the tile's first batch
            if spans.batch:
                head = spans.batch - (first - spans.batch_origin) % spans.batch
                into = information + d * d + (first - spans.batch_origin) // spans.batch * (d + 1)
                if head % ST_PAD or spans.batch % ST_PAD:  # a vector must not straddle two
                    n = min(n, head)
            all_ones = load_rows(record, &tile, code, flips, link.levels, first, n, all_ones,
                                 <st_census *>(sums + 1))
            binned = bins.sums and first // ST_TILE % bins.every == 0
            start, first, n, head = first, first + n, padded(n), padded(min(head, n))
            if record.more_points:
                add_values(record, &tile, link, &rows, n, parameters, sums)
                continue
            run.combine(index, tile.columns, parameters, used, parameters[p], n)
            if binned:
                add_bins(bins, &rows, n)
            k = j = 0
            while k < n:
                earlier, part = own.information[0][0], part_of(&rows, k)
                run.link(&link, order, &part, min(spans.batch, n - k) if k else head, &own)
                if spans.batch:
                    into[j + d] += own.information[0][0] - earlier
                for i in range(variables if order >= ST_SCORE else 0):
                    into[j + p + i] += own.score[i]
                    own.score[i] = 0
                k, j = k + spans.batch if k else head, j + d + 1
            if p > used:
                record.extras.fill(record.extras.state, &tile, &rows, start, n)
            k = j = 0
            while k < n and order >= ST_SCORE:
                project_part(into + j, &tile, p, rows.slope, k, min(spans.batch, n - k) if k else head)
                k, j = k + spans.batch if k else head, j + d + 1
            if order >= ST_HESSIAN:
                if narrow.columns:
                    if narrow.rows + n > 2 * ST_TILE:
                        flush(&narrow, information, tile.spare, &ahead)
                    run.narrow(narrow.start + narrow.rows, PITCH, tile.columns, p, n)
                    run.narrow(narrow.start + p * PITCH + narrow.rows, 0, <column *>rows.bend, 1, n)
                    narrow.rows += n
                else:
                    run.gram(information, d, tile.columns, p, rows.bend[0], tile.spare, n, &ahead)
                for i in range(1, variables):
                    run.project(information + (p + i) * d, tile.columns, p, rows.bend[i], n)
    if narrow.columns:
        flush(&narrow, information, tile.spare, &ahead)
    free(narrow.columns)
    close_tile(&tile)

    sums[0] += own.value
    if order >= ST_HESSIAN:
        for i in range(variables):
            for j in range(i + 1):
                information[(p + i) * d + p + j] += own.information[i][j]
        for i in range(d):
            for j in range(i):
                information[j * d + i] = information[i * d + j]
    return 0


cdef class KernelLink:
    """A sensor as the kernels see it; `st_link` in scantid.h gives the fields' meaning."""

    def __cinit__(self, st_link_kind kind, int levels, bint logistic, bint one_is_below,
                  bint with_own, table):
        cdef const double[::1] entries = table
        needed = {TABLE_FLIPS: ST_CURVE_PIECES * ST_CURVE_TERMS, CODES: levels + 1, SQUARES: levels}
        if entries.shape[0] != needed.get(kind, 0) or levels < 2:
            raise ValueError("the table does not fit the link")
        self.arguments = kind, levels, logistic, one_is_below, with_own, table
        self.link.kind, self.link.levels, self.link.logistic = kind, levels, logistic
        self.link.one_is_below, self.link.with_own = one_is_below, with_own
        self.link.table = &entries[0] if entries.shape[0] else NULL

    def __reduce__(self):
        return KernelLink, self.arguments

    def chances(self, const double[::1] x, int code, own, const double[::1] flips, double[::1] out):
        """Write the chance of reading `code` at each index x; NaN where that is."""
        cdef double[5][ST_TILE] tile
        cdef Py_ssize_t k, n, done = 0
        cdef st_link link = self.link
        cdef st_link_sums sums
        cdef st_rows rows
        cdef bint wild
        if out.shape[0] != x.shape[0] or not 0 <= code < link.levels or (
                flips is not None and flips.shape[0] != x.shape[0]):
            raise ValueError("expected a code, and an output and any flips for each index")
        link.own[0], link.own[1] = own
        memset(tile, 0, sizeof(tile))
        memset(&rows, 0, sizeof(rows))
        memset(&sums, 0, sizeof(sums))
        rows.index, rows.code, rows.weight, rows.chance = tile[0], tile[1], tile[2], tile[3]
        rows.flips = NULL if flips is None else <double *>tile[4]
        with nogil:
            for k in range(ST_TILE):
                tile[1][k] = code
            while done < x.shape[0]:
                n = min(<Py_ssize_t>ST_TILE, x.shape[0] - done)
                wild = kernels().load(tile[0], st_signal(<const char *>&x[done], 8, ST_F64), 0, n, 0)
                wild |= kernels().censor(tile[0], FAR, n)
                for k in range(n if wild else 0):
                    tile[0][k] = FAR if x[done + k] > FAR else x[done + k] if x[done + k] > -FAR else -FAR
                if rows.flips:
                    memcpy(tile[4], &flips[done], n * sizeof(double))
                kernels().link(&link, ST_VALUE, &rows, padded(n), &sums)
                memcpy(&out[done], tile[3], n * sizeof(double))
                for k in range(n if wild else 0):
                    out[done + k] = tile[3][k] if x[done + k] == x[done + k] else x[done + k]
                done += n


def carry(const double[:, ::1] cases, double before, double[::1] out):
    """Follow the chance of a 1 from row to row, given that of the row `before`.

    The three `cases` hold each row's chance after a 0, after a lost reading and after a 1.
    """
    cdef Py_ssize_t k
    if cases.shape[0] != 3 or cases.shape[1] != out.shape[0]:
        raise ValueError("expected three cases for each row")
    with nogil:
        for k in range(out.shape[0]):
            before = cases[0, k] + before * (cases[2, k] - cases[0, k]) if before == before else cases[1, k]
            out[k] = before


cdef class LikelihoodKernel:
    """One record, or a stack of records whose columns have one form.

    Each is (columns, readings, weights, flips), with None for either of the last two. The first
    record must be the longest. No pass reads the last `unused` rows of any.
    """

    def __cinit__(self, records, Py_ssize_t unused=0):
        cdef Columns columns
        cdef Observed *record
        self.held = tuple(records)
        self.columns = self.held[0][0]
        self.records = <Observed *>calloc(len(self.held), sizeof(Observed))
        if self.records == NULL:
            raise MemoryError
        for columns, readings, weights, flips in self.held:
            if columns is None or unused < 0 or (columns.matrix.n_columns, columns.matrix.n_inputs, columns.matrix.origin) != (
                    self.columns.matrix.n_columns, self.columns.matrix.n_inputs, self.columns.matrix.origin):
                raise ValueError("expected columns of one form")
            record = self.records + self.count
            record.matrix, record.unused = &columns.matrix, unused
            describe(&record.readings, readings, columns.matrix.length)
            if weights is not None:
                describe(&record.weights, weights, columns.matrix.length)
            if flips is not None:
                describe(&record.flips, flips, columns.matrix.length)
            self.count += 1

    def __dealloc__(self):
        free(self.records)

    cdef Lanes lanes_of(self, points, int axes):
        cdef Lanes lanes = Lanes(points, axes)
        if lanes.count != self.count:
            raise ValueError("expected a lane for each record")
        return lanes

    def add(self, const long long[:, ::1] bounds, KernelLink link not None, st_order order, points, sums,
            bint single=False, limits=None, binning=None, Py_ssize_t batch=0, Py_ssize_t origin=0,
            Maker maker=None):
        """Add the rows in `bounds` at each parameter vector in `points` to its row of `sums`.

        With batches, counted from row `origin`, the caller adds up the score from theirs. `binning`
        is (every, low, width), and the bins then take the end of the first row. Only that row is sure
        to get the census.
        """
        cdef Lanes lanes = self.lanes_of(points, 2)
        cdef Stacked point = lanes.read(points, 2), out = lanes.view(sums, 2), limit, low, width
        cdef LagMatrix matrix, longest = self.columns.with_made(maker)
        cdef Observed record
        cdef Py_ssize_t lane, k, d = longest.n_columns + 3, count = bounds.shape[0]
        cdef Py_ssize_t needed = HEAD + d + (d * d if order >= ST_HESSIAN else 0)
        cdef int status = 0
        cdef bint limited = limits is not None, binned = binning is not None
        cdef Bins bins = Bins(NULL, 1, 0, 1)
        limit = lanes.read(limits, 1) if limited else point
        if limited and limit.columns != longest.n_inputs:
            raise ValueError("expected a limit for each input")
        if count == 0 or bounds.shape[1] != 2:
            raise ValueError("expected starts and stops")
        for k in range(count):
            if bounds[k, 0] < max(longest.origin, origin) or (
                    bounds[k, 1] > min(longest.origin + longest.length, bounds[count - 1, 1])):
                raise ValueError("rows out of range")
        if batch:
            needed = HEAD + (d + 1) * (d + 1 + (bounds[count - 1, 1] - 1 - origin) // batch)
        low = width = point
        if binned:
            bins.every, low, width = max(binning[0], 1), lanes.read(binning[1], 0), lanes.read(binning[2], 0)
            needed += 4 * BINS
        if point.columns != d or not 0 < out.rows == point.rows or out.columns < needed:
            raise ValueError("the parameters or the sums have the wrong shape")
        with nogil:
            for lane in range(lanes.count):
                if not lanes.live[lane]:
                    continue
                record, matrix = self.records[lane], self.records[lane].matrix[0]
                record.matrix, record.single = &matrix, single
                matrix.made, matrix.n_columns = longest.made, longest.n_columns
                matrix.made.with_slopes, matrix.limits = order >= ST_SCORE, at(limit, lane, 0) if limited else NULL
                if binned:
                    bins.sums = at(out, lane, 0) + out.columns - 4 * BINS
                    bins.low, bins.width = at(low, lane, 0)[0], at(width, lane, 0)[0]
                if order == ST_VALUE and not (matrix.made.count or binned or batch):
                    record.more_points, record.point_pitch, record.sum_pitch = point.rows - 1, point.pitch, out.pitch
                for k in range(point.rows - record.more_points):
                    matrix.made.factors = at(point, lane, k) + self.columns.matrix.n_columns
                    status |= add_likelihood(&record, Spans(&bounds[0, 0], count, batch, origin), bins,
                                             link.link, order, at(point, lane, k), at(out, lane, k))
        if status:
            raise MemoryError
