//! Open requests, from the push until the reply, the timeout, a cancel or the end of the connection.
//! Whatever removes a request from its peer's table completes it, so it completes once.

use std::ops::RangeInclusive;
use std::sync::Arc;

use smallvec::SmallVec;

use super::callers::Callers;
use super::completions::{Completion, Completions};
use super::ran::Ran;
use super::stats::{RequestStats, RequestTotals};
use super::timeouts::{Span, Timeouts};
use crate::error;
use crate::error::{Result, errno};
use crate::link::{DropCause, Links, Peer, PeerId};
use crate::message::{Extras, Head, Kind, Message, OVERTAKES, Parts, RoutingId};
use crate::protocol::{Control, is_from_draining_server};
use crate::runtime::SequenceMap;
use crate::socket::peers::PerPeer;
use crate::socket::send::admission::Outgoing;
use crate::sys::Time;

#[derive(Default)]
pub struct Requester {
    peers: PerPeer<OpenRequests>,
    timeouts: Timeouts,
    outcomes: Outcomes,
}

/// One peer's unanswered requests.
struct OpenRequests {
    /// By wire sequence, without [`OVERTAKES`].
    by_sequence: SequenceMap<OpenRequest>,
    /// Starts at random, so that a late reply to a restarted client matches nothing.
    last_sequence: u64,
    /// The routing id by which its requests name the peer, which their completions share.
    target: Option<Arc<RoutingId>>,
}

struct OpenRequest {
    id: u64,
    user_context: usize,
    started: Time,
}

/// What one batch of a peer's replies held.
pub struct Answers {
    /// The sequence of the last request that was answered. `None` if all replies came late.
    pub last: Option<u64>,
    /// How many did not come late.
    pub count: u64,
    pub has_success: bool,
    pub is_draining: bool,
}

impl Answers {
    #[inline(always)]
    pub fn are_failures(&self) -> bool {
        self.last.is_some() && !self.has_success
    }
}

/// Where requests end.
#[derive(Default)]
struct Outcomes {
    open: usize,
    completions: Completions,
    callers: Callers,
    stats: RequestStats,
    /// Each open request's peer and sequence, by id. Only a socket that has cancelled keeps it.
    index: Option<SequenceMap<(PeerId, u64)>>,
}

impl Default for OpenRequests {
    fn default() -> Self {
        let last_sequence = crate::sys::random::<u64>() % (OVERTAKES / 2);
        Self { by_sequence: SequenceMap::default(), last_sequence, target: None }
    }
}

impl OpenRequests {
    #[inline(always)]
    fn next_sequence(&self, mask: u64) -> u64 {
        let mut sequence = (self.last_sequence + 1) & mask;
        // Only a narrow sequence can come round to a request that is still open.
        while mask != u64::MAX && self.by_sequence.get(sequence).is_some() {
            sequence = (sequence + 1) & mask;
        }
        sequence
    }

    /// Remembers a request that has been queued, and returns its id.
    #[inline(always)]
    fn open(
        &mut self,
        outcomes: &mut Outcomes,
        peer: PeerId,
        sequence: u64,
        user_context: usize,
    ) -> u64 {
        let id = outcomes.completions.take_slot();
        outcomes.open += 1;
        if let Some(index) = &mut outcomes.index {
            index.insert(id, (peer, sequence));
        }
        self.last_sequence = sequence;
        let started = outcomes.stats.now();
        self.by_sequence.insert(sequence, OpenRequest { id, user_context, started });
        id
    }

    /// Takes the small replies that lie together at the head of the peer's queue, for as long as
    /// each ends a request. Returns the last one's sequence.
    #[inline(never)]
    fn take_small_replies(
        &mut self,
        outcomes: &mut Outcomes,
        link: &mut Peer,
        apart: bool,
    ) -> Option<u64> {
        let mut answered = None;
        link.pop_lones(
            apart,
            Kind::Reply,
            #[inline(always)]
            |sequence, payload| {
                let Ok(parts) = Parts::copy_of(payload) else { return false };
                let Some(request) = self.by_sequence.remove(sequence) else { return false };
                outcomes.succeed(request, &self.target, parts);
                answered = Some(sequence);
                true
            },
        );
        answered
    }

