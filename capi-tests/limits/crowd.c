/* Ten thousand connections to one ROUTER. The clients are in a child process. */
#include "caps.h"
#include "ring_peer.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CROWD = 10000, WAVE = 50, VISITS_MAX = 3, SECONDS = 300 };
/* 2.7 KiB. */
enum { IDLE_BYTES_MAX = 2764 };
/* Each client's traffic: a few small requests, and one that no read holds whole. */
enum { SMALL_REQUESTS = 3, LARGE = 20 * KIB };

static struct {
    const char *endpoint;
    int size, visits;
    /* A socket pair, on which each process waits for the other's step. */
    int baton[2];
} crowd;

static void pass_baton(int end) { CHECK_EQ(write(crowd.baton[end], "", 1), 1); }
static void await_baton(int end) { CHECK_EQ(read(crowd.baton[end], &(char){0}, 1), 1); }

/* A wave at a time, so that the listener's backlog holds them. */
static void join_all(raw_t **clients, bytes_t more_properties) {
    for (int first = 0; first < crowd.size; first += WAVE) {
        for (int i = first; i < first + WAVE; i++) {
            clients[i] = raw_dial(crowd.endpoint);
            const char *id = text_of("%016d", i);
            const bytes_t properties = JOIN(zmp_identity_properties(ZLINK_SOCKET_DEALER, id, 0),
                                            zmp_lane_properties(1, 0), more_properties);
            raw_write(clients[i], JOIN(zmp_hello(ZLINK_SOCKET_DEALER, id), zmp_ready(properties)));
        }
        for (int i = first; i < first + WAVE; i++) {
            zmp_read_hello(clients[i]);
            zmp_read_ready(clients[i]);
        }
    }
}

static void talk(raw_t **clients) {
    const bytes_t requests =
        JOIN(zmp_requests(1, SMALL_REQUESTS), zmp_record(ZMP_REQUEST, 9, RECORD(zeros(LARGE))));
    void *replies = test_alloc(requests.size);
    for (int first = 0; first < crowd.size; first += WAVE) {
        for (int i = first; i < first + WAVE; i++) raw_write(clients[i], requests);
        for (int i = first; i < first + WAVE; i++)
            CHECK_EQ(recv(clients[i]->fd, replies, requests.size, MSG_WAITALL), requests.size);
    }
}

static void be_the_crowd(void *unused MAYBE_UNUSED) {
    alarm(scaled_ms(SECONDS));
    close(crowd.baton[0]);
    raw_t **clients = test_alloc(crowd.size * sizeof *clients);
    for (int visit = 0; visit < crowd.visits; visit++) {
        await_baton(1);
        join_all(clients, NO_BYTES);
        pass_baton(1);
        await_baton(1);
        if (visit == 0) talk(clients);
        pass_baton(1);
        await_baton(1);
        /* A reset leaves no port in TIME_WAIT. */
        for (int i = 0; i < crowd.size; i++) raw_reset(clients[i]);
    }
}

/* Has the crowd take its next step. */
static void step(void) {
    pass_baton(0);
    await_baton(0);
}

/* Without the pages of code, which are shared. */
static int64_t resident_bytes(void) { return KIB * atoll(thread_field(getpid(), "RssAnon")); }

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static void check_idle_cost(const char *state, int64_t empty) {
    const int64_t each = (resident_bytes() - empty) / crowd.size;
    if (instrumented()) return;
    printf("     %d connections %s: %d resident bytes each\n", crowd.size, state, (int)each);
    CHECK_LE(each, IDLE_BYTES_MAX);
}

static void echo(void *router, int requests) {
    zlink_record_t *call = test_record();
    for (int i = 0; i < requests; i++) {
        CHECK_OK(zlink_record_recv(router, call, RECV_WAIT));
        CHECK_OK(zlink_reply(router, &call->source, call->token, call->parts, call->part_count));
    }
}

static void close_baton(void *unused MAYBE_UNUSED) { close(crowd.baton[0]); }

