//! Counted payload storage.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use super::recycling;
use crate::error;
use crate::error::{Error, Result};

/// Unused bytes before a block's header. `malloc` maps a large block by itself, which would put the
/// payload 32 bytes into a page. The kernel's copy of it starts a frame header into one, and on
/// AMD's Zen 3 that distance is 17 times slower. `posix_memalign` would keep `malloc` from reusing
/// the pages.
fn padding(capacity: usize) -> usize {
    if capacity < 64 << 10 { 0 } else { 240 }
}

#[repr(C, align(16))]
struct Header {
    /// No program lives long enough to overflow 64 bits, so sharing needs no check.
    holders: AtomicU64,
    /// Its size class, which is past the last one if it is not recycled.
    class: u32,
    /// It saturates, which only a block that is not recycled can make it do.
    capacity: u32,
}

/// The address of a header, which its payload follows. Copying it adds no holder.
#[derive(Clone, Copy)]
pub struct Block(NonNull<Header>);

// SAFETY: the header is atomic or immutable, and `free` works from any thread.
unsafe impl Send for Block {}

impl Block {
    /// Room for `size` bytes, which is not 0, with one holder.
    #[inline(always)]
    pub fn new(size: usize) -> Result<Self> {
        if let Some(block) = recycling::take(size) {
            return Ok(block);
        }
        recycling::take_or_allocate(size).ok_or_else(|| Self::no_memory(size))
    }

    #[cold]
    #[inline(never)]
    fn no_memory(size: usize) -> Error {
        error!(ENOMEM, "no memory for {size} bytes")
    }

    #[inline(never)]
    pub(super) fn allocate(class: usize, capacity: usize) -> Option<Self> {
        let padding = padding(capacity);
        let total = capacity.saturating_add(padding + size_of::<Header>());
        // SAFETY: `malloc` takes any size up to `isize::MAX`.
        let memory = isize::try_from(total).ok().map(|_| unsafe { libc::malloc(total) });
        // SAFETY: the padding lies within the allocation.
        let header =
            memory.and_then(NonNull::new).map(|memory| unsafe { memory.byte_add(padding) });
        let header = header?.cast::<Header>();
        let (class, capacity) = (class as u32, capacity.try_into().unwrap_or(u32::MAX));
        // SAFETY: the allocation is fresh, holds a header, and is aligned for one.
        unsafe { header.write(Header { holders: AtomicU64::new(1), class, capacity }) };
        Some(Self(header))
    }

    /// # Safety
    /// `data` came from [`Self::data`], and the caller is a holder while it uses the result.
    #[inline]
    pub unsafe fn of(data: NonNull<u8>) -> Self {
        // SAFETY: `data` is one header past the start of the same allocation.
        Self(unsafe { data.cast::<Header>().sub(1) })
    }

    #[inline]
    pub fn data(self) -> NonNull<u8> {
        // SAFETY: the payload follows the header in one allocation.
        unsafe { self.0.add(1).cast() }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: a `Block` is only used by a holder or by the free list that owns it.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(super) fn class(self) -> usize {
        self.header().class as usize
    }

    pub(super) fn capacity(self) -> usize {
        self.header().capacity as usize
    }

    /// Acquire pairs with the Release of those who have left, so a sole holder needs no atomic write.
    #[inline(always)]
    pub fn holders(self) -> usize {
        self.header().holders.load(Ordering::Acquire) as usize
    }

    #[inline]
    pub fn share(self) {
        self.header().holders.fetch_add(1, Ordering::Relaxed);
    }

    /// # Safety
    /// The caller is a holder, and stops being one.
    #[inline(always)]
    pub unsafe fn release(self) {
        // SAFETY: the caller's promise, which still holds if nothing has been done.
        unsafe {
            if !self.release_quickly() {
                self.release_slowly();
            }
        }
    }

    /// As [`Self::release`], if that needs no call. False if it has done nothing.
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    pub unsafe fn release_quickly(self) -> bool {
        self.holders() == 1 && recycling::try_put(self)
    }

    /// # Safety
    /// As for [`Self::release`].
    #[cold]
    #[inline(never)]
    unsafe fn release_slowly(self) {
        if self.holders() == 1 || self.decrement() {
            recycling::put(self);
        }
    }

    /// Whether this holder was the last. The count is then 1 again, for the block's next use.
    fn decrement(self) -> bool {
        let holders = &self.header().holders;
        let was_last = holders.fetch_sub(1, Ordering::Release) == 1;
        if was_last {
            fence(Ordering::Acquire);
            holders.store(1, Ordering::Relaxed);
        }
        was_last
    }

    /// Only for a block that has no holder and is on no free list.
    pub(super) fn free(self) {
        // SAFETY: it came from `malloc`, before its padding, and this module frees each block once.
        unsafe { libc::free(self.0.as_ptr().byte_sub(padding(self.capacity())).cast()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_of_holders_does_not_wrap_at_32_bits() {
        let block = Block::new(100).unwrap();
        block.header().holders.store(u32::MAX.into(), Ordering::Relaxed);
        block.share();
        block.share();
        assert_eq!(block.holders(), (1 << 32) + 1);
        block.free();
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert_eq!(Block::new(usize::MAX).err().map(|error| error.errno()), Some(libc::ENOMEM));
    }
}
