//! What a socket has carried, dropped and queued.

use super::Links;
use super::peer::Channel;

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub sent_records: u64,
    pub sent_bytes: u64,
    pub received_records: u64,
    pub received_bytes: u64,
}

impl Traffic {
    pub fn add(&mut self, other: &Self) {
        self.sent_records += other.sent_records;
        self.sent_bytes += other.sent_bytes;
        self.received_records += other.received_records;
        self.received_bytes += other.received_bytes;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropCause {
    /// Admitted, but its connection ended or its linger ran out before it was written.
    Unsent,
    /// Sent to a routing id that a ROUTER does not know, with MANDATORY off.
    Unroutable,
    NoSubscriber,
    SubscriberFull,
    /// Replaced by a newer record of its topic, before it was sent.
    Conflated,
    /// Received, but no filter of ours matches it, or it means nothing to this socket.
    Unwanted,
    /// Received on a connection that is not the selected one for its routing id.
    Superseded,
    /// A reply whose request is no longer open.
    LateReply,
    /// A request whose sender had stopped waiting before the program took it.
    Expired,
    /// A request that the protocol turned away for lack of room.
    Busy,
    /// Received, and replaced by a newer record of its topic.
    Replaced,
}

impl DropCause {
    pub const COUNT: usize = Self::Replaced as usize + 1;
}

#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// Of the peers that have been released.
    pub past_traffic: Traffic,
    pub dropped: [u64; DropCause::COUNT],
    /// The [`DropCause::Unsent`] records that had been put in a peer's queue.
    pub unwritten: u64,
    /// How often a peer's queue has filled up.
    pub blocked: u64,
    pub timeouts: u64,
    pub failures: u64,
    pub redials: u64,
    pub dropped_notices: u64,
    /// The last connection failure, as a sentence that names the endpoint.
    pub last_failure: String,
    pub logged_failures: foldhash::HashSet<String>,
    /// What the log calls the socket.
    pub label: String,
    pub metrics: Metrics,
}

/// The figures that the program can reset.
#[derive(Clone, Copy, Debug, Default)]
pub struct Metrics {
    /// Records that only an empty queue could take, and the largest.
    pub oversize_count: u64,
    pub oversize_max: u64,
    pub submits: u64,
    /// Submits whose first try met a full queue.
    pub blocked_submits: u64,
}

impl Metrics {
    /// Blocked submits in a million, rounded down.
    pub fn blocked_ppm(&self) -> u32 {
        (u128::from(self.blocked_submits) * 1_000_000 / u128::from(self.submits.max(1))) as u32
    }
}

/// The state of a socket's queues, or the sum of many sockets'. Bytes are as the limits count them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub send_queues: u64,
    pub send_records: u64,
    pub send_bytes: u64,
    pub receive_queues: u64,
    pub receive_records: u64,
    pub receive_bytes: u64,
    /// Queues, their bytes and their finite limits, with an inproc direction counted once.
    pub queues: u64,
    pub bytes: u64,
    pub limits: u64,
    /// In records that are still arriving.
    pub provisional_bytes: u64,
    /// The largest limit in force each way; 0 is none.
    pub send_limit: u64,
    pub receive_limit: u64,
    /// The lanes that carry replies between ROUTERs.
    pub completion_queues: u64,
    pub completion_records: u64,
    pub completion_bytes: u64,
    pub monitor_limit: u64,
    pub monitor_bytes: u64,
    pub metrics: Metrics,
}

impl Usage {
    pub fn add(&mut self, other: &Self) {
        macro_rules! sum {
            ($($($field:ident).+),+) => {
                $(self.$($field).+ = self.$($field).+.saturating_add(other.$($field).+);)+
            };
        }
        sum!(send_queues, send_records, send_bytes, receive_queues, receive_records, receive_bytes);
        sum!(queues, bytes, limits, provisional_bytes, monitor_limit, monitor_bytes);
        sum!(completion_queues, completion_records, completion_bytes);
        sum!(metrics.oversize_count, metrics.submits, metrics.blocked_submits);
        self.send_limit = self.send_limit.max(other.send_limit);
        self.receive_limit = self.receive_limit.max(other.receive_limit);
        self.metrics.oversize_max = self.metrics.oversize_max.max(other.metrics.oversize_max);
    }
}

impl Links {
    pub fn usage(&self) -> Usage {
        let mut total = Usage { metrics: self.counters.metrics, ..Usage::default() };
        self.peers.iter().for_each(|(peer, _)| total.add(&self.peer_usage(peer)));
        total
    }

    pub fn peer_usage(&self, peer: super::PeerId) -> Usage {
        let peer = &self.peers[peer];
        let finite = |limit| if limit == usize::MAX { 0 } else { limit as u64 };
        let mut usage = Usage {
            receive_records: peer.inbox.len() as u64,
            receive_bytes: peer.inbox.cost() as u64,
            provisional_bytes: peer.inbox.open().1 as u64,
            ..Usage::default()
        };
        usage.bytes = usage.receive_bytes + usage.provisional_bytes;
        if peer.is_live() {
            (usage.send_queues, usage.receive_queues) = (1, 1);
            (usage.send_limit, usage.receive_limit) =
                (finite(peer.send_limit), finite(peer.receive_limit));
        }
        match &peer.channel {
            &Channel::Wire { application, completion } if peer.is_live() => {
                let outbox = &self.lanes[application].outbox;
                (usage.send_records, usage.send_bytes) =
                    (outbox.records() as _, outbox.cost() as _);
                (usage.queues, usage.bytes) = (2, usage.bytes + usage.send_bytes);
                usage.limits = usage.send_limit.saturating_add(usage.receive_limit);
                if let Some(outbox) = completion.map(|lane| &self.lanes[lane].outbox) {
                    usage.completion_queues = 2;
                    usage.completion_records = outbox.records() as u64;
                    usage.completion_bytes = outbox.cost() as u64;
                }
            }
            Channel::Pipe(end) => {
                (usage.send_records, usage.send_bytes) = end.unread();
                (usage.queues, usage.bytes, usage.limits) = (1, usage.send_bytes, usage.send_limit);
                usage.completion_queues = u64::from(peer.has_reply_lane);
            }
            _ => {}
        }
        usage
    }
}
