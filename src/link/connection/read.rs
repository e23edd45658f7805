//! Reading a connection and feeding its protocol.

use super::state::{Input, Phase};
use super::table::ConnectionId;
use super::{drive, handshake};
use crate::error;
use crate::link::endpoint::connect;
use crate::link::peer::budget;
use crate::link::scheduler::Task;
use crate::link::{DropCause, LinkEvent, Links, PeerId};
use crate::message::{RecordQueue, Scratch};
use crate::protocol::{Event, Fault, Io, Protocol};
use crate::sys::Time;

/// One read. It and the messages made from it should fit in the second-level cache together.
/// It takes a whole batch of the usual size. It is no multiple of a page, so that a run of full reads
/// cannot stay at the offset where copying is slow (see [`Scratch`]).
const READ_BYTES: usize = (128 << 10) + 256;
/// However little room a queue has left, a read asks for this much. A queue can pass its limit by
/// one read, which spares most connections a buffer of undecoded bytes.
const READ_BYTES_MIN: usize = 4 << 10;
/// A poller reads many sockets before the program takes from any, by when a full read of each
/// would have left the cache. The program's own receive reads the rest.
const PROBE_BYTES: usize = 16 << 10;

/// Whether the connection has input, and nothing that forbids reading it.
fn may_read(links: &mut Links, id: ConnectionId) -> bool {
    let Some(connection) = links.connections.get(id).filter(|it| it.is_readable()) else {
        return false;
    };
    match (connection.phase(), connection.peer()) {
        (Phase::Greeting, _) => !connection.is_held(),
        (Phase::Pairing, _) => connection.has_hung_up(),
        (Phase::Ready, Some(_)) if connection.is_broken() && !connection.has_undecoded() => true,
        (Phase::Ready, Some(peer)) if connection.lane() == 1 => {
            links.budget.admits_arriving(peer, &links.peers[peer])
        }
        (Phase::Ready, Some(peer_id)) => {
            let peer = &mut links.peers[peer_id];
            // All that a peer which has hung up will send is in the kernel, so no limit holds it back.
            let is_limited = !connection.has_hung_up() || connection.has_undecoded();
            let mut full = is_limited && peer.receive_room() == 0;
            if full && let Some(holds_back) = connection.holds_back() {
                full = holds_back;
                links.scheduler.set_deadline(Task::Connection(id), connection.protocol_deadline());
            }
            full = full || !links.budget.admits(peer_id, peer);
            peer.set_stalled(full);
            !full
        }
        _ => false,
    }
}

#[inline]
pub fn queue_if_readable(links: &mut Links, id: ConnectionId) {
    if may_read(links, id) {
        drive::queue(links, id);
    }
}

/// Reads from a peer again, if that had stopped at a limit.
#[inline(never)]
pub fn resume(links: &mut Links, peer: PeerId) {
    let peer = &mut links.peers[peer];
    if let Some(id) = peer.channel().application()
        && peer.is_stalled()
    {
        peer.set_stalled(false);
        queue_if_readable(links, id);
    }
}

/// One read, if the connection may. False if there was nothing to read.
pub fn read(links: &mut Links, id: ConnectionId, now: Time) -> Result<bool, Fault> {
    if !may_read(links, id) {
        return Ok(false);
    }
    if let Some(rest) = links.connections[id].take_undecoded() {
        return decode(links, id, &rest, now).map(|()| true);
    }
    let mut scratch = Scratch::take();
    let most = if links.connections.is_probing() || links.budget.is_spent() {
        PROBE_BYTES
    } else {
        READ_BYTES
    };
    let connection = &mut links.connections[id];
    let limited = connection.peer().filter(|_| connection.lane() == 0);
    let room = limited.map_or(READ_BYTES, |peer| links.peers[peer].receive_room());
    match connection.read(&mut scratch[..room.clamp(READ_BYTES_MIN, most)])? {
        Input::Bytes(len) => {
            let read = (len >= Scratch::WORTH_KEEPING).then_some(&scratch);
            decode_from(links, id, &scratch[..len], read, now).map(|()| true)
        }
        Input::End => {
            with_io(links, id, now, |protocol, io| protocol.finish(io))?;
            if links.connections[id].half_close(now) {
                drive::schedule_tick(links, id);
                return Ok(false);
            }
            Err(error!(ECONNRESET, "the peer closed the connection").into())
        }
        Input::WouldBlock => Ok(false),
        Input::Interrupted => Ok(true),
    }
}

