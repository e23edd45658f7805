//! Where every record went, and what is worth a line in the log.

use std::fmt::Display;

use super::peer::Channel;
use super::{Counters, DropCause, Links, Origin, PeerId, Traffic};
use crate::error::Error;
use crate::runtime::log::{self, Level, log, printable};

/// Distinct failures that are remembered, so that a redial loop is logged once.
const REMEMBERED_FAILURES: usize = 64;

/// The counters of a socket or of one peer. `offered` is `sent`, `queued` and the outbound drops;
/// `arrived` is `received`, `waiting` and the inbound drops.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub offered: u64,
    pub sent: u64,
    pub queued: u64,
    pub arrived: u64,
    pub received: u64,
    pub waiting: u64,
    pub dropped: [u64; DropCause::COUNT],
    pub bytes_out: u64,
    pub bytes_in: u64,
    pub queued_bytes: u64,
    pub waiting_bytes: u64,
    pub timeouts: u64,
    pub peers: u64,
    pub blocked: u64,
    pub redials: u64,
    pub failures: u64,
    pub dropped_events: u64,
    pub last_failure: String,
}

impl Tally {
    /// `unsent` of the records that `traffic` has put in queues never left them, or have yet to.
    fn settle(mut self, traffic: &Traffic, unsent: u64) -> Self {
        let dropped = |outbound: bool| -> u64 {
            let causes = DropCause::ALL.into_iter().filter(|cause| cause.is_outbound() == outbound);
            causes.map(|cause| self.dropped[cause as usize]).sum()
        };
        let (outbound, inbound) = (dropped(true), dropped(false));
        self.sent = traffic.sent_records.saturating_sub(unsent);
        self.offered = self.sent + self.queued + outbound;
        self.received = traffic.received_records.saturating_sub(inbound);
        self.arrived = traffic.received_records + self.waiting;
        (self.bytes_out, self.bytes_in) = (traffic.sent_bytes, traffic.received_bytes);
        self
    }

    /// Adds records that the socket keeps outside its links' queues: some that are on their way
    /// into them, and some that it has taken from them.
    pub fn hold(&mut self, outbound: usize, inbound: usize) {
        self.offered += outbound as u64;
        self.queued += outbound as u64;
        self.received = self.received.saturating_sub(inbound as u64);
        self.waiting += inbound as u64;
    }
}

impl DropCause {
    pub const ALL: [Self; Self::COUNT] = [
        Self::Unsent,
        Self::Unroutable,
        Self::NoSubscriber,
        Self::SubscriberFull,
        Self::Conflated,
        Self::Unwanted,
        Self::Superseded,
        Self::LateReply,
        Self::Expired,
        Self::Busy,
        Self::Replaced,
    ];

    pub fn is_outbound(self) -> bool {
        self as usize <= Self::Conflated as usize
    }

    pub fn name(self) -> &'static str {
        self.describe().0
    }

    fn describe(self) -> (&'static str, Level, &'static str) {
        use Level::{Debug, Info, Warn};
        match self {
            Self::Unsent => ("unsent", Warn, "its connection ended or stalled before it was sent"),
            Self::Unroutable => ("unroutable", Warn, "there was no peer to take it"),
            Self::NoSubscriber => ("no_subscriber", Info, "no subscription matches its topic"),
            Self::SubscriberFull => ("subscriber_full", Warn, "a subscriber's queue is full"),
            Self::Conflated => ("conflated", Debug, "a newer one has the same topic"),
            Self::Unwanted => ("unwanted", Info, "this socket has no use for it"),
            Self::Superseded => ("superseded", Warn, "another connection has its routing id"),
            Self::LateReply => ("late_reply", Info, "its request had ended"),
            Self::Expired => ("expired", Warn, "its requester had stopped waiting"),
            Self::Busy => ("busy", Warn, "this socket is full or draining"),
            Self::Replaced => ("replaced", Debug, "a newer one has the same topic"),
        }
    }
}

impl Counters {
    #[inline]
    pub fn count_drops(&mut self, cause: DropCause, records: usize) {
        if records > 0 {
            self.add_drops(cause, records as u64);
        }
    }

    /// Records that were in a connection's queue when it failed.
    pub(super) fn count_unwritten(&mut self, records: usize) {
        self.unwritten += records as u64;
        self.count_drops(DropCause::Unsent, records);
    }

