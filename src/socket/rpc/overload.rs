//! What a ROUTER does once requests have begun to expire in its queue.
//!
//! Dropping only the expired ones is not enough. Each job would then start just before its deadline
//! and be answered just after it. So while the overload lasts, jobs are timed, and a request that
//! has less time left than a job may take is turned away in favour of a younger one.

use std::time::Duration;

use crate::message::Extras;
use crate::sys::Time;

/// An overload is over when no request has expired or been turned away for this long.
const OVER_AFTER: Duration = Duration::from_secs(1);
/// A job may take its mean time and this many mean deviations, as TCP reckons a round trip.
const DEVIATIONS: u32 = 4;
/// This part of a request's timeout is left for its reply to travel. A request that has used less
/// than this part is never turned away, whatever other jobs have taken.
const TIMEOUT_PART: u32 = 8;

/// It reads no clock, and costs a socket that is not overloaded one test for each request.
#[derive(Default)]
pub struct Overload {
    until: Option<Time>,
    /// The next request has been found worth running.
    is_next_admitted: bool,
    /// The token of the job that is being timed, and when it began.
    timed: Option<(u64, Time)>,
    /// The mean time of a job, and its mean deviation.
    job: Option<(Duration, Duration)>,
}

impl Overload {
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.until.is_some()
    }

    /// Whether the next request may be delivered with no call of [`Self::admits`].
    #[inline(always)]
    pub fn lets_one_pass(&mut self) -> bool {
        !self.is_on() || std::mem::take(&mut self.is_next_admitted)
    }

    pub fn note_expiry(&mut self, now: Time) {
        self.until = Some(now + OVER_AFTER);
    }

    /// A request is being passed on. One that has waited for nearly all its time will expire further
    /// on, where this socket would not see it, so it counts as expired here.
    #[inline]
    pub fn note_passed_on(&mut self, request: &Extras, now: Time) {
        let part_ms = request.timeout_ms / TIMEOUT_PART;
        if request.expires != Time::ZERO && request.expires < now.after_ms(part_ms) {
            self.note_expiry(now);
        }
    }

    /// Takes a sample if the job that is being timed `has_ended`.
    pub fn note_jobs(&mut self, has_ended: impl FnOnce(u64) -> bool, now: Time) {
        if self.until.is_some_and(|until| now >= until) {
            *self = Self::default();
        }
        if let Some((_, began)) = self.timed.take_if(|&mut (token, _)| has_ended(token)) {
            let sample = now.since(began);
            self.job = Some(self.job.map_or((sample, sample / 2), |(mean, deviation)| {
                ((mean * 7 + sample) / 8, (deviation * 3 + mean.abs_diff(sample)) / 4)
            }));
        }
    }

    /// Whether to run a request, which would get `token`. The last in the queue is always run.
    pub fn admits(&mut self, request: &Extras, token: u64, is_last: bool, now: Time) -> bool {
        if !self.is_on() {
            return true;
        }
        let timeout = Duration::from_millis(request.timeout_ms.into());
        let job = self.job.map_or(Duration::ZERO, |(mean, off)| mean + off * DEVIATIONS);
        let needed = (job + timeout / TIMEOUT_PART).min(timeout - timeout / TIMEOUT_PART);
        if !is_last && request.expires != Time::ZERO && request.expires.since(now) < needed {
            self.note_expiry(now);
            return false;
        }
        // With nothing behind a job, its end might not be noticed until long after.
        if !is_last && self.timed.is_none_or(|(timed, _)| timed == token) {
            self.timed = Some((token, now));
        }
        self.is_next_admitted = true;
        true
    }
}
