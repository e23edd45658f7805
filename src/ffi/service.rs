//! Worker pools, blocking calls, failing requests and draining. All are additions.

use std::ffi::{c_int, c_void};

use std::mem::MaybeUninit;

use super::args::{in_out, may_wait, null, number, store};
use super::boundary::{Returned, boundary, status};
use super::extras::{zlink_reply_extras_t, zlink_request_extras_t};
use super::handles::socket;
use super::message::zlink_msg_t;
use super::receive::zlink_recv_flags_t;
use super::results::{
    zlink_config_result_t, zlink_recv_result_t, zlink_request_result_t, zlink_submit_result_t,
};
use super::send::{requester, submit, with_parts, zlink_reply_token_t};
use super::socket::zlink_routing_id_t;
use crate::error::errno::{EFAULT, EMSGSIZE};
use crate::error::{Clue, Error, Result};
use crate::message::{Extras, Parts};

use crate::socket::{Ran, Record, Socket, request_failure};

/// A received record, which belongs to the caller. Initialise it to zero. A function that fills it
/// first frees what it held, so a loop needs only one zlink_record_close, at its end. An addition.
#[repr(C)]
pub struct zlink_record_t {
    /// The sender, on a ROUTER or STREAM socket; otherwise empty.
    pub source: zlink_routing_id_t,
    /// 0 unless it is a request.
    pub token: zlink_reply_token_t,
    /// You may move the parts out or send them. The array itself belongs to the record.
    pub parts: *mut zlink_msg_t,
    pub part_count: usize,
    pub extras: zlink_request_extras_t,
}

impl zlink_record_t {
    /// # Safety
    /// It is zero, or as this function left it.
    #[inline(always)]
    unsafe fn replace(&mut self, record: Record) {
        // SAFETY: by the caller's promise the array is null or came from `into_raw` below.
        unsafe { Parts::close_raw(self.parts, self.part_count) };
        (self.parts, self.part_count) = record.parts.into_raw();
        (self.token, self.extras) = (record.token, (&record.extras).into());
        self.source.set(&record.source);
    }
}

/// Receives one record of any size on any socket but a PUB or XPUB; a publication's topic is its
/// first part. Many threads may wait in it at once. It waits for ever unless ZLINK_OPT_RCVTIMEO has
/// been set or `flags` is TIMED, and gives TERMINATED once the socket has drained. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_record_recv(
    s: *mut c_void,
    record: *mut zlink_record_t,
    flags: MaybeUninit<zlink_recv_flags_t>,
) -> zlink_recv_result_t {
    // SAFETY: the pointer rule, and the terms of `zlink_record_t`.
    status(|| unsafe {
        let record = in_out(record, EFAULT, "record")?;
        record.replace(Record::default());
        record.replace(match number(flags) == zlink_recv_flags_t::ZLINK_RECV_FLAGS_TIMED as u32 {
            true => socket(s)?.recv_record_timed()?,
            false => socket(s)?.recv_record(may_wait(flags)?)?,
        });
        Ok(())
    })
}

/// Frees a record's parts and leaves it empty. The record's reply token can still be used. Closing
/// a record twice is harmless. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_record_close(record: *mut zlink_record_t) {
    // SAFETY: the pointer rule, and the terms of `zlink_record_t`.
    boundary(|| unsafe {
        record.as_mut().into_iter().for_each(|record| record.replace(Record::default()));
        Ok(())
    })
}

/// The request table, which is the peer's too, has no row for a record that is too large to send.
pub struct CallResult(pub zlink_request_result_t);

impl Returned for CallResult {
    fn failure(error: &Error) -> Self {
        Self(match error.errno() {
            EMSGSIZE => zlink_request_result_t::ZLINK_REQUEST_INVALID_ARGUMENT,
            _ => Returned::failure(error),
        })
    }
}

