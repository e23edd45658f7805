//! The hex in these tests was captured from real clients and from Hadoop's compressors.

mod blocks;
mod calls;
mod refusals;

use super::*;
use crate::error::errno::*;
use crate::message::{Exception, Extras, Kind};
use crate::options::{Options, SocketType};
use crate::protocol::testing::{End, Seen, bytes, each_cut};

const HELLO: &str = "48426173 00 50 00000014 0a030a0175 120d 'ClientService'";
const HELLO_WITH_CODEC: &str = "48426173 00 50 00000041 0a030a0175 120d 'ClientService'
    1a2b 'org.apache.hadoop.hbase.codec.KeyValueCodec'";
/// Row r, column f:q, value v, at time 1.
const CELL: &str = "00000018 0000000f 00000001 0001 72 01 66 71 0000000000000001 04 76";

/// The options of the captured clients.
fn client_options(codec: i32) -> Options {
    let mut options = Options::new(SocketType::Dealer);
    (options.hbase_user, options.hbase_client_version) = ("u".into(), String::new());
    options.hbase_codec = codec;
    options
}

fn server() -> End {
    server_with(|_| {})
}

fn server_with(adjust: impl FnOnce(&mut Options)) -> End {
    let mut options = Options::new(SocketType::Router);
    adjust(&mut options);
    End::new(Server::new(&options))
}

/// A client whose hello has gone.
fn client(options: &Options) -> End {
    let mut client = End::new(Client::new(options));
    client.sent();
    client
}

/// A client, and a server that has accepted its hello.
fn joined(options: &Options, mut server: End) -> (End, End) {
    let mut client = End::new(Client::new(options));
    server.feed(&client.sent()).unwrap();
    (client, server)
}

fn record(kind: Kind, sequence: u64, codec: u8, parts: &[&str]) -> Seen {
    let parts: Vec<_> = parts.iter().map(|part| bytes(part)).collect();
    Seen { extras: Extras { codec, ..Extras::default() }, ..Seen::new(kind, sequence, &parts) }
}

/// The calls that `wire` fails, and the exception that ends the connection, as a client sees them.
fn heard(wire: &[u8]) -> (Vec<(u64, Exception)>, Option<Exception>) {
    let mut client = client(&client_options(0));
    let fatal = client.feed(wire).err().map(|fault| fault.0.exception.unwrap());
    let failed = client.received_replies().into_iter();
    (
        failed.map(|reply| (reply.sequence, (*reply.extras.exception.unwrap()).clone())).collect(),
        fatal,
    )
}
