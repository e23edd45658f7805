/* Messages in one direction: as fast as they go, or paced to measure their delay. */
#include <pthread.h>
#include <sys/prctl.h>

#include "workload.h"

/* A stamp holds the sending thread above its sequence number... */
#define THREAD_SHIFT 56
/* ...or the low bits of the clock above a short sequence number. */
#define TIME_SHIFT 16
#define SEQUENCE_MASK ((UINT64_C(1) << TIME_SHIFT) - 1)

static void need_whole_stamps(void) {
    if (config.size < (long)STAMP_BYTES) fail("this workload needs at least 8 bytes a message");
}

static struct channel open_receiver(void) {
    struct channel receiver = channel_open(RECEIVER);
    expect_stamp(channel_recv(receiver), GREETING);
    meet();
    return receiver;
}

static struct sock *open_sender(void) {
    struct sock *sock = channel_open(SENDER).sock;
    send_and_flush(sock, stamped(GREETING));
    meet();
    return sock;
}

void one_way_server(void) {
    struct channel receiver = open_receiver();
    uint64_t received[MAX_THREADS] = {0};
    struct meter meter = meter_start();
    for (long sending = config.threads; sending > 0;) {
        struct payload payload = channel_recv(receiver);
        uint64_t thread = (payload.stamp >> THREAD_SHIFT) % MAX_THREADS;
        expect_stamp(payload, thread << THREAD_SHIFT | received[thread]++);
        if (is_last(payload))
            sending--;
        else
            meter_count(&meter);
    }
    meter_report(&meter);
}

struct sender {
    struct sock *sock;
    uint64_t first_stamp;
};

static void *send_until_time_is_up(void *argument) {
    struct sender sender = *(struct sender *)argument;
    struct meter meter = meter_start();
    do {
        sock_send(sender.sock, stamped(sender.first_stamp + meter.count));
        if (config.compute_us) compute_for(config.compute_us);
    } while (meter_count(&meter));
    send_and_flush(sender.sock, last_stamped(sender.first_stamp + meter.count));
    return NULL;
}

void one_way_client(void) {
    if (config.threads > 1) need_whole_stamps();
    struct sock *sock = open_sender();
    struct sender senders[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    for (long i = 0; i < config.threads; i++) {
        senders[i] = (struct sender){sock, (uint64_t)i << THREAD_SHIFT};
        if (i > 0) threads[i] = start_thread(send_until_time_is_up, &senders[i]);
    }
    send_until_time_is_up(&senders[0]);
    for (long i = 1; i < config.threads; i++) pthread_join(threads[i], NULL);
}

/* Samples the last message of each burst; paced messages are bursts of one. */
void delay_server(void) {
    struct channel receiver = open_receiver();
    struct meter meter = meter_start();
    struct delays delays = {0};
    for (uint64_t sequence = 0;; sequence++) {
        struct payload payload = channel_recv(receiver);
        uint64_t sent_at = payload.stamp & ~SEQUENCE_MASK;
        if (sent_at && meter.phase == MEASURING)
            delays_add(&delays, (((uint64_t)now() << TIME_SHIFT) - sent_at) >> TIME_SHIFT);
        expect_stamp(payload, sent_at | (sequence & SEQUENCE_MASK));
        if (is_last(payload)) break;
        meter_count(&meter);
    }
    meter_report(&meter);
    delays_report(&delays);
}

void delay_client(void) {
    need_whole_stamps();
    struct sock *sock = open_sender();
    /* The default slack of 50 us would bunch messages. The library's threads keep theirs. */
    must(prctl(PR_SET_TIMERSLACK, 1), "prctl");
    uint64_t sequence = 0;
    int64_t due = now(), end = due + (config.warmup_ms + config.measure_ms) * NS_PER_MS;
    while (due < end) {
        for (long i = 1; i < config.burst; i++)
            sock_send(sock, stamped(sequence++ & SEQUENCE_MASK));
        send_and_flush(sock, stamped((uint64_t)now() << TIME_SHIFT | (sequence++ & SEQUENCE_MASK)));
        due += config.period_us * NS_PER_US;
        if (config.compute_us) compute_for(config.compute_us);
        sleep_until(due);
    }
    send_and_flush(sock, last_stamped(sequence & SEQUENCE_MASK));
}
