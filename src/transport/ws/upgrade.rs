//! The HTTP exchange that opens a WebSocket, with no I/O.

use std::sync::Arc;

use data_encoding::BASE64;
use httparse::{EMPTY_HEADER, Header, Request, Response, Status};
use tungstenite::handshake::derive_accept_key;

use super::origins::Origins;
use super::protocols::Protocols;
use crate::error;
use crate::error::{Error, Result};
use crate::options::Opt;
use crate::runtime::log::{Level, log};
use crate::transport::endpoint::Place;

/// Limits on the peer's half. They leave room for a browser's cookies behind a proxy.
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 128;
const UPGRADE_HEADERS: &str = "Upgrade: websocket\r\nConnection: Upgrade\r\n";
const PROTOCOL_HEADER: &str = "Sec-WebSocket-Protocol";
/// The most of a peer's header that an error quotes, so that there is space left for the advice.
const MAX_QUOTED_BYTES: usize = 80;

pub enum Side {
    Server { origins: Origins },
    Client { request_start: Arc<str> },
}

impl Side {
    pub fn client(place: &Place, path: &str) -> Self {
        let (host, port) = (place.host.to_string(), place.port);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let path = if path.is_empty() { "/" } else { path };
        Self::Client {
            request_start: format!("GET {path} HTTP/1.1\r\nHost: {host}:{port}\r\n").into(),
        }
    }
}

pub struct Upgrade {
    expects: Expected,
    protocols: Protocols,
    received: Vec<u8>,
}

enum Expected {
    Request { origins: Origins },
    Response { accept_key: String },
}

pub struct Upgraded {
    pub head: Head,
    pub answer: String,
    /// What followed the head.
    pub rest: Vec<u8>,
}

/// A whole and acceptable head.
struct Accepted {
    len: usize,
    subprotocol: Option<Box<str>>,
    answer: String,
}

pub struct Refusal {
    pub answer: String,
    pub error: Error,
}

impl Upgrade {
    pub fn server(origins: &Origins, protocols: Protocols) -> Self {
        let expects = Expected::Request { origins: origins.clone() };
        Self { expects, protocols, received: Vec::new() }
    }

    /// Also returns the request.
    pub fn client(request_start: &str, protocols: Protocols, nonce: [u8; 16]) -> (Self, String) {
        let key = BASE64.encode(&nonce);
        let offer = protocol_line(&Vec::from_iter(protocols.names()).join(", "));
        let request = format!(
            "{request_start}{UPGRADE_HEADERS}Sec-WebSocket-Key: {key}\r\n\
             Sec-WebSocket-Version: 13\r\n{offer}\r\n"
        );
        let expects = Expected::Response { accept_key: derive_accept_key(key.as_bytes()) };
        (Self { expects, protocols, received: Vec::new() }, request)
    }

    /// The most that [`Self::feed`] takes next; never 0.
    pub fn room(&self) -> usize {
        MAX_HEAD_BYTES - self.received.len()
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<Option<Upgraded>, Refusal> {
        // The first bytes are parsed to spot a peer that does not speak HTTP. After that, only a
        // line end can complete the head.
        let worth_parsing = self.received.is_empty() || bytes.contains(&b'\n');
        self.received.extend_from_slice(bytes);
        let parsed = match &self.expects {
            _ if !worth_parsing => None,
            Expected::Request { origins } => {
                answer_request(&self.received, origins, &self.protocols)?
            }
            Expected::Response { accept_key } => {
                check_response(&self.received, accept_key, &self.protocols)
                    .map_err(|error| Refusal { answer: String::new(), error })?
            }
        };
        match parsed {
            Some(Accepted { len, subprotocol, answer }) => {
                let (text, rest) = self.received.split_at(len);
                let head = Head { text: text.into(), subprotocol };
                Ok(Some(Upgraded { head, answer, rest: rest.to_vec() }))
            }
            None if self.room() > 0 => Ok(None),
            None => {
                let mut refusal = refuse(TOO_LARGE, "its headers are longer than 32 KiB");
                if matches!(self.expects, Expected::Response { .. }) {
                    refusal.answer.clear();
                }
                Err(refusal)
            }
        }
    }
}

const BAD_REQUEST: &str = "400 Bad Request";
const FORBIDDEN: &str = "403 Forbidden";
const TOO_LARGE: &str = "431 Request Header Fields Too Large";
const UPGRADE_REQUIRED: &str =
    "426 Upgrade Required\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13";

/// The body says what the log says, for whoever sets up a proxy or a page.
fn refuse(status: &str, why: impl std::fmt::Display) -> Refusal {
    let body = format!("The WebSocket upgrade is refused: {why}\n");
    Refusal {
        answer: format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: text/plain\r\n\
             X-Content-Type-Options: nosniff\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        ),
        error: error!(EPROTO, "refused the peer's WebSocket upgrade: {why}"),
    }
}

fn quoted(value: &[u8]) -> String {
    format!("\"{}\"", value[..value.len().min(MAX_QUOTED_BYTES)].escape_ascii())
}

fn protocol_line(names: &str) -> String {
    if names.is_empty() { String::new() } else { format!("{PROTOCOL_HEADER}: {names}\r\n") }
}

