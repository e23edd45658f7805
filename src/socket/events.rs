//! What the links report, passed on to the parts that it concerns.

use super::pattern::{Pattern, push_own};
use super::recv::dispatch::{dispatch, dispatch_again, is_first_unwanted};
use super::rpc::load;
use super::send::flow::FlowChange;
use super::state::{State, StateParts};
use crate::error::errno;
use crate::link::{CloseReason, Ending, LinkEvent, MonitorEventKind, PeerId};
use crate::message::{Extras, Kind, Message, RoutingId};
use crate::protocol::Control;
use crate::runtime::log::Level;
use crate::sys::rarely;

/// Flags of monitor events: a peer came rather than went; a resumed peer has room; an old epoch.
const READY_EDGE: u32 = 1;
const WRITABLE: u32 = 2;
const STALE_EPOCH: u32 = 8;

#[inline(never)]
pub fn process(state: &mut State) {
    while let Some(event) = state.links_mut().next_event() {
        match event {
            LinkEvent::Arrived(peer) => dispatch(state, peer),
            other => rarely(|| process_one(state, other)),
        }
    }
}

/// It runs out of line, so that arrivals do not pay for its large stack frame.
fn process_one(state: &mut State, event: LinkEvent) {
    match event {
        LinkEvent::Arrived(peer) => dispatch(state, peer),
        LinkEvent::Room(peer) => availability_changed(state, peer),
        LinkEvent::Attached(peer) => attached(state, peer),
        LinkEvent::Control(peer, control) => controlled(state, peer, control),
        LinkEvent::Ended(peer, ending) => ended(state, peer, ending),
        LinkEvent::DialFailed => wake_refused(state),
        LinkEvent::Retired(peer) => super::retire::begin(state, peer),
        LinkEvent::AddressRemoved(intent_id, id) => address_removed(state, intent_id, &id),
        LinkEvent::MonitorEvent(event) => {
            let StateParts { links, monitor, .. } = state.parts();
            monitor.report(links, *event);
        }
    }
}

fn attached(state: &mut State, peer: PeerId) {
    let StateParts { links, peers, pattern, requester, blocked, monitor, .. } = state.parts();
    peers.attach(peer);
    let admission = match pattern.attach(links, peer) {
        Ok(admission) => admission,
        Err(reason) => return links.close_peer(peer, CloseReason::Rejected(reason)),
    };
    peers.admit(peer);
    if !links[peer].capabilities().takes_records {
        peers.set_weight(peer, 0);
    }
    if let Some(replaced) = admission.replaces {
        let why = Extras { errno: errno::ENOTCONN, ..Extras::default() };
        requester.fail_all(links, replaced, &why, &[]);
    }
    if let Some(former_id) = admission.former_id {
        blocked.end_waits(requester.completions_mut(), &former_id, errno::ENOTCONN);
    }
    if links[peer].capabilities().confirms_handshake {
        links.forget_logged_failures();
    }
    links.log_peer(Level::Info, peer, "is connected");
    let count = peers.admitted_count();
    monitor.report_peer(links, peer, MonitorEventKind::ConnectionReady, count, READY_EDGE);
    if links.options().probe {
        push_own(links, peer, Kind::Data, &mut [Message::empty()]);
    }
    links.flush();
    availability_changed(state, peer);
}

fn controlled(state: &mut State, peer: PeerId, control: Control) {
    let StateParts { links, peers, pattern, requester, responder, drain, monitor, .. } =
        state.parts();
    let is_subscriber = matches!(pattern, Pattern::Subscriber(_));
    links.log_peer(Level::Debug, peer, format_args!("says {control:?}"));
    let change = match control {
        _ if !peers.is_admitted(peer) => return,
        Control::Cancel(sequence) => {
            responder.cancel(&links[peer], peer, sequence);
            if is_first_unwanted(state, peer) {
                state.parts().responder.note_missed();
                dispatch_again(state, peer);
            }
            return;
        }
        Control::Fence => return drain.return_fence(links, peer),
        Control::FenceReturned => return drain.fence_returned(peer),
        Control::Missed(records) if is_subscriber => return links.count_missed(peer, records),
        Control::Missed(_) => return,
        Control::AskLoad { recall } => return load::report(state, peer, recall),
        Control::Load(load) => {
            if let Pattern::Dealer(dealer) = pattern {
                dealer.note_load(links, requester, peer, &load);
            }
            return;
        }
        Control::Weight(weight) => peers.set_weight(peer, weight),
        Control::Flow { paused, epoch } => peers.set_paused(peer, paused, epoch),
    };
    let (event, value, flags) = match change {
        FlowChange::None => return,
        FlowChange::Weight(weight) => (MonitorEventKind::PeerWeightChanged, weight.into(), 0),
        FlowChange::Stale(epoch) => (MonitorEventKind::FlowStateStale, epoch, STALE_EPOCH),
        FlowChange::Paused(epoch) => (MonitorEventKind::SendFlowPaused, epoch, 0),
        FlowChange::Resumed(epoch) => {
            links.set_awaits_resume(peer, false);
            let flags = if peers.is_usable(links, peer) { WRITABLE } else { 0 };
            (MonitorEventKind::SendFlowResumed, epoch, flags)
        }
    };
    monitor.report_peer(links, peer, event, value, flags);
    availability_changed(state, peer);
}

