/* The pass with up to MOST_VECTORS vectors in each term. It works on blocks of rows, in tiles. */

enum { MOST_VECTORS = 32 };
enum { MOST_TARGETS = 5 }; /* in a tile; that is the most that AVX2's registers hold */

/* A product whose row t is the sum over s of factors[t][s] * sources[s]. */
struct product {
    number source_count;
    real *sources[MOST_VECTORS];
    real factors[MOST_VECTORS][MOST_VECTORS];
};

/* targets += alpha * first, or alpha * (first + second) */
struct addition {
    real **targets;
    number target_count;
    real alpha;
    const struct product *first, *second;
};

/* The sums for `high` rows from `top`, by `wide` vectors, stay in registers while the sources pass. */
INLINE void sum_tile(number high, number wide, number lanes, number top, number column,
                     const struct product *product, vector (*sums)[WIDE]) {
    EACH(t, high) EACH(w, wide) sums[t][w] = (vector){0};
    for (number s = 0; s < product->source_count; s++) {
        EACH(w, wide) {
            const vector x = load(product->sources[s] + column + w * LANES, lanes);
            EACH(t, high) sums[t][w] += product->factors[top + t][s] * x;
        }
    }
}

INLINE void add_tile(number high, number wide, number lanes, number top, number column,
                     const struct addition addition) {
    real **targets = addition.targets + top;
    vector sums[MOST_TARGETS][WIDE];
    sum_tile(high, wide, lanes, top, column, addition.first, sums);
    if (addition.second) {
        vector others[MOST_TARGETS][WIDE];
        sum_tile(high, wide, lanes, top, column, addition.second, others);
        EACH(t, high) EACH(w, wide) sums[t][w] += others[t][w];
    }
    EACH(t, high) EACH(w, wide) {
        sums[t][w] = load(targets[t] + column + w * LANES, lanes) + addition.alpha * sums[t][w];
    }
    EACH(t, high) EACH(w, wide) store(targets[t] + column + w * LANES, sums[t][w], lanes);
}

INLINE void add_panel(number wide, number lanes, number column, const struct addition addition) {
    const number count = addition.target_count;
    number top = 0;
    for (; top + 5 <= count; top += 5) add_tile(5, wide, lanes, top, column, addition);
    for (; top + 4 <= count; top += 4) add_tile(4, wide, lanes, top, column, addition);
    for (; top + 2 <= count; top += 2) add_tile(2, wide, lanes, top, column, addition);
    if (top < count) add_tile(1, wide, lanes, top, column, addition);
}

INLINE void add_panels(number columns, const struct addition addition) {
    number column = 0;
    for (; column + WIDE * LANES <= columns; column += WIDE * LANES) add_panel(WIDE, LANES, column, addition);
    for (; column + LANES <= columns; column += LANES) add_panel(1, LANES, column, addition);
    if (column < columns) add_panel(1, columns - column, column, addition);
}

/* With one product the sums fit in registers, if the compiler knows that there is no second. */
static void add_rows(number columns, const struct addition addition) {
    struct addition single = addition;
    single.second = 0;
    if (addition.second) add_panels(columns, addition);
    else add_panels(columns, single);
}

/* The dot products of `high` rows with `wide` vectors. */
INLINE void dot_tile(number high, number wide, number columns, const real *rows, const real *v,
                     real *u, const struct term *term) {
    vector sums[4][WIDE];
    EACH(r, high) EACH(k, wide) sums[r][k] = (vector){0};
    number j = 0;
    for (; j + LANES <= columns; j += LANES) {
        EACH(r, high) EACH(k, wide) {
            sums[r][k] += load(rows + r * columns + j, LANES) * load(v + k * columns + j, LANES);
        }
    }
    if (j < columns) {
        const number lanes = columns - j;
        EACH(r, high) EACH(k, wide) {
            sums[r][k] += load(rows + r * columns + j, lanes) * load(v + k * columns + j, lanes);
        }
    }
    EACH(r, high) EACH(k, wide) u[k * term->u_next + r * term->u_stride] = total(sums[r][k]);
}

/* The dot products of `high` rows from `row` with all of a term's vectors. */
INLINE void dot_rows(number high, const struct pass *pass, const struct term *term, number row) {
    const number columns = pass->columns;
    const real *rows = pass->matrix + row * columns;
    real *u = term->u + row * term->u_stride;
    number k = 0;
    for (; k + WIDE <= term->count; k += WIDE)
        dot_tile(high, WIDE, columns, rows, term->v + k * columns, u + k * term->u_next, term);
    for (; k < term->count; k++)
        dot_tile(high, 1, columns, rows, term->v + k * columns, u + k * term->u_next, term);
}

