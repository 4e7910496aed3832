"""The trellis pass: a record is cut into windows, which run side by side in a vector's lanes.

A window decides `core` samples, and looks `margin` further on both sides. A sample far outside
the branches' means is wild: it says nothing about the symbols, and costs WILD in log-likelihood.
"""

from libc.math cimport M_PI, fabs, isfinite, log, log2, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from scantid._kernels.isa cimport *
from scantid._kernels.residuals cimport *
from scantid._kernels.tiles cimport describe

cdef enum:
    HEAD = 4  # log-likelihood, wild samples, those not finite, and one more sum
    MOST_LANES = 16

HEAD_SIZE, STATISTICS = HEAD, ST_STATISTICS
MAP, VITERBI, INVERSE, FORECAST = range(4)
cdef double WILD = 25


cdef struct Run:
    st_trellis trellis
    st_windows windows
    st_signal signal
    Py_ssize_t origin, end, lanes
    double centre, gain, reach, noise
    double *line
    float *outputs
    void *memory


cdef class Trellis:
    """Branch means, oldest symbol varying fastest, for each of several channels."""

    cdef const double[:, ::1] means
    cdef const double[::1] noises, values, priors
    cdef Py_ssize_t states
    cdef object arguments

    def __cinit__(self, means, noises, values, priors):
        self.means, self.noises, self.values, self.priors = means, noises, values, priors
        self.arguments = means, noises, values, priors
        self.states = self.means.shape[1] // max(len(values), 1)
        cdef Py_ssize_t size = 1
        while size < self.states and len(values) > 1:
            size *= len(values)
        if (len(values) < 2 or len(priors) != len(values) or len(noises) != len(means)
                or size * len(values) != self.means.shape[1]):
            raise ValueError("expected a mean for each window of symbols, and a noise for each row")

    def __reduce__(self):
        return Trellis, self.arguments

    cdef void prepare(self, Run *run, Py_ssize_t row) noexcept nogil:
        """Scale one channel for the kernels."""
        cdef Py_ssize_t b, s, branches = self.means.shape[1], levels = self.values.shape[0]
        cdef double low = self.means[row, 0], high = low
        cdef float *means = <float *>run.trellis.means
        cdef float *forecasts = means + branches
        cdef float *log_priors = forecasts + self.states
        for b in range(branches):
            low, high = min(low, self.means[row, b]), max(high, self.means[row, b])
        # Single precision resolves no less noise than this.
        run.noise = max(self.noises[row], 3e-4 * (high - low))
        run.centre, run.gain = (low + high) / 2, sqrt(8388608 / (2 * log(2))) / run.noise
        run.reach = 0.75 * (high - low) + 7 * run.noise
        memset(forecasts, 0, self.states * sizeof(float))
        for s in range(levels):
            log_priors[s], log_priors[levels + s] = max(log2(self.priors[s]), -30), self.values[s]
            for b in range(self.states):
                means[s * self.states + b] = (self.means[row, s * self.states + b] - run.centre) * run.gain
                forecasts[b] += self.priors[s] * means[s * self.states + b]
        run.trellis.levels, run.trellis.states, run.trellis.forecasts = levels, self.states, forecasts
        run.trellis.log_priors, run.trellis.values = log_priors, log_priors + levels


cdef void load_windows(Run *run, Py_ssize_t start, Py_ssize_t stop, double *head) noexcept nogil:
    """Fill the lanes with consecutive windows from `start`, and count the samples up to `stop`."""
    cdef st_windows *windows = &run.windows
    cdef Py_ssize_t lane, t, first, low, high, steps = windows.left + windows.core + windows.right
    cdef Py_ssize_t lanes = run.lanes, wild = 0, broken = 0, counted = 0
    cdef float *samples = <float *>windows.samples
    cdef double y, reach = run.reach, gain = run.gain
    for t in range(steps * lanes):
        samples[t] = ST_ABSENT
    for lane in range(lanes):
        first = start + lane * windows.core
        if first >= stop:
            break
        counted += min(windows.core, stop - first)
        first -= windows.left
        low, high = max(run.origin - first, 0), min(run.end - first, steps)
        kernels().load(run.line + low, run.signal, first + low - run.origin, high - low, run.centre)
        for t in range(low, high):
            y = run.line[t]
            if fabs(y) <= reach:
                samples[t * lanes + lane] = <float>(y * gain)
            elif windows.left <= t < windows.left + windows.core:
                wild += 1
                broken += not isfinite(y)
    head[1] += wild
    head[2] += broken
    head[0] -= counted * log(run.noise * sqrt(2 * M_PI)) + wild * WILD


