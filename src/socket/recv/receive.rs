//! The receive calls, and the one loop in which they wait.

use super::sink::{Delivery, PartsSink, Receive, Record, Slots, TopicSink};
use super::source::forget_owned_sender;
use super::take::{Popped, advance, pop, read_ahead, take};
use crate::error;
use crate::error::{Error, Result};
use crate::options::SocketType::*;
use crate::options::{Opt, RECV_MODE_PACKET};
use crate::socket::guard::{FastGuard, SocketGuard, deadline};
use crate::socket::pattern::Pattern;
use crate::socket::pattern::subscribe::take_event;
use crate::socket::state::{State, StateParts, Want};
use crate::sys::rarely;

#[inline(always)]
pub fn recv(
    mut fast: FastGuard,
    mut receive: Receive<'_>,
    slots: &mut (impl Slots + ?Sized),
    wait: bool,
    out: &mut Delivery,
) -> Result<()> {
    let from_run = fast.step(
        #[inline(always)]
        |state| {
            let StateParts { receive_run, responder, source, .. } = state.parts();
            receive_run
                .take(&mut receive, slots.first_in_place()?, responder, || source.last_name())
        },
    );
    if let Some(delivery) = from_run {
        *out = delivery;
        return Ok(());
    }
    // A value of its own lets the path above keep `out` in registers.
    let mut delivery = Delivery::default();
    let received = rarely(|| recv_from_queue(fast, receive, slots, wait, &mut delivery));
    *out = delivery;
    received
}

#[inline(always)]
fn recv_from_queue(
    mut fast: FastGuard,
    mut receive: Receive<'_>,
    slots: &mut (impl Slots + ?Sized),
    wait: bool,
    out: &mut Delivery,
) -> Result<()> {
    let popped = fast.step(
        #[inline(always)]
        |state| {
            let StateParts { receive_run, links, .. } = state.parts();
            receive_run.end(links);
            begin(state, &receive)?;
            match &mut receive {
                Receive::Topic(topic) => pop(state, &mut TopicSink::new(topic, slots, out)),
                Receive::Subscription(_) => Ok(Popped::Nothing),
                _ => pop(state, &mut PartsSink::new(slots, out)),
            }
        },
    )?;
    match popped {
        Popped::More if slots.first_in_place().is_none() => {}
        Popped::More => fast.step(
            #[inline(always)]
            |state| {
                let StateParts { receive_run, fair_queue, links, responder, .. } = state.parts();
                let peer = fair_queue.front().expect("it has more");
                if links[peer].inbox().starts_with_frames() {
                    receive_run.start(&receive, peer, links, responder);
                }
            },
        ),
        Popped::Last => finish(fast),
        Popped::Nothing => recv_slowly(fast, receive, slots, wait, out)?,
    }
    Ok(())
}

/// A publication with no part has been received, which only some publishers have reason to send.
#[cold]
pub fn check_lone_topic(state: &mut State) -> Result<()> {
    match state.parts().pattern {
        Pattern::Subscriber(subscriber) if subscriber.expects_lone_topics() => Ok(()),
        _ => Err(error!(EPROTO, "a publication had a topic and no part")),
    }
}

#[inline(always)]
fn begin(state: &mut State, receive: &Receive<'_>) -> Result<()> {
    let packets = || state.options().recv_mode == RECV_MODE_PACKET;
    let (fits, name) = match (receive, state.socket_type()) {
        (Receive::Plain, Stream) => (!packets(), "zlink_recv in packet mode"),
        (Receive::Plain, ours) => (matches!(ours, Pair | Dealer), "zlink_recv"),
        (Receive::Routed, ours) => (ours == Router, "zlink_router_recv"),
        (Receive::Packet, ours) => (ours == Stream && packets(), "receiving packets"),
        (Receive::Topic(_), ours) => (matches!(ours, Sub | XSub), "zlink_subscribe"),
        (Receive::Subscription(_), ours) => (ours == XPub, "zlink_xpub_recv"),
    };
    if !fits {
        return Err(state.unsupported(name));
    }
    let source = state.parts().source;
    if source.is_awaited() {
        return Err(error!(EBUSY, "another thread is receiving on this socket"));
    }
    source.set_generation(0);
    Ok(())
}

#[inline(never)]
fn finish(fast: FastGuard) {
    let mut guard = fast.into_guard();
    advance(&mut guard);
    read_ahead(&mut guard);
}

#[inline(never)]
fn recv_slowly(
    fast: FastGuard,
    mut receive: Receive<'_>,
    slots: &mut (impl Slots + ?Sized),
    wait: bool,
    out: &mut Delivery,
) -> Result<()> {
    receive_with(&mut fast.into_guard(), wait, true, true, |state| match &mut receive {
        Receive::Topic(topic) => take(state, &mut TopicSink::new(topic, slots, out)),
        Receive::Subscription(filter) => take_event(state, filter, out),
        _ => take(state, &mut PartsSink::new(slots, out)),
    })
}

#[inline]
pub fn recv_record(guard: &mut SocketGuard, wait: bool, is_timed: bool) -> Result<Record> {
    if matches!(guard.socket_type(), Pub | XPub) {
        return Err(guard.unsupported("zlink_record_recv"));
    }
    let mut record = Record::default();
    receive_with(guard, wait, false, is_timed, |state| take(state, &mut record))
        .inspect_err(|_| forget_owned_sender())?;
    Ok(record)
}

/// Calls `take` until it has a record. One thread at a time may wait in an exclusive receive. One
/// that is not timed is for worker pools, and obeys only a timeout that the program has set.
#[inline(always)]
fn receive_with(
    guard: &mut SocketGuard,
    wait: bool,
    is_exclusive: bool,
    is_timed: bool,
    mut take: impl FnMut(&mut State) -> Result<bool>,
) -> Result<()> {
    let mut until = None;
    while !take(guard)? {
        guard.parts().drain.check_unfinished()?;
        let options = guard.options();
        let timeout = if is_timed || options.is_set(Opt::Rcvtimeo) { options.rcvtimeo } else { -1 };
        let until = *until.get_or_insert_with(|| deadline(wait, timeout));
        let set_awaited = |guard: &mut SocketGuard, is_awaited| {
            guard.parts().responder.count_receiver(is_awaited);
            if is_exclusive {
                guard.parts().source.set_awaited(is_awaited);
            }
        };
        set_awaited(guard, true);
        let is_offered = guard.wait(Want::Record, until);
        set_awaited(guard, false);
        if !is_offered? {
            return Err(nothing_came(wait));
        }
    }
    read_ahead(guard);
    Ok(())
}

#[cold]
pub fn nothing_came(waited: bool) -> Error {
    match waited {
        true => error!(EAGAIN, "nothing came within ZLINK_OPT_RCVTIMEO"),
        false => error!(EAGAIN, "nothing is waiting"),
    }
}
