/* What bounds requests and replies, and what happens to a reply whose connection has gone. */
#include "wire.h"

enum { COMPLETION_SLOTS = 65536 };

static void *narrow_router(void) {
    void *router = test_socket(ROUTER);
    set_int64(router, ZLINK_OPT_SNDHWM, 64 * KIB);
    set_int(router, ZLINK_OPT_SNDBUF, 128 * KIB);
    return router;
}

TEST_EACH_PAIRING(d03_reply_after_its_connection_ended_fails_and_frees_the_token,
                  PAIRING_REQUESTS) {
    const link_t link = open_link(pairing, transport);
    send_request(link.sender, link.target, PARTS("question"));
    const incoming_t request = receive(link.receiver);
    drop_socket(link.sender);
    await_event(link.receiver, EVENT_PEER_LOST);

    set_int(link.receiver, ZLINK_OPT_SNDTIMEO, -1);
    CHECK_EQ(try_reply(link.receiver, request, PARTS("late")), ZLINK_SUBMIT_NOT_CONNECTED);
    CHECK_FAILS(try_reply(link.receiver, request, PARTS("late")), ZLINK_SUBMIT_NOT_FOUND, ENOENT);
}

TEST_EACH_RAW(d03_late_reply_never_reaches_a_restarted_peer_with_the_same_id) {
    FOR_TYPES(type, DEALER, ROUTER) {
        wired_t wired = wire_up(transport, ROUTER, type);
        const incoming_t old = request_from_peer(wired, 1);
        zmp_close(wired.lanes);
        await_event(wired.socket, EVENT_PEER_LOST);

        wired.lanes = zmp_dial(wired.peer->endpoint, type, ZMP_PEER_ID);
        wired.peer = wired.lanes.application;
        const incoming_t new = request_from_peer(wired, 1);
        CHECK_EQ(try_reply(wired.socket, old, PARTS("stale")), ZLINK_SUBMIT_NOT_CONNECTED);
        send_reply(wired.socket, new, PARTS("fresh"));
        zmp_expect_record(wired.lanes.completion, ZMP_REPLY, PARTS("fresh"));
    }
}

TEST_EACH_RAW(d03_wire_sequences_start_at_a_random_value) {
    uint64_t firsts[4];
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        firsts[i] = request_of_peer(wire_up(transport, DEALER, ROUTER), PATIENCE_MS).sequence;
        CHECK(firsts[i] > 1000);
        for (size_t earlier = 0; earlier < i; earlier++)
            CHECK(firsts[i] - firsts[earlier] + 1000 > 2000);
    }
}

TEST_EACH_RAW(d05_router_stops_reading_requests_while_its_replies_go_unread) {
    const wired_t wired = wire_socket(narrow_router(), transport, ROUTER);
    const record_t answer = RECORD(random_bytes(256 * KIB, 1));
    uint64_t answered = 0;
    set_int(wired.socket, ZLINK_OPT_RCVTIMEO, 3 * QUIET_MS);
    for (incoming_t request;; answered++) {
        CHECK_LT(answered, 32);
        raw_write(wired.peer, zmp_record(ZMP_REQUEST, answered + 1, PARTS("question")));
        if (try_receive(wired.socket, ZLINK_RECV_FLAGS_NONE, &request) == ZLINK_RECV_NO_DATA)
            break;
        send_reply(wired.socket, request, answer);
    }
    set_int(wired.socket, ZLINK_OPT_RCVTIMEO, PATIENCE_MS);

    raw_write(zmp_dial(wired.peer->endpoint, DEALER, "other").application,
              zmp_data(PARTS("other")));
    if (answered > 0)
        expect_record(wired.socket, PARTS("other"));
    for (uint64_t sequence = 1; sequence <= answered; sequence++)
        CHECK_EQ(zmp_expect_record(wired.lanes.completion, ZMP_REPLY, answer), sequence);
    expect_record(wired.socket, PARTS("question"));
}

TEST_EACH_RAW(d05_router_keeps_reading_requests_on_a_shared_connection) {
    const wired_t wired = wire_socket(narrow_router(), transport, DEALER);
    send_reply(wired.socket, request_from_peer(wired, 1), RECORD(random_bytes(2 * MIB, 1)));
    for (uint64_t sequence = 2; sequence < 10; sequence++)
        request_from_peer(wired, sequence);
}

TEST_EACH_PAIRING(d06_large_requests_need_not_go_one_at_a_time, PAIRING_REQUESTS) {
    const link_t link = open_link(pairing, transport);
    const record_t question = RECORD(random_bytes(64 * KIB, 1));
    for (int unanswered = 0; unanswered < 32; unanswered++) {
        CHECK_OK(try_request(link.sender, link.target, question, NO_WAIT, PATIENCE_MS, NULL));
        expect_record(link.receiver, question);
    }
}

TEST(d06_only_the_completion_slots_bound_unanswered_requests) {
    void *dealer = test_socket(DEALER);
    set_int64(dealer, ZLINK_OPT_SNDHWM, 0);
    const wired_t wired = wire_socket(dealer, IPC, ROUTER);
    const record_t empty = PARTS("");
    for (int i = 0; i < COMPLETION_SLOTS; i++)
        CHECK_OK(try_request(dealer, NULL, empty, NO_WAIT, INT32_MAX, NULL));
    CHECK_FAILS(try_request(dealer, NULL, empty, WAIT, 0, NULL), ZLINK_SUBMIT_BACKPRESSURED,
                EAGAIN);

    const uint64_t first = zmp_expect_record(wired.peer, ZMP_REQUEST, empty);
    raw_write(wired.peer, zmp_record(ZMP_REPLY, first, empty));
    CHECK_EQ(await_completion(dealer).fields.request_result, ZLINK_REQUEST_OK);
    CHECK_OK(try_request(dealer, NULL, empty, NO_WAIT, 0, NULL));
}
