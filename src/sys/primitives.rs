//! Everything that `biased_lock.rs` uses that can block or race. `tests/bias` builds that file with
//! models in place of these.

pub(super) use std::sync::atomic::{AtomicU8, AtomicU16, AtomicUsize};
pub(super) use std::time::Instant;

pub(super) use super::linux::barrier;
pub(super) use super::lock::{RawMutex, retry_until};
pub(super) use super::{fork_epoch, this_thread};
