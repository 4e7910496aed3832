/* Scaled forward-backward and Viterbi recursions. Each lane runs a window of its own, so any
 * alphabet and memory fill the vectors without a shuffle. */
#define ST_SINGLE
#include <math.h>

#include "metric.h"
#include "polynomials.h"

/* No branch is less likely than 2^-DEPTH of the best, and no state than FLOOR, so products never
 * underflow and the recursions recover from a sample that fits nothing. */
#define DEPTH 36.0f
#define FLOOR 0x1p-36f
#define STRAY 26.0f /* a sample this far under every branch, 6 sigma, is left out of the table */
#define FAINT 0x1p-18f /* a likelihood that is worked out again, relative to the best branch */

typedef struct {
    vec top, bottom;
} range;

/* The exponent's bits at a cost of 0 and at the least, for a level's prior and a `lift`. */
INLINE range range_of(float log_prior, vec lift)
{
    return (range){(127 + log_prior + lift) * ONE, splat((127 + log_prior - DEPTH) * ONE)};
}

INLINE vec likelihood(vec price, range limits)
{
    mask raw = __builtin_convertvector(larger(limits.top - price, limits.bottom), mask);
    vec mantissa = (vec)((raw & 0x007fffff) | 0x3f800000);
    return POLYNOMIAL(MANTISSA, mantissa) * (vec)(raw & 0x7f800000);
}

/* `inner` branches meet in each state: `levels` of them, or 1 if there is no memory. */
INLINE vec forward_step(const st_trellis *trellis, int inner, const vec *restrict from,
                        vec *restrict to, observation seen, vec lift)
{
    ptrdiff_t b = 0;
    vec sum = {0};
    for (int s = 0; s < trellis->levels; s++) {
        range limits = range_of(trellis->log_priors[s], lift);
        for (ptrdiff_t i = 0; i < trellis->states; i += inner) {
            vec reached = {0};
            _Pragma("GCC unroll 4") for (int k = 0; k < inner; k++)
                reached += from[i + k] * likelihood(cost(branch_at(trellis, b++), seen), limits);
            sum += *to = reached;
            to += inner > 1;
        }
    }
    if (inner == 1)
        *to = sum;
    return sum;
}

/* What makes the nearest branch's likelihood 1. */
static vec lift_at(const st_trellis *trellis, observation seen)
{
    vec least = splat(INFINITY);
    for (ptrdiff_t b = 0; b < trellis->levels * trellis->states; b++)
        least = smaller(cost(branch_at(trellis, b), seen), least);
    return only(seen.present, least / ONE);
}

/* One step forward. Returns the sample's likelihood, times 2^lift. */
INLINE vec advance(const st_trellis *trellis, int inner, const vec *from, vec *to,
                   observation seen, vec *lift)
{
    *lift = splat(0);
    vec sum = forward_step(trellis, inner, from, to, seen, *lift);
    mask faint = (sum < FAINT) & seen.present;
    if (any(faint)) {
        *lift = only(faint, lift_at(trellis, seen));
        sum = forward_step(trellis, inner, from, to, seen, *lift);
    }
    vec inverse = 1 / sum;
    for (ptrdiff_t i = 0; i < trellis->states; i++)
        to[i] = to[i] * inverse + FLOOR;
    return sum;
}

/* One step back, from `later` times `gain` to `earlier`. With `alpha`, also each level's
 * posterior, or the table and its sum of squares. */
