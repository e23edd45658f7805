//! How the reactor tells that callers are still taking turns, and how long they poll.

use std::sync::atomic::{AtomicU64, Ordering};

use super::primitives::Time;
use super::tuning::{HOT, SPIN, SPIN_SKIP_MAX};

/// The pulse of a socket's callers, or of a poller on behalf of all its sockets. Writers are
/// serialised by their owner, and a stale read only costs a hand-back, so all is Relaxed.
#[derive(Default)]
pub struct Attendance {
    beats: AtomicU64,
    last: AtomicU64,
}

impl Attendance {
    /// Notes a visit, and says whether visits come fast enough to leave the reactor out.
    #[inline]
    pub fn beat(&self, now: Time) -> bool {
        self.beats.store(self.beats() + 1, Ordering::Relaxed);
        let last = Time(self.last.load(Ordering::Relaxed));
        self.last.store(now.0, Ordering::Relaxed);
        now < last + HOT
    }

    #[inline]
    pub fn beats(&self) -> u64 {
        self.beats.load(Ordering::Relaxed)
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