    fn has(&self, span: &Span, sequence: u64) -> bool {
        self.by_sequence.get(sequence).is_some_and(|request| request.id <= span.last_id())
    }
}

impl Outcomes {
    /// Ends a request, and returns the place for its outcome, which is filled where it lies.
    #[inline(always)]
    fn complete(
        &mut self,
        OpenRequest { id, user_context, started }: OpenRequest,
        target: &Option<Arc<RoutingId>>,
        errno: i32,
    ) -> &mut Completion {
        self.end(id, started, errno);
        if let Some(answer) = self.callers.place_for(id, user_context) {
            self.completions.free_slot();
            return answer;
        }
        let completion = self.completions.push(id, user_context);
        completion.peer.clone_from(target);
        completion
    }

    /// As [`Self::complete`], for a request that is no call's and whose reply is `parts` alone.
    #[inline(always)]
    fn succeed(
        &mut self,
        OpenRequest { id, user_context, started }: OpenRequest,
        target: &Option<Arc<RoutingId>>,
        parts: Parts,
    ) {
        self.end(id, started, 0);
        self.completions.push_reply(id, user_context, target, parts);
    }

    #[inline(always)]
    fn end(&mut self, id: u64, started: Time, errno: i32) {
        self.open -= 1;
        if let Some(index) = &mut self.index {
            index.remove(id);
        }
        self.stats.end(started, errno);
    }

    /// Whether a peer that has `open` requests should be written to now. A program that keeps many
    /// requests open would otherwise pass them all back and forth in one batch, with one side always
    /// idle. So a peer that has none to work on gets them once they match the unread completions,
    /// each of which is likely to bring another.
    #[inline(always)]
    fn is_half_way(&self, open: usize, unwritten: impl FnOnce() -> usize) -> bool {
        (1..=open).contains(&self.completions.len()) && unwritten() == open
    }
}

impl Requester {
    #[inline(always)]
    pub fn completions(&self) -> &Completions {
        &self.outcomes.completions
    }

    #[inline(always)]
    pub fn completions_mut(&mut self) -> &mut Completions {
        &mut self.outcomes.completions
    }

    #[inline(always)]
    pub fn has_completion(&self) -> bool {
        self.outcomes.completions.len() > 0
    }

    #[inline(always)]
    pub fn callers(&self) -> &Callers {
        &self.outcomes.callers
    }

    #[inline(always)]
    pub fn callers_mut(&mut self) -> &mut Callers {
        &mut self.outcomes.callers
    }

    pub fn stats_mut(&mut self) -> &mut RequestStats {
        &mut self.outcomes.stats
    }

    pub fn in_flight(&self) -> usize {
        self.outcomes.open
    }

    pub fn has_open(&self) -> bool {
        self.outcomes.open > 0
    }

    #[inline(always)]
    pub fn deadline(&self) -> Time {
        self.timeouts.earliest()
    }

    #[inline(always)]
    pub fn open_to(&self, peer: PeerId) -> usize {
        self.peers.get(peer).map_or(0, |of_peer| of_peer.by_sequence.len())
    }

    /// The peer must have been sent a request, or have sent a reply.
    #[inline(always)]
    pub fn is_open(&self, peer: PeerId, sequence: u64) -> bool {
        self.peers[peer].by_sequence.get(sequence).is_some()
    }

    #[inline(always)]
    pub fn last_sequence(&self, peer: PeerId) -> u64 {
        self.peers[peer].last_sequence
    }

    /// When the clock of requests was last started.
    #[inline(always)]
    pub fn last_start(&self) -> Time {
        self.timeouts.last_start()
    }

    /// The latest reading of the clock that was taken while a request was open.
    #[inline(always)]
    pub fn latest_time(&self) -> Time {
        self.outcomes.stats.now().max(self.last_start())
    }

    /// A turn begins at `now`. Requests are timed by such readings, and take none of their own.
    #[inline]
    pub fn note_time(&mut self, now: Time) {
        if self.has_open() {
            self.outcomes.stats.advance(now);
        }
    }

