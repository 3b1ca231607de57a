/* The two things that a library still needs when it is linked to Windows' own C library alone: see compilers.py. */

/* Windows calls this when it loads the library. */
int DllMainCRTStartup(void *library, unsigned long reason, void *reserved) { return 1; }

/* The compiler turns exp2 of a whole number into this, which Windows has only for doubles. */
__attribute__((optnone)) float ldexpf(float x, int exponent) { return __builtin_ldexp(x, exponent); }
