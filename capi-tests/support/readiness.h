/* Polling, and the snapshots that clear its bits. */
#ifndef READINESS_H
#define READINESS_H

#include "raw_peer.h"

/* Which of these bits hold now; and a wait for one of them. */
short ready_now(void *socket, short events);
void await_readiness(void *socket, short events);
bool fd_readable(int fd, int timeout_ms);

/* These end with the test. */
void *test_poller(void);
void *test_timer(void);
/* A pipe: read from [0], write to [1]. Set an end to -1 after closing it. */
int *test_pipe(void);

zlink_poller_event_t await_poller(void *poller);
/* A wait of QUIET_MS reports nothing. */
void expect_quiet_poller(void *poller);

/* The one row of the socket's connection attempts, now or once it is in this state. */
zlink_connection_attempt_t only_attempt(void *socket);
zlink_connection_attempt_t await_attempt(void *socket, uint32_t state);
size_t attempt_count(void *socket);

/* The generation of the selected route to this peer, or 0 if there is none. */
uint64_t route_to(void *router, const char *id);

/* A watched STREAM socket in this mode, not yet bound. */
void *stream_socket(zlink_stream_recv_mode_t mode);

#endif
