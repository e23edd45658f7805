/* What a STREAM socket receives. */
#ifndef STREAMS_H
#define STREAMS_H

#include "traffic.h"

/* The start of a packet, and a whole one. */
bytes_t packet_lengths(size_t header, size_t body);
bytes_t packet(bytes_t header, bytes_t body);

/* The record is the header and the body. */
zlink_recv_result_t try_packet(void *stream, zlink_recv_flags_t flags, incoming_t *out);
/* Each returns the source. Raw mode may cut the bytes anywhere. */
const zlink_routing_id_t *expect_packet(void *stream, bytes_t header, bytes_t body);
const zlink_routing_id_t *expect_bytes(void *stream, bytes_t bytes);

#endif
