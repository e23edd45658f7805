// libzlink: brokerless messaging and RPC. Generated from src/ffi/ by `make header`; do not edit.
//
// Failures   A call that fails returns a result other than OK (or NULL, or -1) and sets errno;
//            zlink_last_error() names the cause. Every `error_out` is optional.
// Records    A record is one or more parts, each a zlink_msg_t. It arrives whole or not at all.
// Ownership  Every send takes all of its parts, whatever the result, and leaves them valid and
//            empty. To try again, keep a zlink_msg_copy. Received parts are the caller's to close.
// Threads    Any number of threads may send on a socket and configure it. One at a time may
//            receive its records (many with zlink_record_recv), and one its completions.
// Waiting    A blocking send or receive gives up after a second, unless ZLINK_OPT_SNDTIMEO or
//            ZLINK_OPT_RCVTIMEO says otherwise. Only zlink_record_recv starts with no limit.
// Handles    A closed or mistaken handle gives INVALID_HANDLE. A socket that lingers, or ended
//            within the last 250 ms, fails with ESHUTDOWN instead.

#ifndef ZLINK_H
#define ZLINK_H

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// The API level.
#define ZLINK_VERSION_MAJOR 1
#define ZLINK_VERSION_MINOR 26
#define ZLINK_VERSION_PATCH 0
#define ZLINK_MAKE_VERSION(major, minor, patch) ((major) * 10000 + (minor) * 100 + (patch))
#define ZLINK_VERSION \
  ZLINK_MAKE_VERSION(ZLINK_VERSION_MAJOR, ZLINK_VERSION_MINOR, ZLINK_VERSION_PATCH)

// This header has zlink_poller_new and its kin.
#define ZLINK_HAVE_POLLER 1

// This header has libzlink's additions to that API level. zlink_has() asks the loaded library.
#define ZLINK_HAVE_EXTENSIONS 1

// The library's own errno values. zmq.h has the same four.
#define ZLINK_HAUSNUMERO 156384712
#ifndef EFSM
#define EFSM (ZLINK_HAUSNUMERO + 51)
#define ENOCOMPATPROTO (ZLINK_HAUSNUMERO + 52)
#define ETERM (ZLINK_HAUSNUMERO + 53)
#define EMTHREAD (ZLINK_HAUSNUMERO + 54)
#endif

// Defaults of options.
#define ZLINK_IO_THREADS_DFLT 4
#define ZLINK_MAX_SOCKETS_DFLT 4095
#define ZLINK_THREAD_PRIORITY_DFLT (-1)
#define ZLINK_THREAD_SCHED_POLICY_DFLT (-1)
#define ZLINK_CTX_AUTO_HWM_ENABLE_DFLT 1
#define ZLINK_CTX_AUTO_HWM_RECALC_DEBOUNCE_MS_DFLT 3000
#define ZLINK_CTX_AUTO_HWM_PROFILE_DFLT ((zlink_auto_hwm_profile_t) 2)
#define ZLINK_CTX_AUTO_HWM_MEMORY_LIMIT_BYTES_DFLT ((uint64_t) 0)
#define ZLINK_CTX_AUTO_HWM_CORE_BUDGET_BYTES_DFLT ((uint64_t) 0)
#define ZLINK_HWM_BYTES_DFLT ((uint64_t) 4096000)

// Declared for source compatibility. No function takes them.
#define ZLINK_NULL 0
#define ZLINK_PLAIN 1

// One part of a record. Initialise it before use, and close it once for each time.
typedef struct zlink_msg_t {
  unsigned char _[64] __attribute__((aligned(sizeof(void *))));
} zlink_msg_t;

// Gives back a buffer that was lent to zlink_msg_init_data.
typedef void(zlink_free_fn)(void *data, void *hint);

// The body of a thread.
typedef void(zlink_thread_fn)(void *arg);

// Context options. Use zlink_ctx_set and zlink_ctx_get, or for uint64_t and bytes
// zlink_ctx_set_data and zlink_ctx_get_data. What must be set before the first socket must also
// be set before any AUTO_HWM option.
typedef enum zlink_ctx_option_t {
  // Stored, with no effect: a context has one background thread.
  ZLINK_IO_THREADS = 1, // int, 0 or more, default 4
  // Most sockets open at once. Set it before the first socket.
  ZLINK_MAX_SOCKETS = 2, // int, 1 to 65535, default 4095
  // The highest ZLINK_MAX_SOCKETS allowed.
  ZLINK_SOCKET_LIMIT = 3, // int, read-only
  // Scheduling policy of the background thread. Set it before the first socket.
  ZLINK_THREAD_SCHED_POLICY = 4, // int, 0 or more, default -1
  // The size of zlink_msg_t.
  ZLINK_MSG_T_SIZE = 6, // int, read-only
  // Text that starts the background thread's name. Set it before the first socket.
  ZLINK_THREAD_NAME_PREFIX = 9, // bytes, up to 16 bytes, empty by default
  // When off, later sockets start with ZLINK_OPT_LINGER 0.
  ZLINK_CTX_OPT_BLOCKY = 10, // bool, default 1
  // Choose queue limits automatically, from a memory budget, for sockets that have not set
  // their own.
  ZLINK_CTX_OPT_AUTO_HWM_ENABLE = 12, // bool, default 1
  // Milliseconds to wait after options or connections change before automatic queue limits
  // are recalculated.
  ZLINK_CTX_OPT_AUTO_HWM_RECALC_DEBOUNCE_MS = 14, // int, 0 or more, default 3000
  // How generous automatic queue limits are: a zlink_auto_hwm_profile_t.
  ZLINK_CTX_OPT_AUTO_HWM_PROFILE = 17, // int, 0 to 3, default 2
  // The amount of memory that the budget is a share of. With 0 the library detects it.
  ZLINK_CTX_OPT_AUTO_HWM_MEMORY_LIMIT_BYTES = 19, // uint64_t, default 0
  // The budget for all queues together; 0 derives it from the profile.
  ZLINK_CTX_OPT_AUTO_HWM_CORE_BUDGET_BYTES = 21, // uint64_t, default 0
  // Scheduling priority of the background thread. Set it before the first socket.
  ZLINK_THREAD_PRIORITY = 22, // int, 0 or more, default -1
  // Adds a CPU to those that the background thread runs on. Set it before the first socket.
  ZLINK_THREAD_AFFINITY_CPU_ADD = 7, // int, 0 or more, write-only
  // Takes back a CPU that was added.
  ZLINK_THREAD_AFFINITY_CPU_REMOVE = 8, // int, 0 or more, write-only
} zlink_ctx_option_t;

// Socket options. Use zlink_set_option and zlink_get_option.
typedef enum zlink_option_t {
  // Bytes that may be queued for one peer; 0 is no limit. Until you set it, the limit is
  // automatic, although the option reads as its default. Until then a publisher also has a
  // backlog of 64 MiB.
  ZLINK_OPT_SNDHWM = 0x300F, // uint64_t, default 4096000
  // Bytes that may queue from one peer; 0 is no limit. Automatic until set, as SNDHWM is.
  ZLINK_OPT_RCVHWM = 0x3010, // uint64_t, default 4096000
  // Milliseconds that a blocking receive waits; -1 is for ever.
  ZLINK_OPT_RCVTIMEO = 0x3012, // int, -1 or more, default 1000
  // Milliseconds that a blocking send waits; -1 is for ever.
  ZLINK_OPT_SNDTIMEO = 0x3013, // int, -1 or more, default 1000
  // Largest record that a peer may send, in bytes; 0 or less is no limit.
  ZLINK_OPT_MAXMSGSIZE = 0x300E, // int64_t, default 268435456
  // Kernel send buffer in bytes; -1 lets the system choose.
  ZLINK_OPT_SNDBUF = 0x3005, // int, -1 or more, default -1
  // Kernel receive buffer in bytes; -1 lets the system choose.
  ZLINK_OPT_RCVBUF = 0x3006, // int, -1 or more, default -1
  // What a ROUTER does when a second peer has the same routing id: a
  // zlink_rid_duplicate_policy_t.
  ZLINK_OPT_RID_DUPLICATE_POLICY = 0x3033, // int, 0 to 1, default 0
  // Send properties in the handshake. DEALER and ROUTER always do.
  ZLINK_OPT_ZMP_METADATA = 0x3030, // bool, default 0
  // The only network interface that later binds and connects use.
  ZLINK_OPT_BINDTODEVICE = 0x3027, // string, up to 15 bytes, empty by default
  // On PUB and SUB, queue only the newest record of each topic. A DEALER refuses it. Other
  // types, XPUB and XSUB among them, accept it and do not conflate.
  ZLINK_OPT_CONFLATE = 0x301B, // bool, default 0
  // Whether a blocking send retries when it finds no peer: a zlink_submit_retry_mode_t.
  // A ROUTER retries only for a routing id that one of its connects may lead to.
  ZLINK_OPT_SUBMIT_RETRY_MODE = 0x3037, // int, 0 to 1, default 0
  // Milliseconds allowed for those retries; 0 is no retry.
  ZLINK_OPT_SUBMIT_RETRY_TIMEOUT = 0x3038, // int, 0 or more, default 0
  // How many tries may follow the first.
  ZLINK_OPT_SUBMIT_RETRY_ATTEMPTS = 0x3039, // int, 0 to 16, default 0
  // Stored, with no effect.
  // Only on PAIR, DEALER, ROUTER, STREAM.
  ZLINK_OPT_PENDING_MAX_MSGS = 0x303A, // uint64_t, default 0
  // Stored, with no effect.
  // Only on PAIR, DEALER, ROUTER, STREAM.
  ZLINK_OPT_PENDING_MAX_BYTES = 0x303B, // uint64_t, default 0
  // Milliseconds for which unsent records are still delivered after zlink_close; -1 is for
  // ever. The default is 0 on SUB and XSUB, and when ZLINK_CTX_OPT_BLOCKY is off.
  ZLINK_OPT_LINGER = 0x300A, // int, -1 or more, default -1
  // Milliseconds to pause before a redial. A random time of up to the same length is added.
  // With 0 or -1 the socket never redials.
  ZLINK_OPT_RECONNECT_IVL = 0x300B, // int, -1 or more, default 100
  // If positive, the pause before a redial doubles after each failure, up to this many
  // milliseconds. The pause is still partly random.
  ZLINK_OPT_RECONNECT_IVL_MAX = 0x300D, // int, 0 or more, default 0
  // Milliseconds allowed for one dial; 0 leaves it to the system.
  ZLINK_OPT_CONNECT_TIMEOUT = 0x3024, // int, 0 or more, default 0
  // Milliseconds allowed for a handshake; 0 is no limit. A STREAM client that the program
  // has closed is also cut off if it reads nothing for this long.
  ZLINK_OPT_HANDSHAKE_IVL = 0x301D, // int, 0 or more, default 30000
  // Length of the listen queue. Starts at 65536 on STREAM.
  ZLINK_OPT_BACKLOG = 0x300C, // int, 0 or more, default 100
  // When on, a PAIR does not queue records while it is still dialling. Other sockets never
  // queue them then.
  ZLINK_OPT_IMMEDIATE = 0x3019, // bool, default 0
  // Use IPv6 addresses too. A connect to one in brackets works without it.
  ZLINK_OPT_IPV6 = 0x301A, // bool, default 0
  // The IP type-of-service field.
  ZLINK_OPT_TOS = 0x301C, // int, 0 or more, default 0
  // Stored, with no effect: a context has one background thread.
  ZLINK_OPT_AFFINITY = 0x3001, // uint64_t, default 0
  // 1 turns Nagle's algorithm off, 0 turns it on, -1 leaves it alone.
  ZLINK_OPT_TCP_NODELAY = 0x3031, // int, -1 to 1, default 1
  // TCP keep-alive: 0 is off; 1 and -1 are on. A host that leaves sent data unacknowledged
  // is given the same total time as one that does not answer the probes.
  ZLINK_OPT_TCP_KEEPALIVE = 0x3015, // int, -1 to 1, default -1
  // Unanswered keep-alive probes that end a connection; -1 is 3.
  ZLINK_OPT_TCP_KEEPALIVE_CNT = 0x3016, // int, -1 or more, default -1
  // Idle seconds before the first keep-alive probe; -1 is 30.
  ZLINK_OPT_TCP_KEEPALIVE_IDLE = 0x3017, // int, -1 or more, default -1
  // Seconds between keep-alive probes; -1 is 10.
  ZLINK_OPT_TCP_KEEPALIVE_INTVL = 0x3018, // int, -1 or more, default -1
  // Milliseconds for which sent data may stay unacknowledged before the connection ends.
  // This also ends a living peer that does not read. With 0, only the keep-alive time
  // applies.
  ZLINK_OPT_TCP_MAXRT = 0x3025, // int, 0 or more, default 0
  // Deliver the records that match no filter. Set it on both PUB and SUB.
  ZLINK_OPT_INVERT_MATCHING = 0x3020, // bool, default 0
  // Stored, with no effect: there is no multicast transport.
  ZLINK_OPT_RATE = 0x3003, // int, 1 or more, default 100
  // Stored, with no effect.
  ZLINK_OPT_RECOVERY_IVL = 0x3004, // int, 0 or more, default 10000
  // Stored, with no effect.
  ZLINK_OPT_MULTICAST_HOPS = 0x3011, // int, 1 or more, default 1
  // Stored, with no effect.
  ZLINK_OPT_MULTICAST_MAXTPDU = 0x3026, // int, 1 or more, default 1500
  // Path of this socket's PEM certificate chain.
  ZLINK_OPT_TLS_CERT = 0x3028, // string, up to 256 bytes, empty by default
  // Path of this socket's PEM private key.
  ZLINK_OPT_TLS_KEY = 0x3029, // string, up to 256 bytes, empty by default
  // Path of the PEM certificates that peers are checked against.
  ZLINK_OPT_TLS_CA = 0x302A, // string, up to 256 bytes, empty by default
  // Check the peer's certificate.
  ZLINK_OPT_TLS_VERIFY = 0x302B, // bool, default 1
  // Accept only clients with a certificate signed by ZLINK_OPT_TLS_CA.
  ZLINK_OPT_TLS_REQUIRE_CLIENT_CERT = 0x302C, // bool, default 0
  // The name that the server's certificate must carry; empty is the endpoint's host.
  ZLINK_OPT_TLS_HOSTNAME = 0x302D, // string, up to 256 bytes, empty by default
  // Whether a client trusts the system's root certificates. If ZLINK_OPT_TLS_CA is set, the
  // default does not apply: set this option explicitly to trust both.
  ZLINK_OPT_TLS_TRUST_SYSTEM = 0x302E, // bool, default 1
  // The password of an encrypted ZLINK_OPT_TLS_KEY.
  ZLINK_OPT_TLS_PASSWORD = 0x302F, // string, up to 256 bytes, empty by default
  // Poll for some microseconds before sleeping, which shortens round trips.
  ZLINK_OPT_BUSY_POLL = 0x3800, // bool, default 1
  // The most bytes that the socket's pool of shared messages may take. Past that, and with 0,
  // zlink_msg_init_shared makes ordinary messages.
  ZLINK_OPT_SHARED_POOL_BYTES = 0x3854, // uint64_t, default 268435456
  // When an ipc connection between two libzlink sockets moves to shared memory: 0 never,
  // 1 once it is busy, 2 at once.
  ZLINK_OPT_SHARED_MEMORY = 0x3850, // int, 0 to 2, default 1
  // The origins of other sites whose pages may open a WebSocket here, separated by commas or
  // spaces. A * admits all.
  ZLINK_OPT_WS_ORIGINS = 0x3801, // string, up to 4096 bytes, empty by default
  // The WebSocket subprotocols that this socket speaks, best first, separated by commas or
  // spaces. A connect offers them all. A bind picks one, and a * matches the client's first
  // offer.
  ZLINK_OPT_WS_PROTOCOLS = 0x3802, // string, up to 4096 bytes, empty by default
  // A WebSocket sends a ping when it has sent nothing for this many milliseconds; 0 sends
  // none.
  ZLINK_OPT_WS_PING_IVL = 0x380F, // int, 0 or more, default 30000
  // What the socket is called in metrics. Peers never see it.
  ZLINK_OPT_NAME = 0x3860, // string, up to 255 bytes, empty by default
  // A later connect to a host name makes one connection to each of its addresses, and follows
  // the name as they change.
  // Only on DEALER, ROUTER, PUB, SUB, XPUB, XSUB.
  ZLINK_OPT_ALL_ADDRESSES = 0x3861, // bool, default 0
  // Milliseconds between the lookups of such a name; with 0, only a failure brings one.
  ZLINK_OPT_RESOLVE_IVL = 0x3862, // int, 0 or more, default 10000
  // The Bolt version of our calls: a zlink_bolt_version_t.
  ZLINK_OPT_BOLT_VERSION = 0x3810, // int, 1 to 3, default 1
  // Whether our Bolt calls ask for a CRC-32: 1 is yes, 0 is no, and -1 is only in version
  // 2.2. With 1, a call in version 1 fails with EINVAL.
  ZLINK_OPT_BOLT_CRC = 0x3811, // int, -1 to 1, default -1
  // The label on the content of our Bolt calls, such as a zlink_bolt_codec_t.
  ZLINK_OPT_BOLT_CODEC = 0x3812, // int, 0 to 255, default 1
  // Milliseconds without reading, or without writing, before a dialled Bolt connection sends
  // a heartbeat; 0 sends none. It also paces the heartbeats to a peer whose oneways are being
  // slowed.
  ZLINK_OPT_BOLT_HEARTBEAT_IVL = 0x3813, // int, 0 or more, default 15000
  // Milliseconds that a Bolt peer has to answer a heartbeat.
  ZLINK_OPT_BOLT_HEARTBEAT_TIMEOUT = 0x3814, // int, 1 or more, default 1000
  // Unanswered heartbeats in a row that end a Bolt connection.
  ZLINK_OPT_BOLT_HEARTBEAT_MISSES = 0x3815, // int, 1 or more, default 3
  // An accepted Bolt connection ends when it has been idle for this many milliseconds with
  // no call in progress; 0 is no limit.
  ZLINK_OPT_BOLT_IDLE_TIMEOUT = 0x3816, // int, 0 or more, default 90000
  // The HBase service that a client calls.
  // Only on DEALER.
  ZLINK_OPT_HBASE_SERVICE = 0x3820, // string, 1 to 255 bytes, default "ClientService"
  // The user that an HBase client claims to be.
  // Only on DEALER.
  ZLINK_OPT_HBASE_USER = 0x3821, // string, 1 to 255 bytes, default "zlink"
  // The layout of an HBase client's cell blocks: a zlink_hbase_codec_t.
  // Only on DEALER.
  ZLINK_OPT_HBASE_CODEC = 0x3822, // int, 0 to 5, default 1
  // How an HBase client's cell blocks travel: a zlink_hbase_compressor_t. It needs a codec.
  // Only on DEALER.
  ZLINK_OPT_HBASE_COMPRESSOR = 0x3823, // int, 0 to 6, default 0
  // The priority of an HBase client's calls: 0 is normal and 200 is high.
  // Only on DEALER.
  ZLINK_OPT_HBASE_PRIORITY = 0x3824, // int, 0 or more, default 0
  // The HBase release that a client asks to be treated as. With an empty one, HBase puts a
  // Get's cells in the response and not in a block.
  // Only on DEALER.
  ZLINK_OPT_HBASE_CLIENT_VERSION = 0x3825, // string, up to 255 bytes, default "2.6.0"
  // The services that an HBase server accepts, with commas between them.
  // Only on ROUTER.
  ZLINK_OPT_HBASE_SERVICES = 0x3826, // string, 1 to 511 bytes, default "ClientService"
  // What an HBase server tells a client that asks for the cluster's id.
  // Only on ROUTER.
  ZLINK_OPT_HBASE_CLUSTER_ID = 0x3827, // string, 1 to 255 bytes, default "zlink"
  // An HBase request may have a fourth part: the RPCTInfo of its header, with its trace id.
  // Only on DEALER, ROUTER.
  ZLINK_OPT_HBASE_TRACE = 0x3828, // bool, default 0
  // The Kerberos principal of an HBase client's server, such as hbase/_HOST@REALM, where _HOST
  // is the endpoint's host. Empty is SIMPLE authentication.
  // Only on DEALER.
  ZLINK_OPT_HBASE_PRINCIPAL = 0x3829, // string, up to 1024 bytes, empty by default
  // Treat a message from a ZeroMQ DEALER or ROUTER as a request if it has an empty frame
  // before its last frame. The frames up to the empty one are its envelope. Use this for REQ
  // clients behind a ZeroMQ proxy.
  // Only on ROUTER.
  ZLINK_OPT_ZMTP_ENVELOPES = 0x3840, // bool, default 0
  // A call or a request fails at once while every endpoint is refusing.
  // Only on DEALER, ROUTER.
  ZLINK_OPT_FAIL_FAST = 0x385C, // bool, default 0
  // The socket's zlink_socket_type_t.
  ZLINK_OPT_TYPE = 0x3009, // int, read-only
  // ZLINK_POLLIN and ZLINK_POLLOUT as they stand now.
  ZLINK_OPT_EVENTS = 0x3008, // int, read-only
  // A descriptor for an event loop: readable exactly while a record or completion waits.
  ZLINK_OPT_FD = 0x3007, // int, read-only
  // A faster descriptor for an event loop: readable while a record or completion waits, and
  // also when a receive that does not wait has I/O to do, so that receive may find nothing.
  ZLINK_OPT_LOOP_FD = 0x3864, // int, read-only
  // Which of ZLINK_POLLIN and ZLINK_POLLCOMPLETION keep ZLINK_OPT_LOOP_FD readable; by
  // default, both.
  ZLINK_OPT_LOOP_EVENTS = 0x3865, // int, default 33
  // The endpoint last bound or connected, with wildcards filled in.
  ZLINK_OPT_LAST_ENDPOINT = 0x3014, // string, read-only
} zlink_option_t;

