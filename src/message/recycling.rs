//! Free blocks, kept by size class.
//!
//! One `malloc` and `free` would take most of a small message's budget once more than a few are
//! in flight. Each thread keeps the blocks that it frees; a thread that only frees passes them
//! in bulk, through a shared list, to one that only allocates.

use std::sync::atomic::{AtomicU8, Ordering};

use parking_lot::Mutex;

use super::block::Block;
use super::thread_cache;
use crate::sys::unlikely;

/// Sizes step by 32 bytes up to here, then by quarters of a power of two.
const FINE_MAX: usize = 256;
const FINE_CLASSES: usize = FINE_MAX / 32;
/// A thread keeps nothing larger than this.
const RECYCLED_MAX: usize = 16 << 20;
/// Of larger classes it keeps one block. When two are freed in a row, `malloc` returns their pages
/// to the kernel, and faulting those in again costs more than the copy does.
const SEVERAL_KEPT_MAX: usize = 2 << 20;
const CLASSES: usize = FINE_CLASSES + 4 * (RECYCLED_MAX.ilog2() - FINE_MAX.ilog2()) as usize;
/// What a thread keeps of one class: enough for reading ahead on several connections where
/// `malloc` would show, and on one where it would not.
const fn class_keep(capacity: usize) -> usize {
    if capacity <= 2048 { 2 << 20 } else { 512 << 10 }
}
const CLASS_KEEP_BLOCKS: usize = 3;
/// A thread that keeps more than this of all classes together starts afresh.
const THREAD_KEEP: usize = 8 << 20;
/// Larger blocks are not worth holding for another thread.
const SHARED_BLOCK_MAX: usize = 64 << 10;

/// The class of a non-zero size up to `RECYCLED_MAX`, and that class's capacity.
#[inline]
fn class_of(size: usize) -> (usize, usize) {
    let last = size - 1;
    if size <= FINE_MAX {
        return (last / 32, (last | 31) + 1);
    }
    let shift = last.ilog2() - 2;
    let quarter = last >> shift;
    let doublings = (shift + 2 - FINE_MAX.ilog2()) as usize;
    (FINE_CLASSES + 4 * doublings + (quarter & 3), (quarter + 1) << shift)
}

/// A block with room for `size` bytes, which is not 0, if one can be had with no call.
#[inline(always)]
pub fn take(size: usize) -> Option<Block> {
    // SAFETY: no method of `Cache` asks for the cache again.
    unsafe { thread_cache::in_table() }?.take(size)
}

/// A block with room for `size` bytes, which is not 0, unless memory has run out.
#[cold]
#[inline(never)]
pub fn take_or_allocate(size: usize) -> Option<Block> {
    if size > RECYCLED_MAX {
        return Block::allocate(CLASSES, size);
    }
    // SAFETY: as in `take`.
    let cache = unsafe { thread_cache::get() };
    let (class, capacity) = class_of(size);
    cache.take(size).or_else(|| cache.refill(class, capacity))
}

/// Keeps a block that has no holder, if that needs no call.
#[inline(always)]
pub fn try_put(block: Block) -> bool {
    // SAFETY: as in `take`.
    unsafe { thread_cache::in_table() }.is_some_and(|cache| cache.try_put(block))
}

/// Keeps or frees a block that has no holder.
pub fn put(block: Block) {
    // SAFETY: as in `take`.
    let cache = unsafe { thread_cache::get() };
    if !cache.try_put(block) {
        cache.put_on_full(block);
    }
}

/// `ZLINK_NO_RECYCLING` sends every block back to `free`, so that memory checkers see a use after
/// it. No cache then gets any room, so only the slow paths ever ask.
pub fn is_recycling_on() -> bool {
    const UNREAD: u8 = 2;
    static IS_ON: AtomicU8 = AtomicU8::new(UNREAD);
    if IS_ON.load(Ordering::Relaxed) == UNREAD {
        let value = std::env::var_os("ZLINK_NO_RECYCLING").unwrap_or_default();
        IS_ON.store(u8::from(value.is_empty() || value == "0"), Ordering::Relaxed);
    }
    IS_ON.load(Ordering::Relaxed) == 1
}

