/* What an equaliser's output says about a symbol, taking the rest of it as Gaussian noise. */
#include "elementary.h"

INLINE vec squared_gap(const st_slicer *slicer, int dimensions, const vec *y, int s)
{
    vec square = {0};
    UNROLLED for (int d = 0; d < dimensions; d++) {
        vec gap = y[d] - slicer->values[d * slicer->levels + s];
        square += gap * gap;
    }
    return square;
}

INLINE void slice(const st_slicer *slicer, int dimensions, const double *output,
                  const double *weight, double *miss, double *choice, double *heights, ptrdiff_t n,
                  st_slicer_sums *sums)
{
    const double sharpness = 0.5 / LOG_2 / slicer->variance;
    const double per_eye = 4 / (dimensions * slicer->spacing * slicer->spacing);
    vec rows = {0}, loglik = {0}, power = {0}, squares = {0}, eye = {0}, wrong = {0};
    for (ptrdiff_t t = 0; t < n; t += LANES) {
        vec raw[2], y[2], first[2], w = load(weight + t);
        UNROLLED for (int d = 0; d < dimensions; d++) {
            raw[d] = load(output + d * ST_TILE + t);
            y[d] = raw[d] * (1 / slicer->gain);
            first[d] = splat(0);
        }
        vec best = splat(-1e300), index = {0}, nearest = splat(1e300);
        for (int s = 0; s < slicer->levels; s++) {
            vec square = squared_gap(slicer, dimensions, y, s);
            vec score = slicer->log_priors[s] - sharpness * square;
            index = choose(score > best, splat(s), index);
            best = larger(score, best);
            nearest = smaller(square, nearest);
        }
        vec sum = {0}, second = {0};
        for (int s = 0; s < slicer->levels; s++) {
            vec score = slicer->log_priors[s] - sharpness * squared_gap(slicer, dimensions, y, s);
            vec chance = power_of_2(smaller(score - best, splat(0)));
            sum += chance;
            UNROLLED for (int d = 0; d < dimensions; d++) {
                vec off = slicer->values[d * slicer->levels + s] - raw[d];
                first[d] += chance * off;
                second += chance * off * off;
            }
        }
        sum = larger(sum, splat(1));
        vec share = w / sum, away = smaller(nearest * per_eye, splat(1));
        vec height = logarithm(sum, (bits){0}) + best * LOG_2;
        UNROLLED for (int d = 0; d < dimensions; d++) {
            store(miss + d * ST_TILE + t, first[d] * share);
            power += raw[d] * (2 * first[d] * share + w * raw[d]);
        }
        store(choice + t, index);
        if (heights)
            store(heights + t, height);
        rows += w;
        loglik += w * height;
        power += second * share;
        squares += second * share;
        eye += w * (1 - away * (4.91 - away * (3.82 - 0.91 * away))); /* cos(pi sqrt(away)) */
        wrong += w - share;
    }
    sums->rows += total(rows);
    sums->eye += total(eye);
    sums->loglik += total(loglik) / dimensions;
    sums->power += total(power) / dimensions;
    sums->squares += total(squares) / dimensions;
    sums->wrong += total(wrong) / dimensions;
}

void KERNEL(slice)(const st_slicer *slicer, const double *output, const double *weight,
                   double *miss, double *choice, double *heights, ptrdiff_t n, st_slicer_sums *sums)
{
    if (slicer->dimensions == 1)
        slice(slicer, 1, output, weight, miss, choice, heights, n, sums);
    else
        slice(slicer, 2, output, weight, miss, choice, heights, n, sums);
}
