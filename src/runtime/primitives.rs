//! What the lease and the station are made of. `tests/handover` builds those two files on models
//! of these, so they take nothing that blocks or races from anywhere else.

pub use std::sync::atomic::AtomicBool;

pub use crossbeam_utils::sync::{Parker, Unparker};
pub use mio::Token;

pub use crate::sys::{Events, Poll, Registry, Time, Waker};

pub fn with_parker(mut sleep: impl FnMut(&Parker)) {
    thread_local!(static PARKER: Parker = Parker::new());
    // A thread that is exiting has lost its own.
    PARKER.try_with(&mut sleep).unwrap_or_else(|_| sleep(&Parker::new()));
}
