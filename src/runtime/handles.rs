//! The handles that C holds: kind, fork epoch, generation and index, in one word.
//!
//! Slots are never freed, so any word at all can be checked safely, and a call pins its object
//! with the slot's lock alone.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};

use crate::error::{Error, Result};
use crate::{error, sys};

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Context = 1,
    Socket,
    Monitor,
    Poller,
    Timer,
    Thread,
    Stopwatch,
    Counter,
}

const INDEX_BITS: u32 = 24;
const GENERATION_BITS: u32 = 28;
const EPOCH_BITS: u32 = 8;
const FIRST_CHUNK: usize = 32;
/// Each chunk is twice the last; together they cover every index.
const CHUNKS: usize = (INDEX_BITS - FIRST_CHUNK.ilog2() + 1) as usize;

pub struct Entry<T> {
    /// The handle that currently names this slot, or last did.
    raw: usize,
    pub value: Option<T>,
}

/// A cache line of its own, so that threads on different sockets do not share one.
#[repr(align(64))]
struct Slot<T> {
    entry: Mutex<Entry<T>>,
    /// While the slot is free: the next free index plus one, or 0.
    next_free: AtomicU32,
}

pub struct Table<T: 'static> {
    kind: Kind,
    chunks: [OnceLock<Box<[Slot<T>]>>; CHUNKS],
    used: AtomicU32,
    /// A stack with no lock for a fork to inherit: a count of changes, then the top index plus one.
    free: AtomicU64,
}

pub struct Handle<T: 'static> {
    table: &'static Table<T>,
    slot: &'static Slot<T>,
    raw: usize,
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

#[inline]
fn index_of(raw: usize) -> usize {
    raw & ((1 << INDEX_BITS) - 1)
}

#[inline]
fn place(index: usize) -> (usize, usize) {
    let chunk = (index / FIRST_CHUNK + 1).ilog2() as usize;
    (chunk, index + FIRST_CHUNK - (FIRST_CHUNK << chunk))
}

impl<T> Table<T> {
    pub const fn new(kind: Kind) -> Self {
        let chunks = [const { OnceLock::new() }; CHUNKS];
        Self { kind, chunks, used: AtomicU32::new(0), free: AtomicU64::new(0) }
    }

    /// The top bits of this process's handles. A forked child has others, so those that it
    /// inherits are inert: it neither takes their locks nor touches the parent's descriptors.
    #[inline]
    fn prefix(&self) -> usize {
        (self.kind as usize) << EPOCH_BITS | sys::fork_epoch() & ((1 << EPOCH_BITS) - 1)
    }

    pub fn insert(&'static self, value: T) -> Result<Handle<T>> {
        self.insert_with(|_| Ok(value))
    }

    /// For a value that needs to know its own handle. `make` runs under the slot's lock.
    pub fn insert_with(&'static self, make: impl FnOnce(usize) -> Result<T>) -> Result<Handle<T>> {
        sys::count_forks();
        let index = self.pop_free().map_or_else(|| self.fresh_index(), Ok)?;
        let slot = self.slot(index);
        let mut entry = slot.entry.lock();
        let generation = ((entry.raw >> INDEX_BITS) + 1) & ((1 << GENERATION_BITS) - 1);
        let raw = (self.prefix() << GENERATION_BITS | generation) << INDEX_BITS | index;
        entry.raw = raw;
        entry.value = Some(make(raw).inspect_err(|_| self.push_free(index))?);
        Ok(Handle { table: self, slot, raw })
    }

    #[inline]
    pub fn find(&'static self, raw: usize) -> Result<Handle<T>> {
        let (chunk, offset) = place(index_of(raw));
        match self.chunks[chunk].get().and_then(|slots| slots.get(offset)) {
            Some(slot) if raw >> (INDEX_BITS + GENERATION_BITS) == self.prefix() => {
                Ok(Handle { table: self, slot, raw })
            }
            _ => Err(self.invalid()),
        }
    }

    #[cold]
    fn invalid(&self) -> Error {
        let kind = format!("{:?}", self.kind).to_lowercase();
        error!(EFAULT, "the handle is not an open {kind} of this process")
    }

    fn slot(&self, index: usize) -> &Slot<T> {
        let (chunk, offset) = place(index);
        let vacant =
            |_| Slot { entry: Mutex::new(Entry { raw: 0, value: None }), next_free: 0.into() };
        &self.chunks[chunk].get_or_init(|| (0..FIRST_CHUNK << chunk).map(vacant).collect())[offset]
    }

    fn fresh_index(&self) -> Result<usize> {
        let next = |used| (used < 1 << INDEX_BITS).then_some(used + 1);
        let index = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next);
        index.map(|index| index as usize).map_err(|_| error!(EMFILE, "too many open handles"))
    }

    fn pop_free(&self) -> Option<usize> {
        let top = |stack: u64| (stack as u32).checked_sub(1).map(|index| index as usize);
        // Acquire pairs with the Release in `push_free`, which follows the store of `next_free`.
        let popped = self.free.fetch_update(Ordering::Acquire, Ordering::Acquire, |stack| {
            let next = self.slot(top(stack)?).next_free.load(Ordering::Relaxed);
            Some(((stack >> 32) + 1) << 32 | u64::from(next))
        });
        popped.ok().and_then(top)
    }

    fn push_free(&self, index: usize) {
        _ = self.free.fetch_update(Ordering::Release, Ordering::Relaxed, |stack| {
            self.slot(index).next_free.store(stack as u32, Ordering::Relaxed);
            Some(((stack >> 32) + 1) << 32 | (index as u64 + 1))
        });
    }
}

impl<T> Handle<T> {
    #[inline]
    pub fn raw(self) -> usize {
        self.raw
    }

    /// The slot, which holds this handle's value.
    #[inline]
    pub fn lock(self) -> Result<MutexGuard<'static, Entry<T>>> {
        let entry = self.slot.entry.lock();
        if entry.raw == self.raw && entry.value.is_some() {
            Ok(entry)
        } else {
            Err(self.table.invalid())
        }
    }

    pub fn with<R>(self, use_it: impl FnOnce(&mut T) -> R) -> Result<R> {
        self.lock()?.value.as_mut().map(use_it).ok_or_else(|| self.table.invalid())
    }

    /// Takes the value out. From then on the handle is stale.
    pub fn remove(self) -> Result<T> {
        let value = self.lock()?.value.take().ok_or_else(|| self.table.invalid())?;
        self.table.push_free(index_of(self.raw));
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn d11_stale_foreign_and_made_up_handles_are_refused() {
        static TIMERS: Table<u32> = Table::new(Kind::Timer);
        static POLLERS: Table<u32> = Table::new(Kind::Poller);
        let read = |raw| TIMERS.find(raw).and_then(|handle| handle.with(|value| *value)).ok();
        let first = TIMERS.insert(0).unwrap();
        first.remove().unwrap();
        let live: Vec<_> = (1..200).map(|value| TIMERS.insert(value).unwrap().raw()).collect();
        assert!(live.iter().map(|&raw| read(raw).unwrap()).eq(1..200));
        assert_eq!(index_of(live[0]), index_of(first.raw()));
        for raw in [first.raw(), POLLERS.insert(1).unwrap().raw(), 0, usize::MAX, live[0] + 5000] {
            assert_eq!(read(raw), None);
        }
    }
}
