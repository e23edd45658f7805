/* What messages contain, and how every adapter fills and checks them. */
#ifndef BENCH_PAYLOAD_H
#define BENCH_PAYLOAD_H

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "config.h"

/* On the wire: the stamp, or as much as fits, then its low byte repeated. */
struct payload {
    size_t size;
    uint64_t stamp;
};

#define STAMP_BYTES sizeof(uint64_t)

static inline struct payload stamped(uint64_t stamp) {
    return (struct payload){(size_t)config.size, stamp};
}

/* A run's last message is told by its size, since an empty payload has no other mark. */
static inline struct payload last_stamped(uint64_t stamp) {
    return (struct payload){config.size == 16 ? 17u : 16u, stamp};
}

static inline bool is_last(struct payload payload) {
    if (payload.size == (size_t)config.size) return false;
    if (payload.size != last_stamped(0).size) fail("a message of %zu bytes came", payload.size);
    return true;
}

static inline void expect_stamp(struct payload payload, uint64_t stamp) {
    if (payload.size < STAMP_BYTES) stamp &= (UINT64_C(1) << 8 * payload.size) - 1;
    if (payload.stamp != stamp)
        fail("lost or reordered: message %" PRIu64 " came, not %" PRIu64, payload.stamp, stamp);
}

static inline void payload_write(void *data, struct payload payload) {
    unsigned char *bytes = (unsigned char *)data;
    if (payload.size >= STAMP_BYTES) {
        memset(bytes, (unsigned char)payload.stamp, payload.size);
        memcpy(bytes, &payload.stamp, STAMP_BYTES);
    } else {
        for (size_t i = 0; i < payload.size; i++)
            bytes[i] = (unsigned char)(payload.stamp >> 8 * i);
    }
}

/* Checks a part's middle and end. Part 0 sets `payload`; a later part must agree with it. */
static inline void payload_read(struct payload *payload, long part, const void *data, size_t size) {
    const unsigned char *bytes = (const unsigned char *)data;
    uint64_t stamp = 0;
    if (size >= STAMP_BYTES)
        memcpy(&stamp, bytes, STAMP_BYTES);
    else
        for (size_t i = 0; i < size; i++) stamp |= (uint64_t)bytes[i] << 8 * i;
    unsigned char fill = (unsigned char)stamp;
    if (size > STAMP_BYTES && (bytes[(size + STAMP_BYTES) / 2] != fill || bytes[size - 1] != fill))
        fail("message %" PRIu64 " is corrupt", stamp);
    if (part == 0)
        *payload = (struct payload){size, stamp};
    else if (payload->size != size || payload->stamp != stamp)
        fail("part %ld belongs to another record", part);
}

#endif
