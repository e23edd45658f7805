//! `zlink_publish`: the fast path, the general path, and the wait for full subscribers.

use super::Pattern;
use super::fan_out::{FanOut, has_backlog};
use super::publish_waits::PublishWaits;
use super::publisher::Publisher;
use crate::error;
use crate::error::Result;
use crate::link::Links;
use crate::message::{Head, Kind, Message};
use crate::socket::Socket;
use crate::socket::guard::{FastGuard, SocketGuard, deadline};
use crate::socket::send::admission::{Obstacle, head_of};
use crate::socket::send::blocked::{Destination, wait_for_room};
use crate::socket::state::{State, StateParts};
use crate::sys::Time;

/// The longest that a publish waits, but for ZLINK_PUB_OPT_NODROP. A subscriber that takes nothing
/// in that time has stalled.
const WAIT_MAX_MS: i32 = 1000;

#[inline(always)]
fn publisher(state: &mut State) -> Option<(&mut Publisher, &mut Links)> {
    match state.parts() {
        StateParts { pattern: Pattern::Publisher(publisher), links, .. } => {
            Some((publisher, links))
        }
        _ => None,
    }
}

fn publisher_or_error(state: &mut State) -> Result<(&mut Publisher, &mut Links)> {
    if publisher(state).is_none() {
        return Err(state.unsupported("zlink_publish"));
    }
    Ok(publisher(state).expect("it has just been found"))
}

#[inline]
pub fn publish(socket: Socket, topic: &[u8], parts: &mut [Message], wait: bool) -> Result<()> {
    let (mut few, mut many) = ([const { Message::empty() }; 2], Vec::new());
    let record = few.get_mut(..=parts.len()).unwrap_or_else(|| {
        many.resize_with(parts.len() + 1, Message::empty);
        &mut many
    });
    record[0].copy_from(topic)?;
    record[1..].swap_with_slice(parts);
    let mut fast = socket.enter_fast()?;
    if fast.step(|state| publisher(state).is_some_and(|(it, links)| it.extend_run(links, record))) {
        return Ok(());
    }
    publish_slowly(fast, record, wait)
}

#[inline(never)]
fn publish_slowly(fast: FastGuard, record: &[Message], wait: bool) -> Result<()> {
    let mut guard = fast.into_synced_guard();
    publish_record(&mut guard, record, wait)?;
    let (publisher, links) = publisher_or_error(&mut guard)?;
    publisher.start_run(links, &record[0]);
    Ok(())
}

/// The record's first part is its topic. Returns whether the call had to wait.
#[inline]
pub fn publish_record(guard: &mut SocketGuard, record: &[Message], wait: bool) -> Result<bool> {
    let (publisher, links) = publisher_or_error(guard)?;
    let head = head_of(Kind::Data, record)?;
    links.count_submit();
    publisher.match_audience(links, &record[0], &head)?;
    let mut has_waited = false;
    let is_full = !publisher.fan_out().full().is_empty();
    if is_full || guard.parts().blocked.has_due_calls() && gives_way(guard) {
        guard.links_mut().count_blocked_submit();
        let mut call = WaitingPublish { guard, topic: &record[0], head: &head, has_waited };
        call.await_audience(wait)?;
        has_waited = call.has_waited;
    }
    let (publisher, links) = publisher_or_error(guard)?;
    let sent = publisher.send(links, &head, record);
    guard.schedule_flush();
    sent.map(|()| has_waited)
}

/// Whether the current publication is to leave its subscribers' room to a thread that has waited.
#[cold]
fn gives_way(state: &mut State) -> bool {
    let is_awaited = publisher(state).is_some_and(|(publisher, _)| {
        let (waits, fan_out) = publisher.waits_and_fan_out();
        waits.takes_awaited_room(fan_out)
    });
    is_awaited && state.parts().blocked.gives_way(None)
}

