/* A thread that waits for room gets it, though another thread keeps the queue full. */
#include "scenarios.h"

enum { LIMIT = 4 * KIB, SIZE = 1000, ROUNDS = 8 };

/* The waiting thread's record. */
static const uint64_t MARK = UINT64_MAX;

static int send_mark(call_t *call) { return try_send_number(call->link, MARK, SIZE, SEND_WAIT); }

static uint64_t next_number(link_t link) {
    uint64_t number;
    CHECK_OK(try_receive_number(link.receiver, link.pairing->receiver, RECV_WAIT, &number));
    return number;
}

/* Inproc makes room at once, and this thread is in the socket again before the other has woken. */
static void expect_waiter_first(link_t link, zlink_send_flags_t flags) {
    for (int round = 0; round < ROUNDS; round++) {
        int queued = 0;
        while (try_send_number(link, 0, SIZE, SEND_NOW) == ZLINK_SUBMIT_OK) queued++;
        call_t *waiter = blocked_call((call_t){.body = send_mark, .link = link});
        for (; queued > 0; queued--) CHECK_EQ(next_number(link), 0);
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

TEST(room_at_a_subscriber_goes_to_the_publishing_thread_that_has_waited_for_it) {
    const link_t link = open_small_link(pairing_named("pub-sub"), INPROC, LIMIT);
    CHECK_OK(zlink_set_pub_option(link.sender, ZLINK_PUB_OPT_NODROP, &(int){1}, sizeof(int)));
    expect_waiter_first(link, SEND_WAIT);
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
