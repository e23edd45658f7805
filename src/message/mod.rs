//! The 64-byte message, and records made of such parts.
#![allow(unsafe_code)]

mod block;
mod envelope;
mod foreign;
mod frame_reader;
mod frames;
mod partial;
mod parts;
mod pool;
mod queue;
mod record;
mod recycling;
mod routing_id;
mod scratch;
mod shared;
mod short;
mod sink;
mod thread_cache;

pub use envelope::Envelope;
pub use foreign::{FreeFn, defer, free_functions_pending, run_free_functions};
pub use frame_reader::FrameReader;
pub use frames::Frames;
pub use partial::PartialPayload;
pub use parts::Parts;
pub use pool::{BufferPool, Reusable};
pub use queue::{Offered, PACKED_MAX, Part, RecordQueue};
pub use record::{Deadline, Exception, Extras, Head, Kind, MAX_PARTS, OVERTAKES, PART_CHARGE};
pub use routing_id::RoutingId;
pub use scratch::{SCRATCH_BYTES, Scratch};
pub use shared::{
    Releases, SHARED_MIN, SHARED_SLOTS, SharedBuffer, SharedPayload, SharedPool, SlotSet,
};
pub use short::{copy_short, short_eq};
pub use sink::Sink;

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{fmt, slice};

use crate::error::Result;
use block::Block;
use foreign::Foreign;

/// The longest payload that sits inside the message. Programs can observe it.
const INLINE_MAX: usize = 29;

/// The high bytes of every valid tag, so that zeroed or stray memory is not taken for a message.
const MAGIC: u64 = 0x5a4c_4d53_47c3_9e00;
const INLINE: u64 = MAGIC;
const BORROWED: u64 = MAGIC | 1;
const OWNED: u64 = MAGIC | 2;
const FOREIGN: u64 = MAGIC | 3;

/// One part of a record; in C, a `zlink_msg_t`. Cloning shares a payload that is not inline.
#[repr(C)]
pub struct Message {
    body: Body,
    len: usize,
    /// Which field of `body` is live, and who frees it.
    tag: u64,
    _unused: MaybeUninit<[u64; 2]>,
}

#[repr(C)]
#[derive(Clone, Copy)]
union Body {
    inline: MaybeUninit<[u8; 32]>,
    outside: Outside,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Outside {
    data: *mut u8,
    /// Set for `FOREIGN` alone.
    foreign: *const Foreign,
}

const _: () = assert!(size_of::<Message>() == 64 && align_of::<Message>() == 8);

// SAFETY: a payload's holders are counted atomically, and the C contract lets a free function
// run on any thread.
unsafe impl Send for Message {}
// SAFETY: a shared reference only reads the payload or adds a holder atomically.
unsafe impl Sync for Message {}

impl Message {
    #[inline]
    const fn from_body(tag: u64, body: Body, len: usize) -> Self {
        Self { body, len, tag, _unused: MaybeUninit::uninit() }
    }

    #[inline]
    fn outside(tag: u64, data: *mut u8, foreign: *const Foreign, len: usize) -> Self {
        Self::from_body(tag, Body { outside: Outside { data, foreign } }, len)
    }

    #[inline]
    pub const fn empty() -> Self {
        Self::from_body(INLINE, Body { inline: MaybeUninit::uninit() }, 0)
    }

    /// As writing [`Self::empty`], in two stores.
    ///
    /// # Safety
    /// `slot` is room for a message.
    #[inline(always)]
    unsafe fn write_empty(slot: *mut Self) {
        // SAFETY: the caller's promise, and an inline body may be uninitialised.
        unsafe { ((*slot).tag, (*slot).len) = (INLINE, 0) };
    }

    /// Makes a message of `len` bytes in `slot`, and returns where the caller is to write them. It
    /// is built in place: moving one that has only just been written stalls the processor.
    #[inline(always)]
    pub(crate) fn make(slot: &mut MaybeUninit<Self>, len: usize) -> Result<*mut u8> {
        #[expect(clippy::redundant_closure, reason = "a bare function would not be inlined")]
        Self::make_with(
            slot,
            len,
            #[inline(always)]
            |len| Block::new(len),
        )
    }

