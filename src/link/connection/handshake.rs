//! From an open connection to an attached peer.

use super::table::{ConnectionId, Connections, PairingKey, both};
use super::{drive, fail, read};
use crate::error;
use crate::error::Error;
use crate::link::admission::claims::{Needs, try_claim};
use crate::link::admission::contest;
use crate::link::admission::places::Place;
use crate::link::endpoint::table::Origin;
use crate::link::peer::channel::Channel;
use crate::link::peer::{lifecycle, limits};
use crate::link::stats::monitor;
use crate::link::{Admits, Links, Peer, PeerId};
use crate::options::Opt;
use crate::protocol::{ConnectKey, Fault, Greeting, Refusal, Step};
use crate::sys::Time;
use crate::transport::Credential;

/// Has the protocol say what it says first.
pub fn start(links: &mut Links, id: ConnectionId, now: Time) {
    match links.env.settings().admits {
        Admits::OnePerConnect | Admits::OnePerName => {
            let key = connect_key(links, id);
            links.connections[id].ask_before_accepting(key);
        }
        // A PAIR's READY goes out unprompted, so it takes its place before it knows the peer.
        Admits::One => {
            let needs = Needs { place: Some(Place::Partner), key: None };
            if try_claim(links, id, &needs, now).is_err() {
                links.connections[id].ask_before_accepting(None);
            }
        }
        Admits::Any => {}
    }
    links.connections[id].start_greeting();
}

/// The key that a dialled connection shows. The first lane's number stands for the attempt.
fn connect_key(links: &Links, id: ConnectionId) -> Option<ConnectKey> {
    let connection = &links.connections[id];
    let Origin::Dial(key) = connection.origin() else { return None };
    let first = connection.sibling().filter(|_| connection.lane() == 1).unwrap_or(id);
    let attempt = links.connections[first].unique_id();
    Some(ConnectKey { secret: links.endpoints.dial(key).secret(), attempt })
}

/// Our READY is due. Sends it if the peer can have its place; false if the connection is held.
pub fn on_candidate(
    links: &mut Links,
    id: ConnectionId,
    greeting: &Greeting,
    now: Time,
) -> Result<bool, Fault> {
    // The first lane stands for both. One that comes twice is a fault, which pairing reports.
    let sibling = waiting_sibling(&links.connections, id, greeting);
    if greeting.lane == 0 && sibling.is_none_or(|other| links.connections[other].lane() == 1) {
        if sibling.is_none() {
            limits::check_budget(&links.env)
                .inspect_err(|_| links.connections[id].refuse(Refusal::Memory))?;
        }
        let needs = Needs { place: place_for(links, id, greeting), key: greeting.connect_key };
        if !contest::claim_or_hold(links, id, needs, now) {
            return Ok(false);
        }
    }
    accept(links, id, now)
}

fn place_for(links: &Links, id: ConnectionId, greeting: &Greeting) -> Option<Place> {
    let (alias, is_dialled) = match links.connections[id].origin() {
        Origin::Dial(key) => (links.endpoints.dial(key).alias(), true),
        Origin::Binding(_) => (&[][..], false),
    };
    let name = if alias.is_empty() { &greeting.routing_id } else { alias };
    Place::of(links.env.settings().admits, name, is_dialled)
}

fn accept(links: &mut Links, id: ConnectionId, now: Time) -> Result<bool, Fault> {
    links.connections[id].accept().map_or(Ok(true), |event| read::on_event(links, id, event, now))
}

/// A connection that was held has got its place.
pub fn resume(links: &mut Links, id: ConnectionId, now: Time) {
    links.connections[id].set_held(false);
    let rest = links.connections[id].take_undecoded().unwrap_or_default();
    match accept(links, id, now).and_then(|_| read::decode(links, id, &rest, now)) {
        Ok(()) => drive::queue(links, id),
        Err(fault) => fail::on_fault(links, id, fault, now),
    }
}

