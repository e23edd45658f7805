//! SOFA-Bolt in every dialect, with and without room in the inbox.
#![no_main]

use libzlink_fuzz::conversation::{Outcome, shows, transcript};
use libzlink_fuzz::{Settings, samples, sow};
use zlink::message::{Extras, Kind};
use zlink::options::SocketType;
use zlink::protocol::Role;
use zlink::protocol::bolt::{Bolt, BoltCapture};
use zlink::protocol::testing::{End, Seen, bytes};

const HEARTBEAT: &str = "01 01 0000 01 00000005 01 ffffffff 0000 0000 00000000";

fn pair(version: i32) -> (End, End) {
    let mut options = Settings([0; 6]).options(SocketType::Router);
    options.bolt_version = version;
    let end = |role| End::new(Bolt::new(&options, role));
    (end(Role::Dialler { lane: 0 }), end(Role::Acceptor))
}

fn seeds(add: &mut dyn FnMut(Settings, &[u8])) {
    let parts = [b"Class".to_vec(), samples::header_map(), b"content".repeat(6)];
    for version in 1..=3 {
        let extras = Extras { timeout_ms: 100, echo: version << 1 | 1, ..Extras::default() };
        let records = [Kind::Request, Kind::Data, Kind::Reply]
            .map(|kind| Seen { extras: extras.clone(), ..Seen::new(kind, 3, &parts) });
        let wire = [transcript(pair(version.into()), &records), bytes(HEARTBEAT)].concat();
        (0..4).for_each(|index| add(Settings([index, version, index / 2, version, 0, 0]), &wire));
    }
}

libfuzzer_sys::fuzz_target!(init: sow(seeds), |input: &[u8]| {
    let Some((settings, wire)) = Settings::split(input) else { return };
    let options = settings.options(settings.pick(0, &[SocketType::Router, SocketType::Dealer]));
    let role = settings.pick(1, &[Role::Acceptor, Role::Dialler { lane: 0 }]);
    let inbox_limit = settings.pick(2, &[usize::MAX, 400]);
    let make = || End { inbox_limit, ..End::new(Bolt::new(&options, role)) };

    let outcome = Outcome::however_cut(make, wire, settings, &options, 0);
    outcome.assert_round_trips(|_| pair(settings.pick(3, &[1, 2, 3])));
    assert_eq!(shows(BoltCapture::new(&options), wire), outcome.ending.is_ok());
});
