//! Byte streams. They know nothing of protocols or socket patterns.

mod stream;

pub use stream::{Received, Stage, Stream, StreamFacts};