/// The peer's handshake on this connection is valid. Our READY is still in the outbox, so a
/// failure here can refuse the peer before it takes itself for accepted.
pub fn on_greeting(links: &mut Links, id: ConnectionId, greeting: Greeting) -> Result<(), Fault> {
    links.connections[id].note_greeting(&greeting);
    let origin = links.connections[id].origin();
    let key = PairingKey::of(&links.connections[id], &greeting);
    if let Some(other) = key.as_ref().and_then(|key| links.connections.unpaired(key))
        && !pair_lanes(&mut links.connections, id, other)
    {
        return Err(refuse_lanes(&mut links.connections, id));
    }
    let sibling = links.connections[id].sibling().map(|sibling| &links.connections[sibling]);
    let peer = match sibling.and_then(|sibling| Some((sibling.peer()?, sibling.lane()))) {
        Some((peer, lane))
            if lane == greeting.lane || *links.peers[peer].routing_id() != greeting.routing_id =>
        {
            return Err(refuse_lanes(&mut links.connections, id));
        }
        Some((peer, _)) => peer,
        None => {
            limits::check_budget(&links.env)?;
            if let Some(key) = key {
                links.connections.await_sibling(key, id);
            }
            let max_record = max_record(links, origin, &greeting);
            links.peers.insert(Peer::new(greeting, links.endpoints.describe(origin), max_record))
        }
    };
    let connection = &mut links.connections[id];
    connection.start_pairing(peer);
    connection.write().map_err(Error::from)?;
    match (connection.lane(), connection.sibling()) {
        (0, sibling) => links.peers[peer].set_channel(Channel::network(id, sibling)),
        (_, Some(first)) => links.peers[peer].set_channel(Channel::network(first, Some(id))),
        (_, None) => {}
    }
    attach_if_complete(links, peer);
    Ok(())
}

fn waiting_sibling(
    connections: &Connections,
    id: ConnectionId,
    greeting: &Greeting,
) -> Option<ConnectionId> {
    connections.unpaired(&PairingKey::of(&connections[id], greeting)?)
}

/// False if the two have shown different certificates.
fn pair_lanes(connections: &mut Connections, id: ConnectionId, other: ConnectionId) -> bool {
    let certificate = |id| connections[id].stream().credential(Credential::Certificate);
    let is_same = certificate(other) == certificate(id);
    if is_same {
        connections.make_siblings(id, other);
    }
    is_same
}

/// Pairs a connection whose handshake will not be finished with the lane that waits for it, so that
/// the two end together. False if it should have such a lane, and has none.
pub fn adopt_sibling(links: &mut Links, id: ConnectionId) -> bool {
    let (connections, connection) = (&links.connections, &links.connections[id]);
    let key = connection.greeting_so_far().and_then(|it| PairingKey::of(connection, it));
    let Some(key) = key.filter(|_| connection.sibling().is_none()) else { return true };
    connections.unpaired(&key).is_some_and(|other| pair_lanes(&mut links.connections, id, other))
}

fn refuse_lanes(connections: &mut Connections, id: ConnectionId) -> Fault {
    for id in both(id, connections[id].sibling()) {
        // A READY that is still unwritten would tell the peer that the lane is accepted.
        connections[id].outbox_mut().clear();
        connections[id].refuse(Refusal::Lanes);
    }
    Fault::at(Step::Ready, error!(EPROTO, "the two connections are not one peer's two lanes"))
}

/// The largest record that may go to a peer. One that announced no limit may still have the
/// default, so a sender that has not lifted its own does not risk more.
fn max_record(links: &Links, origin: Origin, greeting: &Greeting) -> usize {
    let options = links.endpoints.options(origin);
    limits::as_limit(match greeting.max_record {
        Some(announced) => announced,
        None if options.is_set(Opt::Maxmsgsize) || !links.env.settings().peers_have_size_limit => 0,
        None => options.maxmsgsize as u64,
    })
}

/// Attaches the peer once every connection is greeted and has written its own greeting.
pub fn attach_if_complete(links: &mut Links, peer: PeerId) {
    let Some((application, completion)) = links.peers[peer].channel().lanes() else { return };
    let greeted = |id| links.connections[id].has_greeted();
    if !greeted(application) || !completion.map_or(!links.peers[peer].has_reply_lane(), greeted) {
        return;
    }
    for id in both(application, completion) {
        links.connections[id].become_ready(links.env.flow());
        drive::schedule_tick(links, id);
        drive::queue(links, id);
    }
    let connection = &links.connections[application];
    let facts = monitor::addresses(connection, &links.endpoints);
    links.peers[peer].identify(connection.unique_id(), facts.local.into(), facts.remote.into());
    lifecycle::attach(links, peer);
}
