#include "process.h"

#include <dirent.h>
#include <malloc.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CHILD_LIMIT_SECONDS = 120 };

/* The numbers that name a folder's entries, but for `except`; -1 stands for the listing's own. */
static ids_t numbered_entries(const char *path, int except) {
    DIR *folder = opendir(path);
    CHECK(folder);
    if (except < 0)
        except = dirfd(folder);
    size_t room = 16;
    while (readdir(folder))
        room++;
    rewinddir(folder);
    ids_t ids = {test_alloc(room * sizeof(int)), 0};
    for (struct dirent *entry; ids.count < room && (entry = readdir(folder));)
        if (entry->d_name[0] != '.' && atoi(entry->d_name) != except)
            ids.values[ids.count++] = atoi(entry->d_name);
    closedir(folder);
    return ids;
}

ids_t open_descriptors(void) {
    return numbered_entries("/proc/self/fd", -1);
}

/* qemu has one thread of its own, which is there before the program starts. */
static int emulator_thread;

__attribute__((constructor)) static void find_emulator_thread(void) {
    DIR *folder = *EMULATOR_COMMAND ? opendir("/proc/self/task") : NULL;
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.' && atoi(entry->d_name) != gettid())
            emulator_thread = atoi(entry->d_name);
    closedir(folder);
}

ids_t other_threads(void) {
    ids_t threads = numbered_entries("/proc/self/task", gettid());
    for (size_t i = 0; i < threads.count; i++)
        if (threads.values[i] == emulator_thread)
            threads.values[i] = threads.values[--threads.count];
    return threads;
}

const char *thread_field(int thread_id, const char *name) {
    FILE *status = fopen(text_of("/proc/self/task/%d/status", thread_id), "re");
    const size_t length = strlen(name);
    const char *value = "";
    char line[256];
    while (status && !*value && fgets(line, sizeof line, status))
        if (strncmp(line, name, length) == 0 && line[length] == ':')
            value = text_of("%.*s", (int)strcspn(line + length + 2, "\n"), line + length + 2);
    if (status)
        fclose(status);
    return value;
}

bool other_threads_sleep(void) {
    const ids_t threads = other_threads();
    for (size_t i = 0; i < threads.count; i++)
        if (thread_field(threads.values[i], "State")[0] == 'R')
            return false;
    return true;
}

int64_t background_wakeups(void) {
    const ids_t threads = other_threads();
    int64_t switches = 0;
    for (size_t i = 0; i < threads.count; i++)
        switches += atoll(thread_field(threads.values[i], "voluntary_ctxt_switches")) +
                    atoll(thread_field(threads.values[i], "nonvoluntary_ctxt_switches"));
    return switches;
}

int64_t heap_bytes(void) {
    if (under_valgrind())
        return 0;
    const struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

int64_t cpu_ms(void) {
    struct timespec used;
    CHECK_OK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used));
    return (int64_t)used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

bool instrumented(void) {
    return scaled_ms(1) > 1;
}

bool under_valgrind(void) {
    return instrumented() && !*EMULATOR_COMMAND;
}

void require_program(const char *program) {
    if (system(text_of("command -v %s > /dev/null", program)) == 0)
        return;
    if (getenv("CI"))
        FAIL("the program %s is not installed", program);
    skip("the program %s is not installed", program);
}

void allow_many_descriptors(void) {
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < 4096)
        skip("a process may have only %d descriptors here", (int)limit.rlim_max);
    limit.rlim_cur = limit.rlim_max;
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
}

int port_of(const char *endpoint) {
    return atoi(strrchr(endpoint, ':') + 1);
}

/* The port at one end of a descriptor, or -1. IPv4 and IPv6 keep it at the same offset. */
static int port_at(int fd, bool remote) {
    union {
        struct sockaddr any;
        struct sockaddr_in6 internet;
    } address = {0};
    socklen_t size = sizeof address;
    if (remote ? getpeername(fd, &address.any, &size) : getsockname(fd, &address.any, &size))
        return -1;
    const bool internet = address.any.sa_family == AF_INET || address.any.sa_family == AF_INET6;
    return internet ? ntohs(address.internet.sin6_port) : -1;
}

int tcp_descriptor(const char *endpoint, tcp_end_t end) {
    const ids_t descriptors = open_descriptors();
    for (size_t i = 0; i < descriptors.count; i++) {
        const int fd = descriptors.values[i];
        if (port_at(fd, end == TCP_DIALLED) == port_of(endpoint) &&
            (port_at(fd, true) < 0) == (end == TCP_LISTENER))
            return fd;
    }
    FAIL("no descriptor belongs to %s", endpoint);
}

int kernel_option(int fd, int level, int name) {
    int value;
    CHECK_OK(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}));
    return value;
}

void require_threads_after_fork(void) {
    skip_if_emulated("crashes when a child that was forked beside other threads starts one");
}

pid_t start_child(void (*body)(void *), void *argument) {
    const pid_t child = fork();
    CHECK_GE(child, 0);
    if (child > 0)
        return child;
    alarm((unsigned)scaled_ms(CHILD_LIMIT_SECONDS));
    body(argument);
    /* Not exit: a leak checker would blame the child for what the parent's threads held. */
    execlp("true", "true", (char *)NULL);
    FAIL("cannot run true");
}

void freeze_child(pid_t child) {
    CHECK_OK(kill(child, SIGSTOP));
    CHECK_EQ(waitpid(child, NULL, WUNTRACED), child);
}

void expect_child_passes(pid_t child) {
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
        end_as_skipped();
    CHECK_EQ(status, 0);
}
