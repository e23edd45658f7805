//! One connection: a stream, the protocol that it speaks, and what is known of its readiness.

use std::io::{self, ErrorKind};
use std::mem;
use std::net::Shutdown;

use super::linger::Linger;
use super::negotiation::Negotiation;
use super::rings::RingState;
use super::sharing::{Sharing, Wire};
use super::table::ConnectionId;
use super::watchdog::Watchdog;
use super::write::write_once;
use crate::error::{Error, Result};
use crate::link::admission::claims::Claims;
use crate::link::endpoint::table::Origin;
use crate::link::scheduler::Scheduler;
use crate::link::stats::monitor::unique_id;
use crate::link::zero_copy::exports::Exports;
use crate::link::{AdvertisedFlow, PeerId};
use crate::message::{Head, Message, RecordQueue, Scratch, Sink, SlotSet};
use crate::options::Options;
use crate::protocol::{
    self, AnyProtocol, ConnectKey, Control, Fault, Greeting, Io, Outbox, Protocol, Reference,
    Refusal, Role, SharingStep,
};
use crate::sys::{Event, Footprint, NoCancel, Time};
use crate::transport::{Directions, Shared, Stage, Stream};

/// An ipc socket announces room whenever its peer reads, which would wake us for every message.
/// After this many such edges they are turned off, until a write finds the kernel full.
const NEEDLESS_EDGES: u8 = 8;
/// A payload that lacks this much is read straight into its message.
const DIRECT_MIN: usize = 4 << 10;
/// After one that lacks this much, only the next header is read, so that a run of large payloads
/// is never copied. For smaller ones the copy is cheaper than a system call each.
const DIRECT_ONLY_MIN: usize = 48 << 10;
const HEADER_BYTES: usize = 256;
/// Reads of unwanted input at a time, so that a flood cannot hold up other connections.
const DISCARD_READS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The kernel is still connecting.
    Connecting,
    /// TLS or WebSocket is shaking hands.
    Opening,
    Greeting,
    /// Greeted, but its own READY is unwritten or its sibling is not there yet.
    Pairing,
    Ready,
    /// It has no peer any more, and lingers to deliver what was sent.
    Closing(Linger),
}

/// What one read found.
pub enum Input {
    /// This many bytes are in the buffer. Others may have gone straight into a payload.
    Bytes(usize),
    End,
    WouldBlock,
    Interrupted,
}

pub struct Connection {
    stream: Box<dyn Stream>,
    protocol: AnyProtocol,
    outbox: Outbox,
    /// What was left of a read when the protocol said that it was full.
    undecoded: Option<Box<[u8]>>,
    origin: Origin,
    phase: Phase,
    peer: Option<PeerId>,
    /// The other connection of a peer that has two lanes, and which lane this is.
    sibling: Option<ConnectionId>,
    lane: u8,
    /// Its places in the socket. While one that it needs is taken, it is held, and is not read.
    claims: Option<Box<Claims>>,
    is_held: bool,
    /// The number by which monitors know it.
    unique_id: u64,
    last_write: Time,
    watchdog: Watchdog,
    sharing: Sharing,
    /// A blocked peer has room again when the outbox's cost is down to this.
    room_at: usize,
    /// What the peer has been told, and whether that is out of date.
    advertised: AdvertisedFlow,
    flow_due: bool,

    /// Readiness is edge-triggered: these hold until the kernel says otherwise.
    readable: bool,
    writable: bool,
    /// Edges in a row that announced room which it was known to have. See [`NEEDLESS_EDGES`].
    needless_edges: u8,
    /// All that the peer will send is in the kernel, so no limit can hold it back.
    hung_up: bool,
    /// It can carry nothing more either way.
    broken: bool,
    /// The peer has ended its input, and may still be written to.
    half_closed: bool,
    /// At the stream's end, or at TCP's urgent mark. No edge will announce what waits there.
    reads_stop_short: bool,
    reads_when_full: bool,
    /// On the run queue, and on the flush policy's list.
    queued: bool,
    batched: bool,
}

