/* The helpers for SOFARPC's header maps. */
#include "support.h"

static zlink_bolt_pair_t pair;

static void expect_pair(const char *key, const char *value) {
    CHECK_BYTES(copy_bytes(pair.key, pair.key_size), bytes_of(key));
    CHECK_BYTES(copy_bytes(pair.value, pair.value_size), bytes_of(value));
}

static zlink_msg_t *header_of(const char *notation) { return messages_of(RECORD(hex(notation))); }

TEST(a_map_is_its_strings_each_behind_its_length) {
    zlink_msg_t header;
    CHECK_OK(zlink_bolt_header_build(&header, (const char *[]){"service", "s", "k", ""}, 2));
    CHECK_RECORD(take_messages(&header, 1),
                 RECORD(hex("00000007 'service' 00000001 's' 00000001 'k' 00000000")));
    CHECK_OK(zlink_bolt_header_build(&header, NULL, 0));
    CHECK_RECORD(take_messages(&header, 1), PARTS(""));
}

TEST(a_map_holds_32767_bytes_and_no_null) {
    zlink_msg_t header;
    char *value = memset(test_alloc(32760), 'v', 32759);
    CHECK_OK(zlink_bolt_header_build(&header, (const char *[]){"", value}, 1));
    CHECK_EQ(take_messages(&header, 1).parts[0].size, 32767);
    CHECK_FAILS(zlink_bolt_header_build(&header, (const char *[]){"k", value}, 1),
                ZLINK_CONFIG_INVALID_ARGUMENT, EMSGSIZE);
    CHECK_FAILS(zlink_bolt_header_build(&header, (const char *[]){"k", NULL}, 1),
                ZLINK_CONFIG_INVALID_ARGUMENT, EINVAL);
    CHECK_FAILS(zlink_bolt_header_build(&header, NULL, 1), ZLINK_CONFIG_INVALID_ARGUMENT, EINVAL);
}

TEST(a_walk_gives_the_pairs_in_order_and_passes_over_nulls) {
    zlink_msg_t *header = header_of("00000001 'a' 00000001 '1'  00000001 'n' ffffffff"
                                    "ffffffff 00000001 'n'  00000000 00000000");
    size_t offset = 0;
    CHECK_OK(zlink_bolt_header_next(header, &offset, &pair));
    expect_pair("a", "1");
    CHECK_OK(zlink_bolt_header_next(header, &offset, &pair));
    expect_pair("", "");
    CHECK_FAILS(zlink_bolt_header_next(header, &offset, &pair), ZLINK_CONFIG_NOT_FOUND, ENOENT);
    offset++;
    CHECK_FAILS(zlink_bolt_header_next(header, &offset, &pair), ZLINK_CONFIG_INVALID_ARGUMENT,
                EINVAL);
    zlink_msg_close(header);
}

TEST(the_last_of_equal_keys_is_found) {
    zlink_msg_t *header =
        header_of("00000001 'a' 00000001 '1' 00000001 'a' 00000001 '2' 00000002 'ab' 00000001 '3'");
    CHECK_OK(zlink_bolt_header_find(header, "a", &pair));
    expect_pair("a", "2");
    CHECK_FAILS(zlink_bolt_header_find(header, "b", &pair), ZLINK_CONFIG_NOT_FOUND, ENOENT);
    zlink_msg_close(header);
    CHECK_FAILS(zlink_bolt_header_find(header, "a", &pair), ZLINK_CONFIG_INVALID_HANDLE, EFAULT);
}

TEST(a_header_that_is_no_map_is_an_error) {
    const char *headers[] = {"00", "00000001 'a'", "00000000 00000002 'b'", "fffffffe 00000000"};
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        note("%s", headers[i]);
        zlink_msg_t *header = header_of(headers[i]);
        CHECK_FAILS(zlink_bolt_header_find(header, "a", &pair), ZLINK_CONFIG_INVALID_ARGUMENT,
                    EINVAL);
        CHECK_CONTAINS(zlink_last_error(), "SOFARPC map");
        zlink_msg_close(header);
    }
}
