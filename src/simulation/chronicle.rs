//! What a run has been through: a count of each kind of event, and on request a trace.

use std::cell::RefCell;
use std::fmt;

use crate::sys::simulated;

macro_rules! sights {
    ($($name:ident),+ $(,)?) => {
        /// Each is counted where it has an effect, not where it is attempted.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Sight { $($name),+ }

        const SIGHTS: &[Sight] = &[$(Sight::$name),+];
    };
}

sights![
    PairRecord,
    DealerRecord,
    RouterRecord,
    Publication,
    BoltOneway,
    ZmpReply,
    ReplyOnSecondLane,
    BoltReply,
    HbaseReply,
    Split,
    FullKernel,
    Stall,
    Reset,
    LostInFlight,
    Redial,
    Restart,
    Removal,
    Pause,
    WeightChange,
    Handover,
    WaitToken,
    SleepingCall,
    Timeout,
    RequestCutOff,
    Unsent,
    SubscriberFull,
    Superseded,
    LateReply,
    Expired,
    Busy,
    LingeringRecord,
];

#[derive(Default)]
pub struct Sights([u64; SIGHTS.len()]);

impl Sights {
    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(total, count)| *total += count);
    }

    pub fn missing(&self) -> Vec<Sight> {
        SIGHTS.iter().copied().filter(|&sight| self.0[sight as usize] == 0).collect()
    }
}

impl fmt::Display for Sights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SIGHTS.iter().zip(self.0).try_for_each(|(sight, count)| writeln!(f, "{count:12} {sight:?}"))
    }
}

#[derive(Default)]
pub struct Chronicle {
    pub sights: Sights,
    pub trace: Vec<String>,
    traces: bool,
}

thread_local!(static CHRONICLE: RefCell<Chronicle> = RefCell::default());

pub fn begin(traces: bool) {
    CHRONICLE.set(Chronicle { traces, ..Chronicle::default() });
}

pub fn end() -> Chronicle {
    CHRONICLE.take()
}

pub fn see(sight: Sight, times: impl Into<u64>) {
    CHRONICLE.with_borrow_mut(|chronicle| chronicle.sights.0[sight as usize] += times.into());
}

pub fn note(line: fmt::Arguments<'_>) {
    CHRONICLE.with_borrow_mut(|chronicle| {
        if chronicle.traces {
            chronicle.trace.push(format!("{:>10} µs  {line}", simulated::now().0 / 1000));
        }
    });
}

macro_rules! trace {
    ($($text:tt)+) => { super::chronicle::note(format_args!($($text)+)) };
}
pub(super) use trace;
