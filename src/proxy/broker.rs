//! Requests across a proxy: from a ROUTER's clients to a DEALER's workers, and their replies back.
//!
//! Each request runs at most once: it is dispatched again only if it is certain not to have run. One
//! that no worker takes fails with `EBUSY`, which every protocol can express; every other failure
//! may have run. A client's deadline and its cancel are passed on to the worker.

use std::collections::VecDeque;
use std::time::Duration;

use super::dispatched::{Dispatched, Held, Tried};
use super::share::Share;
use crate::error::{Result, errno};
use crate::link::DropCause;
use crate::message::{Extras, Message, Parts};
use crate::options::SocketType::{Dealer, Router};
use crate::protocol::is_from_draining_server;
use crate::runtime::ready;
use crate::socket::{COMPLETION_SLOTS, Completion, Next, Ran, Record, Relay, Socket};
use crate::sys::Time;

/// Records moved under one hold of a lock, and written together.
const BATCH: usize = 256;
/// How long a plain record that has no room may hold up the records of others. It is also how often
/// a refused request is tried again, since plain data may use up the signal that there is room.
pub const RETRY: Duration = Duration::from_millis(50);
/// Finding the cancelled requests takes a look at every open one, so the next such search waits this
/// long for each. That is many times what a look costs.
const SEARCH_PAUSE: Duration = Duration::from_nanos(500);
/// How soon after any activity the workers' queues are looked at, and how much later for each worker.
/// While nothing happens the interval doubles, up to [`RETRY`].
const SURVEY: Duration = Duration::from_millis(2);
const SURVEY_EACH: Duration = Duration::from_micros(20);
/// How many workers may turn one request away before its client is told.
const REFUSALS_MAX: u16 = 3;

pub struct Broker {
    clients: Socket,
    workers: Socket,
    capture: Option<Socket>,
    /// Taken from clients, and not yet by a worker.
    requests: VecDeque<Record>,
    /// While no worker takes requests: when they stop being waited for, and the last refusal.
    outage: Option<(Time, Time)>,
    dispatched: Dispatched,
    share: Share,
    /// The last survey of the workers, and the time from it to the next.
    surveyed_at: Time,
    survey_interval: Duration,
    was_holding_back: bool,
    replies: Vec<Record>,
    /// A client's plain record has waited long for a worker, so requests go ahead of all plain data.
    is_passing_data: bool,
    /// A client may have cancelled a request, and when that may next be looked into.
    has_cancels: bool,
    next_search: Time,
}

impl Broker {
    /// `None` unless one of the sockets is a ROUTER and the other a DEALER.
    pub fn between(one: Socket, other: Socket, capture: Option<Socket>) -> Result<Option<Self>> {
        let (clients, workers) = match (one.socket_type()?, other.socket_type()?) {
            (Router, Dealer) => (one, other),
            (Dealer, Router) => (other, one),
            _ => return Ok(None),
        };
        let (requests, outage, dispatched, replies, is_passing_data) = Default::default();
        workers.relay()?.set_prefers_idle_workers(true);
        let mut share = Share::default();
        share.set_reporting_workers(workers.relay()?.reporting_workers());
        Ok(Some(Self {
            clients,
            workers,
            capture,
            requests,
            outage,
            dispatched,
            share,
            surveyed_at: Time::ZERO,
            survey_interval: RETRY,
            was_holding_back: false,
            replies,
            is_passing_data,
            has_cancels: false,
            next_search: Time::ZERO,
        }))
    }

    pub fn serves_clients_on(&self, socket: Socket) -> bool {
        self.clients.raw() == socket.raw()
    }

    /// Whether requests wait for a worker, which the data behind them must not pass.
    pub fn is_held_up(&self) -> bool {
        !self.requests.is_empty()
    }

    /// The requests that it has taken, and whose clients have had no answer.
    pub fn unanswered(&self) -> usize {
        self.requests.len() + self.dispatched.len() + self.replies.len()
    }