/// Its life, phase by phase.
impl Connection {
    pub fn new(
        stream: Box<dyn Stream>,
        protocol: AnyProtocol,
        origin: Origin,
        role: Role,
        watchdog: Watchdog,
        negotiation: Negotiation,
        now: Time,
    ) -> Self {
        let (phase, lane) = match role {
            Role::Dialler { lane } => (Phase::Connecting, lane),
            Role::Acceptor => (Phase::Opening, 0),
        };
        Self {
            stream,
            protocol,
            outbox: Outbox::default(),
            undecoded: None,
            origin,
            phase,
            peer: None,
            sibling: None,
            lane,
            claims: None,
            is_held: false,
            unique_id: unique_id(),
            last_write: now,
            watchdog,
            sharing: Sharing::new(negotiation),
            room_at: 0,
            advertised: AdvertisedFlow::default(),
            flow_due: false,
            readable: true,
            writable: true,
            needless_edges: 0,
            hung_up: false,
            broken: false,
            half_closed: false,
            reads_stop_short: false,
            reads_when_full: false,
            queued: false,
            batched: false,
        }
    }

    #[inline]
    pub fn origin(&self) -> Origin {
        self.origin
    }

    #[inline]
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    #[inline]
    pub fn peer(&self) -> Option<PeerId> {
        self.peer
    }

    #[inline]
    pub fn sibling(&self) -> Option<ConnectionId> {
        self.sibling
    }

    #[inline]
    pub fn lane(&self) -> u8 {
        self.lane
    }

    #[inline]
    pub fn unique_id(&self) -> u64 {
        self.unique_id
    }

    pub fn stream(&self) -> &dyn Stream {
        &*self.stream
    }

    /// As monitor events carry it.
    pub fn fd(&self) -> u64 {
        self.stream.fd() as u64
    }

    pub fn last_write(&self) -> Time {
        self.last_write
    }

    #[inline]
    pub fn watchdog_mut(&mut self) -> &mut Watchdog {
        &mut self.watchdog
    }

    pub fn set_sibling(&mut self, sibling: Option<ConnectionId>) {
        self.sibling = sibling;
    }

    /// Returns its new deadline, if the options have moved it.
    pub fn reconfigure(&mut self, options: &Options) -> Option<Time> {
        let before = self.protocol.deadline();
        self.protocol.reconfigure(options);
        Some(self.protocol.deadline()).filter(|&due| self.phase == Phase::Ready && due != before)
    }

    /// When the protocol next needs a tick.
    pub fn protocol_deadline(&self) -> Time {
        self.protocol.deadline()
    }

    pub fn is_handshaking(&self) -> bool {
        !matches!(self.phase, Phase::Ready | Phase::Closing(_))
    }

    /// Advances the transport's own handshakes. The flag says that the kernel has just connected.
    pub fn open(&mut self) -> (io::Result<()>, bool) {
        let opened = self.stream.open();
        let connected = self.phase == Phase::Connecting && self.stream.stage() != Stage::Transport;
        if connected {
            self.phase = Phase::Opening;
        }
        (opened, connected)
    }

    /// Returns when the layers next need this.
    pub fn tick_layers(&mut self, now: Time) -> Time {
        self.stream.tick(now, self.last_write)
    }

    pub fn ask_before_accepting(&mut self, key: Option<ConnectKey>) {
        self.protocol.ask_before_accepting(key);
    }

    /// Queues our READY. See [`Protocol::accept`].
    pub fn accept(&mut self) -> Option<protocol::Event> {
        self.protocol.accept(&mut self.outbox)
    }

