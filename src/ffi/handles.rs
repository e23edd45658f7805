//! The objects behind C's `void *` handles. Sockets have their own table, in the core.

use std::ffi::c_void;
use std::ptr;

use super::args::in_out;
use crate::error::Result;
use crate::error::errno::EFAULT;
use crate::runtime::handles::Table;
use crate::socket::Socket;

/// An object that C holds by a handle.
pub trait Object: Clone + Sized + 'static {
    fn table() -> &'static Table<Self>;

    fn into_handle(self) -> Result<*mut c_void> {
        Ok(pointer(Self::table().insert(self)?.raw()))
    }

    /// A copy of the object, so that no lock is held while it is used.
    fn of(handle: *mut c_void) -> Result<Self> {
        Self::table().find(word(handle))?.with(|object| object.clone())
    }

    /// Makes the handle stale.
    fn take(handle: *mut c_void) -> Result<Self> {
        Self::table().find(word(handle))?.remove()
    }

    /// If `close` agrees, makes the handle at `place` stale and sets it to NULL.
    ///
    /// # Safety
    /// `place` follows the pointer rule.
    unsafe fn destroy(
        place: *mut *mut c_void,
        close: impl FnOnce(Self) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let handle = unsafe { in_out(place, EFAULT, "handle_p") }?;
        close(Self::of(*handle)?)?;
        Self::take(*handle)?;
        *handle = ptr::null_mut();
        Ok(())
    }
}

/// `object!(Arc<Timer>, Timer)` gives a type the table of that kind of handle.
macro_rules! object {
    ($type:ty, $kind:ident) => {
        impl $crate::ffi::handles::Object for $type {
            fn table() -> &'static $crate::runtime::handles::Table<Self> {
                use $crate::runtime::handles::{Kind, Table};
                static TABLE: Table<$type> = Table::new(Kind::$kind);
                &TABLE
            }
        }
    };
}
pub(super) use object;

#[inline(always)]
pub fn socket(handle: *mut c_void) -> Result<Socket> {
    Socket::from_raw(word(handle))
}

/// A handle or a piece of user data, as the core keeps it.
#[inline]
pub fn word(pointer: *mut c_void) -> usize {
    pointer.expose_provenance()
}

#[inline]
pub fn pointer(word: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(word)
}
