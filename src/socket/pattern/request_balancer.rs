//! Which of a DEALER's several peers keep up with their requests.
//!
//! The load balancer names peers in weighted order. Each is compared with one other, the *leader*:
//! the quickest that has been seen. One that is far behind it, has stopped answering or only fails
//! is *passed over*. It leaves the rounds for requests until it answers or until the next review,
//! and is then judged again. So a choice looks at two peers, however many there are.

use std::collections::VecDeque;
use std::time::Duration;

use super::load_balancer::LoadBalancer;
use super::load_reports::LoadReports;
use super::pace::Pace;
use crate::link::{Links, PeerId};
use crate::protocol::Load;
use crate::socket::peers::PerPeer;
use crate::socket::rpc::requester::{Answers, Requester};
use crate::sys::Time;

/// A peer keeps up while its wait is within this many times the leader's, and the slack. Anything
/// tighter would give up the weighted order for the scheduler's noise.
const BEHIND_FACTOR: u64 = 4;
const BEHIND_SLACK_NS: u64 = 500_000;
/// Those that are passed over are judged again this often, and less often if they are many.
const REVIEW: Duration = Duration::from_millis(20);
const REVIEW_EACH: Duration = Duration::from_micros(100);
/// How often a silent peer is asked for its load.
const ASK_INTERVAL: Duration = Duration::from_millis(100);
/// A broker takes back what may wait this long at one worker while another is idle. The time
/// doubles with each recall until a request succeeds, lest one be passed back and forth for ever.
const RECALL_WAIT_NS: u64 = 1_000_000;

#[derive(Default)]
pub struct RequestBalancer {
    members: PerPeer<Member>,
    leader: Option<PeerId>,
    /// Until some request has succeeded, there is nothing to compare with.
    has_seen_success: bool,
    tolerance: Tolerance,
    /// May also name some that have come back since.
    passed_over: Vec<PeerId>,
    next_review: Time,
    /// Those with requests that the clock has not been read for, and its last reading that counted.
    unclocked: Vec<PeerId>,
    clocked_at: Time,
    /// For a broker: the peers that were idle when last seen, the longest first.
    idle: Option<VecDeque<PeerId>>,
    queues: Queues,
    recalls_since_success: u32,
}

#[derive(Default)]
struct Member {
    pace: Pace,
    reports: LoadReports,
    is_passed_over: bool,
    is_unclocked: bool,
    is_listed_idle: bool,
    /// It has been sent a request since the last recall.
    may_hold_requests: bool,
}

/// Who is taken, when no better peer can be.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Tolerance {
    #[default]
    KeepingUp,
    Slow,
    Failing,
    Any,
}

/// The sum of recent load reports from the peers that keep up.
#[derive(Default)]
pub struct Queues {
    pub reports: usize,
    pub running: usize,
    pub waiting: usize,
    /// How many waiting requests would only keep those peers busy.
    pub short: usize,
}

/// Choosing.
impl RequestBalancer {
    /// For the fast path: whether the peer may be taken with nothing else to do.
    #[inline(always)]
    pub fn admits_at_once(&mut self, requester: &Requester, peer: PeerId) -> bool {
        let now = self.catch_up(requester);
        !self.is_review_due(now) && self.keeps_up(requester, peer, now)
    }

    /// The peer for a request, and whether it is the winner of the coming round.
    pub fn choose(
        &mut self,
        order: &mut LoadBalancer,
        links: &mut Links,
        requester: &Requester,
    ) -> Option<(PeerId, bool)> {
        let now = self.catch_up(requester);
        self.review_if_due(order, now);
        loop {
            let winner = order.peek(true)?;
            if !self.admits(order, links, requester, winner, now) {
                continue;
            }
            let is_busy = requester.open_to(winner) > 0;
            let idle = if is_busy { self.idle_peer(order, links, requester, now) } else { None };
            return Some(idle.map_or((winner, true), |idle| (idle, false)));
        }
    }

    pub fn is_down(&self, requester: &Requester, peer: PeerId) -> bool {
        self.members[peer].pace.is_down(requester.open_to(peer), requester.latest_time())
    }

