#include "resources.h"

#include "harness.h"

#include <ftw.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>

typedef struct deferred {
    struct deferred *next;
    void (*action)(void *);
    void *argument;
} deferred_t;

struct thread {
    pthread_t id;
    void (*body)(void *);
    void *argument;
    bool joined;
};

/* Memory goes last, since every other action may use it. */
enum { STAGE_FREE = STAGE_COUNT };

static _Atomic(deferred_t *) stages[STAGE_FREE + 1];
static char temp_folder[64];

static void push(int stage, void (*action)(void *), void *argument) {
    deferred_t *entry = malloc(sizeof *entry);
    CHECK(entry);
    *entry = (deferred_t){atomic_load(&stages[stage]), action, argument};
    while (!atomic_compare_exchange_weak(&stages[stage], &entry->next, entry)) {
    }
}

void defer(stage_t stage, void (*action)(void *), void *argument) {
    push(stage, action, argument);
}

void release_resources(void) {
    for (int stage = 0; stage <= STAGE_FREE; stage++) {
        deferred_t *entry = atomic_exchange(&stages[stage], NULL);
        while (entry) {
            deferred_t *next = entry->next;
            entry->action(entry->argument);
            free(entry);
            entry = next;
        }
    }
    remove_temp_folder();
}

void *test_alloc(size_t size) {
    void *memory = calloc(1, size ? size : 1);
    CHECK(memory);
    push(STAGE_FREE, free, memory);
    return memory;
}

char *text_of(const char *format, ...) {
    char *text;
    va_list values;
    va_start(values, format);
    CHECK_GE(vasprintf(&text, format, values), 0);
    va_end(values);
    push(STAGE_FREE, free, text);
    return text;
}

char *temp_path(const char *name) {
    static atomic_int serial;
    if (!temp_folder[0]) {
        /* Not TMPDIR, which may be too long for a Unix socket's path. */
        strcpy(temp_folder, "/tmp/zlink-test-XXXXXX");
        CHECK(mkdtemp(temp_folder));
    }
    return text_of("%s/%d-%s", temp_folder, serial++, name);
}

static int remove_entry(const char *path, const struct stat *status MAYBE_UNUSED,
                        int kind MAYBE_UNUSED, struct FTW *walk MAYBE_UNUSED) {
    return remove(path);
}

void remove_temp_folder(void) {
    if (temp_folder[0])
        nftw(temp_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    temp_folder[0] = '\0';
}

static void *run_thread(void *argument) {
    thread_t *thread = argument;
    thread->body(thread->argument);
    return NULL;
}

void join_thread(thread_t *thread) {
    if (!thread->joined)
        CHECK_OK(pthread_join(thread->id, NULL));
    thread->joined = true;
}

static void join_at_end(void *thread) {
    join_thread(thread);
}

thread_t *start_thread(void (*body)(void *), void *argument) {
    thread_t *thread = test_alloc(sizeof *thread);
    thread->body = body;
    thread->argument = argument;
    CHECK_OK(pthread_create(&thread->id, NULL, run_thread, thread));
    defer(STAGE_JOIN, join_at_end, thread);
    return thread;
}
