/* Products of a matrix with a few vectors, all in one pass over its rows. Read once for each `real`. */
typedef real NAME(vector) __attribute__((vector_size(BYTES), aligned(1), may_alias));
#define vector NAME(vector)
#define LANES (BYTES / (number)sizeof(real))

/* The first `n` elements. */
INLINE vector NAME(load)(const real *from, number n) {
    if (n == LANES) return *(const vector *)from;
#ifdef __AVX512F__
    return (vector)_mm512_maskz_loadu_ps((1 << n * sizeof(real) / 4) - 1, from);
#elif defined __AVX2__
    return (vector)_mm256_maskload_ps((const float *)from, FIRST(n * sizeof(real) / 4));
#else
    vector x = {0};
    for (number i = 0; i < n; i++) x[i] = from[i];
    return x;
#endif
}

INLINE void NAME(store)(real *to, vector x, number n) {
    if (n == LANES) *(vector *)to = x;
#ifdef __AVX512F__
    else _mm512_mask_storeu_ps(to, (1 << n * sizeof(real) / 4) - 1, (__m512)x);
#else
    else for (number i = 0; i < n; i++) to[i] = x[i]; /* AVX2's masked store is slow on AMD's cores */
#endif
}

INLINE real NAME(total)(vector x) {
#ifdef __AVX512F__
    return sizeof(real) == 4 ? _mm512_reduce_add_ps((__m512)x) : _mm512_reduce_add_pd((__m512d)x);
#elif defined __AVX2__
    x += (vector)_mm256_permute2f128_ps((__m256)x, (__m256)x, 1); /* halve it, and again */
    x += (vector)_mm256_permute_ps((__m256)x, 0x4e);
    return sizeof(real) == 4 ? x[0] + x[1] : x[0];
#else
    real sum = 0;
    for (number i = 0; i < LANES; i++) sum += x[i];
    return sum;
#endif
}

#include "thin.h"

/* A tile of `high` targets by `wide` vectors stays in registers while the sources pass. */
INLINE void NAME(add_tile)(number high, number wide, number lanes, number column, real **targets, number depth,
                           real **sources, real (*factors)[MOST_VECTORS]) {
    vector sums[5][WIDE];
    EACH(t, high) EACH(w, wide) sums[t][w] = (vector){0};
    for (number s = 0; s < depth; s++) EACH(w, wide) {
        const vector x = NAME(load)(sources[s] + column + w * LANES, lanes);
        EACH(t, high) sums[t][w] += factors[t][s] * x;
    }
    EACH(t, high) EACH(w, wide) sums[t][w] += NAME(load)(targets[t] + column + w * LANES, lanes);
    EACH(t, high) EACH(w, wide) NAME(store)(targets[t] + column + w * LANES, sums[t][w], lanes);
}

INLINE void NAME(add_panel)(number count, number wide, number lanes, number column, real **targets, number depth,
                            real **sources, real (*factors)[MOST_VECTORS]) {
    number t = 0;
#define TILES(high) for (; t + high <= count; t += high) \
    NAME(add_tile)(high, wide, lanes, column, targets + t, depth, sources, factors + t);
    TILES(5) TILES(4) TILES(2) TILES(1) /* five is the most that AVX2's registers hold */
}

/* targets[t] += the sum over s of factors[t][s] * sources[s] */
static void NAME(add_rows)(number count, number columns, real **targets, number depth, real **sources,
                           real (*factors)[MOST_VECTORS]) {
    number column = 0;
    for (; column + WIDE * LANES <= columns; column += WIDE * LANES)
        NAME(add_panel)(count, WIDE, LANES, column, targets, depth, sources, factors);
    for (; column + LANES <= columns; column += LANES)
        NAME(add_panel)(count, 1, LANES, column, targets, depth, sources, factors);
    if (column < columns) NAME(add_panel)(count, 1, columns - column, column, targets, depth, sources, factors);
}

/* The dot products of `high` rows with `wide` vectors. */
INLINE void NAME(dot_tile)(number high, number wide, number columns, const real *rows, const real *v, real *u,
                           const struct term *term) {
    vector sums[4][WIDE];
    EACH(r, high) EACH(k, wide) sums[r][k] = (vector){0};
    number j = 0;
    for (; j + LANES <= columns; j += LANES) EACH(r, high) EACH(k, wide)
        sums[r][k] += NAME(load)(rows + r * columns + j, LANES) * NAME(load)(v + k * columns + j, LANES);
    if (j < columns) EACH(r, high) EACH(k, wide)
        sums[r][k] += NAME(load)(rows + r * columns + j, columns - j) * NAME(load)(v + k * columns + j, columns - j);
    EACH(r, high) EACH(k, wide) u[k * term->u_next + r * term->u_step] = NAME(total)(sums[r][k]);
}