    /// Whether the peer is likely to answer a second try within `left`, with a quarter to spare.
    /// The request has `used` some time elsewhere, which is the guess for a peer that is unknown.
    pub fn is_in_time(
        &self,
        requester: &Requester,
        peer: PeerId,
        used: Duration,
        left: Duration,
    ) -> bool {
        let (pace, open) = (&self.members[peer].pace, requester.open_to(peer));
        let now = requester.latest_time();
        !pace.has_stopped(open, now) && pace.likely_wait(open, used, now) <= left - left / 4
    }

    /// No peer that keeps up can take a request. Takes slow ones back. Unless a better one
    /// `is_only_full`, failing ones come next, and stopped ones last. False if nothing changes.
    pub fn relent(&mut self, order: &mut LoadBalancer, is_only_full: bool) -> bool {
        self.tolerance = match self.tolerance {
            _ if self.passed_over.is_empty() => return false,
            Tolerance::KeepingUp => Tolerance::Slow,
            Tolerance::Slow if !is_only_full => Tolerance::Failing,
            Tolerance::Failing if !is_only_full => Tolerance::Any,
            _ => return false,
        };
        self.take_all_back(order);
        true
    }

    #[inline(always)]
    fn keeps_up(&mut self, requester: &Requester, peer: PeerId, now: Time) -> bool {
        let (pace, open) = (&self.members[peer].pace, requester.open_to(peer));
        if !self.has_seen_success || self.tolerance == Tolerance::Any {
            return true;
        }
        if pace.is_down(open, now) {
            return self.tolerance == Tolerance::Failing && !pace.has_stopped(open, now);
        }
        let wait = pace.least_wait(open, now);
        if wait <= BEHIND_SLACK_NS || self.tolerance >= Tolerance::Slow {
            return true;
        }
        let best = self.challenge_leader(requester, peer, now);
        best.is_none_or(|best| wait - BEHIND_SLACK_NS <= best.saturating_mul(BEHIND_FACTOR))
    }

    /// Makes the peer the leader if it is quicker. Returns the leader's wait.
    fn challenge_leader(&mut self, requester: &Requester, peer: PeerId, now: Time) -> Option<u64> {
        let waits = self.leader.into_iter().chain([peer]).filter_map(|peer| {
            Some((self.members[peer].pace.mean_wait(requester.open_to(peer), now)?, peer))
        });
        let (wait, leader) = waits.min().unzip();
        self.leader = leader;
        wait
    }

    /// Whether a candidate gets the next request. If not, it is passed over.
    fn admits(
        &mut self,
        order: &mut LoadBalancer,
        links: &mut Links,
        requester: &Requester,
        peer: PeerId,
        now: Time,
    ) -> bool {
        let open = requester.open_to(peer);
        if self.keeps_up(requester, peer, now) || self.members[peer].pace.is_due_a_trial(open, now)
        {
            return true;
        }
        let Member { pace, reports, is_passed_over, .. } = &mut self.members[peer];
        let is_silent = pace.silence(open, now) > REVIEW.as_nanos() as u64;
        if is_silent && now >= reports.asked_at() + ASK_INTERVAL {
            reports.ask(links, peer, false, now);
        }
        *is_passed_over = true;
        self.leader.take_if(|leader| *leader == peer);
        order.set_takes_requests(peer, false);
        if self.passed_over.is_empty() && self.tolerance == Tolerance::KeepingUp {
            self.next_review = self.next_review.max(now + REVIEW);
        }
        self.passed_over.push(peer);
        false
    }

    #[inline(always)]
    fn is_review_due(&self, now: Time) -> bool {
        now >= self.next_review
            && (!self.passed_over.is_empty() || self.tolerance != Tolerance::KeepingUp)
    }

    #[inline]
    fn review_if_due(&mut self, order: &mut LoadBalancer, now: Time) {
        if self.is_review_due(now) {
            self.tolerance = Tolerance::KeepingUp;
            let count = self.take_all_back(order);
            self.next_review = now + REVIEW + REVIEW_EACH * count;
        }
    }

    /// Returns how many there were.
    fn take_all_back(&mut self, order: &mut LoadBalancer) -> u32 {
        let mut count = 0;
        while let Some(peer) = self.passed_over.pop() {
            count += u32::from(self.take_back(order, peer));
        }
        count
    }

