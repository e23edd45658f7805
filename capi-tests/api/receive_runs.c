/* A record in the middle of a burst is received by a shorter way than the first, and is treated
 * alike. These call the receive functions directly, as any other call would end the run. */
#include "outcomes.h"
#include "scenarios.h"

enum { BURST = 300, SIZE = 40 };

typedef struct {
    const char *name;
    zlink_socket_type_t type, peer_type;
    int kind;
} shape_t;

static const shape_t shapes[] = {
    {"pair", ZLINK_SOCKET_PAIR, ZLINK_SOCKET_PAIR, ZMP_DATA},
    {"dealer", ZLINK_SOCKET_DEALER, ZLINK_SOCKET_DEALER, ZMP_DATA},
    {"subscriber", ZLINK_SOCKET_SUB, ZLINK_SOCKET_PUB, ZMP_DATA},
    {"router-data", ZLINK_SOCKET_ROUTER, ZLINK_SOCKET_DEALER, ZMP_DATA},
    {"router-requests", ZLINK_SOCKET_ROUTER, ZLINK_SOCKET_DEALER, ZMP_REQUEST},
};
static const shape_t *const DEALER = &shapes[1], *const SUBSCRIBER = &shapes[2],
                            *const REQUESTS = &shapes[4];

static void register_for_shapes(const char *name, test_fn *run) {
    for (const shape_t *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++)
        register_test(name, run, shape, shape->name, NULL, NULL);
}

