/* The part of the native path that is built once: the threads, and the products. */
#include "common.h"
#include "threads.h"

/* The size of a vector register, and how many of them wide a tile of 4 rows may be. */
#if defined __AVX512F__
#include <immintrin.h>
enum { BYTES = 64, WIDE = 4 };
#elif defined __AVX__
enum { BYTES = 32, WIDE = 2 };
#else
enum { BYTES = 16, WIDE = 2 };
#endif
#ifndef HEIGHT
#define HEIGHT 4
#endif
#define EACH(i, count) _Pragma("GCC unroll 4") for (number i = 0; i < count; i++)

#define real float
#define NAME(name) name##_float
#include "sweep.h"
#undef real
#undef NAME
#define real double
#define NAME(name) name##_double
#include "sweep.h"

const struct runtime runtime = {sweep_float, sweep_double, run_parts};
