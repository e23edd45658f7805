//! How the reactor tells that callers are still taking turns, and how long they poll.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::primitives::Time;
use super::tuning::{HOT, SPIN, SPIN_SKIP_MAX, TICK};

/// When a socket's callers, or a poller on behalf of all its sockets, are next expected. Writers
/// are serialised by their owner, and a stale read only costs a hand-back, so all is Relaxed.
#[derive(Default)]
pub struct Attendance(AtomicU64);

impl Attendance {
    /// Notes a visit that brings `work` with it, and says whether visits come promptly enough to
    /// leave the reactor out.
    #[inline]
    pub fn beat(&self, now: Time, work: Duration) -> bool {
        let expected = self.expected();
        self.0.store((now + work).0, Ordering::Relaxed);
        now < expected + HOT
    }

    pub fn has_lapsed(&self, now: Time) -> bool {
        now >= self.expected() + TICK
    }

    #[inline]
    fn expected(&self) -> Time {
        Time(self.0.load(Ordering::Relaxed))
    }
}

/// Polls for a moment before a sleep, for as long as that keeps paying off.
#[derive(Default)]
pub struct Spinner {
    skips_left: u8,
    skips_after_miss: u8,
}

impl Spinner {
    /// Whether `found` came true while polling.
    #[inline]
    pub fn spin(&mut self, now: Time, mut found: impl FnMut() -> bool) -> bool {
        if self.skips_left > 0 {
            self.skips_left -= 1;
            return false;
        }
        // Something that was there already says nothing about whether polling pays.
        if found() {
            return true;
        }
        let until = now + SPIN;
        while Time::now() < until {
            if found() {
                self.skips_after_miss = 0;
                return true;
            }
        }
        self.skips_after_miss = self.skips_after_miss.min(SPIN_SKIP_MAX / 2) * 2 + 1;
        self.skips_left = self.skips_after_miss;
        false
    }
}
