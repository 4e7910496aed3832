"""Third and fourth moments as correlations of pair products, summed frame by frame as spectra.

In the terms of the moments pass, a *left* signal is R_c at order 4 and x at order 3, and a *right*
one is R_g. Their correlation at lag -a is the third moment at (a, g). At order 4 only c <= g is
needed: lag b gives the moment at (b + g, b, c), and lag -b the one at (b + c, b, g). So the work
for a sample grows by one power of max_lag less than the number of moments does.

A right frame starts max_lag before the left one, which is cut to `hop` samples so that no wanted
lag wraps round. Signals come in blocks of ST_PAD gaps.
"""

from libc.math cimport M_PI, cos, log2, sin
from libc.stdlib cimport calloc
from libc.string cimport memcpy, memset

from scantid._kernels.isa cimport *
from scantid._kernels.centred cimport load_part, pairs_of, place, plane_size, third_place

cdef enum:
    DEPTH = 8  # frames that wait together for their products
    CACHED = 3 << 16  # doubles
    MOST_SUMS = 1 << 22  # in a band, unless one block of left signals needs more


# The products of one plane of moments, for the left blocks from `low` up to `high`.
cdef struct Band:
    int family, left, right
    Py_ssize_t low, high, couples, waiting


cdef inline Py_ssize_t right_blocks(const Frames *frames, Py_ssize_t left) noexcept nogil:
    """Left block `left` meets the right blocks from its own number up to this one."""
    if frames.order == 3:
        return left + 1
    return (frames.max_lag + ST_PAD - LEAST_SLACK) // ST_PAD - left


cdef inline Py_ssize_t left_blocks(const Frames *frames) noexcept nogil:
    """At order 3 they are all x, and share one spectrum."""
    return frames.max_lag // ST_PAD + 1 if frames.order == 3 else (right_blocks(frames, 0) + 1) // 2


