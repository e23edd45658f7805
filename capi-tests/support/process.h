/* This process as the kernel sees it, and child processes. */
#ifndef PROCESS_H
#define PROCESS_H

#include "harness.h"

#include <sys/types.h>

typedef struct {
    int *values;
    size_t count;
} ids_t;

ids_t open_descriptors(void);
/* Every thread but the calling one, and an emulator's own. */
ids_t other_threads(void);
/* A line of the thread's status file, such as "Name" or "SigBlk"; "" once the thread is gone. */
const char *thread_field(int thread_id, const char *name);
/* None of them is running or waiting for a processor. */
bool other_threads_sleep(void);
/* How often the other threads have been put on a processor. */
int64_t background_wakeups(void);

/* Bytes of heap in use. Under valgrind, which replaces the allocator, this stays 0. */
int64_t heap_bytes(void);
int64_t cpu_ms(void);
/* Whether time limits are scaled, as under valgrind or an emulator, so that costs mean nothing. */
bool instrumented(void);
bool under_valgrind(void);
/* Skips the test if the program is missing; in CI, which installs them all, fails it. */
void require_program(const char *program);
/* Raises the limit on descriptors as far as it goes, and skips the test if that is under 4,096. */
void allow_many_descriptors(void);

/* The port of a tcp endpoint, and our TCP socket on that port: listening, accepted or dialled. */
int port_of(const char *endpoint);
typedef enum { TCP_LISTENER, TCP_ACCEPTED, TCP_DIALLED } tcp_end_t;
int tcp_descriptor(const char *endpoint, tcp_end_t end);
int kernel_option(int fd, int level, int name);

/* For a test whose child starts a thread after being forked from a process that has several. */
void require_threads_after_fork(void);
/* Runs the body in a forked child, where checks work as usual. */
pid_t start_child(void (*body)(void *), void *argument);
void expect_child_passes(pid_t child);
/* Returns once the child has stopped. SIGCONT lets it go on. */
void freeze_child(pid_t child);

#endif
