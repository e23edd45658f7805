//! What is known of a request or a reply beside its parts.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use super::args::output;
use super::boundary::status;
use super::completion::{receive_completion, zlink_completion_t};
use super::handles::socket;
use super::receive::zlink_recv_flags_t;
use super::results::{zlink_config_result_t, zlink_recv_result_t};
use super::send::zlink_reply_token_t;
use crate::error::errno::EFAULT;
use crate::message::{Exception, Extras};
use crate::socket::Ran;
use crate::sys::Time;

/// What came with a request beside its parts. An addition.
#[repr(C)]
pub struct zlink_request_extras_t {
    /// Until the requester stops waiting, or -1 if it did not say. It is 0 once the request has
    /// expired, been cancelled or lost its connection.
    pub time_left_ms: i64,
    /// The protocol's label for how the content is serialised; 0 in ZMP.
    pub codec: u8,
}

impl From<&Extras> for zlink_request_extras_t {
    fn from(extras: &Extras) -> Self {
        let time_left_ms = match extras.expires {
            Time::ZERO => -1,
            expires => expires.since(Time::now()).as_nanos().div_ceil(1_000_000) as i64,
        };
        Self { time_left_ms, codec: extras.codec }
    }
}

/// A remote failure that has more to say than a number. An addition.
#[repr(C)]
pub struct zlink_exception_t {
    /// NULL if there is no exception.
    pub class_name: *const c_char,
    pub text: *const c_char,
    /// With `port`, where to ask instead; empty if the peer named no place.
    pub host: *const c_char,
    pub port: u16,
    pub do_not_retry: bool,
}

thread_local! {
    /// The strings of the exception that this thread was last shown.
    static SHOWN: RefCell<[Option<CString>; 3]> = const { RefCell::new([None, None, None]) };
}

impl zlink_exception_t {
    const NONE: Self = {
        let null = ptr::null();
        Self { class_name: null, text: null, host: null, port: 0, do_not_retry: false }
    };

    /// Its strings last until this thread is shown another.
    fn show(exception: &Exception) -> Self {
        let Exception { class, text, host, port, do_not_retry, .. } = exception;
        let strings = [class, text, host].map(|text| CString::new(text.replace('\0', "\\0")).ok());
        let kept = SHOWN.try_with(|shown| {
            shown.replace(strings);
            shown.borrow().each_ref().map(|text| text.as_deref().unwrap_or_default().as_ptr())
        });
        // A thread that is exiting has nowhere to keep them.
        let [class_name, text, host] = kept.unwrap_or([c"".as_ptr(); 3]);
        Self { class_name, text, host, port: *port, do_not_retry: *do_not_retry }
    }
}

/// Whether a request has run. An addition.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum zlink_ran_t {
    /// It was sent, and no answer says what became of it. It may yet run.
    ZLINK_RAN_MAYBE = 0,
    /// It was never sent, or was turned away. It is safe to send again.
    ZLINK_RAN_NO = 1,
    /// The peer has answered it, with a reply or with a failure of its own.
    ZLINK_RAN_YES = 2,
}

/// How a request ended, in more detail than its zlink_request_result_t. An addition.
#[repr(C)]
pub struct zlink_reply_extras_t {
    /// The errno behind the result, or 0.
    pub error: c_int,
    /// A Bolt response's zlink_bolt_status_t; 0 if none came.
    pub status: u16,
    /// As in zlink_request_extras_t.
    pub codec: u8,
    /// A zlink_ran_t.
    pub ran: u8,
    /// An HBase peer's exception. Its strings last until this thread next receives extras.
    pub exception: zlink_exception_t,
}

impl zlink_reply_extras_t {
    pub(super) fn of(extras: &Extras, ran: Ran) -> Self {
        let ran = match ran {
            Ran::Maybe => zlink_ran_t::ZLINK_RAN_MAYBE,
            Ran::No => zlink_ran_t::ZLINK_RAN_NO,
            Ran::Yes => zlink_ran_t::ZLINK_RAN_YES,
        } as u8;
        let exception = extras.exception.as_deref();
        let exception = exception.map_or(zlink_exception_t::NONE, zlink_exception_t::show);
        Self { error: extras.errno, status: extras.status, codec: extras.codec, ran, exception }
    }
}

/// Describes the request that `token` names, until it is answered; then NOT_FOUND. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_request_extras(
    s: *mut c_void,
    token: zlink_reply_token_t,
    out: *mut zlink_request_extras_t,
) -> zlink_config_result_t {
    status(|| {
        // SAFETY: the pointer rule.
        let out = unsafe { output(out, EFAULT, "out") }?;
        out.write((&socket(s)?.request_extras(token)?).into());
        Ok(())
    })
}

/// As zlink_completion_recv, and also fills `extras`, which need not be closed. They are all zero
/// for a WRITABLE completion. An addition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zlink_completion_recv_extras(
    s: *mut c_void,
    out: *mut zlink_completion_t,
    extras: *mut zlink_reply_extras_t,
    flags: MaybeUninit<zlink_recv_flags_t>,
) -> zlink_recv_result_t {
    // SAFETY: the pointer rule.
    status(|| unsafe {
        let (extras, mut received) = (output(extras, EFAULT, "extras")?, Default::default());
        receive_completion(s, out, flags, |replied, ran| {
            received = (std::mem::take(replied), ran)
        })?;
        extras.write(zlink_reply_extras_t::of(&received.0, received.1));
        Ok(())
    })
}
