#include "scenarios.h"

#define CHECK_REFUSED(call) CHECK_FAILS(call, ZLINK_CONFIG_INVALID_ARGUMENT, EINVAL)

static int context_int(void *context, zlink_ctx_option_t option) {
    zlink_config_result_t result = ZLINK_CONFIG_INTERNAL_ERROR;
    const int value = zlink_ctx_get(context, option, &result);
    CHECK_OK(result);
    return value;
}

TEST(int_options_have_their_defaults_and_ranges) {
    static const struct {
        zlink_ctx_option_t option;
        int initial, good, bad;
    } rows[] = {
        {ZLINK_IO_THREADS, 4, 0, -1},
        {ZLINK_MAX_SOCKETS, 4095, 1, 0},
        {ZLINK_MAX_SOCKETS, 4095, 65535, 65536},
        {ZLINK_THREAD_SCHED_POLICY, -1, 0, -1},
        {ZLINK_THREAD_PRIORITY, -1, 0, -1},
        {ZLINK_CTX_OPT_BLOCKY, 1, 0, -1},
        {ZLINK_CTX_OPT_AUTO_HWM_ENABLE, 1, 0, 2},
        {ZLINK_CTX_OPT_AUTO_HWM_RECALC_DEBOUNCE_MS, 3000, 0, -1},
        {ZLINK_CTX_OPT_AUTO_HWM_PROFILE, 2, 3, 4},
        {ZLINK_CTX_OPT_AUTO_HWM_PROFILE, 2, 0, -1},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        note("option %d", (int)rows[i].option);
        void *context = extra_context();
        CHECK_EQ(context_int(context, rows[i].option), rows[i].initial);
        CHECK_OK(zlink_ctx_set(context, rows[i].option, rows[i].good));
        CHECK_REFUSED(zlink_ctx_set(context, rows[i].option, rows[i].bad));
        CHECK_EQ(context_int(context, rows[i].option), rows[i].good);
        CHECK_REFUSED(zlink_ctx_set_data(context, rows[i].option, &rows[i].good, sizeof(int)));
        CHECK_REFUSED(zlink_ctx_get_data(context, rows[i].option, &(int){0}, &(size_t){4}));
    }
}

TEST(some_options_go_one_way) {
    void *context = test_context();
    CHECK_EQ(context_int(context, ZLINK_SOCKET_LIMIT), 65535);
    CHECK_EQ(context_int(context, ZLINK_MSG_T_SIZE), sizeof(zlink_msg_t));
    CHECK_REFUSED(zlink_ctx_set(context, ZLINK_SOCKET_LIMIT, 10));
    CHECK_REFUSED(zlink_ctx_set(context, ZLINK_MSG_T_SIZE, 64));
    CHECK_OK(zlink_ctx_set(context, ZLINK_THREAD_AFFINITY_CPU_ADD, 0));
    CHECK_FAILS(zlink_ctx_get(context, ZLINK_THREAD_AFFINITY_CPU_ADD, NULL), -1, EINVAL);
    CHECK_OK(zlink_ctx_set(context, ZLINK_THREAD_AFFINITY_CPU_REMOVE, 0));
    CHECK_REFUSED(zlink_ctx_set(context, ZLINK_THREAD_AFFINITY_CPU_REMOVE, 0));
}

TEST(d11_unknown_and_retired_options_are_refused) {
    const int numbers[] = {0, 5, 11, 18, 20, 23, -1, INT32_MAX};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        note("option %d", numbers[i]);
        zlink_config_result_t result;
        uint64_t value = 0;
        CHECK_REFUSED(zlink_ctx_set(test_context(), numbers[i], 1));
        CHECK_FAILS(zlink_ctx_get(test_context(), numbers[i], &result), -1, EINVAL);
        CHECK_EQ(result, ZLINK_CONFIG_INVALID_ARGUMENT);
        CHECK_REFUSED(zlink_ctx_set_data(test_context(), numbers[i], &value, 8));
        CHECK_REFUSED(zlink_ctx_get_data(test_context(), numbers[i], &value, &(size_t){8}));
    }
}

