/* exp, log and the noise's tail, a vector at a time. */
#pragma once

#include "polynomials.h"
#include "vector.h"

#define LOG_2 0.69314718055994530942
#define NORMAL_PEAK 0.39894228040143267794
#define ROUNDER 0x1.8p52 /* adding it leaves the nearest integer in the low bits */

/* Four interleaved Horner chains; `terms` is a multiple of 4. */
INLINE vec polynomial(const double *c, int terms, vec y)
{
    vec y2 = y * y, y4 = y2 * y2, chain[4];
    UNROLLED for (int k = 0; k < 4; k++) {
        chain[k] = splat(c[terms - 4 + k]);
        UNROLLED for (int j = terms - 8 + k; j >= 0; j -= 4)
            chain[k] = chain[k] * y4 + c[j];
    }
    return (chain[0] + chain[1] * y) + (chain[2] + chain[3] * y) * y2;
}

/* exp(x) for x <= 700; exactly 0 below -700. */
INLINE vec exponential(vec x)
{
    vec rounded = x * (1 / LOG_2) + ROUNDER, n = rounded - ROUNDER;
    vec rest = (x - n * 0x1.62e42fee00000p-1) - n * 0x1.a39ef35793c76p-33;
    return only(x > -700, (vec)((bits)polynomial(EXP, 12, rest) + ((bits)rounded << 52)));
}

/* Write a positive x as m 2^e with m in [sqrt 1/2, sqrt 2): returns m, and adds e to *twos. */
INLINE vec mantissa(vec x, bits *twos)
{
    bits biased = ((bits)x + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd)) >> 52;
    *twos += biased - 1023;
    return (vec)((bits)x - ((biased - 1023) << 52));
}

/* log(x 2^twos) for a positive, normal x. */
INLINE vec logarithm(vec x, bits twos)
{
    vec m = mantissa(x, &twos), s = (m - 1) / (m + 1);
    vec e = (vec)(twos + (bits)splat(ROUNDER)) - ROUNDER;
    return s * polynomial(LOG, 8, s * s) + e * LOG_2;
}

/* The noise at a >= 0, with scale = exp(exponent) kept apart so that nothing underflows:
 * F(-a) = mass * scale, f(a) = density * scale, f'(a) = -decay * f(a). */
typedef struct {
    vec exponent, scale, mass, density, decay;
} tail;

INLINE vec normal_mass(vec a, vec inverse) /* of a + 4 */
{
    return polynomial(NORMAL_TAIL, 24, (a - 4) * inverse) * inverse;
}

/* The tails at |x| for a tile. Processors overlap the turns of short loops, not of long ones. */
typedef struct {
    vec scale[ST_TILE / LANES], mass[ST_TILE / LANES];
} tails;

static inline void find_tails(tails *out, const double *x, int logistic, ptrdiff_t n)
{
    for (ptrdiff_t k = 0; k < n / LANES; k++) {
        vec a = magnitude(load(x + k * LANES));
        out->scale[k] = exponential(logistic ? -a : -0.5 * a * a);
        out->mass[k] = 1 / (logistic ? 1 + out->scale[k] : a + 4);
    }
    for (ptrdiff_t k = 0; !logistic && k < n / LANES; k++)
        out->mass[k] = normal_mass(magnitude(load(x + k * LANES)), out->mass[k]);
}

INLINE tail tail_at(const tails *found, ptrdiff_t t, vec x, int logistic)
{
    vec a = magnitude(x), scale = found->scale[t / LANES], mass = found->mass[t / LANES];
    if (logistic)
        return (tail){-a, scale, mass, mass * mass, (1 - scale) * mass};
    return (tail){-0.5 * a * a, scale, mass, splat(NORMAL_PEAK), a};
}
