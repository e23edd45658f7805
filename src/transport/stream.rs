//! What the link needs of a connection, whatever layers it is made of.

use std::io::{self, IoSlice, Read};
use std::net::{IpAddr, Shutdown};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use socket2::Socket;

use super::Shared;
use crate::error::Error;
use crate::message::Sink;
use crate::sys::{self, NoCancel, TcpProgress, Time};

/// A non-blocking byte stream: a kernel socket, or a layer over another stream.
///
/// `WouldBlock` from any method means that the kernel socket said so, and that a readiness edge
/// will follow, or that `open` waits for [`Stream::tick`]. `Interrupted` from `open` or `read` means that a layer has had its share of input
/// and found no payload: no edge will follow, so the call is to be repeated when others have run.
/// A layer's own failures are a [`crate::error::Error`] inside the `io::Error`.
pub trait Stream: Send {
    /// Advances connecting and the layers' handshakes; `Ok` once bytes can flow. It is called on
    /// every readiness edge until then.
    fn open(&mut self) -> io::Result<()>;

    /// The step that `open` is at, or failed in.
    fn stage(&self) -> Stage;

    /// Fills `sink`, which is empty. A layer may leave an answer of its own for [`Self::flush`].
    fn read(&mut self, sink: &mut Sink<'_>) -> io::Result<Received>;

    /// Accepts at least one byte of `pieces`, or would block.
    fn write(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Whether a [`Self::write`] that fails has sent none of its bytes.
    fn fails_cleanly(&self) -> bool {
        false
    }

    /// Passes to the kernel whatever the layers hold. It costs nothing if they hold nothing.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// False if [`Self::flush`] never has anything to do.
    fn may_hold_output(&self) -> bool {
        true
    }

    /// Queues the layers' goodbyes for [`Self::flush`]. Nothing is written after it.
    fn close_frame(&mut self) {}

    /// Says why the connection is about to end. True if a layer's goodbye will tell the peer,
    /// which then needs time to read it.
    fn set_close_reason(&mut self, _reason: &Error) -> bool {
        false
    }

    /// Does what a layer does by the clock, and returns when to call it again. The link calls it
    /// after each [`Self::open`] and at that time, and then goes on opening or flushes.
    fn tick(&mut self, _now: Time, _last_write: Time) -> Time {
        Time::NEVER
    }

    /// Whether larger writes than usual make it faster.
    fn suits_large_batches(&self) -> bool {
        false
    }

    /// The kernel socket at the bottom. Links reach it only through the methods below.
    fn socket(&self) -> &Socket;

    fn fd(&self) -> RawFd {
        self.socket().as_raw_fd()
    }

    /// Reads from the kernel, past the layers, for input that nobody wants.
    fn discard(&mut self, scratch: &mut [u8]) -> io::Result<usize> {
        let _no_cancel = NoCancel::begin();
        self.socket().read(scratch)
    }

    /// Bytes written that the peer's kernel does not have yet.
    fn unacknowledged(&self) -> usize {
        sys::unacknowledged(self.socket())
    }

    /// `None` unless it is TCP.
    fn progress(&self) -> Option<TcpProgress> {
        sys::tcp_progress(self.socket())
    }

    /// Has the kernel give up what is undelivered when the stream is dropped.
    fn reset_on_close(&self) {
        _ = self.socket().set_linger(Some(Duration::ZERO));
    }

    /// Lets the kernel take as much as its buffer holds.
    fn lift_unsent_limit(&self) {
        _ = sys::limit_unsent(self.socket(), i32::MAX as u32);
    }

    /// Whether the peer may still read after it has ended its output.
    fn can_half_close(&self) -> bool {
        true
    }

    /// Where the connection comes from, as the kernel knows it.
    fn source(&self) -> Option<Source> {
        match self.socket().peer_addr().ok()?.as_socket() {
            Some(address) => Some(Source::Host(address.ip())),
            None => sys::peer_user(self.socket()).ok().map(Source::User),
        }
    }

    /// It fails only on a connection that has ended already.
    fn shut_down(&mut self, how: Shutdown) {
        _ = self.socket().shutdown(how);
    }

    /// Adds what this stream and those under it know about the peer.
    fn describe(&self, facts: &mut StreamFacts);

    /// The stream itself, if it can move to shared memory.
    fn shared(&self) -> Option<&Shared> {
        None
    }

    fn shared_mut(&mut self) -> Option<&mut Shared> {
        None
    }

    /// Whether it keeps the boundaries of messages, which then cross it in
    /// [`crate::message::Envelope`]s.
    fn takes_envelopes(&self) -> bool {
        false
    }

    /// What a layer's handshake learnt of the peer, if any did.
    fn credential(&self, _which: Credential<'_>) -> Option<Vec<u8>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Host(IpAddr),
    /// On ipc.
    User(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credential<'a> {
    /// The peer's TLS certificate as PEM. It and its parts are known only once it is verified.
    Certificate,
    Subject,
    CommonName,
    /// The subject's alternative names, one a line.
    Names,
    /// The target of the WebSocket upgrade, with its query.
    Path,
    /// The subprotocol that the upgrade settled on.
    Subprotocol,
    /// The header of this name in the peer's half of the upgrade.
    Header(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    /// 0 at the end of the stream.
    pub len: usize,
    /// Neither the kernel nor a layer held more, so another read would only block.
    pub drained: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Transport,
    Tls,
    WebSocket,
    Open,
}

#[derive(Clone, Debug, Default)]
pub struct StreamFacts {
    /// Both ends as endpoint strings. They stay available after the connection has failed.
    pub local: String,
    pub remote: String,
}
