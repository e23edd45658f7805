//! Encoded bytes on their way to one connection.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::IoSlice;
use std::mem;
use std::ops::{Range, RangeInclusive};
use std::thread::LocalKey;

use crate::error::Result;
use crate::message::{BufferPool, Head, Kind, Message, OVERTAKES, Reusable};

/// A batch of about this many bytes goes out without waiting for more.
#[derive(Clone, Copy, Default)]
#[repr(u32)]
pub enum BatchSize {
    /// Where a write needs no system call. It fits the first-level cache.
    Small = 16 << 10,
    /// Enough to make the system call's cost small. With the record that ends it, it fits two of
    /// TCP's largest packets; 128 KiB would need a third for its last few bytes.
    #[default]
    Usual = 123 << 10,
    /// Four such packets. That is more than a Unix socket holds, and batches this large for
    /// several peers would not stay in the cache.
    Large = 250 << 10,
}

/// From this size a payload is written from its own storage; below it a copy is cheaper.
const SPLICE_MIN: usize = 8 << 10;

/// One batch: small pieces copied end to end, with large payloads spliced in by reference.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// Each payload follows this many of `bytes`.
    splices: Vec<(usize, Message)>,
    spliced_len: usize,
    /// Of the records that end in this batch.
    cost: usize,
    records: usize,
    /// Those of them that may be taken back, in order.
    requests: Vec<Request>,
    /// See [`Outbox::put_marked`].
    is_marked: bool,
}

/// Where a request lies in the stream of bytes.
#[derive(Clone, Copy)]
struct Request {
    sequence: u64,
    /// It ends this far into its batch, and may begin in an earlier one.
    end: usize,
    len: usize,
    cost: usize,
}

impl Batch {
    #[inline]
    fn len(&self) -> usize {
        self.bytes.len() + self.spliced_len
    }

    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let mut from = 0;
        let last = self.splices.last().map_or(0, |(at, _)| *at);
        let spliced = self.splices.iter().flat_map(move |(at, payload)| {
            [&self.bytes[mem::replace(&mut from, *at)..*at], &payload[..]]
        });
        spliced.chain([&self.bytes[last..]])
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.splices.clear();
        self.requests.clear();
        self.is_marked = false;
        (self.spliced_len, self.cost, self.records) = (0, 0, 0);
    }

    /// Sequences count up, but for [`OVERTAKES`] and a narrow one that comes round.
    fn may_hold(&self, sequences: &RangeInclusive<u64>) -> bool {
        self.requests.first().zip(self.requests.last()).is_some_and(|(first, last)| {
            let (first, last) = (first.sequence & !OVERTAKES, last.sequence & !OVERTAKES);
            first > last || first <= *sequences.end() && last >= *sequences.start()
        })
    }

    /// Removes these ranges, which are in order and cut no spliced payload.
    fn cut(&mut self, ranges: &[Range<usize>]) {
        let mut ranges = ranges.iter().peekable();
        let (bytes, splices) = (mem::take(&mut self.bytes), mem::take(&mut self.splices));
        let (mut from, mut position) = (0, 0);
        self.spliced_len = 0;
        let pieces = splices.into_iter().map(|(at, payload)| (at, Some(payload)));
        for (at, payload) in pieces.chain([(bytes.len(), None)]) {
            let mut piece = &bytes[mem::replace(&mut from, at)..at];
            loop {
                while ranges.next_if(|range| range.end <= position).is_some() {}
                let (is_kept, until) = match ranges.peek() {
                    Some(range) if range.start <= position => (false, range.end),
                    next => (true, next.map_or(usize::MAX, |range| range.start)),
                };
                if piece.is_empty() {
                    position += payload.as_ref().map_or(0, Message::len);
                    if let (true, Some(payload)) = (is_kept, payload) {
                        self.spliced_len += payload.len();
                        self.splices.push((self.bytes.len(), payload));
                    }
                    break;
                }
                let (now, rest) = piece.split_at(piece.len().min(until - position));
                if is_kept {
                    self.bytes.extend_from_slice(now);
                }
                (piece, position) = (rest, position + now.len());
            }
        }
    }
}

impl Reusable for Batch {
    fn pool() -> &'static LocalKey<RefCell<BufferPool<Self>>> {
        thread_local!(static POOL: RefCell<BufferPool<Batch>> = const { BufferPool::new() });
        &POOL
    }

    fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
            + self.splices.capacity() * size_of::<(usize, Message)>()
            + self.requests.capacity() * size_of::<Request>()
    }
}

