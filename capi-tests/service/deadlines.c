/* Deadlines and cancelling, through the API. */
#include "outcomes.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void register_for(const char *name, test_fn *run, bool needs_cancels) {
    FOR_EACH(const protocol_t *, protocol, TCP, INPROC, BOLT, HBASE)
        if (!needs_cancels || is_zmp(protocol))
            register_test(name, run, protocol, protocol->name, NULL, NULL);
}

#define TEST_FOR(name, needs_cancels)                                                              \
    TEST_WITH_TWO(name, const protocol_t *protocol, const void *unused_ MAYBE_UNUSED,              \
                  register_for(#name, name##_run, needs_cancels))
#define TEST_WITH_DEADLINES(name) TEST_FOR(name, false)
#define TEST_WITH_CANCELS(name) TEST_FOR(name, true)

TEST_EACH_CALLER(a14_a_server_reads_the_time_left_of_each_request) {
    const link_t link = open_link(pairing, transport);
    const bool says_nothing = strncmp(transport->name, "zmtp", 4) == 0;
    FOR_EACH(int, timeout_ms, 3 * MAX_WAIT_MS, MAX_WAIT_MS, 5 * MAX_WAIT_MS) {
        const int64_t start = now_ms();
        const record_t job = request_of(transport, "job");
        CHECK_OK(try_request(link.sender, link.target, job, SEND_WAIT, timeout_ms, NULL));
        const int64_t left = time_left(link.receiver, receive(link.receiver));
        CHECK_LE(left, says_nothing ? -1 : timeout_ms);
        CHECK(says_nothing || left >= timeout_ms - (now_ms() - start) - 3);
    }
}

TEST_WITH_DEADLINES(a14_a_request_that_expires_in_the_servers_queue_is_never_received) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER), *client = client_of(server, protocol);
    send_request(client, NULL, request_of(protocol, "first"));
    const zlink_completion_id_t id = request_for(client, request_of(protocol, "expired"), 200);
    send_request(client, NULL, request_of(protocol, "last"));
    await_ending(client, id, ZLINK_REQUEST_TIMED_OUT, RECV_WAIT);
    WAIT_UNTIL(totals_of(server).waiting == totals_of(client).sent);
    sleep_ms(200); /* Bolt and HBase count from the arrival. */
    expect_record(server, request_of(protocol, "first"));
    expect_record(server, request_of(protocol, "last"));
    CHECK_EQ(expired_at(server) + totals_of(client).dropped[ZLINK_DROP_UNSENT], 1);
}

TEST(a14_time_spent_behind_a_full_queue_counts) {
    enum { WAITED_MS = 300 };
    FOR_EACH(const transport_t *, transport, TCP, IPC) {
        void *server = test_socket(ZLINK_SOCKET_ROUTER);
        set_int64(server, ZLINK_OPT_RCVHWM, 1);
        void *client = client_of(server, transport);
        send_record(client, PARTS("fills the queue"));
        WAIT_UNTIL(totals_of(server).waiting == 1);
        const zlink_completion_id_t id = request_for(client, PARTS("in the kernel"), WAITED_MS);
        block_output(client, ZMP);
        request_for(client, PARTS("in the client"), MAX_WAIT_MS);
        await_ending(client, id, ZLINK_REQUEST_TIMED_OUT, RECV_WAIT);
        sleep_ms(WAITED_MS);
        expect_record(server, PARTS("fills the queue"));
        CHECK_EQ(receive(server).record.parts[0].size, 16 << 20);
        CHECK_LT(time_left(server, expect_record(server, PARTS("in the client"))),
                 MAX_WAIT_MS - WAITED_MS / 2);
    }
}

static void echo_first_bytes(void *endpoint) {
    void *server = zlink_socket(zlink_ctx_new(), ZLINK_SOCKET_ROUTER);
    CHECK_OK(zlink_bind(server, endpoint));
    for (zlink_record_t job = {0}; zlink_record_recv(server, &job, RECV_WAIT) == ZLINK_RECV_OK;)
        zlink_reply(server, &job.source, job.token, job.parts, 1);
}