/// Unused blocks of one class.
#[derive(Default)]
struct FreeList(Vec<Block>);

impl Drop for FreeList {
    fn drop(&mut self) {
        self.0.drain(..).for_each(Block::free);
    }
}

/// Only ever tried, never waited for, so a fork cannot leave a child stuck on it.
static SHARED: [Mutex<FreeList>; CLASSES] = [const { Mutex::new(FreeList(Vec::new())) }; CLASSES];

/// A thread's free lists. Each list's capacity is its limit, so the fast paths count nothing.
pub struct Cache {
    by_class: [FreeList; CLASSES],
    /// The bytes that the lists would hold if all were full.
    allowed: usize,
}

impl Cache {
    pub const EMPTY: Self =
        Self { by_class: [const { FreeList(Vec::new()) }; CLASSES], allowed: 0 };

    #[inline(always)]
    fn take(&mut self, size: usize) -> Option<Block> {
        let mut class = (size - 1) / 32;
        if size > FINE_MAX {
            unlikely();
            class = if size <= RECYCLED_MAX { class_of(size).0 } else { return None };
        }
        self.by_class.get_mut(class)?.0.pop()
    }

    #[inline(always)]
    fn try_put(&mut self, block: Block) -> bool {
        match self.by_class.get_mut(block.class()) {
            Some(FreeList(blocks)) if blocks.len() < blocks.capacity() => blocks.push(block),
            _ => return false,
        }
        true
    }

    #[cold]
    fn put_on_full(&mut self, block: Block) {
        let class = block.class();
        let capacity = block.capacity();
        let has_enough =
            |FreeList(blocks): &FreeList| capacity > SEVERAL_KEPT_MAX && !blocks.is_empty();
        if self.by_class.get(class).is_none_or(has_enough) {
            return block.free();
        }
        let kept = self.by_class[class].0.len();
        if kept * capacity < class_keep(capacity) || kept < CLASS_KEEP_BLOCKS {
            if !self.grow(class, capacity, kept.max(1)) {
                return block.free();
            }
        } else {
            let FreeList(blocks) = &mut self.by_class[class];
            let surplus = blocks.drain(kept - kept.div_ceil(4)..);
            match SHARED[class].try_lock() {
                Some(mut shared) if capacity <= SHARED_BLOCK_MAX && shared.0.len() < kept => {
                    shared.0.extend(surplus);
                }
                _ => surplus.for_each(Block::free),
            }
        }
        self.by_class[class].0.push(block);
    }

    /// Makes room for `more` blocks, at the cost of all the others if need be. False if nothing
    /// may be kept: recycling is off, or the thread is exiting.
    fn grow(&mut self, class: usize, capacity: usize, more: usize) -> bool {
        if !is_recycling_on() || !thread_cache::will_be_emptied() {
            return false;
        }
        if self.allowed > THREAD_KEEP {
            *self = Self::EMPTY;
        }
        let FreeList(blocks) = &mut self.by_class[class];
        let before = blocks.capacity();
        blocks.reserve_exact(more);
        self.allowed += (blocks.capacity() - before) * capacity;
        true
    }

    /// The free list is empty.
    #[cold]
    fn refill(&mut self, class: usize, capacity: usize) -> Option<Block> {
        if let Some(mut shared) = SHARED[class].try_lock()
            && let count @ 1.. = shared.0.len()
            && self.grow(class, capacity, count)
        {
            self.by_class[class].0.append(&mut shared.0);
        }
        self.by_class[class].0.pop().or_else(|| Block::allocate(class, capacity))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_fits_a_class_that_maps_back_to_itself() {
        let large =
            (SEVERAL_KEPT_MAX..RECYCLED_MAX).step_by(4096).flat_map(|it| [it + 1, it + 4096]);
        for size in (1..=SEVERAL_KEPT_MAX).chain(large) {
            let (class, capacity) = class_of(size);
            assert!(class < CLASSES && capacity >= size && capacity <= size + size / 4 + 31);
            assert_eq!(class_of(capacity), (class, capacity));
        }
    }
}
