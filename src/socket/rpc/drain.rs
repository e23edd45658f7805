//! Draining: taking no more work, and knowing when all that was taken is done.
//!
//! Requests may be on the wire when weight 0 is announced, so a fence follows the weight. A peer
//! returns it behind the last request that it will ever send. Other implementations ignore the
//! fence, and are finished once they have been silent for a while. Where a protocol has no weights,
//! what a peer sends after the drain has begun is answered "busy", and it is given a moment to stop.
//! A client that stops reading its replies is given up, as it is by a close.

use std::time::Duration;

use crate::error;
use crate::error::Result;
use crate::link::{CloseReason, DropCause, Links, Peer, PeerId, Stall, UNREAD_MS};
use crate::options::SocketType::{Dealer, Router};
use crate::protocol::Control;
use crate::runtime::log::Level;
use crate::socket::Socket;
use crate::socket::guard::deadline;
use crate::socket::peers::PerPeer;
use crate::socket::recv::dispatch::{answer_busy, discard, ignore};
use crate::socket::state::{State, StateParts, Want};
use crate::sys::{NoCancel, Time};

/// No event announces an acknowledgement, and looking on a timer costs the hot paths nothing.
const CHECK_INTERVAL: Duration = Duration::from_millis(2);
/// Longer than a round trip on any working network, with one retransmission.
pub const SILENCE: Duration = Duration::from_secs(1);
/// A peer that cannot be told in advance may still be calling until it has been quiet for this long.
/// Its next request would cross the close, and it could not know that the request had not run.
const QUIET: Duration = Duration::from_millis(200);
/// One that has no other server goes on calling, and is waited for only this long.
const CALLING_MAX: Duration = Duration::from_millis(500);

pub struct Drain {
    has_begun: bool,
    is_finished: bool,
    next_check: Time,
    began: Time,
    peers: PerPeer<PeerDrain>,
}

#[derive(Default)]
struct PeerDrain {
    stage: Stage,
    /// The peer is draining, and has had its fence back.
    has_fenced: bool,
    stall: Option<Stall>,
}

/// How far this socket has got with one peer.
#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Untold,
    FencedAt(Time),
    /// It cannot be told, and is served until this many of its records have been taken.
    ServedUntil(u64),
    Finished,
}

/// Whether a peer may bring more work.
#[derive(PartialEq, Eq)]
enum Outlook {
    MayBringMore,
    Finished,
    /// It is finished once its further records are turned away.
    MustBeIgnored,
}

impl Default for Drain {
    fn default() -> Self {
        Self {
            has_begun: false,
            is_finished: false,
            next_check: Time::NEVER,
            began: Time::ZERO,
            peers: PerPeer::default(),
        }
    }
}

impl Drain {
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    #[inline(always)]
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    #[inline(always)]
    pub fn next_check(&self) -> Time {
        self.next_check
    }

    /// A receive that finds nothing ends here, as at the end of a file.
    pub fn check_unfinished(&self) -> Result<()> {
        if self.is_finished { Err(error!(ETERM, "the socket has drained")) } else { Ok(()) }
    }

    /// Returns a peer's fence, once: it drains once, and must not be able to fill our queue.
    pub fn return_fence(&mut self, links: &mut Links, peer: PeerId) {
        if !std::mem::replace(&mut self.peers.entry(peer).has_fenced, true) {
            links.send_control(peer, Control::FenceReturned);
        }
    }

    pub fn fence_returned(&mut self, peer: PeerId) {
        if let Some(PeerDrain { stage: stage @ Stage::FencedAt(_), .. }) = self.peers.get_mut(peer)
        {
            *stage = Stage::Finished;
        }
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.peers.take(peer);
    }

    fn begin(&mut self, links: &mut Links, now: Time) {
        links.log(Level::Info, "draining");
        (self.has_begun, self.began) = (true, now);
        links.stop_accepting();
        links.stop_redialling();
        let mut options = links.options().clone();
        options.weight = 0;
        links.set_options(options);
    }

