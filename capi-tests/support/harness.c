#include "harness.h"

#include "ports.h"
#include "resources.h"

#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { MAX_TESTS = 4096, DEFAULT_LIMIT_SECONDS = 120 };

/* Carries "next test, passed, failed, skipped" into the process image after a failure. */
static const char RESUME_VARIABLE[] = "ZLINK_TEST_RESUME";

#ifndef EMULATOR
#define EMULATOR ""
#endif
const char EMULATOR_COMMAND[] = EMULATOR;

typedef struct {
    char name[200];
    test_fn *run;
    const void *first;
    const void *second;
} test_t;

static test_t tests[MAX_TESTS];
static int test_count;
static int current;
static int passed;
static int failed;
static int skipped;
static jmp_buf after_skip;
static int slowdown = 1;
static char **arguments;
static pid_t runner;
static timer_t watchdog;
static struct rlimit descriptor_limit;
static char current_note[256];

void register_test(const char *name, test_fn *run, const void *first, const char *first_label,
                   const void *second, const char *second_label) {
    if (test_count == MAX_TESTS) {
        fputs("too many tests in one program\n", stderr);
        exit(EXIT_FAILURE);
    }
    test_t *test = &tests[test_count++];
    *test = (test_t){.run = run, .first = first, .second = second};
    snprintf(test->name, sizeof test->name, "%s%s%s%s%s", name, first_label ? "/" : "",
             first_label ? first_label : "", second_label ? "/" : "",
             second_label ? second_label : "");
}

int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0) {
    }
}

int scaled_ms(int milliseconds) {
    return milliseconds * slowdown;
}

void allow_seconds(int seconds) {
    const struct itimerspec limit = {.it_value.tv_sec = scaled_ms(seconds)};
    timer_settime(watchdog, 0, &limit, NULL);
}

void note(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(current_note, sizeof current_note, format, values);
    va_end(values);
}

void exec_program(char *const command[]) {
    char *words[64] = {"sh", "-c", "exec " EMULATOR " \"$@\"", "sh"};
    for (size_t i = 0; command[i] && 4 + i + 1 < COUNT_OF(words); i++)
        words[4 + i] = command[i];
    if (*EMULATOR_COMMAND)
        execv("/bin/sh", words);
    else
        execv(command[0], command);
}

/* Lets only the first failing thread report. */
static void begin_report(void) {
    static atomic_flag reporting = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&reporting))
        pause();
    printf("FAIL %s\n", tests[current].name);
    if (current_note[0])
        printf("  case: %s\n", current_note);
}

/* Goes on with the next test in a fresh process, as this one may be in any state. */
static _Noreturn void abandon_test(void) {
    void *frames[16];
    fflush(stdout);
    backtrace_symbols_fd(frames, backtrace(frames, COUNT_OF(frames)), STDOUT_FILENO);
    if (getpid() == runner) {
        char progress[64];
        snprintf(progress, sizeof progress, "%d %d %d %d", current + 1, passed, failed + 1, skipped);
        setenv(RESUME_VARIABLE, progress, 1);
        /* A limit that the failed test has lowered would outlast the exec, and fail the rest. */
        setrlimit(RLIMIT_NOFILE, &descriptor_limit);
        remove_temp_folder();
        exec_program(arguments);
    }
    _exit(EXIT_FAILURE);
}

void end_as_skipped(void) {
    if (getpid() != runner) {
        /* Not exit: a leak checker would blame the child for what the parent's threads held. */
        execlp("sh", "sh", "-c", text_of("exit %d", EXIT_SKIPPED), (char *)NULL);
        FAIL("cannot run sh");
    }
    CHECK_EQ(gettid(), runner);
    longjmp(after_skip, 1);
}

void skip(const char *format, ...) {
    va_list values;
    va_start(values, format);
    printf("SKIP %s: ", tests[current].name);
    vprintf(format, values);
    putchar('\n');
    va_end(values);
    end_as_skipped();
}

void skip_if_emulated(const char *reason) {
    if (*EMULATOR_COMMAND)
        skip("the emulator %s", reason);
}

void fail_at(const char *file, int line, const char *format, ...) {
    const int error = errno;
    begin_report();
    printf("  %s:%d: ", file, line);
    va_list values;
    va_start(values, format);
    vprintf(format, values);
    va_end(values);
    printf("\n  errno %d (%s); last error: %s\n", error, zlink_strerror(error), zlink_last_error());
    abandon_test();
}

void check_numbers(const char *file, int line, const char *text, bool holds, long long left,
                   long long right) {
    if (!holds)
        fail_at(file, line, "%s: %lld against %lld", text, left, right);
}

void check_text(const char *file, int line, const char *text, const char *actual,
                const char *expected, bool whole) {
    if (!actual || (whole ? strcmp(actual, expected) != 0 : !strstr(actual, expected)))
        fail_at(file, line, "%s is \"%s\", expected %s\"%s\"", text, actual ? actual : "(null)",
                whole ? "" : "it to contain ", expected);
}

static void on_fatal_signal(int number) {
    begin_report();
    printf("  %s\n", number == SIGRTMIN ? "ran out of time" : strsignal(number));
    abandon_test();
}

/* The watchdog is a signal of its own, so it adds no thread and leaves SIGALRM to the tests. */
static void catch_crashes_and_overruns(void) {
    const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGRTMIN};
    const struct sigaction action = {.sa_handler = on_fatal_signal};
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        sigaction(fatal[i], &action, NULL);

    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);

    struct sigevent overrun = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
    timer_create(CLOCK_MONOTONIC, &overrun, &watchdog);
}

static bool selected(const test_t *test, char **filters) {
    for (char **filter = filters; *filter; filter++)
        if (strstr(test->name, *filter))
            return true;
    return !*filters;
}

static void run(const test_t *test) {
    const int64_t start = now_ms();
    current_note[0] = '\0';
    allow_seconds(DEFAULT_LIMIT_SECONDS);
    renew_port_allowance();
    if (setjmp(after_skip)) {
        release_resources();
        skipped++;
        return;
    }
    test->run(test->first, test->second);
    note("clean-up");
    release_resources();
    printf("ok   %s (%lld ms)\n", test->name, (long long)(now_ms() - start));
    passed++;
}

int main(int count, char **values) {
    const bool listing = count > 1 && strcmp(values[1], "--list") == 0;
    const char *factor = getenv("ZLINK_TEST_SLOWDOWN");
    const char *progress = getenv(RESUME_VARIABLE);
    if (factor && atoi(factor) > 1)
        slowdown = atoi(factor);
    if (progress && sscanf(progress, "%d %d %d %d", &current, &passed, &failed, &skipped) != 4)
        return EXIT_FAILURE;
    unsetenv(RESUME_VARIABLE);
    arguments = values;
    runner = getpid();
    getrlimit(RLIMIT_NOFILE, &descriptor_limit);
    setvbuf(stdout, NULL, _IOLBF, 0);
    catch_crashes_and_overruns();
    claim_port_block();

    for (; current < test_count; current++) {
        if (!selected(&tests[current], values + 1 + listing))
            continue;
        if (listing)
            puts(tests[current].name);
        else
            run(&tests[current]);
    }
    timer_delete(watchdog);
    if (listing)
        return EXIT_SUCCESS;
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    if (skipped > 0 && passed + failed == 0)
        return EXIT_SKIPPED;
    return failed == 0 && passed > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
