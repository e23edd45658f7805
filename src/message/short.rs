//! Copying and comparing a few bytes in line, where a call to libc would cost more than the work.
//! Each size is covered by a chunk from the front and one from the back, which may overlap.

use std::ptr;

/// As `ptr::copy_nonoverlapping`.
///
/// # Safety
/// `from` has `len` readable bytes and `to` as many writable ones, and they do not overlap.
#[inline(always)]
pub unsafe fn copy_raw(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and each arm passes a chunk that is no longer than `len`.
    let ends = |chunk| unsafe {
        ptr::copy_nonoverlapping(from, to, chunk);
        ptr::copy_nonoverlapping(from.add(len - chunk), to.add(len - chunk), chunk);
    };
    match len {
        // SAFETY: the caller's promise.
        65.. => unsafe { ptr::copy_nonoverlapping(from, to, len) },
        33.. => ends(32),
        17.. => ends(16),
        8.. => ends(8),
        4.. => ends(4),
        2.. => ends(2),
        1 => ends(1),
        0 => {}
    }
}

/// As `copy_from_slice`.
#[inline(always)]
pub fn copy_short(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: both are that long, and a unique borrow overlaps no other.
    unsafe { copy_raw(from.as_ptr(), to.as_mut_ptr(), from.len()) }
}

/// As `==`.
#[inline(always)]
pub fn short_eq(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            33.. | ..4 => a == b,
            17.. => ends::<16>(a) == ends(b),
            8.. => ends::<8>(a) == ends(b),
            4.. => ends::<4>(a) == ends(b),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_every_short_length_is_copied_and_compared() {
        for len in 0..=70u8 {
            let (from, mut to) = (Vec::from_iter(1..=len), vec![0; len.into()]);
            copy_short(&from, &mut to);
            assert!(from == to && short_eq(&from, &to));
            assert!(!short_eq(&from, &[&to[..], &[0]].concat()));
            for at in 0..to.len() {
                to[at] = 0;
                assert!(!short_eq(&from, &to));
                to[at] = from[at];
            }
        }
    }
}
