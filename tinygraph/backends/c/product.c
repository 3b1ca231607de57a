/* c[i, j] = (or +=) alpha * the sum over k of a[i, k] * b[k, j]

   Each of i, j and k may count through several axes with any strides. So this is a matrix product,
   and also a convolution or one of its gradients, with no copy of the image's patches.

   A block of b is copied into panels, each one tile wide, which stay in the cache. A tile of c then
   stays in registers while k runs, taking vectors from a panel and single numbers from a. */
#include "vectors.h"

enum { HIGH = 6, WIDTH = WIDE * LANES }; /* a tile's rows and columns */
enum { BLOCK = BLOCK_BYTES / sizeof(real), MOST_ROWS = 192, MOST_COLUMNS = 512, MOST_DEPTH = 1024 };
enum split { BY_BATCH, BY_ROWS, BY_COLUMNS, BY_DEPTH }; /* what the threads divide */

/* An index over `count` axes. For each: its length, and its stride in two of the three arrays. */
struct axes { number count; struct { number length, first, second; } axis[]; };

/* The offsets in those two arrays, for `count` values of the index from `start`. */
static void find_offsets(const struct axes *axes, number start, number count, number *first, number *second) {
    const number last = axes->count - 1;
    for (number done = 0; done < count;) {
        number rest = start + done, in_first = 0, in_second = 0;
        const number run = SMALLER(axes->axis[last].length - rest % axes->axis[last].length, count - done);
        for (number d = last; d >= 0; rest /= axes->axis[d--].length) {
            in_first += rest % axes->axis[d].length * axes->axis[d].first;
            in_second += rest % axes->axis[d].length * axes->axis[d].second;
        }
        const number first_stride = axes->axis[last].first, second_stride = axes->axis[last].second;
        for (number i = 0; i < run; i++) {
            first[done + i] = in_first + i * first_stride;
            second[done + i] = in_second + i * second_stride;
        }
        done += run;
    }
}

static number length_of(const struct axes *axes) {
    number length = 1;
    for (number d = 0; d < axes->count; d++) length *= axes->axis[d].length;
    return length;
}

static int are_adjacent(const number *offsets, number count) {
    number gaps = 0;
    for (number i = 0; i < count; i++) gaps |= offsets[i] - offsets[0] - i;
    return !gaps;
}

/* The part of the product that is being worked on. a_k[k] is the offset in a for that k, and so on. */
struct block {
    const real *a, *b;
    real *c, *panels, alpha;
    number columns, depth, adds;
    number a_i[MOST_ROWS], c_i[MOST_ROWS], b_j[MOST_COLUMNS], c_j[MOST_COLUMNS], a_k[MOST_DEPTH], b_k[MOST_DEPTH];
    number c_lanes[MOST_COLUMNS / LANES]; /* for each vector of c its lanes, negative if they are not adjacent */
};