    pub fn greeting_so_far(&self) -> Option<&Greeting> {
        self.protocol.greeting_so_far()
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    pub fn set_held(&mut self, is_held: bool) {
        self.is_held = is_held;
    }

    pub fn claims_mut(&mut self) -> Option<&mut Claims> {
        self.claims.as_deref_mut()
    }

    pub fn set_claims(&mut self, claims: Claims) {
        self.claims = Some(Box::new(claims));
    }

    pub fn start_greeting(&mut self) {
        (self.phase, self.readable, self.writable) = (Phase::Greeting, true, true);
        self.protocol.start(&mut self.outbox);
    }

    pub fn note_greeting(&mut self, greeting: &Greeting) {
        (self.lane, self.reads_when_full) = (greeting.lane, greeting.reads_when_full);
        if !greeting.capabilities.can_share || self.shared().is_none() {
            self.sharing.rule_out();
        }
    }

    pub fn start_pairing(&mut self, peer: PeerId) {
        (self.peer, self.phase) = (Some(peer), Phase::Pairing);
    }

    /// Whether both sides' greetings are done with.
    pub fn has_greeted(&self) -> bool {
        self.phase == Phase::Pairing && self.is_flushed()
    }

    /// Our flow goes out with the next flush.
    pub fn become_ready(&mut self, flow: &AdvertisedFlow) {
        (self.phase, self.flow_due) = (Phase::Ready, self.advertised != *flow);
    }

    /// Queues the protocol's close frame for a failure that the link found.
    pub fn refuse(&mut self, refusal: Refusal) {
        self.protocol.refuse(refusal, &mut self.outbox);
    }

    /// Tells the layers why it ends. True if there is then a close frame, theirs or the protocol's,
    /// that no reset may follow.
    pub fn set_close_reason(&mut self, reason: &Error) -> bool {
        let has_close_frame = self.stream.set_close_reason(reason)
            || (!self.outbox.is_empty() && self.protocol.insists_on_close_frame());
        has_close_frame && matches!(self.phase, Phase::Greeting | Phase::Ready)
    }

    pub fn set_closing(&mut self, linger: Linger) {
        (self.peer, self.claims, self.phase) = (None, None, Phase::Closing(linger));
    }

    pub fn linger_mut(&mut self) -> Option<&mut Linger> {
        match &mut self.phase {
            Phase::Closing(linger) => Some(linger),
            _ => None,
        }
    }

    /// Has TLS and WebSocket queue their close frames.
    pub fn close_layers(&mut self) {
        self.stream.close_frame();
    }

    pub fn shut_down(&mut self, how: Shutdown) {
        self.stream.shut_down(how);
    }
}

/// Readiness.
impl Connection {
    #[inline]
    pub fn is_readable(&self) -> bool {
        self.readable
    }

    #[inline(always)]
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    #[inline]
    pub fn has_hung_up(&self) -> bool {
        self.hung_up
    }

    #[inline]
    pub fn is_broken(&self) -> bool {
        self.broken
    }

    pub fn is_half_closed(&self) -> bool {
        self.half_closed && !self.broken
    }

    /// The peer's input has ended. Returns whether the connection stays open for output.
    pub fn half_close(&mut self, now: Time) -> bool {
        self.half_closed =
            !self.broken && self.stream.can_half_close() && self.protocol.half_close(now);
        self.readable &= !self.half_closed;
        self.half_closed
    }

    #[inline]
    pub fn note_readiness(&mut self, id: ConnectionId, event: &Event, scheduler: &Scheduler) {
        let ended = event.is_read_closed() || event.is_error();
        self.hung_up |= ended;
        self.broken |= event.is_error() || event.is_write_closed();
        self.reads_stop_short |= ended || event.is_priority();
        self.readable |= (ended || event.is_readable()) && (self.broken || !self.half_closed);
        let was_writable = self.writable;
        self.writable |= ended || event.is_writable();
        if was_writable && self.phase == Phase::Ready && self.needless_edges < NEEDLESS_EDGES {
            self.needless_edges += 1;
            if self.needless_edges == NEEDLESS_EDGES {
                scheduler.watch_writable(self.stream.fd(), id, false);
            }
        }
        if self.has_rings() && (ended || event.is_readable()) {
            self.on_doorbell();
        }
    }

    /// It may have to wait for the kernel to take more.
    pub fn await_writable(&mut self, id: ConnectionId, scheduler: &Scheduler) {
        if !self.moved().output && mem::take(&mut self.needless_edges) == NEEDLESS_EDGES {
            scheduler.watch_writable(self.stream.fd(), id, true);
        }
    }

    /// It has been registered anew, with or without the edges that announce room.
    pub fn note_watching_writable(&mut self, is_watching: bool) {
        self.needless_edges = if is_watching { 0 } else { NEEDLESS_EDGES };
    }

    /// False, with nothing done, if it is on the run queue.
    #[inline]
    pub fn presume_readable(&mut self) -> bool {
        self.readable |= !self.queued && !self.half_closed;
        !self.queued
    }