INLINE vec backward_step(const st_trellis *trellis, int inner, const vec *restrict later, vec gain,
                         vec *restrict earlier, observation seen, vec lift,
                         const vec *restrict alpha, vec *restrict posterior, vec *restrict table)
{
    ptrdiff_t b = 0;
    vec squares = {0};
    mask counted = seen.present & (lift < STRAY);
    memset(earlier, 0, trellis->states * sizeof(vec));
    for (int s = 0; s < trellis->levels; s++) {
        range limits = range_of(trellis->log_priors[s], lift);
        vec level = {0};
        for (ptrdiff_t i = 0; i < trellis->states; i += inner) {
            vec ahead = *later * gain + FLOOR, part = {0};
            later += inner > 1;
            _Pragma("GCC unroll 4") for (int k = 0; k < inner; k++, b++) {
                branch on = branch_at(trellis, b);
                vec through = ahead * likelihood(cost(on, seen), limits);
                earlier[i + k] += through;
                if (posterior)
                    part += through * alpha[i + k];
                if (table)
                    tally(on, seen, only(counted, through * alpha[i + k]),
                          table + ST_STATISTICS * b, &part);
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
    ((vec *)windows->wrong)[t] = wrong / sum;
}

INLINE void run_windows(const st_trellis *trellis, int inner, st_windows *windows)
{
    const ptrdiff_t states = trellis->states, core = windows->core;
    vec *alpha = (vec *)windows->work, *beta = alpha + (core + 1) * states, *spare = beta + states;
    vec *sums = spare + states, *lifts = sums + core, *posterior = lifts + core, *swap, lift;

    for (ptrdiff_t i = 0; i < states; i++) {
        float log_prior = 0;
        for (ptrdiff_t rest = i, place = 1; place < states; place *= inner, rest /= inner)
            log_prior += trellis->log_priors[rest % inner];
        beta[i] = splat(exp2f(log_prior) + FLOOR);
    }
    for (ptrdiff_t t = -windows->left; t < 0; t++, swap = beta, beta = spare, spare = swap)
        advance(trellis, inner, beta, spare, observe(windows, t), &lift);
    memcpy(alpha, beta, states * sizeof(vec));

    vec product = splat(1), lifted = {0};
    mask twos = {0};
    for (ptrdiff_t t = 0; t < core; t++) {
        vec *now = alpha + t * states, forecast = {0};
        for (ptrdiff_t i = 0; windows->forecast && i < states; i++)
            forecast += now[i] * trellis->forecasts[i];
        if (windows->forecast)
            ((vec *)windows->forecast)[t] = forecast;
        observation seen = observe(windows, t);
        sums[t] = advance(trellis, inner, now, now + states, seen, lifts + t);
        product *= choose(seen.present, sums[t], splat(1));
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
        observation seen = observe(windows, t);
        if (t >= core) {
            vec gain = 1 / sum_of(beta, NULL, states);
            backward_step(trellis, inner, beta, gain, spare, seen, splat(0), NULL, NULL, NULL);
            vec sum = sum_of(spare, NULL, states);
            if (any((sum < FAINT) & seen.present))
                backward_step(trellis, inner, beta, gain, spare, seen,
                              only(sum < FAINT, lift_at(trellis, seen)), NULL, NULL, NULL);
            continue;
        }
        const vec *now = alpha + t * states;
        vec gain = 1 / larger(sum_of(beta, now + states, states) * sums[t], splat(0x1p-120f));
        if (windows->table) {
            squares += backward_step(trellis, inner, beta, gain, spare, seen, lifts[t], now,
                                     NULL, (vec *)windows->table);
        } else {
            backward_step(trellis, inner, beta, gain, spare, seen, lifts[t], now, posterior, NULL);
            decide(trellis, posterior, windows, t);
        }
    }
    windows->squares += total(squares);
}

INLINE void run_viterbi(const st_trellis *trellis, int inner, st_windows *windows)
{
    const ptrdiff_t states = trellis->states, last = windows->core + windows->right;
    /* costs + t * states holds the states' costs before step t; the margin takes turns in two. */
    vec *costs = (vec *)windows->work + states, least = {0};
    memset(costs - states, 0, 2 * states * sizeof(vec));
    for (ptrdiff_t t = -windows->left; t < last; t++) {
        const vec *restrict from = costs + (t < 0 ? -(t & 1) : t) * states;
        vec *restrict to = costs + (t < 0 ? -(~t & 1) : t + 1) * states;
        observation seen = observe(windows, t);
        vec lowest = splat(INFINITY);
        ptrdiff_t b = 0;
        for (int s = 0; s < trellis->levels; s++)
            for (ptrdiff_t i = 0; i < states; i += inner) {
                vec best = splat(INFINITY);
                _Pragma("GCC unroll 4") for (int k = 0; k < inner; k++) {
                    vec price = only(seen.present, cost(branch_at(trellis, b++), seen));
                    best = smaller(from[i + k] + price, best);
                }
                *to = best - (least + ONE * trellis->log_priors[s]);
                lowest = smaller(*to, lowest);
                to += inner > 1;
            }
        least = lowest;
    }

    /* Trace back, working out again which branch won: that is cheaper than keeping it. */
    mask state = {0};
    vec best = splat(INFINITY);
    for (ptrdiff_t i = 0; i < states; i++) {
        state += (costs[last * states + i] < best) & ((word)i - state);
        best = smaller(costs[last * states + i], best);
    }
    const word group = inner > 1 ? states / inner : 1;
    for (ptrdiff_t t = last - 1; t >= 0; t--) {
        observation seen = observe(windows, t);
        mask symbol = state / group, first = (state - symbol * group) * inner, winner = {0};
        best = splat(INFINITY);
        for (int k = 0; k < trellis->levels; k++) {
            vec price = only(seen.present, cost(branches_at(trellis, state * inner + k), seen));
            for (int lane = 0; lane < LANES; lane++)
                price[lane] += inner > 1 ? costs[t * states + first[lane] + k][lane]
                                         : -ONE * trellis->log_priors[k];
            winner += (price < best) & (k - winner);
            best = smaller(price, best);
        }
        if (t < windows->core)
            ((vec *)windows->choice)[t] = __builtin_convertvector(inner > 1 ? symbol : winner, vec);
        if (inner > 1)
            state = first + winner;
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
