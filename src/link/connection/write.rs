//! Writing a connection, and what the room that this makes lets go on.

use std::io::{self, IoSlice};

use smallvec::SmallVec;

use super::state::Phase;
use super::table::ConnectionId;
use super::{fail, handshake, rings, watchdog};
use crate::link::peer::send;
use crate::link::{LinkEvent, Links};
use crate::protocol::BatchSize;
use crate::transport::Stream;

/// Pieces in one vectored write. Each but the headers is at least 8 KiB.
pub const WRITE_PIECES: usize = 64;

/// Returns how many bytes of these pieces the stream has taken.
#[inline]
pub fn write_once<'a>(
    stream: &mut dyn Stream,
    pieces: impl Iterator<Item = IoSlice<'a>>,
) -> io::Result<usize> {
    let pieces: SmallVec<[IoSlice<'_>; WRITE_PIECES]> = pieces.take(WRITE_PIECES).collect();
    stream.write(&pieces)
}

/// Gives the kernel what it will take. The connection may not survive it.
pub fn flush(links: &mut Links, id: ConnectionId) {
    let is_only = links.connections.len() == 1;
    let Some(connection) = links.connections.get_mut(id).filter(|it| it.is_writable()) else {
        return;
    };
    if !matches!(connection.phase(), Phase::Greeting | Phase::Pairing | Phase::Ready) {
        return;
    }
    watchdog::note_use(connection, id, &mut links.scheduler);
    if connection.outbox().has_backlog() {
        let is_large = is_only && connection.stream().suits_large_batches();
        connection.outbox_mut().set_batch_size(if is_large {
            BatchSize::Large
        } else {
            BatchSize::Usual
        });
    }
    if let Err(error) = connection.write_with_flow(links.env.flow()) {
        return fail::on_write_error(links, id, error.into());
    }
    if !connection.is_writable() {
        connection.await_writable(id, &links.scheduler);
    }
    if connection.exports_mut().is_some() {
        links.zero_copy.note_exporter(id, &mut links.scheduler);
    }
    if connection.has_rings() {
        rings::after_write(links, id);
    }
    let connection = &links.connections[id];
    let Some(peer) = connection.peer() else { return };
    if *connection.phase() == Phase::Pairing {
        handshake::attach_if_complete(links, peer);
    } else if connection.lane() == 1 {
        let is_half_free = connection.outbox().cost() <= links.peers[peer].send_limit() / 2;
        if is_half_free && links.peers[peer].set_awaits_reply_room(false) {
            links.events.push(LinkEvent::Room(peer));
        }
    } else if links.peers[peer].is_blocked() && connection.has_room_again() {
        send::unblock(links, peer);
    }
}
