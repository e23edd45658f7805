//! Real sockets and their reactors on one thread, over the simulated kernel. A seed decides all
//! that happens, so a failure can be replayed: `make simulate SEED=n`.
//!
//! A run has four acts. In the *storm*, programs, reactors, packets and faults take turns at
//! random. In the *calm* the faults stop, and all that is open must end. Then every link must
//! carry a *probe*, and last one socket *leaves* with a full queue, all of which must arrive.

mod audit;
mod calm;
mod casts;
mod chronicle;
mod faults;
mod ledger;
mod node;
mod program;
mod regressions;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::runtime::log::{self, Level};
use crate::sys::simulated;
use chronicle::{Chronicle, Sights};
use world::World;

const QUICK_SEEDS: u64 = 48;
/// The quick run goes on, this far at most, until it has seen every kind of event.
const QUICK_SEEDS_MAX: u64 = 400;

/// Runs `story` on a new thread, which has a new kernel and no spare buffers.
fn simulate<R: Send>(seed: u64, story: impl FnOnce() -> R + Send) -> R {
    log::set_level(Level::Error);
    let run = move || {
        simulated::start();
        fastrand::seed(seed);
        story()
    };
    let outcome = std::thread::scope(|scope| scope.spawn(run).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// What happened, and whether every invariant held.
fn attempt(seed: u64, traces: bool) -> (Chronicle, bool) {
    simulate(seed, || {
        chronicle::begin(traces);
        let held = catch_unwind(AssertUnwindSafe(|| World::random(seed).run())).is_ok();
        (chronicle::end(), held)
    })
}

fn play(seed: u64) -> Sights {
    let (chronicle, held) = attempt(seed, false);
    assert!(held, "seed {seed} failed; replay it with: make simulate SEED={seed}");
    chronicle.sights
}

#[test]
fn invariants_hold_through_every_kind_of_event() {
    let mut sights = Sights::default();
    for seed in 0..QUICK_SEEDS_MAX {
        sights.add(&play(seed));
        if seed + 1 >= QUICK_SEEDS && sights.missing().is_empty() {
            return;
        }
    }
    panic!("never seen: {:?}", sights.missing());
}

#[test]
fn a_seed_always_gives_the_same_trace() {
    for seed in 0..casts::ALL.len() as u64 {
        let [first, second] = [seed; 2].map(|seed| attempt(seed, true).0.trace);
        assert!(first.len() > 100, "seed {seed} did next to nothing");
        let difference = first.iter().zip(&second).find(|(one, other)| one != other);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed}");
    }
}

/// `SEED` prints one seed's trace. Otherwise `SEEDS` of them are played, from `FROM` or at random.
#[test]
#[ignore = "make simulate"]
fn long_run() {
    let number = |name: &str| {
        let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
        Some(text.parse::<u64>().unwrap_or_else(|_| panic!("{name}={text} is not a number")))
    };
    if let Some(seed) = number("SEED") {
        let (chronicle, held) = attempt(seed, true);
        println!("{}", chronicle.trace.join("\n"));
        return assert!(held, "seed {seed} failed, for the reason above its trace");
    }
    let first = number("FROM").unwrap_or_else(|| fastrand::u64(..1 << 40));
    let seeds = first..first + number("SEEDS").unwrap_or(5000);
    println!("playing seeds {seeds:?}");
    let mut sights = Sights::default();
    seeds.for_each(|seed| sights.add(&play(seed)));
    println!("{sights}");
}
