/* Shared messages that cross ipc with no copy, beside receivers that keep them, stop or die. */
#include "service.h"
#include "shared_messages.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 100 * KIB, KEPT_MAX = 64, LAST = 255 };

static link_t shared_link(const char *pairing) {
    return open_link(pairing_named(pairing), SHM);
}

/* Whether the two are one memory: what the sender writes now, the receiver reads. */
static void check_same_memory(zlink_msg_t *sent, const zlink_msg_t *received) {
    CHECK(zlink_msg_is_shared(received));
    memset(zlink_msg_data(sent), 'x', zlink_msg_size(sent));
    check_frame(received, zlink_msg_size(sent), 'x');
}

static zlink_msg_t copy_of(zlink_msg_t *message) {
    zlink_msg_t copy;
    CHECK_OK(zlink_msg_init(&copy) || zlink_msg_copy(&copy, message));
    return copy;
}

static void expect_no_copy(link_t link) {
    zlink_msg_t sent = shared_frame(link.sender, link.target, SIZE, 1);
    zlink_msg_t parts[] = {shared_frame(link.sender, NULL, 10 * KIB, 2), copy_of(&sent)};
    CHECK_OK(try_send_parts(link, parts, 2, SEND_WAIT));
    zlink_msg_t received = receive_frame(link.receiver);
    check_frame(&received, SIZE, 1);
    check_same_memory(&sent, &received);
    CHECK_FAILS(mprotect((void *)zlink_msg_const_data(&received), SIZE, PROT_WRITE), -1, EACCES);
    CHECK_OK(zlink_msg_close(&sent) || zlink_msg_close(&received));
}

TEST(a13_in_every_pattern_the_receiver_reads_the_senders_memory_and_cannot_write_it) {
    for (size_t i = 0; i < pairing_count; i++) {
        note("%s", pairings[i].name);
        expect_no_copy(open_link(&pairings[i], SHM));
    }
}

TEST(a13_with_default_options_a_connection_starts_to_share_at_its_first_shared_message) {
    const link_t link = open_link(pairing_named("pair-pair"), IPC);
    send_frame(link, SHARED_MIN, 1);
    expect_frame(link.receiver, SHARED_MIN, 1);
    WAIT_UNTIL(shared_peers(link.sender) == 1);
    send_frame(link, SHARED_MIN, 2);
    CHECK(expect_frame(link.receiver, SHARED_MIN, 2));
}

TEST(a13_either_end_can_have_copies) {
    FOR_EACH(bool, at_sender, true, false) {
        link_t link = new_link(pairing_named("pair-pair"));
        set_int(at_sender ? link.sender : link.receiver, ZLINK_OPT_SHARED_MEMORY, 0);
        join_link(&link, IPC);
        for (int number = 0; number < 20; number++) {
            send_frame(link, SIZE, number);
            CHECK(!expect_frame(link.receiver, SIZE, number));
        }
    }
}

TEST(a13_a_stream_of_messages_uses_the_same_few_buffers) {
    const link_t link = shared_link("dealer-router");
    const int before = OWN_BUFFERS();
    for (int number = 0; number < 200; number++) {
        send_frame(link, SIZE - number, number);
        CHECK(expect_frame(link.receiver, SIZE - number, number));
    }
    /* At first, two messages that await their buffers' answers can hold each other in one batch. */
    CHECK_LE(OWN_BUFFERS() - before, 4);
}

