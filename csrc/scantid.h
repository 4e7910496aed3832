/* The vector kernels, as one table of functions per instruction set.
 *
 * A "column" is an array of doubles whose length n is a multiple of ST_PAD. Columns that a
 * kernel writes are aligned to 64 bytes. Sums are added to what the output already holds. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { ST_PAD = 8, ST_STRETCH = 128, ST_TILE = 256, ST_CROSS_ROWS = 4, ST_CROSS_COLUMNS = 6 };

typedef enum { ST_F64, ST_F32, ST_I8, ST_U8, ST_I16, ST_U16, ST_I32, ST_I64 } st_type;

/* A user's samples, `stride` bytes apart. */
typedef struct {
    const char *data;
    ptrdiff_t stride;
    st_type type;
} st_signal;

/* Input that will be needed soon, in pieces of ST_PIECE bytes. A loop that is bound by arithmetic
 * takes one piece and has it fetched meanwhile. */
enum { ST_PIECE = ST_TILE * sizeof(double), ST_MOST_PIECES = 128 };
typedef struct {
    int taken, count;
    const char *pieces[ST_MOST_PIECES];
} st_ahead;

/* What a likelihood pass adds up beside the value and the score. */
typedef enum { ST_VALUE, ST_SCORE, ST_HESSIAN, ST_FISHER } st_order;

typedef enum { ST_BITS, ST_BELL_FLIPS, ST_TABLE_FLIPS, ST_CODES, ST_SQUARES } st_link_kind;

enum { ST_CURVE_PIECES = 1024, ST_CURVE_TERMS = 8 };

/* The chance of a reading, given the index x and two parameters of the sensor's own.
 *
 * kind            own[0], own[1]                           table
 * ST_BITS         below read as above, above as below      -
 * ST_BELL_FLIPS   a and b of a exp(-b x x)                 -
 * ST_TABLE_FLIPS  -                                        polynomial pieces of the flip curve
 * ST_CODES        glitch rate, factor on the edges         -huge, the edges, +huge
 * ST_SQUARES      -                                        least-squares target of each code */
typedef struct {
    st_link_kind kind;
    int logistic;
    int levels;
    int one_is_below;
    int with_own; /* also differentiate in own[0] and own[1] */
    double own[2];
    const double *table;
} st_link;

/* One tile of rows. Derivatives are in (x, own[0], own[1]). */
typedef struct {
    const double *index, *code, *weight;
    const double *flips; /* a rate per row in place of the link's, or NULL */
    int weighted;        /* weights other than 0 and 1 may occur */
    double *chance;      /* of each reading, with ST_VALUE; or NULL */
    double *slope;       /* weight * d/dx */
    st_ahead *ahead;
    double *bend[3];     /* weight * the row of x in the information matrix */
} st_rows;

typedef struct {
    double value, score[3], information[3][3]; /* lower triangle */
} st_link_sums;

typedef struct {
    double weight, squared_weight, rows, minus_ones, zeros, invalid;
} st_census;

/* A bin of a spectrum: the real parts of ST_PAD signals, then their imaginary parts. */
enum { ST_BIN = 2 * ST_PAD };

/* Signal k is now[0][t] later[0][t + k] + sign now[1][t] later[1][t + k]; sign may be 0. */
typedef struct {
    const double *now[2], *later[2];
    double sign;
} st_pairs;

/* The first three powers of exp(i theta / 4), for a node of the heap in spectra.c. */
typedef struct {
    double power[3][2];
} st_roots;

/* Two spectra of the first frame. */
typedef struct {
    const double *left, *right;
} st_couple;

/* Branch s * states + i leaves state i with the new symbol s, for state branch / levels. Means
 * and samples are scaled so that a branch's likelihood is 2^-((sample - mean)^2 / 2^23). */
typedef struct {
    int levels;
    ptrdiff_t states;
    const float *means;      /* of each branch */
    const float *log_priors; /* of each level, to base 2 */
    const float *values;     /* of each level */
    const float *forecasts;  /* the mean output after each state */
} st_trellis;

/* Windows of a record, side by side in the lanes of a vector of floats: every array holds
 * vectors. A window has `left` steps of margin, `core` steps, and `right` steps of margin.
 * Outputs cover the core, and any may be NULL. */
