//! What the decoders share.

use crate::options::Options;

/// The most payload bytes that a peer may send in one record.
pub fn record_limit(options: &Options) -> usize {
    usize::try_from(options.maxmsgsize).ok().filter(|&limit| limit > 0).unwrap_or(usize::MAX)
}

/// Collects a header of at most `N` bytes, which reads may cut anywhere.
pub struct Gather<const N: usize> {
    bytes: [u8; N],
    len: u8,
}

impl<const N: usize> Default for Gather<N> {
    fn default() -> Self {
        Self { bytes: [0; N], len: 0 }
    }
}

impl<const N: usize> Gather<N> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn held(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }

    /// Takes from `input` until it holds `len` bytes or the input ends.
    #[inline]
    pub fn top_up(&mut self, len: usize, input: &mut &[u8]) {
        const { assert!(N <= u8::MAX as usize) };
        let held = usize::from(self.len);
        let (piece, rest) = input.split_at(len.saturating_sub(held).min(input.len()));
        self.bytes[held..][..piece.len()].copy_from_slice(piece);
        self.len += piece.len() as u8;
        *input = rest;
    }

    /// The header's first `LEN` bytes, taking from `input` those that are still missing.
    #[inline]
    pub fn first<const LEN: usize>(&mut self, input: &mut &[u8]) -> Option<[u8; LEN]> {
        self.top_up(LEN, input);
        self.held().first_chunk().copied()
    }

    /// Makes way for the next header.
    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }
}
