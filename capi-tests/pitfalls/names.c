/* Name resolution. This program defines getaddrinfo, so the library's lookups reach the stub
 * below and never a name server. */
#include "scenarios.h"

#include <dlfcn.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

static atomic_int lookups, stalled_lookups;
static atomic_bool stalling;
/* What "moving.test" resolves to; NULL if it does not. */
static _Atomic(const char *) moving_address;

static int look_up_literal(const char *address, const char *service, const struct addrinfo *hints,
                           struct addrinfo **out) {
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    const struct addrinfo literal = {.ai_flags = AI_NUMERICHOST,
                                     .ai_family = hints ? hints->ai_family : AF_UNSPEC,
                                     .ai_socktype = SOCK_STREAM};
    return address ? real(address, service, &literal, out) : EAI_NONAME;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **out) {
    lookups++;
    if (strcmp(name, "slow.test") == 0) {
        for (stalled_lookups++; stalling;)
            sleep_ms(5);
        stalled_lookups--;
        return EAI_AGAIN;
    }
    if (strcmp(name, "moving.test") == 0)
        return look_up_literal(moving_address, service, hints, out);
    if (strcmp(name, "localhost") != 0)
        return look_up_literal(name, service, hints, out);
    struct addrinfo **tail = look_up_literal("::1", service, hints, out) ? out : &(*out)->ai_next;
    return look_up_literal("127.0.0.1", service, hints, tail);
}

static void end_stall(void *unused MAYBE_UNUSED) {
    stalling = false;
    WAIT_UNTIL(other_threads().count == 0);
}

TEST(p10_a_slow_lookup_holds_up_no_traffic_lookup_close_or_termination) {
    stalling = true;
    defer(STAGE_RELEASE, end_stall, NULL);
    void *context = extra_context(), *stuck = plain_socket(context, ZLINK_SOCKET_DEALER);
    link_t link = sending_from(plain_socket(context, ZLINK_SOCKET_PAIR), NULL);
    link.receiver = test_socket(ZLINK_SOCKET_PAIR);
    const int port = port_of(bind_any(link.receiver, TCP));
    CHECK_PROMPT(connect_to(stuck, text_of("tcp://slow.test:%d", port)));
    WAIT_UNTIL(stalled_lookups == 1);

    connect_to(link.sender, text_of("tcp://localhost:%d", port));
    CHECK_PROMPT(expect_delivery(link, PARTS("undisturbed")));
    CHECK_PROMPT(CHECK_OK(zlink_close(stuck)); CHECK_OK(zlink_close(link.sender));
                 CHECK_OK(zlink_ctx_term(context)));
    CHECK_EQ(stalled_lookups, 1);
}

TEST(p10_each_redial_resolves_the_name_afresh) {
    const link_t link = new_link(pairing_named("dealer-router"));
    const char *first = bind_any(link.receiver, TCP);
    moving_address = NULL;
    connect_to(link.sender, text_of("tcp://moving.test:%d", port_of(first)));
    const zlink_connection_failure_t failure =
        await_attempt(link.sender, ZLINK_CONNECTION_ATTEMPT_FAILED).last_failure;
    CHECK_EQ(failure.kind, ZLINK_CONNECTION_FAILURE_NAME_RESOLUTION);
    CHECK_EQ(failure.stage, ZLINK_CONNECTION_STAGE_RESOLVE);
    moving_address = "127.0.0.1";
    expect_delivery(link, PARTS("found"));

    void *moved = test_socket(ZLINK_SOCKET_ROUTER);
    bind_to(moved, text_of("tcp://127.0.0.2:%d", port_of(first)));
    moving_address = "127.0.0.2";
    CHECK_OK(zlink_unbind(link.receiver, first));
    await_ready(moved);
}

TEST(p10_a_literal_address_needs_no_lookup) {
    lookups = 0;
    expect_delivery(open_link(pairing_named("pair-pair"), TCP), PARTS("x"));
    CHECK_EQ(lookups, 0);
}

TEST(p11_every_address_of_a_name_gets_a_try) {
    for (int ipv6 = 0; ipv6 < 2; ipv6++) {
        const link_t link = new_link(pairing_named("router-router"));
        set_int(link.sender, ZLINK_OPT_IPV6, ipv6);
        set_int(link.sender, ZLINK_OPT_RECONNECT_IVL, -1);
        connect_to(link.sender,
                   text_of("tcp://localhost:%d", port_of(bind_any(link.receiver, TCP))));
        await_ready(link.sender);
        expect_delivery(link, PARTS("by the second address"));
    }
}

TEST(p11_bind_takes_localhost_as_connect_does) {
    for (int ipv6 = 0; ipv6 < 2; ipv6++) {
        const link_t link = new_link(pairing_named("dealer-router"));
        set_int(link.sender, ZLINK_OPT_IPV6, ipv6);
        set_int(link.receiver, ZLINK_OPT_IPV6, ipv6);
        const char *endpoint = text_of("tcp://localhost:%d", fresh_port());
        bind_to(link.receiver, endpoint);
        connect_to(link.sender, endpoint);
        expect_delivery(link, PARTS("x"));
    }
}
