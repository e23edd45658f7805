/* What applies when an adapter leaves an optional call out. */
#include "adapter.h"

#define OPTIONAL __attribute__((weak))
#pragma GCC diagnostic ignored "-Wunused-parameter"

OPTIONAL void sock_flush(struct sock *sock) {}
OPTIONAL void sock_never_time_out(struct sock *sock) {}
OPTIONAL int sock_fd(struct sock *sock) { unsupported("descriptor to wait on"); }
OPTIONAL void sock_subscribe(struct sock *sock, const char *filter) { unsupported("filters"); }
OPTIONAL void poller_add(struct sock *sock, int number) { unsupported("poller"); }
OPTIONAL int poller_wait(int *ready) { unsupported("poller"); }
OPTIONAL size_t block_build(size_t count) { unsupported("cell blocks"); }
OPTIONAL size_t block_walk(void) { unsupported("cell blocks"); }
OPTIONAL bool socks_are_shared(void) { return false; }
OPTIONAL const char *broker_start(const char *frontend, const char *backend) {
    unsupported("broker");
}

OPTIONAL struct payload sock_call(struct sock *sock, struct payload payload) {
    sock_send(sock, payload);
    sock_recv(sock, true, &payload);
    return payload;
}

OPTIONAL void sock_serve(struct sock *sock) {
    for (struct payload payload;;) sock_recv(sock, true, &payload);
}