TEST(a14_a_server_that_was_frozen_runs_nothing_that_has_expired_meanwhile) {
    char *endpoint = text_of("ipc://%s", temp_path("server"));
    const pid_t child = start_child(echo_first_bytes, endpoint);
    void *client = test_socket(ZLINK_SOCKET_DEALER);
    connect_to(client, endpoint);
    CHECK_OK(try_call(client, PARTS("awake"), MAX_WAIT_MS, NULL));
    freeze_child(child);
    /* Their cancels stay behind the large request, so the deadlines alone must do it. */
    zlink_completion_id_t ids[20];
    for (size_t i = 0; i < COUNT_OF(ids); i++) ids[i] = request_for(client, PARTS("stale"), 200);
    const zlink_completion_id_t large = block_output(client, ZMP);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        await_ending(client, ids[i], ZLINK_REQUEST_TIMED_OUT, RECV_WAIT);
    sleep_ms(scaled_ms(100)); /* The server's estimate is late by the quickest transit. */
    CHECK_OK(kill(child, SIGCONT));
    await_ending(client, large, ZLINK_REQUEST_OK, RECV_WAIT);
    CHECK_EQ(totals_of(client).dropped[ZLINK_DROP_LATE_REPLY], 0);
    CHECK_OK(kill(child, SIGKILL));
    CHECK_EQ(waitpid(child, NULL, 0), child);
}

TEST_EACH_PROTOCOL(a14_a_cancelled_request_completes_once_and_at_once) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER), *client = client_of(server, protocol);
    const zlink_completion_id_t id = send_request(client, NULL, request_of(protocol, "job"));
    const incoming_t job = receive(server);
    CHECK_EQ(cancel(client, id), ZLINK_RAN_MAYBE);
    CHECK_FAILS(zlink_request_cancel(client, id), ZLINK_CONFIG_NOT_FOUND, ENOENT);
    send_reply(server, job, reply_of(protocol, "late"));
    WAIT_UNTIL(totals_of(client).dropped[ZLINK_DROP_LATE_REPLY] == 1);

    const zlink_completion_id_t answered = send_request(client, NULL, request_of(protocol, "job"));
    send_reply(server, receive(server), reply_of(protocol, "done"));
    WAIT_UNTIL(totals_of(client).received == 1);
    CHECK_FAILS(zlink_request_cancel(client, answered), ZLINK_CONFIG_NOT_FOUND, ENOENT);
    expect_reply(client, answered, reply_of(protocol, "done"));
    expect_no_completion_now(client);
}

TEST(a14_metrics_tell_a_cancel_from_a_servers_ecanceled) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER), *client = client_of(server, ZMP);
    const zlink_completion_id_t id = send_request(client, NULL, PARTS("job"));
    const incoming_t job = receive(server);
    CHECK_OK(zlink_reply_error(server, job.source, job.token, ECANCELED, NULL, 0));
    await_ending(client, id, ZLINK_REQUEST_REJECTED, RECV_WAIT);
    for (int i = 0; i < 2; i++) cancel(client, send_request(client, NULL, PARTS("job")));
    size_t size = 1 << 16;
    char *text = test_alloc(size);
    CHECK_OK(zlink_metrics(client, text, &size));
    CHECK_CONTAINS(text, "result=\"rejected\"} 1\n");
    CHECK_CONTAINS(text, "result=\"cancelled\"} 2\n");
}

TEST(a14_a_cancel_wakes_a_waiting_thread_and_never_ends_a_call) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER), *client = client_of(server, ZMP);
    call_t *call = start_rpc(client, PARTS("call"));
    const incoming_t called = receive(server);
    const zlink_completion_id_t id = send_request(client, NULL, PARTS("job"));
    call_t *collector = blocked_completion(client);
    FOR_EACH(zlink_completion_id_t, other, 0, id - 1, id + 1)
        CHECK_FAILS(zlink_request_cancel(client, other), ZLINK_CONFIG_NOT_FOUND, ENOENT);
    CHECK_OK(zlink_request_cancel(client, id));
    CHECK_OK(finish_call(collector));
    CHECK_EQ(collector->completion.fields.request_result, ZLINK_REQUEST_CANCELLED);
    send_reply(server, called, PARTS("done"));
    CHECK_OK(finish_call(call));
    CHECK_FAILS(zlink_request_cancel(test_socket(ZLINK_SOCKET_PUB), 1), ZLINK_CONFIG_NOT_SUPPORTED,
                ENOTSUP);
    CHECK_FAILS(zlink_request_cancel(NULL, 1), ZLINK_CONFIG_INVALID_HANDLE, EFAULT);
}

TEST_WITH_CANCELS(a14_of_many_queued_requests_just_the_cancelled_ones_are_never_delivered) {
    enum { REQUESTS = 600 };
    void *server = test_socket(ZLINK_SOCKET_ROUTER), *client = client_of(server, protocol);
    const zlink_completion_id_t watched = send_request(client, NULL, PARTS("watched"));
    const incoming_t witness = receive(server);
    zlink_completion_id_t ids[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) ids[i] = send_request(client, NULL, RECORD(big_endian(i, 2)));
    for (int i = 0; i < REQUESTS; i++)
        if (i % 3 != 1) cancel(client, ids[i]);
    CHECK_GT(time_left(server, witness), 0);
    cancel(client, watched);
    WAIT_UNTIL(time_left(server, witness) == 0);
    for (int i = 1; i < REQUESTS; i += 3)
        CHECK_GT(time_left(server, expect_record(server, RECORD(big_endian(i, 2)))), 0);
    expect_no_record_now(server);
    CHECK_EQ(expired_at(server) + totals_of(client).dropped[ZLINK_DROP_UNSENT], REQUESTS / 3 * 2);
}

