/* Run the parts of a job on several cores.

   The caller takes every part that no helper has begun. So it never waits for a thread that is not
   running, and the result does not depend on who did what. When helpers keep coming late the
   machine is busy, and the caller works alone for a while. */
#pragma once
#include <stdatomic.h>

#include "system.h"

typedef void job(void *data, number part);

enum { MOST_PARTS = 16 };
enum state { FREE, OFFERED, TAKEN };
enum { /* in nanoseconds */
    AWAKE_FOR = 300000,       /* a helper that gets no offer for so long goes to sleep */
    LATE_AFTER = 200000,      /* a helper is late if it takes so much longer than the caller */
    MOST_TIME_LOST = 10000000 /* to late helpers, before the caller works alone */
};

/* Where one helper is offered its part. Part 0 is the caller's own. */
struct seat {
    _Alignas(128) atomic_int state; /* no two seats share a cache line */
    atomic_int is_asleep;
    job *work;
    void *data;
};

static struct seat seats[MOST_PARTS];
static lock seats_in_use = NEW_LOCK;
static lock bell_lock = NEW_LOCK;
static bell new_offer = NEW_BELL;
static number helper_count;
static number time_lost;
static number alone_until;

/* Whether the seat came to `state` within `patience`. */
static int await(struct seat *seat, int state, number patience) {
    number began = 0;
    for (number turn = 1;; turn++) {
        if (atomic_load_explicit(&seat->state, memory_order_acquire) == state) return 1;
        idle();
        if (turn % 256 != 0) continue; /* the clock is slow to read */
        if (began == 0) began = now();
        if (now() - began > patience) return 0;
    }
}

/* Do the seat's part, unless another thread has begun it. Returns whether this one did. */
static int take(struct seat *seat) {
    int expected = OFFERED;
    if (!atomic_compare_exchange_strong(&seat->state, &expected, TAKEN)) return 0;
    const number part = seat - seats;
    seat->work(seat->data, part);
    atomic_store_explicit(&seat->state, FREE, memory_order_release);
    return 1;
}

static void sleep_until_offer(struct seat *seat) {
    acquire(&bell_lock);
    seat->is_asleep = 1;
    if (seat->state != OFFERED) sleep_until(&new_offer, &bell_lock);
    seat->is_asleep = 0;
    release(&bell_lock);
}

/* The life of a helper. */
static void *help(void *seat) {
    for (;;) {
        if (!await(seat, OFFERED, AWAKE_FOR)) sleep_until_offer(seat);
        take(seat);
    }
    return 0;
}

static void start_helpers(number count) {
    while (helper_count < count) {
        if (!start_thread(help, &seats[helper_count + 1])) return;
        helper_count++;
    }
}

/* A forked child has none of the threads, and perhaps their locks. */
static void forget_helpers(void) {
    seats_in_use = (lock)NEW_LOCK;
    bell_lock = (lock)NEW_LOCK;
    new_offer = (bell)NEW_BELL;
    helper_count = 0;
    for (number part = 1; part < MOST_PARTS; part++) {
        seats[part].state = FREE;
        seats[part].is_asleep = 0;
    }
}

static void offer(job *work, void *data, number parts) {
    int is_any_asleep = 0;
    for (number part = 1; part < parts; part++) {
        seats[part].work = work;
        seats[part].data = data;
        seats[part].state = OFFERED;
        is_any_asleep |= seats[part].is_asleep;
    }
    if (is_any_asleep) {
        acquire(&bell_lock);
        ring(&new_offer);
        release(&bell_lock);
    }
}

/* See every part that was offered to its end. Returns whether a helper was late. */
static int finish(number parts, number patience) {
    int was_any_late = 0;
    for (number part = 1; part < parts; part++) {
        if (take(&seats[part])) {
            was_any_late = 1;
            continue;
        }
        while (!await(&seats[part], FREE, patience)) {
            was_any_late = 1;
            let_others_run();
        }
    }
    return was_any_late;
}

static void run_together(job *work, void *data, number parts, number began) {
    start_helpers(parts - 1);
    offer(work, data, parts);
    work(data, 0);
    const number own_time = now() - began;
    if (finish(parts, own_time + LATE_AFTER)) {
        time_lost += now() - began;
    } else { /* good jobs slowly make up for it */
        time_lost -= SMALLER(time_lost, own_time / 2);
    }
    if (time_lost > MOST_TIME_LOST) {
        alone_until = now() + 10 * time_lost;
        time_lost = 0;
    }
}

static void run_alone(job *work, void *data, number parts) {
    for (number part = 0; part < parts; part++) work(data, part);
}

static void run_parts(job *work, void *data, number parts) {
    if (!try_to_acquire(&seats_in_use)) { /* a step in another thread has the helpers */
        run_alone(work, data, parts);
        return;
    }
    const number began = now();
    if (began < alone_until) run_alone(work, data, parts);
    else run_together(work, data, parts, began);
    release(&seats_in_use);
}
