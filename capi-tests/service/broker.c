#include "logs.h"
#include "service.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

TEST_EACH_PROTOCOL(a05_requests_are_spread_over_workers_and_replies_find_their_callers) {
    /* Enough to outlast many of the pauses in which a worker is passed over as slow. */
    enum { REQUESTS = 5000 };
    const broker_t *broker = start_broker(NULL);
    load_t *load = new_load(protocol);
    const pool_t *one = start_pool(server_for(broker->backend, protocol), load);
    const pool_t *other = start_pool(server_for(broker->backend, protocol), load);
    start_load(load, client_of(broker->frontend, protocol), JOBS_MAX);
    while (load->answered < REQUESTS) await_more_answers(load);
    /* An idle worker is preferred, so the split is not exact. One that a busy machine has kept
     * waiting is rightly passed over, and may need longer to get a quarter of all. */
    WAIT_UNTIL(3 * one->served > other->served && 3 * other->served > one->served);
    stop_load(load);
}

TEST(a05_two_clients_and_a_worker_on_raw_sockets_may_share_a_sequence) {
    const broker_t *broker = start_broker(NULL);
    raw_t *worker = zmp_join(broker->backend, TCP, ZLINK_SOCKET_ROUTER).application;
    const char *endpoint = bind_any(broker->frontend, TCP);
    raw_t *one = zmp_dial(endpoint, ZLINK_SOCKET_DEALER, "one").application;
    raw_t *other = zmp_dial(endpoint, ZLINK_SOCKET_DEALER, "other").application;
    raw_write(one, zmp_record(ZMP_REQUEST, 7, PARTS("get", "a")));
    const uint64_t first = zmp_expect_record(worker, ZMP_REQUEST, PARTS("get", "a"));
    raw_write(other, zmp_record(ZMP_REQUEST, 7, PARTS("get", "b")));
    const uint64_t second = zmp_expect_record(worker, ZMP_REQUEST, PARTS("get", "b"));
    const record_t refusal = RECORD(big_endian(EACCES, 4), BYTES("not b"));
    raw_write(worker, JOIN(zmp_record(ZMP_ERROR_REPLY, second, refusal),
                           zmp_record(ZMP_REPLY, first, PARTS("A"))));
    CHECK_EQ(zmp_expect_record(one, ZMP_REPLY, PARTS("A")), 7);
    CHECK_EQ(zmp_expect_record(other, ZMP_ERROR_REPLY, refusal), 7);
}

TEST_EACH_PROTOCOL(a05_requests_that_no_worker_takes_fail_as_busy_together_and_never_run) {
    enum { REQUESTS = 300, WAIT_MS = 100 };
    const broker_t *broker = start_broker(NULL);
    set_int(broker->backend, ZLINK_OPT_SNDTIMEO, WAIT_MS);
    void *client = client_of(broker->frontend, protocol);
    CHECK_LASTS(WAIT_MS, {
        for (int i = 0; i < REQUESTS; i++) send_request(client, NULL, request_of(protocol, "job"));
        for (int i = 0; i < REQUESTS; i++)
            CHECK_EQ(await_completion(client).fields.request_result, ZLINK_REQUEST_BUSY);
    });
    CHECK_EQ(totals_of(broker->backend).dropped[ZLINK_DROP_UNROUTABLE], REQUESTS);
    void *worker = server_for(broker->backend, protocol);
    send_request(client, NULL, request_of(protocol, "marker"));
    expect_record(worker, request_of(protocol, "marker"));
}

TEST(a05_a_request_waits_for_the_first_worker_and_data_keeps_its_place_behind_it) {
    const broker_t *broker = start_broker(NULL);
    void *client = named_socket(ZLINK_SOCKET_DEALER, "client");
    join_sockets(broker->frontend, client, TCP);
    const zlink_completion_id_t id = send_request(client, NULL, PARTS("one"));
    send_record(client, PARTS("two"));
    send_request(client, NULL, PARTS("three"));
    expect_no_completion(client);
    void *worker = server_for(broker->backend, ZMP);
    send_reply(worker, expect_record(worker, PARTS("one")), PARTS("done"));
    CHECK_EQ(expect_record(worker, PARTS("client", "two")).token, 0);
    CHECK_NE(expect_record(worker, PARTS("three")).token, 0);
    expect_reply(client, id, PARTS("done"));
}

