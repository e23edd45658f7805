/* Servers in processes of their own, and the load that a client puts on them.
 *
 * Each runs one job at a time with every option at its default. The test steers it, and reads its
 * counts, through memory that they share. */
#ifndef FARM_H
#define FARM_H

#include "certificates.h"
#include "service.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A request's last part is one of these letters. Its reply's is the number of the server. */
enum { QUICK_JOB = 'q', LONG_JOB = 'l', MARKED_JOB = 'm' };
enum { SERVERS_MAX = 6 };

typedef struct farm farm_t;

typedef struct {
    farm_t *farm;
    uint8_t number;
    const char *endpoint;
    identity_t identity;
    pid_t process;
    atomic_int job_us;
    atomic_bool may_start, must_drain, fails, hangs_in_jobs, hangs_between_jobs, has_hung;
    atomic_uint jobs;
} server_t;

struct farm {
    const protocol_t *protocol;
    server_t servers[SERVERS_MAX];
    int count;
    /* Jobs that any server has begun, and how many those were at the last marked job. */
    atomic_uint jobs, jobs_at_mark;
    atomic_bool is_long_job_running, may_end_long_job;
};

/* ---- In a server's process ---- */

static inline void hang_while(server_t *server, const atomic_bool *hangs) {
    for (; *hangs; sleep_ms(1)) server->has_hung = true;
}

static inline void run_job(server_t *server, char kind) {
    farm_t *farm = server->farm;
    server->jobs++;
    const unsigned earlier = farm->jobs++;
    if (kind == MARKED_JOB) farm->jobs_at_mark = earlier;
    if (kind == LONG_JOB) farm->is_long_job_running = true;
    hang_while(server, &server->hangs_in_jobs);
    while (kind == LONG_JOB && !farm->may_end_long_job) sleep_ms(1);
    if (server->job_us) usleep(server->job_us);
}

/* `count` parts, of which the last is this byte. */
static inline void init_parts(zlink_msg_t *parts, size_t count, uint8_t last) {
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(zlink_msg_init_size(&parts[i], 1));
        *(uint8_t *)zlink_msg_data(&parts[i]) = i + 1 < count ? 'm' : last;
    }
}

static inline uint8_t last_byte(zlink_msg_t *parts, size_t count) {
    return *(uint8_t *)zlink_msg_data(&parts[count - 1]);
}

typedef struct {
    server_t *server;
    void *router;
} retirement_t;

static inline void *drain_when_told(void *argument) {
    const retirement_t *retirement = argument;
    while (!retirement->server->must_drain) sleep_ms(5);
    CHECK_OK(zlink_drain(retirement->router, MAX_WAIT_MS));
    return NULL;
}

static inline void serve_jobs(void *argument) {
    server_t *server = argument;
    CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
    while (!server->may_start) sleep_ms(1);
    void *context = zlink_ctx_new(), *router = zlink_socket(context, ZLINK_SOCKET_ROUTER);
    if (server->identity.key) use_identity(router, server->identity);
    CHECK_OK(zlink_bind(router, server->endpoint));
    pthread_t drainer;
    retirement_t retirement = {server, router};
    CHECK_OK(pthread_create(&drainer, NULL, drain_when_told, &retirement));
    const size_t count = server->farm->protocol->reply_parts;
    zlink_record_t job = {0};
    zlink_msg_t reply[3];
    while (zlink_record_recv(router, &job, RECV_WAIT) == ZLINK_RECV_OK) {
        if (server->fails) {
            server->jobs++;
            zlink_reply_error(router, &job.source, job.token, EIO, NULL, 0);
            continue;
        }
        run_job(server, last_byte(job.parts, job.part_count));
        init_parts(reply, count, server->number);
        zlink_reply(router, &job.source, job.token, reply, count);
        hang_while(server, &server->hangs_between_jobs);
    }
    CHECK(server->must_drain);
    CHECK_OK(pthread_join(drainer, NULL));
    CHECK_OK(zlink_close(router));
    CHECK_OK(zlink_ctx_term(context));
}

/* ---- In the test's ---- */

static inline void end_farm(void *argument) {
    farm_t *farm = argument;
    for (server_t *server = farm->servers; server < farm->servers + farm->count; server++)
        if (server->process && kill(server->process, SIGKILL) == 0)
            waitpid(server->process, NULL, 0);
    munmap(farm, sizeof *farm);
}