    /// A write has failed, so the peer will send no more.
    pub fn presume_hung_up(&mut self) {
        (self.readable, self.hung_up, self.broken, self.reads_stop_short) =
            (true, true, true, true);
    }

    /// False if it was on the run queue already.
    #[inline]
    pub fn mark_queued(&mut self) -> bool {
        !mem::replace(&mut self.queued, true)
    }

    /// It has left the run queue, and is about to read and write.
    #[inline]
    pub fn start_running(&mut self, now: Time) {
        self.queued = false;
        if self.writable && !self.outbox.is_empty() {
            self.last_write = now;
        }
    }
}

/// Input.
impl Connection {
    /// One read: into `buffer`, and first into a large payload that is under way.
    #[inline]
    pub fn read(&mut self, mut buffer: &mut [u8]) -> Result<Input, Fault> {
        let mut direct = 0;
        let received = match self.protocol.partial().filter(|part| part.missing() >= DIRECT_MIN) {
            None => self.stream.read(&mut Sink::new(buffer)),
            Some(part) => {
                if part.missing() >= DIRECT_ONLY_MIN {
                    buffer = &mut buffer[..HEADER_BYTES];
                }
                let received;
                (received, direct) = part.fill(buffer, |sink| self.stream.read(sink))?;
                received
            }
        };
        match received {
            Ok(received) if received.len > 0 => {
                self.readable = !received.drained || self.reads_stop_short;
                Ok(Input::Bytes(received.len - direct))
            }
            Ok(_) => Ok(Input::End),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                (self.readable, self.hung_up, self.reads_stop_short) = (false, false, false);
                self.broken = false;
                Ok(Input::WouldBlock)
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(Input::Interrupted),
            Err(error) => Err(Error::from(error).into()),
        }
    }

    /// Lends the protocol a peer's inbox and replies. Also returns [`Io::turned_away`].
    #[inline(always)]
    pub fn with_io<R>(
        &mut self,
        [inbox, replies]: [&mut RecordQueue; 2],
        inbox_limit: usize,
        now: Time,
        call: impl FnOnce(&mut dyn Protocol, &mut Io<'_>) -> R,
    ) -> (R, u64) {
        let (outbox, last_write) = (&mut self.outbox, self.last_write);
        let mut io =
            Io { inbox, replies, outbox, inbox_limit, now, last_write, turned_away: 0, read: None };
        (call(&mut *self.protocol, &mut io), io.turned_away)
    }

    /// For a protocol that copes with a full inbox by itself: whether it wants reading stopped.
    #[inline]
    pub fn holds_back(&self) -> Option<bool> {
        self.reads_when_full.then(|| self.protocol.holds_back())
    }

    /// What has been read, and is in no queue yet.
    #[inline]
    pub fn partial_bytes(&mut self) -> usize {
        self.protocol.partial().map_or(0, |part| part.filled())
            + self.undecoded.as_ref().map_or(0, |it| it.len())
    }

    #[inline]
    pub fn kept_for_requests(&mut self) -> usize {
        self.protocol.kept_for_requests()
    }

    #[inline]
    pub fn has_undecoded(&self) -> bool {
        self.undecoded.is_some()
    }

    pub fn keep_undecoded(&mut self, input: &[u8]) {
        (self.undecoded, self.readable) = (Some(input.into()), true);
    }

    #[inline]
    pub fn take_undecoded(&mut self) -> Option<Box<[u8]>> {
        self.undecoded.take()
    }

    /// False once the connection has failed, or the peer has closed and wants nothing more.
    pub fn discard_input(&mut self) -> bool {
        let mut scratch = Scratch::take();
        for _ in 0..DISCARD_READS {
            match self.stream.discard(&mut scratch) {
                Ok(1..) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.readable = false;
                    break;
                }
                Ok(0) => return self.half_close(Time::ZERO),
                _ => return false,
            }
        }
        true
    }

