//! A socket's peers, and everything that it takes to have them: listening, dialling, handshakes,
//! connections, queues and their limits. The socket above sees whole records and a few events.
//!
//! [`Links`] only holds the parts, each of which keeps its own state. A step that spans several
//! parts is a function in the file named for that step.

mod admission;
mod batch;
mod connection;
mod endpoint;
mod env;
mod event;
mod inproc;
mod mailbox;
mod peer;
mod scheduler;
mod settings;
mod shared;
mod stats;
mod zero_copy;

pub use batch::encoding::SharedEncoding;
pub use batch::policy::{has_unflushed_elsewhere, take_unflushed};
pub use connection::close::CloseReason;
pub use connection::stall::{Stall, UNREAD_MS};
pub use endpoint::attempt::{
    Attempt, AttemptState, DisconnectReason, Failure, FailureKind, FailureStage,
};
pub use endpoint::binding::PreparedBind;
pub use event::{Ending, LinkEvent};
pub use peer::flow::{AdvertisedFlow, DEFAULT_WEIGHT};
pub use peer::limits::initial as initial_limits;
pub use peer::state::{Overread, Peer};
pub use peer::table::PeerId;
pub use scheduler::PollerEpoll;
pub use settings::{Admits, PatternSettings};
pub use shared::{ContextShared, HwmBudget};
pub use stats::counters::{DropCause, Metrics, Traffic};
pub use stats::monitor::{MonitorEvent, MonitorEventKind};
pub use stats::snapshot::CounterSnapshot;
pub use stats::usage::Usage;

use std::fmt::Display;
use std::ops::{Index, IndexMut, RangeInclusive};
use std::sync::Arc;

use slab::Slab;

use crate::error::{Error, Result};
use crate::message::{Head, Kind, Message, RoutingId};
use crate::options::Options;
use crate::protocol::Control;
use crate::runtime::Notifier;
use crate::runtime::log::Level;
use crate::sys::{Event, Events, Probe, Registry, Time, prefetch};
use crate::transport::{Credential, Dialler, Endpoint, Shared};
use admission::contest::{self, Contests};
use batch::flush;
use batch::policy::FlushPolicy;
use batch::run::{self, SendRun};
use connection::direct::{self, DirectPolicy};
use connection::rings::{self, PolledRings};
use connection::state::Connection;
use connection::table::Connections;
use connection::{close, drive, read, watchdog};
use endpoint::table::Endpoints;
use endpoint::{connect, listen};
use env::SocketEnv;
use event::EventQueue;
use inproc::receive;
use peer::budget::{self, MemoryBudget};
use peer::table::Peers;
use peer::{flow, limits, send};
use scheduler::{Scheduler, Task};
use stats::counters::Stats;
use stats::{snapshot, usage};
use zero_copy::upkeep::{self, ZeroCopy};

/// Connections and listeners served at a time, so that one socket cannot hold up the others.
const TASKS_PER_POLL: usize = 256;

pub struct Links {
    env: SocketEnv,
    scheduler: Scheduler,
    peers: Peers,
    budget: MemoryBudget,
    connections: Connections,
    polled_rings: PolledRings,
    direct_policy: DirectPolicy,
    endpoints: Endpoints,
    contests: Contests,
    flush_policy: FlushPolicy,
    run: SendRun,
    zero_copy: ZeroCopy,
    events: EventQueue,
    stats: Stats,
}

/// The socket's settings.
impl Links {
    pub fn new(
        socket: usize,
        options: Options,
        settings: PatternSettings,
        shared: Arc<ContextShared>,
        registry: Registry,
        notifier: Arc<Notifier>,
    ) -> Self {
        Self {
            stats: Stats::new(format!("{} {socket:#x}", options.socket_type)),
            env: SocketEnv::new(socket, options, settings, shared, notifier),
            scheduler: Scheduler::new(registry),
            peers: Peers::new(),
            budget: MemoryBudget::default(),
            connections: Connections::new(),
            polled_rings: PolledRings::default(),
            direct_policy: DirectPolicy::default(),
            endpoints: Endpoints::new(),
            contests: Contests::default(),
            flush_policy: FlushPolicy::default(),
            run: SendRun::default(),
            zero_copy: ZeroCopy::default(),
            events: EventQueue::default(),
        }
    }

