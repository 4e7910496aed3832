/* Correlations through spectra, for ST_PAD signals at a time, one in each lane.
 *
 * A frame of 2m samples is a polynomial, and its spectrum holds its values at the m roots of
 * z^m = i; the other m values are their conjugates. Node k of a heap of moduli z^n - exp(i theta)
 * splits into 2k, with theta / 2, and 2k + 1, with theta / 2 + pi. */
#include "vector.h"

typedef struct {
    vec re, im;
} point;

INLINE point get(const double *at) { return (point){load(at), load(at + ST_PAD)}; }
INLINE void put(double *at, point z) { store(at, z.re), store(at + ST_PAD, z.im); }
INLINE point plus(point a, point b) { return (point){a.re + b.re, a.im + b.im}; }
INLINE point minus(point a, point b) { return (point){a.re - b.re, a.im - b.im}; }

INLINE point times(point z, double re, double im)
{
    return (point){z.re * re - z.im * im, z.re * im + z.im * re};
}

/* Split a node into `radix` nodes; z holds an entry from each of its parts. */
INLINE void split(double *out, ptrdiff_t apart, const point *z, int radix, st_roots w)
{
    point turned = times(z[radix / 2], w.power[1][0], w.power[1][1]);
    point sum = plus(z[0], turned), difference = minus(z[0], turned);
    if (radix == 2) {
        put(out, sum), put(out + apart, difference);
        return;
    }
    point first = times(z[1], w.power[0][0], w.power[0][1]);
    point third = times(z[3], w.power[2][0], w.power[2][1]);
    point even = plus(first, third), odd = {third.im - first.im, first.re - third.re};
    put(out, plus(sum, even)), put(out + apart, minus(sum, even));
    put(out + 2 * apart, plus(difference, odd)), put(out + 3 * apart, minus(difference, odd));
}

INLINE vec product_at(st_pairs pairs, ptrdiff_t t, int lane, int terms)
{
    vec sum = pairs.now[0][t] * load(pairs.later[0] + t + lane);
    return terms == 1 ? sum : sum + pairs.sign * pairs.now[1][t] * load(pairs.later[1] + t + lane);
}

INLINE void split_frame(double *out, st_pairs pairs, ptrdiff_t m, st_roots w, int radix, int terms)
{
    ptrdiff_t part = m / radix;
    for (ptrdiff_t t = 0; t < part; t++)
        UNROLLED for (int lane = 0; lane < ST_PAD; lane += LANES) {
            point z[4];
            UNROLLED for (int k = 0; k < radix; k++)
                z[k] = (point){product_at(pairs, t + k * part, lane, terms),
                               product_at(pairs, t + k * part + m, lane, terms)};
            split(out + t * ST_BIN + lane, part * ST_BIN, z, radix, w);
        }
}

INLINE void split_nodes(double *out, const st_roots *roots, ptrdiff_t nodes, ptrdiff_t part)
{
    for (ptrdiff_t node = 0; node < nodes; node++, out += 4 * part * ST_BIN) {
        st_roots w = roots[nodes + node];
        for (ptrdiff_t t = 0; t < part; t++)
            UNROLLED for (int lane = 0; lane < ST_PAD; lane += LANES) {
                double *at = out + t * ST_BIN + lane;
                point z[4];
                UNROLLED for (int k = 0; k < 4; k++)
                    z[k] = get(at + k * part * ST_BIN);
                split(at, part * ST_BIN, z, 4, w);
            }
    }
}

void KERNEL(transform)(double *out, const st_pairs *pairs, const st_roots *roots, ptrdiff_t m)
{
    ptrdiff_t nodes = m & 0x55555555 ? 4 : 2;
    UNROLLED for (int radix = 2; radix <= 4; radix += 2)
        UNROLLED for (int terms = 1; terms <= 2; terms++)
            if (nodes == radix && terms == 1 + (pairs->sign != 0))
                split_frame(out, *pairs, m, roots[1], radix, terms);
    for (; 4 * nodes < m; nodes *= 4)
        split_nodes(out, roots, nodes, m / nodes / 4);
    split_nodes(out, roots, nodes, 1);
}

void KERNEL(invert)(double *out, double *spectrum, ptrdiff_t pitch, const st_roots *roots,
                    ptrdiff_t m)
{
    for (ptrdiff_t t = 0; t < m; t++)
        for (int k = 0; k < ST_BIN; k += LANES) {
            store(out + t * ST_BIN + k, load(spectrum + t * pitch + k) * (1.0 / m));
            store(spectrum + t * pitch + k, splat(0));
        }
    for (ptrdiff_t half = 1, nodes = m / 2; nodes; half *= 2, nodes /= 2)
        for (ptrdiff_t node = 0; node < nodes; node++) {
            double re = roots[nodes + node].power[1][0], im = roots[nodes + node].power[1][1];
            for (ptrdiff_t t = 2 * node * half; t < (2 * node + 1) * half; t++)
                UNROLLED for (int lane = 0; lane < ST_PAD; lane += LANES) {
                    double *low = out + t * ST_BIN + lane, *high = low + half * ST_BIN;
                    point a = get(low), b = get(high);
                    put(low, plus(a, b)), put(high, times(minus(a, b), re, -im));
                }
        }
}

INLINE void add_bin(double *sums, const double *left, const double *right, ptrdiff_t pitch,
                    ptrdiff_t frames, int rows)
{
    point sum[ST_PAD];
    UNROLLED for (int i = 0; i < rows; i++)
        sum[i] = get(sums + i * ST_BIN);
    for (ptrdiff_t k = 0; k < frames; k++, left += pitch, right += pitch) {
        point z = get(right);
        UNROLLED for (int i = 0; i < rows; i++) {
            sum[i].re += left[i] * z.re, sum[i].im += left[i] * z.im;
            sum[i].re += left[ST_PAD + i] * z.im, sum[i].im -= left[ST_PAD + i] * z.re;
        }
    }
    UNROLLED for (int i = 0; i < rows; i++)
        put(sums + i * ST_BIN, sum[i]);
}

void KERNEL(cross_spectra)(double *sums, const st_couple *couples, ptrdiff_t count, int rows,
                           ptrdiff_t pitch, ptrdiff_t frames, ptrdiff_t m)
{
    enum { HEIGHT = REGISTERS / 4 };
    for (ptrdiff_t at = 0; at < m * ST_BIN; at += ST_BIN)
        for (ptrdiff_t k = 0; k < count; k++, sums += rows * ST_BIN)
            for (int lane = 0; lane < ST_PAD; lane += LANES) {
                const double *left = couples[k].left + at, *right = couples[k].right + at + lane;
                if (rows == 1)
                    add_bin(sums + lane, left, right, pitch, frames, 1);
                else
                    for (int i = 0; i < ST_PAD; i += HEIGHT)
                        add_bin(sums + i * ST_BIN + lane, left + i, right, pitch, frames, HEIGHT);
            }
}
