//! DEALER: each record goes to the peer that the load balancer names among those with room.
//! A request passes over those that do not keep up.

use std::time::Duration;

use super::load_balancer::LoadBalancer;
use super::request_balancer::{Queues, RequestBalancer};
use crate::error::Result;
use crate::link::{Links, PeerId};
use crate::message::{Head, Kind};
use crate::options::SocketType;
use crate::protocol::Load;
use crate::socket::peers::PeerTable;
use crate::socket::rpc::requester::{Answers, Requester};
use crate::socket::send::admission::{Choice, Obstacle, consider, is_paused};
use crate::sys::{Time, prefetch};

/// For this long after a server has left or begun to drain, it is taken to be restarting.
const RESTART: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Dealer {
    balancer: LoadBalancer,
    requests: Box<RequestBalancer>,
    /// How many peers take requests and cannot report their load.
    unreporting: usize,
    /// The last record may have filled this peer's queue.
    last_chosen: Option<PeerId>,
    /// Until when a server may be restarting.
    restart_until: Option<Time>,
}

impl Dealer {
    pub fn peers(&self) -> &[PeerId] {
        self.balancer.peers()
    }

    #[inline(always)]
    pub fn has_several_peers(&self) -> bool {
        self.peers().len() > 1
    }

    pub fn attach(&mut self, links: &Links, peer: PeerId) {
        let rank = |peer: PeerId| {
            let peer = &links[peer];
            (peer.routing_id(), peer.endpoint(), peer.connection_id())
        };
        let takes_requests = links[peer].peer_type() == SocketType::Router;
        self.balancer.add(peer, takes_requests, |member| rank(member) < rank(peer));
        self.requests.attach(&self.balancer, peer);
        self.unreporting += usize::from(is_unreporting(links, peer));
    }

    pub fn detach(&mut self, links: &Links, peer: PeerId) {
        self.unreporting -= usize::from(is_unreporting(links, peer));
        self.requests.detach(&mut self.balancer, peer);
        self.balancer.remove(peer);
        self.last_chosen.take_if(|last| *last == peer);
        self.note_departure(links, peer);
    }

    pub fn availability_changed(&mut self, links: &Links, peers: &PeerTable, peer: PeerId) {
        let weight = if links[peer].is_blocked() { 0 } else { peers.flow(peer).share() };
        self.balancer.set_weight(peer, weight);
        self.requests.set_available(peer, weight > 0);
        if peers.flow(peer).weight() == 0 {
            self.note_departure(links, peer);
        }
    }

    fn note_departure(&mut self, links: &Links, peer: PeerId) {
        if links[peer].peer_type() == SocketType::Router {
            self.restart_until = Some(Time::now() + RESTART);
        }
    }

    /// Whether a request could go only to servers that are down, while another may be restarting.
    #[inline(always)]
    pub fn awaits_restart(&mut self, links: &Links, peers: &PeerTable, of: &Requester) -> bool {
        self.restart_until.is_some() && self.has_only_restarting_servers(links, peers, of)
    }

    #[cold]
    fn has_only_restarting_servers(
        &mut self,
        links: &Links,
        peers: &PeerTable,
        requester: &Requester,
    ) -> bool {
        self.restart_until.take_if(|until| requester.latest_time() >= *until);
        let (mut has_down, mut has_draining) = (false, false);
        for &peer in self.peers().iter().filter(|&&it| links[it].peer_type() == SocketType::Router)
        {
            match peers.flow(peer).weight() {
                0 => has_draining = true,
                _ if self.requests.is_down(requester, peer) => has_down = true,
                _ => return false,
            }
        }
        has_down
            && !links.options().fail_fast
            && (has_draining || links.may_gain_peer())
            && self.restart_until.is_some_and(|until| Time::now() < until)
    }

    #[inline(always)]
    pub fn choose(
        &mut self,
        links: &mut Links,
        peers: &PeerTable,
        requester: &Requester,
        head: &Head,
    ) -> Result<Choice> {
        match *self.peers() {
            [only] if self.balancer.suits(only, head.kind == Kind::Request) => {
                consider(links, peers, only, head)
            }
            _ => self.choose_among_many(links, peers, requester, head),
        }
    }

    /// A peer that takes this request now, is likely to answer it in time, and whose connection is
    /// not among those `tried`. The request's timeout is what is left of `whole_ms`. The usual
    /// choice comes first, so that second tries are spread as first ones are.
    #[cold]
    pub fn choose_untried(
        &mut self,
        links: &mut Links,
        peers: &PeerTable,
        requester: &Requester,
        head: &Head,
        tried: &[u64],
        whole_ms: u32,
    ) -> Option<PeerId> {
        let left = Duration::from_millis(head.extras.timeout_ms.into());
        let used = Duration::from_millis(whole_ms.into()).saturating_sub(left);
        let is_worth_trying = |dealer: &Self, links: &Links, peer: PeerId| {
            !tried.contains(&links[peer].connection_id())
                && dealer.requests.is_in_time(requester, peer, used, left)
        };
        for _ in 0..=tried.len() {
            if let Ok(Choice::Peer(peer)) = self.choose(links, peers, requester, head)
                && is_worth_trying(self, links, peer)
            {
                return Some(peer);
            }
        }
        self.peers().iter().copied().find(|&peer| {
            is_worth_trying(self, links, peer)
                && links[peer].peer_type() == SocketType::Router
                && consider(links, peers, peer, head).is_ok_and(|it| it == Choice::Peer(peer))
        })
    }

