/* An alarm clock, by which a loop knows when to let Python look for a Ctrl-C.

   Reading the time in each iteration would slow a loop of tiny ones, and reading it in every
   hundredth would leave a loop of heavy ones deaf. So a thread sleeps, and then changes a number. */
#pragma once
#include <stdatomic.h>

#include "system.h"

enum { ALARM_MILLISECONDS = 20 };

/* Goes up by one when the alarm is set, and again when it rings. So it is odd while it is set. */
static atomic_uint alarm_count;

static void *sleep_and_ring(void *unused) {
    sleep_for(ALARM_MILLISECONDS);
    alarm_count++;
    return 0;
}

/* It may be set already, by another loop. */
static void set_alarm(void) {
    unsigned even = alarm_count & ~1u;
    if (!atomic_compare_exchange_strong(&alarm_count, &even, even + 1)) return;
    if (!start_thread(sleep_and_ring, 0)) alarm_count++;
}

/* What to ask `is_still_set` about. */
static unsigned current_alarm(void) { return alarm_count | 1; }

/* False once it has rung, and also if nobody has set it. */
INLINE int is_still_set(unsigned alarm) {
    return atomic_load_explicit(&alarm_count, memory_order_relaxed) == alarm;
}

/* A forked child lacks the thread that would ring. */
static void forget_alarm(void) { alarm_count = 0; }
