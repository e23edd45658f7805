//! Takes a queue's first [`Frames`] one record at a time, and does the bookkeeping for all at the end.

use std::{mem, ptr};

use super::{Frames, Head, Kind, RecordQueue};

/// With fewer bytes of frames, beginning and ending would cost more than they save.
const WORTH_READING: usize = 256;

#[derive(Default)]
pub struct FrameReader {
    /// Borrowed from its owner between [`Self::begin`] and [`Self::end`], and not changed meanwhile.
    queue: RecordQueue,
    /// Empty, or what is left of the first frames in `queue`. It lasts only as long as the loan.
    unread: &'static [u8],
    records: usize,
    /// It takes records that cost less than this in all.
    cost_left: usize,
}

impl FrameReader {
    /// Borrows `queue` if that is worth while, to take records that cost less than `cost_max`.
    #[inline]
    pub fn begin(&mut self, queue: &mut RecordQueue, cost_max: usize) -> bool {
        let frames = queue.front_frames().map_or(&[][..], Frames::bytes);
        if frames.len() < WORTH_READING || cost_max < WORTH_READING {
            return false;
        }
        // SAFETY: the bytes are on the heap, and only `end` lets the queue change. It forgets them
        // first, and `take` lends them for no longer than a call.
        self.unread = unsafe { &*ptr::from_ref(frames) };
        (self.records, self.cost_left) = (0, cost_max);
        mem::swap(&mut self.queue, queue);
        true
    }

    /// Shows `accept` the next record's sequence and parts, and the frames behind it. The record is
    /// taken if that gives a value. It never offers the last one, so a record like it always follows.
    #[inline(always)]
    pub fn take<const PARTS: usize, T>(
        &mut self,
        kind: Kind,
        accept: impl FnOnce(u64, [&[u8]; PARTS], Frames<'_>) -> Option<T>,
    ) -> Option<T> {
        let mut frames = Frames::new(kind, self.unread);
        let (mut sequence, mut parts, mut bytes) = (0, [&[][..]; PARTS], 0);
        for part in &mut parts {
            (sequence, *part) = frames.take()?;
            bytes += part.len();
        }
        let cost = Head::cost_of(PARTS as u32, bytes);
        if frames.is_empty() || cost >= self.cost_left {
            return None;
        }
        let accepted = accept(sequence, parts, frames)?;
        self.unread = frames.bytes();
        self.records += 1;
        self.cost_left -= cost;
        Some(accepted)
    }

    /// Gives the queue back without the records that were taken. Returns their number and their
    /// payload bytes.
    #[inline]
    pub fn end(&mut self, queue: &mut RecordQueue) -> (usize, usize) {
        let unread = mem::take(&mut self.unread).len();
        mem::swap(&mut self.queue, queue);
        (self.records, queue.skip_frames(self.records, unread))
    }
}
