//! A Unix socket whose bytes can move to two rings in shared memory. The socket then carries only
//! doorbells and descriptors, and its end is the end of the stream.
//!
//! The link decides when each direction moves, and whether it polls the rings or arms them.

mod descriptors;
pub mod ring;

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use socket2::Socket;

use super::layers::Layer;
use super::plain::uninterrupted;
use super::{Received, Stage, Stream, StreamFacts};
use crate::error;
use crate::error::{Result, errno};
use crate::message::{Releases, Sink};
use crate::options::Options;
use crate::runtime::log::{Level, log};
use crate::sys::{self, NoCancel, Probe, SharedMemory};
use descriptors::Descriptors;
use ring::{Corrupt, Layout, Memory, Reader, Wait, Writer};

/// No byte limit counts what is in a ring, so only a process with few mappings has large ones.
const LARGE_CAPACITY: usize = 1 << 20;
const FEW_MAPPINGS: usize = 64;
/// The least that `ZLINK_OPT_SNDBUF` leaves a ring, as it does a socket.
const UNREAD_MIN: usize = 4 << 10;
/// Descriptors that a peer may have passed ahead of the frames that announce them.
const DESCRIPTORS_MAX: u8 = 32;
/// Reads of the socket for one event: more than an honest peer's doorbells and descriptors take.
const DOORBELL_READS: usize = 64;
/// More answers than a peer can ever wait for.
const DECLINES_ALL: u64 = u64::MAX / 2;
const DOORBELL: &[u8] = &[0];

pub(super) struct SharedLayer {
    unread_max: usize,
}

impl SharedLayer {
    pub fn new(options: &Options) -> Self {
        // The kernel doubles the option too.
        let limit = |bytes: usize| bytes.saturating_mul(2).max(UNREAD_MIN);
        Self { unread_max: usize::try_from(options.sndbuf).map_or(usize::MAX, limit) }
    }
}

impl Layer for SharedLayer {
    fn over(&self, inner: Box<dyn Stream>) -> Result<Box<dyn Stream>> {
        let (unread_max, descriptors) = (self.unread_max, Descriptors::default());
        Ok(Box::new(Shared { inner, unread_max, descriptors, rings: None }))
    }
}

pub struct Shared {
    inner: Box<dyn Stream>,
    unread_max: usize,
    descriptors: Descriptors,
    rings: Option<Box<Rings>>,
}

struct Rings {
    memory: Arc<SharedMemory>,
    reader: Reader,
    writer: Writer,
    /// Which directions have moved.
    has_input: bool,
    has_output: bool,
    /// The last write needed no doorbell.
    was_reader_awake: bool,
    /// What our output waits for, if that is not room.
    output_wait: Option<Wait>,
    /// Descriptors of shared messages, ours and the peer's.
    passed: u64,
    answered: u64,
}

/// What the link waits for, or may try again.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Directions {
    pub input: bool,
    pub output: bool,
}

/// Moving to the rings.
impl Shared {
    /// Whether reads keep the descriptor that the peer's rings would come in.
    pub fn expect_rings(&mut self, is_expected: bool) {
        self.rings = None;
        self.descriptors.clear();
        self.descriptors.set_limit(is_expected.into());
    }

    /// Writes `pieces` with new rings attached. If the system refuses those, the bytes go alone.
    pub fn offer_rings(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let sent =
            sys::memory_file(c"zlink-rings", Layout::size_for(capacity())).and_then(|file| {
                sys::seal(&file, 0)?;
                self.map(&file, 0)?;
                uninterrupted(|| sys::send_descriptor(self.socket(), pieces, file.as_fd()))
            });
        sent.or_else(|cause| {
            self.expect_rings(false);
            if cause.kind() == ErrorKind::WouldBlock {
                return Err(cause);
            }
            log!(Level::Debug, "an ipc connection cannot offer shared memory: {cause}");
            self.inner.write(pieces)
        })
    }

    /// Maps the rings that came with the peer's offer. False if none came that can be used.
    pub fn accept_rings(&mut self) -> bool {
        let mapped = self.descriptors.take().and_then(|fd| {
            let fd =
                fd.ok_or_else(|| io::Error::other("no descriptor came, as through a relay"))?;
            self.map(&fd.into(), 1)
        });
        if let Err(cause) = &mapped {
            log!(Level::Debug, "an ipc connection declines its peer's shared memory: {cause}");
        }
        mapped.is_ok()
    }

