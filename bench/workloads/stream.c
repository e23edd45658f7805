/* An echo server for plain TCP clients. The clients are the same code for every adapter. */
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "workload.h"

/* Ends at the first notice after all the connects, which is the first client hanging up. */
void stream_server(void) {
    struct channel server = channel_open(STREAM_SERVER);
    for (long notices = 0; notices <= config.clients;) notices += channel_recv(server).size == 0;
}

struct connection {
    int fd;
    uint64_t stamp;
};

static void ask(struct connection *connection, void *buffer) {
    payload_write(buffer, stamped(++connection->stamp));
    if (send(connection->fd, buffer, config.size, MSG_NOSIGNAL) != config.size) fail("short send");
}

static void check_echo(const struct connection *connection, void *buffer) {
    if (recv(connection->fd, buffer, config.size, MSG_WAITALL) != config.size) fail("short echo");
    struct payload echo;
    payload_read(&echo, 0, buffer, config.size);
    expect_stamp(echo, connection->stamp);
}

static void dial(struct connection *connection, int epoll) {
    int fd = connection->fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
    must(connect(fd, (struct sockaddr *)&address.inet, sizeof address.inet), "connect");
    struct epoll_event event = {EPOLLIN, {.ptr = connection}};
    must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

void stream_client(void) {
    if (config.size == 0) fail("a byte stream has no empty message");
    struct connection *connections = allocate(config.clients, sizeof *connections);
    struct epoll_event *events = allocate(config.clients, sizeof *events);
    void *buffer = allocate(1, config.size);
    int epoll = must(epoll_create1(0), "epoll_create1");
    meet();
    for (long i = 0; i < config.clients; i++) {
        connections[i].stamp = (uint64_t)i << 32;
        dial(&connections[i], epoll);
        ask(&connections[i], buffer);
        check_echo(&connections[i], buffer);
    }
    struct meter meter = meter_start();
    for (long i = 0; i < config.clients; i++) ask(&connections[i], buffer);
    for (long in_flight = config.clients; in_flight > 0;) {
        for (int i = 0, count = epoll_wait(epoll, events, config.clients, -1); i < count; i++) {
            check_echo(events[i].data.ptr, buffer);
            if (meter_count(&meter))
                ask(events[i].data.ptr, buffer);
            else
                in_flight--;
        }
    }
    meter_report(&meter);
    close(connections[0].fd);
}
