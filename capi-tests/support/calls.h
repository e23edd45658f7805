/* Blocking calls that run on a thread of their own. */
#ifndef CALLS_H
#define CALLS_H

#include "links.h"

#include <stdatomic.h>

typedef struct call {
    /* Inputs. */
    int (*body)(struct call *);
    void *handle;
    link_t link;
    record_t record;
    const void *argument;
    /* Outputs, to be read after finish_call. */
    incoming_t incoming;
    completion_t completion;
    zlink_poller_event_t event;
    zlink_completion_id_t id;

    thread_t *thread;
    atomic_int thread_id;
    atomic_bool returned;
    int result;
    int error;
} call_t;

/* Runs `inputs.body`, and returns once it is asleep in the library. These all do the same. */
call_t *blocked_call(call_t inputs);
call_t *blocked_receive(void *socket);
call_t *blocked_completion(void *socket);
call_t *blocked_send(link_t link, record_t record);
call_t *blocked_request(link_t link, record_t record);
call_t *blocked_reply(void *router, const incoming_t *request, record_t record);
call_t *blocked_poller(void *poller);
call_t *blocked_poll(void *socket, short events);
call_t *blocked_term(void *context);

/* Runs it and does not wait. */
call_t *start_call(call_t inputs);
/* It has not returned after QUIET_MS. */
void expect_blocked(call_t *call);
/* Waits for the call, and gives its result and errno. */
int finish_call(call_t *call);

#endif
