/* Peers that send without end, say nothing, or never read. */
#include "clients.h"
#include "zmtp_peer.h"

/* The automatic limit of a queue. Records of one small part take twice their cost in memory. */
enum { QUEUE = MIB, QUEUE_MEMORY = 4 * QUEUE };

TEST_ON(a_flood_that_the_program_never_receives_stays_within_the_receive_limit, ALL_SERVERS) {
    raw_t *client = new_client(server);
    const bytes_t batch = framed(server, batch_of(record_bytes(server, KIB)));
    start_metering();
    flood(client, batch, 20 * QUEUE, PUSHED_BACK_MS);
    WAIT_UNTIL(totals_of(server->socket).waiting > 0);
    CHECK_LE(totals_of(server->socket).waiting_bytes, QUEUE + 256 * KIB);
    CHECK_CAPPED(QUEUE);
}

TEST(error_replies_with_no_part_fill_the_receive_queue_like_any_record) {
    const wired_t wired = wire_up(IPC, ZLINK_SOCKET_DEALER, ZLINK_SOCKET_ROUTER);
    const bytes_t batch = batch_of(zmp_record(ZMP_ERROR_REPLY, 1, RECORD(big_endian(EIO, 4))));
    start_metering();
    raw_write(wired.peer, zmp_data(PARTS("in the way")));
    CHECK_LT(flood(wired.peer, batch, 10 * QUEUE, PUSHED_BACK_MS), 10 * QUEUE);
    CHECK_CAPPED(QUEUE_MEMORY);
}

TEST(a16_long_envelopes_count_toward_the_receive_limit_and_every_request_is_still_served) {
    enum { REQUESTS = 20000 };
    void *router = test_socket(ZLINK_SOCKET_ROUTER);
    raw_t *req = ZMTP_PEER(router, IPC, .type = "REQ", .expected = "ROUTER");
    const bytes_t hop = JOIN(hex("01 fa"), zeros(250));
    const bytes_t request = JOIN(hop, hop, hop, hop, hex("01 00 00 00"));
    const bytes_t batch = batch_of(request);
    start_metering();
    const size_t sent = flood(req, batch, REQUESTS * request.size, PUSHED_BACK_MS);
    CHECK_CAPPED(QUEUE);
    zlink_record_t *record = test_record();
    for (size_t i = 0; i < sent / request.size; i++)
        CHECK_OK(zlink_record_recv(router, record, RECV_WAIT));
}

/* ---- Peers that never read ---- */

TEST_ON(sends_to_a_peer_that_never_reads_are_refused_at_the_send_limit,
        "tcp", "ws", "stream-tcp", "stream-ws", "bolt") {
    raw_write(new_client(server),
              framed(server, record_bytes(server, 1)));
    zlink_record_t *from = test_record();
    CHECK_OK(zlink_record_recv(server->socket, from, RECV_WAIT));
    set_int(server->socket, ZLINK_OPT_SNDTIMEO, 0);
    const size_t count = is_on(server, "bolt") ? 3 : 1;
    size_t accepted = 0;
    start_metering();
    for (int offered = 0; offered < 20 * QUEUE; offered += 4 * KIB) {
        zlink_msg_t parts[3];
        for (size_t i = 0; i < count; i++) init_numbered(&parts[i], 0, i ? 8 : 4 * KIB);
        accepted +=
            !zlink_send_rid(server->socket, &from->source, parts, count, SEND_WAIT, NULL, NULL);
    }
    CHECK_LT(accepted * 4 * KIB, 10 * QUEUE);
    CHECK_CAPPED(QUEUE);
}

TEST_ON(failures_for_a_client_that_never_reads_are_refused_and_others_are_served,
        "tcp", RPC_SERVERS) {
    enum { BATCH = 200, SEND_LIMIT = 16 * KIB };
    set_int64(server->socket, ZLINK_OPT_SNDHWM, SEND_LIMIT);
    set_int(server->socket, ZLINK_OPT_SNDBUF, 4 * KIB);
    set_int(server->socket, ZLINK_OPT_SNDTIMEO, 0);
    start_server(server);
    raw_t *client = new_client(server);
    const bytes_t calls =
        !speaks_zmp(server) ? repeated(record_bytes(server, 1), BATCH) : zmp_requests(1, BATCH);
    zlink_record_t *call = test_record();
    start_metering();
    for (int refused = 0, asked = 0; !refused; asked += BATCH) {
        CHECK_LT(asked, 500000);
        raw_write(client, calls);
        for (int i = 0; i < BATCH; i++) {
            CHECK_OK(zlink_record_recv(server->socket, call, RECV_WAIT));
            refused += ZLINK_SUBMIT_BACKPRESSURED ==
                       zlink_reply_error(server->socket, &call->source, call->token, EIO, NULL, 0);
        }
    }
    CHECK_CAPPED(0);
    expect_newcomer_served(server);
}

/* ---- Frames that the library answers or drops by itself ---- */

TEST(control_frames_from_a_peer_that_never_reads_cost_nothing) {
    const wired_t wired = wire_up(TCP, ZLINK_SOCKET_ROUTER, ZLINK_SOCKET_DEALER);
    const bytes_t batch = batch_of(JOIN(
        zmp_weight(1), zmp_weight(100), zmp_flow_state(false, 1), zmp_control(BYTES("WEIGHTFNC?")),
        zmp_control(BYTES("UNKNOWN")), zmp_frame(ZMP_IDENTITY, ZMP_DATA, 0, BYTES("id")),
        zmp_subscribe("topic"), zmp_record(ZMP_REPLY, 9, PARTS("to nothing"))));
    start_metering();
    flood_all(wired.peer, batch, 3 * MIB);
    expect_inbound_works(wired);
    const zlink_counters_t totals = totals_of(wired.socket);
    CHECK_EQ(totals.queued_bytes, 0);
    CHECK_GT(totals.dropped_events, 10 * 4096);
    CHECK_CAPPED(4096 * 896);
    CHECK_EQ(take_events(wired.socket, ZLINK_EVENT_ALL) / 16, 4096 / 16);
}

