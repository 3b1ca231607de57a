/* Transposing, in squares that are a quarter of the widest vector long. */

enum { SIDE = sizeof(quarter) / sizeof(real) };

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
typedef int four_lanes __attribute__((vector_size(16)));
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (four_lanes){__VA_ARGS__})
#endif

/* Rows become columns, in a square of 4 floats or of 2 doubles. */
INLINE void transpose(quarter *x) {
#if IS_SINGLE
    const quarter low = SHUFFLE(x[0], x[1], 0, 4, 1, 5);
    const quarter next_low = SHUFFLE(x[2], x[3], 0, 4, 1, 5);
    const quarter high = SHUFFLE(x[0], x[1], 2, 6, 3, 7);
    const quarter next_high = SHUFFLE(x[2], x[3], 2, 6, 3, 7);
    x[0] = SHUFFLE(low, next_low, 0, 1, 4, 5);
    x[1] = SHUFFLE(low, next_low, 2, 3, 6, 7);
    x[2] = SHUFFLE(high, next_high, 0, 1, 4, 5);
    x[3] = SHUFFLE(high, next_high, 2, 3, 6, 7);
#else
    const quarter first = {x[0][0], x[1][0]};
    const quarter second = {x[0][1], x[1][1]};
    x[0] = first;
    x[1] = second;
#endif
}

/* Copy the square whose rows start at these offsets. Its columns become rows that lie `apart`. */
INLINE void move_square(const real *from, const number *offsets, real *to, number apart) {
    quarter square[SIDE];
    EACH(i, SIDE) square[i] = *(const quarter *)(from + offsets[i]);
    transpose(square);
    EACH(i, SIDE) *(quarter *)(to + i * apart) = square[i];
}
