//! The calls that submit a record.

use std::ffi::{c_char, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::slice;

use super::args::{c_str, input, longest, may_wait, null, store};
use super::boundary::status;
use super::handles::{socket, word};
use super::message::{holds_own_message, no_message, zlink_msg_t};
use super::results::zlink_submit_result_t;
use super::socket::zlink_routing_id_t;
use crate::error;
use crate::error::errno::EFAULT;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::socket::{Socket, Submit};
use crate::sys::rarely;

/// Whether a send may wait, for up to ZLINK_OPT_SNDTIMEO. DONTWAIT is also called ZLINK_DONTWAIT.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum zlink_send_flags_t {
    ZLINK_SEND_FLAGS_NONE = 0,
    ZLINK_SEND_FLAGS_DONTWAIT = 1,
}

/// Names a request or a wait for room in its completion. 0 means none.
pub type zlink_completion_id_t = u64;

/// Names a received request, for its reply. 0 means that the record is not a request.
pub type zlink_reply_token_t = u64;

/// The caller's parts, which are left empty however the call ends.
struct Taken<'a>(&'a mut [Message]);

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(Message::clear);
    }
}

/// Runs a submit: `check` converts the other arguments, and `call` hands the record to the core.
///
/// # Safety
/// `parts` follows the pointer rule.
#[inline(always)]
pub unsafe fn submit<A>(
    s: *mut c_void,
    parts: *mut Message,
    count: usize,
    check: impl FnOnce() -> Result<A>,
    call: impl FnOnce(Socket, A, &mut [Message]) -> Result<()>,
) -> zlink_submit_result_t {
    // SAFETY: the caller's promise.
    status(|| unsafe { with_parts(s, parts, count, check, call) })
}

/// As [`submit`], compiled once more for a record of one ordinary part, which then needs no loop.
///
/// # Safety
/// `parts` follows the pointer rule.
#[inline(always)]
unsafe fn submit_mostly_lone<A>(
    s: *mut c_void,
    parts: *mut Message,
    count: usize,
    check: impl FnOnce() -> Result<A>,
    call: impl FnOnce(Socket, A, &mut [Message]) -> Result<()>,
) -> zlink_submit_result_t {
    // SAFETY: the caller's promise.
    unsafe {
        if count == 1 && holds_own_message(parts) {
            return status(
                #[inline(always)]
                || with_parts(s, parts, 1, check, call),
            );
        }
        rarely(move || submit(s, parts, count, check, call))
    }
}

/// The body of a [`submit`].
///
/// # Safety
/// `parts` follows the pointer rule.
#[inline(always)]
pub unsafe fn with_parts<A, T>(
    s: *mut c_void,
    parts: *mut Message,
    count: usize,
    check: impl FnOnce() -> Result<A>,
    call: impl FnOnce(Socket, A, &mut [Message]) -> Result<T>,
) -> Result<T> {
    if parts.is_null() {
        return Err(null(EFAULT, "parts"));
    }
    if count == 0 || count > longest::<Message>() {
        return Err(bad_count(count, check().err()));
    }
    let mut all_valid = true;
    // SAFETY: each slot is in the caller's array, and holds a message before the slice is made.
    let taken = Taken(unsafe {
        if count > 1 || !Message::is_valid(parts) {
            for slot in (0..count).map(|index| parts.add(index)) {
                if !Message::is_valid(slot) {
                    all_valid = false;
                    slot.write(Message::empty());
                }
            }
        }
        slice::from_raw_parts_mut(parts, count)
    });
    let socket = socket(s)?;
    let arguments = check().map_err(move |error| unless_closed(socket, error))?;
    if !all_valid {
        return Err(no_message());
    }
    let result = call(socket, arguments, taken.0);
    // Dropping would do the same, through a call.
    match &mut *ManuallyDrop::new(taken).0 {
        [only] => only.clear(),
        many => many.iter_mut().for_each(Message::clear),
    }
    result
}

