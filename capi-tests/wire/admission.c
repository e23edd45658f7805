/* Zlink-Extensions, and what its key and ping decide: who replaces whom, and which lanes pair. */
#include "silence.h"
#include "wire.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#define PING zmp_control(BYTES("WEIGHTPNG?"))
#define PONG zmp_control(BYTES("WEIGHTPNG!"))

/* A dialler's list, whose key is made from `seed`. */
static bytes_t extensions(int seed, uint64_t attempt) {
    const bytes_t key = JOIN(random_bytes(16, seed), big_endian(attempt, 8));
    return zmp_property("Zlink-Extensions", JOIN(zmp_property("unknown", BYTES("?")),
                                                 zmp_property("ping", NO_BYTES),
                                                 zmp_property("key", key)));
}

/* Says HELLO and READY as "twin" to a ROUTER, and reads its HELLO. */
static raw_t *offer(const char *endpoint, zlink_socket_type_t type, int lane, bytes_t more) {
    raw_t *peer = dial_with_hello(endpoint, type, "twin");
    raw_write(peer, zmp_ready(JOIN(zmp_identity_properties(type, "twin", 0),
                                   zmp_lane_properties(zmp_lane_count(type, ROUTER), lane), more)));
    return peer;
}

static raw_t *accepted(raw_t *peer) {
    zmp_read_ready(peer);
    return peer;
}

/* The very next frame is the ERROR. */
static void expect_refusal(raw_t *peer, const char *reason) {
    raw_expect(peer, zmp_error(ZMP_INTERNAL_ERROR, reason));
    raw_expect_end(peer);
}

static bytes_t key_offered_on(raw_t *connection) {
    raw_write(connection, zmp_hello(ROUTER, "B"));
    zmp_read_hello(connection);
    const bytes_t list = zmp_find_property(zmp_read_ready(connection), "Zlink-Extensions");
    CHECK(zmp_find_property(list, "ping").data);
    const bytes_t key = zmp_find_property(list, "key");
    CHECK_EQ(key.size, 24);
    return key;
}

static void expect_replies_on(void *router, raw_t *application, raw_t *completion) {
    raw_write(application, zmp_record(ZMP_REQUEST, 1, PARTS("question")));
    send_reply(router, expect_record(router, PARTS("question")), PARTS("answer"));
    zmp_expect_record(completion, ZMP_REPLY, PARTS("answer"));
}

TEST_EACH_RAW(d14_a_connect_shows_one_key_on_both_lanes_and_through_redials) {
    void *router = test_socket(ROUTER);
    raw_t *listener = raw_listen(transport), *other = raw_listen(transport);
    connect_to(router, listener->endpoint);
    raw_t *first = raw_accept(listener);
    const bytes_t key = key_offered_on(first);
    CHECK_BYTES(key_offered_on(raw_accept(listener)), key);
    raw_close(first);
    first = raw_accept(listener);
    const bytes_t again = key_offered_on(first);
    CHECK_BYTES(slice(again, 0, 16), slice(key, 0, 16));
    CHECK_GT(memcmp(again.data, key.data, 24), 0);

    void *dealer = test_socket(DEALER);
    raw_t *another = raw_listen(transport);
    connect_to(dealer, other->endpoint);
    connect_to(dealer, another->endpoint);
    CHECK(!same_bytes(slice(key_offered_on(raw_accept(other)), 0, 16),
                      slice(key_offered_on(raw_accept(another)), 0, 16)));
}

TEST_EACH_RAW(d14_a_listener_lists_its_extensions_to_a_peer_that_has_and_answers_pings) {
    raw_t *peer = offer(bind_any(test_socket(ROUTER), transport), DEALER, 0, extensions(1, 1));
    CHECK_BYTES(zmp_find_property(zmp_read_ready(peer), "Zlink-Extensions"),
                JOIN(zmp_property("ping", NO_BYTES), zmp_property("deadline", NO_BYTES),
                     zmp_property("cancel", NO_BYTES), zmp_property("load", NO_BYTES)));
    raw_write(peer, PING);
    raw_expect(peer, PONG);
}

