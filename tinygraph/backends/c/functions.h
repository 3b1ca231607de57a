/* exp, log and their kin without branches or calls, so that loops over them become vector code.
   Read once for each `real`, with FRACTION bits and BIAS; TERMS is how far the series go.
   Each is good to 4 units in the last place. */
#if defined __FMA__ || defined __aarch64__
INLINE real NAME(times_plus)(real a, real b, real c) { return FUSED(a, b, c); }
#else
INLINE real NAME(times_plus)(real a, real b, real c) { return a * b + c; }
#endif
INLINE bits NAME(to_bits)(real x) { return (union { real x; bits b; }){.x = x}.b; }
INLINE real NAME(from_bits)(bits b) { return (union { real x; bits b; }){.b = b}.x; }
INLINE real NAME(power_of_two)(bits n) { return NAME(from_bits)((n + BIAS) << FRACTION); }

/* Split x = n log 2 + r with a small r. Returns exp(r) - 1, and 2^n as two factors that each stay in range. */
INLINE real NAME(split)(real x, real *first, real *second) {
    const real limit = (real)((BIAS + FRACTION + 2) * 0.6931471805599453);
    x = x > limit ? limit : x < -limit ? -limit : x;
    const real rounder = (real)(3ULL << (FRACTION - 1)); /* adding it rounds to an integer, held in the low bits */
    const real shifted = NAME(times_plus)(x, 1.4426950408889634, rounder), n = shifted - rounder;
    const real r = NAME(times_plus)(n, -1.4286068203094173e-06, NAME(times_plus)(n, -0.693145751953125, x));
    const bits whole = NAME(to_bits)(shifted) - NAME(to_bits)(rounder), half = ((whole + 4096) >> 1) - 2048;
    *first = NAME(power_of_two)(half), *second = NAME(power_of_two)(whole - half);
    real factorial = TERMS == 7 ? 720 : 479001600, sum = 1 / (factorial * TERMS);
#pragma GCC unroll 16
    for (int k = TERMS - 1; k > 1; factorial /= k--) sum = NAME(times_plus)(sum, r, 1 / factorial);
    return NAME(times_plus)(sum * r, r, r);
}

INLINE real NAME(exp)(real x) {
    real first, second;
    const real rest = NAME(split)(x, &first, &second);
    return (1 + rest) * first * second;
}

INLINE real NAME(expm1)(real x) {
    real first, second;
    const real rest = NAME(split)(x, &first, &second), scale = first * second;
    return x > 40 ? (1 + rest) * first * second : rest * scale + (scale - 1);
}

INLINE real NAME(tanh)(real x) {
    const real size = x < 0 ? -x : x, e = NAME(expm1)(2 * (size > 20 ? 20 : size));
    return x < 0 ? -(e / (e + 2)) : e / (e + 2);
}

/* With x = m 2^n and s = (m - 1) / (m + 1), log x = n log 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...). */
INLINE real NAME(log)(real x) {
    const real tiny = NAME(power_of_two)(1 - BIAS), infinity = __builtin_inf();
    const bits all = NAME(to_bits)(x < tiny ? x * NAME(power_of_two)(FRACTION) : x);
    const bits exponent = (all + NAME(to_bits)(1) - NAME(to_bits)((real)0.7071067811865476)) >> FRACTION;
    const real m = NAME(from_bits)(all - ((exponent - BIAS) << FRACTION)), s = (m - 1) / (m + 1);
    const real n = (real)((int)exponent - BIAS) - (x < tiny ? (real)FRACTION : 0);
    real sum = (real)2 / (2 * TERMS - 5);
#pragma GCC unroll 16
    for (int k = 2 * TERMS - 7; k > 1; k -= 2) sum = NAME(times_plus)(sum, s * s, (real)2 / k);
    sum *= s * s;
    const real result = n * (real)0.693145751953125 + (2 * s + (sum * s + n * (real)1.4286068203094173e-06));
    return x > 0 ? (x < infinity ? result : x) : x == 0 ? -infinity : (real)__builtin_nan("");
}

/* The second term puts back what rounding 1 + x took away. */
INLINE real NAME(log1p)(real x) {
    const real sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return NAME(log)(sum) + (lost == lost ? lost : 0);
}
