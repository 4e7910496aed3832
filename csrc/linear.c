/* X w, X' v and X' diag(weight) X on a tile whose columns are given by pointers. */
#include "gram.h"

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
        dots((double *[]){sums + j}, &v, 1, columns + j, 8, n, NULL);
    UNROLLED for (int rest = 1; rest < 8; rest++)
        if (p - j == rest)
            dots((double *[]){sums + j}, &v, 1, columns + j, rest, n, NULL);
}

void KERNEL(gram)(double *sums, ptrdiff_t pitch, const double *const *columns, ptrdiff_t p,
                  const double *weight, double *spare, ptrdiff_t n, st_ahead *ahead)
{
    add_gram(sums, pitch, columns, p, weight, spare, n, ahead);
}
