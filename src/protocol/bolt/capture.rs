//! Bolt frames for people to read.

use super::frame::{Purpose, Version};
use super::header_map;
use super::reader::{Reader, queue_for};
use crate::error::Result;
use crate::message::RecordQueue;
use crate::options::Options;
use crate::protocol::capture::{Capture, Shown};
use crate::protocol::{Io, Outbox};
use crate::sys::Time;

pub struct BoltCapture(Reader);

impl BoltCapture {
    pub fn new(options: &Options) -> Self {
        Self(Reader::new(options))
    }
}

impl Capture for BoltCapture {
    fn next(&mut self, input: &mut &[u8]) -> Result<Option<Shown>> {
        let io = &mut Io {
            inbox: &mut RecordQueue::default(),
            replies: &mut RecordQueue::default(),
            outbox: &mut Outbox::default(),
            inbox_limit: usize::MAX,
            now: Time::ZERO,
            last_write: Time::ZERO,
            turned_away: 0,
            read: None,
        };
        let Some(frame) = self.0.next_whole(input, io)? else { return Ok(None) };
        let named = |name| Shown::new(name).number("id", frame.id.cast_signed());
        let shown = match frame.purpose {
            Purpose::Request { timeout_ms } => named("REQUEST").number("timeout_ms", timeout_ms),
            Purpose::Response { status } => named("RESPONSE").number("status", status),
            Purpose::Oneway => named("ONEWAY"),
            Purpose::Heartbeat => named("HEARTBEAT"),
            Purpose::HeartbeatAck => named("HEARTBEAT_ACK"),
        };
        let version = match frame.dialect.version {
            Version::V1 => "1",
            Version::V2_1 => "2.1",
            Version::V2_2 => "2.2",
        };
        let mut shown = shown
            .bytes("version", version)
            .number("crc", frame.dialect.has_crc())
            .number("codec", frame.codec)
            .parts_of(queue_for(&frame, io));
        // A header need not be a SOFARPC map.
        let header = shown.parts[1].clone();
        let mut rest = &header[..];
        let pairs = std::iter::from_fn(|| header_map::next(&mut rest).transpose());
        for [key, value] in pairs.collect::<Result<Vec<_>>>().unwrap_or_default() {
            shown = shown.bytes(format!("header.{}", String::from_utf8_lossy(key)), value);
        }
        Ok(Some(shown))
    }
}
