//! Taking a socket's only connection out of the socket's epoll.
//!
//! The kernel passes each packet up through every epoll that holds its connection, even if nobody
//! waits there. A poller holds the socket's epoll, so it would also need two system calls for each
//! message. So a busy poller watches the connection itself, and a caller that polls by reading has
//! it in no epoll at all. The I/O driver says when either is allowed.

use std::mem;

use super::state::{Connection, Phase};
use super::{drive, fail};
use crate::error::Error;
use crate::link::Links;
use crate::link::scheduler::PollerEpoll;
use crate::runtime::tuning::{DIRECT_DELAY_MAX, DIRECT_PAYS_AFTER};
use crate::sys::{Event, Footprint, Time};

/// Whether moving the connection has been worth its four system calls.
#[derive(Default)]
pub struct DirectPolicy {
    /// Events since it last moved, either way.
    events: u8,
    /// How many must come while it is in the socket's epoll, before it moves out.
    delay: u8,
    /// The parts of the connection that last moved out, and its peer.
    connection: [Footprint; 3],
    peer: Footprint,
}

impl DirectPolicy {
    #[inline]
    pub fn prefetch(&self) {
        self.connection.iter().chain([&self.peer]).for_each(Footprint::prefetch);
    }

    fn count_event(&mut self) {
        self.events = self.events.saturating_add(1);
    }

    fn should_move(&mut self) -> bool {
        self.count_event();
        self.events > self.delay && mem::take(&mut self.events) > 0
    }

    fn on_moved_back(&mut self) {
        let has_paid = mem::take(&mut self.events) >= DIRECT_PAYS_AFTER;
        self.delay = if has_paid { 0 } else { (self.delay * 2 + 1).min(DIRECT_DELAY_MAX) };
    }
}

/// This `poller`, or else a caller that reads, has found input and did not need the socket's epoll.
#[inline(never)]
pub fn offer(links: &mut Links, poller: Option<PollerEpoll<'_>>) {
    if links.connections.len() == 1
        && links.scheduler.direct().is_none()
        && let Some(id) = links.connections.only()
        && let connection = &mut links.connections[id]
        && *connection.phase() == Phase::Ready
        && !needs_socket_epoll(connection, poller.is_some())
        && links.direct_policy.should_move()
        && links.scheduler.move_out(connection.stream().fd(), id, poller).is_ok()
    {
        connection.note_watching_writable(false);
        links.direct_policy.connection = connection.footprints();
        let peer = connection.peer().map(|peer| Footprint::of(&links.peers[peer]));
        links.direct_policy.peer = peer.unwrap_or_default();
    }
}

/// A read finds input and the stream's end, but only an event announces room or a ring's doorbell.
#[inline]
fn needs_socket_epoll(connection: &Connection, is_in_poller: bool) -> bool {
    !connection.is_writable() || connection.has_rings() && !is_in_poller
}

/// A caller has found input by reading the only connection.
#[inline]
pub fn on_solo_input(links: &mut Links) {
    match links.scheduler.direct() {
        Some(_) => links.direct_policy.count_event(),
        None if links.polls_rings() => {}
        None => offer(links, None),
    }
}

/// An event from the poller's epoll. One that was overtaken by [`recall`] comes again the usual way.
#[inline]
pub fn on_event(links: &mut Links, event: &Event) {
    if let Some(id) = links.scheduler.direct() {
        links.direct_policy.count_event();
        drive::on_readiness(links, id, event);
    }
}

/// A thread has polled the socket's epoll, which cannot tell it of this connection.
#[inline]
pub fn make_up_for_events(links: &mut Links) {
    let Some(id) = links.scheduler.direct() else { return };
    if needs_socket_epoll(&links.connections[id], !links.scheduler.has_unwatched()) {
        recall(links);
    } else if links.connections[id].presume_readable() {
        drive::queue(links, id);
    }
}

/// Puts the connection back in the socket's epoll, which then reports whatever holds for it.
#[inline(never)]
pub fn recall(links: &mut Links) {
    let Some((id, registered)) = links.scheduler.move_back() else { return };
    links.direct_policy.on_moved_back();
    links.connections[id].note_watching_writable(true);
    if let Err(failure) = registered {
        let why = Error::from(failure).during("cannot watch the connection");
        fail::on_fault(links, id, why.into(), Time::now());
    }
}