static void dot(const struct pass *pass, const struct term *term, number first, number last) {
    number row = first;
    for (; row + 4 <= last; row += 4) dot_rows(4, pass, term, row);
    for (; row < last; row++) dot_rows(1, pass, term, row);
}

INLINE real factor_of(const struct term *term, number k, number row) {
    return term->u[k * term->u_next + row * term->u_stride];
}

/* Whether leaving this row out of the term could change a result. */
INLINE int matters(const struct pass *pass, const struct term *term, number row) {
    for (number k = 0; k < term->count; k++) {
        if (factor_of(term, k, row) != 0) return 1;
    }
    return !may_skip(pass, term->kind, row);
}

/* Here the rows of the matrix are the sources, and the term's vectors the targets. */
static void combine(const struct pass *pass, const struct term *term, number first, number last) {
    struct product product;
    product.source_count = 0;
    for (number row = first; row < last; row++) {
        if (!matters(pass, term, row)) continue;
        const number s = product.source_count;
        product.source_count++;
        product.sources[s] = pass->matrix + row * pass->columns;
        for (number k = 0; k < term->count; k++) product.factors[k][s] = factor_of(term, k, row);
    }
    if (!product.source_count) return;

    real *targets[MOST_VECTORS];
    for (number k = 0; k < term->count; k++) targets[k] = term->v + k * pass->columns;
    add_rows(pass->columns, (struct addition){targets, term->count, 1, &product, 0});
}

/* The numbers of some rows in a block. */
struct rows {
    number count;
    number numbers[MOST_VECTORS];
};

/* In an update the term's vectors are the sources, and the rows of the matrix the targets. */
static void fill_product(struct product *product, const struct pass *pass, const struct term *term,
                         const struct rows *rows) {
    product->source_count = term->count;
    for (number k = 0; k < term->count; k++) {
        product->sources[k] = term->v + k * pass->columns;
        for (number t = 0; t < rows->count; t++) product->factors[t][k] = factor_of(term, k, rows->numbers[t]);
    }
}

/* Add the product of `term` to these rows, and with it that of `second` unless that is null. */
static void update_rows(const struct pass *pass, const struct rows *rows, const struct term *term,
                        const struct term *second) {
    if (!rows->count) return;
    real *targets[MOST_VECTORS];
    for (number t = 0; t < rows->count; t++) targets[t] = pass->matrix + rows->numbers[t] * pass->columns;
    struct product products[2];
    fill_product(&products[0], pass, term, rows);
    if (second) fill_product(&products[1], pass, second, rows);
    const struct product *other = second ? &products[1] : 0;
    add_rows(pass->columns, (struct addition){targets, rows->count, term->alpha, &products[0], other});
}

/* Each row gets only the products that matter to it. */
static void update(const struct pass *pass, const struct term *term, const struct term *second,
                   number first, number last) {
    struct rows rows[2][2]; /* by whether `term` matters, and whether `second` does */
    EACH(i, 2) EACH(j, 2) rows[i][j].count = 0;
    for (number row = first; row < last; row++) {
        struct rows *alike = &rows[matters(pass, term, row)][second && matters(pass, second, row)];
        alike->numbers[alike->count] = row;
        alike->count++;
    }
    update_rows(pass, &rows[1][0], term, 0);
    update_rows(pass, &rows[0][1], second, 0);
    update_rows(pass, &rows[1][1], term, second);
}

/* The rows from `first` up to `last`. All terms see a block of them while it is at hand. */
static void pass_over(const struct pass *pass, number first, number last) {
    const struct term *end = pass->terms + pass->count;
    number height = pass->columns < 256 ? MOST_VECTORS : 8;
    for (const struct term *term = pass->terms; term < end; term++) {
        if (term->count > 4) height = MOST_VECTORS;
    }
    for (number top = first; top < last; top += height) {
        const number bottom = SMALLER(top + height, last);
        for (const struct term *term = pass->terms; term < end; term++) {
            const int has_second = term + 1 < end && term[1].kind == SECOND_UPDATE;
            if (term->kind == DOT) dot(pass, term, top, bottom);
            if (term->kind == COMBINE) combine(pass, term, top, bottom);
            if (term->kind == UPDATE) update(pass, term, has_second ? term + 1 : 0, top, bottom);
        }
    }
}