/// A null pointer among the other arguments is reported first.
#[cold]
fn bad_count(count: usize, other: Option<Error>) -> Error {
    let missing = other.filter(|error| error.errno() == EFAULT);
    missing.unwrap_or_else(|| error!(EINVAL, "a record cannot have {count} parts"))
}

/// A closed handle is reported before a bad value, though only the core can tell that it is closed.
#[cold]
fn unless_closed(socket: Socket, error: Error) -> Error {
    socket.socket_type().err().filter(|closed| closed.errno() == EFAULT).unwrap_or(error)
}

/// Runs a submit that may earn a completion, whose id is stored whatever the result.
///
/// # Safety
/// `id_out` follows the pointer rule.
#[inline(always)]
unsafe fn with_id(
    user_context: *mut c_void,
    id_out: *mut u64,
    run: impl FnOnce(&mut Submit) -> zlink_submit_result_t,
) -> zlink_submit_result_t {
    let mut terms = Submit { wait: false, user_context: word(user_context), id: 0 };
    let result = run(&mut terms);
    // SAFETY: the caller's promise.
    unsafe { store(id_out, terms.id) };
    result
}

/// # Safety
/// The pointers follow the pointer rule, and `target` gives a peer that outlives the call.
#[inline(always)]
unsafe fn send<'a>(
    s: *mut c_void,
    target: impl FnOnce() -> Result<Option<&'a [u8]>>,
    (parts, count): (*mut Message, usize),
    flags: MaybeUninit<zlink_send_flags_t>,
    user_context: *mut c_void,
    id_out: *mut u64,
) -> zlink_submit_result_t {
    // SAFETY: the caller's promise.
    unsafe {
        with_id(
            user_context,
            id_out,
            #[inline(always)]
            |terms| {
                submit_mostly_lone(
                    s,
                    parts,
                    count,
                    #[inline(always)]
                    move || match (target()?, may_wait(flags)?) {
                        (_, true) if !user_context.is_null() => Err(needless_context()),
                        arguments => Ok(arguments),
                    },
                    #[inline(always)]
                    |socket, (target, wait), parts| {
                        terms.wait = wait;
                        socket.send(target, parts, terms)
                    },
                )
            },
        )
    }
}

#[cold]
fn needless_context() -> Error {
    error!(EINVAL, "a blocking send has no completion, so it takes no user_context")
}

/// The peer and token that a reply names.
///
/// # Safety
/// `source` follows the pointer rule.
#[inline(always)]
pub unsafe fn requester<'a>(source: *const zlink_routing_id_t, token: u64) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise.
    let source = unsafe { input(source, EFAULT, "source") }?.peer()?;
    if token == 0 {
        return Err(error!(EINVAL, "the reply token is 0: that record was not a request"));
    }
    Ok(source)
}

/// Queues one record of `count` parts on a PAIR or DEALER. OK means that the record is queued, not
/// that it has arrived.
/// A blocking send waits up to ZLINK_OPT_SNDTIMEO for a peer that has room, and its `user_context`
/// must be NULL. With DONTWAIT, a full queue gives BACKPRESSURED at once. A WRITABLE completion
/// then tells you when to try again. It carries `user_context`, and the id that this call stores in
/// the optional `id_out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_send(
    s: *mut c_void,
    parts: *mut zlink_msg_t,
    count: usize,
    flags: MaybeUninit<zlink_send_flags_t>,
    user_context: *mut c_void,
    id_out: *mut zlink_completion_id_t,
) -> zlink_submit_result_t {
    // SAFETY: the pointer rule.
    unsafe { send(s, || Ok(None), (parts, count), flags, user_context, id_out) }
}

/// As zlink_send, to one peer of a ROUTER or STREAM socket. STREAM takes one part, and an empty
/// one closes that connection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_send_rid(
    s: *mut c_void,
    target: *const zlink_routing_id_t,
    parts: *mut zlink_msg_t,
    count: usize,
    flags: MaybeUninit<zlink_send_flags_t>,
    user_context: *mut c_void,
    id_out: *mut zlink_completion_id_t,
) -> zlink_submit_result_t {
    // SAFETY: the pointer rule.
    unsafe {
        let target = || input(target, EFAULT, "target")?.peer().map(Some);
        send(s, target, (parts, count), flags, user_context, id_out)
    }
}

