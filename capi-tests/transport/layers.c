/* What holds on every network transport, whatever its layers. */
#include "scenarios.h"

#include <pthread.h>

TEST_EACH_NETWORK(z70_kind_and_sequence_keep_their_offsets_under_every_layer) {
    void *router = test_socket(ZLINK_SOCKET_ROUTER);
    carrier_t *peer = carrier_join(router, transport);
    carrier_write(peer, hex("5a 01 00 01 00000001 0102030405060708 'q'"));
    send_reply(router, expect_record(router, PARTS("q")), PARTS("a"));
    CHECK_BYTES(carrier_read(peer, 17), hex("5a 01 00 02 00000001 0102030405060708 'a'"));
}

TEST_LINKS_WITH(z73_a_listener_accepts_one_connection_a_lane, PAIRING_REQUESTS, TRANSPORT_NETWORK) {
    const link_t link = open_link(pairing, transport);
    const zlink_completion_id_t id = send_request(link.sender, link.target, PARTS("q"));
    send_reply(link.receiver, expect_record(link.receiver, PARTS("q")), PARTS("a"));
    expect_reply(link.sender, id, PARTS("a"));
    CHECK_EQ(take_events(link.receiver, ZLINK_EVENT_ACCEPTED),
             pairing->sender == ZLINK_SOCKET_ROUTER ? 2 : 1);
}

TEST_EACH_NETWORK(a_large_record_crosses_to_and_from_a_foreign_peer) {
    void *dealer = test_socket(ZLINK_SOCKET_DEALER);
    carrier_t *peer = carrier_join(dealer, transport);
    const record_t record = RECORD(random_bytes(3 * MIB + 1, 1));
    const bytes_t wire = zmp_data(record);
    carrier_write(peer, wire);
    expect_record(dealer, record);
    send_record(dealer, record);
    CHECK_BYTES(carrier_read(peer, wire.size), wire);
}

/* Unlike the helpers, this keeps no copy on the heap. */
static void pass_zeros(void *dealer, void *router, size_t size) {
    zlink_msg_t part;
    CHECK_OK(zlink_msg_init_size(&part, size));
    memset(zlink_msg_data(&part), 0, size);
    CHECK_OK(zlink_send(dealer, &part, 1, SEND_WAIT, NULL, NULL));
    const zlink_routing_id_t *source;
    zlink_reply_token_t token;
    CHECK_OK(zlink_router_recv(router, &source, &token, &part, 1, &(size_t){0}, RECV_WAIT));
    CHECK_EQ(zlink_msg_size(&part), size);
    CHECK_OK(zlink_msg_close(&part));
}

TEST_EACH_NETWORK(a_connection_keeps_no_buffer_from_a_large_record) {
    enum { CLIENTS = 200, SHARED_BUFFERS = 3 * MIB / 2 };
    if (instrumented())
        skip("the heap cannot be measured under valgrind");
    allow_many_descriptors();
    void *router = test_socket(ZLINK_SOCKET_ROUTER), *dealers[CLIENTS];
    const char *endpoint = bind_any(router, transport);
    for (size_t i = 0; i < CLIENTS; i++) {
        connect_to(dealers[i] = test_socket(ZLINK_SOCKET_DEALER), endpoint);
        pass_zeros(dealers[i], router, 1);
    }
    const int64_t before = heap_bytes();
    for (size_t i = 0; i < CLIENTS; i++)
        pass_zeros(dealers[i], router, 40 * KIB);
    CHECK_LT(heap_bytes() - before, SHARED_BUFFERS);
}

typedef struct {
    link_t link;
    const char *second_endpoint;
    pthread_key_t key;
    int rounds;
} farewell_t;

/* The second round comes after the library's own destructors, as exit handlers do. */
static void say_farewell(void *argument) {
    farewell_t *farewell = argument;
    if (farewell->rounds++ == 0) {
        CHECK_OK(pthread_setspecific(farewell->key, farewell));
        return;
    }
    link_send(farewell->link, PARTS("last"));
    connect_to(farewell->link.sender, farewell->second_endpoint);
    CHECK_OK(zlink_close(farewell->link.sender));
}

static void send_and_exit(void *argument) {
    farewell_t *farewell = argument;
    expect_delivery(farewell->link, PARTS("first"));
    CHECK_OK(pthread_setspecific(farewell->key, farewell));
}

TEST_EACH_NETWORK(d11_a_thread_may_send_connect_and_close_as_it_exits) {
    farewell_t farewell = {.link = open_link(pairing_named("dealer-router"), transport),
                           .second_endpoint = vacant_endpoint(transport)};
    CHECK_OK(pthread_key_create(&farewell.key, say_farewell));
    join_thread(start_thread(send_and_exit, &farewell));
    expect_record(farewell.link.receiver, PARTS("last"));
    CHECK_OK(pthread_key_delete(farewell.key));
}
