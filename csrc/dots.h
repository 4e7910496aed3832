/* The register tile behind every sum of products. */
#pragma once

#include "vector.h"

enum { MOST_SUMS = 32, TILE_ROWS = 4, TILE_COLUMNS = REGISTERS / 8 };

INLINE void add_products(vec *sum, const real *const *a, int rows, const real *const *b,
                         int columns, ptrdiff_t t)
{
    vec left[TILE_ROWS];
    UNROLLED for (int i = 0; i < rows; i++)
        left[i] = load(a[i] + t);
    UNROLLED for (int j = 0; j < columns; j++) {
        vec right = load(b[j] + t);
#if defined(__x86_64__)
        __asm__("" : "+v"(right)); /* one load, not one per product */
#endif
        UNROLLED for (int i = 0; i < rows; i++)
            sum[i * columns + j] += left[i] * right;
    }
}

/* sums[i][j] += a[i] . b[j] for i < rows and j < columns. */
INLINE void dots(double *const *sums, const real *const *a, int rows, const real *const *b,
                 int columns, ptrdiff_t n, st_ahead *ahead)
{
    const char *piece = take_piece(ahead);
    const int count = rows * columns;
    vec sum[MOST_SUMS];
    UNROLLED for (int k = 0; k < MOST_SUMS; k++)
        sum[k] = splat(0);
    ptrdiff_t t = 0;
    if (count <= 6) { /* too few sums to hide the latency of each */
        vec other[6] = {{0}};
        for (; t + 2 * LANES <= n; t += 2 * LANES) {
            add_products(sum, a, rows, b, columns, t);
            add_products(other, a, rows, b, columns, t + LANES);
        }
        UNROLLED for (int k = 0; k < count; k++)
            sum[k] += other[k];
    }
    for (; t < n; t += LANES) {
        fetch(piece, t);
        add_products(sum, a, rows, b, columns, t);
    }
    real flat[MOST_SUMS];
    UNROLLED for (int k = 0; k < count; k += LANES)
        store(flat + k, totals(sum + k));
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int j = 0; j < columns; j++)
            sums[i][j] += flat[i * columns + j];
}