TEST(a13_records_of_shared_and_ordinary_parts_arrive_in_order) {
    const link_t link = shared_link("pair-pair");
    const size_t sizes[] = {1, 3 * KIB, 5 * KIB, 20 * KIB, SHARED_MIN, SIZE, 300 * KIB};
    enum { RECORDS = 40, MOST = 5 };
    const uint8_t *choice = random_bytes(RECORDS * (MOST + 1), 13).data;
    set_int64(link.sender, ZLINK_OPT_SNDHWM, 0);
    for (int record = 0, at = 0; record < RECORDS; record++) {
        zlink_msg_t parts[MOST];
        const size_t count = 1 + choice[at++] % MOST;
        for (size_t i = 0; i < count; i++, at++) {
            const size_t size = sizes[choice[at] % COUNT_OF(sizes)];
            if (choice[at] < 200) {
                parts[i] = shared_frame(link.sender, NULL, size, at);
            } else {
                CHECK_OK(zlink_msg_init_size(&parts[i], size));
                memset(zlink_msg_data(&parts[i]), at, size);
            }
        }
        CHECK_OK(try_send_parts(link, parts, count, SEND_WAIT));
    }
    for (int record = 0, at = 0; record < RECORDS; record++) {
        zlink_record_t got = {0};
        CHECK_OK(zlink_record_recv(link.receiver, &got, RECV_WAIT));
        CHECK_EQ(got.part_count, 1 + choice[at++] % MOST);
        for (size_t i = 0; i < got.part_count; i++, at++) {
            check_frame(&got.parts[i], sizes[choice[at] % COUNT_OF(sizes)], at);
            CHECK(choice[at] < 200 || !zlink_msg_is_shared(&got.parts[i]));
        }
        zlink_record_close(&got);
    }
}

/* ---- Requests and proxies ---- */

static void expect_shared_round_trip(void *client, const zlink_routing_id_t *target, void *server) {
    zlink_msg_t question = shared_frame(client, target, SIZE, 1), part = copy_of(&question);
    CHECK_OK(zlink_request(client, target, &part, 1, SEND_WAIT, MAX_WAIT_MS, NULL, NULL));
    zlink_record_t request = {0};
    CHECK_OK(zlink_record_recv(server, &request, RECV_WAIT));
    check_same_memory(&question, &request.parts[0]);

    zlink_msg_t answer = shared_frame(server, &request.source, SIZE, 2);
    zlink_msg_t parts[] = {copy_of(&answer), copy_of(&request.parts[0])};
    CHECK_OK(zlink_reply(server, &request.source, request.token, parts, 2));
    zlink_completion_t done = {.struct_size = sizeof done};
    CHECK_OK(zlink_completion_recv(client, &done, RECV_WAIT));
    CHECK_EQ(done.reply_part_count, 2);
    check_same_memory(&answer, &done.reply_parts[0]);
    check_same_memory(&question, &done.reply_parts[1]);
    zlink_completion_close(&done);
    zlink_record_close(&request);
    CHECK_OK(zlink_msg_close(&question) || zlink_msg_close(&answer));
}

static bool is_reply_shared(link_t link) {
    send_request(link.sender, link.target, PARTS("?"));
    const incoming_t request = receive(link.receiver);
    zlink_msg_t reply = shared_frame(link.receiver, NULL, SIZE, 0);
    CHECK_OK(zlink_reply(link.receiver, request.source, request.token, &reply, 1));
    zlink_completion_t done = {.struct_size = sizeof done};
    CHECK_OK(zlink_completion_recv(link.sender, &done, RECV_WAIT));
    const bool is_shared = zlink_msg_is_shared(&done.reply_parts[0]);
    zlink_completion_close(&done);
    return is_shared;
}

TEST(a13_requests_and_replies_are_not_copied) {
    FOR_EACH(const char *, pairing, "dealer-router", "router-router") {
        const link_t link = shared_link(pairing);
        /* Each lane moves to shared memory by itself. */
        WAIT_UNTIL(is_reply_shared(link));
        expect_shared_round_trip(link.sender, link.target, link.receiver);
    }
}

TEST(a13_nor_does_a_broker_copy_them) {
    broker_t broker = {.frontend = test_socket(ZLINK_SOCKET_ROUTER),
                       .backend = test_socket(ZLINK_SOCKET_DEALER)};
    void *client = test_socket(ZLINK_SOCKET_DEALER), *worker = test_socket(ZLINK_SOCKET_ROUTER);
    join_sockets(broker.frontend, client, SHM);
    join_sockets(broker.backend, worker, SHM);
    call_t *proxy = start_call((call_t){.body = run_broker, .argument = &broker});
    expect_shared_round_trip(client, NULL, worker);
    CHECK_OK(zlink_proxy_stop(broker.frontend));
    CHECK_OK(finish_call(proxy));
}

