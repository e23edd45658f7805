//! What goes wrong in a storm.

use std::time::Duration;

use super::chronicle::{Sight, see, trace};
use super::program::TOPICS;
use super::world::{World, byte_limit, one_in, pick};
use crate::error::errno::{EADDRINUSE, ENOENT};
use crate::options::Opt;
use crate::options::SocketType::*;
use crate::sys::simulated::{Side, jump_to, kernel, now};

fn some_time() -> Duration {
    Duration::from_micros(fastrand::u64(..pick(&[2000, 2000, 40_000, 700_000])))
}

fn some_connection() -> Option<usize> {
    fastrand::choice(kernel(|kernel| kernel.established()))
}

impl World {
    /// Something that holds records up, but ends no connection.
    pub fn hinder(&mut self, host: usize) {
        let node = &mut self.nodes[host];
        match (fastrand::u32(..7), node.socket_type) {
            (0, _) => {
                let Some(connection) = some_connection() else { return };
                let (side, span) = (Side { connection, end: fastrand::usize(..2) }, some_time());
                trace!("{side:?} stalls for {span:?}");
                kernel(|kernel| kernel[side].stalled_until = now() + span);
            }
            (1, _) => jump_to(now() + some_time()),
            (2, _) => {
                let (opt, limit) = (pick(&[Opt::Sndhwm, Opt::Rcvhwm]), byte_limit());
                trace!("node {host} sets {opt} to {}", u64::from_ne_bytes(limit));
                node.socket.set_options(&[(opt, &limit)]).unwrap();
            }
            (3 | 4, Dealer | Router) => {
                let paused = one_in(3);
                trace!("node {host} sets paused to {paused}");
                node.socket.set_paused(paused).unwrap();
            }
            (5, Dealer | Router) => {
                let weight = pick(&[0, 1, 100, 10_000]);
                trace!("node {host} sets its weight to {weight}");
                node.set(Opt::Weight, weight);
            }
            (6, Dealer | Router) => {
                let counters = node.socket.counters_json().unwrap();
                for peer in counters["peers"].as_array().unwrap() {
                    see(Sight::Pause, peer["paused"] == true);
                    see(Sight::WeightChange, peer["weight"] != 100);
                }
            }
            (_, Sub) => {
                let filter = pick(&TOPICS[1..]);
                trace!("node {host} toggles the filter {}", filter.escape_ascii());
                match node.filters.insert(filter) || !node.filters.remove(filter) {
                    true => node.socket.subscribe(filter).unwrap(),
                    false => node.socket.unsubscribe(filter).unwrap(),
                }
            }
            _ => {}
        }
    }

    /// Something that ends connections, or else undoes a removal.
    pub fn cut(&mut self, host: usize) {
        if !self.nodes[host].removed.is_empty() {
            return self.restore_endpoints(host);
        }
        let (cast, node, linger) = (self.cast, &mut self.nodes[host], pick(&[0, 3, 300]));
        let (role, neighbour) = (node.role, pick(&cast.neighbours(node.role)));
        node.set(Opt::Linger, linger);
        match fastrand::u32(..7) {
            0 if self.sleeper != Some(host) => {
                trace!("node {host} closes, with a linger of {linger}");
                node.close(linger);
                see(Sight::Restart, true);
                self.start(role);
            }
            1 if cast.roles[role].dials.contains(&neighbour) => {
                trace!("node {host} disconnects from role {neighbour}, with a linger of {linger}");
                node.socket.disconnect(&cast.address(neighbour)).unwrap();
                node.removed.insert(neighbour);
            }
            1 => {
                trace!("node {host} unbinds, with a linger of {linger}");
                node.socket.unbind(&cast.address(role)).unwrap();
                node.removed.insert(role);
            }
            2 => {
                let route = (node.socket_type == Router).then(|| fastrand::choice(node.routes()));
                let name = route.flatten().unwrap_or(cast.roles[neighbour].name.as_bytes().into());
                trace!("node {host} evicts {name:?}, with a linger of {linger}");
                if let Err(error) = node.socket.disconnect_peer(&name) {
                    assert!(matches!(error.errno(), ENOENT | EADDRINUSE), "{error}");
                }
            }
            _ => {
                let Some(connection) = some_connection() else { return };
                trace!("connection {connection} is reset");
                see(Sight::Reset, true);
                kernel(|kernel| kernel.reset(connection));
            }
        }
    }

    pub fn restore_endpoints(&mut self, host: usize) {
        let node = &mut self.nodes[host];
        while let Some(role) = node.removed.pop_first() {
            trace!("node {host} takes up the address of role {role} again");
            match role == node.role {
                true => node.socket.bind(&self.cast.address(role)).unwrap(),
                false => node.socket.connect(&self.cast.address(role)).unwrap(),
            }
        }
    }
}
