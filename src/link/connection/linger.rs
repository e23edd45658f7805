//! How a closing connection delivers what was sent.
//!
//! Closing with unread input sends a reset, which makes the kernel forget what it has not yet
//! delivered. So a connection writes everything, then discards input until the peer has
//! acknowledged all of it or has closed.

use std::net::Shutdown;
use std::time::Duration;

use super::stall::Stall;
use super::state::Connection;
use crate::sys::Time;

/// No event announces an acknowledgement, so it is looked for at intervals that double up to this.
const ACK_CHECK_MAX_MS: u16 = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Linger {
    until: Time,
    step: Step,
    check_ms: u16,
    /// Only the peer's own close shows that it has read what was sent.
    awaits_close: bool,
    stall: Option<Stall>,
    /// What the other lane had delivered, when it was last there.
    sibling_delivered: i64,
    /// By then every request in the outbox has timed out.
    requests_end: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Writing,
    /// The layers have queued their close frames.
    ClosingLayers,
    /// The end of the stream has been sent.
    ShutDown,
}

/// The state of the other lane. The peer drops both when one ends, so neither ends while the other
/// has more to say, or is still being read.
#[derive(Clone, Copy)]
pub struct Sibling {
    is_acknowledged: bool,
    delivered: i64,
}

impl Sibling {
    pub fn of(connection: &Connection) -> Self {
        Self { is_acknowledged: connection.is_acknowledged(), delivered: connection.delivered() }
    }
}

impl Linger {
    pub fn until_delivered(until: Time) -> Self {
        Self {
            until,
            step: Step::Writing,
            check_ms: 1,
            awaits_close: false,
            stall: None,
            sibling_delivered: 0,
            requests_end: Time::NEVER,
        }
    }

    pub fn until_peer_closes(until: Time) -> Self {
        Self { awaits_close: true, ..Self::until_delivered(until) }
    }

    /// Gives up when the peer has taken nothing for this long.
    pub fn end_on_stall(&mut self, limit_ms: i32) {
        self.stall = Some(Stall::new(limit_ms));
    }

    pub fn withdraw_requests_at(&mut self, time: Time) {
        self.requests_end = time;
    }

    /// Returns how many it has taken back.
    pub fn withdraw_due_requests(&mut self, connection: &mut Connection, now: Time) -> usize {
        if now < self.requests_end {
            return 0;
        }
        self.requests_end = Time::NEVER;
        connection.outbox_mut().withdraw(0..=u64::MAX, |_| true).len()
    }

    pub fn cap(&mut self, limit: Time) {
        (self.until, self.awaits_close) = (self.until.min(limit), false);
    }

    /// Does what can be done now, and returns when to try again; `None` once it is over.
    pub fn advance(
        &mut self,
        connection: &mut Connection,
        sibling: Option<Sibling>,
        now: Time,
    ) -> Option<Time> {
        let may_end = sibling.is_none_or(|sibling| sibling.is_acknowledged);
        let mut alive = connection.write().is_ok();
        if alive && may_end && self.step == Step::Writing && connection.is_flushed() {
            self.step = Step::ClosingLayers;
            connection.close_layers();
            alive = connection.write().is_ok();
        }
        let all_written = self.step != Step::Writing && connection.is_flushed();
        let delivered = all_written && !self.awaits_close && connection.is_acknowledged();
        self.sibling_delivered = sibling.map_or(self.sibling_delivered, |it| it.delivered);
        let count = || Some(connection.delivered() + self.sibling_delivered);
        let is_over = now >= self.until
            || self.stall.as_mut().is_some_and(|stall| stall.has_lasted(count, now));
        if !alive || delivered || is_over || connection.is_readable() && !connection.discard_input()
        {
            return None;
        }
        if all_written && self.step == Step::ClosingLayers {
            self.step = Step::ShutDown;
            connection.shut_down(Shutdown::Write);
        }
        let mut due = self
            .until
            .min(self.requests_end)
            .min(self.stall.map_or(Time::NEVER, |stall| stall.next_check()));
        if connection.is_flushed() && !self.awaits_close {
            due = due.min(now + Duration::from_millis(self.check_ms.into()));
            self.check_ms = (self.check_ms * 2).min(ACK_CHECK_MAX_MS);
        }
        Some(due)
    }
}