    #[inline]
    pub fn options(&self) -> &Options {
        self.env.options()
    }

    /// Binds and connects keep the options that they were made with; limits and weight are live.
    pub fn set_options(&mut self, options: Options) {
        let before = self.env.replace_options(options);
        if limits::manual(&before) != limits::manual(self.options()) {
            limits::apply_manual(self);
        }
        self.connections.reconfigure(self.env.options(), &mut self.scheduler);
        if before.weight != self.options().weight {
            flow::advertise_to_all(self);
        }
    }

    /// Asks all peers, present and future, to stop sending or to go on.
    pub fn set_paused(&mut self, paused: bool) {
        if self.env.set_paused(paused) {
            flow::advertise_to_all(self);
        }
    }

    /// The automatic limit in the context's latest plan, unless the feature is off.
    pub fn planned_limit(&self) -> Option<u64> {
        limits::planned(&self.env)
    }

    /// The send limit that a new connection would get.
    pub fn send_limit(&self) -> usize {
        let [send, _] = limits::initial(self.options(), self.planned_limit());
        limits::as_limit(send)
    }

    /// The most that peers may make the socket hold, and what they do.
    pub fn memory_budget(&self) -> &MemoryBudget {
        &self.budget
    }

    /// Counts against that budget what the pattern holds for its peers.
    pub fn set_held_by_pattern(&mut self, bytes: usize) {
        self.budget.set_held_by_pattern(bytes);
        budget::apply(self);
    }

    /// A message from the socket's pool, if one can be had. `target` is empty unless it is for
    /// that peer alone.
    pub fn shared_message(&mut self, len: usize, target: &[u8]) -> Option<Message> {
        let limit = self.options().shared_pool_bytes.try_into().unwrap_or(usize::MAX);
        self.zero_copy.message((len, target), limit, &mut self.connections, &mut self.scheduler)
    }

    /// Brings every queue to the context's latest plan.
    pub fn apply_plan(&mut self) {
        limits::apply_plan(self);
    }
}

/// Driving I/O, and hearing what came of it.
impl Links {
    /// Does a bounded share of everything that there is to do.
    pub fn process_io(&mut self, events: Option<&Events>, now: Time) {
        for event in events.into_iter().flatten() {
            match Task::of(event) {
                Some(Task::Connection(id)) => drive::on_readiness(self, id, event),
                Some(Task::Binding(key)) => listen::queue(self, key),
                _ => {}
            }
        }
        if events.is_some() {
            direct::make_up_for_events(self);
        }
        self.process_commands();
        if self.polls_rings() {
            self.polled_rings.poll(&mut self.connections, &mut self.scheduler, false);
        }
        for _ in 0..self.scheduler.runnable().min(TASKS_PER_POLL) {
            match self.scheduler.pop_runnable() {
                Some(Task::Connection(id)) => _ = drive::run(self, id, now),
                Some(Task::Binding(key)) => listen::accept(self, key, now),
                _ => {}
            }
        }
        while let Some(task) = self.scheduler.pop_due(now) {
            match task {
                Task::Connection(id) => drive::on_deadline(self, id, now),
                Task::Layers(id) => drive::on_layers_deadline(self, id, now),
                Task::Budget => budget::close_stopped(self, now),
                Task::Binding(key) => listen::queue(self, key),
                Task::Dial(key) => connect::on_deadline(self, key, now),
                Task::Watchdog(id) => watchdog::on_deadline(self, id, now),
                Task::Rings(id) => rings::on_deadline(self, id, now),
                Task::Admission => contest::review(self, now),
                Task::ZeroCopy => upkeep::age(self),
            }
        }
    }

    #[inline]
    pub fn is_runnable(&self) -> bool {
        self.scheduler.runnable() > 0
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.scheduler.earliest_deadline()
    }

    /// Asks for the memory that an event of the connection in a poller's epoll will touch.
    #[inline]
    pub fn prefetch(&self) {
        self.direct_policy.prefetch();
        self.scheduler.prefetch();
        self.events.prefetch();
        self.flush_policy.prefetch();
        prefetch(Some(self.env.notifier()));
    }

    /// Registers the only connection in this poller's epoll, if that is likely to pay.
    pub fn offer_connection(&mut self, poller: PollerEpoll<'_>) {
        direct::offer(self, Some(poller));
    }

