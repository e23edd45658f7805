//! Model-checks the hand-over of a socket's lease: the real `driver.rs` and `lease.rs` run under
//! shuttle's schedulers, where no wait times out, so a lost wake-up is reported as a deadlock.
#![allow(dead_code, reason = "the included files have more than the model uses")]

#[path = "../../src/runtime/activity.rs"]
mod activity;
#[path = "../../src/runtime/driver.rs"]
mod driver;
#[path = "../../src/runtime/lease.rs"]
mod lease;
mod model;
mod primitives;
#[path = "../../src/runtime/tuning.rs"]
mod tuning;

use activity::{Activity, KernelPace, Spinner};
use lease::{Lease, Notifier, WaitStrategy};
use model::{Cause, Reactor, Socket, Watchers};
use primitives::Time;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};

const SCHEDULES: usize = 400;
const SEED: u64 = 0x5a01;

/// Runs each of `threads` beside the reactor, until they have all returned.
fn check(threads: &'static [fn(&Socket)]) {
    for wait_strategy in
        [WaitStrategy::Sleep, WaitStrategy::SpinThenSleep, WaitStrategy::SpinOnNotifierThenSleep]
    {
        let scenario = move || {
            let socket = Socket::new(wait_strategy);
            let start = |run: fn(&Socket)| {
                let socket = socket.clone();
                thread::spawn(move || run(&socket))
            };
            let reactor = start(Socket::run_reactor);
            let threads: Vec<_> = threads.iter().copied().map(start).collect();
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            socket.kernel.change(|state| state.stopped = true);
            reactor.join().unwrap();
        };
        Runner::new(RandomScheduler::new_from_seed(SEED, SCHEDULES), Config::new()).run(scenario);
        Runner::new(PctScheduler::new_from_seed(SEED, 4, SCHEDULES), Config::new()).run(scenario);
    }
}

fn receive(socket: &Socket) {
    assert!(socket.receive(Time::NEVER));
}

fn wait_for_the_end(socket: &Socket) {
    assert!(!socket.receive(Time::NEVER));
}

#[test]
fn every_waiting_receiver_gets_a_record() {
    check(&[receive, receive, receive, Socket::arrive_by_pipe, arrive_twice_by_wire]);
}

#[test]
fn p05_a_sender_that_hears_the_notifier_does_not_swallow_the_receivers_wake_up() {
    check(&[receive, receive, Socket::send, Socket::arrive_by_pipe, Socket::arrive_by_pipe]);
}

#[test]
fn p01_the_end_of_a_socket_wakes_every_waiter() {
    check(&[wait_for_the_end, wait_for_the_end, Socket::poll, Socket::send, Socket::end]);
}

#[test]
fn p05_a_poller_hears_of_a_record_that_a_leaving_caller_did_not_take() {
    check(&[receive, Socket::poll, arrive_twice_by_wire]);
    check(&[receive, Socket::poll, Socket::arrive_by_pipe, Socket::arrive_by_pipe]);
}

#[test]
fn p04_the_reactor_reads_ahead_once_the_callers_have_left() {
    fn come_and_go(socket: &Socket, arrive: fn(&Socket)) {
        socket.receive(Time(0));
        socket.receive(Time(0));
        arrive(socket);
        drop(socket.kernel.wait_for(|state| state.has_read));
    }
    check(&[|socket| come_and_go(socket, Socket::arrive_by_wire)]);
    check(&[|socket| come_and_go(socket, Socket::arrive_by_pipe)]);
    check(&[|socket| come_and_go(socket, Socket::arrive_by_ring)]);
}

#[test]
fn a13_a_ring_is_armed_before_anyone_sleeps() {
    fn arrive_twice(socket: &Socket) {
        socket.arrive_by_ring();
        socket.arrive_by_ring();
    }
    check(&[receive, receive, Socket::send, arrive_twice]);
    check(&[receive, Socket::poll, arrive_twice]);
}

fn arrive_twice_by_wire(socket: &Socket) {
    socket.arrive_by_wire();
    socket.arrive_by_wire();
}

#[test]
fn p05_an_event_loop_hears_of_a_record_whoever_else_polls() {
    check(&[Socket::receive_in_own_loop, receive, arrive_twice_by_wire]);
    check(&[Socket::receive_in_own_loop, receive, Socket::arrive_by_pipe, Socket::arrive_by_pipe]);
}

#[test]
fn p04_a_connection_in_the_epoll_of_a_poller_that_has_left_is_read_by_whoever_comes_next() {
    fn poll_and_leave(socket: &Socket) {
        socket.arrive_by_wire();
        socket.poll();
        receive(socket);
        socket.kernel.change(|state| state.has_read = false);
    }
    check(&[|socket| {
        poll_and_leave(socket);
        socket.arrive_by_wire();
        receive(socket);
    }]);
    check(&[|socket| {
        poll_and_leave(socket);
        socket.kernel.change(|state| state.poller_is_active = false);
        socket.arrive_by_wire();
        drop(socket.kernel.wait_for(|state| state.has_read));
    }]);
}

#[test]
fn p04_a_connection_that_a_caller_has_taken_out_of_its_epoll_is_read_by_whoever_comes_next() {
    fn poll_alone(socket: &Socket) {
        socket.kernel.change(|state| state.poller_is_active = true);
        for _ in 0..4 {
            socket.arrive_by_wire();
            receive(socket);
        }
        socket.kernel.change(|state| state.has_read = false);
    }
    fn then(socket: &Socket, wait: fn(&Socket)) {
        poll_alone(socket);
        thread::scope(|scope| {
            scope.spawn(|| socket.arrive_by_wire());
            wait(socket);
        });
    }
    check(&[|socket| then(socket, receive)]);
    check(&[|socket| then(socket, Socket::poll)]);
    check(&[|socket| then(socket, Socket::receive_in_own_loop)]);
    check(&[|socket| {
        then(socket, |socket| {
            socket.kernel.change(|state| state.poller_is_active = false);
            drop(socket.kernel.wait_for(|state| state.has_read));
        });
    }]);
}

#[test]
fn callers_that_put_off_the_handover_and_never_come_back_strand_nobody() {
    const PUT_OFF: fn(&Socket) = Socket::receive_and_put_off_handover;
    check(&[PUT_OFF, PUT_OFF, receive, Socket::arrive_by_pipe, |socket| {
        // The reactor's tick would make up for a visit that is missing.
        socket.kernel.change(|state| state.poller_is_active = true);
        arrive_twice_by_wire(socket);
    }]);
}
