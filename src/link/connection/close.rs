//! Closing peers and connections.

use std::net::Shutdown;

use super::linger::{Linger, Sibling};
use super::stall::UNREAD_MS;
use super::state::{Connection, Phase};
use super::table::{ConnectionId, both};
use super::{drive, rings, watchdog};
use crate::error;
use crate::error::Error;
use crate::link::endpoint::connect;
use crate::link::endpoint::table::Origin;
use crate::link::peer::lifecycle;
use crate::link::scheduler::Task;
use crate::link::stats::monitor;
use crate::link::{DisconnectReason, Ending, Failure, FailureStage, Links, PeerId};
use crate::protocol::Refusal;
use crate::sys::{NoCancel, Time};

/// How long a peer that has been refused may take to read why, and close.
const CLOSE_FRAME_MS: i32 = 5000;

/// Why the socket closes a peer. If the peer was dialled, it is dialled again.
pub enum CloseReason {
    /// The program asked for it. What was sent has `linger_ms` to get there.
    Removed { linger_ms: i32 },
    /// The program has sent a STREAM client all that it will.
    Finished,
    /// Its address has left its name, so it is not dialled again. All that was sent may get there.
    Retired,
    /// The socket has no place for it.
    Rejected(Error),
    /// It has broken a rule, and is told which.
    Violation(Refusal, Error),
}

pub fn close_peer(links: &mut Links, id: PeerId, reason: CloseReason) {
    let (peer, options) = (&links.peers[id], links.env.options());
    let (origin, application) = (peer.origin(), peer.channel().application());
    if let (CloseReason::Violation(refusal, _), Some(application)) = (&reason, application) {
        links.connections[application].refuse(*refusal);
    }
    let (linger_ms, ending) = match &reason {
        CloseReason::Removed { linger_ms } => (*linger_ms, Ending::Removed),
        CloseReason::Finished => (options.linger, Ending::Removed),
        CloseReason::Retired => (-1, Ending::Lost(None, Vec::new())),
        CloseReason::Rejected(error) | CloseReason::Violation(_, error) => {
            links.stats.note_peer_failure(origin, peer.address(), error);
            for id in peer.channel().connections() {
                links.connections[id].set_close_reason(error);
            }
            (0, Ending::Lost(None, Vec::new()))
        }
    };
    if !peer.is_live() {
        return;
    }
    let now = Time::now();
    let mut linger = Linger::until_delivered(now.after_ms(linger_ms));
    // Servers finish with clients all day, so even with no limit on lingering, one that stops
    // reading must not keep its descriptor.
    if matches!(reason, CloseReason::Finished) && linger_ms < 0 && options.handshake_ivl > 0 {
        linger.end_on_stall(options.handshake_ivl);
    }
    close_live_peer(links, id, linger, ending);
    if let Origin::Dial(key) = origin {
        let error = error!(ECONNABORTED, "this socket closed the connection");
        connect::on_failure(links, key, Failure::new(FailureStage::Established, error), now);
    }
}

/// Closes everything that came from the binds or connects that are about to be removed.
pub fn close_all_from(links: &mut Links, is_removed: impl Fn(Origin) -> bool, linger_ms: i32) {
    let linger = Linger::until_delivered(Time::now().after_ms(linger_ms));
    for peer in links.peers.live() {
        if is_removed(links.peers[peer].origin()) {
            close_live_peer(links, peer, linger, Ending::Removed);
        }
    }
    let unready =
        |it: &Connection| is_removed(it.origin()) && !matches!(it.phase(), Phase::Closing(_));
    for id in links.connections.ids_where(unready) {
        let Some(connection) = links.connections.get(id) else { continue };
        let peer = links.connections.peer_of(id);
        for id in both(id, connection.sibling()) {
            monitor::report_disconnect(links, id, local_reason(links));
            close_now(links, id);
        }
        if let Some(peer) = peer {
            lifecycle::end(links, peer, Ending::Removed);
        }
    }
}

fn local_reason(links: &Links) -> DisconnectReason {
    match links.env.shared().is_terminated() {
        true => DisconnectReason::ContextTerminated,
        false => DisconnectReason::Unknown,
    }
}

