/* Vectors at the register's own width: of doubles or, after `#define ST_SINGLE`, of floats.
 * The build defines ST_ISA. */
#pragma once

#include <string.h>

#include "scantid.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define BYTES 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define BYTES 32
#define X86(name) _mm256_##name
#else
#define BYTES 16
#if defined(__x86_64__)
#define X86(name) _mm_##name
#endif
#endif

#ifdef ST_SINGLE
typedef float real;
typedef int32_t word;
typedef uint32_t unsigned_word;
#define LANES (BYTES / 4)
#define X86_REAL(name) X86(name##_ps)
#else
typedef double real;
typedef int64_t word;
typedef uint64_t unsigned_word;
#define LANES (BYTES / 8)
#define X86_REAL(name) X86(name##_pd)
#endif

/* The indices that interleave two vectors, from lane k on. */
#define ZIP2(k) k, k + LANES
#define ZIP4(k) ZIP2(k), ZIP2(k + 1)
#define ZIP8(k) ZIP4(k), ZIP4(k + 2)
#define ZIP16(k) ZIP8(k), ZIP8(k + 4)
#if LANES == 16
#define ZIP ZIP16
#elif LANES == 8
#define ZIP ZIP8
#elif LANES == 4
#define ZIP ZIP4
#else
#define ZIP ZIP2
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#define JOIN_(name, isa) st_##name##_##isa
#define JOIN(name, isa) JOIN_(name, isa)
#define KERNEL(name) JOIN(name, ST_ISA)
#define DECLARE(result, name, arguments) result KERNEL(name) arguments;
ST_KERNELS(DECLARE)

/* Constant arguments of an INLINE function specialise it, as a template's would. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")

typedef real vec __attribute__((vector_size(BYTES)));
typedef unsigned_word bits __attribute__((vector_size(BYTES)));
typedef word mask __attribute__((vector_size(BYTES)));

#if defined(__clang__)
#define SHUFFLE(index_type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(index_type, a, b, ...) __builtin_shuffle(a, b, (index_type){__VA_ARGS__})
#endif

INLINE vec splat(real x) { return x - (vec){0}; }

INLINE vec load(const real *from)
{
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(real *to, vec x)
{
    typedef vec unaligned __attribute__((aligned(sizeof(real))));
    *(unaligned *)to = x;
}

/* The next piece to fetch, if any is left. */
INLINE const char *take_piece(st_ahead *ahead)
{
    return ahead && ahead->taken < ahead->count ? ahead->pieces[ahead->taken++] : NULL;
}

/* The part of a piece that goes with entry t of a column. */
INLINE void fetch(const char *piece, ptrdiff_t t)
{
    if (piece)
        __builtin_prefetch(piece + t * sizeof(real), 0, 2);
}

/* From an OR, GCC would make a chain of three XORs. */
INLINE vec choose(mask where, vec yes, vec no)
{
    return (vec)((where & (mask)yes) + (~where & (mask)no));
}

INLINE vec only(mask where, vec x) { return (vec)(where & (mask)x); }
INLINE vec magnitude(vec x) { return (vec)((bits)x << 1 >> 1); }

/* x, negated where `sign` is negative. */
INLINE vec signed_by(vec x, vec sign) { return (vec)((bits)x ^ ((bits)sign & (bits)splat(-0.0))); }

/* These two return b if either is NaN. */
INLINE vec larger(vec a, vec b)
{
#ifdef X86
    return X86_REAL(max)(a, b);
#else
    return choose(a > b, a, b);
#endif
}

INLINE vec smaller(vec a, vec b)
{
#ifdef X86
    return X86_REAL(min)(a, b);
#else
    return choose(a < b, a, b);
#endif
}

INLINE int any(mask flags)
{
#if BYTES == 64
    return _mm512_test_epi64_mask((__m512i)flags, (__m512i)flags) != 0;
#else
    word some = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        some |= flags[lane];
    return some != 0;
#endif
}

INLINE vec horner(const real *c, int terms, vec y)
{
    vec sum = splat(c[terms - 1]);
    UNROLLED for (int k = terms - 2; k >= 0; k--)
        sum = sum * y + c[k];
    return sum;
}

#define POLYNOMIAL(c, y) horner(c, sizeof c / sizeof *c, y)

INLINE vec zip_low(vec a, vec b) { return SHUFFLE(mask, a, b, ZIP(0)); }
INLINE vec zip_high(vec a, vec b) { return SHUFFLE(mask, a, b, ZIP(LANES / 2)); }

INLINE real total(vec x)
{
    UNROLLED for (int width = LANES; width > 1; width /= 2)
        x = zip_low(x, x) + zip_high(x, x);
    return x[0];
}

/* Lane i is the total of x[i]; x is overwritten. */
INLINE vec totals(vec x[LANES])
{
    UNROLLED for (int half = LANES / 2; half > 0; half /= 2)
        UNROLLED for (int i = 0; i < half; i++)
            x[i] = zip_low(x[i], x[i + half]) + zip_high(x[i], x[i + half]);
    return x[0];
}

INLINE void transpose(vec x[LANES])
{
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        vec zipped[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = zip_low(x[i], x[i + LANES / 2]);
            zipped[2 * i + 1] = zip_high(x[i], x[i + LANES / 2]);
        }
        UNROLLED for (int i = 0; i < LANES; i++)
            x[i] = zipped[i];
    }
}
