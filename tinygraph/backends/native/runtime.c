/* The part of the native path that is built once: the threads, and the products. */
#include "common.h"
#include "threads.h"

/* The size of a vector register, and how many of them wide a tile may be. */
#if defined __AVX512F__
#include <immintrin.h>
enum { BYTES = 64, WIDE = 4 };
#elif defined __AVX__
#include <immintrin.h>
enum { BYTES = 32, WIDE = 2 };
#define FIRST(n) _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) /* as a mask */
#else
enum { BYTES = 16, WIDE = 2 };
#endif
enum { STRIPE = 128 }; /* rows; a pass that runs backwards reverses the stripes, not the rows in one */
#define MAY_SKIP(sweep) (sweep->rows * sweep->columns >= 4096) /* in a smaller matrix that would gain nothing */
#define U(term, row) ((real *)term->u)[row * term->u_step]
#define EACH(i, count) _Pragma("GCC unroll 5") for (number i = 0; i < count; i++)

#define real float
#define NAME(name) name##_float
#include "sweep.h"
#undef real
#undef NAME
#define real double
#define NAME(name) name##_double
#include "sweep.h"

const struct runtime runtime = {sweep_float, sweep_double, run_parts};
