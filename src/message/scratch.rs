//! Memory that a thread lends to whichever connection it is serving.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

use super::{BufferPool, Reusable};

pub const SCRATCH_BYTES: usize = 192 << 10;
const PAGE: usize = 4096;

/// [`SCRATCH_BYTES`] of memory, which goes to the pool of the thread that drops it.
///
/// It starts on a page, as the kernel's buffers do. `malloc` would put it 16 bytes into one, and on
/// AMD's Zen 3 the kernel copies 17 times slower to a place 1 to 31 bytes further into its page.
pub struct Scratch(Storage);

#[derive(Default)]
struct Storage(Vec<u8>);

impl Reusable for Storage {
    fn pool() -> &'static LocalKey<RefCell<BufferPool<Self>>> {
        thread_local!(static POOL: RefCell<BufferPool<Storage>> = const { BufferPool::new() });
        &POOL
    }

    fn heap_bytes(&self) -> usize {
        self.0.capacity()
    }
}

impl Scratch {
    /// A queue may keep scratch memory of which its records fill this much, and not copy them.
    pub const WORTH_KEEPING: usize = SCRATCH_BYTES / 2;

    #[inline]
    pub fn take() -> Self {
        let mut storage = Storage::default();
        storage.reuse();
        if storage.0.is_empty() {
            storage.0 = vec![0; SCRATCH_BYTES + PAGE];
        }
        Self(storage)
    }

    #[inline(always)]
    fn start(&self) -> usize {
        self.0.0.as_ptr().addr().wrapping_neg() % PAGE
    }
}

impl Deref for Scratch {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.0.0[self.start()..][..SCRATCH_BYTES]
    }
}

impl DerefMut for Scratch {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        let start = self.start();
        &mut self.0.0[start..][..SCRATCH_BYTES]
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        self.0.retire();
    }
}
