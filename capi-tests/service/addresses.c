/* ZLINK_OPT_ALL_ADDRESSES: a name that stands for several servers. */
#include "certificates.h"
#include "lookups.h"
#include "service.h"

enum { A = 1, B = 2, C = 4, V6 = 8, A_AGAIN = 16 };
static const char *const literals[] = {"127.0.0.1", "127.0.0.2", "127.0.0.3", "::1", "127.0.0.1"};
/* The addresses of "pool.test". With none, its lookup fails. */
static atomic_uint pool;
static atomic_int lookups;

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **out) {
    if (strcmp(name, "pool.test") != 0) return look_up_literal(name, service, hints, out);
    const unsigned addresses = pool;
    struct addrinfo **end = out;
    /* From the last, so that IPv6 comes before IPv4, as it does for localhost. */
    for (size_t i = COUNT_OF(literals); i-- > 0;)
        if (addresses >> i & 1 && look_up_literal(literals[i], service, hints, end) == 0)
            end = &(*end)->ai_next;
    lookups++;
    return end == out ? EAI_AGAIN : 0;
}

/* The library has acted on an answer that it asked for after this call. It follows one name. */
static void await_lookup(void) {
    const int before = lookups;
    WAIT_UNTIL(lookups >= before + 3);
}

static void *listener(zlink_socket_type_t type, const char *host, const char *endpoint) {
    void *socket = test_socket(type);
    set_int(socket, ZLINK_OPT_IPV6, host[0] == '[' || host[0] == '*');
    bind_to(socket, at_host(host, endpoint));
    return socket;
}

static void *server_at(const char *host, const char *endpoint) {
    return listener(ZLINK_SOCKET_ROUTER, host, endpoint);
}

static void *unconnected_follower(zlink_socket_type_t type, int interval_ms) {
    void *socket = test_socket(type);
    set_int(socket, ZLINK_OPT_ALL_ADDRESSES, 1);
    set_int(socket, ZLINK_OPT_RESOLVE_IVL, interval_ms);
    set_int(socket, ZLINK_OPT_IPV6, 1);
    return socket;
}

static void *follower(zlink_socket_type_t type, const char *endpoint, int interval_ms) {
    void *socket = unconnected_follower(type, interval_ms);
    connect_to(socket, at_host("pool.test", endpoint));
    return socket;
}

static void await_peers(void *socket, uint64_t count) {
    WAIT_UNTIL(totals_of(socket).peers == count);
}

static void expect_served_by(void *server, void *client, const transport_t *transport) {
    const zlink_completion_id_t id = send_request(client, NULL, request_of(transport, "x"));
    send_reply(server, receive(server), reply_of(transport, "y"));
    CHECK_EQ(await_completion(client).fields.completion_id, id);
}

TEST_EACH_IP_SCHEME(each_address_gets_one_connection_and_its_share_until_the_disconnect) {
    const char *endpoint = unused_endpoint(transport), *name = at_host("pool.test", endpoint);
    void *servers[] = {server_at("127.0.0.1", endpoint), server_at("127.0.0.2", endpoint)};
    pool = A | B | A_AGAIN;
    void *client = follower(ZLINK_SOCKET_DEALER, endpoint, 10);
    await_peers(client, 2);
    connect_to(client, name);
    await_lookup();
    CHECK_EQ(attempt_count(client), 2);
    for (int i = 0; i < 2; i++) send_request(client, NULL, request_of(transport, "x"));
    for (int i = 0; i < 2; i++) receive(servers[i]);

    CHECK_OK(zlink_disconnect(client, name));
    CHECK_EQ(attempt_count(client), 0);
    for (int i = 0; i < 2; i++) await_event(servers[i], EVENT_PEER_LOST);
    CHECK_FAILS(zlink_disconnect(client, name), ZLINK_CONNECT_NOT_FOUND, ENOENT);
}

TEST(without_the_option_a_name_has_one_connection_and_one_lookup) {
    /* An earlier test's lookup may have outlived its context. */
    WAIT_UNTIL(other_threads().count == 0);
    const char *endpoint = unused_endpoint(TCP);
    server_at("127.0.0.1", endpoint), server_at("127.0.0.2", endpoint);
    void *client = test_socket(ZLINK_SOCKET_DEALER);
    set_int(client, ZLINK_OPT_RESOLVE_IVL, 1);
    pool = A | B;
    lookups = 0;
    connect_to(client, at_host("pool.test", endpoint));
    await_ready(client);
    expect_no_event(client, ZLINK_EVENT_CONNECTION_READY);
    CHECK_EQ(lookups, 1);
}