// ROUTER options. Use zlink_set_router_option and zlink_get_router_option.
typedef enum zlink_router_option_t {
  // A send to an unknown routing id fails; when off, the record is dropped.
  ZLINK_ROUTER_OPT_MANDATORY = 0x3101, // bool, default 1
  // Send one empty record at the start of each connection, so that a ROUTER learns of this
  // socket at once.
  ZLINK_ROUTER_OPT_PROBE = 0x3103, // bool, default 0
  // The routing id by which this ROUTER knows the peer of its next zlink_connect.
  ZLINK_ROUTER_OPT_CONNECT_ROUTING_ID = 0x3104, // bytes, 1 to 255 bytes, write-only
  // Milliseconds allowed for a request whose own timeout is 0.
  ZLINK_ROUTER_OPT_REQUEST_TIMEOUT_MS = 0x3105, // int, 0 or more, default 5000
  // The share of their records that peers should send here; 0 asks for none.
  ZLINK_ROUTER_OPT_WEIGHT = 0x3106, // int, 0 to 10000, default 100
} zlink_router_option_t;

// DEALER options. Use zlink_set_dealer_option and zlink_get_dealer_option.
typedef enum zlink_dealer_option_t {
  // Send one empty record at the start of each connection, so that a ROUTER learns of this
  // socket at once.
  ZLINK_DEALER_OPT_PROBE = 0x3201, // bool, default 0
  // Milliseconds allowed for a request whose own timeout is 0.
  ZLINK_DEALER_OPT_REQUEST_TIMEOUT_MS = 0x3202, // int, 0 or more, default 5000
  // The share of their records that peers should send here; 0 asks for none.
  ZLINK_DEALER_OPT_WEIGHT = 0x3203, // int, 0 to 10000, default 100
} zlink_dealer_option_t;

// PUB and XPUB options. Use zlink_set_pub_option and zlink_get_pub_option.
typedef enum zlink_pub_option_t {
  // XPUB reports every subscribe, not only a filter's first. Turns VERBOSER off.
  ZLINK_PUB_OPT_VERBOSE = 0x3301, // bool, default 0
  // XPUB reports every subscribe and every unsubscribe. Sets VERBOSE to the same value.
  ZLINK_PUB_OPT_VERBOSER = 0x3302, // bool, default 0
  // Subscriptions take effect only when the program approves them.
  ZLINK_PUB_OPT_MANUAL = 0x3303, // bool, default 0
  // As MANUAL. In addition, the first publish after a subscribe event goes only to that
  // subscriber, if its topic matches the event's filter or one approved since.
  ZLINK_PUB_OPT_MANUAL_LAST_VALUE = 0x3304, // bool, default 0
  // When a subscriber's queue is full, a publish waits or fails as a send does. A subscriber
  // then misses only records that are over its size limit.
  ZLINK_PUB_OPT_NODROP = 0x3305, // bool, default 0
  // Sent to each new subscriber, unless empty.
  ZLINK_PUB_OPT_WELCOME_MSG = 0x3306, // bytes, empty by default
  // The number of distinct filters.
  ZLINK_PUB_OPT_TOPICS_COUNT = 0x3307, // int, read-only
  // In manual mode, gives this filter to the peer of the last event received.
  ZLINK_PUB_OPT_APPROVE_SUBSCRIBE = 0x3308, // bytes, write-only
  // In manual mode, takes this filter from the peer of the last event received.
  ZLINK_PUB_OPT_REJECT_SUBSCRIBE = 0x3309, // bytes, write-only
} zlink_pub_option_t;

// STREAM options. Use zlink_set_stream_option and zlink_get_stream_option.
typedef enum zlink_stream_option_t {
  // In raw mode, report each connect and disconnect as an empty record. Set before bind.
  ZLINK_STREAM_OPT_NOTIFY = 0x3501, // bool, default 0
  // How input is cut into records: a zlink_stream_recv_mode_t. Must be set before bind.
  ZLINK_STREAM_OPT_RECV_MODE = 0x3502, // int, 1 to 3, default 0
} zlink_stream_option_t;

// SUB and XSUB options. Use zlink_set_sub_option and zlink_get_sub_option.
typedef enum zlink_sub_option_t {
  // The number of distinct filters.
  ZLINK_SUB_OPT_TOPICS_COUNT = 0x3400, // int, read-only
} zlink_sub_option_t;

// The `abi_version` of a zlink_auto_hwm_budget_snapshot_t.
#define ZLINK_AUTO_HWM_BUDGET_SNAPSHOT_ABI_V1 1

// Automatic limits are on.
#define ZLINK_AUTO_HWM_BUDGET_FLAG_PLANNING_ACTIVE 1

// The least limits of all queues exceed the budget.
#define ZLINK_AUTO_HWM_BUDGET_FLAG_INSUFFICIENT 2

// No queue is unlimited, so the totals are bounds.
#define ZLINK_AUTO_HWM_BUDGET_FLAG_AGGREGATE_HWM_VALID 4

// A total stopped at UINT64_MAX.
#define ZLINK_AUTO_HWM_BUDGET_FLAG_AGGREGATE_OVERFLOW 8

// The CONNECTION_READY event is for a peer that became usable.
#define ZLINK_MONITOR_EVENT_FLAG_CONNECTION_READY_EDGE 1

// After this resume, nothing else blocks sending to the peer.
#define ZLINK_MONITOR_EVENT_FLAG_SEND_FLOW_WRITABLE 2

// The epoch of this pause or resume was not above the last one.
#define ZLINK_MONITOR_EVENT_FLAG_FLOW_STATE_STALE_EPOCH 8

// The `abi_version` of a zlink_monitor_status_t.
#define ZLINK_MONITOR_STATUS_ABI_VERSION 4

// The result of closing or destroying something.
typedef enum zlink_close_result_t {
  ZLINK_CLOSE_OK = 0,
  // It is in use, and stays open.
  ZLINK_CLOSE_BUSY = 401,
  ZLINK_CLOSE_SHUTDOWN = 402,
  ZLINK_CLOSE_INVALID_HANDLE = 403,
  ZLINK_CLOSE_INTERNAL_ERROR = 404,
} zlink_close_result_t;

// The result of every other call that can fail.
typedef enum zlink_config_result_t {
  ZLINK_CONFIG_OK = 0,
  ZLINK_CONFIG_INVALID_HANDLE = 701,
  ZLINK_CONFIG_INVALID_ARGUMENT = 702,
  ZLINK_CONFIG_NOT_SUPPORTED = 703,
  // An internal error, or ETERM or ENOMEM.
  ZLINK_CONFIG_INTERNAL_ERROR = 704,
  ZLINK_CONFIG_INVALID_STATE = 705,
  ZLINK_CONFIG_NOT_FOUND = 706,
  ZLINK_CONFIG_CONFLICT = 707,
  // The call's size output says how much space is needed.
  ZLINK_CONFIG_BUFFER_TOO_SMALL = 708,
  // Another thread is using the object.
  ZLINK_CONFIG_BUSY = 709,
} zlink_config_result_t;

// A socket's messaging pattern.
typedef enum zlink_socket_type_t {
  // Reserved; it cannot be created.
  ZLINK_SOCKET_ANY = 0,
  // Talks to one other PAIR.
  ZLINK_SOCKET_PAIR = 4097,
  // Sends each record to every subscriber whose filter matches its topic.
  ZLINK_SOCKET_PUB = 4098,
  // Receives the topics that it subscribes to.
  ZLINK_SOCKET_SUB = 4099,
  // Spreads records and requests over its peers by weight. Requests pass over slow peers.
  ZLINK_SOCKET_DEALER = 4100,
  // Addresses peers by routing id, and answers requests.
  ZLINK_SOCKET_ROUTER = 4101,
  // A PUB that also reports subscriptions.
  ZLINK_SOCKET_XPUB = 4102,
  // A SUB that leaves all filtering to the publisher.
  ZLINK_SOCKET_XSUB = 4103,
  // Exchanges plain bytes with clients that are not zlink sockets.
  ZLINK_SOCKET_STREAM = 4104,
} zlink_socket_type_t;

// The result of a bind.
typedef enum zlink_bind_result_t {
  ZLINK_BIND_OK = 0,
  ZLINK_BIND_INVALID_ARGUMENT = 501,
  ZLINK_BIND_ADDR_IN_USE = 502,
  // The scheme is unknown, not in this build, or not for this type of socket.
  ZLINK_BIND_NOT_SUPPORTED = 503,
  ZLINK_BIND_INVALID_HANDLE = 504,
  // Any other errno, such as EACCES for a privileged port.
  ZLINK_BIND_INTERNAL_ERROR = 505,
} zlink_bind_result_t;

// The result of a connect, disconnect or unbind.
typedef enum zlink_connect_result_t {
  ZLINK_CONNECT_OK = 0,
  ZLINK_CONNECT_INVALID_ARGUMENT = 601,
  ZLINK_CONNECT_NOT_SUPPORTED = 602,
  ZLINK_CONNECT_INVALID_HANDLE = 603,
  ZLINK_CONNECT_INTERNAL_ERROR = 604,
  // The socket has no such endpoint or peer to remove.
  ZLINK_CONNECT_NOT_FOUND = 605,
  ZLINK_CONNECT_CONFLICT = 606,
  ZLINK_CONNECT_BUSY = 607,
  ZLINK_CONNECT_AUTH_FAILED = 608,
} zlink_connect_result_t;

// Whether a socket wants its peers to send.
typedef enum zlink_receive_flow_state_t {
  ZLINK_RECEIVE_FLOW_RUNNING = 0,
  ZLINK_RECEIVE_FLOW_PAUSED = 1,
} zlink_receive_flow_state_t;

// The result of a send, request, reply or publish.
typedef enum zlink_submit_result_t {
  ZLINK_SUBMIT_OK = 0,
  // No peer had room, or none was connected. Nothing was sent.
  ZLINK_SUBMIT_BACKPRESSURED = 1,
  // The peer that it is for is not connected.
  ZLINK_SUBMIT_NOT_CONNECTED = 2,
  // The target or the reply token is unknown, or this program has removed it.
  ZLINK_SUBMIT_NOT_FOUND = 3,
  // The context has been shut down, or the socket is closing.
  ZLINK_SUBMIT_TERMINATED = 4,
  // The handle is invalid, a part is not initialised, or a required pointer is NULL.
  ZLINK_SUBMIT_INVALID_HANDLE = 5,
  // An argument is invalid, or the record is too large (EMSGSIZE).
  ZLINK_SUBMIT_INVALID_ARGUMENT = 6,
  // This type of socket, or the peer's protocol, has no such call.
  ZLINK_SUBMIT_NOT_SUPPORTED = 7,
  // Another thread is replying with this token.
  ZLINK_SUBMIT_INVALID_STATE = 8,
  // Never reported.
  ZLINK_SUBMIT_THREAD_VIOLATION = 9,
  ZLINK_SUBMIT_OUT_OF_MEMORY = 10,
  // Never reported.
  ZLINK_SUBMIT_SEQ_EXHAUSTED = 11,
  ZLINK_SUBMIT_INTERNAL_ERROR = 12,
  // The target of a request is not a ROUTER, or every ROUTER has weight 0.
  ZLINK_SUBMIT_NOT_ADMITTED = 13,
} zlink_submit_result_t;

// Whether a send may wait, for up to ZLINK_OPT_SNDTIMEO. DONTWAIT is also called ZLINK_DONTWAIT.
enum zlink_send_flags_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  ZLINK_SEND_FLAGS_NONE = 0,
  ZLINK_SEND_FLAGS_DONTWAIT = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum zlink_send_flags_t zlink_send_flags_t;
