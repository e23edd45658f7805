//! What each socket type does with its peers. A socket has the state of its own pattern only.

mod conflated;
pub mod dealer;
mod fan_out;
mod filters;
mod load_balancer;
mod load_reports;
mod pace;
mod pacer;
pub mod pair;
pub mod publish;
mod publish_waits;
pub mod publisher;
pub mod request_balancer;
pub mod router;
mod shared_backlog;
pub mod subscribe;
pub mod subscriber;
pub mod subscriptions;
mod succession;

use super::peers::PeerTable;
use super::recv::dispatch::discard;
use super::rpc::requester::{Answers, Requester};
use super::send::admission::{Choice, Outgoing};
use crate::error;
use crate::error::Result;
use crate::link::{Admits, DropCause, Links, PatternSettings, Peer, PeerId};
use crate::message::{Head, Kind, Message, RoutingId};
use crate::options::SocketType;
use crate::runtime::budget::QueueClass;
use crate::sys::Time;
use dealer::Dealer;
use pair::Pair;
use publisher::Publisher;
use router::Router;
use subscriber::Subscriber;

/// It has a tag of its own, which a fast path tests with one instruction.
#[repr(u8)]
pub enum Pattern {
    Pair(Pair),
    Dealer(Dealer),
    /// ROUTER and STREAM.
    Router(Router),
    /// PUB and XPUB.
    Publisher(Box<Publisher>),
    /// SUB and XSUB.
    Subscriber(Subscriber),
}

/// What follows for the rest of the socket from a new peer.
#[derive(Default)]
pub struct Admission {
    /// The connection that has lost its routing id to this one.
    pub replaces: Option<PeerId>,
    /// The routing id that this peer's connect led to before, and will not lead to again.
    pub former_id: Option<RoutingId>,
}

/// What becomes of a peer's first record.
pub enum Verdict {
    /// It is gone from the queue.
    Consumed,
    /// It is for the program.
    Deliver,
    /// It stays, until something has the peer dispatched again.
    Wait,
}

/// All that the links need to know of a pattern.
pub fn link_settings(socket_type: SocketType) -> PatternSettings {
    PatternSettings {
        queue_class: QueueClass::of(socket_type),
        generated_id_len: match socket_type {
            SocketType::Stream => 4,
            SocketType::Router => 5,
            _ => 0,
        },
        peers_have_size_limit: socket_type != SocketType::Stream,
        conflates_outbound: socket_type == SocketType::Pub,
        chooses_peers: socket_type == SocketType::Dealer,
        admits: match socket_type {
            SocketType::Pair => Admits::One,
            SocketType::Dealer => Admits::OnePerConnect,
            SocketType::Router => Admits::OnePerName,
            _ => Admits::Any,
        },
    }
}

/// Queues a record of the library's own, whatever the limit. Only a peer that has just ended or
/// cannot express it refuses one.
pub fn push_own(links: &mut Links, peer: PeerId, kind: Kind, parts: &mut [Message]) {
    _ = links.push(peer, &Head::of(kind, parts), parts);
}

impl Pattern {
    pub fn new(socket_type: SocketType) -> Self {
        use SocketType::*;
        match socket_type {
            Pair => Self::Pair(Default::default()),
            Dealer => Self::Dealer(Default::default()),
            Router | Stream => Self::Router(router::Router::new(socket_type == Stream)),
            Pub | XPub => Self::Publisher(Box::new(Publisher::new(socket_type == XPub))),
            Sub | XSub => Self::Subscriber(Subscriber::new(socket_type == XSub)),
        }
    }

    #[inline(always)]
    pub fn router(&self) -> Option<&Router> {
        match self {
            Self::Router(router) => Some(router),
            _ => None,
        }
    }

    /// Takes on a new peer, or says why there is no place for it.
    pub fn attach(&mut self, links: &mut Links, peer: PeerId) -> Result<Admission> {
        match self {
            Self::Pair(pair) => pair.attach(links, peer),
            Self::Dealer(dealer) => dealer.attach(links, peer),
            Self::Router(router) => return router.attach(links, peer),
            Self::Publisher(publisher) => publisher.attach(links, peer),
            Self::Subscriber(subscriber) => subscriber.attach(links, peer),
        }
        Ok(Admission::default())
    }

