/* Requests between two of the library's sockets, on any scheme. */
#ifndef REQUESTS_H
#define REQUESTS_H

#include "links.h"

/* Records with as many parts as the scheme wants, each holding the text. */
record_t request_of(const transport_t *transport, const char *text);
record_t reply_of(const transport_t *transport, const char *text);

/* The sender asks, the receiver answers, and both records arrive. */
void expect_round_trip(link_t link, record_t question, record_t answer);
/* The same with any records that suit the link's endpoint. */
void expect_service(link_t link);
/* A request that the receiver has taken and the sender has seen time out. */
incoming_t overdue_request(link_t link);

void register_for_callers(const char *name, test_fn *run);

/* A DEALER on every scheme and a ROUTER on every transport, each before a ROUTER. The body sees
 * `pairing` and `transport`. */
#define TEST_EACH_CALLER(name)                                                                     \
    TEST_WITH_TWO(name, const transport_t *transport, const pairing_t *pairing,                    \
                  register_for_callers(#name, name##_run))

#endif