    /// As [`Self::make`], if that needs no call.
    #[inline(always)]
    pub(crate) fn make_recycled(slot: &mut MaybeUninit<Self>, len: usize) -> bool {
        Self::make_with(
            slot,
            len,
            #[inline(always)]
            |len| recycling::take(len).ok_or(()),
        )
        .is_ok()
    }

    #[inline(always)]
    fn make_with<E>(
        slot: &mut MaybeUninit<Self>,
        len: usize,
        block: impl FnOnce(usize) -> Result<Block, E>,
    ) -> Result<*mut u8, E> {
        let message = slot.as_mut_ptr();
        // SAFETY: these are fields of the slot, and all that the tag calls for are written.
        unsafe {
            let (mut data, mut tag) = (message.cast(), INLINE);
            if len > INLINE_MAX {
                (data, tag) = (block(len)?.data().as_ptr(), OWNED);
                (*message).body.outside = Outside { data, foreign: ptr::null() };
            }
            ((*message).tag, (*message).len) = (tag, len);
            Ok(data)
        }
    }

    /// # Safety
    /// Until [`Self::room`] has been written whole, the message is only dropped or used through that.
    #[inline]
    unsafe fn unwritten(len: usize) -> Result<Self> {
        let mut slot = MaybeUninit::uninit();
        Self::make(&mut slot, len)?;
        // SAFETY: `make` has filled it.
        Ok(unsafe { slot.assume_init() })
    }

    /// # Safety
    /// The message is empty or came from [`Self::unwritten`], and has never been cloned.
    #[inline]
    unsafe fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the payload is `len` bytes of ours, and this is its only holder.
        unsafe { slice::from_raw_parts_mut(self.data().cast(), self.len) }
    }

    /// A message of `len` bytes, which are not zeroed before `write` fills them.
    ///
    /// # Panics
    /// Unless `write` writes exactly that many.
    #[inline]
    pub fn build(len: usize, write: impl FnOnce(&mut Sink<'_>)) -> Result<Self> {
        // SAFETY: the message is new, and is returned only once the sink has written all of it.
        unsafe {
            let mut message = Self::unwritten(len)?;
            let ((), written) = Sink::lend(message.room(), &mut [], write);
            assert_eq!(written, len, "part of a message was left unwritten");
            Ok(message)
        }
    }

    #[inline]
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut message = Self::empty();
        message.copy_from(bytes).map(|()| message)
    }

    /// Fills an empty message where it lies.
    #[inline(always)]
    pub fn copy_from(&mut self, bytes: &[u8]) -> Result<()> {
        debug_assert_eq!(self.tag, INLINE);
        // SAFETY: the call leaves the slot as it was, or holding a message.
        Self::copy_into(unsafe { &mut *ptr::from_mut(self).cast() }, bytes)
    }

    /// Makes a copy of `bytes` in `slot`, which is untouched if that fails.
    #[inline(always)]
    pub fn copy_into(slot: &mut MaybeUninit<Self>, bytes: &[u8]) -> Result<()> {
        let data = Self::make(slot, bytes.len())?;
        // SAFETY: the new payload is exactly this long, and nothing else points at it.
        unsafe { short::copy_raw(bytes.as_ptr(), data, bytes.len()) };
        Ok(())
    }

    /// Wraps the program's own buffer. `free` runs once, after the last holder has gone.
    ///
    /// # Safety
    /// `data` has `len` readable bytes until then (without `free`: while any holder lives), and
    /// `free` may be called with `data` and `hint` from any thread.
    pub unsafe fn wrap(
        data: *mut c_void,
        len: usize,
        free: Option<FreeFn>,
        hint: *mut c_void,
    ) -> Self {
        match free {
            None => Self::outside(BORROWED, data.cast(), ptr::null(), len),
            Some(free) => Self::outside(FOREIGN, data.cast(), Foreign::new(free, data, hint), len),
        }
    }

    /// A message of the first `len` bytes of a shared buffer.
    ///
    /// # Panics
    /// If the buffer is shorter.
    pub fn shared(payload: SharedPayload, len: usize) -> Self {
        assert!(len <= payload.buffer().capacity());
        Self::outside(FOREIGN, payload.address(), Foreign::Shared(payload).into_raw(), len)
    }

