//! WebSocket as a layer over a byte stream.
//!
//! Payloads stream through as they come. tungstenite's own connection type would collect each
//! frame in a buffer of the announced length and keep that buffer, so only its frame headers and
//! handshake keys are used.

mod decoder;
mod encoder;
mod mask;
mod origins;
mod protocols;
#[cfg(test)]
mod tests;
mod upgrade;

use std::io::{self, IoSlice};
use std::mem;
use std::net::Shutdown;

use decoder::{Decoder, Signal};
use encoder::Encoder;
use origins::Origins;
use protocols::Protocols;
use rand::rngs::{StdRng, SysRng};
use rand::{RngExt, SeedableRng};
use socket2::Socket;
use tungstenite::protocol::frame::coding::CloseCode;
use upgrade::{Head, Side, Upgrade};

use super::buffers::{Backlog, LAYER_BYTES, Unpacker, unless_blocked};
use super::endpoint::Place;
use super::layers::Layer;
use super::{Credential, EndpointUse, Received, Stage, Stream, StreamFacts};
use crate::error;
use crate::error::{Clue, Error, Result, errno};
use crate::message::{Scratch, Sink};
use crate::options::{Options, RECV_MODE_MESSAGE, RECV_MODE_UNSPECIFIED};
use crate::sys::{NoCancel, Time};

/// How messages appear to the protocol above.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    /// One run of bytes each way, in binary messages.
    Bytes,
    /// Binary and text are read as one run of bytes; each envelope written becomes a message.
    Raw,
    /// Envelopes both ways.
    Messages,
}

pub struct Config {
    side: Side,
    mode: Mode,
    protocols: Protocols,
    ping_ms: i32,
}

impl Config {
    pub fn new(place: &Place, path: &str, usage: EndpointUse, options: &Options) -> Result<Self> {
        let side = match usage {
            EndpointUse::Connect => Side::client(place, path),
            EndpointUse::Bind => Side::Server { origins: Origins::parse(&options.ws_origins)? },
        };
        let mode = match options.recv_mode {
            RECV_MODE_UNSPECIFIED => Mode::Bytes,
            RECV_MODE_MESSAGE => Mode::Messages,
            _ => Mode::Raw,
        };
        let protocols = Protocols::parse(&options.ws_protocols)?;
        Ok(Self { side, mode, protocols, ping_ms: options.ws_ping_ivl })
    }
}

/// The entries of an option that is a list.
fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ', '\t', '\r', '\n']).filter(|entry| !entry.is_empty())
}

impl Layer for Config {
    fn over(&self, inner: Box<dyn Stream>) -> Result<Box<dyn Stream>> {
        let is_client = matches!(self.side, Side::Client { .. });
        let protocols = self.protocols.clone();
        let (upgrade, request, masks) = match &self.side {
            Side::Server { origins } => (Upgrade::server(origins, protocols), String::new(), None),
            Side::Client { request_start } => {
                let mut random = own_generator()?;
                let (upgrade, request) = Upgrade::client(request_start, protocols, random.random());
                (upgrade, request, Some(random))
            }
        };
        Ok(Box::new(WebSocket {
            inner,
            upgrade: Some(upgrade),
            head: Head::default(),
            decoder: Decoder::new(self.mode, !is_client),
            encoder: Encoder::new(self.mode, masks),
            unread: Backlog::default(),
            unsent: Backlog::of(request),
            end: None,
            close_code: CloseCode::Normal,
            ping_ms: self.ping_ms,
            last_ping: None,
        }))
    }
}

/// The thread's generator is gone by the time that exit handlers and static destructors run.
fn own_generator() -> Result<Box<StdRng>> {
    let seeded = StdRng::try_from_rng(&mut SysRng).map(Box::new);
    seeded.map_err(|cause| error!(EIO, "no random numbers for WebSocket masks: {cause}"))
}

struct WebSocket {
    inner: Box<dyn Stream>,
    /// Present until the peer's half has come.
    upgrade: Option<Upgrade>,
    head: Head,
    decoder: Decoder,
    encoder: Encoder,
    /// Frames that came with the upgrade.
    unread: Backlog,
    unsent: Backlog,
    end: Option<Result<()>>,
    /// The code for our close frame. The first failure decides it.
    close_code: CloseCode,
    ping_ms: i32,
    /// When the last ping was sent, or before the first, when the upgrade finished.
    last_ping: Option<Time>,
}

impl WebSocket {
    fn read_upgrade(&mut self, scratch: &mut [u8]) -> io::Result<()> {
        while let Some(upgrade) = &mut self.upgrade {
            let scratch = &mut scratch[..upgrade.room()];
            let len = self.inner.read(&mut Sink::new(scratch))?.len;
            if len == 0 {
                return Err(
                    error!(ECONNRESET, "the peer closed during the WebSocket upgrade").into()
                );
            }
            match upgrade.feed(&scratch[..len]) {
                Ok(None) => {}
                Ok(Some(done)) => {
                    (self.upgrade, self.head) = (None, done.head);
                    (self.unsent, self.unread) = (Backlog::of(done.answer), Backlog::of(done.rest));
                }
                Err(refusal) => {
                    self.unsent = Backlog::of(refusal.answer);
                    let _ = self.flush();
                    return Err(refusal.error.into());
                }
            }
        }
        Ok(())
    }

    /// Uses all of `input`, which is no longer than the decoder allows, unless the input ends.
    fn unframe(&mut self, mut input: &[u8], sink: &mut Sink<'_>) {
        while let Some(signal) = self.decoder.decode(&mut input, sink) {
            match signal {
                Signal::Ping(payload) => self.encoder.pong(&payload),
                Signal::End { answer, outcome } => {
                    match (&outcome, answer) {
                        // The close frame must follow what the link has yet to write.
                        (Err(_), Some(code)) => self.close_code = code,
                        _ => self.encoder.close(answer),
                    }
                    self.end = Some(outcome);
                    break;
                }
            }
        }
        // The link may have nothing of its own to write, so our answers are flushed here. If this
        // fails, so does the link's next read or write.
        let _ = self.flush();
    }

