/* Two of the library's sockets joined together, and the table of the ways to pair them. */
#ifndef LINKS_H
#define LINKS_H

#include "traffic.h"
#include "transports.h"

/* Binds one and connects the other, waits until both are ready, and returns the endpoint. */
const char *join_sockets(void *binder, void *connector, const transport_t *transport);

enum {
    PAIRING_DUPLEX = 1,   /* either side may send, and a full queue pushes back */
    PAIRING_ROUTED = 2,   /* DEALER and ROUTER: weights and flow state */
    PAIRING_REQUESTS = 4, /* the sender may make requests of the receiver */
    PAIRING_TOPICS = 8,   /* publisher and subscriber */
};

typedef struct {
    const char *name;
    zlink_socket_type_t sender;
    zlink_socket_type_t receiver;
    unsigned traits;
} pairing_t;

extern const pairing_t pairings[];
extern const size_t pairing_count;
const pairing_t *pairing_named(const char *name);

/* The sockets' routing ids are "sender" and "receiver". */
typedef struct {
    const pairing_t *pairing;
    void *sender;
    void *receiver;
    const zlink_routing_id_t *target; /* the receiver's id if the sender is a ROUTER, else NULL */
    const char *endpoint;
} link_t;

#define LINK_TOPIC "topic"

/* new_link makes the sockets, so that options can be set. join_link binds the receiver, connects
 * the sender and waits until a record would arrive. open_link does both. */
link_t new_link(const pairing_t *pairing);
void join_link(link_t *link, const transport_t *transport);
link_t open_link(const pairing_t *pairing, const transport_t *transport);
/* The same sockets with their roles exchanged; for duplex pairings. */
link_t reversed(link_t link);

/* Sends or publishes, as the sender's type requires. */
zlink_submit_result_t try_link_send(link_t link, record_t record, zlink_send_flags_t flags);
void link_send(link_t link, record_t record);
/* Sends the record and expects it at the receiver. */
void expect_delivery(link_t link, record_t record);

void register_for_pairings(const char *name, test_fn *run, unsigned pairing_traits,
                           unsigned transport_traits);

/* One test for each pairing and transport that have the traits. The body sees `pairing` and
 * `transport`. */
#define TEST_LINKS_WITH(name, pairing_traits, transport_traits)                                    \
    TEST_WITH_TWO(name, const transport_t *transport, const pairing_t *pairing,                    \
                  register_for_pairings(#name, name##_run, pairing_traits, transport_traits))

#define TEST_EACH_LINK(name) TEST_LINKS_WITH(name, 0, 0)
#define TEST_EACH_PAIRING(name, pairing_traits) TEST_LINKS_WITH(name, pairing_traits, 0)

#endif
