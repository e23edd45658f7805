//! Faults that the simulation has found, each as a short story of its own.

use super::casts;
use super::simulate;
use super::world::{Weather, World};
use crate::error::errno::ENOTCONN;
use crate::message::Kind;
use crate::sys::simulated::kernel;

/// Its routing id is never used again, so the token would hold its slot for ever.
#[test]
fn a_wait_token_fails_when_its_nameless_client_goes() {
    simulate(0, || {
        let cast = casts::ALL.iter().find(|cast| cast.scheme == "bolt").unwrap();
        let mut world = World::new(cast, Weather::Calm);
        kernel(|kernel| kernel.buffer_max = 200);
        [0, 3].into_iter().for_each(|role| world.start(role));
        world.settle();
        let client = world.nodes[0].routes().remove(0);
        while world.submit(0, Kind::Data, Some(&client), 0).is_some() {}
        kernel(|kernel| kernel.reset(0));
        world.idle(std::time::Duration::from_millis(50));
        let completion = world.nodes[0].socket.completion(false).unwrap();
        assert!(world.nodes[0].wait_tokens.contains_key(&completion.id));
        assert_eq!((completion.is_writable, completion.extras.errno), (true, ENOTCONN));
        world.close_all();
    });
}
