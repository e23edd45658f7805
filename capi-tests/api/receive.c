/* What the receive functions answer, and what they leave untouched. */
#include "scenarios.h"

typedef enum { RECV, ROUTER_RECV, SUBSCRIBE, XPUB_RECV, RECV_PACKET, FUNCTION_COUNT } function_t;

static const zlink_socket_type_t HOME[] = {ZLINK_SOCKET_PAIR, ZLINK_SOCKET_ROUTER, ZLINK_SOCKET_SUB,
                                           ZLINK_SOCKET_XPUB, ZLINK_SOCKET_STREAM};

typedef struct {
    const zlink_routing_id_t *source;
    zlink_reply_token_t token;
    zlink_msg_t parts[4];
    char topic[16];
    size_t count, topic_size;
    int subscribed;
} outputs_t;

/* Outputs full of a pattern that is no valid value. */
static outputs_t *garbage(void) {
    return memset(test_alloc(sizeof(outputs_t)), 0xA5, sizeof(outputs_t));
}

static function_t function_for(zlink_socket_type_t type) {
    for (function_t function = 0; function < FUNCTION_COUNT; function++)
        if (HOME[function] == type)
            return function;
    return type == ZLINK_SOCKET_DEALER ? RECV
           : type == ZLINK_SOCKET_XSUB ? SUBSCRIBE
                                       : FUNCTION_COUNT;
}

static zlink_recv_result_t call(function_t function, void *socket, outputs_t *out, size_t capacity,
                                zlink_recv_flags_t flags) {
    zlink_msg_t *empty = messages_of(PARTS("", ""));
    switch (function) {
    case RECV:
        return zlink_recv(socket, &out->source, out->parts, capacity, &out->count, flags);
    case ROUTER_RECV:
        return zlink_router_recv(socket, &out->source, &out->token, out->parts, capacity,
                                 &out->count, flags);
    case SUBSCRIBE:
        return zlink_subscribe(socket, &out->source, out->topic, sizeof out->topic,
                               &out->topic_size, out->parts, capacity, &out->count, flags);
    case XPUB_RECV:
        return zlink_xpub_recv(socket, &out->source, &out->subscribed, out->topic,
                               sizeof out->topic, &out->topic_size, flags);
    default:
        return zlink_stream_recv_packet(socket, &out->source, &empty[0], &empty[1], flags);
    }
}

