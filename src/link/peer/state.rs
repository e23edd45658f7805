//! One peer as the socket sees it: a queue to send into and a queue to take from.

use std::mem;
use std::sync::Arc;

use super::channel::Channel;
use super::limits::as_limit;
use super::outstanding::Outstanding;
use crate::error;
use crate::error::Result;
use crate::link::connection::table::Connections;
use crate::link::endpoint::table::{EndpointInfo, Origin};
use crate::link::inproc::pipe::PipeUpdate;
use crate::link::{CounterSnapshot, DropCause, MonitorEvent, MonitorEventKind, PeerId, Traffic};
use crate::message::{
    FrameReader, Head, Kind, Message, OVERTAKES, PART_CHARGE, Part, RecordQueue, RoutingId,
};
use crate::options::{Options, ProtocolKind, RECV_MODE_MESSAGE, SocketType};
use crate::protocol::{
    self, Capabilities, Control, Greeting, KEPT_FOR_REQUEST_MAX, Property, StreamKind,
};
use crate::sys::Time;

/// How far past its limit an inbox may grow while something that the socket needs is behind it.
const OVERREAD_BYTES: usize = 64 << 20;

/// A thread's reason to have a peer read past its limit. The peer may be gone when it is ended.
#[must_use]
pub struct Overread {
    peer: PeerId,
    connection_id: u64,
}

impl Overread {
    pub fn peer(&self) -> PeerId {
        self.peer
    }
}

pub struct Peer {
    routing_id: RoutingId,
    is_anonymous: bool,
    peer_type: SocketType,
    capabilities: Capabilities,
    connection_id: u64,
    origin: Origin,
    endpoint: Arc<str>,
    intent_id: u64,
    protocol: ProtocolKind,
    local: Box<str>,
    remote: Box<str>,
    user: Box<str>,
    properties: Box<[Property]>,
    sequence_mask: u64,
    conflates: bool,

    traffic: Traffic,
    last_read: Time,
    dropped: [u64; DropCause::COUNT],
    timeouts: u64,
    times_blocked: u64,

    channel: Channel,
    is_live: bool,
    has_reply_lane: bool,
    inbox: RecordQueue,
    replies: RecordQueue,
    /// Controls that came before it was attached.
    early_controls: Vec<Control>,
    max_record: usize,
    automatic_limit: u64,
    send_limit: usize,
    sure_room: usize,
    receive_limit: usize,
    is_blocked: bool,
    is_stalled: bool,
    /// The reasons to read past the receive limit.
    overreads: u32,
    awaits_resume: bool,
    awaits_reply: bool,
    /// Its reply lane has refused a record for lack of room.
    awaits_reply_room: bool,
    outstanding: Outstanding,
    /// For each lane: of a payload that is arriving, and is in no queue yet.
    partial_bytes: [usize; 2],
    /// What its protocol kept outside the inbox when that last grew.
    kept_for_requests: usize,
    /// What the socket's memory budget counts for it.
    charge: usize,
    has_been_sent_data: bool,
}

/// Who it is.
impl Peer {
    pub(in crate::link) fn new(
        greeting: Greeting,
        endpoint: EndpointInfo,
        max_record: usize,
    ) -> Self {
        Self {
            routing_id: greeting.routing_id,
            is_anonymous: false,
            peer_type: greeting.peer_type,
            capabilities: greeting.capabilities,
            connection_id: 0,
            origin: endpoint.origin,
            endpoint: endpoint.name,
            intent_id: endpoint.intent_id,
            protocol: endpoint.protocol,
            local: Box::default(),
            remote: Box::default(),
            user: greeting.user.into(),
            properties: greeting.properties,
            sequence_mask: greeting.sequence_mask,
            conflates: false,
            traffic: Traffic::default(),
            last_read: Time::ZERO,
            dropped: [0; DropCause::COUNT],
            timeouts: 0,
            times_blocked: 0,
            channel: Channel::default(),
            is_live: false,
            has_reply_lane: greeting.lane_count == 2,
            inbox: RecordQueue::default(),
            replies: RecordQueue::default(),
            early_controls: Vec::new(),
            max_record,
            automatic_limit: 0,
            send_limit: usize::MAX,
            sure_room: 0,
            receive_limit: usize::MAX,
            is_blocked: false,
            is_stalled: false,
            overreads: 0,
            awaits_resume: false,
            awaits_reply: false,
            awaits_reply_room: false,
            outstanding: Outstanding::default(),
            partial_bytes: [0; 2],
            kept_for_requests: 0,
            charge: 0,
            has_been_sent_data: false,
        }
    }

