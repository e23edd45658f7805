//! Arguments as C passes them, checked and made into Rust values.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use crate::error;
use crate::error::errno::EINVAL;
use crate::error::{Error, Result};

/// The failure for a pointer that may not be null. The contract picks `errno` call by call.
#[cold]
pub fn null(errno: i32, name: &str) -> Error {
    Error::new(errno, format!("the argument `{name}` is NULL"))
}

/// The number that C put in an enum, be it one of the enum's values or not.
#[inline(always)]
pub fn number<E>(value: MaybeUninit<E>) -> u32 {
    const { assert!(size_of::<E>() == size_of::<u32>()) };
    // SAFETY: C passed four initialised bytes, and any four are a `u32`.
    unsafe { value.as_ptr().cast::<u32>().read() }
}

/// # Safety
/// `pointer` is null, or readable for `'a`.
#[inline(always)]
pub unsafe fn input<'a, T>(pointer: *const T, errno: i32, name: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(errno, name))
}

/// # Safety
/// `pointer` is null, or holds a `T` that is ours alone for `'a`.
#[inline(always)]
pub unsafe fn in_out<'a, T>(pointer: *mut T, errno: i32, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_mut() }.ok_or_else(|| null(errno, name))
}

/// # Safety
/// `pointer` is null, or room for a `T` that is ours alone for `'a`.
#[inline(always)]
pub unsafe fn output<'a, T>(
    pointer: *mut T,
    errno: i32,
    name: &str,
) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's promise; any bytes are a `MaybeUninit`.
    unsafe { in_out(pointer.cast(), errno, name) }
}

/// Writes an optional output.
///
/// # Safety
/// `pointer` is null or writable.
#[inline(always)]
pub unsafe fn store<T>(pointer: *mut T, value: T) {
    if !pointer.is_null() {
        // SAFETY: the caller's promise.
        unsafe { pointer.write(value) };
    }
}

/// An output array, which may be null if it has no room.
///
/// # Safety
/// `first` is null, or room for `capacity` values that is ours alone for `'a`.
#[inline(always)]
pub unsafe fn outputs<'a, T>(
    first: *mut T,
    capacity: usize,
    errno: i32,
    name: &str,
) -> Result<&'a mut [MaybeUninit<T>]> {
    if first.is_null() {
        return if capacity == 0 { Ok(&mut []) } else { Err(null(errno, name)) };
    }
    // SAFETY: the caller's promise. No array is longer than the clamp, whatever C claims.
    Ok(unsafe { slice::from_raw_parts_mut(first.cast(), capacity.min(longest::<T>())) })
}

/// The most values of `T` that an array can hold.
pub const fn longest<T>() -> usize {
    isize::MAX as usize / size_of::<T>()
}

/// Input bytes, which may be null if there are none.
///
/// # Safety
/// `data` is null, or `len` bytes that are readable for `'a`.
pub unsafe fn bytes<'a>(data: *const c_void, len: usize, name: &str) -> Result<&'a [u8]> {
    match len {
        0 => Ok(&[]),
        _ if data.is_null() => Err(null(EINVAL, name)),
        _ if len > longest::<u8>() => {
            Err(Error::new(EINVAL, format!("the argument `{name}` cannot be {len} bytes long")))
        }
        // SAFETY: the caller's promise, and the checks above.
        _ => Ok(unsafe { slice::from_raw_parts(data.cast(), len) }),
    }
}

/// The bytes of a C string, without the NUL.
///
/// # Safety
/// `text` is null, or a C string that lasts for `'a`.
#[inline(always)]
pub unsafe fn c_str<'a>(text: *const c_char, errno: i32, name: &str) -> Result<&'a [u8]> {
    if text.is_null() {
        return Err(null(errno, name));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// Copies `bytes` to the front of `buffer`, which the caller has found long enough.
#[inline(always)]
pub fn fill(buffer: &mut [MaybeUninit<u8>], bytes: &[u8]) {
    let front = &mut buffer[..bytes.len()];
    // SAFETY: the two are equally long, and one is borrowed exclusively.
    unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), front.as_mut_ptr().cast(), bytes.len()) };
}

/// Copies `bytes` if they fit, and sets `*len` to their length either way.
pub fn give(bytes: &[u8], room: &mut [MaybeUninit<u8>], len: &mut usize, what: &str) -> Result<()> {
    *len = bytes.len();
    if bytes.len() > room.len() {
        return Err(error!(ENOBUFS, "{what} needs a buffer of {len} bytes, not {}", room.len()));
    }
    fill(room, bytes);
    Ok(())
}

/// As many whole characters of `text` as fit before a NUL.
pub fn c_text<const N: usize>(text: &str) -> [c_char; N] {
    let mut array = [0; N];
    let end = (0..N).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    array.iter_mut().zip(text[..end].bytes()).for_each(|(to, byte)| *to = byte as c_char);
    array
}

/// Whether `flags` let a call wait. Send and receive flags have the same one bit.
#[inline(always)]
pub fn may_wait<E>(flags: MaybeUninit<E>) -> Result<bool> {
    #[cold]
    #[inline(never)]
    fn unknown(flags: u32) -> Error {
        error!(EINVAL, "the flags {flags:#x} have a bit other than DONTWAIT")
    }
    match number(flags) {
        flags @ 2.. => Err(unknown(flags)),
        flags => Ok(flags == 0),
    }
}
