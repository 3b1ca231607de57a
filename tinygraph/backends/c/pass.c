/* Products of a matrix M with a few vectors, all in one pass over its rows.

   With so few vectors the time goes into reading M, so a backward product and an update share a pass. */
#include "vectors.h"

/* One product. u has a number for each row, and v is as long as a row. There are `count` of each:
   element (k, i) of u is u[k * u_next + i * u_step], and the v's lie end to end. */
enum kind { DOT /* u = M v */, COMBINE /* v = u M */, UPDATE /* M += alpha u' v */ };
struct term { enum kind kind; number count; real alpha; void *u; number u_next, u_step; void *v; };
struct pass { void *matrix; number rows, columns, count; struct term *terms; };

enum { STRIPE = 128 }; /* rows; a pass that runs backwards reverses the stripes, not the rows in one */
#define MAY_SKIP(pass) (pass->rows * pass->columns >= 4096) /* rows of zeros; in a small matrix that gains nothing */

/* Either file defines `pass_over`. A program builds only the variants that it uses. */
#if VARIANT
#include "thin.h"
#else
#include "tiled.h"
#endif

/* Each part keeps to its own rows, which so stay in its core's cache.

   The pointers are M, and for each term alpha, u, v, and room for the other parts' own sums of a COMBINE.
   The numbers are rows, columns, parts, backwards and count, and for each term kind, count, u_next and u_step. */
KERNEL(kernel) {
    const number rows = numbers[0], columns = numbers[1], parts = numbers[2], backwards = numbers[3];
    const number count = numbers[4], part = start;
    struct term terms[count];
    real *v[count];
    for (number t = 0; t < count; t++) {
        char *const *p = pointers + 1 + 4 * t;
        const number *n = numbers + 5 + 4 * t, size = n[1] * columns;
        terms[t] = (struct term){n[0], n[1], *(real *)p[0], p[1], n[2], n[3], p[2]};
        v[t] = n[0] == COMBINE && part ? (real *)p[3] + (part - 1) * size : (real *)p[2];
        if (n[0] == COMBINE) __builtin_memset(v[t], 0, size * sizeof(real));
    }
    const struct pass pass = {pointers[0], rows, columns, count, terms};
    const number first = rows * part / parts, last = rows * (part + 1) / parts;
    const number stripes = (last - first + STRIPE - 1) / STRIPE;
    for (number stripe = 0; stripe < stripes; stripe++) {
        const number top = first + STRIPE * (backwards ? stripes - 1 - stripe : stripe);
        pass_over(&pass, v, top, SMALLER(top + STRIPE, last));
    }
    return 0;
}