    /// Polling alone has found input. If that keeps happening, the connection leaves its epoll.
    #[inline]
    pub fn on_solo_input(&mut self) {
        direct::on_solo_input(self);
    }

    #[inline]
    pub fn has_unwatched_connection(&self) -> bool {
        self.scheduler.has_unwatched()
    }

    /// An event that the poller has taken for that connection.
    #[inline]
    pub fn on_direct_event(&mut self, event: &Event) {
        direct::on_event(self, event);
    }

    #[inline]
    pub fn recall_connection(&mut self) {
        if self.scheduler.direct().is_some() {
            direct::recall(self);
        }
    }

    /// Whether some connection's input, or its room, would bring no event until [`Self::arm_rings`].
    #[inline]
    pub fn polls_rings(&self) -> bool {
        !self.polled_rings.is_empty()
    }

    /// It may find work to do.
    pub fn arm_rings(&mut self) {
        self.polled_rings.poll(&mut self.connections, &mut self.scheduler, true);
    }

    #[inline]
    pub fn add_ring_probes(&self, probes: &mut Vec<Probe>) {
        self.polled_rings.add_probes(&self.connections, probes);
    }

    /// While set, reads only have to find out whether there is anything to receive.
    #[inline]
    pub fn set_probing(&mut self, is_probing: bool) {
        self.connections.set_probing(is_probing);
    }

    /// Acts on what other threads have posted, if they have posted anything.
    #[inline]
    pub fn process_commands(&mut self) {
        if self.env.notifier().take() {
            mailbox::run_commands(self);
        }
    }

    /// As [`Self::process_commands`], outside [`Self::process_io`]. The notifier may also have been
    /// set to get runnable work done, and is then left set.
    #[inline]
    pub fn process_commands_between_polls(&mut self) {
        if self.may_have_commands() && (self.is_runnable() || self.env.notifier().take()) {
            mailbox::run_commands(self);
        }
    }

    #[inline(always)]
    pub fn may_have_commands(&self) -> bool {
        self.env.notifier().is_notified()
    }

    /// Whether there is just one connection or pipe, and no other thread has been sending on it.
    #[inline]
    pub fn is_solo(&self, now: Time) -> bool {
        let policy = &self.flush_policy;
        match (self.connections.len(), self.peers.live_counts()) {
            (1, (1, 0)) => policy.is_sole_sender() || policy.is_unused(now),
            (0, (0, 1)) => policy.is_sole_sender() && !self.is_streamed_to(),
            _ => false,
        }
    }

    /// Tries a read with no event to prompt it, and says whether that found anything. An edge that
    /// it forestalls is only a needless one.
    pub fn poll_only_connection(&mut self, now: Time) -> bool {
        self.connections.only().is_some_and(|id| {
            !self.polled_rings.is_only_and_quiet(id, &mut self.connections[id])
                && self.connections[id].presume_readable()
                && drive::run(self, id, now)
        })
    }

    /// Polls the only pipe. Until [`Self::stop_watching_pipe`], its far end posts no command and
    /// notifies nobody: each of those would move cache lines between the cores.
    #[inline]
    pub fn watch_only_pipe(&mut self) {
        self.process_commands();
        if let Some(id) = self.peers.watch_only_pipe() {
            receive::from_pipe(self, id);
        }
    }

    #[inline]
    pub fn stop_watching_pipe(&mut self) {
        if let Some(id) = self.peers.stop_watching_pipe() {
            receive::from_pipe(self, id);
        }
    }

    /// Whether the last read of a pipe found several plain records.
    #[inline]
    pub fn is_streamed_to(&self) -> bool {
        self.peers.is_streamed_to()
    }

    #[inline]
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    #[inline]
    pub fn next_event(&mut self) -> Option<LinkEvent> {
        self.events.pop()
    }

    #[cfg(test)]
    pub fn inject_event(&mut self, event: LinkEvent) {
        self.events.push(event);
    }
}

/// Binds and connects.
impl Links {
    /// Returns the endpoint with its wildcards filled in.
    pub fn bind(&mut self, endpoint: Endpoint, prepared: PreparedBind) -> Result<Arc<str>> {
        listen::bind(self, endpoint, prepared)
    }

