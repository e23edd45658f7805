//! Which full subscribers a blocking publish waits for, and for how long.
//!
//! A publish waits for the fastest subscriber, unless that one has stalled. Waiting for any other
//! would delay the rest, so those get only a short wait, called a grace, out of a limited budget.
//! After that they rely on the backlog and the [`Pacer`].

use std::time::Duration;

use foldhash::HashSet;
use slab::Slab;

use super::fan_out::{FanOut, has_backlog};
use super::pacer::Pacer;
use crate::link::{Links, PeerId};
use crate::socket::peers::PerPeer;
use crate::sys::Time;

/// The pacer runs, and reads the clock, each time this many bytes have gone into the backlog.
const PACER_STEP: usize = 64 << 10;
/// The grace before a subscriber starts to use the backlog. It lets subscribers of similar speed go
/// on sharing their batches.
const LAG_GRACE: Duration = Duration::from_millis(10);
/// The grace before it misses a record, and the most that the budget holds.
const MISS_GRACE: Duration = Duration::from_millis(100);
/// With no backlog, graces may go this far over the budget. A subscriber that has stopped reading
/// looks like the fastest until its buffers are full, and those that read must not miss records for it.
const RESERVE: Duration = Duration::from_secs(1);
/// A smaller budget is not used, since a timer's overrun would be much of it.
const GRACE_MIN: Duration = Duration::from_millis(5);
/// A subscriber that has missed a record gets no grace for this long.
const AFTER_MISS: Duration = Duration::from_secs(1);
/// A subscriber counts as active for `ACTIVE` after it was sent something, and a wait would delay
/// it. The first time it is noticed, that may have been long ago, so it counts only for
/// `ACTIVE_AT_FIRST`.
const ACTIVE_AT_FIRST: Duration = Duration::from_millis(20);
const ACTIVE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct PublishWaits {
    subscribers: PerPeer<SubscriberState>,
    pacer: Pacer,
    /// The last subscriber that was found to be active and to keep up.
    leader: PeerId,
    /// The time left for graces. It grows by all the time spent outside them, so graces take at
    /// most half of the publisher's time.
    budget: Duration,
    budget_at: Time,
    /// How much of the [`RESERVE`] has been used since the budget was last renewed.
    overspent: Duration,
    /// For each publish that waits under `ZLINK_PUB_OPT_NODROP`, the subscribers that were full at
    /// its last try.
    awaited: Slab<Vec<PeerId>>,
}

#[derive(Default)]
struct SubscriberState {
    /// It took nothing during a whole wait, and has taken nothing since.
    is_stalled: bool,
    active_until: Time,
    /// It has been full since the budget was last renewed.
    was_full: bool,
}

/// Changes whenever the subscriber takes something.
#[derive(PartialEq)]
pub struct Progress(PeerId, u64, usize);

fn progress_of(links: &Links, peer: PeerId) -> Progress {
    Progress(peer, links[peer].traffic().sent_records, links.queued_bytes(peer))
}

impl PublishWaits {
    pub fn attach(&mut self, peer: PeerId) {
        self.subscribers.entry(peer);
    }

    pub fn detach(&mut self, peer: PeerId) {
        self.subscribers.take(peer);
    }

    pub fn note_room(&mut self, peer: PeerId) {
        self.subscribers[peer].is_stalled = false;
    }

    /// A publish begins to wait until no subscriber is full. Returns its key.
    pub fn begin_lossless(&mut self, fan_out: &FanOut) -> usize {
        self.awaited.insert(fan_out.full().to_vec())
    }

    /// It has tried again. Returns whether it has to go on waiting.
    pub fn retry_lossless(&mut self, key: usize, fan_out: &FanOut) -> bool {
        fan_out.full().clone_into(&mut self.awaited[key]);
        !fan_out.full().is_empty()
    }

    pub fn end_lossless(&mut self, key: usize) {
        self.awaited.remove(key);
    }

    /// Whether the current publication would take room that such a publish has been waiting for.
    pub fn takes_awaited_room(&self, fan_out: &FanOut) -> bool {
        let awaited: HashSet<_> = self.awaited.iter().flat_map(|(_, peers)| peers).collect();
        fan_out.takers().iter().any(|peer| awaited.contains(peer))
    }

    /// When the pause that slows the publisher down ends, if one is due.
    pub fn pause(&mut self, fan_out: &mut FanOut, now: Time) -> Option<Time> {
        if fan_out.backlog().growth() < PACER_STEP {
            return None;
        }
        // Steps in which nobody lagged were not counted, so a round cannot go on across them.
        if fan_out.backlog().cost() <= 2 * PACER_STEP {
            self.pacer = Pacer::default();
        }
        let needs_time = fan_out.backlog().is_under_pressure();
        Some(self.pacer.step(fan_out.take_backlog_growth(), needs_time, now)).filter(|&it| it > now)
    }