TEST_EACH_PROTOCOL(a05_the_dealers_timeout_ends_a_request_that_a_worker_sits_on) {
    const broker_t *broker = start_broker(NULL);
    SET_TYPED(dealer, broker->backend, ZLINK_DEALER_OPT_REQUEST_TIMEOUT_MS, 50);
    void *worker = server_for(broker->backend, ZMP),
         *client = client_of(broker->frontend, protocol);
    CHECK_LASTS(50, CHECK_EQ(try_call(client, request_of(protocol, "job"), MAX_WAIT_MS, NULL),
                             ZLINK_REQUEST_TIMED_OUT));
    WAIT_UNTIL(totals_of(worker).dropped[ZLINK_DROP_EXPIRED] == 1);
}

TEST(a05_a_clients_deadline_reaches_the_worker) {
    const broker_t *broker = start_broker(NULL);
    SET_TYPED(dealer, broker->backend, ZLINK_DEALER_OPT_REQUEST_TIMEOUT_MS, 10 * MAX_WAIT_MS);
    void *worker = server_for(broker->backend, BOLT);
    start_rpc(client_of(broker->frontend, BOLT), request_of(BOLT, "job"));
    zlink_request_extras_t extras;
    CHECK_OK(zlink_request_extras(worker, receive(worker).token, &extras));
    CHECK(extras.time_left_ms > 0 && extras.time_left_ms <= MAX_WAIT_MS);
}

TEST(a05_a_reply_that_the_clients_protocol_cannot_carry_fails_only_its_request) {
    const broker_t *broker = start_broker(NULL);
    void *worker = server_for(broker->backend, ZMP), *client = client_of(broker->frontend, BOLT);
    call_t *call = start_rpc(client, request_of(BOLT, "job"));
    send_reply(worker, receive(worker), PARTS("one part"));
    CHECK_EQ(finish_call(call), ZLINK_REQUEST_PROTOCOL_ERROR);
    call = start_rpc(client, request_of(BOLT, "job"));
    send_reply(worker, receive(worker), reply_of(BOLT, "done"));
    CHECK_OK(finish_call(call));
}

TEST(a05_a_oneway_reaches_a_bolt_worker_and_one_from_the_worker_is_counted) {
    const broker_t *broker = start_broker(NULL);
    void *worker = server_for(broker->backend, BOLT), *client = client_of(broker->frontend, BOLT);
    send_record(client, PARTS("class", "header", "news"));
    const incoming_t oneway = expect_record(worker, PARTS("class", "header", "news"));
    CHECK_EQ(oneway.token, 0);
    CHECK_OK(try_send(worker, oneway.source, PARTS("", "", "x"), ZLINK_SEND_FLAGS_NONE, NULL));
    WAIT_UNTIL(totals_of(broker->backend).dropped[ZLINK_DROP_UNWANTED] == 1);
    call_t *call = start_rpc(client, request_of(BOLT, "job"));
    send_reply(worker, receive(worker), reply_of(BOLT, "done"));
    CHECK_OK(finish_call(call));
}

TEST(a05_data_that_a_workers_protocol_cannot_carry_is_counted_and_the_broker_goes_on) {
    FOR_EACH(const protocol_t *, protocol, BOLT, HBASE) {
        const broker_t *broker = start_broker(NULL);
        void *worker = server_for(broker->backend, protocol),
             *client = client_of(broker->frontend, ZMP);
        send_record(client, PARTS("one part"));
        send_request(client, NULL, request_of(protocol, "job"));
        expect_record(worker, request_of(protocol, "job"));
        CHECK_EQ(totals_of(broker->backend).dropped[ZLINK_DROP_UNROUTABLE], 1);
    }
}

TEST(a05_a_workers_data_for_no_client_is_counted_and_the_broker_goes_on) {
    const broker_t *broker = start_broker(NULL);
    raw_t *worker = zmp_join(broker->backend, TCP, ZLINK_SOCKET_ROUTER).application;
    raw_write(worker, JOIN(zmp_data(PARTS("gone", "done")), zmp_data(PARTS("no address"))));
    WAIT_UNTIL(totals_of(broker->frontend).dropped[ZLINK_DROP_UNROUTABLE] == 2);
    send_request(client_of(broker->frontend, ZMP), NULL, PARTS("job"));
    zmp_expect_record(worker, ZMP_REQUEST, PARTS("job"));
}

typedef struct {
    const char *endpoint;
    int *pipe;
} doomed_t;

