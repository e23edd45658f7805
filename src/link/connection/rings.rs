//! Waiting for the connections that are on shared rings.
//!
//! A ring that would block is *polled* or *armed*. Every turn looks at the polled ones, with no
//! system call at either end. An armed one has asked its peer for the doorbell, and is like any
//! socket. A ring is polled after each use, until it has been quiet for a while or the socket's
//! driver finds that nobody is sure to take another turn.

use std::time::Duration;

use super::drive;
use super::state::Connection;
use super::table::{ConnectionId, Connections};
use crate::link::Links;
use crate::link::scheduler::{Scheduler, Task};
use crate::protocol::BatchSize;
use crate::sys::{NoCancel, Probe, Time};
use crate::transport::{Directions, Shared};

/// The turns in a row that may find nothing in a ring. They cost less together than a doorbell.
const QUIET_TURNS: u8 = 64;
/// A waiter reads the clock between its polls, which takes as long as several looks at a ring.
const LOOKS: usize = 32;
/// Pages that are not written for this long are freed, at the latest after twice as long.
const UNUSED: Duration = Duration::from_millis(500);
/// See [`RingState::retry_ms`].
const RETRY_MAX_MS: u8 = 128;

/// What the link keeps for one connection.
#[derive(Default)]
pub struct RingState {
    /// While it is polled, how many more turns may find nothing.
    turns_left: Option<u8>,
    is_timed: bool,
    /// A peer cannot ring until its own output has moved, which may wait for us to read. A full ring
    /// is meanwhile tried again at intervals that double.
    retry_ms: u8,
}

impl RingState {
    /// False if it was polled already.
    #[inline]
    fn start_polling(&mut self) -> bool {
        self.turns_left.replace(QUIET_TURNS).is_none()
    }
}

/// The connections of one socket that are polled. It may still name some that have closed.
#[derive(Default)]
pub struct PolledRings(Vec<ConnectionId>);

impl PolledRings {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Queues those that can go on. It arms those that have been quiet, or `all`.
    #[inline(never)]
    pub fn poll(&mut self, connections: &mut Connections, scheduler: &mut Scheduler, all: bool) {
        self.0.retain(|&id| {
            let Some(connection) = connections.get_mut(id) else { return false };
            let state = connection.ring_state_mut();
            let Some(turns_left) = state.turns_left else { return false };
            state.turns_left = turns_left.checked_sub(1).filter(|_| !all);
            let stays = state.turns_left.is_some();
            if connection.check_rings(if stays { Shared::poll } else { Shared::arm }) {
                connections.queue(id, scheduler);
            }
            stays
        });
    }

    #[inline]
    pub fn add_probes(&self, connections: &Connections, probes: &mut Vec<Probe>) {
        for connection in self.0.iter().filter_map(|&id| connections.get(id)) {
            if let Some(shared) = connection.shared() {
                shared.add_probes(connection.awaited(), probes);
            }
        }
    }

    /// Whether this is the connection, and nothing has come for it.
    #[inline]
    pub fn is_only_and_quiet(&self, id: ConnectionId, connection: &mut Connection) -> bool {
        let poll_briefly = |shared: &Shared, awaited| {
            let mut looks = (0..LOOKS).map(|_| shared.poll(awaited));
            looks.find(|found| found.input || found.output).unwrap_or_default()
        };
        self.0 == [id] && connection.reads_ring() && !connection.check_rings(poll_briefly)
    }
}

/// The connection has read, or has found its ring full, so it may have to wait.
#[inline]
pub fn poll_from_now(links: &mut Links, id: ConnectionId) {
    let Some(connection) = links.connections.get_mut(id).filter(|it| it.has_rings()) else {
        return;
    };
    if connection.ring_state_mut().start_polling() {
        links.polled_rings.0.push(id);
    }
}

/// The connection has written, or has tried to.
#[inline(never)]
pub fn after_write(links: &mut Links, id: ConnectionId) {
    let connection = &mut links.connections[id];
    let is_full = !connection.is_writable();
    let is_cheap = !is_full && connection.wrote_without_system_call();
    connection.outbox_mut().set_batch_size(if is_cheap {
        BatchSize::Small
    } else {
        BatchSize::Usual
    });
    if is_full && cannot_be_rung(connection) {
        let state = connection.ring_state_mut();
        state.retry_ms = state.retry_ms.saturating_mul(2).clamp(1, RETRY_MAX_MS);
        links.scheduler.set_deadline(Task::Rings(id), Time::now().after_ms(state.retry_ms));
    } else if !connection.ring_state_mut().is_timed
        && connection.shared().is_some_and(Shared::holds_pages)
    {
        connection.ring_state_mut().is_timed = true;
        links.scheduler.set_deadline(Task::Rings(id), next_check(connection.last_write()));
    }
    if is_full {
        poll_from_now(links, id);
    }
}

fn cannot_be_rung(connection: &Connection) -> bool {
    connection.shared().is_some_and(|it| it.moved() == Directions { input: false, output: true })
}

/// All connections are checked at the same times, so that many cost few wake-ups.
fn next_check(now: Time) -> Time {
    Time((now.0 + 1).next_multiple_of(UNUSED.as_nanos() as u64))
}

pub fn on_deadline(links: &mut Links, id: ConnectionId, now: Time) {
    let _no_cancel = NoCancel::begin();
    let connection = &mut links.connections[id];
    let is_timed = connection.shared_mut().is_some_and(Shared::free_unused_pages);
    connection.ring_state_mut().is_timed = is_timed;
    if is_timed {
        links.scheduler.set_deadline(Task::Rings(id), next_check(now));
    }
    if !connection.is_writable() && cannot_be_rung(connection) {
        if connection.check_rings(Shared::poll) {
            connection.ring_state_mut().retry_ms = 0;
            drive::queue(links, id);
        } else {
            after_write(links, id);
        }
    }
}
