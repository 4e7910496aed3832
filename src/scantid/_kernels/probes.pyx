"""The likelihood pass with the columns that the checks of a fit add to its index.

They come in this order:

- bands: the sum of one signal over a range of lags. The signals are some of the inputs, and last
  the residuals, which are the slopes of the log-likelihood. Lags count from the first tap's.
- for each of those inputs, its square and its saturation, through the fitted response;
- the square and the cube of the index;
- roughly the chance that the last reading was "above", bar a constant; and that times the square of
  the index.
"""

from libc.math cimport NAN, fabs
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from scantid._kernels.isa cimport *
from scantid._kernels.likelihood cimport *
from scantid._kernels.stacks cimport Lanes, Stacked, at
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
    cdef Py_ssize_t i, k, start, n = padded(window)
    cdef double *sums
    cdef double *curves
    cdef double total
    matrix.pad_with_centre = True
    for i in range(run.inputs):
        sums, curves, total = run.sums + i * run.pitch, run.curves + 2 * i * run.pitch, 0
        start = run.first - matrix.inputs[run.chosen[i]].delay - run.reach - matrix.origin
        load_signal(trace, &matrix, run.chosen[i], start, window)
        kernels().clip(trace, trace, matrix.inputs[run.chosen[i]].gain / sizes[i], WILD, n)
        for k in range(window if run.band_count else 0):
            total += trace[k]
            sums[k + 1] = total
        kernels().multiply(curves, trace, trace, 0, NULL, NULL, n)
        run.wild += kernels().censor(curves, WILD * WILD - 1e-9, window)
        kernels().multiply(curves, trace, trace, 0, NULL, NULL, n)
        kernels().clip(curves + run.pitch, trace, 1, KNEE, n)
        trace += apart


