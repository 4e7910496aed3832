/* A link applied to a tile of rows. */
#include "links.h"

/* What is worked out for the whole tile first. Codes have a lower and an upper edge. */
typedef struct {
    tails noise[2];
    _Alignas(64) double edges[2][ST_TILE], gaps[2][ST_TILE];
    vec information[ST_TILE / LANES][3][3];
} prepared;

static void prepare(prepared *tile, const st_link *link, st_order order, const st_rows *rows,
                    ptrdiff_t n)
{
    if (link->kind != ST_CODES) {
        if (link->logistic)
            find_tails(&tile->noise[0], rows->index, 1, n, rows->ahead);
        else if (link->kind != ST_SQUARES)
            find_tails(&tile->noise[0], rows->index, 0, n, rows->ahead);
        return;
    }
    for (ptrdiff_t t = 0; t < n; t++) {
        const double *cell = link->table + (int)rows->code[t];
        tile->edges[0][t] = cell[0], tile->edges[1][t] = cell[1];
    }
    for (int side = 0; side < 2; side++) {
        for (ptrdiff_t t = 0; t < n; t += LANES)
            store(tile->gaps[side] + t,
                  link->own[1] * load(tile->edges[side] + t) - load(rows->index + t));
        find_tails(&tile->noise[side], tile->gaps[side], 0, n, rows->ahead);
    }
    if (order == ST_FISHER)
        code_information(tile->information, link, rows, n);
}

INLINE terms terms_at(const st_link *link, const st_rows *rows, const prepared *tile, ptrdiff_t t,
                      st_link_kind kind, int logistic, st_order order, int far)
{
    vec x = load(rows->index + t), first = splat(link->own[0]), second = splat(link->own[1]);
    if (rows->flips)
        first = second = load(rows->flips + t);
    if (kind == ST_SQUARES)
        return square_terms(x, look_up(link->table, rows->code + t));
    if (kind == ST_CODES) {
        edge low = edge_at(load(tile->edges[0] + t), tile->gaps[0], &tile->noise[0], t);
        edge high = edge_at(load(tile->edges[1] + t), tile->gaps[1], &tile->noise[1], t);
        terms out = code_terms(link, low, high, first);
        LOWER(i, j) if (order == ST_FISHER) out.bend[i][j] = tile->information[t / LANES][i][j];
        return out;
    }
    mask above = load(rows->code + t) != (double)link->one_is_below;
    tail noise = tail_at(&tile->noise[0], t, x, logistic);
    if (kind == ST_BITS)
        return bit_terms(x, noise, above, first, second, order, far);
    curve flips = kind == ST_BELL_FLIPS ? bell_curve(magnitude(x), link->own[0], link->own[1])
                                        : table_curve(magnitude(x), link->table);
    return curve_terms(x, noise, above, flips, order);
}

INLINE void add_rows(st_link link, st_rows rows, const prepared *tile, ptrdiff_t n,
                     st_link_sums *sums, st_link_kind kind, int logistic, st_order order,
                     int variables, int far)
{
    /* Unweighted chances are multiplied up, so that a tile takes one logarithm. */
    vec value = {0}, product = splat(1), score[3] = {{0}}, information[3][3] = {{{0}}};
    bits twos = {0};
    const char *piece = take_piece(rows.ahead);
    for (ptrdiff_t t = 0; t < n; t += LANES) {
        terms row = terms_at(&link, &rows, tile, t, kind, logistic, order, far);
        vec weight = load(rows.weight + t);
        fetch(piece, t);
        if (order == ST_VALUE && rows.chance)
            store(rows.chance + t, far ? row.chance * exponential(row.exponent) : row.chance);
        if (rows.weighted)
            row.exponent += logarithm(row.chance, (bits){0});
        else
            product *= mantissa(choose(weight > 0, row.chance, splat(1)), &twos);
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

static void apply(const prepared *tile, const st_link *link, st_order order, const st_rows *rows,
                  ptrdiff_t n, st_link_sums *sums)
{
#define CASE(its_kind, its_logistic, its_own)                                                  \
    if (link->kind == its_kind && link->logistic == its_logistic && link->with_own == its_own) \
        UNROLLED for (st_order each = ST_VALUE; each <= ST_FISHER; each++)                     \
            UNROLLED for (int far = its_kind != ST_BITS; far < 2; far++)                       \
                if (order == each && (its_kind != ST_BITS || far == tile->noise[0].far))       \
                    add_rows(*link, *rows, tile, n, sums, its_kind, its_logistic, each,        \
                             1 + 2 * its_own, far);
    CASE(ST_BITS, 0, 0) CASE(ST_BITS, 0, 1) CASE(ST_BITS, 1, 0) CASE(ST_BITS, 1, 1)
    CASE(ST_BELL_FLIPS, 0, 0) CASE(ST_BELL_FLIPS, 1, 0)
    CASE(ST_TABLE_FLIPS, 0, 0) CASE(ST_TABLE_FLIPS, 1, 0)
    CASE(ST_CODES, 0, 0) CASE(ST_CODES, 0, 1)
    CASE(ST_SQUARES, 0, 0)
}

void KERNEL(link)(const st_link *link, st_order order, const st_rows *rows, ptrdiff_t n,
                  st_link_sums *sums)
{
    prepared tile;
    prepare(&tile, link, order, rows, n);
    apply(&tile, link, order, rows, n, sums);
}

void KERNEL(link_values)(st_link link, const st_rows *rows, ptrdiff_t n, const double *owns,
                         ptrdiff_t apart, ptrdiff_t count, double *values, ptrdiff_t pitch)
{
    prepared tile;
    for (ptrdiff_t k = 0; k < count; k++, owns += apart) {
        st_link_sums sums = {0};
        int is_new = !k || (link.kind == ST_CODES && owns[1] != link.own[1]);
        link.own[0] = owns[0], link.own[1] = owns[1];
        if (is_new)
            prepare(&tile, &link, ST_VALUE, rows, n);
        apply(&tile, &link, ST_VALUE, rows, n, &sums);
        values[k * pitch] += sums.value;
    }
}
