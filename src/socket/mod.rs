//! What a user's socket means: its pattern, its requests and completions, and its life cycle.
//!
//! [`Socket`] is only a handle. Each of its methods enters a [`Call`], which holds the socket's
//! one lock, and works on the [`State`] behind it.

// The socket itself: its lock and state, its life, and its set-up.
mod call;
mod closing;
mod endpoints;
mod home;
mod settings;
mod state;

// Records out and in, whatever the pattern.
mod backpressure;
mod flow;
mod receive;
mod serving;
mod sifting;
mod submit;

// Requests, on both sides.
mod calling;
mod drain;
mod replies;
mod requests;
mod timeouts;

// The patterns that choose one peer.
mod dealer;
mod pair;
mod router;

// Publishing and subscribing.
mod conflated;
mod filters;
mod publisher;
mod subscriber;
mod subscriptions;

// What a proxy needs.
mod broker;
mod relay;
mod shares;

// Looking on from outside.
mod counters;
mod monitor;
mod peer_info;
mod watching;

pub use broker::{Broker, RETRY as BROKER_RETRY};
pub use calling::request_failure;
pub use flow::FlowCounters;
pub use home::Home;
pub use monitor::{Monitor, Status};
pub use peer_info::WhichPeer;
pub use receive::{Delivery, Receive, Slots};
pub use requests::Completion;
pub use router::Route;
pub use serving::Record;
pub use submit::Submit;
pub use watching::{Keeper, Visit};

use crate::error::Result;
use crate::options::SocketType;
use crate::runtime::handles::{Handle, Kind, Table};
use call::Core;

static SOCKETS: Table<Box<Core>> = Table::new(Kind::Socket);

#[derive(Clone, Copy)]
pub struct Socket(Handle<Box<Core>>);

impl Socket {
    #[inline(always)]
    pub fn from_raw(raw: usize) -> Result<Self> {
        SOCKETS.find(raw).map(Self)
    }

    pub fn raw(self) -> usize {
        self.0.raw()
    }

    pub fn socket_type(self) -> Result<SocketType> {
        Ok(self.enter()?.socket_type)
    }
}
