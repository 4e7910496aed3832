/* From the user's arrays to centred, finite columns. */
#include <math.h>

#include "elementary.h"

#define TYPES(X)                                                                   \
    X(ST_F64, double) X(ST_F32, float) X(ST_I8, int8_t) X(ST_U8, uint8_t)          \
    X(ST_I16, int16_t) X(ST_U16, uint16_t) X(ST_I32, int32_t) X(ST_I64, int64_t)

INLINE ptrdiff_t size_of(st_type type)
{
#define CASE(tag, T) type == tag ? (ptrdiff_t)sizeof(T) :
    return TYPES(CASE) 0;
#undef CASE
}

INLINE double one_sample(const char *from, st_type type)
{
#define CASE(tag, T) type == tag ? (double)*(const T *)from :
    return TYPES(CASE) 0;
#undef CASE
}

INLINE vec adjacent_samples(const char *from, st_type type)
{
#if LANES > 2
    /* Compilers take narrow integers apart lane by lane unless told how to widen them. */
    if (type == ST_I8 || type == ST_U8 || type == ST_I16 || type == ST_U16) {
        __m128i raw = _mm_setzero_si128();
        memcpy(&raw, from, LANES * size_of(type));
        bits wide = (bits)(type == ST_I8    ? X86(cvtepi8_epi64)(raw)
                           : type == ST_U8  ? X86(cvtepu8_epi64)(raw)
                           : type == ST_I16 ? X86(cvtepi16_epi64)(raw)
                                            : X86(cvtepu16_epi64)(raw));
        return (vec)(wide + (bits)splat(ROUNDER)) - ROUNDER;
    }
#endif
    vec x = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        x[lane] = one_sample(from + lane * size_of(type), type);
    return type == ST_F64 ? load((const double *)from) : x;
}

/* One part of adjacent complex numbers. */
INLINE vec evens(vec a, vec b)
{
#if LANES == 8
    return SHUFFLE(mask, a, b, 0, 2, 4, 6, 8, 10, 12, 14);
#elif LANES == 4
    return SHUFFLE(mask, a, b, 0, 2, 4, 6);
#else
    return SHUFFLE(mask, a, b, 0, 2);
#endif
}

/* A 64-bit integer can have more digits than a double, so its halves lose the centre in turn. */
static void load_long(double *out, const char *from, ptrdiff_t stride, ptrdiff_t n, double centre)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        int64_t x = *(const int64_t *)(from + i * stride), low = x & 0xffffffff;
        out[i] = ((double)(x - low) - centre) + (double)low;
    }
}

/* x - x has all bits clear exactly when x is finite. */
INLINE mask not_finite(vec x, st_type type)
{
    return type == ST_F64 || type == ST_F32 ? (mask)(x - x) : (mask){0};
}

INLINE int load_as(double *out, const char *from, ptrdiff_t stride, ptrdiff_t n, double centre,
                   st_type type)
{
    mask flags = {0};
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        vec x = {0};
        if (stride == size_of(type))
            x = adjacent_samples(from + i * stride, type);
        else if (type == ST_F64 && stride == 2 * sizeof(double) && i + LANES < n)
            x = evens(load((const double *)from + 2 * i), load((const double *)from + 2 * i + LANES));
        else
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                x[lane] = one_sample(from + (i + lane) * stride, type);
        if (stride <= 16) /* far apart, a tile of other columns would push it out again */
            __builtin_prefetch(from + (i + ST_TILE) * stride, 0, 0);
        x -= centre;
        flags |= not_finite(x, type);
        store(out + i, x);
    }
    int broken = any(flags);
    for (; i < n; i++)
        broken |= !isfinite(out[i] = one_sample(from + i * stride, type) - centre);
    return broken;
}

int KERNEL(load)(double *out, st_signal signal, ptrdiff_t first, ptrdiff_t n, double centre)
{
    const char *from = signal.data + first * signal.stride;
    if (signal.type == ST_I64 && fabs(centre) > 0x1p50) {
        load_long(out, from, signal.stride, n, centre);
        return 0;
    }
#define CASE(tag, T) signal.type == tag ? load_as(out, from, signal.stride, n, centre, tag) :
    return TYPES(CASE) 0;
#undef CASE
}

INLINE int transpose_as(double *out, ptrdiff_t pitch, const char *from, ptrdiff_t stride,
                        ptrdiff_t width, ptrdiff_t n, const double *centres, st_type type)
{
    mask flags = {0};
    ptrdiff_t ahead = (LANES + 6144 / stride) * stride;
    for (ptrdiff_t i = 0; i < n; i += LANES)
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            vec square[LANES];
            UNROLLED for (int k = 0; k < LANES; k++) {
                const char *row = from + (i + k) * stride + j * size_of(type);
                __builtin_prefetch(row + ahead, 0, 3);
                square[k] = adjacent_samples(row, type);
            }
            transpose(square);
            UNROLLED for (int k = 0; k < LANES; k++)
                if (j + k < width) {
                    vec x = square[k] - centres[j + k];
                    flags |= not_finite(x, type);
                    store(out + (j + k) * pitch + i, x);
                }
        }
    return any(flags);
}