    /// The name that the peers of this listener have as their endpoint.
    pub fn bound_name(&self, name: &str) -> Option<Arc<str>> {
        let key = self.endpoints.find_binding(name).ok()?;
        Some(self.endpoints.describe(endpoint::table::Origin::Binding(key)).name)
    }

    /// Ends the listener and what it accepted.
    pub fn unbind(&mut self, name: &str, linger_ms: i32) -> Result<()> {
        let key = self.endpoints.find_binding(name)?;
        listen::remove(self, key, linger_ms);
        Ok(())
    }

    pub fn close_bindings(&mut self, linger_ms: i32) {
        for key in self.endpoints.binding_keys() {
            listen::remove(self, key, linger_ms);
        }
    }

    /// Frees every bound address, but keeps the connections.
    pub fn stop_accepting(&mut self) {
        for key in self.endpoints.binding_keys() {
            listen::stop(self, key);
        }
    }

    /// `dialler` is `None` for inproc.
    pub fn connect(&mut self, endpoint: Endpoint, dialler: Option<Result<Dialler>>) -> Result<()> {
        connect::connect(self, endpoint, dialler)
    }

    /// Ends the connects of this endpoint. Returns each one's number and its peer's last name.
    pub fn disconnect(&mut self, name: &str, linger_ms: i32) -> Result<Vec<(u64, RoutingId)>> {
        connect::disconnect(self, name, linger_ms)
    }

    pub fn close_dials(&mut self, linger_ms: i32) {
        connect::remove(self, |_| true, linger_ms);
    }

    /// Keeps the connections that there are, and replaces none that ends.
    pub fn stop_redialling(&mut self) {
        self.endpoints.stop_redialling(&mut self.scheduler);
    }

    /// Whether anything is bound or being dialled.
    pub fn has_endpoints(&self) -> bool {
        !self.endpoints.is_empty()
    }

    pub fn attempts(&self) -> Vec<Attempt> {
        self.endpoints.attempts()
    }

    /// Whether an attempt's row has changed since [`Self::mark_attempts_seen`].
    #[inline]
    pub fn attempts_changed(&self) -> bool {
        self.endpoints.attempts_changed()
    }

    pub fn mark_attempts_seen(&mut self) {
        self.endpoints.mark_attempts_seen();
    }

    /// Whether this is the number of a connect that can still get a peer.
    pub fn is_dialling(&self, intent_id: u64) -> bool {
        self.endpoints
            .dials()
            .any(|(_, dial)| dial.intent_id() == intent_id && !dial.has_given_up())
    }

    /// Whether some connect may yet bring a peer of this name.
    pub fn is_dialling_for(&self, id: &[u8]) -> bool {
        self.endpoints.dials().any(|(_, dial)| dial.may_lead_to(id))
    }

    /// Whether the socket listens, or has a connect that is dialling or will dial again.
    pub fn may_gain_peer(&self) -> bool {
        self.endpoints.may_gain_peer()
    }

    /// Why no peer can be had, if every connect that could bring `target`, or any peer, is failing.
    pub fn refusal(&self, target: Option<&[u8]>) -> Option<Error> {
        self.endpoints.refusal(target)
    }

    /// Whether some peer is about to be closed, because its address has left its name.
    pub fn has_retired_peers(&self) -> bool {
        self.endpoints.dials().any(|(_, dial)| dial.is_retired())
    }

    /// Whether a connect will give its peer this name.
    pub fn is_alias(&self, id: &[u8]) -> bool {
        self.endpoints.dials().any(|(_, dial)| dial.alias() == id)
    }

    /// Whether some connect takes records before it has a peer, and can still get one.
    pub fn queues_early(&self) -> bool {
        self.endpoints.dials().any(|(_, dial)| dial.queues_early(self.env.shared()))
    }
}

/// Peers and their connections.
impl Links {
    /// The peers that are attached, and those that have ended but are not yet released.
    pub fn peers(&self) -> impl Iterator<Item = (PeerId, &Peer)> {
        self.peers.iter()
    }

    pub fn live_peers(&self) -> Vec<PeerId> {
        self.peers.live()
    }

    /// What the handshakes of a live peer's transport established.
    pub fn credential(&self, peer: PeerId, which: Credential<'_>) -> Option<Vec<u8>> {
        self.connections[self.peers[peer].channel().application()?].stream().credential(which)
    }

