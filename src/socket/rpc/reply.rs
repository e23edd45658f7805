//! The ways to spend a reply token.

use super::responder::{Address, Responder, requester_gone};
use crate::error;
use crate::error::{Result, errno};
use crate::link::{DropCause, Links, PeerId};
use crate::message::{Extras, Head, Kind, Message};
use crate::options::{Opt, SocketType};
use crate::socket::Socket;
use crate::socket::guard::{FastGuard, SocketGuard, deadline};
use crate::socket::recv::dispatch::{dispatch, dispatch_again};
use crate::socket::send::admission::{Choice, Obstacle, head_of, is_paused};
use crate::socket::send::blocked::{Destination, wait_for_room};
use crate::socket::state::{State, StateParts};
use crate::sys::rarely;

/// Fails unless the socket is one that gives tokens.
#[inline(always)]
pub fn responder(state: &mut State) -> Result<(&mut Responder, &mut Links)> {
    if state.socket_type() != SocketType::Router {
        return Err(state.unsupported("reply tokens"));
    }
    let StateParts { responder, links, .. } = state.parts();
    Ok((responder, links))
}

#[inline(always)]
pub fn reply(
    mut fast: FastGuard,
    source: &[u8],
    token: u64,
    extras: Extras,
    parts: &mut [Message],
) -> Result<()> {
    if fast.step(
        #[inline(always)]
        |state| reply_fast(state, source, token, &extras, parts),
    ) {
        return Ok(());
    }
    rarely(move || reply_slowly(fast, source, token, extras, parts))
}

/// Adds a reply to the current run of sends. False leaves it to the general path.
#[inline(always)]
fn reply_fast(
    state: &mut State,
    source: &[u8],
    token: u64,
    extras: &Extras,
    parts: &[Message],
) -> bool {
    let StateParts { links, responder, .. } = state.parts();
    let Some(peer) = links.run_peer(Kind::Reply) else { return false };
    let Ok(mut head) = reply_head(extras.clone(), parts) else { return false };
    let is_sent = matches!(responder.address(links, source, token, &mut head), Ok(Address::Live(asker)) if asker == peer)
        && !responder.has_starved()
        && links.extend_run(&head, parts);
    if is_sent {
        responder.free(token);
    }
    is_sent
}

#[inline(always)]
pub fn reply_head(extras: Extras, parts: &[Message]) -> Result<Head> {
    Ok(Head { extras, ..head_of(Kind::Reply, parts)? })
}

#[inline(always)]
fn reply_slowly(
    fast: FastGuard,
    source: &[u8],
    token: u64,
    extras: Extras,
    parts: &mut [Message],
) -> Result<()> {
    let mut guard = fast.into_synced_guard();
    let state = &mut *guard;
    let mut head = reply_head(extras, parts)?;
    let when_full =
        if state.options().is_set(Opt::Sndhwm) { WhenFull::Wait } else { WhenFull::JoinBacklog };
    state.links_mut().count_submit();
    match try_reply(state, source, token, &mut head, parts, when_full)? {
        Choice::Peer(peer) => state.links_mut().start_run(peer, Kind::Reply),
        Choice::Handled => {}
        Choice::Blocked(obstacle) => {
            return reply_when_there_is_room(&mut guard, source, token, &mut head, parts, obstacle);
        }
    }
    Ok(())
}

/// What becomes of a reply whose client has no room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenFull {
    /// [`Choice::Handled`].
    JoinBacklog,
    /// [`Choice::Blocked`], also if the room is for calls that have been waiting.
    Wait,
    /// The same for a reply that is one of those calls.
    WaitAgain,
}

/// Sends a reply and frees its token.
#[inline(always)]
pub fn try_reply(
    state: &mut State,
    source: &[u8],
    token: u64,
    head: &mut Head,
    parts: &mut [Message],
    when_full: WhenFull,
) -> Result<Choice> {
    let (tokens, links) = responder(state)?;
    let peer = match tokens.address(links, source, token, head)? {
        Address::Live(peer) if links[peer].is_live() => peer,
        _ => {
            tokens.free(token);
            return Err(requester_gone());
        }
    };
    let StateParts { links, peers, blocked, .. } = state.parts();
    links[peer].check_size(head)?;
    let has_reply_lane = links[peer].has_reply_lane();
    let is_paused = !has_reply_lane && is_paused(links, peers, peer);
    let has_room = !is_paused && links.has_room_for(peer, head);
    let may_wait = when_full != WhenFull::JoinBacklog && !has_reply_lane;
    if may_wait && (!has_room || when_full == WhenFull::Wait && blocked.gives_way(Some(source))) {
        return Ok(Choice::Blocked(Obstacle::NoRoom));
    }
    // An empty queue has room for any record, but a large one leaves its client behind.
    let choice = if has_room && head.cost() <= links[peer].send_limit() {
        links.push(peer, head, parts).map(|()| Choice::Peer(peer))?
    } else {
        join_backlog(state, peer, token, is_paused, head, parts).map(|()| Choice::Handled)?
    };
    free(state, peer, token);
    state.schedule_flush();
    Ok(choice)
}

