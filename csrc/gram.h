/* X' diag(weight) X, in either precision. */
#pragma once

#include "dots.h"

enum { LONGEST = ST_TILE * sizeof(double) / sizeof(real) };

/* Rows i to i + rows of the Gram matrix, in columns `from` to `to`, as far as the diagonal. */
INLINE void gram_rows(double *sums, ptrdiff_t pitch, const real *const *columns, ptrdiff_t i,
                      int rows, ptrdiff_t from, ptrdiff_t to, const real *weight, real *spare,
                      ptrdiff_t n)
{
    const real *weighted[TILE_ROWS];
    UNROLLED for (int k = 0; k < rows; k++) {
        const real *column = columns[i + k];
        for (ptrdiff_t t = 0; t < n; t += LANES)
            store(spare + k * LONGEST + t, load(weight + t) * load(column + t));
        weighted[k] = spare + k * LONGEST;
    }
    for (ptrdiff_t j = from; j < to && j <= i; j += TILE_COLUMNS) {
        double *corner[TILE_ROWS];
        UNROLLED for (int k = 0; k < rows; k++)
            corner[k] = sums + (i + k) * pitch + j;
        if (j < i)
            dots(corner, weighted, rows, columns + j, TILE_COLUMNS, 0, n);
        else
            dots(corner, weighted, rows, columns + j, rows, 1, n);
    }
}

INLINE void add_gram(double *sums, ptrdiff_t pitch, const real *const *columns, ptrdiff_t p,
                  const real *weight, real *spare, ptrdiff_t n)
{
    enum { PANEL = 128 }; /* columns that stay in the second-level cache */
    for (ptrdiff_t from = 0; from < p; from += PANEL)
        for (ptrdiff_t i = from; i < p; i += TILE_ROWS)
            UNROLLED for (int rows = 1; rows <= TILE_ROWS; rows++)
                if (rows == (p - i < TILE_ROWS ? p - i : TILE_ROWS))
                    gram_rows(sums, pitch, columns, i, rows, from, from + PANEL, weight, spare, n);
}
