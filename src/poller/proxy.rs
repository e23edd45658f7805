//! Relaying records both ways between two sockets.

use super::Source;
use super::set::Set;
use crate::error::Result;
use crate::message::{Message, run_free_functions};
use crate::runtime::ready;
use crate::socket::Socket;
use crate::sys::Time;

/// Records moved one way before the other gets its turn.
const BURST: usize = 1024;

struct Direction {
    from: Socket,
    to: Socket,
    /// A record that `to` had no room for. This direction pauses until it has.
    held: Vec<Message>,
}

impl Direction {
    fn relay(&mut self, capture: Option<Socket>) -> Result<()> {
        for _ in 0..BURST {
            if self.held.is_empty() {
                if !self.from.take_relayed(&mut self.held)? {
                    break;
                }
                if let Some(capture) = capture {
                    capture.put_relayed_waiting(&mut self.held.clone())?;
                }
            }
            if !self.to.put_relayed(&mut self.held)? {
                break;
            }
            self.held.clear();
        }
        Ok(())
    }

    /// What this direction waits for on `socket`.
    fn mask(&self, socket: Socket) -> i16 {
        match self.held.is_empty() {
            true if self.from.raw() == socket.raw() => ready::IN,
            false if self.to.raw() == socket.raw() => ready::PROGRESS,
            _ => 0,
        }
    }
}

/// Returns only when a socket fails, or their context ends.
pub fn proxy(frontend: Socket, backend: Socket, capture: Option<Socket>) -> Result<()> {
    let ends = [(frontend, backend), (backend, frontend)];
    let ends = &ends[..if frontend.raw() == backend.raw() { 1 } else { 2 }];
    let (mut set, mut directions, mut slots) = (Set::nested()?, Vec::new(), Vec::new());
    for &(from, to) in ends {
        slots.push((from, set.add(Source::Socket(from), ready::IN)?, ready::IN));
        directions.push(Direction { from, to, held: Vec::new() });
    }
    loop {
        directions.iter_mut().try_for_each(|direction| direction.relay(capture))?;
        run_free_functions();
        for (socket, slot, mask) in &mut slots {
            let wanted =
                directions.iter().fold(0, |mask, direction| mask | direction.mask(*socket));
            if std::mem::replace(mask, wanted) != wanted {
                set.modify(*slot, wanted)?;
            }
        }
        if set.wait(slots.len(), Time::NEVER)?.iter().any(|(_, events)| events & ready::ERR != 0) {
            slots.iter().try_for_each(|(socket, ..)| socket.socket_type().map(drop))?;
        }
    }
}