    pub fn footprints(&self) -> [Footprint; 3] {
        [Footprint::of(self), Footprint::of(&*self.stream), Footprint::of(&*self.protocol)]
    }
}

/// Output.
impl Connection {
    #[inline(always)]
    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    #[inline(always)]
    pub fn outbox_mut(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    /// Appends a record to `shared`, or else to its own outbox.
    #[inline(always)]
    pub fn encode(
        &mut self,
        head: &Head,
        parts: &[Message],
        shared: Option<&mut Outbox>,
    ) -> Result<()> {
        self.protocol.encode_inline(head, parts, shared.unwrap_or(&mut self.outbox))
    }

    pub fn put_control(&mut self, control: Control) {
        self.protocol.control(control, &mut self.outbox);
    }

    pub fn put_ping(&mut self) {
        self.protocol.ping(&mut self.outbox);
    }

    pub fn abandon(&mut self, sequence: u64) {
        self.protocol.abandon(sequence);
    }

    /// Whether the peer has yet to be told of `flow`.
    pub fn note_flow(&mut self, flow: &AdvertisedFlow) -> bool {
        let changed = self.advertised != *flow;
        self.flow_due |= changed;
        changed
    }

    /// Appends the controls that bring the peer up to `flow`, if any are due.
    #[inline]
    pub fn put_flow(&mut self, flow: &AdvertisedFlow) {
        if self.flow_due {
            self.flow_due = false;
            for control in flow.changes_since(&mut self.advertised) {
                self.put_control(control);
            }
        }
    }

    #[inline(always)]
    pub fn is_batched(&self) -> bool {
        self.batched
    }

    /// False if it had a batch already.
    pub fn start_batch(&mut self) -> bool {
        !mem::replace(&mut self.batched, true)
    }

    #[inline]
    pub fn end_batch(&mut self, now: Time) {
        (self.batched, self.last_write) = (false, now);
    }

    /// Whether a write is sure to come, and no control has to go before the next record.
    #[inline(always)]
    pub fn can_extend_batch(&self) -> bool {
        (self.batched || !self.writable) && !self.flow_due
    }

    /// Its peer is blocked until the outbox's cost is down to this.
    pub fn await_room(&mut self, cost: usize) {
        self.room_at = cost;
    }

    #[inline]
    pub fn has_room_again(&self) -> bool {
        self.outbox.cost() <= self.room_at
    }

    /// As [`Self::write`], and then our flow if the kernel took everything.
    #[inline]
    pub fn write_with_flow(&mut self, flow: &AdvertisedFlow) -> io::Result<()> {
        if self.sharing.negotiation().may_ask() && self.phase == Phase::Ready {
            let last_write = self.last_write;
            self.with_sharing(|sharing, wire| sharing.ask_if_busy(wire, last_write));
        }
        // Most reads leave nothing to write.
        if !self.outbox.is_empty() || self.exports_mut().is_some() || self.stream.may_hold_output()
        {
            self.write()?;
        }
        if self.flow_due && self.is_flushed() {
            self.put_flow(flow);
            self.write()?;
        }
        Ok(())
    }

    /// Writes until nothing is left or the kernel is full, which is not an error.
    pub fn write(&mut self) -> io::Result<()> {
        // A ring enters the kernel only for its doorbell, which takes care of itself.
        let is_plain_ring =
            self.sharing.negotiation().has_switched() && !self.outbox.has_had_shared();
        let _no_cancel = (!is_plain_ring).then(NoCancel::begin);
        let has_greeted = self.has_greeted();
        match self.write_all() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.writable = false;
                Ok(())
            }
            // Only a layer's answer to the peer's close frame can have failed. The records that
            // came with the greeting still count, and the next read finds the end.
            Err(_) if has_greeted => Ok(()),
            Err(error) if !self.stream.fails_cleanly() => {
                self.outbox.doubt_unwritten();
                Err(error)
            }
            done => done,
        }
    }

    /// Closing a socket with unread input resets it, and the kernel then forgets what it has not sent.
    /// Returns whether a shared message waits for the peer's word.
    pub fn write_before_exit(&mut self) -> bool {
        if !self.is_flushed() {
            self.stream.lift_unsent_limit();
            _ = self.write();
        }
        if self.stream.unacknowledged() > 0 {
            self.discard_input();
        }
        self.shared().is_some_and(Shared::awaits_peer)
    }

