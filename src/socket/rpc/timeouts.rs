//! When open requests time out.
//!
//! Requests that are gathered into one batch share two readings of the clock. The deadline that
//! their peer is told counts from before the first. Their timeouts count from after the last, so
//! they are never early, and at most about 2 ms late. A request by itself needs only one reading.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use crate::link::PeerId;
use crate::socket::peers::PerPeer;
use crate::sys::{Time, prefetch_storage, rarely};

/// A shorter timeout would feel those milliseconds, so it starts at once.
const SHARED_MIN_MS: u32 = 1000;
/// Entries whose requests have all been answered are left until they outnumber the open ones so.
const STALE_FACTOR: usize = 4;
const STALE_MIN: usize = 1024;

/// Consecutive requests to one peer, which time out together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// Until its clock is started, the deadline that the peer is told.
    due: Time,
    /// A request with a later id is another peer's, or has a sequence that came round again.
    last_id: u64,
    peer: PeerId,
    first: u64,
    end: u64,
    timeout_ms: u32,
}

impl Span {
    pub fn peer(&self) -> PeerId {
        self.peer
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    pub fn sequences(&self) -> Range<u64> {
        self.first..self.end
    }
}

pub struct Timeouts {
    running: BinaryHeap<Reverse<Span>>,
    /// That of the first that is running, which every call on the socket asks for.
    earliest: Time,
    /// Those whose clock has not been started, and where each peer's last one may be among them.
    unstarted: Vec<Span>,
    places: PerPeer<u32>,
    last_start: Time,
    /// The reading that [`Self::clock`] took last.
    began: Time,
}

impl Default for Timeouts {
    fn default() -> Self {
        let (running, unstarted, places) = Default::default();
        Self {
            running,
            earliest: Time::NEVER,
            unstarted,
            places,
            last_start: Time::ZERO,
            began: Time::ZERO,
        }
    }
}

impl Timeouts {
    /// The time from which the deadline of the next request counts.
    #[inline(always)]
    pub fn clock(&mut self, timeout_ms: u32) -> Time {
        if self.unstarted.is_empty() || timeout_ms < SHARED_MIN_MS {
            self.began = Time::now();
        }
        self.began
    }

    /// The span that such a request would join, sharing the clock of the one before it.
    #[inline(always)]
    pub fn continuation(
        &mut self,
        peer: PeerId,
        sequence: u64,
        timeout_ms: u32,
    ) -> Option<Continuation<'_>> {
        let span = self.unstarted.get_mut(*self.places.get(peer)? as usize)?;
        ((span.peer, span.end, span.timeout_ms) == (peer, sequence, timeout_ms))
            .then_some(Continuation(span))
    }

    /// Its clock runs from the next [`Self::start`], which comes with the write of its batch.
    /// [`Self::clock`] has just been asked for it.
    #[inline(always)]
    pub fn add(&mut self, peer: PeerId, sequence: u64, id: u64, timeout_ms: u32) {
        if let Some(continuation) = self.continuation(peer, sequence, timeout_ms) {
            return continuation.add(id);
        }
        *self.places.entry(peer) = self.unstarted.len() as u32;
        let (first, end) = (sequence, sequence + 1);
        self.unstarted.push(Span {
            due: self.began.after_ms(timeout_ms),
            last_id: id,
            peer,
            first,
            end,
            timeout_ms,
        });
        if timeout_ms < SHARED_MIN_MS {
            self.start_at(self.began);
        }
    }

    /// Starts the clock of the requests that have none yet.
    #[inline]
    pub fn start(&mut self) {
        match &self.unstarted[..] {
            [] => {}
            [only] if only.end - only.first == 1 => self.start_at(self.began),
            _ => self.start_at(Time::now()),
        }
    }

    #[inline]
    fn start_at(&mut self, now: Time) {
        self.last_start = now;
        for span in self.unstarted.drain(..) {
            let due = now.after_ms(span.timeout_ms);
            self.running.push(Reverse(Span { due, ..span }));
            self.earliest = self.earliest.min(due);
        }
    }

    /// When [`Self::start`] last read the clock.
    #[inline]
    pub fn last_start(&self) -> Time {
        self.last_start
    }

    #[inline]
    pub fn earliest(&self) -> Time {
        self.earliest
    }

    fn find_earliest(&mut self) {
        self.earliest = self.running.peek().map_or(Time::NEVER, |span| span.0.due);
    }

    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<Span> {
        if self.earliest > now {
            return None;
        }
        let Reverse(span) = self.running.pop()?;
        self.find_earliest();
        Some(span)
    }

    #[inline]
    pub fn clear(&mut self) {
        self.running.clear();
        self.unstarted.clear();
        self.earliest = Time::NEVER;
    }

    /// Keeps the entries in proportion to the `open` requests.
    #[inline(always)]
    pub fn sweep(&mut self, open: usize, has_open: impl Fn(&Span) -> bool) {
        if self.running.len() > STALE_MIN + STALE_FACTOR * open {
            rarely(|| self.running.retain(|span| has_open(&span.0)));
            self.find_earliest();
        }
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch_storage(self.running.as_slice());
        prefetch_storage(&self.unstarted);
        self.places.prefetch();
    }
}

pub struct Continuation<'a>(&'a mut Span);

impl Continuation<'_> {
    #[inline(always)]
    pub fn expires(&self) -> Time {
        self.0.due
    }

    #[inline(always)]
    pub fn add(self, id: u64) {
        (self.0.end, self.0.last_id) = (self.0.end + 1, id);
    }
}
