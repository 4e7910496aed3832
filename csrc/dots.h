/* The register tile behind every sum of products. */
#pragma once

#include "vector.h"

enum { MOST_SUMS = 32, TILE_ROWS = 4, TILE_COLUMNS = REGISTERS / 8 };

/* sums[i][j] += a[i] . b[j] for i < rows and j < columns. */
INLINE void dots(double *const *sums, const real *const *a, int rows,
                 const real *const *b, int columns, ptrdiff_t n, st_ahead *ahead)
{
    const char *piece = take_piece(ahead);
    vec sum[MOST_SUMS];
    UNROLLED for (int k = 0; k < MOST_SUMS; k++)
        sum[k] = splat(0);
    for (ptrdiff_t t = 0; t < n; t += LANES) {
        vec left[TILE_ROWS];
        fetch(piece, t);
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
    real flat[MOST_SUMS];
    UNROLLED for (int k = 0; k < rows * columns; k += LANES)
        store(flat + k, totals(sum + k));
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int j = 0; j < columns; j++)
            sums[i][j] += flat[i * columns + j];
}
