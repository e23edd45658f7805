//! A reply's parts, as an array that can be handed to C and taken back.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::{fmt, mem, slice};

use super::block::Block;
use super::{Message, Part};
use crate::error::Result;

/// An owned array of messages in recycled storage.
pub struct Parts {
    /// A block's payload, or dangling when `len` is 0.
    first: NonNull<Message>,
    len: usize,
}

// SAFETY: it owns its messages and its block, which are both `Send`.
unsafe impl Send for Parts {}

impl Parts {
    #[inline(always)]
    pub fn empty_messages(len: usize) -> Result<Self> {
        if len == 0 {
            return Ok(Self::default());
        }
        let first = Block::new(len.saturating_mul(size_of::<Message>()))?.data().cast::<Message>();
        // SAFETY: the block has room for `len` messages, which is not 0, and is aligned to 16.
        unsafe {
            Message::write_empty(first.as_ptr());
            (1..len).for_each(|index| Message::write_empty(first.add(index).as_ptr()));
        }
        Ok(Self { first, len })
    }

    /// One part, which is a copy of `bytes`.
    #[inline(always)]
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut parts = Self::empty_messages(1)?;
        parts[0].copy_from(bytes).map(
            #[inline(always)]
            |()| parts,
        )
    }

    /// Fills a message that is still empty.
    #[inline(always)]
    pub fn put(&mut self, index: usize, part: Part<'_>) {
        // SAFETY: `write` leaves a message in the slot, even if it panics.
        part.write(unsafe { &mut *std::ptr::from_mut(&mut self[index]).cast() });
    }

    /// The array, null if empty, and its length.
    #[inline]
    pub fn into_raw(self) -> (*mut Message, usize) {
        let first = if self.len == 0 { std::ptr::null_mut() } else { self.first.as_ptr() };
        (first, mem::ManuallyDrop::new(self).len)
    }

    /// Closes the parts that C has left valid, and frees the array.
    ///
    /// # Safety
    /// `first` came from [`Self::into_raw`] and is not used again; `len` is at most its length.
    #[inline(always)]
    pub unsafe fn close_raw(first: *mut Message, len: usize) {
        let Some(first) = NonNull::new(first) else { return };
        // SAFETY: each slot lies in the array, whose block has the caller as its one holder.
        unsafe {
            if len != 1 || !Message::close_quickly(first.as_ptr()) {
                Message::close_all(first.as_ptr(), len);
            }
            Block::of(first.cast()).release();
        }
    }
}

impl Default for Parts {
    #[inline]
    fn default() -> Self {
        Self { first: NonNull::dangling(), len: 0 }
    }
}

impl Deref for Parts {
    type Target = [Message];

    #[inline]
    fn deref(&self) -> &[Message] {
        // SAFETY: `empty_messages` wrote `len` messages there.
        unsafe { slice::from_raw_parts(self.first.as_ptr(), self.len) }
    }
}

impl DerefMut for Parts {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Message] {
        // SAFETY: as above, and nothing else points at them.
        unsafe { slice::from_raw_parts_mut(self.first.as_ptr(), self.len) }
    }
}

impl Drop for Parts {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn close(first: *mut Message, len: usize) {
            // SAFETY: this is what `into_raw` would give, and the array's owner ends here.
            unsafe { Parts::close_raw(first, len) };
        }
        if self.len > 0 {
            close(self.first.as_ptr(), self.len);
        }
    }
}

impl fmt::Debug for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}
