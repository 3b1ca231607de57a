/* The pass with up to MOST_VECTORS vectors in each term. It works on blocks of rows, in tiles. */

enum { MOST_VECTORS = 32 };

/* A tile of `high` targets by `wide` vectors stays in registers while the sources pass. */
INLINE void add_tile(number high, number wide, number lanes, number column, real **targets, number depth,
                     real **sources, real (*factors)[MOST_VECTORS]) {
    vector sums[5][WIDE];
    EACH(t, high) EACH(w, wide) sums[t][w] = (vector){0};
    for (number s = 0; s < depth; s++) EACH(w, wide) {
        const vector x = load(sources[s] + column + w * LANES, lanes);
        EACH(t, high) sums[t][w] += factors[t][s] * x;
    }
    EACH(t, high) EACH(w, wide) sums[t][w] += load(targets[t] + column + w * LANES, lanes);
    EACH(t, high) EACH(w, wide) store(targets[t] + column + w * LANES, sums[t][w], lanes);
}

INLINE void add_panel(number count, number wide, number lanes, number column, real **targets, number depth,
                      real **sources, real (*factors)[MOST_VECTORS]) {
    number t = 0;
#define TILES(high) for (; t + high <= count; t += high) \
    add_tile(high, wide, lanes, column, targets + t, depth, sources, factors + t);
    TILES(5) TILES(4) TILES(2) TILES(1) /* five is the most that AVX2's registers hold */
}

/* targets[t] += the sum over s of factors[t][s] * sources[s] */
static void add_rows(number count, number columns, real **targets, number depth, real **sources,
                     real (*factors)[MOST_VECTORS]) {
    number column = 0;
    for (; column + WIDE * LANES <= columns; column += WIDE * LANES)
        add_panel(count, WIDE, LANES, column, targets, depth, sources, factors);
    for (; column + LANES <= columns; column += LANES)
        add_panel(count, 1, LANES, column, targets, depth, sources, factors);
    if (column < columns) add_panel(count, 1, columns - column, column, targets, depth, sources, factors);
}

/* The dot products of `high` rows with `wide` vectors. */
INLINE void dot_tile(number high, number wide, number columns, const real *rows, const real *v, real *u,
                     const struct term *term) {
    vector sums[4][WIDE];
    EACH(r, high) EACH(k, wide) sums[r][k] = (vector){0};
    number j = 0;
    for (; j + LANES <= columns; j += LANES) EACH(r, high) EACH(k, wide)
        sums[r][k] += load(rows + r * columns + j, LANES) * load(v + k * columns + j, LANES);
    if (j < columns) EACH(r, high) EACH(k, wide)
        sums[r][k] += load(rows + r * columns + j, columns - j) * load(v + k * columns + j, columns - j);
    EACH(r, high) EACH(k, wide) u[k * term->u_next + r * term->u_step] = total(sums[r][k]);
}

INLINE void dot_rows(number high, number columns, const real *rows, real *u, const struct term *term) {
    const real *v = term->v;
    number k = 0;
    for (; k + WIDE <= term->count; k += WIDE)
        dot_tile(high, WIDE, columns, rows, v + k * columns, u + k * term->u_next, term);
    for (; k < term->count; k++) dot_tile(high, 1, columns, rows, v + k * columns, u + k * term->u_next, term);
}

/* One term on `count` rows from `first`. */
static void apply(const struct pass *pass, const struct term *term, real *v, number first, number count) {
    const number columns = pass->columns;
    real *block = (real *)pass->matrix + first * columns, *u = (real *)term->u + first * term->u_step;
    if (term->kind == DOT) {
        number i = 0;
        for (; i + 4 <= count; i += 4) dot_rows(4, columns, block + i * columns, u + i * term->u_step, term);
        for (; i < count; i++) dot_rows(1, columns, block + i * columns, u + i * term->u_step, term);
        return;
    }
    real *rows[MOST_VECTORS], *vectors[MOST_VECTORS], factors[MOST_VECTORS][MOST_VECTORS];
    number live = 0; /* a row whose factors are all 0 is skipped */
    for (number i = 0; i < count; i++) {
        int counts = !MAY_SKIP(pass);
        for (number k = 0; k < term->count; k++) {
            const real factor = u[k * term->u_next + i * term->u_step];
            if (term->kind == COMBINE) factors[k][live] = factor;
            else factors[live][k] = (real)term->alpha * factor;
            counts |= factor != 0;
        }
        rows[live] = block + i * columns, live += counts;
    }
    for (number k = 0; k < term->count; k++) vectors[k] = v + k * columns;
    if (live && term->kind == COMBINE) add_rows(term->count, columns, vectors, live, rows, factors);
    else if (live) add_rows(live, columns, rows, term->count, vectors, factors);
}

/* The rows from `first` up to `last`. All terms see a block while it is at hand. */
static void pass_over(const struct pass *pass, real **v, number first, number last) {
    number height = pass->columns < 256 ? MOST_VECTORS : 8;
    for (number t = 0; t < pass->count; t++)
        if (pass->terms[t].count > 4) height = MOST_VECTORS;
    for (; first < last; first += height)
        for (number t = 0; t < pass->count; t++)
            apply(pass, &pass->terms[t], v[t], first, SMALLER(height, last - first));
}
