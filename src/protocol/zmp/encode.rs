//! Records to frames.

use super::frame::{Base, Header, flag, kind};
use crate::error;
use crate::error::Result;
use crate::message::{Head, Kind, Message};
use crate::protocol::Outbox;

/// What a frame's size field can hold.
const PART_MAX: usize = u32::MAX as usize;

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
        first(size_of::<i32>(), rest).put(outbox);
        outbox.put(&head.extras.errno.to_be_bytes());
    } else if let Some(part) = rest.split_off_first() {
        first(part.len(), rest).put(outbox);
        outbox.put_part(part);
    } else {
        first(0, rest).put(outbox);
    }
    while let Some(part) = rest.split_off_first() {
        outbox.put(&Base::new(more_if_any(rest), kind::DATA, part.len() as u32).to_bytes());
        outbox.put_part(part);
    }
    Ok(())
}

#[inline]
fn more_if_any(rest: &[Message]) -> u8 {
    if rest.is_empty() { 0 } else { flag::MORE }
}
