//! What a draining socket needs of its connections.

use super::lane::Phase;
use super::peer::Channel;
use super::{Links, Peer, PeerId};
use crate::protocol::Control;

impl Peer {
    /// Whether reading from it has stopped at a limit.
    pub fn is_stalled(&self) -> bool {
        self.stalled
    }
}

impl Links {
    /// Sends a control behind every record and every change of weight so far.
    pub fn send_fence(&mut self, peer: PeerId, fence: Control) {
        match &mut self.peers[peer].channel {
            Channel::Pipe(end) => end.send_control(fence),
            &mut Channel::Wire { application, .. } => {
                let lane = &mut self.lanes[application];
                lane.put_news(self.stance);
                lane.protocol.control(fence, &mut lane.outbox);
                self.flush_lane(application);
            }
            Channel::Gone => {}
        }
    }

    /// Whether the kernel has all that was queued for this peer.
    pub fn has_sent_all(&self, peer: PeerId) -> bool {
        match self.peers[peer].channel {
            Channel::Wire { application, .. } => self.lanes[application].is_flushed(),
            _ => true,
        }
    }

    /// Whether every peer's kernel has all that was sent to it, so that even an exit loses nothing.
    pub fn is_delivered(&self) -> bool {
        let carries_records = |phase| matches!(phase, Phase::Ready | Phase::Closing(_));
        self.lanes.iter().all(|(_, lane)| !carries_records(lane.phase) || lane.is_acknowledged())
    }
}
