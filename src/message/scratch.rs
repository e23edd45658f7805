//! Memory that a thread lends to whichever connection it is serving.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::thread::LocalKey;

use super::{BufferPool, Reusable};

pub const SCRATCH_BYTES: usize = 192 << 10;
const PAGE: usize = 4096;

/// [`SCRATCH_BYTES`] of memory. Clones share it, and the last one gives it to its thread's pool.
///
/// It starts on a page, as the kernel's buffers do. `malloc` would put it 16 bytes into one, and on
/// AMD's Zen 3 the kernel copies 17 times slower to a place 1 to 31 bytes further into its page.
#[derive(Clone)]
pub struct Scratch(Storage);

#[derive(Clone, Default)]
struct Storage(Option<Arc<Vec<u8>>>);

impl Reusable for Storage {
    fn pool() -> &'static LocalKey<RefCell<BufferPool<Self>>> {
        thread_local!(static POOL: RefCell<BufferPool<Storage>> = const { BufferPool::new() });
        &POOL
    }

    fn heap_bytes(&self) -> usize {
        if self.0.is_some() { SCRATCH_BYTES + PAGE } else { 0 }
    }
}

impl Scratch {
    /// A queue may keep scratch memory of which its records fill this much, and not copy them.
    pub const WORTH_KEEPING: usize = SCRATCH_BYTES / 2;

    #[inline]
    pub fn take() -> Self {
        let mut storage = Storage::default();
        storage.reuse();
        storage.0.get_or_insert_with(|| Arc::new(vec![0; SCRATCH_BYTES + PAGE]));
        Self(storage)
    }

    /// How many share it.
    #[inline]
    pub fn holders(&self) -> usize {
        self.0.0.as_ref().map_or(0, Arc::strong_count)
    }
}

#[inline(always)]
fn from_page(bytes: &[u8]) -> Range<usize> {
    let start = bytes.as_ptr().addr().wrapping_neg() % PAGE;
    start..start + SCRATCH_BYTES
}

impl Deref for Scratch {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        let bytes = self.0.0.as_deref().expect("it has storage until it is dropped");
        &bytes[from_page(bytes)]
    }
}

/// # Panics
/// If it is shared.
impl DerefMut for Scratch {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        let bytes = self.0.0.as_mut().and_then(Arc::get_mut).expect("it is not shared");
        let range = from_page(bytes);
        &mut bytes[range]
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.holders() == 1 {
            self.0.retire();
        }
    }
}
