cdef extern from "scantid.h" nogil:
    enum:
        ST_PAD, ST_STRETCH, ST_TILE, ST_CROSS_ROWS, ST_CROSS_COLUMNS, ST_CURVE_PIECES, ST_CURVE_TERMS
        ST_PIECE, ST_MOST_PIECES, ST_BIN, ST_STATISTICS
    ctypedef enum st_type:
        ST_F64, ST_F32, ST_I8, ST_U8, ST_I16, ST_U16, ST_I32, ST_I64
    ctypedef enum st_order:
        ST_VALUE, ST_SCORE, ST_HESSIAN, ST_FISHER
    ctypedef enum st_link_kind:
        ST_BITS, ST_BELL_FLIPS, ST_TABLE_FLIPS, ST_CODES, ST_SQUARES

    ctypedef struct st_signal:
        const char *data
        Py_ssize_t stride
        st_type type

    ctypedef struct st_ahead:
        int taken, count
        const char *pieces[1]

    ctypedef struct st_link:
        st_link_kind kind
        int logistic, levels, one_is_below, with_own
        double own[2]
        const double *table

    ctypedef struct st_rows:
        const double *index
        const double *code
        const double *weight
        const double *flips
        int weighted
        double *chance
        double *slope
        st_ahead *ahead
        double *bend[3]

    ctypedef struct st_link_sums:
        double value
        double score[3]
        double information[3][3]

    ctypedef struct st_census:
        double weight, squared_weight, rows, minus_ones, zeros, invalid

    ctypedef struct st_pairs:
        const double *now[2]
        const double *later[2]
        double sign

    ctypedef struct st_roots:
        double power[3][2]

    ctypedef struct st_couple:
        const double *left
        const double *right

    ctypedef struct st_trellis:
        int levels
        Py_ssize_t states
        const float *means
        const float *log_priors
        const float *values
        const float *forecasts

    ctypedef struct st_windows:
        Py_ssize_t left, core, right
        const float *samples
        float *work
        float *forecast
        float *choice
        float *soft
        float *wrong
        int chosen
        float *heights
        float *table
        double log2_likelihood, squares

    ctypedef struct st_slicer:
        int levels, dimensions
        const double *values
        const double *log_priors
        double gain, variance, spacing

    ctypedef struct st_slicer_sums:
        double rows, loglik, power, squares, eye, wrong

    const float ST_ABSENT

    ctypedef const double *column "const double *"

    ctypedef struct st_kernels:
        const char *name
        int lanes
        int load(double *, st_signal, Py_ssize_t, Py_ssize_t, double) noexcept nogil
        int load_rows(double *, Py_ssize_t, st_signal, Py_ssize_t, Py_ssize_t, Py_ssize_t,
                      Py_ssize_t, Py_ssize_t, const double *) noexcept nogil
        int scrub(double *, Py_ssize_t, double *, double *, Py_ssize_t) noexcept nogil
        int only_bits(column, Py_ssize_t, st_census *) noexcept nogil
        void screen(double *, double *, int, Py_ssize_t, st_census *) noexcept nogil
        void combine(double *, column *, const double *, Py_ssize_t, double, Py_ssize_t) noexcept nogil
        void project(double *, column *, Py_ssize_t, const double *, Py_ssize_t) noexcept nogil
        void gram(double *, Py_ssize_t, column *, Py_ssize_t, const double *, double *, Py_ssize_t,
                  st_ahead *) noexcept nogil
        void narrow(float *, Py_ssize_t, column *, Py_ssize_t, Py_ssize_t) noexcept nogil
        void single_gram(double *, Py_ssize_t, const float **, Py_ssize_t, float *, float *,
                         Py_ssize_t, st_ahead *) noexcept nogil
        void correlate(float *, const float *, const float *, Py_ssize_t, Py_ssize_t) noexcept nogil
        void multiply(double *, column, column, double, column, column, Py_ssize_t) noexcept nogil
        void cross(double **, column *, int, column *, int, Py_ssize_t) noexcept nogil
        void respond(double *, column, Py_ssize_t, double *, column, Py_ssize_t, Py_ssize_t) noexcept nogil
        double recentre(double *, double, Py_ssize_t) noexcept nogil
        void transform(double *, const st_pairs *, const st_roots *, Py_ssize_t) noexcept nogil
        void cross_spectra(double *, const st_couple *, Py_ssize_t, int, Py_ssize_t, Py_ssize_t,
                           Py_ssize_t) noexcept nogil
        void invert(double *, double *, Py_ssize_t, const st_roots *, Py_ssize_t) noexcept nogil
        void forward_backward(const st_trellis *, st_windows *) noexcept nogil
        void viterbi(const st_trellis *, st_windows *) noexcept nogil
        void slice(const st_slicer *, column, column, double *, double *, double *, Py_ssize_t,
                   st_slicer_sums *) noexcept nogil
        void interpolate(float *, const float *, const int *, const float *, const int *, Py_ssize_t,
                         Py_ssize_t) noexcept nogil
        void add_rows(float *, const float *, const int *, Py_ssize_t, Py_ssize_t) noexcept nogil
        void ring_viterbi(float *, const float *, Py_ssize_t, Py_ssize_t, Py_ssize_t, float *) noexcept nogil
        int censor(double *, double, Py_ssize_t) noexcept nogil
        void clip(double *, column, double, double, Py_ssize_t) noexcept nogil
        void link_values(st_link, const st_rows *, Py_ssize_t, const double *, Py_ssize_t, Py_ssize_t, double *,
                         Py_ssize_t) noexcept nogil
        void link(const st_link *, st_order, const st_rows *, Py_ssize_t, st_link_sums *) noexcept nogil

    const st_kernels *st_supported(int rank)


cdef const st_kernels *kernels() noexcept nogil


cdef inline double *aligned(void *memory) noexcept nogil:
    """The first multiple of 64 bytes, less than ST_PAD doubles on."""
    return <double *>((<size_t>memory + 63) // 64 * 64)


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + ST_PAD - 1) // ST_PAD * ST_PAD