    fn map(&mut self, file: &File, ours: usize) -> io::Result<()> {
        let memory = Arc::new(SharedMemory::map(file, |size| Layout::of(size).is_some())?);
        let layouts = Layout::of(memory.size()).expect("the size has been checked");
        let (reader, writer) = (
            Reader::new(layouts[1 - ours]),
            Writer::new(layouts[ours], self.unread_max.min(capacity())),
        );
        self.rings = Some(Box::new(Rings {
            memory,
            reader,
            writer,
            has_input: false,
            has_output: false,
            was_reader_awake: false,
            output_wait: None,
            passed: 0,
            answered: 0,
        }));
        self.descriptors.set_limit(DESCRIPTORS_MAX);
        Ok(())
    }

    /// The peer's next byte is in its ring. False if there is none.
    pub fn switch_input(&mut self) -> bool {
        self.rings.as_mut().map(|rings| rings.has_input = true).is_some()
    }

    /// Our next byte goes into our ring.
    pub fn switch_output(&mut self) {
        self.rings.iter_mut().for_each(|rings| rings.has_output = true);
    }

    /// Which directions have moved.
    #[inline]
    pub fn moved(&self) -> Directions {
        let moved = |rings: &Rings| Directions { input: rings.has_input, output: rings.has_output };
        self.rings.as_deref().map(moved).unwrap_or_default()
    }

    /// Whether both have. That lasts as long as the connection, and proves that descriptors pass.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.moved() == Directions { input: true, output: true }
    }
}

/// Waiting. After `WouldBlock` from a ring, no edge follows until the ring is armed.
impl Shared {
    /// Asks `is_over` about each wait in `awaited`.
    #[inline]
    fn check(
        &self,
        awaited: Directions,
        mut is_over: impl FnMut(Wait, &Arc<SharedMemory>) -> bool,
    ) -> Directions {
        let Some(rings) = &self.rings else { return Directions::default() };
        let Rings { memory, reader, writer, has_input, has_output, output_wait, .. } = &**rings;
        Directions {
            input: awaited.input && *has_input && is_over(reader.until_input(), memory),
            output: awaited.output
                && *has_output
                && is_over(output_wait.unwrap_or_else(|| writer.until_room()), memory),
        }
    }

    /// Those of `awaited` that can go on.
    #[inline]
    pub fn poll(&self, awaited: Directions) -> Directions {
        self.check(awaited, |wait, memory| {
            memory.has_reached(wait.cursor_at, wait.value, wait.bytes_at)
        })
    }

    /// As [`Self::poll`]. For the others, the peer rings when they can.
    pub fn arm(&self, awaited: Directions) -> Directions {
        self.check(awaited, |wait, memory| wait.is_over(&**memory) || wait.arm(&**memory))
    }

    /// Adds what a thread needs to poll without the socket's lock.
    #[inline]
    pub fn add_probes(&self, awaited: Directions, probes: &mut Vec<Probe>) {
        self.check(awaited, |wait, memory| {
            probes.push(Probe::new(Arc::clone(memory), wait.cursor_at, wait.value, wait.bytes_at));
            false
        });
    }

    /// Whether the last write went into the ring, and needed no doorbell.
    #[inline]
    pub fn was_reader_awake(&self) -> bool {
        self.rings.as_ref().is_some_and(|rings| rings.was_reader_awake)
    }

    /// Empties the socket, so that the doorbell can ring again. The rings are to be tried after it.
    pub fn take_doorbells(&mut self, has_hung_up: bool) {
        let Some(rings) = self.rings.as_mut().filter(|rings| rings.has_input) else { return };
        let _no_cancel = NoCancel::begin();
        let mut has_ended = has_hung_up;
        for _ in 0..DOORBELL_READS {
            match self.descriptors.receive(self.inner.socket(), &mut Sink::new(&mut [0; 256])) {
                Ok(Received { len: 1.., drained: false }) => continue,
                Ok(Received { len, .. }) => has_ended |= len == 0,
                Err(error) => has_ended |= error.kind() != ErrorKind::WouldBlock,
            }
            break;
        }
        if has_ended {
            rings.reader.end(&*rings.memory);
        }
    }
}

