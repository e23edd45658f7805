/* Servers that are offered more than they can do. */
#include "farm.h"

/* The percentage of the jobs that ran which were answered in time. */
static int percent_in_time(const route_t *route, int job_ms) {
    enum { JOBS = 600 };
    client_t *client = client_of_three(route, 1000 * job_ms);
    const int64_t began = now_ms();
    for (int64_t offered = 0; client->farm->jobs < JOBS; collect(client, 1))
        for (const int64_t due = (now_ms() - began) * 5 * 3 / job_ms; offered < due; offered++)
            submit_job(client, QUICK_JOB, 50 * job_ms);
    await_open(client, 0);
    CHECK_GT(client->failed, 2 * JOBS);
    return 100 * client->answered / client->farm->jobs;
}

/* A Bolt or HBase server cannot see how long a request was on its way. On a busy machine that can
 * be much of a short timeout, so all the times are then made longer. */
TEST_ROUTES(d19_servers_that_are_offered_five_times_their_capacity_answer_most_jobs_in_time,
            ROUTES_WITH_DEADLINES) {
    const int stretch_max = is_zmp(transport_named(route->scheme)) ? 1 : 16;
    int percent = 0;
    for (int stretch = 1; stretch <= stretch_max && percent < 80; stretch *= 4)
        percent = percent_in_time(route, scaled_ms(5) * stretch);
    CHECK_GE(percent, 80);
}

/* With these times no request expires in the broker's own queue: each leaves it just before. */
TEST(d19_a_broker_turns_away_the_requests_that_would_expire_at_its_workers) {
    const route_t route = {.name = "broker", .scheme = "tcp", .has_broker = true};
    CHECK_GE(percent_in_time(&route, instrumented() ? scaled_ms(5) : 20), 80);
}

TEST(d19_a_backlog_that_can_be_worked_off_in_time_loses_nothing_to_another_requests_expiry) {
    enum { JOBS = 100 };
    farm_t *farm = start_farm(ZMP, 1, 1000);
    client_t *client = client_with(farm, dealer_for(farm, false));
    farm->servers[0].hangs_in_jobs = true;
    for (int i = 0; i < JOBS; i++) {
        submit_job(client, QUICK_JOB, MAX_WAIT_MS);
        if (i == JOBS / 4) submit_job(client, QUICK_JOB, scaled_ms(20));
    }
    await_open(client, JOBS);
    farm->servers[0].hangs_in_jobs = false;
    await_open(client, 0);
    CHECK_EQ(client->timed_out, 1);
    CHECK_EQ(client->answered, JOBS);
}
