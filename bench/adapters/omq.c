/* omq, for workloads with two sockets: PUSH and PULL, DEALER and ROUTER. The calls are in omq/. */
#include "adapter.h"

struct OmqSettings {
    bool listens, requests, one_at_a_time;
    uint64_t spin_us;
};

struct sock *omq_open(struct OmqSettings settings, const char *endpoint);
void omq_send(struct sock *sock, const struct payload *payload, size_t size);
void omq_recv(struct sock *sock, struct payload *payload);

void omq_fill(const struct payload *payload, void *data) { payload_write(data, *payload); }

void omq_check(struct payload *payload, const void *data, size_t size) {
    payload_read(payload, 0, data, size);
}

void adapter_start(void) {
    if (config.parts > 1 || config.clients > 1 || config.routed)
        unsupported("adapter for this row");
}

struct sock *sock_open(enum role role, const char *endpoint) {
    bool requests = role == SERVER || role == CLIENT;
    struct OmqSettings settings = {listens(role), requests, config.window == 1, config.spin_us};
    return omq_open(settings, endpoint);
}

void sock_send(struct sock *sock, struct payload payload) {
    omq_send(sock, &payload, payload.size);
}

bool sock_recv(struct sock *sock, bool wait, struct payload *payload) {
    if (!wait) unsupported("receive without waiting");
    omq_recv(sock, payload);
    return true;
}
