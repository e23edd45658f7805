//! Threads, waiting and time. It knows a socket only by a number and the traits in here.

mod activity;
pub mod budget;
mod deadlines;
mod driver;
pub mod handles;
mod lease;
pub mod log;
mod loop_descriptor;
mod primitives;
mod reactor;
mod resolver;
mod sequence_map;
mod sequence_set;
pub mod tuning;
mod watchers;

pub use activity::{Activity, KernelPace, Spinner, note_copy_saved};
pub use deadlines::Deadlines;
pub use driver::{Driven, DriverGuard, IoDriver, wait};
pub use lease::{Lease, NOTIFIER, Notifier, WaitStrategy};
pub use reactor::{Cause, EventHandler, Reactor, ReactorLoop, SelfFlush};
pub use resolver::Resolver;
pub use sequence_map::SequenceMap;
pub use sequence_set::SequenceSet;
pub use watchers::{ReadyList, Watch, Watchers, ready};
