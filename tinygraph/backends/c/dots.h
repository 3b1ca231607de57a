/* The way to multiply when a and b are both contiguous along k, as for the gradient of a filter.

   Each number of c is then a dot product, with the vectors along k. Nothing is copied, and no lane
   is idle however few the rows and columns are. */

enum { HIGH = WIDE == 4 ? 5 : 3, MOST_WIDE = 4 }; /* a tile's rows and columns */
enum { MOST_STEPS = 4096 / BYTES };               /* in a stretch of k; it should stay in the cache */

/* One vector of a row of a, and of a column of b. */
struct step { number in_a, in_b, lanes; };

struct stretch {
    struct step steps[MOST_STEPS]; /* those with all lanes from the start, and the others from the end */
    number whole_count, first_partial;
    int adds;
};

/* Returns the first k that is left for the next stretch. */
static number find_steps(const struct product *product, number k, struct stretch *stretch) {
    const struct axes *axes = product->axes[K];
    const number run = axes->axis[axes->count - 1].length;
    const number stop = product->ranges[K].stop;
    stretch->whole_count = 0;
    stretch->first_partial = MOST_STEPS;
    struct step step;
    number run_end = k;
    while (k < stop && stretch->whole_count < stretch->first_partial) {
        if (k == run_end) {
            find_offsets(axes, k, 1, &step.in_a, &step.in_b);
            run_end = SMALLER(stop, (k / run + 1) * run);
        }
        step.lanes = SMALLER(LANES, run_end - k);
        if (step.lanes == LANES) {
            stretch->steps[stretch->whole_count] = step;
            stretch->whole_count++;
        } else {
            stretch->first_partial--;
            stretch->steps[stretch->first_partial] = step;
        }
        step.in_a += step.lanes;
        step.in_b += step.lanes;
        k += step.lanes;
    }
    return k;
}

/* Some rows of a, or some columns of b: where they start there, and in c. */
struct lines { number count, starts[HIGH + 1], in_c[HIGH + 1]; };

INLINE void take_step(const number wide, number lanes, const struct step *step,
                      const real **a, const real **b, vector (*sums)[MOST_WIDE]) {
    vector x[HIGH];
    EACH(r, HIGH) x[r] = load(a[r] + step->in_a, lanes);
    EACH(w, wide) {
        const vector y = load(b[w] + step->in_b, lanes);
        EACH(r, HIGH) sums[r][w] += x[r] * y;
    }
}

INLINE void tile(const number wide, const struct product *product, const struct stretch *stretch,
                 const struct lines *rows, const struct lines *columns) {
    const real *a[HIGH];
    const real *b[MOST_WIDE];
    vector sums[HIGH][MOST_WIDE];
    EACH(r, HIGH) a[r] = product->a + rows->starts[SMALLER(r, rows->count - 1)];
    EACH(w, wide) b[w] = product->b + columns->starts[w];
    EACH(r, HIGH) EACH(w, wide) sums[r][w] = (vector){0};

    const struct step *steps = stretch->steps;
    for (number s = 0; s < stretch->whole_count; s++) take_step(wide, LANES, steps + s, a, b, sums);
    for (number s = stretch->first_partial; s < MOST_STEPS; s++) {
        take_step(wide, steps[s].lanes % LANES, steps + s, a, b, sums);
    }

    real totals[HIGH][MOST_WIDE];
    EACH(r, HIGH) EACH(w, wide) totals[r][w] = total(sums[r][w]);
    for (number r = 0; r < rows->count; r++) {
        EACH(w, wide) {
            real *to = product->c + rows->in_c[r] + columns->in_c[w];
            *to = product->alpha * totals[r][w] + (stretch->adds ? *to : 0);
        }
    }
}

static struct lines lines_from(const struct product *product, enum index index, number first, number most) {
    struct lines lines = {SMALLER(most, product->ranges[index].stop - first)};
    find_offsets(product->axes[index], first, lines.count, lines.starts, lines.in_c);
    return lines;
}

static void multiply(const struct product *product) {
    const struct range *ranges = product->ranges;
    struct stretch stretch;
    number k = ranges[K].start;
    while (k < ranges[K].stop) {
        stretch.adds = product->adds || k > ranges[K].start;
        k = find_steps(product, k, &stretch);
        for (number j = ranges[J].start; j < ranges[J].stop; j += MOST_WIDE) {
            const struct lines columns = lines_from(product, J, j, MOST_WIDE);
            for (number i = ranges[I].start; i < ranges[I].stop; i += HIGH) {
                const struct lines rows = lines_from(product, I, i, HIGH);
                if (columns.count == 4) tile(4, product, &stretch, &rows, &columns);
                if (columns.count == 3) tile(3, product, &stretch, &rows, &columns);
                if (columns.count == 2) tile(2, product, &stretch, &rows, &columns);
                if (columns.count == 1) tile(1, product, &stretch, &rows, &columns);
            }
        }
    }
}