#define EXPECT_FAILURE(function, socket, flags, result, error)                                     \
    do {                                                                                           \
        outputs_t *out = garbage();                                                                \
        CHECK_FAILS(call(function, socket, out, 4, flags), ZLINK_RECV_##result, error);            \
        CHECK_OK(memcmp(out, garbage(), sizeof *out));                                             \
    } while (0)

static void *socket_of(zlink_socket_type_t type) {
    return type == ZLINK_SOCKET_STREAM ? stream_socket(ZLINK_STREAM_RECV_MODE_PACKET)
                                       : test_socket(type);
}

TEST(each_function_refuses_the_other_socket_types) {
    FOR_EACH_TYPE(type) {
        void *socket = socket_of(type);
        for (function_t function = 0; function < FUNCTION_COUNT; function++) {
            note("function %d on type %#x", (int)function, (unsigned)type);
            if (function == function_for(type))
                EXPECT_FAILURE(function, socket, RECV_NOW, NO_DATA, EAGAIN);
            else
                EXPECT_FAILURE(function, socket, RECV_NOW, NOT_SUPPORTED, ENOTSUP);
        }
    }
}

TEST(a_blocking_receive_waits_out_rcvtimeo) {
    for (function_t function = 0; function < FUNCTION_COUNT; function++) {
        void *socket = socket_of(HOME[function]);
        for (int timeout = 0; timeout <= 20; timeout += 20) {
            set_int(socket, ZLINK_OPT_RCVTIMEO, timeout);
            CHECK_LASTS(timeout, EXPECT_FAILURE(function, socket, RECV_WAIT, NO_DATA, EAGAIN));
        }
    }
}

TEST(d11_unknown_flags_are_refused) {
    for (function_t function = 0; function < FUNCTION_COUNT; function++) {
        EXPECT_FAILURE(function, socket_of(HOME[function]), 2, INVALID_STATE, EINVAL);
        EXPECT_FAILURE(function, socket_of(HOME[function]), 0x80000001, INVALID_STATE, EINVAL);
    }
}

TEST(after_shutdown_the_outputs_stay_untouched) {
    void *sockets[FUNCTION_COUNT];
    for (function_t function = 0; function < FUNCTION_COUNT; function++)
        sockets[function] = socket_of(HOME[function]);
    CHECK_OK(zlink_ctx_shutdown(test_context()));
    for (function_t function = 0; function < FUNCTION_COUNT; function++)
        EXPECT_FAILURE(function, sockets[function], RECV_WAIT, TERMINATED, ETERM);
}

#define CHECK_MISSING(call) CHECK_FAILS(call, ZLINK_RECV_INVALID_HANDLE, EFAULT)

TEST(d11_a_required_output_may_not_be_null) {
    outputs_t o;
    void *socket = socket_of(ZLINK_SOCKET_PAIR);
    CHECK_MISSING(zlink_recv(socket, NULL, NULL, 1, &o.count, RECV_NOW));
    CHECK_MISSING(zlink_recv(socket, NULL, o.parts, 1, NULL, RECV_NOW));
    socket = socket_of(ZLINK_SOCKET_ROUTER);
    CHECK_MISSING(zlink_router_recv(socket, NULL, &o.token, o.parts, 1, &o.count, RECV_NOW));
    CHECK_MISSING(zlink_router_recv(socket, &o.source, NULL, o.parts, 1, &o.count, RECV_NOW));
    CHECK_MISSING(zlink_router_recv(socket, &o.source, &o.token, NULL, 1, &o.count, RECV_NOW));
    CHECK_MISSING(zlink_router_recv(socket, &o.source, &o.token, o.parts, 1, NULL, RECV_NOW));
    socket = socket_of(ZLINK_SOCKET_SUB);
    CHECK_MISSING(zlink_subscribe(socket, NULL, NULL, 1, &o.topic_size, o.parts, 1, &o.count, 1));
    CHECK_MISSING(zlink_subscribe(socket, NULL, o.topic, 1, NULL, o.parts, 1, &o.count, 1));
    CHECK_MISSING(zlink_subscribe(socket, NULL, o.topic, 1, &o.topic_size, NULL, 1, &o.count, 1));
    CHECK_MISSING(zlink_subscribe(socket, NULL, o.topic, 1, &o.topic_size, o.parts, 1, NULL, 1));
    socket = socket_of(ZLINK_SOCKET_XPUB);
    CHECK_MISSING(zlink_xpub_recv(socket, NULL, NULL, o.topic, 1, &o.topic_size, RECV_NOW));
    CHECK_MISSING(zlink_xpub_recv(socket, NULL, &o.subscribed, NULL, 1, &o.topic_size, RECV_NOW));
    CHECK_MISSING(zlink_xpub_recv(socket, NULL, &o.subscribed, o.topic, 1, NULL, RECV_NOW));
}

TEST_EACH_LINK(too_few_slots_report_the_count_and_keep_the_record) {
    const link_t link = open_link(pairing, transport);
    const function_t function = function_for(pairing->receiver);
    link_send(link, PARTS("one", "", "three"));
    link_send(link, PARTS("next"));
    for (size_t capacity = 0; capacity < 3; capacity++) {
        outputs_t *out = garbage(), *expected = garbage();
        CHECK_FAILS(call(function, link.receiver, out, capacity, RECV_WAIT),
                    ZLINK_RECV_BUFFER_TOO_SMALL, ENOBUFS);
        expected->count = 3;
        if (function == SUBSCRIBE)
            expected->topic_size = strlen(LINK_TOPIC);
        CHECK_OK(memcmp(out, expected, sizeof *out));
        CHECK(ready_now(link.receiver, ZLINK_POLLIN));
    }
    outputs_t *out = garbage();
    CHECK_OK(call(function, link.receiver, out, 4, RECV_NOW));
    CHECK_RECORD(take_messages(out->parts, out->count), PARTS("one", "", "three"));
    CHECK_OK(memcmp(&out->parts[3], &garbage()->parts[3], sizeof(zlink_msg_t)));
    if (function == ROUTER_RECV) {
        CHECK_BYTES(bytes_of_rid(out->source), BYTES("sender"));
        CHECK_EQ(out->token, 0);
    } else {
        CHECK(!out->source);
    }
    expect_record(link.receiver, PARTS("next"));
}

TEST_EACH_LINK(records_of_every_size_arrive_whole_and_in_order) {
    const link_t link = open_link(pairing, transport);
    const size_t sizes[] = {0, 1, 29, 30, 255, 256, 4096, 65535, 65536, 131073, 7};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        link_send(link, RECORD(random_bytes(sizes[i], 1), random_bytes(sizes[i] % 31, 2)));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        expect_record(link.receiver,
                      RECORD(random_bytes(sizes[i], 1), random_bytes(sizes[i] % 31, 2)));
}

TEST_EACH_TRANSPORT(a_second_receive_is_busy_while_other_calls_go_on) {
    const link_t link = open_link(pairing_named("pair-pair"), transport);
    completion_t completion;
    call_t *first = blocked_receive(link.receiver);
    EXPECT_FAILURE(RECV, link.receiver, RECV_NOW, BUSY, EBUSY);
    CHECK_PROMPT(EXPECT_FAILURE(RECV, link.receiver, RECV_WAIT, BUSY, EBUSY));
    CHECK_EQ(try_completion(link.receiver, RECV_NOW, &completion), ZLINK_RECV_NO_DATA);
    expect_delivery(reversed(link), PARTS("meanwhile"));
    link_send(link, PARTS("at last"));
    CHECK_OK(finish_call(first));
    CHECK_RECORD(first->incoming.record, PARTS("at last"));
}

TEST_EACH_TRANSPORT(the_source_lasts_until_the_next_receive_on_that_socket) {
    const link_t link = open_link(pairing_named("dealer-router"), transport);
    const link_t other = open_link(pairing_named("router-router"), transport);
    outputs_t *out = garbage();
    completion_t completion;
    link_send(link, PARTS("x"));
    CHECK_OK(call(ROUTER_RECV, link.receiver, out, 1, RECV_WAIT));
    zlink_multipart_close(out->parts, out->count);

    drop_socket(link.sender);
    await_event(link.receiver, EVENT_PEER_LOST);
    void *newcomer = named_socket(ZLINK_SOCKET_DEALER, "newcomer");
    connect_to(newcomer, link.endpoint);
    send_record(newcomer, PARTS("y"));
    await_readiness(link.receiver, ZLINK_POLLIN);
    CHECK_EQ(try_completion(link.receiver, RECV_NOW, &completion), ZLINK_RECV_NO_DATA);
    expect_delivery(reversed(other), PARTS("z"));
    CHECK_BYTES(bytes_of_rid(out->source), BYTES("sender"));
}

TEST_EACH_TRANSPORT(peers_are_served_in_turn_and_each_in_its_own_order) {
    enum { PEERS = 3, EACH = 20 };
    void *router = test_socket(ZLINK_SOCKET_ROUTER);
    for (int peer = 0; peer < PEERS; peer++) {
        void *dealer = named_socket(ZLINK_SOCKET_DEALER, text_of("%d", peer));
        join_sockets(router, dealer, transport);
        for (int i = 0; i < EACH; i++)
            send_record(dealer, RECORD(big_endian(i, 1)));
    }
    WAIT_UNTIL(status_of(router).rcv_pending_msgs == PEERS * EACH);
    for (int round = 0; round < EACH; round++) {
        unsigned served = 0;
        for (int i = 0; i < PEERS; i++)
            served |=
                1u << (expect_record(router, RECORD(big_endian(round, 1))).source->data[0] - '0');
        CHECK_EQ(served, (1u << PEERS) - 1);
    }
}