    pub fn is_idle(&self) -> bool {
        self.requests.is_empty() && self.dispatched.is_empty()
    }

    /// What to wait for on `socket`, beside plain data.
    pub fn mask(&self, socket: Socket, is_stopping: bool) -> i16 {
        let cancels = if self.has_cancels { 0 } else { ready::CANCELLED };
        match self.serves_clients_on(socket) {
            true if self.is_passing_data && !self.is_held_up() && !is_stopping => {
                ready::IN | cancels
            }
            true => cancels,
            false if self.is_held_up() => ready::COMPLETION | ready::PROGRESS,
            false => ready::COMPLETION,
        }
    }

    pub fn deadline(&self) -> Time {
        let outage = self.outage.filter(|_| self.is_held_up());
        let search = if self.has_cancels { self.next_search } else { Time::NEVER };
        outage
            .map_or(Time::NEVER, |(until, last)| until.min(last + RETRY))
            .min(search)
            .min(self.next_survey())
    }

    fn next_survey(&self) -> Time {
        if self.dispatched.is_empty() {
            Time::NEVER
        } else {
            self.surveyed_at + self.survey_interval
        }
    }

    /// Ends the requests that clients have cancelled. `events_of` gives what a socket has reported.
    pub fn pass_cancels(&mut self, events_of: impl Fn(Socket) -> i16) -> Result<()> {
        self.has_cancels |= events_of(self.clients) & ready::CANCELLED != 0;
        if !self.has_cancels || Time::now() < self.next_search {
            return Ok(());
        }
        let mut clients = self.clients.relay()?;
        let is_cancelled = clients.look_at_cancels();
        let at_workers = self.dispatched.iter().filter(|(_, request)| is_cancelled(request.token));
        let ids: Vec<_> = at_workers.map(|(id, _)| id).collect();
        for request in std::mem::take(&mut self.requests) {
            match is_cancelled(request.token) {
                true => self.replies.push(failure_of(request, errno::ECANCELED)),
                false => self.requests.push_back(request),
            }
        }
        drop(is_cancelled);
        drop(clients);
        self.has_cancels = false;
        self.next_search = Time::now() + SEARCH_PAUSE * self.dispatched.len() as u32;
        if !ids.is_empty() {
            self.workers.relay()?.cancel(&ids);
        }
        Ok(())
    }

    /// Takes a batch of the requests that are next. `held` is the client whose plain record no
    /// worker has room for, if there is one, and since when.
    pub fn take_requests(&mut self, held: Option<(&[u8], Time)>, now: Time) -> Result<()> {
        let mut clients = self.clients.relay()?;
        clients.check_sole_receiver()?;
        let has_lasted = held.is_some_and(|(_, since)| now >= since + RETRY);
        if std::mem::replace(&mut self.is_passing_data, has_lasted) && !has_lasted {
            clients.take_all_back();
        }
        if held.is_some() && !has_lasted {
            return Ok(());
        }
        let held = held.map(|(client, _)| client);
        self.share.decay(self.dispatched.len(), now);
        while self.requests.len() < BATCH
            && let Some(next) = clients.peek()
        {
            if next.is_request && !self.has_its_share(&next) && held != Some(next.sender) {
                self.requests.extend(clients.take_request(now)?);
            } else if next.is_request || held.is_some() {
                clients.set_aside();
            } else {
                break;
            }
        }
        clients.read_ahead();
        drop(clients);
        self.show_capture(&self.requests)
    }

    /// Whatever its share, a client has no more requests at workers than there are slots free. So
    /// one alone gets half, greedy ones get equal numbers, and some are always left for a newcomer.
    #[inline]
    fn has_its_share(&mut self, client: &Next<'_>) -> bool {
        let taken = self.dispatched.len() + self.requests.len();
        client.tokens > 0 && client.tokens + taken >= COMPLETION_SLOTS
            || taken > 0 && self.share.holds_back(client.tokens)
    }

