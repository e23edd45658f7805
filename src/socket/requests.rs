//! The requester's side: open requests, their timeouts, and the completion queue.
//! Whatever removes a request from its peer's table completes it, so it completes once.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Socket;
use super::call::Call;
use super::calling::Callers;
use super::receive::nothing_came;
use super::state::{State, Want};
use super::submit::Outgoing;
use super::timeouts::{Run, Timeouts};
use crate::error;
use crate::error::{Result, errno};
use crate::link::{DropCause, PeerId};
use crate::message::{Extras, Kind, Parts, RoutingId};
use crate::options::SocketType::*;
use crate::runtime::SequenceMap;
use crate::sys::Time;

/// Requests and wait tokens, each from its submit until its completion is received.
const SLOTS: usize = 65_536;

#[derive(Debug, Default)]
pub struct Completion {
    pub id: u64,
    pub user_context: usize,
    /// The routing id that the submit named, if it named one.
    pub peer: Option<Arc<RoutingId>>,
    /// It ends a wait for room, and not a request. It then has only an errno, or 0.
    pub is_writable: bool,
    pub extras: Extras,
    pub parts: Parts,
}

/// One peer's unanswered requests, by wire sequence.
#[derive(Default)]
pub struct OpenRequests {
    by_sequence: SequenceMap<OpenRequest>,
    /// Starts at random, so that a late reply to a restarted client matches nothing.
    last_sequence: Option<u64>,
}

struct OpenRequest {
    id: u64,
    user_context: usize,
}

impl OpenRequests {
    fn has(&self, run: &Run, sequence: u64) -> bool {
        self.by_sequence.get(sequence).is_some_and(|request| request.id <= run.last_id)
    }
}

#[derive(Default)]
pub struct Requests {
    last_id: u64,
    slots_taken: usize,
    open: usize,
    pub timeouts: Timeouts,
    completions: VecDeque<Completion>,
    writable: usize,
}

impl Requests {
    #[inline]
    pub fn check_slot(&self) -> Result<()> {
        if self.slots_taken >= SLOTS {
            return Err(error!(EAGAIN, "all 65536 completion slots are taken; receive some"));
        }
        Ok(())
    }

    /// Returns the id that its completion will carry.
    #[inline]
    pub fn take_slot(&mut self) -> u64 {
        self.slots_taken += 1;
        self.last_id += 1;
        self.last_id
    }

    #[inline]
    pub fn has_completion(&self) -> bool {
        !self.completions.is_empty()
    }

    pub fn has_open(&self) -> bool {
        self.open > 0
    }

    pub fn has_writable(&self) -> bool {
        self.writable > 0
    }

    pub fn complete_writable(&mut self, id: u64, user_context: usize, peer: RoutingId, errno: i32) {
        self.writable += 1;
        let (peer, extras) = (Some(Arc::new(peer)), Extras { errno, ..Extras::default() });
        let parts = Parts::default();
        self.completions.push_back(Completion {
            id,
            user_context,
            peer,
            is_writable: true,
            extras,
            parts,
        });
    }

    /// Ends a request, and returns the place for its outcome, which is filled where it lies.
    #[inline(always)]
    fn complete<'a>(
        &'a mut self,
        callers: &'a mut Callers,
        OpenRequest { id, user_context }: OpenRequest,
        target: &Option<Arc<RoutingId>>,
    ) -> (&'a mut Extras, &'a mut Parts) {
        self.open -= 1;
        if self.open == 0 {
            self.timeouts.clear();
        }
        if let Some(answer) = callers.place_for(id, user_context) {
            self.slots_taken -= 1;
            let (extras, parts) = answer.insert(Default::default());
            return (extras, parts);
        }
        self.completions.push_back(Completion::default());
        let completion = self.completions.back_mut().expect("it has just been pushed");
        (completion.id, completion.user_context) = (id, user_context);
        completion.peer.clone_from(target);
        (&mut completion.extras, &mut completion.parts)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Completion> {
        let completion = self.completions.pop_front()?;
        self.slots_taken -= 1;
        self.writable -= usize::from(completion.is_writable);
        Some(completion)
    }
}

impl Socket {
    #[inline(always)]
    pub fn completion(self, wait: bool) -> Result<Completion> {
        let mut call = self.enter()?;
        if !call.requests.has_completion() {
            if matches!(call.socket_type, Pub | Sub | XPub | XSub) {
                return Err(call.unsupported("completions"));
            }
            call.wait(Want::Completion, Call::deadline(wait, call.links.options().rcvtimeo))?;
        }
        call.requests.pop().ok_or_else(|| nothing_came(wait))
    }
}