TEST(a13_a_message_kept_behind_a_proxy_is_never_overwritten) {
    broker_t ends = {test_socket(ZLINK_SOCKET_XSUB), test_socket(ZLINK_SOCKET_XPUB), NULL, NULL};
    const link_t link = {.sender = test_socket(ZLINK_SOCKET_PUB)};
    void *keeper = test_socket(ZLINK_SOCKET_SUB), *viewer = test_socket(ZLINK_SOCKET_SUB);
    join_sockets(link.sender, ends.frontend, SHM);
    join_sockets(ends.backend, keeper, SHM);
    join_sockets(ends.backend, viewer, SHM);
    WAIT_UNTIL(shared_peers(ends.backend) == 2);
    call_t *proxy = start_call((call_t){.body = run_broker, .argument = &ends});
    subscribe_and_wait(keeper, link.sender, "t");
    subscribe_and_wait(viewer, link.sender, "to");

    send_frame(link, SIZE, LAST);
    zlink_msg_t kept = receive_frame(keeper);
    CHECK(zlink_msg_is_shared(&kept) && expect_frame(viewer, SIZE, LAST));
    for (int number = 0; number < 100; number++) {
        if (number == 20) {
            drop_socket(keeper);
            await_topics(link.sender, 1);
        }
        send_frame(link, SIZE, number);
        CHECK(expect_frame(viewer, SIZE, number));
    }
    check_frame(&kept, SIZE, LAST);
    CHECK_OK(zlink_msg_close(&kept) || zlink_proxy_stop(ends.frontend));
    CHECK_OK(finish_call(proxy));
}

/* ---- What a receiver may do ---- */

static void *shared_subscriber(void *publisher, const transport_t *transport, const char *filter) {
    const int before = shared_peers(publisher);
    void *subscriber = joined_subscriber(publisher, transport, filter);
    WAIT_UNTIL(shared_peers(publisher) == before + (transport == SHM));
    subscribe_and_wait(subscriber, publisher, filter);
    return subscriber;
}

TEST(a13_a_receiver_that_writes_changes_only_its_own_message) {
    const link_t link = {.sender = test_socket(ZLINK_SOCKET_PUB)};
    const link_t onward = shared_link("pair-pair");
    void *writer = shared_subscriber(link.sender, SHM, "t");
    void *reader = shared_subscriber(link.sender, SHM, "to");
    void *remote = shared_subscriber(link.sender, TCP, "top");
    for (int number = 1; number < 5; number++) {
        send_frame(link, SIZE, number);
        zlink_msg_t frame = receive_frame(writer);
        CHECK(zlink_msg_is_shared(&frame) && is_filled(zlink_msg_data(&frame), SIZE, number));
        memset(zlink_msg_data(&frame), LAST, SIZE);
        check_frame(&frame, SIZE, LAST);
        CHECK(expect_frame(reader, SIZE, number));
        CHECK(!expect_frame(remote, SIZE, number));
        CHECK_OK(try_send_parts(onward, &frame, 1, SEND_WAIT));
        expect_frame(onward.receiver, SIZE, LAST);
    }
}

TEST(a13_a_receiver_that_keeps_everything_is_sent_copies_and_costs_the_others_nothing) {
    allow_many_descriptors();
    const link_t link = {.sender = test_socket(ZLINK_SOCKET_PUB)};
    void *keeper = shared_subscriber(link.sender, SHM, "t");
    void *viewer = shared_subscriber(link.sender, SHM, "to");
    zlink_msg_t kept[3 * KEPT_MAX];
    int shared = 0;
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        send_frame(link, SHARED_MIN, i);
        kept[i] = receive_frame(keeper);
        shared += zlink_msg_is_shared(&kept[i]);
        CHECK(expect_frame(viewer, SHARED_MIN, i));
    }
    CHECK_EQ(shared, KEPT_MAX);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        check_frame(&kept[i], SHARED_MIN, i);
    zlink_multipart_close(kept, COUNT_OF(kept));
    send_frame(link, SHARED_MIN, LAST);
    CHECK(expect_frame(keeper, SHARED_MIN, LAST));
}

