//! `zlink_call`: a request whose thread waits for its own answer.

use std::io;
use std::time::Duration;

use super::completions::Completion;
use super::promptness;
use super::ran::Ran;
use super::request::{count_unsent, outgoing_request};
use crate::error;
use crate::error::{Clue, Error, Result, errno};
use crate::link::Overread;
use crate::message::{Extras, Head, Kind, Message, OVERTAKES};
use crate::runtime::log::printable;
use crate::runtime::{self, DriverGuard};
use crate::socket::Socket;
use crate::socket::guard::SocketGuard;
use crate::socket::send::admission::{Choice, Obstacle, Outgoing, Submit};
use crate::socket::send::blocked::{Destination, wait_for_room};
use crate::socket::send::submit::{awaits_restart, check_fail_fast, submit_to_untried, try_submit};
use crate::socket::state::{State, StateParts, Want};
use crate::sys::{NoCancel, Time};

/// How often a call that waits for a restart looks whether a server that was down has recovered.
const RESTART_LOOK: Duration = Duration::from_millis(20);

/// The sentence for a request that ended with an errno in its extras.
#[cold]
pub fn request_failure(extras: &Extras) -> Error {
    let why = match (&extras.exception, extras.errno) {
        (Some(thrown), _) => printable(&format!("{}: {}", thrown.class, thrown.text)),
        (None, errno::ETIMEDOUT) => "no reply came in time".into(),
        (None, errno::ENOTCONN) => "a connection that carried it ended".into(),
        (None, errno::EBUSY) => "the peer is busy or has no worker, so it did not run".into(),
        (None, errno) => io::Error::from_raw_os_error(errno).to_string(),
    };
    Error::new(extras.errno, format!("the request failed: {why}"))
}

/// A call whose request has been queued.
struct Pending {
    key: usize,
    connection_id: u64,
    /// Its reply may be behind more unread data than the connection's limit admits.
    overread: Overread,
}

#[inline]
pub fn call(
    socket: Socket,
    target: Option<&[u8]>,
    parts: &mut [Message],
    timeout_ms: u32,
) -> Result<Completion> {
    let is_prompt = promptness::on_call(socket.raw());
    let mut guard = socket.enter_fast()?.into_requesting_guard();
    let answer = send_and_wait(&mut guard, target, parts, timeout_ms)
        .inspect_err(|error| count_unsent(&mut guard, error));
    let was_shared = leave(&mut guard, is_prompt && answer.is_ok());
    drop(guard);
    if was_shared {
        promptness::on_return(socket.raw());
    }
    answer
}

/// The last caller to pick up an answer writes the requests of those that were quicker. One that
/// `comes_back` leaves that, and waking the others, to its next call. Returns whether many wait.
#[inline]
fn leave(guard: &mut SocketGuard, comes_back: bool) -> bool {
    let (driver, state) = guard.split();
    let StateParts { life, links, requester, .. } = state.parts();
    let (callers, is_open) = (requester.callers(), life.is_open());
    let is_put_off = is_open && comes_back && callers.are_many() && driver.put_off_handover();
    if is_open && !is_put_off && !callers.any_is_answered() {
        links.flush();
    }
    callers.are_many()
}

#[inline]
fn send_and_wait(
    guard: &mut SocketGuard,
    target: Option<&[u8]>,
    parts: &mut [Message],
    timeout_ms: u32,
) -> Result<Completion> {
    let mut request = outgoing_request(guard, target, parts, timeout_ms)?;
    let whole_ms = request.head.extras.timeout_ms;
    let pending = begin(guard, &mut request)?;
    let first = pending.connection_id;
    let answer = await_answer(guard, pending)?;
    if answer.ran == Ran::No {
        call_others(guard, &mut request, whole_ms, first, answer)
    } else {
        Ok(answer)
    }
}

/// A DEALER's request has not run, so it goes to each other peer that may answer it in time. One
/// that was unsent when its connection ended may also wait for a peer, as it could at first.
#[cold]
fn call_others(
    guard: &mut SocketGuard,
    request: &mut Outgoing<'_>,
    whole_ms: u32,
    first: u64,
    mut answer: Completion,
) -> Result<Completion> {
    let mut tried = vec![first];
    while answer.ran == Ran::No
        && request.target.is_none()
        && has_parts(request)
        && has_time(request)
    {
        let was_unsent = answer.extras.errno == errno::ENOTCONN;
        let pending = match queue(guard, request, |state, request, terms| {
            submit_to_untried(state, request, terms, &tried, whole_ms)
        }) {
            Ok(Ok(pending)) => pending,
            Ok(Err(_)) if was_unsent => begin(guard, request)?,
            // A peer that cannot carry the request must not hide what became of it.
            _ => break,
        };
        tried.push(pending.connection_id);
        answer = await_answer(guard, pending)?;
    }
    Ok(answer)
}

/// False if an inproc peer, which was the only one then, has taken them.
fn has_parts(request: &Outgoing<'_>) -> bool {
    Head::of(Kind::Request, request.parts).bytes == request.head.bytes
}