/// Sends a request as zlink_request does, and waits for its end, which no completion reports. Many
/// threads may call on one socket. The timeout covers the wait for a peer with room, too.
/// `reply` gets the reply, or the parts of an error reply; `extras` is optional.
/// Its `ran` says whether the request has run. A DEALER tries its other peers for one that has not.
/// An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_call(
    s: *mut c_void,
    target: *const zlink_routing_id_t,
    parts: *mut zlink_msg_t,
    count: usize,
    timeout_ms: u32,
    reply: *mut zlink_record_t,
    extras: *mut zlink_reply_extras_t,
) -> zlink_request_result_t {
    // SAFETY: the pointer rule, and the terms of `zlink_record_t`. `parts` and `target` may lie in
    // `reply`, which is not touched until they have been used.
    let CallResult(result) = boundary(|| unsafe {
        let check = || match reply.is_null() {
            true => Err(null(EFAULT, "reply")),
            false => target.as_ref().map(zlink_routing_id_t::peer).transpose(),
        };
        let call = |socket: Socket, target, parts: &mut _| socket.call(target, parts, timeout_ms);
        let (ended, parts, ran, sent) = match with_parts(s, parts, count, check, call) {
            Ok(answer) => (answer.extras, answer.parts, answer.ran, Ok(())),
            Err(error) => {
                let ran = if error.clue() == Some(Clue::Sent) { Ran::Maybe } else { Ran::No };
                let ended = Extras { errno: error.errno(), ..Extras::default() };
                (ended, Parts::default(), ran, Err(error))
            }
        };
        // Converting them ends the life of the strings that this thread was last shown.
        if !extras.is_null() {
            store(extras, zlink_reply_extras_t::of(&ended, ran));
        }
        let outcome: Result<()> = match ended.errno {
            0 => Ok(()),
            _ => sent.and_then(|()| Err(request_failure(&ended))),
        };
        if let Some(reply) = reply.as_mut() {
            reply.replace(Record { parts, extras: ended, ..Record::default() });
        }
        outcome.map(|()| CallResult(zlink_request_result_t::ZLINK_REQUEST_OK))
    });
    result
}

/// As zlink_reply, but the request fails with the result that the errno `error` stands for. `count`
/// may be 0. The parts reach a requester whose protocol has a place for them. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_reply_error(
    s: *mut c_void,
    source: *const zlink_routing_id_t,
    token: zlink_reply_token_t,
    error: c_int,
    parts: *mut zlink_msg_t,
    count: usize,
) -> zlink_submit_result_t {
    // SAFETY: the pointer rule.
    unsafe {
        let check = || requester(source, token);
        let fail = |socket: Socket, source, parts: &mut _| socket.fail(source, token, error, parts);
        match count {
            0 => status(|| fail(socket(s)?, check()?, &mut [])),
            _ => submit(s, parts, count, check, fail),
        }
    }
}

/// Uses up a reply token without sending anything, so that the request times out. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_reply_discard(
    s: *mut c_void,
    source: *const zlink_routing_id_t,
    token: zlink_reply_token_t,
) -> zlink_submit_result_t {
    // SAFETY: the pointer rule.
    status(|| socket(s)?.discard(unsafe { requester(source, token) }?, token))
}

/// Gives INVALID_STATE with ENOTCONN while the last attempt of every connect has failed, and
/// zlink_last_error then says why. With a `target`, which may be NULL, it looks only at the connects
/// that may lead to that peer. A socket that listens gives OK. It never waits. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_check_endpoints(
    s: *mut c_void,
    target: *const zlink_routing_id_t,
) -> zlink_config_result_t {
    // SAFETY: the pointer rule.
    let target = unsafe { target.as_ref() };
    status(|| socket(s)?.check_endpoints(target.map(zlink_routing_id_t::peer).transpose()?))
}

/// Makes a ROUTER or DEALER stop listening and announce weight 0. This cannot be undone. It returns
/// OK once peers have stopped sending, the program has received and answered everything, and the
/// answers have been delivered. From then on, a receive that finds nothing gives TERMINATED. If
/// `timeout_ms` (-1 is for ever) passes first, the result is INVALID_STATE with ETIMEDOUT, and the
/// drain goes on. A client that takes nothing for 30 s is disconnected. An addition.
#[unsafe(no_mangle)]
pub extern "C" fn zlink_drain(s: *mut c_void, timeout_ms: c_int) -> zlink_config_result_t {
    status(|| socket(s)?.drain(timeout_ms))
}

/// Asks the zlink_proxy that is using `s` to finish the requests that it has taken, and then return
/// OK. If no proxy is using `s`, this applies to the next one that does. It does not wait. An
/// addition.
#[unsafe(no_mangle)]
pub extern "C" fn zlink_proxy_stop(s: *mut c_void) -> zlink_config_result_t {
    status(|| socket(s)?.stop_proxy())
}