typedef struct {
    ptrdiff_t left, core, right;
    const float *samples; /* ST_ABSENT where there is none, or a wild one */
    float *work;          /* (core + right + 4) (states + 2) + levels */
    float *forecast;      /* of each sample from the earlier ones */
    float *choice, *soft, *wrong; /* the likeliest level, the mean value, 1 - P(choice) */
    int chosen;                   /* `choice` is given, and `wrong` is about it */
    float *heights;               /* one vector: each window's log2-likelihood, bar a constant */
    float *table;                 /* each branch's weight, and weight * (sample - mean) */
    double log2_likelihood, squares; /* sums over the core; the squares come with the table */
} st_windows;

/* An equaliser's output is gain * (symbol + noise of this variance), in one dimension or two. */
typedef struct {
    int levels, dimensions;
    const double *values;     /* a row for each dimension */
    const double *log_priors; /* to base 2 */
    double gain, variance, spacing;
} st_slicer;

/* Of 1, the log-likelihood bar its constant, symbol^2, (symbol - output)^2, the eye's opening and
 * the chance of a wrong decision, each as expected given the output, and for one dimension. */
typedef struct {
    double rows, loglik, power, squares, eye, wrong;
} st_slicer_sums;

#define ST_ABSENT 1e15f
enum { ST_STATISTICS = 2 }; /* of each branch, in the table of `st_windows` */

