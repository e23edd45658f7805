//! Noticing that a peer has stopped taking what was sent to it.

use crate::sys::Time;

/// How long a client may take none of its answers before a socket that is ending gives them up.
pub const UNREAD_MS: i32 = 30_000;
/// No event announces that a peer has read a little, so that is looked for this often in a limit.
const CHECKS: i32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stall {
    limit_ms: i32,
    /// When the peer was last found to have taken something, and the last count of what it has.
    progress_at: Time,
    delivered: i64,
    next_check: Time,
}

impl Stall {
    pub fn new(limit_ms: i32) -> Self {
        Self { limit_ms, progress_at: Time::ZERO, delivered: i64::MIN, next_check: Time::ZERO }
    }

    pub fn next_check(&self) -> Time {
        self.next_check
    }

    /// Whether the count of bytes that are `delivered` has not grown for the whole limit. `None`
    /// says that the peer has all that there is.
    pub fn has_lasted(&mut self, delivered: impl FnOnce() -> Option<i64>, now: Time) -> bool {
        if now < self.next_check {
            return false;
        }
        let delivered = delivered();
        if delivered.is_none_or(|bytes| bytes > self.delivered) {
            self.progress_at = now;
        }
        self.delivered = delivered.unwrap_or(i64::MIN);
        let until = self.progress_at.after_ms(self.limit_ms);
        self.next_check = until.min(now.after_ms(self.limit_ms / CHECKS + 1));
        now >= until
    }
}
