/* For tests that end or cripple their process. */
#ifndef APART_H
#define APART_H

#include "process.h"
#include "support.h"

#include <fcntl.h>
#include <unistd.h>

#define APART_VARIABLE "ZLINK_TEST_APART"

typedef struct {
    const char *test;
    const char *complaints;
} apart_t;

static void become_this_program(void *argument) {
    const apart_t *apart = argument;
    setenv(APART_VARIABLE, "1", 1);
    CHECK_GE(dup2(open(apart->complaints, O_WRONLY | O_CREAT, 0600), STDERR_FILENO), 0);
    execl(program_invocation_name, program_invocation_name, apart->test, (char *)NULL);
    FAIL("cannot run %s", program_invocation_name);
}

/* Runs the test again in a fresh process, which valgrind does not follow. That must succeed, with
 * nothing on standard error, where a panic would show. */
static void run_apart(const char *test) {
    apart_t apart = {test, temp_path("stderr")};
    expect_child_passes(start_child(become_this_program, &apart));
    CHECK_BYTES(read_file(apart.complaints), NO_BYTES);
}

#define TEST_APART(name)                                                                           \
    static void name##_apart(void);                                                                \
    TEST(name) {                                                                                   \
        if (getenv(APART_VARIABLE))                                                                \
            name##_apart();                                                                        \
        else                                                                                       \
            run_apart(#name);                                                                      \
    }                                                                                              \
    static void name##_apart(void)

#endif