#else
typedef uint32_t zlink_send_flags_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The result of a receive.
typedef enum zlink_recv_result_t {
  ZLINK_RECV_OK = 0,
  // Nothing was waiting, or nothing came within ZLINK_OPT_RCVTIMEO.
  ZLINK_RECV_NO_DATA = 201,
  // Another thread is receiving.
  ZLINK_RECV_BUSY = 202,
  // The context has been shut down, or the socket has drained.
  ZLINK_RECV_TERMINATED = 203,
  ZLINK_RECV_INVALID_HANDLE = 204,
  // This type of socket receives with another call.
  ZLINK_RECV_NOT_SUPPORTED = 205,
  ZLINK_RECV_INTERNAL_ERROR = 206,
  // The record stays in the queue, and the call's outputs say how much space it needs.
  ZLINK_RECV_BUFFER_TOO_SMALL = 207,
  // The call is not valid now, or an argument is invalid, such as a completion that has not been
  // closed.
  ZLINK_RECV_INVALID_STATE = 208,
} zlink_recv_result_t;

// Whether a receive may wait, for up to ZLINK_OPT_RCVTIMEO.
enum zlink_recv_flags_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  ZLINK_RECV_FLAGS_NONE = 0,
  ZLINK_RECV_FLAGS_DONTWAIT = 1,
  // Only for zlink_record_recv: obey ZLINK_OPT_RCVTIMEO even at its default, as the other
  // receives do. An addition.
  ZLINK_RECV_FLAGS_TIMED = 256,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum zlink_recv_flags_t zlink_recv_flags_t;
#else
typedef uint32_t zlink_recv_flags_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a completion reports.
typedef enum zlink_completion_kind_t {
  // Never reported.
  ZLINK_COMPLETION_SEND = 1,
  // A request has ended: see `request_result`.
  ZLINK_COMPLETION_REQUEST = 2,
  // A wait for room has ended: see `send_result`.
  ZLINK_COMPLETION_WRITABLE = 3,
} zlink_completion_kind_t;

// How a wait for room ended.
typedef enum zlink_send_complete_result_t {
  // There is room, so try the send again. Nothing was sent, and the room is not reserved.
  ZLINK_SEND_ADMITTED = 0,
  // The target was unbound or disconnected by this program.
  ZLINK_SEND_NOT_FOUND = 801,
  // The target has gone, and either it had dialled this socket or its routing id cannot come
  // back.
  ZLINK_SEND_NOT_CONNECTED = 802,
  // Never reported.
  ZLINK_SEND_TIMED_OUT = 803,
} zlink_send_complete_result_t;

// How a request ended. A peer's error reply is mapped from its errno.
typedef enum zlink_request_result_t {
  ZLINK_REQUEST_OK = 0,
  // No reply came in time.
  ZLINK_REQUEST_TIMED_OUT = 101,
  // The target is unknown, or this program has removed its endpoint or peer.
  ZLINK_REQUEST_NOT_FOUND = 102,
  ZLINK_REQUEST_TERMINATED = 103,
  // The reply was malformed, or did not fit the requester's protocol.
  ZLINK_REQUEST_PROTOCOL_ERROR = 104,
  // An errno that has no result of its own.
  ZLINK_REQUEST_INTERNAL_ERROR = 105,
  ZLINK_REQUEST_REJECTED = 106,
  ZLINK_REQUEST_CONFLICT = 107,
  // A server or a broker turned it away. It has not run.
  ZLINK_REQUEST_BUSY = 108,
  // Its connection ended, or every endpoint of a zlink_call was refusing.
  ZLINK_REQUEST_NOT_CONNECTED = 109,
  ZLINK_REQUEST_INVALID_ARGUMENT = 110,
  ZLINK_REQUEST_INVALID_STATE = 111,
  ZLINK_REQUEST_NOT_SUPPORTED = 112,
  // No peer had room for a zlink_call. It has not run.
  ZLINK_REQUEST_BACKPRESSURED = 113,
  // The program ended it with zlink_request_cancel. An addition.
  ZLINK_REQUEST_CANCELLED = 180,
} zlink_request_result_t;

// What a poller's event is about. A monitor counts as a socket.
typedef enum zlink_poller_source_kind_t {
  ZLINK_POLLER_SOURCE_SOCKET = 1,
  ZLINK_POLLER_SOURCE_FD = 2,
  ZLINK_POLLER_SOURCE_TIMER = 3,
} zlink_poller_source_kind_t;

// What a monitor watches.
typedef enum zlink_monitor_source_kind_t {
  ZLINK_MONITOR_SOURCE_SOCKET = 1,
} zlink_monitor_source_kind_t;

// Each level includes those before it. An addition.
typedef enum zlink_log_level_t {
  ZLINK_LOG_OFF = 0,
  // Faults in the library.
  ZLINK_LOG_ERROR = 1,
  // Failed connections, lost records and timeouts.
  ZLINK_LOG_WARN = 2,
  // Listening, peers that come and go, draining; records that nobody wanted.
  ZLINK_LOG_INFO = 3,
  // Every repeat of a failure; weights and pauses; conflation.
  ZLINK_LOG_DEBUG = 4,
} zlink_log_level_t;

// The status of a Bolt response. An addition.
typedef enum zlink_bolt_status_t {
  ZLINK_BOLT_SUCCESS = 0,
  ZLINK_BOLT_ERROR = 1,
  ZLINK_BOLT_SERVER_EXCEPTION = 2,
  ZLINK_BOLT_UNKNOWN = 3,
  ZLINK_BOLT_SERVER_THREADPOOL_BUSY = 4,
  ZLINK_BOLT_ERROR_COMM = 5,
  ZLINK_BOLT_NO_PROCESSOR = 6,
  ZLINK_BOLT_TIMEOUT = 7,
  ZLINK_BOLT_CLIENT_SEND_ERROR = 8,
  ZLINK_BOLT_CODEC_EXCEPTION = 9,
  ZLINK_BOLT_CONNECTION_CLOSED = 16,
  ZLINK_BOLT_SERVER_SERIAL_EXCEPTION = 17,
  ZLINK_BOLT_SERVER_DESERIAL_EXCEPTION = 18,
} zlink_bolt_status_t;

// The layout of a cell block. With NONE there are no blocks, and cells travel in the protobuf.
typedef enum zlink_hbase_codec_t {
  ZLINK_HBASE_CODEC_NONE = 0,
  ZLINK_HBASE_CODEC_KEY_VALUE = 1,
  ZLINK_HBASE_CODEC_KEY_VALUE_WITH_TAGS = 2,
  ZLINK_HBASE_CODEC_CELL = 3,
  ZLINK_HBASE_CODEC_CELL_WITH_TAGS = 4,
  ZLINK_HBASE_CODEC_MESSAGE = 5,
} zlink_hbase_codec_t;

// How generous automatic queue limits are.
typedef enum zlink_auto_hwm_profile_t {
  // 2% of memory, 32 KiB to 512 KiB a queue.
  ZLINK_AUTO_HWM_PROFILE_COMPACT = 0,
  // 3% of memory, 32 KiB to 2 MiB a queue.
  ZLINK_AUTO_HWM_PROFILE_LOW_LATENCY = 1,
  // 5% of memory, 64 KiB to 1 MiB a queue.
  ZLINK_AUTO_HWM_PROFILE_BALANCED = 2,
  // 8% of memory, 128 KiB to 8 MiB a queue.
  ZLINK_AUTO_HWM_PROFILE_THROUGHPUT = 3,
} zlink_auto_hwm_profile_t;

// Why queue limits were last planned.
typedef enum zlink_auto_hwm_recalc_reason_t {
  ZLINK_AUTO_HWM_RECALC_REASON_NONE = 0,
  ZLINK_AUTO_HWM_RECALC_REASON_INITIAL = 1,
  ZLINK_AUTO_HWM_RECALC_REASON_ROLE_CHANGE = 2,
  ZLINK_AUTO_HWM_RECALC_REASON_POLICY_TOGGLE = 3,
  ZLINK_AUTO_HWM_RECALC_REASON_REFRESH = 4,
  ZLINK_AUTO_HWM_RECALC_REASON_DEFERRED_SHRINK = 5,
} zlink_auto_hwm_recalc_reason_t;

// The usual labels on Bolt content. A socket never looks inside it. An addition.
typedef enum zlink_bolt_codec_t {
  ZLINK_BOLT_CODEC_HESSIAN2 = 1,
  ZLINK_BOLT_CODEC_JAVA = 2,
  ZLINK_BOLT_CODEC_PROTOBUF = 11,
  ZLINK_BOLT_CODEC_JSON = 12,
  ZLINK_BOLT_CODEC_MSGPACK = 13,
} zlink_bolt_codec_t;

// Values of ZLINK_OPT_BOLT_VERSION. Only 2.2 can carry a CRC. An addition.
typedef enum zlink_bolt_version_t {
  ZLINK_BOLT_V1 = 1,
  ZLINK_BOLT_V2_1 = 2,
  ZLINK_BOLT_V2_2 = 3,
} zlink_bolt_version_t;

// Why a connection attempt failed.
typedef enum zlink_connection_failure_kind_t {
  ZLINK_CONNECTION_FAILURE_NONE = 0,
  ZLINK_CONNECTION_FAILURE_REFUSED = 1,
  // The ipc path does not exist.
  ZLINK_CONNECTION_FAILURE_ENDPOINT_MISSING = 2,
  ZLINK_CONNECTION_FAILURE_TIMED_OUT = 3,
  ZLINK_CONNECTION_FAILURE_UNREACHABLE = 4,
  ZLINK_CONNECTION_FAILURE_NAME_RESOLUTION = 5,
  ZLINK_CONNECTION_FAILURE_AUTH_FAILED = 6,
  ZLINK_CONNECTION_FAILURE_PROTOCOL_FAILED = 7,
  ZLINK_CONNECTION_FAILURE_CONNECTION_LOST = 8,
  ZLINK_CONNECTION_FAILURE_OTHER = 9,
} zlink_connection_failure_kind_t;

// How far a connection attempt got.
typedef enum zlink_connection_stage_t {
  ZLINK_CONNECTION_STAGE_NONE = 0,
  ZLINK_CONNECTION_STAGE_RESOLVE = 1,
  ZLINK_CONNECTION_STAGE_TRANSPORT = 2,
  ZLINK_CONNECTION_STAGE_TLS = 3,
  ZLINK_CONNECTION_STAGE_WEBSOCKET = 4,
  ZLINK_CONNECTION_STAGE_CORE_HANDSHAKE = 5,
  ZLINK_CONNECTION_STAGE_ESTABLISHED = 6,
} zlink_connection_stage_t;

// Where one zlink_connect stands.
typedef enum zlink_connection_state_t {
  ZLINK_CONNECTION_CONNECTING = 0,
  ZLINK_CONNECTION_CONNECTED = 1,
  ZLINK_CONNECTION_ATTEMPT_FAILED = 2,
} zlink_connection_state_t;

// Why a connection ended. Each name also has the shorter prefix ZLINK_DISCONNECT_.
typedef enum zlink_disconnect_reason_t {
  ZLINK_DISCONNECT_REASON_UNKNOWN = 0,
  ZLINK_DISCONNECT_REASON_HANDSHAKE_FAILED = 3,
  ZLINK_DISCONNECT_REASON_TRANSPORT_ERROR = 4,
  ZLINK_DISCONNECT_REASON_CTX_TERM = 5,
} zlink_disconnect_reason_t;

// Why a record was dropped: an index into `dropped`. The first five were on their way out, and the
// others had arrived. An addition.
typedef enum zlink_drop_cause_t {
  // Its connection ended, or its linger ran out, before it was written; or a broker's client
  // took no replies.
  ZLINK_DROP_UNSENT = 0,
  // No peer has its routing id and ZLINK_ROUTER_OPT_MANDATORY is off; or a broker found no
  // worker for it, or could not pass it on.
  ZLINK_DROP_UNROUTABLE = 1,
  // No subscription matches its topic.
  ZLINK_DROP_NO_SUBSCRIBER = 2,
  // The subscriber is too far behind, or the record is over its ZLINK_OPT_MAXMSGSIZE.
  ZLINK_DROP_SUBSCRIBER_FULL = 3,
  // A publisher that conflates had a newer record of its topic.
  ZLINK_DROP_CONFLATED = 4,
  // No filter matches it, it means nothing to this socket, or the socket closed with it unread.
  ZLINK_DROP_UNWANTED = 5,
  // Always 0: what an older connection of a routing id has sent is delivered.
  ZLINK_DROP_SUPERSEDED = 6,
  // A reply whose request had ended.
  ZLINK_DROP_LATE_REPLY = 7,
  // A request that expired, was cancelled or lost its connection before the program received it.
  ZLINK_DROP_EXPIRED = 8,
  // A request that did not run here: the socket was full, overloaded or draining, or a broker
  // took it back for another worker.
  ZLINK_DROP_BUSY = 9,
  // A subscriber that conflates had a newer record of its topic.
  ZLINK_DROP_REPLACED = 10,
  // A publisher has reported that it counted the record as ZLINK_DROP_SUBSCRIBER_FULL for this
  // socket. It counts as `arrived`, though only the report did.
  ZLINK_DROP_MISSED = 11,
} zlink_drop_cause_t;

// Declared for source compatibility. No function returns it.
typedef enum zlink_handler_result_t {
  ZLINK_HANDLER_OK = 0,
  ZLINK_HANDLER_INVALID_ARGUMENT = 301,
  ZLINK_HANDLER_BUSY = 302,
  ZLINK_HANDLER_NOT_SUPPORTED = 303,
  ZLINK_HANDLER_DEADLOCK = 304,
  ZLINK_HANDLER_INVALID_HANDLE = 305,
  ZLINK_HANDLER_INTERNAL_ERROR = 306,
} zlink_handler_result_t;

// What an operation does to its row.
typedef enum zlink_hbase_action_t {
  // Reads the columns that `cells` name, or all.
  ZLINK_HBASE_GET = 1,
  ZLINK_HBASE_PUT = 2,
  // Deletes every version of the columns that `cells` name, up to their timestamps if they have
  // any. With no cells it deletes the row.
  ZLINK_HBASE_DELETE = 3,
  // Adds to counters, and reads their new values.
  ZLINK_HBASE_INCREMENT = 4,
  // Appends to values, and reads the new ones.
  ZLINK_HBASE_APPEND = 5,
} zlink_hbase_action_t;

// What a cell does to its column.
typedef enum zlink_hbase_cell_type_t {
  ZLINK_HBASE_CELL_PUT = 4,
  ZLINK_HBASE_CELL_DELETE = 8,
  ZLINK_HBASE_CELL_DELETE_FAMILY_VERSION = 10,
  ZLINK_HBASE_CELL_DELETE_COLUMN = 12,
  ZLINK_HBASE_CELL_DELETE_FAMILY = 14,
} zlink_hbase_cell_type_t;

// How the stored value compares with a condition's, byte by byte.
typedef enum zlink_hbase_comparison_t {
  ZLINK_HBASE_EQUAL = 0,
  ZLINK_HBASE_NOT_EQUAL = 1,
  ZLINK_HBASE_LESS = 2,
  ZLINK_HBASE_LESS_OR_EQUAL = 3,
  ZLINK_HBASE_GREATER = 4,
  ZLINK_HBASE_GREATER_OR_EQUAL = 5,
} zlink_hbase_comparison_t;

// How cell blocks are compressed on the wire. The program only ever sees them uncompressed.
typedef enum zlink_hbase_compressor_t {
  ZLINK_HBASE_COMPRESSOR_NONE = 0,
  ZLINK_HBASE_COMPRESSOR_GZIP = 1,
  ZLINK_HBASE_COMPRESSOR_ZLIB = 2,
  ZLINK_HBASE_COMPRESSOR_SNAPPY = 3,
  ZLINK_HBASE_COMPRESSOR_LZ4 = 4,
  // Hadoop's ZStandardCodec, for which a server needs Hadoop's native library.
  ZLINK_HBASE_COMPRESSOR_HADOOP_ZSTD = 5,
  // HBase's own ZstdCodec.
  ZLINK_HBASE_COMPRESSOR_ZSTD = 6,
} zlink_hbase_compressor_t;

// The state of a monitored socket.
typedef enum zlink_monitor_state_flag_e {
  // It has a ready peer. No other bit is ever set.
  ZLINK_MONITOR_STATE_READY = 1,
  ZLINK_MONITOR_STATE_BOUND_READY = 2,
  ZLINK_MONITOR_STATE_CLOSED = 8,
} zlink_monitor_state_flag_e;

