//! Completions: how requests and waits for room end.

use std::ffi::{c_int, c_void};
use std::mem::{self, MaybeUninit};

use super::args::{in_out, may_wait, number};
use super::boundary::{boundary, status};
use super::handles::{pointer, socket};
use super::message::zlink_msg_t;
use super::receive::zlink_recv_flags_t;
use super::results::{
    result_of, zlink_config_result_t, zlink_recv_result_t, zlink_request_result_t,
    zlink_send_complete_result_t,
};
use super::send::zlink_completion_id_t;
use super::socket::zlink_routing_id_t;
use crate::error;
use crate::error::Result;
use crate::error::errno::{ECANCELED, EFAULT};
use crate::message::{Extras, Parts};
use crate::socket::{Completion, Ran};

/// What a completion reports.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_completion_kind_t {
    /// Never reported.
    ZLINK_COMPLETION_SEND = 1,
    /// A request has ended: see `request_result`.
    ZLINK_COMPLETION_REQUEST = 2,
    /// A wait for room has ended: see `send_result`.
    ZLINK_COMPLETION_WRITABLE = 3,
}

/// The end of a request or of a wait for room. Fields that its kind does not use are zero.
/// Start from `{sizeof(zlink_completion_t)}`, with all else zero.
#[repr(C)]
pub struct zlink_completion_t {
    pub struct_size: u32,
    pub kind: MaybeUninit<zlink_completion_kind_t>,
    pub completion_id: zlink_completion_id_t,
    pub user_context: *mut c_void,
    /// The target that a ROUTER or STREAM socket named; otherwise empty.
    pub peer_rid: zlink_routing_id_t,
    pub send_result: MaybeUninit<zlink_send_complete_result_t>,
    pub send_terminal_errno: c_int,
    pub request_result: MaybeUninit<zlink_request_result_t>,
    /// The reply, or NULL. Parts may be moved out; zlink_completion_close frees the array.
    pub reply_parts: *mut zlink_msg_t,
    pub reply_part_count: usize,
}

const STRUCT_SIZE: u32 = size_of::<zlink_completion_t>() as u32;

impl zlink_completion_t {
    /// Whether it has its size and nothing else. No branch depends on a single field.
    #[inline(always)]
    fn is_blank(&self) -> bool {
        // SAFETY: a routing id is 256 bytes with no padding.
        let peer_rid: &[u8; 256] = unsafe { &*(&raw const self.peer_rid).cast() };
        let small = (self.struct_size ^ STRUCT_SIZE)
            | number(self.kind)
            | number(self.send_result)
            | number(self.request_result)
            | self.send_terminal_errno as u32;
        let pointers = self.user_context.addr() | self.reply_parts.addr() | self.reply_part_count;
        let words = peer_rid.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        words.fold(u64::from(small) | self.completion_id | pointers as u64, |all, word| all | word)
            == 0
    }
}

/// Fills `out` with the next completion, and shows `replied` the extras if it ends a request.
///
/// # Safety
/// `out` follows the pointer rule.
#[inline(always)]
pub unsafe fn receive_completion(
    s: *mut c_void,
    out: *mut zlink_completion_t,
    flags: MaybeUninit<zlink_recv_flags_t>,
    replied: impl FnOnce(&mut Extras, Ran),
) -> Result<()> {
    // SAFETY: the caller's promise.
    let out = unsafe { in_out(out, EFAULT, "out") }?;
    let (socket, wait) = (socket(s)?, may_wait(flags)?);
    if !out.is_blank() {
        return Err(error!(
            EINVAL,
            "the completion must be zero but for struct_size, as zlink_completion_close leaves it"
        ));
    }
    socket.with_completion(
        wait,
        #[inline(always)]
        |completion| fill(out, completion, replied),
    )
}

#[inline(always)]
fn fill(
    out: &mut zlink_completion_t,
    completion: &mut Completion,
    replied: impl FnOnce(&mut Extras, Ran),
) {
    use zlink_completion_kind_t::*;
    out.completion_id = completion.id;
    out.user_context = pointer(completion.user_context);
    if let Some(peer) = &completion.peer {
        out.peer_rid.set(peer);
    }
    let errno = completion.extras.errno;
    (out.reply_parts, out.reply_part_count) = mem::take(&mut completion.parts).into_raw();
    if completion.is_writable {
        out.kind.write(ZLINK_COMPLETION_WRITABLE);
        out.send_result.write(result_of(errno));
        out.send_terminal_errno = errno;
    } else {
        out.kind.write(ZLINK_COMPLETION_REQUEST);
        // A peer's ECANCELED is a rejection.
        out.request_result.write(match (errno, completion.ran) {
            (ECANCELED, Ran::No | Ran::Maybe) => zlink_request_result_t::ZLINK_REQUEST_CANCELLED,
            _ => result_of(errno),
        });
        replied(&mut completion.extras, completion.ran);
    }
}

/// Receives the oldest completion into `out`, which is new or has been closed. A socket holds at
/// most 65,536 open requests, waits and unread completions together.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_completion_recv(
    s: *mut c_void,
    out: *mut zlink_completion_t,
    flags: MaybeUninit<zlink_recv_flags_t>,
) -> zlink_recv_result_t {
    // SAFETY: the pointer rule.
    status(|| unsafe { receive_completion(s, out, flags, |_, _| {}) })
}

/// Ends the open request that zlink_request gave this `id`. Its one completion, CANCELLED, is in
/// the queue when this returns. The request is withdrawn if it is unsent, and otherwise a ZMP server
/// is told. NOT_FOUND means that it has ended already. An addition.
#[unsafe(no_mangle)]
pub extern "C" fn zlink_request_cancel(
    s: *mut c_void,
    id: zlink_completion_id_t,
) -> zlink_config_result_t {
    status(|| socket(s)?.cancel(id))
}

/// Frees a completion's reply, and makes the struct ready for the next receive. Closing it twice is
/// harmless.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_completion_close(completion: *mut zlink_completion_t) {
    // SAFETY: the pointer rule. A completion of the right size holds what `receive_completion` put
    // there, or nothing; zero is a valid value of every field.
    boundary(|| unsafe {
        if let Some(completion) = completion.as_mut().filter(|it| it.struct_size == STRUCT_SIZE) {
            Parts::close_raw(completion.reply_parts, completion.reply_part_count);
            *completion = zlink_completion_t { struct_size: STRUCT_SIZE, ..mem::zeroed() };
        }
        Ok(())
    })
}