    pub fn end_pause(&mut self, now: Time) {
        self.pacer.resume(now);
        self.budget_at = now;
    }

    /// Whether to wait for the fastest subscriber: nobody can take the record, some full subscriber
    /// has not stalled, and the wait would delay no other.
    pub fn awaits_fastest(&mut self, links: &Links, fan_out: &mut FanOut, began: Time) -> bool {
        fan_out.takers().is_empty()
            && fan_out.full().iter().any(|&peer| !self.subscribers[peer].is_stalled)
            && !self.does_another_keep_up(links, fan_out, began)
    }

    /// Whether a subscriber of other topics is being published to, and has room.
    fn does_another_keep_up(&mut self, links: &Links, fan_out: &mut FanOut, now: Time) -> bool {
        let keeps_up = |state: &SubscriberState, peer| {
            now < state.active_until && links[peer].is_live() && !links[peer].is_blocked()
        };
        if self.subscribers.get(self.leader).is_some_and(|state| keeps_up(state, self.leader)) {
            return true;
        }
        let mut is_found = false;
        for (peer, _) in links.peers().filter(|(_, link)| link.is_live()) {
            let Some(state) = self.subscribers.get_mut(peer) else { continue };
            if fan_out.take_was_served(peer) {
                let is_regular = now < state.active_until + ACTIVE;
                state.active_until = now + if is_regular { ACTIVE } else { ACTIVE_AT_FIRST };
            }
            if keeps_up(state, peer) {
                (self.leader, is_found) = (peer, true);
            }
        }
        is_found
    }

    /// Before waiting for the fastest. The result is for [`Self::mark_stalled`].
    pub fn begin_wait(&mut self, links: &Links, fan_out: &FanOut) -> Vec<Progress> {
        self.pacer.note_fastest_full();
        fan_out.full().iter().map(|&peer| progress_of(links, peer)).collect()
    }

    /// The wait for the fastest has run out.
    pub fn mark_stalled(&mut self, links: &Links, fan_out: &FanOut, before: &[Progress]) {
        for before in before.iter().filter(|it| fan_out.full().contains(&it.0)) {
            self.subscribers[before.0].is_stalled |= progress_of(links, before.0) == *before;
        }
    }

    /// The longest grace that some subscriber may have before a record of this cost is sent.
    pub fn grace(
        &self,
        links: &Links,
        fan_out: &FanOut,
        cost: usize,
        now: Time,
    ) -> Option<Duration> {
        let recently = Time(now.0.saturating_sub(AFTER_MISS.as_nanos() as u64));
        let deserves =
            |peer| !self.subscribers[peer].is_stalled && !fan_out.has_missed_since(peer, recently);
        let (backlog, mut full) = (fan_out.backlog(), fan_out.full().iter().copied());
        if fan_out.full().is_empty() {
            None
        } else if !has_backlog(links) {
            full.any(deserves).then_some(MISS_GRACE)
        } else if !backlog.has_room(cost) && backlog.at_risk(cost).any(deserves) {
            Some(MISS_GRACE)
        } else {
            let is_new = full.any(|peer| !backlog.is_lagging(peer) && deserves(peer));
            (is_new && !backlog.is_under_pressure()).then_some(LAG_GRACE)
        }
    }

    /// When the grace that begins now ends, if there is one.
    pub fn begin_grace(
        &mut self,
        links: &Links,
        fan_out: &FanOut,
        cost: usize,
        now: Time,
    ) -> Option<Time> {
        let grace = self.grace(links, fan_out, cost, now)?;
        self.budget = MISS_GRACE.min(self.budget + now.since(self.budget_at));
        self.budget_at = self.budget_at.max(now);
        let reserve = if has_backlog(links) { Duration::ZERO } else { RESERVE };
        let available = self.budget + reserve.saturating_sub(self.overspent);
        (available >= GRACE_MIN).then(|| now + grace.min(available))
    }

    pub fn end_grace(&mut self, now: Time) {
        let spent = now.since(self.budget_at);
        self.overspent += spent.saturating_sub(self.budget);
        self.budget = self.budget.saturating_sub(spent);
        self.budget_at = now;
    }

    /// With no backlog there is no way to see how much faster one subscriber is than another. Those
    /// that all fill up in turn are taken to be alike, and waiting for them spends no budget.
    pub fn renew_budget_if_alike(&mut self, links: &Links, fan_out: &FanOut, cost: usize) {
        for &peer in fan_out.full() {
            // A few large records fill the queue of any subscriber.
            self.subscribers[peer].was_full |= cost <= links[peer].send_limit() / 4;
        }
        let audience = || fan_out.takers().iter().chain(fan_out.full());
        if audience().all(|&peer| self.subscribers[peer].was_full) {
            audience().for_each(|&peer| self.subscribers[peer].was_full = false);
            (self.budget, self.overspent) = (MISS_GRACE, Duration::ZERO);
        }
    }
}
