/* Copying numbers from anywhere into whole vectors. */
#include "squares.h"

/* Lane l of vector v is source[lines[v] + lanes[l]], and the lanes that are left over are 0. */
struct gathering {
    const real *source;
    const number *lines, *lanes;
    number line_count, lane_count;
    real *target;
    number apart; /* from one vector of the target to the next */
};

/* For lanes that lie side by side in the source, in one run or in a few. */
static void gather_by_runs(const struct gathering g) {
    number lane = 0;
    while (lane < g.lane_count) {
        const number run = adjacent_run(g.lanes + lane, g.lane_count - lane);
        const number stored = lane == 0 ? LANES : run;
        const real *from = g.source + g.lanes[lane];
        for (number v = 0; v < g.line_count; v++) {
            store(g.target + v * g.apart + lane, load(from + g.lines[v], run), stored);
        }
        lane += run;
    }
}

/* Where the lines lie side by side instead, the source is transposed, and goes by squares. */
static void gather_by_squares(const struct gathering g) {
    enum { CACHE_LINE = 64 / sizeof(real), AHEAD = 4 * CACHE_LINE };
    number v = 0;
    while (v < g.line_count) {
        const real *from = g.source + g.lines[v];
        real *to = g.target + v * g.apart;
        const int has_squares = v + SIDE <= g.line_count && are_adjacent(g.lines + v, SIDE);
        const number rows = has_squares ? SIDE : 1;
        if (v % CACHE_LINE < rows) {
            for (number lane = 0; lane < g.lane_count; lane++) __builtin_prefetch(from + g.lanes[lane] + AHEAD, 0, 2);
        }
        if (g.lane_count < LANES) {
            for (number row = 0; row < rows; row++) store(to + row * g.apart, (vector){0}, LANES);
        }
        number lane = 0;
        for (; has_squares && lane + SIDE <= g.lane_count; lane += SIDE) {
            move_square(from, g.lanes + lane, to + lane, g.apart);
        }
        for (; lane < g.lane_count; lane++) {
            for (number row = 0; row < rows; row++) to[row * g.apart + lane] = from[g.lanes[lane] + row];
        }
        v += rows;
    }
}

static void gather(const struct gathering g) {
    number runs = 1;
    for (number lane = 1; lane < g.lane_count; lane++) runs += g.lanes[lane] != g.lanes[lane - 1] + 1;
    if (runs <= 1 + g.lane_count / 8) gather_by_runs(g);
    else gather_by_squares(g);
}
