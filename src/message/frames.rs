//! Small records that are alike, end to end, as a queue stores them under one head.
//!
//! They have the same kind, deadline and number of parts. Each part is a *frame*: four bytes that
//! are ignored, the payload's length in four, a sequence in eight unless the record is data, and the
//! payload. Numbers are big-endian. That is how they lie on ZMP's wire, so one copy queues them all.

use super::{Head, Kind, PART_CHARGE};

const LEN_END: usize = 8;
const SEQUENCE_END: usize = 16;

#[derive(Clone, Copy)]
pub struct Frames<'a> {
    bytes: &'a [u8],
    kind: Kind,
}

impl<'a> Frames<'a> {
    #[inline(always)]
    pub fn new(kind: Kind, bytes: &'a [u8]) -> Self {
        Self { bytes, kind }
    }

    /// The bytes before each payload.
    #[inline(always)]
    pub fn header_len(kind: Kind) -> usize {
        if kind == Kind::Data { LEN_END } else { SEQUENCE_END }
    }

    /// The first [`Self::header_len`] of these go before a payload.
    #[inline(always)]
    pub(super) fn header(len: u32, sequence: u64) -> [u8; SEQUENCE_END] {
        (u128::from(len) << 64 | u128::from(sequence)).to_be_bytes()
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        self.kind
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.bytes.is_empty()
    }

    /// Takes the first frame, and returns its sequence and its payload.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(u64, &'a [u8])> {
        let (&first, mut rest) = self.bytes.split_first_chunk::<LEN_END>()?;
        let mut sequence = 0;
        if self.kind != Kind::Data {
            let (&number, after) = rest.split_first_chunk()?;
            (sequence, rest) = (u64::from_be_bytes(number), after);
        }
        let (payload, rest) = rest.split_at_checked(u64::from_be_bytes(first) as u32 as usize)?;
        self.bytes = rest;
        Some((sequence, payload))
    }

    /// Makes `head`, which has the right number of parts, that of the first record.
    #[inline(always)]
    pub(super) fn describe(mut self, head: &mut Head) {
        let mut take = || self.take().expect("frames make whole records");
        let (sequence, first) = take();
        (head.sequence, head.bytes) = (sequence, first.len());
        for _ in 1..head.parts {
            head.bytes += take().1.len();
        }
    }

    /// The payload bytes and the cost of `count` frames that take `len` bytes in all.
    #[inline(always)]
    pub(super) fn weigh(kind: Kind, len: usize, count: usize) -> (usize, usize) {
        let payload = len - count * Self::header_len(kind);
        (payload, payload + count * PART_CHARGE)
    }
}
