//! Unread records of peers that have gone. They stay receivable, and no connection is left to push
//! back on, so the socket takes no new peers while they pass a bound.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::limits;
use crate::error;
use crate::error::Result;
use crate::message::RecordQueue;
use crate::options::Options;

const DEPARTED_MAX: usize = 64 << 20;
/// For the peer's own entries and names, so that many tiny records are bounded too.
const PEER_CHARGE: usize = 1 << 10;

/// What those records cost. Inproc has no step of accepting, so its diallers read this too.
#[derive(Default)]
pub struct DepartedBacklog(AtomicUsize);

impl DepartedBacklog {
    /// Adds the inbox of a peer that has just ended, and returns what it counts for.
    pub fn charge(&self, inbox: &RecordQueue) -> usize {
        let charge = inbox.cost() + inbox.held_bytes() + PEER_CHARGE;
        self.0.fetch_add(charge, Relaxed);
        charge
    }

    pub fn refund(&self, charge: usize) {
        self.0.fetch_sub(charge, Relaxed);
    }

    pub fn check(&self, options: &Options) -> Result<()> {
        let chosen = limits::manual(options)[1].map_or(0, limits::as_limit);
        if self.0.load(Relaxed) > DEPARTED_MAX.max(chosen) {
            return Err(error!(ENOBUFS, "peers that have gone left too many records unread"));
        }
        Ok(())
    }
}
