//! All that a socket knows, as a set of parts, and what its I/O driver asks of it.

use std::sync::Arc;

use super::SocketRegistry;
use super::endpoints::LastEndpoint;
use super::events;
use super::life::Life;
use super::observe::metrics::{Counter, Figures};
use super::observe::monitor::MonitorSlot;
use super::pattern::Pattern;
use super::peers::PeerTable;
use super::recv::fair_queue::FairQueue;
use super::recv::run::ReceiveRun;
use super::recv::source::Source;
use super::relay::ProxyFlags;
use super::retire::{self, Retiring};
use super::rpc::drain::{self, Drain};
use super::rpc::requester::Requester;
use super::rpc::responder::Responder;
use super::send::backlog::Backlogs;
use super::send::blocked::BlockedSends;
use crate::error;
use crate::error::Error;
use crate::link::Links;
use crate::options::{Options, SocketType};
use crate::runtime::{Driven, WaitStrategy, ready};
use crate::sys::{Events, Probe, Time};

/// What a caller can wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Record,
    Completion,
    /// Any change that might let a send through, since [`BlockedSends::progress`] had this value.
    Progress(u64),
    /// The end of the `zlink_call` that has this key.
    Answer(usize),
    Drained,
}

pub struct State {
    life: Life,
    socket_type: SocketType,
    links: Links,
    peers: PeerTable,
    pattern: Pattern,
    fair_queue: FairQueue,
    receive_run: ReceiveRun,
    source: Source,
    requester: Requester,
    responder: Responder,
    backlogs: Backlogs,
    blocked: BlockedSends,
    drain: Drain,
    retiring: Retiring,
    monitor: MonitorSlot,
    /// The counters as far as they have been added to the context's.
    collected: Figures<Counter>,
    last_endpoint: LastEndpoint,
    proxy: ProxyFlags,
    registry: Arc<SocketRegistry>,
}

/// The parts, borrowed apart for a step that needs several. Each keeps its own rules.
pub struct StateParts<'a> {
    pub life: &'a mut Life,
    pub links: &'a mut Links,
    pub peers: &'a mut PeerTable,
    pub pattern: &'a mut Pattern,
    pub fair_queue: &'a mut FairQueue,
    pub receive_run: &'a mut ReceiveRun,
    pub source: &'a mut Source,
    pub requester: &'a mut Requester,
    pub responder: &'a mut Responder,
    pub backlogs: &'a mut Backlogs,
    pub blocked: &'a mut BlockedSends,
    pub drain: &'a mut Drain,
    pub retiring: &'a mut Retiring,
    pub monitor: &'a mut MonitorSlot,
    pub collected: &'a mut Figures<Counter>,
    pub last_endpoint: &'a mut LastEndpoint,
    pub proxy: &'a mut ProxyFlags,
}

impl State {
    pub fn new(links: Links, registry: Arc<SocketRegistry>) -> Self {
        let socket_type = links.options().socket_type;
        Self {
            life: Life::default(),
            socket_type,
            links,
            peers: PeerTable::default(),
            pattern: Pattern::new(socket_type),
            fair_queue: FairQueue::default(),
            receive_run: ReceiveRun::default(),
            source: Source::default(),
            requester: Requester::default(),
            responder: Responder::default(),
            backlogs: Backlogs::default(),
            blocked: BlockedSends::default(),
            drain: Drain::default(),
            retiring: Retiring::default(),
            monitor: MonitorSlot::default(),
            collected: Figures::default(),
            last_endpoint: LastEndpoint::default(),
            proxy: ProxyFlags::default(),
            registry,
        }
    }

    #[inline(always)]
    pub fn parts(&mut self) -> StateParts<'_> {
        StateParts {
            life: &mut self.life,
            links: &mut self.links,
            peers: &mut self.peers,
            pattern: &mut self.pattern,
            fair_queue: &mut self.fair_queue,
            receive_run: &mut self.receive_run,
            source: &mut self.source,
            requester: &mut self.requester,
            responder: &mut self.responder,
            backlogs: &mut self.backlogs,
            blocked: &mut self.blocked,
            drain: &mut self.drain,
            retiring: &mut self.retiring,
            monitor: &mut self.monitor,
            collected: &mut self.collected,
            last_endpoint: &mut self.last_endpoint,
            proxy: &mut self.proxy,
        }
    }

    #[inline(always)]
    pub fn life(&self) -> &Life {
        &self.life
    }

    #[inline(always)]
    pub fn socket_type(&self) -> SocketType {
        self.socket_type
    }

    #[inline(always)]
    pub fn links(&self) -> &Links {
        &self.links
    }

    #[inline(always)]
    pub fn links_mut(&mut self) -> &mut Links {
        &mut self.links
    }

    #[inline(always)]
    pub fn options(&self) -> &Options {
        self.links.options()
    }

    pub fn registry(&self) -> &Arc<SocketRegistry> {
        &self.registry
    }

    #[cold]
    pub fn unsupported(&self, what: &str) -> Error {
        error!(ENOTSUP, "{} sockets do not support {what}", self.socket_type)
    }

    /// Asks for the memory outside this struct that a message from its only peer will touch.
    pub fn prefetch_parts(&self) {
        self.links.prefetch();
        self.peers.prefetch();
        self.fair_queue.prefetch();
        self.requester.prefetch();
        if let Pattern::Dealer(dealer) = &self.pattern {
            dealer.prefetch();
        }
    }

    /// Ends the runs of sends and of receives, as anything but a fast path must do first.
    #[inline(always)]
    pub fn end_runs(&mut self) {
        self.receive_run.end(&mut self.links);
        self.links.end_run();
    }

    /// Acts on all that the links have reported.
    #[inline]
    pub fn process_events(&mut self) {
        if self.links.has_events() {
            events::process(self);
        }
    }

    #[inline]
    pub fn has_record(&self) -> bool {
        !self.fair_queue.is_empty() || self.pattern.has_record()
    }

    /// Decides when to write what has just been pushed. A caller that has input waiting is likely
    /// to send again before it waits, so its output is gathered.
    #[inline(always)]
    pub fn schedule_flush(&mut self) {
        let more_to_do = || !self.fair_queue.is_empty() || self.requester.has_completion();
        if self.links.schedule_flush(more_to_do) {
            self.after_self_flush();
        }
    }

    /// The caller is about to wait, on this socket or on anything else.
    #[inline]
    pub fn before_waiting(&mut self) {
        self.links.before_waiting();
        self.after_self_flush();
    }

    /// Does the rest of what the reactor's flush would, which then need not come.
    #[inline]
    fn after_self_flush(&mut self) {
        self.requester.start_timeouts();
        self.links.note_self_flush();
    }
}