/// Returns the request's deadline, which counts from now if it has none yet.
fn fix_deadline(request: &mut Outgoing<'_>) -> Time {
    let extras = &mut request.head.extras;
    if extras.expires == Time::ZERO {
        extras.expires = Time::now().after_ms(extras.timeout_ms);
    }
    extras.expires
}

/// Makes the request's timeout what is left until its deadline, and says whether any is.
fn has_time(request: &mut Outgoing<'_>) -> bool {
    let extras = &mut request.head.extras;
    extras.timeout_ms = extras.expires.ms_after(Time::now());
    extras.timeout_ms > 0
}

/// Waits while [`awaits_restart`] holds, for half of the call's time at most. The rest is for the
/// answer. Returns whether any is left.
#[cold]
fn wait_for_restart(guard: &mut SocketGuard, request: &mut Outgoing<'_>) -> Result<bool> {
    let began = Time::now();
    let until = began + fix_deadline(request).since(began) / 2;
    while let now = Time::now()
        && now < until
        && awaits_restart(guard)
    {
        let next_look = until.min(now + RESTART_LOOK);
        wait_for_room(guard, Destination::Target(&[]), next_look, Obstacle::NoPeer, |_| Ok(None))?;
    }
    Ok(has_time(request))
}

/// Queues the request, after any wait for a peer that its time allows.
#[inline(always)]
fn begin(guard: &mut SocketGuard, request: &mut Outgoing<'_>) -> Result<Pending> {
    if awaits_restart(guard) && !wait_for_restart(guard, request)? {
        return Err(error!(EAGAIN, "the request was never sent: no server is answering"));
    }
    match try_call(guard, request)? {
        Ok(pending) => Ok(pending),
        Err(obstacle) => call_when_there_is_room(guard, request, obstacle),
    }
}

#[inline]
fn try_call(state: &mut State, request: &mut Outgoing<'_>) -> Result<Result<Pending, Obstacle>> {
    queue(state, request, try_submit)
}

/// Makes this thread the caller of the request that `submit` queues.
#[inline(always)]
fn queue(
    state: &mut State,
    request: &mut Outgoing<'_>,
    submit: impl FnOnce(&mut State, &mut Outgoing<'_>, &mut Submit) -> Result<Choice>,
) -> Result<Result<Pending, Obstacle>> {
    let StateParts { links, pattern, requester, .. } = state.parts();
    let mut terms = Submit { wait: true, user_context: requester.callers().next_key(), id: 0 };
    (request.head.sequence, request.keeps_parts) = (OVERTAKES, !pattern.repeats_choice());
    // The wait that follows decides when to write.
    links.cork();
    let tried = submit(state, request, &mut terms);
    let StateParts { links, requester, .. } = state.parts();
    links.uncork();
    Ok(match tried? {
        Choice::Peer(peer) => Ok(Pending {
            key: requester.callers_mut().add(terms.id),
            connection_id: links[peer].connection_id(),
            overread: links.begin_overread(peer),
        }),
        refused => Err(refused.obstacle().unwrap_or(Obstacle::NoPeer)),
    })
}

/// Waits until the request's deadline at most.
#[inline(never)]
fn call_when_there_is_room(
    guard: &mut SocketGuard,
    request: &mut Outgoing<'_>,
    mut obstacle: Obstacle,
) -> Result<Pending> {
    let never_sent = |why: Error| why.during("the request was never sent");
    check_fail_fast(guard.links(), request, obstacle).map_err(never_sent)?;
    let (target, first, mut pending) = (request.target, obstacle, None);
    request.has_waited = true;
    let deadline = fix_deadline(request);
    let destination = Destination::Target(target.unwrap_or_default());
    wait_for_room(guard, destination, deadline, first, |state| {
        if has_time(request) {
            match try_call(state, request)? {
                Ok(queued) => pending = Some(queued),
                Err(still) => {
                    obstacle = still;
                    check_fail_fast(state.links(), request, still).map_err(never_sent)?;
                }
            }
        }
        Ok(pending.is_none().then_some(obstacle))
    })?;
    pending.ok_or_else(|| {
        let refusal = guard.links().refusal(target).filter(|_| obstacle == Obstacle::NoPeer);
        never_sent(refusal.unwrap_or_else(|| obstacle.error()))
    })
}

/// The request's own timeout ends this wait.
#[inline]
fn await_answer(
    guard: &mut SocketGuard,
    Pending { key, overread, .. }: Pending,
) -> Result<Completion> {
    let StateParts { links, requester, .. } = guard.parts();
    if !requester.callers().share_a_flush() {
        links.before_waiting();
    }
    requester.start_timeouts();
    guard.process_events();
    let _no_cancel = NoCancel::begin();
    runtime::wait(guard, Want::Answer(key), Time::NEVER);
    let StateParts { life, links, requester, .. } = guard.parts();
    // A close has already forgotten every caller.
    let answer = if life.is_closed() { None } else { requester.callers_mut().remove(key) };
    life.check().map_err(|error| error.with_clue(Clue::Sent))?;
    links.end_overread(overread);
    answer.ok_or_else(|| error!(EIO, "a call lost its answer").with_clue(Clue::Sent))
}
