//! Monitors: a socket's connection events and queue figures.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::args::{c_text, input, may_wait, output};
use super::boundary::{boundary, status};
use super::handles::{self, Object, object};
use super::receive::zlink_recv_flags_t;
use super::results::{zlink_close_result_t, zlink_config_result_t, zlink_recv_result_t};
use super::socket::zlink_routing_id_t;
use crate::error::errno::{EFAULT, EINVAL};
use crate::link::{Notice, manual_limits};
use crate::message::PART_CHARGE;
use crate::options::SocketType;
use crate::socket::{Monitor, Status};
use crate::sys::Time;

object!(Arc<Monitor>, Monitor);

/// Bits of zlink_socket_monitor_event_e.
pub type zlink_socket_monitor_event_mask_t = u32;

/// What a monitor reports, and what the event's `value` then is. Each name also has the shorter
/// prefix ZLINK_EVENT_.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_socket_monitor_event_e {
    /// A dial succeeded: the descriptor.
    ZLINK_SOCKET_MONITOR_EVENT_CONNECTED = 0x1,
    /// A dial is under way: an errno.
    ZLINK_SOCKET_MONITOR_EVENT_CONNECT_DELAYED = 0x2,
    /// A redial is scheduled: the pause in milliseconds.
    ZLINK_SOCKET_MONITOR_EVENT_CONNECT_RETRIED = 0x4,
    /// A bind succeeded: the descriptor.
    ZLINK_SOCKET_MONITOR_EVENT_LISTENING = 0x8,
    /// An errno.
    ZLINK_SOCKET_MONITOR_EVENT_BIND_FAILED = 0x10,
    /// A connection came in: the descriptor.
    ZLINK_SOCKET_MONITOR_EVENT_ACCEPTED = 0x20,
    /// An errno.
    ZLINK_SOCKET_MONITOR_EVENT_ACCEPT_FAILED = 0x40,
    /// A listener or a failed dial was closed: the descriptor.
    ZLINK_SOCKET_MONITOR_EVENT_CLOSED = 0x80,
    /// An errno.
    ZLINK_SOCKET_MONITOR_EVENT_CLOSE_FAILED = 0x100,
    /// A connection ended: a zlink_disconnect_reason_t.
    ZLINK_SOCKET_MONITOR_EVENT_DISCONNECTED = 0x200,
    /// The socket was closed, or another monitor took over.
    ZLINK_SOCKET_MONITOR_EVENT_MONITOR_STOPPED = 0x400,
    /// An errno.
    ZLINK_SOCKET_MONITOR_EVENT_HANDSHAKE_FAILED_NO_DETAIL = 0x800,
    /// A peer became usable (the READY_EDGE flag is set) or was lost: the number of ready peers.
    ZLINK_SOCKET_MONITOR_EVENT_CONNECTION_READY = 0x1000,
    /// A zlink_protocol_error_t.
    ZLINK_SOCKET_MONITOR_EVENT_HANDSHAKE_FAILED_PROTOCOL = 0x2000,
    /// The peer's certificate failed our check: EACCES.
    ZLINK_SOCKET_MONITOR_EVENT_HANDSHAKE_FAILED_AUTH = 0x4000,
    /// The peer's new weight.
    ZLINK_SOCKET_MONITOR_EVENT_PEER_WEIGHT_CHANGED = 0x8000,
    /// The peer asked us to pause: its flow epoch.
    ZLINK_SOCKET_MONITOR_EVENT_SEND_FLOW_PAUSED = 0x10000,
    /// The peer asked us to resume: its flow epoch.
    ZLINK_SOCKET_MONITOR_EVENT_SEND_FLOW_RESUMED = 0x20000,
    /// A pause or resume was out of date: its flow epoch.
    ZLINK_SOCKET_MONITOR_EVENT_FLOW_STATE_STALE = 0x40000,
    ZLINK_SOCKET_MONITOR_EVENT_ALL = 0x7FFFF,
}

/// Why a connection ended. Each name also has the shorter prefix ZLINK_DISCONNECT_.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_disconnect_reason_t {
    ZLINK_DISCONNECT_REASON_UNKNOWN = 0,
    ZLINK_DISCONNECT_REASON_HANDSHAKE_FAILED = 3,
    ZLINK_DISCONNECT_REASON_TRANSPORT_ERROR = 4,
    ZLINK_DISCONNECT_REASON_CTX_TERM = 5,
}