    /// Whether a worker's plain record, for which its client has had no room since `since`, joins
    /// that client's backlog. Otherwise it waits, which slows the worker to the client's pace: for a
    /// moment, or for as long as nobody else can be behind it.
    pub fn stops_waiting_for(&self, clients: &mut Relay, client: &[u8], since: Time) -> bool {
        let has_others = clients.peer_count() > 1 || !self.dispatched.is_empty();
        has_others && (clients.has_backlog(client) || Time::now() >= since + RETRY)
    }

    /// Passes on what it can, each way.
    pub fn relay(&mut self, now: Time) -> Result<()> {
        let mut workers = self.workers.relay()?;
        if self.dispatched.is_empty() && !self.share.is_holding_back() {
            self.surveyed_at = now;
        }
        self.collect(&mut workers);
        let is_active = !self.requests.is_empty() || !self.replies.is_empty();
        workers.in_one_batch(|workers| self.dispatch(workers));
        let has_new_shares = self.watch(&mut workers, is_active, now);
        drop(workers);
        if has_new_shares {
            self.clients.relay()?.take_all_back();
        }
        if self.replies.is_empty() {
            return Ok(());
        }
        self.show_capture(&self.replies)?;
        self.clients.relay()?.in_one_batch(|clients| {
            self.replies.drain(..).for_each(|reply| answer(clients, reply));
        });
        Ok(())
    }

    /// Surveys the workers when that is due. Returns whether clients that wait may have more now.
    #[inline]
    fn watch(&mut self, workers: &mut Relay, is_active: bool, now: Time) -> bool {
        let (count, limit) = (workers.peer_count() as u32, self.share.limit());
        self.share.set_reporting_workers(workers.reporting_workers());
        let is_holding_back = self.share.is_holding_back();
        let was_holding_back = std::mem::replace(&mut self.was_holding_back, is_holding_back);
        let is_active = is_active || is_holding_back && !was_holding_back;
        let shortest = SURVEY + SURVEY_EACH * count;
        if is_active {
            self.survey_interval = if count > 1 || is_holding_back { shortest } else { RETRY };
        }
        if now < self.next_survey() {
            return self.share.limit() > limit;
        }
        let may_recall = self.dispatched.can_be_recalled();
        let (queues, has_idle) = workers.survey_workers(may_recall, is_holding_back, now);
        if is_holding_back {
            self.share.adjust(&queues, has_idle, now);
        }
        self.surveyed_at = now;
        if !is_active && self.share.limit() <= limit {
            self.survey_interval = (2 * self.survey_interval).min(RETRY).max(shortest);
        }
        is_holding_back || self.share.limit() > limit
    }

    fn show_capture<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<()> {
        let Some(capture) = self.capture else { return Ok(()) };
        records.into_iter().filter(|record| !record.parts.is_empty()).try_for_each(|record| {
            let source = [Message::copy_of(&record.source)?];
            capture.relay()?.put_waiting(&mut [&source[..], &record.parts].concat())
        })
    }

    fn dispatch(&mut self, workers: &mut Relay) {
        while let Some(mut request) = self.requests.pop_front() {
            if workers.should_await_restart(&request.extras)
                && self.may_wait(workers.options().sndtimeo)
            {
                return self.requests.push_front(request);
            }
            let errno = match workers.forward_request(&mut request, &[]) {
                Ok(Some(sent)) => {
                    self.outage = None;
                    self.dispatched.insert(&sent, request, Tried::new());
                    continue;
                }
                Ok(None) if self.may_wait(workers.options().sndtimeo) => {
                    return self.requests.push_front(request);
                }
                Ok(None) => errno::EBUSY,
                Err(error) => match error.errno() {
                    errno::EAGAIN | errno::ETIMEDOUT => errno::EBUSY,
                    errno::EMSGSIZE => errno::EINVAL,
                    other => other,
                },
            };
            workers.count_drops(DropCause::Unroutable, 1);
            self.replies.push(failure_of(request, errno));
        }
    }

