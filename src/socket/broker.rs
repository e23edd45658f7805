//! Requests across a proxy: from a ROUTER's clients to a DEALER's workers, and their replies back.
//!
//! Each request is dispatched at most once. One that no worker takes fails with `EBUSY`, which all
//! three protocols can express; every other failure may have run.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

use super::state::State;
use super::{Completion, Record, Socket, Submit};
use crate::error;
use crate::error::{Result, errno};
use crate::link::DropCause;
use crate::message::{Extras, Kind, Message, Parts, RoutingId};
use crate::options::SocketType::{Dealer, Router};
use crate::runtime::ready;
use crate::sys::Time;

/// Records moved under one hold of a lock, and written together.
const BATCH: usize = 256;
/// Plain data shares the signal that a socket has room again, and may use it up.
const RETRY: Duration = Duration::from_millis(50);

pub struct Broker {
    pub clients: Socket,
    pub workers: Socket,
    capture: Option<Socket>,
    /// Taken from clients, and not yet by a worker.
    requests: VecDeque<Record>,
    /// When the workers' present refusal runs out of patience, and when it was last met.
    refusal: Option<(Time, Time)>,
    /// The source and token behind each request that a worker holds, by request id.
    dispatched: HashMap<u64, (RoutingId, u64)>,
    replies: Vec<Record>,
    /// For clients that have no room, so that they hold up nobody else.
    backlogs: HashMap<RoutingId, Backlog>,
}

struct Backlog {
    replies: VecDeque<Record>,
    /// They are dropped if the client has taken none by then.
    until: Time,
}

impl Broker {
    /// `None` unless one of the sockets is a ROUTER and the other a DEALER.
    pub fn between(one: Socket, other: Socket, capture: Option<Socket>) -> Result<Option<Self>> {
        let (clients, workers) = match (one.socket_type()?, other.socket_type()?) {
            (Router, Dealer) => (one, other),
            (Dealer, Router) => (other, one),
            _ => return Ok(None),
        };
        let (requests, refusal, dispatched, replies, backlogs) = Default::default();
        Ok(Some(Self {
            clients,
            workers,
            capture,
            requests,
            refusal,
            dispatched,
            replies,
            backlogs,
        }))
    }

    /// Whether requests wait for a worker, which the data behind them must not pass.
    pub fn is_held_up(&self) -> bool {
        !self.requests.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.requests.is_empty() && self.dispatched.is_empty() && self.backlogs.is_empty()
    }

    /// What to wait for on `socket`, beside requests.
    pub fn mask(&self, socket: Socket) -> i16 {
        let progress = |wanted: bool| if wanted { ready::PROGRESS } else { 0 };
        match socket.raw() == self.workers.raw() {
            true => ready::COMPLETION | progress(self.is_held_up()),
            false => progress(!self.backlogs.is_empty()),
        }
    }

    pub fn deadline(&self) -> Time {
        match self.refusal.filter(|_| self.is_held_up()) {
            Some((until, last)) => until.min(last + RETRY),
            None if self.backlogs.is_empty() => Time::NEVER,
            None => Time::now() + RETRY,
        }
    }

    /// Takes a batch of the requests that are next, as far as the first record that is not one.
    pub fn take_requests(&mut self) -> Result<()> {
        if self.is_held_up() {
            return Ok(());
        }
        let mut clients = self.clients.enter_to_relay()?;
        while self.requests.len() < BATCH
            && clients.next_record().is_some_and(|(_, head)| head.kind == Kind::Request)
        {
            self.requests.extend(clients.take_owned()?);
        }
        clients.read_ahead();
        drop(clients);
        self.show_capture(&self.requests)
    }

    /// Passes on what it can, each way.
    pub fn relay(&mut self) -> Result<()> {
        let mut workers = self.workers.enter_informed()?;
        self.dispatch(&mut workers);
        self.collect(&mut workers);
        drop(workers);
        if self.replies.is_empty() && self.backlogs.is_empty() {
            return Ok(());
        }
        self.show_capture(&self.replies)?;
        let mut clients = self.clients.enter_informed()?;
        self.answer(&mut clients);
        Ok(())
    }

    fn show_capture<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<()> {
        let Some(capture) = self.capture else { return Ok(()) };
        records.into_iter().filter(|record| !record.parts.is_empty()).try_for_each(|record| {
            let source = [Message::copy_of(&record.source)?];
            capture.put_relayed_waiting(&mut [&source[..], &record.parts].concat())
        })
    }