/// Queues a request. A DEALER passes a NULL `target`; a ROUTER names another ROUTER. Each OK leads
/// to exactly one REQUEST completion, with `*id_out` and `user_context`. A `timeout_ms` of 0 stands
/// for the socket's REQUEST_TIMEOUT_MS option. Backpressure is as for zlink_send.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_request(
    s: *mut c_void,
    target: *const zlink_routing_id_t,
    parts: *mut zlink_msg_t,
    count: usize,
    flags: MaybeUninit<zlink_send_flags_t>,
    timeout_ms: u32,
    user_context: *mut c_void,
    id_out: *mut zlink_completion_id_t,
) -> zlink_submit_result_t {
    // SAFETY: the pointer rule.
    unsafe {
        with_id(
            user_context,
            id_out,
            #[inline(always)]
            |terms| {
                submit_mostly_lone(
                    s,
                    parts,
                    count,
                    #[inline(always)]
                    move || {
                        Ok((
                            target.as_ref().map(zlink_routing_id_t::peer).transpose()?,
                            may_wait(flags)?,
                        ))
                    },
                    #[inline(always)]
                    move |socket, (target, wait), parts| {
                        terms.wait = wait;
                        socket.request(target, parts, timeout_ms, terms)
                    },
                )
            },
        )
    }
}

/// Answers the request that was received with `source` and `token`. If the client has no room, the
/// reply joins that client's backlog and the call does not wait. Only if ZLINK_OPT_SNDHWM is set
/// does it wait for room, up to ZLINK_OPT_SNDTIMEO.
/// Three results use up the token: OK; NOT_CONNECTED, when the requester has gone; and
/// OUT_OF_MEMORY, when the backlog is full and the request has therefore been failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_reply(
    s: *mut c_void,
    source: *const zlink_routing_id_t,
    token: zlink_reply_token_t,
    parts: *mut zlink_msg_t,
    count: usize,
) -> zlink_submit_result_t {
    // SAFETY: the pointer rule.
    unsafe {
        submit_mostly_lone(
            s,
            parts,
            count,
            #[inline(always)]
            move || requester(source, token),
            #[inline(always)]
            move |socket, source, parts| socket.reply(source, token, parts),
        )
    }
}

/// Sends a record from a PUB or XPUB to each subscriber that has a filter with which `topic`
/// starts. The result is OK even if no subscriber matches, or if one misses the record because it
/// is too far behind or has a smaller size limit. zlink_counters counts both cases.
/// A blocking call goes no faster than the fastest subscriber, and waits for 1 s at most. DONTWAIT
/// never waits. See also ZLINK_PUB_OPT_NODROP.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_publish(
    s: *mut c_void,
    topic: *const c_char,
    parts: *mut zlink_msg_t,
    count: usize,
    flags: MaybeUninit<zlink_send_flags_t>,
) -> zlink_submit_result_t {
    // SAFETY: the pointer rule.
    unsafe {
        let check = || Ok((c_str(topic, EFAULT, "topic")?, may_wait(flags)?));
        submit(s, parts, count, check, |socket, (topic, wait), parts| {
            socket.publish(topic, parts, wait)
        })
    }
}

/// As zlink_publish, but the first part is the topic. The topic may hold any bytes, and it may be
/// the only part, as in many ZeroMQ programs. A ZMP subscriber needs zlink_record_recv to receive
/// such a record. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_publish_parts(
    s: *mut c_void,
    parts: *mut zlink_msg_t,
    count: usize,
    flags: MaybeUninit<zlink_send_flags_t>,
) -> zlink_submit_result_t {
    let publish = |socket: Socket, wait, parts: &mut [Message]| {
        let (topic, rest) = parts.split_at_mut(1);
        socket.publish(&topic[0], rest, wait)
    };
    // SAFETY: the pointer rule.
    unsafe { submit(s, parts, count, || may_wait(flags), publish) }
}
