/* The machine that runs a step: it walks a list of numbers, and calls the kernels that they name.

   Loops and branches are jumps in that list, so a whole loop runs without returning to Python.
   program.py writes the list. */
#include "kernel.h"

#include "alarm.h"
#include "threads.h"

enum operation { STOP, CALL, HOST, POINT, RESET, NEXT, JUMP, JUMP_IF, ASK };
enum status { DONE = 0, BAD_INDEX = -1, PAUSED = -2 }; /* above 0: Python must make that host call */
enum { POSITION, CODE_START, ARRAY_COUNT, FIRST_ARRAY }; /* the first cells of a frame */

/* An address: the one in a cell of the frame, plus so many bytes. */
struct place { number cell, offset; };

/* What follows an operation in the code. A target is a position in the code. */
struct call {
    number kernel, parts, extent, pointer_count, number_count;
    struct place pointers[]; /* and after them the numbers */
};
struct point { /* makes a cell point at the row of a stack that this iteration uses */
    number cell;
    struct place stack;
    number counter, first, direction, rows, row_bytes;
};
struct next { number counter, count, target; };
struct jump_if { struct place condition; number truth, target; };

#define AFTER(operands) ((const number *)((operands) + 1))

INLINE char *address_of(const number *frame, struct place place) {
    return (char *)(frame[place.cell] + place.offset);
}

typedef int kernel(char *const *pointers, const number *numbers, number start, number stop);

struct ready_call {
    kernel *run;
    char *const *pointers;
    const number *numbers;
    number parts, extent;
};

static void run_part(void *data, number part) {
    const struct ready_call *call = data;
    const number start = call->extent * part / call->parts;
    const number stop = call->extent * (part + 1) / call->parts;
    call->run(call->pointers, call->numbers, start, stop);
}

INLINE const number *numbers_of(const struct call *call) {
    return (const number *)(call->pointers + call->pointer_count);
}

/* Returns whether the kernel met a bad index, or its answer if it is a question. */
static int make_call(const number *frame, const struct call *call) {
    kernel *run = (kernel *)call->kernel;
    const number count = call->pointer_count;
    char *pointers[count];
    for (number i = 0; i < count; i++) pointers[i] = address_of(frame, call->pointers[i]);
    if (call->parts == 1) return run(pointers, numbers_of(call), 0, call->extent);
    struct ready_call ready = {run, pointers, numbers_of(call), call->parts, call->extent};
    run_parts(run_part, &ready, call->parts);
    return 0;
}

/* `arrays` is a Python tuple of NumPy arrays, each of which starts with the address of its data. */
static number data_of(void *arrays, number index) {
    char **items = (char **)((char *)arrays + TUPLE_HEADER);
    return *(const number *)(items[index] + OBJECT_HEADER);
}

/* The first array is the frame: cells that hold addresses and loop counters, and then the code. */
EXPORT int resume(void *arrays) {
    number *frame = (number *)data_of(arrays, 0);
    const number *start = frame + frame[CODE_START];
    const number *code = start + frame[POSITION];
    const unsigned alarm = current_alarm();
    for (;;) {
        const number operation = *code;
        code++;
        switch (operation) {
        case CALL: {
            const struct call *call = (const struct call *)code;
            if (make_call(frame, call)) return BAD_INDEX;
            code = numbers_of(call) + call->number_count;
            break;
        }
        case ASK: { /* a call, and then where to go on if its answer is no */
            const struct call *call = (const struct call *)code;
            const number *target = numbers_of(call) + call->number_count;
            code = make_call(frame, call) ? AFTER(target) : start + *target;
            break;
        }
        case POINT: {
            const struct point *point = (const struct point *)code;
            number row = point->first + frame[point->counter] * point->direction;
            if (row >= point->rows) row %= point->rows;
            frame[point->cell] = (number)address_of(frame, point->stack) + row * point->row_bytes;
            code = AFTER(point);
            break;
        }
        case RESET: {
            const number counter = *code;
            frame[counter] = 0;
            code++;
            break;
        }
        case NEXT: {
            const struct next *next = (const struct next *)code;
            frame[next->counter]++;
            code = frame[next->counter] < next->count ? start + next->target : AFTER(next);
            if (is_still_set(alarm)) break;
            /* No shared value is written before the last loop ends, so Python may stop here. */
            set_alarm();
            frame[POSITION] = code - start;
            return PAUSED;
        }
        case JUMP: {
            const number target = *code;
            code = start + target;
            break;
        }
        case JUMP_IF: {
            const struct jump_if *jump = (const struct jump_if *)code;
            const int is_true = *address_of(frame, jump->condition) != 0;
            code = is_true == jump->truth ? start + jump->target : AFTER(jump);
            break;
        }
        case HOST: {
            const number host_call = *code;
            frame[POSITION] = code + 1 - start;
            return host_call;
        }
        case STOP:
            frame[POSITION] = code - start;
            return DONE;
        }
    }
}

EXPORT int begin(void *arrays) {
    number *frame = (number *)data_of(arrays, 0);
    for (number i = 0; i < frame[ARRAY_COUNT]; i++) frame[FIRST_ARRAY + i] = data_of(arrays, i);
    frame[POSITION] = 0;
    return resume(arrays);
}

__attribute__((constructor))
static void on_load(void) {
    in_forked_child(forget_helpers);
    in_forked_child(forget_alarm);
}