    /// What a live peer's bytes go through, in a word.
    pub fn transport(&self, peer: PeerId) -> &'static str {
        match self.peers[peer].channel().application().map(|id| &self.connections[id]) {
            Some(connection) if connection.shared().is_some_and(Shared::is_shared) => {
                "shared-memory"
            }
            Some(_) => "socket",
            None => "inproc",
        }
    }

    pub fn close_peer(&mut self, peer: PeerId, reason: CloseReason) {
        close::close_peer(self, peer, reason);
    }

    /// Whether the kernel holds more of what the peer has sent.
    pub fn has_unread_input(&self, peer: PeerId) -> bool {
        let connection = self.peers[peer].channel().application();
        connection.is_some_and(|id| self.connections[id].is_readable())
    }

    /// The process is exiting, so the kernel gets all that it takes without waiting. Returns whether
    /// a shared message waits for its receiver's word.
    pub fn write_before_exit(&mut self) -> bool {
        let mut awaits_receiver = false;
        for id in self.connections.ids_where(|connection| !connection.is_handshaking()) {
            awaits_receiver |= self.connections[id].write_before_exit();
        }
        awaits_receiver
    }

    /// Lets nothing linger past `limit`.
    pub fn cap_linger(&mut self, limit: Time) {
        close::cap_linger(self, limit);
    }

    /// The last record of a peer that has ended has been taken.
    pub fn release_departed(&mut self, id: PeerId) {
        self.peers.release_departed(id, self.env.mailbox().departed());
    }

    /// Forgets a peer that has ended.
    pub fn release(&mut self, id: PeerId) {
        self.stats.add_past_traffic(self.peers.remove(id).traffic());
    }

    /// Whether any connection, lingering ones included, uses a descriptor.
    #[inline]
    pub fn has_connections(&self) -> bool {
        self.connections.len() > 0
    }

    /// Whether a connection is on its way to having a peer.
    pub fn is_handshaking(&self) -> bool {
        self.connections.iter().any(|(_, connection)| connection.is_handshaking())
    }

    fn connections_of(&self, peer: PeerId) -> impl Iterator<Item = &Connection> {
        self.peers[peer].channel().connections().map(|id| &self.connections[id])
    }

    /// A count that grows only as the peer's kernel takes bytes.
    pub fn delivered_to(&self, peer: PeerId) -> i64 {
        self.connections_of(peer).map(Connection::delivered).sum()
    }

    /// Whether the peer's kernel has all that was sent to it.
    pub fn has_delivered_all(&self, peer: PeerId) -> bool {
        self.connections_of(peer).all(Connection::is_acknowledged)
    }

    /// Whether every peer's kernel has all that was sent to it, so that even an exit loses nothing.
    pub fn is_delivered(&self) -> bool {
        self.connections.iter().all(|(_, it)| it.is_handshaking() || it.is_acknowledged())
    }
}

/// Sending.
impl Links {
    /// Whether a record of this cost may be pushed. After a no, [`LinkEvent::Room`] or
    /// [`LinkEvent::Ended`] follows.
    #[inline(always)]
    pub fn has_room(&mut self, id: PeerId, cost: usize) -> bool {
        cost <= self.peers[id].sure_room() || send::make_room(self, id, cost)
    }

    /// As [`Self::has_room`], in the queue that this record takes.
    #[inline(always)]
    pub fn has_room_for(&mut self, id: PeerId, head: &Head) -> bool {
        match self.peers[id].sends_apart(head) {
            true => send::make_reply_room(self, id, head.cost()),
            false => self.has_room(id, head.cost()),
        }
    }

    /// The cost of what has been pushed to the peer and is still on this side.
    pub fn queued_bytes(&self, id: PeerId) -> usize {
        let usage = self.peer_usage(id);
        (usage.send_bytes + usage.completion_bytes) as usize
    }

    /// Adds a record to a batch that is sure to be written, and leaves the queue short of full.
    /// False, with nothing done, if it must go the usual way.
    #[inline(always)]
    pub fn append(&mut self, id: PeerId, head: &Head, parts: &[Message]) -> bool {
        !self.flush_policy.is_decision_due()
            && run::append(&mut self.peers[id], head, parts, &mut self.connections, &mut self.stats)
    }

