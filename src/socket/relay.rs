//! A socket as a proxy sees it. A record is a plain list of parts, whatever the pattern: a routing
//! id or a topic is the first part, and a subscription is 1 or 0 and its prefix.

use super::Completion;
use super::guard::SocketGuard;
use super::pattern::Pattern;
use super::pattern::publish::publish_record;
use super::pattern::request_balancer::Queues;
use super::pattern::subscribe::{change_filter, take_event_with};
use super::pattern::subscriptions::{change_as_data, parse_change};
use super::recv::dispatch::{discard, dispatch, dispatch_again};
use super::recv::sink::Record;
use super::recv::take::{advance, next_peer, read_ahead, take};
use super::rpc::reply::{self, WhenFull, reply_head, try_reply};
use super::rpc::request::outgoing_request;
use super::send::admission::{Choice, Obstacle, Outgoing, Submit, head_of, is_paused};
use super::send::blocked::{Destination, wait_for_room};
use super::send::submit::{awaits_restart, submit_to_untried, try_submit};
use super::state::{State, StateParts};
use crate::error;
use crate::error::{Error, Result, errno};
use crate::link::DropCause;
use crate::message::{Extras, Kind, Message, RoutingId};
use crate::options::SocketType::*;
use crate::options::{Opt, Options};
use crate::runtime::log::Level;
use crate::sys::Time;

/// What a socket keeps for the proxy that has it as an end.
#[derive(Default)]
pub struct ProxyFlags {
    /// The progress at which the proxy last found no room.
    refused_at: u64,
    is_stop_requested: bool,
    /// A publication has waited for its subscribers.
    has_waited: bool,
    has_been_an_end: bool,
}

impl ProxyFlags {
    pub fn refused_at(&self) -> u64 {
        self.refused_at
    }

    pub fn has_been_an_end(&self) -> bool {
        self.has_been_an_end
    }

    pub fn is_stop_requested(&self) -> bool {
        self.is_stop_requested
    }

    pub fn set_stop_requested(&mut self, is_requested: bool) {
        self.is_stop_requested = is_requested;
    }
}

/// The record that is next, and its sender.
pub struct Next<'a> {
    pub is_request: bool,
    pub sender: &'a RoutingId,
    /// The reply tokens that the sender holds.
    pub tokens: usize,
    /// Whether its protocol's plain records have a place for a routing id.
    pub carries_any_parts: bool,
}

/// A request that has been sent on to a worker.
pub struct Forwarded {
    pub id: u64,
    pub connection_id: u64,
    pub expires: Time,
}

/// A proxy's hold on a socket's lock.
pub struct Relay(SocketGuard);

/// Taking records.
impl Relay {
    pub(super) fn new(guard: SocketGuard) -> Self {
        Self(guard)
    }

    /// A proxy starts to take this socket's records.
    pub fn join(&mut self) {
        self.0.parts().proxy.has_been_an_end = true;
    }

    pub fn options(&self) -> &Options {
        self.0.options()
    }

    pub fn peer_count(&mut self) -> u64 {
        self.0.parts().peers.admitted_count()
    }

    /// Fails if the program is receiving on the socket too.
    pub fn check_sole_receiver(&mut self) -> Result<()> {
        if self.0.parts().source.is_awaited() {
            return Err(error!(EBUSY, "another thread is receiving on a proxy's socket"));
        }
        Ok(())
    }

