/* Sums of products at twice the speed, where single precision is known to be enough. */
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

/* Rows that lie a vector apart meet the same samples, one vector of lags further on. */
void KERNEL(correlate)(float *out, const float *samples, const float *factors, ptrdiff_t lags,
                       ptrdiff_t n)
{
    enum { SUMS = 8, ROWS = 4 };
    for (ptrdiff_t lag = 0; lag < lags; lag += SUMS * LANES) {
        vec sum[SUMS] = {{0}};
        for (ptrdiff_t block = 0; block < n; block += ROWS * LANES)
            for (ptrdiff_t t = block; t < block + LANES; t++) {
                vec factor[ROWS];
                UNROLLED for (int i = 0; i < ROWS; i++)
                    factor[i] = splat(factors[t + i * LANES]);
                UNROLLED for (int k = 0; k < SUMS + ROWS - 1; k++) {
                    vec x = load(samples + t + lag + k * LANES);
#if defined(__x86_64__)
                    __asm__ volatile("" : "+v"(x)); /* one load, and not before it is needed */
#endif
                    UNROLLED for (int i = 0; i < ROWS; i++)
                        if (i <= k && k - i < SUMS)
                            sum[k - i] += factor[i] * x;
                }
            }
        UNROLLED for (int k = 0; k < SUMS; k++)
            store(out + lag + k * LANES, sum[k]);
    }
}