    fn dispatch(&mut self, workers: &mut State) {
        workers.links.cork();
        while let Some(mut request) = self.requests.pop_front() {
            let errno = match workers.try_dispatch(&mut request) {
                Ok(Some(id)) => {
                    self.refusal = None;
                    self.dispatched.insert(id, (request.source, request.token));
                    continue;
                }
                Ok(None) if self.has_patience(workers.links.options().sndtimeo) => {
                    self.requests.push_front(request);
                    workers.note_refusal();
                    break;
                }
                Ok(None) => errno::EBUSY,
                Err(error) => match error.errno() {
                    errno::EAGAIN | errno::ETIMEDOUT => errno::EBUSY,
                    errno::EMSGSIZE => errno::EINVAL,
                    other => other,
                },
            };
            workers.links.counters.count_drops(DropCause::Unroutable, 1);
            self.replies.push(failure(request, errno));
        }
        workers.links.uncork();
        workers.links.flush();
        workers.start_timeouts();
    }

    /// All the requests of one outage share one wait, so a queue of them does not multiply it.
    fn has_patience(&mut self, timeout_ms: i32) -> bool {
        let now = Time::now();
        let ongoing = self.refusal.filter(|&(_, last)| now <= (last + RETRY).after_ms(timeout_ms));
        let until = ongoing.map_or(now.after_ms(timeout_ms), |(until, _)| until);
        self.refusal = Some((until, now));
        now < until
    }

    fn collect(&mut self, workers: &mut State) {
        while self.replies.len() < BATCH
            && let Some(completion) = workers.requests.pop()
        {
            match (self.dispatched.remove(&completion.id), completion) {
                (Some((source, token)), Completion { is_writable: false, extras, parts, .. }) => {
                    self.replies.push(Record { source, token, parts, extras });
                }
                _ => workers.links.counters.count_drops(DropCause::LateReply, 1),
            }
        }
    }

    fn answer(&mut self, clients: &mut State) {
        let timeout_ms = clients.links.options().sndtimeo;
        let patience = || Time::now().after_ms(timeout_ms);
        clients.links.cork();
        self.backlogs.retain(|_, backlog| {
            while backlog.replies.front_mut().is_some_and(|reply| clients.pass_reply(reply)) {
                backlog.replies.pop_front();
                backlog.until = patience();
            }
            if Time::now() >= backlog.until {
                backlog.replies.drain(..).for_each(|reply| clients.drop_reply(&reply));
            }
            !backlog.replies.is_empty()
        });
        for mut reply in self.replies.drain(..) {
            if !clients.pass_reply(&mut reply) {
                let new = || Backlog { replies: VecDeque::new(), until: patience() };
                let backlog = self.backlogs.entry(reply.source.clone()).or_insert_with(new);
                backlog.replies.push_back(reply);
            }
        }
        if !self.backlogs.is_empty() {
            clients.note_refusal();
        }
        clients.links.uncork();
        clients.links.flush();
    }
}

fn failure(request: Record, errno: i32) -> Record {
    Record { parts: Parts::default(), extras: Extras { errno, ..Extras::default() }, ..request }
}

impl State {
    /// The request's id, or `None` if no worker has room for it.
    #[inline]
    fn try_dispatch(&mut self, request: &mut Record) -> Result<Option<u64>> {
        let Extras { expires, codec, priority, .. } = request.extras;
        let mut record = self.outgoing_request(None, &mut request.parts, 0)?;
        let extras = &mut record.head.extras;
        (extras.codec, extras.priority) = (codec, priority);
        if expires != Time::ZERO {
            let left_ms = expires.since(Time::now()).as_millis();
            if left_ms == 0 {
                return Err(error!(ETIMEDOUT, "the client has stopped waiting"));
            }
            extras.timeout_ms = left_ms.min(extras.timeout_ms.into()) as u32;
        }
        let mut submit = Submit { wait: false, user_context: 0, id: 0 };
        Ok(self.try_submit(&mut record, &mut submit)?.is_none().then_some(submit.id))
    }

    /// False if the client has no room yet.
    #[inline]
    fn pass_reply(&mut self, reply: &mut Record) -> bool {
        let Record { source, token, parts, extras } = reply;
        let addressed = self.address_reply(source, *token, extras.clone(), parts);
        let error = match addressed.and_then(|(to, head)| self.try_reply(to, *token, &head, parts))
        {
            Ok(sent) => return sent,
            Err(error) => error,
        };
        if matches!(error.errno(), errno::ENOTCONN | errno::ENOENT) || reply.parts.is_empty() {
            self.drop_reply(reply);
            return true;
        }
        // The client's protocol or limit cannot carry it, but can say that the request failed.
        reply.parts = Parts::default();
        if reply.extras.errno == 0 {
            reply.extras.errno = errno::EPROTO;
        }
        self.pass_reply(reply)
    }

    #[cold]
    fn drop_reply(&mut self, reply: &Record) {
        // A client that has gone has lost its tokens already.
        _ = self.discard_reply_token(reply.token);
        self.links.counters.count_drops(DropCause::Unsent, 1);
    }
}
