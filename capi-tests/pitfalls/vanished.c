/* Hosts that vanish while they owe an acknowledgement. Left alone, the kernel would wait a quarter
 * of an hour. Each test runs its cases at once, since each lasts the keep-alive time. */
#include "requests.h"
#include "scenarios.h"
#include "silence.h"

enum { KEEP_ALIVE_MS = 3000 };

/* The sender has a short keep-alive time. The receiver has none, so it never speaks unasked. */
static link_t with_keep_alive(link_t link) {
    set_int(link.sender, ZLINK_OPT_TCP_KEEPALIVE_IDLE, 1);
    set_int(link.sender, ZLINK_OPT_TCP_KEEPALIVE_INTVL, 1);
    set_int(link.sender, ZLINK_OPT_TCP_KEEPALIVE_CNT, 2);
    set_int(link.sender, ZLINK_OPT_RECONNECT_IVL, -1);
    set_int(link.receiver, ZLINK_OPT_TCP_KEEPALIVE, 0);
    return link;
}

static void vanish(link_t link, tcp_end_t end) {
    vanish_when_idle(tcp_descriptor(link.endpoint, end));
}

static void expect_given_up(link_t link) {
    note("%s", link.endpoint);
    await_event(link.sender, ZLINK_EVENT_DISCONNECTED);
    CHECK_EQ(totals_of(link.sender).peers, 0);
}

static link_t full_link(bool sender_binds) {
    link_t link = with_keep_alive(new_link(pairing_named("pair-pair")));
    set_small_limits(link.sender, KIB);
    set_small_limits(link.receiver, KIB);
    link.endpoint = sender_binds ? join_sockets(link.sender, link.receiver, TCP)
                                 : join_sockets(link.receiver, link.sender, TCP);
    CHECK_EQ(fill_link(link), 2);
    return link;
}

TEST(d07_a_request_to_a_vanished_host_fails_in_the_keep_alive_time_on_every_scheme) {
    link_t *links = test_alloc(scheme_count * sizeof *links);
    size_t count = 0;
    for (const transport_t *scheme = transports; scheme < transports + scheme_count; scheme++) {
        if (!(scheme->traits & TRANSPORT_IP))
            continue;
        link_t link = with_keep_alive(new_link(pairing_named("dealer-router")));
        join_link(&link, scheme);
        expect_service(link);
        vanish(link, TCP_ACCEPTED);
        CHECK_OK(try_request(link.sender, NULL, request_of(scheme, "x"), ZLINK_SEND_FLAGS_NONE,
                             10 * MAX_WAIT_MS, NULL));
        links[count++] = link;
    }
    for (size_t i = 0; i < count; i++) {
        expect_given_up(links[i]);
        CHECK_EQ(await_completion(links[i].sender).fields.request_result, ZLINK_REQUEST_NOT_CONNECTED);
    }
}

TEST(d07_a_server_that_goes_on_sending_gives_up_a_client_and_keeps_what_that_had_sent) {
    skip_if_emulated("does not pass TCP_INFO on");
    link_t link = with_keep_alive(new_link(pairing_named("pair-pair")));
    set_int64(link.sender, ZLINK_OPT_RCVHWM, 1);
    link.endpoint = join_sockets(link.sender, link.receiver, TCP);
    for (int i = 0; i < 8; i++)
        send_number(sending_from(link.receiver, NULL), i, 2 * KIB);
    WAIT_UNTIL(totals_of(link.receiver).queued == 0);
    vanish(link, TCP_DIALLED);
    const int64_t began = now_ms();
    while (totals_of(link.sender).peers > 0) {
        try_link_send(link, PARTS("x"), ZLINK_SEND_FLAGS_DONTWAIT);
        CHECK_LT(now_ms() - began, MAX_WAIT_MS);
        sleep_ms(50);
    }
    CHECK_CONTAINS(totals_of(link.sender).last_failure, "acknowledged nothing");
    expect_numbers(link.sender, 0, 8);
}

TEST(d07_a_closed_socket_does_not_linger_for_a_vanished_host) {
    void *context = extra_context();
    link_t link = sending_from(plain_socket(context, ZLINK_SOCKET_PAIR), NULL);
    link.receiver = test_socket(ZLINK_SOCKET_PAIR);
    with_keep_alive(link);
    connect_to(link.sender, link.endpoint = bind_any(link.receiver, TCP));
    expect_delivery(link, PARTS("before"));
    vanish(link, TCP_ACCEPTED);
    link_send(link, PARTS("after"));
    CHECK_OK(zlink_close(link.sender));
    const int64_t began = now_ms();
    CHECK_OK(zlink_ctx_term(context));
    CHECK_LT(now_ms() - began, MAX_WAIT_MS);
}

TEST(d07_a_shut_window_is_kept_while_its_host_lives_and_a_quiet_connection_is_still_watched) {
    const link_t living[] = {full_link(false), full_link(true)};
    const link_t dying[] = {full_link(false), full_link(true)};
    link_t quiet = with_keep_alive(new_link(pairing_named("pair-pair")));
    join_link(&quiet, TCP);
    vanish(dying[0], TCP_ACCEPTED);
    vanish(dying[1], TCP_DIALLED);
    sleep_ms(KEEP_ALIVE_MS + 500);
    vanish(quiet, TCP_ACCEPTED);
    link_send(quiet, PARTS("x"));
    FOR_EACH(link_t, link, dying[0], dying[1], quiet)
        expect_given_up(link);
    FOR_EACH(link_t, link, living[0], living[1]) {
        expect_numbers(link.receiver, 0, 2);
        expect_no_event_now(link.sender, ZLINK_EVENT_DISCONNECTED);
    }
}
