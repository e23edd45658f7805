#include "bytes.h"

#include <ctype.h>

enum { SHOWN_BYTES = 96, SHOWN_PARTS = 8 };

bytes_t bytes_of(const char *text) {
    return copy_bytes(text, strlen(text));
}

bytes_t copy_bytes(const void *data, size_t size) {
    return JOIN({data, size});
}

bytes_t join_bytes(const bytes_t *pieces, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    uint8_t *data = test_alloc(size + 1); /* NUL-terminated, so text can be read as a string */
    for (size_t i = 0, at = 0; i < count; at += pieces[i++].size)
        if (pieces[i].size)
            memcpy(data + at, pieces[i].data, pieces[i].size);
    return (bytes_t){data, size};
}

bytes_t slice(bytes_t bytes, size_t start, size_t end) {
    CHECK_LE(start, end);
    CHECK_LE(end, bytes.size);
    return (bytes_t){bytes.data + start, end - start};
}

bytes_t hex(const char *text) {
    uint8_t *data = test_alloc(strlen(text));
    size_t size = 0;
    for (bool quoted = false; *text; text++) {
        if (*text == '\'') {
            quoted = !quoted;
        } else if (quoted) {
            data[size++] = (uint8_t)*text;
        } else if (*text != ' ') {
            CHECK(isxdigit(text[0]) && isxdigit(text[1]));
            data[size++] = (uint8_t)strtol((char[]){text[0], text[1], '\0'}, NULL, 16);
            text++;
        }
    }
    return (bytes_t){data, size};
}

bytes_t big_endian(uint64_t value, size_t width) {
    uint8_t *data = test_alloc(width);
    for (size_t i = width; i-- > 0; value >>= 8)
        data[i] = (uint8_t)value;
    return (bytes_t){data, width};
}

uint64_t big_endian_value(bytes_t bytes) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | bytes.data[i];
    return value;
}

bytes_t random_bytes(size_t size, uint32_t seed) {
    uint64_t *words = test_alloc(size + sizeof *words);
    uint64_t state = seed;
    for (size_t i = 0; i * sizeof *words < size; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        words[i] = state ^ state >> 32;
    }
    return (bytes_t){(uint8_t *)words, size};
}

bool same_bytes(bytes_t left, bytes_t right) {
    return left.size == right.size && (!left.size || !memcmp(left.data, right.data, left.size));
}

const char *show_bytes(bytes_t bytes) {
    const char *text = "";
    for (size_t i = 0; i < bytes.size && i < SHOWN_BYTES; i++)
        text = text_of(isprint(bytes.data[i]) ? "%s%c" : "%s\\x%02x", text, bytes.data[i]);
    return text_of("\"%s\" (%zu bytes)", text, bytes.size);
}

record_t record_of(const bytes_t *parts, size_t count) {
    return (record_t){memcpy(test_alloc(count * sizeof *parts), parts, count * sizeof *parts),
                      count};
}

record_t record_of_strings(const char *const *strings, size_t count) {
    bytes_t *parts = test_alloc(count * sizeof *parts);
    for (size_t i = 0; i < count; i++)
        parts[i] = bytes_of(strings[i]);
    return (record_t){parts, count};
}

record_t repeated_part(bytes_t part, size_t count) {
    bytes_t *parts = test_alloc(count * sizeof *parts);
    for (size_t i = 0; i < count; i++)
        parts[i] = part;
    return (record_t){parts, count};
}

const char *show_record(record_t record) {
    const char *text = text_of("%zu parts", record.count);
    for (size_t i = 0; i < record.count && i < SHOWN_PARTS; i++)
        text = text_of("%s, %s", text, show_bytes(record.parts[i]));
    return text;
}

const zlink_routing_id_t *rid_of_bytes(bytes_t bytes) {
    zlink_routing_id_t *id = test_alloc(sizeof *id);
    CHECK_LE(bytes.size, sizeof id->data);
    id->size = (uint8_t)bytes.size;
    memcpy(id->data, bytes.data, bytes.size);
    return id;
}

const zlink_routing_id_t *rid(const char *text) {
    return rid_of_bytes(bytes_of(text));
}

bytes_t bytes_of_rid(const zlink_routing_id_t *id) {
    return id ? copy_bytes(id->data, id->size) : NO_BYTES;
}

void check_bytes(const char *file, int line, bytes_t actual, bytes_t expected) {
    if (!same_bytes(actual, expected))
        fail_at(file, line, "got %s, expected %s", show_bytes(actual), show_bytes(expected));
}

void check_record(const char *file, int line, record_t actual, record_t expected) {
    bool same = actual.count == expected.count;
    for (size_t i = 0; same && i < actual.count; i++)
        same = same_bytes(actual.parts[i], expected.parts[i]);
    if (!same)
        fail_at(file, line, "got %s; expected %s", show_record(actual), show_record(expected));
}
