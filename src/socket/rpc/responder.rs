//! Reply tokens: who asked, and how many one client may hold.
//!
//! When a connection ends its tokens become *orphans*. They take no client's place, and a reply to
//! one fails. They are kept only so that the failure, and what came with the request, can be told.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::cancelled::Cancelled;
use super::overload::Overload;
use crate::error;
use crate::error::{Error, Result};
use crate::link::{Links, Peer, PeerId};
use crate::message::{Extras, Head, Kind, RoutingId, short_eq};
use crate::options::ProtocolKind;
use crate::runtime::SequenceMap;
use crate::socket::peers::PerPeer;
use crate::sys::Time;

/// With this many live, only clients below their share get more. It also bounds the orphans.
const TOKENS_MAX: usize = 65_536;
/// [`Time::ZERO`] would stand for no deadline.
const LONG_AGO: Time = Time(1);

#[derive(Default)]
pub struct Responder {
    tickets: SequenceMap<Ticket>,
    last_token: u64,
    clients: PerPeer<Client>,
    /// Tokens that are not orphans, and the clients that hold any.
    live: usize,
    holders: usize,
    /// Clients whose next record is a request for which they may have no token yet.
    starved: VecDeque<PeerId>,
    departed: Departed,
    cancelled: Cancelled,
    /// A request that has a token may have been cancelled, since a broker last looked.
    has_new_cancels: bool,
    overload: Overload,
    /// The threads that wait in a receive.
    receivers: u32,
    /// The last token when a request lapsed with the program away, unless it has been back since.
    away_since: Option<u64>,
}

struct Ticket {
    peer: PeerId,
    /// Peers' numbers are reused, so this is what keeps a reply from a later connection.
    connection_id: u64,
    sequence: u64,
    /// The extras that a request can have.
    expires: Time,
    priority: u32,
    codec: u8,
    echo: u8,
    /// A call is waiting for room with it.
    is_in_use: bool,
}

#[derive(Default)]
struct Client {
    /// 0 until its first request, and once it has ended.
    connection_id: u64,
    tokens: u32,
    is_starved: bool,
}

/// The connections that have left orphans.
#[derive(Default)]
struct Departed {
    tokens: usize,
    by_connection: HashMap<u64, DepartedClient>,
    /// Those whose tokens have not been revoked.
    by_id: BTreeSet<(RoutingId, u64)>,
    /// A token up to this one that is unknown may be an orphan which had to be forgotten.
    forgotten_up_to: u64,
}

struct DepartedClient {
    id: RoutingId,
    protocol: ProtocolKind,
    tokens: u32,
    /// The program has removed the peer, which makes its tokens unknown.
    is_revoked: bool,
    has_cancelled: bool,
}

/// What a token allows.
pub enum Address {
    /// A reply to this peer, whose head has been completed.
    Live(PeerId),
    Orphan,
}

#[cold]
fn unknown(token: u64) -> Error {
    error!(ENOENT, "reply token {token} is unknown, spent, or another peer's")
}

#[cold]
pub fn requester_gone() -> Error {
    error!(ENOTCONN, "the connection that the request came on has ended")
}

impl Responder {
    /// The tokens that can still be answered.
    pub fn live(&self) -> usize {
        self.live
    }

    /// How many requests have been given to the program.
    pub fn issued(&self) -> u64 {
        self.last_token
    }

    /// Forgets every token.
    pub fn clear(&mut self) {
        *self = Self { last_token: self.last_token, ..Self::default() };
    }

    /// How many tokens have been spent.
    pub fn spent(&self) -> u64 {
        self.last_token - self.tickets.len() as u64
    }

    pub fn held_by(&self, peer: PeerId) -> usize {
        self.clients.get(peer).map_or(0, |client| client.tokens as usize)
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.live >= TOKENS_MAX
    }

    /// Whether one more token would make it full.
    #[inline(always)]
    pub fn is_nearly_full(&self) -> bool {
        self.live + 1 >= TOKENS_MAX
    }

    /// Whether only its deadline could keep a queued request from being delivered.
    pub fn is_calm(&self) -> bool {
        self.cancelled.is_empty() && !self.overload.is_on()
    }

    #[inline(always)]
    pub fn has_starved(&self) -> bool {
        !self.starved.is_empty()
    }

    /// Whether the client may have another token. If not, [`Self::next_starved`] or
    /// [`Self::wake`] will name it when it may.
    #[inline]
    pub fn admits(&mut self, peer: PeerId) -> bool {
        if self.may_have_token(peer) {
            return true;
        }
        if !std::mem::replace(&mut self.clients[peer].is_starved, true) {
            self.starved.push_back(peer);
        }
        false
    }

