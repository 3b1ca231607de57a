/* An index that counts through several axes, and the offsets to which it leads. */
#include "vectors.h"

INLINE number divide_up(number count, number unit) { return (count + unit - 1) / unit; }

/* An axis has a stride in two of the three arrays. */
struct axis { number length, first_stride, second_stride; };

/* The axes that one of i, j and k counts through. */
struct axes { number count; struct axis axis[]; };

/* The offsets in those two arrays, for `count` values of the index from `start`. */
static void find_offsets(const struct axes *axes, number start, number count,
                         number *first, number *second) {
    const struct axis last = axes->axis[axes->count - 1];
    number done = 0;
    while (done < count) {
        number rest = start + done;
        const number left_on_last_axis = last.length - rest % last.length;
        const number run = SMALLER(left_on_last_axis, count - done);
        number in_first = 0;
        number in_second = 0;
        for (number d = axes->count - 1; d >= 0; d--) {
            const struct axis axis = axes->axis[d];
            const number position = rest % axis.length;
            in_first += position * axis.first_stride;
            in_second += position * axis.second_stride;
            rest /= axis.length;
        }
        for (number i = 0; i < run; i++) {
            first[done + i] = in_first + i * last.first_stride;
            second[done + i] = in_second + i * last.second_stride;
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

/* How many offsets follow each other from the first on, up to `most`. */
static number adjacent_run(const number *offsets, number most) {
    number count = 1;
    while (count < most && offsets[count] == offsets[0] + count) count++;
    return count;
}

struct range { number start, stop; };

/* The size of pieces that are about equal, at most `most`, and a multiple of `unit`. */
static number piece_of(struct range range, number most, number unit) {
    const number units = divide_up(range.stop - range.start, unit);
    const number pieces = divide_up(units, most / unit);
    return divide_up(units, pieces) * unit;
}
