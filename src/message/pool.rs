//! Empty buffers kept for reuse, so that an idle connection need hold none.

use std::cell::RefCell;
use std::mem;
use std::thread::LocalKey;

use crate::sys::rarely;

/// What one thread keeps of one kind of buffer.
const KEEP_BYTES: usize = 8 << 20;
/// A buffer that one outsized burst grew past this is not kept.
const BUFFER_MAX: usize = 4 << 20;

pub struct BufferPool<T> {
    /// The first `full` have storage. Buffers are swapped with them, which is quicker than moving.
    buffers: Vec<T>,
    full: usize,
    bytes: usize,
}

impl<T> BufferPool<T> {
    pub const fn new() -> RefCell<Self> {
        RefCell::new(Self { buffers: Vec::new(), full: 0, bytes: 0 })
    }
}

pub trait Reusable: Default + 'static {
    fn pool() -> &'static LocalKey<RefCell<BufferPool<Self>>>;

    fn heap_bytes(&self) -> usize;

    /// Gives this buffer, which has no storage, some from the thread's pool if that has any.
    #[inline]
    fn reuse(&mut self) {
        debug_assert_eq!(self.heap_bytes(), 0);
        _ = Self::pool().try_with(|pool| {
            let BufferPool { buffers, full, bytes } = &mut *pool.borrow_mut();
            if let Some(last) = full.checked_sub(1) {
                mem::swap(self, &mut buffers[last]);
                (*full, *bytes) = (last, *bytes - self.heap_bytes());
            }
        });
    }

    /// Offers the storage of this buffer, which is empty, to the next [`Self::reuse`].
    #[inline]
    fn retire(&mut self) {
        let size = self.heap_bytes();
        let keep = |pool: &RefCell<BufferPool<Self>>| {
            let BufferPool { buffers, full, bytes } = &mut *pool.borrow_mut();
            let is_kept = (1..=BUFFER_MAX).contains(&size) && *bytes + size <= KEEP_BYTES;
            if is_kept {
                if *full == buffers.len() {
                    rarely(|| buffers.push(Self::default()));
                }
                mem::swap(self, &mut buffers[*full]);
                (*full, *bytes) = (*full + 1, *bytes + size);
            }
            is_kept
        };
        // A thread that is exiting has no pool.
        if Self::pool().try_with(keep) != Ok(true) {
            rarely(|| *self = Self::default());
        }
    }
}
