"""A receiver's loops. A signal has a row for each sample, with one part or two."""

from libc.math cimport cos, fabsf, floor, log, sin, sqrtf
from libc.stdlib cimport calloc, free, malloc

from scantid._kernels.isa cimport *

cdef enum:
    WIDEST = 16  # floats in a vector
    SWING = 64  # samples of a mixer's table

BLOCK_LENGTH = ST_PAD


cdef void mix(float *out, Py_ssize_t pitch, const float *samples, Py_ssize_t n, Py_ssize_t parts,
              double phase, double pace) noexcept nogil:
    """The samples times exp(i (phase + pace k)), as a real and an imaginary plane."""
    cdef float[SWING] real, imag
    cdef float a, b, c, s, x, y = 0
    cdef double base_c = cos(phase), base_s = sin(phase), leap_c = cos(pace * SWING), leap_s = sin(pace * SWING)
    cdef Py_ssize_t first = 0, k
    for k in range(SWING):
        real[k], imag[k] = cos(pace * k), sin(pace * k)
    while first < n:
        a, b = base_c, base_s
        for k in range(min(n - first, <Py_ssize_t>SWING)):
            c, s, x = a * real[k] - b * imag[k], a * imag[k] + b * real[k], samples[(first + k) * parts]
            if parts == 2:
                y = samples[2 * (first + k) + 1]
            out[first + k], out[pitch + first + k] = x * c - y * s, x * s + y * c
        base_c, base_s = base_c * leap_c - base_s * leap_s, base_c * leap_s + base_s * leap_c
        first += SWING