cdef void fill(void *state, Tile *tile, const st_rows *rows, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    cdef const st_kernels *kernel = kernels()
    cdef Run *run = <Run *>state
    cdef Py_ssize_t i, j, k, row = first - run.first, place = row + run.reach
    cdef double *out = tile.work
    cdef double *t = tile.spare
    cdef double *running = run.sums + run.inputs * run.pitch + place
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
            pair[k] = run.sums + band[0] * run.pitch + place + 1 - band[1 + k]
        kernel.combine(out, pair, DIFFERENCE, 2, 0, n)
        out += ST_TILE
    for i in range(2 * run.inputs):
        for j in range(run.lengths[i // 2]):
            run.lagged[j] = run.curves + i * run.pitch + place - j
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


cdef void add_correlations(Run *run, const double *trace, Py_ssize_t apart, Py_ssize_t n, Py_ssize_t lags,
                           float *spare, double *sums) noexcept nogil:
    """The residuals less their mean, times each input at each lag. `spare`: 3 `apart`."""
    cdef Py_ssize_t i, k
    cdef double mean = 0
    cdef float *factors = spare + apart
    cdef float *found = factors + apart
    for k in range(n):
        mean += run.residuals[k]
    mean /= n
    for k in range(n):
        factors[k] = <float>(run.residuals[k] - mean)
    memset(factors + n, 0, ST_STRETCH * sizeof(float))
    for i in range(run.inputs):
        kernels().narrow(spare, 0, &trace, 1, apart)
        kernels().correlate(found, spare, factors, lags, n)
        for k in range(lags):
            sums[k] += found[lags - 1 - k]
        trace, sums = trace + apart, sums + lags


cdef double largest(const double *values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    cdef double most = 0
    for k in range(n):
        most = max(most, fabs(values[k]))
    return most


cdef bint fits(const Run *run, Py_ssize_t inputs, Py_ssize_t least) noexcept nogil:
    cdef Py_ssize_t i
    cdef const long long *band
    cdef bint sound = True
    for i in range(run.inputs):
        sound &= 0 <= run.chosen[i] < inputs and 0 <= run.lengths[i] <= run.taps
    for i in range(run.band_count):
        band = run.bands + 3 * i
        sound &= 0 <= band[0] <= run.inputs and least <= band[1] < band[2] <= run.reach + 1
    return sound


def add_probes(LikelihoodKernel kernel not None, const long long[:, ::1] runs, KernelLink link not None,
               st_order order, points, spoken, Maker maker, chosen, sizes, responses, lengths, bands, lags,
               factors, Py_ssize_t batch, bint single, sums, lagged, outputs):
    """Add the rows of `runs` at each record's point, which has a 0 for each further column.

    The output is the first columns times the `spoken` factors. Each of the `chosen` inputs has a size,
    and a response of some length. `bands` has a signal, a first lag and a stop for each band, within
    the range `lags`. The index and the residuals are taken times their `factors`. Each run starts a
    new batch.

    Unless it is empty, `lagged` gets the sums of the residuals times each input, over its size, at
    each of the `lags`. Each run's `outputs` get evenly spaced values of the output, or NaN where rows
    are lost. `sums` ends with the sums of squares of the inputs and the residuals;
    the sums of each residual times the next, of the
    square of that, and of each times the next but one; and a count that is 0 unless samples are wild.
    It returns the largest residual of a code.
    """
    cdef Lanes lanes = kernel.lanes_of(points, 1)
    cdef Stacked point = lanes.read(points, 1), speaker = lanes.read(spoken, 1), size = lanes.read(sizes, 1)
    cdef Stacked choice = lanes.read(chosen, 1, True), length = lanes.read(lengths, 1, True)
    cdef Stacked band = lanes.read(bands, 1, True), response = lanes.read(responses, 2)
    cdef Stacked pace = lanes.read(factors[0], 0), unit = lanes.read(factors[1], 0), most
    cdef Stacked out = lanes.view(sums, 1), cross = lanes.view(lagged, 1), output = lanes.view(outputs, 2)
    cdef LagMatrix matrix, longest = kernel.columns.with_made(maker)
    cdef Observed record
    cdef Run run
    run.inputs, run.columns, run.band_count = choice.columns, speaker.columns, band.columns // 3
    run.taps, run.reach = response.columns, lags.stop - 1
    cdef Extras extras = Extras(run.band_count + 2 * run.inputs + 4, fill, &run)
    cdef Py_ssize_t lane, i, k, n, start, done = 0, least = lags.start, span = run.reach - least
    cdef Py_ssize_t d = longest.n_columns + extras.count + 3, apart = 0
    cdef bint sound = least <= 0 < run.taps <= run.reach + 1 and batch > 0 and order >= ST_HESSIAN
    sound &= runs.shape[1] == 2 and point.columns == d and 0 < run.columns <= longest.n_columns
    sound &= response.rows == length.columns == size.columns == run.inputs
    sound &= runs.shape[0] == output.rows and output.columns > 0 and cross.columns in (0, run.inputs * (span + 1))
    sound &= response.pitch == run.taps or run.inputs < 2
    for i in range(runs.shape[0] if sound else 0):
        n = runs[i, 1] - runs[i, 0]
        sound &= longest.origin <= runs[i, 0] < runs[i, 1] <= longest.origin + longest.length
        apart = max(apart, padded(n + span) + (2 * ST_STRETCH if cross.columns else 2 * ST_PAD))
        done += (n + batch - 1) // batch
    sound &= out.columns >= HEAD + (d + 1) * (d + done) + run.inputs + 5

    largest_residuals = lanes.make(&most, ())
    run.pitch = padded(apart) + ST_PAD
    run.sums = <double *>calloc((4 * run.inputs + 6) * run.pitch + run.taps, sizeof(double))
    if run.sums == NULL:
        raise MemoryError
    run.indices = run.sums + (run.inputs + 1) * run.pitch
    run.curves = run.indices + run.pitch
    cdef double *windows = run.curves + (2 * run.inputs + 1) * run.pitch
    cdef double *spare = windows + (run.inputs + 1) * run.pitch
    run.residuals, run.lagged = windows + run.inputs * apart, <column *>(spare + 2 * run.pitch)
    cdef int status = 0
    with nogil:
        for lane in range(lanes.count):
            run.chosen, run.lengths = <long long *>at(choice, lane, 0), <long long *>at(length, lane, 0)
            run.bands, run.responses, run.spoken = <long long *>at(band, lane, 0), at(response, lane, 0), at(speaker, lane, 0)
            if not (sound and lanes.live[lane]):
                continue
            sound = fits(&run, longest.n_inputs, least)
            record, matrix = kernel.records[lane], kernel.records[lane].matrix[0]
            record.matrix, record.extras, record.single = &matrix, extras, single
            matrix.made, matrix.n_columns = longest.made, longest.n_columns
            matrix.made.factors, matrix.made.with_slopes = at(point, lane, 0) + kernel.columns.matrix.n_columns, True
            run.pace, run.unit, run.wild, done = at(pace, lane, 0)[0], at(unit, lane, 0)[0], 0, 0
            for i in range(runs.shape[0] * sound):
                run.first, n = runs[i, 0], min(runs[i, 1], end_of(&record)) - runs[i, 0]
                run.stride = (n + ST_PAD) // output.columns + 1 | 1
                run.outputs = at(output, lane, i)
                for k in range(output.columns):
                    run.outputs[k] = NAN
                if n <= 0:
                    continue
                for k in range(run.inputs + 1):  # what a longer run has left
                    start = n + span * (k < run.inputs)
                    memset(windows + k * apart + start, 0, (apart - start) * sizeof(double))
                open_inputs(&run, matrix, at(size, lane, 0), n + span, windows, apart)
                status |= add_likelihood(&record, Spans(&runs[i, 0], 1, batch, run.first - done * batch),
                                         Bins(NULL, 1, 0, 1), link.link, order, at(point, lane, 0), at(out, lane, 0))
                add_powers(&run, windows, apart, padded(n), at(out, lane, 0) + out.columns - run.inputs - 5)
                if cross.columns:
                    add_correlations(&run, windows, apart, n, span + 1, <float *>spare, at(cross, lane, 0))
                if link.link.levels > 2:
                    at(most, lane, 0)[0] = max(at(most, lane, 0)[0], largest(run.residuals, n))
                done += (n + batch - 1) // batch
            at(out, lane, 0)[out.columns - 1] = run.wild
    free(run.sums)
    if status:
        raise MemoryError
    if not sound:
        raise ValueError("the probes do not fit the columns, the rows or the sums")
    return largest_residuals[()]