    /// Whether it had been passed over.
    #[inline]
    fn take_back(&mut self, order: &mut LoadBalancer, peer: PeerId) -> bool {
        let was_passed_over = std::mem::take(&mut self.members[peer].is_passed_over);
        if was_passed_over {
            order.set_takes_requests(peer, true);
            self.list_as_idle(peer);
        }
        was_passed_over
    }
}

/// Keeping track.
impl RequestBalancer {
    /// Must come after the peer has joined the order.
    pub fn attach(&mut self, order: &LoadBalancer, peer: PeerId) {
        self.members.entry(peer);
        // A peer that was alone has not been timed, so its times are out of date.
        if let [one, other] = *order.peers() {
            for peer in [one, other] {
                self.members[peer].pace.forget_times();
                self.list_as_idle(peer);
            }
        }
    }

    /// Must come before the peer leaves the order.
    pub fn detach(&mut self, order: &mut LoadBalancer, peer: PeerId) {
        self.take_all_back(order);
        self.leader.take_if(|leader| *leader == peer);
        // Its number may stay in the lists, which do no harm to a later peer that has it.
        let Member { is_unclocked, is_listed_idle, .. } = self.members[peer];
        self.members[peer] = Member { is_unclocked, is_listed_idle, ..Member::default() };
    }

    pub fn set_available(&mut self, peer: PeerId, is_available: bool) {
        if is_available {
            self.tolerance = self.tolerance.min(Tolerance::Slow);
            self.list_as_idle(peer);
        } else {
            self.leader.take_if(|leader| *leader == peer);
        }
    }

    #[inline]
    pub fn prefetch(&self) {
        self.members.prefetch();
    }

    /// The peer has just been sent a request.
    #[inline(always)]
    pub fn note_request(&mut self, requester: &Requester, peer: PeerId) {
        let member = &mut self.members[peer];
        let (sequence, open) = (requester.last_sequence(peer), requester.open_to(peer));
        member.pace.note_request(sequence, open, |sequence| requester.is_open(peer, sequence));
        member.may_hold_requests = true;
        if !std::mem::replace(&mut member.is_unclocked, true) {
            self.unclocked.push(peer);
        }
    }

    /// A lone peer is not timed. But when another has come, it matters whether this one is down,
    /// and what it holds may be recalled.
    #[inline(always)]
    pub fn note_lone_request(&mut self, requester: &Requester, peer: PeerId) {
        let member = &mut self.members[peer];
        member.pace.note_untimed_request(requester.latest_time());
        member.may_hold_requests = true;
    }

    #[inline(always)]
    pub fn note_lone_answers(&mut self, requester: &Requester, peer: PeerId, answers: &Answers) {
        // What it still holds is left out, as it may be a server that answers out of order.
        self.members[peer].pace.note_untimed_answers(answers, 0, requester.latest_time());
        self.has_seen_success |= answers.has_success;
    }

    /// Gives the latest requests the time at which their timeouts started, if they have. Returns
    /// the latest time that the socket knows.
    #[inline(always)]
    fn catch_up(&mut self, requester: &Requester) -> Time {
        let started = requester.last_start();
        if std::mem::replace(&mut self.clocked_at, started) != started {
            for peer in self.unclocked.drain(..) {
                self.members[peer].is_unclocked = false;
                self.members[peer].pace.note_clock(started);
            }
        }
        requester.latest_time()
    }

    pub fn note_answers(
        &mut self,
        order: &mut LoadBalancer,
        links: &mut Links,
        requester: &Requester,
        peer: PeerId,
        answers: &Answers,
    ) {
        let now = self.catch_up(requester).max(links[peer].last_read());
        let (pace, open) = (&mut self.members[peer].pace, requester.open_to(peer));
        let was_down = pace.is_down(open, now);
        pace.note_answers(answers, open, |sequence| requester.is_open(peer, sequence), now);
        self.welcome_back(order, links, peer, was_down);
        let needed = if answers.are_failures() { Tolerance::Failing } else { Tolerance::Slow };
        self.tolerance = self.tolerance.min(needed);
        if open == 0 {
            self.list_as_idle(peer);
        }
        if answers.has_success && order.is_candidate(peer) {
            (self.has_seen_success, self.recalls_since_success) = (true, 0);
            self.challenge_leader(requester, peer, now);
        }
    }