/// Shared messages, once [`Self::is_shared`].
impl Shared {
    /// The counters of our shared messages, and those of the peer's.
    pub fn releases(&self) -> Option<[Releases; 2]> {
        let rings = self.rings.as_ref().filter(|_| self.is_shared())?;
        let offsets = [rings.writer.releases_at(), rings.reader.releases_at()];
        Some(offsets.map(|offset| Releases::new(Arc::clone(&rings.memory), offset)))
    }

    /// The peer can take it by the time that it reads any byte that is written later.
    pub fn pass_descriptor(&mut self, fd: BorrowedFd<'_>) -> io::Result<()> {
        let _no_cancel = NoCancel::begin();
        uninterrupted(|| sys::send_descriptor(self.socket(), &[IoSlice::new(DOORBELL)], fd))?;
        self.rings.iter_mut().for_each(|rings| rings.passed += 1);
        Ok(())
    }

    /// Whether the peer has accepted the last descriptor. It blocks as a write does.
    pub fn await_answer(&mut self) -> io::Result<bool> {
        self.await_peer(|rings| rings.writer.until_answered(rings.passed)).map(|it| it % 2 == 0)
    }

    /// Blocks as a write does, until the peer has read all that is in our ring.
    pub fn await_read(&mut self) -> io::Result<()> {
        self.await_peer(|rings| rings.writer.until_empty()).map(drop)
    }

    /// Whether the last write blocked in one of those two, and not for room.
    pub fn awaits_peer(&self) -> bool {
        self.rings.as_ref().is_some_and(|it| it.output_wait.is_some() && !it.reader.has_ended())
    }

    /// Returns the word that has ended the wait.
    fn await_peer(&mut self, wait: impl FnOnce(&Rings) -> Wait) -> io::Result<u64> {
        let rings = self.rings.as_mut().ok_or(ErrorKind::Unsupported)?;
        let wait = wait(rings);
        let word = rings.memory.load(wait.cursor_at);
        rings.output_wait = (word < wait.value).then_some(wait);
        match rings.output_wait {
            None => Ok(word),
            Some(_) if rings.reader.has_ended() => Err(io::Error::from_raw_os_error(errno::EPIPE)),
            Some(_) => Err(ErrorKind::WouldBlock.into()),
        }
    }

    /// Tells the peer whether we have mapped the descriptor that we took last.
    pub fn answer(&mut self, accepts: bool) {
        let Some(rings) = &mut self.rings else { return };
        rings.answered = DECLINES_ALL.min(rings.answered + 1);
        if rings.reader.answer(&*rings.memory, rings.answered, accepts) && rings.has_output {
            _ = ring_doorbell(&mut *self.inner);
        }
    }

    /// For a connection that reads no more frames. Its peer would wait for an answer, and two that
    /// were closing would wait for each other.
    fn decline_all(&mut self) {
        while self.descriptors.take().is_ok_and(|descriptor| descriptor.is_some()) {}
        self.rings.iter_mut().for_each(|rings| rings.answered = DECLINES_ALL);
        self.answer(false);
    }

    /// The oldest that the peer has passed, if there is one.
    pub fn take_descriptor(&mut self) -> io::Result<Option<OwnedFd>> {
        if self.descriptors.is_empty() {
            self.take_doorbells(false);
        }
        self.descriptors.take()
    }
}

/// The pages of our own ring. The peer looks after those of its own.
impl Shared {
    #[inline]
    pub fn holds_pages(&self) -> bool {
        self.rings.as_ref().is_some_and(|rings| rings.writer.holds_pages())
    }

    /// Frees those that were not written since the last call. False if another call has no use
    /// before the next write or doorbell.
    pub fn free_unused_pages(&mut self) -> bool {
        let Some(rings) = &mut self.rings else { return false };
        let was_in_use = rings.writer.is_in_use();
        // The next write reports a corrupt ring.
        let Ok(unused) = rings.writer.take_unused(&*rings.memory) else { return false };
        unused.into_iter().for_each(|range| rings.memory.free_pages(range));
        // With bytes unread, the peer rings once it has read them.
        let (wait, memory) = (rings.writer.until_empty(), &*rings.memory);
        rings.writer.holds_pages() && (was_in_use || wait.is_over(memory) || wait.arm(memory))
    }
}

