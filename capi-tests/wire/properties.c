/* The properties that a peer's READY may and may not carry. */
#include "wire.h"

#define TYPE(text) zmp_property("Socket-Type", BYTES(text))
#define ID(text) zmp_property("Routing-Id", BYTES(text))
#define LIMIT(digits) zmp_property("Zlink-Max-Message-Size", hex(digits))
#define LANE_COUNT(digits) zmp_property("Zlink-Lane-Count", hex(digits))
#define LANE(digits) zmp_property("Zlink-Lane", hex(digits))
#define DEALER_B JOIN(TYPE("DEALER"), ID("B"))
#define ONE_LANE JOIN(LANE_COUNT("01"), LANE("00"))

/* A record follows READY at once, to show whether the socket lets it in. */
static void greet(raw_t *peer, zlink_socket_type_t type, bytes_t properties) {
    note("%s", show_bytes(properties));
    raw_write(peer, JOIN(zmp_hello(type, "B"), zmp_ready(properties), zmp_data(PARTS("first"))));
}

static void expect_accepted(const transport_t *transport, zlink_socket_type_t type,
                            bytes_t properties) {
    void *socket = test_socket(type);
    greet(raw_dial(bind_any(socket, transport)), partner_of(type), properties);
    expect_record(socket, PARTS("first"));
}

static void expect_malformed_ready(void *socket, raw_t *peer) {
    const zlink_monitor_event_t failure =
        expect_handshake_refused(socket, peer, ZMP_INTERNAL_ERROR);
    CHECK_EQ(failure.event, ZLINK_EVENT_HANDSHAKE_FAILED_PROTOCOL);
    CHECK_EQ(failure.value, ZLINK_PROTOCOL_ERROR_ZMP_MALFORMED_COMMAND_READY);
}

/* By a binder and by a connector alike. */
static void expect_refused(const transport_t *transport, zlink_socket_type_t type,
                           zlink_socket_type_t peer_type, bytes_t properties) {
    void *binder = test_socket(type);
    raw_t *peer = raw_dial(bind_any(binder, transport));
    greet(peer, peer_type, properties);
    expect_malformed_ready(binder, peer);

    void *connector = test_socket(type);
    set_int(connector, ZLINK_OPT_RECONNECT_IVL, -1);
    raw_t *listener = raw_listen(transport);
    connect_to(connector, listener->endpoint);
    peer = raw_accept(listener);
    greet(peer, peer_type, properties);
    expect_malformed_ready(connector, peer);
}

TEST_EACH_RAW(properties_may_come_in_any_order) {
    expect_accepted(
        transport, ROUTER,
        JOIN(LANE("00"), LIMIT("0000000000000000"), ID("B"), LANE_COUNT("01"), TYPE("DEALER")));
}

TEST_EACH_RAW(unknown_properties_are_ignored_and_the_size_limit_may_be_absent) {
    const bytes_t unknown =
        JOIN(zmp_property("X-Colour", BYTES("red")), zmp_property("X", NO_BYTES));
    expect_accepted(transport, ROUTER, JOIN(unknown, DEALER_B, ONE_LANE));
    expect_accepted(transport, PAIR, unknown);
}

TEST_EACH_RAW(property_names_are_case_sensitive) {
    expect_accepted(transport, PAIR, zmp_property("zlink-lane", hex("00")));
    expect_refused(transport, ROUTER, DEALER,
                   JOIN(DEALER_B, zmp_property("zlink-lane-count", hex("01")), LANE("00")));
}

TEST_EACH_RAW(last_of_duplicate_properties_counts) {
    const bytes_t good = JOIN(DEALER_B, ONE_LANE, LIMIT("0000000000000000"));
    FOR_EACH(bytes_t, bad, TYPE("PAIR"), ID("C"), LANE_COUNT("03"), LANE("0000"), LIMIT("00")) {
        expect_accepted(transport, ROUTER, JOIN(bad, good));
        expect_refused(transport, ROUTER, DEALER, JOIN(good, bad));
    }
}

TEST_EACH_RAW(truncated_property_or_leftover_byte_is_fatal) {
    const bytes_t property = zmp_property("Ab", BYTES("cd"));
    for (size_t length = 1; length < property.size; length++)
        expect_refused(transport, PAIR, PAIR, slice(property, 0, length));
    expect_refused(transport, PAIR, PAIR, hex("01 'A' ffffffff 'x'"));
    expect_refused(transport, ROUTER, DEALER, JOIN(DEALER_B, ONE_LANE, hex("00")));
}