    /// The name that the program knows it by.
    #[inline]
    pub fn routing_id(&self) -> &RoutingId {
        &self.routing_id
    }

    /// Whether the socket made that name up, so that no later connection will have it.
    #[inline]
    pub fn is_anonymous(&self) -> bool {
        self.is_anonymous
    }

    #[inline]
    pub fn peer_type(&self) -> SocketType {
        self.peer_type
    }

    #[inline]
    pub fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    /// Unique in the process, and larger for a later connection.
    #[inline]
    pub fn connection_id(&self) -> u64 {
        self.connection_id
    }

    /// The bind or connect that it came from.
    #[inline]
    pub fn endpoint(&self) -> &Arc<str> {
        &self.endpoint
    }

    /// The connect's number; 0 if it was accepted.
    #[inline]
    pub fn intent_id(&self) -> u64 {
        self.intent_id
    }

    #[inline]
    pub fn protocol(&self) -> ProtocolKind {
        self.protocol
    }

    pub fn protocol_name(&self) -> &'static str {
        protocol::name(self.protocol, self.peer_type)
    }

    #[inline]
    pub fn local(&self) -> &str {
        &self.local
    }

    #[inline]
    pub fn remote(&self) -> &str {
        &self.remote
    }

    /// The far end's address, or else the endpoint.
    pub fn address(&self) -> &str {
        if self.remote.is_empty() { &self.endpoint } else { &self.remote }
    }

    /// What the peer called its user. Nothing has verified it.
    #[inline]
    pub fn user(&self) -> &str {
        &self.user
    }

    /// What the peer announced under this name, in any case.
    pub fn property(&self, name: &str) -> Option<&[u8]> {
        let found = self.properties.iter().find(|it| it.0.eq_ignore_ascii_case(name.as_bytes()));
        found.map(|(_, value)| &**value)
    }

    /// The bits of a request's sequence that its protocol has room for.
    #[inline]
    pub fn sequence_mask(&self) -> u64 {
        self.sequence_mask
    }

    /// Whether it is an inproc publisher that wants its queue conflated, as only the reader can.
    #[inline]
    pub fn conflates(&self) -> bool {
        self.conflates
    }

    pub fn monitor_event(&self, kind: MonitorEventKind, value: u64) -> MonitorEvent {
        let mut event = MonitorEvent::new(kind, value);
        self.describe(&mut event);
        event
    }

    pub(in crate::link) fn describe(&self, event: &mut MonitorEvent) {
        (event.routing_id, event.connection_id) = (self.routing_id.clone(), self.connection_id);
        (event.local, event.remote) = (self.local.to_string(), self.remote.to_string());
    }

    pub(in crate::link) fn origin(&self) -> Origin {
        self.origin
    }

    pub(in crate::link) fn identify(
        &mut self,
        connection_id: u64,
        local: Box<str>,
        remote: Box<str>,
    ) {
        (self.connection_id, self.local, self.remote) = (connection_id, local, remote);
    }

    pub(in crate::link) fn rename(&mut self, routing_id: RoutingId, is_anonymous: bool) {
        (self.routing_id, self.is_anonymous) = (routing_id, is_anonymous);
    }

    pub(in crate::link) fn set_conflates(&mut self, conflates: bool) {
        self.conflates = conflates;
    }
}

/// Its life.
impl Peer {
    /// False while its lanes are still being paired, and once it has ended.
    #[inline]
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    #[inline(always)]
    pub(in crate::link) fn channel(&self) -> &Channel {
        &self.channel
    }

    #[inline(always)]
    pub(in crate::link) fn channel_mut(&mut self) -> &mut Channel {
        &mut self.channel
    }

    pub(in crate::link) fn set_channel(&mut self, channel: Channel) {
        self.channel = channel;
    }

    pub(in crate::link) fn keep_early_control(&mut self, control: Control) {
        self.early_controls.push(control);
    }

    pub(in crate::link) fn take_early_controls(&mut self) -> Vec<Control> {
        mem::take(&mut self.early_controls)
    }

    pub(super) fn make_live(&mut self) {
        self.is_live = true;
    }

    /// Keeps only its whole records.
    pub(super) fn end(&mut self, options: &Options) {
        (self.is_live, self.sure_room, self.partial_bytes) = (false, 0, [0; 2]);
        self.inbox.rollback();
        self.replies.rollback();
        self.notify(StreamKind::Disconnected, options);
        self.channel = Channel::default();
    }

