"""Columns that a pass makes as it goes: the states of lattice filters, and a ramp.

A filter with m taps and n poles gives, in this order, the first m states that its input drives,
the first n that a pulse drives, and the first n that its own output drives, one row late. That
output is the first m + n columns times their factors.
"""

from libc.math cimport cosh, tanh
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from scantid._kernels.isa cimport *
from scantid._kernels.tiles cimport *

cdef enum:
    MOST_ORDER = 64


cdef struct Filter:
    const double *table
    const double *gains  # of the states, at zero frequency
    Py_ssize_t source, order, taps, poles, memory
    Py_ssize_t restart, pulse, row  # the last is the row after those that the states have seen
    double rest, output
    double driven[MOST_ORDER]
    double ringing[MOST_ORDER]
    double echoed[MOST_ORDER]


cdef struct Recursions:
    Filter *filters
    Py_ssize_t count, ramp_start
    double ramp_pace
    double *work  # the input; then ST_PAD places and the output


def tabulate(const double[::1] angles, double[:, :, ::1] table):
    """Write what `respond` in scantid.h needs for the normalised lattice of Gray and Markel.

    It has a state for each row of the table. Stage j reflects by ``tanh(angles[j])``, and any
    stages past the last angle only delay.
    """
    cdef Py_ssize_t i, j, t, order = table.shape[0]
    cdef double[MOST_ORDER + 1] state, sines, cosines
    cdef double forward, angle
    if not angles.shape[0] <= order <= MOST_ORDER or table.shape[1] != ST_PAD + order or table.shape[2] != ST_PAD:
        raise ValueError("the table does not fit the lattice")
    for i in range(order):
        angle = angles[i] if i < angles.shape[0] else 0
        sines[i], cosines[i] = tanh(angle), 1 / cosh(angle)
    cdef Py_ssize_t stages = max(angles.shape[0], order - 1)
    for j in range(ST_PAD + order):
        for i in range(order):
            state[i] = i == j - ST_PAD
        for t in range(ST_PAD):
            forward = t == j
            for i in range(stages - 1, -1, -1):
                state[i + 1] = sines[i] * forward + cosines[i] * state[i]
                forward = cosines[i] * forward - sines[i] * state[i]
            state[0] = forward
            for i in range(order):
                table[i, j, t] = state[i]


def respond(const double[:, :, ::1] table, const double[::1] u, double[:, ::1] out):
    """Write the first states of a lattice that `u` drives from rest, a row for each."""
    cdef Py_ssize_t i, n, done = 0, order = table.shape[0]
    cdef double[MOST_ORDER] state
    if not out.shape[0] <= order <= MOST_ORDER or out.shape[1] != u.shape[0] or (
            table.shape[1] != ST_PAD + order or table.shape[2] != ST_PAD):
        raise ValueError("expected a table, and room for some of its states")
    cdef void *memory = calloc((order + 1) * ST_TILE + ST_PAD, sizeof(double))
    if memory == NULL:
        raise MemoryError
    cdef double *work = aligned(memory)
    memset(state, 0, sizeof(state))
    with nogil:
        while done < u.shape[0]:
            n = min(<Py_ssize_t>ST_TILE, u.shape[0] - done)
            memcpy(work, &u[done], n * sizeof(double))
            kernels().respond(work + ST_TILE, &table[0, 0, 0], ST_PAD + order, state, work, order, n)
            for i in range(out.shape[0]):
                memcpy(&out[i, done], work + (i + 1) * ST_TILE, n * sizeof(double))
            done += n
    free(memory)