impl State {
    /// Returns the request's id.
    #[inline(always)]
    pub(super) fn push_request(
        &mut self,
        peer: PeerId,
        record: &mut Outgoing<'_>,
        user_context: usize,
    ) -> Result<u64> {
        let (open, mask) = (&mut self.standings[peer].requests, self.links[peer].sequence_mask);
        let last = open.last_sequence.get_or_insert_with(|| fastrand::u64(..) >> 1);
        let sequence = loop {
            *last += 1;
            // Only a narrow sequence can come round to a request that is still open.
            if mask == u64::MAX || open.by_sequence.get(*last & mask).is_none() {
                break *last & mask;
            }
        };
        record.head.sequence = sequence;
        self.links.push(peer, &record.head, record.parts)?;
        let id = self.requests.take_slot();
        open.by_sequence.insert(sequence, OpenRequest { id, user_context });
        let open = open.by_sequence.len();
        self.requests.open += 1;
        self.requests.timeouts.add(peer, sequence, id, record.head.extras.timeout_ms);
        // A program that keeps many requests open would otherwise pass them all back and forth in
        // one batch, with one side always idle. So an idle peer gets the first half early.
        if (1..=open).contains(&self.requests.completions.len())
            && self.links.gathered(peer) == open
        {
            self.links.flush();
        }
        self.pace();
        // Gathered output brings a turn or the reactor's flush, and either starts the clock.
        if !self.links.is_gathering() {
            self.start_timeouts();
        }
        Ok(id)
    }

    #[inline]
    pub(super) fn start_timeouts(&mut self) {
        let Requests { timeouts, open, .. } = &mut self.requests;
        timeouts.start();
        timeouts.sweep(*open, |run| {
            run.sequences().any(|sequence| self.standings[run.peer].requests.has(run, sequence))
        });
    }

    /// Takes the replies at the head of the peer's inbox, or of the queue that is `apart` from it.
    /// True, for use as "consumed".
    #[inline(never)]
    pub(super) fn complete_requests(&mut self, peer: PeerId, apart: bool) -> bool {
        let (target, mut late) = (self.named_target(peer), 0);
        let (link, open) = (&mut self.links[peer], &mut self.standings[peer].requests.by_sequence);
        while let Some(head) = if apart { link.replies() } else { link.inbox() }.front()
            && (apart || head.kind == Kind::Reply)
        {
            let Some(request) = open.remove(head.sequence) else {
                link.pop(apart, |_, _| {});
                late += 1;
                continue;
            };
            let (extras, parts) = self.requests.complete(&mut self.callers, request, &target);
            *extras = head.extras.clone();
            match Parts::empty_messages(head.parts as usize) {
                Ok(room) => *parts = room,
                Err(error) => extras.errno = error.errno(),
            }
            link.pop(apart, |index, part| {
                _ = (index < parts.len()).then(|| parts.put(index, part))
            });
        }
        (0..late).for_each(|_| self.links.count_drop(peer, DropCause::LateReply));
        self.links.tidy(peer);
        true
    }

    /// As [`Self::target_of`], for the completions that share it.
    fn named_target(&self, peer: PeerId) -> Option<Arc<RoutingId>> {
        (self.socket_type == Router).then(|| Arc::new(self.links[peer].id.clone()))
    }

    fn fail(&mut self, peer: PeerId, request: OpenRequest, why: Extras) {
        let target = self.named_target(peer);
        *self.requests.complete(&mut self.callers, request, &target).0 = why;
    }

    /// Completes all the peer's requests, in the order that they were made.
    pub(super) fn fail_requests(&mut self, peer: PeerId, why: &Extras) {
        let mut open: Vec<_> =
            std::mem::take(&mut self.standings[peer].requests.by_sequence).into_values().collect();
        open.sort_unstable_by_key(|request| request.id);
        for request in open {
            self.fail(peer, request, why.clone());
        }
    }

    #[inline]
    pub(super) fn expire_requests(&mut self, now: Time) {
        self.start_timeouts();
        while let Some(run) = self.requests.timeouts.pop_due(now) {
            for sequence in run.sequences() {
                let open = &mut self.standings[run.peer].requests;
                if open.has(&run, sequence)
                    && let Some(request) = open.by_sequence.remove(sequence)
                {
                    self.links.count_timeout(run.peer);
                    self.fail(
                        run.peer,
                        request,
                        Extras { errno: errno::ETIMEDOUT, ..Extras::default() },
                    );
                }
            }
        }
    }
}