impl Driven for State {
    type Want = Want;

    #[inline]
    fn turn(&mut self, events: Option<&Events>, now: Time) {
        if !self.life.has_failed() {
            self.requester.note_time(now);
            self.links.process_io(events, now);
            if now >= self.pattern.deadline() {
                self.pattern.on_deadline(&mut self.links);
            }
            self.process_events();
            self.requester.expire(&mut self.links, now);
            if self.requester.callers().are_all_waiting() {
                // The caller that was to write their requests may not have come back.
                self.links.flush();
            }
            self.process_events();
            if now >= self.drain.next_check() {
                drain::check(self, now);
            }
            if now >= self.retiring.next_check() {
                retire::check(self, now);
            }
        }
    }

    #[inline]
    fn is_runnable(&self) -> bool {
        self.links.is_runnable() && !self.life.has_failed()
    }

    #[inline]
    fn is_ready_for(&self, want: Want) -> bool {
        !self.life.is_open()
            || match want {
                Want::Record => self.has_record() || self.drain.is_finished(),
                Want::Completion => self.requester.has_completion(),
                Want::Progress(seen) => self.blocked.progress() != seen,
                Want::Answer(key) => self.requester.callers().is_answered(key),
                Want::Drained => self.drain.is_finished(),
            }
    }

    #[inline]
    fn leaves_lease_to_others(&self, want: Want) -> bool {
        matches!(want, Want::Answer(_)) && self.requester.callers().share_a_flush()
    }

    fn readiness(&self, asked: i16) -> i16 {
        if !self.life.is_open() {
            return ready::ERR;
        }
        let bit = |on: bool, bit: i16| if on { bit } else { 0 };
        let writable = asked & ready::OUT != 0
            && (self.requester.completions().has_writable()
                || self.pattern.has_room(&self.links, &self.peers));
        bit(self.has_record() || self.drain.is_finished(), ready::IN)
            | bit(self.proxy.is_stop_requested() || self.drain.is_finished(), ready::STOP)
            | bit(self.responder.has_new_cancels(), ready::CANCELLED)
            | bit(writable, ready::OUT)
            | bit(self.requester.has_completion(), ready::COMPLETION)
            | bit(self.pattern.routes_changed(), ready::ROUTE)
            | bit(self.links.attempts_changed(), ready::CONNECT)
            | bit(self.blocked.progress() != self.proxy.refused_at(), ready::PROGRESS)
    }

    #[inline]
    fn deadline(&self) -> Time {
        match self.life.has_failed() {
            true if self.life.is_closed() => Time::ZERO,
            true => Time::NEVER,
            false => self
                .links
                .deadline()
                .min(self.requester.deadline().min(self.pattern.deadline()))
                .min(self.life.linger_until().min(self.drain.next_check()))
                .min(self.retiring.next_check()),
        }
    }

    #[inline]
    fn is_solo(&self, want: Want, now: Time) -> bool {
        matches!(want, Want::Record | Want::Completion)
            && self.options().busy_poll
            && self.links.is_solo(now)
    }

    fn solo_turn(&mut self, now: Time) -> bool {
        self.requester.note_time(now);
        let mut has_read = self.links.is_runnable();
        if has_read {
            self.links.process_io(None, now);
        } else if self.links.has_connections() {
            has_read = self.links.poll_only_connection(now);
        } else {
            self.links.watch_only_pipe();
        }
        self.process_events();
        has_read
    }

    fn end_solo(&mut self) {
        self.links.stop_watching_pipe();
        self.process_events();
    }

    #[inline]
    fn on_solo_success(&mut self) {
        self.links.on_solo_input();
    }

    fn has_unwatched_connection(&self) -> bool {
        self.links.has_unwatched_connection()
    }

    #[inline]
    fn recall_connection(&mut self) {
        self.links.recall_connection();
        if !self.life.has_failed() {
            self.process_events();
        }
    }

    #[inline]
    fn polls_rings(&self) -> bool {
        self.links.polls_rings() && !self.life.has_failed()
    }

    fn arm_rings(&mut self) {
        self.links.arm_rings();
    }

    #[inline]
    fn add_ring_probes(&self, probes: &mut Vec<Probe>) {
        self.links.add_ring_probes(probes);
    }

    #[inline]
    fn wait_strategy(&self) -> WaitStrategy {
        match (self.options().busy_poll, self.links.has_connections()) {
            (false, _) => WaitStrategy::Sleep,
            (true, true) => WaitStrategy::SpinThenSleep,
            (true, false) if self.links.is_streamed_to() => WaitStrategy::LetBatchForm,
            (true, false) => WaitStrategy::SpinOnNotifierThenSleep,
        }
    }
}
