//! The frame header, and the rules that need nothing but a header.

use super::violation::{Violation, code};
use crate::message::{Head, Kind, Message};
use crate::protocol::Outbox;

pub const MAGIC: u8 = 0x5a;
const VERSION: u8 = 0x01;

pub const BASE_LEN: usize = 8;
/// With the sequence that follows when the kind is not `DATA`.
pub const EXTENDED_LEN: usize = 16;
pub const CONTROL_MAX: usize = 4096;
/// Three bytes and the longest routing id.
const HELLO_MAX: usize = 258;

pub mod flag {
    pub const MORE: u8 = 0x01;
    pub const CONTROL: u8 = 0x02;
    pub const IDENTITY: u8 = 0x04;
    pub const SUBSCRIBE: u8 = 0x08;
    pub const CANCEL: u8 = 0x10;
    /// Only between ends that share memory.
    pub const SHARED: u8 = 0x20;
}

pub mod kind {
    pub const DATA: u8 = 0;
    pub const REQUEST: u8 = 1;
    pub const REPLY: u8 = 2;
    pub const ERROR_REPLY: u8 = 3;
}

/// The first byte of a handshake frame's body.
pub mod command {
    pub const HELLO: u8 = 0x01;
    pub const READY: u8 = 0x04;
    pub const ERROR: u8 = 0x05;
}

/// A base header as one big-endian word, so that one comparison checks several fields.
#[derive(Clone, Copy)]
pub struct Base(u64);

impl Base {
    #[inline]
    pub const fn new(flags: u8, kind: u8, size: u32) -> Self {
        Self((u32::from_be_bytes([MAGIC, VERSION, flags, kind]) as u64) << 32 | size as u64)
    }

    #[inline]
    pub fn from_bytes(bytes: [u8; BASE_LEN]) -> Self {
        Self(u64::from_be_bytes(bytes))
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; BASE_LEN] {
        self.0.to_be_bytes()
    }

    #[inline]
    pub fn flags(self) -> u8 {
        (self.0 >> 40) as u8
    }

    #[inline]
    pub fn kind(self) -> u8 {
        (self.0 >> 32) as u8
    }

    #[inline]
    pub fn size(self) -> usize {
        self.0 as u32 as usize
    }

    /// The size, if all else is as in `empty`. Otherwise it is more than any size.
    #[inline(always)]
    pub fn size_beyond(self, empty: Self) -> u64 {
        self.0 ^ empty.0
    }

    /// Whether this is a valid request or reply that is a whole record by itself.
    #[inline]
    pub fn is_lone_exchange(self) -> bool {
        [kind::REQUEST, kind::REPLY]
            .iter()
            .any(|&kind| self.0 >> 32 == Self::new(0, kind, 0).0 >> 32)
    }

    #[inline]
    pub fn has_more(self) -> bool {
        self.flags() & flag::MORE != 0
    }

    /// The header of the part that this one stands for, if it is a reference.
    pub fn referred(self) -> Option<Self> {
        (self.flags() & !flag::MORE == flag::SHARED)
            .then_some(Self(self.0 & !((flag::SHARED as u64) << 40)))
    }

    /// Whether it is anything but a part of a record.
    #[inline]
    pub fn is_special(self) -> bool {
        self.flags() & !flag::MORE != 0
    }

    /// Whether it is a valid header of a record's part, with no kind bit outside `kinds`.
    #[inline]
    pub fn is_part(self, kinds: u8) -> bool {
        let fullest = Self::new(flag::MORE, kinds, u32::MAX).0;
        self.0 | (fullest ^ Self::new(0, 0, 0).0) == fullest
    }

    fn check_signature(self) -> Result<(), Violation> {
        match self.to_bytes() {
            [MAGIC, VERSION, ..] => Ok(()),
            [MAGIC, version, ..] => {
                Err(Violation::new(code::VERSION, format!("the peer speaks ZMP {version}, not 1")))
            }
            _ => Err(self.foreign(code::MAGIC)),
        }
    }

    fn foreign(self, code: u8) -> Violation {
        let bytes = self.to_bytes();
        let advice = match bytes {
            [0xff, 0, 0, ..] => "; the peer speaks ZeroMQ's ZMTP, so use zmtp:// or zmtp+ipc://",
            _ => "",
        };
        Violation::new(code, format!("\"{}\" is not a ZMP header{advice}", bytes.escape_ascii()))
    }

    /// The rules for a connection's first header.
    pub fn check_first(self) -> Result<(), Violation> {
        if self.size() > HELLO_MAX {
            let too_long = format!("a HELLO declares {} bytes", self.size());
            return Err(match self.check_signature() {
                Ok(()) => Violation::new(code::TOO_LARGE, too_long),
                Err(_) => self.foreign(code::TOO_LARGE),
            });
        }
        self.check_signature()?;
        if (self.flags(), self.kind()) != (flag::CONTROL, kind::DATA) {
            return Err(Violation::new(code::FLAGS, "the first frame is not a control"));
        }
        Ok(())
    }

    /// The rules for every later one.
    pub fn check(self) -> Result<(), Violation> {
        use flag::*;
        const IDENTITY_MORE: u8 = IDENTITY | MORE;
        self.check_signature()?;
        if self.kind() > kind::ERROR_REPLY {
            return Err(Violation::new(code::KIND, format!("{} is no kind", self.kind())));
        }
        match self.flags() {
            0 | MORE | CONTROL | IDENTITY | IDENTITY_MORE | SUBSCRIBE | CANCEL => Ok(()),
            flags => Err(Violation::new(code::FLAGS, format!("{flags:#04x} is forbidden"))),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Header {
    pub base: Base,
    /// 0 on a `DATA` frame.
    pub sequence: u64,
}

impl Header {
    #[inline]
    pub fn plain(base: Base) -> Self {
        Self { base, sequence: 0 }
    }

    /// For a valid `base` of a request or reply.
    #[inline]
    pub fn extended(base: Base, sequence: [u8; 8]) -> Result<Self, Violation> {
        let sequence = u64::from_be_bytes(sequence);
        if sequence == 0 {
            return Err(Violation::new(code::SEQUENCE, "a request or reply is numbered 0"));
        }
        if base.is_special() {
            return Err(Violation::new(code::FLAGS, "a request or reply has a special flag"));
        }
        Ok(Self { base, sequence })
    }

    #[inline(always)]
    pub fn put(self, payload: &Message, outbox: &mut Outbox) {
        if self.base.kind() == kind::DATA {
            outbox.put_framed(move || self.base.to_bytes(), payload);
        } else {
            outbox.put_framed(move || self.extended_bytes(), payload);
        }
    }

    /// As [`Self::put`], through [`Outbox::try_put_record`].
    #[inline(always)]
    pub fn try_put(self, head: &Head, payload: &Message, outbox: &mut Outbox) -> bool {
        if head.kind == Kind::Data {
            outbox.try_put_record(head, self.base.to_bytes(), payload)
        } else {
            outbox.try_put_record(head, self.extended_bytes(), payload)
        }
    }

    #[inline(always)]
    fn extended_bytes(self) -> [u8; EXTENDED_LEN] {
        (u128::from(self.base.0) << 64 | u128::from(self.sequence)).to_be_bytes()
    }
}

/// Appends a control frame whose body is `pieces` end to end.
pub fn put_control(pieces: &[&[u8]], outbox: &mut Outbox) {
    let size: usize = pieces.iter().map(|piece| piece.len()).sum();
    outbox.put(&Base::new(flag::CONTROL, kind::DATA, size as u32).to_bytes());
    pieces.iter().for_each(|piece| outbox.put(piece));
}
