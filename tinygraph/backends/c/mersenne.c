/* The numbers of NumPy's RandomState, drawn from its own state: the Mersenne Twister MT19937.

   VARIANT is 0 for uniform numbers from 0 up to 1, and 1 for standard normal ones. */
#include "kernel.h"

#if defined __AVX512F__ && !defined __clang__
#pragma GCC target("prefer-vector-width=512")
#endif

enum { WORDS = 624, SHIFT = 397 };

/* As NumPy lays it out. The words from `position` on have not been used. */
struct state {
    unsigned words[WORDS];
    int position;
};

INLINE unsigned twisted(unsigned word, unsigned next, unsigned far) {
    const unsigned joined = (word & 0x80000000u) | (next & 0x7fffffffu);
    return far ^ (joined >> 1) ^ (-(next & 1) & 0x9908b0dfu);
}

/* Each new word needs the one that was made 227 places before it, which leaves room for vectors. */
static void renew(struct state *state) {
    unsigned sequence[2 * WORDS];
    __builtin_memcpy(sequence, state->words, sizeof state->words);
#pragma omp simd safelen(16)
    for (int i = 0; i < WORDS; i++) {
        sequence[WORDS + i] = twisted(sequence[i], sequence[i + 1], sequence[i + SHIFT]);
    }
    __builtin_memcpy(state->words, sequence + WORDS, sizeof state->words);
    state->position = 0;
}

INLINE unsigned tempered(unsigned x) {
    x ^= x >> 11;
    x ^= (x << 7) & 0x9d2c5680u;
    x ^= (x << 15) & 0xefc60000u;
    return x ^ (x >> 18);
}

/* 27 bits of the first word, and 26 of the second. */
INLINE double fraction(unsigned first, unsigned second) {
    const int high = tempered(first) >> 5;
    const int low = tempered(second) >> 6;
    return (high * 0x1p26 + low) * 0x1p-53;
}

static unsigned next_word(struct state *state) {
    if (state->position >= WORDS) renew(state);
    state->position++;
    return state->words[state->position - 1];
}

static void draw_uniform(struct state *state, double *out, number count) {
    number done = 0;
    while (done < count) {
        if (state->position >= WORDS) renew(state);
        const unsigned *words = state->words + state->position;
        const number pairs = SMALLER((WORDS - state->position) / 2, count - done);
#pragma omp simd
        for (number i = 0; i < pairs; i++) out[done + i] = fraction(words[2 * i], words[2 * i + 1]);
        state->position += 2 * pairs;
        done += pairs;
        if (pairs == 0) { /* one word is left */
            const unsigned last = next_word(state);
            out[done] = fraction(last, next_word(state));
            done++;
        }
    }
}

/* Normal numbers come in pairs, and NumPy keeps the second for the next draw. */
struct spare { double is_there, value; };

enum { MOST_POINTS = 256 };

/* Marsaglia's polar method: a point within the unit circle gives two numbers. */
static void draw_normal(struct state *state, struct spare *spare, double *out, number count) {
    number done = 0;
    if (spare->is_there) {
        out[0] = spare->value;
        *spare = (struct spare){0, 0};
        done++;
    }
    while (done < count) {
        double points[2 * MOST_POINTS];
        const number tries = SMALLER(MOST_POINTS, (count - done + 1) / 2); /* never too many */
        draw_uniform(state, points, 2 * tries);
        number inside = 0;
        for (number i = 0; i < tries; i++) {
            const double x = 2 * points[2 * i] - 1;
            const double y = 2 * points[2 * i + 1] - 1;
            const double square = x * x + y * y;
            points[2 * inside] = x;
            points[2 * inside + 1] = y;
            inside += (square < 1) & (square != 0);
        }
        for (number i = 0; i < inside; i++) {
            const double x = points[2 * i];
            const double y = points[2 * i + 1];
            const double square = x * x + y * y;
            const double scale = __builtin_sqrt(-2 * __builtin_log(square) / square);
            out[done] = scale * y;
            if (done + 1 < count) out[done + 1] = scale * x;
            else *spare = (struct spare){1, scale * x};
            done += 2;
        }
    }
}

enum pointer { STATE, SPARE, OUT };

KERNEL(kernel) {
    struct state *state = (struct state *)pointers[STATE];
    double *out = (double *)pointers[OUT];
    if (VARIANT == 0) draw_uniform(state, out, stop);
    else draw_normal(state, (struct spare *)pointers[SPARE], out, stop);
    return 0;
}