/// The peer's room, weight or pause has changed, so whatever waits for it may try again.
fn availability_changed(state: &mut State, peer: PeerId) {
    let StateParts { links, peers, pattern, requester, backlogs, blocked, .. } = state.parts();
    blocked.note_progress();
    if !peers.is_admitted(peer) {
        return;
    }
    let has_caught_up = backlogs.flush(links, peers, peer);
    pattern.availability_changed(links, peers, peer);
    if blocked.has_tokens() && pattern.sends_to(peer) && peers.is_usable(links, peer) {
        blocked.offer_room(
            requester.completions_mut(),
            &links[peer],
            &pattern.target_of(links, peer),
        );
    }
    if has_caught_up {
        dispatch(state, peer);
    }
}

fn ended(state: &mut State, peer: PeerId, ending: Ending) {
    let StateParts {
        links,
        peers,
        pattern,
        fair_queue,
        requester,
        responder,
        backlogs,
        blocked,
        drain,
        retiring,
        monitor,
        ..
    } = state.parts();
    let (is_removed, why, unsent) = match ending {
        Ending::Lost(exception, unsent) => {
            let errno = exception.as_ref().and_then(|it| it.refusal).unwrap_or(errno::ENOTCONN);
            (false, Extras { errno, exception, ..Extras::default() }, unsent)
        }
        Ending::Removed => (true, Extras { errno: errno::ENOENT, ..Extras::default() }, Vec::new()),
    };
    responder.orphan(&links[peer], peer);
    backlogs.forget(links, peer);
    drain.forget(peer);
    retiring.forget(peer);
    fair_queue.take_back(peer);
    blocked.note_progress();
    let mut promoted = None;
    if peers.end(peer) {
        links.log_peer(Level::Info, peer, "has gone");
        let count = peers.admitted_count();
        monitor.report_peer(links, peer, MonitorEventKind::ConnectionReady, count, 0);
        promoted = pattern.detach(links, peer);
        let target = pattern.target_of(links, peer);
        if is_removed && (count == 0 || !target.is_empty()) {
            target_removed(state, &target);
        } else if !is_removed && pattern.has_lost_for_good(links, peer) {
            blocked.end_waits(requester.completions_mut(), &target, errno::ENOTCONN);
        }
    }
    let StateParts { links, requester, .. } = state.parts();
    requester.forget(links, peer, &why, &unsent);
    wake_refused(state);
    promoted.into_iter().for_each(|standby| availability_changed(state, standby));
    super::rpc::reply::restart_starved(state);
    if is_first_unwanted(state, peer) {
        state.parts().fair_queue.remove(peer);
    }
    dispatch(state, peer);
}

/// With `ZLINK_OPT_FAIL_FAST`, whatever waits for endpoints that all refuse is to try again, at
/// which a request fails. A send's token is included, since requests may be queued behind that send.
fn wake_refused(state: &mut State) {
    let StateParts { links, requester, blocked, .. } = state.parts();
    blocked.note_progress();
    if links.options().fail_fast {
        blocked.prompt_retry(requester.completions_mut(), |target| {
            links.refusal(Some(target).filter(|id| !id.is_empty())).is_some()
        });
    }
}

/// An address that last led to this routing id has left its name, and is dialled no more.
fn address_removed(state: &mut State, intent_id: u64, id: &RoutingId) {
    let StateParts { pattern, requester, blocked, .. } = state.parts();
    blocked.note_progress();
    if let Pattern::Router(router) = pattern
        && router.forget_connect(intent_id)
        && router.selected(id).is_none()
    {
        blocked.end_waits(requester.completions_mut(), id, errno::ENOTCONN);
    }
}

/// The program has removed what led to this routing id; if it is empty, to any peer.
pub fn target_removed(state: &mut State, target: &RoutingId) {
    let StateParts { pattern, requester, responder, blocked, .. } = state.parts();
    if pattern.router().is_none_or(|router| router.selected(target).is_none()) {
        blocked.end_waits(requester.completions_mut(), target, errno::ENOENT);
        responder.revoke(target);
    }
}
