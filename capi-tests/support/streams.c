#include "streams.h"

bytes_t packet_lengths(size_t header, size_t body) {
    return JOIN(big_endian(header, 2), big_endian(body, 4));
}

bytes_t packet(bytes_t header, bytes_t body) {
    return JOIN(packet_lengths(header.size, body.size), header, body);
}

zlink_recv_result_t try_packet(void *stream, zlink_recv_flags_t flags, incoming_t *out) {
    zlink_msg_t *parts = messages_of(PARTS("", ""));
    *out = (incoming_t){0};
    const zlink_recv_result_t result =
        zlink_stream_recv_packet(stream, &out->source, &parts[0], &parts[1], flags);
    out->record = take_messages(parts, 2);
    out->source = rid_of_bytes(bytes_of_rid(out->source));
    return result;
}

const zlink_routing_id_t *expect_packet(void *stream, bytes_t header, bytes_t body) {
    incoming_t incoming;
    CHECK_OK(try_packet(stream, ZLINK_RECV_FLAGS_NONE, &incoming));
    CHECK_RECORD(incoming.record, RECORD(header, body));
    return incoming.source;
}

const zlink_routing_id_t *expect_bytes(void *stream, bytes_t bytes) {
    const zlink_routing_id_t *source = NULL;
    for (size_t at = 0; at < bytes.size;) {
        const incoming_t incoming = receive(stream);
        CHECK_EQ(incoming.record.count, 1);
        source = source ? source : incoming.source;
        CHECK_BYTES(bytes_of_rid(incoming.source), bytes_of_rid(source));
        const bytes_t piece = incoming.record.parts[0];
        CHECK_GT(piece.size, 0);
        CHECK_BYTES(piece, slice(bytes, at, at + piece.size));
        at += piece.size;
    }
    return source;
}
