//! `request`, `send` and `pub`.

use std::collections::BTreeSet;

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use zlink::error;
use zlink::error::{Error, Result, errno};
use zlink::link::DropCause;
use zlink::message::{Extras, Message};
use zlink::options::{Opt, SocketType};
use zlink::socket::{Completion, Delivery, Ran, Receive, Socket, Submit, request_failure};
use zlink::transport::EndpointUse;

use crate::cli::{self, Link};
use crate::dialling::{awaits_greeting, loss};
use crate::input::{EACH_INPUT, each_record};
use crate::output::text;
use crate::session::{GLANCE, Session};
use crate::settings::{assign, flag};
use crate::sofa;

/// How many distinct prefixes a publisher remembers, to show beside a topic that none matches.
const PREFIXES_SHOWN: usize = 8;

pub fn request(command: &cli::Request, session: &Session) -> Result<()> {
    let cli::Request { link, source, sink, sofa } = command;
    sink.check()?;
    sofa.check(&link.endpoint, &link.settings)?;
    let socket = open_to_peer(SocketType::Dealer, link, session)?;
    sofa.each_record(source, |parts| {
        let start = Instant::now();
        let Completion { extras, parts: reply, ran, .. } =
            socket.call(None, parts, 0).map_err(|why| refusal(socket, why))?;
        let latency = start.elapsed().as_micros() as u64;
        check_reply(socket, &extras, &reply).map_err(|why| match ran {
            Ran::Maybe => why.during("the request may have run"),
            Ran::No => why.during("the request has not run"),
            Ran::Yes => why,
        })?;
        if sofa.is_call() {
            return sofa::print_result(sink, &reply, latency);
        }
        sink.print(&reply, || json!({ "codec": extras.codec, "latency_us": latency }))
    })
}

pub fn check_reply(socket: Socket, extras: &Extras, parts: &[Message]) -> Result<()> {
    match sofa::failure(extras, parts) {
        Some(failure) => Err(failure),
        None if extras.errno != 0 => Err(failed_request(socket, extras, parts)),
        None => Ok(()),
    }
}

fn failed_request(socket: Socket, extras: &Extras, parts: &[Message]) -> Error {
    if let Some(lost) = loss(socket).filter(|_| extras.errno == errno::ENOTCONN) {
        return lost;
    }
    let mut why = request_failure(extras).to_string();
    if extras.status != 0 {
        why += &format!(" (Bolt status {:#04x})", extras.status);
    }
    why.extend(
        parts.iter().filter(|part| !part.is_empty()).map(|part| format!(": {}", text(part))),
    );
    // The peer's own errno must not pass for bad usage in the exit status.
    Error::new(errno::EIO, why)
}

pub fn send(command: &cli::Send, session: &Session) -> Result<()> {
    let cli::Send { link, source, pair, sofa } = command;
    sofa.check(&link.endpoint, &link.settings)?;
    let kind = if *pair { SocketType::Pair } else { SocketType::Dealer };
    let socket = open_to_peer(kind, link, session)?;
    sofa.each_record(source, |parts| {
        socket.send(None, parts, &mut waiting(0)).map_err(|why| refusal(socket, why))
    })?;
    await_delivery(socket, link.settings.patience())
}

pub fn waiting(user_context: usize) -> Submit {
    Submit { wait: true, user_context, id: 0 }
}

pub fn publish(command: &cli::Pub, session: &Session) -> Result<()> {
    let cli::Pub { link, topic, source, wait } = command;
    let hear_all = |socket| assign(socket, &[flag(Opt::Verbose, true)]);
    let socket = session.open(SocketType::XPub, link, EndpointUse::Bind, hear_all)?;
    let mut wishes = Subscriptions::default();
    await_others(link, EndpointUse::Bind, "subscription", || Ok(wishes.hear(socket)? >= *wait))?;

    let mut pattern = [std::slice::from_ref(topic), &source.parts].concat();
    if source.parts.is_empty() && topic != EACH_INPUT {
        pattern.push(EACH_INPUT.into());
    }
    each_record(&pattern, source.input, |record| {
        wishes.hear(socket)?;
        let [topic, parts @ ..] = record else { unreachable!("no input is without parts") };
        socket.publish(topic, parts, true).map_err(|why| refusal(socket, why))
    })?;
    await_delivery(socket, link.settings.patience())?;

    let snapshot = socket.counters(None)?;
    let unmatched = snapshot.dropped[DropCause::NoSubscriber as usize];
    let wanted = Vec::from_iter(wishes.prefixes).join(", ");
    let wanted = if wanted.is_empty() { "nothing" } else { &wanted };
    let news =
        format!("no subscription matched {unmatched} of the records; subscribers want {wanted}");
    match unmatched {
        0 => {}
        _ if snapshot.sent == 0 => return Err(Error::new(errno::ENOENT, news)),
        _ => session.note(news),
    }
    Ok(())
}

