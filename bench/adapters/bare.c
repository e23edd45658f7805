/* The limit: kernel sockets with a length before each part, and batching. Messages are built and
 * read inside the batch, so nothing is allocated or copied. It has no background progress. */
#include <errno.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "adapter.h"
#include "harness/meter.h"

/* As libzlink's: the larger is for an only TCP connection. */
#define BATCH_BYTES (123 * 1024)
#define LARGE_BATCH_BYTES (250 * 1024)
/* Enough for a connection with one request in flight, and so for thousands of them. */
#define SMALL_BATCH_BYTES 1024
#define UNSENT_BYTES (64 * 1024)
#define MAX_EVENTS 1024

typedef uint32_t length;

struct buffer {
    char *bytes;
    size_t start, end, capacity;
};

struct connection {
    int fd;
    struct buffer input;
};

struct sock {
    enum role role;
    struct buffer output;
    pthread_mutex_t lock;
    /* Input is read from `current`, and output goes to it, or to all from a publisher. */
    struct connection *connections, *current;
    long count, expected;
    int listener, epoll, ready;
    struct epoll_event *events;
};

static bool over_ipc;
static int poller = -1;

void adapter_start(void) {
    over_ipc = !strcmp(config.scheme, "ipc");
    if (!over_ipc && strcmp(config.scheme, "tcp")) unsupported(config.scheme);
}

static size_t record_size(size_t part_size) { return config.parts * (sizeof(length) + part_size); }

/* A whole number of records, so that one seldom has to be moved to the front. */
static struct buffer new_buffer(enum role role) {
    bool small = config.clients > 1 && role != PUBLISHER && role != SUBSCRIBER;
    size_t record = record_size(config.size);
    size_t batch = config.clients == 1 && !over_ipc ? LARGE_BATCH_BYTES : BATCH_BYTES;
    size_t capacity = ((small ? SMALL_BATCH_BYTES : batch) / record + 1) * record;
    char *bytes = small ? allocate(1, capacity) : allocate_pages(capacity);
    return (struct buffer){.bytes = bytes, .capacity = capacity};
}

static void watch(int epoll, int fd, epoll_data_t data) {
    must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, data}), "epoll_ctl");
}

/* As libzlink tunes its own on loopback. An accepted connection has the listener's settings. */
static void tune_tcp(int fd) {
    must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "nodelay");
    must(setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_BYTES}, sizeof(int)), "lowat");
    must(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno")), "reno");
}

static void attach(struct sock *sock, int fd) {
    sock->current = &sock->connections[sock->count++];
    *sock->current = (struct connection){fd, new_buffer(sock->role)};
    if (sock->events) watch(sock->epoll, fd, (epoll_data_t){.ptr = sock->current});
}

static void accept_one(struct sock *sock) {
    attach(sock, must(accept(sock->listener, NULL, NULL), "accept"));
}

struct sock *sock_open(enum role role, const char *endpoint) {
    struct sock *sock = allocate(1, sizeof *sock);
    *sock =
        (struct sock){.role = role, .output = new_buffer(role), .lock = PTHREAD_MUTEX_INITIALIZER};
    sock->expected = listens(role) ? config.clients * config.processes : 1;
    sock->connections = allocate(sock->expected, sizeof *sock->connections);

    struct sockaddr_un local = {.sun_family = AF_UNIX};
    strcpy(local.sun_path, address.path);
    struct sockaddr *place = over_ipc ? (void *)&local : (void *)&address.inet;
    socklen_t size = over_ipc ? sizeof local : sizeof address.inet;
    int fd = must(socket(place->sa_family, SOCK_STREAM, 0), "socket");
    if (!over_ipc) tune_tcp(fd);
    if (!listens(role)) {
        must(connect(fd, place, size), endpoint);
        attach(sock, fd);
        return sock;
    }
    must(bind(fd, place, size), endpoint);
    must(listen(fd, SOMAXCONN), "listen");
    sock->listener = fd;
    if (sock->expected > 1 && role != PUBLISHER) {
        sock->events = allocate(MAX_EVENTS, sizeof *sock->events);
        sock->epoll = must(epoll_create1(0), "epoll_create1");
        watch(sock->epoll, fd, (epoll_data_t){.ptr = NULL});
    }
    return sock;
}

static void write_all(int fd, const char *bytes, size_t size) {
    for (size_t sent = 0; sent < size;)
        sent += must(send(fd, bytes + sent, size - sent, MSG_NOSIGNAL), "send");
}

