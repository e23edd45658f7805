//! A queue of whole records, packed end to end in one allocation.
//!
//! A record is its [`Head`] and then its parts. A part is a word that gives its length, followed by
//! its bytes, or the word [`HANDLE`] followed by a [`Message`]. So small payloads lie in order,
//! where the processor prefetches them, and get a block of their own only as the program takes them.
//!
//! Several records may share one head. A [`FramesAt`] and their [`Frames`] then follow it, and the
//! head describes the first of them that is still in the queue. Frames that fill most of a read are
//! not copied behind it: the queue keeps the memory that they were read into.

use std::borrow::Borrow;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::thread::LocalKey;
use std::{iter, ptr, slice};

use super::short::copy_raw;
use super::{
    BufferPool, Deadline, Extras, Frames, Head, Kind, Message, Reusable, SCRATCH_BYTES, Scratch,
};
use crate::error;
use crate::error::{Error, Result};
use crate::sys;

/// A larger payload has its own block from the start, which saves the second copy.
pub const PACKED_MAX: usize = 512;
const HANDLE: usize = usize::MAX;
const FRAMES: usize = usize::MAX - 1;
/// Storage for as many of the smallest records as a default limit admits.
const KEPT_BYTES_MAX: usize = 2 << 20;

/// A queue that has this many records is being streamed to, and is prefetched this far ahead.
const CLAIM_AFTER: usize = 2;
const CLAIM_AHEAD: usize = 768;

const WORD: usize = size_of::<usize>();
const HEAD: usize = size_of::<Head>();
const _: () = assert!(align_of::<Head>() == WORD && align_of::<Message>() == WORD);

/// Whole records in order, followed by the parts of at most one that is still arriving.
///
/// Offsets are in bytes, and multiples of a word. `front..whole` holds the whole records. The one
/// that is arriving has room for its head at `whole`, and then `open_span` bytes of parts.
#[derive(Default)]
pub struct RecordQueue {
    storage: Storage,
    front: usize,
    whole: usize,
    len: usize,
    cost: usize,
    open_span: usize,
    open_bytes: usize,
    open_parts: u32,
    /// How many [`FramesAt`] have a [`Scratch`].
    kept_reads: u32,
}

/// Where the frames under one head lie.
#[repr(C)]
struct FramesAt {
    /// [`FRAMES`], which no part starts with.
    word: usize,
    /// Offsets in `read`, or without that from the end of this.
    start: usize,
    end: usize,
    read: Option<Scratch>,
}

impl FramesAt {
    fn behind(len: usize) -> Self {
        Self { word: FRAMES, start: 0, end: len, read: None }
    }

    /// `None` unless `bytes` lie in `read`, and are enough to keep it for.
    #[inline]
    fn within(read: &Scratch, bytes: &[u8]) -> Option<Self> {
        let start = bytes.as_ptr().addr().checked_sub(read.as_ptr().addr())?;
        let end = start + bytes.len();
        (bytes.len() >= Scratch::WORTH_KEEPING && end <= read.len()).then(|| Self {
            word: FRAMES,
            start,
            end,
            read: Some(read.clone()),
        })
    }

    /// The bytes that it takes in a queue, with its head and any frames behind it.
    #[inline(always)]
    fn span(&self) -> usize {
        HEAD + FRAMES_AT + if self.read.is_some() { 0 } else { self.end.next_multiple_of(WORD) }
    }
}

const FRAMES_AT: usize = size_of::<FramesAt>();

/// A part that is leaving its queue.
pub struct Part<'a> {
    /// Its bytes, of which `word` is the number. If that is [`HANDLE`], a message that this owns.
    at: *mut u8,
    word: usize,
    queue: PhantomData<&'a mut RecordQueue>,
}

/// A part that a queue may copy if it is small, and otherwise takes or shares.
pub trait Offered: Borrow<Message> {
    fn into_message(self) -> Message;
}