TEST_EACH_RAW(a_malformed_list_of_extensions_fails_the_handshake) {
    FOR_EACH(bytes_t, list, hex("04 'pi'"), zmp_property("key", random_bytes(23, 1))) {
        raw_t *peer = offer(bind_any(test_socket(ROUTER), transport), DEALER, 0,
                            zmp_property("Zlink-Extensions", list));
        expect_refusal(peer, "Zlink-Extensions is malformed");
    }
}

TEST_EACH_RAW(d14_a_duplicate_gets_the_reason_in_place_of_ready) {
    const char *endpoint = bind_any(test_socket(ROUTER), transport);
    accepted(offer(endpoint, DEALER, 0, NO_BYTES));
    expect_refusal(offer(endpoint, DEALER, 0, NO_BYTES), "another peer already has the routing id");

    void *pair = test_socket(PAIR);
    endpoint = bind_any(pair, transport);
    zmp_dial(endpoint, PAIR, "first");
    expect_refusal(dial_with_hello(endpoint, PAIR, "second"),
                   "the PAIR socket already has its peer");
}

TEST_EACH_RAW(d14_a_redial_replaces_its_own_connection_unprobed_and_keeps_what_that_sent) {
    FOR_TYPES(type, ROUTER, DEALER) {
        void *server = test_socket(type);
        set_int64(server, ZLINK_OPT_RCVHWM, 1);
        const char *endpoint = bind_any(server, transport);
        raw_t *old = accepted(offer(endpoint, DEALER, 0, extensions(1, 5)));
        raw_write(old, zmp_data(PARTS("read")));
        await_readiness(server, ZLINK_POLLIN);
        raw_write(old, zmp_data(PARTS("in the kernel")));

        raw_t *again = accepted(offer(endpoint, DEALER, 0, extensions(1, 6)));
        expect_refusal(old, "this connect has made a newer connection");
        expect_record(server, PARTS("read"));
        expect_record(server, PARTS("in the kernel"));
        expect_refusal(offer(endpoint, DEALER, 0, extensions(1, 4)),
                       "this connect has made a newer connection");
        send_to(server, type == ROUTER ? rid("twin") : NULL, PARTS("welcome back"));
        zmp_expect_record(again, ZMP_DATA, PARTS("welcome back"));
    }
}

TEST_EACH_RAW(d14_a_holder_that_answers_its_ping_keeps_its_place) {
    void *router = test_socket(ROUTER);
    const char *endpoint = bind_any(router, transport);
    raw_t *holder = accepted(offer(endpoint, DEALER, 0, extensions(1, 1)));
    raw_t *newcomer = offer(endpoint, DEALER, 0, extensions(2, 2));
    raw_expect(holder, PING);
    raw_write(holder, PONG);
    expect_refusal(newcomer, "another peer already has the routing id");
    expect_replies_on(router, holder, holder);
}

/* Each takes the whole time that a holder has to answer, so they run side by side. */
TEST(d14_a_dead_connection_gives_way_to_another_socket) {
    skip_if_emulated("does not pass TCP_INFO on");
    enum { VANISHED, VANISHED_PAIR, MUTE, MUTE_ROUTER, MUTE_FOR_INPROC, NEVER_SPOKE, COUNT };
    void *hubs[COUNT], *newcomers[COUNT];
    for (int i = 0; i < COUNT; i++) {
        const bool is_pair = i == VANISHED_PAIR || i == NEVER_SPOKE;
        hubs[i] = test_socket(is_pair ? PAIR : ROUTER);
        const char *endpoint = bind_any(hubs[i], TCP);
        raw_t *old;
        if (i == NEVER_SPOKE) {
            zmp_read_hello(old = raw_dial(endpoint));
        } else if (i == VANISHED || i == VANISHED_PAIR) {
            old = zmp_dial(endpoint, is_pair ? PAIR : DEALER, "twin").application;
        } else {
            const zlink_socket_type_t type = i == MUTE_ROUTER ? ROUTER : DEALER;
            old = accepted(offer(endpoint, type, 0, extensions(1, 1)));
            if (i == MUTE_ROUTER)
                accepted(offer(endpoint, ROUTER, 1, extensions(1, 1)));
        }
        if (i != NEVER_SPOKE) {
            raw_write(old, zmp_data(PARTS("last words")));
            await_readiness(hubs[i], ZLINK_POLLIN);
        }
        if (i == VANISHED || i == VANISHED_PAIR)
            vanish_when_idle(old->fd);
        newcomers[i] = named_socket(is_pair ? PAIR : DEALER, "twin");
        connect_to(newcomers[i], i == MUTE_FOR_INPROC ? bind_any(hubs[i], INPROC) : endpoint);
    }
    for (int i = 0; i < COUNT; i++) {
        note("case %d", i);
        send_record(newcomers[i], PARTS("successor"));
        if (i != NEVER_SPOKE)
            expect_record(hubs[i], PARTS("last words"));
        expect_record(hubs[i], PARTS("successor"));
        if (i != MUTE_FOR_INPROC)
            CHECK_CONTAINS(totals_of(hubs[i]).last_failure, "no sign of life");
    }
}

