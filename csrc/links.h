/* Each sensor's chance G of a reading, with the derivatives of log G in (x, own[0], own[1]).
 * x is the noise-free output in units of the noise, measured upwards from the threshold. */
#pragma once

#include "elementary.h"

/* log G = log(chance) + exponent. `bend` is the lower triangle of minus the Hessian of log G
 * or, for ST_FISHER, of its mean over all readings. The compiler drops what is not used. */
typedef struct {
    vec chance, exponent, slope[3], bend[3][3];
} terms;

#define LOWER(i, j)                       \
    UNROLLED for (int i = 0; i < 3; i++) \
        UNROLLED for (int j = 0; j <= i; j++)

/* At a rate of 0, the slope in that rate grows as 1/F(-|x|). This keeps its square finite. */
#define LEAST_SCALE 1e-100
#define LEAST_CHANCE 1e-305

/* G = if_above F(x) + if_below F(-x), for the reading on `side` (+1 is above). Unless some
 * row is `far` into the tail, nothing can underflow. */
INLINE terms one_bit(vec x, tail noise, vec side, vec if_above, vec if_below, int far)
{
    vec near = choose(x > 0, if_above, if_below), contrast = if_above - if_below;
    mask bare = far ? near == 0 : (mask){0}; /* G is the tail alone, so its scale cancels */
    vec scale = choose(bare, splat(1), noise.scale), mass = noise.mass * scale;
    terms out = {.exponent = only(bare, noise.exponent)};
    out.chance = near + choose(x > 0, -contrast, contrast) * mass;
    /* A hazard whose square would be denormal, and so slow, counts as 0. */
    vec density = far ? only(scale > 1e-140 * near, noise.density * scale) : noise.density * scale;
    vec inverse = 1 / out.chance, hazard = density * inverse;

    vec small = mass * inverse, large = (1 - noise.mass * noise.scale) * inverse;
    large /= choose(bare, larger(noise.scale, splat(LEAST_SCALE)), splat(1));
    out.slope[0] = contrast * hazard;
    out.slope[1] = side * choose(x > 0, small, large);
    out.slope[2] = -side * choose(x > 0, large, small);
    LOWER(i, j) out.bend[i][j] = out.slope[i] * out.slope[j] + (i && !j ? side * hazard : splat(0));
    out.bend[0][0] = out.slope[0] * (out.slope[0] + signed_by(noise.decay, x));
    mask cancels = bare & (noise.decay > 300); /* far into a normal tail */
    if (far && any(cancels))
        out.bend[0][0] = choose(cancels, 1 - (1 - 6 / (x * x)) / (x * x), out.bend[0][0]);
    return out;
}

INLINE terms bit_terms(vec x, tail noise, mask above, vec up, vec down, st_order order,
                       int far)
{
    vec side = choose(above, splat(1), splat(-1));
    terms out =
        one_bit(x, noise, side, choose(above, 1 - down, down), choose(above, up, 1 - up), far);
    if (order == ST_FISHER) {
        terms other =
            one_bit(x, noise, -side, choose(above, down, 1 - down), choose(above, 1 - up, up), far);
        LOWER(i, j) out.bend[i][j] = -out.slope[i] * other.slope[j];
    }
    return out;
}

/* A flip rate and its first two derivatives in a = |x|, each over exp(exponent). */
typedef struct {
    vec exponent, rate, slope, bend;
} curve;

INLINE curve bell_curve(vec a, double height, double b)
{
    vec fall = 2 * b * a;
    return (curve){-b * a * a, splat(height), -height * fall, height * (fall * fall - 2 * b)};
}

/* Equal pieces in a/(a + 4), each a polynomial in y from -1 to 1, lowest power first. */
INLINE curve table_curve(vec a, const double *table)
{
    vec inverse = 1 / (a + 4), place = ST_CURVE_PIECES * a * inverse;
    double pieces[LANES], gathered[ST_CURVE_TERMS][LANES];
    for (int lane = 0; lane < LANES; lane++) {
        int piece = place[lane] < ST_CURVE_PIECES ? (int)place[lane] : ST_CURVE_PIECES - 1;
        pieces[lane] = piece;
        UNROLLED for (int k = 0; k < ST_CURVE_TERMS; k++)
            gathered[k][lane] = table[piece * ST_CURVE_TERMS + k];
    }
    vec y = 2 * (place - load(pieces)) - 1;
    vec q = load(gathered[ST_CURVE_TERMS - 1]), first = {0}, second = {0};
    UNROLLED for (int k = ST_CURVE_TERMS - 2; k >= 0; k--) {
        second = second * y + 2 * first;
        first = first * y + q;
        q = q * y + load(gathered[k]);
    }
    vec pace = 8 * ST_CURVE_PIECES * inverse * inverse;
    mask some = q > 1e-290;
    return (curve){only(~some, splat(-1e300)), only(some, q), only(some, first * pace),
                   only(some, (second * pace - 2 * first * inverse) * pace)};
}

