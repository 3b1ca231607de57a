/* Vector registers, for the products. `real` has been defined as float or double. */
#include "kernel.h"

/* The bytes in a register, and how many registers wide a tile of sums may be. */
#if defined __AVX512F__
enum { BYTES = 64, WIDE = 4 };
#elif defined __AVX__
enum { BYTES = 32, WIDE = 2 };
#elif defined __aarch64__
enum { BYTES = 16, WIDE = 4 };
#else
enum { BYTES = 16, WIDE = 2 };
#endif
enum { LANES = BYTES / sizeof(real) };

typedef real vector __attribute__((vector_size(BYTES), aligned(1), may_alias));
typedef real quarter __attribute__((vector_size(16), aligned(1), may_alias)); /* of the widest */

/* The loop is unrolled, so that arrays which it indexes can live in registers. */
#define EACH(i, count) _Pragma("GCC unroll 12") for (number i = 0; i < count; i++)

/* <immintrin.h> takes longer to read than the rest to build, so the masked moves are spelled out.
   They move floats, two for a double. FIRST(n) is the mask for the first `n` elements. */
#define FLOATS_IN(n) ((n) * sizeof(real) / sizeof(float))
#if defined __AVX512F__
typedef float floats __attribute__((vector_size(64)));
#define FIRST(n) ((unsigned short)((1u << FLOATS_IN(n)) - 1))
#elif defined __AVX2__
typedef float floats __attribute__((vector_size(32)));
typedef int integers __attribute__((vector_size(32)));
#define FIRST(n) ((integers){0, 1, 2, 3, 4, 5, 6, 7} < (int)FLOATS_IN(n))
#endif

/* The first `n` elements, and then zeros. */
INLINE vector load(const real *from, number n) {
    if (n == LANES) return *(const vector *)from;
#if defined __AVX512F__
    return (vector)__builtin_ia32_loadups512_mask((const float *)from, (floats){0}, FIRST(n));
#elif defined __AVX2__
    return (vector)__builtin_ia32_maskloadps256((const floats *)from, FIRST(n));
#else
    vector x = {0};
    for (number i = 0; i < n; i++) x[i] = from[i];
    return x;
#endif
}

/* Only the first `n` elements. */
INLINE void store(real *to, vector x, number n) {
    if (n == LANES) {
        *(vector *)to = x;
        return;
    }
#ifdef __AVX512F__
    __builtin_ia32_storeups512_mask((float *)to, (floats)x, FIRST(n));
#else
    /* AVX2's masked store is slow on AMD's cores. So we store half a vector, a quarter, and so on. */
    const real *from = (const real *)&x;
#pragma GCC unroll 3
    for (number piece = LANES / 2; piece > 0; piece /= 2) {
        if (!(n & piece)) continue;
        __builtin_memcpy(to, from, piece * sizeof(real));
        to += piece;
        from += piece;
    }
#endif
}

/* A set of up to 64 things, with a bit for each. `set &= set - 1` takes out the lowest. */
typedef unsigned long long word;
enum { WORD_BITS = 64 };
INLINE number lowest_bit(word set) { return __builtin_ctzll(set); }

/* A bit for each lane that is not 0. A NaN gets one too. */
INLINE unsigned nonzero_lanes(vector x) {
#if defined __AVX512F__
    enum { NOT_EQUAL = 4, USUAL_ROUNDING = 4 };
#if IS_SINGLE
    return __builtin_ia32_cmpps512_mask(x, (vector){0}, NOT_EQUAL, -1, USUAL_ROUNDING);
#else
    return __builtin_ia32_cmppd512_mask(x, (vector){0}, NOT_EQUAL, -1, USUAL_ROUNDING);
#endif
#elif defined __AVX__ && IS_SINGLE
    return __builtin_ia32_movmskps256((vector)(x != 0));
#elif defined __AVX__
    return __builtin_ia32_movmskpd256((vector)(x != 0));
#else
    unsigned bits = 0;
    EACH(lane, LANES) bits |= (unsigned)(x[lane] != 0) << lane;
    return bits;
#endif
}

/* The sum of the lanes. */
INLINE real total(vector x) {
    const union { vector whole; quarter parts[BYTES / 16]; } split = {x};
    quarter sum = split.parts[0];
    EACH(i, BYTES / 16 - 1) sum += split.parts[i + 1];
#if IS_SINGLE
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
#else
    return sum[0] + sum[1];
#endif
}
