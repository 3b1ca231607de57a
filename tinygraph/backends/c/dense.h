/* The usual way to multiply.

   A block of b is copied into panels, each one tile wide, which stay in the cache. A tile of c then
   stays in registers while k runs, taking vectors from a panel and single numbers from a. */

enum { HIGH = 6, WIDTH = WIDE * LANES }; /* a tile's rows and columns */
enum { BLOCK = BLOCK_BYTES / sizeof(real) };
enum { MOST_ROWS = 192, MOST_COLUMNS = 512, MOST_DEPTH = 1024 };
enum { DEEP = 256 }; /* so many terms always fit in one block, and reach c as one sum */
enum { FEW_ROWS = 4 * HIGH }; /* use each number of b too seldom to repay a copy */

/* Row k of a panel starts at `start + offsets[k]`. */
struct panel {
    const real *start;
    const number *offsets;
};

/* The part of the product that is being worked on. */
struct block {
    const real *a, *b;
    real *c, *panels, alpha;
    number columns, depth, adds;
    /* a_k[k] is the offset in a for that k, and so on. */
    number a_i[MOST_ROWS], c_i[MOST_ROWS];
    number b_j[MOST_COLUMNS], c_j[MOST_COLUMNS];
    number a_k[MOST_DEPTH], b_k[MOST_DEPTH];
    number packed_k[MOST_DEPTH]; /* the same for a panel that is a copy */
    struct panel panel[MOST_COLUMNS / WIDTH];
    /* How many lanes each vector of c has. Negative if they are not adjacent. */
    number c_lanes[MOST_COLUMNS / LANES];
};

INLINE real *place_in_panels(const struct block *block, number k, number j) {
    return block->panels + (j / WIDTH * block->depth + k) * WIDTH + j % WIDTH;
}

/* Say where each panel is. With `may_stay`, one that is in one piece in b is read there. */
static void find_panels(struct block *block, int may_stay) {
    for (number j = 0; j < block->columns; j += WIDTH) {
        const int stays = may_stay && j + WIDTH <= block->columns && are_adjacent(block->b_j + j, WIDTH);
        const struct panel in_b = {block->b + block->b_j[j], block->b_k};
        const struct panel copied = {place_in_panels(block, 0, j), block->packed_k};
        block->panel[j / WIDTH] = stays ? in_b : copied;
    }
}

/* Copy the block of b into its panels. Whole vectors go row by row, which is the order in memory. */
static void pack(const struct block *block) {
    const number depth = block->depth;
    struct { number from, to; } whole[MOST_COLUMNS / LANES];
    number count = 0;
    for (number j = 0; j < block->columns; j += LANES) {
        if (block->panel[j / WIDTH].offsets == block->b_k) continue;
        const number lanes = SMALLER(LANES, block->columns - j);
        real *to = place_in_panels(block, 0, j);
        if (lanes == LANES && are_adjacent(block->b_j + j, LANES)) {
            whole[count].from = block->b_j[j];
            whole[count].to = to - block->panels;
            count++;
        } else {
            gather((struct gathering){block->b, block->b_k, block->b_j + j, depth, lanes, to, WIDTH});
        }
    }
    if (count == 0) return;

    for (number k = 0; k < depth; k++) {
        const real *row = block->b + block->b_k[k];
        const real *row_ahead = block->b + block->b_k[SMALLER(k + 4, depth - 1)];
        real *to = block->panels + k * WIDTH;
        for (number v = 0; v < count; v++) {
            __builtin_prefetch(row_ahead + whole[v].from);
            store(to + whole[v].to, load(row + whole[v].from, LANES), LANES);
        }
    }
}

/* For a tile at an edge, or one whose columns are not adjacent in c. */
__attribute__((noinline))
static void put_tile(const struct block *block, number i, number rows, number j, number wide,
                     vector (*results)[WIDE]) {
    for (number w = 0; w < wide; w++) {
        const number *c_j = block->c_j + j + w * LANES;
        const number lanes = block->c_lanes[j / LANES + w];
        for (number r = 0; r < rows; r++) {
            real *row = block->c + block->c_i[i + r];
            const vector x = results[r][w];
            if (lanes > 0) {
                const vector old = load(row + c_j[0], block->adds ? lanes : 0);
                store(row + c_j[0], x + old, lanes);
            } else {
                for (number lane = 0; lane < -lanes; lane++) {
                    const real old = block->adds ? row[c_j[lane]] : 0;
                    row[c_j[lane]] = x[lane] + old;
                }
            }
        }
    }
}

