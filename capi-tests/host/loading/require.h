#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (printf("FAIL %s:%d: %s\n", __FILE__, __LINE__, #condition), exit(EXIT_FAILURE)))
