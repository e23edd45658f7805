//! Byte streams. They know nothing of protocols or socket patterns.

mod dialler;
mod endpoint;
mod ipc;
mod listener;
mod plain;
mod resolve;
mod stream;
#[cfg(test)]
mod tests;
mod tuning;

pub use dialler::{Dialler, Target, Targets};
pub use endpoint::{Endpoint, Usage, Wire, has_scheme};
pub use listener::Listener;
pub use stream::{Received, Stage, Stream, StreamFacts};