    /// Queues a record, room or not; it may take the parts. It is written as
    /// [`Self::schedule_flush`] decides, or by [`Self::flush`].
    #[inline(always)]
    pub fn push(&mut self, id: PeerId, head: &Head, parts: &mut [Message]) -> Result<()> {
        send::push(self, id, head, parts)
    }

    /// As [`Self::push`], for one of many peers that get the same record.
    #[inline(always)]
    pub fn push_shared(
        &mut self,
        id: PeerId,
        head: &Head,
        parts: &[Message],
        encoded: &mut SharedEncoding,
    ) -> Result<()> {
        send::push_shared(self, id, head, parts, encoded)
    }

    /// As [`Self::push_shared`], for several records of data, whose bytes the peers share too. It is
    /// for a peer that is about to be closed, which writes them.
    pub fn push_all_shared(
        &mut self,
        id: PeerId,
        records: &[impl AsRef<[Message]>],
        encoded: &mut SharedEncoding,
    ) -> Result<()> {
        send::push_all_shared(self, id, records, encoded)
    }

    /// Sends a control behind every record and every change of weight so far.
    pub fn send_control(&mut self, peer: PeerId, control: Control) {
        self.send_controls(peer, &[control]);
    }

    /// As [`Self::send_control`], for several in one write.
    pub fn send_controls(&mut self, peer: PeerId, controls: &[Control]) {
        send::controls(self, peer, controls);
    }

    /// Takes back the requests of which no byte has been written and whose sequence `has_ended`.
    /// Those are all `among` this range. Returns their sequences, sorted.
    pub fn withdraw(
        &mut self,
        id: PeerId,
        among: RangeInclusive<u64>,
        has_ended: impl Fn(u64) -> bool,
    ) -> Vec<u64> {
        send::withdraw(self, id, among, has_ended)
    }

    /// Tells the protocol that a request from this peer gets no reply on its own connection.
    pub fn abandon(&mut self, id: PeerId, sequence: u64) {
        if let Some(id) = self.peers[id].channel().application() {
            self.connections[id].abandon(sequence);
        }
    }

    /// Whether the kernel, or a full pipe, is holding up what has been pushed. If so,
    /// [`LinkEvent::Room`] follows.
    pub fn await_drained(&mut self, id: PeerId) -> bool {
        self.peers[id].await_drained(&mut self.connections)
    }

    /// Has whatever waits for room try this peer again.
    pub fn announce_room(&mut self, id: PeerId) {
        self.events.push(LinkEvent::Room(id));
    }

    /// How many of the records pushed to it have not been written.
    #[inline]
    pub fn unwritten_records(&self, id: PeerId) -> usize {
        self.peers[id]
            .channel()
            .application()
            .map_or(0, |id| self.connections[id].outbox().records())
    }

    /// Whether the kernel has all that was queued for this peer.
    pub fn has_sent_all(&self, peer: PeerId) -> bool {
        self.peers[peer].channel().application().is_none_or(|id| self.connections[id].is_flushed())
    }

    /// Decides when to write what has just been pushed. `more_to_do` says that input is queued, so
    /// that the caller is likely to send again before it waits. Returns whether it has been written.
    #[inline]
    pub fn schedule_flush(&mut self, more_to_do: impl FnOnce() -> bool) -> bool {
        self.flush_policy.is_decision_due() && flush::schedule(self, more_to_do())
    }

    /// See [`FlushPolicy::on_self_flush`].
    #[inline]
    pub fn note_self_flush(&self) {
        self.flush_policy.on_self_flush(&self.env);
    }

    /// A send that was waiting for room is about to try again.
    pub fn after_waiting_for_room(&mut self) {
        self.flush_policy.on_room(Time::now());
    }

    /// Writes what has been pushed, now.
    #[inline]
    pub fn flush(&mut self) {
        if self.flush_policy.on_flush() {
            flush::write_batches(self);
        }
    }

    /// When the batches were last written.
    #[inline]
    pub fn last_write(&self) -> Time {
        self.flush_policy.last_write()
    }

    /// The caller is about to wait, on this socket or on anything else.
    #[inline]
    pub fn before_waiting(&mut self) {
        self.flush();
        self.flush_policy.on_wait();
    }

