//! A socket's handle, and every operation on it. Each one locks the socket and runs one step.

use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use super::guard::{self, Core, FastGuard, SocketGuard};
use super::observe::{counters, monitor, peer_info};
use super::pattern::publish;
use super::pattern::subscribe;
use super::recv::receive;
use super::rpc::{call, drain, reply, request};
use super::send::submit;
use super::state::StateParts;
use super::{
    Completion, Delivery, MetricSet, Monitor, Receive, Record, Relay, Route, Slots, Submit, Visit,
    WhichPeer, close, endpoints, options, poll,
};
use crate::error::Result;
use crate::link::{Attempt, CounterSnapshot, take_unflushed};
use crate::message::{Extras, Message};
use crate::options::{Family, Opt, Options, ProtocolKind, SocketType, Value};
use crate::runtime::Watch;
use crate::runtime::handles::{Handle, Kind, Table};
use crate::sys::Probe;

static SOCKETS: Table<Box<Core>> = Table::new(Kind::Socket);

#[derive(Clone, Copy)]
pub struct Socket(Handle<Box<Core>>);

/// The handle and its lock.
impl Socket {
    /// `make` is given the new handle's number.
    pub(super) fn create(make: impl FnOnce(usize) -> Result<Box<Core>>) -> Result<Self> {
        SOCKETS.insert_with(make).map(Self)
    }

    /// Ends the handle, and returns what it stood for.
    pub(super) fn remove(self) -> Result<Box<Core>> {
        self.0.remove()
    }

    #[inline(always)]
    pub fn from_raw(raw: usize) -> Result<Self> {
        SOCKETS.find(raw).map(Self)
    }

    pub fn raw(self) -> usize {
        self.0.raw()
    }

    /// Locks the socket in whatever state it is.
    #[inline(always)]
    pub(super) fn lock(self) -> Result<SocketGuard> {
        Ok(FastGuard::new(self.0.lock()?).into_guard())
    }

    pub(super) fn try_lock(self) -> Option<Result<SocketGuard>> {
        Some(self.0.try_lock()?.map(|entry| FastGuard::new(entry).into_guard()))
    }

    /// Locks each socket in turn, but leaves out those that stay locked for `wait`.
    pub(super) fn for_each(wait: Duration, mut visit: impl FnMut(&mut SocketGuard)) {
        SOCKETS.for_each_open(wait, |entry| visit(&mut FastGuard::new(entry).into_guard()));
    }

    /// Locks a socket that is open for use, for a fast path.
    #[inline(always)]
    pub(super) fn enter_fast(self) -> Result<FastGuard> {
        let mut fast = FastGuard::new(self.0.lock()?);
        fast.step(|state| state.life().check())?;
        Ok(fast)
    }

    /// Locks a socket that is open for use.
    #[inline(always)]
    pub(super) fn enter(self) -> Result<SocketGuard> {
        Ok(self.enter_fast()?.into_guard())
    }

    /// As [`Self::enter`], having first acted on what inproc peers have done.
    #[inline(always)]
    pub(super) fn enter_synced(self) -> Result<SocketGuard> {
        Ok(self.enter_fast()?.into_synced_guard())
    }

    /// Whether this thread is running a free function or the log sink from inside a waiting call,
    /// whose socket cannot be closed until that returns.
    pub fn is_thread_mid_call() -> bool {
        guard::is_thread_mid_call()
    }

    /// Writes what this thread has gathered on any socket. It is about to wait.
    pub fn flush_thread() {
        while let Some(raw) = take_unflushed() {
            if let Ok(mut guard) = Self::from_raw(raw).and_then(Self::lock) {
                guard.before_waiting();
            }
        }
    }

    /// Frees the socket's addresses at once. What it has sent lingers in the background.
    pub fn close(self) -> Result<()> {
        close::close(self)
    }
}

/// Options.
impl Socket {
    pub fn socket_type(self) -> Result<SocketType> {
        Ok(self.enter()?.socket_type())
    }

