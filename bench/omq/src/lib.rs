//! omq's blocking sockets behind the three calls that `adapters/omq.c` makes.

use std::ffi::{CStr, c_char, c_void};
use std::time::Duration;

use omq_tokio::blocking::Socket;
use omq_tokio::options::WorkloadProfile;
use omq_tokio::{Context, Message, Options, PayloadPool, SocketType};

/// The largest payload that omq's default pools hold.
const POOL_SLOT_BYTES: usize = 4096;

unsafe extern "C" {
    fn omq_fill(payload: *const c_void, data: *mut u8);
    fn omq_check(payload: *mut c_void, data: *const u8, size: usize);
}

/// Matches the struct of this name in `adapters/omq.c`.
#[repr(C)]
pub struct OmqSettings {
    listens: bool,
    requests: bool,
    one_at_a_time: bool,
    spin_us: u64,
}

pub struct Sock {
    socket: Socket,
    pool: Option<PayloadPool>,
    echoes: bool,
}

/// With a spin time come omq's payload pools, which are opt-in too.
///
/// # Safety
/// `endpoint` is a NUL-terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omq_open(settings: OmqSettings, endpoint: *const c_char) -> Box<Sock> {
    static CONTEXT: std::sync::LazyLock<Context> = std::sync::LazyLock::new(Context::new);
    // SAFETY: the caller's promise above.
    let endpoint = unsafe { CStr::from_ptr(endpoint) }.to_str().expect("a UTF-8 endpoint");
    let kind = match (settings.requests, settings.listens) {
        (true, true) => SocketType::Router,
        (true, false) => SocketType::Dealer,
        (false, true) => SocketType::Pull,
        (false, false) => SocketType::Push,
    };
    let tuned = settings.spin_us > 0;
    let mut options = Options::default().recv_spin(Duration::from_micros(settings.spin_us));
    if settings.requests && settings.one_at_a_time {
        options = options.workload_profile(WorkloadProfile::Latency);
    }
    let socket = CONTEXT.blocking_socket(kind, options);
    let pool = tuned.then(|| socket.init_payload_pools().expect("pools").send).flatten();
    if settings.listens {
        socket.bind(endpoint).expect("bind");
    } else {
        socket.connect(endpoint).expect("connect");
    }
    Box::new(Sock { socket, pool, echoes: settings.requests && settings.listens })
}

/// # Safety
/// `payload` points to a C `struct payload` whose size is `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omq_send(sock: &Sock, payload: *const c_void, size: usize) {
    // SAFETY: both callers below give room for the `size` bytes that this writes.
    let fill = |data: *mut u8| unsafe { omq_fill(payload, data) };
    let message = match &sock.pool {
        Some(pool) if size <= POOL_SLOT_BYTES => {
            pool.message(size, |body| fill(body.as_mut_ptr())).expect("a pooled message")
        }
        _ => {
            let mut body = Vec::with_capacity(size);
            fill(body.as_mut_ptr());
            // SAFETY: `fill` has written all `size` bytes.
            unsafe { body.set_len(size) };
            Message::from(body)
        }
    };
    sock.socket.send(message).expect("send");
}

/// # Safety
/// `payload` points to a writable C `struct payload`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omq_recv(sock: &Sock, payload: *mut c_void) {
    let message = sock.socket.recv().expect("recv");
    let body = &message[message.len() - 1];
    // SAFETY: the caller's promise above, and `body` lives through the call.
    unsafe { omq_check(payload, body.as_ptr(), body.len()) };
    if sock.echoes {
        sock.socket.send(message).expect("reply");
    }
}