    /// An admitted peer has ended. Returns the standby that takes its place, if there is one.
    pub fn detach(&mut self, links: &mut Links, peer: PeerId) -> Option<PeerId> {
        match self {
            Self::Pair(pair) => pair.detach(links),
            Self::Dealer(dealer) => dealer.detach(links, peer),
            Self::Router(router) => return router.detach(links, peer),
            Self::Publisher(publisher) => publisher.detach(links, peer),
            Self::Subscriber(_) => {}
        }
        None
    }

    /// Whether sends name this peer, which has ended, by an id that nothing will bring back.
    pub fn has_lost_for_good(&self, links: &Links, peer: PeerId) -> bool {
        self.router().is_some_and(|router| router.has_lost_for_good(links, peer))
    }

    /// An admitted peer's room, weight or pause has changed.
    pub fn availability_changed(&mut self, links: &mut Links, peers: &PeerTable, peer: PeerId) {
        match self {
            Self::Dealer(dealer) => dealer.availability_changed(links, peers, peer),
            Self::Publisher(publisher) => publisher.on_room(links, peer),
            _ => {}
        }
    }

    /// Where a record that is not a publication or a reply goes. `wait` is whether its call may block.
    #[inline(always)]
    pub fn choose(
        &mut self,
        links: &mut Links,
        peers: &PeerTable,
        requester: &Requester,
        record: &mut Outgoing<'_>,
        wait: bool,
    ) -> Result<Choice> {
        match (self, record.target) {
            (Self::Pair(pair), None) => pair.choose(links, peers, record),
            (Self::Dealer(dealer), None) => dealer.choose(links, peers, requester, &record.head),
            (Self::Router(router), Some(target)) => {
                router.choose(links, peers, target, record, wait)
            }
            _ => Err(error!(ENOTSUP, "this socket cannot send such a record")),
        }
    }

    #[inline(always)]
    pub fn note_request(&mut self, requester: &Requester, peer: PeerId) {
        if let Self::Dealer(dealer) = self {
            dealer.note_request(requester, peer);
        }
    }

    #[inline(always)]
    pub fn note_answers(
        &mut self,
        links: &mut Links,
        requester: &Requester,
        peer: PeerId,
        answers: &Answers,
    ) {
        if let Self::Dealer(dealer) = self
            && links[peer].is_live()
        {
            dealer.note_answers(links, requester, peer, answers);
        }
    }

    /// Whether a like record would go to the same peer, so that a run of sends can start.
    #[inline(always)]
    pub fn repeats_choice(&self) -> bool {
        !matches!(self, Self::Dealer(dealer) if dealer.has_several_peers())
    }

    /// Whether a record for `target` goes to `peer`, as the last one of its kind did.
    #[inline(always)]
    pub fn would_choose(&self, links: &Links, peer: PeerId, target: Option<&[u8]>) -> bool {
        match (self, target) {
            (Self::Pair(_) | Self::Dealer(_), None) => true,
            (Self::Router(router), Some(id)) => {
                !router.is_stream() && **links[peer].routing_id() == *id
            }
            _ => false,
        }
    }

    /// False for a standby.
    pub fn sends_to(&self, peer: PeerId) -> bool {
        self.router().is_none_or(|router| !router.is_standby(peer))
    }

    /// The routing id by which sends name this peer: none, unless they must.
    pub fn target_of(&self, links: &Links, peer: PeerId) -> RoutingId {
        self.router().map(|_| links[peer].routing_id().clone()).unwrap_or_default()
    }

    /// Whether some send is likely to succeed, for pollers.
    pub fn has_room(&self, links: &Links, peers: &PeerTable) -> bool {
        match self {
            Self::Subscriber(subscriber) => subscriber.is_extended(),
            Self::Publisher(_) => {
                !links.options().nodrop || links.peers().all(|(_, peer)| !peer.is_blocked())
            }
            Self::Pair(pair) if !pair.has_partner() => pair.offers_early_room(links),
            _ => links.peers().any(|(peer, _)| peers.is_usable(links, peer) && self.sends_to(peer)),
        }
    }

