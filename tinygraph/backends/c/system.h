/* The little that the machine needs of the operating system: a clock, locks, sleep and new threads.

   A lock starts its life as NEW_LOCK, and a bell as NEW_BELL. `now` counts nanoseconds. */
#pragma once

typedef void *thread_body(void *argument);

#ifdef _WIN32

/* Declared here, since <windows.h> is slow to read and takes names such as POINT for itself. */
typedef void *lock;
typedef void *bell;
#define NEW_LOCK {0}
#define NEW_BELL {0}
#define FOR_EVER 0xffffffff
int QueryPerformanceCounter(number *ticks);
int QueryPerformanceFrequency(number *ticks_each_second);
void AcquireSRWLockExclusive(lock *);
unsigned char TryAcquireSRWLockExclusive(lock *);
void ReleaseSRWLockExclusive(lock *);
int SleepConditionVariableSRW(bell *, lock *, unsigned long milliseconds, unsigned long flags);
void WakeAllConditionVariable(bell *);
void Sleep(unsigned long milliseconds);
int SwitchToThread(void);
void *CreateThread(void *security, __SIZE_TYPE__ stack_size, thread_body *body, void *argument,
                   unsigned long flags, unsigned long *identifier);
int CloseHandle(void *handle);

static number now(void) {
    number ticks, each_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&each_second);
    const number seconds = ticks / each_second; /* apart, since ticks * 1000000000 would overflow */
    const number nanoseconds = ticks % each_second * 1000000000 / each_second;
    return seconds * 1000000000 + nanoseconds;
}

static void acquire(lock *it) { AcquireSRWLockExclusive(it); }
static int try_to_acquire(lock *it) { return TryAcquireSRWLockExclusive(it); }
static void release(lock *it) { ReleaseSRWLockExclusive(it); }
static void sleep_until(bell *it, lock *held) { SleepConditionVariableSRW(it, held, FOR_EVER, 0); }
static void ring(bell *it) { WakeAllConditionVariable(it); }
static void sleep_for(int milliseconds) { Sleep(milliseconds); }
static void let_others_run(void) { SwitchToThread(); }
static void in_forked_child(void (*callback)(void)) {} /* Windows has no fork */

static int start_thread(thread_body *body, void *argument) {
    void *thread = CreateThread(0, 0, body, argument, 0, 0);
    if (thread) CloseHandle(thread);
    return thread != 0;
}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef pthread_mutex_t lock;
typedef pthread_cond_t bell;
#define NEW_LOCK PTHREAD_MUTEX_INITIALIZER
#define NEW_BELL PTHREAD_COND_INITIALIZER

static number now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void acquire(lock *it) { pthread_mutex_lock(it); }
static int try_to_acquire(lock *it) { return !pthread_mutex_trylock(it); }
static void release(lock *it) { pthread_mutex_unlock(it); }
static void sleep_until(bell *it, lock *held) { pthread_cond_wait(it, held); }
static void ring(bell *it) { pthread_cond_broadcast(it); }
static void let_others_run(void) { sched_yield(); }
static void in_forked_child(void (*callback)(void)) { pthread_atfork(0, 0, callback); }

/* For less than a second. */
static void sleep_for(int milliseconds) {
    const struct timespec time = {.tv_nsec = milliseconds * 1000000L};
    nanosleep(&time, 0);
}

/* Signals are for Python's threads, so the new one starts with all of them blocked. */
static int start_thread(thread_body *body, void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const int started = !pthread_create(&thread, 0, body, argument);
    if (started) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, 0);
    return started;
}

#endif

/* Tells the processor that this thread only waits. */
INLINE void idle(void) {
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("yield");
#endif
}