/// A protocol appends to it and the link writes it out. Empty, it holds no memory.
#[derive(Default)]
pub struct Outbox {
    sealed: VecDeque<Batch>,
    open: Batch,
    sealed_len: usize,
    /// How much of the oldest batch has been written.
    written: usize,
    total_written: u64,
    sealed_cost: usize,
    sealed_records: usize,
    has_had_shared: bool,
    batch_size: BatchSize,
}

impl Outbox {
    /// Appends a copy of a few bytes, such as a header.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        if self.open.bytes.capacity() - self.open.bytes.len() < bytes.len() {
            return self.put_slowly(bytes);
        }
        self.open.bytes.extend_from_slice(bytes);
    }

    #[cold]
    #[inline(never)]
    fn put_slowly(&mut self, bytes: &[u8]) {
        self.make_room();
        self.open.bytes.extend_from_slice(bytes);
    }

    /// Appends as many bytes as `write` says that it has put at the start of its room.
    #[inline(always)]
    pub fn put_with<const N: usize>(&mut self, write: impl FnOnce(&mut [u8; N]) -> usize) {
        self.put(&[0; N]);
        let bytes = &mut self.open.bytes;
        let len = write(bytes.last_chunk_mut().expect("the room has just been added"));
        bytes.truncate(bytes.len() - N + len);
    }

    /// Appends a payload, sharing a large one in place of copying it.
    #[inline]
    pub fn put_part(&mut self, part: &Message) {
        if part.len() < SPLICE_MIN { self.put(part) } else { self.splice(part) }
    }

    /// Appends a header and then its payload. In the usual case it makes no call but the copy.
    /// The header is made where it is used: one that is written in words and copied whole would stall
    /// the processor.
    #[inline(always)]
    pub fn put_framed<const N: usize>(&mut self, header: impl FnOnce() -> [u8; N], part: &Message) {
        if self.takes_copy(N, part) {
            return part.append_to(&mut self.open.bytes, header());
        }
        self.put_framed_slowly(header, part);
    }

    #[inline(always)]
    fn takes_copy(&self, header_len: usize, part: &Message) -> bool {
        let bytes = &self.open.bytes;
        part.len() < SPLICE_MIN && bytes.capacity() - bytes.len() >= header_len + part.len()
    }

    /// Gives an outbox that has none storage from the thread's pool, and asks [`Self::takes_copy`].
    #[cold]
    #[inline(never)]
    fn begin_batch_for(&mut self, header_len: usize, part: &Message) -> bool {
        self.open.heap_bytes() == 0 && {
            self.make_room();
            self.takes_copy(header_len, part)
        }
    }

    /// As [`Self::put_framed`] within [`Self::put_withdrawable`], if the open batch has room for a
    /// copy. False if it has appended nothing.
    #[inline(always)]
    pub fn try_put_record<const N: usize>(
        &mut self,
        head: &Head,
        header: [u8; N],
        part: &Message,
    ) -> bool {
        let is_copied = self.takes_copy(N, part) || self.begin_batch_for(N, part);
        if is_copied {
            part.append_to(&mut self.open.bytes, header);
            if head.kind == Kind::Request {
                self.note_request(head, N + part.len());
            }
        }
        is_copied
    }

    #[inline(never)]
    fn put_framed_slowly<const N: usize>(
        &mut self,
        header: impl FnOnce() -> [u8; N],
        part: &Message,
    ) {
        let header = header();
        match part.shared_buffer().and_then(|_| Message::copy_of(&header).ok()) {
            // As a piece of its own, where `shared_parts` finds it.
            Some(header) => self.splice(&header),
            None => self.put(&header),
        }
        self.put_part(part);
    }

    fn splice(&mut self, part: &Message) {
        self.make_room();
        self.open.splices.push((self.open.bytes.len(), part.clone()));
        self.open.spliced_len += part.len();
        self.has_had_shared |= part.shared_buffer().is_some();
    }

    fn make_room(&mut self) {
        // Keeps a record of very many parts from growing one batch without end.
        if self.open.bytes.len() >= 2 * BatchSize::Large as usize {
            self.seal();
        }
        if self.open.heap_bytes() == 0 {
            let counts = (mem::take(&mut self.open.cost), mem::take(&mut self.open.records));
            self.open.reuse();
            (self.open.cost, self.open.records) = counts;
        }
    }

    /// Appends all of `encoded`, which is never written itself, so that many connections share one encoding.
    #[inline(always)]
    pub fn put_all(&mut self, encoded: &Self) {
        match encoded.len() == encoded.open.bytes.len() {
            true => self.put(&encoded.open.bytes),
            false => self.put_batches(encoded),
        }
    }

    #[inline(never)]
    fn put_batches(&mut self, encoded: &Self) {
        for batch in encoded.batches() {
            let mut from = 0;
            for (at, payload) in &batch.splices {
                self.put(&batch.bytes[mem::replace(&mut from, *at)..*at]);
                self.splice(payload);
            }
            self.put(&batch.bytes[from..]);
        }
    }

    /// Appends a record with `encode`. A request can then be taken back by [`Self::withdraw`], so its
    /// bytes must mean nothing to those that follow.
    #[inline(always)]
    pub fn put_withdrawable(
        &mut self,
        head: &Head,
        encode: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if head.kind != Kind::Request {
            return encode(self);
        }
        let before = self.len();
        encode(self)?;
        self.note_request(head, self.len() - before);
        Ok(())
    }

    /// The last `len` bytes are this request.
    #[inline(always)]
    fn note_request(&mut self, head: &Head, len: usize) {
        let end = self.open.len();
        self.open.requests.push(Request { sequence: head.sequence, end, len, cost: head.cost() });
    }

    /// Removes the committed requests that `is_withdrawn` names by sequence, unless they are partly
    /// written. Returns their sequences, sorted. Batches that have none `among` this range are not
    /// searched, or withdrawing a long queue one by one would take quadratic time.
    pub fn withdraw(
        &mut self,
        among: RangeInclusive<u64>,
        is_withdrawn: impl Fn(u64) -> bool,
    ) -> Vec<u64> {
        let (mut start, written) = (self.sealed_len + self.open.len(), self.written);
        let (mut withdrawn, mut from_later) = (Vec::new(), 0usize);
        for batch in self.sealed.iter_mut().chain([&mut self.open]).rev() {
            let len = batch.len();
            start -= len;
            if start >= written && from_later == 0 && !batch.may_hold(&among) {
                continue;
            }
            let (mut ranges, mut removed, mut to_earlier) =
                (Vec::new(), 0, from_later.saturating_sub(len));
            batch.requests.retain_mut(|request| {
                // It has been sent, though its batch has not. The counters must tell it from the rest.
                if start + request.end <= written {
                    (batch.cost, batch.records) = (batch.cost - request.cost, batch.records - 1);
                    return false;
                }
                let is_kept =
                    start + request.end < written + request.len || !is_withdrawn(request.sequence);
                if !is_kept {
                    withdrawn.push(request.sequence);
                    ranges.push(request.end.saturating_sub(request.len)..request.end);
                    removed += request.len.min(request.end);
                    to_earlier += request.len.saturating_sub(request.end);
                    (batch.cost, batch.records) = (batch.cost - request.cost, batch.records - 1);
                } else {
                    request.end -= removed;
                }
                is_kept
            });
            ranges.extend((from_later > 0).then(|| len.saturating_sub(from_later)..len));
            if !ranges.is_empty() {
                batch.cut(&ranges);
            }
            from_later = to_earlier;
        }
        self.sealed.retain(|batch| batch.len() > 0);
        self.sealed_len = self.sealed.iter().map(Batch::len).sum();
        self.sealed_cost = self.sealed.iter().map(|batch| batch.cost).sum();
        self.sealed_records = self.sealed.iter().map(|batch| batch.records).sum();
        self.advance(0);
        withdrawn.sort_unstable();
        withdrawn
    }

    /// Some of what counts as unwritten may have been written, so no request can be taken back.
    pub fn doubt_unwritten(&mut self) {
        self.sealed.iter_mut().chain([&mut self.open]).for_each(|batch| batch.requests.clear());
    }

    /// Whether a write has left something over, or a full batch waits for one.
    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        self.sealed_len | self.written != 0
    }

    /// Ends records, which count for `cost` until their batch has been written. Returns whether
    /// there is a full batch, and [`Self::cost`].
    #[inline(always)]
    pub fn commit(&mut self, records: usize, cost: usize) -> (bool, usize) {
        self.open.cost += cost;
        self.open.records += records;
        let queued = self.cost();
        if self.open.len() >= self.batch_size as usize {
            self.seal();
        }
        (self.sealed_len > 0, queued)
    }

    #[inline(never)]
    fn seal(&mut self) {
        self.sealed_len += self.open.len();
        self.sealed_cost += self.open.cost;
        self.sealed_records += self.open.records;
        self.sealed.push_back(mem::take(&mut self.open));
    }

    /// Appends bytes that the link has to write by themselves, and can find by [`Self::marked`].
    pub fn put_marked(&mut self, put: impl FnOnce(&mut Self)) {
        if self.open.len() > 0 {
            self.seal();
        }
        put(self);
        self.open.is_marked = true;
        self.seal();
    }

    /// Where those are among the unwritten bytes. No piece crosses either end of the range.
    pub fn marked(&self) -> Option<Range<usize>> {
        let index = self.sealed.iter().position(|batch| batch.is_marked)?;
        let start: usize = self.sealed.range(..index).map(Batch::len).sum();
        Some(start.saturating_sub(self.written)..start + self.sealed[index].len() - self.written)
    }

    pub fn set_batch_size(&mut self, size: BatchSize) {
        self.batch_size = size;
    }

    /// How many more bytes make the open batch a full one.
    #[inline]
    pub fn batch_room(&self) -> usize {
        (self.batch_size as usize).saturating_sub(self.open.len())
    }

    /// Turns many small pieces into one payload, which [`Self::put_all`] then shares.
    pub fn freeze(&mut self) {
        let Batch { bytes, splices, .. } = &mut self.open;
        if bytes.len() >= SPLICE_MIN
            && splices.is_empty()
            && let Ok(whole) = Message::copy_of(bytes)
        {
            bytes.clear();
            self.splice(&whole);
        }
    }

    /// Bytes not yet written.
    #[inline]
    pub fn len(&self) -> usize {
        self.sealed_len + self.open.len() - self.written
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The cost of the records that are not yet wholly written.
    #[inline]
    pub fn cost(&self) -> usize {
        self.sealed_cost + self.open.cost
    }

    pub fn total_written(&self) -> u64 {
        self.total_written
    }

    pub fn records(&self) -> usize {
        self.sealed_records + self.open.records
    }

    #[inline]
    fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.sealed.iter().chain([&self.open])
    }

    /// The unwritten bytes in order, as pieces that are not empty.
    pub fn pieces(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let mut skip = self.written;
        self.batches().flat_map(Batch::pieces).filter_map(move |piece| {
            let skipped = skip.min(piece.len());
            skip -= skipped;
            (skipped < piece.len()).then(|| IoSlice::new(&piece[skipped..]))
        })
    }

    /// As [`Self::pieces`], for the next `len` bytes, which end where a piece does.
    pub fn pieces_until(&self, mut len: usize) -> impl Iterator<Item = IoSlice<'_>> {
        self.pieces().take_while(move |it| len.checked_sub(it.len()).map(|n| len = n).is_some())
    }

    #[inline]
    pub fn has_had_shared(&self) -> bool {
        self.has_had_shared
    }

    /// The shared parts that [`Self::put_framed`] has appended, at least as far as the next `pieces`
    /// pieces reach. Each has the count of bytes before its header, which is unwritten, and that.
    pub fn shared_parts(&self, pieces: usize) -> impl Iterator<Item = (usize, &Message, &Message)> {
        let mut end = 0;
        let pairs = self.batches().take(pieces).flat_map(move |batch| {
            let mut start = end;
            end += batch.len();
            batch.splices.windows(2).map(move |pair| {
                let (at, header) = &pair[0];
                start += header.len();
                (start - header.len() + at, header, &pair[1].1)
            })
        });
        pairs
            .filter_map(|(at, header, part)| Some((at.checked_sub(self.written)?, header, part)))
            .take(pieces)
            .filter(|(_, header, part)| header.len() < SPLICE_MIN && part.shared_buffer().is_some())
    }

    /// A short cut to [`Self::pieces`] for a few small records.
    #[inline]
    pub fn only_piece(&self) -> Option<IoSlice<'_>> {
        let is_simple = self.sealed_len == 0 && self.open.spliced_len == 0;
        is_simple.then(|| IoSlice::new(&self.open.bytes[self.written..]))
    }

    /// Notes that the next `count` bytes have been written.
    pub fn advance(&mut self, count: usize) {
        self.written += count;
        self.total_written += count as u64;
        if !self.sealed.is_empty() {
            self.drop_written_batches();
        }
        if self.sealed.is_empty() && self.written == self.open.len() {
            self.written = 0;
            self.open.clear();
            self.open.retire();
        }
    }

    #[inline(never)]
    fn drop_written_batches(&mut self) {
        while self.sealed.front().is_some_and(|batch| self.written >= batch.len())
            && let Some(mut batch) = self.sealed.pop_front()
        {
            self.written -= batch.len();
            self.sealed_len -= batch.len();
            self.sealed_cost -= batch.cost;
            self.sealed_records -= batch.records;
            batch.clear();
            batch.retire();
        }
    }

    /// Empties it but keeps its storage, for an outbox that is only ever a source for `put_all`.
    #[inline]
    pub fn clear(&mut self) {
        self.sealed.clear();
        self.open.clear();
        (self.sealed_len, self.written, self.sealed_cost, self.sealed_records) = (0, 0, 0, 0);
    }

    /// Takes the unwritten bytes, as a transport with unlimited room would.
    #[cfg(any(test, feature = "testing"))]
    pub fn take_bytes(&mut self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len());
        self.pieces().for_each(|piece| bytes.extend_from_slice(&piece));
        self.advance(bytes.len());
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn d16_just_the_unwritten_requests_that_are_named_are_withdrawn() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut outbox, mut records) = (Outbox::default(), Vec::new());
            for sequence in 0..60 {
                let (count, longest) = [(1, 200), (3, 20_000), (200, 4000)][random.usize(..20) / 9];
                let part = |_| Message::copy_of(&vec![sequence; random.usize(1..longest)]).unwrap();
                let parts: Vec<_> = (0..count).map(part).collect();
                let kind = if sequence % 5 == 0 { Kind::Data } else { Kind::Request };
                let head = Head { sequence: sequence.into(), ..Head::of(kind, &parts) };
                let put = |outbox: &mut Outbox| {
                    parts.iter().for_each(|part| outbox.put_part(part));
                    Ok(())
                };
                outbox.put_withdrawable(&head, put).unwrap();
                outbox.commit(1, head.cost());
                records
                    .push((head, parts.iter().flat_map(|part| part.to_vec()).collect::<Vec<_>>()));
            }
            let written = random.usize(..outbox.len() / 2);
            outbox.advance(written);
            for (modulus, among) in [(1, 41..=41), (1, 21..=23), (3, 0..=60), (2, 0..=60)] {
                let is_named =
                    |sequence: u64| sequence.is_multiple_of(modulus) && among.contains(&sequence);
                let (before, mut start) = (records.len(), 0);
                records.retain(|(head, bytes)| {
                    start += bytes.len();
                    start - bytes.len() < written
                        || head.kind == Kind::Data
                        || !is_named(head.sequence)
                });
                assert_eq!(outbox.withdraw(among.clone(), is_named).len(), before - records.len());
            }
            let expected: Vec<_> = records.into_iter().flat_map(|(_, bytes)| bytes).collect();
            assert!(outbox.take_bytes() == expected[written..], "seed {seed}");
            assert_eq!((outbox.len(), outbox.cost(), outbox.records()), (0, 0, 0));
        }
    }

    #[test]
    fn bytes_leave_in_order_and_the_cost_returns_to_zero_however_writes_are_cut() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut outbox, mut offered, mut written) = (Outbox::default(), Vec::new(), Vec::new());
        for round in 0..400 {
            let len = random.usize(..if round % 3 == 0 { 40_000 } else { 200 });
            let part = Message::copy_of(&vec![random.u8(..); len]).unwrap();
            let mut encoded = Outbox::default();
            encoded.put(b"head");
            encoded.put_part(&part);
            outbox.put_all(&encoded);
            outbox.commit(1, len + 64);
            offered.extend([&b"head"[..], &part].concat());
            if random.u8(..16) == 0 {
                let count = random.usize(..=outbox.len());
                written.extend(outbox.pieces().flat_map(|piece| piece.to_vec()).take(count));
                outbox.advance(count);
            }
        }
        written.extend(outbox.take_bytes());
        assert!(written == offered);
        assert_eq!((outbox.len(), outbox.cost(), outbox.records()), (0, 0, 0));
    }
}
