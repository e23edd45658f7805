/* A thread that waits for room gets it, though another thread keeps the queue full. */
#include "scenarios.h"
#include "topics.h"

enum { LIMIT = 4 * KIB, SIZE = 1000, ROUNDS = 8 };

/* The waiting thread's record. */
static const uint64_t MARK = UINT64_MAX;

static int send_mark(call_t *call) { return try_send_number(call->link, MARK, SIZE, SEND_WAIT); }

static uint64_t next_number(link_t link) {
    uint64_t number;
    CHECK_OK(try_receive_number(link.receiver, link.pairing->receiver, RECV_WAIT, &number));
    return number;
}

/* Returns how many the queue took. */
static int fill_with_zeros(link_t link) {
    int queued = 0;
    while (try_send_number(link, 0, SIZE, SEND_NOW) == ZLINK_SUBMIT_OK) queued++;
    return queued;
}

static void expect_zeros(link_t link, int count) {
    for (; count > 0; count--) CHECK_EQ(next_number(link), 0);
}

/* Inproc makes room at once, and this thread is in the socket again before the other has woken. */
static void expect_waiter_first(link_t link, zlink_send_flags_t flags) {
    for (int round = 0; round < ROUNDS; round++) {
        const int queued = fill_with_zeros(link);
        call_t *waiter = blocked_call((call_t){.body = send_mark, .link = link});
        expect_zeros(link, queued);
        WAIT_UNTIL(try_send_number(link, 1, SIZE, flags) == ZLINK_SUBMIT_OK);
        CHECK_EQ(next_number(link), MARK);
        CHECK_EQ(next_number(link), 1);
        CHECK_OK(finish_call(waiter));
    }
}

TEST(room_goes_to_the_thread_that_has_waited_for_it) {
    FOR_EACH(const char *, pairing, "pair-pair", "dealer-router", "router-dealer") {
        note("%s", pairing);
        expect_waiter_first(open_small_link(pairing_named(pairing), INPROC, LIMIT), SEND_WAIT);
        expect_waiter_first(open_small_link(pairing_named(pairing), INPROC, LIMIT), SEND_NOW);
    }
}

static link_t lossless_publisher(void) {
    const link_t link = open_small_link(pairing_named("pub-sub"), INPROC, LIMIT);
    CHECK_OK(zlink_set_pub_option(link.sender, ZLINK_PUB_OPT_NODROP, &(int){1}, sizeof(int)));
    return link;
}

TEST(room_at_a_subscriber_goes_to_the_publishing_thread_that_has_waited_for_it) {
    expect_waiter_first(lossless_publisher(), SEND_WAIT);
    expect_waiter_first(lossless_publisher(), SEND_NOW);
}

/* Each time that the other subscriber makes room, the waiting thread is woken to try again. */
TEST(a_publish_gives_no_way_to_a_thread_that_waits_for_other_subscribers) {
    const link_t stuck = lossless_publisher();
    void *other = joined_subscriber(stuck.sender, INPROC, "other");
    subscribe_and_wait(other, stuck.sender, "other");
    const record_t record = RECORD(random_bytes(SIZE, 1));
    const int queued = fill_with_zeros(stuck);
    call_t *waiter = blocked_call((call_t){.body = send_mark, .link = stuck});
    for (int round = 0; round < ROUNDS; round++) {
        int taken = 0;
        while (try_publish(stuck.sender, "other", record, SEND_NOW) == ZLINK_SUBMIT_OK) taken++;
        CHECK_GT(taken, 0);
        WAIT_UNTIL(other_threads_sleep());
        for (; taken > 0; taken--) expect_publication(other, "other", record);
    }
    expect_zeros(stuck, queued);
    CHECK_OK(finish_call(waiter));
}

/* A ROUTER whose queue to its client is full, and a thread whose reply waits for room there. */
typedef struct {
    link_t to_client;
    int queued;
    call_t *waiter;
    incoming_t next_request;
} waiting_reply_t;

static waiting_reply_t waiting_reply(void) {
    const link_t link = open_small_link(pairing_named("dealer-router"), INPROC, LIMIT);
    waiting_reply_t it = {.to_client = reversed(link)};
    it.to_client.pairing = pairing_named("router-dealer");
    send_request(link.sender, NULL, PARTS("first"));
    send_request(link.sender, NULL, PARTS("next"));
    incoming_t *first = test_alloc(sizeof *first);
    *first = receive(link.receiver);
    it.next_request = receive(link.receiver);
    it.queued = fill_with_zeros(it.to_client);
    it.waiter = blocked_reply(link.receiver, first, RECORD(random_bytes(SIZE, 1)));
    return it;
}

TEST(room_goes_to_a_reply_that_has_waited_before_it_goes_to_new_data) {
    for (int round = 0; round < ROUNDS; round++) {
        const waiting_reply_t it = waiting_reply();
        expect_zeros(it.to_client, it.queued);
        WAIT_UNTIL(try_send_number(it.to_client, 1, SIZE, round % 2 ? SEND_NOW : SEND_WAIT) ==
                   ZLINK_SUBMIT_OK);
        CHECK_EQ(next_number(it.to_client), 1);
        CHECK_OK(try_completion(it.to_client.receiver, RECV_NOW, &(completion_t){0}));
        CHECK_OK(finish_call(it.waiter));
    }
}

TEST(room_goes_to_a_reply_that_has_waited_before_it_goes_to_a_new_reply) {
    for (int round = 0; round < ROUNDS; round++) {
        const waiting_reply_t it = waiting_reply();
        expect_zeros(it.to_client, it.queued);
        send_reply(it.to_client.sender, it.next_request, PARTS("next"));
        CHECK_EQ(await_completion(it.to_client.receiver).record.parts[0].size, SIZE);
        CHECK_BYTES(await_completion(it.to_client.receiver).record.parts[0], BYTES("next"));
        CHECK_OK(finish_call(it.waiter));
    }
}

TEST(a_send_that_has_given_way_is_told_when_to_try_again) {
    for (int round = 0; round < ROUNDS; round++) {
        const link_t link = open_small_link(pairing_named("dealer-router"), INPROC, LIMIT);
        const record_t whole_queue = RECORD(random_bytes(LIMIT, 1));
        link_send(link, whole_queue);
        call_t *waiter = blocked_send(link, PARTS("first"));
        expect_record(link.receiver, whole_queue);
        if (try_send_number(link, 1, SIZE, SEND_NOW) != ZLINK_SUBMIT_OK)
            CHECK_EQ(await_completion(link.sender).fields.kind, ZLINK_COMPLETION_WRITABLE);
        CHECK_OK(finish_call(waiter));
        expect_record(link.receiver, PARTS("first"));
    }
}

typedef struct {
    link_t link;
    atomic_bool is_over;
} stream_t;

static void stream(void *argument) {
    stream_t *it = argument;
    while (!it->is_over) send_number(it->link, 0, 32);
    send_number(it->link, 1, 32);
}

/* The stream goes on until the mark has come, so a mark that is kept out fails its send. */
TEST_EACH_NETWORK(a_thread_that_streams_keeps_no_other_thread_from_sending) {
    stream_t it = {open_small_link(pairing_named("dealer-router"), transport, LIMIT), false};
    thread_t *streamer = start_thread(stream, &it);
    for (int round = 0; round < 10; round++) {
        call_t *waiter = start_call((call_t){.body = send_mark, .link = it.link});
        while (next_number(it.link) != MARK) CHECK(!waiter->returned || waiter->result == 0);
        CHECK_OK(finish_call(waiter));
    }
    it.is_over = true;
    while (next_number(it.link) != 1) {
    }
    join_thread(streamer);
}
