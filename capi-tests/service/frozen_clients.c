/* A drain gives up the replies that a client has not touched for 30 s. These tests
 * move the process's clock forward, so they have a program of their own. */
#include "service.h"

#include <dlfcn.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/timerfd.h>
#include <time.h>

static atomic_long skipped_seconds;

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*_Atomic real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    const int result = real(clock, time);
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE) time->tv_sec += skipped_seconds;
    return result;
}

/* The library's timers are set to times on that clock. */
int timerfd_settime(int fd, int flags, const struct itimerspec *when, struct itimerspec *old) {
    struct itimerspec real_when = *when;
    real_when.it_value.tv_sec -= skipped_seconds;
    __typeof__(&timerfd_settime) real = dlsym(RTLD_NEXT, "timerfd_settime");
    return real(fd, flags, &real_when, old);
}

enum { LARGE = 32 * MIB };

/* The drain looks at its clients at least once in each such wait. */
static void expect_draining_after(void *server, int seconds) {
    for (int i = 0; i < 2; i++) {
        skipped_seconds += i * seconds;
        CHECK_FAILS(zlink_drain(server, QUIET_MS), ZLINK_CONFIG_INVALID_STATE, ETIMEDOUT);
    }
}

typedef enum { ALL_TAKEN, WINDOW_SHUT } rest_t;

/* An emulator leaves these fields 0, so there it holds at once. */
static bool is_at_rest(int fd, rest_t rest) {
    struct tcp_info info = {0};
    CHECK_OK(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    return info.tcpi_unacked == 0 &&
           (rest == ALL_TAKEN ? info.tcpi_notsent_bytes == 0 : info.tcpi_snd_wnd == 0);
}

/* TCP delays acknowledgements by real time. One that came after the clock had been moved on would
 * show that the client had taken something only then. */
static void await_acknowledgements(raw_t *peer, rest_t rest) {
    if (transport_of(peer->endpoint) == TCP) {
        const int fd = tcp_descriptor(peer->endpoint, TCP_ACCEPTED);
        WAIT_UNTIL(is_at_rest(fd, rest));
    }
}

static incoming_t ask(void *server, raw_t *peer, uint64_t sequence) {
    raw_write(peer, zmp_record(ZMP_REQUEST, sequence, PARTS("job")));
    return receive(server);
}

TEST_EACH_RAW(d05_a_drain_gives_up_a_client_that_reads_nothing_for_30_s) {
    FOR_EACH(bool, is_paused, false, true) {
        void *server = test_socket(ZLINK_SOCKET_ROUTER);
        raw_t *peer = zmp_join(server, transport, ZLINK_SOCKET_DEALER).application;
        if (is_paused) raw_write(peer, zmp_flow_state(true, 1));
        send_reply(server, ask(server, peer, 1), RECORD(random_bytes(is_paused ? 10 : LARGE, 1)));
        expect_draining_after(server, 3);
        await_acknowledgements(peer, is_paused ? ALL_TAKEN : WINDOW_SHUT);
        expect_draining_after(server, 20);
        skipped_seconds += 31;
        CHECK_OK(zlink_drain(server, MAX_WAIT_MS));
        const zlink_counters_t totals = totals_of(server);
        CHECK_EQ(totals.dropped[ZLINK_DROP_UNSENT], 1);
        CHECK_CONTAINS(totals.last_failure, "took nothing");
    }
}

TEST_EACH_RAW(d05_sending_more_to_a_frozen_client_gives_it_no_more_time) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER);
    raw_t *peer = zmp_join(server, transport, ZLINK_SOCKET_DEALER).application;
    const incoming_t late[] = {ask(server, peer, 2), ask(server, peer, 3)};
    send_reply(server, ask(server, peer, 1), RECORD(random_bytes(LARGE, 1)));
    await_acknowledgements(peer, WINDOW_SHUT);
    for (int i = 0; i < 3; i++) expect_draining_after(server, 3);
    CHECK_CONTAINS(zlink_last_error(), "has yet to take all that it was sent");
    for (size_t i = 0; i < COUNT_OF(late); i++) {
        send_reply(server, late[i], PARTS("done"));
        expect_draining_after(server, 9);
    }
    skipped_seconds += 13;
    CHECK_OK(zlink_drain(server, MAX_WAIT_MS));
}

TEST_EACH_RAW(a11_a_drain_keeps_a_client_that_reads_slowly_and_one_that_waits_for_its_reply) {
    void *server = test_socket(ZLINK_SOCKET_ROUTER);
    const bytes_t large = random_bytes(LARGE, 1), frame = zmp_record(ZMP_REPLY, 1, RECORD(large));
    raw_t *peer = zmp_join(server, transport, ZLINK_SOCKET_DEALER).application;
    const incoming_t long_job = ask(server, peer, 2);
    send_reply(server, ask(server, peer, 1), RECORD(large));
    for (size_t quarter = 0; quarter < 4; quarter++) {
        expect_draining_after(server, 20);
        const size_t start = quarter * frame.size / 4, end = (quarter + 1) * frame.size / 4;
        raw_expect(peer, (bytes_t){frame.data + start, end - start});
    }
    raw_expect(peer, JOIN(zmp_weight(0), zmp_control(BYTES("WEIGHTFNC?"))));
    await_acknowledgements(peer, ALL_TAKEN);
    for (int i = 0; i < 3; i++) expect_draining_after(server, 31);
    send_reply(server, long_job, PARTS("done"));
    CHECK_EQ(zmp_expect_record(peer, ZMP_REPLY, PARTS("done")), 2);
    CHECK_OK(zlink_drain(server, MAX_WAIT_MS));
    CHECK_EQ(totals_of(server).dropped[ZLINK_DROP_UNSENT], 0);
}
