//! Counters and metrics. Additions.

use std::ffi::{c_char, c_void};

use super::args::{c_text, give, in_out, output, outputs};
use super::boundary::status;
use super::context::context;
use super::handles::socket;
use super::no_cancel;
use super::results::{result_of, zlink_config_result_t, zlink_request_result_t};
use super::socket::zlink_routing_id_t;
use crate::error::errno::EFAULT;
use crate::link::{CounterSnapshot, DropCause};
use crate::socket::{MetricSet, OpenMetrics, RequestTotals};

/// Why a record was dropped: an index into `dropped`. The first five were on their way out, and the
/// others had arrived. An addition.
#[repr(C)]
pub enum zlink_drop_cause_t {
    /// Its connection ended, or its linger ran out, before it was written; or a broker's client
    /// took no replies.
    ZLINK_DROP_UNSENT = 0,
    /// No peer has its routing id and ZLINK_ROUTER_OPT_MANDATORY is off; or a broker found no
    /// worker for it, or could not pass it on.
    ZLINK_DROP_UNROUTABLE = 1,
    /// No subscription matches its topic.
    ZLINK_DROP_NO_SUBSCRIBER = 2,
    /// The subscriber is too far behind, or the record is over its ZLINK_OPT_MAXMSGSIZE.
    ZLINK_DROP_SUBSCRIBER_FULL = 3,
    /// A publisher that conflates had a newer record of its topic.
    ZLINK_DROP_CONFLATED = 4,
    /// No filter matches it, it means nothing to this socket, or the socket closed with it unread.
    ZLINK_DROP_UNWANTED = 5,
    /// Always 0: what an older connection of a routing id has sent is delivered.
    ZLINK_DROP_SUPERSEDED = 6,
    /// A reply whose request had ended.
    ZLINK_DROP_LATE_REPLY = 7,
    /// A request that expired, was cancelled or lost its connection before the program received it.
    ZLINK_DROP_EXPIRED = 8,
    /// A request that did not run here: the socket was full, overloaded or draining, or a broker
    /// took it back for another worker.
    ZLINK_DROP_BUSY = 9,
    /// A subscriber that conflates had a newer record of its topic.
    ZLINK_DROP_REPLACED = 10,
    /// A publisher has reported that it counted the record as ZLINK_DROP_SUBSCRIBER_FULL for this
    /// socket. It counts as `arrived`, though only the report did.
    ZLINK_DROP_MISSED = 11,
}

const _: () = assert!(zlink_drop_cause_t::ZLINK_DROP_MISSED as usize + 1 == DropCause::COUNT);

/// Where the records of a socket, or of one peer, have gone. An addition.
#[repr(C)]
pub struct zlink_counters_t {
    /// Records accepted for sending: `sent` + `queued` + the drops on the way out. A publication
    /// counts once for each matching subscriber, or once if there is none. Subscriptions and
    /// probes count too; a call that failed does not.
    pub offered: u64,
    /// Written to the connection, which does not prove that the peer has read them.
    pub sent: u64,
    /// Not yet written. Over inproc a record is `sent` at once, and stays in `queued_bytes` until
    /// it is received.
    pub queued: u64,
    /// Read from peers: `received` + `waiting` + the other drops.
    pub arrived: u64,
    /// Given to the program, or made into completions.
    pub received: u64,
    /// Not yet received.
    pub waiting: u64,
    /// By zlink_drop_cause_t.
    pub dropped: [u64; 16],
    /// Payload put in send queues.
    pub bytes_out: u64,
    /// Payload taken from receive queues.
    pub bytes_in: u64,
    /// `queued_bytes` and `waiting_bytes` include 64 bytes for each part, as high-water marks do.
    pub queued_bytes: u64,
    /// This also counts what has come so far of a record that is still arriving.
    pub waiting_bytes: u64,
    /// Requests that got no reply in time.
    pub timeouts: u64,
    /// Connected now.
    pub peers: u64,
    /// How often a send queue has filled up.
    pub blocked: u64,
    /// Attempts to connect again. This field and those after it are zero in a peer's counters.
    pub redials: u64,
    /// Connections that failed. A client that closes is no failure.
    pub failures: u64,
    /// Events that a full monitor lost.
    pub dropped_events: u64,
    /// The last connection failure, led by the peer's address; empty if there was none.
    pub last_failure: [c_char; 512],
}

impl From<CounterSnapshot> for zlink_counters_t {
    fn from(snapshot: CounterSnapshot) -> Self {
        let (mut dropped, last_failure) = ([0; 16], c_text(&snapshot.last_failure));
        dropped[..DropCause::COUNT].copy_from_slice(&snapshot.dropped);
        macro_rules! with {
            ($($field:ident)+) => { Self { $($field: snapshot.$field,)+ dropped, last_failure } };
        }
        with!(offered sent queued arrived received waiting bytes_out bytes_in queued_bytes
            waiting_bytes timeouts peers blocked redials failures dropped_events)
    }
}

/// Reads the counters of the connected peer that has this routing id. If `peer` is NULL, it reads
/// the socket's totals since it was created. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_counters(
    s: *mut c_void,
    peer: *const zlink_routing_id_t,
    out: *mut zlink_counters_t,
) -> zlink_config_result_t {
    // SAFETY: the pointer rule.
    status(|| unsafe {
        let out = output(out, EFAULT, "out")?;
        let peer = peer.as_ref().map(zlink_routing_id_t::peer).transpose()?;
        out.write(socket(s)?.counters(peer)?.into());
        Ok(())
    })
}

/// The counters of the socket and of each connected peer, as one line of JSON. `*len` is the room
/// in `buf`, and becomes the length with the NUL, also when that is BUFFER_TOO_SMALL. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_counters_json(
    s: *mut c_void,
    buf: *mut c_char,
    len: *mut usize,
) -> zlink_config_result_t {
    // SAFETY: the pointer rule.
    status(|| unsafe {
        let len = in_out(len, EFAULT, "len")?;
        let room = outputs(buf.cast::<u8>(), *len, EFAULT, "buf")?;
        let text = socket(s)?.counters_json()?.to_string() + "\0";
        give(text.as_bytes(), room, len, "the JSON")
    })
}

/// The metrics as OpenMetrics text. A request's result has its name in the C API, in lower case.
pub fn metrics_text(metrics: &MetricSet) -> String {
    let result_name = |errno| {
        let result = match errno {
            RequestTotals::CANCELLED => zlink_request_result_t::ZLINK_REQUEST_CANCELLED,
            _ => result_of(errno),
        };
        let name = format!("{result:?}");
        name.trim_start_matches("ZLINK_REQUEST_").to_ascii_lowercase()
    };
    OpenMetrics::new(metrics, result_name).to_string()
}

/// The metrics of a socket, or of all the sockets that a context has had, as OpenMetrics text for
/// Prometheus. `*len` is the room in `buf`, and becomes the length with the NUL, also when that is
/// BUFFER_TOO_SMALL. The text may have grown by the next call. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_metrics(
    ctx_or_socket: *mut c_void,
    buf: *mut c_char,
    len: *mut usize,
) -> zlink_config_result_t {
    // SAFETY: the pointer rule.
    no_cancel::status(|| unsafe {
        let len = in_out(len, EFAULT, "len")?;
        let room = outputs(buf.cast::<u8>(), *len, EFAULT, "buf")?;
        let metrics = match context(ctx_or_socket) {
            Ok(context) => context.metrics()?,
            Err(_) => socket(ctx_or_socket)?.metrics()?,
        };
        give((metrics_text(&metrics) + "\0").as_bytes(), room, len, "the text")
    })
}