#[inline]
pub fn decode(links: &mut Links, id: ConnectionId, input: &[u8], now: Time) -> Result<(), Fault> {
    decode_from(links, id, input, None, now)
}

/// See [`Io::read`].
fn decode_from(
    links: &mut Links,
    id: ConnectionId,
    mut input: &[u8],
    read: Option<&Scratch>,
    mut now: Time,
) -> Result<(), Fault> {
    while let Some(event) = with_io(links, id, now, |protocol, io| {
        io.read = read.cloned();
        protocol.decode(&mut input, io)
    })? {
        let may_switch = matches!(event, Event::Sharing(_)) && !links.connections[id].reads_ring();
        let needs_time = matches!(event, Event::NeedsTime | Event::Candidate(_) | Event::Ready(_));
        if !on_event(links, id, event, now)? {
            links.connections[id].keep_undecoded(input);
            break;
        }
        // What the socket had behind the peer's switch is doorbells.
        if may_switch && links.connections[id].reads_ring() {
            break;
        }
        if needs_time {
            now = Time::now();
        }
    }
    Ok(())
}

/// False if the rest of the input has to wait.
pub fn on_event(
    links: &mut Links,
    id: ConnectionId,
    event: Event,
    now: Time,
) -> Result<bool, Fault> {
    match event {
        Event::Full => return Ok(false),
        Event::Candidate(greeting) => return handshake::on_candidate(links, id, &greeting, now),
        Event::Reference(reference) => {
            let part = links.connections[id].import(reference);
            return with_io(links, id, now, |protocol, io| {
                protocol.by_reference().map_or(Ok(true), |it| it.supply(part, io))
            });
        }
        Event::Unmap(slots) => links.connections[id].unmap(slots),
        Event::Sharing(step) => links.connections[id].on_sharing_step(step),
        Event::NeedsTime => {}
        Event::NewDeadline => drive::reschedule(links, id, now),
        Event::SecondLane => connect::dial_second_lane(links, id, now)?,
        Event::Ready(greeting) => handshake::on_greeting(links, id, *greeting)?,
        Event::Control(control) => match links.connections[id].peer() {
            Some(peer) if links.peers[peer].is_live() => {
                links.events.push(LinkEvent::Control(peer, control))
            }
            Some(peer) => links.peers[peer].keep_early_control(control),
            None => {}
        },
    }
    Ok(true)
}

/// Lends the connection's protocol its peer's queues, and reports what it put in them.
#[inline]
pub fn with_io<R>(
    links: &mut Links,
    id: ConnectionId,
    now: Time,
    call: impl FnOnce(&mut dyn Protocol, &mut Io<'_>) -> R,
) -> R {
    let connection = &mut links.connections[id];
    let mut unused: [RecordQueue; 2];
    let (inbox_limit, live, [inbox, replies]) = match connection.peer() {
        Some(peer) => {
            let peer = &mut links.peers[peer];
            (peer.receive_limit(), peer.is_live(), peer.queues_for_read(connection.lane(), now))
        }
        None => {
            unused = Default::default();
            (usize::MAX, false, unused.each_mut())
        }
    };
    let before = inbox.len() + replies.len();
    let (result, turned_away) = connection.with_io([inbox, replies], inbox_limit, now, call);
    let has_grown = inbox.len() + replies.len() > before;
    inbox.trim();
    replies.trim();
    if let Some(peer) = connection.peer() {
        if live && has_grown {
            links.peers[peer].set_kept_for_requests(connection.kept_for_requests());
            links.events.push(LinkEvent::Arrived(peer));
        }
        if live {
            links.peers[peer].set_partial_bytes(connection.lane(), connection.partial_bytes());
            budget::update(links, peer);
        }
        for _ in 0..turned_away {
            links.peers[peer].count_unqueued(1);
            links.count_drop(peer, DropCause::Busy);
        }
    }
    result
}