    pub fn peek(&mut self) -> Option<Next<'_>> {
        let peer = next_peer(&mut self.0)?;
        let StateParts { links, responder, .. } = self.0.parts();
        let link = &links[peer];
        Some(Next {
            is_request: link.inbox().front()?.kind == Kind::Request,
            sender: link.routing_id(),
            tokens: responder.held_by(peer),
            carries_any_parts: link.capabilities().carries_any_parts,
        })
    }

    /// Drops the next record, and counts it.
    pub fn skip(&mut self) {
        if let Some(peer) = next_peer(&mut self.0) {
            discard(self.0.links_mut(), peer, DropCause::Unwanted);
            advance(&mut self.0);
        }
    }

    /// Passes over the next record's sender, until it is answered or [`Self::take_all_back`].
    pub fn set_aside(&mut self) {
        self.0.parts().fair_queue.set_front_aside();
    }

    pub fn take_all_back(&mut self) {
        for peer in self.0.parts().fair_queue.take_all_back() {
            dispatch(&mut self.0, peer);
        }
    }

    pub fn take_record(&mut self) -> Result<Option<Record>> {
        let mut record = Record::default();
        Ok(take(&mut self.0, &mut record)?.then_some(record))
    }

    /// As [`Self::take_record`], for a request that a broker is going to pass on.
    pub fn take_request(&mut self, now: Time) -> Result<Option<Record>> {
        let request = self.take_record()?;
        if let Some(request) = &request {
            self.0.parts().responder.note_passed_on(&request.extras, now);
        }
        Ok(request)
    }

    /// Whether an XPUB's next event is about neither a filter's first subscriber nor its last.
    pub fn is_next_a_repeat(&mut self) -> bool {
        matches!(self.0.parts().pattern, Pattern::Publisher(publisher)
            if publisher.subscriptions().next_event().is_some_and(|event| event.is_repeat))
    }

    /// Fills `parts`, which is empty, if a record is queued. A request becomes plain data.
    pub fn take_parts(&mut self, parts: &mut Vec<Message>) -> Result<bool> {
        take_event_with(&mut self.0, |event| {
            change_as_data(event.subscribed, &event.filter).map(|change| parts.push(change))
        })?;
        if parts.is_empty()
            && let Some(mut record) = self.take_record()?
        {
            if record.token != 0 {
                reply::discard(&mut self.0, &record.source, record.token)?;
            }
            if !record.source.is_empty() {
                parts.push(Message::copy_of(&record.source)?);
            }
            parts.extend(record.parts.iter_mut().map(std::mem::take));
            self.read_ahead();
        }
        Ok(!parts.is_empty())
    }

    /// After taking records.
    pub fn read_ahead(&mut self) {
        read_ahead(&mut self.0);
    }

    pub fn take_completion(&mut self) -> Option<Completion> {
        self.0.parts().requester.completions_mut().pop(std::mem::take)
    }
}

/// Passing them on.
impl Relay {
    /// Whether a plain record for a DEALER's peers has a place for a routing id.
    pub fn carries_routing_ids(&mut self) -> bool {
        let StateParts { links, pattern: Pattern::Dealer(dealer), .. } = self.0.parts() else {
            return true;
        };
        dealer.peers().iter().any(|&peer| links[peer].capabilities().carries_any_parts)
    }

    /// Sends a record. False, with the record untouched, if there is no room; the socket is then
    /// ready for [`crate::runtime::ready::PROGRESS`] when it is worth another try.
    pub fn put(&mut self, record: &mut [Message]) -> Result<bool> {
        let is_sent = match self.0.socket_type() {
            Pub | XPub => {
                let wait = !self.options().nodrop;
                match publish_record(&mut self.0, record, wait) {
                    Err(error) if error.errno() == errno::EAGAIN => false,
                    published => {
                        self.0.parts().proxy.has_waited |= published?;
                        true
                    }
                }
            }
            _ => try_put(&mut self.0, record)?.is_none(),
        };
        if !is_sent {
            self.note_refusal();
        }
        Ok(is_sent)
    }

    /// Whether a [`Self::put`] has waited since this was last asked.
    pub fn take_has_waited(&mut self) -> bool {
        std::mem::take(&mut self.0.parts().proxy.has_waited)
    }

    /// As [`Self::put`], for a record of which [`Self::is_next_a_repeat`] was true. A subscriber counts
    /// its filters, and an XPUB's repeats do not balance, so they must leave the count as it is.
    pub fn put_repeat(&mut self, record: &mut [Message]) -> Result<bool> {
        let StateParts { links, pattern: Pattern::Subscriber(subscriber), .. } = self.0.parts()
        else {
            return self.put(record);
        };
        if let Some((true, filter)) = parse_change(Kind::Data, &record[0])
            && subscriber.repeat_filter(links, filter).is_err()
        {
            links.count_drops(DropCause::Unroutable, 1);
        }
        Ok(true)
    }

    /// As [`Self::put`], waiting for room for as long as it takes.
    pub fn put_waiting(&mut self, record: &mut [Message]) -> Result<()> {
        while !self.put(record)? {
            wait_for_room(
                &mut self.0,
                Destination::Unnamed,
                Time::NEVER,
                Obstacle::NoRoom,
                |_| Ok(None),
            )?;
        }
        Ok(())
    }