cdef void invert(Run *run, float *estimates) noexcept nogil:
    """Pick the level whose output is closest, given the earlier decisions."""
    cdef st_trellis *trellis = &run.trellis
    cdef Py_ssize_t lane, t, s, best, other, state, at, states = trellis.states
    cdef const float *mean
    cdef float y, share
    for lane in range(run.lanes):
        state = 0
        for t in range(-run.windows.left, run.windows.core):
            at, mean, best = t * run.lanes + lane, trellis.means + state, 0
            y = run.windows.samples[at + run.windows.left * run.lanes]
            for s in range(1, trellis.levels):
                if fabs(y - mean[s * states]) < fabs(y - mean[best * states]):
                    best = s
            state = (best * states + state) // trellis.levels
            if t >= 0:
                other = best + 1 if best + 1 < trellis.levels else best - 1
                share = (y - mean[best * states]) / (mean[other * states] - mean[best * states])
                share = share if fabs(share) < 1 else 0
                run.windows.choice[at] = best
                estimates[at] = trellis.values[best] + share * (trellis.values[other] - trellis.values[best])


cdef void add_residuals(Run *run, double pace, double most, Py_ssize_t lanes, double *spells,
                        Tails *tails) noexcept nogil:
    """Add those of the chosen branches to each of the first lanes' spells, and to the tails."""
    cdef Py_ssize_t lane, t, at, core = run.windows.core, states = run.trellis.states
    cdef Py_ssize_t count = (core + SPELL - 1) // SPELL, known = 1
    cdef unsigned long long inverse = (1ULL << 40) // run.trellis.levels + 1  # to divide by
    cdef unsigned long long[MOST_LANES] branches
    cdef double[MOST_LANES] squares
    cdef const float *samples = run.windows.samples + run.windows.left * run.lanes
    cdef double weight, mean
    memset(branches, 0, sizeof(branches))
    memset(squares, 0, sizeof(squares))
    for t in range(core):
        weight = pace if known >= states else 0  # a window's first branches reach before it
        known = min(known * run.trellis.levels, states)
        for lane in range(lanes):
            at = t * run.lanes + lane
            branches[lane] = <int>run.windows.choice[at] * states + (branches[lane] * inverse >> 40)
            if samples[at] != ST_ABSENT:
                mean = run.trellis.means[branches[lane]]
                squares[lane] += folded_square((samples[at] - mean) * weight, mean, most, tails)
        for lane in range(lanes if t % SPELL == SPELL - 1 or t == core - 1 else 0):
            spells[lane * count + t // SPELL] = squares[lane]
            squares[lane] = 0


cdef class TrellisKernel:
    """A real vector, whose first entry is sample `origin` of a record."""

    cdef st_signal signal
    cdef object samples
    cdef Py_ssize_t origin, end

    def __cinit__(self, pieces, Py_ssize_t origin):
        self.samples, self.origin, self.end = pieces[0], origin, origin + len(pieces[0])
        describe(&self.signal, self.samples, len(self.samples))

    cdef int open(self, Run *run, Trellis trellis, Py_ssize_t start, Py_ssize_t stop,
                  Py_ssize_t core, Py_ssize_t margin, Py_ssize_t kept) except -1:
        """Make room for windows that keep their states for `kept` steps."""
        if not (self.origin <= start <= stop <= self.end and core > 0 and margin >= 0):
            raise ValueError("samples out of range")
        if (stop - start) % core and stop != self.end:
            raise ValueError("a run must be whole windows, or reach the end")
        cdef Py_ssize_t lanes = 2 * kernels().lanes, steps = core + 2 * margin
        cdef Py_ssize_t branches = trellis.means.shape[1], levels = trellis.values.shape[0]
        cdef Py_ssize_t work = (kept + 4) * (trellis.states + 2) + levels
        cdef Py_ssize_t vectors = steps + work + 4 * core + ST_STATISTICS * branches
        memset(run, 0, sizeof(Run))
        run.memory = calloc(vectors * lanes + 2 * steps + 2 * branches + 2 * levels + 2 * MOST_LANES,
                            sizeof(float))
        if run.memory == NULL:
            raise MemoryError
        run.signal, run.origin, run.end, run.lanes = self.signal, self.origin, self.end, lanes
        run.windows.left, run.windows.core, run.windows.right = margin, core, margin
        run.windows.work = <float *>((<size_t>run.memory + 63) // 64 * 64)
        run.windows.samples = run.windows.work + work * lanes
        run.outputs = run.windows.work + (work + steps) * lanes
        run.line = <double *>(run.windows.work + vectors * lanes)
        run.trellis.means = <float *>(run.line + steps)
        return 0

    def expect(self, Trellis trellis not None, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t core,
               Py_ssize_t margin, Py_ssize_t first_row, double[:, ::1] sums):
        """Add a row of `sums` for each channel from `first_row` on.

        A row is the HEAD, which ends with the expected sum of squared residuals, then each
        branch's weight, then each branch's weighted residual.
        """
        cdef Py_ssize_t row, first, b, lane, branches = trellis.means.shape[1]
        cdef float weight, residual
        cdef Run run
        if sums.shape[1] != HEAD + ST_STATISTICS * branches or not (
                0 <= first_row <= trellis.means.shape[0] - sums.shape[0]):
            raise ValueError("the sums do not fit the trellis")
        self.open(&run, trellis, start, stop, core, margin, core)
        cdef float *table = run.outputs
        run.windows.table = table
        with nogil:
            for row in range(sums.shape[0]):
                trellis.prepare(&run, first_row + row)
                run.windows.log2_likelihood = run.windows.squares = 0
                first = start
                while first < stop:
                    load_windows(&run, first, stop, &sums[row, 0])
                    first += run.lanes * core
                    memset(table, 0, ST_STATISTICS * branches * run.lanes * sizeof(float))
                    kernels().forward_backward(&run.trellis, &run.windows)
                    for b in range(branches):
                        weight = residual = 0
                        for lane in range(run.lanes):
                            weight += table[ST_STATISTICS * b * run.lanes + lane]
                            residual += table[(ST_STATISTICS * b + 1) * run.lanes + lane]
                        sums[row, HEAD + b] += weight
                        sums[row, HEAD + branches + b] += residual / run.gain
                sums[row, 0] += run.windows.log2_likelihood * log(2)
                sums[row, 3] += run.windows.squares / run.gain / run.gain
        free(run.memory)

    def decide(self, Trellis trellis not None, Py_ssize_t start, Py_ssize_t core, Py_ssize_t margin,
               int method, double[::1] symbols, double[::1] soft, double[::1] head,
               double half_distance=0, double most=1, double[:, ::1] spells=None):
        """Decide the samples from `start` on, or only write their FORECAST to `soft`.

        A forecast also writes to `symbols` the log-likelihood of each sample's window, bar a constant.

        `head` ends with the expected number of wrong symbols. With `spells`, a row for each window,
        it adds up the residuals as `residuals.pxd` describes, and returns their Tails.
        """
        cdef Py_ssize_t first = start, stop = start + soft.shape[0], lane, t, at, out
        cdef bint viterbi = method == VITERBI, inverse = method == INVERSE
        cdef bint forecast = method == FORECAST
        cdef double wrong = 0
        cdef Run run
        if symbols.shape[0] != soft.shape[0] or head.shape[0] != HEAD or not trellis.means.shape[0]:
            raise ValueError("the outputs do not fit")
        cdef Tails tails = Tails(0, 0, 0)
        cdef bint tallied = spells is not None
        if tallied and (forecast or core < 1 or spells.shape[0] * core < stop - start
                        or spells.shape[1] != (core + SPELL - 1) // SPELL):
            raise ValueError("the spells do not fit the windows")
        self.open(&run, trellis, start, stop, core, margin, core + viterbi * margin)
        cdef float *estimates = run.outputs
        if forecast:
            run.windows.forecast, run.windows.heights = estimates, estimates + core * run.lanes
        else:
            run.windows.choice = estimates + core * run.lanes
            run.windows.wrong = estimates + 2 * core * run.lanes
            run.windows.soft = estimates + 3 * inverse * core * run.lanes
            run.windows.chosen = viterbi or inverse
        with nogil:
            trellis.prepare(&run, 0)
            while first < stop:
                load_windows(&run, first, stop, &head[0])
                if viterbi:
                    kernels().viterbi(&run.trellis, &run.windows)
                elif inverse:
                    invert(&run, estimates)
                kernels().forward_backward(&run.trellis, &run.windows)
                if tallied:
                    add_residuals(
                        &run, 1 / (half_distance * run.gain), most,
                        min(run.lanes, (stop - first + core - 1) // core), &spells[(first - start) // core, 0],
                        &tails)
                for lane in range(run.lanes):
                    for t in range(min(core, stop - first)):
                        at, out = t * run.lanes + lane, first - start + t
                        if forecast:
                            soft[out] = estimates[at] / run.gain + run.centre
                            symbols[out] = run.windows.heights[lane] * log(2)
                        else:
                            symbols[out] = trellis.values[<int>run.windows.choice[at]]
                            soft[out] = estimates[at]
                            wrong += run.windows.wrong[at]
                    first += core
        head[0] += run.windows.log2_likelihood * log(2)
        head[3] += wrong
        free(run.memory)
        return tails.overshoots, tails.inwards, tails.outwards