/// Which step of a handshake was invalid.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_protocol_error_t {
    ZLINK_PROTOCOL_ERROR_ZMP_MALFORMED_COMMAND_HELLO = 0x10000013,
    /// Also a socket type, lane or routing id that does not fit.
    ZLINK_PROTOCOL_ERROR_ZMP_MALFORMED_COMMAND_READY = 0x10000016,
}

/// Which of a peer's connections an event is about.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_monitor_transport_lane_t {
    ZLINK_MONITOR_TRANSPORT_LANE_APPLICATION = 0,
    /// The second connection between two ROUTERs, which carries replies.
    ZLINK_MONITOR_TRANSPORT_LANE_COMPLETION = 1,
}

/// The CONNECTION_READY event is for a peer that became usable.
pub const ZLINK_MONITOR_EVENT_FLAG_CONNECTION_READY_EDGE: u32 = 1;

/// After this resume, nothing else blocks sending to the peer.
pub const ZLINK_MONITOR_EVENT_FLAG_SEND_FLOW_WRITABLE: u32 = 2;

/// The epoch of this pause or resume was not above the last one.
pub const ZLINK_MONITOR_EVENT_FLAG_FLOW_STATE_STALE_EPOCH: u32 = 8;

/// What a new monitor reports.
#[repr(C)]
pub struct zlink_socket_monitor_open_options_t {
    /// 0 selects nothing.
    pub events: zlink_socket_monitor_event_mask_t,
    /// The limit of its queue; 0 leaves room for 4096 events. A full queue drops new events.
    pub monitor_hwm_bytes: u64,
}

/// Something that happened to a socket's connections.
#[repr(C)]
pub struct zlink_monitor_event_t {
    /// One bit of zlink_socket_monitor_event_e, which also explains `value`.
    pub event: u64,
    pub value: u64,
    /// The peer, if it is known.
    pub routing_id: zlink_routing_id_t,
    pub local_addr: [c_char; 256],
    pub remote_addr: [c_char; 256],
    /// Tells connections and attempts apart within the process.
    pub connection_id: u64,
    /// A zlink_monitor_transport_lane_t.
    pub transport_lane: u32,
    /// ZLINK_MONITOR_EVENT_FLAG_ bits.
    pub flags: u32,
}

/// Another name for zlink_monitor_event_t.
pub type zlink_socket_monitor_event_t = zlink_monitor_event_t;

/// The `abi_version` of a zlink_monitor_status_t.
pub const ZLINK_MONITOR_STATUS_ABI_VERSION: u32 = 4;

/// What a monitor watches.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_monitor_source_kind_t {
    ZLINK_MONITOR_SOURCE_SOCKET = 1,
}

/// Bits of zlink_monitor_state_flag_e.
pub type zlink_monitor_state_mask_t = u32;

/// The state of a monitored socket.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_monitor_state_flag_e {
    /// It has a ready peer. No other bit is ever set.
    ZLINK_MONITOR_STATE_READY = 1,
    ZLINK_MONITOR_STATE_BOUND_READY = 2,
    ZLINK_MONITOR_STATE_CLOSED = 8,
}

/// Bits of zlink_monitor_status_detail_flag_e.
pub type zlink_monitor_status_detail_mask_t = u32;

/// Which groups of a status are filled in. The others are zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_monitor_status_detail_flag_e {
    ZLINK_MONITOR_STATUS_DETAIL_SND_PENDING_MSGS = 2,
    ZLINK_MONITOR_STATUS_DETAIL_RCV_PENDING_MSGS = 4,
    ZLINK_MONITOR_STATUS_DETAIL_AUTO_HWM_BUDGET = 8,
    ZLINK_MONITOR_STATUS_DETAIL_AUTO_HWM_BUFFERS = 16,
    /// DEALER and ROUTER only.
    ZLINK_MONITOR_STATUS_DETAIL_FLOW_STATE = 32,
}

/// Why queue limits were last planned.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_auto_hwm_recalc_reason_t {
    ZLINK_AUTO_HWM_RECALC_REASON_NONE = 0,
    ZLINK_AUTO_HWM_RECALC_REASON_INITIAL = 1,
    ZLINK_AUTO_HWM_RECALC_REASON_ROLE_CHANGE = 2,
    ZLINK_AUTO_HWM_RECALC_REASON_POLICY_TOGGLE = 3,
    ZLINK_AUTO_HWM_RECALC_REASON_REFRESH = 4,
    ZLINK_AUTO_HWM_RECALC_REASON_DEFERRED_SHRINK = 5,
}