impl Offered for &mut Message {
    #[inline]
    fn into_message(self) -> Message {
        mem::take(self)
    }
}

impl Offered for &Message {
    #[inline]
    fn into_message(self) -> Message {
        self.clone()
    }
}

/// The bytes that a part takes in a queue.
#[inline(always)]
fn span(word: usize) -> usize {
    WORD + if word == HANDLE { size_of::<Message>() } else { (word + WORD - 1) & !(WORD - 1) }
}

impl Part<'_> {
    /// Makes the message where it is wanted.
    ///
    /// # Panics
    /// If the process has no memory left for even a small payload.
    #[inline(always)]
    pub fn write(self, slot: &mut MaybeUninit<Message>) {
        let Self { at, word, .. } = *ManuallyDrop::new(self);
        #[cold]
        fn out_of_memory(error: Error) -> ! {
            panic!("a small block: {error}")
        }
        // SAFETY: the word says what is there. A message is moved out once, as `self` is not dropped.
        unsafe {
            if word == HANDLE {
                slot.write(at.cast::<Message>().read());
            } else if let Err(error) = Message::copy_into(slot, slice::from_raw_parts(at, word)) {
                out_of_memory(error);
            }
        }
    }

    #[inline]
    pub fn into_message(self) -> Message {
        let mut slot = MaybeUninit::uninit();
        self.write(&mut slot);
        // SAFETY: `write` has filled it.
        unsafe { slot.assume_init() }
    }
}

impl Drop for Part<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.word == HANDLE {
            // SAFETY: this value owns the message there.
            unsafe { self.at.cast::<Message>().drop_in_place() };
        }
    }
}

