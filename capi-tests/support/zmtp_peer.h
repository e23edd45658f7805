/* A ZeroMQ socket played by hand, from the facts of ZMTP 3.0 and 3.1. */
#ifndef ZMTP_PEER_H
#define ZMTP_PEER_H

#include "logs.h"
#include "support.h"

enum { ZMTP_MORE = 1, ZMTP_LONG = 2, ZMTP_COMMAND = 4 };

static inline bytes_t zmtp_greeting(int major, int minor, const char *mechanism) {
    uint8_t greeting[64] = {[0] = 0xff, [8] = 1, [9] = 0x7f, (uint8_t)major, (uint8_t)minor};
    memcpy(greeting + 12, mechanism, strlen(mechanism));
    return copy_bytes(greeting, sizeof greeting);
}

static inline bytes_t zmtp_frame(unsigned flags, bytes_t body) {
    const bool is_long = body.size > 255;
    return JOIN(big_endian(flags | (is_long ? ZMTP_LONG : 0), 1),
                big_endian(body.size, is_long ? 8 : 1), body);
}

static inline bytes_t zmtp_message(record_t record) {
    bytes_t *frames = test_alloc(record.count * sizeof *frames);
    for (size_t i = 0; i < record.count; i++)
        frames[i] = zmtp_frame(i + 1 < record.count ? ZMTP_MORE : 0, record.parts[i]);
    return join_bytes(frames, record.count);
}

static inline bytes_t zmtp_command(const char *name, bytes_t data) {
    return zmtp_frame(ZMTP_COMMAND, JOIN(big_endian(strlen(name), 1), bytes_of(name), data));
}

static inline bytes_t zmtp_property(const char *name, const char *value) {
    return JOIN(big_endian(strlen(name), 1), bytes_of(name), big_endian(strlen(value), 4),
                bytes_of(value));
}

static inline bytes_t zmtp_ready(const char *type, bytes_t more_properties) {
    return zmtp_command("READY", JOIN(zmtp_property("Socket-Type", type), more_properties));
}

static inline bytes_t zmtp_ping(unsigned ttl_tenths, const char *context) {
    return zmtp_command("PING", JOIN(big_endian(ttl_tenths, 2), bytes_of(context)));
}

static inline void zmtp_send(raw_t *peer, record_t record) {
    raw_write(peer, zmtp_message(record));
}

static inline void zmtp_expect(raw_t *peer, record_t record) {
    raw_expect(peer, zmtp_message(record));
}

/* The body of the next frame, which has these flags. */
static inline bytes_t zmtp_read_frame(raw_t *peer, unsigned flags) {
    const uint8_t found = raw_read(peer, 1).data[0];
    CHECK_EQ(found & ~ZMTP_LONG, flags);
    return raw_read(peer, big_endian_value(raw_read(peer, found & ZMTP_LONG ? 8 : 1)));
}

static inline void zmtp_expect_greeting(raw_t *peer) {
    const bytes_t greeting = raw_read(peer, 64);
    CHECK_EQ(greeting.data[0], 0xff);
    CHECK_BYTES(slice(greeting, 9, 64), slice(zmtp_greeting(3, 1, "NULL"), 9, 64));
}

/* The library's name for the endpoint that ZeroMQ knows as tcp:// or ipc://. */
static inline const char *zmtp_endpoint(const char *plain) {
    return text_of("%s%s", plain[0] == 't' ? "zmtp" : "zmtp+ipc", strchr(plain, ':'));
}

/* Returns the endpoint as ZeroMQ knows it. */
static inline const char *zmtp_bind(void *socket, const transport_t *transport) {
    const char *plain = unused_endpoint(transport);
    CHECK_OK(zlink_bind(socket, zmtp_endpoint(plain)));
    return plain;
}

typedef struct {
    const char *type;
    const char *id;       /* its Identity, or NULL */
    const char *expected; /* the type that the library must announce */
    bool is_3_0;
    bool listens;
    bool is_libzlink; /* its greeting has the library's padding */
} zmtp_role_t;

static inline void zmtp_shake_hands(raw_t *peer, zmtp_role_t role) {
    const bytes_t id = role.id ? zmtp_property("Identity", role.id) : NO_BYTES;
    bytes_t greeting = zmtp_greeting(3, !role.is_3_0, "NULL");
    if (role.is_libzlink) greeting = JOIN(hex("ff 0000 'zlink'"), slice(greeting, 8, 64));
    raw_write(peer, JOIN(greeting, zmtp_ready(role.type, id)));
    zmtp_expect_greeting(peer);
    const bytes_t start = JOIN(hex("05 'READY'"), zmtp_property("Socket-Type", role.expected));
    CHECK_BYTES(slice(zmtp_read_frame(peer, ZMTP_COMMAND), 0, start.size), start);
}

/* A new peer of the socket, on an endpoint of its own. Both are ready when this returns. */
static inline raw_t *zmtp_join(void *socket, const transport_t *transport, zmtp_role_t role) {
    raw_t *peer = role.listens ? raw_listen(transport) : raw_dial(zmtp_bind(socket, transport));
    if (role.listens) {
        CHECK_OK(zlink_connect(socket, zmtp_endpoint(peer->endpoint)));
        peer = raw_accept(peer);
    }
    zmtp_shake_hands(peer, role);
    await_ready(socket);
    return peer;
}

/* ZMTP_PEER(socket, TCP, .type = "REQ", .expected = "ROUTER") */
#define ZMTP_PEER(socket, transport, ...) zmtp_join(socket, transport, (zmtp_role_t){__VA_ARGS__})

/* Binds one of the library's sockets and connects another, over zmtp://. */
static inline void zmtp_join_sockets(void *binder, void *connector) {
    CHECK_OK(zlink_connect(connector, zmtp_endpoint(zmtp_bind(binder, TCP))));
    await_ready(binder);
    await_ready(connector);
}

#endif
