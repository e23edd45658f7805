/* Ports that no other test can take, even while they are closed.
 *
 * A port that the kernel chose goes to anybody once it is free: binding it again may fail, and a
 * redial may reach a stranger. So each test program owns a block outside the kernel's range. */
#ifndef PORTS_H
#define PORTS_H

/* A port where nothing listens, and that this test has not had before; at most 256 a test. It is
 * safe on any thread and in forked children. */
int fresh_port(void);
/* "SCHEME://127.0.0.1:PORT" with such a port. */
const char *fresh_endpoint(const char *scheme);

/* For the harness: before the first test, and before each. */
void claim_port_block(void);
void renew_port_allowance(void);

#endif