/* All schemes go together, since each waits two seconds for its close. */
TEST(a_removed_address_gets_no_new_call_and_is_closed_once_its_calls_are_answered) {
    struct {
        const transport_t *transport;
        void *client, *old, *new;
        incoming_t held;
    } rows[32], *end = rows;
    pool = A;
    for (const transport_t *it = transports; it < transports + scheme_count; it++) {
        if (!(it->traits & TRANSPORT_IP)) continue;
        const char *endpoint = unused_endpoint(end->transport = it);
        end->old = server_at("127.0.0.1", endpoint);
        end->new = server_at("127.0.0.2", endpoint);
        end->client = follower(ZLINK_SOCKET_DEALER, endpoint, 50);
        send_request(end->client, NULL, request_of(it, "held"));
        end->held = receive(end->old);
        end++;
    }
    pool = B;
    for (__typeof__(end) row = rows; row < end; row++) {
        note("%s", row->transport->name);
        /* A client that is idle looks its name up when it next writes. */
        while (totals_of(row->client).peers < 2) {
            CHECK_OK(try_request(row->client, NULL, request_of(row->transport, "x"), SEND_WAIT, 20, NULL));
            await_completion(row->client);
        }
        for (incoming_t stale; try_receive(row->new, RECV_NOW, &stale) == ZLINK_RECV_OK;) {}
    }
    /* Longer than a peer with no call in flight is kept. */
    sleep_ms(2200);
    for (__typeof__(end) row = rows; row < end; row++) {
        note("%s", row->transport->name);
        for (incoming_t stale; try_receive(row->new, RECV_NOW, &stale) == ZLINK_RECV_OK;) {}
        for (int i = 0; i < 3; i++) expect_served_by(row->new, row->client, row->transport);
        send_reply(row->old, row->held, reply_of(row->transport, "late"));
        CHECK_EQ(await_completion(row->client).fields.request_result, ZLINK_REQUEST_OK);
    }
    for (__typeof__(end) row = rows; row < end; row++) {
        note("%s", row->transport->name);
        await_event(row->old, EVENT_PEER_LOST);
        CHECK_EQ(only_attempt(row->client).state, ZLINK_CONNECTION_CONNECTED);
        CHECK_EQ(totals_of(row->client).failures, 0);
    }
}

TEST(no_call_fails_while_every_server_is_replaced_under_load) {
    const char *endpoint = unused_endpoint(TCP);
    load_t *load = new_load(TCP);
    pool_t *servers[3];
    for (int i = 0; i < 3; i++) servers[i] = start_pool(server_at(literals[i], endpoint), load);
    pool = A;
    start_load(load, follower(ZLINK_SOCKET_DEALER, endpoint, 10), JOBS_MAX);
    for (int i = 0; i < 3; i++) {
        pool = A << i;
        WAIT_UNTIL(servers[i]->served > 20);
    }
    const unsigned served = servers[0]->served + servers[1]->served;
    await_more_answers(load);
    stop_load(load);
    CHECK_LE(servers[0]->served + servers[1]->served, served + CALLERS);
}

TEST(a_request_waits_for_the_new_address_when_the_old_one_is_all_that_is_connected) {
    const char *endpoint = unused_endpoint(TCP);
    void *old = server_at("127.0.0.1", endpoint);
    pool = A;
    void *client = follower(ZLINK_SOCKET_DEALER, endpoint, 10);
    await_ready(client);
    pool = B;
    await_lookup();
    set_int(client, ZLINK_OPT_SNDTIMEO, 30);
    CHECK_LASTS(30, CHECK_NE(try_request(client, NULL, PARTS("x"), SEND_WAIT, 0, NULL), 0));
    set_int(client, ZLINK_OPT_SNDTIMEO, MAX_WAIT_MS);
    expect_served_by(server_at("127.0.0.2", endpoint), client, TCP);
    expect_no_record_now(old);
}

TEST(a_worker_answers_what_a_removed_broker_has_sent_and_is_sent_no_more) {
    const char *endpoint = unused_endpoint(TCP);
    void *old = listener(ZLINK_SOCKET_DEALER, "127.0.0.1", endpoint);
    void *new = listener(ZLINK_SOCKET_DEALER, "127.0.0.2", endpoint);
    pool = A;
    void *worker = follower(ZLINK_SOCKET_ROUTER, endpoint, 10);
    const zlink_completion_id_t first = send_request(old, NULL, PARTS("taken"));
    const incoming_t taken = receive(worker);
    const zlink_completion_id_t second = send_request(old, NULL, PARTS("unread"));
    pool = B;
    await_ready(new);
    CHECK_EQ(await_event(old, ZLINK_EVENT_PEER_WEIGHT_CHANGED).value, 0);
    send_reply(worker, taken, PARTS("1"));
    send_reply(worker, receive(worker), PARTS("2"));
    expect_reply(old, first, PARTS("1"));
    expect_reply(old, second, PARTS("2"));
    await_event(old, EVENT_PEER_LOST);
    expect_served_by(worker, new, TCP);
}