// Which groups of a status are filled in. The others are zero.
typedef enum zlink_monitor_status_detail_flag_e {
  ZLINK_MONITOR_STATUS_DETAIL_SND_PENDING_MSGS = 2,
  ZLINK_MONITOR_STATUS_DETAIL_RCV_PENDING_MSGS = 4,
  ZLINK_MONITOR_STATUS_DETAIL_AUTO_HWM_BUDGET = 8,
  ZLINK_MONITOR_STATUS_DETAIL_AUTO_HWM_BUFFERS = 16,
  // DEALER and ROUTER only.
  ZLINK_MONITOR_STATUS_DETAIL_FLOW_STATE = 32,
} zlink_monitor_status_detail_flag_e;

// Which of a peer's connections an event is about.
typedef enum zlink_monitor_transport_lane_t {
  ZLINK_MONITOR_TRANSPORT_LANE_APPLICATION = 0,
  // The second connection between two ROUTERs, which carries replies.
  ZLINK_MONITOR_TRANSPORT_LANE_COMPLETION = 1,
} zlink_monitor_transport_lane_t;

// What can be waited for. Each is reported for as long as it holds.
typedef enum zlink_poller_event_flag_e {
  // A record, a monitor event or a timer's expiry can be received, or the descriptor is
  // readable.
  ZLINK_POLLIN = 1,
  // Some peer has room, a WRITABLE completion waits, or the descriptor is writable.
  ZLINK_POLLOUT = 2,
  // The socket or monitor was closed, or the descriptor has an error. This is always reported.
  ZLINK_POLLERR = 4,
  // The descriptor has urgent data.
  ZLINK_POLLPRI = 8,
  // Not an event: a handy length for an array of items.
  ZLINK_POLLITEMS_DFLT = 16,
  // A completion can be received. Only one poller at a time may watch a socket for this, and
  // zlink_poll cannot.
  ZLINK_POLLCOMPLETION = 32,
  // A ROUTER's routes have changed since zlink_router_routes_snapshot.
  ZLINK_POLLROUTE = 64,
  // A connect has changed state since zlink_socket_connection_attempts_snapshot.
  ZLINK_POLLCONNECT = 128,
} zlink_poller_event_flag_e;

// Which step of a handshake was invalid.
typedef enum zlink_protocol_error_t {
  ZLINK_PROTOCOL_ERROR_ZMP_MALFORMED_COMMAND_HELLO = 268435475,
  // Also a socket type, lane or routing id that does not fit.
  ZLINK_PROTOCOL_ERROR_ZMP_MALFORMED_COMMAND_READY = 268435478,
} zlink_protocol_error_t;

// Whether a request has run. An addition.
typedef enum zlink_ran_t {
  // It was sent, and no answer says what became of it. It may yet run.
  ZLINK_RAN_MAYBE = 0,
  // It was never sent, or was turned away. It is safe to send again.
  ZLINK_RAN_NO = 1,
  // The peer has answered it, with a reply or with a failure of its own.
  ZLINK_RAN_YES = 2,
} zlink_ran_t;

// What a ROUTER does when a second connection announces a routing id that is in use.
typedef enum zlink_rid_duplicate_policy_t {
  // Closes the new connection.
  ZLINK_RID_DUPLICATE_REJECT = 0,
  // Uses the new connection, and keeps the old one in reserve.
  ZLINK_RID_DUPLICATE_HANDOVER = 1,
} zlink_rid_duplicate_policy_t;

// The events that a monitor reports. Each name also has the shorter prefix ZLINK_EVENT_.
typedef enum zlink_socket_monitor_event_e {
  // A dial succeeded. `value` is the descriptor.
  ZLINK_SOCKET_MONITOR_EVENT_CONNECTED = 1,
  // A dial is under way. `value` is an errno.
  ZLINK_SOCKET_MONITOR_EVENT_CONNECT_DELAYED = 2,
  // A redial is scheduled. `value` is the pause in milliseconds.
  ZLINK_SOCKET_MONITOR_EVENT_CONNECT_RETRIED = 4,
  // A bind succeeded. `value` is the descriptor.
  ZLINK_SOCKET_MONITOR_EVENT_LISTENING = 8,
  // `value` is an errno.
  ZLINK_SOCKET_MONITOR_EVENT_BIND_FAILED = 16,
  // A connection came in. `value` is the descriptor.
  ZLINK_SOCKET_MONITOR_EVENT_ACCEPTED = 32,
  // `value` is an errno.
  ZLINK_SOCKET_MONITOR_EVENT_ACCEPT_FAILED = 64,
  // A listener or a failed dial was closed. `value` is the descriptor.
  ZLINK_SOCKET_MONITOR_EVENT_CLOSED = 128,
  // Never reported.
  ZLINK_SOCKET_MONITOR_EVENT_CLOSE_FAILED = 256,
  // A connection ended. `value` is a zlink_disconnect_reason_t.
  ZLINK_SOCKET_MONITOR_EVENT_DISCONNECTED = 512,
  // The socket was closed, or another monitor took over.
  ZLINK_SOCKET_MONITOR_EVENT_MONITOR_STOPPED = 1024,
  // `value` is an errno.
  ZLINK_SOCKET_MONITOR_EVENT_HANDSHAKE_FAILED_NO_DETAIL = 2048,
  // A peer became usable, if the READY_EDGE flag is set, or else was lost. `value` is the number
  // of ready peers.
  ZLINK_SOCKET_MONITOR_EVENT_CONNECTION_READY = 4096,
  // `value` is a zlink_protocol_error_t.
  ZLINK_SOCKET_MONITOR_EVENT_HANDSHAKE_FAILED_PROTOCOL = 8192,
  // The peer's certificate failed our check. `value` is EACCES.
  ZLINK_SOCKET_MONITOR_EVENT_HANDSHAKE_FAILED_AUTH = 16384,
  // `value` is the peer's new weight.
  ZLINK_SOCKET_MONITOR_EVENT_PEER_WEIGHT_CHANGED = 32768,
  // The peer asked us to pause. `value` is its flow epoch.
  ZLINK_SOCKET_MONITOR_EVENT_SEND_FLOW_PAUSED = 65536,
  // The peer asked us to resume. `value` is its flow epoch.
  ZLINK_SOCKET_MONITOR_EVENT_SEND_FLOW_RESUMED = 131072,
  // A pause or resume was out of date. `value` is its flow epoch.
  ZLINK_SOCKET_MONITOR_EVENT_FLOW_STATE_STALE = 262144,
  ZLINK_SOCKET_MONITOR_EVENT_ALL = 524287,
} zlink_socket_monitor_event_e;

// The first part of a record in ZLINK_STREAM_RECV_MODE_MESSAGE. A send may start with one of the
// first two.
typedef enum zlink_stream_kind_t {
  // The payload is UTF-8.
  ZLINK_STREAM_TEXT = 1,
  ZLINK_STREAM_BINARY = 2,
  // A client's first record. The payload is empty.
  ZLINK_STREAM_CONNECTED = 3,
  // A client's last record. The payload is empty.
  ZLINK_STREAM_DISCONNECTED = 4,
} zlink_stream_kind_t;

// How a STREAM socket cuts its input into records.
typedef enum zlink_stream_recv_mode_t {
  // The state of a new socket, in which it cannot bind.
  ZLINK_STREAM_RECV_MODE_UNSPECIFIED = 0,
  // Bytes as they come, read with zlink_recv.
  ZLINK_STREAM_RECV_MODE_RAW = 1,
  // Length-prefixed packets, read with zlink_stream_recv_packet.
  ZLINK_STREAM_RECV_MODE_PACKET = 2,
  // Whole WebSocket messages, read with zlink_recv; for ws and wss only. Each record is a
  // zlink_stream_kind_t in one byte, then the payload. An addition.
  ZLINK_STREAM_RECV_MODE_MESSAGE = 3,
} zlink_stream_recv_mode_t;

// Whether a blocking send tries again when it finds no peer.
typedef enum zlink_submit_retry_mode_t {
  ZLINK_SUBMIT_RETRY_OFF = 0,
  ZLINK_SUBMIT_RETRY_LOCAL_FAILURE = 1,
} zlink_submit_retry_mode_t;

// A context's plan of queue limits, and what its queues hold now.
typedef struct zlink_auto_hwm_budget_snapshot_t {
  // Set it to ZLINK_AUTO_HWM_BUDGET_SNAPSHOT_ABI_V1 before the call.
  uint32_t abi_version;
  // Set it to the size of this struct before the call.
  uint32_t struct_size;
  // Counts plans, from 0.
  uint64_t budget_generation;
  // Counts resets, from 1.
  uint64_t measurement_epoch;
  uint64_t configured_memory_limit_bytes;
  // Always 0.
  uint64_t runtime_memory_limit_bytes;
  // The configured limit, else the process's, else physical memory.
  uint64_t resolved_memory_limit_bytes;
  uint64_t configured_core_budget_bytes;
  uint64_t effective_core_budget_bytes;
  uint64_t total_planned_hwm_bytes;
  uint64_t total_applied_hwm_bytes;
  uint64_t manual_reserved_hwm_bytes;
  // Queued now.
  uint64_t core_queue_accounted_bytes;
  // Always 0.
  uint64_t application_accounted_bytes;
  // The same as core_queue_accounted_bytes.
  uint64_t current_accounted_bytes;
  // The share of that in records that are still arriving.
  uint64_t provisional_accounted_bytes;
  // The most that a snapshot or a plan has seen since the last reset.
  uint64_t peak_accounted_bytes;
  // This and the next two count replies between ROUTERs, which are outside the budget.
  uint64_t completion_current_accounted_bytes;
  uint64_t completion_peak_accounted_bytes;
  uint64_t completion_pending_message_count;
  uint64_t total_messaging_accounted_bytes;
  uint64_t monitor_queue_applied_hwm_bytes;
  uint64_t monitor_queue_accounted_bytes;
  // This and the next include monitor queues.
  uint64_t total_instance_applied_hwm_bytes;
  uint64_t total_instance_accounted_bytes;
  // Records that an empty queue took although they exceeded its limit.
  uint64_t oversize_admission_count;
  uint64_t largest_oversize_message_bytes;
  uint64_t active_directional_queue_count;
  uint64_t active_completion_directional_queue_count;
  uint64_t active_send_queue_count;
  uint64_t active_receive_queue_count;
  // This and the next two are always 0.
  uint64_t outstanding_application_lease_count;
  uint64_t retired_queue_count;
  uint64_t deferred_origin_credit_bytes;
  uint64_t unlimited_manual_queue_count;
  // Sends in a million whose first try met a full queue.
  uint32_t blocked_ratio_ppm;
  // ZLINK_AUTO_HWM_BUDGET_FLAG_ bits.
  uint32_t flags;
  uint64_t reserved_u64[8];
} zlink_auto_hwm_budget_snapshot_t;

// The name by which a socket knows a peer: `size` arbitrary bytes. Size 0 means none.
typedef struct zlink_routing_id_t {
  uint8_t size;
  uint8_t data[255];
} zlink_routing_id_t;

// Names a request or a wait for room in its completion. 0 means none.
typedef uint64_t zlink_completion_id_t;

// Names a received request, for its reply. 0 means that the record is not a request.
typedef uint64_t zlink_reply_token_t;

// The end of a request or of a wait for room. Fields that its kind does not use are zero.
// Start from `{sizeof(zlink_completion_t)}`, with all else zero.
typedef struct zlink_completion_t {
  uint32_t struct_size;
  zlink_completion_kind_t kind;
  zlink_completion_id_t completion_id;
  void *user_context;
  // The target that a ROUTER or STREAM socket named; otherwise empty.
  zlink_routing_id_t peer_rid;
  zlink_send_complete_result_t send_result;
  int send_terminal_errno;
  zlink_request_result_t request_result;
  // The reply, or NULL. Parts may be moved out; zlink_completion_close frees the array.
  zlink_msg_t *reply_parts;
  size_t reply_part_count;
} zlink_completion_t;

// A peer that a ROUTER can send to.
typedef struct zlink_router_route_t {
  zlink_routing_id_t rid;
  // Never 0. It changes when another connection takes over the routing id.
  uint64_t route_generation;
} zlink_router_route_t;

// A failed connection attempt.
typedef struct zlink_connection_failure_t {
  // A zlink_connection_failure_kind_t.
  uint32_t kind;
  // A zlink_connection_stage_t.
  uint32_t stage;
  int32_t normalized_errno;
  // A zlink_disconnect_reason_t.
  uint32_t disconnect_reason;
} zlink_connection_failure_t;

// One zlink_connect that is in force. Compare its three ids only for equality.
typedef struct zlink_connection_attempt_t {
  // Where its endpoint starts in the snapshot's text. A NUL follows the endpoint.
  size_t endpoint_offset;
  size_t endpoint_length;
  // New for each zlink_connect.
  uint64_t intent_id;
  // Changes whenever this row does.
  uint64_t revision;
  // 0 until the first failure. It changes with each failure.
  uint64_t last_failure_id;
  // A zlink_connection_state_t.
  uint32_t state;
  // Kept after the connection recovers.
  zlink_connection_failure_t last_failure;
} zlink_connection_attempt_t;

// A file descriptor.
typedef int zlink_fd_t;

// One thing for zlink_poll to watch.
typedef struct zlink_pollitem_t {
  // A socket or monitor, or NULL to watch `fd`.
  void *socket;
  zlink_fd_t fd;
  short events;
  short revents;
} zlink_pollitem_t;

// One ready source. Of `socket`, `fd` and `timer`, only the one for its kind is set.
typedef struct zlink_poller_event_t {
  zlink_poller_source_kind_t source_kind;
  void *socket;
  zlink_fd_t fd;
  void *timer;
  void *user_data;
  short events;
} zlink_poller_event_t;

// Bits of zlink_socket_monitor_event_e.
typedef uint32_t zlink_socket_monitor_event_mask_t;

// What a new monitor reports.
typedef struct zlink_socket_monitor_open_options_t {
  // 0 selects nothing.
  zlink_socket_monitor_event_mask_t events;
  // The limit of its queue; 0 leaves room for 4096 events. A full queue drops new events.
  uint64_t monitor_hwm_bytes;
} zlink_socket_monitor_open_options_t;

// Something that happened to a socket's connections.
typedef struct zlink_monitor_event_t {
  // One bit of zlink_socket_monitor_event_e, which also explains `value`.
  uint64_t event;
  uint64_t value;
  // The peer, if it is known.
  zlink_routing_id_t routing_id;
  char local_addr[256];
  char remote_addr[256];
  // Tells connections and attempts apart within the process.
  uint64_t connection_id;
  // A zlink_monitor_transport_lane_t.
  uint32_t transport_lane;
  // ZLINK_MONITOR_EVENT_FLAG_ bits.
  uint32_t flags;
} zlink_monitor_event_t;

// Another name for zlink_monitor_event_t.
typedef zlink_monitor_event_t zlink_socket_monitor_event_t;

// Bits of zlink_monitor_state_flag_e.
typedef uint32_t zlink_monitor_state_mask_t;

// Bits of zlink_monitor_status_detail_flag_e.
typedef uint32_t zlink_monitor_status_detail_mask_t;

// A socket's queues and limits at one moment, summed over its peers. A part counts as its payload
// plus 64 bytes.
typedef struct zlink_monitor_status_t {
  uint32_t abi_version;
  uint32_t struct_size;
  zlink_monitor_source_kind_t source_kind;
  zlink_monitor_state_mask_t state_flags;
  zlink_monitor_status_detail_mask_t detail_flags;
  uint64_t snd_pending_msgs;
  uint64_t rcv_pending_msgs;
  uint64_t snd_pending_bytes;
  uint64_t rcv_pending_bytes;
  uint32_t auto_hwm_enabled;
  // A zlink_auto_hwm_profile_t.
  uint32_t auto_hwm_profile;
  uint32_t auto_hwm_role;
  uint32_t auto_hwm_policy_class;
  // This and the next are the automatic limits.
  uint64_t auto_hwm_planned_sndhwm_bytes;
  uint64_t auto_hwm_planned_rcvhwm_bytes;
  // This and the next are the limits in force, automatic or not.
  uint64_t auto_hwm_applied_sndhwm_bytes;
  uint64_t auto_hwm_applied_rcvhwm_bytes;
  // This and the next are ZLINK_OPT_SNDBUF and ZLINK_OPT_RCVBUF.
  int32_t auto_hwm_effective_sndbuf;
  int32_t auto_hwm_effective_rcvbuf;
  uint64_t auto_hwm_last_recalc_ms;
  // A zlink_auto_hwm_recalc_reason_t.
  uint32_t auto_hwm_last_recalc_reason;
  // Sends in a million whose first try met a full queue.
  uint32_t auto_hwm_send_blocked_ratio_ppm;
  // This and the next three are always 0, because a lower limit takes effect at once.
  uint64_t auto_hwm_deferred_sndhwm_bytes;
  uint64_t auto_hwm_deferred_rcvhwm_bytes;
  uint32_t auto_hwm_deferred_sndhwm_valid;
  uint32_t auto_hwm_deferred_rcvhwm_valid;
  // This and the next repeat the pending bytes.
  uint64_t snd_bytes_in_flight;
  uint64_t rcv_bytes_in_flight;
  uint64_t minimum_core_message_charge_bytes;
  // Records that an empty queue took although they exceeded its limit.
  uint64_t oversize_message_admission_count;
  uint64_t oversize_message_admission_max_bytes;
  // Peers that have us paused now.
  uint64_t flow_paused_connections;
  uint64_t flow_pause_applied_total;
  uint64_t flow_resume_applied_total;
  uint64_t flow_state_stale_total;
  // The length of the last pause that ended.
  uint64_t flow_pause_duration_ms;
} zlink_monitor_status_t;

