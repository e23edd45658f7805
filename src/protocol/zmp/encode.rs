//! Records to frames.

use super::frame::{Base, Header, flag, kind};
use crate::error;
use crate::error::Result;
use crate::message::{Head, Kind, Message};
use crate::protocol::Outbox;

/// What a frame's size field can hold.
const PART_MAX: usize = u32::MAX as usize;

/// The header of a record that is this one part, if it makes one ordinary frame.
#[inline(always)]
pub fn lone_header(head: &Head, part: &Message) -> Option<Header> {
    let kind = match head.kind {
        Kind::Data => kind::DATA,
        Kind::Request => kind::REQUEST,
        Kind::Reply if head.extras.errno == 0 => kind::REPLY,
        _ => return None,
    };
    Some(Header { base: Base::new(0, kind, part.len().try_into().ok()?), sequence: head.sequence })
}

/// Any record at all.
#[inline]
pub fn put_record(head: &Head, parts: &[Message], outbox: &mut Outbox) -> Result<()> {
    if head.bytes > PART_MAX && parts.iter().any(|part| part.len() > PART_MAX) {
        return Err(error!(EMSGSIZE, "ZMP carries at most {PART_MAX} bytes in one part"));
    }
    let (flags, kind) = match head.kind {
        Kind::Data => (0, kind::DATA),
        Kind::Request => (0, kind::REQUEST),
        Kind::Reply if head.extras.errno == 0 => (0, kind::REPLY),
        Kind::Reply => (0, kind::ERROR_REPLY),
        Kind::Subscribe => (flag::SUBSCRIBE, kind::DATA),
        Kind::Cancel => (flag::CANCEL, kind::DATA),
    };
    let first = |size: usize, rest: &[Message]| Header {
        base: Base::new(flags | more_if_any(rest), kind, size as u32),
        sequence: head.sequence,
    };
    let mut rest = parts;
    if kind == kind::ERROR_REPLY {
        let errno = Message::copy_of(&head.extras.errno.to_be_bytes())?;
        first(errno.len(), rest).put(&errno, outbox);
    } else if let Some(part) = rest.split_off_first() {
        first(part.len(), rest).put(part, outbox);
    } else {
        first(0, rest).put(&Message::empty(), outbox);
    }
    while let Some(part) = rest.split_off_first() {
        Header::plain(Base::new(more_if_any(rest), kind::DATA, part.len() as u32))
            .put(part, outbox);
    }
    Ok(())
}

#[inline]
fn more_if_any(rest: &[Message]) -> u8 {
    if rest.is_empty() { 0 } else { flag::MORE }
}
