//! Messages, which live in the program's own storage.

use std::ffi::{c_int, c_void};
use std::mem::{self, MaybeUninit};

use super::args::{bytes, longest, null, output};
use super::boundary::{Status, out_of_line, reporting, status};
use super::results::zlink_config_result_t;
use crate::error::errno::EFAULT;
use crate::error::{Error, Result};
use crate::message::{FreeFn, Message};

/// The header declares these two by hand.
pub type zlink_msg_t = Message;
pub type FreeFnPointer = Option<FreeFn>;

/// # Safety
/// `msg` follows the pointer rule.
#[inline]
pub unsafe fn holds_message(msg: *const Message) -> bool {
    // SAFETY: a pointer that is not null has a message's room behind it.
    !msg.is_null() && unsafe { Message::is_valid(msg) }
}

#[cold]
pub fn no_message() -> Error {
    Error::new(EFAULT, "the message is NULL, uninitialised or already closed")
}

/// # Safety
/// `msg` follows the pointer rule.
#[inline]
pub unsafe fn checked(msg: *const Message) -> Result<()> {
    // SAFETY: the caller's promise.
    if unsafe { holds_message(msg) } { Ok(()) } else { Err(no_message()) }
}

/// As [`holds_message`], for one whose payload is neither the program's own buffer nor shared.
///
/// # Safety
/// `msg` follows the pointer rule.
#[inline(always)]
pub unsafe fn holds_own_message(msg: *const Message) -> bool {
    // SAFETY: a pointer that is not null has a message's room behind it.
    !msg.is_null() && unsafe { Message::is_own(msg) }
}

/// Initialises an empty message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_init(msg: *mut zlink_msg_t) -> zlink_config_result_t {
    status(|| {
        // SAFETY: the pointer rule.
        unsafe { output(msg, EFAULT, "msg") }?.write(Message::empty());
        Ok(())
    })
}

/// Initialises a message of `size` bytes, for the caller to fill through zlink_msg_data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_init_size(
    msg: *mut zlink_msg_t,
    size: usize,
) -> zlink_config_result_t {
    // SAFETY: the pointer rule.
    let slot = unsafe { msg.cast::<MaybeUninit<Message>>().as_mut() };
    if slot.is_some_and(|slot| Message::make_recycled(slot, size)) {
        return Status::OK;
    }
    out_of_line(move || {
        // SAFETY: the pointer rule.
        let slot = unsafe { output(msg, EFAULT, "msg") }?;
        slot.write(Message::empty());
        Message::make(slot, size).map(|_| Status::OK)
    })
}

/// Initialises a message around the caller's buffer, with no copy. `ffn(data, hint)` runs once,
/// on any thread, when the library and every copy are done with it; it may call the API. With a
/// NULL `ffn` the buffer must outlive all use of it. If this call fails, `ffn` does not run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_init_data(
    msg: *mut zlink_msg_t,
    data: *mut c_void,
    size: usize,
    ffn: FreeFnPointer,
    hint: *mut c_void,
) -> zlink_config_result_t {
    // SAFETY: the pointer rule, and the terms above, which are those of `wrap`.
    let lend = || unsafe {
        let msg = output(msg, EFAULT, "msg")?;
        bytes(data, size, "data")?;
        msg.write(Message::wrap(data, size, ffn, hint));
        Ok(Status::OK)
    };
    lend().unwrap_or_else(|error| out_of_line(|| Err(error)))
}

/// Releases the payload. The message is invalid until it is initialised again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_close(msg: *mut zlink_msg_t) -> zlink_config_result_t {
    // SAFETY: the pointer rule; `checked` finds a message there before it is closed.
    unsafe {
        if !msg.is_null() && Message::close_quickly(msg) {
            return Status::OK;
        }
        out_of_line(move || checked(msg).map(|()| Message::close(msg)).map(|()| Status::OK))
    }
}

/// Takes the payload of `src`, which is left empty.
///
/// # Safety
/// Both follow the pointer rule.
#[inline]
unsafe fn take_for(dest: *mut Message, src: *mut Message) -> Result<Message> {
    if dest.is_null() {
        return Err(null(EFAULT, "dest"));
    }
    // SAFETY: the pointer rule; `checked` finds a message there first.
    unsafe { checked(src).map(|()| mem::take(&mut *src)) }
}

/// Releases the payload of `dest` and gives it that of `src`, which is left empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_move(
    dest: *mut zlink_msg_t,
    src: *mut zlink_msg_t,
) -> zlink_config_result_t {
    // SAFETY: the pointer rule. `take_for` refuses a null `dest`, and has let go of `src`, which
    // may be the same message, before `dest` is touched.
    status(|| unsafe {
        let moved = take_for(dest, src)?;
        if Message::is_valid(dest) {
            dest.drop_in_place();
        }
        dest.write(moved);
        Ok(())
    })
}

/// Releases the payload of `dest` and makes it a copy of `src`. If the payload is over 29 bytes, or
/// was given to zlink_msg_init_data, the two messages share it, so do not write to it afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_copy(
    dest: *mut zlink_msg_t,
    src: *mut zlink_msg_t,
) -> zlink_config_result_t {
    // SAFETY: the pointer rule; both hold messages, and the clone is made before `dest` changes.
    status(|| unsafe {
        checked(src)?;
        checked(dest)?;
        *dest = (*src).clone();
        Ok(())
    })
}

/// As zlink_msg_move, but `dest` is uninitialised storage, and is never read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_adopt(
    dest: *mut zlink_msg_t,
    src: *mut zlink_msg_t,
) -> zlink_config_result_t {
    // SAFETY: the pointer rule; `take_for` refuses a null `dest`.
    status(|| unsafe { take_for(dest, src).map(|moved| dest.write(moved)) })
}

/// Returns the payload, which is valid until the message is closed, moved or sent. Returns NULL for
/// an invalid message.
///
/// A received shared message is first given a private mapping, so that it can be written.
/// zlink_msg_const_data reads one faster.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_data(msg: *mut zlink_msg_t) -> *mut c_void {
    // SAFETY: the pointer rule; a message is found there first.
    unsafe {
        if holds_own_message(msg) {
            return (*msg).data().cast();
        }
        out_of_line(move || checked(msg).and_then(|()| Ok((*msg).writable_data()?.cast())))
    }
}

/// The payload's length. 0 for an invalid message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_size(msg: *const zlink_msg_t) -> usize {
    // SAFETY: the pointer rule; a message is found there first.
    unsafe { if holds_message(msg) { (*msg).len() } else { out_of_line(|| Err(no_message())) } }
}

/// Returns how many messages share the payload, or -1 on failure. For a small payload, or one that
/// the caller has lent, it is always 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_msg_refcnt(
    msg: *const zlink_msg_t,
    error_out: *mut zlink_config_result_t,
) -> c_int {
    // SAFETY: the pointer rule; `checked` finds a message there first.
    unsafe {
        reporting(error_out, || {
            checked(msg).map(|()| (*msg).holders().try_into().unwrap_or(c_int::MAX))
        })
    }
}

/// Closes each of `part_count` messages, but does not free the array. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_multipart_close(parts: *mut zlink_msg_t, part_count: usize) {
    // SAFETY: the pointer rule.
    if part_count == 1 && !parts.is_null() && unsafe { Message::close_quickly(parts) } {
        return;
    }
    out_of_line(move || {
        if !parts.is_null() && part_count <= longest::<Message>() {
            // SAFETY: the pointer rule.
            unsafe { Message::close_all(parts, part_count) };
        }
        Ok(())
    })
}
