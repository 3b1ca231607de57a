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

INLINE real NAME(with_sign_of)(real size, real x) {
    return NAME(from_bits)(NAME(to_bits)(size) | (NAME(to_bits)(x) & NAME(to_bits)(-0.0)));
}
INLINE real NAME(size_of)(real x) { return NAME(from_bits)(NAME(to_bits)(x) & ~NAME(to_bits)(-0.0)); }

/* Write x = n log 2 + r with a small r. Returns exp(r) - 1, and puts n in `whole`. */
INLINE real NAME(reduce)(real x, bits *whole) {
    /* Adding `rounder` rounds to an integer, which is then held in the low bits. */
    const real rounder = (real)(3ULL << (FRACTION - 1));
    const real shifted = NAME(times_plus)(x, 1.4426950408889634, rounder); /* x / log 2 */
    const real n = shifted - rounder;

    /* log 2 is taken away in two parts. The first has so few bits that its product is exact. */
    const real rough = NAME(times_plus)(n, -0.693145751953125, x);
    const real r = NAME(times_plus)(n, -1.4286068203094173e-06, rough);

    *whole = NAME(to_bits)(shifted) - NAME(to_bits)(rounder);

    /* r + r^2 / 2! + r^3 / 3! + ..., from its last term. */
    real factorial = TERMS == 7 ? 720 : 479001600; /* of TERMS - 1 */
    real sum = 1 / (factorial * TERMS);
#pragma GCC unroll 16
    for (int k = TERMS - 1; k > 1; k--) {
        sum = NAME(times_plus)(sum, r, 1 / factorial);
        factorial /= k;
    }
    return NAME(times_plus)(sum * r, r, r);
}

/* The same for any x, with 2^n as two factors that each stay in range. */
INLINE real NAME(split)(real x, real *first, real *second) {
    const real limit = (real)((BIAS + FRACTION + 2) * 0.6931471805599453);
    const real bounded = NAME(size_of)(x) > limit ? NAME(with_sign_of)(limit, x) : x;
    bits whole;
    const real rest = NAME(reduce)(bounded, &whole);
    const bits half = ((whole + 4096) >> 1) - 2048; /* made positive for the shift */
    *first = NAME(power_of_two)(half);
    *second = NAME(power_of_two)(whole - half);
    return rest;
}

INLINE real NAME(exp)(real x) {
    real first, second;
    const real rest = NAME(split)(x, &first, &second);
    return (1 + rest) * first * second;
}

INLINE real NAME(expm1)(real x) {
    real first, second;
    const real rest = NAME(split)(x, &first, &second);
    const real scale = first * second;
    return x > 40 ? (1 + rest) * first * second : rest * scale + (scale - 1);
}

INLINE real NAME(tanh)(real x) {
    /* Sizes compare as their bits do. A NaN is put back at the end. */
    const bits size = NAME(to_bits)(NAME(size_of)(x));
    const bits bounded = SMALLER(size, NAME(to_bits)(20));
    bits whole;
    const real rest = NAME(reduce)(2 * NAME(from_bits)(bounded), &whole);
    const real scale = NAME(power_of_two)(whole);
    const real e = NAME(times_plus)(rest, scale, scale - 1); /* exp(2 |x|) - 1 */
    const real result = NAME(with_sign_of)(e / (e + 2), x);
    const bits if_nan = -(bits)(x != x);
    return NAME(from_bits)(NAME(to_bits)(result) | if_nan);
}

/* With x = m 2^n and s = (m - 1) / (m + 1), log x = n log 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...). */
INLINE real NAME(log)(real x) {
    const real tiny = NAME(power_of_two)(1 - BIAS);
    const real infinity = __builtin_inf();
    const bits all = NAME(to_bits)(x < tiny ? x * NAME(power_of_two)(FRACTION) : x);
    const bits exponent = (all + NAME(to_bits)(1) - NAME(to_bits)((real)0.7071067811865476)) >> FRACTION;
    const real m = NAME(from_bits)(all - ((exponent - BIAS) << FRACTION));
    const real s = (m - 1) / (m + 1);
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
    const real sum = 1 + x;
    const real lost = (x - (sum - 1)) / sum;
    return NAME(log)(sum) + (lost == lost ? lost : 0);
}
