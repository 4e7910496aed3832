/* Scaled forward-backward and Viterbi recursions. Each lane runs a window of its own, so any
 * alphabet and memory fill the vectors without a shuffle. */
#define ST_SINGLE
#include <math.h>

#include "polynomials.h"
#include "vector.h"

/* No branch is less likely than 2^-DEPTH of the best, and no state than FLOOR, so products never
 * underflow and the recursions recover from a sample that fits nothing. */
#define DEPTH 36.0f
#define FLOOR 0x1p-36f
#define STRAY 26.0f /* a sample this far under every branch, 6 sigma, is left out of the table */
#define ONE 0x1p23f /* the exponent's lowest bit */

typedef struct {
    vec top, bottom;
} range;

/* The exponent's bits at a distance of 0 and at the least, for a level's prior and a `lift`. */
INLINE range range_of(float log_prior, vec lift)
{
    return (range){(127 + log_prior + lift) * ONE, splat((127 + log_prior - DEPTH) * ONE)};
}

INLINE vec likelihood(vec miss, range limits)
{
    mask raw = __builtin_convertvector(larger(limits.top - miss * miss, limits.bottom), mask);
    vec mantissa = (vec)((raw & 0x007fffff) | 0x3f800000);
    return POLYNOMIAL(MANTISSA, mantissa) * (vec)(raw & 0x7f800000);
}

/* `inner` branches meet in each state: `levels` of them, or 1 if there is no memory. */
INLINE vec forward_step(const st_trellis *trellis, int inner, const vec *restrict from,
                        vec *restrict to, vec y, vec lift)
{
    const float *mean = trellis->means;
    vec sum = {0};
    for (int s = 0; s < trellis->levels; s++) {
        range limits = range_of(trellis->log_priors[s], lift);
        for (ptrdiff_t i = 0; i < trellis->states; i += inner) {
            vec reached = {0};
            _Pragma("GCC unroll 4") for (int k = 0; k < inner; k++)
                reached += from[i + k] * likelihood(y - *mean++, limits);
            sum += *to = reached;
            to += inner > 1;
        }
    }
    if (inner == 1)
        *to = sum;
    return sum;
}

/* What makes the nearest branch's likelihood 1. */
static vec lift_at(const st_trellis *trellis, vec sample)
{
    vec least = splat(INFINITY);
    for (ptrdiff_t b = 0; b < trellis->levels * trellis->states; b++)
        least = smaller(magnitude(sample - trellis->means[b]), least);
    return only(sample < ST_ABSENT, least * least / ONE);
}

/* One step forward. Returns the sample's likelihood, times 2^lift. */
INLINE vec advance(const st_trellis *trellis, int inner, const vec *from, vec *to, vec sample,
                   vec *lift)
{
    *lift = splat(0);
    vec sum = forward_step(trellis, inner, from, to, sample, *lift);
    mask faint = (sum < 0x1p-18f) & (sample < ST_ABSENT);
    if (any(faint)) {
        *lift = only(faint, lift_at(trellis, sample));
        sum = forward_step(trellis, inner, from, to, sample, *lift);
    }
    vec inverse = 1 / sum;
    for (ptrdiff_t i = 0; i < trellis->states; i++)
        to[i] = to[i] * inverse + FLOOR;
    return sum;
}

/* One step back, from `later` times `gain` to `earlier`. With `alpha`, also each level's
 * posterior, or the table and its sum of squares. */
INLINE vec backward_step(const st_trellis *trellis, int inner, const vec *restrict later, vec gain,
                         vec *restrict earlier, vec sample, vec lift, const vec *restrict alpha,
                         vec *restrict posterior, vec *restrict table)
{
    const float *mean = trellis->means;
    vec squares = {0};
    mask present = (sample < ST_ABSENT) & (lift < STRAY);
    memset(earlier, 0, trellis->states * sizeof(vec));
    for (int s = 0; s < trellis->levels; s++) {
        range limits = range_of(trellis->log_priors[s], lift);
        vec level = {0};
        for (ptrdiff_t i = 0; i < trellis->states; i += inner) {
            vec ahead = *later * gain + FLOOR, part = {0};
            later += inner > 1;
            _Pragma("GCC unroll 4") for (int k = 0; k < inner; k++) {
                vec miss = sample - *mean++, through = ahead * likelihood(miss, limits);
                earlier[i + k] += through;
                if (posterior)
                    part += through * alpha[i + k];
                if (table) {
                    vec weight = only(present, through * alpha[i + k]);
                    *table++ += weight;
                    *table++ += weight * miss;
                    part += weight * miss * miss;
                }
            }
            level += part;
        }
        if (posterior)
            posterior[s] = level;
        squares += level;
    }
    return squares;
}

