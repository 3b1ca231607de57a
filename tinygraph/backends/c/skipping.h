/* The way to multiply when many numbers of a are 0, as behind relu, dropout or max pooling.

   A panel of b is copied, and fills most of the nearest cache. For each row of a, one word has a bit
   for each k of the panel whose factor is not 0. A row of sums stays in registers while just those
   rows of the panel pass.

   0 times infinity is NaN, so nothing is skipped in a panel that is not finite. */

enum { DEEP = WORD_BITS };                 /* a panel's rows */
enum { MOST_VECTORS = BYTES == 64 ? 8 : 12 }; /* in a row of a panel */
enum { WIDTH = MOST_VECTORS * LANES };
enum { MOST_ROWS = 256, MOST_DEPTH = 2048 / sizeof(real) }; /* of a block of a */
enum { AHEAD = 12 };                         /* rows of b that are fetched before they are needed */

/* The start of a thread's room. The panels follow. contraction.py knows the size. */
struct room {
    vector sums[MOST_ROWS * MOST_VECTORS]; /* over the panels so far */
    real factors[MOST_ROWS * MOST_DEPTH];  /* for each panel, DEEP of each row */
    word nonzero[MOST_DEPTH / DEEP][MOST_ROWS];
};
_Static_assert(sizeof(struct room) <= 656 * 1024, "the room is too small");

struct panel {
    number is_finite;
    _Alignas(64) vector rows[]; /* DEEP rows, one after another */
};

/* Columns that are adjacent in c, and share a vector. */
struct columns {
    number lanes, in_c;
    number b_j[LANES];
    int are_adjacent_in_b;
};

/* The part of the product that is being worked on. */
struct block {
    const struct product *product;
    struct room *room;
    number rows, depth, wide, adds;
    number a_i[MOST_ROWS], c_i[MOST_ROWS];
    number a_k[MOST_DEPTH], b_k[MOST_DEPTH];
    struct columns columns[MOST_VECTORS];
};

INLINE real *factors_for(const struct block *block, number k) {
    return block->room->factors + k * block->rows;
}

/* Copy each row's factors for the panel that starts at k, and find those that are not 0. */
static void copy_factors(const struct block *block, number k) {
    const real *a = block->product->a;
    const number count = SMALLER(DEEP, block->depth - k);
    const number rows = block->rows;
    real *factors = factors_for(block, k);
    for (number first = 0; first < count; first += LANES) {
        const number *a_k = block->a_k + k + first;
        const number lanes = SMALLER(LANES, count - first);
        gather((struct gathering){a, block->a_i, a_k, rows, lanes, factors + first, DEEP});
    }
    for (number i = 0; i < rows; i++) {
        word found = 0;
        for (number first = 0; first < count; first += LANES) {
            found |= (word)nonzero_lanes(load(factors + i * DEEP + first, LANES)) << first;
        }
        block->room->nonzero[k / DEEP][i] = found;
    }
}

/* Put the columns from j on into so many vectors. Returns the first column that is left. */
static number find_columns(struct block *block, number j, number wide) {
    const struct axes *axes = block->product->axes[J];
    const number stop = block->product->ranges[J].stop;
    for (block->wide = 0; block->wide < wide && j < stop; block->wide++) {
        struct columns *columns = &block->columns[block->wide];
        const number count = SMALLER(LANES, stop - j);
        number c_j[LANES];
        find_offsets(axes, j, count, columns->b_j, c_j);
        const number in_b = adjacent_run(columns->b_j, count);
        const number in_c = adjacent_run(c_j, count);
        /* A run of b is not gathered for the sake of a few more lanes. */
        columns->are_adjacent_in_b = axes->axis[axes->count - 1].first_stride == 1;
        columns->lanes = columns->are_adjacent_in_b ? SMALLER(in_b, in_c) : in_c;
        columns->in_c = c_j[0];
        j += columns->lanes;
    }
    return j;
}

static int are_finite(const vector *vectors, number count) {
    typedef word words __attribute__((vector_size(BYTES)));
    words differences = {0}; /* x - x has no bit set, unless it is NaN */
    for (number i = 0; i < count; i++) differences |= (words)(vectors[i] - vectors[i]);
    return !nonzero_lanes((vector)differences);
}

/* Copy `count` rows of b from k. */
static void pack(const struct block *block, number k, number count, struct panel *panel) {
    const number wide = block->wide;
    const real *b = block->product->b;
    const number *b_k = block->b_k + k;
    const struct columns *columns = block->columns;
    if (columns->are_adjacent_in_b) {
        for (number row = 0; row < count; row++) {
            const real *ahead = b + block->b_k[SMALLER(k + row + AHEAD, block->depth - 1)];
            for (number w = 0; w < wide; w++) {
                __builtin_prefetch(ahead + columns[w].b_j[0] + LANES - 1);
                panel->rows[row * wide + w] = load(b + b_k[row] + columns[w].b_j[0], columns[w].lanes);
            }
        }
    } else {
        for (number w = 0; w < wide; w++) {
            real *to = (real *)(panel->rows + w);
            gather((struct gathering){b, b_k, columns[w].b_j, count, columns[w].lanes, to, wide * LANES});
        }
    }
    panel->is_finite = are_finite(panel->rows, count * wide);
}

