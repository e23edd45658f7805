//! What becomes of a publication for each subscriber that wants it: it is queued, held or missed.

use std::mem;
use std::time::Duration;

use super::conflated::Conflated;
use super::push_own;
use super::shared_backlog::SharedBacklog;
use crate::error::Result;
use crate::link::{DropCause, Links, PeerId, SharedEncoding};
use crate::message::{Head, Kind, Message};
use crate::options::{Opt, SocketType};
use crate::protocol::Control;
use crate::runtime::log::Level;
use crate::socket::peers::PerPeer;
use crate::sys::Time;

/// A subscriber that has room is told of its misses after this delay, so that one notice covers
/// many.
const NOTICE_DELAY: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct FanOut {
    subscribers: PerPeer<SubscriberState>,
    /// The subscribers that match the current publication, in three groups: those who take it now,
    /// those who have no room for it, and those whose size limit it exceeds.
    takers: Vec<PeerId>,
    full: Vec<PeerId>,
    too_small: Vec<PeerId>,
    /// The range of record sizes that would give the same three groups. `None` if all are takers.
    divided_sizes: Option<(usize, usize)>,
    backlog: SharedBacklog,
    encoded: SharedEncoding,
    notices_due: Option<Time>,
}

#[derive(Default)]
struct SubscriberState {
    /// With conflation: what has been published since the kernel stopped taking its bytes.
    conflated: Conflated,
    /// The misses that it has not been told of, and when it was last told of some.
    untold: u64,
    told_at: Time,
    has_been_too_small: bool,
    /// It has taken a record since [`FanOut::take_was_served`].
    was_served: bool,
}

#[inline]
fn conflates(links: &Links) -> bool {
    links.options().conflate && links.options().socket_type == SocketType::Pub
}

/// If the program has set a send limit, subscribers get their queue and no backlog.
#[inline]
pub fn has_backlog(links: &Links) -> bool {
    !links.options().is_set(Opt::Sndhwm)
}

impl SubscriberState {
    #[inline]
    fn miss(&mut self, links: &mut Links, peer: PeerId, records: usize) {
        self.untold += records as u64;
        links.count_peer_drops(peer, DropCause::SubscriberFull, records);
    }

    fn tell_misses(&mut self, links: &mut Links, peer: PeerId) {
        while self.untold > 0 {
            let records = u32::try_from(self.untold).unwrap_or(u32::MAX);
            (self.untold, self.told_at) = (self.untold - u64::from(records), Time::now());
            links.send_control(peer, Control::Missed(records));
        }
    }

    fn send_conflated(&mut self, links: &mut Links, peer: PeerId) {
        while let Some(mut record) = self.conflated.pop() {
            push_own(links, peer, Kind::Data, &mut record);
        }
    }
}

/// One publication.
impl FanOut {
    /// Divides the audience by what would become of this record.
    #[inline]
    pub fn sort(&mut self, links: &mut Links, audience: &[PeerId], head: &Head) {
        self.takers.clear();
        self.full.clear();
        self.too_small.clear();
        let conflates = conflates(links);
        for &peer in audience {
            if head.bytes > links[peer].max_record() {
                self.too_small.push(peer);
            } else if !self.backlog.is_lagging(peer)
                && (links.has_room(peer, head.cost()) || conflates && links.await_drained(peer))
            {
                self.takers.push(peer);
            } else {
                self.full.push(peer);
            }
        }
    }

    #[inline]
    pub fn takers(&self) -> &[PeerId] {
        &self.takers
    }

    #[inline]
    pub fn full(&self) -> &[PeerId] {
        &self.full
    }

    /// Does what [`Self::sort`] has decided.
    #[inline]
    pub fn send(&mut self, links: &mut Links, head: &Head, record: &[Message]) -> Result<()> {
        let (conflates, mut sent) = (conflates(links), Ok(()));
        for &peer in &self.takers {
            let subscriber = &mut self.subscribers[peer];
            subscriber.was_served = true;
            // A connection can be writable for a moment before what was held for it goes out.
            if subscriber.conflated.is_empty() && !(conflates && links.await_drained(peer)) {
                sent = sent.and_then(|()| links.push_shared(peer, head, record, &mut self.encoded));
                continue;
            }
            let limit = links[peer].send_limit();
            if !subscriber.conflated.has_room(&record[0], limit, has_backlog(links)) {
                subscriber.miss(links, peer, 1);
            } else if subscriber.conflated.push(record.to_vec()) {
                links.count_drop(peer, DropCause::Conflated);
            }
        }
        self.encoded.clear();
        self.divided_sizes = None;
        if !self.full.is_empty() || !self.too_small.is_empty() {
            self.send_to_others(links, head, record);
        }
        sent
    }