TEST(a13_a_receiver_that_does_not_read_pushes_back_and_then_gets_everything) {
    const link_t link = shared_link("pair-pair");
    set_int64(link.sender, ZLINK_OPT_SNDHWM, 4 * SIZE);
    set_int64(link.receiver, ZLINK_OPT_RCVHWM, 4 * SIZE);
    set_int(link.sender, ZLINK_OPT_SNDTIMEO, 5 * QUIET_MS);
    int sent = 0;
    for (;; sent++) {
        CHECK_LT(sent, 40);
        zlink_msg_t frame = shared_frame(link.sender, NULL, SIZE, sent);
        if (try_send_parts(link, &frame, 1, SEND_WAIT) != ZLINK_SUBMIT_OK)
            break;
    }
    /* The sender sleeps, though its ring has room. */
    WAIT_UNTIL(other_threads_sleep());
    CHECK_OK(zlink_close(link.sender));
    for (int number = 0; number < sent; number++)
        CHECK(expect_frame(link.receiver, SIZE, number));
}

TEST(a13_p01_two_ends_that_close_with_messages_for_each_other_do_not_wait_for_ever) {
    const link_t link = shared_link("pair-pair");
    FOR_EACH(link_t, each, link, reversed(link)) {
        set_int64(each.sender, ZLINK_OPT_SNDHWM, 0);
        set_int64(each.receiver, ZLINK_OPT_RCVHWM, 1);
        for (int number = 0; number < 5; number++)
            send_frame(each, SIZE, number);
    }
    CHECK_OK(zlink_close(link.sender) || zlink_close(link.receiver));
    WAIT_UNTIL(count_mappings("memfd:zlink-", "") == 0);
}

TEST(a13_d16_a_request_that_times_out_unwritten_is_withdrawn_from_among_shared_ones) {
    const link_t link = shared_link("dealer-router");
    set_int64(link.sender, ZLINK_OPT_SNDHWM, 0);
    set_int64(link.receiver, ZLINK_OPT_RCVHWM, 1);
    enum { COUNT = 9, DOOMED = 6 };
    for (int number = 0; number < COUNT; number++) {
        zlink_msg_t frame = shared_frame(link.sender, NULL, SIZE, number);
        const uint32_t timeout = number == DOOMED ? 1 : MAX_WAIT_MS;
        CHECK_OK(zlink_request(link.sender, NULL, &frame, 1, SEND_WAIT, timeout, NULL, NULL));
    }
    CHECK_EQ(await_completion(link.sender).fields.request_result, ZLINK_REQUEST_TIMED_OUT);
    for (int number = 0; number < COUNT; number++)
        CHECK(number == DOOMED || expect_frame(link.receiver, SIZE, number));
}

TEST(a13_maxmsgsize_counts_a_shared_message_at_its_size) {
    link_t link = new_link(pairing_named("pair-pair"));
    set_int64(link.receiver, ZLINK_OPT_MAXMSGSIZE, SIZE);
    join_link(&link, SHM);
    send_frame(link, SIZE, 1);
    CHECK(expect_frame(link.receiver, SIZE, 1));
    send_frame(link, SIZE + 1, 2);
    await_event(link.receiver, ZLINK_EVENT_DISCONNECTED);
    expect_no_record_now(link.receiver);
    CHECK_CONTAINS(totals_of(link.receiver).last_failure, "ZLINK_OPT_MAXMSGSIZE");
}