/// A socket's queues and limits at one moment, summed over its peers. A part counts as its payload
/// plus 64 bytes.
#[repr(C)]
pub struct zlink_monitor_status_t {
    pub abi_version: u32,
    pub struct_size: u32,
    pub source_kind: zlink_monitor_source_kind_t,
    pub state_flags: zlink_monitor_state_mask_t,
    pub detail_flags: zlink_monitor_status_detail_mask_t,
    pub snd_pending_msgs: u64,
    pub rcv_pending_msgs: u64,
    pub snd_pending_bytes: u64,
    pub rcv_pending_bytes: u64,
    pub auto_hwm_enabled: u32,
    /// A zlink_auto_hwm_profile_t.
    pub auto_hwm_profile: u32,
    pub auto_hwm_role: u32,
    pub auto_hwm_policy_class: u32,
    /// This and the next are the automatic limits.
    pub auto_hwm_planned_sndhwm_bytes: u64,
    pub auto_hwm_planned_rcvhwm_bytes: u64,
    /// This and the next are the limits in force, automatic or not.
    pub auto_hwm_applied_sndhwm_bytes: u64,
    pub auto_hwm_applied_rcvhwm_bytes: u64,
    /// This and the next are ZLINK_OPT_SNDBUF and ZLINK_OPT_RCVBUF.
    pub auto_hwm_effective_sndbuf: i32,
    pub auto_hwm_effective_rcvbuf: i32,
    pub auto_hwm_last_recalc_ms: u64,
    /// A zlink_auto_hwm_recalc_reason_t.
    pub auto_hwm_last_recalc_reason: u32,
    /// Sends in a million whose first try met a full queue.
    pub auto_hwm_send_blocked_ratio_ppm: u32,
    /// This and the next three are always 0, because a lower limit takes effect at once.
    pub auto_hwm_deferred_sndhwm_bytes: u64,
    pub auto_hwm_deferred_rcvhwm_bytes: u64,
    pub auto_hwm_deferred_sndhwm_valid: u32,
    pub auto_hwm_deferred_rcvhwm_valid: u32,
    /// This and the next repeat the pending bytes.
    pub snd_bytes_in_flight: u64,
    pub rcv_bytes_in_flight: u64,
    pub minimum_core_message_charge_bytes: u64,
    /// Records that an empty queue took although they exceeded its limit.
    pub oversize_message_admission_count: u64,
    pub oversize_message_admission_max_bytes: u64,
    /// Peers that have us paused now.
    pub flow_paused_connections: u64,
    pub flow_pause_applied_total: u64,
    pub flow_resume_applied_total: u64,
    pub flow_state_stale_total: u64,
    /// The length of the last pause that ended.
    pub flow_pause_duration_ms: u64,
}

impl From<Notice> for zlink_monitor_event_t {
    fn from(notice: Notice) -> Self {
        Self {
            event: notice.event as u64,
            value: notice.value,
            routing_id: zlink_routing_id_t::new(&notice.routing_id),
            local_addr: c_text(&notice.local),
            remote_addr: c_text(&notice.remote),
            connection_id: notice.connection_id,
            transport_lane: notice.lane.into(),
            flags: notice.flags,
        }
    }
}

