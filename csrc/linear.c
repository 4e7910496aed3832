/* X w, X' v and X' diag(weight) X on a tile whose columns are given by pointers. */
#include "dots.h"

INLINE void combine_vectors(double *out, const double *const *columns, const double *factors,
                            ptrdiff_t p, double offset, ptrdiff_t t, int count)
{
    vec sum[8];
    UNROLLED for (int k = 0; k < count; k++)
        sum[k] = splat(offset);
    for (ptrdiff_t j = 0; j < p; j++) {
        const double *column = columns[j] + t;
        UNROLLED for (int k = 0; k < count; k++)
            sum[k] += factors[j] * load(column + k * LANES);
    }
    UNROLLED for (int k = 0; k < count; k++)
        store(out + t + k * LANES, sum[k]);
}

void KERNEL(combine)(double *out, const double *const *columns, const double *factors,
                     ptrdiff_t p, double offset, ptrdiff_t n)
{
    ptrdiff_t t = 0;
    for (; t + 8 * LANES <= n; t += 8 * LANES)
        combine_vectors(out, columns, factors, p, offset, t, 8);
    for (; t < n; t += LANES)
        combine_vectors(out, columns, factors, p, offset, t, 1);
}

void KERNEL(project)(double *sums, const double *const *columns, ptrdiff_t p, const double *v,
                     ptrdiff_t n)
{
    ptrdiff_t j = 0;
    for (; j + 8 <= p; j += 8)
        dots((double *[]){sums + j}, &v, 1, columns + j, 8, 0, n);
    UNROLLED for (int rest = 1; rest < 8; rest++)
        if (p - j == rest)
            dots((double *[]){sums + j}, &v, 1, columns + j, rest, 0, n);
}

/* Rows i to i + rows of the Gram matrix, in columns `from` to `to`, as far as the diagonal. */
INLINE void gram_rows(double *sums, ptrdiff_t pitch, const double *const *columns, ptrdiff_t i,
                      int rows, ptrdiff_t from, ptrdiff_t to, const double *weight, double *spare,
                      ptrdiff_t n)
{
    const double *weighted[TILE_ROWS];
    UNROLLED for (int k = 0; k < rows; k++) {
        const double *column = columns[i + k];
        for (ptrdiff_t t = 0; t < n; t += LANES)
            store(spare + k * ST_TILE + t, load(weight + t) * load(column + t));
        weighted[k] = spare + k * ST_TILE;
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

void KERNEL(gram)(double *sums, ptrdiff_t pitch, const double *const *columns, ptrdiff_t p,
                  const double *weight, double *spare, ptrdiff_t n)
{
    enum { PANEL = 128 }; /* columns that stay in the second-level cache */
    for (ptrdiff_t from = 0; from < p; from += PANEL)
        for (ptrdiff_t i = from; i < p; i += TILE_ROWS)
            UNROLLED for (int rows = 1; rows <= TILE_ROWS; rows++)
                if (rows == (p - i < TILE_ROWS ? p - i : TILE_ROWS))
                    gram_rows(sums, pitch, columns, i, rows, from, from + PANEL, weight, spare, n);
}
