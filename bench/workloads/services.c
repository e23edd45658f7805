/* Services: blocking calls from several threads, a pool of workers, and a broker.
 * A library whose sockets cannot be shared does each as its own manual advises. */
#include "workload.h"

static void *call_until_time_is_up(void *sock) {
    struct meter meter = meter_start();
    do expect_stamp(sock_call(sock, stamped(meter.count)), meter.count);
    while (meter_count(&meter));
    return NULL;
}

void calls_client(void) {
    struct sock *first = channel_open(CLIENT).sock;
    expect_stamp(sock_call(first, stamped(GREETING)), GREETING);
    meet();
    pthread_t threads[MAX_THREADS];
    for (long i = 1; i < config.threads; i++) {
        struct sock *sock = socks_are_shared() ? first : sock_open(CLIENT, address.endpoint);
        threads[i] = start_thread(call_until_time_is_up, sock);
    }
    call_until_time_is_up(first);
    for (long i = 1; i < config.threads; i++) pthread_join(threads[i], NULL);
    sock_call(first, last_stamped(0));
}

static void *serve(void *sock) {
    sock_serve(sock);
    return NULL;
}

static void start_workers_behind_broker(const char *backend) {
    const char *endpoint = broker_start(address.endpoint, backend);
    for (long i = 0; i < config.threads; i++) start_thread(serve, sock_open(WORKER, endpoint));
}

void pool_server(void) {
    if (socks_are_shared()) {
        struct sock *sock = sock_open(SERVER, address.endpoint);
        for (long i = 0; i < config.threads; i++) start_thread(serve, sock);
    } else {
        start_workers_behind_broker("inproc://workers");
    }
    meet();
}

void broker_server(void) {
    start_workers_behind_broker("tcp://127.0.0.1:*");
    meet();
}

/* Replies may come in any order, so their stamps are checked as a sum. */
void service_client(void) {
    struct channel client = channel_open(CLIENT);
    expect_stamp(sock_call(client.sock, stamped(GREETING)), GREETING);
    struct meter meter = meter_start();
    uint64_t sent = 0, answered = 0, sum = 0;
    while (sent < (uint64_t)config.window) sock_send(client.sock, stamped(sent++));
    for (; answered < sent; answered++) {
        sum += channel_recv(client).stamp;
        if (meter_count(&meter)) sock_send(client.sock, stamped(sent++));
    }
    if (sum != sent * (sent - 1) / 2) fail("a request was answered twice, or wrongly");
    meter_report(&meter);
}