TEST(byte_counts_take_exactly_eight_bytes) {
    const zlink_ctx_option_t options[] = {ZLINK_CTX_OPT_AUTO_HWM_MEMORY_LIMIT_BYTES,
                                          ZLINK_CTX_OPT_AUTO_HWM_CORE_BUDGET_BYTES};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        void *context = extra_context();
        uint64_t value[2] = {1};
        size_t size = 8;
        CHECK_OK(zlink_ctx_get_data(context, options[i], value, &size));
        CHECK_EQ(value[0], 0);
        CHECK_OK(zlink_ctx_set_data(context, options[i], &(uint64_t){64 * MIB}, 8));
        CHECK_REFUSED(zlink_ctx_set_data(context, options[i], value, 4));
        CHECK_REFUSED(zlink_ctx_set_data(context, options[i], NULL, 8));
        CHECK_REFUSED(zlink_ctx_set(context, options[i], 1));
        CHECK_FAILS(zlink_ctx_get(context, options[i], NULL), -1, EINVAL);
        size = 16;
        CHECK_REFUSED(zlink_ctx_get_data(context, options[i], value, &size));
        CHECK_EQ(size, 8);
        CHECK_REFUSED(zlink_ctx_get_data(context, options[i], NULL, &size));
        CHECK_OK(zlink_ctx_get_data(context, options[i], value, &size));
        CHECK_EQ(value[0], 64 * MIB);
    }
}

TEST(the_thread_name_prefix_reads_back_as_stored) {
    char name[32];
    size_t size = sizeof name;
    CHECK_OK(zlink_ctx_get_data(test_context(), ZLINK_THREAD_NAME_PREFIX, name, &size));
    CHECK_EQ(size, 0);
    CHECK_OK(zlink_ctx_set_data(test_context(), ZLINK_THREAD_NAME_PREFIX, "app", 4));
    CHECK_REFUSED(
        zlink_ctx_set_data(test_context(), ZLINK_THREAD_NAME_PREFIX, "0123456789abcdef", 17));
    size = 2;
    CHECK_REFUSED(zlink_ctx_get_data(test_context(), ZLINK_THREAD_NAME_PREFIX, name, &size));
    CHECK_EQ(size, 4);
    CHECK_OK(zlink_ctx_get_data(test_context(), ZLINK_THREAD_NAME_PREFIX, name, &size));
    CHECK_STR(name, "app");
}

TEST(max_sockets_freezes_at_the_first_socket_and_close_makes_room) {
    void *context = test_context();
    CHECK_OK(zlink_ctx_set(context, ZLINK_MAX_SOCKETS, 2));
    void *first = plain_socket(context, ZLINK_SOCKET_PAIR);
    plain_socket(context, ZLINK_SOCKET_PAIR);
    CHECK_OK(zlink_ctx_set(context, ZLINK_MAX_SOCKETS, 10));
    CHECK_EQ(context_int(context, ZLINK_MAX_SOCKETS), 10);
    CHECK_FAILS(zlink_socket(context, ZLINK_SOCKET_PAIR), NULL, EMFILE);
    CHECK_CONTAINS(zlink_last_error(), "MAX_SOCKETS");
    CHECK_OK(zlink_close(first));
    plain_socket(context, ZLINK_SOCKET_PAIR);
}

TEST(blocky_sets_the_linger_of_later_sockets) {
    void *earlier = plain_socket(test_context(), ZLINK_SOCKET_DEALER);
    CHECK_OK(zlink_ctx_set(test_context(), ZLINK_CTX_OPT_BLOCKY, 0));
    CHECK_EQ(get_int(earlier, ZLINK_OPT_LINGER), -1);
    CHECK_EQ(get_int(plain_socket(test_context(), ZLINK_SOCKET_DEALER), ZLINK_OPT_LINGER), 0);
}

