/* Plain records and publications, with each of ZeroMQ's socket types. */
#include "topics.h"
#include "zmtp_peer.h"

static void publish_parts(void *publisher, record_t record) {
    CHECK_OK(zlink_publish_parts(publisher, messages_of(record), record.count, 0));
}

static void expect_parts(void *subscriber, bytes_t topic, record_t rest) {
    CHECK_BYTES(expect_record(subscriber, rest).topic, topic);
}

TEST_EACH_RAW(a16_pairs_exchange_records_of_every_size) {
    FOR_EACH(bool, listens, false, true) {
        void *pair = test_socket(ZLINK_SOCKET_PAIR);
        raw_t *peer =
            ZMTP_PEER(pair, transport, .type = "PAIR", .expected = "PAIR", .listens = listens);
        FOR_EACH(size_t, size, 0, 1, 255, 256, 9000, 1 << 20) {
            const bytes_t part = random_bytes(size, 1);
            FOR_EACH(record_t, record, RECORD(part), RECORD(part, NO_BYTES, part)) {
                zmtp_send(peer, record);
                expect_record(pair, record);
                send_record(pair, record);
                zmtp_expect(peer, record);
            }
        }
    }
}

TEST(a16_input_may_be_cut_anywhere_and_have_commands_between_its_frames) {
    void *router = test_socket(ZLINK_SOCKET_ROUTER);
    raw_t *req = raw_dial(zmtp_bind(router, IPC));
    const bytes_t wire = JOIN(zmtp_greeting(3, 1, "NULL"), zmtp_ready("REQ", NO_BYTES),
                              hex("01 02 'id'"), zmtp_ping(0, ""), hex("01 00 01 01 'a'"),
                              zmtp_command("NOVEL", BYTES("?")), hex("02 0000000000000001 'b'"));
    for (size_t at = 0; at < wire.size; at++)
        raw_write_piece(req, slice(wire, at, at + 1));
    CHECK_NE(expect_record(router, PARTS("a", "b")).token, 0);
}

TEST(a16_a_router_knows_dealers_and_routers_by_their_identities) {
    void *router = test_socket(ZLINK_SOCKET_ROUTER);
    FOR_EACH(const char *, type, "DEALER", "ROUTER") {
        raw_t *peer = ZMTP_PEER(router, TCP, .type = type, .id = type, .expected = "ROUTER");
        zmtp_send(peer, PARTS("a", "b"));
        CHECK_BYTES(bytes_of_rid(expect_record(router, PARTS("a", "b")).source), bytes_of(type));
        send_to(router, rid(type), PARTS("c"));
        zmtp_expect(peer, PARTS("c"));
    }
}

TEST(a16_only_a_routing_id_that_the_program_set_is_announced) {
    FOR_EACH(const char *, id, "", "ours") {
        void *dealer = *id ? named_socket(ZLINK_SOCKET_DEALER, id) : test_socket(ZLINK_SOCKET_DEALER);
        raw_t *peer = raw_dial(zmtp_bind(dealer, TCP));
        raw_write(peer, JOIN(zmtp_greeting(3, 1, "NULL"), zmtp_ready("ROUTER", NO_BYTES)));
        zmtp_expect_greeting(peer);
        raw_expect(peer, zmtp_ready("DEALER", zmtp_property("Identity", id)));
    }
}

TEST(a16_a_dealer_takes_from_a_push_and_sends_only_to_a_pull) {
    FOR_EACH(bool, listens, false, true) {
        void *dealer = test_socket(ZLINK_SOCKET_DEALER);
        raw_t *push = ZMTP_PEER(dealer, TCP, .type = "PUSH", .expected = "PULL", .listens = listens);
        zmtp_send(push, PARTS("job"));
        expect_record(dealer, PARTS("job"));
        CHECK_EQ(get_int(dealer, ZLINK_OPT_EVENTS) & ZLINK_POLLOUT, 0);
        CHECK_FAILS(try_send(dealer, NULL, PARTS("x"), ZLINK_DONTWAIT, NULL),
                    ZLINK_SUBMIT_BACKPRESSURED, EAGAIN);
        raw_t *pull = ZMTP_PEER(dealer, TCP, .type = "PULL", .expected = "PUSH", .listens = listens);
        for (int i = 0; i < 10; i++)
            send_record(dealer, PARTS("result"));
        for (int i = 0; i < 10; i++)
            zmtp_expect(pull, PARTS("result"));
        raw_expect_silence(push);
    }
}

TEST(a16_two_of_our_dealers_do_not_wait_for_each_others_type) {
    void *one = test_socket(ZLINK_SOCKET_DEALER), *other = test_socket(ZLINK_SOCKET_DEALER);
    zmtp_join_sockets(one, other);
    send_record(one, PARTS("x"));
    expect_record(other, PARTS("x"));
}