enum { HELD = 10 };

static void hold_requests(void *argument) {
    const doomed_t *doomed = argument;
    void *worker = zlink_socket(zlink_ctx_new(), ZLINK_SOCKET_ROUTER);
    CHECK_OK(zlink_connect(worker, doomed->endpoint));
    for (zlink_record_t job = {0}; zlink_record_recv(worker, &job, RECV_WAIT) == ZLINK_RECV_OK;)
        CHECK_EQ(write(doomed->pipe[1], zlink_msg_data(job.parts), 1), 1);
}

TEST(a05_killing_a_worker_fails_just_the_requests_that_it_held_at_once) {
    doomed_t doomed = {text_of("ipc://%s", temp_path("backend")), test_pipe()};
    const pid_t child = start_child(hold_requests, &doomed);
    broker_t *broker = start_broker(NULL);
    SET_TYPED(dealer, broker->backend, ZLINK_DEALER_OPT_REQUEST_TIMEOUT_MS, MAX_WAIT_MS);
    bind_to(broker->backend, doomed.endpoint);
    await_ready(broker->backend);
    void *survivor = server_for(broker->backend, ZMP), *client = client_of(broker->frontend, ZMP);
    zlink_completion_id_t ids[2 * HELD];
    /* They go in one batch, so neither worker is idle while the other has one to give back. */
    CHECK_OK(zlink_proxy_stop(broker->frontend));
    CHECK_OK(finish_call(broker->proxy));
    for (int job = 0; job < 2 * HELD; job++)
        ids[job] = send_request(client, NULL, RECORD(big_endian(job, 1)));
    WAIT_UNTIL(totals_of(broker->frontend).waiting == 2 * HELD);
    start_call((call_t){.body = run_broker, .argument = broker});
    uint8_t held[HELD];
    for (int i = 0; i < HELD; i++) CHECK_EQ(read(doomed.pipe[0], &held[i], 1), 1);
    WAIT_UNTIL(totals_of(broker->backend).sent == 2 * HELD);

    CHECK_OK(kill(child, SIGKILL));
    CHECK_EQ(waitpid(child, NULL, 0), child);
    CHECK_PROMPT(for (int i = 0; i < HELD; i++)
                     expect_outcome(client, ids[held[i]], ZLINK_REQUEST_NOT_CONNECTED, NO_PARTS));
    for (int i = 0; i < HELD; i++) {
        const incoming_t job = receive(survivor);
        send_reply(survivor, job, job.record);
        expect_reply(client, ids[job.record.parts[0].data[0]], job.record);
    }
    send_request(client, NULL, PARTS("marker"));
    expect_record(survivor, PARTS("marker"));
}

/* Has the worker answer a request of this client, which has paused. */
static zlink_completion_id_t strand_reply(const broker_t *broker, void *client, void *worker) {
    set_paused(client, true);
    await_event(broker->frontend, ZLINK_EVENT_SEND_FLOW_PAUSED);
    const zlink_completion_id_t id = send_request(client, NULL, PARTS("job"));
    send_reply(worker, receive(worker), PARTS("stranded"));
    return id;
}

TEST(a05_a_client_with_no_room_holds_up_nobody_and_gets_its_reply_later) {
    const broker_t *broker = start_broker(NULL);
    void *worker = server_for(broker->backend, ZMP), *slow = client_of(broker->frontend, ZMP);
    const zlink_completion_id_t id = strand_reply(broker, slow, worker);
    call_t *call = start_rpc(client_of(broker->frontend, ZMP), PARTS("job"));
    send_reply(worker, receive(worker), PARTS("done"));
    CHECK_PROMPT(CHECK_OK(finish_call(call)));
    set_paused(slow, false);
    expect_reply(slow, id, PARTS("stranded"));
}

TEST(a05_replies_for_a_client_that_has_gone_are_dropped_and_counted) {
    const broker_t *broker = start_broker(NULL);
    void *worker = server_for(broker->backend, ZMP), *client = client_of(broker->frontend, ZMP);
    strand_reply(broker, client, worker);
    WAIT_UNTIL(totals_of(broker->frontend).queued == 1);
    send_request(client, NULL, PARTS("job"));
    const incoming_t orphan = receive(worker);
    drop_socket(client);
    await_event(broker->frontend, EVENT_PEER_LOST);
    send_reply(worker, orphan, PARTS("done"));
    WAIT_UNTIL(totals_of(broker->frontend).dropped[ZLINK_DROP_UNSENT] == 2);
    CHECK_OK(zlink_drain(broker->frontend, MAX_WAIT_MS));
}