static inline farm_t *new_farm(const protocol_t *protocol) {
    farm_t *farm =
        mmap(NULL, sizeof *farm, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(farm != MAP_FAILED);
    farm->protocol = protocol;
    defer(STAGE_RELEASE, end_farm, farm);
    return farm;
}

/* Its process waits for `may_start`. */
static inline server_t *add_server(farm_t *farm, const char *endpoint, identity_t identity) {
    if (other_threads().count > 0) require_threads_after_fork();
    server_t *server = &farm->servers[farm->count];
    *server = (server_t){
        .farm = farm, .number = farm->count++, .endpoint = endpoint, .identity = identity};
    server->process = start_child(serve_jobs, server);
    return server;
}

static inline farm_t *start_farm(const protocol_t *protocol, int count, int job_us) {
    farm_t *farm = new_farm(protocol);
    for (int i = 0; i < count; i++) {
        server_t *server = add_server(farm, unused_endpoint(protocol), (identity_t){0});
        server->job_us = job_us;
        server->may_start = true;
    }
    return farm;
}

/* Connects the DEALER to the servers that have been started, and waits until they are ready. */
static inline void *join_farm(void *dealer, const farm_t *farm) {
    for (int i = 0; i < farm->count && farm->servers[i].may_start; i++) {
        connect_to(dealer, farm->servers[i].endpoint);
        await_ready(dealer);
    }
    return dealer;
}

/* The ROUTER of a broker whose workers are the farm's servers. */
static inline void *broker_for(const farm_t *farm) {
    const broker_t *broker = start_broker(NULL);
    join_farm(broker->backend, farm);
    return broker->frontend;
}

/* How a client reaches a farm. */
typedef struct {
    const char *name, *scheme;
    bool has_broker;
} route_t;

static const route_t routes[] = {{"tcp", "tcp", false},     {"broker", "tcp", true},
                                 {"bolt", "bolt", false},   {"hbase", "hbase", false},
                                 {"zmtp", "zmtp", false}};
/* ZMTP has no deadlines, and cannot fail a request. */
enum { ROUTES_WITH_DEADLINES = 4, ALL_ROUTES = COUNT_OF(routes) };

static inline void register_routes(const char *name, test_fn *run, const route_t *table,
                                   size_t count) {
    for (size_t i = 0; i < count; i++)
        register_test(name, run, &table[i], table[i].name, NULL, NULL);
}

#define TEST_ROUTES_OF(name, table, count)                                                         \
    TEST_WITH_TWO(name, const route_t *route, const void *unused_ MAYBE_UNUSED,                    \
                  register_routes(#name, name##_run, table, count))
#define TEST_ROUTES(name, count) TEST_ROUTES_OF(name, routes, count)

static inline void *dealer_for(const farm_t *farm, bool has_broker) {
    if (has_broker) return client_of(broker_for(farm), ZMP);
    return join_farm(test_socket(ZLINK_SOCKET_DEALER), farm);
}

typedef struct {
    farm_t *farm;
    void *socket, *poller;
    unsigned open, failed, timed_out, answered;
    /* By server: the calls that it has answered, and the milliseconds that they took together. */
    unsigned answered_by[SERVERS_MAX];
    int64_t waited_for[SERVERS_MAX];
} client_t;

static inline client_t *client_with(farm_t *farm, void *dealer) {
    client_t *client = test_alloc(sizeof *client);
    *client = (client_t){.farm = farm, .socket = dealer, .poller = test_poller()};
    CHECK_OK(zlink_poller_add(client->poller, dealer, NULL, ZLINK_POLLCOMPLETION));
    return client;
}

static inline client_t *client_of_three(const route_t *route, int job_us) {
    farm_t *farm = start_farm(transport_named(route->scheme), 3, job_us);
    return client_with(farm, dealer_for(farm, route->has_broker));
}

static inline void submit_job(client_t *client, char kind, int timeout_ms) {
    const size_t count = client->farm->protocol->request_parts;
    zlink_msg_t parts[3];
    init_parts(parts, count, kind);
    CHECK_OK(zlink_request(client->socket, NULL, parts, count, SEND_WAIT, timeout_ms,
                           (void *)(intptr_t)now_ms(), NULL));
    client->open++;
}

/* Counts the calls that have ended, having waited up to this long for one. */
static inline void collect(client_t *client, int wait_ms) {
    zlink_poller_event_t event;
    zlink_poller_wait(client->poller, &event, 1, wait_ms, NULL);
    zlink_completion_t done = {.struct_size = sizeof done};
    while (zlink_completion_recv(client->socket, &done, RECV_NOW) == ZLINK_RECV_OK) {
        client->open--;
        if (done.request_result == ZLINK_REQUEST_OK) {
            const uint8_t server = last_byte(done.reply_parts, done.reply_part_count);
            client->answered++;
            client->answered_by[server]++;
            client->waited_for[server] += now_ms() - (intptr_t)done.user_context;
        } else {
            client->failed++;
            client->timed_out += done.request_result == ZLINK_REQUEST_TIMED_OUT;
        }
        zlink_completion_close(&done);
    }
}

/* Waits until only this many calls are open. Their timeouts bound the wait. */
static inline void await_open(client_t *client, unsigned open) {
    while (client->open > open) collect(client, -1);
}

static inline void reset_counts(client_t *client) {
    *client = (client_t){.farm = client->farm, .socket = client->socket, .poller = client->poller,
                         .open = client->open};
}

/* Makes this many quick calls, as `callers` threads would that each wait for their own. */
static inline void make_calls(client_t *client, int calls, unsigned callers) {
    const unsigned earlier = client->open;
    for (int i = 0; i < calls; i++) {
        await_open(client, earlier + callers - 1);
        submit_job(client, QUICK_JOB, MAX_WAIT_MS);
    }
    await_open(client, earlier);
}

#endif
