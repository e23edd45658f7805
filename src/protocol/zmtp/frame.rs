//! Frames and commands, as ZMTP 3.1 lays them out.

use crate::error;
use crate::error::Result;
use crate::message::Message;
use crate::protocol::Outbox;

pub const MORE: u8 = 1;
pub const LONG: u8 = 2;
pub const COMMAND: u8 = 4;

/// The flags and a size of one byte, or of eight.
pub const SHORT_HEADER_LEN: usize = 2;
pub const LONG_HEADER_LEN: usize = 9;
/// The largest body that a short header can announce.
pub const SHORT_MAX: usize = u8::MAX as usize;

pub mod command {
    pub const READY: &[u8] = b"READY";
    pub const ERROR: &[u8] = b"ERROR";
    pub const SUBSCRIBE: &[u8] = b"SUBSCRIBE";
    pub const CANCEL: &[u8] = b"CANCEL";
    pub const PING: &[u8] = b"PING";
    pub const PONG: &[u8] = b"PONG";
    /// libzlink's own, which only its peers are sent.
    pub const MISSED: &[u8] = b"MISSED";
}

#[derive(Clone, Copy)]
pub struct Header {
    flags: u8,
    size: usize,
}

impl Header {
    /// How long the header is that starts with these flags.
    pub fn len_for(flags: u8) -> usize {
        if flags & LONG == 0 { SHORT_HEADER_LEN } else { LONG_HEADER_LEN }
    }

    /// The header at the front of `input`, unchecked, and what follows it.
    #[inline(always)]
    pub fn split(input: &[u8]) -> Option<(Self, &[u8])> {
        let (&[flags, size], rest) = input.split_first_chunk()?;
        if flags & LONG == 0 {
            return Some((Self { flags, size: size.into() }, rest));
        }
        let (&size, rest) = input[1..].split_first_chunk()?;
        let size = usize::try_from(u64::from_be_bytes(size)).unwrap_or(usize::MAX);
        Some((Self { flags: flags & !LONG, size }, rest))
    }

    pub fn check(self) -> Result<Self> {
        if !self.is_part() && !self.is_command() {
            return Err(error!(EPROTO, "a ZMTP frame has the flags {:#04x}", self.flags));
        }
        if self.size > isize::MAX as usize {
            return Err(error!(EPROTO, "a ZMTP frame declares {} bytes", self.size));
        }
        Ok(self)
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.size
    }

    /// Whether it is a valid frame of a message.
    #[inline(always)]
    pub fn is_part(self) -> bool {
        self.flags <= MORE
    }

    #[inline(always)]
    pub fn is_last_part(self) -> bool {
        self.flags == 0
    }

    pub fn is_command(self) -> bool {
        self.flags == COMMAND
    }
}

fn long_header(flags: u8, size: usize) -> [u8; LONG_HEADER_LEN] {
    let mut header = [flags | LONG; LONG_HEADER_LEN];
    header[1..].copy_from_slice(&(size as u64).to_be_bytes());
    header
}

#[inline(always)]
fn put_part(flags: u8, part: &Message, outbox: &mut Outbox) {
    match u8::try_from(part.len()) {
        Ok(size) => outbox.put_framed(move || [flags, size], part),
        Err(_) => outbox.put_framed(move || long_header(flags, part.len()), part),
    }
}

/// Writes a record's parts as the last frames of a message. With no parts it writes one empty
/// frame.
#[inline(always)]
pub fn put_parts(parts: &[Message], outbox: &mut Outbox) {
    match parts {
        [only] => put_part(0, only, outbox),
        _ => put_several(parts, outbox),
    }
}

#[inline(never)]
fn put_several(parts: &[Message], outbox: &mut Outbox) {
    let Some((last, others)) = parts.split_last() else { return outbox.put(&[0, 0]) };
    others.iter().for_each(|part| put_part(MORE, part, outbox));
    put_part(0, last, outbox);
}

/// One frame whose body is these pieces.
pub fn put_frame(flags: u8, pieces: &[&[u8]], outbox: &mut Outbox) {
    let size = pieces.iter().map(|piece| piece.len()).sum();
    match u8::try_from(size) {
        Ok(size) => outbox.put(&[flags, size]),
        Err(_) => outbox.put(&long_header(flags, size)),
    }
    pieces.iter().for_each(|piece| outbox.put(piece));
}

pub fn put_command(name: &[u8], data: &[u8], outbox: &mut Outbox) {
    put_frame(COMMAND, &[&[name.len() as u8], name, data], outbox);
}

/// Takes a length of one byte, and that many bytes, from the front of `bytes`.
pub fn take_short<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = *bytes.split_off_first()?;
    bytes.split_off(..usize::from(len))
}

/// A command's name and data.
pub fn split_command(mut body: &[u8]) -> Result<(&[u8], &[u8])> {
    let name = take_short(&mut body).ok_or_else(|| error!(EPROTO, "a ZMTP command has no name"))?;
    Ok((name, body))
}

/// The reason in an ERROR command's data, which may be cut short.
pub fn error_reason(data: &[u8]) -> &[u8] {
    take_short(&mut { data }).unwrap_or(data)
}
