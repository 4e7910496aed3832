/* exp, log and the noise's tail, a vector at a time. */
#pragma once

#include "polynomials.h"
#include "vector.h"

#define LOG_2 0.69314718055994530942
#define NORMAL_PEAK 0.39894228040143267794
#define ROUNDER 0x1.8p52 /* adding it leaves the nearest integer in the low bits */

/* 2^y for y <= 1000; exactly 0 below -1000. */
INLINE vec power_of_2(vec y)
{
    vec rounded = y + ROUNDER, rest = y - (rounded - ROUNDER);
    return only(y > -1000, (vec)((bits)POLYNOMIAL(EXP2, rest) + ((bits)rounded << 52)));
}

INLINE vec exponential(vec x) { return power_of_2(x * (1 / LOG_2)); }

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
    return s * POLYNOMIAL(LOG, s * s) + e * LOG_2;
}

/* The noise at a >= 0, with scale = exp(exponent) kept apart so that nothing underflows:
 * F(-a) = mass * scale, f(a) = density * scale, f'(a) = -decay * f(a). */
typedef struct {
    vec exponent, scale, mass, density, decay;
} tail;

/* The tails at |x| for a tile. Processors overlap the turns of short loops, not of long ones. */
typedef struct {
    vec scale[ST_TILE / LANES], mass[ST_TILE / LANES];
    int far; /* some scale is tiny */
} tails;

INLINE void find_tails(tails *out, const double *x, int logistic, ptrdiff_t n, st_ahead *ahead)
{
    const char *first = take_piece(ahead), *second = take_piece(ahead);
    vec least = splat(1);
    _Pragma("GCC unroll 4") for (ptrdiff_t k = 0; k < n / LANES; k++) {
        vec at = load(x + k * LANES);
        fetch(first, k * LANES);
        out->scale[k] = power_of_2(logistic ? magnitude(at) * (-1 / LOG_2) : at * at * (-0.5 / LOG_2));
        least = smaller(out->scale[k], least);
    }
    out->far = any(least < 1e-90);
    _Pragma("GCC unroll 2") for (ptrdiff_t k = 0; k < n / LANES; k++) {
        vec a = smaller(magnitude(load(x + k * LANES)), splat(1e30)); /* a^10 must not overflow */
        fetch(second, k * LANES);
        out->mass[k] = logistic ? 1 / (1 + out->scale[k])
                                : POLYNOMIAL(TAIL_TOP, a) / POLYNOMIAL(TAIL_BOTTOM, a);
    }
}

INLINE tail tail_at(const tails *found, ptrdiff_t t, vec x, int logistic)
{
    vec a = magnitude(x), scale = found->scale[t / LANES], mass = found->mass[t / LANES];
    if (logistic)
        return (tail){-a, scale, mass, mass * mass, (1 - scale) * mass};
    return (tail){-0.5 * a * a, scale, mass, splat(NORMAL_PEAK), a};
}
