/* Three servers under steady load, one of which stops answering and later recovers. */
#include "farm.h"

enum { CALLERS_AT_ONCE = 4, ROUND = 90 };
enum { STALLED_AFTER_MS = 600, WATCHED_MS = 250, RECOVERED_WITHIN_MS = 3000 };

/* The calls that it swallows time out, and those made afterwards are all answered by the others. */
static void expect_no_more_calls(client_t *client, const server_t *stalled) {
    /* Behind a broker it may swallow none, so this goes by the clock. */
    for (const int64_t until = now_ms() + scaled_ms(STALLED_AFTER_MS); now_ms() < until;) {
        submit_job(client, QUICK_JOB, scaled_ms(STALLED_AFTER_MS) / 2);
        collect(client, 1);
        sleep_ms(1);
    }
    await_open(client, 0);
    reset_counts(client);
    const int64_t until = now_ms() + WATCHED_MS;
    do make_calls(client, ROUND, CALLERS_AT_ONCE);
    while (now_ms() < until);
    CHECK_EQ(client->failed, 0);
    CHECK_EQ(client->answered_by[stalled->number], 0);
}

static void expect_share(client_t *client, const server_t *server, int within_ms) {
    const int64_t deadline = now_ms() + within_ms;
    do {
        CHECK_LT(now_ms(), deadline);
        reset_counts(client);
        make_calls(client, ROUND, CALLERS_AT_ONCE);
        CHECK_EQ(client->failed, 0);
    } while (client->answered_by[server->number] < ROUND / 4);
}

static client_t *steady_client(const route_t *route) {
    client_t *client = client_of_three(route, 1000);
    expect_share(client, &client->farm->servers[1], MAX_WAIT_MS);
    return client;
}

TEST_ROUTES(d19_a_frozen_server_gets_no_calls_and_has_its_share_again_once_it_thaws, ALL_ROUTES) {
    client_t *client = steady_client(route);
    const server_t *server = &client->farm->servers[1];
    freeze_child(server->process);
    expect_no_more_calls(client, server);
    CHECK_OK(kill(server->process, SIGCONT));
    expect_share(client, server, scaled_ms(RECOVERED_WITHIN_MS));
}

static void hang_and_recover(client_t *client, server_t *server, atomic_bool *hangs) {
    *hangs = true;
    while (!server->has_hung) {
        submit_job(client, QUICK_JOB, scaled_ms(STALLED_AFTER_MS) / 2);
        collect(client, 2);
    }
    expect_no_more_calls(client, server);
    *hangs = false;
    expect_share(client, server, scaled_ms(RECOVERED_WITHIN_MS));
}

TEST_ROUTES(d19_a_server_that_hangs_in_a_job_gets_no_calls_until_it_recovers, ALL_ROUTES) {
    client_t *client = steady_client(route);
    server_t *server = &client->farm->servers[1];
    hang_and_recover(client, server, &server->hangs_in_jobs);
}

/* No late reply shows this recovery, since the requests that it missed have expired. */
TEST(d19_a_server_that_hangs_between_jobs_gets_no_calls_until_it_recovers) {
    client_t *client = steady_client(&routes[0]);
    server_t *server = &client->farm->servers[1];
    hang_and_recover(client, server, &server->hangs_between_jobs);
}
