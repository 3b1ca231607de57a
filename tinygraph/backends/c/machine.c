/* The machine that runs a step: it walks a list of numbers, and calls the kernels that they name.

   Loops and branches are jumps in that list, so a whole loop runs without returning to Python.
   program.py writes the list. */
#include "kernel.h"
#include "threads.h"

enum operation { STOP, CALL, HOST, POINT, RESET, NEXT, JUMP, JUMP_IF };
enum status { DONE = 0, BAD_INDEX = -1, PAUSED = -2 }; /* above 0: Python must make that host call */
enum { POSITION, CODE_START, ARRAY_COUNT, FIRST_ARRAY }; /* the first cells of a frame */
enum { PATIENCE = 200000000 }; /* nanoseconds after which a loop lets Python see a Ctrl-C */

typedef int kernel(char *const *pointers, const number *numbers, number start, number stop);
struct call { kernel *run; char *const *pointers; const number *numbers; number parts, extent; };

static void run_part(void *data, number part) {
    const struct call *call = data;
    const number start = call->extent * part / call->parts, stop = call->extent * (part + 1) / call->parts;
    call->run(call->pointers, call->numbers, start, stop);
}

/* `code` is: kernel, parts, extent, two counts, a cell and an offset for each pointer, the numbers. */
static int call(const number *frame, const number *code) {
    const number pointer_count = code[3], *places = code + 5;
    char *pointers[pointer_count];
    for (number i = 0; i < pointer_count; i++) pointers[i] = (char *)(frame[places[2 * i]] + places[2 * i + 1]);
    struct call call = {(kernel *)code[0], pointers, places + 2 * pointer_count, code[1], code[2]};
    if (call.parts == 1) return call.run(pointers, call.numbers, 0, call.extent);
    run_parts(run_part, &call, call.parts);
    return 0;
}

/* `arrays` is a Python tuple of NumPy arrays, each of which starts with the address of its data. */
static number data_of(void *arrays, number index) {
    const char *array = ((char **)((char *)arrays + TUPLE_HEADER))[index];
    return *(const number *)(array + OBJECT_HEADER);
}

/* The first array is the frame: its cells hold addresses and loop counters, and then comes the code. */
EXPORT int resume(void *arrays) {
    number *frame = (number *)data_of(arrays, 0), turns = 0, began = 0;
    const number *start = frame + frame[CODE_START], *code = start + frame[POSITION];
    for (;;) switch (*code++) {
    case CALL:
        if (call(frame, code)) return BAD_INDEX;
        code += 5 + 2 * code[3] + code[4];
        break;
    case POINT: { /* cell, the stack's cell and offset, counter, first, step, rows, bytes from row to row */
        number row = code[4] + frame[code[3]] * code[5];
        if (row >= code[6]) row %= code[6];
        frame[code[0]] = frame[code[1]] + code[2] + row * code[7];
        code += 8;
        break;
    }
    case RESET: /* counter */
        frame[*code++] = 0;
        break;
    case NEXT: /* counter, count, target */
        code = ++frame[code[0]] < code[1] ? start + code[2] : code + 3;
        if (++turns % 64) break;
        if (!began) began = now();
        if (now() - began < PATIENCE) break;
        frame[POSITION] = code - start;
        return PAUSED;
    case JUMP: /* target */
        code = start + *code;
        break;
    case JUMP_IF: /* cell, offset, the truth that jumps, target */
        code = (*(const char *)(frame[code[0]] + code[1]) != 0) == code[2] ? start + code[3] : code + 4;
        break;
    case HOST: /* the call's number */
        frame[POSITION] = code + 1 - start;
        return *code;
    case STOP:
        frame[POSITION] = code - start;
        return DONE;
    }
}

EXPORT int begin(void *arrays) {
    number *frame = (number *)data_of(arrays, 0);
    for (number i = 0; i < frame[ARRAY_COUNT]; i++) frame[FIRST_ARRAY + i] = data_of(arrays, i);
    frame[POSITION] = 0;
    return resume(arrays);
}