TEST(a13_no_later_message_lies_where_a_departed_peer_could_read_it) {
    const link_t link = shared_link("pair-pair");
    send_frame(link, SIZE, 1);
    zlink_msg_t frame = receive_frame(link.receiver);
    /* A second mapping of the same pages, as a peer of another make might keep. */
    void *window = mremap((void *)zlink_msg_const_data(&frame), 0, SIZE, MREMAP_MAYMOVE);
    CHECK_OK(zlink_msg_close(&frame));
    if (window == MAP_FAILED)
        skip("a mapping cannot be duplicated here");
    drop_socket(link.receiver);
    await_event(link.sender, ZLINK_EVENT_DISCONNECTED);
    frame = shared_frame(link.sender, NULL, SIZE, 2);
    CHECK(zlink_msg_is_shared(&frame) && is_filled(window, SIZE, 1));
    CHECK_OK(zlink_msg_close(&frame) || munmap(window, SIZE));
}

TEST(a13_idle_ends_give_up_all_but_what_is_kept_and_can_start_again) {
    WAIT_UNTIL(OWN_BUFFERS() + PEERS_BUFFERS() == 0);
    const link_t link = shared_link("pair-pair"), other = shared_link("pair-pair");
    const size_t descriptors = open_descriptors().count;
    for (int number = 0; number < 4; number++)
        send_frame(link, SIZE, number);
    zlink_msg_t kept = receive_frame(link.receiver);
    for (int number = 1; number < 4; number++)
        expect_frame(link.receiver, SIZE, number);
    send_frame(other, SIZE, 1);
    expect_frame(other.receiver, SIZE, 1);

    WAIT_UNTIL(OWN_BUFFERS() == 0 && PEERS_BUFFERS() == 1);
    WAIT_UNTIL(open_descriptors().count == descriptors + 1);
    int64_t before;
    WAIT_UNTIL((before = background_wakeups(), sleep_ms(1100), background_wakeups() == before));
    FOR_EACH(link_t, each, link, other) {
        send_frame(each, SIZE, LAST);
        CHECK(expect_frame(each.receiver, SIZE, LAST));
    }
    check_frame(&kept, SIZE, 0);
    CHECK_OK(zlink_msg_close(&kept));
}

/* ---- Other processes ---- */

static void *socket_in_child(zlink_socket_type_t type, const char *endpoint) {
    void *socket = zlink_socket(zlink_ctx_new(), type);
    set_int(socket, ZLINK_OPT_SHARED_MEMORY, 2);
    set_int(socket, ZLINK_OPT_RCVTIMEO, MAX_WAIT_MS);
    CHECK_OK(zlink_connect(socket, endpoint));
    WAIT_UNTIL(shared_peers(socket) == 1);
    return socket;
}

enum { FRAMES = 30 };

static void view_frames(void *endpoint) {
    void *subscriber = socket_in_child(ZLINK_SOCKET_SUB, endpoint);
    subscribe_to(subscriber, LINK_TOPIC);
    for (int number = 0; number < FRAMES; number++)
        CHECK_EQ(expect_frame(subscriber, MIB, number), getuid() == geteuid());
}

static void view_as_another_user(void *endpoint) {
    CHECK_OK(seteuid(12345));
    view_frames(endpoint);
}

static void keep_frames(void *endpoint) {
    void *subscriber = socket_in_child(ZLINK_SOCKET_SUB, endpoint);
    subscribe_to(subscriber, LINK_TOPIC);
    for (;;)
        receive_frame(subscriber);
}

static pid_t start_subscriber(void *xpub, void (*body)(void *), const char *endpoint) {
    require_threads_after_fork();
    const pid_t child = start_child(body, (void *)endpoint);
    expect_subscription(xpub, true, BYTES(LINK_TOPIC));
    return child;
}

static void kill_child(pid_t child) {
    CHECK_OK(kill(child, SIGKILL));
    CHECK_EQ(waitpid(child, NULL, 0), child);
}