TEST(a_subscriber_whose_address_is_removed_still_gets_all_that_was_published) {
    enum { COUNT = 2000 };
    const char *endpoint = unused_endpoint(TCP);
    void *subscriber = listener(ZLINK_SOCKET_SUB, "127.0.0.1", endpoint);
    pool = A;
    void *publisher = follower(ZLINK_SOCKET_PUB, endpoint, 10);
    set_int(publisher, ZLINK_OPT_LINGER, 0);
    subscribe_and_wait(subscriber, publisher, "");
    const link_t link = {pairing_named("pub-sub"), publisher, subscriber, NULL, endpoint};
    for (int i = 0; i < COUNT; i++) CHECK_OK(try_send_number(link, i, 8 * KIB, SEND_NOW));
    pool = B;
    await_event(publisher, EVENT_PEER_LOST);
    expect_numbers(subscriber, 0, COUNT);
}

TEST(a_failed_lookup_changes_nothing) {
    const char *endpoint = unused_endpoint(TCP);
    void *server = server_at("127.0.0.1", endpoint);
    pool = 0;
    void *client = follower(ZLINK_SOCKET_DEALER, endpoint, 10);
    CHECK_EQ(await_attempt(client, ZLINK_CONNECTION_ATTEMPT_FAILED).last_failure.kind,
             ZLINK_CONNECTION_FAILURE_NAME_RESOLUTION);
    pool = A;
    await_ready(client);
    const zlink_connection_attempt_t before = only_attempt(client);
    pool = 0;
    await_lookup();
    CHECK_CONTAINS(totals_of(client).last_failure, "cannot resolve pool.test");
    CHECK_EQ(ready_now(client, ZLINK_POLLCONNECT), 0);
    CHECK_EQ(only_attempt(client).revision, before.revision);
    expect_served_by(server, client, TCP);
}

TEST(an_address_that_fails_costs_only_itself_and_brings_a_lookup) {
    raw_t *frozen = raw_listen(TCP);
    const char *endpoint = frozen->endpoint;
    void *server = server_at("127.0.0.3", endpoint);
    pool = A | B | C;
    void *client = follower(ZLINK_SOCKET_DEALER, endpoint, 0);
    raw_accept(frozen);
    for (int i = 0; i < 3; i++) expect_served_by(server, client, TCP);
    WAIT_UNTIL(strstr(totals_of(client).last_failure, "127.0.0.2"));
    pool = C;
    WAIT_UNTIL(attempt_count(client) == 1);
    expect_served_by(server, client, TCP);
}

TEST(tls_checks_the_name_and_not_the_address) {
    const char *endpoint = unused_endpoint(transport_named("tls"));
    void *servers[2], *client = unconnected_follower(ZLINK_SOCKET_DEALER, 0);
    for (int i = 0; i < 2; i++) {
        servers[i] = test_socket(ZLINK_SOCKET_ROUTER);
        use_identity(servers[i], IDENTITY(.names = i == 0 ? "DNS:pool.test" : "IP:127.0.0.2",
                                          .issuer = usual_authority()));
        CHECK_OK(zlink_bind(servers[i], at_host(literals[i], endpoint)));
    }
    set_text(client, ZLINK_OPT_TLS_CA, usual_authority()->certificate);
    pool = A | B;
    CHECK_OK(zlink_connect(client, at_host("pool.test", endpoint)));
    WAIT_UNTIL(totals_of(client).failures > 0);
    CHECK_CONTAINS(totals_of(client).last_failure, "pool.test");
    for (int i = 0; i < 2; i++) expect_served_by(servers[0], client, TCP);
}

TEST(a_subscriber_that_lags_catches_up_before_it_leaves_a_removed_publisher) {
    enum { RECORDS = 2000 };
    const char *endpoint = unused_endpoint(TCP);
    void *publisher = test_socket(ZLINK_SOCKET_PUB);
    set_int64(publisher, ZLINK_OPT_SNDHWM, 0);
    bind_to(publisher, at_host("127.0.0.1", endpoint));
    pool = A;
    void *subscriber = unconnected_follower(ZLINK_SOCKET_SUB, 10);
    set_int64(subscriber, ZLINK_OPT_RCVHWM, 16 * KIB);
    subscribe_to(subscriber, LINK_TOPIC);
    connect_to(subscriber, at_host("pool.test", endpoint));
    WAIT_UNTIL(topics_count(publisher) == 1);
    const link_t link = {.pairing = pairing_named("pub-sub"), .sender = publisher};
    for (int number = 0; number < RECORDS; number++) send_number(link, number, 4 * KIB);
    pool = B;
    await_lookup();
    expect_numbers(subscriber, 0, RECORDS);
    await_peers(publisher, 0);
}