/// A publish that some subscriber has no room for.
struct WaitingPublish<'a> {
    guard: &'a mut SocketGuard,
    topic: &'a [u8],
    head: &'a Head,
    has_waited: bool,
}

impl WaitingPublish<'_> {
    fn parts(&mut self) -> Result<(&mut PublishWaits, &mut FanOut, &Links)> {
        let (publisher, links) = publisher_or_error(self.guard)?;
        let (waits, fan_out) = publisher.waits_and_fan_out();
        Ok((waits, fan_out, links))
    }

    /// Returns whether `must_wait` still held at the deadline. Either way the audience is current:
    /// subscribers come and go during a wait, and other threads publish.
    fn wait_while(
        &mut self,
        deadline: Time,
        must_wait: impl Fn(&mut PublishWaits, &mut FanOut, &Links) -> bool,
    ) -> Result<bool> {
        let Self { guard, topic, head, has_waited } = self;
        *has_waited = true;
        let retry = |state: &mut State| {
            let (publisher, links) = publisher_or_error(state)?;
            publisher.match_audience(links, topic, head)?;
            let (waits, fan_out) = publisher.waits_and_fan_out();
            Ok(must_wait(waits, fan_out, links).then_some(Obstacle::NoRoom))
        };
        let still = wait_for_room(guard, Destination::Unnamed, deadline, Obstacle::NoRoom, retry)?;
        Ok(still.is_some() && retry(guard)?.is_some())
    }

    #[inline(never)]
    fn await_audience(&mut self, wait: bool) -> Result<()> {
        let (nodrop, timeout) = (self.guard.options().nodrop, self.guard.options().sndtimeo);
        if nodrop {
            let deadline = deadline(wait, timeout);
            if deadline == Time::ZERO || self.wait_for_all(deadline)? {
                return Err(error!(EAGAIN, "a subscriber is at its ZLINK_OPT_SNDHWM"));
            }
        } else if wait && timeout != 0 {
            let timeout = if (0..WAIT_MAX_MS).contains(&timeout) { timeout } else { WAIT_MAX_MS };
            let now = Time::now();
            self.keep_pace(now, now.after_ms(timeout))?;
        }
        Ok(())
    }

    /// Returns whether some subscriber was still full at the deadline.
    fn wait_for_all(&mut self, deadline: Time) -> Result<bool> {
        let (waits, fan_out, _) = self.parts()?;
        let key = waits.begin_lossless(fan_out);
        let is_full = self.wait_while(deadline, |waits, it, _| waits.retry_lossless(key, it));
        self.parts()?.0.end_lossless(key);
        is_full
    }

    fn keep_pace(&mut self, began: Time, deadline: Time) -> Result<()> {
        let cost = self.head.cost();
        let (waits, fan_out, links) = self.parts()?;
        if !has_backlog(links) {
            waits.renew_budget_if_alike(links, fan_out, cost);
        }
        let pause = waits.pause(fan_out, began);
        if let Some(until) = pause {
            self.wait_while(until.min(deadline), |_, _, _| true)?;
            self.parts()?.0.end_pause(Time::now());
        }

        let (waits, fan_out, links) = self.parts()?;
        if waits.awaits_fastest(links, fan_out, began) {
            let before = waits.begin_wait(links, fan_out);
            if self
                .wait_while(deadline, |waits, it, links| waits.awaits_fastest(links, it, began))?
            {
                // A pause has left the wait too short to tell.
                if pause.is_none() {
                    let (waits, fan_out, links) = self.parts()?;
                    waits.mark_stalled(links, fan_out, &before);
                }
                return Ok(());
            }
        }

        let now = if self.has_waited { Time::now() } else { began };
        let (waits, fan_out, links) = self.parts()?;
        if let Some(until) = waits.begin_grace(links, fan_out, cost, now) {
            self.wait_while(until.min(deadline), |waits, fan_out, links| {
                waits.grace(links, fan_out, cost, now).is_some()
            })?;
            self.parts()?.0.end_grace(Time::now());
        }
        Ok(())
    }
}
