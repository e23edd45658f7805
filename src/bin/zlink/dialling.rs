//! How a socket's one connect is faring.

use std::thread;
use std::time::{Duration, Instant};

use zlink::error;
use zlink::error::{Error, Result};
use zlink::link::Failure;
use zlink::socket::Socket;
use zlink::transport::{Endpoint, EndpointUse, ProtocolKind};

use crate::diagnosis::{Cause, Diagnosis};
use crate::session::GLANCE;

/// The last failure of the socket's one connect, unless an address of its name has had none.
pub fn last_failure(socket: Socket) -> Result<Option<Failure>> {
    let mut failure = None;
    socket.attempts(|attempts| {
        let failures = attempts.iter().map(|attempt| attempt.last_failure.clone());
        failure = failures.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().next());
        Ok(())
    })?;
    Ok(failure)
}

/// Waits until the socket's one connect has a peer, which is `None`, or has failed.
pub fn attempt(socket: Socket, patience: Duration) -> Result<Option<Failure>> {
    // Dialling and the handshake each time out by themselves, which says more than we could.
    let deadline = Instant::now() + 3 * patience;
    while socket.counters(None)?.peers == 0 {
        if let Some(failure) = last_failure(socket)? {
            return Ok(Some(failure));
        }
        if Instant::now() >= deadline {
            return Err(error!(ETIMEDOUT, "no connection to {} in time", socket.last_endpoint()?));
        }
        thread::sleep(GLANCE);
    }
    Ok(None)
}

/// Whether a server says what it is before it is asked anything.
pub fn has_greeting(endpoint: &Endpoint) -> bool {
    matches!(endpoint.protocol, ProtocolKind::Zmp | ProtocolKind::Zmtp)
}

fn dialled(socket: Socket) -> Option<Endpoint> {
    Endpoint::parse(&socket.last_endpoint().ok()?, EndpointUse::Connect).ok()
}

/// A Bolt or HBase server has no greeting but its first reply.
pub fn awaits_greeting(socket: Socket) -> bool {
    dialled(socket).is_some_and(|it| !has_greeting(&it))
        && socket.counters(None).is_ok_and(|it| it.arrived == 0)
}

/// Why the socket's connection ended, if it is one that dials.
pub fn loss(socket: Socket) -> Option<Error> {
    let mut diagnosis = Diagnosis::of(&dialled(socket)?.text, &last_failure(socket).ok()??);
    if diagnosis.cause == Cause::ConnectionLost && awaits_greeting(socket) {
        diagnosis.cause = Cause::NoHandshake;
    }
    Some(diagnosis.into())
}