    /// Whether records already wait in the backlog of the client that has this routing id.
    pub fn has_backlog(&mut self, client: &[u8]) -> bool {
        let StateParts { pattern, backlogs, .. } = self.0.parts();
        pattern
            .router()
            .and_then(|router| router.selected(client))
            .is_some_and(|peer| backlogs.has(peer))
    }

    /// Adds a record that [`Self::put`] has refused to its client's backlog. If that is full, the
    /// record is dropped and counted.
    pub fn put_in_backlog(&mut self, record: &mut [Message]) -> Result<()> {
        let StateParts { links, peers, pattern, backlogs, .. } = self.0.parts();
        let (id, parts) = split_routing_id(record)?;
        let peer = pattern.router().and_then(|router| router.selected(id));
        let peer = peer.ok_or_else(|| error!(EHOSTUNREACH, "the client has gone"))?;
        if backlogs.is_full(links, peer) {
            links.count_drop(peer, DropCause::Unsent);
            return Ok(());
        }
        let (was_behind, is_paused) = (backlogs.is_behind(peer), is_paused(links, peers, peer));
        backlogs.push(links, peer, is_paused, &head_of(Kind::Data, parts)?, parts)?;
        if backlogs.is_behind(peer) && !was_behind {
            dispatch_again(&mut self.0, peer);
        }
        self.0.schedule_flush();
        Ok(())
    }

    /// Runs `work`, and writes what it has sent together.
    pub fn in_one_batch(&mut self, work: impl FnOnce(&mut Self)) {
        self.0.links_mut().cork();
        work(self);
        let StateParts { links, requester, .. } = self.0.parts();
        links.uncork();
        links.flush();
        requester.start_timeouts();
    }

    /// Sends a client's request on, with what is left of its time. `None` if no peer has room, or
    /// if it has `tried` some connections and no other is worth trying. This socket's timeout bounds
    /// a client's only if the program has set it.
    #[inline(always)]
    pub fn forward_request(
        &mut self,
        request: &mut Record,
        tried: &[u64],
    ) -> Result<Option<Forwarded>> {
        let Extras { expires, timeout_ms, codec, priority, .. } = request.extras;
        let mut record = outgoing_request(&self.0, None, &mut request.parts, 0)?;
        record.keeps_parts = true;
        let extras = &mut record.head.extras;
        (extras.codec, extras.priority) = (codec, priority);
        if expires != Time::ZERO {
            let left_ms = expires.ms_after(self.0.parts().requester.clock());
            if left_ms == 0 {
                return Err(error!(ETIMEDOUT, "the client has stopped waiting"));
            }
            if left_ms <= extras.timeout_ms || !self.options().is_set(Opt::RequestTimeoutMs) {
                (extras.expires, extras.timeout_ms) = (expires, left_ms);
            }
        }
        let mut terms = Submit::default();
        let choice = match tried {
            [] => try_submit(&mut self.0, &mut record, &mut terms)?,
            _ => submit_to_untried(&mut self.0, &mut record, &mut terms, tried, timeout_ms)?,
        };
        let Choice::Peer(peer) = choice else {
            self.note_refusal();
            return Ok(None);
        };
        let connection_id = self.0.links()[peer].connection_id();
        Ok(Some(Forwarded { id: terms.id, connection_id, expires: record.head.extras.expires }))
    }

    /// Whether a request that has over half of its time left should wait for a worker that may be
    /// restarting, since all the others are down.
    #[inline]
    pub fn should_await_restart(&mut self, request: &Extras) -> bool {
        let should = awaits_restart(&mut self.0)
            && (request.expires == Time::ZERO
                || request.expires.ms_after(Time::now()) > request.timeout_ms / 2);
        if should {
            self.note_refusal();
        }
        should
    }

    /// Cancels requests that have been sent on.
    pub fn cancel(&mut self, ids: &[u64]) {
        let StateParts { links, requester, .. } = self.0.parts();
        requester.cancel(links, ids);
    }

    /// Says which tokens' requests have been cancelled, and ends [`crate::runtime::ready::CANCELLED`].
    pub fn look_at_cancels(&mut self) -> impl Fn(u64) -> bool {
        let responder = self.0.parts().responder;
        responder.mark_cancels_seen();
        |token| responder.is_cancelled(token)
    }