    /// All the requests of one outage share one wait, so a queue of them does not multiply it.
    fn may_wait(&mut self, timeout_ms: i32) -> bool {
        let now = Time::now();
        let ongoing = self.outage.filter(|&(_, last)| now <= (last + RETRY).after_ms(timeout_ms));
        let until = ongoing.map_or(now.after_ms(timeout_ms), |(until, _)| until);
        self.outage = Some((until, now));
        now < until
    }

    fn collect(&mut self, workers: &mut Relay) {
        let mut returned = 0;
        while self.replies.len() < BATCH
            && let Some(completion) = workers.take_completion()
        {
            match (self.dispatched.remove(completion.id), completion) {
                (Some(Held { mut request, .. }), done)
                    if done.extras.is_returned()
                        || is_from_draining_server(&done.extras, &done.parts) =>
                {
                    // A request has no other use for its status.
                    request.extras.status += u16::from(!done.extras.is_returned());
                    if request.parts.is_empty() || request.extras.status >= REFUSALS_MAX {
                        self.replies.push(failure_of(request, errno::EBUSY));
                    } else {
                        self.requests.insert(returned, request);
                        returned += 1;
                    }
                }
                (Some(held), Completion { is_writable: false, mut extras, parts, ran, .. }) => {
                    let request = match ran {
                        Ran::No => self.try_another_worker(workers, held, extras.errno),
                        _ => Some(held.request),
                    };
                    let Some(request) = request else { continue };
                    extras.errno = errno_for_client(&extras, ran);
                    self.replies.push(Record { parts, extras, ..request });
                }
                _ => workers.count_drops(DropCause::LateReply, 1),
            }
        }
    }

    /// For a request that has ended with `why` and has not run. Returns it if it is not sent again.
    #[cold]
    fn try_another_worker(&mut self, workers: &mut Relay, held: Held, why: i32) -> Option<Record> {
        let Held { mut request, tried, expires } = held;
        request.extras.expires = expires;
        if (Ran::of_reply(why) == Ran::No || why == errno::ENOTCONN)
            && !request.parts.is_empty()
            && tried.len() < REFUSALS_MAX.into()
            && let Ok(Some(sent)) = workers.forward_request(&mut request, &tried)
        {
            self.dispatched.insert(&sent, request, tried);
            return None;
        }
        Some(request)
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Ok(mut clients) = self.clients.relay() {
            clients.take_all_back();
        }
        if let Ok(mut workers) = self.workers.relay() {
            workers.set_prefers_idle_workers(false);
        }
    }
}

fn failure_of(request: Record, errno: i32) -> Record {
    Record { parts: Parts::default(), extras: Extras { errno, ..Extras::default() }, ..request }
}

/// A client has only the errno to tell it whether its request has run.
#[inline]
fn errno_for_client(ended: &Extras, ran: Ran) -> i32 {
    match ran {
        _ if ran == Ran::of_reply(ended.errno) || ended.exception.is_some() => ended.errno,
        Ran::No => errno::EBUSY,
        _ => errno::ENOTCONN,
    }
}

#[inline]
fn answer(clients: &mut Relay, mut reply: Record) {
    if reply.extras.errno != 0 && clients.discard_if_unwanted(&reply) {
        return;
    }
    let Err(error) = clients.reply(&mut reply) else { return };
    match error.errno() {
        // Its backlog is full, so it has been counted and the client told.
        errno::ENOMEM => {}
        errno::ENOTCONN | errno::ENOENT => clients.drop_reply(&reply),
        _ if reply.parts.is_empty() => clients.drop_reply(&reply),
        // The client's protocol or limit cannot carry it, but can say that the request failed.
        _ => {
            let errno = if reply.extras.errno == 0 { errno::EPROTO } else { reply.extras.errno };
            (reply.parts, reply.extras.errno) = (Parts::default(), errno);
            answer(clients, reply);
        }
    }
}
