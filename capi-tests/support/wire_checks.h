/* What a watched socket and its raw peer must each see. */
#ifndef WIRE_CHECKS_H
#define WIRE_CHECKS_H

#include "traffic.h"
#include "zmp_peer.h"

#define RAW_ID rid(ZMP_PEER_ID)
#define EVENT_HANDSHAKE_FAILED                                                                     \
    (ZLINK_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZLINK_EVENT_HANDSHAKE_FAILED_NO_DETAIL)

/* A socket called "ours", bound and ready, with one raw peer. */
typedef struct {
    void *socket;
    zmp_peer_t lanes;
    raw_t *peer;                      /* the Application lane */
    const zlink_routing_id_t *target; /* RAW_ID for a ROUTER, else NULL */
} wired_t;

wired_t wire_up(const transport_t *transport, zlink_socket_type_t type,
                zlink_socket_type_t peer_type);
/* The same for a socket that the test has made. */
wired_t wire_socket(void *socket, const transport_t *transport, zlink_socket_type_t peer_type);

/* A type that this one accepts as its peer, on one connection. */
zlink_socket_type_t partner_of(zlink_socket_type_t type);
/* Dials, writes a HELLO and reads the socket's. */
raw_t *dial_with_hello(const char *endpoint, zlink_socket_type_t type, const char *id);

/* A record that the peer writes now is the next one received: the connection lives, and whatever
 * the peer wrote before has been handled and delivered nothing. */
void expect_inbound_works(wired_t wired);
/* A record that the socket sends now is the next thing on the Application lane. */
void expect_outbound_works(wired_t wired);
/* No record or completion waits at this moment. */
void expect_nothing_delivered(void *socket);
/* The bytes earn this ERROR and a disconnect, and deliver nothing. */
void expect_rejected(wired_t wired, bytes_t bytes, zmp_error_t code);
/* The peer gets this ERROR; the socket reports a failed handshake, which is returned, then a
 * disconnect, and was never ready. */
zlink_monitor_event_t expect_handshake_refused(void *socket, raw_t *peer, zmp_error_t code);

/* A request that the socket has sent and the peer has read. */
typedef struct {
    zlink_completion_id_t id;
    uint64_t sequence;
} pending_t;

pending_t request_of_peer(wired_t wired, uint32_t timeout_ms);
/* The peer writes a request and the socket receives it. */
incoming_t request_from_peer(wired_t wired, uint64_t sequence);
/* The peer announces PAUSED or RUNNING, and the socket reports the change. */
zlink_monitor_event_t announce_flow(wired_t wired, bool paused, uint64_t epoch);

#endif
