//! When output is written: at once for a lone message, in batches for a stream of them.
//! Nothing ever waits for the program to flush.

use std::cell::RefCell;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::fill::{Fill, Step};
use crate::link::connection::state::Connection;
use crate::link::connection::table::{ConnectionId, Connections};
use crate::link::env::SocketEnv;
use crate::runtime::SelfFlush;
use crate::runtime::tuning::{
    FLUSH_DELAY, FLUSH_WAKES, MANY_BATCHES, NOT_SENDING, QUIET, RING_BURST, RING_QUIET,
    SOLO_BATCHES, TICK,
};
use crate::sys::{Time, prefetch, prefetch_storage, this_thread};

/// Its `on_*` methods that return a `bool` say whether the batches are to be written now.
pub struct FlushPolicy {
    /// Connections with output that nobody has tried to write.
    batched: Vec<ConnectionId>,
    /// How many of them were there before the current record.
    earlier: usize,
    /// The current record started a batch, or completed one.
    due: bool,
    full: bool,
    /// A caller has waited since the last write.
    waited: bool,
    last_write: Time,
    /// That write needed no system call, and how many more may follow it at once if so.
    was_cheap: bool,
    burst_left: u8,
    fill: Fill,
    wakes_left: u8,
    /// The reactor is coming to flush.
    backstop: bool,
    backstop_delay: Duration,
    /// A caller has flushed since the reactor was asked to.
    self_flushed: bool,
    last_self_flush: Arc<SelfFlush>,
    /// The thread that started the last batch, and how many before it in a row.
    sender: usize,
    in_a_row: u8,
    /// The caller is pushing a batch, and will flush it.
    corked: bool,
}

impl Default for FlushPolicy {
    fn default() -> Self {
        Self {
            batched: Vec::new(),
            earlier: 0,
            due: false,
            full: false,
            waited: true,
            last_write: Time::ZERO,
            was_cheap: false,
            burst_left: 0,
            fill: Fill::default(),
            wakes_left: 0,
            backstop: false,
            backstop_delay: FLUSH_DELAY,
            self_flushed: false,
            last_self_flush: Arc::default(),
            sender: 0,
            in_a_row: 0,
            corked: false,
        }
    }
}

impl FlushPolicy {
    /// Ends a record in the connection's outbox, and returns the cost of all that are in it. One
    /// that the kernel holds up is written when there is room, and needs no decision.
    #[inline(always)]
    pub fn commit(&mut self, id: ConnectionId, connection: &mut Connection, cost: usize) -> usize {
        let (is_full, queued) = connection.outbox_mut().commit(1, cost);
        if (is_full || !connection.is_batched()) && connection.is_writable() {
            self.note_batch(id, connection, is_full);
        }
        queued
    }

    #[inline(never)]
    fn note_batch(&mut self, id: ConnectionId, connection: &mut Connection, is_full: bool) {
        if connection.start_batch() {
            self.batched.push(id);
        }
        (self.due, self.full) = (true, self.full || is_full);
    }

    /// This thread has started a batch, or sent into a pipe.
    #[inline]
    pub fn note_sender(&mut self) {
        let thread = this_thread();
        let is_same = mem::replace(&mut self.sender, thread) == thread;
        self.in_a_row = if is_same { self.in_a_row.saturating_add(1) } else { 0 };
    }

    /// Whether the calling thread alone has been sending.
    #[inline]
    pub fn is_sole_sender(&self) -> bool {
        self.in_a_row >= SOLO_BATCHES && self.sender == this_thread()
    }

    /// Whether the program has long stopped sending, or never began.
    #[inline]
    pub fn is_unused(&self, now: Time) -> bool {
        self.batched.is_empty() && now >= self.last_write + NOT_SENDING
    }

    #[inline]
    pub fn is_decision_due(&self) -> bool {
        self.due
    }

    #[inline]
    pub fn is_flush_coming(&self) -> bool {
        !self.batched.is_empty() && (self.backstop || self.corked)
    }

    #[inline]
    pub fn last_write(&self) -> Time {
        self.last_write
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch_storage(&self.batched);
        prefetch(Some(&*self.last_self_flush));
    }

    pub fn set_corked(&mut self, corked: bool) {
        self.corked = corked;
    }

    /// A record has started a batch, or completed one.
    #[inline]
    pub fn on_push(&mut self, more_to_do: bool, env: &SocketEnv) -> bool {
        self.due = false;
        self.note_sender();
        if mem::take(&mut self.full) {
            self.self_flushed = true;
            return true;
        }
        if self.corked {
            return false;
        }
        let started = mem::replace(&mut self.earlier, self.batched.len()) == 0;
        if !started || self.batched.is_empty() {
            return false;
        }
        if !more_to_do && self.is_lone() {
            (self.wakes_left, self.self_flushed) = (FLUSH_WAKES, false);
            return true;
        }
        note_unflushed(env.socket());
        if !mem::replace(&mut self.backstop, true) {
            self.call_reactor(more_to_do, env);
        }
        false
    }

    /// Whether the record that has started a batch is not yet part of a stream.
    #[inline]
    fn is_lone(&mut self) -> bool {
        let connections = self.batched.len().min(MANY_BATCHES) as u32;
        let quiet = if self.was_cheap { QUIET.min(RING_QUIET * connections) } else { QUIET };
        if self.waited || Time::now() >= self.last_write + quiet {
            self.burst_left = RING_BURST;
            return true;
        }
        self.burst_left = self.burst_left.saturating_sub(connections as u8);
        self.was_cheap && self.burst_left > 0
    }