    pub fn set_option(self, family: Family, number: u32, bytes: &[u8]) -> Result<()> {
        options::set(&mut self.enter_synced()?, family, number, bytes)
    }

    /// A copy of the stored options.
    pub fn options(self) -> Result<Options> {
        Ok(self.enter()?.parts().links.options().clone())
    }

    /// Sets all of these stored options, or none.
    pub fn set_options(self, values: &[(Opt, &[u8])]) -> Result<()> {
        options::change(&mut *self.enter_synced()?, |options| {
            values.iter().try_for_each(|&(opt, bytes)| options.set(opt, bytes))
        })
    }

    pub fn get_option(self, family: Family, number: u32) -> Result<Value> {
        options::get(&mut self.enter_synced()?, family, number)
    }

    pub fn set_routing_id(self, id: &[u8]) -> Result<()> {
        options::change(&mut *self.enter()?, |options| options.set_routing_id(id))
    }

    pub fn routing_id(self) -> Result<Vec<u8>> {
        Ok(self.enter()?.options().routing_id.clone())
    }

    /// Asks all peers, present and future, to stop sending or to go on.
    pub fn set_paused(self, paused: bool) -> Result<()> {
        options::set_paused(&mut *self.enter_synced()?, paused)
    }
}

/// Endpoints and peers.
impl Socket {
    pub fn bind(self, endpoint: &str) -> Result<()> {
        endpoints::bind(self, endpoint)
    }

    pub fn connect(self, endpoint: &str) -> Result<()> {
        endpoints::connect(self, endpoint)
    }

    /// The endpoint last bound or connected, with wildcards filled in.
    pub fn last_endpoint(self) -> Result<String> {
        Ok(self.enter()?.parts().last_endpoint.text().into())
    }

    pub fn unbind(self, endpoint: &str) -> Result<()> {
        endpoints::unbind(&mut *self.enter_synced()?, endpoint)
    }

    pub fn disconnect(self, endpoint: &str) -> Result<()> {
        endpoints::disconnect(&mut *self.enter_synced()?, endpoint)
    }

    pub fn disconnect_peer(self, id: &[u8]) -> Result<()> {
        endpoints::disconnect_peer(&mut *self.enter_synced()?, id)
    }

    /// Shows `accept` every connect. If it succeeds, they count as seen.
    pub fn attempts(self, accept: impl FnOnce(&[Attempt]) -> Result<()>) -> Result<()> {
        endpoints::attempts(&mut *self.enter_synced()?, accept)
    }

    /// Shows `accept` the selected routes. If it succeeds, they count as seen.
    pub fn routes(self, accept: impl FnOnce(&[Route]) -> Result<()>) -> Result<()> {
        endpoints::routes(&mut *self.enter_synced()?, accept)
    }
}

/// Sending.
impl Socket {
    /// A shared message to be filled, if one can be had. `target` says that it is for one peer.
    pub fn shared_message(self, len: usize, target: Option<&[u8]>) -> Result<Option<Message>> {
        Ok(self.enter()?.links_mut().shared_message(len, target.unwrap_or_default()))
    }

    #[inline(always)]
    pub fn send(
        self,
        target: Option<&[u8]>,
        parts: &mut [Message],
        submit: &mut Submit,
    ) -> Result<()> {
        submit::send(self.enter_fast()?, target, parts, submit)
    }

    /// A `timeout_ms` of 0 stands for the socket's option.
    #[inline(always)]
    pub fn request(
        self,
        target: Option<&[u8]>,
        parts: &mut [Message],
        timeout_ms: u32,
        submit: &mut Submit,
    ) -> Result<()> {
        request::request(self.enter_fast()?, target, parts, timeout_ms, submit)
    }

    /// Ends a request that is still open. Its completion is in the queue when this returns.
    pub fn cancel(self, id: u64) -> Result<()> {
        request::cancel(&mut *self.enter_synced()?, id)
    }

    /// Fails with the reason while every connect that could bring `target`, or any peer, is failing.
    pub fn check_endpoints(self, target: Option<&[u8]>) -> Result<()> {
        self.enter_synced()?.links().refusal(target).map_or(Ok(()), Err)
    }