TEST(a16_a_subscriber_sends_binary_filters_as_the_peers_version_wants) {
    FOR_EACH(zlink_socket_type_t, type, ZLINK_SOCKET_SUB, ZLINK_SOCKET_XSUB)
    FOR_EACH(bool, is_3_0, false, true) {
        void *sub = test_socket(type);
        raw_t *pub = ZMTP_PEER(sub, TCP, .type = "PUB", .is_3_0 = is_3_0,
                               .expected = type == ZLINK_SOCKET_SUB ? "SUB" : "XSUB");
        const bytes_t filter = hex("00 ff");
        CHECK_OK(zlink_set_subscription_bytes(sub, filter.data, filter.size));
        raw_expect(pub, is_3_0 ? hex("00 03 01 00ff") : zmtp_command("SUBSCRIBE", filter));
        zmtp_send(pub, RECORD(hex("00 ff 'one frame'")));
        zmtp_send(pub, RECORD(filter, BYTES("body")));
        expect_parts(sub, hex("00 ff 'one frame'"), NO_PARTS);
        expect_parts(sub, filter, PARTS("body"));
        CHECK_OK(zlink_unset_subscription_bytes(sub, filter.data, filter.size));
        raw_expect(pub, is_3_0 ? hex("00 03 00 00ff") : zmtp_command("CANCEL", filter));
    }
}

TEST(a16_an_xpub_takes_filters_as_commands_and_as_messages) {
    void *xpub = test_socket(ZLINK_SOCKET_XPUB);
    raw_t *sub = ZMTP_PEER(xpub, TCP, .type = "XSUB", .expected = "XPUB");
    raw_write(sub, JOIN(zmtp_command("SUBSCRIBE", hex("00 01")), hex("00 02 01 'b'"),
                        zmtp_command("CANCEL", BYTES("b"))));
    expect_subscription(xpub, true, hex("00 01"));
    expect_subscription(xpub, true, BYTES("b"));
    expect_subscription(xpub, false, BYTES("b"));
    publish(xpub, "b", PARTS("cancelled"));
    publish_parts(xpub, RECORD(hex("00 02")));
    publish_parts(xpub, RECORD(hex("00 01 'one frame'")));
    zmtp_expect(sub, RECORD(hex("00 01 'one frame'")));
}

TEST(d04_a_subscriber_adds_up_the_missed_commands_of_a_libzlink_publisher_alone) {
    FOR_EACH(bool, is_libzlink, false, true) {
        void *sub = test_socket(ZLINK_SOCKET_SUB);
        CHECK_OK(zlink_set_subscription(sub, ""));
        raw_t *pub =
            ZMTP_PEER(sub, TCP, .type = "PUB", .expected = "SUB", .is_libzlink = is_libzlink);
        FOR_EACH(const char *, count, "00000002", "07", "", "00000100")
            raw_write(pub, zmtp_command("MISSED", hex(count)));
        zmtp_send(pub, PARTS("topic", "after"));
        expect_publication(sub, "topic", PARTS("after"));
        CHECK_EQ(totals_of(sub).dropped[ZLINK_DROP_MISSED], is_libzlink ? 258 : 0);
    }
}

TEST(d04_a_publisher_tells_a_libzlink_subscriber_what_it_has_missed_and_no_other) {
    FOR_EACH(bool, is_libzlink, false, true) {
        void *pub = test_socket(ZLINK_SOCKET_PUB);
        set_int64(pub, ZLINK_OPT_SNDHWM, 1);
        raw_t *sub =
            ZMTP_PEER(pub, TCP, .type = "SUB", .expected = "PUB", .is_libzlink = is_libzlink);
        raw_write(sub, zmtp_command("SUBSCRIBE", NO_BYTES));
        await_topics(pub, 1);
        const record_t large = RECORD(BYTES("topic"), random_bytes(1 << 20, 1));
        int published = 0;
        for (; totals_of(pub).dropped[ZLINK_DROP_SUBSCRIBER_FULL] == 0; published++)
            CHECK_OK(try_publish(pub, "topic", RECORD(large.parts[1]), ZLINK_SEND_FLAGS_DONTWAIT));
        while (--published > 0) zmtp_expect(sub, large);
        WAIT_UNTIL(totals_of(pub).queued_bytes == 0);
        if (is_libzlink) raw_expect(sub, zmtp_command("MISSED", hex("00000001")));
        publish(pub, "topic", PARTS("after"));
        zmtp_expect(sub, PARTS("topic", "after"));
    }
}

TEST(a16_a_pub_serves_zmp_and_zmtp_subscribers_at_once) {
    void *pub = test_socket(ZLINK_SOCKET_PUB);
    raw_t *foreign = ZMTP_PEER(pub, TCP, .type = "SUB", .expected = "PUB");
    raw_write(foreign, zmtp_command("SUBSCRIBE", BYTES("to")));
    await_topics(pub, 1);
    void *ours = joined_subscriber(pub, TCP, "ours");
    subscribe_and_wait(ours, pub, "t");
    for (int i = 0; i < 100; i++) {
        publish(pub, "topic", PARTS(text_of("%d", i)));
        publish_parts(pub, PARTS("topic alone"));
    }
    for (int i = 0; i < 100; i++) {
        zmtp_expect(foreign, PARTS("topic", text_of("%d", i)));
        zmtp_expect(foreign, PARTS("topic alone"));
        expect_publication(ours, "topic", PARTS(text_of("%d", i)));
        zlink_record_t record = {0};
        CHECK_OK(zlink_record_recv(ours, &record, ZLINK_RECV_FLAGS_TIMED));
        CHECK_RECORD(take_messages(record.parts, record.part_count), PARTS("topic alone"));
        zlink_record_close(&record);
    }
}