def add_regression(const double[:, :, ::1] table, Py_ssize_t taps, Py_ssize_t poles, Py_ssize_t memory,
                   const double[::1] u, const double[::1] y, const double[::1] factors,
                   double[:, ::1] gram):
    """Add to the lower triangle of the Gram matrix that regresses y on a lattice's states.

    The columns are the states of `u`, of a pulse and of y one row late; then y, and last 1. With
    `factors`, the output that they make of the first two groups drives the third in place of y.
    """
    cdef const st_kernels *run = kernels()
    cdef Py_ssize_t j, n, done = 0, order = max(taps, poles), p = taps + 2 * poles + 1, width = ST_PAD + order
    cdef double[3][MOST_ORDER] states
    cdef column[3 * MOST_ORDER + 1] columns
    if not (0 < min(taps, poles) and order == table.shape[0] <= MOST_ORDER and table.shape[1] == width and
            table.shape[2] == ST_PAD and u.shape[0] == y.shape[0]
            and gram.shape[0] == gram.shape[1] == p + 1 and (factors is None or factors.shape[0] == taps + poles)):
        raise ValueError("expected a table, two signals and a square matrix that fit")
    cdef void *held = calloc((p + 7) * ST_TILE + 2 * ST_PAD, sizeof(double))
    if held == NULL:
        raise MemoryError
    cdef double *out = aligned(held)
    cdef double *work = out + p * ST_TILE + ST_PAD
    cdef double last = 0
    cdef double *weight = work + ST_TILE
    memset(states, 0, sizeof(states))
    for j in range(p):
        columns[j] = out + j * ST_TILE
    for j in range(ST_TILE):
        weight[j] = 1
    with nogil:
        while done < u.shape[0]:
            n = min(<Py_ssize_t>ST_TILE, u.shape[0] - done)
            memset(weight + n, 0, (ST_TILE - n) * sizeof(double))
            memcpy(work, &u[done], n * sizeof(double))
            run.respond(out, &table[0, 0, 0], width, states[0], work, order, n)
            if done < memory:
                memset(work, 0, ST_TILE * sizeof(double))
                work[0] = done == 0
                run.respond(out + taps * ST_TILE, &table[0, 0, 0], width, states[1], work, poles, n)
            else:
                memset(out + taps * ST_TILE, 0, poles * ST_TILE * sizeof(double))
            if factors is None:
                memcpy(work, &y[done], n * sizeof(double))
            else:
                run.combine(work, columns, &factors[0], taps + poles, 0, padded(n))
            work[-1], last = last, work[n - 1]
            run.respond(out + (taps + poles) * ST_TILE, &table[0, 0, 0], width, states[2], work - 1, poles, n)
            memcpy(out + (p - 1) * ST_TILE, &y[done], n * sizeof(double))
            run.gram(&gram[0, 0], p + 1, columns, p, weight, weight + ST_TILE, padded(n), NULL)
            done += n
        gram[p, p] += done
    free(held)


cdef void advance(Filter *each, const LagMatrix *matrix, double *work, double *out, const double *factors,
                  Py_ssize_t n) noexcept nogil:
    """Write the filter's columns for the next n rows. The pulse's rest once it has died away."""
    cdef const st_kernels *run = kernels()
    cdef Py_ssize_t j, width = ST_PAD + each.order, since = each.row - each.pulse, count = each.taps
    cdef double *output = work + ST_TILE + ST_PAD
    cdef double *ringing = out + each.taps * ST_TILE
    cdef column[2 * MOST_ORDER] columns
    cdef Py_ssize_t start = each.row - matrix.inputs[each.source].delay - matrix.origin
    cdef bint broken = load_signal(work, matrix, each.source, start, n)
    if matrix.limits:
        broken |= run.censor(work, matrix.limits[each.source], n)
    if broken or n % ST_PAD:
        run.clip(work, work, 1, 1e300, padded(n))
    run.respond(out, each.table, width, each.driven, work, each.order, n)
    if -n < since < each.memory:
        memset(work, 0, ST_TILE * sizeof(double))
        if since <= 0:
            work[-since] = 1
        run.respond(ringing, each.table, width, each.ringing, work, each.poles, n)
        count += each.poles
    else:
        memset(ringing, 0, each.poles * ST_TILE * sizeof(double))
    if matrix.made.with_slopes:
        for j in range(count):
            columns[j] = out + j * ST_TILE
        run.combine(output, columns, factors, count, 0, padded(n))
        output[-1], each.output = each.output, output[n - 1]
        run.respond(ringing + each.poles * ST_TILE, each.table, width, each.echoed, output - 1, each.poles, n)
    each.row += n