static void write_batch(struct sock *sock) {
    struct buffer *output = &sock->output;
    if (output->end == 0) return;
    if (sock->role == PUBLISHER) {
        while (sock->count < sock->expected) accept_one(sock);
        for (long i = 0; i < sock->count; i++)
            write_all(sock->connections[i].fd, output->bytes, output->end);
    } else {
        write_all(sock->current->fd, output->bytes, output->end);
    }
    output->end = 0;
}

static char *reserve(struct sock *sock, size_t size) {
    struct buffer *output = &sock->output;
    if (output->end + size > output->capacity) write_batch(sock);
    output->end += size;
    return output->bytes + output->end - size;
}

void sock_flush(struct sock *sock) {
    if (config.threads > 1) pthread_mutex_lock(&sock->lock);
    write_batch(sock);
    if (config.threads > 1) pthread_mutex_unlock(&sock->lock);
}

void sock_send(struct sock *sock, struct payload payload) {
    if (config.threads > 1) pthread_mutex_lock(&sock->lock);
    char *part = reserve(sock, record_size(payload.size));
    for (long i = 0; i < config.parts; i++, part += sizeof(length) + payload.size) {
        memcpy(part, &(length){payload.size}, sizeof(length));
        payload_write(part + sizeof(length), payload);
    }
    if (config.threads > 1) pthread_mutex_unlock(&sock->lock);
}

static bool take_record(struct sock *sock, struct payload *payload) {
    struct buffer *input = &sock->current->input;
    const char *record = input->bytes + input->start;
    size_t held = input->end - input->start;
    length size;
    if (held < sizeof size) return false;
    memcpy(&size, record, sizeof size);
    if (held < record_size(size)) return false;
    for (long i = 0; i < config.parts; i++)
        payload_read(payload, i, record + i * (sizeof size + size) + sizeof size, size);
    if (sock->role == SERVER) memcpy(reserve(sock, record_size(size)), record, record_size(size));
    input->start += record_size(size);
    return true;
}

/* Returns how many bytes came: 0 at the end of the stream, -1 if there are none yet. */
static ssize_t read_more(struct connection *connection, int flags) {
    struct buffer *input = &connection->input;
    if (input->start == input->end || input->end == input->capacity) {
        memmove(input->bytes, input->bytes + input->start, input->end - input->start);
        input->end -= input->start;
        input->start = 0;
    }
    ssize_t size =
        recv(connection->fd, input->bytes + input->end, input->capacity - input->end, flags);
    if (size < 0 && errno == EAGAIN) return -1;
    input->end += must(size, "recv");
    return size;
}

static ssize_t spin_then_read(struct connection *connection) {
    for (int64_t end = now() + config.spin_us * NS_PER_US; now() < end;) {
        ssize_t size = read_more(connection, MSG_DONTWAIT);
        if (size >= 0) return size;
    }
    return read_more(connection, 0);
}

/* Makes the next connection with input current. False if it accepted a new one instead. */
static bool next_connection(struct sock *sock) {
    struct connection *next = sock->current;
    if (sock->events) {
        while (sock->ready <= 0)
            sock->ready = epoll_wait(sock->epoll, sock->events, MAX_EVENTS, -1);
        next = sock->events[--sock->ready].data.ptr;
    }
    if (next)
        sock->current = next;
    else
        accept_one(sock);
    return next;
}

static struct payload echo_bytes(struct sock *sock) {
    if (!next_connection(sock)) return (struct payload){0};
    struct buffer *input = &sock->current->input;
    size_t size = read_more(sock->current, 0);
    write_all(sock->current->fd, input->bytes, size);
    input->end = 0;
    return (struct payload){.size = size};
}

bool sock_recv(struct sock *sock, bool wait, struct payload *payload) {
    if (sock->role == STREAM_SERVER) {
        *payload = echo_bytes(sock);
        return true;
    }
    while (!sock->current || !take_record(sock, payload)) {
        write_batch(sock);
        if (!next_connection(sock)) continue;
        ssize_t size =
            wait ? spin_then_read(sock->current) : read_more(sock->current, MSG_DONTWAIT);
        if (size < 0) return false;
        if (size == 0) fail("the peer closed");
    }
    return true;
}

/* Every subscriber gets every message. */
void sock_subscribe(struct sock *sock, const char *filter) { (void)sock, (void)filter; }

void poller_add(struct sock *sock, int number) {
    if (poller < 0) poller = must(epoll_create1(0), "epoll_create1");
    watch(poller, sock->current->fd, (epoll_data_t){.u32 = number});
}

int poller_wait(int *ready) {
    static struct epoll_event events[MAX_EVENTS];
    int count = must(epoll_wait(poller, events, MAX_EVENTS, -1), "epoll_wait");
    for (int i = 0; i < count; i++) ready[i] = events[i].data.u32;
    return count;
}
