/* ZMP v1 over the raw peer, written from the protocol's description alone. */
#ifndef ZMP_PEER_H
#define ZMP_PEER_H

#include "raw_peer.h"

enum { ZMP_MORE = 1, ZMP_CONTROL = 2, ZMP_IDENTITY = 4, ZMP_SUBSCRIBE = 8, ZMP_CANCEL = 16 };
enum { ZMP_DATA, ZMP_REQUEST, ZMP_REPLY, ZMP_ERROR_REPLY };
enum { ZMP_APPLICATION_LANE, ZMP_COMPLETION_LANE };

typedef enum {
    ZMP_INVALID_MAGIC = 0x01,
    ZMP_VERSION_MISMATCH = 0x02,
    ZMP_FLAGS_INVALID = 0x03,
    ZMP_BODY_TOO_LARGE = 0x04,
    ZMP_SOCKET_TYPE_MISMATCH = 0x05,
    ZMP_HANDSHAKE_TIMEOUT = 0x06,
    ZMP_KIND_INVALID = 0x07,
    ZMP_SEQUENCE_INVALID = 0x08,
    ZMP_MULTIPART_INVALID = 0x09,
    ZMP_FRAME_INCOMPLETE = 0x0a,
    ZMP_INTERNAL_ERROR = 0x7f,
} zmp_error_t;

/* ---- Building bytes ---- */

uint8_t zmp_type_byte(zlink_socket_type_t type);
const char *zmp_type_name(zlink_socket_type_t type);
/* The value of Zlink-Lane-Count, or 0 where the property is not used. */
int zmp_lane_count(zlink_socket_type_t one, zlink_socket_type_t other);

/* The sequence is written only for the three request-reply kinds. */
bytes_t zmp_header(int flags, int kind, uint64_t sequence, uint32_t size);
bytes_t zmp_frame(int flags, int kind, uint64_t sequence, bytes_t body);
bytes_t zmp_record(int kind, uint64_t sequence, record_t record);
bytes_t zmp_data(record_t record);
bytes_t zmp_control(bytes_t body);
bytes_t zmp_hello(zlink_socket_type_t type, const char *id);
bytes_t zmp_property(const char *name, bytes_t value);
bytes_t zmp_ready(bytes_t properties);
/* Socket-Type, Routing-Id and Zlink-Max-Message-Size. */
bytes_t zmp_identity_properties(zlink_socket_type_t type, const char *id, uint64_t size_limit);
bytes_t zmp_lane_properties(int count, int lane);
/* A default READY: bare when `count` is 0, else with all five properties. */
bytes_t zmp_usual_ready(zlink_socket_type_t type, const char *id, int count, int lane);
bytes_t zmp_error(int code, const char *reason);
bytes_t zmp_weight(uint32_t weight);
bytes_t zmp_flow_state(bool paused, uint64_t epoch);
bytes_t zmp_subscribe(const char *prefix);
bytes_t zmp_cancel(const char *prefix);

/* ---- Reading ---- */

typedef struct {
    int flags;
    int kind;
    uint64_t sequence;
    bytes_t body;
} zmp_frame_t;

zmp_frame_t zmp_read_frame(raw_t *peer);
/* These return the body after the control's type byte. */
bytes_t zmp_read_hello(raw_t *peer);
bytes_t zmp_read_ready(raw_t *peer);
/* The property's value, whose data is NULL if it is absent. */
bytes_t zmp_find_property(bytes_t properties, const char *name);
/* Returns the record's sequence. */
uint64_t zmp_expect_record(raw_t *peer, int kind, record_t record);
/* After any HELLO and READY comes one ERROR with a reason, then the hang-up. Returns its code. */
zmp_error_t zmp_read_error(raw_t *peer);
void zmp_expect_error(raw_t *peer, zmp_error_t code);

/* ---- Handshakes ---- */

typedef struct {
    raw_t *application;
    raw_t *completion; /* where replies and flow state travel: the same connection but for
                          ROUTER-ROUTER */
} zmp_peer_t;

/* Dials and completes the handshake of one lane. */
raw_t *zmp_dial_lane(const char *endpoint, zlink_socket_type_t type, const char *id, int lane);
/* Each completes the handshake on every lane as a socket of this type and id. */
zmp_peer_t zmp_dial(const char *endpoint, zlink_socket_type_t type, const char *id);
zmp_peer_t zmp_accept(raw_t *listener, zlink_socket_type_t type, const char *id);
/* Binds a watched socket, dials it with the id ZMP_PEER_ID and waits until it is ready. */
zmp_peer_t zmp_join(void *socket, const transport_t *transport, zlink_socket_type_t type);
void zmp_close(zmp_peer_t peer);

#define ZMP_PEER_ID "raw"

#endif