cdef void rewind(Filter *each, const double *factors, Py_ssize_t row) noexcept nogil:
    """Go to a row as if the input had always been at rest before it."""
    cdef Py_ssize_t j
    each.row, each.output = row, 0
    for j in range(each.order):
        each.driven[j], each.ringing[j] = each.rest * each.gains[j], 0
    for j in range(each.taps):
        each.output += factors[j] * each.driven[j]
    for j in range(each.poles):
        each.echoed[j] = each.output * each.gains[j]


cdef void fill(const LagMatrix *matrix, double *out, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    cdef Recursions *state = <Recursions *>matrix.made.state
    cdef const double *factors = matrix.made.factors
    cdef Py_ssize_t i, earliest
    cdef int k
    cdef Filter *each
    for i in range(state.count):
        each = state.filters + i
        earliest = min(max(each.restart, first - each.memory), first)
        if not earliest <= each.row <= first:
            rewind(each, factors, earliest)
        while each.row < first:
            advance(each, matrix, state.work, out, factors, min(<Py_ssize_t>ST_TILE, first - each.row))
        advance(each, matrix, state.work, out, factors, n)
        out += (each.taps + 2 * each.poles) * ST_TILE
        factors += each.taps + 2 * each.poles
    if state.ramp_pace:
        for k in range(padded(n)):
            out[k] = (<double>(first - state.ramp_start) + k) * state.ramp_pace - 0.5


cdef class Recursive(Maker):
    """The columns of some filters, and then perhaps a ramp. It serves one thread.

    A filter is (source, taps, poles, memory, table, gains): `source` is the input of the matrix that
    drives it, and `memory` the rows over which it forgets its state.
    """

    cdef Recursions state
    cdef void *memory
    cdef object held

    def __cinit__(self, filters, bint has_ramp):
        cdef const double[:, :, ::1] table
        cdef const double[::1] gains
        cdef Filter *each
        self.held, self.state.count, self.state.ramp_pace = filters, len(filters), has_ramp
        self.state.filters = <Filter *>calloc(len(filters) + 1, sizeof(Filter))
        self.memory = calloc(2 * ST_TILE + 2 * ST_PAD, sizeof(double))
        if self.state.filters == NULL or self.memory == NULL:
            raise MemoryError
        self.state.work, self.made = aligned(self.memory), Made(has_ramp, fill, &self.state, NULL, False)
        for i in range(self.state.count):
            each = self.state.filters + <Py_ssize_t>i
            each.source, each.taps, each.poles, each.memory, table, gains = filters[i]
            each.order, each.row = max(each.taps, each.poles), 1 << 62
            if not (min(each.taps, each.poles, each.memory) > 0 <= each.source and each.order <= MOST_ORDER
                    and table.shape[0] == gains.shape[0] == each.order == table.shape[1] - ST_PAD
                    and table.shape[2] == ST_PAD):
                raise ValueError("a table does not fit its filter")
            each.table, each.gains = &table[0, 0, 0], &gains[0]
            self.made.count += each.taps + 2 * each.poles
            self.sources = max(self.sources, each.source + 1)

    def __dealloc__(self):
        free(self.state.filters)
        free(self.memory)

    def enter(self, starts, ramp):
        """Prepare for a stretch of rows, over which the `ramp` (start, stop) rises from -1/2 to 1/2.

        Each filter's start is (row, pulse, rest): it restarts at the `row`, after an input that had
        always been `rest`, and its pulse comes at another.
        """
        cdef Filter *each
        if len(starts) != self.state.count:
            raise ValueError("expected a start for each filter")
        for i in range(self.state.count):
            each = self.state.filters + <Py_ssize_t>i
            if each.restart != starts[i][0]:
                each.row = 1 << 62
            each.restart, each.pulse, each.rest = starts[i]
        if self.state.ramp_pace:
            self.state.ramp_start, self.state.ramp_pace = ramp[0], 1 / <double>max(ramp[1] - ramp[0], 1)