INLINE vec sum_of(const vec *a, const vec *b, ptrdiff_t n)
{
    vec even = {0}, odd = {0};
    for (ptrdiff_t i = 0; i < n; i += 2) {
        even += b ? a[i] * b[i] : a[i];
        if (i + 1 < n)
            odd += b ? a[i + 1] * b[i + 1] : a[i + 1];
    }
    return even + odd;
}

static void decide(const st_trellis *trellis, const vec *posterior, st_windows *windows, ptrdiff_t t)
{
    vec *choice = (vec *)windows->choice + t, sum = {0}, soft = {0}, best = splat(-1), wrong = {0};
    for (int s = 0; s < trellis->levels && !windows->chosen; s++) {
        *choice = choose(posterior[s] > best, splat(s), *choice);
        best = larger(posterior[s], best);
    }
    for (int s = 0; s < trellis->levels; s++) {
        sum += posterior[s];
        soft += posterior[s] * trellis->values[s];
        wrong += only(*choice != (float)s, posterior[s]);
    }
    ((vec *)windows->soft)[t] = soft / sum;
    ((vec *)windows->doubt)[t] = wrong / sum;
}

INLINE void run_windows(const st_trellis *trellis, int inner, st_windows *windows)
{
    const ptrdiff_t states = trellis->states, core = windows->core;
    const vec *samples = (const vec *)windows->samples + windows->left;
    vec *alpha = (vec *)windows->work, *beta = alpha + (core + 1) * states, *spare = beta + states;
    vec *sums = spare + states, *lifts = sums + core, *posterior = lifts + core, *swap, lift;

    for (ptrdiff_t i = 0; i < states; i++) {
        float log_prior = 0;
        for (ptrdiff_t rest = i, place = 1; place < states; place *= inner, rest /= inner)
            log_prior += trellis->log_priors[rest % inner];
        beta[i] = splat(exp2f(log_prior) + FLOOR);
    }
    for (ptrdiff_t t = -windows->left; t < 0; t++, swap = beta, beta = spare, spare = swap)
        advance(trellis, inner, beta, spare, samples[t], &lift);
    memcpy(alpha, beta, states * sizeof(vec));

    vec product = splat(1), lifted = {0};
    mask twos = {0};
    for (ptrdiff_t t = 0; t < core; t++) {
        vec *now = alpha + t * states, forecast = {0};
        for (ptrdiff_t i = 0; windows->forecast && i < states; i++)
            forecast += now[i] * trellis->forecasts[i];
        if (windows->forecast)
            ((vec *)windows->forecast)[t] = forecast;
        sums[t] = advance(trellis, inner, now, now + states, samples[t], lifts + t);
        product *= choose(samples[t] < ST_ABSENT, sums[t], splat(1));
        twos += ((mask)product >> 23) - 127;
        product = (vec)(((mask)product & 0x007fffff) | 0x3f800000);
        lifted += smaller(lifts[t], splat(DEPTH));
    }
    for (int lane = 0; lane < LANES; lane++) {
        double height = log2(product[lane]) + twos[lane] - lifted[lane];
        windows->log2_likelihood += height;
        if (windows->heights)
            windows->heights[lane] = height;
    }
    if (!windows->table && !windows->choice)
        return;

    for (ptrdiff_t i = 0; i < states; i++)
        beta[i] = splat(1);
    vec squares = {0};
    for (ptrdiff_t t = core + windows->right - 1; t >= 0; t--, swap = beta, beta = spare, spare = swap) {
        if (t >= core) {
            vec gain = 1 / sum_of(beta, NULL, states);
            backward_step(trellis, inner, beta, gain, spare, samples[t], splat(0), NULL, NULL, NULL);
            vec sum = sum_of(spare, NULL, states);
            if (any((sum < 0x1p-18f) & (samples[t] < ST_ABSENT)))
                backward_step(trellis, inner, beta, gain, spare, samples[t],
                              only(sum < 0x1p-18f, lift_at(trellis, samples[t])), NULL, NULL, NULL);
            continue;
        }
        const vec *now = alpha + t * states;
        vec gain = 1 / larger(sum_of(beta, now + states, states) * sums[t], splat(0x1p-120f));
        if (windows->table) {
            squares += backward_step(trellis, inner, beta, gain, spare, samples[t], lifts[t], now,
                                     NULL, (vec *)windows->table);
        } else {
            backward_step(trellis, inner, beta, gain, spare, samples[t], lifts[t], now, posterior, NULL);
            decide(trellis, posterior, windows, t);
        }
    }
    windows->squares += total(squares);
}

