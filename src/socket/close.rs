//! Closing a socket, its linger, and its end.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::guard::SocketGuard;
use super::observe::counters::socket_snapshot;
use super::recv::dispatch::ignore_all;
use super::state::{State, StateParts};
use super::{Socket, SocketRegistry};
use crate::error;
use crate::error::Result;
use crate::runtime::DriverGuard;
use crate::runtime::log::{self, Level};
use crate::sys::{NoCancel, Time};

/// How long an exiting process waits for sockets that other threads have locked.
const EXIT_WAIT: Duration = Duration::from_millis(100);
/// How long it waits for receivers to accept its shared messages, and how often it looks.
const EXIT_ACCEPT_WAIT: Duration = Duration::from_millis(500);
const EXIT_RETRY: Duration = Duration::from_micros(200);

/// Works on the socket in whatever state it is, and destroys it if that ends its linger.
pub fn visit(socket: Socket, work: impl FnOnce(&mut SocketGuard)) {
    let Ok(mut guard) = socket.lock() else { return };
    work(&mut guard);
    if guard.life().is_closed()
        && !guard.has_waiting_calls()
        && (guard.life().has_failed() || has_lingered(&mut guard))
    {
        let registry = Arc::clone(guard.registry());
        if !guard.life().has_failed() {
            // What is still queued is lost, and has to be counted first.
            guard.links_mut().cap_linger(Time::ZERO);
            registry.collect_metrics(&mut guard);
        }
        drop(guard);
        destroy(socket, &registry);
    }
}

fn destroy(socket: Socket, registry: &SocketRegistry) {
    if let Ok(core) = socket.remove() {
        // Termination may return, and count descriptors, as soon as the registry is empty. That
        // must happen even if a failed socket panics again.
        _ = catch_unwind(AssertUnwindSafe(|| drop(core)));
        registry.remove_socket(socket);
    }
}

pub fn close(socket: Socket) -> Result<()> {
    let mut guard = socket.lock()?;
    if guard.life().is_closed() {
        return guard.life().check();
    }
    if guard.is_kept_open() {
        return Err(error!(EBUSY, "another thread is receiving from this socket, or draining it"));
    }
    guard.registry().note_closed();
    let linger_until = Time::now().after_ms(guard.options().linger);
    guard.parts().life.close(linger_until);
    if !guard.life().has_failed() {
        begin_linger(&mut guard);
    }
    let StateParts { links, monitor, .. } = guard.parts();
    monitor.stop(links);
    let (driver, state) = guard.split();
    driver.hand_back(state);
    drop(guard);
    visit(socket, |_| {});
    Ok(())
}

/// Sends that have succeeded may still be gathered, or be held back by the library.
pub fn write_before_exit() {
    let _no_cancel = NoCancel::begin();
    let until = Time::now() + EXIT_ACCEPT_WAIT;
    loop {
        let (left, mut awaits_receiver) = (until.since(Time::now()), false);
        for_each_unfailed(left.min(EXIT_WAIT), |guard| {
            release_held_records(guard);
            awaits_receiver |= guard.links_mut().write_before_exit();
        });
        if !awaits_receiver || left.is_zero() {
            break;
        }
        std::thread::sleep(EXIT_RETRY);
    }
    if log::is_on(Level::Warn) {
        for_each_unfailed(EXIT_WAIT, |guard| warn_of_loss_at_exit(guard));
    }
}

/// As [`Socket::for_each`], without those that have failed.
fn for_each_unfailed(wait: Duration, mut visit: impl FnMut(&mut SocketGuard)) {
    Socket::for_each(wait, |guard| {
        if !guard.life().has_failed() {
            visit(guard);
        }
    });
}

fn warn_of_loss_at_exit(state: &mut State) {
    let (snapshot, is_relayed) = (socket_snapshot(state), state.parts().proxy.has_been_an_end());
    let (links, unread) = (state.links(), if is_relayed { snapshot.waiting } else { 0 });
    // TLS and WebSocket may hold the last records, which count as sent.
    let is_cut_short = links.live_peers().into_iter().any(|peer| !links.has_sent_all(peer));
    if let lost @ 1.. = (snapshot.queued + unread).max(is_cut_short.into()) {
        let label = links.label();
        log::warn_at_exit(format_args!(
            "{label}: the process exits, and at least {lost} records that it had taken on are lost"
        ));
    }
}

/// A program that closes a socket wants no more from it, but a proxy's records were for others.
fn warn_of_unrelayed_records(state: &mut State) {
    if state.parts().proxy.has_been_an_end()
        && let lost @ 1.. = socket_snapshot(state).waiting
    {
        state.links().log(
            Level::Warn,
            format_args!("closes, and {lost} records that its proxy had not passed on are lost"),
        );
    }
}

fn release_held_records(state: &mut State) {
    let StateParts { links, pattern, backlogs, .. } = state.parts();
    pattern.release_held_records(links, |_| true);
    backlogs.release_all(links);
}

fn begin_linger(state: &mut State) {
    state.links_mut().process_commands();
    state.process_events();
    warn_of_unrelayed_records(state);
    let StateParts { responder, drain, .. } = state.parts();
    responder.clear();
    *drain = Default::default();
    ignore_all(state);
    release_held_records(state);
    let StateParts { life, links, pattern, .. } = state.parts();
    let linger = links.options().linger;
    links.close_bindings(linger);
    if !pattern.awaits_peer(links) {
        links.close_dials(linger);
    }
    links.cap_linger(life.linger_until());
    state.process_events();
    let requester = state.parts().requester;
    *requester.stats_mut() = mem::take(mem::take(requester).stats_mut());
}

/// A PAIR goes on dialling for the sake of what it queued before it had a peer.
fn has_lingered(state: &mut State) -> bool {
    let StateParts { life, links, pattern, .. } = state.parts();
    let is_over = Time::now() >= life.linger_until();
    if links.has_endpoints() && (is_over || !pattern.awaits_peer(links)) {
        links.close_dials(-1);
        links.cap_linger(life.linger_until());
    }
    pattern.endpoint_removed(links);
    is_over || !links.has_endpoints() && !links.has_connections()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::LinkEvent;
    use crate::message::Message;
    use crate::options::SocketType::Pair;
    use crate::socket::Submit;

    #[test]
    fn d11_a_panic_while_lingering_ends_the_linger() {
        SocketRegistry::with_sockets([Pair], |[socket]| {
            socket.connect("inproc://nobody").unwrap();
            let mut submit = Submit::default();
            socket.send(None, &mut [Message::empty()], &mut submit).unwrap();
            socket.close().unwrap();
            assert!(catch_unwind(AssertUnwindSafe(|| visit(socket, |_| panic!()))).is_err());
        });
    }

    #[test]
    fn d11_a_panic_as_a_call_leaves_fails_the_socket() {
        SocketRegistry::with_sockets([Pair], |[socket]| {
            let no_such_peer = LinkEvent::Arrived(7);
            socket.lock().unwrap().links_mut().inject_event(no_such_peer);
            assert_eq!(socket.socket_type().unwrap_err().errno(), crate::error::errno::EIO);
            socket.close().unwrap();
        });
    }
}
