#include "scenarios.h"

static const uint64_t MILLISECOND = 1000000;

static uint64_t next_fire(void *timer) {
    uint64_t number;
    CHECK_OK(zlink_timer_recv(timer, &number));
    return number;
}

static void expect_spent(void *timer) {
    CHECK_FAILS(zlink_timer_recv(timer, &(uint64_t){0}), ZLINK_RECV_NO_DATA, EAGAIN);
}

TEST(a_timer_fires_each_interval_until_its_count_is_reached) {
    void *timer = test_timer();
    expect_spent(timer);
    const int64_t began = now_ms();
    CHECK_OK(zlink_timer_start(timer, 10 * MILLISECOND, 3));
    for (int number = 1; number <= 3; number++) {
        CHECK_EQ(next_fire(timer), number);
        CHECK_GE(now_ms() - began, 10 * number);
    }
    expect_spent(timer);
}

TEST(missed_fires_are_not_merged_and_outlast_a_stop) {
    void *timer = test_timer();
    CHECK_OK(zlink_timer_start(timer, MILLISECOND, 0));
    sleep_ms(QUIET_MS);
    CHECK_OK(zlink_timer_stop(timer));
    uint64_t count = 0;
    for (uint64_t number; zlink_timer_recv(timer, &number) == ZLINK_RECV_OK;)
        CHECK_EQ(number, ++count);
    CHECK_GE(count, 2);
    sleep_ms(QUIET_MS);
    expect_spent(timer);
}

TEST(start_discards_unread_fires_and_numbers_from_one) {
    void *timer = test_timer();
    CHECK_OK(zlink_timer_start(timer, 1, 0));
    CHECK_EQ(next_fire(timer), 1);
    CHECK_LASTS(10, CHECK_OK(zlink_timer_start(timer, 10 * MILLISECOND, 1));
                CHECK_EQ(next_fire(timer), 1));
    expect_spent(timer);
}

static int receive_fire(call_t *call) {
    return zlink_timer_recv(call->handle, &(uint64_t){0});
}

static call_t *blocked_for_an_hour(void *timer) {
    CHECK_OK(zlink_timer_start(timer, 3600 * 1000 * MILLISECOND, 0));
    return blocked_call((call_t){.body = receive_fire, .handle = timer});
}

TEST(a_waiting_receive_follows_a_restart_a_stop_and_a_destroy) {
    void *timer = test_timer();
    call_t *receive = blocked_for_an_hour(timer);
    CHECK_OK(zlink_timer_start(timer, MILLISECOND, 1));
    CHECK_OK(finish_call(receive));

    receive = blocked_for_an_hour(timer);
    CHECK_OK(zlink_timer_stop(timer));
    CHECK_FAILS(finish_call(receive), ZLINK_RECV_NO_DATA, EAGAIN);

    receive = blocked_for_an_hour(timer);
    CHECK_OK(zlink_timer_destroy(&timer));
    CHECK_FAILS(finish_call(receive), ZLINK_RECV_NO_DATA, EAGAIN);
}

TEST(d11_extreme_intervals_and_a_null_output_are_safe) {
    void *timer = test_timer(), *poller = test_poller();
    CHECK_FAILS(zlink_timer_start(timer, 0, 1), ZLINK_CONFIG_INVALID_ARGUMENT, EINVAL);
    CHECK_FAILS(zlink_timer_recv(timer, NULL), ZLINK_RECV_INVALID_HANDLE, EFAULT);
    CHECK_OK(zlink_timer_start(timer, UINT64_MAX, UINT64_MAX));
    CHECK_OK(zlink_poller_add_timer(poller, timer, NULL));
    expect_quiet_poller(poller);
}

TEST(a_poller_reports_a_timer_while_a_fire_is_unread) {
    void *timer = test_timer(), *poller = test_poller();
    CHECK_OK(zlink_poller_add_timer(poller, timer, &timer));
    call_t *wait = blocked_poller(poller);
    CHECK_OK(zlink_timer_start(timer, MILLISECOND, 1));
    CHECK_EQ(finish_call(wait), 1);
    const zlink_poller_event_t event = await_poller(poller);
    CHECK_EQ(event.source_kind, ZLINK_POLLER_SOURCE_TIMER);
    CHECK(event.timer == timer && event.user_data == &timer && event.events == ZLINK_POLLIN);
    CHECK(!event.socket && !event.fd);
    CHECK_EQ(next_fire(timer), 1);
    expect_quiet_poller(poller);
}

TEST(a_timer_fits_one_poller_and_cannot_be_destroyed_there) {
    void *timer = test_timer(), *first = test_poller(), *second = test_poller();
    CHECK_OK(zlink_poller_add_timer(first, timer, NULL));
    CHECK_FAILS(zlink_poller_add_timer(second, timer, NULL), ZLINK_CONFIG_INVALID_STATE, EBUSY);
    CHECK_FAILS(zlink_timer_destroy(&timer), ZLINK_CLOSE_BUSY, EBUSY);
    CHECK_OK(zlink_poller_remove_timer(first, timer));
    CHECK_OK(zlink_poller_add_timer(second, timer, NULL));
    CHECK_OK(zlink_poller_destroy(&second));
    CHECK_OK(zlink_timer_destroy(&timer));
    CHECK(!timer);
}

TEST(a_timer_ignores_the_end_of_a_context) {
    void *context = test_context(), *timer = test_timer();
    CHECK_OK(zlink_timer_start(timer, 5 * MILLISECOND, 1));
    CHECK_OK(zlink_ctx_term(context));
    CHECK_EQ(next_fire(timer), 1);
}
