//! The one place where errors and panics become what C sees: a result, errno and a sentence.

use std::any::Any;
use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_ulong};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use super::results::zlink_config_result_t;
use crate::error;
use crate::error::{Error, Result};
use crate::message::run_free_functions;
use crate::runtime::log::{Level, log};
use crate::sys::set_errno;

/// A C return type.
pub trait Returned {
    /// What a call returns when it fails with `error`.
    fn failure(error: &Error) -> Self;
}

/// A C return type that has a value for plain success.
pub trait Status: Returned {
    const OK: Self;
}

/// Runs the body of an export that returns a value.
#[inline(always)]
pub fn boundary<R: Returned>(body: impl FnOnce() -> Result<R>) -> R {
    attempt(body).unwrap_or_else(fail)
}

/// As [`boundary`], but never inlined. It is for the slow path of an export whose fast path cannot
/// panic and so needs no boundary. A C function cannot unwind, so the export can jump to it, and
/// needs no stack frame.
#[inline(never)]
pub extern "C" fn out_of_line<R: Returned>(body: impl FnOnce() -> Result<R>) -> R {
    boundary(body)
}

/// Runs the body of an export that returns a result enum.
#[inline(always)]
pub fn status<R: Status>(body: impl FnOnce() -> Result<()>) -> R {
    boundary(|| body().map(|()| R::OK))
}

/// Runs the body of an export that returns an `int` and stores its result in `error_out`.
///
/// # Safety
/// `error_out` is null or writable.
#[inline(always)]
pub unsafe fn reporting(
    error_out: *mut zlink_config_result_t,
    body: impl FnOnce() -> Result<c_int>,
) -> c_int {
    let (value, result) = match attempt(body) {
        Ok(value) => (value, Status::OK),
        Err(error) => (-1, fail(error)),
    };
    // SAFETY: the caller's promise.
    unsafe { super::args::store(error_out, result) };
    value
}

#[inline(always)]
fn attempt<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(describe(panic)));
    // Before a failure is recorded, because a free function may call the API and fail too.
    run_free_functions();
    result
}

#[cold]
#[inline(never)]
fn fail<R: Returned>(error: Error) -> R {
    let (returned, errno) = (R::failure(&error), error.errno());
    // A thread that is exiting has nowhere to keep the sentence.
    let _ = LAST_ERROR.try_with(|last| last.borrow_mut().text = error.into_text());
    set_errno(errno);
    returned
}

#[cold]
fn describe(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref().copied()).unwrap_or("no details");
    let error = error!(EIO, "a fault in libzlink: {text}");
    log!(Level::Error, "{error}");
    error
}

struct LastError {
    /// Moved in as it is, so that a failure with fixed text allocates nothing.
    text: Cow<'static, str>,
    /// The copy that C was last given.
    terminated: String,
}

thread_local! {
    static LAST_ERROR: RefCell<LastError> =
        const { RefCell::new(LastError { text: Cow::Borrowed(""), terminated: String::new() }) };
}

/// This thread's last failure. The pointer lasts until the thread asks about another.
pub fn last_error() -> *const c_char {
    let text = LAST_ERROR.try_with(|last| {
        let LastError { text, terminated } = &mut *last.borrow_mut();
        let wanted = text.replace('\0', "\\0") + "\0";
        if *terminated != wanted {
            *terminated = wanted;
        }
        terminated.as_ptr().cast()
    });
    text.unwrap_or(c"".as_ptr())
}

macro_rules! fails_with {
    ($($type:ty => $value:expr,)*) => {$(
        impl Returned for $type {
            #[inline]
            fn failure(_: &Error) -> Self {
                $value
            }
        }
    )*};
}

fails_with! {
    () => (),
    bool => false,
    c_int => -1,
    c_ulong => 0,
    usize => 0,
    *mut std::ffi::c_void => ptr::null_mut(),
    *const std::ffi::c_void => ptr::null(),
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::super::results::zlink_submit_result_t;
    use super::*;

    #[test]
    fn d11_a_panic_stops_at_the_boundary_as_an_internal_error() {
        let result: zlink_submit_result_t = status(|| panic!("slot {} is empty", 7));
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EIO));
        assert_eq!(result, zlink_submit_result_t::ZLINK_SUBMIT_INTERNAL_ERROR);
        // SAFETY: `last_error` gives a C string that lasts until it is called again.
        let sentence = unsafe { CStr::from_ptr(last_error()) };
        assert_eq!(sentence, c"a fault in libzlink: slot 7 is empty");
    }
}