    #[inline]
    fn shared_payload(&self) -> Option<&SharedPayload> {
        // SAFETY: this tag makes `outside` the live field, and this message holds its `foreign`.
        match (self.tag == FOREIGN).then(|| unsafe { &*self.body.outside.foreign })? {
            Foreign::Shared(payload) => Some(payload),
            Foreign::Lent(_) => None,
        }
    }

    /// The buffer in which a peer can find this payload as it is now.
    #[inline]
    pub fn shared_buffer(&self) -> Option<&Arc<SharedBuffer>> {
        let payload = self.shared_payload()?;
        (self.address() == payload.address()).then(|| payload.buffer())
    }

    /// As [`Self::data`], for a caller that may write. A received shared payload, which is
    /// read-only, first gives way to a private one.
    pub fn writable_data(&mut self) -> Result<*mut u8> {
        if let Some(payload) = self.shared_payload() {
            self.body.outside.data = payload.writable(self.len)?;
        }
        Ok(self.data())
    }

    /// Whether the storage at `slot` holds a message.
    ///
    /// # Safety
    /// `slot` points to 64 readable, aligned bytes.
    #[inline]
    pub unsafe fn is_valid(slot: *const Self) -> bool {
        // SAFETY: the tag lies within those bytes, and any value is a `u64`.
        unsafe { (&raw const (*slot).tag).read() & !3 == MAGIC }
    }

    /// As [`Self::is_valid`], for a message that is not [lent](Self::is_lent).
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    pub unsafe fn is_own(slot: *const Self) -> bool {
        // SAFETY: the tag lies within those bytes, and any value is a `u64`.
        unsafe { (&raw const (*slot).tag).read() | (INLINE ^ OWNED) == OWNED }
    }

    /// As [`Self::close`], if there is a message and closing it needs no call.
    ///
    /// # Safety
    /// `slot` points to 64 aligned bytes that nothing else uses.
    #[inline(always)]
    pub unsafe fn close_quickly(slot: *mut Self) -> bool {
        // SAFETY: the tag says what the slot holds, and is cleared if that has been released.
        unsafe {
            let is_released = match (&raw const (*slot).tag).read() {
                OWNED => {
                    Block::of(NonNull::new_unchecked((*slot).body.outside.data)).release_quickly()
                }
                tag => tag == INLINE,
            };
            if is_released {
                (&raw mut (*slot).tag).write(0);
            }
            is_released
        }
    }

    /// Drops the message at `slot` and marks the storage as holding none.
    ///
    /// # Safety
    /// [`Self::is_valid`] holds for `slot`, and nothing else uses it.
    #[inline(always)]
    pub unsafe fn close(slot: *mut Self) {
        // SAFETY: the slot holds a message, which the cleared tag keeps from being used again.
        unsafe {
            let storage = (*slot).storage();
            (&raw mut (*slot).tag).write(0);
            storage.release();
        }
    }

    /// Closes those of `count` slots that hold a message.
    ///
    /// # Safety
    /// `first` points to that many slots, which nothing else uses.
    #[inline(never)]
    pub unsafe fn close_all(first: *mut Self, count: usize) {
        // SAFETY: each slot is in the array, and is checked first.
        unsafe {
            for slot in (0..count).map(|index| first.add(index)) {
                if Self::is_valid(slot) {
                    Self::close(slot);
                }
            }
        }
    }

    /// Lets go of the payload and leaves the message empty.
    #[inline(always)]
    pub fn clear(&mut self) {
        let storage = self.storage();
        (self.tag, self.len) = (INLINE, 0);
        // SAFETY: this message was one holder, and is now empty.
        unsafe { storage.release() };
    }

    /// The payload's address, as C sees it: null only for a wrapped null buffer.
    #[inline]
    pub fn data(&mut self) -> *mut u8 {
        if self.tag == INLINE {
            return (&raw mut self.body).cast();
        }
        // SAFETY: every other tag makes `outside` the live field.
        unsafe { self.body.outside.data }
    }

