/* The pass at batch 1, where memory sets the pace: one load and one store of each element serve all the terms.
   There is at most one DOT, one COMBINE and two UPDATEs, with one vector each, in the slots of that order. */

/* `lanes` columns of `high` rows. `shape` has a bit for each slot in use, and is a constant wherever this is inlined. */
INLINE void thin_tile(number shape, number high, number lanes, number column, real **rows, real **v,
                            real (*factors)[4], vector *dots) {
    vector x[4];
    EACH(slot, 4) x[slot] = shape >> slot & 1 ? load(v[slot] + column, lanes) : (vector){0};
    vector elements[4];
    EACH(r, high) elements[r] = load(rows[r] + column, lanes);
    EACH(r, high) {
        if (shape & 1) dots[r] += elements[r] * x[0];
        if (shape & 2) x[1] += factors[1][r] * elements[r];
        if (shape & 4) elements[r] += factors[2][r] * x[2];
        if (shape & 8) elements[r] += factors[3][r] * x[3];
        if (shape & 4) store(rows[r] + column, elements[r], lanes);
    }
    if (shape & 2) store(v[1] + column, x[1], lanes);
}

INLINE void thin_rows(number shape, number high, const number *picked, number apart,
                            const struct pass *pass, const struct term **slots, real **vectors) {
    const number columns = pass->columns;
    real *rows[4], *v[4], factors[4][4];
    vector dots[4] = {0};
    EACH(r, high) rows[r] = (real *)pass->matrix + picked[r * apart] * columns;
    EACH(slot, 4) if (shape >> slot & 1) {
        v[slot] = vectors[slot];
        if (slot) EACH(r, high) factors[slot][r] = (real)slots[slot]->alpha * U(slots[slot], picked[r * apart]);
    }
    number column = 0;
    for (; column + LANES <= columns; column += LANES)
        thin_tile(shape, high, LANES, column, rows, v, factors, dots);
    if (column < columns) thin_tile(shape, high, columns - column, column, rows, v, factors, dots);
    if (shape & 1) EACH(r, high) U(slots[0], picked[r * apart]) = total(dots[r]);
}

/* The rows from `first` up to `last`. Returns 0, having done nothing, if the terms do not fit the slots. */
static int thin_stripe(const struct pass *pass, real **v, number first, number last) {
    const struct term *slots[4];
    real *vectors[4];
    number shape = 0, picked[STRIPE], live = 0, i = 0;
    for (number t = 0; t < pass->count; t++) {
        const number slot = pass->terms[t].kind + (pass->terms[t].kind == UPDATE && shape & 4);
        if (pass->terms[t].count > 1 || shape >> slot & 1) return 0;
        slots[slot] = &pass->terms[t], vectors[slot] = v[t], shape |= 1 << slot;
    }
    for (number row = first; row < last; row++) {
        int counts = shape & 1 || !MAY_SKIP(pass);
        EACH(slot, 4) counts = counts | (slot && shape >> slot & 1 && U(slots[slot], row) != 0);
        picked[live] = row, live += counts;
    }
    /* Each of the four rows comes from its own quarter: long runs of memory are fetched ahead better than short ones. */
#define SHAPE(shape) case shape: \
    for (; i < live / 4; i++) thin_rows(shape, 4, picked + i, live / 4, pass, slots, vectors); \
    for (i *= 4; i < live; i++) thin_rows(shape, 1, picked + i, 0, pass, slots, vectors); \
    return 1;
    switch (shape) { SHAPE(1) SHAPE(2) SHAPE(4) SHAPE(5) SHAPE(6) SHAPE(12) SHAPE(13) SHAPE(14) }
    return 0;
}
