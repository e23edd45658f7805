//! `zlink_request`, and receiving its completion.

use super::completions::Completion;
use crate::error;
use crate::error::{Error, Result};
use crate::link::{Links, PeerId};
use crate::message::{Head, Kind, Message};
use crate::options::Options;
use crate::options::SocketType::*;
use crate::socket::guard::{FastGuard, deadline};
use crate::socket::pattern::Pattern;
use crate::socket::recv::receive::nothing_came;
use crate::socket::send::admission::{Outgoing, Submit, head_of};
use crate::socket::send::submit::{run_peer, submit};
use crate::socket::state::{State, StateParts, Want};
use crate::sys::rarely;

#[inline(always)]
pub fn request(
    mut fast: FastGuard,
    target: Option<&[u8]>,
    parts: &mut [Message],
    timeout_ms: u32,
    terms: &mut Submit,
) -> Result<()> {
    let user_context = terms.user_context;
    match fast.step(
        #[inline(always)]
        |state| request_fast(state, target, parts, timeout_ms, user_context),
    ) {
        Some(id) => terms.id = id,
        None => rarely(move || request_slowly(fast, target, parts, timeout_ms, terms))?,
    }
    Ok(())
}

/// Adds a request to a batch that is sure to be written. `None` leaves it to the general path.
#[inline(always)]
fn request_fast(
    state: &mut State,
    target: Option<&[u8]>,
    parts: &[Message],
    timeout_ms: u32,
    user_context: usize,
) -> Option<u64> {
    let StateParts { links, pattern, requester, blocked, .. } = state.parts();
    let mut head = head_of(Kind::Request, parts).ok()?;
    head.extras.timeout_ms = timeout_or_default(links.options(), timeout_ms);
    if let Some(peer) = run_peer(links, pattern, Kind::Request, target) {
        return requester.push_fast(
            links,
            peer,
            &mut head,
            user_context,
            #[inline(always)]
            |links, head| links.extend_run(head, parts),
        );
    }
    let (Pattern::Dealer(dealer), None, false) = (pattern, target, blocked.has_due_calls()) else {
        return None;
    };
    // The copy lets the path above keep the head in registers.
    let (mut head, mut id) = (head.clone(), None);
    dealer.send_to_next(links, requester, Kind::Request, |links, requester, peer: PeerId| {
        let append = |links: &mut Links, head: &Head| links.append(peer, head, parts);
        id = requester.push_fast(links, peer, &mut head, user_context, append);
        id.is_some()
    });
    id
}

#[inline(always)]
fn request_slowly(
    fast: FastGuard,
    target: Option<&[u8]>,
    parts: &mut [Message],
    timeout_ms: u32,
    terms: &mut Submit,
) -> Result<()> {
    let mut guard = fast.into_requesting_guard();
    let mut record = outgoing_request(&guard, target, parts, timeout_ms)?;
    submit(&mut guard, &mut record, terms).inspect_err(|error| {
        // A wait token asks for another try, so that request has not ended.
        if terms.id == 0 {
            count_unsent(&mut guard, error);
        }
    })
}

/// A request that was queued is counted as it ends, even if the socket's end hides its result.
#[cold]
pub fn count_unsent(state: &mut State, error: &Error) {
    if state.life().is_open() {
        state.parts().requester.stats_mut().count_unsent(error.errno());
    }
}

#[inline(always)]
pub fn outgoing_request<'a>(
    state: &State,
    target: Option<&'a [u8]>,
    parts: &'a mut [Message],
    timeout_ms: u32,
) -> Result<Outgoing<'a>> {
    match (state.socket_type(), target) {
        (Dealer, None) | (Router, Some(_)) => {}
        (Dealer, Some(_)) => return Err(error!(EINVAL, "a DEALER's request names no target")),
        (Router, None) => return Err(error!(EFAULT, "a ROUTER's request needs a target")),
        _ => return Err(state.unsupported("zlink_request")),
    }
    let mut record = Outgoing::new(Kind::Request, target, parts)?;
    record.head.extras.timeout_ms = timeout_or_default(state.options(), timeout_ms);
    Ok(record)
}

#[inline(always)]
fn timeout_or_default(options: &Options, timeout_ms: u32) -> u32 {
    if timeout_ms == 0 { options.request_timeout_ms as u32 } else { timeout_ms }
}

/// Ends an open request, whose completion is then in the queue.
pub fn cancel(state: &mut State, id: u64) -> Result<()> {
    if !matches!(state.socket_type(), Dealer | Router) {
        return Err(state.unsupported("zlink_request_cancel"));
    }
    let StateParts { links, requester, .. } = state.parts();
    match requester.cancel(links, &[id]) {
        0 => Err(error!(ENOENT, "no request with the id {id} is open")),
        _ => Ok(()),
    }
}

/// Removes the oldest completion, once `take` has had from it what it wants.
#[inline(always)]
pub fn completion<T>(
    mut fast: FastGuard,
    wait: bool,
    take: impl FnOnce(&mut Completion) -> T,
) -> Result<T> {
    // While another completion stays behind, nothing changes for anyone who watches.
    if fast.step(|state| state.parts().requester.completions().len()) <= 1 {
        return rarely(move || completion_slowly(fast, wait, take));
    }
    fast.step(
        #[inline(always)]
        |state| {
            state.parts().requester.completions_mut().pop(take).ok_or_else(|| nothing_came(wait))
        },
    )
}

#[inline(always)]
fn completion_slowly<T>(
    fast: FastGuard,
    wait: bool,
    take: impl FnOnce(&mut Completion) -> T,
) -> Result<T> {
    let mut guard = fast.into_guard();
    if !guard.parts().requester.has_completion() {
        if matches!(guard.socket_type(), Pub | Sub | XPub | XSub) {
            return Err(guard.unsupported("completions"));
        }
        let until = deadline(wait, guard.options().rcvtimeo);
        guard.wait(Want::Completion, until)?;
    }
    guard.parts().requester.completions_mut().pop(take).ok_or_else(|| nothing_came(wait))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::socket::SocketRegistry;
    use crate::socket::send::submit::try_submit;
    use crate::sys::Time;

    #[test]
    fn a_request_that_joins_a_batch_which_callers_have_left_has_its_clock_started() {
        SocketRegistry::with_sockets([Dealer, Router], |[dealer, router]| {
            router.bind("tcp://127.0.0.1:*").unwrap();
            dealer.connect(&router.last_endpoint().unwrap()).unwrap();
            let mut guard = dealer.enter().unwrap();
            while guard.parts().peers.admitted_count() == 0 {
                let progress = Want::Progress(guard.parts().blocked.progress());
                assert!(guard.wait(progress, Time::now().after_ms(60_000)).unwrap());
            }
            let request = |state: &mut State, timeout_ms| {
                let parts = &mut [Message::empty()];
                let mut record = outgoing_request(state, None, parts, timeout_ms).unwrap();
                let choice = try_submit(state, &mut record, &mut Submit::default()).unwrap();
                assert!(choice.obstacle().is_none());
            };
            guard.links_mut().cork();
            request(&mut guard, 600_000);
            guard.links_mut().uncork();
            request(&mut guard, 1_000);
            assert!(guard.parts().requester.deadline() <= Time::now().after_ms(1_000));
            drop(guard);
            [dealer, router].into_iter().for_each(|socket| socket.close().unwrap());
        });
    }
}
