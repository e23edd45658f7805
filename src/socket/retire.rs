//! Closing the peers whose address has left its name, without losing what is under way.
//!
//! Such a peer gets no new record. For a second it may still answer plain records, which a weight
//! of 0 would forbid. It is then asked to send no more, and closed once nothing is open between the
//! two and it has been silent for another second. A publisher need never fall silent, so it is closed
//! once this socket has caught up with it.

use super::rpc::drain::SILENCE;
use super::state::{State, StateParts};
use crate::link::{CloseReason, Links, PeerId};
use crate::options::SocketType::{Dealer, Router, Sub, XSub};
use crate::protocol::Control;
use crate::sys::Time;

pub struct Retiring {
    peers: Vec<RetiringPeer>,
    next_check: Time,
}

struct RetiringPeer {
    peer: PeerId,
    /// When it is next looked at.
    due: Time,
    /// How many records had come from it the last time, if all was quiet then.
    arrived: Option<u64>,
    is_told: bool,
}

impl Default for Retiring {
    fn default() -> Self {
        Self { peers: Vec::new(), next_check: Time::NEVER }
    }
}

impl Retiring {
    #[inline(always)]
    pub fn next_check(&self) -> Time {
        self.next_check
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.peers.retain(|it| it.peer != peer);
    }

    fn add(&mut self, peer: PeerId, now: Time) {
        let due = now + SILENCE;
        self.peers.push(RetiringPeer { peer, due, arrived: None, is_told: false });
        self.next_check = self.next_check.min(due);
    }

    /// Returns the peers that may be closed. `is_busy` says whether a request is open either way.
    fn advance(
        &mut self,
        links: &mut Links,
        is_busy: impl Fn(&Links, PeerId) -> bool,
        now: Time,
    ) -> Vec<PeerId> {
        let (mut finished, is_subscriber) = (Vec::new(), is_subscriber(links));
        for it in self.peers.iter_mut().filter(|it| it.due <= now) {
            it.due = now + SILENCE;
            let link = &links[it.peer];
            if !link.is_live() {
                continue;
            }
            if is_subscriber {
                if !links.has_unread_input(it.peer) {
                    finished.push(it.peer);
                }
                continue;
            }
            if !std::mem::replace(&mut it.is_told, true) && link.capabilities().carries_controls {
                links.send_control(it.peer, Control::Weight(0));
            }
            let link = &links[it.peer];
            // What this socket has yet to read, or to write, says nothing about the peer.
            let is_quiet = link.is_live()
                && !(link.is_stalled() || link.arriving_payload() > 0 || is_busy(links, it.peer))
                && links.has_sent_all(it.peer);
            let arrived = link.traffic().received_records + link.unread_records() as u64;
            if is_quiet && it.arrived == Some(arrived) {
                finished.push(it.peer);
            }
            it.arrived = is_quiet.then_some(arrived);
        }
        self.next_check = self.peers.iter().map(|it| it.due).min().unwrap_or(Time::NEVER);
        finished
    }
}

fn is_subscriber(links: &Links) -> bool {
    matches!(links.options().socket_type, Sub | XSub)
}

/// A publishing socket has nothing to wait for: what has been published is still delivered.
pub fn begin(state: &mut State, peer: PeerId) {
    let has_requests = matches!(state.socket_type(), Dealer | Router);
    let StateParts { links, peers, pattern, retiring, .. } = state.parts();
    if !links[peer].is_live() {
        return;
    }
    if has_requests && peers.is_admitted(peer) {
        peers.retire(peer);
        pattern.availability_changed(links, peers, peer);
        retiring.add(peer, Time::now());
    } else if is_subscriber(links) && links.has_unread_input(peer) {
        retiring.add(peer, Time::now());
    } else {
        let connection_id = links[peer].connection_id();
        pattern.release_held_records(links, |it| it.connection_id() == connection_id);
        links.close_peer(peer, CloseReason::Retired);
    }
}

#[cold]
pub fn check(state: &mut State, now: Time) {
    let answers_requests = state.socket_type() == Router;
    let StateParts { links, requester, responder, backlogs, retiring, .. } = state.parts();
    let is_busy = |links: &Links, peer| {
        requester.open_to(peer) > 0
            || responder.held_by(peer) > 0
            || backlogs.held_for(peer) > 0
            || answers_requests && !links[peer].inbox().is_empty()
    };
    for peer in retiring.advance(links, is_busy, now) {
        links.close_peer(peer, CloseReason::Retired);
    }
    state.process_events();
}