TEST_EACH_RAW(d14_a_lane_pairs_only_with_one_of_its_own_key_and_attempt) {
    void *router = test_socket(ROUTER);
    const char *endpoint = bind_any(router, transport);
    FOR_EACH(bytes_t, stranger, NO_BYTES, extensions(2, 7), extensions(1, 6))
        accepted(offer(endpoint, ROUTER, ZMP_COMPLETION_LANE, stranger));
    raw_t *first = accepted(offer(endpoint, ROUTER, ZMP_APPLICATION_LANE, extensions(1, 7)));
    raw_t *second = accepted(offer(endpoint, ROUTER, ZMP_COMPLETION_LANE, extensions(1, 7)));
    expect_replies_on(router, first, second);
}

TEST(d14_lanes_with_no_key_pair_only_if_they_come_from_one_address) {
    void *router = test_socket(ROUTER);
    const char *endpoint = bind_any(router, TCP);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK + 1)}};
    raw_t stranger = {.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), .dialled = true};
    CHECK_OK(bind(stranger.fd, (struct sockaddr *)&address, sizeof address));
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = htons(atoi(strrchr(endpoint, ':') + 1));
    CHECK_OK(connect(stranger.fd, (struct sockaddr *)&address, sizeof address));
    raw_write(&stranger, JOIN(zmp_hello(ROUTER, "twin"),
                              zmp_usual_ready(ROUTER, "twin", 2, ZMP_COMPLETION_LANE)));
    zmp_read_hello(&stranger);
    zmp_read_ready(&stranger);

    const zmp_peer_t peer = zmp_dial(endpoint, ROUTER, "twin");
    expect_replies_on(router, peer.application, peer.completion);
    raw_close(&stranger);
}

TEST_EACH_RAW(z25_a_repeated_lane_or_a_bad_ready_fails_both_connections) {
    FOR_EACH(int, lane, ZMP_APPLICATION_LANE, ZMP_COMPLETION_LANE)
        FOR_EACH(bytes_t, list, NO_BYTES, extensions(1, 1))
            FOR_EACH(bool, repeats, true, false) {
                note("lane %d waits, and the next is %s", lane, repeats ? "the same" : "bad");
                void *router = test_socket(ROUTER);
                const char *endpoint = bind_any(router, transport);
                raw_t *first = accepted(offer(endpoint, ROUTER, lane, list));
                const bytes_t bad = JOIN(list, zmp_lane_properties(1, !lane));
                raw_t *second = repeats ? offer(endpoint, ROUTER, lane, list)
                                        : offer(endpoint, ROUTER, !lane, bad);
                FOR_EACH(raw_t *, connection, first, second) {
                    zmp_expect_error(connection, ZMP_INTERNAL_ERROR);
                    CHECK_EQ(await_event(router, ZLINK_EVENT_HANDSHAKE_FAILED_PROTOCOL).value,
                             ZLINK_PROTOCOL_ERROR_ZMP_MALFORMED_COMMAND_READY);
                }
                CHECK_EQ(take_events(router, ZLINK_EVENT_CONNECTION_READY), 0);
            }
}
