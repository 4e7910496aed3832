"""The likelihood pass with the columns that the checks of a fit add to its index.

They come in this order:

- bands: the sum of one signal over a range of lags. The signals are some of the inputs, and last
  the residuals, which are the slopes of the log-likelihood. Lags count from the first tap's.
- for each of those inputs, its square and its saturation, through the fitted response;
- the square and the cube of the index;
- roughly the chance that the last reading was "above", bar a constant; and that times the square of
  the index.
"""

from libc.math cimport fabs
from libc.stdlib cimport calloc, free

from scantid._kernels.isa cimport *
from scantid._kernels.likelihood cimport *
from scantid._kernels.tiles cimport *

cdef double WILD = 8, KNEE = 0.8  # of an input, in units of its size: its limit, and its saturation
cdef double FAR = 3, SURE = 2.1  # of the index: its limit, and where a reading is nearly certain
cdef double FLOOR = 1e-30  # under the residuals, so that their powers are not denormal
cdef double[2] DIFFERENCE = [1, -1], CUBIC = [3, -1]


# One run of rows, from `first` on. A window of a signal has row k's sample at lag j in place
# k + reach - j. Windows lie `pitch` apart.
cdef struct Run:
    Py_ssize_t first, inputs, taps, columns, reach, pitch, band_count, stride
    const long long *chosen
    const long long *bands
    const long long *lengths
    const double *responses  # `taps` apart
    const double *spoken  # the factors that give the output
    double pace, unit, wild
    double *sums  # a window for each signal: the sum of the samples before each place
    double *curves  # two for each input
    double *indices  # of the row before each
    column *lagged
    double *residuals
    double *outputs


cdef void open_inputs(Run *run, LagMatrix matrix, const double *sizes, Py_ssize_t window,
                      double *trace, Py_ssize_t apart) noexcept nogil:
    cdef Py_ssize_t i, k, start, wild = 0, n = padded(window)
    cdef double *sums
    cdef double *curves
    cdef double total
    matrix.pad_with_centre = True
    for i in range(run.inputs):
        sums, curves, total = run.sums + i * run.pitch, run.curves + 2 * i * run.pitch, 0
        start = run.first - matrix.inputs[run.chosen[i]].delay - run.reach - matrix.origin
        load_signal(trace, &matrix, run.chosen[i], start, window)
        kernels().clip(trace, trace, matrix.inputs[run.chosen[i]].gain / sizes[i], WILD, n)
        for k in range(window):
            total += trace[k]
            sums[k + 1] = total
            wild += fabs(trace[k]) == WILD
        kernels().multiply(curves, trace, trace, 0, NULL, NULL, n)
        kernels().clip(curves + run.pitch, trace, 1, KNEE, n)
        trace += apart
    run.wild += wild


