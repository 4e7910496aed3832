/* What an equaliser's output says about a symbol, taking the rest of it as Gaussian noise. */
#include "elementary.h"

void KERNEL(slice)(const st_slicer *slicer, const double *output, const double *weight,
                   double *miss, double *choice, ptrdiff_t n, st_slicer_sums *sums)
{
    const double sharpness = 0.5 / LOG_2 / slicer->variance;
    vec rows = {0}, loglik = {0}, power = {0}, squares = {0}, eye = {0}, wrong = {0};
    for (ptrdiff_t t = 0; t < n; t += LANES) {
        vec raw = load(output + t), y = raw * (1 / slicer->gain), w = load(weight + t);
        vec best = splat(-1e300), index = {0}, nearest = splat(1e300);
        for (int s = 0; s < slicer->levels; s++) {
            vec gap = y - slicer->values[s], score = slicer->log_priors[s] - sharpness * gap * gap;
            index = choose(score > best, splat(s), index);
            best = larger(score, best);
            nearest = smaller(magnitude(gap), nearest);
        }
        vec sum = {0}, first = {0}, second = {0};
        for (int s = 0; s < slicer->levels; s++) {
            vec gap = y - slicer->values[s], off = slicer->values[s] - raw;
            vec score = slicer->log_priors[s] - sharpness * gap * gap;
            vec chance = power_of_2(smaller(score - best, splat(0)));
            sum += chance;
            first += chance * off;
            second += chance * off * off;
        }
        sum = larger(sum, splat(1));
        vec share = w / sum, away = smaller(nearest * (2 / slicer->spacing), splat(1));
        store(miss + t, first * share);
        store(choice + t, index);
        rows += w;
        loglik += w * (logarithm(sum, (bits){0}) + best * LOG_2);
        power += (second + 2 * raw * first) * share + w * raw * raw;
        squares += second * share;
        eye += w * (1 - away * away * (6 - 4 * away)); /* nearly cos(pi away) */
        wrong += w - share;
    }
    sums->rows += total(rows);
    sums->loglik += total(loglik);
    sums->power += total(power);
    sums->squares += total(squares);
    sums->eye += total(eye);
    sums->wrong += total(wrong);
}