TEST(a05_the_capture_sees_requests_and_replies_led_by_the_client) {
    const link_t tap = open_link(pairing_named("pair-pair"), INPROC);
    const broker_t *broker = start_broker(tap.sender);
    void *worker = server_for(broker->backend, ZMP),
         *client = named_socket(ZLINK_SOCKET_DEALER, "client");
    join_sockets(broker->frontend, client, TCP);
    send_request(client, NULL, PARTS("job"));
    send_reply(worker, receive(worker), PARTS("done"));
    expect_record(tap.receiver, PARTS("client", "job"));
    expect_record(tap.receiver, PARTS("client", "done"));
}

TEST(a05_a_stopped_broker_finishes_what_it_took_and_leaves_the_rest_to_the_next) {
    broker_t *broker = start_broker(NULL);
    void *worker = server_for(broker->backend, ZMP), *client = client_of(broker->frontend, ZMP);
    const zlink_completion_id_t taken = send_request(client, NULL, PARTS("taken"));
    const incoming_t job = receive(worker);
    CHECK_OK(zlink_proxy_stop(broker->backend));
    expect_blocked(broker->proxy);
    send_request(client, NULL, PARTS("left"));
    send_reply(worker, job, PARTS("done"));
    CHECK_OK(finish_call(broker->proxy));
    expect_reply(client, taken, PARTS("done"));
    send_record(broker->backend, PARTS("marker"));
    expect_record(worker, PARTS("marker"));
    start_call((call_t){.body = run_broker, .argument = broker});
    expect_record(worker, PARTS("left"));
}

TEST(a05_what_a_stopped_broker_leaves_is_a_warning_when_its_socket_closes) {
    broker_t *broker = start_broker(NULL);
    void *client = client_of(broker->frontend, ZMP);
    start_logging(ZLINK_LOG_WARN, NULL);
    CHECK_OK(zlink_proxy_stop(broker->backend));
    CHECK_OK(finish_call(broker->proxy));
    for (int i = 0; i < 3; i++) send_record(client, PARTS("left"));
    WAIT_UNTIL(totals_of(broker->frontend).waiting == 3);
    CHECK_EQ(times_logged("are lost"), 0);
    CHECK_OK(zlink_close(broker->frontend));
    CHECK_EQ(times_logged("3 records that its proxy had not passed on are lost"), 1);
}

TEST(a05_a_broker_that_is_shut_down_warns_of_the_requests_that_it_held) {
    broker_t *broker = start_broker(NULL);
    void *worker = server_for(broker->backend, ZMP), *client = client_of(broker->frontend, ZMP);
    start_logging(ZLINK_LOG_WARN, NULL);
    send_request(client, NULL, PARTS("taken"));
    receive(worker);
    CHECK_OK(zlink_ctx_shutdown(test_context()));
    CHECK_NE(finish_call(broker->proxy), ZLINK_CONFIG_OK);
    CHECK_EQ(times_logged("a proxy stops, and 1 records"), 1);
}

TEST(a05_a_stop_that_comes_before_any_proxy_starts_is_kept_for_it) {
    void *xsub = test_socket(ZLINK_SOCKET_XSUB), *xpub = test_socket(ZLINK_SOCKET_XPUB);
    CHECK_OK(zlink_proxy_stop(xsub));
    CHECK_OK(zlink_proxy(xsub, xpub, NULL));
    CHECK_FAILS(zlink_proxy_stop(NULL), ZLINK_CONFIG_INVALID_HANDLE, EFAULT);
}

TEST(a05_draining_the_frontend_hands_the_load_to_another_broker) {
    const broker_t *old = start_broker(NULL), *new = start_broker(NULL);
    load_t *load = new_load(ZMP);
    start_pool(server_for(old->backend, ZMP), load);
    start_pool(server_for(new->backend, ZMP), load);
    void *client = client_of(old->frontend, ZMP);
    dial(client, new->frontend, bind_any(new->frontend, ZMP));
    start_load(load, client, JOBS_MAX);
    await_more_answers(load);
    CHECK_OK(zlink_drain(old->frontend, MAX_WAIT_MS));
    CHECK_OK(finish_call(old->proxy));
    drop_socket(old->frontend);
    await_more_answers(load);
    stop_load(load);
}