    fn call_reactor(&mut self, more_to_do: bool, env: &SocketEnv) {
        // A caller with input to work through will soon wait, and flush as it does.
        if self.wakes_left > 0 && !self.self_flushed && !more_to_do {
            self.wakes_left -= 1;
            env.shared().reactor.flush_now(env.socket());
        } else if self.backstop_delay == TICK {
            env.shared().reactor.flush_after(env.socket(), Arc::clone(&self.last_self_flush));
        } else {
            env.shared().reactor.flush_in(env.socket(), self.backstop_delay);
        }
        self.self_flushed = false;
    }

    /// A caller wants everything written.
    #[inline]
    pub fn on_flush(&mut self) -> bool {
        if self.batched.is_empty() {
            return false;
        }
        (self.due, self.full, self.self_flushed) = (false, false, true);
        true
    }

    #[inline]
    pub fn on_wait(&mut self) {
        self.waited = true;
    }

    /// A caller that had to wait for room is streaming, so its next record starts a batch.
    pub fn on_room(&mut self, now: Time) {
        (self.waited, self.last_write) = (false, now);
    }

    /// A caller has written every batch, and has left nothing else for the reactor's flush to do.
    #[inline]
    pub fn on_self_flush(&self, env: &SocketEnv) {
        self.last_self_flush.record(self.last_write);
        if self.backstop {
            env.shared().reactor.put_off_flushes(self.last_write);
        }
    }

    /// A caller is writing one connection's batch.
    pub fn on_early_write(&mut self) {
        self.self_flushed = true;
    }

    /// The reactor has come as it was asked to.
    pub fn on_backstop(&mut self, env: &SocketEnv, submits: u64) -> bool {
        let self_flushed = mem::take(&mut self.self_flushed);
        self.backstop_delay =
            if self_flushed { (self.backstop_delay * 2).min(TICK) } else { FLUSH_DELAY };
        self.backstop = false;
        if self.batched.is_empty() {
            return false;
        }
        if self.batched.len() >= MANY_BATCHES
            && let Some(delay) = self.put_off_many(submits)
        {
            self.backstop = true;
            env.shared().reactor.flush_in(env.socket(), delay);
            return false;
        }
        // The batch that it was called for has gone. This one is young, and will likely go too.
        if self_flushed
            && self.backstop_delay == TICK
            && Time::now() < self.last_write + FLUSH_DELAY
        {
            self.backstop = true;
            env.shared().reactor.flush_after(env.socket(), Arc::clone(&self.last_self_flush));
            return false;
        }
        // A steady sender would ask again at once. It is spared the system call, and the interrupt.
        if !self_flushed && self.wakes_left == 0 && !self.waited {
            self.backstop = true;
            env.shared().reactor.flush_in(env.socket(), FLUSH_DELAY);
        }
        true
    }

    /// When the reactor is to come again, unless it writes now.
    fn put_off_many(&mut self, submits: u64) -> Option<Duration> {
        match self.fill.look(Time::now(), submits) {
            Step::LookAgainIn(delay) => Some(delay),
            Step::LeaveToSender if !self.full => {
                (self.due, self.full) = (true, true);
                Some(FLUSH_DELAY)
            }
            _ => None,
        }
    }

    /// The write that has just ended began at `start`, and went to many connections.
    pub fn on_many_written(&mut self, start: Time, submits: u64) {
        (self.due, self.full) = (false, false);
        self.fill.begin(start, self.last_write, submits);
    }

    #[inline]
    pub fn take_batched(&mut self) -> Vec<ConnectionId> {
        mem::take(&mut self.batched)
    }

    /// Takes back the list from [`Self::take_batched`], for its storage.
    #[inline]
    pub fn on_written(
        &mut self,
        mut batched: Vec<ConnectionId>,
        connections: &mut Connections,
        now: Time,
    ) {
        self.was_cheap = true;
        for id in batched.drain(..) {
            if let Some(connection) = connections.get_mut(id) {
                self.was_cheap &= connection.wrote_without_system_call();
                connection.end_batch(now);
            }
        }
        (self.batched, self.earlier, self.waited, self.last_write) = (batched, 0, false, now);
    }
}

thread_local! {
    /// Sockets on which this thread has left output, to flush before it waits on any.
    static UNFLUSHED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// The list only hastens what the reactor would do, so it may be cut short.
const UNFLUSHED_MAX: usize = 1024;

fn note_unflushed(socket: usize) {
    _ = UNFLUSHED.try_with(|sockets| {
        let mut sockets = sockets.borrow_mut();
        if sockets.last() != Some(&socket) && sockets.len() < UNFLUSHED_MAX {
            sockets.push(socket);
        }
    });
}

/// Whether this thread has left output on any socket but `socket`.
#[inline]
pub fn has_unflushed_elsewhere(socket: usize) -> bool {
    let others = |sockets: &RefCell<Vec<usize>>| {
        let mut sockets = sockets.borrow_mut();
        sockets.pop_if(|last| *last == socket);
        !sockets.is_empty()
    };
    UNFLUSHED.try_with(others).unwrap_or(false)
}

/// The next socket on which this thread has left output.
pub fn take_unflushed() -> Option<usize> {
    UNFLUSHED.try_with(|sockets| sockets.borrow_mut().pop()).ok().flatten()
}