/* `rows` rows from i, and `wide` vectors from j. `high` and `wide` are constants once inlined. */
INLINE void tile(const number high, const number wide,
                 const struct block *block, number i, number rows, number j) {
    const struct panel panel = block->panel[j / WIDTH];
    const number *a_k = block->a_k;
    const number depth = block->depth;
    const real *a[HIGH];
    vector sums[HIGH][WIDE];
    EACH(r, high) {
        const number row = i + SMALLER(r, rows - 1); /* a short tile repeats its last row */
        a[r] = block->a + block->a_i[row];
        EACH(w, wide) sums[r][w] = (vector){0};
        EACH(w, wide) __builtin_prefetch(block->c + block->c_i[row] + block->c_j[j + w * LANES], 1);
    }

    for (number k = 0; k < depth; k++) {
        vector b[WIDE];
        EACH(w, wide) b[w] = load(panel.start + panel.offsets[k] + w * LANES, LANES);
        EACH(r, high) {
            const real factor = a[r][a_k[k]];
            EACH(w, wide) sums[r][w] += factor * b[w];
        }
    }

    const real alpha = block->alpha;
    number c_j[WIDE];
    number is_whole = rows == high;
    EACH(w, wide) {
        c_j[w] = block->c_j[j + w * LANES];
        is_whole &= block->c_lanes[j / LANES + w] == LANES;
    }
    if (is_whole) {
        const number adds = block->adds;
        EACH(r, high) {
            real *row = block->c + block->c_i[i + r];
            EACH(w, wide) {
                const vector old = adds ? load(row + c_j[w], LANES) : (vector){0};
                store(row + c_j[w], alpha * sums[r][w] + old, LANES);
            }
        }
    } else {
        vector results[HIGH][WIDE];
        EACH(r, high) {
            EACH(w, wide) results[r][w] = alpha * sums[r][w];
        }
        put_tile(block, i, rows, j, wide, results);
    }
}

/* A function for each size of tile. As one large function they would take longer to build. */
typedef void tile_function(const struct block *block, number i, number rows, number j);
#define TILE(high, wide) \
    static void tile_##high##_by_##wide(const struct block *block, number i, number rows, number j) { \
        if (wide <= WIDE) tile(high, SMALLER(wide, WIDE), block, i, rows, j); \
    }
#define TILES(high) TILE(high, 1) TILE(high, 2) TILE(high, 3) TILE(high, 4)
TILES(2)
TILES(4)
TILES(6)
static tile_function *const tiles[3][4] = {
    {tile_2_by_1, tile_2_by_2, tile_2_by_3, tile_2_by_4},
    {tile_4_by_1, tile_4_by_2, tile_4_by_3, tile_4_by_4},
    {tile_6_by_1, tile_6_by_2, tile_6_by_3, tile_6_by_4},
};

static void multiply_rows(const struct block *block, number count) {
    number i = 0;
    while (i < count) {
        const number left = count - i;
        /* Six of 7 or 8 rows would leave one or two, which do not keep the core busy. */
        const number rows = left == 7 || left == 8 ? 4 : SMALLER(HIGH, left);
        for (number j = 0; j < block->columns; j += WIDTH) {
            const number wide = SMALLER(WIDE, divide_up(block->columns - j, LANES));
            tiles[(rows - 1) / 2][wide - 1](block, i, rows, j);
        }
        i += rows;
    }
}

static void multiply(const struct product *product) {
    const struct range rows = product->ranges[I];
    const struct range columns = product->ranges[J];
    const struct range depth = product->ranges[K];
    const number is_shallow = depth.stop - depth.start <= BLOCK / MOST_COLUMNS;
    const number width = piece_of(columns, is_shallow ? MOST_COLUMNS : BLOCK / DEEP, WIDTH);
    const number height = piece_of(depth, SMALLER(MOST_DEPTH, BLOCK / width), 4);

    struct block whole;
    struct block *block = &whole;
    block->a = product->a;
    block->b = product->b;
    block->c = product->c;
    block->alpha = product->alpha;
    block->panels = (real *)product->room;
    for (number k = 0; k < height; k++) block->packed_k[k] = k * WIDTH;

    for (number j = columns.start; j < columns.stop; j += width) {
        block->columns = SMALLER(width, columns.stop - j);
        find_offsets(product->axes[J], j, block->columns, block->b_j, block->c_j);
        for (number v = 0; v * LANES < block->columns; v++) {
            const number lanes = SMALLER(LANES, block->columns - v * LANES);
            block->c_lanes[v] = are_adjacent(block->c_j + v * LANES, lanes) ? lanes : -lanes;
        }
        for (number k = depth.start; k < depth.stop; k += height) {
            block->depth = SMALLER(height, depth.stop - k);
            block->adds = product->adds || k > depth.start;
            find_offsets(product->axes[K], k, block->depth, block->a_k, block->b_k);
            find_panels(block, !product->keeps && rows.stop - rows.start <= FEW_ROWS);
            if (!product->is_packed) pack(block);
            for (number i = rows.start; i < rows.stop; i += MOST_ROWS) {
                const number count = SMALLER(MOST_ROWS, rows.stop - i);
                find_offsets(product->axes[I], i, count, block->a_i, block->c_i);
                multiply_rows(block, count);
            }
            if (product->keeps) block->panels += block->depth * divide_up(block->columns, WIDTH) * WIDTH;
        }
    }
}