impl RecordQueue {
    /// Whole records.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.front == self.whole
    }

    /// The cost of the whole records.
    #[inline]
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// Parts and payload bytes of the record that is still arriving.
    #[inline]
    pub fn open(&self) -> (usize, usize) {
        (self.open_parts as usize, self.open_bytes)
    }

    #[inline(always)]
    fn at<T>(&self, offset: usize) -> *mut T {
        self.storage.0.as_ptr().cast_mut().wrapping_byte_add(offset).cast()
    }

    #[inline(always)]
    fn open_end(&self) -> usize {
        self.whole + HEAD + self.open_span
    }

    /// Whether the arriving record has room for its head, its parts and `more` bytes.
    #[inline(always)]
    fn fits(&self, more: usize) -> bool {
        self.open_end() + more <= self.heap_bytes()
    }

    /// Moves the contents to the start, and grows unless that frees as much as they take.
    #[cold]
    #[inline(never)]
    fn make_room(&mut self, more: usize) -> Result<()> {
        let end = if self.open_span == 0 { self.whole } else { self.open_end() };
        let needed = self.open_end() - self.front + more;
        let from = self.at::<u8>(self.front);
        let mut larger = Vec::new();
        if needed + (end - self.front) > self.heap_bytes() {
            let words = needed.max(2 * self.heap_bytes()).div_ceil(WORD);
            larger.try_reserve_exact(words).map_err(|_| error!(ENOMEM, "no memory for a queue"))?;
            mem::swap(&mut self.storage.0, &mut larger);
        }
        // SAFETY: `front..end` lies in the old storage, which lives until `larger` is dropped, and
        // the new one holds `needed` bytes, which is more. Heads and messages may be moved.
        unsafe { ptr::copy(from, self.at(0), end - self.front) };
        self.whole -= mem::take(&mut self.front);
        Ok(())
    }

    #[inline(always)]
    fn reserve(&mut self, more: usize) -> Result<()> {
        if self.fits(more) { Ok(()) } else { self.make_room(more) }
    }

    /// Adds a part's word, and returns where the rest of it goes. It must fit.
    #[inline(always)]
    fn begin_part<T>(&mut self, word: usize, len: usize) -> *mut T {
        let at = self.at::<usize>(self.open_end());
        self.open_span += span(word);
        self.open_parts += 1;
        self.open_bytes += len;
        // SAFETY: each caller has reserved this part's span, and offsets are aligned.
        unsafe {
            at.write(word);
            at.add(1).cast()
        }
    }

    /// Adds a part to the record that is still arriving.
    ///
    /// # Panics
    /// If the queue cannot grow. So do [`Self::commit`], [`Self::push`] and [`Self::append`].
    #[inline]
    pub fn push_part(&mut self, part: Message) {
        self.reserve(span(HANDLE)).expect("room in a queue");
        // SAFETY: room for a message has just been reserved there.
        unsafe { self.begin_part::<Message>(HANDLE, part.len()).write(part) };
    }

    /// As [`Self::push_part`], with a copy of `bytes`.
    #[inline(always)]
    pub fn push_copy(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > PACKED_MAX {
            return self.push_block(bytes);
        }
        self.reserve(span(bytes.len()))?;
        let to = self.begin_part(bytes.len(), bytes.len());
        // SAFETY: room for the bytes has just been reserved there, and they are not the queue's.
        unsafe { copy_raw(bytes.as_ptr(), to, bytes.len()) };
        Ok(())
    }

    /// Adds a record of one part, which is a copy of `bytes`. No record may be arriving.
    #[inline(always)]
    pub fn push_lone(&mut self, kind: Kind, sequence: u64, bytes: &[u8]) -> Result<()> {
        self.push_expiring(kind, sequence, Deadline::default(), bytes)
    }

    /// As [`Self::push_lone`], for a record that may have a deadline.
    #[inline(always)]
    pub fn push_expiring(
        &mut self,
        kind: Kind,
        sequence: u64,
        deadline: Deadline,
        bytes: &[u8],
    ) -> Result<()> {
        let (len, end) = (bytes.len(), self.whole + HEAD + span(bytes.len()));
        debug_assert_eq!(self.open_parts, 0);
        // Writing over arriving parts would be unsound, so that is ruled out in every build.
        if len > PACKED_MAX || end > self.heap_bytes() || self.open_parts != 0 {
            return self.push_lone_slowly(kind, sequence, deadline, bytes);
        }
        let at = self.at::<Head>(self.whole);
        self.whole = end;
        self.cost += Head::cost_of(1, len);
        self.len += 1;
        // SAFETY: the head, the word and the bytes lie before `end`, for which there is room.
        unsafe {
            let extras = deadline.into();
            at.write(Head { kind, parts: 1, bytes: len, sequence, extras });
            let word = at.add(1).cast::<usize>();
            word.write(len);
            copy_raw(bytes.as_ptr(), word.add(1).cast(), len);
        }
        Ok(())
    }

    #[inline(never)]
    fn push_lone_slowly(
        &mut self,
        kind: Kind,
        sequence: u64,
        deadline: Deadline,
        bytes: &[u8],
    ) -> Result<()> {
        self.push_copy(bytes).map(|()| self.commit(kind, sequence, deadline.into()))
    }

    /// Adds `records` records of `parts` parts each. No record may be arriving. It may keep the
    /// `read` in which the frames lie.
    #[inline]
    pub fn push_frames(
        &mut self,
        frames: Frames<'_>,
        read: Option<&Scratch>,
        (records, parts): (usize, u32),
        deadline: Deadline,
    ) -> Result<()> {
        assert!(self.open_span == 0 && parts > 0);
        let bytes = frames.bytes();
        let place = read.and_then(|read| FramesAt::within(read, bytes));
        let place = place.unwrap_or_else(|| FramesAt::behind(bytes.len()));
        self.reserve(place.span() - HEAD)?;
        let to = self.at(self.whole + HEAD + FRAMES_AT);
        // SAFETY: room for its span has just been reserved there, and the bytes are not the queue's.
        unsafe {
            if place.read.is_none() {
                ptr::copy_nonoverlapping(bytes.as_ptr(), to, bytes.len());
            }
            self.commit_frames(frames.kind(), place, (records, parts), deadline);
        }
        Ok(())
    }

    /// As [`Self::push_lone`], for as long as `next` gives a sequence and a payload. Small ones are
    /// stored as frames.
    #[inline(always)]
    pub fn push_lones<'a>(
        &mut self,
        kind: Kind,
        mut next: impl FnMut() -> Option<(u64, &'a [u8])>,
    ) -> Result<()> {
        const HEADER_MAX: usize = 16;
        let mut record = next();
        while let Some((sequence, first)) = record {
            if first.len() > PACKED_MAX {
                self.push_lone(kind, sequence, first)?;
                record = next();
                continue;
            }
            assert_eq!(self.open_span, 0);
            self.reserve(FRAMES_AT + HEADER_MAX + first.len())?;
            let start = self.whole + HEAD + FRAMES_AT;
            let (to, room) = (self.at::<u8>(start), self.heap_bytes() - start);
            let (header_len, mut len, mut records) = (Frames::header_len(kind), 0, 0);
            while let Some((sequence, payload)) = record
                && payload.len() <= PACKED_MAX
                && len + HEADER_MAX + payload.len() <= room
            {
                let header = Frames::header(payload.len() as u32, sequence);
                // SAFETY: there is room for both, and the payload is not the queue's.
                unsafe {
                    to.add(len).cast::<[u8; HEADER_MAX]>().write(header);
                    copy_raw(payload.as_ptr(), to.add(len + header_len), payload.len());
                }
                (len, records, record) = (len + header_len + payload.len(), records + 1, next());
            }
            if records == 1 {
                // By itself it would take more storage as a frame than it is charged for.
                self.push_lone(kind, sequence, first)?;
                continue;
            }
            // SAFETY: the storage ends on a word, so the frames fit when they are rounded up.
            unsafe {
                self.commit_frames(kind, FramesAt::behind(len), (records, 1), Deadline::default())
            };
        }
        Ok(())
    }

    /// # Safety
    /// Behind `whole` there is room for the span of `place`, and the frames that it names have been
    /// written. No record is arriving, and `parts` is not 0.
    #[inline(always)]
    unsafe fn commit_frames(
        &mut self,
        kind: Kind,
        place: FramesAt,
        (records, parts): (usize, u32),
        deadline: Deadline,
    ) {
        let (at, span, len) = (self.at::<Head>(self.whole), place.span(), place.end - place.start);
        self.kept_reads += u32::from(place.read.is_some());
        // SAFETY: the caller's promise.
        unsafe {
            at.write(Head { kind, parts, bytes: 0, sequence: 0, extras: deadline.into() });
            at.add(1).cast::<FramesAt>().write(place);
            self.frames_at(self.whole).expect("they have just been written").describe(&mut *at);
        }
        self.whole += span;
        self.cost += Frames::weigh(kind, len, records * parts as usize).1;
        self.len += records;
    }

    #[inline(never)]
    fn push_block(&mut self, bytes: &[u8]) -> Result<()> {
        Message::copy_of(bytes).map(|part| self.push_part(part))
    }

    /// Makes the parts pushed so far, if any, a whole record.
    #[inline(always)]
    pub fn commit(&mut self, kind: Kind, sequence: u64, extras: Extras) {
        // A panic must not need the extras in memory, where writing them piece by piece and then
        // moving them would stall the processor.
        let extras = ManuallyDrop::new(extras);
        if self.open_span == 0 {
            self.reserve(0).expect("room in a queue");
        }
        let (parts, bytes) = (mem::take(&mut self.open_parts), mem::take(&mut self.open_bytes));
        let at = self.at::<Head>(self.whole);
        self.whole += HEAD + mem::take(&mut self.open_span);
        self.cost += Head::cost_of(parts, bytes);
        self.len += 1;
        let extras = ManuallyDrop::into_inner(extras);
        // SAFETY: reserving, here or for a part, has left room for the head.
        unsafe { at.write(Head { kind, parts, bytes, sequence, extras }) };
    }

    /// Forgets the record that is still arriving.
    pub fn rollback(&mut self) {
        (self.open_span, self.open_bytes) = (0, 0);
        let parts = mem::take(&mut self.open_parts);
        // SAFETY: those parts have just left the queue.
        unsafe { self.give_parts(self.whole + HEAD, parts, |_, _| {}) };
    }

    /// Adds a whole record; `head` describes exactly `parts`. No record may be arriving.
    #[inline(always)]
    pub fn push(&mut self, head: &Head, parts: impl IntoIterator<Item = impl Offered>) {
        debug_assert_eq!(self.open_parts, 0);
        for part in parts {
            match part.borrow() {
                small if small.len() <= PACKED_MAX && !small.is_lent() => {
                    self.push_copy(small).expect("room in a queue");
                }
                _ => self.push_part(part.into_message()),
            }
        }
        self.commit(head.kind, head.sequence, head.extras.clone());
    }

    /// For a queue whose storage another core has just read. Each later push would otherwise wait
    /// for its cache lines to come back.
    #[inline(always)]
    pub fn claim_ahead(&self) {
        if self.len >= CLAIM_AFTER && self.whole + CLAIM_AHEAD < self.heap_bytes() {
            let ahead = self.at::<u8>(self.whole + CLAIM_AHEAD);
            (1..=3).for_each(|line| sys::prefetch_for_write(ahead.wrapping_sub(line * 64)));
        }
    }

    #[inline(always)]
    pub fn front(&self) -> Option<&Head> {
        // SAFETY: a queue that is not empty has a head at `front`.
        (!self.is_empty()).then(|| unsafe { &*self.at(self.front) })
    }

    /// The frames that share the head at `offset`, if there are any.
    ///
    /// # Safety
    /// A head lies there, followed by what it stands for.
    #[inline(always)]
    unsafe fn frames_at(&self, offset: usize) -> Option<Frames<'_>> {
        let (head, at) = (self.at::<Head>(offset), self.at::<FramesAt>(offset + HEAD));
        // SAFETY: a word follows a head that has parts, and this one starts a `FramesAt`, whose
        // range has been written.
        unsafe {
            if (*head).parts == 0 || at.cast::<usize>().read() != FRAMES {
                return None;
            }
            let bytes = match &*at {
                FramesAt { start, end, read: Some(read), .. } => &read[*start..*end],
                FramesAt { start, end, .. } => {
                    slice::from_raw_parts(at.add(1).cast::<u8>().add(*start), end - start)
                }
            };
            Some(Frames::new((*head).kind, bytes))
        }
    }

    /// The frames of the first record and of those that share its head, if it is stored so.
    #[inline(always)]
    pub(super) fn front_frames(&self) -> Option<Frames<'_>> {
        // SAFETY: a queue that is not empty has a head at `front`.
        if self.is_empty() { None } else { unsafe { self.frames_at(self.front) } }
    }

    #[inline(always)]
    pub fn starts_with_frames(&self) -> bool {
        self.front_frames().is_some()
    }

    /// Removes the first `records`, which leaves `unread` bytes of [`Self::front_frames`]. Returns
    /// their payload bytes.
    #[inline(always)]
    pub(super) fn skip_frames(&mut self, records: usize, unread: usize) -> usize {
        let frames = self.front_frames().expect("the first record is stored as frames");
        let (skipped, rest) = frames.bytes().split_at(frames.bytes().len() - unread);
        let (head, at) = (self.at::<Head>(self.front), self.at::<FramesAt>(self.front + HEAD));
        // SAFETY: both lie there, as frames follow, and nothing else refers to them.
        let (head, at) = unsafe { (&mut *head, &mut *at) };
        let (payload, cost) =
            Frames::weigh(head.kind, skipped.len(), records * head.parts as usize);
        if rest.is_empty() {
            self.front += at.span();
            self.kept_reads -= u32::from(at.read.take().is_some());
        } else {
            at.start += skipped.len();
            Frames::new(head.kind, rest).describe(head);
        }
        self.len -= records;
        self.cost -= cost;
        payload
    }

    /// The sequences of the whole records, in order.
    pub fn sequences(&self) -> Vec<u64> {
        let (mut sequences, mut offset) = (Vec::with_capacity(self.len), self.front);
        while offset < self.whole {
            // SAFETY: a head lies there. Frames follow it, or that many parts, each of which starts
            // with a word that gives its span.
            unsafe {
                let head = &*self.at::<Head>(offset);
                if let Some(mut frames) = self.frames_at(offset) {
                    let all = iter::from_fn(|| frames.take()).step_by(head.parts as usize);
                    sequences.extend(all.map(|(sequence, _)| sequence));
                    offset += (*self.at::<FramesAt>(offset + HEAD)).span();
                } else {
                    sequences.push(head.sequence);
                    offset += HEAD;
                    (0..head.parts).for_each(|_| offset += span(self.at::<usize>(offset).read()));
                }
            }
        }
        sequences
    }

    /// The first part of the first record.
    #[inline(always)]
    pub fn front_part(&self) -> Option<&[u8]> {
        if let Some(mut frames) = self.front_frames() {
            return frames.take().map(|(_, payload)| payload);
        }
        self.front().filter(|head| head.parts > 0)?;
        let at = self.at::<usize>(self.front + HEAD);
        // SAFETY: a part follows that head, and its word says what follows the word.
        Some(unsafe {
            match at.read() {
                HANDLE => &*at.add(1).cast::<Message>(),
                len => slice::from_raw_parts(at.add(1).cast(), len),
            }
        })
    }

    /// Returns the offset that follows them.
    ///
    /// # Safety
    /// `count` parts start at `offset`, and the queue no longer counts them as its own.
    #[inline(always)]
    unsafe fn give_parts(
        &mut self,
        mut offset: usize,
        count: u32,
        mut take: impl FnMut(usize, Part<'_>),
    ) -> usize {
        let start = self.at::<usize>(0);
        let mut next = || {
            let at = start.wrapping_byte_add(offset);
            // SAFETY: the caller's promise, and each part's span leads to the next.
            let word = unsafe { at.read() };
            offset += span(word);
            Part { at: at.wrapping_add(1).cast(), word, queue: PhantomData }
        };
        if count == 1 {
            take(0, next());
        } else {
            for index in 0..count as usize {
                take(index, next());
            }
        }
        offset
    }

    /// Removes the first record, passing each of its parts to `take` with its index.
    // Not inlined in a debug build, where each copy would take kilobytes of the caller's stack.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn pop_parts(&mut self, mut take: impl FnMut(usize, Part<'_>)) -> Option<Head> {
        let first @ &Head { parts, bytes, .. } = self.front()?;
        if let Some(mut frames) = self.front_frames() {
            let head = Head { extras: Extras { exception: None, ..first.extras }, ..*first };
            for index in 0..parts as usize {
                let (_, bytes) = frames.take().expect("frames make whole records");
                take(
                    index,
                    Part { at: bytes.as_ptr().cast_mut(), word: bytes.len(), queue: PhantomData },
                );
            }
            self.skip_frames(1, frames.bytes().len());
            return Some(head);
        }
        let (front, head) = (self.front, self.at::<Head>(self.front));
        // If `take` panics, what is left is leaked and not dropped twice.
        self.front = self.whole;
        self.cost -= Head::cost_of(parts, bytes);
        self.len -= 1;
        // SAFETY: the record has just left the queue, so its parts and head are each moved once.
        unsafe {
            self.front = self.give_parts(front + HEAD, parts, take);
            Some(head.read())
        }
    }

    /// Offers `take` the sequence and payload of each record of this kind and of one part that is
    /// among [`Self::front_frames`], until it refuses one. Removes those that it has taken, and returns
    /// their number and their payload bytes.
    #[inline(always)]
    pub fn pop_lones(
        &mut self,
        kind: Kind,
        mut take: impl FnMut(u64, &[u8]) -> bool,
    ) -> (usize, usize) {
        let is_lone = self.front().is_some_and(|head| (head.kind, head.parts) == (kind, 1));
        let Some(frames) = self.front_frames().filter(|_| is_lone) else { return (0, 0) };
        let (mut frames, mut unread, mut records) =
            (Frames::new(kind, frames.bytes()), frames.bytes().len(), 0);
        while let Some((sequence, payload)) = frames.take()
            && take(sequence, payload)
        {
            (unread, records) = (frames.bytes().len(), records + 1);
        }
        (records, self.skip_frames(records, unread))
    }

    /// As [`Self::pop_parts`], with each part as a message.
    #[inline]
    pub fn pop(&mut self, mut take: impl FnMut(usize, Message)) -> Option<Head> {
        self.pop_parts(|index, part| take(index, part.into_message()))
    }

    /// Moves all records of `other` to the end. No record may be arriving in either.
    #[inline]
    pub fn append(&mut self, other: &mut Self) {
        assert_eq!(self.open_span | other.open_span, 0);
        if other.is_empty() {
            return;
        }
        if self.is_empty() {
            (self.front, self.whole) = (0, 0);
            return mem::swap(self, other);
        }
        let span = other.whole - other.front;
        self.reserve(span).expect("room in a queue");
        // SAFETY: the room has just been reserved, and `other` forgets the records below.
        unsafe { ptr::copy_nonoverlapping(other.at::<u8>(other.front), self.at(self.whole), span) };
        (other.front, other.whole) = (0, 0);
        self.whole += span;
        self.len += mem::take(&mut other.len);
        self.cost += mem::take(&mut other.cost);
        self.kept_reads += mem::take(&mut other.kept_reads);
        other.shed();
    }

    /// Before pushing: takes storage from the thread's pool if the queue has none.
    #[inline]
    pub fn prime(&mut self) {
        if self.heap_bytes() == 0 {
            self.storage.reuse();
        }
    }

    /// As [`Self::trim`], for a queue that keeps its storage unless a burst has inflated it.
    #[inline]
    pub fn shed(&mut self) {
        if self.heap_bytes() > KEPT_BYTES_MAX {
            self.trim();
        }
    }

    /// After draining: gives the storage back if nothing is left in it.
    #[inline]
    pub fn trim(&mut self) {
        if self.is_empty() && self.open_span == 0 && self.heap_bytes() > 0 {
            (self.front, self.whole) = (0, 0);
            self.storage.retire();
        }
    }

    /// Its storage, and the reads that it has kept.
    pub fn held_bytes(&self) -> usize {
        self.heap_bytes() + self.kept_reads as usize * SCRATCH_BYTES
    }

    #[inline(always)]
    fn heap_bytes(&self) -> usize {
        self.storage.heap_bytes()
    }
}

impl Drop for RecordQueue {
    fn drop(&mut self) {
        self.rollback();
        while self.pop_parts(|_, _| {}).is_some() {}
    }
}

/// Only its capacity is used.
#[derive(Default)]
struct Storage(Vec<Cell<usize>>);

impl Reusable for Storage {
    fn pool() -> &'static LocalKey<RefCell<BufferPool<Self>>> {
        thread_local!(static POOL: RefCell<BufferPool<Storage>> = const { BufferPool::new() });
        &POOL
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.0.capacity() * WORD
    }
}

#[cfg(test)]
mod tests;