#define TEST_EACH_SHAPE(name)                                                                      \
    TEST_WITH_TWO(name, const shape_t *shape, const void *unused_ MAYBE_UNUSED,                    \
                  register_for_shapes(#name, name##_run))

typedef struct {
    const shape_t *shape;
    void *socket;
    raw_t *peer;
    /* What the last receive gave. */
    const zlink_routing_id_t *source;
    zlink_reply_token_t token;
    char topic[16];
    size_t topic_size, count;
    zlink_msg_t parts[2];
} burst_t;

static burst_t *open_burst(const shape_t *shape, int64_t size_limit) {
    burst_t *burst = test_alloc(sizeof *burst);
    *burst = (burst_t){.shape = shape, .socket = test_socket(shape->type)};
    set_int64(burst->socket, ZLINK_OPT_MAXMSGSIZE, size_limit);
    if (shape == SUBSCRIBER) CHECK_OK(zlink_set_subscription(burst->socket, "a"));
    burst->peer = zmp_join(burst->socket, TCP, shape->peer_type).application;
    return burst;
}

static bytes_t body(int number, size_t size) { return random_bytes(size, (uint32_t)number); }

static bytes_t frames_of(const shape_t *shape, int number, record_t record) {
    const bytes_t topic =
        shape == SUBSCRIBER ? zmp_frame(ZMP_MORE, ZMP_DATA, 0, BYTES("a")) : NO_BYTES;
    return JOIN(topic, zmp_record(shape->kind, (uint64_t)number + 1, record));
}

static bytes_t numbered_frames(const shape_t *shape, int first, int end) {
    bytes_t *frames = test_alloc((size_t)(end - first) * sizeof *frames);
    for (int i = first; i < end; i++)
        frames[i - first] = frames_of(shape, i, RECORD(body(i, SIZE)));
    return join_bytes(frames, (size_t)(end - first));
}

static void await_records(void *socket, uint64_t count) {
    WAIT_UNTIL(totals_of(socket).waiting == count);
}

static void deliver(burst_t *burst, bytes_t frames, uint64_t count) {
    raw_write(burst->peer, frames);
    await_records(burst->socket, count);
}

static zlink_recv_result_t take_with(burst_t *it, size_t room, size_t topic_room, int flags) {
    switch (it->shape->type) {
    case ZLINK_SOCKET_ROUTER:
        return zlink_router_recv(it->socket, &it->source, &it->token, it->parts, room, &it->count,
                                 flags);
    case ZLINK_SOCKET_SUB:
        return zlink_subscribe(it->socket, &it->source, it->topic, topic_room, &it->topic_size,
                               it->parts, room, &it->count, flags);
    default: return zlink_recv(it->socket, &it->source, it->parts, room, &it->count, flags);
    }
}

static zlink_recv_result_t take(burst_t *burst) {
    return take_with(burst, COUNT_OF(burst->parts), sizeof burst->topic, RECV_NOW);
}

static void expect_next(burst_t *burst, record_t record) {
    const zlink_reply_token_t last_token = burst->token;
    burst->source = rid("stale");
    CHECK_OK(take(burst));
    CHECK_RECORD(take_messages(burst->parts, burst->count), record);
    CHECK_EQ(burst->token != last_token, burst->shape == REQUESTS);
    CHECK_EQ(burst->source != NULL, burst->shape->type == ZLINK_SOCKET_ROUTER);
    if (burst->source) CHECK_BYTES(bytes_of_rid(burst->source), BYTES(ZMP_PEER_ID));
}

static void expect_numbered(burst_t *burst, int first, int end) {
    for (int i = first; i < end; i++) expect_next(burst, RECORD(body(i, SIZE)));
}

static record_t varied_record(int number) {
    static const size_t sizes[] = {0, 0, 1, 3, 29, 30, 64, 64, 64, 65, 256, 257, 512, 512, 7, 7};
    const bytes_t part = body(number, number % 50 == 49 ? 513 : sizes[number % COUNT_OF(sizes)]);
    return number % 70 >= 66 ? RECORD(part, BYTES("second")) : RECORD(part);
}

TEST_EACH_SHAPE(a02_records_of_every_small_size_come_whole_and_in_order_and_are_counted_exactly) {
    burst_t *burst = open_burst(shape, -1);
    bytes_t frames[BURST];
    for (int i = 0; i < BURST; i++) frames[i] = frames_of(shape, i, varied_record(i));
    deliver(burst, join_bytes(frames, BURST), BURST);
    const uint64_t total_cost = totals_of(burst->socket).waiting_bytes;
    uint64_t bytes = 0, parts = 0;
    for (int i = 0; i < BURST; i++) {
        const record_t record = varied_record(i);
        expect_next(burst, record);
        for (size_t part = 0; part < record.count; part++) bytes += record.parts[part].size;
        bytes += burst->topic_size;
        parts += record.count + (shape == SUBSCRIBER);
        if (i % 37 != 3) continue;
        const zlink_counters_t counters = totals_of(burst->socket);
        CHECK_EQ(counters.received, i + 1);
        CHECK_EQ(counters.waiting, BURST - i - 1);
        CHECK_EQ(counters.bytes_in, bytes);
        CHECK_EQ(counters.waiting_bytes, total_cost - bytes - parts * PART_COST);
    }
    CHECK_FAILS(take(burst), ZLINK_RECV_NO_DATA, EAGAIN);
}

/* A queue keeps the memory of a read that it would mostly have to copy. */
TEST_EACH_SHAPE(records_that_fill_whole_reads_stay_intact_while_other_sockets_read) {
    enum { RECORDS = 5000 };
    burst_t *bursts[] = {open_burst(shape, -1), open_burst(shape, -1)};
    for (int i = 0; i < 2; i++)
        deliver(bursts[i], numbered_frames(shape, i * RECORDS, (i + 1) * RECORDS), RECORDS);
    expect_numbered(bursts[1], RECORDS, RECORDS + RECORDS / 2);
    raw_shutdown(bursts[0]->peer);
    if (shape != REQUESTS) expect_numbered(bursts[0], 0, RECORDS);
    expect_numbered(bursts[1], RECORDS + RECORDS / 2, 2 * RECORDS);
}

TEST_EACH_SHAPE(a_receive_that_is_refused_within_a_run_loses_nothing) {
    burst_t *burst = open_burst(shape, -1);
    deliver(burst, numbered_frames(shape, 0, BURST), BURST);
    expect_numbered(burst, 0, 10);
    CHECK_FAILS(take_with(burst, 0, 1, RECV_NOW), ZLINK_RECV_BUFFER_TOO_SMALL, ENOBUFS);
    expect_numbered(burst, 10, 20);
    CHECK_FAILS(take_with(burst, 1, 1, 2), ZLINK_RECV_INVALID_STATE, EINVAL);
    expect_numbered(burst, 20, 30);
    burst_t other_call = {.shape = shape == SUBSCRIBER ? DEALER : SUBSCRIBER,
                          .socket = burst->socket};
    CHECK_FAILS(take(&other_call), ZLINK_RECV_NOT_SUPPORTED, ENOTSUP);
    expect_numbered(burst, 30, 40);
    if (shape == SUBSCRIBER)
        CHECK_FAILS(take_with(burst, 1, 0, RECV_NOW), ZLINK_RECV_BUFFER_TOO_SMALL, ENOBUFS);
    expect_numbered(burst, 40, BURST);
}

TEST_EACH_SHAPE(a_run_goes_on_after_its_peer_has_gone_and_ends_with_the_context) {
    burst_t *burst = open_burst(shape, -1);
    deliver(burst, numbered_frames(shape, 0, BURST), BURST);
    expect_numbered(burst, 0, 10);
    raw_close(burst->peer);
    WAIT_UNTIL(totals_of(burst->socket).peers == 0);
    expect_numbered(burst, 10, 100);
    CHECK_OK(zlink_ctx_shutdown(test_context()));
    CHECK_FAILS(take(burst), ZLINK_RECV_TERMINATED, ETERM);
}

TEST_EACH_SHAPE(a_record_over_the_size_limit_within_a_burst_ends_the_connection_there) {
    const int64_t limit = SIZE + (shape == SUBSCRIBER);
    burst_t *burst = open_burst(shape, limit);
    const bytes_t large = frames_of(shape, 100, RECORD(body(0, SIZE + 1)));
    deliver(burst, JOIN(numbered_frames(shape, 0, 100), large, numbered_frames(shape, 101, 110)),
            100);
    raw_read_to_end(burst->peer);
    expect_numbered(burst, 0, 100);
    CHECK_FAILS(take(burst), ZLINK_RECV_NO_DATA, EAGAIN);
}

TEST(a_request_within_a_burst_may_not_be_numbered_0_or_as_one_that_is_unanswered) {
    FOR_EACH(uint64_t, sequence, 0, 1, 50, 100) {
        burst_t *burst = open_burst(REQUESTS, -1);
        const bytes_t bad = zmp_record(ZMP_REQUEST, sequence, RECORD(body(0, SIZE)));
        deliver(burst, JOIN(numbered_frames(REQUESTS, 0, 100), bad), 100);
        raw_read_to_end(burst->peer);
        expect_numbered(burst, 0, 100);
        CHECK_FAILS(take(burst), ZLINK_RECV_NO_DATA, EAGAIN);
    }
}

TEST(each_token_of_a_run_answers_its_own_request) {
    burst_t *burst = open_burst(REQUESTS, -1);
    deliver(burst, numbered_frames(REQUESTS, 0, BURST), BURST);
    for (int i = 0; i < BURST; i++) {
        CHECK_OK(take(burst));
        CHECK_OK(zlink_reply(burst->socket, burst->source, burst->token, burst->parts, 1));
    }
    for (int i = 0; i < BURST; i++)
        CHECK_EQ(zmp_expect_record(burst->peer, ZMP_REPLY, RECORD(body(i, SIZE))), i + 1);
}

TEST(replies_that_come_together_end_their_own_requests_and_late_ones_are_dropped) {
    void *client = test_socket(ZLINK_SOCKET_DEALER);
    raw_t *server = zmp_join(client, TCP, ZLINK_SOCKET_ROUTER).application;
    zlink_completion_id_t ids[BURST];
    bytes_t replies[BURST];
    for (int i = 0; i < BURST; i++) ids[i] = send_request(client, NULL, PARTS("job"));
    for (int i = 0; i < BURST; i++) {
        const uint64_t sequence = zmp_expect_record(server, ZMP_REQUEST, PARTS("job"));
        const bytes_t reply = zmp_record(ZMP_REPLY, sequence, varied_record(i));
        replies[i ^ 1] = i % 10 == 0 ? JOIN(reply, reply) : reply;
    }
    raw_write(server, join_bytes(replies, BURST));
    for (int i = 0; i < BURST; i++) expect_reply(client, ids[i ^ 1], varied_record(i ^ 1));
    CHECK_EQ(totals_of(client).received, BURST);
    CHECK_EQ(totals_of(client).dropped[ZLINK_DROP_LATE_REPLY], BURST / 10);
}

TEST(a_run_of_publications_obeys_the_filters_topic_by_topic) {
    burst_t *burst = open_burst(SUBSCRIBER, -1);
    CHECK_OK(zlink_set_subscription(burst->socket, "c"));
    const bytes_t unwanted = zmp_data(RECORD(BYTES("b"), body(0, SIZE)));
    const bytes_t other = zmp_data(RECORD(BYTES("c"), body(50, SIZE)));
    const bytes_t last = zmp_data(RECORD(BYTES("c"), body(BURST, SIZE)));
    deliver(burst,
            JOIN(numbered_frames(SUBSCRIBER, 0, 50), unwanted, other, unwanted,
                 numbered_frames(SUBSCRIBER, 51, BURST), last),
            BURST + 3);
    for (int i = 0; i < 100; i++) {
        expect_numbered(burst, i, i + 1);
        CHECK_BYTES(copy_bytes(burst->topic, burst->topic_size), i == 50 ? BYTES("c") : BYTES("a"));
    }
    CHECK_OK(zlink_unset_subscription(burst->socket, "a"));
    expect_numbered(burst, BURST, BURST + 1);
}

TEST(a_second_peer_gets_its_turn_within_a_run) {
    burst_t *burst = open_burst(DEALER, -1);
    raw_t *second =
        zmp_dial(last_endpoint(burst->socket), ZLINK_SOCKET_DEALER, "second").application;
    deliver(burst, numbered_frames(DEALER, 0, BURST), BURST);
    expect_numbered(burst, 0, 10);
    raw_write(second, zmp_data(PARTS("mine")));
    await_records(burst->socket, BURST - 10 + 1);
    expect_numbered(burst, 10, 11);
    expect_next(burst, PARTS("mine"));
    expect_numbered(burst, 11, BURST);
}

TEST(a14_requests_that_expire_or_are_cancelled_within_a_run_are_never_received) {
    enum { TIMEOUT_MS = 1000 };
    burst_t burst = {.shape = REQUESTS, .socket = test_socket(ZLINK_SOCKET_ROUTER)};
    void *client = named_socket(ZLINK_SOCKET_DEALER, ZMP_PEER_ID);
    join_sockets(burst.socket, client, TCP);
    zlink_completion_id_t ids[BURST];
    for (int i = 0; i < BURST; i++) ids[i] = send_request(client, NULL, RECORD(body(i, SIZE)));
    await_records(burst.socket, BURST);
    expect_numbered(&burst, 0, 100);
    cancel(client, ids[150]);
    for (int i = 0; i < BURST; i++)
        request_for(client, RECORD(body(i, SIZE)), scaled_ms(TIMEOUT_MS));
    await_records(burst.socket, 2 * BURST - 100);
    expect_numbered(&burst, 100, 150);
    expect_numbered(&burst, 151, BURST);
    expect_numbered(&burst, 0, 100);
    CHECK_EQ(await_completion(client).fields.request_result, ZLINK_REQUEST_TIMED_OUT);
    WAIT_UNTIL(totals_of(client).timeouts == BURST);
    CHECK_FAILS(take(&burst), ZLINK_RECV_NO_DATA, EAGAIN);
    CHECK_EQ(expired_at(burst.socket), 1 + BURST - 100);
}
