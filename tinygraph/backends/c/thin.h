/* The pass at batch 1, where memory sets the pace: one load and one store of each element serve all the terms.

   There is at most one DOT, one COMBINE and two UPDATEs, with one vector each, in four slots of that order.
   VARIANT has a bit for each slot in use. */

enum { SECOND_UPDATE = UPDATE + 1, SLOTS };
#define USED(slot) (VARIANT >> (slot) & 1)
#define U(term, row) ((real *)term->u)[row * term->u_step]

/* `lanes` columns of `high` rows. */
INLINE void thin_tile(number high, number lanes, number column, real **rows, real **v, real (*factors)[4],
                      vector *dots) {
    vector x[SLOTS], elements[4];
    EACH(slot, SLOTS) x[slot] = USED(slot) ? load(v[slot] + column, lanes) : (vector){0};
    EACH(r, high) elements[r] = load(rows[r] + column, lanes);
    EACH(r, high) {
        if (USED(DOT)) dots[r] += elements[r] * x[DOT];
        if (USED(COMBINE)) x[COMBINE] += factors[COMBINE][r] * elements[r];
        if (USED(UPDATE)) elements[r] += factors[UPDATE][r] * x[UPDATE];
        if (USED(SECOND_UPDATE)) elements[r] += factors[SECOND_UPDATE][r] * x[SECOND_UPDATE];
        if (USED(UPDATE)) store(rows[r] + column, elements[r], lanes);
    }
    if (USED(COMBINE)) store(v[COMBINE] + column, x[COMBINE], lanes);
}

/* `high` rows, whose numbers lie so far `apart` in `picked`. */
INLINE void thin_rows(number high, const number *picked, number apart, const struct pass *pass,
                      const struct term **slots, real **vectors) {
    const number columns = pass->columns;
    real *rows[4], *v[SLOTS], factors[SLOTS][4];
    vector dots[4] = {0};
    EACH(r, high) rows[r] = (real *)pass->matrix + picked[r * apart] * columns;
    EACH(slot, SLOTS) if (USED(slot)) {
        v[slot] = vectors[slot];
        if (slot != DOT) EACH(r, high) factors[slot][r] = slots[slot]->alpha * U(slots[slot], picked[r * apart]);
    }
    number column = 0;
    for (; column + LANES <= columns; column += LANES) thin_tile(high, LANES, column, rows, v, factors, dots);
    if (column < columns) thin_tile(high, columns - column, column, rows, v, factors, dots);
    if (USED(DOT)) EACH(r, high) U(slots[DOT], picked[r * apart]) = total(dots[r]);
}

/* The rows from `first` up to `last`. */
static void pass_over(const struct pass *pass, real **v, number first, number last) {
    const struct term *slots[SLOTS] = {0};
    real *vectors[SLOTS];
    for (number t = 0; t < pass->count; t++) {
        const number slot = slots[pass->terms[t].kind] ? SECOND_UPDATE : pass->terms[t].kind;
        slots[slot] = &pass->terms[t];
        vectors[slot] = v[t];
    }

    number picked[STRIPE], count = 0; /* a row whose factors are all 0 is skipped */
    for (number row = first; row < last; row++) {
        int matters = USED(DOT) || !MAY_SKIP(pass);
        EACH(slot, SLOTS) if (slot != DOT && USED(slot)) matters |= U(slots[slot], row) != 0;
        picked[count] = row;
        count += matters;
    }

    /* Each of four rows comes from its own quarter: long runs of memory are fetched ahead better than short ones. */
    const number apart = count / 4;
    for (number i = 0; i < apart; i++) thin_rows(4, picked + i, apart, pass, slots, vectors);
    for (number i = 4 * apart; i < count; i++) thin_rows(1, picked + i, 0, pass, slots, vectors);
}
