//! The eight kinds of socket.

use std::fmt;

use crate::error;
use crate::error::Result;

/// A socket's messaging pattern. The discriminants are the numbers of the C API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SocketType {
    #[default]
    Pair = 0x1001,
    Pub = 0x1002,
    Sub = 0x1003,
    Dealer = 0x1004,
    Router = 0x1005,
    XPub = 0x1006,
    XSub = 0x1007,
    Stream = 0x1008,
}

impl SocketType {
    pub const ALL: [Self; 8] = {
        use SocketType::*;
        [Pair, Pub, Sub, Dealer, Router, XPub, XSub, Stream]
    };

    pub fn from_number(number: u32) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|&kind| kind as u32 == number);
        found.ok_or_else(|| error!(EINVAL, "{number:#x} is not a socket type that can be created"))
    }

    pub fn can_talk_to(self, peer: Self) -> bool {
        use SocketType::*;
        matches!(
            (self, peer),
            (Pair, Pair)
                | (Pub | XPub, Sub | XSub)
                | (Sub | XSub, Pub | XPub)
                | (Dealer | Router, Dealer | Router)
        )
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Pair => "PAIR",
            Self::Pub => "PUB",
            Self::Sub => "SUB",
            Self::Dealer => "DEALER",
            Self::Router => "ROUTER",
            Self::XPub => "XPUB",
            Self::XSub => "XSUB",
            Self::Stream => "STREAM",
        }
    }
}

impl fmt::Display for SocketType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
