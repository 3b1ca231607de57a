/* c[i, j] = (or +=) alpha * the sum over k of a[i, k] * b[k, j]

   Each of i, j and k may count through several axes with any strides. So this is a matrix product,
   and also a convolution or one of its gradients, with no copy of the image's patches.

   This file divides the work among the threads. VARIANT says in which way each does its part. */
#include "axes.h"
#include "gather.h"

enum index { I, J, K };
enum split { BY_BATCH, BY_ROWS, BY_COLUMNS, BY_DEPTH }; /* what the threads divide */

/* One thread's part. The axes of i have their strides in a and c, of j in b and c, of k in a and b. */
struct product {
    const real *a, *b;
    real *c, alpha;
    int adds;
    const struct axes *axes[3];
    const struct range *ranges;
    char *room;    /* for copies of b */
    int keeps;     /* whether all those copies are kept, since b is the same in each iteration */
    int is_packed; /* whether an earlier iteration has made them */
};

/* Each file defines `multiply`. */
#if VARIANT == 0
#include "dense.h"
#elif VARIANT == 1
#include "skipping.h"
#else
#include "dots.h"
#endif

/* The fields are those of `Contraction` in products.py. The axes of i, j and k follow them. */
struct settings {
    number adds, split, unit, parts, room, keeps;
    number batch, a_stride, b_stride, c_stride;
};

/* EARLIER_CALLS counts those since the loop began. */
enum pointer { A, B, C, ALPHA, ROOMS, OTHER_CS, EARLIER_CALLS };

KERNEL(kernel) {
    const struct settings *settings = (const struct settings *)numbers;
    numbers += sizeof *settings / sizeof(number);

    struct product product;
    const struct axes **axes = product.axes;
    struct range all[4] = {{0, settings->batch}}; /* in the order of `enum split` */
    struct range *ranges = all + BY_ROWS;
    for (int index = 0; index < 3; index++) {
        axes[index] = (const struct axes *)numbers;
        ranges[index] = (struct range){0, length_of(axes[index])};
        numbers += 1 + 3 * axes[index]->count;
    }
    const number c_size = all[BY_ROWS].stop * all[BY_COLUMNS].stop;

    /* This thread takes its part of one range, and the whole of the others. */
    const number part = start;
    struct range *own = &all[settings->split];
    const number length = own->stop;
    const number units = divide_up(length, settings->unit);
    own->start = units * start / settings->parts * settings->unit;
    own->stop = SMALLER(length, units * stop / settings->parts * settings->unit);

    /* Threads that divide k each need a c of their own. They are added up afterwards. */
    const int has_own_c = settings->split == BY_DEPTH && part > 0;
    real *c = has_own_c ? (real *)pointers[OTHER_CS] + (part - 1) * c_size : (real *)pointers[C];
    product.alpha = *(const real *)pointers[ALPHA];
    product.adds = settings->adds && !has_own_c;
    product.ranges = ranges;
    product.room = pointers[ROOMS] + part * settings->room;
    product.keeps = settings->keeps;
    product.is_packed = settings->keeps && *(const number *)pointers[EARLIER_CALLS] > 0;
    for (number item = all[BY_BATCH].start; item < all[BY_BATCH].stop; item++) {
        product.a = (const real *)pointers[A] + item * settings->a_stride;
        product.b = (const real *)pointers[B] + item * settings->b_stride;
        product.c = c + item * settings->c_stride;
        multiply(&product);
    }
    return 0;
}
