#include "requests.h"

#include "sockets.h"

record_t request_of(const transport_t *transport, const char *text) {
    return repeated_part(bytes_of(text), transport->request_parts);
}

record_t reply_of(const transport_t *transport, const char *text) {
    return repeated_part(bytes_of(text), transport->reply_parts);
}

void expect_round_trip(link_t link, record_t question, record_t answer) {
    const zlink_completion_id_t id = send_request(link.sender, link.target, question);
    const incoming_t request = expect_record(link.receiver, question);
    if (is_zmp(transport_of(link.endpoint)))
        CHECK_BYTES(bytes_of_rid(request.source), bytes_of_rid(rid_of(link.sender)));
    send_reply(link.receiver, request, answer);
    expect_reply(link.sender, id, answer);
}

void expect_service(link_t link) {
    const transport_t *transport = transport_of(link.endpoint);
    expect_round_trip(link, request_of(transport, "question"), reply_of(transport, "answer"));
}

/* Bolt and HBase drop a request that expires unread, so a slow machine needs a longer timeout. */
incoming_t overdue_request(link_t link) {
    const record_t question = request_of(transport_of(link.endpoint), "overdue");
    for (uint32_t timeout_ms = 30;; timeout_ms *= 4) {
        const uint64_t expired = totals_of(link.receiver).dropped[ZLINK_DROP_EXPIRED];
        zlink_completion_id_t id;
        incoming_t request;
        zlink_recv_result_t result;
        CHECK_OK(try_request(link.sender, link.target, question, 0, timeout_ms, &id));
        WAIT_UNTIL(!(result = try_receive(link.receiver, ZLINK_RECV_FLAGS_DONTWAIT, &request)) ||
                   totals_of(link.receiver).dropped[ZLINK_DROP_EXPIRED] > expired);
        expect_outcome(link.sender, id, ZLINK_REQUEST_TIMED_OUT, NO_PARTS);
        if (result == ZLINK_RECV_OK)
            return request;
    }
}

void register_for_callers(const char *name, test_fn *run) {
    const pairing_t *dealer = pairing_named("dealer-router");
    const pairing_t *router = pairing_named("router-router");
    register_for_schemes(name, run, 0, dealer, dealer->name);
    register_for_transports(name, run, 0, router, router->name);
}
