//! Threads, waiting and time. It knows a socket only by a number and the traits in here.

mod attendance;
pub mod budget;
mod deadlines;
pub mod handles;
mod lease;
pub mod log;
mod primitives;
mod reactor;
mod resolver;
mod sequence_map;
mod station;
pub mod tuning;
mod watchers;

pub use attendance::{Attendance, Spinner};
pub use deadlines::Deadlines;
pub use lease::{BELL, Bell, Lease, Patience};
pub use reactor::{Cause, Reactor, ReactorLoop, Tender};
pub use resolver::Resolver;
pub use sequence_map::SequenceMap;
pub use station::{Seat, Station, Work, wait};
pub use watchers::{ReadyList, Watch, Watchers, ready};
