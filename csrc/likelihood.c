/* A link applied to a tile of rows. */
#include "links.h"

INLINE terms terms_at(const st_link *link, const st_rows *rows, ptrdiff_t t, st_link_kind kind,
                      int logistic, st_order order)
{
    vec x = load(rows->index + t), first = splat(link->own[0]), second = splat(link->own[1]);
    mask above = load(rows->code + t) != (double)link->one_is_below;
    if (rows->flips)
        first = second = load(rows->flips + t);
    switch (kind) {
    case ST_BITS:
        return bit_terms(x, above, first, second, logistic, order);
    case ST_BELL_FLIPS:
        return curve_terms(x, above, bell_curve(magnitude(x), link->own[0], link->own[1]), logistic,
                           order);
    case ST_TABLE_FLIPS:
        return curve_terms(x, above, table_curve(magnitude(x), link->table), logistic, order);
    case ST_CODES:
        return code_terms(link, x, rows->code + t, first, order);
    default:
        return square_terms(x, look_up(link->table, rows->code + t));
    }
}

INLINE void add_rows(st_link link, st_rows rows, ptrdiff_t n, st_link_sums *sums,
                     st_link_kind kind, int logistic, st_order order, int variables)
{
    /* Unweighted chances are multiplied up, so that a tile takes one logarithm. */
    vec value = {0}, product = splat(1), score[3] = {{0}}, information[3][3] = {{{0}}};
    bits twos = {0};
    for (ptrdiff_t t = 0; t < n; t += LANES) {
        terms row = terms_at(&link, &rows, t, kind, logistic, order);
        vec weight = load(rows.weight + t);
        if (rows.weighted)
            row.exponent += logarithm(row.chance, (bits){0});
        else
            product = mantissa(product * choose(weight > 0, row.chance, splat(1)), &twos);
        value += weight * row.exponent;
        if (order == ST_VALUE)
            continue;
        store(rows.slope + t, weight * row.slope[0]);
        UNROLLED for (int i = 0; i < variables; i++) {
            score[i] += weight * row.slope[i];
            if (order == ST_SCORE)
                continue;
            store(rows.bend[i] + t, weight * row.bend[i][0]);
            UNROLLED for (int j = 0; j <= i; j++)
                information[i][j] += weight * row.bend[i][j];
        }
    }
    sums->value += total(value + logarithm(product, twos));
    LOWER(i, j) if (i < variables && order >= ST_HESSIAN)
        sums->information[i][j] += total(information[i][j]);
    UNROLLED for (int i = 0; i < variables; i++)
        sums->score[i] += total(score[i]);
}

INLINE void add_order(const st_link *link, st_order order, const st_rows *rows, ptrdiff_t n,
                      st_link_sums *sums, st_link_kind kind, int logistic, int variables)
{
    UNROLLED for (st_order each = ST_VALUE; each <= ST_FISHER; each++)
        if (order == each)
            add_rows(*link, *rows, n, sums, kind, logistic, each, variables);
}

void KERNEL(link)(const st_link *link, st_order order, const st_rows *rows, ptrdiff_t n,
                  st_link_sums *sums)
{
#define CASE(its_kind, its_logistic, its_own)                                                 \
    if (link->kind == its_kind && link->logistic == its_logistic && link->with_own == its_own) \
        add_order(link, order, rows, n, sums, its_kind, its_logistic, its_own ? 3 : 1);
    CASE(ST_BITS, 0, 0) CASE(ST_BITS, 0, 1) CASE(ST_BITS, 1, 0) CASE(ST_BITS, 1, 1)
    CASE(ST_BELL_FLIPS, 0, 0) CASE(ST_BELL_FLIPS, 1, 0)
    CASE(ST_TABLE_FLIPS, 0, 0) CASE(ST_TABLE_FLIPS, 1, 0)
    CASE(ST_CODES, 0, 0) CASE(ST_CODES, 0, 1)
    CASE(ST_SQUARES, 0, 0)
}