INLINE void run_viterbi(const st_trellis *trellis, int inner, st_windows *windows)
{
    const ptrdiff_t states = trellis->states, last = windows->core + windows->right;
    const vec *samples = (const vec *)windows->samples + windows->left;
    /* costs + t * states holds the states' costs before step t; the margin takes turns in two. */
    vec *costs = (vec *)windows->work + states, least = {0};
    memset(costs - states, 0, 2 * states * sizeof(vec));
    for (ptrdiff_t t = -windows->left; t < last; t++) {
        const vec *restrict from = costs + (t < 0 ? -(t & 1) : t) * states;
        vec *restrict to = costs + (t < 0 ? -(~t & 1) : t + 1) * states;
        vec present = only(samples[t] < ST_ABSENT, splat(1)), y = samples[t] * present;
        vec lowest = splat(INFINITY);
        const float *mean = trellis->means;
        for (int s = 0; s < trellis->levels; s++)
            for (ptrdiff_t i = 0; i < states; i += inner) {
                vec best = splat(INFINITY);
                _Pragma("GCC unroll 4") for (int k = 0; k < inner; k++) {
                    vec miss = y - present * *mean++;
                    best = smaller(from[i + k] + miss * miss, best);
                }
                *to = best - (least + ONE * trellis->log_priors[s]);
                lowest = smaller(*to, lowest);
                to += inner > 1;
            }
        least = lowest;
    }

    /* Trace back, working out again which branch won: that is cheaper than keeping it. */
    ptrdiff_t state[LANES] = {0}, group = inner > 1 ? states / inner : 1;
    for (ptrdiff_t i = 0; i < states; i++)
        for (int lane = 0; lane < LANES; lane++)
            if (costs[last * states + i][lane] < costs[last * states + state[lane]][lane])
                state[lane] = i;
    for (ptrdiff_t t = last - 1; t >= 0; t--)
        for (int lane = 0; lane < LANES; lane++) {
            uint32_t symbol = (uint32_t)state[lane] / (uint32_t)group, winner = 0;
            ptrdiff_t first = (state[lane] - symbol * group) * inner;
            float y = samples[t][lane], best = INFINITY;
            for (int k = 0; k < (inner > 1 ? inner : trellis->levels); k++) {
                float miss = y < ST_ABSENT ? y - trellis->means[state[lane] * inner + k] : 0;
                float cost = miss * miss + (inner > 1 ? costs[t * states + first + k][lane]
                                                      : -ONE * trellis->log_priors[k]);
                winner = cost < best ? (uint32_t)k : winner;
                best = cost < best ? cost : best;
            }
            if (t < windows->core)
                windows->choice[t * LANES + lane] = inner > 1 ? symbol : winner;
            state[lane] = inner > 1 ? first + winner : 0;
        }
}

/* The common alphabets get loops of a fixed length. */
#define SPECIALISED(run)                                              \
    int inner = trellis->states > 1 ? trellis->levels : 1;            \
    if (inner == 2)                                                   \
        run(trellis, 2, windows);                                     \
    else if (inner == 4)                                              \
        run(trellis, 4, windows);                                     \
    else                                                              \
        run(trellis, inner, windows);

void KERNEL(forward_backward)(const st_trellis *trellis, st_windows *windows)
{
    SPECIALISED(run_windows)
}

void KERNEL(viterbi)(const st_trellis *trellis, st_windows *windows) { SPECIALISED(run_viterbi) }
