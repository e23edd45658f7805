//! When a connection moves to shared memory, and the steps by which its two ends agree to.

use std::time::Duration;

use crate::options::{SHARE_AT_ONCE, SHARE_NEVER};
use crate::protocol::{Role, SharingStep};
use crate::sys::Time;
use crate::transport::Shared;

/// A connection is busy once it makes this many writes within that time, which is 4,000 a second.
/// Below that its reader sleeps between messages, and a doorbell costs as much as the message did.
const BUSY_WRITES: u8 = 64;
const BUSY_WITHIN: Duration = Duration::from_millis(16);
/// This many bytes count as one more write.
const BYTES_PER_WRITE: usize = 16 << 10;

pub struct Negotiation {
    state: State,
    /// If both ends ask at once, the one that listened makes the offer.
    has_listened: bool,
    /// The writes that it has made since that time.
    writes: u8,
    since: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It stays on its socket.
    Never,
    UntilBusy,
    /// It asks with its next write.
    Due,
    Asked,
    /// Our offer is in the outbox.
    Offering,
    Offered,
    /// Our switch is in the outbox.
    Switching,
    Switched,
}

impl Negotiation {
    /// `mode` is a value of `ZLINK_OPT_SHARED_MEMORY`.
    pub fn new(mode: i32, role: Role) -> Self {
        let state = match mode {
            SHARE_NEVER => State::Never,
            SHARE_AT_ONCE => State::Due,
            _ => State::UntilBusy,
        };
        Self { state, has_listened: role == Role::Acceptor, writes: 0, since: Time::ZERO }
    }

    pub fn rule_out(&mut self) {
        self.state = State::Never;
    }

    #[inline]
    pub fn may_ask(&self) -> bool {
        matches!(self.state, State::UntilBusy | State::Due)
    }

    /// Whether either direction may have moved.
    #[inline]
    pub fn has_rings(&self) -> bool {
        matches!(self.state, State::Switching | State::Switched)
    }

    /// Whether our output has.
    #[inline]
    pub fn has_switched(&self) -> bool {
        self.state == State::Switched
    }

    /// The step that has to be written by itself, if one is in the outbox.
    #[inline]
    pub fn unwritten(&self) -> Option<SharingStep> {
        match self.state {
            State::Offering => Some(SharingStep::Offer),
            State::Switching => Some(SharingStep::Switch),
            _ => None,
        }
    }

    pub fn on_written(&mut self, shared: &mut Shared) {
        if self.state == State::Offering {
            self.state = State::Offered;
        } else {
            self.state = State::Switched;
            shared.switch_output();
        }
    }

    /// Asks with the next write, busy or not.
    pub fn hasten(&mut self) {
        if self.state == State::UntilBusy {
            self.state = State::Due;
        }
    }

    /// `bytes` are about to be written, and the last write was at `now`. True if it is time to ask.
    #[inline]
    pub fn count_write(&mut self, bytes: usize, now: Time) -> bool {
        if now >= self.since + BUSY_WITHIN {
            (self.writes, self.since) = (0, now);
        }
        let writes = usize::from(self.writes) + usize::from(bytes > 0) + bytes / BYTES_PER_WRITE;
        self.writes = writes.min(BUSY_WRITES.into()) as u8;
        self.writes == BUSY_WRITES || self.state == State::Due
    }

    pub fn ask(&mut self, shared: &mut Shared) -> SharingStep {
        self.state = State::Asked;
        shared.expect_rings(true);
        SharingStep::Ask
    }

    /// Acts on the peer's step, and returns the answer. One that is out of turn is skipped.
    pub fn on_step(&mut self, step: SharingStep, shared: &mut Shared) -> Option<SharingStep> {
        use SharingStep::*;
        let (state, answer) = match (step, self.state) {
            (Ask, State::UntilBusy | State::Due) => (State::Offering, Offer),
            (Ask, State::Asked) if self.has_listened => (State::Offering, Offer),
            (Offer, State::Asked) if shared.accept_rings() => (State::Switching, Switch),
            (Switch, State::Offered) if shared.switch_input() => (State::Switching, Switch),
            (Switch, State::Switched) => {
                shared.switch_input();
                return None;
            }
            // A descriptor cuts a relay's read short, and one that takes this for the end of its
            // input reads again only when more comes. So the offerer answers a refusal too.
            (Offer, State::Asked) | (Decline, State::Offered) => {
                shared.expect_rings(false);
                (State::Never, Decline)
            }
            _ => return None,
        };
        self.state = state;
        Some(answer)
    }
}
