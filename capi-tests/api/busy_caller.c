/* A thread that keeps sending and waiting on a socket's only connection polls it by reading, and
 * takes it out of every epoll. Each test gets it that far, as well as the machine's load allows, and
 * then does something else with the socket. */
#include "scenarios.h"

#include <glob.h>

/* One thread drives both ends, so each wait finds its record at once. */
static void exchange(link_t link) {
    const link_t back = reversed(link);
    for (uint64_t i = 0; i < 200; i++) {
        send_number(link, i, 8);
        expect_numbers(link.receiver, i, i + 1);
        send_number(back, i, 8);
        expect_numbers(back.receiver, i, i + 1);
    }
}

static link_t busy_link(const transport_t *transport) {
    const link_t link = open_link(pairing_named("dealer-dealer"), transport);
    exchange(link);
    return link;
}

/* The descriptors in all the epolls of this process. */
static int watched_descriptors(void) {
    glob_t files;
    int count = 0;
    CHECK_OK(glob("/proc/self/fdinfo/*", 0, NULL, &files));
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "r");
        for (char line[256]; file && fgets(line, sizeof line, file);)
            count += strncmp(line, "tfd:", 4) == 0;
        if (file)
            fclose(file);
    }
    globfree(&files);
    return count;
}

TEST(p04_a_busy_callers_connection_leaves_its_epoll_and_is_back_once_the_caller_has_gone) {
    if (instrumented())
        skip("no caller is busy at this speed");
    const link_t link = open_link(pairing_named("dealer-dealer"), TCP);
    const int usual = watched_descriptors();
    WAIT_UNTIL((exchange(link), watched_descriptors() < usual));
    WAIT_UNTIL(watched_descriptors() == usual);
}

TEST_EACH_TRANSPORT(p05_every_other_way_to_wait_works_on_the_socket_of_a_busy_caller) {
    for (int way = 0; way < 8; way++) {
        note("way %d", way);
        void *poller = test_poller();
        const link_t link = busy_link(transport);
        void *socket = link.receiver;
        const int fd = way < 6 ? -1 : get_int(socket, way == 6 ? ZLINK_OPT_LOOP_FD : ZLINK_OPT_FD);
        if (way == 1)
            CHECK_OK(zlink_poller_add(poller, socket, NULL, ZLINK_POLLIN));
        call_t *other = way == 0 ? blocked_receive(socket) : NULL;
        link_send(link, PARTS("x"));
        if (way == 1)
            await_poller(poller);
        if (way == 2)
            await_readiness(socket, ZLINK_POLLIN);
        if (way == 3)
            WAIT_UNTIL(get_int(socket, ZLINK_OPT_EVENTS) & ZLINK_POLLIN);
        if (way == 4)
            WAIT_UNTIL(totals_of(socket).waiting == 1);
        if (fd >= 0)
            CHECK(fd_readable(fd, MAX_WAIT_MS));
        if (other)
            CHECK_OK(finish_call(other));
        else
            expect_record(socket, PARTS("x"));
    }
}

TEST_EACH_TRANSPORT(p04_a_socket_hears_of_a_hang_up_after_its_busy_caller_has_gone) {
    const link_t link = busy_link(transport);
    link_send(link, PARTS("last"));
    CHECK_OK(zlink_close(link.sender));
    await_event(link.receiver, EVENT_PEER_LOST);
    expect_record(link.receiver, PARTS("last"));
}

TEST_EACH_TRANSPORT(a_busy_caller_does_not_keep_a_second_peer_waiting) {
    const link_t link = busy_link(transport), back = reversed(link);
    void *second = test_socket(ZLINK_SOCKET_DEALER);
    connect_to(second, link.endpoint);
    send_number(sending_from(second, NULL), 1, 8);
    for (uint64_t number = 0; number == 0;) {
        send_number(link, 0, 8);
        CHECK_OK(try_receive_number(link.receiver, ZLINK_SOCKET_DEALER, RECV_WAIT, &number));
        send_number(back, 0, 8);
    }
}

enum { LARGE = 256 * KIB, LARGE_COUNT = 32 };

static void expect_large_records(void *socket) {
    expect_numbers(socket, 0, LARGE_COUNT);
}

TEST_EACH_TRANSPORT(what_a_busy_caller_sends_is_written_whether_it_waits_leaves_or_closes) {
    enum { WAITS, LEAVES, CLOSES };
    for (int then = WAITS; then <= CLOSES; then++) {
        note("then %d", then);
        const int limit = then == WAITS ? 64 * KIB : 2 * LARGE_COUNT * LARGE;
        const link_t link = open_small_link(pairing_named("dealer-dealer"), transport, limit);
        exchange(link);
        thread_t *reader = then == WAITS ? start_thread(expect_large_records, link.receiver) : NULL;
        for (uint64_t i = 0; i < LARGE_COUNT; i++)
            send_number(link, i, LARGE);
        if (then == CLOSES)
            CHECK_OK(zlink_close(link.sender));
        if (reader)
            join_thread(reader);
        else
            expect_large_records(link.receiver);
    }
}