/* A reading is on the wrong side with chance c = T + q (1 - 2T), where T = F(-|x|). */
INLINE terms curve_terms(vec x, tail noise, mask above, curve flips, st_order order)
{
    vec exponent = larger(noise.exponent, flips.exponent), scale = exponential(exponent);
    vec of_noise = exponential(noise.exponent - exponent);
    vec of_flips = exponential(flips.exponent - exponent);
    vec f = noise.density * of_noise, contrast = 1 - 2 * flips.rate * of_flips * scale;
    vec clear = (1 - 2 * noise.mass * noise.scale) * of_flips;
    vec c = noise.mass * of_noise + flips.rate * clear, c1 = flips.slope * clear - f * contrast;
    vec c2 = f * (noise.decay * contrast + 4 * flips.slope * of_flips * scale) + flips.bend * clear;

    mask wrong = above ^ ((mask)x >= 0);
    vec right = larger(1 - c * scale, splat(LEAST_CHANCE));
    terms out = {.chance = choose(wrong, c, right), .exponent = only(wrong, exponent)};
    vec factor = choose(wrong, splat(1), -scale) / out.chance, slope = c1 * factor;
    out.slope[0] = signed_by(slope, x);
    out.bend[0][0] = order == ST_FISHER ? c1 / c * c1 * scale / right : slope * slope - c2 * factor;
    return out;
}

/* One edge e of a quantiser, which lies `gap` = own[1] e - x above the output. */
typedef struct {
    vec e, gap;
    tail noise;
} edge;

INLINE edge edge_at(vec e, const double *gaps, const tails *found, ptrdiff_t t)
{
    return (edge){e, load(gaps + t), tail_at(found, t, load(gaps + t), 0)};
}

INLINE mask same_side(edge low, edge high) { return ((mask)low.gap ^ (mask)high.gap) >= 0; }

/* G = floor + gain P, with P the noise's mass between two edges, all over exp(exponent).
 * So are the edges' scales; `unscale` is 1 over it. */
INLINE terms one_cell(edge low, edge high, vec exponent, vec unscale, vec glitch, int levels)
{
    vec of_low = low.noise.scale, of_high = high.noise.scale;
    vec mass = only(~same_side(low, high), splat(1)) + signed_by(low.noise.mass * of_low, low.gap) -
               signed_by(high.noise.mass * of_high, high.gap);
    double share = 1.0 / (levels - 1);
    vec gain = 1 - glitch * (levels * share);
    terms out = {.exponent = exponent};
    out.chance = larger(glitch * share + gain * mass, splat(LEAST_CHANCE));
    vec inverse = 1 / out.chance;
    vec f_low = NORMAL_PEAK * of_low * inverse, f_high = NORMAL_PEAK * of_high * inverse;
    vec in_x = f_low - f_high, in_factor = high.e * f_high - low.e * f_low;
    vec g_low = gain * low.gap * f_low, g_high = gain * high.gap * f_high;

    out.slope[0] = gain * in_x;
    out.slope[1] = -larger((levels * mass - unscale) * share * inverse, splat(-1 / LEAST_SCALE));
    out.slope[2] = gain * in_factor;
    LOWER(i, j) out.bend[i][j] = out.slope[i] * out.slope[j];
    out.bend[0][0] += g_high - g_low;
    out.bend[1][0] += levels * share * in_x;
    out.bend[2][0] += low.e * g_low - high.e * g_high;
    out.bend[2][1] += levels * share * in_factor;
    out.bend[2][2] += high.e * (high.e * g_high) - low.e * (low.e * g_low);
    return out;
}

INLINE vec look_up(const double *table, const double *code)
{
    vec found = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        found[lane] = table[(int)code[lane]];
    return found;
}

INLINE terms code_terms(const st_link *link, edge low, edge high, vec glitch)
{
    vec exponent = {0}, unscale = splat(1);
    /* With no glitches, a cell far from the output needs its exponent kept apart. */
    mask bare = same_side(low, high) & (glitch == 0) & (low.noise.scale + high.noise.scale < 1e-90);
    if (any(bare)) {
        exponent = only(bare, larger(low.noise.exponent, high.noise.exponent));
        unscale = exponential(-larger(exponent, splat(-220)));
        low.noise.scale = exponential(low.noise.exponent - exponent);
        high.noise.scale = exponential(high.noise.exponent - exponent);
    }
    return one_cell(low, high, exponent, unscale, glitch, link->levels);
}

/* Fisher's matrix of a tile, as the sum over all codes. */
static inline void code_information(vec sum[][3][3], const st_link *link, const st_rows *rows,
                                    ptrdiff_t n)
{
    tails found[2];
    _Alignas(64) double gaps[2][ST_TILE];
    memset(sum, 0, n / LANES * sizeof *sum);
    for (int k = 0; k <= link->levels; k++) {
        int now = k % 2, last = !now;
        for (ptrdiff_t t = 0; t < n; t += LANES)
            store(gaps[now] + t, link->own[1] * link->table[k] - load(rows->index + t));
        if (k % link->levels)
            find_tails(&found[now], gaps[now], 0, n, rows->ahead);
        else
            memset(&found[now], 0, sizeof(tails));
        for (ptrdiff_t t = 0; k && t < n; t += LANES) {
            edge low = edge_at(splat(link->table[k - 1]), gaps[last], &found[last], t);
            edge high = edge_at(splat(link->table[k]), gaps[now], &found[now], t);
            vec glitch = rows->flips ? load(rows->flips + t) : splat(link->own[0]);
            terms cell = one_cell(low, high, splat(0), splat(1), glitch, link->levels);
            LOWER(i, j) sum[t / LANES][i][j] += cell.chance * cell.slope[i] * cell.slope[j];
        }
    }
}

INLINE terms square_terms(vec x, vec target)
{
    vec miss = target - x;
    return (terms){splat(1), -0.5 * miss * miss, {miss}, {{splat(1)}}};
}