    fn advance(&mut self, links: &mut Links, peer: PeerId, now: Time) -> Outlook {
        let (link, stage) = (&links[peer], &mut self.peers.entry(peer).stage);
        let taken = link.traffic().received_records;
        match *stage {
            Stage::Untold if link.capabilities().carries_controls => {
                links.send_control(peer, Control::Fence);
                *stage = Stage::FencedAt(now);
            }
            Stage::Untold => *stage = Stage::ServedUntil(taken + link.inbox().len() as u64),
            // What this socket has yet to read, or to write, says nothing about the peer.
            Stage::FencedAt(_) if link.is_stalled() || !links.has_sent_all(peer) => {
                *stage = Stage::FencedAt(now);
            }
            Stage::FencedAt(at) if now >= at.max(link.last_read()) + SILENCE => {
                return Outlook::Finished;
            }
            Stage::ServedUntil(last) if taken >= last => {
                *stage = Stage::Finished;
                return Outlook::MustBeIgnored;
            }
            Stage::Finished => return Outlook::Finished,
            Stage::FencedAt(_) | Stage::ServedUntil(_) => {}
        }
        Outlook::MayBringMore
    }

    /// Whether a client has long taken none of what waits for it, in its queue or `held` for a pause.
    fn has_stopped_reading(&mut self, links: &Links, peer: PeerId, held: bool, now: Time) -> bool {
        let stall = self.peers.entry(peer).stall.get_or_insert_with(|| Stall::new(UNREAD_MS));
        let delivered =
            || (held || !links.has_delivered_all(peer)).then(|| links.delivered_to(peer));
        (held || links[peer].is_client()) && stall.has_lasted(delivered, now)
    }

    fn is_still_calling(&self, peer: &Peer, now: Time) -> bool {
        !peer.capabilities().carries_controls
            && now < (self.began + CALLING_MAX).min(peer.last_read() + QUIET)
    }

    fn conclude(&mut self, links: &Links, is_idle: bool, now: Time) {
        self.is_finished = is_idle
            && (now >= self.began + SILENCE || !links.is_handshaking())
            && links.is_delivered();
        if self.is_finished {
            links.log(Level::Info, "drained");
        }
        self.next_check = if self.is_finished { Time::NEVER } else { now + CHECK_INTERVAL };
    }
}

pub fn drain(socket: Socket, timeout_ms: i32) -> Result<()> {
    let _no_cancel = NoCancel::begin();
    let mut guard = socket.enter_synced()?;
    if !matches!(guard.socket_type(), Dealer | Router) {
        return Err(guard.unsupported("draining"));
    }
    let StateParts { links, drain, .. } = guard.parts();
    if !drain.has_begun() {
        let now = Time::now();
        drain.begin(links, now);
        check(&mut guard, now);
    }
    guard.wait(Want::Drained, deadline(true, timeout_ms))?;
    let StateParts { links, drain, responder, .. } = guard.parts();
    if drain.is_finished() {
        return Ok(());
    }
    let (unanswered, unread) = (responder.live(), links.snapshot().waiting);
    let behind = links.peers().find(|&(peer, _)| !links.has_delivered_all(peer));
    let behind = behind
        .map(|(_, peer)| format!("; {} has yet to take all that it was sent", peer.address()));
    Err(error!(
        ETIMEDOUT,
        "still draining, with {unanswered} requests unanswered and {unread} records unread{}",
        behind.unwrap_or_default()
    ))
}

#[cold]
pub fn check(state: &mut State, now: Time) {
    state.links_mut().flush();
    state.process_events();
    let mut is_idle = true;
    for peer in state.links().live_peers() {
        let StateParts { links, backlogs, drain, .. } = state.parts();
        if drain.has_stopped_reading(links, peer, backlogs.held_for(peer) > 0, now) {
            let why = error!(ETIMEDOUT, "the client took nothing for {UNREAD_MS} ms of a drain");
            links.close_peer(peer, CloseReason::Rejected(why));
            continue;
        }
        is_idle &= !drain.is_still_calling(&links[peer], now);
        match drain.advance(links, peer, now) {
            Outlook::MayBringMore => is_idle = false,
            Outlook::MustBeIgnored => ignore(state, peer),
            Outlook::Finished => {}
        }
    }
    state.process_events();
    let StateParts { links, requester, responder, backlogs, drain, .. } = state.parts();
    is_idle &= responder.live() == 0 && !requester.has_open() && !backlogs.holds_records();
    is_idle &= links.peers().all(|(_, peer)| peer.inbox().is_empty());
    drain.conclude(links, is_idle, now);
}

/// Drops the first record of a peer that is ignored. A draining socket answers "busy" where the
/// peer could not be told to stop.
#[cold]
pub fn turn_away(links: &mut Links, drain: &Drain, peer: PeerId) {
    if !drain.has_begun() || links[peer].capabilities().carries_controls {
        return discard(links, peer, DropCause::Unwanted);
    }
    answer_busy(links, peer, true);
}
