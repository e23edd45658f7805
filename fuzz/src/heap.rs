//! Counts the heap by standing in front of glibc's allocator, which payloads use directly.

use std::ffi::c_void;
use std::hint::black_box;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use zlink::message::Message;

/// Buffers that a thread makes once.
const FIXED_BYTES: usize = 1 << 20;
/// The worst honest case: an empty record of 6 bytes takes some 200, in a queue that doubles.
const BYTES_PER_BYTE: usize = 128;

static LIVE: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

/// Runs `work`, and returns the most that it added to the heap at any moment.
pub fn peak_of<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let result = work();
    (result, (PEAK.load(Relaxed) - before) as usize)
}

/// `inflated` is what decompression may add.
pub fn assert_follows_input(peak: usize, received: usize, inflated: usize) {
    let allowed = FIXED_BYTES + BYTES_PER_BYTE * received + inflated;
    assert!(peak <= allowed, "{received} bytes of input took {peak} of heap");
}

/// The bounds would all hold if the linker had left the counting out.
pub fn assert_is_counted() {
    let bytes = vec![0; 4 * FIXED_BYTES];
    let (_, peak) = peak_of(|| black_box(Message::copy_of(&bytes)));
    assert!(peak >= 4 * FIXED_BYTES);
}

unsafe extern "C" {
    safe fn __libc_malloc(size: usize) -> *mut c_void;
    safe fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
    fn malloc_usable_size(block: *mut c_void) -> usize;
}

/// # Safety
/// `block` is null or a live allocation.
unsafe fn count(block: *mut c_void, sign: isize) -> *mut c_void {
    // SAFETY: the caller's promise.
    let change = sign * unsafe { malloc_usable_size(block) } as isize;
    PEAK.fetch_max(LIVE.fetch_add(change, Relaxed) + change, Relaxed);
    block
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: the block is fresh, or null.
    unsafe { count(__libc_malloc(size), 1) }
}

#[unsafe(no_mangle)]
extern "C" fn calloc(items: usize, size: usize) -> *mut c_void {
    // SAFETY: the block is fresh, or null.
    unsafe { count(__libc_calloc(items, size), 1) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: `realloc`'s own contract makes the old block null or live, and the new one too.
    unsafe { count(__libc_realloc(count(block, -1), size), 1) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: `free`'s own contract makes the block null or live.
    unsafe { __libc_free(count(block, -1)) }
}
