//! Sending a record: the fast path, the general path, and what follows a refusal.

use super::admission::{Choice, Obstacle, Outgoing, Submit, head_of};
use super::blocked::{Destination, wait_for_room};
use crate::error;
use crate::error::{Error, Result, errno};
use crate::link::{Links, PeerId};
use crate::message::{Kind, Message};
use crate::options::SocketType::*;
use crate::options::{Options, RECV_MODE_MESSAGE, SUBMIT_RETRY_LOCAL_FAILURE};
use crate::protocol::check_message_parts;
use crate::socket::guard::{FastGuard, SocketGuard, deadline};
use crate::socket::pattern::Pattern;
use crate::socket::state::{State, StateParts, Want};
use crate::sys::{Time, rarely};

#[inline(always)]
pub fn send(
    mut fast: FastGuard,
    target: Option<&[u8]>,
    parts: &mut [Message],
    submit: &mut Submit,
) -> Result<()> {
    if fast.step(
        #[inline(always)]
        |state| send_fast(state, target, parts),
    ) {
        return Ok(());
    }
    rarely(move || send_slowly(fast, target, parts, submit))
}

/// Adds a record to a batch that is sure to be written. False leaves it to the general path.
#[inline(always)]
fn send_fast(state: &mut State, target: Option<&[u8]>, parts: &[Message]) -> bool {
    let StateParts { links, pattern, requester, blocked, .. } = state.parts();
    let Ok(head) = head_of(Kind::Data, parts) else { return false };
    if run_peer(links, pattern, Kind::Data, target).is_some() {
        return links.extend_run(&head, parts);
    }
    match (pattern, target) {
        (Pattern::Dealer(dealer), None) if !blocked.has_due_calls() => dealer.send_to_next(
            links,
            requester,
            Kind::Data,
            #[inline(always)]
            |links, _, peer| links.append(peer, &head, parts),
        ),
        _ => false,
    }
}

/// The peer of the current run of sends, if a record of this kind and target may join that run.
#[inline(always)]
pub fn run_peer(
    links: &Links,
    pattern: &Pattern,
    kind: Kind,
    target: Option<&[u8]>,
) -> Option<PeerId> {
    let peer = links.run_peer(kind)?;
    (pattern.would_choose(links, peer, target) && !links.may_have_commands()).then_some(peer)
}

#[inline(always)]
fn send_slowly(
    fast: FastGuard,
    target: Option<&[u8]>,
    parts: &mut [Message],
    terms: &mut Submit,
) -> Result<()> {
    let mut guard = fast.into_synced_guard();
    match (guard.socket_type(), target) {
        (Pair | Dealer, None) | (Router, Some(_)) => {}
        (Stream, Some(target)) => check_stream_send(target, parts, guard.options())?,
        (_, None) => return Err(guard.unsupported("zlink_send")),
        (_, Some(_)) => return Err(guard.unsupported("zlink_send_rid")),
    }
    submit(&mut guard, &mut Outgoing::new(Kind::Data, target, parts)?, terms)
}

fn check_stream_send(target: &[u8], parts: &[Message], options: &Options) -> Result<()> {
    match (target.len(), parts.len()) {
        (4, 1) => Ok(()),
        (4, _) if options.recv_mode == RECV_MODE_MESSAGE => check_message_parts(parts),
        (4, count) => Err(error!(ENOTSUP, "a STREAM socket sends one part at a time, not {count}")),
        (len, _) => Err(error!(EINVAL, "a STREAM client's routing id has 4 bytes, not {len}")),
    }
}

/// Sends plain data or a request, waiting for room or earning a wait token as `terms` say.
#[inline(always)]
pub fn submit(
    guard: &mut SocketGuard,
    record: &mut Outgoing<'_>,
    terms: &mut Submit,
) -> Result<()> {
    let state = &mut **guard;
    state.links_mut().count_submit();
    match try_submit(state, record, terms) {
        Ok(Choice::Peer(peer)) => {
            let StateParts { links, pattern, .. } = state.parts();
            if pattern.repeats_choice() {
                links.start_run(peer, record.head.kind);
            }
            Ok(())
        }
        tried => after_first_try(guard, record, terms, tried.map(Choice::obstacle)),
    }
}

/// One try. The parts are untouched if it fails or is blocked.
#[inline(always)]
pub fn try_submit(
    state: &mut State,
    record: &mut Outgoing<'_>,
    terms: &mut Submit,
) -> Result<Choice> {
    let StateParts { links, peers, pattern, requester, blocked, .. } = state.parts();
    if record.head.kind == Kind::Request {
        requester.completions().check_slot()?;
    }
    if !record.has_waited && blocked.gives_way(Some(record.target.unwrap_or_default())) {
        return Ok(Choice::Blocked(Obstacle::NoRoom));
    }
    let choice = pattern.choose(links, peers, requester, record, terms.wait)?;
    let Choice::Peer(peer) = choice else { return Ok(choice) };
    submit_to(state, peer, record, terms).map(|()| choice)
}

/// Another try for a DEALER's request that has not run, at a peer that is not among those `tried`.
/// Its timeout is what is left of `whole_ms`.
#[cold]
pub fn submit_to_untried(
    state: &mut State,
    request: &mut Outgoing<'_>,
    terms: &mut Submit,
    tried: &[u64],
    whole_ms: u32,
) -> Result<Choice> {
    let StateParts { links, peers, pattern, requester, .. } = state.parts();
    requester.completions().check_slot()?;
    let Pattern::Dealer(dealer) = pattern else { return Ok(Choice::Blocked(Obstacle::NoPeer)) };
    match dealer.choose_untried(links, peers, requester, &request.head, tried, whole_ms) {
        Some(peer) => submit_to(state, peer, request, terms).map(|()| Choice::Peer(peer)),
        None => Ok(Choice::Blocked(Obstacle::NoPeer)),
    }
}