impl Stream for Shared {
    fn open(&mut self) -> io::Result<()> {
        self.inner.open()
    }

    fn stage(&self) -> Stage {
        self.inner.stage()
    }

    fn read(&mut self, sink: &mut Sink<'_>) -> io::Result<Received> {
        self.descriptors.check()?;
        let Some(rings) = self.rings.as_mut().filter(|rings| rings.has_input) else {
            return match self.descriptors.are_expected() {
                true => self.descriptors.receive(self.inner.socket(), sink),
                false => self.inner.read(sink),
            };
        };
        let Rings { memory, reader, has_output, .. } = &mut **rings;
        let (len, is_all) =
            reader.read(&**memory, sink.room(), |at| sink.put_shared(memory, at))?;
        if len == 0 && !reader.has_ended() {
            return Err(ErrorKind::WouldBlock.into());
        }
        // Until our output has moved, a doorbell would be taken for part of it.
        if *has_output && reader.must_ring(&**memory) {
            // If the peer has gone, what it wrote is still to be read.
            _ = ring_doorbell(&mut *self.inner);
        }
        Ok(Received { len, drained: is_all && !reader.has_ended() })
    }

    fn write(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let Some(rings) = self.rings.as_mut().filter(|rings| rings.has_output) else {
            return self.inner.write(pieces);
        };
        let Rings { memory, reader, writer, .. } = &mut **rings;
        if reader.has_ended() {
            return Err(io::Error::from_raw_os_error(errno::EPIPE));
        }
        let len = writer.write(&**memory, pieces.iter().map(|piece| &**piece))?;
        if len == 0 {
            rings.output_wait = None;
            return Err(ErrorKind::WouldBlock.into());
        }
        rings.was_reader_awake = !writer.must_ring(&**memory);
        if !rings.was_reader_awake {
            ring_doorbell(&mut *self.inner)?;
        }
        Ok(len)
    }

    fn may_hold_output(&self) -> bool {
        false
    }

    /// The doorbell can fail once the bytes are in the ring.
    fn fails_cleanly(&self) -> bool {
        self.rings.is_none() && self.inner.fails_cleanly()
    }

    fn socket(&self) -> &Socket {
        self.inner.socket()
    }

    fn discard(&mut self, scratch: &mut [u8]) -> io::Result<usize> {
        if !self.moved().input {
            return self.inner.discard(scratch);
        }
        let _no_cancel = NoCancel::begin();
        self.decline_all();
        Ok(self.read(&mut Sink::new(scratch))?.len)
    }

    fn describe(&self, facts: &mut StreamFacts) {
        self.inner.describe(facts);
    }

    fn shared(&self) -> Option<&Shared> {
        Some(self)
    }

    fn shared_mut(&mut self) -> Option<&mut Shared> {
        Some(self)
    }
}

fn capacity() -> usize {
    if sys::mapping_count() < FEW_MAPPINGS { LARGE_CAPACITY } else { ring::USUAL_LIMIT }
}

/// A socket that is full has doorbells which the peer has yet to take, and it then tries its rings.
#[inline(never)]
fn ring_doorbell(socket: &mut dyn Stream) -> io::Result<()> {
    let _no_cancel = NoCancel::begin();
    match socket.write(&[IoSlice::new(DOORBELL)]) {
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
        _ => Ok(()),
    }
}

impl From<Corrupt> for io::Error {
    #[cold]
    fn from(_: Corrupt) -> Self {
        error!(EPROTO, "the peer put an impossible cursor in the shared memory").into()
    }
}

impl Memory for SharedMemory {
    #[inline]
    fn load(&self, offset: usize) -> u64 {
        self.word(offset).load(Ordering::Acquire)
    }

    #[inline]
    fn store(&self, offset: usize, value: u64) {
        self.word(offset).store(value, Ordering::Release);
    }

    #[inline]
    fn swap(&self, offset: usize, value: u64) -> u64 {
        self.word(offset).swap(value, Ordering::SeqCst)
    }

    #[inline]
    fn fence(&self) {
        fence(Ordering::SeqCst);
    }

    #[inline]
    fn write(&self, offset: usize, bytes: &[u8]) {
        SharedMemory::write(self, offset, bytes);
    }
}