TEST_EACH_RAW(size_limit_of_another_length_than_eight_is_fatal) {
    FOR_EACH(bytes_t, limit, LIMIT(""), LIMIT("00000001"), LIMIT("000000000000000001")) {
        expect_refused(transport, PAIR, PAIR, limit);
        expect_refused(transport, ROUTER, DEALER, JOIN(DEALER_B, limit, ONE_LANE));
    }
}

TEST_EACH_RAW(dealer_and_router_want_ready_to_repeat_the_hello) {
    FOR_TYPES(type, DEALER, ROUTER)
        FOR_EACH(bytes_t, identity, TYPE("DEALER"), ID("B"), JOIN(TYPE("ROUTER"), ID("B")),
                 JOIN(TYPE("dealer"), ID("B")), JOIN(TYPE("DEALER"), ID("C")))
            expect_refused(transport, type, DEALER, JOIN(identity, ONE_LANE));
}

TEST_EACH_RAW(other_sockets_do_not_compare_ready_with_hello) {
    expect_accepted(transport, PAIR, JOIN(TYPE("PUB"), ID("someone else")));
}

TEST_EACH_RAW(z21_laneless_sockets_refuse_either_lane_property) {
    FOR_TYPES(type, LANELESS_TYPES)
        FOR_EACH(bytes_t, properties, LANE_COUNT("01"), LANE("00"), ONE_LANE)
            expect_refused(transport, type, partner_of(type), properties);
}

TEST_EACH_RAW(z22_missing_or_malformed_lane_count_fails_the_handshake) {
    FOR_TYPES(type, DEALER, ROUTER)
        FOR_EACH(bytes_t, count, NO_BYTES, LANE_COUNT(""), LANE_COUNT("0001"), LANE_COUNT("0100"),
                 LANE_COUNT("00"), LANE_COUNT("03"))
            expect_refused(transport, type, DEALER, JOIN(DEALER_B, count, LANE("00")));
}

TEST_EACH_RAW(missing_or_malformed_lane_fails_the_handshake) {
    FOR_EACH(bytes_t, lane, NO_BYTES, LANE(""), LANE("0000"), LANE("02"))
        expect_refused(transport, ROUTER, DEALER, JOIN(DEALER_B, LANE_COUNT("01"), lane));
    expect_refused(transport, ROUTER, ROUTER,
                   JOIN(TYPE("ROUTER"), ID("B"), LANE_COUNT("02"), LANE("02")));
}

TEST_EACH_RAW(z23_count_that_the_socket_types_do_not_give_fails_the_handshake) {
    const bytes_t router_b = JOIN(TYPE("ROUTER"), ID("B"));
    const bytes_t two_lanes = JOIN(LANE_COUNT("02"), LANE("00"));
    expect_refused(transport, DEALER, DEALER, JOIN(DEALER_B, two_lanes));
    expect_refused(transport, ROUTER, DEALER, JOIN(DEALER_B, two_lanes));
    expect_refused(transport, DEALER, ROUTER, JOIN(router_b, two_lanes));
    expect_refused(transport, ROUTER, ROUTER, JOIN(router_b, ONE_LANE));
}

TEST_EACH_RAW(z24_lane_one_under_count_one_fails_the_handshake) {
    FOR_TYPES(type, DEALER, ROUTER)
        expect_refused(transport, type, DEALER, JOIN(DEALER_B, LANE_COUNT("01"), LANE("01")));
}

TEST_EACH_RAW(z27_old_two_lane_dealer_never_becomes_ready_or_delivers) {
    void *router = test_socket(ROUTER);
    const char *endpoint = bind_any(router, transport);
    const bytes_t pairing = JOIN(zmp_property("Zlink-Pair-Id", big_endian(7, 8)),
                                 zmp_property("Zlink-Pair-Generation", big_endian(1, 8)));
    raw_t *lanes[] = {raw_dial(endpoint), raw_dial(endpoint)};
    greet(lanes[0], DEALER, JOIN(DEALER_B, pairing, LANE("00")));
    greet(lanes[1], DEALER, JOIN(DEALER_B, pairing, LANE("01")));
    expect_malformed_ready(router, lanes[0]);
    expect_malformed_ready(router, lanes[1]);
}