INLINE void NAME(dot_rows)(number high, number columns, const real *rows, real *u, const struct term *term) {
    const real *v = term->v;
    number k = 0;
    for (; k + WIDE <= term->count; k += WIDE)
        NAME(dot_tile)(high, WIDE, columns, rows, v + k * columns, u + k * term->u_next, term);
    for (; k < term->count; k++) NAME(dot_tile)(high, 1, columns, rows, v + k * columns, u + k * term->u_next, term);
}

/* One term on `count` rows from `first`. */
static void NAME(apply)(const struct sweep *sweep, const struct term *term, real *v, number first, number count) {
    const number columns = sweep->columns;
    real *block = (real *)sweep->matrix + first * columns, *u = (real *)term->u + first * term->u_step;
    if (term->kind == DOT) {
        number i = 0;
        for (; i + 4 <= count; i += 4) NAME(dot_rows)(4, columns, block + i * columns, u + i * term->u_step, term);
        for (; i < count; i++) NAME(dot_rows)(1, columns, block + i * columns, u + i * term->u_step, term);
        return;
    }
    real *rows[MOST_VECTORS], *vectors[MOST_VECTORS], factors[MOST_VECTORS][MOST_VECTORS];
    number live = 0; /* a row whose factors are all 0 is skipped */
    for (number i = 0; i < count; i++) {
        int counts = !MAY_SKIP(sweep);
        for (number k = 0; k < term->count; k++) {
            const real factor = u[k * term->u_next + i * term->u_step];
            if (term->kind == COMBINE) factors[k][live] = factor;
            else factors[live][k] = (real)term->alpha * factor;
            counts |= factor != 0;
        }
        rows[live] = block + i * columns, live += counts;
    }
    for (number k = 0; k < term->count; k++) vectors[k] = v + k * columns;
    if (live && term->kind == COMBINE) NAME(add_rows)(term->count, columns, vectors, live, rows, factors);
    else if (live) NAME(add_rows)(live, columns, rows, term->count, vectors, factors);
}

/* Where a part keeps its own sums for a COMBINE. */
static real *NAME(sums_of)(const struct sweep *sweep, number which, number part) {
    number before = 0;
    if (!part || sweep->terms[which].kind != COMBINE) return sweep->terms[which].v;
    for (number t = 0; t < which; t++) before += sweep->terms[t].kind == COMBINE ? sweep->terms[t].count : 0;
    return (real *)sweep->spare + (before * sweep->parts + part * sweep->terms[which].count) * sweep->columns;
}

/* Each part keeps to its own rows, which so stay in its core's cache. All terms see a block while it is at hand. */
static void NAME(sweep_part)(void *data, number part) {
    const struct sweep *sweep = data;
    const number start = sweep->rows * part / sweep->parts, stop = sweep->rows * (part + 1) / sweep->parts;
    number height = sweep->columns < 256 ? MOST_VECTORS : 8;
    real *v[sweep->count];
    for (number t = 0; t < sweep->count; t++) {
        const struct term *term = &sweep->terms[t];
        v[t] = NAME(sums_of)(sweep, t, part);
        if (term->kind == COMBINE) __builtin_memset(v[t], 0, term->count * sweep->columns * sizeof(real));
        if (term->count > 4) height = MOST_VECTORS;
    }
    for (number stripe = 0, stripes = (stop - start + STRIPE - 1) / STRIPE; stripe < stripes; stripe++) {
        const number top = start + STRIPE * (sweep->backwards ? stripes - 1 - stripe : stripe);
        const number end = top + STRIPE < stop ? top + STRIPE : stop;
        if (NAME(thin_stripe)(sweep, v, top, end)) continue;
        for (number first = top; first < end; first += height)
            for (number t = 0; t < sweep->count; t++)
                NAME(apply)(sweep, &sweep->terms[t], v[t], first, first + height < end ? height : end - first);
    }
}

static void NAME(sweep)(struct sweep *sweep) {
    run_parts(NAME(sweep_part), sweep, sweep->parts);
    for (number t = 0; t < sweep->count; t++)
        for (number part = 1; part < sweep->parts && sweep->terms[t].kind == COMBINE; part++) {
            real *total = sweep->terms[t].v, *sums = NAME(sums_of)(sweep, t, part);
            for (number j = 0, size = sweep->terms[t].count * sweep->columns; j < size; j++) total[j] += sums[j];
        }
}