impl From<Status> for zlink_monitor_status_t {
    fn from(status: Status) -> Self {
        use SocketType::*;
        use zlink_auto_hwm_recalc_reason_t::*;
        use zlink_monitor_status_detail_flag_e::*;
        let Status { options, usage, flow, planned_limit, .. } = &status;
        let (role, policy_class) = match status.socket_type {
            Pair | Dealer => (6, 5),
            Router => (2, 4),
            Pub | XPub => (3, 1),
            Sub | XSub => (4, 3),
            Stream => (7, 6),
        };
        let has_flow = matches!(status.socket_type, Dealer | Router);
        // With no peer, the limits are those that the first would get.
        let [send_limit, receive_limit] = if usage.send_queues > 0 {
            [usage.send_limit, usage.receive_limit]
        } else {
            let [send, receive] = manual_limits(options).map(|manual| manual.or(*planned_limit));
            [send.unwrap_or(options.sndhwm), receive.unwrap_or(options.rcvhwm)]
        };
        Self {
            abi_version: ZLINK_MONITOR_STATUS_ABI_VERSION,
            struct_size: size_of::<Self>() as u32,
            source_kind: zlink_monitor_source_kind_t::ZLINK_MONITOR_SOURCE_SOCKET,
            state_flags: u32::from(status.ready_peers > 0)
                * zlink_monitor_state_flag_e::ZLINK_MONITOR_STATE_READY as u32,
            detail_flags: ZLINK_MONITOR_STATUS_DETAIL_SND_PENDING_MSGS as u32
                | ZLINK_MONITOR_STATUS_DETAIL_RCV_PENDING_MSGS as u32
                | ZLINK_MONITOR_STATUS_DETAIL_AUTO_HWM_BUDGET as u32
                | ZLINK_MONITOR_STATUS_DETAIL_AUTO_HWM_BUFFERS as u32
                | if has_flow { ZLINK_MONITOR_STATUS_DETAIL_FLOW_STATE as u32 } else { 0 },
            snd_pending_msgs: usage.send_records,
            rcv_pending_msgs: usage.receive_records,
            snd_pending_bytes: usage.send_bytes,
            rcv_pending_bytes: usage.receive_bytes,
            auto_hwm_enabled: planned_limit.is_some().into(),
            auto_hwm_profile: status.profile as u32,
            auto_hwm_role: role,
            auto_hwm_policy_class: policy_class,
            auto_hwm_planned_sndhwm_bytes: planned_limit.unwrap_or(0),
            auto_hwm_planned_rcvhwm_bytes: planned_limit.unwrap_or(0),
            auto_hwm_applied_sndhwm_bytes: send_limit,
            auto_hwm_applied_rcvhwm_bytes: receive_limit,
            auto_hwm_effective_sndbuf: options.sndbuf,
            auto_hwm_effective_rcvbuf: options.rcvbuf,
            auto_hwm_last_recalc_ms: status.planned_at.since(Time::ZERO).as_millis() as u64,
            auto_hwm_last_recalc_reason: match status.planned_at {
                Time::ZERO => ZLINK_AUTO_HWM_RECALC_REASON_INITIAL,
                _ => ZLINK_AUTO_HWM_RECALC_REASON_REFRESH,
            } as u32,
            auto_hwm_send_blocked_ratio_ppm: usage.metrics.blocked_ppm(),
            auto_hwm_deferred_sndhwm_bytes: 0,
            auto_hwm_deferred_rcvhwm_bytes: 0,
            auto_hwm_deferred_sndhwm_valid: 0,
            auto_hwm_deferred_rcvhwm_valid: 0,
            snd_bytes_in_flight: usage.send_bytes,
            rcv_bytes_in_flight: usage.receive_bytes,
            minimum_core_message_charge_bytes: PART_CHARGE as u64,
            oversize_message_admission_count: usage.metrics.oversize_count,
            oversize_message_admission_max_bytes: usage.metrics.oversize_max,
            flow_paused_connections: flow.paused_peers,
            flow_pause_applied_total: flow.pauses,
            flow_resume_applied_total: flow.resumes,
            flow_state_stale_total: flow.stale,
            flow_pause_duration_ms: flow.last_pause.as_millis() as u64,
        }
    }
}

/// Starts reporting a socket's events, and returns a handle that can also be polled. It stops the
/// socket's earlier monitor, which must still be closed. `options` is required. NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_socket_monitor_open(
    socket: *mut c_void,
    options: *const zlink_socket_monitor_open_options_t,
) -> *mut c_void {
    boundary(|| {
        let socket = handles::socket(socket)?;
        // SAFETY: the pointer rule.
        let options = unsafe { input(options, EINVAL, "options") }?;
        socket.monitor(options.events, options.monitor_hwm_bytes)?.into_handle()
    })
}

/// Receives the oldest event, waiting up to a second unless DONTWAIT is given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_socket_monitor_recv(
    monitor: *mut c_void,
    out: *mut zlink_socket_monitor_event_t,
    flags: MaybeUninit<zlink_recv_flags_t>,
) -> zlink_recv_result_t {
    status(|| {
        // SAFETY: the pointer rule.
        let out = unsafe { output(out, EFAULT, "out") }?;
        out.write(Arc::<Monitor>::of(monitor)?.recv(may_wait(flags)?)?.into());
        Ok(())
    })
}

/// Fills `out` with the present state of the monitored socket.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_monitor_status(
    monitor: *mut c_void,
    out: *mut zlink_monitor_status_t,
) -> zlink_config_result_t {
    status(|| {
        let monitor = Arc::<Monitor>::of(monitor)?;
        // SAFETY: the pointer rule.
        unsafe { output(out, EINVAL, "out") }?.write(monitor.status()?.into());
        Ok(())
    })
}

/// Closes a monitor and sets `*monitor_p` to NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_monitor_close(monitor_p: *mut *mut c_void) -> zlink_close_result_t {
    // SAFETY: the pointer rule.
    status(|| unsafe {
        Arc::<Monitor>::destroy(monitor_p, |monitor| {
            monitor.close();
            Ok(())
        })
    })
}