    /// The fast path for several peers. `send` is offered the next one, and says whether it took the
    /// record without filling its queue. If not, nothing has changed.
    #[inline(always)]
    pub fn send_to_next(
        &mut self,
        links: &mut Links,
        requester: &mut Requester,
        kind: Kind,
        send: impl FnOnce(&mut Links, &mut Requester, PeerId) -> bool,
    ) -> bool {
        if !self.has_several_peers() || links.may_have_commands() {
            return false;
        }
        self.leave_out_last_if_full(links);
        let is_request = kind == Kind::Request;
        let Some(peer) = self.balancer.peek(is_request) else { return false };
        let is_sent = (!is_request || self.requests.admits_at_once(requester, peer))
            && send(links, requester, peer);
        if is_sent {
            self.balancer.advance(peer, is_request);
            if is_request {
                self.requests.note_request(requester, peer);
            }
        }
        is_sent
    }

    /// The peer that [`Self::choose`] named has been sent the request.
    #[inline(always)]
    pub fn note_request(&mut self, requester: &Requester, peer: PeerId) {
        if self.has_several_peers() {
            self.requests.note_request(requester, peer);
        } else {
            self.requests.note_lone_request(requester, peer);
        }
    }

    #[inline(never)]
    pub fn note_answers(
        &mut self,
        links: &mut Links,
        requester: &Requester,
        peer: PeerId,
        answers: &Answers,
    ) {
        if self.has_several_peers() {
            self.requests.note_answers(&mut self.balancer, links, requester, peer, answers);
        } else if self.peers() == [peer] {
            self.requests.note_lone_answers(requester, peer, answers);
        }
    }

    pub fn note_load(
        &mut self,
        links: &mut Links,
        requester: &mut Requester,
        peer: PeerId,
        load: &Load,
    ) {
        if self.requests.note_load(&mut self.balancer, links, requester, peer, load)
            && let Some((first, last)) = load.returned
        {
            requester.end_returned(links, peer, first..=last);
        }
    }

    /// Whether a request goes to an idle peer, if there is one, sooner than to a busy one.
    pub fn set_prefers_idle(&mut self, prefers_idle: bool) {
        self.requests.set_prefers_idle(&self.balancer, prefers_idle);
    }

    /// The number of peers, if all that take requests report their load.
    #[inline]
    pub fn reporting_peers(&self) -> Option<usize> {
        (self.unreporting == 0).then_some(self.peers().len())
    }

    /// See [`RequestBalancer::survey`].
    pub fn survey(
        &mut self,
        links: &mut Links,
        requester: &Requester,
        may_recall: bool,
        asks_all: bool,
        now: Time,
    ) -> (Queues, bool) {
        self.requests.survey(&mut self.balancer, links, requester, may_recall, asks_all, now)
    }

    #[inline(always)]
    fn leave_out_last_if_full(&mut self, links: &Links) {
        if let Some(last) = self.last_chosen.take().filter(|&last| links[last].is_blocked()) {
            self.balancer.set_weight(last, 0);
        }
    }

    #[inline(never)]
    fn choose_among_many(
        &mut self,
        links: &mut Links,
        peers: &PeerTable,
        requester: &Requester,
        head: &Head,
    ) -> Result<Choice> {
        let is_request = head.kind == Kind::Request;
        self.leave_out_last_if_full(links);
        loop {
            let next = match is_request {
                true => self.requests.choose(&mut self.balancer, links, requester),
                false => self.balancer.peek(false).map(|peer| (peer, true)),
            };
            let Some((peer, is_its_turn)) = next else {
                let Some(obstacle) = self.look_for_room(links, peers, head) else { continue };
                let is_only_full = obstacle == Obstacle::NoRoom;
                if is_request && self.requests.relent(&mut self.balancer, is_only_full) {
                    continue;
                }
                return Ok(Choice::Blocked(obstacle));
            };
            if links.has_room(peer, head.cost()) {
                if is_its_turn {
                    self.balancer.advance(peer, is_request);
                }
                self.last_chosen = Some(peer);
                return links[peer].check_size(head).map(|()| Choice::Peer(peer));
            }
            self.balancer.set_weight(peer, 0);
        }
    }

    /// A full peer reports room only when half of its queue is free. With no other candidate, those
    /// that have room for this record are taken back early. Returns the obstacle if there is none.
    #[cold]
    fn look_for_room(
        &mut self,
        links: &mut Links,
        peers: &PeerTable,
        head: &Head,
    ) -> Option<Obstacle> {
        let mut obstacle = Obstacle::NoPeer;
        for place in 0..self.peers().len() {
            let peer = self.peers()[place];
            if !self.balancer.suits(peer, head.kind == Kind::Request) {
                continue;
            }
            let weight = peers.flow(peer).weight();
            if weight > 0 && !is_paused(links, peers, peer) && links.has_room(peer, head.cost()) {
                self.balancer.set_weight(peer, weight);
                return None;
            }
            obstacle = match obstacle {
                Obstacle::NoPeer | Obstacle::Weightless if weight == 0 => Obstacle::Weightless,
                _ => Obstacle::NoRoom,
            };
        }
        Some(obstacle)
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch(Some(&*self.requests));
        self.balancer.prefetch();
        self.requests.prefetch();
    }
}

fn is_unreporting(links: &Links, peer: PeerId) -> bool {
    links[peer].peer_type() == SocketType::Router && !links[peer].capabilities().reports_load
}
