/* Counts the library's allocations and system calls by standing in for libc's functions.
 *
 * While the meter runs, scheduling has no say in the counts: the clock all but stands still, the
 * library's own thread moves only while the test's thread sleeps, and a read or a poll that finds
 * nothing is free. For one program only, since it defines those functions. */
#ifndef METER_H
#define METER_H

#include "scenarios.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <time.h>

typedef enum { ALLOCATIONS, WRITES, READS, OTHER_CALLS, COST_KINDS } cost_kind_t;

/* A spin that waits for a moment to pass must still end. */
enum { NS_PER_CLOCK_READ = 10, NS_PER_SECOND = 1000000000, NAP_MS = 100 };

static atomic_long costs[COST_KINDS];
static atomic_bool metering;
static _Atomic int64_t slow_clock_ns;
static _Thread_local bool is_metering_thread;

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

/* libc's own function of this name. */
#define REAL(name, type)                                                                           \
    ({                                                                                             \
        static _Atomic(void *) found_;                                                             \
        if (!found_)                                                                               \
            found_ = dlsym(RTLD_NEXT, #name);                                                      \
        (type)(void *) found_;                                                                     \
    })

/* Arguments travel in registers, so six words pass on those of any of these functions. */
#define WORDS long a, long b, long c, long d, long e, long f
#define STAND_IN(type, name, real, kind, counts)                                                   \
    type counted_##name(WORDS) __asm__(#name);                                                     \
    type counted_##name(WORDS) {                                                                   \
        const type result = real(a, b, c, d, e, f);                                                \
        costs[kind] += (counts);                                                                   \
        return result;                                                                             \
    }
#define COUNT_CALLS(type, name, kind, counts)                                                      \
    STAND_IN(type, name, REAL(name, type (*)(WORDS)), kind, counts)
/* dlsym may allocate, so these go by the other names that glibc has for them. */
#define COUNT_ALLOCATIONS(name)                                                                    \
    long __libc_##name(WORDS);                                                                     \
    STAND_IN(long, name, __libc_##name, ALLOCATIONS, 1)

COUNT_ALLOCATIONS(malloc)
COUNT_ALLOCATIONS(calloc)
COUNT_ALLOCATIONS(realloc)
COUNT_CALLS(int, posix_memalign, ALLOCATIONS, 1)

COUNT_CALLS(long, send, WRITES, result > 0)
COUNT_CALLS(long, sendto, WRITES, result > 0)
COUNT_CALLS(long, sendmsg, WRITES, result > 0)
COUNT_CALLS(long, writev, WRITES, result > 0)

COUNT_CALLS(long, recv, READS, result > 0)
COUNT_CALLS(long, recvfrom, READS, result > 0)
COUNT_CALLS(long, recvmsg, READS, result > 0)
COUNT_CALLS(long, readv, READS, result > 0)

/* Event descriptors are what the library uses plain read and write on. `syscall` is for futexes. */
COUNT_CALLS(long, read, OTHER_CALLS, result > 0)
COUNT_CALLS(long, write, OTHER_CALLS, 1)
COUNT_CALLS(int, ppoll, OTHER_CALLS, result > 0)
COUNT_CALLS(int, epoll_ctl, OTHER_CALLS, 1)
COUNT_CALLS(int, timerfd_settime, OTHER_CALLS, 1)
COUNT_CALLS(int, ioctl, OTHER_CALLS, 1)
COUNT_CALLS(int, getsockopt, OTHER_CALLS, 1)
COUNT_CALLS(int, setsockopt, OTHER_CALLS, 1)
COUNT_CALLS(int, getpid, OTHER_CALLS, 1)
COUNT_CALLS(int, sched_yield, OTHER_CALLS, 1)
COUNT_CALLS(long, syscall, OTHER_CALLS, 1)

int epoll_wait(int poll, struct epoll_event *events, int room, int timeout) {
    int (*const wait)(int, struct epoll_event *, int, int) = REAL(epoll_wait, __typeof__(wait));
    int found = wait(poll, events, room, is_metering_thread ? 0 : timeout);
    /* A thread that is ready to sleep holds no lock, so this is where it can be held up. */
    if (!is_metering_thread && timeout != 0) {
        pthread_mutex_lock(&gate);
        pthread_mutex_unlock(&gate);
    } else if (is_metering_thread && found == 0 && timeout != 0) {
        pthread_mutex_unlock(&gate);
        /* After a short write, only the reactor's next tick goes on, so time must pass in the end. */
        const int nap_ms = timeout < 0 || timeout > NAP_MS ? NAP_MS : timeout;
        found = wait(poll, events, room, nap_ms);
        if (found == 0)
            slow_clock_ns += (int64_t)nap_ms * (NS_PER_SECOND / 1000);
        pthread_mutex_lock(&gate);
    }
    costs[OTHER_CALLS] += found > 0;
    return found;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!metering || (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE))
        return REAL(clock_gettime, int (*)(clockid_t, struct timespec *))(clock, time);
    const int64_t now = slow_clock_ns += NS_PER_CLOCK_READ;
    *time = (struct timespec){now / NS_PER_SECOND, now % NS_PER_SECOND};
    return 0;
}

static void start_meter(void) {
    struct timespec now;
    CHECK_OK(clock_gettime(CLOCK_MONOTONIC, &now));
    slow_clock_ns = (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
    pthread_mutex_lock(&gate);
    metering = is_metering_thread = true;
}

static void stop_meter(void) {
    metering = is_metering_thread = false;
    pthread_mutex_unlock(&gate);
}

/* The count since it was last taken. */
static long take_cost(cost_kind_t kind) {
    return atomic_exchange(&costs[kind], 0);
}

#endif