#[derive(Default)]
struct Subscriptions {
    count: u64,
    prefixes: BTreeSet<String>,
    buffer: Vec<u8>,
}

impl Subscriptions {
    /// Takes those that have come, and says how many there have been.
    fn hear(&mut self, socket: Socket) -> Result<u64> {
        loop {
            let mut heard = Delivery::default();
            let receive = Receive::Subscription(&mut self.buffer);
            match socket.recv(receive, &mut Vec::new(), false, &mut heard) {
                Ok(()) if heard.subscribed => {
                    self.count += 1;
                    if self.prefixes.len() < PREFIXES_SHOWN {
                        let prefix = &self.buffer[..heard.topic_len.min(255)];
                        self.prefixes.insert(format!("\"{}\"", text(prefix)));
                    }
                }
                Ok(()) => {}
                Err(why) if why.errno() == errno::ENOBUFS => self.buffer.resize(heard.topic_len, 0),
                Err(why) if why.errno() == errno::EAGAIN => return Ok(self.count),
                Err(why) => return Err(why),
            }
        }
    }
}

fn open_to_peer(kind: SocketType, link: &Link, session: &Session) -> Result<Socket> {
    let socket = session.open(kind, link, EndpointUse::Connect, |_| Ok(()))?;
    if link.usage(EndpointUse::Connect) == EndpointUse::Bind {
        await_others(link, EndpointUse::Connect, "peer", || Ok(socket.counters(None)?.peers > 0))?;
    }
    Ok(socket)
}

/// A listener waits for ever unless told otherwise: its user has another command to type.
fn await_others(
    link: &Link,
    usual: EndpointUse,
    what: &str,
    mut have_come: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let start = Instant::now();
    let limit = match link.usage(usual) {
        EndpointUse::Bind => link.settings.timeout.unwrap_or(Duration::MAX),
        EndpointUse::Connect => link.settings.patience(),
    };
    while !have_come()? {
        if start.elapsed() >= limit {
            return Err(error!(ETIMEDOUT, "timed out waiting for a {what} at {}", link.endpoint));
        }
        sleep(GLANCE);
    }
    Ok(())
}

/// Explains why the socket would not take a record.
pub fn refusal(socket: Socket, error: Error) -> Error {
    match socket.counters(None) {
        _ if error.errno() == errno::EINVAL || error.errno() == errno::ENOTSUP => error,
        Ok(snapshot) if snapshot.peers == 0 => loss(socket).unwrap_or(error),
        Ok(snapshot) if snapshot.queued > 0 && error.errno() == errno::EAGAIN => {
            full_queue(snapshot.queued)
        }
        // The peer is a redial that has only just connected, and will fail as the others did.
        _ if error.errno() == errno::EAGAIN && awaits_greeting(socket) => {
            loss(socket).unwrap_or(error)
        }
        _ => error,
    }
}

fn full_queue(queued: u64) -> Error {
    error!(EAGAIN, "full queue: the peer is connected but not reading, and {queued} records wait")
}

/// Succeeds only if every record that had a taker has left. A slow peer is waited for.
fn await_delivery(socket: Socket, patience: Duration) -> Result<()> {
    let (mut snapshot, mut last_progress) = (socket.counters(None)?, Instant::now());
    while snapshot.queued > 0 {
        if last_progress.elapsed() >= patience {
            return Err(refusal(socket, full_queue(snapshot.queued)));
        }
        sleep(GLANCE);
        let before = std::mem::replace(&mut snapshot, socket.counters(None)?);
        if snapshot.queued < before.queued {
            last_progress = Instant::now();
        }
    }
    match [DropCause::SubscriberFull, DropCause::Unsent].map(|why| snapshot.dropped[why as usize]) {
        [0, 0] => Ok(()),
        [0, lost] => Err(error!(ENOTCONN, "{lost} records were lost: {}", snapshot.last_failure)),
        [skipped, _] => {
            Err(error!(EAGAIN, "full queue: slow subscribers missed {skipped} records"))
        }
    }
}