int KERNEL(load_rows)(double *out, ptrdiff_t pitch, st_signal signal, ptrdiff_t sideways,
                      ptrdiff_t width, ptrdiff_t first, ptrdiff_t n, ptrdiff_t length,
                      const double *centres)
{
    /* A vector may run on into the next rows, so the array's last rows go one by one. */
    ptrdiff_t safe = length - first - LANES, whole = safe < 0 ? 0 : safe < n ? safe : n;
    whole = sideways == size_of(signal.type) ? whole - whole % LANES : 0;
    const char *from = signal.data + first * signal.stride;
#define CASE(tag, T) \
    signal.type == tag ? transpose_as(out, pitch, from, signal.stride, width, whole, centres, tag) :
    int broken = TYPES(CASE) 0;
#undef CASE
    for (ptrdiff_t j = 0; whole < n && j < width; j++, signal.data += sideways) {
        if (sideways <= 64 && j % (64 / sideways) == 0) /* the same column of the next rows */
            for (ptrdiff_t i = n + whole; i < 2 * n; i++)
                __builtin_prefetch(signal.data + (first + i) * signal.stride, 0, 2);
        broken |= KERNEL(load)(out + j * pitch + whole, signal, first + whole, n - whole, centres[j]);
    }
    return broken;
}

int KERNEL(censor)(double *samples, double limit, ptrdiff_t n)
{
    mask some = {0};
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec x = load(samples + i);
        mask wild = (magnitude(x) > limit) & (x - x == 0);
        some |= wild;
        store(samples + i, (vec)((mask)x | wild));
    }
    return any(some);
}

void KERNEL(clip)(double *out, const double *in, double factor, double limit, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec x = factor * load(in + i);
        store(out + i, only(x == x, smaller(larger(x, splat(-limit)), splat(limit))));
    }
}

int KERNEL(scrub)(double *samples, ptrdiff_t taps, double *weight, double *spare, ptrdiff_t n)
{
    mask infinite = {0};
    for (ptrdiff_t i = 0; i < n + taps - 1; i += LANES) {
        vec x = load(samples + i);
        mask lost = x - x != 0;
        infinite |= lost & (x == x);
        store(samples + i, only(~lost, x));
        store(spare + i, (vec)lost);
    }
    /* spare[i] tells of `seen` samples from i on; each round doubles that. */
    for (ptrdiff_t seen = 1, more; seen < taps; seen += more) {
        more = seen < taps - seen ? seen : taps - seen;
        for (ptrdiff_t i = 0; i < n + taps - seen - more; i += LANES)
            store(spare + i, (vec)((bits)load(spare + i) | (bits)load(spare + i + more)));
    }
    for (ptrdiff_t i = 0; i < n; i += LANES)
        store(weight + i, only(~(mask)load(spare + i), load(weight + i)));
    return any(infinite);
}

int KERNEL(only_bits)(const double *code, ptrdiff_t n, st_census *census)
{
    vec ones = {0};
    bits others = {0};
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec y = load(code + i);
        others |= (bits)(y * y - y);
        ones += y;
    }
    if (any((mask)others))
        return 0;
    census->weight += n, census->squared_weight += n, census->rows += n;
    census->zeros += total(ones) < n;
    return 1;
}

void KERNEL(screen)(double *code, double *weight, int levels, ptrdiff_t n, st_census *census)
{
    vec sum = {0}, squares = {0}, rows = {0};
    vec lowest = {0}, highest = {0}, fraction = {0}, lightest = {0};
    vec one = splat(1), nearest = one, top = splat(levels - 1);
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec y = load(code + i), w = load(weight + i);
        lowest = smaller(y, lowest);
        highest = larger(y, highest);
        nearest = smaller(magnitude(y), nearest);
        fraction = larger(magnitude((y + ROUNDER) - ROUNDER - y), fraction);
        lightest = smaller(w, lightest);
        w = only(y == y, w);
        sum += w;
        squares += w * w;
        rows += only(w > 0, one);
        store(code + i, smaller(larger(y, splat(0)), top));
        store(weight + i, w);
    }
    vec bottom = splat(levels == 2 ? -1 : 0);
    census->weight += total(sum);
    census->squared_weight += total(squares);
    census->rows += total(rows);
    census->minus_ones += any(lowest < 0);
    census->zeros += any(nearest == 0);
    census->invalid += any((lowest < bottom) | (highest > top) | (fraction > 0) | (lightest < 0));
}