    /// Decides about the peer's first record, which is of this kind and not a reply.
    #[inline]
    pub fn screen(
        &mut self,
        links: &mut Links,
        peers: &mut PeerTable,
        peer: PeerId,
        kind: Kind,
    ) -> Verdict {
        match (self, kind) {
            (Self::Publisher(publisher), _) => {
                publisher.subscriptions_mut().apply(links, peers, peer)
            }
            (_, Kind::Subscribe | Kind::Cancel) => {
                discard(links, peer, DropCause::Unwanted);
                Verdict::Consumed
            }
            (Self::Subscriber(subscriber), _) => subscriber.screen(links, peer),
            (Self::Pair(pair), _) if pair.is_waiting(peer) => Verdict::Wait,
            (Self::Router(router), _) if router.is_waiting(peer) => Verdict::Wait,
            _ => Verdict::Deliver,
        }
    }

    /// Whether the pattern itself holds something for the program to receive.
    #[inline(always)]
    pub fn has_record(&self) -> bool {
        match self {
            Self::Publisher(publisher) => publisher.subscriptions().has_event(),
            Self::Subscriber(subscriber) => subscriber.conflated_len() > 0,
            _ => false,
        }
    }

    /// How many records it holds that belong to no peer: outbound, and inbound.
    pub fn held_records(&self) -> (usize, usize) {
        match self {
            Self::Pair(pair) => (pair.early_len(), 0),
            Self::Subscriber(subscriber) => (0, subscriber.conflated_len()),
            _ => (0, 0),
        }
    }

    /// How many outbound records it holds for this peer.
    pub fn held_for(&self, peer: PeerId) -> usize {
        match self {
            Self::Publisher(publisher) => publisher.fan_out().held_for(peer).0,
            _ => 0,
        }
    }

    /// The cost of what it holds for this peer, or once for all of them.
    pub fn held_bytes(&self, peer: Option<PeerId>) -> usize {
        match (self, peer) {
            (Self::Publisher(publisher), Some(peer)) => publisher.fan_out().held_for(peer).1,
            (Self::Publisher(publisher), None) => publisher.fan_out().backlog().cost(),
            _ => 0,
        }
    }

    /// The peers that are `leaving` are about to be closed, so all that is held for them goes into
    /// their queues.
    pub fn release_held_records(&mut self, links: &mut Links, leaving: impl Fn(&Peer) -> bool) {
        if let Self::Publisher(publisher) = self {
            let mut peers = links.live_peers();
            peers.retain(|&peer| leaving(&links[peer]));
            publisher.fan_out_mut().release(links, &peers);
        }
    }

    /// When [`Self::on_deadline`] is due.
    #[inline]
    pub fn deadline(&self) -> Time {
        match self {
            Self::Publisher(publisher) => publisher.fan_out().notices_due(),
            _ => Time::NEVER,
        }
    }

    #[cold]
    pub fn on_deadline(&mut self, links: &mut Links) {
        if let Self::Publisher(publisher) = self {
            publisher.fan_out_mut().send_notices(links);
        }
    }

    /// Whether it holds records for a peer that is still being dialled.
    pub fn awaits_peer(&self, links: &Links) -> bool {
        matches!(self, Self::Pair(pair) if pair.early_len() > 0 && links.queues_early())
    }

    pub fn endpoint_removed(&mut self, links: &mut Links) {
        if let Self::Pair(pair) = self {
            pair.drop_stranded(links);
        }
    }

    #[inline]
    pub fn routes_changed(&self) -> bool {
        self.router().is_some_and(Router::routes_changed)
    }

    /// The distinct filters that the socket, or its peers, hold.
    pub fn filter_count(&self) -> usize {
        match self {
            Self::Publisher(publisher) => publisher.subscriptions().filters().len(),
            Self::Subscriber(subscriber) => subscriber.filter_count(),
            _ => 0,
        }
    }
}
