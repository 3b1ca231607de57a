/* The start of every file of generated kernels. */
#include "kernel.h"
#define bool _Bool

/* Left alone, GCC uses only half of each register on Intel's cores. */
#if defined __AVX512F__ && !defined __clang__
#pragma GCC target("prefer-vector-width=512")
#endif

#define real float
#define bits unsigned
#define NAME(name) name##_float
#define FUSED __builtin_fmaf
#define FRACTION 23
#define BIAS 127
#define TERMS 7
#include "functions.h"
#undef real
#undef bits
#undef NAME
#undef FUSED
#undef FRACTION
#undef BIAS
#undef TERMS

#define real double
#define bits unsigned long long
#define NAME(name) name##_double
#define FUSED __builtin_fma
#define FRACTION 52
#define BIAS 1023
#define TERMS 13
#include "functions.h"