INLINE real *place_in_panels(const struct block *block, number k, number j) {
    return block->panels + (j / WIDTH * block->depth + k) * WIDTH + j % WIDTH;
}

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (int __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

/* Rows become columns, in a square of 4 floats or of 2 doubles. */
INLINE void transpose(quarter *x) {
#if IS_SINGLE
    const quarter low = SHUFFLE(x[0], x[1], 0, 4, 1, 5), next_low = SHUFFLE(x[2], x[3], 0, 4, 1, 5);
    const quarter high = SHUFFLE(x[0], x[1], 2, 6, 3, 7), next_high = SHUFFLE(x[2], x[3], 2, 6, 3, 7);
    x[0] = SHUFFLE(low, next_low, 0, 1, 4, 5), x[1] = SHUFFLE(low, next_low, 2, 3, 6, 7);
    x[2] = SHUFFLE(high, next_high, 0, 1, 4, 5), x[3] = SHUFFLE(high, next_high, 2, 3, 6, 7);
#else
    const quarter first = {x[0][0], x[1][0]}, second = {x[0][1], x[1][1]};
    x[0] = first, x[1] = second;
#endif
}

/* Where b is transposed, move squares of it: read along k, and write along j. */
static void pack_by_squares(const struct block *block, number j, number lanes) {
    enum { SIDE = sizeof(quarter) / sizeof(real) };
    real *to = place_in_panels(block, 0, j);
    const number *b_j = block->b_j + j, *b_k = block->b_k;
    for (number k = 0, rows; k < block->depth; k += rows, to += rows * WIDTH) {
        const real *from = block->b + b_k[k];
        number lane = 0;
        rows = k + SIDE <= block->depth && are_adjacent(b_k + k, SIDE) ? SIDE : 1;
        if (lanes < LANES) for (number row = 0; row < rows; row++) store(to + row * WIDTH, (vector){0}, LANES);
        for (; rows == SIDE && lane + SIDE <= lanes; lane += SIDE) {
            quarter x[SIDE];
            EACH(i, SIDE) x[i] = *(const quarter *)(from + b_j[lane + i]);
            transpose(x);
            EACH(i, SIDE) *(quarter *)(to + i * WIDTH + lane) = x[i];
        }
        for (; lane < lanes; lane++)
            for (number row = 0; row < rows; row++) to[row * WIDTH + lane] = from[b_j[lane] + row];
    }
}

static void pack(const struct block *block) {
    number adjacent[MOST_COLUMNS / LANES], count = 0; /* the first columns of the vectors that one load can read */
    for (number j = 0; j < block->columns; j += LANES) {
        const number lanes = SMALLER(LANES, block->columns - j);
        if (are_adjacent(block->b_j + j, lanes)) adjacent[count++] = j;
        else pack_by_squares(block, j, lanes);
    }
    const number depth = block->depth, columns = block->columns, *b_j = block->b_j;
    real *panels = block->panels;
    for (number k = 0; count && k < depth; k++) {
        const real *row = block->b + block->b_k[k], *ahead = block->b + block->b_k[SMALLER(k + 4, depth - 1)];
        for (number v = 0; v < count; v++) {
            const unsigned long long j = adjacent[v];
            __builtin_prefetch(ahead + b_j[j]);
            const vector x = load(row + b_j[j], SMALLER(LANES, columns - (number)j));
            store(panels + (j / WIDTH * depth + k) * WIDTH + j % WIDTH, x, LANES);
        }
    }
}

/* For a tile at an edge, or one whose columns are not adjacent in c. */
__attribute__((noinline)) static void put_tile(const struct block *block, number i, number rows, number j, number wide,
                                               vector (*results)[WIDE]) {
    for (number w = 0; w < wide; w++) {
        const number *c_j = block->c_j + j + w * LANES, lanes = block->c_lanes[j / LANES + w];
        for (number r = 0; r < rows; r++) {
            real *row = block->c + block->c_i[i + r];
            const vector x = results[r][w];
            if (lanes > 0) store(row + c_j[0], x + load(row + c_j[0], block->adds ? lanes : 0), lanes);
            for (number lane = 0; lane < -lanes; lane++) row[c_j[lane]] = x[lane] + (block->adds ? row[c_j[lane]] : 0);
        }
    }
}

/* `rows` rows from i, and `wide` vectors from j. `high` and `wide` are constants where this is inlined. */
INLINE void tile(const number high, const number wide, const struct block *block, number i, number rows, number j) {
    const real *a[HIGH], *panel = place_in_panels(block, 0, j);
    const number *a_k = block->a_k, depth = block->depth;
    vector sums[HIGH][WIDE];
    EACH(r, high) {
        const number row = i + SMALLER(r, rows - 1);
        a[r] = block->a + block->a_i[row];
        EACH(w, wide) sums[r][w] = (vector){0};
        EACH(w, wide) __builtin_prefetch(block->c + block->c_i[row] + block->c_j[j + w * LANES], 1);
    }
    for (number k = 0; k < depth; k++, panel += WIDTH) {
        vector b[WIDE];
        EACH(w, wide) b[w] = load(panel + w * LANES, LANES);
        EACH(r, high) {
            const real factor = a[r][a_k[k]];
            EACH(w, wide) sums[r][w] += factor * b[w];
        }
    }
    const real alpha = block->alpha;
    number c_j[WIDE], is_whole = rows == high;
    EACH(w, wide) c_j[w] = block->c_j[j + w * LANES], is_whole &= block->c_lanes[j / LANES + w] == LANES;
    if (is_whole) {
        const number adds = block->adds;
        EACH(r, high) {
            real *row = block->c + block->c_i[i + r];
            EACH(w, wide) store(row + c_j[w], alpha * sums[r][w] + (adds ? load(row + c_j[w], LANES) : (vector){0}), LANES);
        }
    } else {
        vector results[HIGH][WIDE];
        EACH(r, high) EACH(w, wide) results[r][w] = alpha * sums[r][w];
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
TILES(2) TILES(4) TILES(6)
static tile_function *const tiles[3][4] = {
    {tile_2_by_1, tile_2_by_2, tile_2_by_3, tile_2_by_4},
    {tile_4_by_1, tile_4_by_2, tile_4_by_3, tile_4_by_4},
    {tile_6_by_1, tile_6_by_2, tile_6_by_3, tile_6_by_4},
};

static void multiply_rows(const struct block *block, number count) {
    for (number i = 0, rows; i < count; i += rows) {
        const number left = count - i;
        rows = left == 7 || left == 8 ? 4 : SMALLER(HIGH, left); /* two rows alone would not keep the core busy */
        for (number j = 0; j < block->columns; j += WIDTH) {
            const number wide = SMALLER(WIDE, (block->columns - j + LANES - 1) / LANES);
            tiles[(rows - 1) / 2][wide - 1](block, i, rows, j);
        }
    }
}

struct range { number start, stop; };

/* The size of pieces that are about equal, at most `most`, and a multiple of `unit`. */
static number piece_of(struct range range, number most, number unit) {
    const number units = (range.stop - range.start + unit - 1) / unit, pieces = (units + most / unit - 1) / (most / unit);
    return (units + pieces - 1) / pieces * unit;
}

/* With `keeps`, each block has panels of its own; if they `are_packed` already, b is not read. */
static void multiply(struct block *block, const struct axes *const *axes, const struct range *ranges, int keeps,
                     int are_packed) {
    const struct range rows = ranges[0], columns = ranges[1], depth = ranges[2];
    const number adds = block->adds, is_shallow = depth.stop - depth.start <= BLOCK / MOST_COLUMNS;
    const number width = piece_of(columns, is_shallow ? MOST_COLUMNS : MOST_COLUMNS / 2, WIDTH);
    const number height = piece_of(depth, SMALLER(MOST_DEPTH, BLOCK / width), 4);
    for (number j = columns.start; j < columns.stop; j += width) {
        block->columns = SMALLER(width, columns.stop - j);
        find_offsets(axes[1], j, block->columns, block->b_j, block->c_j);
        for (number v = 0; v * LANES < block->columns; v++) {
            const number lanes = SMALLER(LANES, block->columns - v * LANES);
            block->c_lanes[v] = are_adjacent(block->c_j + v * LANES, lanes) ? lanes : -lanes;
        }
        for (number k = depth.start; k < depth.stop; k += height) {
            block->depth = SMALLER(height, depth.stop - k);
            block->adds = adds || k > depth.start;
            find_offsets(axes[2], k, block->depth, block->a_k, block->b_k);
            if (!are_packed) pack(block);
            for (number i = rows.start; i < rows.stop; i += MOST_ROWS) {
                const number count = SMALLER(MOST_ROWS, rows.stop - i);
                find_offsets(axes[0], i, count, block->a_i, block->c_i);
                multiply_rows(block, count);
            }
            if (keeps) block->panels += block->depth * ((block->columns + WIDTH - 1) / WIDTH * WIDTH);
        }
    }
}

/* The fields are those of `Contraction` in products.py. The axes of i, j and k follow them. */
struct settings {
    number adds, split, unit, parts, room, keeps;
    number batch, a_stride, b_stride, c_stride;
};

KERNEL(kernel) {
    const struct settings *settings = (const struct settings *)numbers;
    const struct axes *axes[3];
    struct range all[4] = {{0, settings->batch}}, *ranges = all + 1;
    numbers += sizeof *settings / sizeof(number);
    for (int index = 0; index < 3; numbers += 1 + 3 * axes[index++]->count) {
        axes[index] = (const struct axes *)numbers;
        ranges[index] = (struct range){0, length_of(axes[index])};
    }
    const number c_size = ranges[0].stop * ranges[1].stop, part = start;
    struct range *share = &all[settings->split];
    const number length = share->stop, units = (length + settings->unit - 1) / settings->unit;
    share->start = units * start / settings->parts * settings->unit;
    share->stop = SMALLER(length, units * stop / settings->parts * settings->unit);

    /* Threads that divide k each need a c of their own. They are added up afterwards. */
    const int has_own_c = settings->split == BY_DEPTH && part > 0;
    real *c = has_own_c ? (real *)pointers[5] + (part - 1) * c_size : (real *)pointers[2];
    const int are_packed = settings->keeps && *(const number *)pointers[6] > 0; /* a loop's counter */
    for (number item = all[0].start; item < all[0].stop; item++) {
        struct block block;
        block.a = (const real *)pointers[0] + item * settings->a_stride;
        block.b = (const real *)pointers[1] + item * settings->b_stride;
        block.c = c + item * settings->c_stride;
        block.alpha = *(const real *)pointers[3];
        block.panels = (real *)(pointers[4] + part * settings->room);
        block.adds = settings->adds && !has_own_c;
        multiply(&block, axes, ranges, settings->keeps, are_packed);
    }
    return 0;
}
