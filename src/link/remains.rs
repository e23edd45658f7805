//! Unread records of peers that have gone. They stay receivable, and no connection is left to push
//! back on, so the socket takes no newcomers while they pass a bound.

use super::{Links, Peer, PeerId, limits};
use crate::error;
use crate::error::Result;

const REMAINS_MAX: usize = 64 << 20;
/// For the peer's own entries and names, so that a crowd of tiny records is bounded too.
const PEER_CHARGE: usize = 1 << 10;

fn charge(peer: &Peer) -> usize {
    peer.inbox.cost() + peer.inbox.heap_bytes() + PEER_CHARGE
}

impl Links {
    /// The peer has just ended.
    pub(super) fn keep_remains(&mut self, id: PeerId) {
        if !self.peers[id].inbox.is_empty() {
            let charge = charge(&self.peers[id]);
            self.remains.insert(id, charge);
            self.remains_cost += charge;
        }
    }

    /// The last record of a peer that has ended has been taken.
    pub fn clear_remains(&mut self, id: PeerId) {
        self.remains_cost -= self.remains.remove(&id).unwrap_or(0);
    }

    /// Fails while no connection may be accepted or dialled.
    pub(super) fn check_remains(&self) -> Result<()> {
        let chosen = limits::manual(&self.options)[1].map_or(0, limits::as_limit);
        if self.remains_cost > REMAINS_MAX.max(chosen) {
            return Err(error!(ENOBUFS, "peers that have gone left too many records unread"));
        }
        Ok(())
    }
}