INLINE void put_row(const number wide, const struct block *block, number i, const vector *sums) {
    real *row = block->product->c + block->c_i[i];
    const real *ahead = block->product->c + block->c_i[SMALLER(i + AHEAD / 4, block->rows - 1)];
    const real alpha = block->product->alpha;
    const number adds = block->adds;
    EACH(w, wide) {
        real *to = row + block->columns[w].in_c;
        const number lanes = block->columns[w].lanes;
        __builtin_prefetch(ahead + block->columns[w].in_c + LANES - 1, 1);
        const vector old = adds ? load(to, lanes) : (vector){0};
        store(to, alpha * sums[w] + old, lanes);
    }
}

/* Makes the compiler form this address once. A load that adds two registers is slower. */
#define IN_REGISTER(address) __asm__("" : "+r"(address))

/* The terms from k on that one panel has, for all the block's rows. `wide` is a constant. */
INLINE void add_panel(const number wide, const struct block *block, number k, struct panel *panel) {
    const number count = SMALLER(DEEP, block->depth - k);
    const word every = ~(word)0 >> (DEEP - count);
    const word needed = panel->is_finite ? 0 : every;
    const word *nonzero = block->room->nonzero[k / DEEP];
    const int is_first = k == 0;
    const int is_last = k + count == block->depth;

    for (number i = 0; i < block->rows; i++) {
        const real *a = factors_for(block, k) + i * DEEP;
        vector *so_far = block->room->sums + i * wide;
        vector sums[MOST_VECTORS];
        EACH(w, wide) sums[w] = is_first ? (vector){0} : so_far[w];
        for (word left = nonzero[i] | needed; left; left &= left - 1) {
            const number row = lowest_bit(left);
            const real factor = a[row];
            const vector *b = panel->rows + row * wide;
            IN_REGISTER(b);
            EACH(w, wide) sums[w] += factor * b[w];
        }
        if (is_last) put_row(wide, block, i, sums);
        else EACH(w, wide) so_far[w] = sums[w];
    }
}

/* A function for each width of panel. */
typedef void panel_function(const struct block *block, number k, struct panel *panel);
#define PANEL(wide) \
    static void panel_##wide(const struct block *block, number k, struct panel *panel) { \
        if (wide <= MOST_VECTORS) add_panel(SMALLER(wide, MOST_VECTORS), block, k, panel); \
    }
PANEL(1) PANEL(2) PANEL(3) PANEL(4) PANEL(5) PANEL(6)
PANEL(7) PANEL(8) PANEL(9) PANEL(10) PANEL(11) PANEL(12)
static panel_function *const panel_functions[] = {
    panel_1, panel_2, panel_3, panel_4, panel_5, panel_6,
    panel_7, panel_8, panel_9, panel_10, panel_11, panel_12,
};

/* Returns the place for the next panel. */
static char *multiply_block(struct block *block, char *place) {
    const struct product *product = block->product;
    const struct axes *axes = product->axes[J];
    const struct range columns = product->ranges[J];
    const number run = SMALLER(axes->axis[axes->count - 1].length, columns.stop - columns.start);
    const number vectors = divide_up(columns.stop - columns.start, run) * divide_up(run, LANES);
    const number wide = piece_of((struct range){0, vectors}, MOST_VECTORS, 1);
    number j = columns.start;
    while (j < columns.stop) {
        j = find_columns(block, j, wide);
        for (number k = 0; k < block->depth; k += DEEP) {
            struct panel *panel = (struct panel *)place;
            if (!product->is_packed) pack(block, k, SMALLER(DEEP, block->depth - k), panel);
            panel_functions[block->wide - 1](block, k, panel);
            if (product->keeps) place += sizeof(struct panel) + DEEP * block->wide * sizeof(vector);
        }
    }
    return place;
}

static void multiply(const struct product *product) {
    const struct range rows = product->ranges[I];
    const struct range depth = product->ranges[K];
    const number height = piece_of(rows, MOST_ROWS, LANES);
    struct block block;
    block.product = product;
    block.room = (struct room *)product->room;
    for (number i = rows.start; i < rows.stop; i += height) {
        block.rows = SMALLER(height, rows.stop - i);
        find_offsets(product->axes[I], i, block.rows, block.a_i, block.c_i);
        char *place = (char *)(block.room + 1);
        for (number k = depth.start; k < depth.stop; k += MOST_DEPTH) {
            block.depth = SMALLER(MOST_DEPTH, depth.stop - k);
            block.adds = product->adds || k > depth.start;
            find_offsets(product->axes[K], k, block.depth, block.a_k, block.b_k);
            for (number first = 0; first < block.depth; first += DEEP) copy_factors(&block, first);
            place = multiply_block(&block, place);
        }
    }
}
