//! What a user's socket means: its pattern, its requests and completions, and its life cycle.
//!
//! [`Socket`] is only a handle. Each of its methods enters a [`Call`], which holds the socket's
//! one lock, and works on the [`State`] behind it.

mod backpressure;
mod broker;
mod call;
mod calling;
mod conflated;
mod counters;
mod dealer;
mod drain;
mod endpoints;
mod filters;
mod flow;
mod home;
mod monitor;
mod pair;
mod peer_info;
mod publisher;
mod receive;
mod relay;
mod replies;
mod requests;
mod router;
mod serving;
mod settings;
mod state;
mod submit;
mod subscriber;
mod subscriptions;
mod timeouts;
mod watching;

pub use broker::Broker;
pub use calling::request_failure;
pub use flow::FlowCounters;
pub use home::Home;
pub use monitor::{Monitor, Status};
pub use peer_info::WhichPeer;
pub use receive::{Delivery, Receive, Slots};
pub use requests::{Completion, Outcome};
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
