/* Byte strings and records as plain values. Their storage lasts until the test ends. */
#ifndef BYTES_H
#define BYTES_H

#include "harness.h"

typedef struct {
    const uint8_t *data;
    size_t size;
} bytes_t;

typedef struct {
    const bytes_t *parts;
    size_t count;
} record_t;

/* Passes the arguments as an array and its length. */
#define LIST_OF(type, ...) (type[]){__VA_ARGS__}, COUNT_OF(((type[]){__VA_ARGS__}))

/* A string literal, NULs included. */
#define BYTES(literal) ((bytes_t){(const uint8_t *)"" literal, sizeof(literal) - 1})
#define NO_BYTES BYTES("")
#define JOIN(...) join_bytes(LIST_OF(bytes_t, __VA_ARGS__))

/* PARTS("get", "key") is a record of C strings; RECORD(a, b) is one of bytes_t. */
#define PARTS(...) record_of_strings(LIST_OF(const char *, __VA_ARGS__))
#define RECORD(...) record_of(LIST_OF(bytes_t, __VA_ARGS__))
#define NO_PARTS ((record_t){NULL, 0})

bytes_t bytes_of(const char *text);
bytes_t copy_bytes(const void *data, size_t size);
bytes_t join_bytes(const bytes_t *pieces, size_t count);
bytes_t slice(bytes_t bytes, size_t start, size_t end);
/* Hex digits and 'quoted ASCII', with any spaces: hex("5a 01 'hi'"). */
bytes_t hex(const char *text);
bytes_t big_endian(uint64_t value, size_t width);
uint64_t big_endian_value(bytes_t bytes);
/* The same seed gives the same bytes. */
bytes_t random_bytes(size_t size, uint32_t seed);
bool same_bytes(bytes_t left, bytes_t right);
const char *show_bytes(bytes_t bytes);

record_t record_of(const bytes_t *parts, size_t count);
record_t record_of_strings(const char *const *parts, size_t count);
record_t repeated_part(bytes_t part, size_t count);
const char *show_record(record_t record);

const zlink_routing_id_t *rid_of_bytes(bytes_t bytes);
const zlink_routing_id_t *rid(const char *text);
bytes_t bytes_of_rid(const zlink_routing_id_t *id);

void check_bytes(const char *file, int line, bytes_t actual, bytes_t expected);
void check_record(const char *file, int line, record_t actual, record_t expected);
#define CHECK_BYTES(actual, expected) check_bytes(__FILE__, __LINE__, actual, expected)
#define CHECK_RECORD(actual, expected) check_record(__FILE__, __LINE__, actual, expected)

#endif
