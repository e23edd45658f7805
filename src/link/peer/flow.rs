//! What a socket tells all its peers about itself: its weight, and whether it is paused.

use crate::link::connection::write;
use crate::link::{Links, PeerId};
use crate::protocol::Control;

/// What each side assumes of a new peer.
pub const DEFAULT_WEIGHT: u16 = 100;

/// Absolute values, so that however many changes a busy connection misses, only the last is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AdvertisedFlow {
    weight: u16,
    paused: bool,
    /// 0 until the program first sets a flow state.
    epoch: u64,
    weight_changed_last: bool,
}

impl Default for AdvertisedFlow {
    fn default() -> Self {
        Self { weight: DEFAULT_WEIGHT, paused: false, epoch: 0, weight_changed_last: false }
    }
}

impl AdvertisedFlow {
    pub(in crate::link) fn set_weight(&mut self, weight: u16) {
        if self.weight != weight {
            (self.weight, self.weight_changed_last) = (weight, true);
        }
    }

    /// Whether that is a change. The first setting always is.
    pub(in crate::link) fn set_paused(&mut self, paused: bool) -> bool {
        let changed = self.epoch == 0 || self.paused != paused;
        if changed {
            *self = Self { paused, epoch: self.epoch + 1, weight_changed_last: false, ..*self };
        }
        changed
    }

    /// The controls that bring a peer up from `told`, in the order of the changes.
    pub(in crate::link) fn changes_since(
        self,
        told: &mut Self,
    ) -> impl Iterator<Item = Control> + use<> {
        let Self { weight, paused, epoch, .. } = self;
        let mut changes = [
            (weight != told.weight).then_some(Control::Weight(weight)),
            (epoch != told.epoch).then_some(Control::Flow { paused, epoch }),
        ];
        if self.weight_changed_last {
            changes.reverse();
        }
        *told = self;
        changes.into_iter().flatten()
    }
}

pub fn advertise_to_all(links: &mut Links) {
    for peer in links.peers.live() {
        advertise(links, peer);
    }
}

/// A connection that the kernel holds up is told at its next record boundary, so that changes
/// overwrite one another in the meantime.
pub fn advertise(links: &mut Links, peer: PeerId) {
    let channel = links.peers[peer].channel_mut();
    if let Some(end) = channel.pipe_mut() {
        end.advertise(links.env.flow());
    }
    for id in channel.connections() {
        if links.connections.get_mut(id).is_some_and(|it| it.note_flow(links.env.flow())) {
            write::flush(links, id);
        }
    }
}
