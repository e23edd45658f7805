//! Reading a small item that may arrive in pieces.

use crate::error::Result;

/// What a look at the front of some bytes came to.
pub enum Scan<T> {
    /// The item is at least this long, which is more than was offered.
    Needs(usize),
    /// The item, and how long it is.
    Found(T, usize),
}

/// Holds the start of an item between reads. An item that arrives whole is never copied.
#[derive(Default)]
pub struct Stash {
    bytes: Vec<u8>,
    needed: usize,
}

impl Stash {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Consumes one item, or else all of `input`. `scan` is always shown the item's first byte.
    #[inline]
    pub fn read<T>(
        &mut self,
        input: &mut &[u8],
        mut scan: impl FnMut(&[u8]) -> Result<Scan<T>>,
    ) -> Result<Option<T>> {
        loop {
            let in_place = self.is_empty();
            if !in_place && !self.top_up(input) {
                return Ok(None);
            }
            match scan(if in_place { input } else { &self.bytes })? {
                Scan::Found(item, len) => {
                    if in_place {
                        *input = &input[len..];
                    } else {
                        self.bytes = Vec::new();
                    }
                    return Ok(Some(item));
                }
                Scan::Needs(needed) => {
                    self.needed = needed;
                    if !self.top_up(input) {
                        return Ok(None);
                    }
                }
            }
        }
    }

    fn top_up(&mut self, input: &mut &[u8]) -> bool {
        let (piece, rest) = input.split_at(input.len().min(self.needed - self.bytes.len()));
        self.bytes.extend_from_slice(piece);
        *input = rest;
        self.bytes.len() == self.needed
    }
}