    /// An error means that the request never left, or that the socket has ended; how any other
    /// request fared is in its completion. The timeout also covers the wait for a peer with room.
    #[inline]
    pub fn call(
        self,
        target: Option<&[u8]>,
        parts: &mut [Message],
        timeout_ms: u32,
    ) -> Result<Completion> {
        call::call(self, target, parts, timeout_ms)
    }

    #[inline]
    pub fn publish(self, topic: &[u8], parts: &mut [Message], wait: bool) -> Result<()> {
        publish::publish(self, topic, parts, wait)
    }
}

/// Receiving.
impl Socket {
    /// One thread at a time may receive this way.
    #[inline(always)]
    pub fn recv(
        self,
        receive: Receive<'_>,
        parts: &mut (impl Slots + ?Sized),
        wait: bool,
        out: &mut Delivery,
    ) -> Result<()> {
        let is_publication = matches!(receive, Receive::Topic(_));
        receive::recv(self.enter_fast()?, receive, parts, wait, out)?;
        if is_publication && out.parts == 0 {
            return self.check_lone_topic();
        }
        Ok(())
    }

    #[cold]
    fn check_lone_topic(self) -> Result<()> {
        receive::check_lone_topic(&mut *self.enter()?)
    }

    /// Any number of threads may wait here, and each record goes to one of them. Only a timeout
    /// that the program has set applies, so that a worker's loop does not end for being idle.
    #[inline]
    pub fn recv_record(self, wait: bool) -> Result<Record> {
        receive::recv_record(&mut self.enter()?, wait, false)
    }

    /// As [`Self::recv_record`], but the default timeout applies too.
    pub fn recv_record_timed(self) -> Result<Record> {
        receive::recv_record(&mut self.enter()?, true, true)
    }

    /// Of the route that the last receive took its record from; 0 if that receive failed.
    pub fn received_generation(self) -> u64 {
        self.enter().map_or(0, |mut guard| guard.parts().source.generation())
    }

    #[inline(always)]
    pub fn completion(self, wait: bool) -> Result<Completion> {
        self.with_completion(wait, std::mem::take)
    }

    /// As [`Self::completion`], for a caller that takes it apart. `take` runs under the socket's lock.
    #[inline(always)]
    pub fn with_completion<T>(
        self,
        wait: bool,
        take: impl FnOnce(&mut Completion) -> T,
    ) -> Result<T> {
        request::completion(self.enter_fast()?, wait, take)
    }

    pub fn subscribe(self, filter: &[u8]) -> Result<()> {
        subscribe::change_filter(&mut *self.enter_synced()?, true, filter)
    }

    pub fn unsubscribe(self, filter: &[u8]) -> Result<()> {
        subscribe::change_filter(&mut *self.enter_synced()?, false, filter)
    }

    /// The distinct filters are indexed in byte order.
    pub fn subscription_at(self, index: usize) -> Result<Vec<u8>> {
        subscribe::filter_at(&mut *self.enter()?, index)
    }
}

/// Answering requests.
impl Socket {
    #[inline(always)]
    pub fn reply(self, source: &[u8], token: u64, parts: &mut [Message]) -> Result<()> {
        self.reply_with(source, token, Extras::default(), parts)
    }

    /// A reply with a status, an errno or an exception. The request's codec is echoed.
    #[inline(always)]
    pub fn reply_with(
        self,
        source: &[u8],
        token: u64,
        extras: Extras,
        parts: &mut [Message],
    ) -> Result<()> {
        reply::reply(self.enter_fast()?, source, token, extras, parts)
    }

    /// Answers a request with an errno. `details` go with it if the requester's protocol has a
    /// place for them, since one handler may serve several protocols.
    pub fn fail(
        self,
        source: &[u8],
        token: u64,
        errno: i32,
        details: &mut [Message],
    ) -> Result<()> {
        reply::fail(self, source, token, errno, details)
    }

