/* A recursive filter, x[t] = A x[t - 1] + b u[t], a vector of time steps at once. */
#include "vector.h"

INLINE void respond(double *out, const double *table, ptrdiff_t width, double *state,
                    const double *u, ptrdiff_t order, ptrdiff_t n)
{
    const double *last = state;
    for (ptrdiff_t t = 0, apart = 1; t < n; last = out + t + LANES - 1, apart = ST_TILE, t += LANES) {
        vec inputs[LANES];
        UNROLLED for (int k = 0; k < LANES; k++)
            inputs[k] = splat(u[t + k]);
        for (ptrdiff_t i = 0; i < order; i++) {
            const double *row = table + i * width * ST_PAD;
            vec sums[2] = {{0}, {0}};
            UNROLLED for (int k = 0; k < LANES; k++)
                sums[k % 2] += inputs[k] * load(row + k * ST_PAD);
            vec sum = sums[0] + sums[1];
            for (ptrdiff_t j = 0; j < order; j++)
                sum += last[j * apart] * load(row + (ST_PAD + j) * ST_PAD);
            store(out + i * ST_TILE + t, sum);
        }
    }
    for (ptrdiff_t i = 0; i < order; i++) { /* a decay must not linger among the slow denormals */
        double x = out[i * ST_TILE + n - 1];
        state[i] = -1e-140 < x && x < 1e-140 ? 0 : x;
    }
}

void KERNEL(respond)(double *restrict out, const double *restrict table, ptrdiff_t width,
                     double *state, const double *restrict u, ptrdiff_t order, ptrdiff_t n)
{
    UNROLLED for (int low = 1; low <= 4; low++)
        if (order == low)
            respond(out, table, width, state, u, low, n);
    if (order > 4)
        respond(out, table, width, state, u, order, n);
}
