/* Short names for the wire tests. */
#ifndef WIRE_H
#define WIRE_H

#include "scenarios.h"

#define PAIR ZLINK_SOCKET_PAIR
#define PUB ZLINK_SOCKET_PUB
#define SUB ZLINK_SOCKET_SUB
#define XPUB ZLINK_SOCKET_XPUB
#define XSUB ZLINK_SOCKET_XSUB
#define DEALER ZLINK_SOCKET_DEALER
#define ROUTER ZLINK_SOCKET_ROUTER

#define FOR_TYPES(name, ...) FOR_EACH(zlink_socket_type_t, name, __VA_ARGS__)
#define LANELESS_TYPES PAIR, PUB, SUB, XPUB, XSUB
#define ZMP_TYPES LANELESS_TYPES, DEALER, ROUTER

#endif