    /// Queues a request and returns its id. If the record's sequence is [`OVERTAKES`], its reply
    /// may pass the peer's unread records. It is given a deadline, unless it has one.
    #[inline(always)]
    pub fn push(
        &mut self,
        links: &mut Links,
        peer: PeerId,
        record: &mut Outgoing<'_>,
        user_context: usize,
    ) -> Result<u64> {
        let (of_peer, mask) = (self.peers.entry(peer), links[peer].sequence_mask());
        let sequence = of_peer.next_sequence(mask);
        record.head.sequence = (record.head.sequence & OVERTAKES & mask) | sequence;
        let Extras { expires, timeout_ms, .. } = &mut record.head.extras;
        let now = self.timeouts.clock(*timeout_ms);
        self.outcomes.stats.advance(now.max(links.last_write()));
        if *expires == Time::ZERO {
            *expires = now.after_ms(*timeout_ms);
        }
        match record.keeps_parts && links[peer].takes_parts() {
            true => push_copies(links, peer, record)?,
            false => links.push(peer, &record.head, record.parts)?,
        }
        if let (None, Some(target)) = (&of_peer.target, record.target) {
            of_peer.target = Some(Arc::new(target.into()));
        }
        let id = of_peer.open(&mut self.outcomes, peer, sequence, user_context);
        links.set_awaits_reply(peer, true);
        self.timeouts.add(peer, sequence, id, record.head.extras.timeout_ms);
        if self.outcomes.is_half_way(of_peer.by_sequence.len(), || links.unwritten_records(peer)) {
            links.flush();
        }
        Ok(id)
    }

    /// The fast path of [`Self::push`], for a request that continues a batch. `append` adds it to
    /// that. `None` leaves it to the general path.
    #[inline(always)]
    pub fn push_fast(
        &mut self,
        links: &mut Links,
        peer: PeerId,
        head: &mut Head,
        user_context: usize,
        append: impl FnOnce(&mut Links, &Head) -> bool,
    ) -> Option<u64> {
        let of_peer = self.peers.get_mut(peer)?;
        head.sequence = of_peer.next_sequence(links[peer].sequence_mask());
        if self.outcomes.is_half_way(
            of_peer.by_sequence.len() + 1,
            #[inline(always)]
            || links.unwritten_records(peer) + links.run_len() + 1,
        ) || !self.outcomes.completions.has_slot()
        {
            return None;
        }
        let continuation =
            self.timeouts.continuation(peer, head.sequence, head.extras.timeout_ms)?;
        head.extras.expires = continuation.expires();
        if !append(links, head) {
            return None;
        }
        let id = of_peer.open(&mut self.outcomes, peer, head.sequence, user_context);
        continuation.add(id);
        Some(id)
    }

    /// The time now, or when the present batch of requests began.
    #[inline]
    pub fn clock(&mut self) -> Time {
        self.timeouts.clock(u32::MAX)
    }

    /// Starts the clock of the requests that have been pushed since the last time.
    #[inline]
    pub fn start_timeouts(&mut self) {
        self.timeouts.start();
        self.timeouts.sweep(self.outcomes.open, |span| {
            span.sequences().any(|sequence| self.peers[span.peer()].has(span, sequence))
        });
    }

