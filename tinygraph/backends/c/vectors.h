/* Vector registers, for the products. Whoever includes this has defined `real` as float or double. */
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
typedef real quarter __attribute__((vector_size(16), aligned(1), may_alias));

/* The loop is unrolled, so that arrays which it indexes can live in registers. */
#define EACH(i, count) _Pragma("GCC unroll 6") for (number i = 0; i < count; i++)

/* <immintrin.h> alone takes longer to read than the rest to build, so the masked moves are spelled out. */
#if defined __AVX512F__
typedef float floats __attribute__((vector_size(64)));
#define FIRST(n) ((unsigned short)((1u << (n) * sizeof(real) / 4) - 1))
#elif defined __AVX2__
typedef float floats __attribute__((vector_size(32)));
typedef int integers __attribute__((vector_size(32)));
#define FIRST(n) ((integers){0, 1, 2, 3, 4, 5, 6, 7} < (int)((n) * sizeof(real) / 4))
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

INLINE void store(real *to, vector x, number n) {
    if (n == LANES) *(vector *)to = x;
#ifdef __AVX512F__
    else __builtin_ia32_storeups512_mask((float *)to, (floats)x, FIRST(n));
#else
    else for (number i = 0; i < n; i++) to[i] = x[i]; /* AVX2's masked store is slow on AMD's cores */
#endif
}

/* The sum of the lanes. */
INLINE real total(vector x) {
    const union { vector whole; quarter parts[BYTES / 16]; } split = {x};
    quarter sum = split.parts[0];
    EACH(i, BYTES / 16 - 1) sum += split.parts[i + 1];
    return sizeof(real) == 4 ? (sum[0] + sum[8 / sizeof(real)]) + (sum[1] + sum[12 / sizeof(real)]) : sum[0] + sum[1];
}