    /// However many tokens others hold, a client may have a share that is half of an even one.
    #[inline(always)]
    fn may_have_token(&self, peer: PeerId) -> bool {
        !self.is_full() || self.held_by(peer) * 2 * self.holders < TOKENS_MAX
    }

    /// The client that has waited longest, if a token is free.
    pub fn next_starved(&mut self) -> Option<PeerId> {
        let peer = if self.is_full() { None } else { self.starved.pop_front() }?;
        self.clients[peer].is_starved = false;
        Some(peer)
    }

    /// Whether this client was starved and has fallen below its share.
    pub fn wake(&mut self, peer: PeerId) -> bool {
        let is_due = self.clients.get(peer).is_some_and(|client| client.is_starved)
            && self.is_full()
            && self.may_have_token(peer);
        if is_due {
            self.leave_starved(peer);
        }
        is_due
    }

    fn leave_starved(&mut self, peer: PeerId) {
        if self.clients.get_mut(peer).is_some_and(|client| std::mem::take(&mut client.is_starved)) {
            self.starved.retain(|&starved| starved != peer);
        }
    }

    /// The token for a record that is being delivered: 0 unless it is a request.
    #[inline(always)]
    pub fn issue(&mut self, peer: PeerId, link: &Peer, head: &Head) -> u64 {
        if head.kind != Kind::Request {
            return 0;
        }
        let connection_id = link.connection_id();
        if link.is_live() || self.clients.entry(peer).connection_id == connection_id {
            return self.issue_to_live(peer, connection_id, head);
        }
        self.add_orphans(link, 1);
        self.add_ticket(peer, connection_id, head)
    }

    /// As [`Self::issue`], for a request whose token is not to be an orphan.
    #[inline(always)]
    pub fn issue_to_live(&mut self, peer: PeerId, connection_id: u64, head: &Head) -> u64 {
        let client = self.clients.entry(peer);
        self.holders += usize::from(client.tokens == 0);
        (client.connection_id, client.tokens) = (connection_id, client.tokens + 1);
        self.live += 1;
        self.add_ticket(peer, connection_id, head)
    }

    #[inline(always)]
    fn add_ticket(&mut self, peer: PeerId, connection_id: u64, head: &Head) -> u64 {
        let &Head { sequence, extras: Extras { expires, priority, codec, echo, .. }, .. } = head;
        self.last_token += 1;
        let ticket = Ticket {
            peer,
            connection_id,
            sequence,
            expires,
            priority,
            codec,
            echo,
            is_in_use: false,
        };
        self.tickets.insert(self.last_token, ticket);
        self.last_token
    }

    /// The token's ticket, and its client if that has gone.
    #[inline(always)]
    fn find(&self, token: u64) -> Result<(&Ticket, Option<&DepartedClient>)> {
        let Some(ticket) = self.tickets.get(token) else {
            return Err(if token <= self.departed.forgotten_up_to {
                requester_gone()
            } else {
                unknown(token)
            });
        };
        if self.clients[ticket.peer].connection_id == ticket.connection_id {
            return Ok((ticket, None));
        }
        let client = self.departed.by_connection.get(&ticket.connection_id);
        Ok((
            ticket,
            Some(client.filter(|client| !client.is_revoked).ok_or_else(|| unknown(token))?),
        ))
    }

    /// Checks that `source` holds the token, and gives `head` what a reply takes from its request.
    #[inline(always)]
    pub fn address(
        &self,
        links: &Links,
        source: &[u8],
        token: u64,
        head: &mut Head,
    ) -> Result<Address> {
        let (ticket, departed) = self.find(token)?;
        if ticket.is_in_use {
            return Err(error!(EBUSY, "another thread is replying with token {token}"));
        }
        (head.sequence, head.extras.codec, head.extras.echo) =
            (ticket.sequence, ticket.codec, ticket.echo);
        let (id, address) = match departed {
            None => (links[ticket.peer].routing_id(), Address::Live(ticket.peer)),
            Some(client) => (&client.id, Address::Orphan),
        };
        if short_eq(id, source) { Ok(address) } else { Err(unknown(token)) }
    }

    /// The peer that sent the request, unless it has gone.
    pub fn asker(&self, token: u64) -> Result<Option<PeerId>> {
        self.find(token).map(|(ticket, departed)| departed.is_none().then_some(ticket.peer))
    }

