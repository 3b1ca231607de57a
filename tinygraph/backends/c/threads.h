/* Run the parts of a job on several cores.

   The caller takes every part that no helper has begun, so it never waits for a thread that is not running, and the
   result does not depend on who did what. When helpers keep coming late the machine is busy, and it works alone. */
#include <stdatomic.h>

#include "system.h"

typedef void job(void *data, number part);

enum { MOST_PARTS = 16, FREE = 0, OFFERED, TAKEN };
enum { SPIN = 300000, LATE = 200000 }; /* nanoseconds: a helper sleeps after the first, a job is late after the second */

static struct seat { _Alignas(128) atomic_int state, asleep; job *work; void *data; } seats[MOST_PARTS];
static lock in_use = NEW_LOCK, bell_lock = NEW_LOCK;
static bell new_offer = NEW_BELL;
static number helpers, trouble, alone_until;

/* Whether the seat came to `state` within `patience`. */
static int await(struct seat *seat, int state, number patience) {
    for (number turn = 1, began = 0;; turn++) {
        if (atomic_load_explicit(&seat->state, memory_order_acquire) == state) return 1;
        idle();
        if (turn % 256 == 0 && now() - (began = began ? began : now()) > patience) return 0;
    }
}

static int take(struct seat *seat) {
    if (!atomic_compare_exchange_strong(&seat->state, &(int){OFFERED}, TAKEN)) return 0;
    seat->work(seat->data, seat - seats);
    atomic_store_explicit(&seat->state, FREE, memory_order_release);
    return 1;
}

static void *help(void *argument) {
    struct seat *seat = argument;
    for (;; take(seat)) {
        if (await(seat, OFFERED, SPIN)) continue;
        acquire(&bell_lock);
        seat->asleep = 1;
        if (seat->state != OFFERED) sleep_until(&new_offer, &bell_lock);
        seat->asleep = 0;
        release(&bell_lock);
    }
    return 0;
}

/* A forked child has none of the threads, and perhaps their locks. */
static void forget_helpers(void) {
    in_use = bell_lock = (lock)NEW_LOCK;
    new_offer = (bell)NEW_BELL;
    for (helpers = MOST_PARTS - 1; helpers; helpers--) seats[helpers].state = seats[helpers].asleep = 0;
}
__attribute__((constructor)) static void on_load(void) { in_forked_child(forget_helpers); }

static void run_parts(job *work, void *data, number parts) {
    if (parts == 1 || !try_to_acquire(&in_use)) {
        for (number part = 0; part < parts; part++) work(data, part);
        return;
    }
    const number began = now();
    const int together = began >= alone_until;
    int wake = 0, absent = 0;
    while (helpers < parts - 1 && start_thread(help, &seats[helpers + 1])) helpers++;
    for (number part = 1; together && part < parts; part++) {
        seats[part].work = work, seats[part].data = data, seats[part].state = OFFERED;
        wake |= seats[part].asleep;
    }
    if (wake) acquire(&bell_lock), ring(&new_offer), release(&bell_lock);
    work(data, 0);
    const number own = now() - began;
    for (number part = 1; part < parts; part++) {
        if (!together) work(data, part);
        else if (take(&seats[part])) absent = 1;
        else while (!await(&seats[part], FREE, LATE + own)) absent = 1, let_others_run();
    }
    if (together) { /* trouble is the time lost to absent helpers, which good jobs slowly make up for */
        trouble = absent ? trouble + now() - began : trouble > own / 2 ? trouble - own / 2 : 0;
        if (trouble > 10000000) alone_until = now() + 10 * trouble, trouble = 0;
    }
    release(&in_use);
}
