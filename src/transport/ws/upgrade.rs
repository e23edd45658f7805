//! The HTTP exchange that opens a WebSocket, with no I/O.

use std::sync::Arc;

use data_encoding::BASE64;
use httparse::{EMPTY_HEADER, Header, Request, Response, Status};
use tungstenite::handshake::derive_accept_key;

use super::origins::Origins;
use crate::error;
use crate::error::{Error, Result};
use crate::options::Opt;
use crate::transport::endpoint::Place;

/// Limits on the peer's half. They leave room for a browser's cookies behind a proxy.
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 128;
const UPGRADE_HEADERS: &str = "Upgrade: websocket\r\nConnection: Upgrade\r\n";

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

pub struct Refusal {
    pub answer: String,
    pub error: Error,
}

impl Upgrade {
    pub fn server(origins: &Origins) -> Self {
        Self { expects: Expected::Request { origins: origins.clone() }, received: Vec::new() }
    }

    /// Also returns the request.
    pub fn client(request_start: &str, nonce: [u8; 16]) -> (Self, String) {
        let key = BASE64.encode(&nonce);
        let request = format!(
            "{request_start}{UPGRADE_HEADERS}Sec-WebSocket-Key: {key}\r\n\
             Sec-WebSocket-Version: 13\r\n\r\n"
        );
        let expects = Expected::Response { accept_key: derive_accept_key(key.as_bytes()) };
        (Self { expects, received: Vec::new() }, request)
    }

    /// The most that [`Self::feed`] takes next; never 0.
    pub fn room(&self) -> usize {
        MAX_HEAD_BYTES - self.received.len()
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<Option<Upgraded>, Refusal> {
        // The first bytes show a stranger. After them only a new line can complete the head.
        let worth_parsing = self.received.is_empty() || bytes.contains(&b'\n');
        self.received.extend_from_slice(bytes);
        let parsed = match &self.expects {
            _ if !worth_parsing => None,
            Expected::Request { origins } => answer_request(&self.received, origins)?,
            Expected::Response { accept_key } => check_response(&self.received, accept_key)
                .map_err(|error| Refusal { answer: String::new(), error })?
                .map(|len| (len, String::new())),
        };
        match parsed {
            Some((len, answer)) => {
                let (head, rest) = self.received.split_at(len);
                Ok(Some(Upgraded { head: Head(head.into()), answer, rest: rest.to_vec() }))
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

fn refuse(status: &str, why: impl std::fmt::Display) -> Refusal {
    Refusal {
        answer: format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"),
        error: error!(EPROTO, "refused the peer's WebSocket upgrade: {why}"),
    }
}

/// The length of a whole and acceptable request, and the answer to it.
fn answer_request(bytes: &[u8], origins: &Origins) -> Result<Option<(usize, String)>, Refusal> {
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
    if (request.method, request.version) != (Some("GET"), Some(1)) {
        return Err(refuse(BAD_REQUEST, "it is not an HTTP/1.1 GET"));
    }
    if !is_upgrade(headers) || !has_token(headers, "Sec-WebSocket-Version", "13") {
        return Err(refuse(UPGRADE_REQUIRED, "it does not ask for WebSocket version 13"));
    }
    let key = values(headers, "Sec-WebSocket-Key").next().filter(|key| !key.is_empty());
    let key = key.ok_or_else(|| refuse(BAD_REQUEST, "it has no Sec-WebSocket-Key"))?;
    let host = values(headers, "Host").next().unwrap_or_default();
    if let Some(origin) = values(headers, "Origin").find(|from| !origins.allow(from, host)) {
        let (origin, option) = (origin[..origin.len().min(256)].escape_ascii(), Opt::WsOrigins);
        return Err(refuse(FORBIDDEN, format_args!("the origin \"{origin}\" is not in {option}")));
    }
    let accept_key = derive_accept_key(key);
    let answer = format!(
        "HTTP/1.1 101 Switching Protocols\r\n{UPGRADE_HEADERS}Sec-WebSocket-Accept: {accept_key}\r\n\r\n"
    );
    Ok(Some((len, answer)))
}

/// The length of a whole and acceptable response.
fn check_response(bytes: &[u8], accept_key: &str) -> Result<Option<usize>> {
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
    let choices = ["Sec-WebSocket-Extensions", "Sec-WebSocket-Protocol"];
    if choices.iter().any(|name| values(headers, name).any(|value| !value.is_empty())) {
        return Err(error!(EPROTO, "the peer chose a WebSocket extension that we did not offer"));
    }
    Ok(Some(len))
}

fn is_upgrade(headers: &[Header<'_>]) -> bool {
    has_token(headers, "Upgrade", "websocket") && has_token(headers, "Connection", "upgrade")
}

fn has_token(headers: &[Header<'_>], name: &str, token: &str) -> bool {
    values(headers, name)
        .flat_map(|list| list.split(|byte| *byte == b','))
        .any(|item| item.trim_ascii().eq_ignore_ascii_case(token.as_bytes()))
}

fn values<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = &'a [u8]> {
    let named = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value.trim_ascii())
}

/// The peer's half of a finished upgrade, kept as text because that is smallest.
#[derive(Default)]
pub struct Head(Box<[u8]>);

impl Head {
    /// `None` for a response.
    pub fn path(&self) -> Option<&str> {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut request = Request::new(&mut headers);
        request.parse(&self.0).ok().and(request.path)
    }

    /// The values of a repeated header are joined, as HTTP does.
    pub fn header(&self, name: &str) -> Option<Vec<u8>> {
        let after_first_line = self.0.trim_ascii_start().splitn(2, |byte| *byte == b'\n').nth(1)?;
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