TEST(pings_from_a_peer_that_never_reads_cost_nothing_and_the_last_is_answered) {
    void *server = stream_socket(ZLINK_STREAM_RECV_MODE_RAW);
    raw_t *client = ws_dial(bind_any(server, transport_named("ws")));
    const bytes_t batch = batch_of(ws_frame(WS_FINAL | WS_PING, zeros(125)));
    start_metering();
    flood_all(client, batch, instrumented() ? MIB : 3 * SLACK);
    raw_write(client, JOIN(ws_frame(WS_FINAL | WS_PING, BYTES("last")), ws_binary(BYTES("data"))));
    expect_record(server, PARTS("data"));
    CHECK_CAPPED(0);
    bytes_t head;
    while ((head = raw_read(client, 2)).data[1] == 125) raw_read(client, 125);
    CHECK_BYTES(JOIN(head, raw_read(client, 4)), hex("8a 04 'last'"));
}

TEST(a_bolt_peer_that_leaves_8_mib_of_answers_unread_is_cut_off) {
    enum { UNREAD = 8 * MIB };
    if (instrumented()) skip("400,000 frames take too long under valgrind or an emulator");
    const bolt_link_t link = serve_bolt(test_socket(ZLINK_SOCKET_DEALER));
    const bytes_t batch =
        batch_of(JOIN(bolt_bytes(heartbeat_frame(1)),
                      bolt_bytes((bolt_frame_t){.type = REQUEST, .codec = 1, .record = BARE})));
    start_metering();
    const size_t taken = flood(link.peer, batch, 10 * UNREAD, MAX_WAIT_MS);
    CHECK(taken > UNREAD && taken < 10 * UNREAD);
    await_failure(link.socket, 1, "does not read the answers");
    CHECK_CAPPED(2 * UNREAD);
}

TEST(hbase_pings_cost_nothing) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER);
    raw_t *client = raw_client(server, KEY_VALUE_HELLO);
    start_metering();
    flood_all(client, batch_of(hex("ffffffff")), MIB);
    raw_write(client, request(1, "row"));
    expect_record(server, PARTS("Get", "row"));
    CHECK_CAPPED(0);
}

TEST(an_hbase_client_may_make_1000_calls_with_no_parameter) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER);
    const bytes_t empty = sized(delimited(JOIN(number_field(1, 1), text_field(3, "Get"))));
    int failures = 0;
    start_metering();
    FOR_EACH(size_t, more, 1, 9000) {
        raw_t *client =
            raw_client(server, JOIN(KEY_VALUE_HELLO, repeated(empty, 1000), request(2, "row")));
        expect_record(server, PARTS("Get", "row"));
        raw_try_write(client, repeated(empty, more), MAX_WAIT_MS);
        await_failure(server, ++failures, "over 1000 HBase requests");
    }
    CHECK_CAPPED(0);
}

/* ---- Handshakes ---- */

/* The start of the first thing that a client says. */
static bytes_t first_words(const server_t *server) {
    if (is_on(server, "hbase")) return JOIN(PREAMBLE, big_endian(MIB, 4));
    if (is_on(server, "ws")) return BYTES("GET / HTTP/1.1\r\nCookie: ");
    return is_on(server, "tls") ? hex("16 0301 4000 01")
                                               : zmp_header(ZMP_CONTROL, ZMP_DATA, 0, 258);
}

TEST_ON(p06_a_crowd_of_mute_handshakes_costs_little_and_is_dropped, ZMP_SERVERS, "hbase") {
    enum { CLIENTS = 300 };
    set_int(server->socket, ZLINK_OPT_HANDSHAKE_IVL, 200);
    set_int(server->socket, ZLINK_OPT_BACKLOG, CLIENTS);
    start_server(server);
    const size_t descriptors = open_descriptors().count;
    raw_t *clients[CLIENTS];
    start_metering();
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = raw_dial(server->endpoint);
        if (i % 2) raw_try_write(clients[i], first_words(server), MAX_WAIT_MS);
    }
    await_failure(server->socket, CLIENTS, "HANDSHAKE_IVL");
    CHECK_CAPPED(CLIENTS * 8 * KIB);
    for (int i = 0; i < CLIENTS; i++) raw_close(clients[i]);
    WAIT_UNTIL(open_descriptors().count == descriptors);
}

TEST_ON(p06_a_handshake_that_trickles_gets_no_more_time, ZMP_SERVERS, "hbase") {
    set_int(server->socket, ZLINK_OPT_HANDSHAKE_IVL, 100);
    start_server(server);
    raw_t *client = raw_dial(server->endpoint);
    raw_try_write(client, first_words(server), MAX_WAIT_MS);
    for (int sent = 0; totals_of(server->socket).failures == 0; sent++, sleep_ms(scaled_ms(40))) {
        CHECK_LT(sent, 250);
        raw_try_write(client, BYTES("a"), MAX_WAIT_MS);
    }
    await_failure(server->socket, 1, "HANDSHAKE_IVL");
}
