/* The Gram matrix at twice the speed, for a problem that is known to be well conditioned. */
#define ST_SINGLE
#include "gram.h"

void KERNEL(narrow)(float *out, ptrdiff_t pitch, const double *const *columns, ptrdiff_t p,
                    ptrdiff_t n)
{
    for (ptrdiff_t j = 0; j < p; j++) {
        const double *restrict from = columns[j];
        float *restrict to = out + j * pitch;
        for (ptrdiff_t t = 0; t < n; t++)
            to[t] = (float)from[t];
    }
}

void KERNEL(single_gram)(double *sums, ptrdiff_t pitch, const float *const *columns, ptrdiff_t p,
                         float *weight, float *spare, ptrdiff_t n, st_ahead *ahead)
{
    for (; n % LANES; n++)
        weight[n] = 0;
    for (ptrdiff_t t = 0; t < n; t += LANES) /* denormal products would be slow */
        store(weight + t, only(magnitude(load(weight + t)) > 1e-18f, load(weight + t)));
    add_gram(sums, pitch, columns, p, weight, spare, n, ahead);
}