    /// Writes `bytes` until the inner stream would block, and returns how many are left.
    fn push(inner: &mut dyn Stream, mut bytes: &[u8]) -> io::Result<usize> {
        while !bytes.is_empty() {
            match inner.write(&[IoSlice::new(bytes)]) {
                Ok(len) => bytes = &bytes[len..],
                Err(failure) => return unless_blocked(Err(failure)).map(|()| bytes.len()),
            }
        }
        Ok(0)
    }
}

impl Unpacker for WebSocket {
    fn end(&self) -> Option<&Result<()>> {
        self.end.as_ref()
    }

    fn pull(&mut self, scratch: &mut [u8], sink: &mut Sink<'_>) -> io::Result<bool> {
        let limit = self.decoder.input_limit(sink.room()).min(LAYER_BYTES);
        if !self.unread.is_empty() {
            let mut unread = mem::take(&mut self.unread);
            let (now, later) = unread.rest().split_at(limit.min(unread.rest().len()));
            self.unframe(now, sink);
            unread.keep(later.len());
            self.unread = unread;
            return Ok(false);
        }
        let received = self.inner.read(&mut Sink::new(&mut scratch[..limit]))?;
        if received.len == 0 {
            self.end = Some(Ok(()));
        }
        self.unframe(&scratch[..received.len], sink);
        Ok(received.drained)
    }
}

impl Stream for WebSocket {
    fn open(&mut self) -> io::Result<()> {
        self.inner.open()?;
        self.flush()?;
        self.read_upgrade(&mut Scratch::take())?;
        self.flush()
    }

    fn stage(&self) -> Stage {
        match self.inner.stage() {
            Stage::Open if self.upgrade.is_some() => Stage::WebSocket,
            stage => stage,
        }
    }

    fn read(&mut self, sink: &mut Sink<'_>) -> io::Result<Received> {
        self.fill(sink)
    }

    fn write(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.flush()?;
        if self.encoder.is_closed() {
            return Err(error!(EPIPE, "the WebSocket has been closed").into());
        }
        let mut scratch = Scratch::take();
        let (taken, len) = self.encoder.encode(pieces, &mut scratch);
        let left = Self::push(&mut *self.inner, &scratch[..len])?;
        self.unsent = Backlog::of(&scratch[len - left..len]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        loop {
            if self.unsent.is_empty() {
                let Some(controls) = self.encoder.take_controls() else { break };
                self.unsent = Backlog::of(controls);
            }
            let left = Self::push(&mut *self.inner, self.unsent.rest())?;
            self.unsent.keep(left);
            if left > 0 {
                return Err(io::ErrorKind::WouldBlock.into());
            }
        }
        if self.encoder.is_closed() {
            self.inner.close_frame();
        }
        self.inner.flush()
    }

    fn close_frame(&mut self) {
        if self.upgrade.is_none() {
            self.encoder.close(Some(self.close_code));
        }
    }

    fn set_close_reason(&mut self, reason: &Error) -> bool {
        // No close frame goes to a peer that has left, or that has not finished the upgrade.
        if self.upgrade.is_some() || self.end == Some(Ok(())) {
            return false;
        }
        self.close_code = match (reason.clue(), reason.errno()) {
            _ if self.close_code != CloseCode::Normal => self.close_code,
            (Some(Clue::TooLarge), _) | (_, errno::EMSGSIZE) => CloseCode::Size,
            (Some(Clue::NotUtf8), _) => CloseCode::Invalid,
            (_, errno::EPROTO) => CloseCode::Protocol,
            (_, errno::ECONNRESET | errno::EPIPE) => return false,
            (_, errno::ENOMEM | errno::ENOBUFS | errno::EIO) => CloseCode::Error,
            _ => CloseCode::Policy,
        };
        // Only a peer that is still sending could lose the close frame to a reset.
        reason.errno() != errno::ETIMEDOUT
    }

    fn shut_down(&mut self, how: Shutdown) {
        if self.close_code != CloseCode::Normal {
            let _no_cancel = NoCancel::begin();
            self.close_frame();
            _ = self.flush();
        }
        self.inner.shut_down(how);
    }

    /// Proxies end a connection that carries nothing for a minute or so. The pong is traffic too,
    /// so a ping serves both directions.
    fn tick(&mut self, now: Time, last_write: Time) -> Time {
        if self.upgrade.is_some() {
            return self.inner.tick(now, last_write);
        }
        let quiet_since = last_write.max(*self.last_ping.get_or_insert(now));
        let due = quiet_since.after_limit_ms(self.ping_ms);
        if now < due {
            return due;
        }
        self.encoder.ping();
        self.last_ping = Some(now);
        now.after_limit_ms(self.ping_ms)
    }

    fn socket(&self) -> &Socket {
        self.inner.socket()
    }

    fn describe(&self, facts: &mut StreamFacts) {
        self.inner.describe(facts);
    }

    fn can_half_close(&self) -> bool {
        false
    }

    fn takes_envelopes(&self) -> bool {
        self.encoder.enveloped
    }

    fn credential(&self, which: Credential<'_>) -> Option<Vec<u8>> {
        match which {
            Credential::Path => self.head.path().map(Vec::from),
            Credential::Subprotocol => self.head.subprotocol().map(Vec::from),
            Credential::Header(name) => self.head.header(name),
            _ => self.inner.credential(which),
        }
    }
}