static pid_t start_crowd(const char *endpoint, void (*body)(void *)) {
    allow_seconds(SECONDS);
    allow_many_descriptors();
    crowd.size = instrumented() ? 4 * WAVE : CROWD;
    /* Some tables grow once more on the second visit, which only a large crowd can outweigh. */
    crowd.visits = instrumented() ? VISITS_MAX : 2;
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_cur < (rlim_t)crowd.size + 100)
        skip("this process may have only %d descriptors", (int)limit.rlim_cur);
    crowd.endpoint = endpoint;
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, crowd.baton));
    const pid_t child = start_child(body, NULL);
    close(crowd.baton[1]);
    defer(STAGE_ABANDON, close_baton, NULL);
    return child;
}

TEST(a_router_holds_10000_idle_connections_cheaply_and_lets_them_all_go) {
    const pid_t child = start_crowd(fresh_endpoint("tcp"), be_the_crowd);
    void *router = plain_socket(test_context(), ZLINK_SOCKET_ROUTER);
    bind_to(router, crowd.endpoint);
    const int descriptors = count_descriptors();
    const int64_t empty = resident_bytes();
    int64_t left[VISITS_MAX];
    for (int visit = 0; visit < crowd.visits; visit++) {
        step();
        CHECK_EQ(totals_of(router).peers, crowd.size);
        check_idle_cost(visit ? "in the place of others" : "that are new", empty);
        pass_baton(0);
        if (visit == 0) echo(router, crowd.size * (SMALL_REQUESTS + 1));
        await_baton(0);
        if (visit == 0) check_idle_cost("after traffic", empty);
        pass_baton(0);
        while (count_descriptors() != descriptors) sleep_ms(100);
        CHECK_EQ(totals_of(router).peers, 0);
        left[visit] = heap_bytes();
    }
    CHECK_LE(left[crowd.visits - 1] - left[crowd.visits - 2], 32 * crowd.size);
    expect_child_passes(child);
}

/* Each moves to rings, has one request answered that takes two pages, and frees its own. */
static void be_the_crowd_on_rings(void *unused MAYBE_UNUSED) {
    alarm(scaled_ms(SECONDS));
    close(crowd.baton[0]);
    raw_t **clients = test_alloc(crowd.size * sizeof *clients);
    await_baton(1);
    join_all(clients, zmp_property("Zlink-Extensions", NO_BYTES));
    const bytes_t request = zmp_record(ZMP_REQUEST, 1, RECORD(zeros(5 * KIB)));
    for (int first = 0; first < crowd.size; first += WAVE) {
        ring_peer_t *peers[WAVE];
        for (int i = 0; i < WAVE; i++) raw_write(clients[first + i], RING_ASK);
        for (int i = 0; i < WAVE; i++) {
            const int file = raw_expect_with(clients[first + i], RING_OFFER);
            peers[i] = ring_map(clients[first + i], file, false);
            /* There are too many to keep until the test ends. */
            close(file);
            raw_write(peers[i]->socket, RING_SWITCH);
            ring_write(peers[i], request);
        }
        for (int i = 0; i < WAVE; i++) {
            raw_expect(peers[i]->socket, RING_SWITCH);
            ring_read(peers[i], request.size);
            madvise(peers[i]->out.bytes, peers[i]->capacity, MADV_REMOVE);
        }
    }
    pass_baton(1);
    await_baton(1);
}

static int64_t resident_with_shared(void) {
    return resident_bytes() + KIB * atoll(thread_field(getpid(), "RssShmem"));
}

TEST(a13_10000_connections_that_were_on_rings_hold_8_kib_and_one_descriptor_each) {
    const pid_t child = start_crowd(unused_endpoint(IPC), be_the_crowd_on_rings);
    void *router = plain_socket(test_context(), ZLINK_SOCKET_ROUTER);
    set_int(router, ZLINK_OPT_RCVTIMEO, MAX_WAIT_MS);
    bind_to(router, crowd.endpoint);
    const int descriptors = count_descriptors();
    const int64_t empty = resident_with_shared();
    pass_baton(0);
    echo(router, crowd.size);
    await_baton(0);
    CHECK_EQ(count_descriptors(), descriptors + crowd.size);
    if (!instrumented() && sysconf(_SC_PAGESIZE) == 4 * KIB) {
        int64_t each;
        WAIT_UNTIL((each = (resident_with_shared() - empty) / crowd.size) <= 8 * KIB);
        printf("     %d connections on rings: %d resident bytes each\n", crowd.size, (int)each);
    }
    CHECK_EQ(shared_peers(router), crowd.size);
    pass_baton(0);
    expect_child_passes(child);
}