    fn write_all(&mut self) -> io::Result<()> {
        if let Some(step) = self.sharing.negotiation().unwritten() {
            self.with_sharing(|sharing, wire| sharing.write_through(wire, step)).transpose()?;
        }
        while !(self.write_shared()? || self.outbox.is_empty()) {
            let written = match self.outbox.only_piece() {
                Some(piece) => self.stream.write(&[piece]),
                None => write_once(&mut *self.stream, self.outbox.pieces()),
            }?;
            self.outbox.advance(written);
        }
        self.stream.flush()
    }

    /// See [`Sharing::write`].
    #[inline]
    fn write_shared(&mut self) -> io::Result<bool> {
        if !self.outbox.has_had_shared() {
            return Ok(false);
        }
        self.with_sharing(Sharing::write).unwrap_or(Ok(false))
    }

    /// Whether our kernel has everything.
    pub fn is_flushed(&self) -> bool {
        self.writable && self.outbox.is_empty()
    }

    /// A count that grows only as the peer's kernel takes bytes. What layers add can make it fall.
    pub fn delivered(&self) -> i64 {
        self.outbox.total_written() as i64 - self.stream.unacknowledged() as i64
    }

    /// Whether the peer's kernel has everything.
    pub fn is_acknowledged(&self) -> bool {
        self.is_flushed() && self.stream.unacknowledged() == 0
    }
}

/// Shared memory.
impl Connection {
    #[inline]
    pub fn shared(&self) -> Option<&Shared> {
        self.stream.shared()
    }

    #[inline]
    pub fn shared_mut(&mut self) -> Option<&mut Shared> {
        self.stream.shared_mut()
    }

    #[inline]
    pub fn has_rings(&self) -> bool {
        self.sharing.negotiation().has_rings()
    }

    #[inline]
    fn moved(&self) -> Directions {
        self.shared().map(Shared::moved).unwrap_or_default()
    }

    #[inline]
    pub fn reads_ring(&self) -> bool {
        self.moved().input
    }

    #[inline]
    pub fn wrote_without_system_call(&self) -> bool {
        self.has_rings() && self.shared().is_some_and(Shared::was_reader_awake)
    }

    #[inline]
    pub fn ring_state_mut(&mut self) -> &mut RingState {
        self.sharing.ring_state_mut()
    }

    #[inline]
    pub fn exports_mut(&mut self) -> Option<&mut Exports> {
        self.sharing.exports_mut()
    }

    /// `None`, with nothing done, if its stream cannot share.
    #[inline(never)]
    fn with_sharing<R>(&mut self, step: impl FnOnce(&mut Sharing, Wire<'_>) -> R) -> Option<R> {
        let (stream, protocol) = (self.stream.shared_mut()?, &mut *self.protocol);
        Some(step(&mut self.sharing, Wire { stream, protocol, outbox: &mut self.outbox }))
    }

    #[cold]
    pub fn on_sharing_step(&mut self, step: SharingStep) {
        if self.with_sharing(|sharing, wire| sharing.on_step(wire, step)) == Some(true) {
            self.on_doorbell();
        }
    }

    /// See [`Sharing::import`].
    pub fn import(&mut self, reference: Reference) -> Result<Option<Message>> {
        let stream = self.stream.shared_mut().expect("references are allowed only on rings");
        self.sharing.import(stream, reference)
    }

    pub fn unmap(&mut self, slots: SlotSet) {
        self.sharing.unmap(slots);
    }

    /// A doorbell does not say which ring it is for.
    #[inline(never)]
    fn on_doorbell(&mut self) {
        let Some(shared) = self.stream.shared_mut() else { return };
        shared.take_doorbells(self.hung_up);
        self.readable = true;
        self.writable |= shared.moved().output;
    }

    /// The directions in which it would block.
    #[inline]
    pub fn awaited(&self) -> Directions {
        Directions { input: !self.readable, output: !self.writable }
    }

    /// Asks `check` which of those can go on. False if neither can.
    #[inline]
    pub fn check_rings(&mut self, check: impl FnOnce(&Shared, Directions) -> Directions) -> bool {
        let found = self.shared().map(|shared| check(shared, self.awaited())).unwrap_or_default();
        self.readable |= found.input;
        self.writable |= found.output;
        found.input || found.output
    }
}