cdef void fill(void *state, Tile *tile, const st_rows *rows, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    cdef const st_kernels *kernel = kernels()
    cdef Run *run = <Run *>state
    cdef Py_ssize_t i, j, k, row = first - run.first, at = row + run.reach
    cdef double *out = tile.work
    cdef double *t = tile.spare
    cdef double *running = run.sums + run.inputs * run.pitch + at
    cdef const long long *band
    cdef column[2] pair
    cdef double output
    kernel.combine(run.residuals + row, <column *>&rows.slope, &run.unit, 1, FLOOR, n)
    if run.band_count and run.bands[3 * run.band_count - 3] == run.inputs:
        for k in range(n):
            running[k + 1] = running[k] + rows.slope[k]
    for j in range(run.band_count):
        band = run.bands + 3 * j
        for k in range(2):
            pair[k] = run.sums + band[0] * run.pitch + at + 1 - band[1 + k]
        kernel.combine(out, pair, DIFFERENCE, 2, 0, n)
        out += ST_TILE
    for i in range(2 * run.inputs):
        for j in range(run.lengths[i // 2]):
            run.lagged[j] = run.curves + i * run.pitch + at - j
        kernel.combine(out, run.lagged, run.responses + i // 2 * run.taps, run.lengths[i // 2], 0, n)
        out += ST_TILE

    kernel.clip(t, rows.index, run.pace, FAR, n)
    kernel.multiply(out, t, t, 0, NULL, NULL, n)
    kernel.multiply(out + ST_TILE, out, t, 0, NULL, NULL, n)
    out += 2 * ST_TILE
    # 3 t - t^3 follows the noise's distribution function. A lost row's index counts as 0.
    kernel.clip(t, rows.weight, 1e300, 1, n)
    kernel.multiply(run.indices + row + 1, rows.index, t, 0, NULL, NULL, n)
    kernel.clip(t, run.indices + row, run.pace / SURE, 1, n)
    kernel.multiply(out, t, t, 0, NULL, NULL, n)
    kernel.multiply(out, out, t, 0, NULL, NULL, n)
    pair[0], pair[1] = t, out
    kernel.combine(out, pair, CUBIC, 2, 0, n)
    kernel.multiply(out + ST_TILE, out, out - 2 * ST_TILE, 0, NULL, NULL, n)

    k = (run.stride - row % run.stride) % run.stride
    while k < n:
        if rows.weight[k]:
            output = 0
            for j in range(run.columns):
                output += run.spoken[j] * tile.columns[j][k]
            run.outputs[(row + k) // run.stride] = output
        k += run.stride


cdef void add_powers(Run *run, const double *trace, Py_ssize_t apart, Py_ssize_t n,
                     double *powers) noexcept nogil:
    cdef Py_ssize_t i
    cdef column each
    for i in range(run.inputs + 1):
        each = trace + i * apart + run.reach * (i < run.inputs)
        kernels().project(powers + i, &each, 1, each, n)
    kernels().multiply(run.curves, run.residuals, run.residuals + 1, 0, NULL, NULL, n)
    kernels().project(powers + run.inputs + 1, <column *>&run.residuals, 1, run.residuals + 1, n)
    kernels().project(powers + run.inputs + 2, <column *>&run.curves, 1, run.curves, n)
    kernels().project(powers + run.inputs + 3, <column *>&run.residuals, 1, run.residuals + 2, n)


def add_probes(LikelihoodKernel kernel not None, const long long[:, ::1] runs, KernelLink link not None,
               st_order order, const double[::1] point, const double[::1] spoken, Maker maker,
               const long long[::1] chosen, const double[::1] sizes, const double[:, ::1] responses,
               const long long[::1] lengths, const long long[:, ::1] bands, lags, factors, Py_ssize_t batch,
               double[::1] sums, double[:, :, ::1] traces, double[:, ::1] outputs):
    """Add the rows of `runs` at `point`, which has a 0 for each further column.

    The output is the first columns times the `spoken` factors. Each of the `chosen` inputs has a size,
    and a response of some length. `bands` has a row (signal, first lag, stop) for each band, within
    the range `lags`. The index and the residuals are taken times their `factors`. Each run starts a
    new batch.

    `traces` must be zeros. Each run's gets the windows of the inputs, over their sizes, and then
    the residuals. Its `outputs` get evenly spaced values of the output, where rows are not lost.
    `sums` ends with those signals' sums of squares; then the sums of each residual times the next,
    of the square of that, and of each times the next but one. It returns the number of wild samples.
    """
    cdef Observed record = kernel.record
    cdef LagMatrix matrix = kernel.columns.with_made(maker)
    record.matrix, matrix.made.with_slopes = &matrix, True
    cdef Run run
    run.inputs, run.columns, run.band_count = chosen.shape[0], spoken.shape[0], bands.shape[0]
    run.taps, run.reach = responses.shape[1], lags.stop - 1
    run.pace, run.unit = factors
    run.wild = 0
    record.extras = Extras(run.band_count + 2 * run.inputs + 4, fill, &run)
    cdef Py_ssize_t i, n, done = 0, least = lags.start, span = run.reach - least
    cdef Py_ssize_t d = matrix.n_columns + record.extras.count + 3, apart = traces.shape[2]
    cdef bint sound = least <= 0 < run.taps <= run.reach + 1 and batch > 0 and order >= ST_HESSIAN
    sound &= runs.shape[1] == 2 and bands.shape[1] == 3 and sizes.shape[0] == run.inputs
    sound &= point.shape[0] == d and 0 < run.columns <= matrix.n_columns and outputs.shape[1] > 0
    sound &= responses.shape[0] == lengths.shape[0] == run.inputs
    sound &= runs.shape[0] == traces.shape[0] == outputs.shape[0] and traces.shape[1] == run.inputs + 1
    for i in range(run.inputs if sound else 0):
        sound &= 0 <= chosen[i] < matrix.n_inputs and 0 <= lengths[i] <= run.taps
    for i in range(run.band_count if sound else 0):
        sound &= 0 <= bands[i, 0] <= run.inputs and least <= bands[i, 1] < bands[i, 2] <= run.reach + 1
    for i in range(runs.shape[0] if sound else 0):
        n = runs[i, 1] - runs[i, 0]
        sound &= matrix.origin <= runs[i, 0] < runs[i, 1] <= matrix.origin + matrix.length
        sound &= n + span + 2 * ST_PAD <= apart
        done += (n + batch - 1) // batch
    if not sound or sums.shape[0] < HEAD + (d + 1) * (d + done) + run.inputs + 4:
        raise ValueError("the probes do not fit the columns, the rows or the sums")

    if run.inputs:
        run.chosen, run.lengths, run.responses = &chosen[0], &lengths[0], &responses[0, 0]
    run.spoken, matrix.made.factors = &spoken[0], &point[0] + kernel.columns.matrix.n_columns
    run.bands, run.pitch = &bands[0, 0] if run.band_count else NULL, padded(apart) + ST_PAD
    run.sums = <double *>calloc((3 * run.inputs + 3) * run.pitch + run.taps, sizeof(double))
    if run.sums == NULL:
        raise MemoryError
    run.indices = run.sums + (run.inputs + 1) * run.pitch
    run.curves = run.indices + run.pitch
    run.lagged = <column *>(run.curves + (2 * run.inputs + 1) * run.pitch)
    cdef int status = 0
    done = 0
    with nogil:
        for i in range(runs.shape[0]):
            run.first, n = runs[i, 0], runs[i, 1] - runs[i, 0]
            run.stride = (n + ST_PAD) // outputs.shape[1] + 1 | 1
            run.residuals, run.outputs = &traces[i, run.inputs, 0], &outputs[i, 0]
            open_inputs(&run, matrix, &sizes[0] if run.inputs else NULL, n + span, &traces[i, 0, 0], apart)
            status |= add_likelihood(&record, Spans(&runs[i, 0], 1, batch, run.first - done * batch),
                                     Bins(NULL, 1, 0, 1), link.link, order, &point[0], &sums[0])
            add_powers(&run, &traces[i, 0, 0], apart, padded(n), &sums[sums.shape[0] - run.inputs - 4])
            done += (n + batch - 1) // batch
    free(run.sums)
    if status:
        raise MemoryError
    return run.wild