    /// Takes the replies at the head of the peer's inbox, or of the queue that is `apart` from it.
    #[inline(never)]
    pub fn take_replies(&mut self, links: &mut Links, peer: PeerId, apart: bool) -> Answers {
        let (link, of_peer, mut late) = (&mut links[peer], self.peers.entry(peer), 0);
        let open_before = of_peer.by_sequence.len();
        let (mut answered, mut has_success, mut is_draining) = (None, false, false);
        while let Some(head) = if apart { link.replies() } else { link.inbox() }.front()
            && (apart || head.kind == Kind::Reply)
        {
            let Some(request) = of_peer.by_sequence.remove(head.sequence & !OVERTAKES) else {
                link.pop(apart, |_, _| {});
                late += 1;
                continue;
            };
            answered = Some(head.sequence & !OVERTAKES);
            has_success |= head.extras.errno == 0;
            let Completion { extras, parts, ran, .. } =
                self.outcomes.complete(request, &of_peer.target, head.extras.errno);
            (*extras, *ran) = (head.extras.clone(), Ran::of_reply(head.extras.errno));
            match Parts::empty_messages(head.parts as usize) {
                Ok(room) => *parts = room,
                Err(error) => extras.errno = error.errno(),
            }
            link.pop(
                apart,
                #[inline(always)]
                |index, part| _ = (index < parts.len()).then(|| parts.put(index, part)),
            );
            is_draining |= is_from_draining_server(extras, parts);
            let queue = if apart { link.replies() } else { link.inbox() };
            if queue.starts_with_frames()
                && self.outcomes.callers.is_empty()
                && let last @ Some(_) = of_peer.take_small_replies(&mut self.outcomes, link, apart)
            {
                (answered, has_success) = (last, true);
            }
        }
        if answered.is_some() && of_peer.by_sequence.is_empty() {
            link.note_requests_ended(answered == Some(of_peer.last_sequence));
        }
        let count = (open_before - of_peer.by_sequence.len()) as u64;
        (0..late).for_each(|_| links.count_drop(peer, DropCause::LateReply));
        links.set_awaits_reply(peer, !of_peer.by_sequence.is_empty());
        links.after_pops(peer);
        self.forget_spent_timeouts();
        Answers { last: answered, count, has_success, is_draining }
    }

    /// Completes the requests that the peer has given back without running them.
    pub fn end_returned(&mut self, links: &mut Links, peer: PeerId, returned: RangeInclusive<u64>) {
        let of_peer = self.peers.entry(peer);
        let open = of_peer.by_sequence.iter().map(|(sequence, _)| sequence);
        let mut sequences: Vec<_> = open.filter(|sequence| returned.contains(sequence)).collect();
        sequences.sort_unstable();
        self.note_time(Time::now());
        self.give_up(links, peer, sequences.iter().copied(), &Extras::returned(), &sequences);
    }

    /// Completes all the peer's requests, in the order that they were made. The `unsent` ones, whose
    /// sequences are sorted, have been withdrawn.
    pub fn fail_all(&mut self, links: &mut Links, peer: PeerId, why: &Extras, unsent: &[u64]) {
        let Some(of_peer) = self.peers.get(peer) else { return };
        let mut open: Vec<_> = of_peer.by_sequence.iter().map(|(at, it)| (it.id, at)).collect();
        open.sort_unstable();
        if !open.is_empty() {
            self.note_time(Time::now());
            self.give_up(links, peer, open.into_iter().map(|(_, sequence)| sequence), why, unsent);
        }
    }

    /// The peer has ended.
    pub fn forget(&mut self, links: &mut Links, peer: PeerId, why: &Extras, unsent: &[u64]) {
        self.fail_all(links, peer, why, unsent);
        self.peers.take(peer);
    }

    /// Completes the requests that have these ids and are open, and returns how many those were.
    pub fn cancel(&mut self, links: &mut Links, ids: &[u64]) -> usize {
        self.note_time(Time::now());
        let Outcomes { index, callers, .. } = &mut self.outcomes;
        let index = index.get_or_insert_with(|| index_of(&self.peers));
        let is_call = |&(peer, sequence): &(PeerId, u64)| {
            let request = self.peers[peer].by_sequence.get(sequence);
            request.is_some_and(|it| callers.is_call(it.id, it.user_context))
        };
        let mut found: SmallVec<[_; 1]> =
            ids.iter().filter_map(|&id| index.get(id).copied()).filter(|it| !is_call(it)).collect();
        found.sort_unstable();
        let why = Extras { errno: errno::ECANCELED, ..Extras::default() };
        for of_peer in found.chunk_by(|one, other| one.0 == other.0) {
            self.give_up(links, of_peer[0].0, of_peer.iter().map(|it| it.1), &why, &[]);
        }
        found.len()
    }

