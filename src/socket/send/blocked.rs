//! Sends that found no room: calls that wait for it, and tokens that say when to try again.
//!
//! A call that is woken needs a moment to run, in which a busy sender would fill the queue again,
//! every time. So a new send gives way to the calls that are *due*: woken for room, and yet to try.

use foldhash::HashMap;
use slab::Slab;

use super::admission::{Obstacle, Outgoing};
use crate::error;
use crate::error::{Result, errno};
use crate::link::Peer;
use crate::message::{Kind, RoutingId};
use crate::options::SocketType;
use crate::socket::guard::{SocketGuard, is_thread_mid_call};
use crate::socket::rpc::completions::Completions;
use crate::socket::state::{State, StateParts, Want};
use crate::sys::Time;

/// Where a waiting call wants room.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// A routing id; the empty one stands for any peer. The wait fails when that is removed or has
    /// left for good.
    Target(&'a [u8]),
    /// The routing id of a reply. The next try finds out from the token whether its client has gone.
    Requester(&'a [u8]),
    /// Peers that no routing id names, such as a publication's audience.
    Unnamed,
}

/// The one wait for room. It calls `retry` whenever that may help, until it meets no obstacle
/// (`None`) or the deadline passes (the last obstacle).
pub fn wait_for_room(
    guard: &mut SocketGuard,
    destination: Destination<'_>,
    deadline: Time,
    mut obstacle: Obstacle,
    mut retry: impl FnMut(&mut State) -> Result<Option<Obstacle>>,
) -> Result<Option<Obstacle>> {
    loop {
        let blocked = guard.parts().blocked;
        let (progress, key) = (blocked.progress, blocked.add_call(destination, obstacle));
        let has_progressed = guard.wait(Want::Progress(progress), deadline);
        let StateParts { blocked, requester, .. } = guard.parts();
        match (blocked.remove_call(key, requester.completions_mut()), has_progressed?) {
            (0, true) => {}
            (0, false) => return Ok(Some(obstacle)),
            (errno::ENOENT, _) => return Err(error!(ENOENT, "the target has been removed")),
            _ => return Err(error!(EHOSTUNREACH, "the peer has gone")),
        }
        if obstacle == Obstacle::NoRoom {
            guard.links_mut().after_waiting_for_room();
        }
        let Some(still) = retry(guard)? else { return Ok(None) };
        obstacle = still;
        // Progress for others must not keep this call past its time.
        if Time::now() >= deadline {
            return Ok(Some(obstacle));
        }
    }
}

#[derive(Default)]
pub struct BlockedSends {
    /// Counts the changes that might let a send through.
    progress: u64,
    /// By the routing id that they wait for; the empty one stands for any peer.
    tokens: HashMap<RoutingId, Vec<WaitToken>>,
    calls: Slab<BlockedCall>,
    /// How many of them wait for room, and how many of those are due.
    awaiting_room: usize,
    due: usize,
    /// The value of `progress` at which they last became due.
    due_at: u64,
    /// The targets of the sends that have given way.
    given_way: Vec<Option<RoutingId>>,
}

struct WaitToken {
    id: u64,
    user_context: usize,
    for_request: bool,
}

struct BlockedCall {
    target: Option<RoutingId>,
    ends_with_target: bool,
    /// If it waits for room, the value that `progress` had as it began to.
    awaits_room_since: Option<u64>,
    /// Set when its target has gone for good.
    errno: i32,
}

impl BlockedCall {
    fn is_due(&self, due_at: u64) -> bool {
        self.awaits_room_since.is_some_and(|since| since < due_at)
    }
}

impl BlockedSends {
    #[inline]
    pub fn progress(&self) -> u64 {
        self.progress
    }

    #[inline]
    pub fn note_progress(&mut self) {
        self.progress += 1;
        (self.due, self.due_at) = (self.awaiting_room, self.progress);
    }

    #[inline(always)]
    pub fn has_due_calls(&self) -> bool {
        self.due > 0
    }

    /// Whether a new send to `target` is to find no room. Progress follows once the due calls have
    /// had their try.
    #[inline(always)]
    pub fn gives_way(&mut self, target: Option<&[u8]>) -> bool {
        self.has_due_calls() && self.gives_way_to_due_calls(target)
    }

    #[cold]
    fn gives_way_to_due_calls(&mut self, target: Option<&[u8]>) -> bool {
        let target = target.map(RoutingId::from);
        // A free function that sends may be running inside the very call that is due.
        let gives_way = self.has_due_call_for(&target) && !is_thread_mid_call();
        if gives_way && !self.given_way.contains(&target) {
            self.given_way.push(target);
        }
        gives_way
    }

    fn has_due_call_for(&self, target: &Option<RoutingId>) -> bool {
        self.calls.iter().any(|(_, call)| call.target == *target && call.is_due(self.due_at))
    }

    fn add_call(&mut self, destination: Destination<'_>, obstacle: Obstacle) -> usize {
        let awaits_room_since = (obstacle == Obstacle::NoRoom).then_some(self.progress);
        self.awaiting_room += usize::from(awaits_room_since.is_some());
        self.calls.insert(BlockedCall {
            target: match destination {
                Destination::Target(id) | Destination::Requester(id) => Some(id.into()),
                Destination::Unnamed => None,
            },
            ends_with_target: matches!(destination, Destination::Target(_)),
            awaits_room_since,
            errno: 0,
        })
    }

    /// The call has its try under this hold of the lock. Returns its errno.
    fn remove_call(&mut self, key: usize, completions: &mut Completions) -> i32 {
        let call = self.calls.remove(key);
        self.awaiting_room -= usize::from(call.awaits_room_since.is_some());
        self.due -= usize::from(call.is_due(self.due_at));
        if let Some(index) = self.given_way.iter().position(|target| *target == call.target)
            && !self.has_due_call_for(&call.target)
        {
            // This makes no call due, or two that are stuck would keep waking each other.
            self.progress += 1;
            if let Some(target) = self.given_way.swap_remove(index) {
                self.complete_tokens(completions, &target, 0, |_| true);
            }
        }
        call.errno
    }

    pub fn has_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }

    /// Returns the id of the completion that will say when to try again.
    pub fn issue_token(
        &mut self,
        completions: &mut Completions,
        record: &Outgoing<'_>,
        user_context: usize,
    ) -> Result<u64> {
        completions.check_slot()?;
        let id = completions.take_slot();
        let token = WaitToken { id, user_context, for_request: record.head.kind == Kind::Request };
        self.tokens.entry(record.target.unwrap_or_default().into()).or_default().push(token);
        Ok(id)
    }

    /// This peer, which sends name as `target`, would take a record.
    pub fn offer_room(&mut self, completions: &mut Completions, peer: &Peer, target: &RoutingId) {
        let takes_requests = peer.peer_type() == SocketType::Router || !target.is_empty();
        self.complete_tokens(completions, target, 0, |token| takes_requests || !token.for_request);
    }

    /// Tells the tokens of these targets to try again, though there is no room.
    pub fn prompt_retry(&mut self, completions: &mut Completions, is_due: impl Fn(&[u8]) -> bool) {
        for target in Vec::from_iter(self.tokens.keys().filter(|it| is_due(it)).cloned()) {
            self.complete_tokens(completions, &target, 0, |_| true);
        }
    }

    /// Fails the calls and the tokens that wait for this routing id.
    pub fn end_waits(&mut self, completions: &mut Completions, target: &RoutingId, errno: i32) {
        self.complete_tokens(completions, target, errno, |_| true);
        for (_, call) in &mut self.calls {
            if call.ends_with_target && call.target.as_ref() == Some(target) {
                call.errno = errno;
            }
        }
        self.note_progress();
    }

    fn complete_tokens(
        &mut self,
        completions: &mut Completions,
        target: &RoutingId,
        errno: i32,
        is_due: impl Fn(&WaitToken) -> bool,
    ) {
        let Some(tokens) = self.tokens.get_mut(target) else { return };
        for token in tokens.extract_if(.., |token| is_due(token)) {
            completions.push_writable(token.id, token.user_context, target.clone(), errno);
        }
        if tokens.is_empty() {
            self.tokens.remove(target);
        }
    }
}