TEST(a13_subscribers_get_every_frame_beside_ones_that_freeze_and_die) {
    const link_t link = {.sender = test_socket(ZLINK_SOCKET_XPUB)};
    SET_TYPED(pub, link.sender, ZLINK_PUB_OPT_VERBOSE, 1);
    const char *endpoint = bind_any(link.sender, SHM);
    pid_t viewers[3];
    for (size_t i = 0; i < COUNT_OF(viewers); i++)
        viewers[i] = start_subscriber(link.sender, view_frames, endpoint);
    const pid_t freezes = start_subscriber(link.sender, keep_frames, endpoint);
    const pid_t dies = start_subscriber(link.sender, keep_frames, endpoint);
    for (int number = 0; number < FRAMES; number++) {
        if (number == 3)
            CHECK_OK(kill(freezes, SIGSTOP));
        if (number == 10)
            kill_child(dies);
        send_frame(link, MIB, number);
    }
    for (size_t i = 0; i < COUNT_OF(viewers); i++)
        expect_child_passes(viewers[i]);
    kill_child(freezes);
    WAIT_UNTIL(OWN_BUFFERS() == 0);
}

TEST(a13_another_user_gets_copies) {
    if (geteuid() != 0)
        skip("only root can become another user");
    const link_t link = {.sender = test_socket(ZLINK_SOCKET_XPUB)};
    const char *endpoint = text_of("ipc://@zlink-shared-messages-%d", getpid());
    bind_to(link.sender, endpoint);
    const pid_t child = start_subscriber(link.sender, view_as_another_user, endpoint);
    for (int number = 0; number < FRAMES; number++)
        send_frame(link, MIB, number);
    expect_child_passes(child);
}