// What came with a request beside its parts. An addition.
typedef struct zlink_request_extras_t {
  // Until the requester stops waiting, or -1 if it did not say. It is 0 once the request has
  // expired, been cancelled or lost its connection.
  int64_t time_left_ms;
  // The protocol's label for how the content is serialised; 0 in ZMP.
  uint8_t codec;
} zlink_request_extras_t;

// A remote failure that has more to say than a number. An addition.
typedef struct zlink_exception_t {
  // NULL if there is no exception.
  const char *class_name;
  const char *text;
  // With `port`, where to ask instead; empty if the peer named no place.
  const char *host;
  uint16_t port;
  bool do_not_retry;
} zlink_exception_t;

// How a request ended, in more detail than its zlink_request_result_t. An addition.
typedef struct zlink_reply_extras_t {
  // The errno behind the result, or 0.
  int error;
  // A Bolt response's zlink_bolt_status_t; 0 if none came.
  uint16_t status;
  // As in zlink_request_extras_t.
  uint8_t codec;
  // A zlink_ran_t.
  uint8_t ran;
  // An HBase peer's exception. Its strings last until this thread next receives extras.
  zlink_exception_t exception;
} zlink_reply_extras_t;

// A received record, which belongs to the caller. Initialise it to zero. A function that fills it
// first frees what it held, so a loop needs only one zlink_record_close, at its end. An addition.
typedef struct zlink_record_t {
  // The sender, on a ROUTER or STREAM socket; otherwise empty.
  zlink_routing_id_t source;
  // 0 unless it is a request.
  zlink_reply_token_t token;
  // You may move the parts out or send them. The array itself belongs to the record.
  zlink_msg_t *parts;
  size_t part_count;
  zlink_request_extras_t extras;
} zlink_record_t;

// Where the records of a socket, or of one peer, have gone. An addition.
typedef struct zlink_counters_t {
  // Records accepted for sending: `sent` + `queued` + the drops on the way out. A publication
  // counts once for each matching subscriber, or once if there is none. Subscriptions and
  // probes count too; a call that failed does not.
  uint64_t offered;
  // Written to the connection, which does not prove that the peer has read them.
  uint64_t sent;
  // Not yet written. Over inproc a record is `sent` at once, and stays in `queued_bytes` until
  // it is received.
  uint64_t queued;
  // Read from peers: `received` + `waiting` + the other drops.
  uint64_t arrived;
  // Given to the program, or made into completions.
  uint64_t received;
  // Not yet received.
  uint64_t waiting;
  // By zlink_drop_cause_t.
  uint64_t dropped[16];
  // Payload put in send queues.
  uint64_t bytes_out;
  // Payload taken from receive queues.
  uint64_t bytes_in;
  // `queued_bytes` and `waiting_bytes` include 64 bytes for each part, as high-water marks do.
  uint64_t queued_bytes;
  // This also counts what has come so far of a record that is still arriving.
  uint64_t waiting_bytes;
  // Requests that got no reply in time.
  uint64_t timeouts;
  // Connected now.
  uint64_t peers;
  // How often a send queue has filled up.
  uint64_t blocked;
  // Attempts to connect again. This field and those after it are zero in a peer's counters.
  uint64_t redials;
  // Connections that failed. A client that closes is no failure.
  uint64_t failures;
  // Events that a full monitor lost.
  uint64_t dropped_events;
  // The last connection failure, led by the peer's address; empty if there was none.
  char last_failure[512];
} zlink_counters_t;

// Receives one line of the log. The line has no newline or other control character, and is valid
// until the function returns.
typedef void (*zlink_log_fn)(zlink_log_level_t level, const char *line, void *user);

// One entry of a SOFARPC header map. The strings point into the header, and do not end with a NUL.
// An addition.
typedef struct zlink_bolt_pair_t {
  const char *key;
  size_t key_size;
  const char *value;
  size_t value_size;
} zlink_bolt_pair_t;

// A SOFARPC call. Initialise it to zero. A function that fills it first frees what it held, so a
// loop needs only one zlink_sofa_request_close, at its end. An addition.
typedef struct zlink_sofa_request_t {
  // Such as "com.example.Greeter:1.0". With no colon, the version is 1.0.
  const char *service;
  const char *method;
  // The method's parameter types, such as "java.lang.String,int[]". NULL is none.
  const char *types;
  // A JSON array with a value for each type. NULL is none.
  const char *arguments;
  // More pairs for the header, as zlink_bolt_header_build takes them. Reading leaves it NULL.
  const char *const *header;
  size_t header_pair_count;
  // The library's own.
  void *storage;
} zlink_sofa_request_t;

// How a SOFARPC call ended. Initialise it to zero. A function that fills it first frees what it
// held, so a loop needs only one zlink_sofa_response_close, at its end. An addition.
typedef struct zlink_sofa_response_t {
  // The result as JSON. If `exception` is set, it is the whole exception instead. It may be NULL
  // when you build a response.
  const char *value;
  // The message of a failure. NULL if there was none.
  const char *error;
  // The class of the exception that was thrown, or NULL.
  const char *exception;
  // The library's own.
  void *storage;
} zlink_sofa_response_t;

// Bytes that belong to someone else. `data` may be NULL if `size` is 0.
typedef struct zlink_hbase_bytes_t {
  const void *data;
  size_t size;
} zlink_hbase_bytes_t;

// One cell of a block.
typedef struct zlink_hbase_cell_t {
  // At most 32767 bytes.
  zlink_hbase_bytes_t row;
  // At most 127 bytes.
  zlink_hbase_bytes_t family;
  zlink_hbase_bytes_t qualifier;
  zlink_hbase_bytes_t value;
  // Only the codecs WITH_TAGS have them. Each is a big-endian length of two bytes, then that
  // many bytes: a type and the data.
  zlink_hbase_bytes_t tags;
  // Milliseconds since 1970. INT64_MAX lets the server choose, and so does 0 while `cell_type`
  // is 0.
  int64_t timestamp;
  // Only the codecs CELL and CELL_WITH_TAGS have it.
  int64_t sequence_id;
  // A zlink_hbase_cell_type_t, or 0 for PUT.
  uint8_t cell_type;
} zlink_hbase_cell_t;

// What an HBase client said about a call, beside its parts.
typedef struct zlink_hbase_request_info_t {
  // The position of its service in ZLINK_OPT_HBASE_SERVICES, from 0.
  uint32_t service;
  // 0 is normal and 200 is high.
  uint32_t priority;
  // The layout of its cell block, and of the reply's.
  zlink_hbase_codec_t codec;
} zlink_hbase_request_info_t;

// What a column of its row must hold for a mutation to run. The two are one atomic step.
typedef struct zlink_hbase_condition_t {
  zlink_hbase_bytes_t family;
  zlink_hbase_bytes_t qualifier;
  // For EQUAL, an empty value also matches a column that is absent.
  zlink_hbase_bytes_t value;
  // A zlink_hbase_comparison_t.
  uint32_t comparison;
} zlink_hbase_condition_t;

// An operation on one row. Start from all zero.
typedef struct zlink_hbase_op_t {
  // A zlink_hbase_action_t.
  uint32_t action;
  // 1 to 32767 bytes.
  zlink_hbase_bytes_t row;
  // The `row` field of these cells is ignored. For GET and DELETE, a qualifier whose `data` is
  // NULL means the whole family.
  const zlink_hbase_cell_t *cells;
  size_t cell_count;
  // What INCREMENT adds to each cell. A cell that has a value uses that instead, as a big-endian
  // amount of 8 bytes.
  int64_t amount;
  // How many versions of each column GET reads; 0 is the latest alone.
  uint32_t versions;
  // Optional. If it does not hold, the result is CONFLICT.
  const zlink_hbase_condition_t *condition;
} zlink_hbase_op_t;

// One row of a scan, or the outcome of one operation. An addition.
typedef struct zlink_hbase_row_t {
  zlink_hbase_bytes_t key;
  // In order of family and qualifier, the newest first. A row that does not exist has none.
  const zlink_hbase_cell_t *cells;
  size_t cell_count;
  // The first cell's value as a counter, if it has 8 bytes; otherwise 0.
  int64_t counter;
  zlink_request_result_t result;
  // The operation has failed, but may have changed the row all the same.
  bool may_have_run;
  // Why it failed, as a sentence; NULL if it did not.
  const char *error;
} zlink_hbase_row_t;

// Rows that belong to the caller. Initialise it to zero. A function that fills it first frees what
// it held, so a loop needs only one zlink_hbase_rows_close, at its end. An addition.
typedef struct zlink_hbase_rows_t {
  const zlink_hbase_row_t *rows;
  size_t count;
  // What was given to zlink_hbase_table_submit.
  void *user_context;
  // The library's own.
  void *storage;
} zlink_hbase_rows_t;

// What to scan. All zero is the whole table.
typedef struct zlink_hbase_scan_t {
  // The first row, and the row before which the scan stops. An empty one is no bound.
  zlink_hbase_bytes_t start;
  zlink_hbase_bytes_t stop;
  // The columns and families to read, named as for GET. If there are none, all are read.
  const zlink_hbase_cell_t *columns;
  size_t column_count;
  // The most rows; 0 is no limit.
  uint64_t limit;
  // As in zlink_hbase_op_t.
  uint32_t versions;
  // The rows descend, so `start` is the greater bound.
  bool reversed;
  // Optional: a filter's Java class, and what its toByteArray method gives.
  const char *filter_class;
  zlink_hbase_bytes_t filter;
} zlink_hbase_scan_t;

// Bits of zlink_poller_event_flag_e.
typedef short zlink_poller_event_mask_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// This thread's errno, for programs that cannot read it directly.
int zlink_errno(void);

// The text for an errno, the library's own included. Never NULL; do not free it.
const char *zlink_strerror(int errnum);

// This thread's latest failure, as a sentence that names the cause; "" if there was none.
// Calls that succeed leave it alone. The text lasts until this thread calls this function after
// another failure. An addition.
const char *zlink_last_error(void);

// The API level of the library that is loaded. ZLINK_VERSION is that of the header.
void zlink_version(int *major, int *minor, int *patch);

// Whether the library has an endpoint scheme other than "inproc", such as "tcp", or an addition:
// one of "last_error", "busy_poll", "counters", "metrics", "all_addresses", "log", "broker", "record_recv", "recv_timed",
// "call", "reply_error", "drain", "peer_info", "binary_topics", "hessian", "stream_messages",
// "ws_origins", "ws_protocols", "ws_ping", "loop_fd", "shared_memory", "shared_messages",
// "deadlines", "cancel", "ran", "fail_fast", "hbase_table" and "kerberos".
bool zlink_has(const char *capability);

// Creates a context, which owns sockets and one background thread. NULL on failure.
void *zlink_ctx_new(void);

// Makes every call on the context's sockets fail with ETERM, blocked ones too, and returns at
// once. The sockets must still be closed and the context terminated.
zlink_close_result_t zlink_ctx_shutdown(void *ctx);

// Shuts the context down, waits until its sockets are closed and have finished lingering, and
// frees it. If a message's free function calls it where it would wait for that same function, it
// only shuts the context down, and gives BUSY.
zlink_close_result_t zlink_ctx_term(void *ctx);

// Sets a context option whose type is int or bool.
zlink_config_result_t zlink_ctx_set(void *ctx, zlink_ctx_option_t option, int value);

// Reads a context option whose type is int or bool. It returns -1 on failure. Since -1 is also a
// valid value, check `error_out`.
int zlink_ctx_get(void *ctx, zlink_ctx_option_t option, zlink_config_result_t *error_out);

// Sets a context option whose type is uint64_t or bytes.
zlink_config_result_t zlink_ctx_set_data(void *ctx,
                                         zlink_ctx_option_t option,
                                         const void *value,
                                         size_t len);

// Reads a context option whose type is uint64_t or bytes. Pass the size of `value` in `*len`. The
// call sets `*len` to the option's size, even if it fails because the buffer has the wrong size.
zlink_config_result_t zlink_ctx_get_data(void *ctx,
                                         zlink_ctx_option_t option,
                                         void *value,
                                         size_t *len);

// Plans automatic queue limits now, without waiting for the debounce.
zlink_config_result_t zlink_ctx_auto_hwm_recalculate(void *ctx);

// Fills as much of `snapshot` as its `struct_size` allows.
zlink_config_result_t zlink_ctx_get_auto_hwm_budget_snapshot(void *ctx,
                                                             zlink_auto_hwm_budget_snapshot_t *snapshot);

// Restarts the snapshot's peaks, blocked ratio and oversize figures.
zlink_config_result_t zlink_ctx_reset_auto_hwm_budget_metrics(void *ctx);

// Initialises an empty message.
zlink_config_result_t zlink_msg_init(zlink_msg_t *msg);

// Initialises a message of `size` bytes, for the caller to fill through zlink_msg_data.
zlink_config_result_t zlink_msg_init_size(zlink_msg_t *msg, size_t size);

// Initialises a message around the caller's buffer, with no copy. `ffn(data, hint)` runs once,
// on any thread, when the library and every copy are done with it; it may call the API. With a
// NULL `ffn` the buffer must outlive all use of it. If this call fails, `ffn` does not run.
zlink_config_result_t zlink_msg_init_data(zlink_msg_t *msg,
                                          void *data,
                                          size_t size,
                                          zlink_free_fn *ffn,
                                          void *hint);

// Releases the payload. The message is invalid until it is initialised again.
zlink_config_result_t zlink_msg_close(zlink_msg_t *msg);

// Releases the payload of `dest` and gives it that of `src`, which is left empty.
zlink_config_result_t zlink_msg_move(zlink_msg_t *dest, zlink_msg_t *src);

// Releases the payload of `dest` and makes it a copy of `src`. If the payload is over 29 bytes, or
// was given to zlink_msg_init_data, the two messages share it, so do not write to it afterwards.
zlink_config_result_t zlink_msg_copy(zlink_msg_t *dest, zlink_msg_t *src);

// As zlink_msg_move, but `dest` is uninitialised storage, and is never read.
zlink_config_result_t zlink_msg_adopt(zlink_msg_t *dest, zlink_msg_t *src);

// Returns the payload, which is valid until the message is closed, moved or sent. Returns NULL for
// an invalid message.
//
// A received shared message is first given a private mapping, so that it can be written.
// zlink_msg_const_data reads one faster.
void *zlink_msg_data(zlink_msg_t *msg);

// The payload's length. 0 for an invalid message.
size_t zlink_msg_size(const zlink_msg_t *msg);

// Returns how many messages share the payload, or -1 on failure. For a small payload, or one that
// the caller has lent, it is always 1.
int zlink_msg_refcnt(const zlink_msg_t *msg, zlink_config_result_t *error_out);

// Closes each of `part_count` messages, but does not free the array. NULL is ignored.
void zlink_multipart_close(zlink_msg_t *parts, size_t part_count);

// Creates a socket. On failure it returns NULL, and errno is EINVAL for a bad type, EMFILE if the
// context has ZLINK_MAX_SOCKETS already, or ETERM if it has been shut down.
void *zlink_socket(void *ctx, zlink_socket_type_t type);

// Closes a socket or a monitor, and releases the socket's addresses. Unsent records are still
// delivered in the background. Unread records, open requests and reply tokens are discarded. A
// send, call or completion receive that is waiting in the socket ends with ESHUTDOWN. If a thread
// is waiting for a record or a drain, the result is BUSY and the socket stays open.
zlink_close_result_t zlink_close(void *s);

// Listens at an endpoint such as "tcp://127.0.0.1:5555", "ipc:///run/app.sock" or "inproc://a". A
// `*` as the host means every interface. A `*` as the port or the ipc path picks a free one, which
// you can then read from ZLINK_OPT_LAST_ENDPOINT.
zlink_bind_result_t zlink_bind(void *s, const char *addr);

