/* libzlink through zlink.hpp, with the calls that zlink.c makes: PAIR one way, and requests. */
#include <zlink.hpp>

#define _Noreturn [[noreturn]]
#define _Thread_local __thread
extern "C" {
#include "adapter.h"
}

using parts = zlink::multipart<MAX_PARTS>;

struct sock {
    zlink::socket socket;
    enum role role;
    zlink::completion completion;
};

static zlink::context *context;

void adapter_start(void) {
    if (config.cert || config.routed) unsupported("TLS or routing");
    context = new zlink::context;
}

static zlink_socket_type_t socket_type(enum role role) {
    if (role == SERVER) return ZLINK_SOCKET_ROUTER;
    if (role == CLIENT) return ZLINK_SOCKET_DEALER;
    if (role != SENDER && role != RECEIVER) unsupported("such pattern");
    return ZLINK_SOCKET_PAIR;
}

struct sock *sock_open(enum role role, const char *endpoint) {
    sock *opened = new sock{{*context, socket_type(role)}, role, {}};
    if (listens(role))
        opened->socket.bind(endpoint);
    else
        opened->socket.connect(endpoint);
    return opened;
}

void sock_send(struct sock *sock, struct payload payload) {
    parts record;
    do {
        for (long i = 0; i < config.parts; i++) payload_write(record.add(payload.size), payload);
    } while (sock->role == CLIENT ? !sock->socket.request(record, (void *)payload.stamp)
                                  : !sock->socket.send(record));
}

template <class Parts> static void read_parts(const Parts &record, struct payload *payload) {
    if (record.size() != (size_t)config.parts) fail("a record of %zu parts came", record.size());
    for (size_t i = 0; i < record.size(); i++) {
        const std::string_view part = record[i];
        payload_read(payload, i, part.data(), part.size());
    }
}

static bool take(struct sock *sock, zlink_recv_flags_t flags, struct payload *payload) {
    parts record;
    if (sock->role == CLIENT) {
        zlink::completion &done = sock->completion;
        if (!sock->socket.recv(done, flags)) return false;
        if (done->request_result != ZLINK_REQUEST_OK)
            fail("a request ended with %d", done->request_result);
        read_parts(done, payload);
        expect_stamp(*payload, (uintptr_t)done->user_context);
    } else if (sock->role == SERVER) {
        const zlink_routing_id_t *source;
        zlink_reply_token_t token;
        if (!sock->socket.recv(record, source, token, flags)) return false;
        read_parts(record, payload);
        if (!sock->socket.reply(*source, token, record)) fail("%s", zlink_last_error());
    } else {
        if (!sock->socket.recv(record, flags)) return false;
        read_parts(record, payload);
    }
    return true;
}

bool sock_recv(struct sock *sock, bool wait, struct payload *payload) {
    while (!take(sock, wait ? ZLINK_RECV_FLAGS_NONE : ZLINK_RECV_FLAGS_DONTWAIT, payload))
        if (!wait) return false;
    return true;
}