/// Whether a request could go only to servers that are down, while another may be restarting.
#[inline(always)]
pub fn awaits_restart(state: &mut State) -> bool {
    let StateParts { links, peers, pattern, requester, .. } = state.parts();
    let Pattern::Dealer(dealer) = pattern else { return false };
    dealer.awaits_restart(links, peers, requester)
}

/// Queues the record for a peer that takes it.
#[inline(always)]
fn submit_to(
    state: &mut State,
    peer: PeerId,
    record: &mut Outgoing<'_>,
    terms: &mut Submit,
) -> Result<()> {
    let StateParts { links, pattern, requester, .. } = state.parts();
    let is_request = record.head.kind == Kind::Request;
    if is_request {
        terms.id = requester.push(links, peer, record, terms.user_context)?;
        pattern.note_request(requester, peer);
    } else {
        links.push(peer, &record.head, record.parts)?;
    }
    state.schedule_flush();
    let StateParts { links, requester, .. } = state.parts();
    // Otherwise the reactor, or the caller that has corked, starts the clock for the whole batch.
    if is_request && !links.is_flush_coming() {
        requester.start_timeouts();
    }
    Ok(())
}

/// Fails if a request that has met this obstacle is not to wait for its endpoints to accept.
pub fn check_fail_fast(links: &Links, record: &Outgoing<'_>, obstacle: Obstacle) -> Result<()> {
    let applies = links.options().fail_fast
        && record.head.kind == Kind::Request
        && obstacle == Obstacle::NoPeer;
    applies.then(|| links.refusal(record.target)).flatten().map_or(Ok(()), Err)
}

#[inline(never)]
fn after_first_try(
    guard: &mut SocketGuard,
    record: &mut Outgoing<'_>,
    terms: &mut Submit,
    first_try: Result<Option<Obstacle>>,
) -> Result<()> {
    if first_try == Ok(Some(Obstacle::NoRoom)) {
        guard.links_mut().count_blocked_submit();
    }
    if !terms.wait {
        let Some(obstacle) = first_try? else { return Ok(()) };
        check_fail_fast(guard.links(), record, obstacle)?;
        let StateParts { requester, blocked, .. } = guard.parts();
        terms.id = blocked.issue_token(requester.completions_mut(), record, terms.user_context)?;
        return Err(obstacle.error());
    }
    let options = guard.options();
    let (mut tries, budget_ms) = match options.submit_retry_mode {
        SUBMIT_RETRY_LOCAL_FAILURE => (options.submit_retry_attempts, options.submit_retry_timeout),
        _ => (0, 0),
    };
    let timeout_ms = options.sndtimeo;
    let mut outcome = submit_waiting(guard, record, terms, first_try, timeout_ms);
    let until = Time::now().after_ms(budget_ms);
    while let Err(error) = &outcome
        && matches!(error.errno(), errno::ENOTCONN | errno::EHOSTUNREACH | errno::ECONNREFUSED)
        && record.target.is_none_or(|id| guard.links().is_dialling_for(id))
        && let now = Time::now()
        && (tries > 0 && now < until)
    {
        let progress = guard.parts().blocked.progress();
        guard.wait(Want::Progress(progress), now + until.since(now) / tries as u32)?;
        (tries, record.has_waited) = (tries - 1, false);
        let tried = try_submit(guard, record, terms).map(Choice::obstacle);
        outcome = submit_waiting(guard, record, terms, tried, 0);
    }
    outcome
}

fn submit_waiting(
    guard: &mut SocketGuard,
    record: &mut Outgoing<'_>,
    terms: &mut Submit,
    tried: Result<Option<Obstacle>>,
    timeout_ms: i32,
) -> Result<()> {
    let for_any_router = record.head.kind == Kind::Request && record.target.is_none();
    let unless_hopeless = |links: &Links, record: &Outgoing<'_>, obstacle| match obstacle {
        // A retired peer has weight 0 too, but another is being dialled in its place.
        Some(Obstacle::Weightless) if for_any_router && !links.has_retired_peers() => {
            Err(error!(ECONNREFUSED, "every ROUTER has weight 0"))
        }
        Some(obstacle) => check_fail_fast(links, record, obstacle).map(|()| Some(obstacle)),
        None => Ok(None),
    };
    let Some(obstacle) = unless_hopeless(guard.links(), record, tried?)? else { return Ok(()) };
    record.has_waited = true;
    let target = Destination::Target(record.target.unwrap_or_default());
    let retry = |state: &mut State| {
        let obstacle = try_submit(state, record, terms)?.obstacle();
        unless_hopeless(state.links(), record, obstacle)
    };
    let timed_out = |error: Error| Err(error.during("ZLINK_OPT_SNDTIMEO ran out"));
    match wait_for_room(guard, target, deadline(true, timeout_ms), obstacle, retry)? {
        None => Ok(()),
        Some(Obstacle::NoPeer) if for_any_router => {
            let refusal = guard.links().refusal(None);
            timed_out(refusal.unwrap_or_else(|| error!(ENOTCONN, "no ROUTER is connected")))
        }
        Some(obstacle) => timed_out(obstacle.error()),
    }
}
