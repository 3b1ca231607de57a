/* Products of a matrix M with a few vectors, all in one pass over its rows.

   With so few vectors the time goes into reading M. So a backward product and an update share a
   pass, and a row whose factors are all 0 is skipped, if that cannot hide a NaN or an infinity. */
#include "vectors.h"

enum kind {
    DOT,     /* u = M v */
    COMBINE, /* v = u M */
    UPDATE,  /* M += alpha (u' v) */
    SECOND_UPDATE, /* follows an UPDATE, whose u' v it is added to before alpha is applied */
};

/* One product. u has a number for each row, and v is as long as a row. There are `count` of each:
   element (k, i) of u is u[k * u_next + i * u_stride], and the v's lie end to end. */
struct term {
    enum kind kind;
    number count;
    real alpha;
    real *u;
    number u_next;
    number u_stride;
    real *v;
};

struct pass {
    real *matrix;
    number columns;
    struct term *terms;
    number count;
    char *is_finite;       /* for each row, 1 if that is known; null if nobody keeps track */
    int has_small_updates; /* whether all their numbers are SMALL */
};

/* A pass that runs backwards reverses the order of the stripes, but not the rows within one. */
enum { STRIPE = 128 };

/* An update made of numbers below this is below 2^100. That is less than half a unit in the last
   place of the largest float, so a finite weight stays finite. */
#define SMALL ((real)0x1p30)
#define INFINITE ((real)__builtin_inf())

/* Whether so many numbers, `stride` apart, are all smaller in size than `limit`. A NaN is not. */
INLINE int are_below(real limit, const real *numbers, number count, number stride) {
    int has_other = 0;
#pragma omp simd reduction(| : has_other)
    for (number i = 0; i < count; i++) {
        const real x = numbers[i * stride];
        has_other |= !((x < limit) & (x > -limit));
    }
    return !has_other;
}

/* Whether an update brings only SMALL numbers to the rows from `first` up to `last`. */
static int is_small(const struct term *term, number columns, number first, number last) {
    int answer = are_below(SMALL, &term->alpha, 1, 1);
    answer &= are_below(SMALL, term->v, term->count * columns, 1);
    for (number k = 0; k < term->count; k++) {
        const real *u = term->u + k * term->u_next + first * term->u_stride;
        if (term->u_stride == 1)
            answer &= are_below(SMALL, u, last - first, 1); /* this one becomes vector code */
        else
            answer &= are_below(SMALL, u, last - first, term->u_stride);
    }
    return answer;
}

static void look_at_row(const struct pass *pass, number row) {
    const real *elements = pass->matrix + row * pass->columns;
    pass->is_finite[row] = are_below(INFINITE, elements, pass->columns, 1);
}

/* Whether a term may leave out a row whose factors are all 0. 0 times infinity is NaN. */
INLINE int may_skip(const struct pass *pass, enum kind kind, number row) {
    if (kind >= UPDATE) return pass->has_small_updates;
    if (!pass->is_finite) return 0;
    if (!pass->is_finite[row]) look_at_row(pass, row);
    return pass->is_finite[row];
}

/* Either file defines `pass_over`. A program builds only the variants that it uses. */
#if VARIANT
#include "thin.h"
#else
#include "tiled.h"
#endif

/* The numbers of a call: these, and then `struct term_settings` for each term. */
struct settings { number rows, columns, parts, backwards, count; };
struct term_settings { number kind, count, u_next, u_stride; };

/* Its pointers: M, its `is_finite`, and then these for each term. */
struct term_pointers {
    real *alpha, *u, *v;
    real *other_sums; /* in a COMBINE all rows add to v, so each further part has a v of its own */
};

/* Each part keeps to its own rows, which so stay in its core's cache. */
KERNEL(kernel) {
    const struct settings *settings = (const void *)numbers;
    const struct term_settings *term_settings = (const void *)(settings + 1);
    const struct term_pointers *term_pointers = (const void *)(pointers + 2);
    const number part = start;
    const number first = settings->rows * part / settings->parts;
    const number last = settings->rows * (part + 1) / settings->parts;

    struct term terms[settings->count];
    struct pass pass = {(real *)pointers[0], settings->columns, terms, settings->count, pointers[1], 1};
    for (number t = 0; t < pass.count; t++) {
        const struct term_settings is = term_settings[t];
        const struct term_pointers at = term_pointers[t];
        const number size = is.count * pass.columns;
        terms[t] = (struct term){is.kind, is.count, *at.alpha, at.u, is.u_next, is.u_stride, at.v};
        if (is.kind == COMBINE && part > 0) terms[t].v = at.other_sums + (part - 1) * size;
        if (is.kind == COMBINE) __builtin_memset(terms[t].v, 0, size * sizeof(real));
        if (is.kind >= UPDATE) pass.has_small_updates &= is_small(&terms[t], pass.columns, first, last);
    }

    const number stripes = (last - first + STRIPE - 1) / STRIPE;
    for (number stripe = 0; stripe < stripes; stripe++) {
        const number top = first + STRIPE * (settings->backwards ? stripes - 1 - stripe : stripe);
        pass_over(&pass, top, SMALLER(top + STRIPE, last));
    }
    if (pass.is_finite && !pass.has_small_updates) __builtin_memset(pass.is_finite + first, 0, last - first);
    return 0;
}