static void receive_without_descriptors(void *endpoint) {
    const link_t link = {.sender = socket_in_child(ZLINK_SOCKET_PAIR, endpoint)};
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = 256;
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
    int spare = -1;
    for (int copy; (copy = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0;)
        spare = copy;
    for (int number = 0; number < 5; number++) {
        send_record(link.sender, PARTS("more"));
        CHECK(!expect_frame(link.sender, SIZE, LAST));
    }
    CHECK_OK(close(spare));
    WAIT_UNTIL((send_record(link.sender, PARTS("more")), expect_frame(link.sender, SIZE, LAST)));
    send_record(link.sender, PARTS("enough", ""));
    receive(link.sender);
}

TEST(a13_p09_a_receiver_with_no_descriptor_left_gets_copies_until_it_has_one) {
    if (instrumented())
        skip("valgrind only pretends to lower the limit on descriptors");
    const link_t link = {.sender = test_socket(ZLINK_SOCKET_PAIR)};
    const pid_t child =
        start_child(receive_without_descriptors, (void *)bind_any(link.sender, SHM));
    while (receive(link.sender).record.count == 1)
        send_frame(link, SIZE, LAST);
    send_record(link.sender, PARTS("bye"));
    expect_child_passes(child);
}

static void send_and_die(void *endpoint) {
    const link_t link = {.sender = socket_in_child(ZLINK_SOCKET_PAIR, endpoint)};
    for (int number = 0; number < 3; number++)
        send_frame(link, SIZE, number);
    receive_frame(link.sender);
}

TEST(a13_a_message_outlives_its_sender) {
    require_threads_after_fork();
    void *receiver = test_socket(ZLINK_SOCKET_PAIR);
    const pid_t child = start_child(send_and_die, (void *)bind_any(receiver, SHM));
    zlink_msg_t kept = receive_frame(receiver);
    WAIT_UNTIL(PEERS_BUFFERS() >= 3);
    kill_child(child);
    await_event(receiver, ZLINK_EVENT_DISCONNECTED);
    CHECK(expect_frame(receiver, SIZE, 1) && expect_frame(receiver, SIZE, 2));
    drop_socket(receiver);
    CHECK(zlink_msg_is_shared(&kept));
    check_frame(&kept, SIZE, 0);
    CHECK_OK(zlink_msg_close(&kept));
}

enum { LAST_FRAMES = 3 };

static void publish_and_exit(void *endpoints) {
    void *publisher = zlink_socket(zlink_ctx_new(), ZLINK_SOCKET_XPUB);
    set_int(publisher, ZLINK_OPT_SHARED_MEMORY, 2);
    for (int i = 0; i < 2; i++) {
        CHECK_OK(zlink_connect(publisher, ((const char **)endpoints)[i]));
        WAIT_UNTIL(shared_peers(publisher) == i + 1);
    }
    WAIT_UNTIL(topics_count(publisher) == 2);
    CHECK_OK(raise(SIGSTOP));
    for (int number = 0; number < LAST_FRAMES; number++)
        send_frame((link_t){.sender = publisher}, SIZE, number);
    exit(EXIT_SUCCESS);
}

static void subscribe_and_idle(void *endpoint) {
    void *subscriber = zlink_socket(zlink_ctx_new(), ZLINK_SOCKET_SUB);
    subscribe_to(subscriber, "");
    CHECK_OK(zlink_bind(subscriber, endpoint));
    for (;;)
        pause();
}

TEST(a13_an_exit_delivers_the_last_messages_even_beside_a_receiver_that_is_frozen) {
    require_threads_after_fork();
    const char *endpoints[] = {unused_endpoint(IPC), unused_endpoint(IPC)};
    const pid_t frozen = start_child(subscribe_and_idle, (void *)endpoints[0]);
    /* Before this process has a socket, for whose memory a leak checker would blame the exit. */
    const pid_t publisher = start_child(publish_and_exit, endpoints);
    void *subscriber = test_socket(ZLINK_SOCKET_SUB);
    subscribe_to(subscriber, LINK_TOPIC);
    bind_to(subscriber, endpoints[1]);
    CHECK_EQ(waitpid(publisher, NULL, WUNTRACED), publisher);
    freeze_child(frozen);
    CHECK_OK(kill(publisher, SIGCONT));
    CHECK_OK(waitid(P_PID, publisher, &(siginfo_t){0}, WEXITED | WNOWAIT));
    kill_child(frozen);
    expect_child_passes(publisher);
    for (int number = 0; number < LAST_FRAMES; number++)
        CHECK(expect_frame(subscriber, SIZE, number));
}

static struct {
    zlink_msg_t closed_by_child, closed_by_parent;
    int *ready, *go;
} inherited;

static void close_one_and_read_the_other(void *unused MAYBE_UNUSED) {
    CHECK_OK(zlink_msg_close(&inherited.closed_by_child));
    CHECK_EQ(write(inherited.ready[1], "", 1), 1);
    CHECK(fd_readable(inherited.go[0], MAX_WAIT_MS));
    check_frame(&inherited.closed_by_parent, SIZE, 2);
}

TEST(a13_p12_after_a_fork_each_process_keeps_its_message_whatever_the_other_closes) {
    const link_t link = shared_link("pair-pair");
    send_frame(link, SIZE, 1);
    send_frame(link, SIZE, 2);
    inherited.closed_by_child = receive_frame(link.receiver);
    inherited.closed_by_parent = receive_frame(link.receiver);
    inherited.ready = test_pipe(), inherited.go = test_pipe();
    const pid_t child = start_child(close_one_and_read_the_other, NULL);
    CHECK(fd_readable(inherited.ready[0], MAX_WAIT_MS));
    CHECK_OK(zlink_msg_close(&inherited.closed_by_parent));
    for (int number = 10; number < 20; number += 2) {
        send_frame(link, SIZE, number);
        send_frame(link, SIZE, number + 1);
        CHECK(expect_frame(link.receiver, SIZE, number));
        CHECK(expect_frame(link.receiver, SIZE, number + 1));
    }
    CHECK_EQ(write(inherited.go[1], "", 1), 1);
    expect_child_passes(child);
    check_frame(&inherited.closed_by_child, SIZE, 1);
    CHECK_OK(zlink_msg_close(&inherited.closed_by_child));
}