    /// Frees the token of a client that is still there but has stopped waiting. False for any other.
    #[cold]
    pub fn discard_if_unwanted(&mut self, reply: &Record) -> bool {
        let responder = self.0.parts().responder;
        matches!(responder.asker(reply.token), Ok(Some(_)))
            && responder.extras(reply.token).is_ok_and(|extras| extras.has_expired())
            && reply::discard(&mut self.0, &reply.source, reply.token).is_ok()
    }

    /// Answers a request. It never waits.
    #[inline]
    pub fn reply(&mut self, reply: &mut Record) -> Result<()> {
        let mut head = reply_head(reply.extras.clone(), &reply.parts)?;
        let Record { source, token, parts, .. } = reply;
        try_reply(&mut self.0, source, *token, &mut head, parts, WhenFull::JoinBacklog).map(drop)
    }

    /// Frees the token of a reply that cannot be sent, if it is still live, and counts the reply.
    #[cold]
    pub fn drop_reply(&mut self, reply: &Record) {
        _ = reply::discard(&mut self.0, &reply.source, reply.token);
        self.count_drops(DropCause::Unsent, 1);
    }

    /// Counts a record that [`Self::put`] failed to send.
    #[cold]
    pub fn drop_unroutable(&mut self, why: &Error) {
        self.0.links().log(Level::Debug, format_args!("cannot relay a record: {why}"));
        self.count_drops(DropCause::Unroutable, 1);
    }

    pub fn count_drops(&mut self, cause: DropCause, records: usize) {
        self.0.links_mut().count_drops(cause, records);
    }

    /// The proxy is returning.
    pub fn leave(&mut self) {
        self.0.parts().proxy.set_stop_requested(false);
    }

    fn note_refusal(&mut self) {
        let StateParts { blocked, proxy, .. } = self.0.parts();
        proxy.refused_at = blocked.progress();
    }
}

/// A broker's view of its workers, which are a DEALER's peers.
impl Relay {
    pub fn set_prefers_idle_workers(&mut self, prefers_idle: bool) {
        if let Pattern::Dealer(dealer) = self.0.parts().pattern {
            dealer.set_prefers_idle(prefers_idle);
        }
    }

    /// How many there are, if they all report their load.
    #[inline]
    pub fn reporting_workers(&mut self) -> Option<usize> {
        let Pattern::Dealer(dealer) = self.0.parts().pattern else { return None };
        dealer.reporting_peers()
    }

    /// If a worker is idle and it `may_recall`, takes back what waits at the others. Returns the
    /// load reports since the last time, which `asks_all` brings, and whether a worker is idle.
    pub fn survey_workers(
        &mut self,
        may_recall: bool,
        asks_all: bool,
        now: Time,
    ) -> (Queues, bool) {
        let StateParts { links, pattern: Pattern::Dealer(dealer), requester, .. } = self.0.parts()
        else {
            return Default::default();
        };
        dealer.survey(links, requester, may_recall, asks_all, now)
    }
}

fn split_routing_id(record: &mut [Message]) -> Result<(&[u8], &mut [Message])> {
    match record {
        [id, parts @ ..] if !parts.is_empty() && (1..=255).contains(&id.len()) => Ok((id, parts)),
        _ => Err(error!(EINVAL, "a record for a ROUTER is a routing id and its parts")),
    }
}

fn try_put(state: &mut State, record: &mut [Message]) -> Result<Option<Obstacle>> {
    let (target, parts) = match state.socket_type() {
        Router | Stream => split_routing_id(record).map(|(id, parts)| (Some(id), parts))?,
        Sub | XSub => {
            match parse_change(Kind::Data, &record[0]).filter(|_| record.len() == 1) {
                // Subscribers that together pass the limit on filters must not end the proxy.
                Some((subscribe, filter)) if change_filter(state, subscribe, filter).is_ok() => {}
                _ => state.links_mut().count_drops(DropCause::Unroutable, 1),
            }
            return Ok(None);
        }
        _ => (None, record),
    };
    let mut record = Outgoing::new(Kind::Data, target, parts)?;
    try_submit(state, &mut record, &mut Submit::default()).map(Choice::obstacle)
}