    /// The options can ask for a record at each end of a connection's life.
    pub(super) fn notify(&mut self, kind: StreamKind, options: &Options) {
        if options.recv_mode == RECV_MODE_MESSAGE {
            kind.commit(Message::empty(), &mut self.inbox);
        } else if options.notify {
            let parts = [Message::empty()];
            self.inbox.push(&Head::of(Kind::Data, &parts), &parts);
        }
    }

    pub(super) fn set_automatic_limit(&mut self, limit: u64) {
        self.automatic_limit = limit;
    }

    /// Works out its limits from those set by hand. True if they have changed.
    pub(super) fn update_limits(&mut self, [send, receive]: [Option<u64>; 2]) -> bool {
        let send = self.channel.send_limit(send, self.automatic_limit);
        let limits = (as_limit(send), as_limit(receive.unwrap_or(self.automatic_limit)));
        let changed = limits != (self.send_limit, self.receive_limit);
        if changed {
            ((self.send_limit, self.receive_limit), self.sure_room) = (limits, 0);
        }
        changed
    }
}

/// Sending to it.
impl Peer {
    #[inline]
    pub fn send_limit(&self) -> usize {
        self.send_limit
    }

    /// Whether it has no room. [`LinkEvent::Room`](crate::link::LinkEvent::Room) says when it has.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    /// Whether replies to it travel apart from data, free of limits and pauses.
    #[inline]
    pub fn has_reply_lane(&self) -> bool {
        self.has_reply_lane
    }

    /// Whether a push may leave the record's parts empty, having moved them.
    #[inline]
    pub fn takes_parts(&self) -> bool {
        self.channel.is_pipe()
    }

    /// Whether records of this kind take the reply lane.
    #[inline(always)]
    pub(in crate::link) fn takes_reply_lane(&self, kind: Kind) -> bool {
        kind == Kind::Reply && self.has_reply_lane
    }

    /// Whether the record goes apart from data. A pipe has no reader that could sort out the replies
    /// which overtake, so its writer does.
    #[inline(always)]
    pub(in crate::link) fn sends_apart(&self, head: &Head) -> bool {
        self.takes_reply_lane(head.kind)
            || head.kind == Kind::Reply && head.sequence & OVERTAKES != 0 && self.channel.is_pipe()
    }

    /// Returns the value that it had.
    pub(in crate::link) fn set_awaits_reply_room(&mut self, is_awaited: bool) -> bool {
        mem::replace(&mut self.awaits_reply_room, is_awaited)
    }

    #[inline(always)]
    pub(in crate::link) fn note_sent(&mut self, head: &Head) {
        self.outstanding.note_sent(head.kind, head.extras.timeout_ms);
        self.has_been_sent_data |= head.kind != Kind::Reply;
    }

    /// Whether it has been sent records that wait until its program receives them.
    pub(in crate::link) fn has_been_sent_data(&self) -> bool {
        self.has_been_sent_data
    }

    /// See [`Outstanding::note_requests_ended`].
    #[inline(always)]
    pub fn note_requests_ended(&mut self, was_answered: bool) {
        self.outstanding.note_requests_ended(was_answered);
    }

    /// Whether it has ever been sent a reply.
    pub fn is_client(&self) -> bool {
        self.outstanding.has_replies()
    }

    pub(in crate::link) fn outstanding(&self) -> Outstanding {
        self.outstanding
    }

    /// At least this much more fits under the limit. A send that fits need look no further.
    #[inline(always)]
    pub(in crate::link) fn sure_room(&self) -> usize {
        self.sure_room
    }

    #[inline(always)]
    pub fn max_record(&self) -> usize {
        self.max_record
    }

    #[inline]
    pub fn check_size(&self, head: &Head) -> Result<()> {
        if head.bytes > self.max_record {
            let (bytes, limit, endpoint) = (head.bytes, self.max_record, &self.endpoint);
            return Err(error!(
                EMSGSIZE,
                "a record of {bytes} bytes is over the ZLINK_OPT_MAXMSGSIZE of the peer on \
                 {endpoint} ({limit})"
            ));
        }
        Ok(())
    }

    /// Notes records that have been queued, and says whether even an empty part would not fit now.
    /// `queued` is the cost of their queue, unless that has no limit.
    #[inline(always)]
    pub(in crate::link) fn count_sent(
        &mut self,
        records: usize,
        bytes: usize,
        queued: Option<usize>,
    ) -> bool {
        self.traffic.sent_records += records as u64;
        self.traffic.sent_bytes += bytes as u64;
        queued.is_some_and(|queued| {
            self.sure_room = self.send_limit.saturating_sub(queued);
            self.sure_room < PART_CHARGE
        })
    }

    /// Requests that were queued have been taken back.
    pub(super) fn count_withdrawn(&mut self, records: usize) {
        self.traffic.sent_records -= records as u64;
    }

