/* A receiver's loops, in single precision: interpolation, and paths round a ring of phases. */
#define ST_SINGLE
#include "vector.h"

void KERNEL(interpolate)(float *out, const float *samples, const int *firsts, const float *table,
                         const int *rows, ptrdiff_t taps, ptrdiff_t n)
{
    for (ptrdiff_t t = 0; t < n; t += LANES) {
        vec sums[LANES] = {0};
        for (ptrdiff_t k = 0; k < taps; k += LANES)
            UNROLLED for (int i = 0; i < LANES; i++)
                sums[i] += load(samples + firsts[t + i] + k) * load(table + rows[t + i] + k);
        store(out + t, totals(sums));
    }
}

void KERNEL(add_rows)(float *out, const float *table, const int *rows, ptrdiff_t width, ptrdiff_t n)
{
    for (ptrdiff_t t = 0; t < n; t += ST_PAD, out += width)
        for (ptrdiff_t k = 0; k < width; k += LANES) {
            vec sum = {0};
            UNROLLED for (int i = 0; i < ST_PAD; i++)
                sum += load(table + rows[t + i] + k);
            store(out + k, sum);
        }
}

void KERNEL(ring_viterbi)(float *scores, const float *costs, ptrdiff_t reach, ptrdiff_t states,
                          ptrdiff_t steps, float *spare)
{
    for (ptrdiff_t t = 1; t < steps; t++, scores += states) {
        const float base = scores[0]; /* which keeps the sums small */
        for (ptrdiff_t k = 0; k < 3 * states; k += LANES)
            store(spare + k, load(scores + (k & (states - 1))) - base);
        for (ptrdiff_t k = states; k < 2 * states; k += LANES) {
            vec best = load(spare + k);
            for (ptrdiff_t move = 1; move <= reach; move++)
                best = larger(best, larger(load(spare + k - move), load(spare + k + move)) - costs[move]);
            store(scores + k, load(scores + k) + best);
        }
    }
}