    /// A request that nobody waits for has expired.
    pub fn extras(&self, token: u64) -> Result<Extras> {
        let (&Ticket { peer, sequence, mut expires, priority, codec, echo, .. }, departed) =
            self.find(token)?;
        if departed.is_some() || self.cancelled.contains(peer, sequence) {
            expires = LONG_AGO;
        }
        Ok(Extras { expires, priority, codec, echo, ..Extras::default() })
    }

    pub fn protocol(&self, links: &Links, token: u64) -> Result<ProtocolKind> {
        let (ticket, departed) = self.find(token)?;
        Ok(departed.map_or_else(|| links[ticket.peer].protocol(), |client| client.protocol))
    }

    /// Keeps other threads from spending the token while one waits for room with it.
    pub fn set_in_use(&mut self, token: u64, is_in_use: bool) {
        if let Some(ticket) = self.tickets.get_mut(token) {
            ticket.is_in_use = is_in_use;
        }
    }

    #[inline(always)]
    pub fn free(&mut self, token: u64) {
        let Some(Ticket { peer, connection_id, sequence, .. }) = self.tickets.remove(token) else {
            return;
        };
        let client = &mut self.clients[peer];
        if client.connection_id != connection_id {
            return self.departed.free(connection_id);
        }
        client.tokens -= 1;
        self.holders -= usize::from(client.tokens == 0);
        self.live -= 1;
        self.forget_cancelled(peer, sequence);
    }

    /// The peer's connection has ended.
    pub fn orphan(&mut self, link: &Peer, peer: PeerId) {
        self.leave_starved(peer);
        self.cancelled.forget(peer);
        if let Some(Client { tokens: tokens @ 1.., .. }) = self.clients.take(peer) {
            (self.live, self.holders) = (self.live - tokens as usize, self.holders - 1);
            self.add_orphans(link, tokens);
            self.has_new_cancels = true;
        }
    }

    #[cold]
    fn add_orphans(&mut self, link: &Peer, tokens: u32) {
        if self.departed.tokens > TOKENS_MAX {
            self.forget_orphans();
        }
        self.departed.add(link, tokens);
    }

    fn forget_orphans(&mut self) {
        let forgotten: Vec<_> = (self.tickets.iter())
            .filter_map(|(token, ticket)| {
                Some((token, self.departed.by_connection.get(&ticket.connection_id)?.is_revoked))
            })
            .collect();
        for (token, is_revoked) in forgotten {
            self.free(token);
            if !is_revoked {
                self.departed.forgotten_up_to = self.departed.forgotten_up_to.max(token);
            }
        }
    }

    /// The program has removed what led to this routing id.
    pub fn revoke(&mut self, id: &RoutingId) {
        let Departed { by_connection, by_id, .. } = &mut self.departed;
        let named: Vec<_> =
            by_id.range((id.clone(), 0)..=(id.clone(), u64::MAX)).cloned().collect();
        for entry in named {
            by_connection.entry(entry.1).and_modify(|client| client.is_revoked = true);
            by_id.remove(&entry);
        }
    }
}

/// Requests whose senders have stopped waiting.
impl Responder {
    /// The peer has cancelled the request with this sequence.
    pub fn cancel(&mut self, link: &Peer, peer: PeerId, sequence: u64) {
        self.cancelled.insert(peer, sequence);
        self.has_new_cancels |= self.held_by(peer) > 0;
        self.sweep_cancelled(link, peer);
    }

    /// Whether a queued request is known to be unwanted, with no look at the clock.
    #[inline(always)]
    pub fn is_unwanted(&self, link: &Peer, peer: PeerId, request: &Head) -> bool {
        request.extras.expires != Time::ZERO && request.extras.expires <= link.last_read()
            || self.cancelled.contains(peer, request.sequence)
            || !link.is_live() && link.capabilities().cancels_by_leaving
    }

    /// Whether a record that was fit to deliver is a request that has since expired or been cancelled.
    #[inline(always)]
    pub fn has_lapsed(&self, peer: PeerId, head: &Head) -> bool {
        head.kind == Kind::Request
            && (head.has_expired() || self.cancelled.contains(peer, head.sequence))
    }

    /// Whether the sender of a delivered request has cancelled it, by saying so or by leaving.
    pub fn is_cancelled(&self, token: u64) -> bool {
        match self.find(token) {
            Ok((ticket, None)) => self.cancelled.contains(ticket.peer, ticket.sequence),
            Ok((_, Some(departed))) => departed.has_cancelled,
            Err(_) => true,
        }
    }