    /// Returns whether the peer has returned requests that were recalled.
    pub fn note_load(
        &mut self,
        order: &mut LoadBalancer,
        links: &mut Links,
        requester: &Requester,
        peer: PeerId,
        load: &Load,
    ) -> bool {
        self.catch_up(requester);
        let (now, open) = (Time::now(), requester.open_to(peer));
        let Member { pace, reports, is_passed_over, may_hold_requests, .. } =
            &mut self.members[peer];
        *may_hold_requests |= load.waiting > 0 && load.returned.is_none();
        let reading = reports.read(load, Duration::from_nanos(pace.silence(open, now)), now);
        if !*is_passed_over && !reading.is_absent && order.is_candidate(peer) {
            self.queues.reports += 1;
            self.queues.running += load.running as usize;
            self.queues.waiting += load.waiting as usize;
            self.queues.short += reading.short_queue;
        }
        if reading.is_serving {
            let was_down = pace.is_down(open, now);
            pace.note_progress(open, now);
            self.tolerance = self.tolerance.min(Tolerance::Failing);
            self.welcome_back(order, links, peer, was_down);
            self.list_as_idle(peer);
        }
        let has_returned = load.returned.is_some() && self.members[peer].reports.has_recalled();
        self.recalls_since_success += u32::from(has_returned);
        has_returned
    }

    #[inline]
    fn welcome_back(
        &mut self,
        order: &mut LoadBalancer,
        links: &mut Links,
        peer: PeerId,
        was_down: bool,
    ) {
        if self.take_back(order, peer) && was_down {
            // Requests may be waiting for room at the other peers.
            links.announce_room(peer);
        }
    }
}

/// For a broker, whose workers usually run one job at a time.
impl RequestBalancer {
    pub fn set_prefers_idle(&mut self, order: &LoadBalancer, prefers_idle: bool) {
        for peer in self.idle.take().into_iter().flatten() {
            self.members[peer].is_listed_idle = false;
        }
        self.idle = prefers_idle.then(VecDeque::new);
        order.peers().iter().for_each(|&peer| self.list_as_idle(peer));
    }

    #[inline]
    fn list_as_idle(&mut self, peer: PeerId) {
        if let Some(idle) = &mut self.idle
            && !std::mem::replace(&mut self.members[peer].is_listed_idle, true)
        {
            idle.push_back(peer);
        }
    }

    #[inline]
    fn idle_peer(
        &mut self,
        order: &mut LoadBalancer,
        links: &mut Links,
        requester: &Requester,
        now: Time,
    ) -> Option<PeerId> {
        loop {
            let peer = *self.idle.as_ref()?.front()?;
            if order.is_candidate(peer)
                && requester.open_to(peer) == 0
                && !self.members[peer].pace.owes_answer()
                && self.admits(order, links, requester, peer, now)
            {
                return Some(peer);
            }
            self.idle.as_mut()?.pop_front();
            self.members[peer].is_listed_idle = false;
        }
    }

    /// If a peer is idle, has the others return the requests that they have not begun. With
    /// `asks_all`, every peer is asked for its load. Returns the reports since the last time, and
    /// whether a peer is idle.
    pub fn survey(
        &mut self,
        order: &mut LoadBalancer,
        links: &mut Links,
        requester: &Requester,
        may_recall: bool,
        asks_all: bool,
        now: Time,
    ) -> (Queues, bool) {
        self.catch_up(requester);
        self.review_if_due(order, now);
        let has_idle = self.idle_peer(order, links, requester, now).is_some();
        let recall_wait = RECALL_WAIT_NS << self.recalls_since_success.min(10);
        for &peer in if has_idle || asks_all { order.peers() } else { &[] } {
            let Member { pace, reports, may_hold_requests, .. } = &mut self.members[peer];
            let open = requester.open_to(peer);
            let recall = (may_recall && has_idle && *may_hold_requests && open > 0)
                && pace.longest_wait(open, now) >= recall_wait;
            if (recall || asks_all) && reports.ask(links, peer, recall, now) {
                *may_hold_requests &= !recall;
            }
        }
        (std::mem::take(&mut self.queues), has_idle)
    }
}