    /// Frees a request's token and sends nothing.
    pub fn discard(self, source: &[u8], token: u64) -> Result<()> {
        reply::discard(&mut *self.enter_synced()?, source, token)
    }

    /// What came with the request besides its parts.
    pub fn request_extras(self, token: u64) -> Result<Extras> {
        reply::responder(&mut *self.enter_synced()?)?.0.extras(token)
    }

    /// The protocol that the request came in, which gives its extras their meaning.
    pub fn request_protocol(self, token: u64) -> Result<ProtocolKind> {
        let mut guard = self.enter()?;
        let (responder, links) = reply::responder(&mut guard)?;
        responder.protocol(links, token)
    }

    /// Begins to drain, and waits for the end while other threads answer. Negative is for ever.
    pub fn drain(self, timeout_ms: i32) -> Result<()> {
        drain::drain(self, timeout_ms)
    }
}

/// Observing.
impl Socket {
    /// Of the connected peer that has this routing id, or else of the socket since it was made.
    pub fn counters(self, peer: Option<&[u8]>) -> Result<CounterSnapshot> {
        counters::snapshot(&mut *self.enter_synced()?, peer)
    }

    /// The socket's counters and those of each connected peer, all from one instant.
    pub fn counters_json(self) -> Result<serde_json::Value> {
        Ok(counters::json(self.enter_synced()?))
    }

    /// The socket's metrics since it was made.
    pub fn metrics(self) -> Result<MetricSet> {
        Ok(MetricSet::of_socket(&mut *self.enter_synced()?))
    }

    /// Replaces the socket's monitor. `limit` is in bytes, and 0 is the default.
    pub fn monitor(self, mask: u32, limit: u64) -> Result<Arc<Monitor>> {
        monitor::open(self, mask, limit)
    }

    /// The value called `name`; `docs/transports.md` lists them.
    pub fn peer_info(self, which: WhichPeer<'_>, name: &str) -> Result<Vec<u8>> {
        peer_info::get(&mut *self.enter_synced()?, which, name)
    }
}

/// For pollers and proxies.
impl Socket {
    /// Adds or changes a watch, and returns the descriptor to wait on.
    pub fn watch(self, watch: Watch<'_>, mask: i16) -> Result<RawFd> {
        poll::watch(&mut self.lock()?, watch, mask)
    }

    /// `kept` says that the poller's own activity may be what keeps the reactor away.
    /// `leave` is given the descriptor while it is sure to be open.
    pub fn unwatch(self, watch: Watch<'_>, kept: bool, leave: impl FnOnce(RawFd)) {
        if let Ok(mut guard) = self.lock() {
            poll::unwatch(&mut guard, watch, kept, leave);
        }
    }

    /// The events in the visit's mask that hold now, and whether the socket wants waiters to poll
    /// before they sleep. It fails once the socket is unusable.
    pub fn inspect(
        self,
        visit: &Visit<'_>,
        probes: Option<&mut Vec<Probe>>,
    ) -> Result<poll::Inspection> {
        Ok(poll::inspect(&mut self.enter()?, visit, probes))
    }

    /// Gets the socket's memory into the cache for a poller that has `visits_before` others to
    /// make first. Each step follows pointers that the one before has fetched.
    #[inline]
    pub fn prefetch(self, visits_before: usize) {
        let lock = || Some(FastGuard::new(self.0.try_lock()?.ok()?));
        match visits_before {
            3.. => self.0.prefetch(),
            2 => _ = lock().map(|fast| fast.prefetch()),
            _ => _ = lock().map(|mut fast| fast.step(|state| state.prefetch_parts())),
        }
    }

    /// Locks the socket for a proxy, which moves many records under one hold.
    pub fn relay(self) -> Result<Relay> {
        self.enter_synced().map(Relay::new)
    }

    /// Asks the proxy that has this socket as an end, or else the next one, to finish and return.
    pub fn stop_proxy(self) -> Result<()> {
        let mut guard = self.enter()?;
        let StateParts { proxy, .. } = guard.parts();
        proxy.set_stop_requested(true);
        Ok(())
    }
}
