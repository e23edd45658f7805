/* Descriptors and memory come back, and running out of descriptors is survived. */
#include "requests.h"
#include "scenarios.h"
#include "servers.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Clients come, shake hands and leave, and the publisher is not called. */
static void come_and_go(const char *endpoint, int count, size_t resting_descriptors) {
    const bytes_t greeting = JOIN(zmp_hello(ZLINK_SOCKET_SUB, "client"), zmp_ready(NO_BYTES),
                                  zmp_subscribe("topic"));
    raw_t *group[50];
    for (int left = count; left > 0; left -= COUNT_OF(group)) {
        for (size_t i = 0; i < COUNT_OF(group); i++)
            raw_write(group[i] = raw_dial(endpoint), greeting);
        for (size_t i = 0; i < COUNT_OF(group); i++) {
            CHECK(raw_readable(group[i], MAX_WAIT_MS));
            raw_reset(group[i]);
        }
    }
    WAIT_UNTIL(open_descriptors().count == resting_descriptors);
}

TEST_EACH_RAW(p07_an_untouched_publisher_reclaims_its_dead_connections) {
    /* What the test's own record of each client takes from the heap, at most. */
    enum { CLIENT_BYTES = 160 };
    const int clients = bulk_count(transport, 5000);
    const char *endpoint = bind_any(plain_socket(test_context(), ZLINK_SOCKET_PUB), transport);
    const size_t descriptors = open_descriptors().count;
    come_and_go(endpoint, clients, descriptors);
    const int64_t level = heap_bytes();
    come_and_go(endpoint, clients, descriptors);
    CHECK_LT(heap_bytes() - level, clients * CLIENT_BYTES + 256 * KIB);
}

TEST_EACH_SERVER(p07_an_untouched_server_reclaims_connections_that_end_at_any_stage) {
    start_server(server);
    const size_t descriptors = open_descriptors().count;
    for (int i = 0; i < 20; i++)
        (i % 2 ? raw_close : raw_reset)(raw_dial(server->endpoint));
    layered_t *client = layered_dial(server->endpoint);
    layered_write(client, JOIN(server->framing->opening("client"),
                               server->framing->size_header(KIB), BYTES("cut short")));
    /* The monitor is read, but the socket is not called. */
    for (int i = 0; i < 21; i++)
        await_event(server->socket, ZLINK_EVENT_ACCEPTED);
    layered_abort(client);
    WAIT_UNTIL(open_descriptors().count == descriptors);
}

static void open_and_close(void *context, const char *endpoint, int count) {
    for (int i = 0; i < count; i++) {
        void *socket = zlink_socket(context, ZLINK_SOCKET_DEALER);
        CHECK(socket);
        connect_to(socket, endpoint);
        get_int(socket, i % 2 ? ZLINK_OPT_FD : ZLINK_OPT_LOOP_FD);
        CHECK_OK(zlink_close(socket));
    }
}

static void churn(void *endpoint) {
    open_and_close(test_context(), endpoint, bulk_count(transport_of(endpoint), 1000));
}

/* A thread makes its read buffer and its layers' buffers, up to 512 KiB, when it first happens to
 * read a connection. So the loop runs on threads that end, and the reactor has read one before. */
TEST_EACH_SCHEME(p07_sockets_opened_and_closed_in_a_tight_loop_leave_nothing) {
    CHECK_OK(zlink_ctx_set(test_context(), ZLINK_MAX_SOCKETS, 50));
    const link_t first = open_link(pairing_named("dealer-router"), transport);
    CHECK_OK(zlink_monitor_close(&(void *){watch(first.receiver)}));
    send_request(first.sender, NULL, request_of(transport, "read by the reactor"));
    CHECK(fd_readable(get_int(first.receiver, ZLINK_OPT_FD), MAX_WAIT_MS));
    const size_t descriptors = open_descriptors().count;
    int64_t level = 0;
    for (int round = 0; round < 3; round++) {
        join_thread(start_thread(churn, (void *)first.endpoint));
        WAIT_UNTIL(open_descriptors().count == descriptors);
        level = round == 0 ? heap_bytes() : level;
        WAIT_UNTIL(heap_bytes() - level < 256 * KIB);
    }
}

