//! What the socket is told, in the order that it happened.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{MonitorEvent, MonitorEventKind, PeerId};
use crate::message::{Exception, RoutingId};
use crate::protocol::Control;
use crate::sys::prefetch_storage;

pub enum LinkEvent {
    /// The peer can be sent to and received from.
    Attached(PeerId),
    /// Its inbox or its replies have grown.
    Arrived(PeerId),
    /// It refused a record for lack of room, and has room again.
    Room(PeerId),
    Control(PeerId, Control),
    /// It takes no more records. What it sent stays until [`super::Links::release`].
    Ended(PeerId, Ending),
    /// An attempt to connect has failed. Only with `ZLINK_OPT_FAIL_FAST`.
    DialFailed,
    /// Its address has left its name. The socket is to close it, when that loses nothing.
    Retired(PeerId),
    /// The dial of such an address has ended: its number, and its last peer's routing id.
    AddressRemoved(u64, Box<RoutingId>),
    /// Only of the kinds given to [`super::Links::set_monitor_mask`].
    MonitorEvent(Box<MonitorEvent>),
}

pub enum Ending {
    /// With the peer's own explanation, if it gave one, and the sorted sequences of the requests
    /// that were never written.
    Lost(Option<Arc<Exception>>, Vec<u64>),
    /// The program asked for it.
    Removed,
}

#[derive(Default)]
pub struct EventQueue {
    events: VecDeque<LinkEvent>,
    /// The [`MonitorEventKind`] bits that somebody listens for.
    monitor_mask: u32,
}

impl EventQueue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    #[inline]
    pub fn push(&mut self, event: LinkEvent) {
        self.events.push_back(event);
    }

    #[inline]
    pub fn push_controls(&mut self, peer: PeerId, controls: Vec<Control>) {
        self.events.extend(controls.into_iter().map(|control| LinkEvent::Control(peer, control)));
    }

    #[inline]
    pub fn pop(&mut self) -> Option<LinkEvent> {
        self.events.pop_front()
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch_storage(self.events.as_slices().0);
    }

    pub fn set_monitor_mask(&mut self, mask: u32) {
        self.monitor_mask = mask;
    }

    #[inline]
    pub fn is_monitored(&self, kind: MonitorEventKind) -> bool {
        self.monitor_mask & kind as u32 != 0
    }

    /// Queues a monitor event. `describe` runs only if somebody listens.
    pub fn report(
        &mut self,
        kind: MonitorEventKind,
        value: u64,
        describe: impl FnOnce(&mut MonitorEvent),
    ) {
        if self.is_monitored(kind) {
            let mut event = Box::new(MonitorEvent::new(kind, value));
            describe(&mut event);
            self.push(LinkEvent::MonitorEvent(event));
        }
    }
}
