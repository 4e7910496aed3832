/* Lagged products: a fourth moment is the dot product of two signals of pair products. */
#include "dots.h"

void KERNEL(multiply)(double *out, const double *a, const double *b, double sign, const double *c,
                      const double *d, ptrdiff_t n)
{
    if (c)
        for (ptrdiff_t t = 0; t < n; t += LANES)
            store(out + t, load(a + t) * load(b + t) + sign * load(c + t) * load(d + t));
    else
        _Pragma("GCC unroll 4") for (ptrdiff_t t = 0; t < n; t += LANES)
            store(out + t, load(a + t) * load(b + t));
}

void KERNEL(cross)(double *const *sums, const double *const *left, int rows,
                   const double *const *right, int columns, ptrdiff_t n)
{
    UNROLLED for (int height = 1; height <= ST_CROSS_ROWS; height++) {
        if (rows != height)
            continue;
        /* The widest tile whose sums and operands all stay in registers. */
        const int fits = (REGISTERS - 1 - height) / height;
        const int widest = fits < ST_CROSS_COLUMNS ? fits : ST_CROSS_COLUMNS;
        for (int j = 0; j < columns; j += widest) {
            double *corner[ST_CROSS_ROWS];
            UNROLLED for (int i = 0; i < height; i++)
                corner[i] = sums[i] + j;
            UNROLLED for (int width = 1; width <= widest; width++)
                if (width == (columns - j < widest ? columns - j : widest))
                    dots(corner, left, height, right + j, width, n, NULL);
        }
    }
}

double KERNEL(recentre)(double *samples, double shift, ptrdiff_t n)
{
    vec sum = {0};
    double rest = 0;
    ptrdiff_t t = 0;
    for (; t + LANES <= n; t += LANES) {
        vec x = load(samples + t) - shift;
        store(samples + t, x);
        sum += x;
    }
    for (; t < n; t++)
        rest += samples[t] -= shift;
    return total(sum) + rest;
}
