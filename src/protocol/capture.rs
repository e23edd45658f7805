//! Frames for people to read. A capture has one direction only and may start at any frame, so it
//! is held to the rules of framing and not to those of a conversation.

use crate::error::Result;
use crate::message::{Extras, Kind, Message, RecordQueue};

pub trait Capture {
    /// Consumes one frame. `None` means that `input` ends inside it.
    fn next(&mut self, input: &mut &[u8]) -> Result<Option<Shown>>;
}

/// Names and bytes are the peer's own, and not escaped.
pub struct Shown {
    pub name: &'static str,
    pub fields: Vec<(String, Field)>,
    pub parts: Vec<Message>,
}

pub enum Field {
    /// Wide enough for both sequences and negative numbers.
    Number(i128),
    Bytes(Vec<u8>),
}

impl Shown {
    pub(super) fn new(name: &'static str) -> Self {
        Self { name, fields: Vec::new(), parts: Vec::new() }
    }

    pub(super) fn number(mut self, name: impl Into<String>, value: impl Into<i128>) -> Self {
        self.fields.push((name.into(), Field::Number(value.into())));
        self
    }

    /// An empty value is left out.
    pub(super) fn bytes(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        if !value.as_ref().is_empty() {
            self.fields.push((name.into(), Field::Bytes(value.as_ref().into())));
        }
        self
    }

    /// Takes the parts that a reader has just pushed.
    pub(super) fn parts_of(mut self, queue: &mut RecordQueue) -> Self {
        queue.commit(Kind::Data, 0, Extras::default());
        queue.pop(|_, part| self.parts.push(part));
        self
    }
}