/* On inproc and with payloads that sit in their messages, no thread's stock of buffers blurs it. */
TEST(p07_a_drained_queue_gives_back_the_memory_of_a_burst) {
    const uint64_t count = under_valgrind() ? 1000 : 70000;
    const link_t link = open_small_link(pairing_named("pair-pair"), INPROC, 0);
    const int64_t before = heap_bytes();
    for (uint64_t i = 0; i < count; i++)
        send_number(link, i, 8);
    WAIT_UNTIL(status_of(link.receiver).rcv_pending_msgs == count);
    const int64_t burst = heap_bytes() - before;
    expect_numbers(link.receiver, 0, count);
    CHECK_LE(heap_bytes() - before, burst / 3);
}

TEST(p07_a_terminated_context_leaves_no_thread_or_descriptor) {
    const size_t descriptors = open_descriptors().count, threads = other_threads().count;
    for (int i = 0; i < 20; i++) {
        void *context = zlink_ctx_new(), *server = zlink_socket(context, ZLINK_SOCKET_ROUTER);
        CHECK_OK(zlink_bind(server, fresh_endpoint("tcp")));
        open_and_close(context, last_endpoint(server), 2);
        CHECK_OK(zlink_close(server));
        CHECK_OK(zlink_ctx_term(context));
        CHECK_EQ(open_descriptors().count, descriptors);
    }
    WAIT_UNTIL(other_threads().count <= threads);
}

enum { CLIENTS = 200, STAYING = 10, DESCRIPTOR_LIMIT = 64 };

typedef struct {
    const char *endpoint;
    const int *to_crowd, *from_crowd;
    const struct rlimit *usual_limit;
} crowd_t;

static void say_word(const int *pipe) {
    CHECK_EQ(write(pipe[1], "", 1), 1);
}

static void await_word(const int *pipe) {
    CHECK_EQ(read(pipe[0], &(char){0}, 1), 1);
}

/* Dials in a crowd, and says when all have. At the first word all leave but the last few, who stay
 * until the second. */
static void be_a_crowd(void *argument) {
    const crowd_t *crowd = argument;
    raw_t *clients[CLIENTS];
    CHECK_OK(setrlimit(RLIMIT_NOFILE, crowd->usual_limit));
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = raw_dial(crowd->endpoint);
    say_word(crowd->from_crowd);
    await_word(crowd->to_crowd);
    for (int i = 0; i < CLIENTS - STAYING; i++)
        raw_close(clients[i]);
    await_word(crowd->to_crowd);
}

/* These take the place of libc's, to count the calls that a busy loop would make. */
static atomic_long polls_and_accepts;

int epoll_wait(int poll, struct epoll_event *events, int room, int timeout_ms) {
    polls_and_accepts++;
    return epoll_pwait(poll, events, room, timeout_ms, NULL);
}

int accept4(int listener, void *address, void *size, int flags) {
    polls_and_accepts++;
    return (int)syscall(SYS_accept4, listener, address, size, flags);
}

static void restore_limit(void *limit) {
    CHECK_OK(setrlimit(RLIMIT_NOFILE, limit));
}

TEST_EACH_SERVER(p09_a_server_out_of_descriptors_says_so_rests_serves_and_recovers) {
    if (under_valgrind())
        skip("valgrind imitates the limit by closing connections that the kernel has accepted");
    set_int(server->socket, ZLINK_OPT_BACKLOG, 2 * CLIENTS);
    layered_t *regular = join_server(server, "regular");
    struct rlimit *usual = test_alloc(sizeof *usual);
    const crowd_t crowd = {server->endpoint, test_pipe(), test_pipe(), usual};
    CHECK_OK(getrlimit(RLIMIT_NOFILE, usual));
    defer(STAGE_ABANDON, restore_limit, usual);
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_LIMIT, usual->rlim_max}));
    const pid_t child = start_child(be_a_crowd, (void *)&crowd);
    CHECK_EQ(await_event(server->socket, ZLINK_EVENT_ACCEPT_FAILED).value, EMFILE);
    CHECK_FAILS(zlink_socket(test_context(), ZLINK_SOCKET_PAIR), NULL, EMFILE);
    /* Each arrival rightly costs a poll and an accept, so the server can rest only after the last. */
    await_word(crowd.from_crowd);
    expect_serves(server, regular);
    CHECK_GT(polls_and_accepts, 0);
    const int64_t calls = polls_and_accepts, began = now_ms();
    sleep_ms(400);
    /* Fewer than one a millisecond. A busy loop makes hundreds. */
    CHECK_LT(polls_and_accepts - calls, now_ms() - began);
    say_word(crowd.to_crowd);
    for (int i = 0; i < 1 + CLIENTS; i++)
        await_event(server->socket, ZLINK_EVENT_ACCEPTED);
    say_word(crowd.to_crowd);
    expect_child_passes(child);
}