def resample(const float[:, ::1] samples, double phase, double pace, const double[::1] knots,
             Py_ssize_t between, const float[:, ::1] table, float[:, ::1] out):
    """Mix the samples, and interpolate them at times that are linear `between` outputs from knot to knot.

    Row j of the `table` serves a time (j + 1/2) / rows after its middle tap but one. Zeros lie
    beyond the samples.
    """
    cdef Py_ssize_t count = samples.shape[0], parts = samples.shape[1], taps = table.shape[1]
    cdef Py_ssize_t pitch = count + 2 * taps, phases = table.shape[0], total = out.shape[0]
    cdef Py_ssize_t first = 0, n, k, d, knot = 0, within = 0, place
    cdef int[ST_TILE] firsts, rows
    cdef float[ST_TILE] values
    cdef double time, last = count + taps
    if taps % WIDEST or not (taps and phases and count and 0 < parts <= out.shape[1] < 3
                             and 0 < total <= (knots.shape[0] - 1) * between and pitch < 1 << 30):
        raise ValueError("the table, the knots or the output do not fit")
    cdef float *planes = <float *>calloc(2 * pitch, sizeof(float))
    if planes == NULL:
        raise MemoryError
    with nogil:
        if phase or pace:
            mix(planes + taps, pitch, &samples[0, 0], count, parts, phase, pace)
        for d in range(0 if phase or pace else parts):
            for k in range(count):
                planes[d * pitch + taps + k] = samples[k, d]
        while first < total:
            n = min(total - first, <Py_ssize_t>ST_TILE)
            for k in range(n):
                time = knots[knot] + (knots[knot + 1] - knots[knot]) / between * within + (taps // 2 + 1)
                time = min(time, last) if time > 0 else 0
                place = <Py_ssize_t>time
                firsts[k], rows[k] = place, <int>((time - place) * phases) * taps
                within += 1
                if within == between:
                    knot, within = knot + 1, 0
            for k in range(n, ST_TILE):
                firsts[k] = rows[k] = 0
            for d in range(out.shape[1]):
                kernels().interpolate(values, planes + d * pitch, firsts, &table[0, 0], rows, taps, n)
                for k in range(n):
                    out[first + k, d] = values[k]
            first += n
    free(planes)


def turn(const float[:, ::1] values, const float[:, ::1] starts, const float[:, ::1] steps,
         float[:, ::1] out):
    """Multiply each block of complex values by its start times the powers of its step."""
    cdef Py_ssize_t block, k, blocks = starts.shape[0], each = values.shape[0] // max(blocks, 1)
    cdef float c, s, x, y
    if not (values.shape[0] == out.shape[0] == each * blocks and steps.shape[0] == blocks
            and values.shape[1] == starts.shape[1] == steps.shape[1] == out.shape[1] == 2):
        raise ValueError("expected whole blocks of complex values")
    with nogil:
        for block in range(blocks):
            c, s = starts[block, 0], starts[block, 1]
            for k in range(block * each, (block + 1) * each):
                x, y = values[k, 0], values[k, 1]
                out[k, 0], out[k, 1] = x * c - y * s, x * s + y * c
                c, s = c * steps[block, 0] - s * steps[block, 1], c * steps[block, 1] + s * steps[block, 0]


def polar(const float[:, ::1] values, double per_radius, int most, const float[::1] arcs,
          int[::1] rings, float[::1] angles):
    """Each value's ring, up to `most`, and its angle in turns.

    `arcs` has the angles at even steps of the way round the diamond |x| + |y| = 1, from -1.
    """
    cdef Py_ssize_t k, last = arcs.shape[0] - 1
    cdef float x, y, way, radius, quarter = arcs.shape[0] / 4.0, pace = per_radius
    if not (values.shape[0] == rings.shape[0] == angles.shape[0] and values.shape[1] == 2 and last > 0):
        raise ValueError("the outputs do not fit")
    with nogil:
        for k in range(values.shape[0]):
            x, y = values[k, 0], values[k, 1]
            radius = sqrtf(x * x + y * y) * pace
            rings[k] = <int>radius if radius < most else most
            way = (1 - x / (fabsf(x) + fabsf(y) + <float>1e-30)) * (1 - 2 * (y < 0)) * quarter + 2 * quarter
            angles[k] = arcs[<Py_ssize_t>way if 0 < way < last else last]


def phase_scores(const int[::1] rings, const float[::1] angles, const double[::1] knots,
                 const float[:, ::1] table, int per_turn, float[:, ::1] out):
    """Add up each block's log-likelihood at each further phase.

    The angles lose a phase that is linear from knot to knot, in turns. A row of the `table` is a
    ring's log-likelihood at `per_turn` steps a turn, backwards, for two periods.
    """
    cdef Py_ssize_t block, k, at, blocks = out.shape[0], states = out.shape[1]
    cdef int[ST_PAD] rows
    cdef double start, slope
    if states % WIDEST or states & (states - 1) or not (
            rings.shape[0] == angles.shape[0] == ST_PAD * blocks == ST_PAD * (knots.shape[0] - 1)
            and table.shape[1] == 2 * states > 0 and table.shape[0]):
        raise ValueError("the table or the knots do not fit")
    with nogil:
        for block in range(blocks):
            start, slope = knots[block] - floor(knots[block]) + 64, (knots[block + 1] - knots[block]) / ST_PAD
            for k in range(ST_PAD):
                at = block * ST_PAD + k
                rows[k] = <int>((start + slope * k - angles[at]) * per_turn + 0.5) & (states - 1)
                rows[k] += min(<size_t>rings[at], <size_t>table.shape[0] - 1) * 2 * states
            kernels().add_rows(&out[block, 0], &table[0, 0], rows, states, ST_PAD)


def ring_path(float[:, ::1] scores, const float[::1] costs, double[::1] path):
    """The best path round a ring of states, unwrapped. `scores`, a row a step, is overwritten.

    A move of k states costs `costs[k]`; the first is 0.
    """
    cdef Py_ssize_t steps = scores.shape[0], states = scores.shape[1], reach = costs.shape[0] - 1
    cdef Py_ssize_t t, move, best, state = 0
    cdef float top, score
    if states % WIDEST or states & (states - 1) or not (0 <= reach < states and 0 < steps == path.shape[0]):
        raise ValueError("expected a power of 2 of states, and a place for each step")
    cdef float *spare = <float *>malloc(3 * states * sizeof(float))
    if spare == NULL:
        raise MemoryError
    with nogil:
        kernels().ring_viterbi(&scores[0, 0], &costs[0], reach, states, steps, spare)
        for move in range(states):
            if scores[steps - 1, move] > scores[steps - 1, state]:
                state = move
        path[steps - 1] = state
        for t in range(steps - 2, -1, -1):
            best, top = 0, scores[t, state & (states - 1)]
            for move in range(-reach, reach + 1):
                score = scores[t, (state + move) & (states - 1)] - costs[move if move > 0 else -move]
                if score > top:
                    best, top = move, score
            state += best
            path[t] = state
    free(spare)


def slip_margins(const float[:, ::1] forward, float[:, ::1] backward, const float[:, ::1] scores,
                 const float[::1] costs, const double[::1] path, double[::1] margins):
    """How far the best path beats the best one through the far side of the ring, at each step.

    `forward` is what `ring_path` left of the `scores`. `backward` has them last step first, and is
    overwritten.
    """
    cdef Py_ssize_t steps = scores.shape[0], states = scores.shape[1], reach = costs.shape[0] - 1
    cdef Py_ssize_t t, here, there, eighths
    cdef float rival
    if states % WIDEST or states & (states - 1) or not (
            0 <= reach < states == forward.shape[1] == backward.shape[1]
            and 0 < steps == forward.shape[0] == backward.shape[0] == path.shape[0] == margins.shape[0]):
        raise ValueError("expected a power of 2 of states, and a place for each step")
    cdef float *spare = <float *>malloc(3 * states * sizeof(float))
    if spare == NULL:
        raise MemoryError
    with nogil:
        kernels().ring_viterbi(&backward[0, 0], &costs[0], reach, states, steps, spare)
        for t in range(steps):
            here = <Py_ssize_t>path[t] & (states - 1)
            rival = -1e30
            for eighths in range(3, 6):
                there = (here + eighths * states // 8) & (states - 1)
                rival = max(rival, forward[t, there] + backward[steps - 1 - t, there] - scores[t, there])
            margins[t] = forward[t, here] + backward[steps - 1 - t, here] - scores[t, here] - rival
    free(spare)


def ring_likelihood(const double[:, ::1] chances, const double[::1] moves):
    """The log of the sum over all paths. `moves[k]` is the chance of one of k states either way."""
    cdef Py_ssize_t states = chances.shape[1], reach = moves.shape[0] - 1, t, k, move
    cdef double value, total, loglik = 0
    if not 0 <= reach < states:
        raise ValueError("a move must stay within the ring")
    cdef double *before = <double *>malloc(4 * states * sizeof(double))
    cdef double *now = before + 3 * states
    if before == NULL:
        raise MemoryError
    for k in range(3 * states):
        before[k] = 1.0 / states
    for t in range(chances.shape[0]):
        total = 1e-300
        for k in range(states):
            value = moves[0] * before[states + k]
            for move in range(1, reach + 1):
                value += moves[move] * (before[states + k - move] + before[states + k + move])
            now[k] = value * chances[t, k] + 1e-100
            total += now[k]
        loglik += log(total)
        for k in range(states):
            before[k] = before[states + k] = before[2 * states + k] = now[k] / total
    free(before)
    return loglik