#[inline(never)]
fn join_backlog(
    state: &mut State,
    peer: PeerId,
    token: u64,
    is_paused: bool,
    head: &Head,
    parts: &mut [Message],
) -> Result<()> {
    let StateParts { links, backlogs, .. } = state.parts();
    let (was_behind, is_full) = (backlogs.is_behind(peer), backlogs.is_full(links, peer));
    if was_behind || is_paused {
        links.count_blocked_submit();
    }
    let pushed = if is_full {
        // The client learns that its request has failed, at a cost that its tokens bound.
        let extras = Extras { errno: errno::ENOMEM, exception: None, status: 0, ..head.extras };
        let failure =
            Head { kind: Kind::Reply, sequence: head.sequence, extras, ..Head::default() };
        links.count_drop(peer, DropCause::Unsent);
        backlogs.push(links, peer, is_paused, &failure, &mut [])
    } else {
        backlogs.push(links, peer, is_paused, head, parts)
    };
    if !links[peer].is_live() {
        // Looking for room has found that the connection is broken.
        state.parts().responder.free(token);
        return pushed;
    }
    if backlogs.is_behind(peer) && !was_behind {
        dispatch_again(state, peer);
    }
    if is_full {
        free(state, peer, token);
        return Err(error!(
            ENOMEM,
            "too many replies wait for this client, so the request has failed"
        ));
    }
    pushed
}

#[inline(never)]
fn reply_when_there_is_room(
    guard: &mut SocketGuard,
    source: &[u8],
    token: u64,
    head: &mut Head,
    parts: &mut [Message],
    obstacle: Obstacle,
) -> Result<()> {
    guard.links_mut().count_blocked_submit();
    let deadline = deadline(true, guard.options().sndtimeo);
    let set_in_use =
        |state: &mut State, is_in_use| state.parts().responder.set_in_use(token, is_in_use);
    set_in_use(guard, true);
    let destination = Destination::Requester(source);
    let waited = wait_for_room(guard, destination, deadline, obstacle, |state| {
        set_in_use(state, false);
        let choice = try_reply(state, source, token, head, parts, WhenFull::WaitAgain)?;
        set_in_use(state, true);
        Ok(choice.obstacle())
    });
    set_in_use(guard, false);
    waited?.map_or(Ok(()), |obstacle| Err(obstacle.error()))
}

pub fn fail(
    socket: Socket,
    source: &[u8],
    token: u64,
    errno: i32,
    details: &mut [Message],
) -> Result<()> {
    if errno <= 0 {
        return Err(error!(EINVAL, "a request fails with a positive errno, not {errno}"));
    }
    let failure = || Extras { errno, ..Extras::default() };
    match socket.reply_with(source, token, failure(), details) {
        Err(error) if error.errno() == errno::EINVAL => {
            socket.reply_with(source, token, failure(), &mut [])
        }
        sent => sent,
    }
}

/// Ends a token with no reply.
pub fn discard(state: &mut State, source: &[u8], token: u64) -> Result<()> {
    let ((tokens, links), mut head) = (responder(state)?, Head::default());
    match tokens.address(links, source, token, &mut head)? {
        Address::Live(peer) => {
            links.abandon(peer, head.sequence);
            free(state, peer, token);
        }
        Address::Orphan => tokens.free(token),
    }
    Ok(())
}

/// Frees a live token, which may let a request be delivered.
#[inline(always)]
fn free(state: &mut State, peer: PeerId, token: u64) {
    let StateParts { responder, fair_queue, .. } = state.parts();
    responder.free(token);
    if responder.has_starved() && responder.wake(peer) || fair_queue.take_back(peer) {
        dispatch(state, peer);
    }
    restart_starved(state);
}

/// Lets the starved clients deliver again once a token is free. Each may then take one, which
/// passes the bound by little, since only clients that hold more than their share are starved.
#[inline(always)]
pub fn restart_starved(state: &mut State) {
    while state.parts().responder.has_starved()
        && let Some(peer) = state.parts().responder.next_starved()
    {
        dispatch(state, peer);
    }
}
