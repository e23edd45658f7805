/* The one header that a contract test includes. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include "bytes.h"
#include "certificates.h"
#include "events.h"
#include "harness.h"
#include "layered_peer.h"
#include "links.h"
#include "raw_peer.h"
#include "sockets.h"
#include "traffic.h"
#include "transports.h"
#include "wire_checks.h"
#include "zmp_peer.h"

#endif