// Starts dialling an endpoint and returns. The socket redials whenever the connection is lost.
// OK does not mean that a peer is there: zlink_counters and monitors report failed attempts. A
// STREAM socket cannot connect.
zlink_connect_result_t zlink_connect(void *s, const char *addr);

// Ends a listener and the connections that it accepted. The address is free on return.
zlink_connect_result_t zlink_unbind(void *s, const char *addr);

// Ends the connections made to an endpoint, and their redialling.
zlink_connect_result_t zlink_disconnect(void *s, const char *addr);

// Starts closing the connection of one peer.
zlink_connect_result_t zlink_disconnect_rid(void *s, const zlink_routing_id_t *peer);

// Asks all peers of a DEALER or ROUTER, present and future, to pause or resume sending to it.
zlink_config_result_t zlink_socket_set_receive_flow_state(void *s,
                                                          zlink_receive_flow_state_t state);

// Relays records both ways between two sockets, with a copy of each to `capture` unless that is
// NULL. A ROUTER's routing id travels as a first part. Between a ROUTER and a DEALER it also
// relays requests and their replies (an addition). It returns on failure or shutdown, and OK after
// zlink_proxy_stop or once an end has drained.
zlink_config_result_t zlink_proxy(void *frontend, void *backend, void *capture);

// Sets an option. For a number, `len` must be its exact size. A bool is passed as an int, and a
// string needs no NUL. Transport and TLS options apply to later binds and connects.
// A monitor takes these options too. ZLINK_OPT_RCVTIMEO limits its wait and ZLINK_OPT_RCVHWM its
// queue; the others have no effect on it.
zlink_config_result_t zlink_set_option(void *s, zlink_option_t opt, const void *val, size_t len);

// Reads an option of a socket or monitor. Pass the size of `val` in `*len`. The call sets `*len`
// to the number of bytes written, which for a string includes its NUL.
zlink_config_result_t zlink_get_option(void *s, zlink_option_t opt, void *val, size_t *len);

// As zlink_set_option, for the options of a ROUTER.
zlink_config_result_t zlink_set_router_option(void *s,
                                              zlink_router_option_t opt,
                                              const void *val,
                                              size_t len);

// As zlink_get_option, for the options of a ROUTER.
zlink_config_result_t zlink_get_router_option(void *s,
                                              zlink_router_option_t opt,
                                              void *val,
                                              size_t *len);

// As zlink_set_option, for the options of a DEALER.
zlink_config_result_t zlink_set_dealer_option(void *s,
                                              zlink_dealer_option_t opt,
                                              const void *val,
                                              size_t len);

// As zlink_get_option, for the options of a DEALER.
zlink_config_result_t zlink_get_dealer_option(void *s,
                                              zlink_dealer_option_t opt,
                                              void *val,
                                              size_t *len);

// As zlink_set_option, for the options of a PUB or XPUB.
zlink_config_result_t zlink_set_pub_option(void *s,
                                           zlink_pub_option_t opt,
                                           const void *val,
                                           size_t len);

// As zlink_get_option, for the options of a PUB or XPUB.
zlink_config_result_t zlink_get_pub_option(void *s, zlink_pub_option_t opt, void *val, size_t *len);

// As zlink_set_option, for the options of a SUB or XSUB.
zlink_config_result_t zlink_set_sub_option(void *s,
                                           zlink_sub_option_t opt,
                                           const void *val,
                                           size_t len);

// As zlink_get_option, for the options of a SUB or XSUB.
zlink_config_result_t zlink_get_sub_option(void *s, zlink_sub_option_t opt, void *val, size_t *len);

// As zlink_set_option, for the options of a STREAM socket.
zlink_config_result_t zlink_set_stream_option(void *s,
                                              zlink_stream_option_t opt,
                                              const void *val,
                                              size_t len);

// As zlink_get_option, for the options of a STREAM socket.
zlink_config_result_t zlink_get_stream_option(void *s,
                                              zlink_stream_option_t opt,
                                              void *val,
                                              size_t *len);

// Sets the routing id by which peers know this socket, which is 1 to 255 bytes long. Call it
// before bind or connect. The default id is 16 random bytes.
zlink_config_result_t zlink_set_routing_id(void *s, const void *data, size_t size);

// Reads the socket's own routing id.
zlink_config_result_t zlink_get_routing_id(void *s, zlink_routing_id_t *out);

// Sets ZLINK_OPT_TLS_CERT, _KEY and _REQUIRE_CLIENT_CERT. A later bind reads the files. If they
// change afterwards, new handshakes use the new contents.
zlink_config_result_t zlink_set_tls_server(void *s,
                                           const char *cert,
                                           const char *key,
                                           int require_client_cert);

// Sets ZLINK_OPT_TLS_CA, _HOSTNAME and _TRUST_SYSTEM, for later connects.
zlink_config_result_t zlink_set_tls_client(void *s,
                                           const char *ca_cert,
                                           const char *hostname,
                                           int trust_system);

// Subscribes a SUB or XSUB to the topics that start with `filter`; "" matches all.
zlink_config_result_t zlink_set_subscription(void *s, const char *filter);

// Undoes one zlink_set_subscription of `filter`.
zlink_config_result_t zlink_unset_subscription(void *s, const char *filter);

// As zlink_set_subscription, for a filter of any bytes. An addition.
zlink_config_result_t zlink_set_subscription_bytes(void *s, const void *filter, size_t len);

// As zlink_unset_subscription, for a filter of any bytes. An addition.
zlink_config_result_t zlink_unset_subscription_bytes(void *s, const void *filter, size_t len);

// Copies the filter at `index` to `filter_out`, with no NUL. Filters are sorted by their bytes,
// and an index past the last one gives NOT_FOUND. Pass the size of the buffer in `*len_inout`,
// which the call sets to the filter's length. `is_pattern_out` is optional, and is set to 0.
zlink_config_result_t zlink_subscription_at(void *s,
                                            size_t index,
                                            char *filter_out,
                                            size_t *len_inout,
                                            int *is_pattern_out);

// Queues one record of `count` parts on a PAIR or DEALER. OK means that the record is queued, not
// that it has arrived.
// A blocking send waits up to ZLINK_OPT_SNDTIMEO for a peer that has room, and its `user_context`
// must be NULL. With DONTWAIT, a full queue gives BACKPRESSURED at once. A WRITABLE completion
// then tells you when to try again. It carries `user_context`, and the id that this call stores in
// the optional `id_out`.
zlink_submit_result_t zlink_send(void *s,
                                 zlink_msg_t *parts,
                                 size_t count,
                                 zlink_send_flags_t flags,
                                 void *user_context,
                                 zlink_completion_id_t *id_out);

// As zlink_send, to one peer of a ROUTER or STREAM socket. STREAM takes one part, and an empty
// one closes that connection.
zlink_submit_result_t zlink_send_rid(void *s,
                                     const zlink_routing_id_t *target,
                                     zlink_msg_t *parts,
                                     size_t count,
                                     zlink_send_flags_t flags,
                                     void *user_context,
                                     zlink_completion_id_t *id_out);

// Queues a request. A DEALER passes a NULL `target`; a ROUTER names another ROUTER. Each OK leads
// to exactly one REQUEST completion, with `*id_out` and `user_context`. A `timeout_ms` of 0 stands
// for the socket's REQUEST_TIMEOUT_MS option. Backpressure is as for zlink_send.
zlink_submit_result_t zlink_request(void *s,
                                    const zlink_routing_id_t *target,
                                    zlink_msg_t *parts,
                                    size_t count,
                                    zlink_send_flags_t flags,
                                    uint32_t timeout_ms,
                                    void *user_context,
                                    zlink_completion_id_t *id_out);

// Answers the request that was received with `source` and `token`. If the client has no room, the
// reply joins that client's backlog and the call does not wait. Only if ZLINK_OPT_SNDHWM is set
// does it wait for room, up to ZLINK_OPT_SNDTIMEO.
// Three results use up the token: OK; NOT_CONNECTED, when the requester has gone; and
// OUT_OF_MEMORY, when the backlog is full and the request has therefore been failed.
zlink_submit_result_t zlink_reply(void *s,
                                  const zlink_routing_id_t *source,
                                  zlink_reply_token_t token,
                                  zlink_msg_t *parts,
                                  size_t count);

// Sends a record from a PUB or XPUB to each subscriber that has a filter with which `topic`
// starts. The result is OK even if no subscriber matches, or if one misses the record because it
// is too far behind or has a smaller size limit. zlink_counters counts both cases.
// A blocking call goes no faster than the fastest subscriber, and waits for 1 s at most. DONTWAIT
// never waits. See also ZLINK_PUB_OPT_NODROP.
zlink_submit_result_t zlink_publish(void *s,
                                    const char *topic,
                                    zlink_msg_t *parts,
                                    size_t count,
                                    zlink_send_flags_t flags);

// As zlink_publish, but the first part is the topic. The topic may hold any bytes, and it may be
// the only part, as in many ZeroMQ programs. A ZMP subscriber needs zlink_record_recv to receive
// such a record. An addition.
zlink_submit_result_t zlink_publish_parts(void *s,
                                          zlink_msg_t *parts,
                                          size_t count,
                                          zlink_send_flags_t flags);

// Receives one record on a PAIR or DEALER, or on a STREAM socket that is not in packet mode. It
// waits up to ZLINK_OPT_RCVTIMEO, and then gives NO_DATA.
// `parts_out` has space for `capacity` parts, and need not be initialised. The caller must close
// the `*count_out` parts that it receives. If the record has more parts than that space, the
// result is BUFFER_TOO_SMALL, `*count_out` is the number needed, and the record stays in the
// queue.
// `source_out` is optional. On a STREAM socket it is set to the client's id, which is valid until
// the socket's next receive begins. On other sockets it is set to NULL.
zlink_recv_result_t zlink_recv(void *s,
                               const zlink_routing_id_t **source_out,
                               zlink_msg_t *parts_out,
                               size_t capacity,
                               size_t *count_out,
                               zlink_recv_flags_t flags);

// As zlink_recv, on a ROUTER, with every output required. `*token_out` is 0 for plain data; for a
// request, pass it to zlink_reply.
zlink_recv_result_t zlink_router_recv(void *s,
                                      const zlink_routing_id_t **source_out,
                                      zlink_reply_token_t *token_out,
                                      zlink_msg_t *parts_out,
                                      size_t capacity,
                                      size_t *count_out,
                                      zlink_recv_flags_t flags);

// As zlink_recv, on a SUB or XSUB. The topic is copied with no NUL and is not one of the parts.
// If it does not fit, the result is BUFFER_TOO_SMALL and `*topic_len_out` is its length.
zlink_recv_result_t zlink_subscribe(void *s,
                                    const zlink_routing_id_t **source_out,
                                    char *topic_buf,
                                    size_t topic_capacity,
                                    size_t *topic_len_out,
                                    zlink_msg_t *parts_out,
                                    size_t capacity,
                                    size_t *count_out,
                                    zlink_recv_flags_t flags);

// Receives a change of subscription on an XPUB. `*subscribed_out` is 1 for a subscribe and 0 for
// an unsubscribe. The filter is copied as zlink_subscribe copies a topic. `*source_out` is NULL if
// that peer has gone.
zlink_recv_result_t zlink_xpub_recv(void *s,
                                    const zlink_routing_id_t **source_out,
                                    int *subscribed_out,
                                    char *topic_buf,
                                    size_t topic_capacity,
                                    size_t *topic_len_out,
                                    zlink_recv_flags_t flags);

// Receives one packet on a STREAM socket in packet mode, into two distinct messages that are
// initialised and empty. On the wire a packet is a 2-byte header length, a 4-byte body length
// (both big-endian), the header and the body.
zlink_recv_result_t zlink_stream_recv_packet(void *s,
                                             const zlink_routing_id_t **source_out,
                                             zlink_msg_t *header_out,
                                             zlink_msg_t *body_out,
                                             zlink_recv_flags_t flags);

// Receives the oldest completion into `out`, which is new or has been closed. A socket holds at
// most 65,536 open requests, waits and unread completions together.
zlink_recv_result_t zlink_completion_recv(void *s,
                                          zlink_completion_t *out,
                                          zlink_recv_flags_t flags);

// Ends the open request that zlink_request gave this `id`. Its one completion, CANCELLED, is in
// the queue when this returns. The request is withdrawn if it is unsent, and otherwise a ZMP server
// is told. NOT_FOUND means that it has ended already. An addition.
zlink_config_result_t zlink_request_cancel(void *s, zlink_completion_id_t id);

// Frees a completion's reply, and makes the struct ready for the next receive. Closing it twice is
// harmless.
void zlink_completion_close(zlink_completion_t *completion);

// Lists a ROUTER's ready peers, and clears ZLINK_POLLROUTE. If `capacity` is too small, the result
// is BUFFER_TOO_SMALL and `*count_out` is the number of rows needed.
zlink_config_result_t zlink_router_routes_snapshot(void *s,
                                                   zlink_router_route_t *rows,
                                                   size_t capacity,
                                                   size_t *count_out);

// The route generation of the record that a ROUTER last received; 0 if that receive failed.
uint64_t zlink_router_recv_route_generation(void *s);

// Lists a socket's connects, with their endpoints packed into `text`, and clears
// ZLINK_POLLCONNECT. If either buffer is too small, the result is BUFFER_TOO_SMALL, and
// `*count_out` and `*text_size_out` are the sizes needed.
zlink_config_result_t zlink_socket_connection_attempts_snapshot(void *s,
                                                                zlink_connection_attempt_t *rows,
                                                                size_t capacity,
                                                                size_t *count_out,
                                                                char *text,
                                                                size_t text_capacity,
                                                                size_t *text_size_out);

// Reads one fact about a connected peer, as text that ends with a NUL. An addition.
//
// The peer is the sender of the request that has `token`; if that is 0, it is the one that now has
// the routing id `peer`. `name` is "address", "local-address", "protocol", "transport"
// ("socket", "shared-memory" or "inproc"), "user" (unverified),
// "tls.certificate", "tls.subject", "tls.common-name", "tls.names", "ws.path", "ws.protocol",
// "ws.header.NAME" or "property.NAME" (of a ZMTP peer's READY, unverified).
// The "tls." values exist only for a verified certificate; a value that does not exist is
// NOT_FOUND. `*len_inout` is the room in `value_out`, and becomes the size with the NUL, also on
// BUFFER_TOO_SMALL.
zlink_config_result_t zlink_peer_info(void *s,
                                      const zlink_routing_id_t *peer,
                                      zlink_reply_token_t token,
                                      const char *name,
                                      char *value_out,
                                      size_t *len_inout);

// Waits up to `timeout_ms` (-1 is for ever) for any item, and sets every `revents`. Returns how
// many are ready, or -1. It returns 0 at once if nothing could ever become ready.
int zlink_poll(zlink_pollitem_t *items,
               int nitems,
               long timeout_ms,
               zlink_config_result_t *error_out);

// Creates a poller, which waits for a set of sources. The cost of a wait grows only with the
// number that are ready. A poller belongs to no context, and only one thread at a time may use it.
// Returns NULL on failure.
void *zlink_poller_new(void);

// Frees a poller, leaves its sources open, and sets `*poller_p` to NULL.
zlink_close_result_t zlink_poller_destroy(void **poller_p);

// The number of sources, or -1.
int zlink_poller_size(void *poller, zlink_config_result_t *error_out);

// Watches a socket or monitor. If that is closed, the next wait reports ZLINK_POLLERR once.
zlink_config_result_t zlink_poller_add(void *poller, void *socket, void *user_data, short events);

// Changes what a socket or monitor is watched for.
zlink_config_result_t zlink_poller_modify(void *poller, void *socket, short events);

// Stops watching a socket or monitor, even a closed one.
zlink_config_result_t zlink_poller_remove(void *poller, void *socket);

// Watches a descriptor.
zlink_config_result_t zlink_poller_add_fd(void *poller,
                                          zlink_fd_t fd,
                                          void *user_data,
                                          short events);

// Changes what a descriptor is watched for.
zlink_config_result_t zlink_poller_modify_fd(void *poller, zlink_fd_t fd, short events);

// Stops watching a descriptor.
zlink_config_result_t zlink_poller_remove_fd(void *poller, zlink_fd_t fd);

// Watches a timer, which fits one poller at a time.
zlink_config_result_t zlink_poller_add_timer(void *poller, void *timer, void *user_data);

// Stops watching a timer.
zlink_config_result_t zlink_poller_remove_timer(void *poller, void *timer);

// Waits as zlink_poll does, and fills up to `n_events` events, one for each ready source. Returns
// how many, or -1 on failure. Signals do not end the wait.
int zlink_poller_wait(void *poller,
                      zlink_poller_event_t *events,
                      int n_events,
                      long timeout_ms,
                      zlink_config_result_t *error_out);

