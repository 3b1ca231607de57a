/* The start of every generated step. */
#include "common.h"
#define bool _Bool

const struct runtime *runtime; /* set when the step is loaded */

#define ENTRY(name) int name(void *arrays) { \
    const unsigned mode = flush_to_zero(); \
    const int failed = name##_body(arrays); \
    restore_mode(mode); \
    return failed; \
}

#define real float
#define bits unsigned
#define NAME(name) name##_float
#define FRACTION 23
#define BIAS 127
#define TERMS 7
#include "functions.h"
#undef real
#undef bits
#undef NAME
#undef FRACTION
#undef BIAS
#undef TERMS

#define real double
#define bits unsigned long long
#define NAME(name) name##_double
#define FRACTION 52
#define BIAS 1023
#define TERMS 13
#include "functions.h"
