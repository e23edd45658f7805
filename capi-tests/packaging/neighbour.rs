//! Somebody else's Rust library, with its own threads, allocations and panics.

use std::{panic, slice, thread};

/// Makes capitals of the text on another thread. False if it has a digit, which panics there.
///
/// # Safety
/// `text` points to `len` bytes that nobody else uses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn neighbour_shout(text: *mut u8, len: usize) -> bool {
    // SAFETY: the caller's promise.
    let text = unsafe { slice::from_raw_parts_mut(text, len) };
    panic::set_hook(Box::new(|_| {}));
    let shout = || {
        assert!(!text.iter().any(u8::is_ascii_digit));
        text.copy_from_slice(&text.to_ascii_uppercase());
    };
    thread::scope(|scope| scope.spawn(shout).join().is_ok())
}