// Creates a stopped timer, which belongs to no context. NULL on failure.
void *zlink_timer_new(void);

// Frees a timer and sets `*timer_p` to NULL. The result is BUSY while the timer is in a poller.
zlink_close_result_t zlink_timer_destroy(void **timer_p);

// Starts a timer that expires every `interval_ns`, `repeat_count` times; a count of 0 never ends.
// Earlier expiries that have not been received are discarded.
zlink_config_result_t zlink_timer_start(void *timer, uint64_t interval_ns, uint64_t repeat_count);

// Stops a timer. Expiries that have not been received yet can still be received.
zlink_config_result_t zlink_timer_stop(void *timer);

// Receives the oldest expiry, and gives its number, counted from 1. If there is none, it waits
// while the timer is running, and gives NO_DATA if the timer is stopped.
zlink_recv_result_t zlink_timer_recv(void *timer, uint64_t *fire_count_out);

// Starts reporting a socket's events, and returns a handle that can also be polled. It stops the
// socket's earlier monitor, which must still be closed. `options` is required. NULL on failure.
void *zlink_socket_monitor_open(void *socket, const zlink_socket_monitor_open_options_t *options);

// Receives the oldest event. Unless DONTWAIT is given, it waits up to the monitor's own
// ZLINK_OPT_RCVTIMEO, which is one second by default.
zlink_recv_result_t zlink_socket_monitor_recv(void *monitor,
                                              zlink_socket_monitor_event_t *out,
                                              zlink_recv_flags_t flags);

// Closes a monitor and sets `*monitor_p` to NULL.
zlink_close_result_t zlink_monitor_close(void **monitor_p);

// Fills `out` with the present state of the monitored socket.
zlink_config_result_t zlink_monitor_status(void *monitor, zlink_monitor_status_t *out);

// Sleeps for whole seconds.
void zlink_sleep(int seconds);

// Runs `func(arg)` on a new thread. NULL on failure.
void *zlink_thread_start(zlink_thread_fn *func, void *arg);

// Waits for a thread to end, and frees its handle.
void zlink_thread_join(void *thread);

// Starts a stopwatch.
void *zlink_stopwatch_start(void);

// Microseconds since the stopwatch started.
unsigned long zlink_stopwatch_intermediate(void *watch);

// Microseconds since the stopwatch started. Frees it.
unsigned long zlink_stopwatch_stop(void *watch);

// Creates a counter at 0, which threads may share.
void *zlink_atomic_counter_new(void);

// Sets a counter.
void zlink_atomic_counter_set(void *counter, int value);

// Adds 1, and returns the value from before.
int zlink_atomic_counter_inc(void *counter);

// Subtracts 1. Returns 0 if the counter is now zero, else 1.
int zlink_atomic_counter_dec(void *counter);

// Reads a counter.
int zlink_atomic_counter_value(void *counter);

// Frees a counter and sets `*counter_p` to NULL.
void zlink_atomic_counter_destroy(void **counter_p);

// Describes the request that `token` names, until it is answered; then NOT_FOUND. An addition.
zlink_config_result_t zlink_request_extras(void *s,
                                           zlink_reply_token_t token,
                                           zlink_request_extras_t *out);

// As zlink_completion_recv, and also fills `extras`, which need not be closed. They are all zero
// for a WRITABLE completion. An addition.
zlink_recv_result_t zlink_completion_recv_extras(void *s,
                                                 zlink_completion_t *out,
                                                 zlink_reply_extras_t *extras,
                                                 zlink_recv_flags_t flags);

// Receives one record of any size on any socket but a PUB or XPUB; a publication's topic is its
// first part. Many threads may wait in it at once. It waits for ever unless ZLINK_OPT_RCVTIMEO has
// been set or `flags` is TIMED, and gives TERMINATED once the socket has drained. An addition.
zlink_recv_result_t zlink_record_recv(void *s, zlink_record_t *record, zlink_recv_flags_t flags);

// Frees a record's parts and leaves it empty. The record's reply token can still be used. Closing
// a record twice is harmless. An addition.
void zlink_record_close(zlink_record_t *record);

// Sends a request as zlink_request does, and waits for its end, which no completion reports. Many
// threads may call on one socket. The timeout covers the wait for a peer with room, too.
// `reply` gets the reply, or the parts of an error reply; `extras` is optional.
// Its `ran` says whether the request has run. A DEALER tries its other peers for one that has not.
// An addition.
zlink_request_result_t zlink_call(void *s,
                                  const zlink_routing_id_t *target,
                                  zlink_msg_t *parts,
                                  size_t count,
                                  uint32_t timeout_ms,
                                  zlink_record_t *reply,
                                  zlink_reply_extras_t *extras);

// As zlink_reply, but the request fails with the result that the errno `error` stands for. `count`
// may be 0. The parts reach a requester whose protocol has a place for them. An addition.
zlink_submit_result_t zlink_reply_error(void *s,
                                        const zlink_routing_id_t *source,
                                        zlink_reply_token_t token,
                                        int error,
                                        zlink_msg_t *parts,
                                        size_t count);

// Uses up a reply token without sending anything, so that the request times out. An addition.
zlink_submit_result_t zlink_reply_discard(void *s,
                                          const zlink_routing_id_t *source,
                                          zlink_reply_token_t token);

// Gives INVALID_STATE with ENOTCONN while the last attempt of every connect has failed, and
// zlink_last_error then says why. With a `target`, which may be NULL, it looks only at the connects
// that may lead to that peer. A socket that listens gives OK. It never waits. An addition.
zlink_config_result_t zlink_check_endpoints(void *s, const zlink_routing_id_t *target);

// Makes a ROUTER or DEALER stop listening and announce weight 0. This cannot be undone. It returns
// OK once peers have stopped sending, the program has received and answered everything, and the
// answers have been delivered. From then on, a receive that finds nothing gives TERMINATED. If
// `timeout_ms` (-1 is for ever) passes first, the result is INVALID_STATE with ETIMEDOUT, and the
// drain goes on. A client that takes nothing for 30 s is disconnected. An addition.
zlink_config_result_t zlink_drain(void *s, int timeout_ms);

// Asks the zlink_proxy that is using `s` to finish the requests that it has taken, and then return
// OK. If no proxy is using `s`, this applies to the next one that does. It does not wait. An
// addition.
zlink_config_result_t zlink_proxy_stop(void *s);

// As zlink_msg_init_size, in memory of the socket `s` that its peers on ipc can read with no
// copy, if they run as the same user. Fill all of it, and send it like any other message.
//
// It never waits. Under 32 KiB, or past ZLINK_OPT_SHARED_POOL_BYTES, the message is ordinary.
//
// `target` may be NULL. A ROUTER names the peer that the message is for, and the memory is then
// never used for another peer's.
zlink_config_result_t zlink_msg_init_shared(zlink_msg_t *msg,
                                            size_t size,
                                            void *s,
                                            const zlink_routing_id_t *target);

// As zlink_msg_data, for reading only. A received shared message is read in its sender's memory.
const void *zlink_msg_const_data(const zlink_msg_t *msg);

// Whether the payload is in shared memory: it was made there by zlink_msg_init_shared, or it has
// arrived with no copy and zlink_msg_data has not been called on it.
bool zlink_msg_is_shared(const zlink_msg_t *msg);

// Reads the counters of the connected peer that has this routing id. If `peer` is NULL, it reads
// the socket's totals since it was created. An addition.
zlink_config_result_t zlink_counters(void *s,
                                     const zlink_routing_id_t *peer,
                                     zlink_counters_t *out);

// The counters of the socket and of each connected peer, as one line of JSON. `*len` is the room
// in `buf`, and becomes the length with the NUL, also when that is BUFFER_TOO_SMALL. An addition.
zlink_config_result_t zlink_counters_json(void *s, char *buf, size_t *len);

// The metrics of a socket, or of all the sockets that a context has had, as OpenMetrics text for
// Prometheus. `*len` is the room in `buf`, and becomes the length with the NUL, also when that is
// BUFFER_TOO_SMALL. The text may have grown by the next call. An addition.
zlink_config_result_t zlink_metrics(void *ctx_or_socket, char *buf, size_t *len);

// Sets the process's log level, which starts as the ZLINK_LOG variable says. An addition.
zlink_config_result_t zlink_set_log_level(zlink_log_level_t level);

// Sends the log to `sink`, or to standard error if that is NULL. The sink gets one line at a time,
// on any thread, and may make calls that do not wait. Once this function returns, no thread is
// still running the previous sink. An addition.
zlink_config_result_t zlink_set_log_sink(zlink_log_fn sink, void *user);

// As zlink_reply, with a status, and with three parts or none. A requester that does not speak
// Bolt gets the nearest failure of its own protocol. An addition.
zlink_submit_result_t zlink_bolt_reply(void *s,
                                       const zlink_routing_id_t *source,
                                       zlink_reply_token_t token,
                                       zlink_bolt_status_t status,
                                       zlink_msg_t *parts,
                                       size_t count);

// Initialises `header` as a SOFARPC map. `strings` holds each pair's key and then its value.
// A header of over 32,767 bytes is EMSGSIZE. An addition.
zlink_config_result_t zlink_bolt_header_build(zlink_msg_t *header,
                                              const char *const *strings,
                                              size_t pair_count);

// Reads the pair at `*offset`, and moves `*offset` past it; start at 0. The result is NOT_FOUND
// after the last pair, and INVALID_ARGUMENT if the header is not a map. Pairs with a Java null are
// skipped. An addition.
zlink_config_result_t zlink_bolt_header_next(const zlink_msg_t *header,
                                             size_t *offset,
                                             zlink_bolt_pair_t *pair);

// Gives the last pair that has this key. Fails as zlink_bolt_header_next does. An addition.
zlink_config_result_t zlink_bolt_header_find(const zlink_msg_t *header,
                                             const char *key,
                                             zlink_bolt_pair_t *pair);

// Converts `size` bytes of JSON to Hessian, and initialises `hessian` with the result. Malformed
// input fails with EINVAL, and input that is over a limit with EMSGSIZE. An addition.
zlink_config_result_t zlink_hessian_from_json(zlink_msg_t *hessian, const char *json, size_t size);

// Converts one value in SOFA's Hessian to JSON, and initialises `json` with the result, which is
// one line with no NUL. It fails as zlink_hessian_from_json does. An addition.
zlink_config_result_t zlink_hessian_to_json(zlink_msg_t *json, const void *hessian, size_t size);

// Builds a request, makes a zlink_call with it, and reads the response. It is OK only if the
// method returned; `response` then has its `value`, and otherwise whatever the server said about
// the failure. An addition.
zlink_request_result_t zlink_sofa_call(void *s,
                                       const zlink_routing_id_t *target,
                                       const zlink_sofa_request_t *request,
                                       uint32_t timeout_ms,
                                       zlink_sofa_response_t *response);

// Initialises three `parts` as a SOFARPC request in Hessian, for zlink_request or zlink_send.
// An addition.
zlink_config_result_t zlink_sofa_request_build(zlink_msg_t *parts,
                                               const zlink_sofa_request_t *request);

// Fills `request` from a record, whose parts stay the caller's. INVALID_ARGUMENT if it is no
// SOFARPC request in Hessian. An addition.
zlink_config_result_t zlink_sofa_request_read(zlink_sofa_request_t *request,
                                              const zlink_msg_t *parts,
                                              size_t count);

// Frees what a read put in `request`, and leaves it zero. It may be repeated. An addition.
void zlink_sofa_request_close(zlink_sofa_request_t *request);

// Initialises three `parts` as a SOFARPC response in Hessian, for zlink_reply. If `exception` is
// set, Java throws that class with the message `error`. If only `error` is set, Java throws a
// SofaRpcException. An addition.
zlink_config_result_t zlink_sofa_response_build(zlink_msg_t *parts,
                                                const zlink_sofa_response_t *response);

// Fills `response` from a reply, whose parts stay the caller's. It is OK only if the method
// returned. A failure that the server reports is INTERNAL_ERROR, with `error` set, and a reply
// that cannot be read is PROTOCOL_ERROR. An addition.
zlink_request_result_t zlink_sofa_response_read(zlink_sofa_response_t *response,
                                                const zlink_msg_t *parts,
                                                size_t count);

// Frees what a call or a read put in `response`, and leaves it zero. It may be repeated.
// An addition.
void zlink_sofa_response_close(zlink_sofa_response_t *response);

// Initialises `block` with a copy of `count` cells, ready to be a record's last part. An addition.
zlink_config_result_t zlink_hbase_cells_build(zlink_msg_t *block,
                                              zlink_hbase_codec_t codec,
                                              const zlink_hbase_cell_t *cells,
                                              size_t count);

// Reads the cell at `*offset` in a block of `size` bytes, and moves `*offset` past it; start at 0.
// The cell points into the block. After the last cell the result is NOT_FOUND. An addition.
zlink_config_result_t zlink_hbase_cells_next(const void *block,
                                             size_t size,
                                             zlink_hbase_codec_t codec,
                                             size_t *offset,
                                             zlink_hbase_cell_t *cell_out);

// Describes the unanswered HBase call that has this token. An addition.
zlink_config_result_t zlink_hbase_request_info(void *s,
                                               zlink_reply_token_t token,
                                               zlink_hbase_request_info_t *out);

// As zlink_reply, but fails the call with a Java exception. Only `class_name` must be set. A
// requester that speaks another protocol gets the nearest errno. An addition.
zlink_submit_result_t zlink_hbase_reply_exception(void *s,
                                                  const zlink_routing_id_t *source,
                                                  zlink_reply_token_t token,
                                                  const zlink_exception_t *exception);

// Opens the table "NAME" or "NAMESPACE:NAME". `seeds` are endpoints of masters or region servers,
// with commas between them. `model` is NULL, or a DEALER whose options are copied for every
// connection. It does not wait for the cluster. Many threads may share the table. NULL on failure.
// An addition.
void *zlink_hbase_table_open(void *ctx, const char *seeds, const char *name, void *model);

// Waits for the submitted batches to end, frees the table and sets `*table_p` to NULL. BUSY while
// another thread waits in a call on it. An addition.
zlink_close_result_t zlink_hbase_table_close(void **table_p);

// Runs `count` operations and waits for them all. The result is OK only if every operation
// succeeded, and otherwise it is the first failure. `rows` is optional. It gets one row for each
// operation, in order, or no rows if the whole call was refused. A `timeout_ms` of 0 means the
// model's ZLINK_DEALER_OPT_REQUEST_TIMEOUT_MS if that was set, or else two minutes. An addition.
zlink_request_result_t zlink_hbase_table_run(void *table,
                                             const zlink_hbase_op_t *ops,
                                             size_t count,
                                             uint32_t timeout_ms,
                                             zlink_hbase_rows_t *rows);

// As zlink_hbase_table_run, but it copies the operations and returns at once. After OK,
// zlink_hbase_table_collect gives their rows with `user_context`. Lookups and retries go on while
// any thread waits in a call on the table. BACKPRESSURED if 65,536 batches are uncollected.
// An addition.
zlink_request_result_t zlink_hbase_table_submit(void *table,
                                                const zlink_hbase_op_t *ops,
                                                size_t count,
                                                uint32_t timeout_ms,
                                                void *user_context);

// Gives the rows and the result of a submitted batch that has ended. If none ends within
// `timeout_ms` (-1: for ever), it is TIMED_OUT with no rows. An addition.
zlink_request_result_t zlink_hbase_table_collect(void *table,
                                                 int timeout_ms,
                                                 zlink_hbase_rows_t *rows);

// Prepares a scan; NULL on failure. It copies `scan`, and sends nothing yet. An addition.
void *zlink_hbase_scan_open(void *table, const zlink_hbase_scan_t *scan);

// Gives the scan's next rows, each of them whole: about 2 MiB at a time. At the end it is OK with
// no rows. `timeout_ms` is as for zlink_hbase_table_run, and after TIMED_OUT the scan can go on.
// An addition.
zlink_request_result_t zlink_hbase_scan_next(void *scan,
                                             uint32_t timeout_ms,
                                             zlink_hbase_rows_t *rows);

// Frees a scan, at its end or before, and sets `*scan_p` to NULL. An addition.
zlink_close_result_t zlink_hbase_scan_close(void **scan_p);

// Frees the rows and leaves them all zero. It may be repeated. An addition.
void zlink_hbase_rows_close(zlink_hbase_rows_t *rows);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

