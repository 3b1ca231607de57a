/* The pass at batch 1, where memory sets the pace: one load and one store of each element serve
   all the terms.

   There is at most one DOT and one COMBINE with one vector each, and two vectors among the
   updates. Each vector has a slot, in that order, and VARIANT has a bit for each slot in use. */

enum { SLOTS = SECOND_UPDATE + 1 };
enum { HIGH = 4 }; /* rows that are worked on side by side */
#define USED(slot) (VARIANT >> (slot) & 1)

struct slot {
    real *u;
    number u_stride;
    real *v;
};

/* `lanes` columns of `high` rows. */
INLINE void thin_tile(number high, number lanes, number column, real **rows, real **v,
                      real (*factors)[HIGH], real alpha, vector *dots) {
    vector x[SLOTS];
    vector elements[HIGH];
    EACH(slot, SLOTS) x[slot] = USED(slot) ? load(v[slot] + column, lanes) : (vector){0};
    EACH(r, high) elements[r] = load(rows[r] + column, lanes);
    EACH(r, high) {
        if (USED(DOT)) dots[r] += elements[r] * x[DOT];
        if (USED(COMBINE)) x[COMBINE] += factors[COMBINE][r] * elements[r];
        if (USED(UPDATE)) {
            vector product = factors[UPDATE][r] * x[UPDATE];
            if (USED(SECOND_UPDATE)) product += factors[SECOND_UPDATE][r] * x[SECOND_UPDATE];
            store(rows[r] + column, elements[r] + alpha * product, lanes);
        }
    }
    if (USED(COMBINE)) store(v[COMBINE] + column, x[COMBINE], lanes);
}

/* `high` rows, whose numbers lie so far `apart` in `picked`. */
INLINE void thin_rows(number high, const number *picked, number apart, const struct pass *pass,
                      const struct slot *slots, real alpha) {
    const number columns = pass->columns;
    real *rows[HIGH];
    real *v[SLOTS];
    real factors[SLOTS][HIGH];
    vector dots[HIGH] = {0};
    EACH(slot, SLOTS) v[slot] = slots[slot].v;
    EACH(r, high) {
        const number row = picked[r * apart];
        rows[r] = pass->matrix + row * columns;
        EACH(slot, SLOTS) {
            if (USED(slot) && slot != DOT) factors[slot][r] = slots[slot].u[row * slots[slot].u_stride];
        }
    }

    number column = 0;
    for (; column + LANES <= columns; column += LANES)
        thin_tile(high, LANES, column, rows, v, factors, alpha, dots);
    if (column < columns) thin_tile(high, columns - column, column, rows, v, factors, alpha, dots);
    if (USED(DOT)) {
        EACH(r, high) slots[DOT].u[picked[r * apart] * slots[DOT].u_stride] = total(dots[r]);
    }
}

/* A bit for each of so many factors, `stride` apart, that is not 0. */
INLINE word nonzero_factors(const real *factors, number count, number stride) {
    word found = 0;
    if (stride == 1 && count == WORD_BITS) {
        EACH(i, WORD_BITS / LANES) found |= (word)nonzero_lanes(load(factors + i * LANES, LANES)) << i * LANES;
    } else {
        for (number i = 0; i < count; i++) found |= (word)(factors[i * stride] != 0) << i;
    }
    return found;
}

INLINE int are_known_to_be_finite(const struct pass *pass, number first, number count) {
    char answer = 1;
#pragma omp simd reduction(& : answer)
    for (number i = 0; i < count; i++) answer &= pass->is_finite[first + i];
    return answer;
}

/* A bit for each of so many rows that may not be left out. This asks what `may_skip` does, but for
   all the rows at once: the processor cannot foresee a branch for each, and a wrong guess takes
   longer than a short row. */
INLINE word rows_that_matter(const struct pass *pass, const struct slot *slots, number first, number count) {
    const word every = ~(word)0 >> (WORD_BITS - count);
    if (USED(DOT)) return every;
    if (USED(UPDATE) && !pass->has_small_updates) return every;
    if (USED(COMBINE) && !pass->is_finite) return every;

    word rows = 0;
    EACH(slot, SLOTS) {
        const number stride = slots[slot].u_stride;
        if (USED(slot)) rows |= nonzero_factors(slots[slot].u + first * stride, count, stride);
    }
    if (!USED(COMBINE) || are_known_to_be_finite(pass, first, count)) return rows;
    /* `may_skip` reads a row that is not yet known to be finite, and remembers what it found. */
    for (word left = every & ~rows; left; left &= left - 1) {
        const number i = lowest_bit(left);
        if (!may_skip(pass, COMBINE, first + i)) rows |= (word)1 << i;
    }
    return rows;
}

/* The rows from `first` up to `last`. */
static void pass_over(const struct pass *pass, number first, number last) {
    struct slot slots[SLOTS] = {0};
    real alpha = 0;
    for (number t = 0; t < pass->count; t++) {
        const struct term *term = &pass->terms[t];
        if (term->kind == UPDATE) alpha = term->alpha;
        for (number k = 0; k < term->count; k++) {
            real *u = term->u + k * term->u_next;
            slots[term->kind + k] = (struct slot){u, term->u_stride, term->v + k * pass->columns};
        }
    }

    number picked[STRIPE];
    number count = 0;
    for (number top = first; top < last; top += WORD_BITS) {
        word left = rows_that_matter(pass, slots, top, SMALLER(WORD_BITS, last - top));
        for (; left; left &= left - 1) {
            picked[count] = top + lowest_bit(left);
            count++;
        }
    }

    /* Each of the rows side by side comes from its own part of the list, since long runs of memory
       are fetched ahead better than short ones. */
    const number apart = count / HIGH;
    for (number i = 0; i < apart; i++) thin_rows(HIGH, picked + i, apart, pass, slots, alpha);
    for (number i = HIGH * apart; i < count; i++) thin_rows(1, picked + i, 0, pass, slots, alpha);
}