    /// The reactor has come to flush, as it was asked to.
    pub fn flush_backstop(&mut self) {
        if self.flush_policy.on_backstop(&self.env, self.stats.submits()) {
            flush::write_batches(self);
        }
    }

    /// Batches all that is pushed until [`Self::uncork`], under the same hold of the lock.
    pub fn cork(&mut self) {
        self.flush_policy.set_corked(true);
    }

    /// Writes nothing: the caller flushes, or knows of a thread that is about to.
    pub fn uncork(&mut self) {
        self.flush_policy.set_corked(false);
    }

    /// Whether there is unwritten output that the reactor is coming for, or that this caller has
    /// corked. What another caller has corked and left is neither.
    #[inline]
    pub fn is_flush_coming(&self) -> bool {
        self.flush_policy.is_flush_coming()
    }

    /// A record of `kind` has just been sent to `peer`, and the next would go there too.
    #[inline]
    pub fn start_run(&mut self, peer: PeerId, kind: Kind) {
        self.run.start(peer, kind, &self.peers, &self.connections);
    }

    /// As [`Self::start_run`], for a publication.
    pub fn start_shared_run(&mut self, audience: &[PeerId]) {
        self.run.start_shared(audience, &self.peers, &self.connections);
    }

    /// The peer that a run of this kind goes to, or the first of them.
    #[inline(always)]
    pub fn run_peer(&self, kind: Kind) -> Option<PeerId> {
        self.run.peer(kind)
    }

    /// Adds a record to a run of its kind. False, with nothing done, if it must go the usual way.
    #[inline(always)]
    pub fn extend_run(&mut self, head: &Head, parts: &[Message]) -> bool {
        self.run.extend(head, parts, &mut self.connections)
    }

    /// The records in the run, which no outbox counts yet.
    #[inline(always)]
    pub fn run_len(&self) -> usize {
        self.run.records()
    }

    #[inline(always)]
    pub fn end_run(&mut self) {
        if self.run.is_open() {
            self.run.commit(&mut self.peers, &mut self.connections, &mut self.stats);
        }
    }
}

/// Receiving.
impl Links {
    /// Removes the first record of the inbox, passing each part to `take` with its index.
    #[inline]
    pub fn pop(&mut self, id: PeerId, mut take: impl FnMut(usize, Message)) -> Option<Head> {
        let head = self.peers[id].pop(false, |index, part| take(index, part.into_message()));
        self.after_pops(id);
        head
    }

    /// Ends a series of [`Peer::pop`]: frees the storage of emptied queues, and lets reading resume.
    #[inline]
    pub fn after_pops(&mut self, id: PeerId) {
        if self.peers[id].trim_queues() {
            read::resume(self, id);
            self.peers.note_resumed();
        }
        budget::update(self, id);
    }

    /// A thread waits for a reply that may be behind a full inbox, so the peer is read past its limit.
    #[inline]
    pub fn begin_overread(&mut self, id: PeerId) -> Overread {
        let overread = self.peers[id].begin_overread(id);
        self.resume_if_stalled(id);
        overread
    }

    #[inline]
    pub fn end_overread(&mut self, overread: Overread) {
        if let Some(peer) = self.peers.get_mut(overread.peer()) {
            peer.end_overread(overread);
        }
    }

    /// Likewise while a record waits for the peer to resume.
    pub fn set_awaits_resume(&mut self, id: PeerId, is_awaited: bool) {
        if self.peers[id].set_awaits_resume(is_awaited) {
            self.resume_if_stalled(id);
        }
    }

    /// Likewise while the peer owes a reply, if its protocol lets that pass unread records.
    #[inline]
    pub fn set_awaits_reply(&mut self, id: PeerId, is_awaited: bool) {
        if self.peers[id].set_awaits_reply(is_awaited) {
            self.resume_if_stalled(id);
        }
    }

    #[inline]
    fn resume_if_stalled(&mut self, id: PeerId) {
        if self.peers[id].is_stalled() {
            read::resume(self, id);
        }
    }

    /// Whether, since the last time that this was asked, a pop has let a connection be read again.
    #[inline]
    pub fn take_resumed(&mut self) -> bool {
        self.peers.take_resumed()
    }
}

/// Counters, monitors and the log.
impl Links {
    /// Sets the [`MonitorEventKind`] bits that somebody listens for.
    pub fn set_monitor_mask(&mut self, mask: u32) {
        self.events.set_monitor_mask(mask);
    }