    /// Completes open requests that will not be waited for. Those that are still queued here are
    /// withdrawn, and the peer is told of the others.
    #[cold]
    fn give_up(
        &mut self,
        links: &mut Links,
        peer: PeerId,
        sequences: impl Iterator<Item = u64>,
        why: &Extras,
        unsent: &[u64],
    ) {
        let of_peer = &mut self.peers[peer];
        let ended: SmallVec<[_; 1]> =
            sequences.filter_map(|at| Some((at, of_peer.by_sequence.remove(at)?))).collect();
        let (least, most) =
            ended.iter().fold((u64::MAX, 0), |(least, most), it| (it.0.min(least), it.0.max(most)));
        let has_ended = |sequence| of_peer.by_sequence.get(sequence & !OVERTAKES).is_none();
        let withdrawn = links.withdraw(peer, least..=most, has_ended);
        let was_refused = why.exception.as_ref().is_some_and(|it| it.refusal.is_some());
        let counted_as = match why.errno {
            errno::ECANCELED => RequestTotals::CANCELLED,
            errno => errno,
        };
        let mut cancels = SmallVec::<[_; 1]>::new();
        for (mut sequence, request) in ended {
            if self.outcomes.callers.is_call(request.id, request.user_context) {
                sequence |= OVERTAKES & links[peer].sequence_mask();
            }
            let is_unsent =
                [unsent, &withdrawn].iter().any(|it| it.binary_search(&sequence).is_ok());
            let completion = self.outcomes.complete(request, &of_peer.target, counted_as);
            completion.ran = if is_unsent || was_refused { Ran::No } else { Ran::Maybe };
            completion.extras = why.clone();
            cancels.extend((!is_unsent).then_some(Control::Cancel(sequence)));
        }
        links.set_awaits_reply(peer, !of_peer.by_sequence.is_empty());
        if of_peer.by_sequence.is_empty() {
            links[peer].note_requests_ended(false);
        }
        if !cancels.is_empty() && links[peer].capabilities().takes_cancels {
            links.send_controls(peer, &cancels);
        }
        self.forget_spent_timeouts();
    }

    #[inline]
    pub fn expire(&mut self, links: &mut Links, now: Time) {
        self.start_timeouts();
        while let Some(span) = self.timeouts.pop_due(now) {
            self.expire_span(links, &span);
        }
    }

    #[cold]
    fn expire_span(&mut self, links: &mut Links, span: &Span) {
        let peer = span.peer();
        let due: SmallVec<[_; 1]> =
            span.sequences().filter(|&sequence| self.peers[peer].has(span, sequence)).collect();
        if !due.is_empty() {
            due.iter().for_each(|_| links.count_timeout(peer));
            let why = Extras { errno: errno::ETIMEDOUT, ..Extras::default() };
            self.give_up(links, peer, due.into_iter(), &why, &[]);
            explain_timeout(links, peer);
        }
    }

    #[inline(always)]
    fn forget_spent_timeouts(&mut self) {
        if self.outcomes.open == 0 {
            self.timeouts.clear();
        }
    }

    #[inline]
    pub fn prefetch(&self) {
        self.timeouts.prefetch();
        self.outcomes.completions.prefetch();
        if let Some(of_peer) = self.peers.get(0) {
            of_peer.by_sequence.prefetch();
        }
    }
}

#[inline(never)]
fn push_copies(links: &mut Links, peer: PeerId, record: &Outgoing<'_>) -> Result<()> {
    let mut copies: SmallVec<[Message; 4]> = record.parts.iter().cloned().collect();
    links.push(peer, &record.head, &mut copies)
}

#[cold]
fn index_of(peers: &PerPeer<OpenRequests>) -> SequenceMap<(PeerId, u64)> {
    let mut index = SequenceMap::default();
    for (peer, of_peer) in peers.iter() {
        of_peer.by_sequence.iter().for_each(|(sequence, it)| index.insert(it.id, (peer, sequence)));
    }
    index
}

/// A reply that shares its connection with data keeps its place behind that data.
fn explain_timeout(links: &mut Links, peer: PeerId) {
    let link = &links[peer];
    if !link.inbox().is_empty() && !link.has_reply_lane() && !link.capabilities().separates_replies
    {
        let why = error!(
            ETIMEDOUT,
            "a request timed out, and its reply may be behind records that have not been received"
        );
        links.note_failure(&Arc::clone(link.endpoint()), &why);
    }
}
