/* A host without power, played by one of this process's own TCP sockets. */
#ifndef SILENCE_H
#define SILENCE_H

#include "harness.h"

#include <linux/filter.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static inline int unacknowledged_bytes(int fd) {
    int count;
    CHECK_OK(ioctl(fd, TIOCOUTQ, &count));
    return count;
}

/* From now on the socket ignores every packet.
 *
 * Closing it resets it. It would otherwise wait two minutes for an acknowledgement that it cannot
 * hear, and swallow any later test's dial that happens to have the same two ports. */
static inline void go_silent(int fd) {
    CHECK_OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                        sizeof(struct linger)));
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog program;
    memset(&program, 0, sizeof program); /* valgrind checks its padding too */
    program.len = 1;
    program.filter = &drop;
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) != 0)
        skip("no socket filter can be attached: %s", strerror(errno));
}

/* The same for a connection, once it has nothing that it would go on sending again. */
static inline void vanish_when_idle(int fd) {
    WAIT_UNTIL(unacknowledged_bytes(fd) == 0);
    go_silent(fd);
}

static inline void end_silence(int fd) {
    skip_if_emulated("cannot detach a socket filter");
    CHECK_OK(setsockopt(fd, SOL_SOCKET, SO_DETACH_FILTER, &(int){0}, sizeof(int)));
}

#endif