    /// False if it was blocked already.
    pub(super) fn block(&mut self) -> bool {
        let is_new = !mem::replace(&mut self.is_blocked, true);
        self.times_blocked += u64::from(is_new);
        is_new
    }

    /// False if it was not blocked.
    pub(super) fn unblock(&mut self) -> bool {
        mem::take(&mut self.is_blocked)
    }

    pub(in crate::link) fn await_drained(&mut self, connections: &mut Connections) -> bool {
        let Some(id) = self.channel.application() else { return self.is_blocked };
        let is_held_up = !connections[id].is_writable();
        if is_held_up {
            self.is_blocked = true;
            connections[id].await_room(0);
        }
        is_held_up
    }
}

/// Receiving from it.
impl Peer {
    #[inline]
    pub fn inbox(&self) -> &RecordQueue {
        &self.inbox
    }

    /// Replies that need not wait behind the inbox.
    #[inline]
    pub fn replies(&self) -> &RecordQueue {
        &self.replies
    }

    #[inline]
    pub fn receive_limit(&self) -> usize {
        self.receive_limit
    }

    /// Whether reading from it has stopped at a limit.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    #[inline]
    pub fn last_read(&self) -> Time {
        self.last_read
    }

    /// The payload so far of the record that is still arriving.
    #[inline]
    pub fn arriving_payload(&self) -> usize {
        self.partial_bytes[0] + self.partial_bytes[1] + self.inbox.open().1 + self.replies.open().1
    }

    /// Its cost so far.
    #[inline]
    pub(in crate::link) fn arriving_bytes(&self) -> usize {
        self.arriving_payload() + (self.inbox.open().0 + self.replies.open().0) * PART_CHARGE
    }

    #[inline]
    pub(in crate::link) fn set_partial_bytes(&mut self, lane: u8, bytes: usize) {
        self.partial_bytes[usize::from(lane == 1)] = bytes;
    }

    #[inline]
    pub(in crate::link) fn set_kept_for_requests(&mut self, bytes: usize) {
        self.kept_for_requests = bytes;
    }

    /// The inbox's cost, and the most that its protocol may be keeping for those records. What it
    /// keeps for requests that have been delivered is bounded by their tokens.
    #[inline]
    fn unread_cost(&self) -> usize {
        self.inbox.cost() + self.kept_for_requests.min(self.inbox.len() * KEPT_FOR_REQUEST_MAX)
    }

    /// Returns what it was charged for its input, and what it is now.
    #[inline]
    pub(super) fn update_charge(&mut self) -> (usize, usize) {
        // A pipe's queue is bounded at its writer, which is in this process.
        let charge =
            if self.channel.is_pipe() { 0 } else { self.unread_cost() + self.arriving_bytes() };
        (mem::replace(&mut self.charge, charge), charge)
    }

    #[inline]
    pub(in crate::link) fn set_stalled(&mut self, is_stalled: bool) {
        self.is_stalled = is_stalled;
    }

    #[inline]
    pub(in crate::link) fn receive_room(&self) -> usize {
        // Replies and resumes that travel apart from data are never behind it.
        let is_overread =
            (self.overreads > 0 || self.awaits_resume || self.awaits_reply) && !self.has_reply_lane;
        let limit = self.receive_limit.saturating_add(if is_overread { OVERREAD_BYTES } else { 0 });
        limit.saturating_sub(self.unread_cost())
    }

    #[inline]
    pub(in crate::link) fn begin_overread(&mut self, id: PeerId) -> Overread {
        self.overreads += 1;
        Overread { peer: id, connection_id: self.connection_id }
    }

    #[inline]
    pub(in crate::link) fn end_overread(&mut self, overread: Overread) {
        self.overreads -= u32::from(overread.connection_id == self.connection_id);
    }

    /// Whether that is a reason to read on.
    #[inline]
    pub(in crate::link) fn set_awaits_reply(&mut self, is_awaited: bool) -> bool {
        self.awaits_reply = is_awaited && self.capabilities.separates_replies;
        self.awaits_reply
    }

    /// Whether that is a change.
    pub(in crate::link) fn set_awaits_resume(&mut self, is_awaited: bool) -> bool {
        mem::replace(&mut self.awaits_resume, is_awaited) != is_awaited
    }

    /// Its inbox and its replies, with storage in those that a read of this lane can fill.
    #[inline]
    pub(in crate::link) fn queues_for_read(
        &mut self,
        lane: u8,
        now: Time,
    ) -> [&mut RecordQueue; 2] {
        self.last_read = now;
        if lane == 0 {
            self.inbox.prime();
        }
        if lane == 1 || self.capabilities.separates_replies {
            self.replies.prime();
        }
        [&mut self.inbox, &mut self.replies]
    }