fn close_live_peer(links: &mut Links, peer: PeerId, mut linger: Linger, ending: Ending) {
    let outstanding = links.peers[peer].outstanding();
    if outstanding.has_replies() {
        linger.end_on_stall(UNREAD_MS);
    }
    let requests_end = Time::now().after_ms(outstanding.timeout_ms());
    linger.withdraw_requests_at(requests_end);
    if outstanding.is_only_requests() {
        linger.cap(requests_end);
    }
    let reason = local_reason(links);
    match links.peers[peer].channel().lanes() {
        Some((application, completion)) => {
            for id in both(application, completion) {
                monitor::report_disconnect(links, id, reason);
                links.connections[id].set_closing(linger);
            }
            both(application, completion).for_each(|id| run_linger(links, id, Time::now()));
        }
        None => monitor::report_pipe_end(&mut links.events, &links.peers[peer], reason),
    }
    lifecycle::end(links, peer, ending);
}

/// Closes a connection that has failed: at once, unless its peer must get to read why, or has only
/// ended its input and is still to get what was accepted for it.
pub fn close_failed(links: &mut Links, id: ConnectionId, reason: &Error, now: Time) {
    let linger = if links.connections[id].set_close_reason(reason) {
        Linger::until_peer_closes(now.after_ms(CLOSE_FRAME_MS))
    } else if links.connections[id].is_half_closed() {
        let mut linger = Linger::until_delivered(Time::NEVER);
        linger.end_on_stall(UNREAD_MS);
        linger
    } else {
        return close_now(links, id);
    };
    // Its sibling has failed too, so neither waits for the other.
    if let Some(sibling) = links.connections[id].sibling() {
        both(id, Some(sibling)).for_each(|id| links.connections[id].set_sibling(None));
    }
    links.connections[id].set_closing(linger);
    run_linger(links, id, now);
}

/// Closes the connection after one try at writing what it holds.
pub fn close_now(links: &mut Links, id: ConnectionId) {
    let _no_cancel = NoCancel::begin();
    let mut connection = links.connections.remove(id);
    links.scheduler.cancel_deadline(Task::Connection(id));
    links.scheduler.cancel_deadline(Task::Layers(id));
    links.scheduler.cancel_deadline(Task::Watchdog(id));
    links.scheduler.cancel_deadline(Task::Rings(id));
    if !matches!(connection.phase(), Phase::Connecting | Phase::Opening) {
        _ = connection.write();
        connection.discard_input();
    }
    links.stats.count_unwritten(connection.outbox().records());
    links.scheduler.deregister_connection(connection.stream().fd(), id);
    // A forked child may hold a copy, which would keep the connection open.
    connection.shut_down(Shutdown::Both);
}

pub fn cap_linger(links: &mut Links, limit: Time) {
    for id in links.connections.ids_where(|_| true) {
        if let Some(linger) = links.connections.get_mut(id).and_then(Connection::linger_mut) {
            linger.cap(limit);
            run_linger(links, id, Time::now());
        }
    }
}

/// Takes a closing connection as far as it can go now.
pub fn run_linger(links: &mut Links, id: ConnectionId, now: Time) {
    let Some(connection) = links.connections.get_mut(id) else { return };
    let Phase::Closing(mut linger) = *connection.phase() else { return };
    let sibling = connection.sibling();
    connection.await_writable(id, &links.scheduler);
    watchdog::note_use(connection, id, &mut links.scheduler);
    let other_lane = sibling.map(|sibling| Sibling::of(&links.connections[sibling]));
    let connection = &mut links.connections[id];
    links.stats.count_unwritten(linger.withdraw_due_requests(connection, now));
    let Some(due) = linger.advance(connection, other_lane, now) else {
        close_now(links, id);
        return sibling.into_iter().for_each(|sibling| drive::queue(links, sibling));
    };
    connection.set_closing(linger);
    if connection.is_readable() {
        drive::queue(links, id);
    }
    links.scheduler.set_deadline(Task::Connection(id), due);
    if links.connections[id].has_rings() {
        rings::after_write(links, id);
        rings::poll_from_now(links, id);
    }
}
