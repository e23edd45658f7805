#include "transports.h"

#include "certificates.h"
#include "sockets.h"

#include <stdatomic.h>

static const char *tcp_address(void) {
    return fresh_endpoint("tcp");
}

static const char *ipc_address(void) {
    return text_of("ipc://%s", temp_path("socket"));
}

static const char *inproc_address(void) {
    static atomic_int serial;
    return text_of("inproc://endpoint-%d", serial++);
}

static const char *tls_address(void) {
    return fresh_endpoint("tls");
}

static const char *ws_address(void) {
    return fresh_endpoint("ws");
}

static const char *wss_address(void) {
    return fresh_endpoint("wss");
}

static void configure_tls(void *socket, role_t role) {
    if (role == ROLE_BINDER)
        present(socket, *usual_server());
    else
        CHECK_OK(zlink_set_tls_client(socket, usual_authority()->certificate, "localhost", 0));
}

const transport_t transports[] = {
    {"tcp", TRANSPORT_NETWORK | TRANSPORT_RAW, tcp_address, NULL},
    {"ipc", TRANSPORT_NETWORK | TRANSPORT_RAW, ipc_address, NULL},
    {"inproc", 0, inproc_address, NULL},
    {"tls", TRANSPORT_NETWORK | TRANSPORT_TLS, tls_address, configure_tls},
    {"ws", TRANSPORT_NETWORK | TRANSPORT_WEBSOCKET, ws_address, NULL},
    {"wss", TRANSPORT_NETWORK | TRANSPORT_TLS | TRANSPORT_WEBSOCKET, wss_address, configure_tls},
};
const size_t transport_count = COUNT_OF(transports);

const transport_t *transport_named(const char *name) {
    for (size_t i = 0; i < transport_count; i++)
        if (strcmp(transports[i].name, name) == 0)
            return &transports[i];
    FAIL("no transport is called %s", name);
}

void register_for_transports(const char *name, test_fn *run, unsigned traits, const void *second,
                             const char *second_label) {
    for (size_t i = 0; i < transport_count; i++)
        if ((transports[i].traits & traits) == traits)
            register_test(name, run, &transports[i], transports[i].name, second, second_label);
}

const transport_t *transport_of(const char *endpoint) {
    return transport_named(text_of("%.*s", (int)strcspn(endpoint, ":"), endpoint));
}

static void configure(void *socket, const char *endpoint, role_t role) {
    const transport_t *transport = transport_of(endpoint);
    if (transport->configure)
        transport->configure(socket, role);
}

void bind_to(void *socket, const char *endpoint) {
    configure(socket, endpoint, ROLE_BINDER);
    CHECK_OK(zlink_bind(socket, endpoint));
}

void connect_to(void *socket, const char *endpoint) {
    configure(socket, endpoint, ROLE_CONNECTOR);
    CHECK_OK(zlink_connect(socket, endpoint));
}

const char *bind_any(void *socket, const transport_t *transport) {
    bind_to(socket, transport->fresh_address());
    return last_endpoint(socket);
}

const char *vacant_endpoint(const transport_t *transport) {
    return transport->fresh_address();
}
