/* nng, for workloads with two sockets. PAIR serves for requests too: REQ takes one request at a
 * time, and a raw REP drops replies when its queue is full. */
#include <nng/nng.h>
#include <nng/protocol/pair0/pair.h>

#include "adapter.h"

struct sock {
    nng_socket handle;
    enum role role;
};

static void check(int result, const char *call) {
    if (result != 0) fail("%s: %s", call, nng_strerror(result));
}
#define CHECK(call) check(call, #call)

void adapter_start(void) {
    if (config.parts > 1) unsupported("records of several parts");
    if (config.clients > 1 || config.routed) unsupported("routing");
}

struct sock *sock_open(enum role role, const char *endpoint) {
    struct sock *sock = allocate(1, sizeof *sock);
    sock->role = role;
    CHECK(nng_pair0_open(&sock->handle));
    /* The default refuses messages over 1 MiB. */
    CHECK(nng_socket_set_size(sock->handle, NNG_OPT_RECVMAXSZ, 0));
    if (listens(role))
        CHECK(nng_listen(sock->handle, endpoint, NULL, 0));
    else
        CHECK(nng_dial(sock->handle, endpoint, NULL, 0));
    return sock;
}

void sock_send(struct sock *sock, struct payload payload) {
    nng_msg *message;
    CHECK(nng_msg_alloc(&message, payload.size));
    payload_write(nng_msg_body(message), payload);
    CHECK(nng_sendmsg(sock->handle, message, 0));
}

bool sock_recv(struct sock *sock, bool wait, struct payload *payload) {
    nng_msg *message;
    int result = nng_recvmsg(sock->handle, &message, wait ? 0 : NNG_FLAG_NONBLOCK);
    if (result == NNG_EAGAIN) return false;
    check(result, "nng_recvmsg");
    payload_read(payload, 0, nng_msg_body(message), nng_msg_len(message));
    if (sock->role == SERVER)
        CHECK(nng_sendmsg(sock->handle, message, 0));
    else
        nng_msg_free(message);
    return true;
}