    #[inline(never)]
    fn send_to_others(&mut self, links: &mut Links, head: &Head, record: &[Message]) {
        let Self { subscribers, full, too_small, backlog, notices_due, .. } = self;
        if !full.is_empty() && has_backlog(links) {
            backlog.make_room(head.cost(), |peer, lost| subscribers[peer].miss(links, peer, lost));
            backlog.set_readers(full);
        }
        for &peer in too_small.iter() {
            notices_due.get_or_insert_with(|| Time::now() + NOTICE_DELAY);
            if !mem::replace(&mut subscribers[peer].has_been_too_small, true) {
                let limit = links[peer].max_record();
                links.log_peer(
                    Level::Warn,
                    peer,
                    format_args!("misses records over its {} ({limit})", Opt::Maxmsgsize),
                );
            }
        }
        let limit = |&peer: &PeerId| links[peer].max_record();
        self.divided_sizes = Some((
            too_small.iter().map(limit).max().map_or(0, |largest| largest + 1),
            full.iter().map(limit).min().unwrap_or(usize::MAX),
        ));
        self.hold_or_miss(links, head, record);
    }

    fn hold_or_miss(&mut self, links: &mut Links, head: &Head, record: &[Message]) {
        let is_held = !self.full.is_empty() && has_backlog(links);
        if is_held {
            self.backlog.hold(record, head.cost());
        }
        for &peer in self.too_small.iter().chain(if is_held { &[][..] } else { &self.full }) {
            self.subscribers[peer].miss(links, peer, 1);
        }
    }

    /// Sends another record to the same subscribers as the last one. Returns false, having done
    /// nothing, if they would have to be sorted again.
    #[inline(always)]
    pub fn extend_run(&mut self, links: &mut Links, head: &Head, record: &[Message]) -> bool {
        match self.divided_sizes {
            None => links.extend_run(head, record),
            Some(sizes) => self.extend_divided_run(links, head, record, sizes),
        }
    }

    #[inline(never)]
    fn extend_divided_run(
        &mut self,
        links: &mut Links,
        head: &Head,
        record: &[Message],
        (least, most): (usize, usize),
    ) -> bool {
        let is_sent = (least..=most).contains(&head.bytes)
            && (self.full.is_empty() || self.backlog.has_room(head.cost()))
            && links.extend_run(head, record);
        if is_sent {
            self.hold_or_miss(links, head, record);
        }
        is_sent
    }
}

/// Each subscriber.
impl FanOut {
    pub fn attach(&mut self, peer: PeerId) {
        self.subscribers.entry(peer);
    }

    pub fn detach(&mut self, links: &mut Links, peer: PeerId) {
        links.count_drops(DropCause::Unsent, self.held_for(peer).0);
        self.backlog.give_all(&[peer], |_, _| {});
        self.subscribers.take(peer);
    }

    #[inline]
    pub fn backlog(&self) -> &SharedBacklog {
        &self.backlog
    }

    pub fn take_backlog_growth(&mut self) -> usize {
        self.backlog.take_growth()
    }

    /// How many records wait outside its queue, and the cost of those in the backlog.
    pub fn held_for(&self, peer: PeerId) -> (usize, usize) {
        let (records, cost) = self.backlog.held_for(peer);
        (records + self.subscribers.get(peer).map_or(0, |it| it.conflated.len()), cost)
    }

    /// Whether it has missed a record since about this time.
    pub fn has_missed_since(&self, peer: PeerId, time: Time) -> bool {
        self.subscribers[peer].untold > 0 || self.subscribers[peer].told_at > time
    }

    pub fn take_was_served(&mut self, peer: PeerId) -> bool {
        self.subscribers.get_mut(peer).is_some_and(|it| mem::take(&mut it.was_served))
    }

    /// Its queue has room again, so it gets what has waited for that.
    pub fn refill(&mut self, links: &mut Links, peer: PeerId) {
        let Self { subscribers, backlog, encoded, .. } = self;
        let subscriber = &mut subscribers[peer];
        subscriber.tell_misses(links, peer);
        if subscriber.conflated.is_empty() && !backlog.is_lagging(peer) {
            return;
        }
        subscriber.send_conflated(links, peer);
        backlog.give(peer, |record| {
            let head = Head::of(Kind::Data, record);
            let has_room = links.has_room(peer, head.cost());
            if has_room && links.push_shared(peer, &head, record, encoded).is_err() {
                links.count_drop(peer, DropCause::Unsent);
            }
            encoded.clear();
            has_room
        });
        links.flush();
    }

    /// These subscribers' connections are about to close, so all that is held goes into their queues.
    pub fn release(&mut self, links: &mut Links, peers: &[PeerId]) {
        let Self { subscribers, backlog, encoded, .. } = self;
        for &peer in peers {
            let subscriber = subscribers.entry(peer);
            subscriber.tell_misses(links, peer);
            subscriber.send_conflated(links, peer);
        }
        backlog.give_all(peers, |readers, records| {
            for &peer in readers {
                if links.push_all_shared(peer, records, encoded).is_err() {
                    links.count_peer_drops(peer, DropCause::Unsent, records.len());
                    encoded.clear();
                }
            }
            encoded.clear();
        });
        links.flush();
    }

    #[inline]
    pub fn notices_due(&self) -> Time {
        self.notices_due.unwrap_or(Time::NEVER)
    }

    /// Tells subscribers of their misses, if they have room now. [`Self::refill`] tells the others.
    pub fn send_notices(&mut self, links: &mut Links) {
        self.notices_due = None;
        for peer in links.live_peers() {
            if let Some(subscriber) = self.subscribers.get_mut(peer)
                && subscriber.untold > 0
                && !links[peer].is_blocked()
                && !links.await_drained(peer)
            {
                subscriber.tell_misses(links, peer);
            }
        }
    }
}
