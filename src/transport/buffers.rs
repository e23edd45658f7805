//! Buffers for the layers, which own none while their connection is idle.

use std::io::{self, ErrorKind};

use super::Received;
use crate::error::Result;
use crate::message::{SCRATCH_BYTES, Scratch, Sink};

/// The most that a layer takes in one read or write. A whole batch fits, so it costs one system
/// call; it is also the most that a layer holds for a peer that has stopped reading.
pub const LAYER_BYTES: usize = SCRATCH_BYTES;

/// Bytes that could not be passed on yet. Empty, it holds no memory.
#[derive(Default)]
pub struct Backlog {
    bytes: Vec<u8>,
    passed: usize,
}

impl Backlog {
    pub fn of(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), passed: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rest().is_empty()
    }

    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.passed..]
    }

    /// Forgets all but the last `len` bytes.
    pub fn keep(&mut self, len: usize) {
        self.passed = self.bytes.len() - len;
        if len == 0 {
            *self = Self::default();
        }
    }
}

/// The times that one read of a layer may go to the stream below. A peer can send pongs, empty
/// frames or session tickets without end, and must not keep the socket's turn by it.
const PULLS_MAX: usize = 4;

/// A layer's reading half, which finds payload in the bytes of the stream below.
pub trait Unpacker {
    /// How the input ended. It is reported after the payload that came before it.
    fn end(&self) -> Option<&Result<()>>;

    /// Unpacks one portion of input, and says whether that was all there is.
    fn pull(&mut self, scratch: &mut [u8], sink: &mut Sink<'_>) -> io::Result<bool>;

    /// Pulls until `sink` has some payload, or the input has ended.
    fn fill(&mut self, sink: &mut Sink<'_>) -> io::Result<Received> {
        let (mut drained, mut pulls) = (false, 0..PULLS_MAX);
        while sink.is_empty() {
            if let Some(end) = self.end() {
                end.clone()?;
                break;
            }
            pulls.next().ok_or(ErrorKind::Interrupted)?;
            drained = self.pull(&mut Scratch::take(), sink)?;
        }
        Ok(Received { len: sink.len(), drained: drained && self.end().is_none() })
    }
}

/// Treats a flush that would block as done: the link flushes again at the next edge.
pub fn unless_blocked(flushed: io::Result<()>) -> io::Result<()> {
    flushed.or_else(|e| if e.kind() == ErrorKind::WouldBlock { Ok(()) } else { Err(e) })
}
