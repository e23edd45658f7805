//! The kernel's own byte stream, TCP or Unix: the bottom of every stack of layers.

use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::sync::Arc;

use socket2::Socket;

use super::{Endpoint, Received, Stage, Stream, StreamFacts, tuning};
use crate::error::errno;
use crate::message::Sink;
use crate::sys;

pub(super) struct Plain {
    socket: Socket,
    endpoint: Arc<Endpoint>,
    /// `None` for ipc. The kernel forgets it when the connection fails.
    remote: Option<SocketAddr>,
    connecting: bool,
}

impl Plain {
    pub fn accepted(socket: Socket, endpoint: Arc<Endpoint>, remote: Option<SocketAddr>) -> Self {
        tuning::tune_for_peer(&socket, remote);
        Self { socket, endpoint, remote, connecting: false }
    }

    pub fn dialled(socket: Socket, endpoint: Arc<Endpoint>, remote: Option<SocketAddr>) -> Self {
        Self { connecting: true, ..Self::accepted(socket, endpoint, remote) }
    }

    fn local(&self) -> Option<SocketAddr> {
        self.socket.local_addr().ok()?.as_socket()
    }

    fn finish_connecting(&self) -> io::Result<()> {
        if let Some(failure) = self.socket.take_error()? {
            return Err(failure);
        }
        let peer = self.socket.peer_addr().map_err(|failure| match failure.kind() {
            ErrorKind::NotConnected => ErrorKind::WouldBlock.into(),
            _ => failure,
        })?;
        // Dialling an unused local port can pick that very port as the source, and meet itself.
        if peer.as_socket().is_some_and(|peer| self.local() == Some(peer)) {
            // A reset leaves no TIME_WAIT in the way of the server that the port is meant for.
            sys::reset(&self.socket)?;
            return Err(io::Error::from_raw_os_error(errno::ECONNREFUSED));
        }
        Ok(())
    }
}

impl Stream for Plain {
    fn open(&mut self) -> io::Result<()> {
        if self.connecting {
            self.finish_connecting()?;
            self.connecting = false;
        }
        Ok(())
    }

    fn stage(&self) -> Stage {
        if self.connecting { Stage::Transport } else { Stage::Open }
    }

    fn read(&mut self, sink: &mut Sink<'_>) -> io::Result<Received> {
        let len = uninterrupted(|| sink.receive(&self.socket))?;
        Ok(Received { len, drained: sink.room() > 0 })
    }

    fn write(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        uninterrupted(|| sys::send(&self.socket, pieces))
    }

    fn may_hold_output(&self) -> bool {
        false
    }

    fn fails_cleanly(&self) -> bool {
        true
    }

    fn suits_large_batches(&self) -> bool {
        self.remote.is_some()
    }

    fn socket(&self) -> &Socket {
        &self.socket
    }

    fn describe(&self, facts: &mut StreamFacts) {
        let text = |address: Option<SocketAddr>| {
            address.map_or_else(|| self.endpoint.text.clone(), |at| self.endpoint.text_at(at))
        };
        facts.local = text(self.local());
        facts.remote = text(self.remote);
    }
}

pub(super) fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(failure) if failure.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}
