/* X' diag(weight) X, in either precision. */
#pragma once

#include "dots.h"

enum { LONGEST = ST_TILE * sizeof(double) / sizeof(real) };

/* Rows i to i + rows of the Gram matrix, in columns `from` to `to`, as far as the diagonal. */
INLINE void gram_rows(double *sums, ptrdiff_t pitch, double *border, const real *const *columns,
                      ptrdiff_t i, int rows, ptrdiff_t from, ptrdiff_t to, const real *weight,
                      real *spare, ptrdiff_t n, st_ahead *ahead)
{
    const real *own[TILE_ROWS], *weighted[TILE_ROWS];
    const char *piece = take_piece(ahead);
    vec sum[MOST_SUMS] = {{0}};
    UNROLLED for (int k = 0; k < rows; k++)
        own[k] = columns[i + k], weighted[k] = spare + k * LONGEST;
    for (ptrdiff_t t = 0; t < n; t += LANES) {
        vec w = load(weight + t), x[TILE_ROWS];
        fetch(piece, t);
        UNROLLED for (int k = 0, at = 0; k < rows; k++) {
            vec product = w * (x[k] = load(own[k] + t));
            if (i)
                store(spare + k * LONGEST + t, product);
            sum[at++] += product;
            UNROLLED for (int j = 0; j <= k; j++)
                sum[at++] += product * x[j];
        }
    }
    if (i < to) {
        real flat[MOST_SUMS];
        UNROLLED for (int k = 0; k < rows * (rows + 3) / 2; k += LANES)
            store(flat + k, totals(sum + k));
        UNROLLED for (int k = 0, at = 0; k < rows; k++) {
            border[i + k] += flat[at++];
            UNROLLED for (int j = 0; j <= k; j++)
                sums[(i + k) * pitch + i + j] += flat[at++];
        }
    }
    for (ptrdiff_t j = from; j < to && j < i; j += TILE_COLUMNS) {
        double *corner[TILE_ROWS];
        UNROLLED for (int k = 0; k < rows; k++)
            corner[k] = sums + (i + k) * pitch + j;
        dots(corner, weighted, rows, columns + j, TILE_COLUMNS, n, ahead);
    }
}

INLINE void add_gram(double *sums, ptrdiff_t pitch, const real *const *columns, ptrdiff_t p,
                     const real *weight, real *spare, ptrdiff_t n, st_ahead *ahead)
{
    enum { PANEL = 128 }; /* columns that stay in the second-level cache */
    for (ptrdiff_t from = 0; from < p; from += PANEL)
        for (ptrdiff_t i = from; i < p; i += TILE_ROWS)
            UNROLLED for (int rows = 1; rows <= TILE_ROWS; rows++)
                if (rows == (p - i < TILE_ROWS ? p - i : TILE_ROWS))
                    gram_rows(sums, pitch, sums + p * pitch, columns, i, rows, from, from + PANEL,
                              weight, spare, n, ahead);
}