    #[inline]
    pub fn is_monitored(&self, kind: MonitorEventKind) -> bool {
        self.events.is_monitored(kind)
    }

    #[inline]
    pub fn count_submit(&mut self) {
        self.stats.count_submits(1);
    }

    #[inline]
    pub fn count_blocked_submit(&mut self) {
        self.stats.count_blocked_submit();
    }

    #[inline]
    pub fn count_drops(&mut self, cause: DropCause, records: usize) {
        self.stats.count_drops(cause, records);
    }

    /// Counts a drop for the peer as well as for the socket.
    pub fn count_drop(&mut self, peer: PeerId, cause: DropCause) {
        self.count_peer_drops(peer, cause, 1);
    }

    #[inline]
    pub fn count_peer_drops(&mut self, peer: PeerId, cause: DropCause, records: usize) {
        self.peers[peer].count_drops(cause, records);
        self.stats.count_drops(cause, records);
    }

    /// A publisher says that it has dropped this many records that were for us.
    pub fn count_missed(&mut self, peer: PeerId, records: u32) {
        self.peers[peer].count_unqueued(records.into());
        self.count_peer_drops(peer, DropCause::Missed, records as usize);
    }

    pub fn count_dropped_event(&mut self) {
        self.stats.count_dropped_event();
    }

    #[cold]
    pub fn count_timeout(&mut self, peer: PeerId) {
        self.peers[peer].count_timeout();
        let total = self.stats.count_timeout();
        if total.is_power_of_two() {
            self.log_peer(
                Level::Warn,
                peer,
                format_args!("let a request time out ({total} so far)"),
            );
        }
    }

    pub fn reset_metrics(&mut self) {
        self.stats.reset_metrics();
    }

    pub fn note_failure(&mut self, endpoint: &str, error: &Error) {
        self.stats.note_failure(endpoint, error);
    }

    /// Makes the next failure a warning, even if it has been logged before.
    pub fn forget_logged_failures(&mut self) {
        self.stats.forget_logged_failures();
    }

    /// What the log calls the socket.
    pub fn label(&self) -> &str {
        self.stats.label()
    }

    pub fn log(&self, level: Level, what: impl Display) {
        self.stats.log(level, what);
    }

    pub fn log_peer(&self, level: Level, peer: PeerId, what: impl Display) {
        let peer = &self.peers[peer];
        let (kind, id, address) = (peer.peer_type(), peer.routing_id(), peer.address());
        self.log(level, format_args!("{kind} {id:?} at {address} {what}"));
    }

    pub fn snapshot(&self) -> CounterSnapshot {
        snapshot::of_socket(&self.stats, &self.peers, &self.connections)
    }

    pub fn peer_snapshot(&self, id: PeerId) -> CounterSnapshot {
        snapshot::of_peer(&self.peers[id], &self.connections)
    }

    pub fn usage(&self) -> Usage {
        let mut total = Usage { metrics: self.stats.metrics(), ..Usage::default() };
        self.peers.iter().for_each(|(peer, _)| total.add(&self.peer_usage(peer)));
        total
    }

    pub fn peer_usage(&self, id: PeerId) -> Usage {
        usage::of_peer(&self.peers[id], &self.connections)
    }
}

impl Index<PeerId> for Links {
    type Output = Peer;

    #[inline]
    fn index(&self, peer: PeerId) -> &Peer {
        &self.peers[peer]
    }
}

impl IndexMut<PeerId> for Links {
    #[inline]
    fn index_mut(&mut self, peer: PeerId) -> &mut Peer {
        &mut self.peers[peer]
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.close_bindings(0);
        self.close_dials(0);
        self.cap_linger(Time::ZERO);
        self.env.mailbox().discard_commands();
    }
}

/// The key of an entry that is `wanted`, which is likely to be `hint` and then becomes it. A slab
/// that has held many entries is slow to search.
#[inline]
fn find_with_hint<T>(
    slab: &Slab<T>,
    hint: &mut usize,
    wanted: impl Fn(&T) -> bool,
) -> Option<usize> {
    if !slab.get(*hint).is_some_and(&wanted) {
        *hint = slab.iter().find(|(_, entry)| wanted(entry))?.0;
    }
    Some(*hint)
}