    /// As [`Self::data`], for reading.
    #[inline]
    pub fn address(&self) -> *const u8 {
        if self.tag == INLINE {
            return (&raw const self.body).cast();
        }
        // SAFETY: every other tag makes `outside` the live field.
        unsafe { self.body.outside.data }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Appends `header` and the payload, with one check and one update of the length.
    ///
    /// # Panics
    /// Unless `bytes` has the capacity.
    #[inline(always)]
    pub fn append_to<const N: usize>(&self, bytes: &mut Vec<u8>, header: [u8; N]) {
        let (payload, len, start) = (self.address(), self.len, bytes.len());
        assert!(bytes.capacity() - start >= N + len);
        // SAFETY: there is room for both, and both are written before the vector is used again. The
        // payload's address is null only if it has no bytes, which a copy allows.
        unsafe {
            let to = bytes.as_mut_ptr().add(start);
            bytes.set_len(start + N + len);
            to.cast::<[u8; N]>().write(header);
            short::copy_raw(payload, to.add(N), len);
        }
    }

    /// Whether the payload is the program's own buffer, or a shared one.
    #[inline]
    pub fn is_lent(&self) -> bool {
        matches!(self.tag, BORROWED | FOREIGN)
    }

    /// How many messages share this payload.
    pub fn holders(&self) -> usize {
        match self.storage() {
            Storage::Uncounted => 1,
            Storage::Owned(block) => block.holders(),
            // SAFETY: this message is a holder, so the count is alive.
            Storage::Foreign(foreign) => unsafe { Foreign::holders(foreign) },
        }
    }

    #[inline]
    fn storage(&self) -> Storage {
        // SAFETY: these two tags make `outside` the live field, and `OWNED` data is a block's.
        unsafe {
            match self.tag {
                OWNED => Storage::Owned(Block::of(NonNull::new_unchecked(self.body.outside.data))),
                FOREIGN => Storage::Foreign(self.body.outside.foreign),
                _ => Storage::Uncounted,
            }
        }
    }
}

enum Storage {
    Uncounted,
    Owned(Block),
    Foreign(*const Foreign),
}

impl Storage {
    /// # Safety
    /// The caller is one holder, and gives that up.
    #[inline(always)]
    unsafe fn release(self) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Owned(block) => block.release(),
                Self::Foreign(foreign) => Foreign::release(foreign),
                Self::Uncounted => {}
            }
        }
    }
}

impl Deref for Message {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let data = match self.tag {
            // A wrapped buffer of no bytes may be null, which a slice may not.
            tag if tag == INLINE || self.len == 0 => (&raw const self.body).cast(),
            // SAFETY: every other tag makes `outside` the live field.
            _ => unsafe { self.body.outside.data.cast_const() },
        };
        // SAFETY: each constructor gives `len` bytes that live as long as this holder.
        unsafe { slice::from_raw_parts(data, self.len) }
    }
}

/// # Panics
/// If the payload is shared or is the program's own buffer.
impl DerefMut for Message {
    fn deref_mut(&mut self) -> &mut [u8] {
        assert!(self.tag == INLINE || self.tag == OWNED && self.holders() == 1);
        // SAFETY: the payload is `len` bytes of ours, and this is its only holder.
        unsafe { slice::from_raw_parts_mut(self.data(), self.len) }
    }
}

impl Clone for Message {
    #[inline]
    fn clone(&self) -> Self {
        match self.storage() {
            Storage::Uncounted => {}
            Storage::Owned(block) => block.share(),
            // SAFETY: this message is a holder, so the count is alive.
            Storage::Foreign(foreign) => unsafe { Foreign::share(foreign) },
        }
        Self::from_body(self.tag, self.body, self.len)
    }
}

impl Drop for Message {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn release(storage: Storage) {
            // SAFETY: the message that is being dropped was one holder.
            unsafe { storage.release() };
        }
        if self.tag > BORROWED {
            release(self.storage());
        }
    }
}

impl Default for Message {
    #[inline]
    fn default() -> Self {
        Self::empty()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}

/// The payload bytes of a record, or `isize::MAX` if there are more.
#[inline(always)]
pub fn payload_len(parts: &[Message]) -> usize {
    #[inline(never)]
    fn of_many(parts: &[Message]) -> usize {
        parts.iter().fold(0, |sum, part| (sum + part.len()).min(isize::MAX as usize))
    }
    match parts {
        [only] => only.len(),
        // A publication, and the requests of Bolt and HBase.
        [a, b] => (a.len() + b.len()).min(isize::MAX as usize),
        [a, b, c] => (a.len() + b.len()).saturating_add(c.len()).min(isize::MAX as usize),
        _ => of_many(parts),
    }
}
