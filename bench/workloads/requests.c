/* Requests and replies: from one client, from many, while connecting, and then none at all. */
#include "workload.h"

/* Clients dial in groups that fit the default listen backlog of 100. */
#define DIAL_GROUP 50

/* Longer than any timer that the last request may have left running. */
#define SETTLE_TIME (200 * NS_PER_MS)

static void answer_greetings(struct channel server, long count) {
    for (long i = 0; i < count; i++) expect_stamp(channel_recv(server), GREETING);
    sock_flush(server.sock);
}

static void call(struct channel client, struct payload request) {
    sock_send(client.sock, request);
    struct payload reply = channel_recv(client);
    if (is_last(reply) != is_last(request)) fail("a reply has the wrong size");
    expect_stamp(reply, request.stamp);
}

void requests_server(void) {
    struct channel server = channel_open(SERVER);
    answer_greetings(server, config.clients * config.processes);
    meet();
    struct meter meter = meter_start();
    while (!is_last(channel_recv(server))) meter_count(&meter);
    meter_report(&meter);
    for (long ended = 1; ended < config.processes;) ended += is_last(channel_recv(server));
    sock_flush(server.sock);
}

static void round_trips(struct channel client) {
    struct meter meter = meter_start();
    struct delays delays = {0};
    int64_t start = now();
    do {
        call(client, stamped(meter.count));
        int64_t end = now();
        if (meter.phase == MEASURING) delays_add(&delays, end - start);
        start = end;
    } while (meter_count(&meter));
    call(client, last_stamped(0));
    delays_report(&delays);
}

static void expect_reply(struct payload reply, uint64_t stamp) {
    if (is_last(reply)) fail("a reply has the wrong size");
    expect_stamp(reply, stamp);
}

static void keep_window_full(struct channel client) {
    struct meter meter = meter_start();
    uint64_t sent = 0, answered = 0;
    while (sent < (uint64_t)config.window) sock_send(client.sock, stamped(sent++));
    while (answered < sent) {
        expect_reply(channel_recv(client), answered++);
        if (meter_count(&meter)) sock_send(client.sock, stamped(sent++));
    }
    call(client, last_stamped(0));
}

void requests_client(void) {
    struct channel client = channel_open(CLIENT);
    call(client, stamped(GREETING));
    meet();
    (config.window == 1 ? round_trips : keep_window_full)(client);
}

struct client {
    struct channel channel;
    uint64_t stamp;
};

static struct client *dial_clients(void) {
    struct client *clients = allocate(config.clients, sizeof *clients);
    meet();
    for (long first = 0; first < config.clients; first += DIAL_GROUP) {
        long end = first + DIAL_GROUP < config.clients ? first + DIAL_GROUP : config.clients;
        for (long i = first; i < end; i++)
            clients[i].channel = (struct channel){sock_open(CLIENT, address.endpoint), -1};
        for (long i = first; i < end; i++)
            send_and_flush(clients[i].channel.sock, stamped(GREETING));
        for (long i = first; i < end; i++) expect_reply(channel_recv(clients[i].channel), GREETING);
    }
    return clients;
}

/* Many clients with one request each in flight, behind a poller. */
void clients_client(void) {
    struct client *clients = dial_clients();
    int *ready = allocate(config.clients, sizeof *ready);
    for (int i = 0; i < config.clients; i++) poller_add(clients[i].channel.sock, i);
    meet();
    struct meter meter = meter_start();
    for (int i = 0; i < config.clients; i++) {
        /* Stamps differ between clients, so that a reply to the wrong one is noticed. */
        clients[i].stamp = (uint64_t)i << 32;
        send_and_flush(clients[i].channel.sock, stamped(clients[i].stamp));
    }
    for (long in_flight = config.clients; in_flight > 0;) {
        for (int i = 0, count = poller_wait(ready); i < count; i++) {
            struct client *client = &clients[ready[i]];
            struct payload reply;
            if (!sock_recv(client->channel.sock, false, &reply)) continue;
            expect_reply(reply, client->stamp);
            if (meter_count(&meter))
                send_and_flush(client->channel.sock, stamped(++client->stamp));
            else
                in_flight--;
        }
    }
    call(clients[0].channel, last_stamped(0));
}

/* Bounded by config.clients, not by time. The first group is the warm-up. */
void accept_server(void) {
    long measured = config.clients - DIAL_GROUP;
    if (measured <= 0) fail("accept needs more than %d clients", DIAL_GROUP);
    struct channel server = channel_open(SERVER);
    answer_greetings(server, DIAL_GROUP);
    long before = resident_bytes();
    struct meter meter = meter_start();
    meter_measure(&meter);
    answer_greetings(server, measured);
    meter.count = measured;
    meter_report(&meter);
    report("memory", (double)(resident_bytes() - before) / measured);
}

void accept_client(void) { dial_clients(); }

/* The server waits inside the library, and the client sleeps outside it. */
void idle_server(void) {
    struct channel server = channel_open(SERVER);
    sock_never_time_out(server.sock);
    while (!is_last(channel_recv(server))) {
    }
    sock_flush(server.sock);
}

void idle_client(void) {
    struct channel client = channel_open(CLIENT);
    for (uint64_t stamp = 0; stamp < 100; stamp++) call(client, stamped(stamp));
    sleep_until(now() + SETTLE_TIME);
    long before = context_switches();
    sleep_until(now() + config.measure_ms * NS_PER_MS);
    report("wakeups", (context_switches() - before) * 1000.0 / config.measure_ms);
    call(client, last_stamped(0));
}
