/* Vectors of doubles at the register's own width. The build defines ST_ISA. */
#pragma once

#include <string.h>

#include "scantid.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 8
#define X86(name) _mm512_##name
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#elif defined(__AVX2__)
#define LANES 4
#define X86(name) _mm256_##name
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
#else
#define LANES 2
#if defined(__x86_64__)
#define X86(name) _mm_##name
#endif
#define ZIP_LOW 0, 2
#define ZIP_HIGH 1, 3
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

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
typedef int64_t mask __attribute__((vector_size(8 * LANES)));

#if defined(__clang__)
#define SHUFFLE(index_type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(index_type, a, b, ...) __builtin_shuffle(a, b, (index_type){__VA_ARGS__})
#endif

INLINE vec splat(double x) { return x - (vec){0}; }

INLINE vec load(const double *from)
{
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(double *to, vec x)
{
    typedef vec unaligned __attribute__((aligned(8)));
    *(unaligned *)to = x;
}

INLINE vec choose(mask where, vec yes, vec no)
{
    return (vec)((where & (mask)yes) | (~where & (mask)no));
}

INLINE vec only(mask where, vec x) { return (vec)(where & (mask)x); }
INLINE vec magnitude(vec x) { return (vec)((bits)x << 1 >> 1); }

/* x, negated where `sign` is negative. */
INLINE vec signed_by(vec x, vec sign) { return (vec)((bits)x ^ ((bits)sign & (1ull << 63))); }

/* These two return b if either is NaN. */
INLINE vec larger(vec a, vec b)
{
#ifdef X86
    return X86(max_pd)(a, b);
#else
    return choose(a > b, a, b);
#endif
}

INLINE vec smaller(vec a, vec b)
{
#ifdef X86
    return X86(min_pd)(a, b);
#else
    return choose(a < b, a, b);
#endif
}

INLINE int any(mask flags)
{
#if LANES == 8
    return _mm512_test_epi64_mask((__m512i)flags, (__m512i)flags) != 0;
#else
    int64_t some = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        some |= flags[lane];
    return some != 0;
#endif
}

INLINE vec zip_low(vec a, vec b) { return SHUFFLE(mask, a, b, ZIP_LOW); }
INLINE vec zip_high(vec a, vec b) { return SHUFFLE(mask, a, b, ZIP_HIGH); }

INLINE double total(vec x)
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