#define ST_KERNELS(X)                                                                            \
    /* out[i] = signal[first + i] - centre for any n. Returns 0 if all of them are finite. */    \
    X(int, load, (double *out, st_signal signal, ptrdiff_t first, ptrdiff_t n, double centre))   \
    /* The same for `width` signals, `sideways` bytes apart in rows; `length` rows exist. */     \
    X(int, load_rows,                                                                            \
      (double *out, ptrdiff_t pitch, st_signal signal, ptrdiff_t sideways, ptrdiff_t width,      \
       ptrdiff_t first, ptrdiff_t n, ptrdiff_t length, const double *centres))                   \
    /* Turn samples beyond `limit` into NaN. Returns 1 if there were any. */                     \
    X(int, censor, (double *samples, double limit, ptrdiff_t n))                                 \
    /* out = factor * in, held within +-limit, and 0 for NaN. */                                 \
    X(void, clip, (double *out, const double *in, double factor, double limit, ptrdiff_t n))     \
    /* Zero what is not finite among n + taps - 1 samples, and the weight of each row that */    \
    /* sees it. Returns 1 if there was an infinity. */                                           \
    X(int, scrub, (double *samples, ptrdiff_t taps, double *weight, double *spare, ptrdiff_t n)) \
    /* If every reading is 0 or 1, count them as rows of weight 1 and return 1. */               \
    X(int, only_bits, (const double *code, ptrdiff_t n, st_census *census))                      \
    /* Turn readings into codes, give lost ones no weight, and count. */                         \
    X(void, screen, (double *code, double *weight, int levels, ptrdiff_t n, st_census *census))  \
    /* out = offset + sum of factors[j] * columns[j] */                                          \
    X(void, combine,                                                                             \
      (double *out, const double *const *columns, const double *factors, ptrdiff_t p,            \
       double offset, ptrdiff_t n))                                                              \
    /* sums[j] += columns[j] . v */                                                              \
    X(void, project,                                                                             \
      (double *sums, const double *const *columns, ptrdiff_t p, const double *v, ptrdiff_t n))   \
    /* sums[i][j] += sum of weight * columns[i] * columns[j], for j <= i and j < p, where */     \
    /* column p is all ones. `spare`: 4 ST_TILE. */                                              \
    X(void, gram,                                                                                \
      (double *sums, ptrdiff_t pitch, const double *const *columns, ptrdiff_t p,                 \
       const double *weight, double *spare, ptrdiff_t n, st_ahead *ahead))                       \
    /* Round columns to floats, `pitch` apart. */                                                \
    X(void, narrow,                                                                              \
      (float *out, ptrdiff_t pitch, const double *const *columns, ptrdiff_t p, ptrdiff_t n))     \
    /* `gram` on up to 2 ST_TILE rows of floats. */                                              \
    X(void, single_gram,                                                                         \
      (double *sums, ptrdiff_t pitch, const float *const *columns, ptrdiff_t p, float *weight,   \
       float *spare, ptrdiff_t n, st_ahead *ahead))                                              \
    /* out[j] = sum of factors[t] samples[t + j]. Both counts round up to ST_STRETCH. */         \
    X(void, correlate,                                                                           \
      (float *out, const float *samples, const float *factors, ptrdiff_t lags, ptrdiff_t n))     \
    /* out = a b + sign c d; without c, out = a b. */                                            \
    X(void, multiply,                                                                            \
      (double *out, const double *a, const double *b, double sign, const double *c,              \
       const double *d, ptrdiff_t n))                                                            \
    /* sums[i][j] += left[i] . right[j], for at most ST_CROSS_ROWS by ST_CROSS_COLUMNS. */       \
    X(void, cross,                                                                               \
      (double *const *sums, const double *const *left, int rows, const double *const *right,     \
       int columns, ptrdiff_t n))                                                                \
    /* The states x[t] = A x[t - 1] + b u[t] for any n > 0, as columns ST_TILE apart; `state` */ \
    /* moves on. The table has `width` rows of ST_PAD steps for each: its response to a pulse */ \
    /* at each of those steps, and then to each state before them. */                            \
    X(void, respond,                                                                             \
      (double *out, const double *table, ptrdiff_t width, double *state, const double *u,        \
       ptrdiff_t order, ptrdiff_t n))                                                            \
    /* Subtract `shift` from any n samples, and return their sum. */                             \
    X(double, recentre, (double *samples, double shift, ptrdiff_t n))                            \
    /* The m bins of a frame of 2m samples; m is a power of 2, from 8 on. */                     \
    X(void, transform, (double *out, const st_pairs *pairs, const st_roots *roots, ptrdiff_t m)) \
    /* sums[bin][couple][row] += conj(signal `row` of left) right, over frames `pitch` apart. */ \
    /* `rows` is 1 or ST_PAD. */                                                                 \
    X(void, cross_spectra,                                                                       \
      (double *sums, const st_couple *couples, ptrdiff_t count, int rows, ptrdiff_t pitch,       \
       ptrdiff_t frames, ptrdiff_t m))                                                           \
    /* Samples t and t + m as bin t of `out`, from bins `pitch` apart, which it clears. */       \
    X(void, invert,                                                                              \
      (double *out, double *spectrum, ptrdiff_t pitch, const st_roots *roots, ptrdiff_t m))      \
    X(void, forward_backward, (const st_trellis *trellis, st_windows *windows))                  \
    /* Writes `choice`. */                                                                       \
    X(void, viterbi, (const st_trellis *trellis, st_windows *windows))                           \
    /* Writes weight * (expected symbol - output), the likeliest level, and any `heights`: */    \
    /* the log-likelihoods. Dimensions lie ST_TILE apart. */                                     \
    X(void, slice,                                                                               \
      (const st_slicer *slicer, const double *output, const double *weight, double *miss,        \
       double *choice, double *heights, ptrdiff_t n, st_slicer_sums *sums))                      \
    /* out[t] = `taps` samples from firsts[t] on, times the table from rows[t] on. */            \
    /* The taps, and the room for n, are multiples of 16. */                                     \
    X(void, interpolate,                                                                         \
      (float *out, const float *samples, const int *firsts, const float *table, const int *rows, \
       ptrdiff_t taps, ptrdiff_t n))                                                             \
    /* A row of `out` is the sum of the table from each of ST_PAD `rows` on. */                  \
    X(void, add_rows,                                                                            \
      (float *out, const float *table, const int *rows, ptrdiff_t width, ptrdiff_t n))           \
    /* Turn each score into the best path's to it, bar a constant for each step. The states */   \
    /* form a ring, and are a power of 2 from 16 on. `spare`: 3 states. */                       \
    X(void, ring_viterbi,                                                                        \
      (float *scores, const float *costs, ptrdiff_t reach, ptrdiff_t states, ptrdiff_t steps,    \
       float *spare))                                                                            \
    /* The value for `count` pairs of own parameters, which share the work on the index. */      \
    X(void, link_values,                                                                         \
      (st_link link, const st_rows *rows, ptrdiff_t n, const double *owns, ptrdiff_t apart,      \
       ptrdiff_t count, double *values, ptrdiff_t pitch))                                        \
    X(void, link,                                                                                \
      (const st_link *link, st_order order, const st_rows *rows, ptrdiff_t n,                    \
       st_link_sums *sums))

typedef struct {
    const char *name;
    int lanes; /* doubles in a vector */
#define ST_FIELD(result, name, arguments) result(*name) arguments;
    ST_KERNELS(ST_FIELD)
#undef ST_FIELD
} st_kernels;

/* The tables that this processor can run, from the baseline up; NULL past the last. */
const st_kernels *st_supported(int rank);
