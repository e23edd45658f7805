#include "scenarios.h"

/* The call fails, and its sentence holds this text. */
#define CHECK_NAMES(call, text)                                                                    \
    do {                                                                                           \
        CHECK_NE(call, 0);                                                                         \
        CHECK_CONTAINS(zlink_last_error(), text);                                                  \
    } while (0)

TEST_EACH_TRANSPORT(a01_endpoint_failures_name_the_endpoint) {
    void *first = test_socket(ZLINK_SOCKET_ROUTER), *second = test_socket(ZLINK_SOCKET_ROUTER);
    const char *endpoint = bind_any(first, transport);
    if (transport->configure)
        transport->configure(second, ROLE_BINDER);
    CHECK_NAMES(zlink_bind(second, endpoint), endpoint);
    CHECK_NAMES(zlink_unbind(second, endpoint), endpoint);
    CHECK_NAMES(zlink_disconnect(second, endpoint), endpoint);
}

TEST(a01_a_malformed_endpoint_is_quoted) {
    void *socket = test_socket(ZLINK_SOCKET_DEALER);
    CHECK_NAMES(zlink_connect(socket, "tcp://127.0.0.1:99999"), "99999");
    CHECK_NAMES(zlink_connect(socket, "carrier-pigeon://loft"), "carrier-pigeon");
    CHECK_NAMES(zlink_bind(socket, "127.0.0.1:5555"), "127.0.0.1:5555");
    const char *path = temp_path("missing/folder");
    CHECK_NAMES(zlink_bind(socket, text_of("ipc://%s", path)), path);
}

TEST(a01_option_failures_name_the_option_and_its_range) {
    void *socket = test_socket(ZLINK_SOCKET_DEALER);
    CHECK_NAMES(zlink_set_option(socket, ZLINK_OPT_LINGER, &(int){-2}, sizeof(int)), "LINGER");
    CHECK_NAMES(zlink_set_option(socket, ZLINK_OPT_SNDHWM, &(int){1}, sizeof(int)), "SNDHWM");
    CHECK_NAMES(
        zlink_set_dealer_option(socket, ZLINK_DEALER_OPT_WEIGHT, &(int){10001}, sizeof(int)),
        "10000");
    CHECK_NAMES(zlink_set_routing_id(socket, "", 0), "255");
    CHECK_NAMES(zlink_ctx_set(test_context(), ZLINK_MAX_SOCKETS, 0), "MAX_SOCKETS");
    CHECK_NAMES(zlink_bind(test_socket(ZLINK_SOCKET_STREAM), "tcp://127.0.0.1:*"), "RECV_MODE");
}

TEST(a01_submit_failures_name_the_peer_the_limit_or_the_socket_type) {
    link_t link = new_link(pairing_named("router-dealer"));
    set_int64(link.receiver, ZLINK_OPT_MAXMSGSIZE, 1234);
    join_link(&link, TCP);
    CHECK_NAMES(try_link_send(link, RECORD(random_bytes(2000, 1)), SEND_WAIT), "1234");
    CHECK_NAMES(try_send(link.sender, rid("stranger"), PARTS("x"), SEND_WAIT, NULL), "stranger");
    CHECK_NAMES(try_publish(link.sender, "topic", PARTS("x"), SEND_WAIT), "ROUTER");
    CHECK_NAMES(try_request(link.sender, link.target, PARTS("x"), SEND_WAIT, 0, NULL), "DEALER");
}

TEST(a01_timeouts_name_their_option) {
    void *socket = test_socket(ZLINK_SOCKET_DEALER);
    incoming_t incoming;
    set_int(socket, ZLINK_OPT_RCVTIMEO, 1);
    set_int(socket, ZLINK_OPT_SNDTIMEO, 1);
    CHECK_NAMES(try_receive(socket, RECV_WAIT, &incoming), "RCVTIMEO");
    CHECK_NAMES(try_send(socket, NULL, PARTS("x"), SEND_WAIT, NULL), "SNDTIMEO");
}

static void fail_elsewhere(void *socket) {
    CHECK_STR(zlink_last_error(), "");
    CHECK_NAMES(zlink_unbind(socket, "inproc://theirs"), "theirs");
    CHECK_EQ(zlink_errno(), ENOENT);
}

TEST(a01_each_thread_has_its_own_last_error_and_success_keeps_it) {
    void *socket = test_socket(ZLINK_SOCKET_DEALER);
    CHECK_NAMES(zlink_unbind(socket, "inproc://mine"), "mine");
    join_thread(start_thread(fail_elsewhere, socket));
    set_int(socket, ZLINK_OPT_LINGER, 0);
    CHECK_CONTAINS(zlink_last_error(), "mine");
}
