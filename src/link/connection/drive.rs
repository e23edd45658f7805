//! Adding a connection, and running it on its events and deadlines.

use std::io::ErrorKind;

use super::negotiation::Negotiation;
use super::state::{Connection, Phase};
use super::table::ConnectionId;
use super::watchdog::{self, Watchdog};
use super::{close, fail, handshake, read, rings, write};
use crate::error;
use crate::error::{Error, Result};
use crate::link::endpoint::connect;
use crate::link::endpoint::table::Origin;
use crate::link::scheduler::Task;
use crate::link::stats::monitor;
use crate::link::{Links, MonitorEventKind};
use crate::protocol::{self, Fault, Refusal, Role, Step};
use crate::sys::{Event, Time};
use crate::transport::{Stream, silence_limit};

pub fn add(
    links: &mut Links,
    stream: Box<dyn Stream>,
    origin: Origin,
    role: Role,
    now: Time,
) -> Result<ConnectionId> {
    let id = links.connections.next_id();
    links.scheduler.register_connection(stream.fd(), id)?;
    let (options, kind) = (links.endpoints.options(origin), links.endpoints.protocol(origin));
    let limit = match role {
        Role::Dialler { .. } => options.connect_timeout,
        Role::Acceptor => options.handshake_ivl,
    };
    let mut protocol = protocol::create(kind, options, role, stream.takes_envelopes());
    protocol.reconfigure(links.env.options());
    let watchdog = Watchdog::new(silence_limit(options));
    let negotiation = Negotiation::new(options.shared_memory, role);
    links.connections.insert(Connection::new(
        stream,
        protocol,
        origin,
        role,
        watchdog,
        negotiation,
        now,
    ));
    if role == Role::Acceptor {
        watchdog::start(links, id, now);
    }
    links.scheduler.set_deadline(Task::Connection(id), now.after_limit_ms(limit));
    Ok(id)
}

#[inline]
pub fn queue(links: &mut Links, id: ConnectionId) {
    links.connections.queue(id, &mut links.scheduler);
}

#[inline]
pub fn on_readiness(links: &mut Links, id: ConnectionId, event: &Event) {
    if let Some(connection) = links.connections.get_mut(id) {
        connection.note_readiness(id, event, &links.scheduler);
        queue(links, id);
    }
}

/// One read and what follows from it. With more to read, it goes to the back of the run queue.
/// Returns whether there was anything to read.
pub fn run(links: &mut Links, id: ConnectionId, now: Time) -> bool {
    let Some(connection) = links.connections.get_mut(id) else { return false };
    connection.start_running(now);
    let done = match connection.phase() {
        Phase::Closing(_) => {
            close::run_linger(links, id, now);
            return false;
        }
        Phase::Connecting | Phase::Opening => open(links, id, now).map(|()| false),
        Phase::Greeting | Phase::Pairing | Phase::Ready => read::read(links, id, now),
    };
    let has_read = matches!(done, Ok(true));
    match done {
        Ok(_) => write::flush(links, id),
        Err(fault) => fail::on_fault(links, id, fault, now),
    }
    read::queue_if_readable(links, id);
    rings::poll_from_now(links, id);
    has_read
}

fn open(links: &mut Links, id: ConnectionId, now: Time) -> Result<(), Fault> {
    let connection = &mut links.connections[id];
    let (opened, has_connected) = connection.open();
    if has_connected {
        let (fd, limit) =
            (connection.fd(), links.endpoints.options(connection.origin()).handshake_ivl);
        monitor::report_connection(links, id, MonitorEventKind::Connected, fd);
        connect::on_connected(links, id);
        watchdog::start(links, id, now);
        links.scheduler.set_deadline(Task::Connection(id), now.after_limit_ms(limit));
    }
    tick_layers(links, id, now);
    match opened {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
        Err(error) if error.kind() == ErrorKind::Interrupted => {
            queue(links, id);
            Ok(())
        }
        Err(error) => Err(Error::from(error).into()),
        Ok(()) => {
            handshake::start(links, id, now);
            read::decode(links, id, &[], now)
        }
    }
}

fn tick_layers(links: &mut Links, id: ConnectionId, now: Time) {
    let connection = &mut links.connections[id];
    let mut due = connection.tick_layers(now);
    // A protocol that is greeting shares this timer, as the connection's own limits the handshake.
    if *connection.phase() == Phase::Greeting {
        due = due.min(connection.protocol_deadline());
    }
    links.scheduler.set_deadline(Task::Layers(id), due);
}

/// The protocol's deadline has come forward.
pub fn reschedule(links: &mut Links, id: ConnectionId, now: Time) {
    match links.connections[id].phase() {
        Phase::Greeting => tick_layers(links, id, now),
        Phase::Ready => schedule_tick(links, id),
        _ => {}
    }
}

/// The layers may have a ping to flush, or be ready to go on opening.
pub fn on_layers_deadline(links: &mut Links, id: ConnectionId, now: Time) {
    let connection = &links.connections[id];
    if *connection.phase() == Phase::Greeting
        && connection.protocol_deadline() <= now
        && let Err(fault) = read::with_io(links, id, now, |protocol, io| protocol.tick(io))
    {
        return fail::on_fault(links, id, fault, now);
    }
    tick_layers(links, id, now);
    queue(links, id);
}

/// Makes the protocol's next tick the connection's deadline.
pub fn schedule_tick(links: &mut Links, id: ConnectionId) {
    links.scheduler.set_deadline(Task::Connection(id), links.connections[id].protocol_deadline());
}

pub fn on_deadline(links: &mut Links, id: ConnectionId, now: Time) {
    let connection = &mut links.connections[id];
    let fault = match connection.phase() {
        Phase::Closing(_) => return close::run_linger(links, id, now),
        Phase::Ready => match read::with_io(links, id, now, |protocol, io| protocol.tick(io)) {
            Ok(()) => {
                schedule_tick(links, id);
                // It may have written, or ceased to hold back.
                return queue(links, id);
            }
            Err(fault) => fault,
        },
        Phase::Connecting => error!(ETIMEDOUT, "no answer in ZLINK_OPT_CONNECT_TIMEOUT").into(),
        Phase::Opening | Phase::Greeting => {
            connection.refuse(Refusal::Timeout);
            error!(ETIMEDOUT, "the handshake outlasted ZLINK_OPT_HANDSHAKE_IVL").into()
        }
        Phase::Pairing => {
            connection.refuse(Refusal::Timeout);
            Fault::at(Step::Ready, error!(EPROTO, "the peer's other lane never came"))
        }
    };
    fail::on_fault(links, id, fault, now);
}
