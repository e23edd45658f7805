//! Which protocol a connection speaks, and which sockets may speak it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Outbox, Protocol, Raw, Role, WsStream, Zmp};
use crate::error;
use crate::error::Result;
use crate::message::{Head, Message};
use crate::options::{Options, ProtocolKind, SocketType};
use crate::sys::unlikely;

/// A connection's protocol. ZMP is kept apart, so that it encodes a record with no call.
pub struct AnyProtocol(Choice);

enum Choice {
    Zmp(Box<Zmp>),
    Other(Box<dyn Protocol>),
}

impl AnyProtocol {
    /// As [`Protocol::encode`], compiled into its caller.
    #[inline(always)]
    pub fn encode_inline(
        &mut self,
        head: &Head,
        parts: &[Message],
        outbox: &mut Outbox,
    ) -> Result<()> {
        if let (Choice::Zmp(zmp), [part]) = (&mut self.0, parts)
            && zmp.put_lone(head, part, outbox)
        {
            return Ok(());
        }
        unlikely();
        // The copy lets the path above keep the head in registers.
        self.encode(&head.clone(), parts, outbox)
    }
}

impl Deref for AnyProtocol {
    type Target = dyn Protocol;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        match &self.0 {
            Choice::Zmp(zmp) => &**zmp,
            Choice::Other(other) => &**other,
        }
    }
}

impl DerefMut for AnyProtocol {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        match &mut self.0 {
            Choice::Zmp(zmp) => &mut **zmp,
            Choice::Other(other) => &mut **other,
        }
    }
}

/// The protocol for a new connection. `takes_envelopes` says that its transport keeps the
/// boundaries of messages.
pub fn create(
    kind: ProtocolKind,
    options: &Arc<Options>,
    role: Role,
    takes_envelopes: bool,
) -> AnyProtocol {
    AnyProtocol(Choice::Other(match kind {
        _ if takes_envelopes => Box::new(WsStream::new(options)),
        ProtocolKind::Zmp if options.socket_type == SocketType::Stream => {
            Box::new(Raw::new(options))
        }
        ProtocolKind::Zmp => return AnyProtocol(Choice::Zmp(Box::new(Zmp::new(options, role)))),
        #[cfg(feature = "bolt")]
        ProtocolKind::Bolt => Box::new(super::bolt::Bolt::new(options, role)),
        #[cfg(feature = "hbase")]
        ProtocolKind::Hbase if role == Role::Acceptor => {
            Box::new(super::hbase::Server::new(options))
        }
        #[cfg(feature = "hbase")]
        ProtocolKind::Hbase => Box::new(super::hbase::Client::new(options)),
        #[cfg(feature = "zmtp")]
        ProtocolKind::Zmtp => Box::new(super::zmtp::Zmtp::new(options, role)),
    }))
}

/// Fails unless a socket of this type may bind, or else connect to, the endpoint `text`.
#[cfg_attr(not(feature = "hbase"), expect(unused_variables))]
pub fn check_endpoint(
    kind: ProtocolKind,
    socket_type: SocketType,
    binds: bool,
    text: &str,
) -> Result<()> {
    #[cfg(feature = "zmtp")]
    if kind == ProtocolKind::Zmtp {
        return match socket_type {
            SocketType::Stream => Err(error!(ENOTSUP, "{text} is not for a STREAM socket")),
            _ => Ok(()),
        };
    }
    if kind != ProtocolKind::Zmp && !matches!(socket_type, SocketType::Dealer | SocketType::Router)
    {
        return Err(error!(
            ENOTSUP,
            "{text} is for a DEALER or ROUTER, not a {socket_type} socket"
        ));
    }
    #[cfg(feature = "hbase")]
    if kind == ProtocolKind::Hbase && (socket_type == SocketType::Router) != binds {
        return Err(error!(ENOTSUP, "a ROUTER binds {text}, and a DEALER connects to it"));
    }
    Ok(())
}

/// What a peer's information calls its protocol.
pub fn name(kind: ProtocolKind, peer_type: SocketType) -> &'static str {
    match kind {
        ProtocolKind::Zmp if peer_type == SocketType::Stream => "raw",
        ProtocolKind::Zmp => "zmp",
        #[cfg(feature = "bolt")]
        ProtocolKind::Bolt => "bolt",
        #[cfg(feature = "hbase")]
        ProtocolKind::Hbase => "hbase",
        #[cfg(feature = "zmtp")]
        ProtocolKind::Zmtp => "zmtp",
    }
}

/// Fails unless these parts are a message that a STREAM socket in message mode can send.
pub fn check_message_parts(parts: &[Message]) -> Result<()> {
    WsStream::outgoing(parts).map(drop)
}
