//! The monotonic clock, and an alarm that is finer than a poll's millisecond.

use std::io;
use std::ops::Add;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use super::checked;

/// The coarse clock moves with the kernel's tick, of 10 ms at most. This allows for late ticks.
const COARSE_LAG_MAX: Duration = Duration::from_millis(100);

/// Nanoseconds on the monotonic clock. Unlike `Instant` it is one word, and has a "never".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    pub const ZERO: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn now() -> Self {
        Self::read(libc::CLOCK_MONOTONIC)
    }

    /// Whether it is now or earlier. A time that is far off is settled by a much cheaper clock.
    #[inline]
    pub fn has_come(self) -> bool {
        Self::read(libc::CLOCK_MONOTONIC_COARSE) + COARSE_LAG_MAX >= self && Self::now() >= self
    }

    #[inline]
    fn read(clock: libc::clockid_t) -> Self {
        #[cfg(test)]
        if let Some(now) = super::simulated::read_clock() {
            return now;
        }
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a live, writable timespec, and both clocks always exist.
        unsafe { libc::clock_gettime(clock, &mut time) };
        Self(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }

    /// The end of a C-style timeout: a negative one never ends.
    #[inline]
    pub fn after_ms(self, timeout: impl Into<i64>) -> Self {
        u64::try_from(timeout.into())
            .map_or(Self::NEVER, |ms| Self(self.0.saturating_add(ms.saturating_mul(1_000_000))))
    }

    /// The end of a limit in milliseconds where 0 means none.
    pub fn after_limit_ms(self, limit: i32) -> Self {
        if limit > 0 { self.after_ms(limit) } else { Self::NEVER }
    }

    /// Zero if `earlier` is later.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// How long a poll that starts at `now` may sleep.
    pub fn timeout(self, now: Self) -> Option<Duration> {
        (self != Self::NEVER).then(|| self.since(now))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)))
    }
}

/// A descriptor that turns readable once, at a chosen time. Edge-triggered users need not read it.
pub struct Alarm(OwnedFd);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let flags = libc::TFD_CLOEXEC | libc::TFD_NONBLOCK;
        // SAFETY: the call takes no pointer, and on success returns a descriptor that nobody owns.
        unsafe {
            let fd = checked(libc::timerfd_create(libc::CLOCK_MONOTONIC, flags))?;
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    /// Replaces any earlier setting. `at` must be after [`Time::ZERO`].
    pub fn set(&self, at: Time) -> io::Result<()> {
        #[cfg(test)]
        if super::simulated::set_alarm(self.as_raw_fd(), at) {
            return Ok(());
        }
        let timespec = |Time(ns)| libc::timespec {
            tv_sec: (ns / 1_000_000_000) as _,
            tv_nsec: (ns % 1_000_000_000) as _,
        };
        let once = libc::itimerspec { it_interval: timespec(Time::ZERO), it_value: timespec(at) };
        let (fd, absolute) = (self.as_raw_fd(), libc::TFD_TIMER_ABSTIME);
        // SAFETY: `once` outlives the call, and the old value may be null.
        checked(unsafe { libc::timerfd_settime(fd, absolute, &once, std::ptr::null_mut()) })?;
        Ok(())
    }
}

impl AsRawFd for Alarm {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