    /// Logs the first drop of a cause, and again whenever the count has doubled.
    #[inline(never)]
    fn add_drops(&mut self, cause: DropCause, records: u64) {
        let before = self.dropped[cause as usize];
        let total = before + records;
        self.dropped[cause as usize] = total;
        if total.leading_zeros() < before.leading_zeros() {
            let (name, level, why) = cause.describe();
            log!(level, "{}: dropped a record, as {why} ({name}: {total} so far)", self.label);
        }
    }
}

impl Links {
    /// Counts a drop for the peer as well as for the socket.
    pub fn count_drop(&mut self, peer: PeerId, cause: DropCause) {
        self.peers[peer].dropped[cause as usize] += 1;
        self.counters.count_drops(cause, 1);
    }

    #[cold]
    pub fn count_timeout(&mut self, peer: PeerId) {
        self.peers[peer].timeouts += 1;
        self.counters.timeouts += 1;
        let total = self.counters.timeouts;
        if total.is_power_of_two() {
            self.log_peer(
                Level::Warn,
                peer,
                format_args!("let a request time out ({total} so far)"),
            );
        }
    }

    #[cold]
    pub fn note_failure(&mut self, endpoint: &str, error: &Error) {
        self.note_failure_of(endpoint, endpoint, error);
    }

    /// A client that redials comes from a new port each time, so its host stands for it.
    #[cold]
    pub(super) fn note_peer_failure(&mut self, origin: Origin, address: &str, error: &Error) {
        let who = match origin {
            Origin::Binding(_) => address.rsplit_once(':').map_or(address, |(host, _)| host),
            Origin::Dial(_) => address,
        };
        self.note_failure_of(who, address, error);
    }

    fn note_failure_of(&mut self, who: &str, endpoint: &str, error: &Error) {
        let Counters { label, failures, last_failure, logged_failures, .. } = &mut self.counters;
        *failures += 1;
        *last_failure = printable(&format!("{endpoint}: {error}"));
        if log::is_on(Level::Warn) {
            if logged_failures.len() == REMEMBERED_FAILURES {
                logged_failures.clear();
            }
            let is_new = logged_failures.insert(format!("{who}: {error}"));
            log!(if is_new { Level::Warn } else { Level::Debug }, "{label}: {last_failure}");
        }
    }

    pub fn log(&self, level: Level, what: impl Display) {
        log!(level, "{}: {what}", self.counters.label);
    }

    pub fn log_peer(&self, level: Level, peer: PeerId, what: impl Display) {
        let peer = &self.peers[peer];
        let (kind, id, address) = (peer.peer_type, &peer.id, peer.address());
        self.log(level, format_args!("{kind} {id:?} at {address} {what}"));
    }

    pub fn tally(&self) -> Tally {
        let (counters, mut traffic) = (&self.counters, self.counters.past_traffic);
        let mut tally = Tally {
            // The lanes that linger have no peer.
            queued: self.lanes.iter().map(|(_, lane)| lane.outbox.records() as u64).sum(),
            dropped: counters.dropped,
            timeouts: counters.timeouts,
            blocked: counters.blocked,
            redials: counters.redials,
            failures: counters.failures,
            dropped_events: counters.dropped_notices,
            last_failure: counters.last_failure.clone(),
            ..Tally::default()
        };
        for (id, peer) in &self.peers {
            let share = self.peer_tally(id);
            traffic.add(&peer.traffic);
            tally.waiting += share.waiting;
            tally.waiting_bytes += share.waiting_bytes;
            tally.queued_bytes += share.queued_bytes;
            tally.peers += share.peers;
        }
        let unsent = tally.queued + counters.unwritten;
        tally.settle(&traffic, unsent)
    }

    pub fn peer_tally(&self, id: PeerId) -> Tally {
        let (peer, usage) = (&self.peers[id], self.peer_usage(id));
        // An inproc direction is one queue, whose records count at the end that reads it.
        let queued = match peer.channel {
            Channel::Pipe(_) => 0,
            _ => usage.send_records + usage.completion_records,
        };
        let tally = Tally {
            queued,
            waiting: usage.receive_records + peer.replies.len() as u64,
            dropped: peer.dropped,
            queued_bytes: usage.send_bytes + usage.completion_bytes,
            waiting_bytes: usage.receive_bytes,
            timeouts: peer.timeouts,
            peers: peer.live.into(),
            blocked: peer.times_blocked,
            ..Tally::default()
        };
        tally.settle(&peer.traffic, queued)
    }
}

impl super::Peer {
    /// The far end's address, or for inproc the endpoint.
    pub fn address(&self) -> &str {
        if self.remote.is_empty() { &self.endpoint } else { &self.remote }
    }
}