TEST(after_shutdown_every_call_gives_eterm_and_closing_still_works) {
    const link_t link = open_link(pairing_named("dealer-router"), INPROC);
    void *publisher = test_socket(ZLINK_SOCKET_PUB), *subscriber = test_socket(ZLINK_SOCKET_SUB);
    send_request(link.sender, NULL, PARTS("request"));
    const incoming_t request = receive(link.receiver);
    link_send(link, PARTS("backlog"));
    await_readiness(link.receiver, ZLINK_POLLIN);
    CHECK_OK(zlink_ctx_shutdown(test_context()));
    CHECK_OK(zlink_ctx_shutdown(test_context()));

    zlink_completion_id_t id = 7;
    tracked_t *tracked = tracked_parts(2);
    CHECK_FAILS(zlink_send(link.sender, tracked->parts, 2, SEND_NOW, NULL, &id),
                ZLINK_SUBMIT_TERMINATED, ETERM);
    CHECK_EQ(id, 0);
    expect_taken(tracked);
    CHECK_FAILS(try_request(link.sender, NULL, PARTS("x"), SEND_WAIT, 0, NULL),
                ZLINK_SUBMIT_TERMINATED, ETERM);
    CHECK_FAILS(try_reply(link.receiver, request, PARTS("x")), ZLINK_SUBMIT_TERMINATED, ETERM);
    CHECK_FAILS(try_publish(publisher, "t", PARTS("x"), SEND_WAIT), ZLINK_SUBMIT_TERMINATED, ETERM);

    uint64_t number;
    size_t size = 0;
    CHECK_FAILS(try_receive_number(link.receiver, ZLINK_SOCKET_ROUTER, RECV_NOW, &number),
                ZLINK_RECV_TERMINATED, ETERM);
    CHECK_FAILS(try_receive_number(subscriber, ZLINK_SOCKET_SUB, RECV_NOW, &number),
                ZLINK_RECV_TERMINATED, ETERM);
    CHECK_FAILS(zlink_bind(link.sender, "inproc://late"), ZLINK_BIND_INTERNAL_ERROR, ETERM);
    CHECK_FAILS(zlink_connect(link.sender, "inproc://late"), ZLINK_CONNECT_INTERNAL_ERROR, ETERM);
    CHECK_FAILS(zlink_disconnect(link.sender, link.endpoint), ZLINK_CONNECT_INTERNAL_ERROR, ETERM);
    CHECK_FAILS(zlink_unbind(link.receiver, link.endpoint), ZLINK_CONNECT_INTERNAL_ERROR, ETERM);
    CHECK_FAILS(zlink_set_option(link.sender, ZLINK_OPT_TOS, &(int){0}, sizeof(int)),
                ZLINK_CONFIG_INTERNAL_ERROR, ETERM);
    CHECK_FAILS(zlink_get_option(link.sender, ZLINK_OPT_TOS, &(int){0}, &(size_t){sizeof(int)}),
                ZLINK_CONFIG_INTERNAL_ERROR, ETERM);
    CHECK_FAILS(zlink_socket_set_receive_flow_state(link.sender, ZLINK_RECEIVE_FLOW_PAUSED),
                ZLINK_CONFIG_INTERNAL_ERROR, ETERM);
    CHECK_FAILS(
        zlink_socket_connection_attempts_snapshot(link.sender, NULL, 0, &size, NULL, 0, &size),
        ZLINK_CONFIG_INTERNAL_ERROR, ETERM);
    CHECK_FAILS(zlink_socket_monitor_open(link.sender, &(zlink_socket_monitor_open_options_t){0}),
                NULL, ETERM);
    CHECK_FAILS(zlink_socket(test_context(), ZLINK_SOCKET_PAIR), NULL, ETERM);
    CHECK_OK(zlink_monitor_close(&(void *){watch(link.sender)}));
    CHECK_OK(zlink_close(link.sender));
}

TEST(shutdown_loses_unread_completions) {
    const link_t link = open_link(pairing_named("dealer-router"), INPROC);
    completion_t completion;
    pause_link(link, true);
    refused_send(link, PARTS("x"));
    pause_link(link, false);
    await_readiness(link.sender, ZLINK_POLLOUT);
    CHECK_OK(zlink_ctx_shutdown(test_context()));
    CHECK_FAILS(try_completion(link.sender, RECV_NOW, &completion), ZLINK_RECV_TERMINATED, ETERM);
}

TEST(term_wakes_blocked_calls_and_waits_for_sockets_and_monitors) {
    void *socket = test_socket(ZLINK_SOCKET_DEALER);
    call_t *receiving = blocked_receive(socket);
    call_t *term = blocked_term(test_context());
    CHECK_FAILS(finish_call(receiving), ZLINK_RECV_TERMINATED, ETERM);
    CHECK_OK(zlink_close(socket));
    expect_blocked(term);
    CHECK_OK(zlink_monitor_close(&(void *){watch(socket)}));
    CHECK_OK(finish_call(term));
    CHECK_FAILS(zlink_ctx_term(test_context()), ZLINK_CLOSE_INVALID_HANDLE, EFAULT);
}

TEST(contexts_are_independent) {
    const link_t link = open_link(pairing_named("pair-pair"), INPROC);
    void *other = extra_context();
    void *namesake = plain_socket(other, ZLINK_SOCKET_PAIR);
    CHECK_OK(zlink_bind(namesake, link.endpoint));
    CHECK_OK(zlink_close(namesake));
    CHECK_OK(zlink_ctx_term(other));
    expect_delivery(link, PARTS("still here"));
}