    #[inline(always)]
    pub fn has_new_cancels(&self) -> bool {
        self.has_new_cancels
    }

    pub fn mark_cancels_seen(&mut self) {
        self.has_new_cancels = false;
    }

    /// The request is gone, whether or not it had been cancelled.
    #[inline(always)]
    pub fn forget_cancelled(&mut self, peer: PeerId, sequence: u64) {
        if !self.cancelled.is_empty() {
            self.cancelled.remove(peer, sequence);
        }
    }

    /// Forgets the peer's cancels that name no request, when that is worth while.
    #[inline(always)]
    pub fn sweep_cancelled(&mut self, link: &Peer, peer: PeerId) {
        if !self.cancelled.is_empty() {
            self.sweep_cancelled_slowly(link, peer);
        }
    }

    #[inline(never)]
    fn sweep_cancelled_slowly(&mut self, link: &Peer, peer: PeerId) {
        let tickets = (self.held_by(peer) > 0).then_some(&self.tickets);
        let cost = link.inbox().len() + tickets.map_or(0, |tickets| tickets.len() + 1);
        self.cancelled.sweep(peer, cost, || {
            let tickets = tickets.into_iter().flat_map(SequenceMap::iter).map(|(_, it)| it);
            let held = tickets.filter(|it| it.connection_id == link.connection_id());
            held.map(|it| it.sequence).chain(link.inbox().sequences())
        });
    }
}

/// A program that does not keep up.
impl Responder {
    /// A queued request is being dropped, as nobody waits for it.
    pub fn note_lapse(&mut self, request: &Head) {
        if request.has_expired() {
            self.overload.note_expiry(Time::now());
        }
    }

    /// A broker has taken this request for its workers.
    #[inline]
    pub fn note_passed_on(&mut self, request: &Extras, now: Time) {
        self.overload.note_passed_on(request, now);
    }

    /// A request that the program could have received has been cancelled.
    pub fn note_missed(&mut self) {
        self.away_since = (!self.has_receiver()).then_some(self.last_token);
    }

    /// The program has looked for a request.
    #[inline(always)]
    pub fn note_attention(&mut self) {
        self.away_since = None;
    }

    #[inline(always)]
    pub fn count_receiver(&mut self, is_waiting: bool) {
        self.receivers =
            if is_waiting { self.receivers + 1 } else { self.receivers.saturating_sub(1) };
        self.note_attention();
    }

    pub fn has_receiver(&self) -> bool {
        self.receivers > 0
    }

    /// Whether the program has missed a request, and has not looked for one since.
    pub fn is_away(&self) -> bool {
        self.away_since == Some(self.last_token)
    }

    /// Whether the next request may be delivered with no call of [`Self::is_worth_running`].
    #[inline(always)]
    pub fn lets_one_pass(&mut self) -> bool {
        self.overload.lets_one_pass()
    }

    /// False if the socket is overloaded, and the request's answer would probably come too late.
    #[inline(always)]
    pub fn is_worth_running(&mut self, request: &Head, is_last: bool) -> bool {
        !self.overload.is_on() || self.is_worth_running_in_overload(request, is_last)
    }

    #[cold]
    fn is_worth_running_in_overload(&mut self, request: &Head, is_last: bool) -> bool {
        let has_ended = |token| token <= self.last_token && self.tickets.get(token).is_none();
        let now = Time::now();
        self.overload.note_jobs(has_ended, now);
        self.overload.admits(&request.extras, self.last_token + 1, is_last, now)
    }
}

impl Departed {
    fn add(&mut self, link: &Peer, tokens: u32) {
        let client = self.by_connection.entry(link.connection_id()).or_insert_with(|| {
            let id = link.routing_id().clone();
            self.by_id.insert((id.clone(), link.connection_id()));
            DepartedClient {
                id,
                protocol: link.protocol(),
                tokens: 0,
                is_revoked: false,
                has_cancelled: link.capabilities().cancels_by_leaving,
            }
        });
        client.tokens += tokens;
        self.tokens += tokens as usize;
    }

    #[cold]
    fn free(&mut self, connection_id: u64) {
        let Some(client) = self.by_connection.get_mut(&connection_id) else { return };
        (client.tokens, self.tokens) = (client.tokens - 1, self.tokens - 1);
        if client.tokens == 0 {
            self.by_id.remove(&(std::mem::take(&mut client.id), connection_id));
            self.by_connection.remove(&connection_id);
        }
    }
}
