/* A copy whose source is contiguous along one axis, and whose target along another. */
#include "axes.h"
#include "squares.h"

enum { BAND = 16 }; /* rows of the source that are read side by side, to fill whole cache lines */

/* The source's rows lie `from_apart`, and become the columns of rows that lie `to_apart`. */
struct settings { number rows, columns, from_apart, to_apart; };

static void copy_band(const struct settings is, number rows, const real *from, real *to) {
    number offsets[SIDE];
    EACH(i, SIDE) offsets[i] = i * is.from_apart;
    const number square_rows = rows / SIDE * SIDE;
    const number square_columns = is.columns / SIDE * SIDE;
    for (number j = 0; j < square_columns; j += SIDE) {
        EACH(i, SIDE) __builtin_prefetch(to + (j + i) * is.to_apart + 2 * BAND, 1); /* for later bands */
        for (number i = 0; i < square_rows; i += SIDE) {
            move_square(from + i * is.from_apart + j, offsets, to + j * is.to_apart + i, is.to_apart);
        }
    }
    for (number i = 0; i < rows; i++) {
        for (number j = i < square_rows ? square_columns : 0; j < is.columns; j++) {
            to[j * is.to_apart + i] = from[i * is.from_apart + j];
        }
    }
}

/* The other axes follow the settings. The threads divide the bands of all the matrices. */
KERNEL(kernel) {
    const struct settings *settings = (const void *)numbers;
    const struct axes *others = (const void *)(settings + 1);
    const number bands = divide_up(settings->rows, BAND);
    for (number band = start; band < stop; band++) {
        number in_source, in_target;
        find_offsets(others, band / bands, 1, &in_source, &in_target);
        const number top = band % bands * BAND;
        const real *from = (const real *)pointers[0] + in_source + top * settings->from_apart;
        real *to = (real *)pointers[1] + in_target + top;
        copy_band(*settings, SMALLER(BAND, settings->rows - top), from, to);
    }
    return 0;
}