TEST(a_server_with_both_versions_of_ip_or_either_gets_one_connection) {
    void *probe = test_socket(ZLINK_SOCKET_PUB);
    set_int(probe, ZLINK_OPT_IPV6, 1);
    if (zlink_bind(probe, at_host("[::1]", unused_endpoint(TCP))) != 0) skip("there is no IPv6");
    pool = A | V6;
    FOR_EACH(unsigned, listening, A | V6, A, V6) {
        note("listening on %u", listening);
        const char *endpoint = unused_endpoint(TCP);
        void *subscriber = follower(ZLINK_SOCKET_SUB, endpoint, 10);
        /* The second publisher comes when both versions have failed. */
        for (int start = 0; start < 2; start++) {
            void *publisher = listener(ZLINK_SOCKET_PUB, listening & V6 ? "[::1]" : "127.0.0.1", endpoint);
            if (listening == (A | V6)) bind_to(publisher, at_host("127.0.0.1", endpoint));
            await_peers(subscriber, 1);
            WAIT_UNTIL(attempt_count(subscriber) == 1);
            await_lookup();
            await_peers(publisher, 1);
            CHECK_EQ(take_events(publisher, ZLINK_EVENT_CONNECTION_READY), 1);
            drop_socket(publisher);
            WAIT_UNTIL(attempt_count(subscriber) == 2);
        }
        drop_socket(subscriber);
    }
}

TEST(an_address_that_failed_and_is_now_shaking_hands_is_not_joined_by_the_other_version) {
    raw_t *server = raw_listen(TCP);
    pool = A;
    void *client = follower(ZLINK_SOCKET_DEALER, server->endpoint, 10);
    raw_close(raw_accept(server));
    raw_read(raw_accept(server), 1);
    pool = A | V6;
    await_lookup();
    CHECK_EQ(attempt_count(client), 1);
}

TEST(an_idle_client_stops_looking_up_until_its_next_request) {
    enum { INTERVAL_MS = 5 };
    const char *endpoint = unused_endpoint(TCP);
    void *first = server_at("127.0.0.1", endpoint), *second = server_at("127.0.0.2", endpoint);
    pool = A;
    void *client = follower(ZLINK_SOCKET_DEALER, endpoint, INTERVAL_MS);
    expect_served_by(first, client, TCP);
    int before;
    WAIT_UNTIL((before = lookups, sleep_ms(scaled_ms(40 * INTERVAL_MS)), lookups == before));
    pool = A | B;
    expect_no_event(second, ZLINK_EVENT_CONNECTION_READY);
    expect_served_by(first, client, TCP);
    await_ready(second);
}

TEST(a_draining_socket_dials_no_new_address) {
    const char *endpoint = unused_endpoint(TCP);
    listener(ZLINK_SOCKET_DEALER, "127.0.0.1", endpoint);
    void *late = listener(ZLINK_SOCKET_DEALER, "127.0.0.2", endpoint);
    pool = A;
    void *worker = follower(ZLINK_SOCKET_ROUTER, endpoint, 1);
    await_ready(worker);
    CHECK_OK(zlink_drain(worker, MAX_WAIT_MS));
    pool = A | B;
    expect_no_event(late, ZLINK_EVENT_CONNECTION_READY);
}

TEST(a_connect_that_has_given_up_on_every_address_is_made_afresh) {
    const char *endpoint = unused_endpoint(TCP), *name = at_host("pool.test", endpoint);
    void *client = unconnected_follower(ZLINK_SOCKET_DEALER, 0);
    set_int(client, ZLINK_OPT_RECONNECT_IVL, -1);
    pool = A | B;
    connect_to(client, name);
    WAIT_UNTIL(totals_of(client).failures == 2);
    server_at("127.0.0.1", endpoint), server_at("127.0.0.2", endpoint);
    connect_to(client, name);
    await_peers(client, 2);
    CHECK_EQ(attempt_count(client), 2);
}

TEST(what_can_have_only_one_peer_is_refused) {
    const int on = 1;
    CHECK_NE(zlink_set_option(test_socket(ZLINK_SOCKET_PAIR), ZLINK_OPT_ALL_ADDRESSES, &on, sizeof on), 0);
    CHECK_CONTAINS(zlink_last_error(), "ZLINK_OPT_ALL_ADDRESSES");
    void *router = unconnected_follower(ZLINK_SOCKET_ROUTER, 0);
    CHECK_OK(zlink_set_router_option(router, ZLINK_ROUTER_OPT_CONNECT_ROUTING_ID, "one", 3));
    CHECK_FAILS(zlink_connect(router, at_host("pool.test", unused_endpoint(TCP))),
                ZLINK_CONNECT_INVALID_ARGUMENT, EINVAL);
}
