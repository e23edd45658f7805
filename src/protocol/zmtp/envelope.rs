//! Envelopes: the frames before a request's first empty one, which its reply must repeat.
//!
//! Our own is one frame, the *call id*: a mark and the request's sequence. A libzlink server that
//! fails the request adds the errno to that frame, where no reply's content can imitate it.

use smallvec::SmallVec;

use super::frame::{MORE, SHORT_HEADER_LEN, SHORT_MAX, put_frame, take_short};
use crate::protocol::{KEPT_FOR_REQUEST_MAX, Outbox};
use crate::runtime::SequenceMap;

const MARK: [u8; 4] = *b"ZLNK";
const CALL_ID_LEN: usize = 12;
/// The empty frame that ends an envelope.
pub const DELIMITER: [u8; 2] = [MORE, 0];
/// The most that an envelope may take on the wire. A longer one is no envelope.
const ENVELOPE_MAX: usize = KEPT_FOR_REQUEST_MAX;

/// The sequence of a received request says where its envelope is. The two usual ones need no
/// storage: a delimiter alone is [`BARE`], and a call id alone is its sequence with [`DIRECT`].
pub const BARE: u64 = 0;
pub const DIRECT: u64 = 1 << 62;
pub const SEQUENCE_MASK: u64 = DIRECT - 1;

/// Short frames, as they were on the wire, without the delimiter.
#[derive(Default)]
pub struct Envelope(SmallVec<[u8; 24]>);

impl Envelope {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// False if there is no room for it.
    pub fn push(&mut self, frame: &[u8]) -> bool {
        let fits = frame.len() <= SHORT_MAX
            && self.0.len() + SHORT_HEADER_LEN + frame.len() <= ENVELOPE_MAX;
        if fits {
            self.0.extend_from_slice(&[MORE, frame.len() as u8]);
            self.0.extend_from_slice(frame);
        }
        fits
    }

    fn heap_bytes(&self) -> usize {
        if self.0.spilled() { self.0.capacity() } else { 0 }
    }

    pub fn frames(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || rest.split_off_first().and_then(|_| take_short(&mut rest)))
    }

    /// The sequence and errno, if it is a call id and nothing else.
    pub fn call_id(&self) -> Option<(u64, i32)> {
        read_call_id(self.frames().next().filter(|_| self.frames().count() == 1)?)
    }
}

/// The sequence, and the errno or 0.
pub fn read_call_id(frame: &[u8]) -> Option<(u64, i32)> {
    let (&sequence, errno) = frame.strip_prefix(&MARK)?.split_first_chunk()?;
    let errno = if errno.is_empty() { 0 } else { i32::from_be_bytes(errno.try_into().ok()?) };
    Some((u64::from_be_bytes(sequence), errno)).filter(|_| errno >= 0 && sequence[0] < 0x40)
}

/// A call id's frame and the delimiter.
#[inline(always)]
pub fn call_envelope(sequence: u64) -> [u8; 16] {
    let mut bytes = [MORE, CALL_ID_LEN as u8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, MORE, 0];
    bytes[2..6].copy_from_slice(&MARK);
    bytes[6..14].copy_from_slice(&(sequence & SEQUENCE_MASK).to_be_bytes());
    bytes
}

/// The sequence of a [`call_envelope`] at the front of `input`, and what follows it.
#[inline(always)]
pub fn split_call_envelope(input: &[u8]) -> Option<(u64, &[u8])> {
    let (bytes, rest) = input.split_first_chunk::<16>()?;
    let sequence = u64::from_be_bytes(*bytes[6..].first_chunk()?) & SEQUENCE_MASK;
    (*bytes == call_envelope(sequence)).then_some((sequence, rest))
}

/// The envelopes of the requests that have not been answered.
#[derive(Default)]
pub struct Unanswered {
    kept: SequenceMap<Envelope>,
    last_sequence: u64,
    heap_bytes: usize,
}

impl Unanswered {
    /// Returns the request's sequence.
    pub fn keep(&mut self, envelope: Envelope) -> u64 {
        if envelope.is_empty() {
            return BARE;
        }
        if let Some((sequence, 0)) = envelope.call_id() {
            return sequence | DIRECT;
        }
        self.last_sequence += 1;
        self.heap_bytes += envelope.heap_bytes();
        self.kept.insert(self.last_sequence, envelope);
        self.last_sequence
    }

    pub fn forget(&mut self, sequence: u64) {
        self.take(sequence);
    }

    #[inline(always)]
    fn take(&mut self, sequence: u64) -> Option<Envelope> {
        self.kept.remove(sequence).inspect(|envelope| self.heap_bytes -= envelope.heap_bytes())
    }

    /// Of the envelopes that are too long to be stored in line.
    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// Writes all that goes before the parts of a reply.
    #[inline(always)]
    pub fn put_reply_start(&mut self, sequence: u64, outbox: &mut Outbox) {
        if sequence & DIRECT != 0 {
            return outbox.put(&call_envelope(sequence));
        }
        if let Some(envelope) = self.take(sequence) {
            outbox.put(&envelope.0);
        }
        outbox.put(&DELIMITER);
    }

    /// Likewise for a failure, and says whether frames must still follow. ZMTP has no failures, so
    /// a requester other than libzlink gets a first frame that names the errno.
    #[cold]
    pub fn put_failure_start(
        &mut self,
        sequence: u64,
        errno: i32,
        has_details: bool,
        outbox: &mut Outbox,
    ) -> bool {
        let mut envelope = self.take(sequence).unwrap_or_default();
        if sequence & DIRECT != 0 {
            envelope.push(&call_envelope(sequence)[2..14]);
        }
        let last = envelope.frames().last();
        if let Some(id) = last.filter(|id| id.len() == CALL_ID_LEN && read_call_id(id).is_some()) {
            outbox.put(&envelope.0[..envelope.0.len() - SHORT_HEADER_LEN - CALL_ID_LEN]);
            put_frame(MORE, &[id, &errno.to_be_bytes()], outbox);
            outbox.put(&DELIMITER);
            return true;
        }
        outbox.put(&envelope.0);
        outbox.put(&DELIMITER);
        let flags = if has_details { MORE } else { 0 };
        put_frame(flags, &[format!("zlink-error:{errno}").as_bytes()], outbox);
        has_details
    }
}