// Shorter names.
#define ZLINK_DONTWAIT ZLINK_SEND_FLAGS_DONTWAIT
#define ZLINK_DISCONNECT_UNKNOWN ZLINK_DISCONNECT_REASON_UNKNOWN
#define ZLINK_DISCONNECT_HANDSHAKE_FAILED ZLINK_DISCONNECT_REASON_HANDSHAKE_FAILED
#define ZLINK_DISCONNECT_TRANSPORT_ERROR ZLINK_DISCONNECT_REASON_TRANSPORT_ERROR
#define ZLINK_DISCONNECT_CTX_TERM ZLINK_DISCONNECT_REASON_CTX_TERM
#define ZLINK_EVENT_CONNECTED ZLINK_SOCKET_MONITOR_EVENT_CONNECTED
#define ZLINK_EVENT_CONNECT_DELAYED ZLINK_SOCKET_MONITOR_EVENT_CONNECT_DELAYED
#define ZLINK_EVENT_CONNECT_RETRIED ZLINK_SOCKET_MONITOR_EVENT_CONNECT_RETRIED
#define ZLINK_EVENT_LISTENING ZLINK_SOCKET_MONITOR_EVENT_LISTENING
#define ZLINK_EVENT_BIND_FAILED ZLINK_SOCKET_MONITOR_EVENT_BIND_FAILED
#define ZLINK_EVENT_ACCEPTED ZLINK_SOCKET_MONITOR_EVENT_ACCEPTED
#define ZLINK_EVENT_ACCEPT_FAILED ZLINK_SOCKET_MONITOR_EVENT_ACCEPT_FAILED
#define ZLINK_EVENT_CLOSED ZLINK_SOCKET_MONITOR_EVENT_CLOSED
#define ZLINK_EVENT_CLOSE_FAILED ZLINK_SOCKET_MONITOR_EVENT_CLOSE_FAILED
#define ZLINK_EVENT_DISCONNECTED ZLINK_SOCKET_MONITOR_EVENT_DISCONNECTED
#define ZLINK_EVENT_MONITOR_STOPPED ZLINK_SOCKET_MONITOR_EVENT_MONITOR_STOPPED
#define ZLINK_EVENT_HANDSHAKE_FAILED_NO_DETAIL ZLINK_SOCKET_MONITOR_EVENT_HANDSHAKE_FAILED_NO_DETAIL
#define ZLINK_EVENT_CONNECTION_READY ZLINK_SOCKET_MONITOR_EVENT_CONNECTION_READY
#define ZLINK_EVENT_HANDSHAKE_FAILED_PROTOCOL ZLINK_SOCKET_MONITOR_EVENT_HANDSHAKE_FAILED_PROTOCOL
#define ZLINK_EVENT_HANDSHAKE_FAILED_AUTH ZLINK_SOCKET_MONITOR_EVENT_HANDSHAKE_FAILED_AUTH
#define ZLINK_EVENT_PEER_WEIGHT_CHANGED ZLINK_SOCKET_MONITOR_EVENT_PEER_WEIGHT_CHANGED
#define ZLINK_EVENT_SEND_FLOW_PAUSED ZLINK_SOCKET_MONITOR_EVENT_SEND_FLOW_PAUSED
#define ZLINK_EVENT_SEND_FLOW_RESUMED ZLINK_SOCKET_MONITOR_EVENT_SEND_FLOW_RESUMED
#define ZLINK_EVENT_FLOW_STATE_STALE ZLINK_SOCKET_MONITOR_EVENT_FLOW_STATE_STALE
#define ZLINK_EVENT_ALL ZLINK_SOCKET_MONITOR_EVENT_ALL

// These fail to compile where structs are laid out otherwise than in the library.
typedef char zlink_msg_t_layout[sizeof(zlink_msg_t) == 64 ? 1 : -1];
typedef char zlink_routing_id_t_layout[sizeof(zlink_routing_id_t) == 256
  && offsetof(zlink_routing_id_t, size) == 0
  && offsetof(zlink_routing_id_t, data) == 1 ? 1 : -1];
typedef char zlink_completion_t_layout[sizeof(zlink_completion_t) == 312
  && offsetof(zlink_completion_t, struct_size) == 0
  && offsetof(zlink_completion_t, kind) == 4
  && offsetof(zlink_completion_t, completion_id) == 8
  && offsetof(zlink_completion_t, user_context) == 16
  && offsetof(zlink_completion_t, peer_rid) == 24
  && offsetof(zlink_completion_t, send_result) == 280
  && offsetof(zlink_completion_t, send_terminal_errno) == 284
  && offsetof(zlink_completion_t, request_result) == 288
  && offsetof(zlink_completion_t, reply_parts) == 296
  && offsetof(zlink_completion_t, reply_part_count) == 304 ? 1 : -1];
typedef char zlink_request_extras_t_layout[sizeof(zlink_request_extras_t) == 16
  && offsetof(zlink_request_extras_t, time_left_ms) == 0
  && offsetof(zlink_request_extras_t, codec) == 8 ? 1 : -1];
typedef char zlink_exception_t_layout[sizeof(zlink_exception_t) == 32
  && offsetof(zlink_exception_t, class_name) == 0
  && offsetof(zlink_exception_t, text) == 8
  && offsetof(zlink_exception_t, host) == 16
  && offsetof(zlink_exception_t, port) == 24
  && offsetof(zlink_exception_t, do_not_retry) == 26 ? 1 : -1];
typedef char zlink_reply_extras_t_layout[sizeof(zlink_reply_extras_t) == 40
  && offsetof(zlink_reply_extras_t, error) == 0
  && offsetof(zlink_reply_extras_t, status) == 4
  && offsetof(zlink_reply_extras_t, codec) == 6
  && offsetof(zlink_reply_extras_t, ran) == 7
  && offsetof(zlink_reply_extras_t, exception) == 8 ? 1 : -1];
typedef char zlink_router_route_t_layout[sizeof(zlink_router_route_t) == 264
  && offsetof(zlink_router_route_t, rid) == 0
  && offsetof(zlink_router_route_t, route_generation) == 256 ? 1 : -1];
typedef char zlink_connection_failure_t_layout[sizeof(zlink_connection_failure_t) == 16
  && offsetof(zlink_connection_failure_t, kind) == 0
  && offsetof(zlink_connection_failure_t, stage) == 4
  && offsetof(zlink_connection_failure_t, normalized_errno) == 8
  && offsetof(zlink_connection_failure_t, disconnect_reason) == 12 ? 1 : -1];
typedef char zlink_connection_attempt_t_layout[sizeof(zlink_connection_attempt_t) == 64
  && offsetof(zlink_connection_attempt_t, endpoint_offset) == 0
  && offsetof(zlink_connection_attempt_t, endpoint_length) == 8
  && offsetof(zlink_connection_attempt_t, intent_id) == 16
  && offsetof(zlink_connection_attempt_t, revision) == 24
  && offsetof(zlink_connection_attempt_t, last_failure_id) == 32
  && offsetof(zlink_connection_attempt_t, state) == 40
  && offsetof(zlink_connection_attempt_t, last_failure) == 44 ? 1 : -1];
typedef char zlink_record_t_layout[sizeof(zlink_record_t) == 296
  && offsetof(zlink_record_t, source) == 0
  && offsetof(zlink_record_t, token) == 256
  && offsetof(zlink_record_t, parts) == 264
  && offsetof(zlink_record_t, part_count) == 272
  && offsetof(zlink_record_t, extras) == 280 ? 1 : -1];
typedef char zlink_counters_t_layout[sizeof(zlink_counters_t) == 768
  && offsetof(zlink_counters_t, offered) == 0
  && offsetof(zlink_counters_t, dropped) == 48
  && offsetof(zlink_counters_t, bytes_out) == 176
  && offsetof(zlink_counters_t, last_failure) == 256 ? 1 : -1];
typedef char zlink_pollitem_t_layout[sizeof(zlink_pollitem_t) == 16
  && offsetof(zlink_pollitem_t, socket) == 0
  && offsetof(zlink_pollitem_t, fd) == 8
  && offsetof(zlink_pollitem_t, events) == 12
  && offsetof(zlink_pollitem_t, revents) == 14 ? 1 : -1];
typedef char zlink_poller_event_t_layout[sizeof(zlink_poller_event_t) == 48
  && offsetof(zlink_poller_event_t, source_kind) == 0
  && offsetof(zlink_poller_event_t, socket) == 8
  && offsetof(zlink_poller_event_t, fd) == 16
  && offsetof(zlink_poller_event_t, timer) == 24
  && offsetof(zlink_poller_event_t, user_data) == 32
  && offsetof(zlink_poller_event_t, events) == 40 ? 1 : -1];
typedef char zlink_socket_monitor_open_options_t_layout[sizeof(zlink_socket_monitor_open_options_t) == 16
  && offsetof(zlink_socket_monitor_open_options_t, events) == 0
  && offsetof(zlink_socket_monitor_open_options_t, monitor_hwm_bytes) == 8 ? 1 : -1];
typedef char zlink_monitor_event_t_layout[sizeof(zlink_monitor_event_t) == 800
  && offsetof(zlink_monitor_event_t, event) == 0
  && offsetof(zlink_monitor_event_t, value) == 8
  && offsetof(zlink_monitor_event_t, routing_id) == 16
  && offsetof(zlink_monitor_event_t, local_addr) == 272
  && offsetof(zlink_monitor_event_t, remote_addr) == 528
  && offsetof(zlink_monitor_event_t, connection_id) == 784
  && offsetof(zlink_monitor_event_t, transport_lane) == 792
  && offsetof(zlink_monitor_event_t, flags) == 796 ? 1 : -1];
typedef char zlink_monitor_status_t_layout[sizeof(zlink_monitor_status_t) == 232
  && offsetof(zlink_monitor_status_t, abi_version) == 0
  && offsetof(zlink_monitor_status_t, struct_size) == 4
  && offsetof(zlink_monitor_status_t, source_kind) == 8
  && offsetof(zlink_monitor_status_t, state_flags) == 12
  && offsetof(zlink_monitor_status_t, detail_flags) == 16
  && offsetof(zlink_monitor_status_t, snd_pending_msgs) == 24
  && offsetof(zlink_monitor_status_t, rcv_pending_msgs) == 32
  && offsetof(zlink_monitor_status_t, snd_pending_bytes) == 40
  && offsetof(zlink_monitor_status_t, rcv_pending_bytes) == 48
  && offsetof(zlink_monitor_status_t, auto_hwm_enabled) == 56
  && offsetof(zlink_monitor_status_t, auto_hwm_profile) == 60
  && offsetof(zlink_monitor_status_t, auto_hwm_role) == 64
  && offsetof(zlink_monitor_status_t, auto_hwm_policy_class) == 68
  && offsetof(zlink_monitor_status_t, auto_hwm_planned_sndhwm_bytes) == 72
  && offsetof(zlink_monitor_status_t, auto_hwm_planned_rcvhwm_bytes) == 80
  && offsetof(zlink_monitor_status_t, auto_hwm_applied_sndhwm_bytes) == 88
  && offsetof(zlink_monitor_status_t, auto_hwm_applied_rcvhwm_bytes) == 96
  && offsetof(zlink_monitor_status_t, auto_hwm_effective_sndbuf) == 104
  && offsetof(zlink_monitor_status_t, auto_hwm_effective_rcvbuf) == 108
  && offsetof(zlink_monitor_status_t, auto_hwm_last_recalc_ms) == 112
  && offsetof(zlink_monitor_status_t, auto_hwm_last_recalc_reason) == 120
  && offsetof(zlink_monitor_status_t, auto_hwm_send_blocked_ratio_ppm) == 124
  && offsetof(zlink_monitor_status_t, auto_hwm_deferred_sndhwm_bytes) == 128
  && offsetof(zlink_monitor_status_t, auto_hwm_deferred_rcvhwm_bytes) == 136
  && offsetof(zlink_monitor_status_t, auto_hwm_deferred_sndhwm_valid) == 144
  && offsetof(zlink_monitor_status_t, auto_hwm_deferred_rcvhwm_valid) == 148
  && offsetof(zlink_monitor_status_t, snd_bytes_in_flight) == 152
  && offsetof(zlink_monitor_status_t, rcv_bytes_in_flight) == 160
  && offsetof(zlink_monitor_status_t, minimum_core_message_charge_bytes) == 168
  && offsetof(zlink_monitor_status_t, oversize_message_admission_count) == 176
  && offsetof(zlink_monitor_status_t, oversize_message_admission_max_bytes) == 184
  && offsetof(zlink_monitor_status_t, flow_paused_connections) == 192
  && offsetof(zlink_monitor_status_t, flow_pause_applied_total) == 200
  && offsetof(zlink_monitor_status_t, flow_resume_applied_total) == 208
  && offsetof(zlink_monitor_status_t, flow_state_stale_total) == 216
  && offsetof(zlink_monitor_status_t, flow_pause_duration_ms) == 224 ? 1 : -1];
typedef char zlink_auto_hwm_budget_snapshot_t_layout[sizeof(zlink_auto_hwm_budget_snapshot_t) == 344
  && offsetof(zlink_auto_hwm_budget_snapshot_t, abi_version) == 0
  && offsetof(zlink_auto_hwm_budget_snapshot_t, struct_size) == 4
  && offsetof(zlink_auto_hwm_budget_snapshot_t, budget_generation) == 8
  && offsetof(zlink_auto_hwm_budget_snapshot_t, measurement_epoch) == 16
  && offsetof(zlink_auto_hwm_budget_snapshot_t, configured_memory_limit_bytes) == 24
  && offsetof(zlink_auto_hwm_budget_snapshot_t, runtime_memory_limit_bytes) == 32
  && offsetof(zlink_auto_hwm_budget_snapshot_t, resolved_memory_limit_bytes) == 40
  && offsetof(zlink_auto_hwm_budget_snapshot_t, configured_core_budget_bytes) == 48
  && offsetof(zlink_auto_hwm_budget_snapshot_t, effective_core_budget_bytes) == 56
  && offsetof(zlink_auto_hwm_budget_snapshot_t, total_planned_hwm_bytes) == 64
  && offsetof(zlink_auto_hwm_budget_snapshot_t, total_applied_hwm_bytes) == 72
  && offsetof(zlink_auto_hwm_budget_snapshot_t, manual_reserved_hwm_bytes) == 80
  && offsetof(zlink_auto_hwm_budget_snapshot_t, core_queue_accounted_bytes) == 88
  && offsetof(zlink_auto_hwm_budget_snapshot_t, application_accounted_bytes) == 96
  && offsetof(zlink_auto_hwm_budget_snapshot_t, current_accounted_bytes) == 104
  && offsetof(zlink_auto_hwm_budget_snapshot_t, provisional_accounted_bytes) == 112
  && offsetof(zlink_auto_hwm_budget_snapshot_t, peak_accounted_bytes) == 120
  && offsetof(zlink_auto_hwm_budget_snapshot_t, completion_current_accounted_bytes) == 128
  && offsetof(zlink_auto_hwm_budget_snapshot_t, completion_peak_accounted_bytes) == 136
  && offsetof(zlink_auto_hwm_budget_snapshot_t, completion_pending_message_count) == 144
  && offsetof(zlink_auto_hwm_budget_snapshot_t, total_messaging_accounted_bytes) == 152
  && offsetof(zlink_auto_hwm_budget_snapshot_t, monitor_queue_applied_hwm_bytes) == 160
  && offsetof(zlink_auto_hwm_budget_snapshot_t, monitor_queue_accounted_bytes) == 168
  && offsetof(zlink_auto_hwm_budget_snapshot_t, total_instance_applied_hwm_bytes) == 176
  && offsetof(zlink_auto_hwm_budget_snapshot_t, total_instance_accounted_bytes) == 184
  && offsetof(zlink_auto_hwm_budget_snapshot_t, oversize_admission_count) == 192
  && offsetof(zlink_auto_hwm_budget_snapshot_t, largest_oversize_message_bytes) == 200
  && offsetof(zlink_auto_hwm_budget_snapshot_t, active_directional_queue_count) == 208
  && offsetof(zlink_auto_hwm_budget_snapshot_t, active_completion_directional_queue_count) == 216
  && offsetof(zlink_auto_hwm_budget_snapshot_t, active_send_queue_count) == 224
  && offsetof(zlink_auto_hwm_budget_snapshot_t, active_receive_queue_count) == 232
  && offsetof(zlink_auto_hwm_budget_snapshot_t, outstanding_application_lease_count) == 240
  && offsetof(zlink_auto_hwm_budget_snapshot_t, retired_queue_count) == 248
  && offsetof(zlink_auto_hwm_budget_snapshot_t, deferred_origin_credit_bytes) == 256
  && offsetof(zlink_auto_hwm_budget_snapshot_t, unlimited_manual_queue_count) == 264
  && offsetof(zlink_auto_hwm_budget_snapshot_t, blocked_ratio_ppm) == 272
  && offsetof(zlink_auto_hwm_budget_snapshot_t, flags) == 276
  && offsetof(zlink_auto_hwm_budget_snapshot_t, reserved_u64) == 280 ? 1 : -1];

#endif