cdef inline Py_ssize_t band_width(const Frames *frames, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    """How many right blocks the left ones from `low` up to `high` meet."""
    return max(right_blocks(frames, low), right_blocks(frames, high - 1)) - low


cdef inline Py_ssize_t left_slots(const Frames *frames) noexcept nogil:
    return 1 if frames.order == 3 else frames.band


cdef inline int rows_of(const Frames *frames) noexcept nogil:
    return 1 if frames.order == 3 else ST_PAD


cdef inline Py_ssize_t spectrum_pitch(const Frames *frames) noexcept nogil:
    return (frames.m + 1) * ST_BIN


cdef inline Py_ssize_t frame_pitch(const Frames *frames) noexcept nogil:
    return (left_slots(frames) + band_width(frames, 0, frames.band)) * spectrum_pitch(frames)


cdef inline Py_ssize_t span_of(const Frames *frames) noexcept nogil:
    return 2 * frames.m + padded(frames.max_lag) + ST_PAD


cdef Frames plan_frames(int order, Py_ssize_t max_lag, Py_ssize_t n) noexcept nogil:
    """Those that suit runs of n samples. Past 256 bins a transform leaves the first-level cache."""
    cdef Frames frames, longer
    cdef Py_ssize_t lags = max_lag * (2 if order == 4 else 1)
    memset(&frames, 0, sizeof(frames))
    frames.order, frames.max_lag, frames.m = order, max_lag, 32
    while 2 * frames.m < lags + 16:
        frames.m *= 2
    frames.hop = 2 * frames.m - lags
    while frames.m < max(lags, 256):
        longer = frames
        longer.m, longer.hop = 2 * frames.m, frames.hop + 2 * frames.m
        if frames_cost(&longer, n) > frames_cost(&frames, n):
            break
        frames = longer
    frames.band = MOST_SUMS // (frames.m * ST_BIN * ST_PAD * max(right_blocks(&frames, 0), 1))
    if order == 3:  # a band costs only one more transform, so it may as well stay in the cache
        frames.band = max(CACHED // (frames.m * ST_BIN * DEPTH), 4)
    frames.band = min(max(frames.band, 1), left_blocks(&frames))
    return frames


cdef double frames_cost(const Frames *frames, Py_ssize_t n) noexcept nogil:
    """Roughly the nanoseconds that a plane takes for a run of n samples."""
    cdef Py_ssize_t blocks = left_blocks(frames)
    cdef double lefts = 1 if frames.order == 3 else blocks, rights = band_width(frames, 0, blocks)
    cdef double couples = lefts * (rights + 1 - lefts)
    cdef double transform = 0.35 * frames.m * log2(frames.m)
    cdef double frame = (lefts + rights) * transform + 0.6 * (rows_of(frames) + 2) * frames.m * couples
    return (n / <double>frames.hop + 2) * frame + 4 * transform * rows_of(frames) * couples


cdef int open_frames(Frames *frames) noexcept nogil:
    cdef Py_ssize_t node, k, m = frames.m, couples = frames.band * right_blocks(frames, 0)
    cdef Py_ssize_t samples = 5 * span_of(frames), spectra = DEPTH * frame_pitch(frames)
    cdef Py_ssize_t size = samples + spectra + couples * rows_of(frames) * m * ST_BIN
    frames.memory = calloc(
        (size + ST_PAD) * sizeof(double) + m * sizeof(st_roots) + couples * sizeof(st_couple), 1)
    if frames.memory == NULL:
        return -1
    frames.samples = aligned(frames.memory)
    frames.spectra, frames.sums = frames.samples + samples, frames.samples + samples + spectra
    frames.roots = <st_roots *>(frames.samples + size)
    frames.couples = <st_couple *>(frames.roots + m)
    cdef double *turns = frames.spectra  # each node's theta / pi
    for node in range(1, m):
        turns[node] = 0.5 if node == 1 else turns[node // 2] / 2 + node % 2
        for k in range(3):
            frames.roots[node].power[k][0] = cos(M_PI / 4 * (k + 1) * turns[node])
            frames.roots[node].power[k][1] = sin(M_PI / 4 * (k + 1) * turns[node])
    for k in range(span_of(frames)):
        frames.samples[samples - 1 - k] = 1
    return 0


cdef void flush(Frames *frames, Band *band) noexcept nogil:
    kernels().cross_spectra(frames.sums, frames.couples, band.couples, rows_of(frames),
                            frame_pitch(frames), band.waiting, frames.m)
    band.waiting = 0


cdef void add_stretch(Frames *frames, Band *band, const Centred *series, Py_ssize_t start,
                      Py_ssize_t stop, double sign) noexcept nogil:
    """Add `sign` times the products whose factors all lie from `start` up to `stop`."""
    cdef Py_ssize_t k, first = start, span = span_of(frames), reach = frames.max_lag
    cdef int part, parts = series.parts
    cdef column[2] whole = [frames.samples, frames.samples + span]
    cdef column[2] cut = [frames.samples + 2 * span, frames.samples + 3 * span]
    cdef double *out
    cdef st_pairs pairs
    while first < stop:
        for part in range(parts):
            out = frames.samples + part * span
            load_part(out, series, part, first - reach, span, start, stop)
            memcpy(out + 2 * span, out + reach, frames.hop * sizeof(double))
            for k in range(frames.hop if sign < 0 else 0):
                out[2 * span + k] *= -1
        out = frames.spectra + band.waiting * frame_pitch(frames)
        for k in range(band.low, min(band.high, band.low + left_slots(frames))):
            pairs = pairs_of(cut, whole, parts, band.family, band.left, reach + k * ST_PAD)
            if frames.order == 3:
                pairs.now[0], pairs.later[0], pairs.sign = cut[band.left], whole[0] + 4 * span, 0
            kernels().transform(out + (k - band.low) * spectrum_pitch(frames), &pairs, frames.roots,
                                frames.m)
        for k in range(band_width(frames, band.low, band.high)):
            pairs = pairs_of(whole, whole, parts, band.family, band.right, (band.low + k) * ST_PAD)
            kernels().transform(out + (left_slots(frames) + k) * spectrum_pitch(frames), &pairs,
                                frames.roots, frames.m)
        first += frames.hop
        band.waiting += 1
        if band.waiting == DEPTH:
            flush(frames, band)


cdef inline const double *at_lag(const Frames *frames, Py_ssize_t lag) noexcept nogil:
    """The first row of the correlations that were inverted last, a lane for each right signal."""
    cdef Py_ssize_t t = frames.max_lag + lag
    return frames.spectra + (t * ST_BIN if t < frames.m else (t - frames.m) * ST_BIN + ST_PAD)


cdef void add_thirds(const Frames *frames, Py_ssize_t low, Py_ssize_t reach,
                     double *sums) noexcept nogil:
    cdef Py_ssize_t a, g
    for a in range(low, reach + 1):
        for g in range(low, min(low + ST_PAD, a + 1)):
            sums[third_place(a, g)] += at_lag(frames, -a)[g - low]


cdef void add_fourths(const Frames *frames, Py_ssize_t left, Py_ssize_t right, Py_ssize_t reach,
                      double *forward, double *backward) noexcept nogil:
    """Those of the gaps from `left` and from `right` on."""
    cdef Py_ssize_t b, c, g, pitch = spectrum_pitch(frames)
    cdef const double *found
    cdef double *out
    for g in range(right, right + ST_PAD):
        for b in range(left, reach + 1 - g):
            found, out = at_lag(frames, b) + g - right, forward + place(b + g, b, 0)
            for c in range(left, min(left + ST_PAD, b + 1, g + 1)):
                out[c] += found[(c - left) * pitch]
    for c in range(left, left + ST_PAD):
        for b in range(right, reach + 1 - c):
            found, out = at_lag(frames, -b) + (c - left) * pitch, backward + place(b + c, b, 0)
            for g in range(max(right, c + 1), min(right + ST_PAD, b + 1)):
                out[g] += found[g - right]


cdef void add_band(Frames *frames, const Band *band, Py_ssize_t reach, double *forward,
                   double *backward) noexcept nogil:
    """Move the band's sums to the moments at lags up to `reach`."""
    cdef Py_ssize_t left, right, row, rows = rows_of(frames)
    cdef double *sums = frames.sums
    for left in range(band.low, band.high):
        for right in range(left, right_blocks(frames, left)):
            for row in range(rows):
                kernels().invert(frames.spectra + row * spectrum_pitch(frames), sums,
                                 band.couples * rows * ST_BIN, frames.roots, frames.m)
                sums += ST_BIN
            if frames.order == 3:
                add_thirds(frames, right * ST_PAD, reach, backward)
            else:
                add_fourths(frames, left * ST_PAD, right * ST_PAD, reach, forward, backward)


cdef int add_by_frames(Frames *frames, const Centred *series, Py_ssize_t start, Py_ssize_t stop,
                       Py_ssize_t end, double *sums) noexcept nogil:
    """Add the terms from t = start to stop, with zeros from `end` on. -1 if memory ran out."""
    if frames.memory == NULL and open_frames(frames) < 0:
        return -1
    cdef Py_ssize_t left, right, size = plane_size(frames.order, frames.max_lag)
    cdef Band band
    cdef int plane
    end = min(end, stop + frames.max_lag)
    for plane in range(1 if series.parts == 1 else 8):
        band = Band(plane // 4, plane // 2 % 2, plane % 2, 0, 0, 0, 0)
        while band.high < left_blocks(frames):
            band.low, band.high = band.high, min(band.high + frames.band, left_blocks(frames))
            band.couples = 0
            for left in range(band.low, band.high):
                for right in range(left, right_blocks(frames, left)):
                    frames.couples[band.couples] = st_couple(
                        frames.spectra + (left - band.low) % left_slots(frames) * spectrum_pitch(frames),
                        frames.spectra + (left_slots(frames) + right - band.low) * spectrum_pitch(frames))
                    band.couples += 1
            add_stretch(frames, &band, series, start, end, 1)
            add_stretch(frames, &band, series, stop, end, -1)  # these belong to the next run
            flush(frames, &band)
            add_band(frames, &band, min(frames.max_lag, end - 1 - start), sums + plane * size,
                     sums + (4 * band.family + 2 * band.right + band.left) * size)
    return 0
