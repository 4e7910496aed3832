/* The branch metric: what a sample costs on a branch of a trellis. The recursions know nothing
 * else of the channel or its noise. A lane holds one window of the record.
 *
 * Here a sample is real, and the noise white and Gaussian with one variance. For another noise,
 * an observation may hold two parts or earlier samples, and a branch its own variance; trellis.pyx
 * then has to scale and load them. */
#pragma once

#include "vector.h"

#define ONE 0x1p23f /* the cost of half the likelihood: a float exponent's lowest bit */

typedef struct {
    vec sample;
    mask present;
} observation;

typedef struct {
    vec mean;
} branch;

/* Step t of the windows, counted from the start of their core. */
INLINE observation observe(const st_windows *windows, ptrdiff_t t)
{
    vec sample = ((const vec *)windows->samples)[windows->left + t];
    return (observation){sample, sample < ST_ABSENT};
}

INLINE branch branch_at(const st_trellis *trellis, ptrdiff_t b)
{
    return (branch){splat(trellis->means[b])};
}

/* Another branch in each lane. */
INLINE branch branches_at(const st_trellis *trellis, mask b)
{
    branch each = {{0}};
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        each.mean[lane] = trellis->means[b[lane]];
    return each;
}

/* Minus the log2-likelihood bar a constant, times ONE. It is huge for an absent sample. */
INLINE vec cost(branch on, observation seen)
{
    vec miss = seen.sample - on.mean;
    return miss * miss;
}

/* Add to the branch's ST_STATISTICS, which are what the M step needs, and to the common one. */
INLINE void tally(branch on, observation seen, vec weight, vec *restrict statistics, vec *squares)
{
    vec miss = seen.sample - on.mean;
    statistics[0] += weight;
    statistics[1] += weight * miss;
    *squares += weight * miss * miss;
}