fn answer_request(
    bytes: &[u8],
    origins: &Origins,
    protocols: &Protocols,
) -> Result<Option<Accepted>, Refusal> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = Request::new(&mut headers);
    let len = match request.parse(bytes) {
        Ok(Status::Complete(len)) => len,
        Ok(Status::Partial) => return Ok(None),
        Err(httparse::Error::TooManyHeaders) => {
            return Err(refuse(TOO_LARGE, format_args!("it has over {MAX_HEADERS} headers")));
        }
        Err(_) => return Err(refuse(BAD_REQUEST, "it is not HTTP")),
    };
    let headers = &*request.headers;
    if request.method != Some("GET") {
        return Err(refuse(BAD_REQUEST, "it is not an HTTP/1.1 GET"));
    }
    if request.version != Some(1) {
        let why = "it is HTTP/1.0; a proxy must use HTTP/1.1 (nginx: proxy_http_version 1.1)";
        return Err(refuse(BAD_REQUEST, why));
    }
    if !is_upgrade(headers) {
        let why = "it does not ask for WebSocket; a proxy must pass on Upgrade and Connection \
                   (nginx: proxy_set_header)";
        return Err(refuse(UPGRADE_REQUIRED, why));
    }
    if !has_token(headers, "Sec-WebSocket-Version", "13") {
        return Err(refuse(UPGRADE_REQUIRED, "it does not ask for WebSocket version 13"));
    }
    let key = values(headers, "Sec-WebSocket-Key").next().filter(|key| !key.is_empty());
    let key = key.ok_or_else(|| refuse(BAD_REQUEST, "it has no Sec-WebSocket-Key"))?;
    let host = values(headers, "Host").next().unwrap_or_default();
    if let Some(origin) = values(headers, "Origin").find(|from| !origins.allow(from, host)) {
        let (origin, host, option) = (quoted(origin), quoted(host), Opt::WsOrigins);
        let why = format!(
            "the origin {origin} is not on the Host {host}; list it in {option}, or if a proxy \
             rewrites Host, have it pass Host on (nginx: proxy_set_header Host $host)"
        );
        return Err(refuse(FORBIDDEN, why));
    }
    let offers: Vec<_> = tokens(headers, PROTOCOL_HEADER).collect();
    let chosen = protocols.choose(&offers);
    if chosen.is_none() && !offers.is_empty() {
        // The upgrade succeeds with none, and the client decides. Offers can hold access tokens,
        // so the log does not show them.
        log!(
            Level::Warn,
            "none of the subprotocols that a WebSocket client offers is in {}, \
             so a browser will close the connection",
            Opt::WsProtocols
        );
    }
    let (accept_key, choice) = (derive_accept_key(key), protocol_line(chosen.unwrap_or_default()));
    let answer = format!(
        "HTTP/1.1 101 Switching Protocols\r\n{UPGRADE_HEADERS}\
         Sec-WebSocket-Accept: {accept_key}\r\n{choice}\r\n"
    );
    Ok(Some(Accepted { len, subprotocol: chosen.map(Box::from), answer }))
}

fn check_response(
    bytes: &[u8],
    accept_key: &str,
    protocols: &Protocols,
) -> Result<Option<Accepted>> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut response = Response::new(&mut headers);
    let parsed = (response.parse(bytes))
        .map_err(|_| error!(EPROTO, "the peer's answer to the WebSocket upgrade is not HTTP"))?;
    if let Some(code) = response.code.filter(|code| *code != 101) {
        return Err(error!(EPROTO, "the peer refused the WebSocket upgrade with HTTP {code}"));
    }
    let Status::Complete(len) = parsed else { return Ok(None) };
    let headers = &*response.headers;
    if !is_upgrade(headers) || !values(headers, "Sec-WebSocket-Accept").eq([accept_key.as_bytes()])
    {
        return Err(error!(EPROTO, "the peer's answer does not match our WebSocket upgrade"));
    }
    if tokens(headers, "Sec-WebSocket-Extensions").next().is_some() {
        return Err(error!(EPROTO, "the peer chose a WebSocket extension that we did not offer"));
    }
    let chosen: Vec<_> = tokens(headers, PROTOCOL_HEADER).collect();
    let subprotocol = protocols.names().find(|name| chosen == [name.as_bytes()]).map(Box::from);
    if subprotocol.is_none() && !chosen.is_empty() {
        let (chosen, option) = (quoted(&chosen.join(&b", "[..])), Opt::WsProtocols);
        return Err(error!(EPROTO, "the peer chose the subprotocol {chosen}, not one in {option}"));
    }
    Ok(Some(Accepted { len, subprotocol, answer: String::new() }))
}

fn is_upgrade(headers: &[Header<'_>]) -> bool {
    has_token(headers, "Upgrade", "websocket") && has_token(headers, "Connection", "upgrade")
}

fn has_token(headers: &[Header<'_>], name: &str, token: &str) -> bool {
    tokens(headers, name).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
}

/// The items of a header that is a list.
fn tokens<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = &'a [u8]> {
    let items = values(headers, name).flat_map(|list| list.split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

fn values<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = &'a [u8]> {
    let named = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value.trim_ascii())
}

/// The peer's half of a finished upgrade, kept as text because that is smallest.
#[derive(Default)]
pub struct Head {
    text: Box<[u8]>,
    subprotocol: Option<Box<str>>,
}

impl Head {
    pub fn subprotocol(&self) -> Option<&str> {
        self.subprotocol.as_deref()
    }

    /// `None` for a response.
    pub fn path(&self) -> Option<&str> {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut request = Request::new(&mut headers);
        request.parse(&self.text).ok().and(request.path)
    }

    /// The values of a repeated header are joined, as HTTP does.
    pub fn header(&self, name: &str) -> Option<Vec<u8>> {
        let after_first_line =
            self.text.trim_ascii_start().splitn(2, |byte| *byte == b'\n').nth(1)?;
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let Ok(Status::Complete((_, headers))) =
            httparse::parse_headers(after_first_line, &mut headers)
        else {
            return None;
        };
        let found: Vec<_> = values(headers, name).collect();
        let separator = if name.eq_ignore_ascii_case("Cookie") { b"; " } else { b", " };
        (!found.is_empty()).then(|| found.join(&separator[..]))
    }
}
