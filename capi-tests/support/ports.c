#include "ports.h"

#include "harness.h"

#include <netinet/in.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { LOWEST_PORT = 10240, BLOCK_PORTS = 256, BLOCKS = (65536 - LOWEST_PORT) / BLOCK_PORTS };
/* The search takes steps of this many blocks, which has no factor in common with BLOCKS. With steps
 * of one, every search that starts in the kernel's range would end at the same block. */
enum { STRIDE = 109 };

static int first_port;
static int turn_at_test_start;
/* Shared with forked children. */
static atomic_int *turn;

static bool is_ephemeral(int first) {
    int low = 32768, high = 60999;
    FILE *range = fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
    if (range) {
        CHECK_EQ(fscanf(range, "%d %d", &low, &high), 2);
        fclose(range);
    }
    return first <= high && first + BLOCK_PORTS > low;
}

/* An abstract socket's name has the reach of a port, whoever the user is, and ends with its holder. */
static bool take_lock(int lock, int first) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "zlink-test-ports-%d", first);
    return bind(lock, (struct sockaddr *)&name, sizeof name) == 0;
}

void claim_port_block(void) {
    turn = mmap(NULL, sizeof *turn, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const int lock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(turn != MAP_FAILED && lock >= 0);
    /* The second lap is for a host whose kernel chooses among all ports. */
    for (int i = 0; i < 2 * BLOCKS; i++) {
        first_port = LOWEST_PORT + (getpid() + i * STRIDE) % BLOCKS * BLOCK_PORTS;
        if ((i >= BLOCKS || !is_ephemeral(first_port)) && take_lock(lock, first_port))
            return;
    }
    FAIL("other test programs hold every block of ports");
}

void renew_port_allowance(void) {
    turn_at_test_start = *turn;
}

/* Some other program of the host may have a port in the block. */
static bool is_free(int port) {
    const struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK_OK(setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    const bool bound = bind(probe, (const struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    return bound;
}

int fresh_port(void) {
    for (int mine; (mine = (*turn)++) - turn_at_test_start < BLOCK_PORTS;)
        if (is_free(first_port + mine % BLOCK_PORTS))
            return first_port + mine % BLOCK_PORTS;
    FAIL("this test has used all its %d ports", BLOCK_PORTS);
}

const char *fresh_endpoint(const char *scheme) {
    return text_of("%s://127.0.0.1:%d", scheme, fresh_port());
}