    /// Takes all that is in its pipe, if it has one. The flag says that it has room again.
    #[inline]
    pub(in crate::link) fn read_pipe(&mut self) -> Option<(PipeUpdate, bool)> {
        let end = self.channel.pipe_mut()?;
        let update = end.read(&mut self.inbox, &mut self.replies);
        Some((update, self.is_blocked && end.has_room_again()))
    }

    /// Removes the first record of the inbox, or of the replies that are `apart` from it, passing
    /// each part to `take` with its index. A series of pops goes on while [`Self::peek_if_flowing`]
    /// has a record, and ends with [`Links::after_pops`](crate::link::Links::after_pops).
    #[inline(always)]
    pub fn pop(&mut self, apart: bool, take: impl FnMut(usize, Part<'_>)) -> Option<Head> {
        let queue = if apart { &mut self.replies } else { &mut self.inbox };
        let &Head { bytes, parts, .. } = queue.front()?;
        self.traffic.received_records += 1;
        self.traffic.received_bytes += bytes as u64;
        if let (Some(end), false) = (self.channel.pipe_mut(), apart) {
            end.credit(Head::cost_of(parts, bytes));
        }
        queue.pop_parts(take)
    }

    /// As a series of [`Self::pop`], for the records that [`RecordQueue::pop_lones`] offers. A
    /// pipe brings no frames, so it is owed no credit for them.
    #[inline(always)]
    pub fn pop_lones(&mut self, apart: bool, kind: Kind, take: impl FnMut(u64, &[u8]) -> bool) {
        let queue = if apart { &mut self.replies } else { &mut self.inbox };
        let taken = queue.pop_lones(kind, take);
        self.count_received(taken);
    }

    #[inline(always)]
    fn count_received(&mut self, (records, bytes): (usize, usize)) {
        self.traffic.received_records += records as u64;
        self.traffic.received_bytes += bytes as u64;
    }

    /// Lends `reader` the inbox, if that is worth while, for as many pops as keep it flowing.
    /// Nothing may use the inbox until [`Self::take_inbox_back`].
    #[inline]
    pub fn lend_inbox(&mut self, reader: &mut FrameReader) -> bool {
        let kept = if self.is_stalled { self.resume_cost() } else { 0 };
        let cost_max = self.inbox.cost().saturating_sub(kept);
        reader.begin(&mut self.inbox, cost_max)
    }

    #[inline]
    pub fn take_inbox_back(&mut self, reader: &mut FrameReader) {
        let taken = reader.end(&mut self.inbox);
        self.count_received(taken);
    }

    /// The next record in the inbox, unless the pops so far let reading resume.
    #[inline(always)]
    pub fn peek_if_flowing(&self) -> Option<&Head> {
        self.inbox.front().filter(|_| !self.may_resume())
    }

    #[inline(always)]
    fn may_resume(&self) -> bool {
        self.is_stalled && self.unread_cost() <= self.resume_cost()
    }

    #[inline(always)]
    fn resume_cost(&self) -> usize {
        self.receive_limit / 2
    }

    /// Frees the storage of emptied queues, and says whether reading may resume.
    #[inline]
    pub(in crate::link) fn trim_queues(&mut self) -> bool {
        if self.channel.is_pipe() {
            self.replies.shed();
            self.inbox.shed();
            return false;
        }
        self.inbox.trim();
        self.replies.trim();
        self.may_resume()
    }

    pub fn unread_records(&self) -> usize {
        self.inbox.len() + self.replies.len()
    }

    pub(in crate::link) fn has_sent(&self) -> bool {
        self.traffic.received_records > 0 || self.unread_records() > 0
    }
}

/// Its counters.
impl Peer {
    #[inline]
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// Counts records as arrived that reached no queue.
    pub(in crate::link) fn count_unqueued(&mut self, records: u64) {
        self.traffic.received_records += records;
    }

    pub(in crate::link) fn count_drops(&mut self, cause: DropCause, records: usize) {
        self.dropped[cause as usize] += records as u64;
    }

    pub(in crate::link) fn count_timeout(&mut self) {
        self.timeouts += 1;
    }

    /// The figures that are only counted, and need no look at a queue.
    pub(in crate::link) fn counters(&self) -> CounterSnapshot {
        CounterSnapshot {
            dropped: self.dropped,
            timeouts: self.timeouts,
            peers: self.is_live.into(),
            blocked: self.times_blocked,
            ..CounterSnapshot::default()
        }
    }
}