TEST_WITH_CANCELS(a14_a_socket_whose_only_request_is_cancelled_stops_being_readable) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER), *client = client_of(server, protocol);
    const zlink_completion_id_t id = send_request(client, NULL, PARTS("job"));
    WAIT_UNTIL(ready_now(server, ZLINK_POLLIN));
    cancel(client, id);
    WAIT_UNTIL(!ready_now(server, ZLINK_POLLIN));
    CHECK_OK(zlink_drain(server, MAX_WAIT_MS));
}

TEST_EACH_TRANSPORT(a14_a_router_cancels_over_two_lanes) {
    const link_t link = open_link(pairing_named("router-router"), transport);
    const zlink_completion_id_t id = send_request(link.sender, link.target, PARTS("job"));
    const incoming_t job = receive(link.receiver);
    cancel(link.sender, id);
    WAIT_UNTIL(time_left(link.receiver, job) == 0);
}

TEST_WITH_DEADLINES(a14_a_lost_connection_cancels_its_requests) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER), *client = client_of(server, protocol);
    for (int i = 0; i < 3; i++) send_request(client, NULL, request_of(protocol, "job"));
    const incoming_t job = receive(server);
    WAIT_UNTIL(totals_of(server).waiting == 2);
    drop_socket(client);
    await_event(server, EVENT_PEER_LOST);
    CHECK_EQ(time_left(server, job), 0);
    expect_no_record_now(server);
    CHECK_EQ(expired_at(server), 2);
}

TEST_WITH_DEADLINES(a14_the_broker_gives_a_request_all_of_its_clients_time) {
    const broker_t *broker = start_broker(NULL);
    void *worker = server_for(broker->backend, protocol);
    void *client = client_of(broker->frontend, protocol);
    request_for(client, request_of(protocol, "job"), 10 * MAX_WAIT_MS);
    const int64_t left = time_left(worker, receive(worker));
    CHECK(left > 9 * MAX_WAIT_MS && left <= 10 * MAX_WAIT_MS);

    SET_TYPED(dealer, broker->backend, ZLINK_DEALER_OPT_REQUEST_TIMEOUT_MS, MAX_WAIT_MS);
    request_for(client, request_of(protocol, "job"), 10 * MAX_WAIT_MS);
    CHECK_LE(time_left(worker, receive(worker)), MAX_WAIT_MS);
}

TEST_WITH_CANCELS(a14_the_broker_passes_on_a_cancel_and_a_lost_client) {
    const broker_t *broker = start_broker(NULL);
    void *worker = server_for(broker->backend, protocol);
    void *client = client_of(broker->frontend, protocol), *leaver = client_of(broker->frontend, BOLT);
    const zlink_completion_id_t id = send_request(client, NULL, PARTS("cancelled"));
    const incoming_t cancelled = receive(worker);
    const zlink_completion_id_t kept_id = send_request(client, NULL, PARTS("kept"));
    const incoming_t kept = receive(worker);
    send_request(leaver, NULL, request_of(BOLT, "left"));
    const incoming_t left = receive(worker);

    cancel(client, id);
    WAIT_UNTIL(time_left(worker, cancelled) == 0);
    CHECK_GT(time_left(worker, left), 0);
    drop_socket(leaver);
    WAIT_UNTIL(time_left(worker, left) == 0);
    CHECK_GT(time_left(worker, kept), 0);
    send_reply(worker, kept, PARTS("done"));
    expect_reply(client, kept_id, PARTS("done"));
    CHECK_EQ(totals_of(client).dropped[ZLINK_DROP_LATE_REPLY], 0);
    CHECK_OK(zlink_drain(broker->frontend, MAX_WAIT_MS));
}

TEST(a14_a_request_cancelled_while_the_broker_has_no_worker_never_runs) {
    const broker_t *broker = start_broker(NULL);
    void *client = client_of(broker->frontend, ZMP);
    const zlink_completion_id_t id = send_request(client, NULL, PARTS("cancelled"));
    WAIT_UNTIL(totals_of(broker->frontend).received == 1);
    cancel(client, id);
    /* The broker takes another only once it has let go of the first. */
    send_request(client, NULL, PARTS("marker"));
    WAIT_UNTIL(totals_of(broker->frontend).received == 2);
    expect_record(server_for(broker->backend, ZMP), PARTS("marker"));
}
