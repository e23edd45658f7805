//! A request whose thread waits for its own answer, which bypasses the completion queue.

use slab::Slab;

use super::Socket;
use super::call::Call;
use super::state::Want;
use super::submit::{Obstacle, Outgoing, Submit};
use crate::error;
use crate::error::Result;
use crate::message::{Extras, Message, Parts};
use crate::sys::Time;

/// The threads that wait for answers. A request's `user_context` is its caller's key.
#[derive(Default)]
pub struct Callers(Slab<Caller>);

struct Caller {
    request_id: u64,
    answer: Option<(Extras, Parts)>,
}

impl Callers {
    /// Where the answer to this request goes, if it is a call's.
    #[inline]
    pub fn place_for(&mut self, id: u64, key: usize) -> Option<&mut Option<(Extras, Parts)>> {
        self.0.get_mut(key).filter(|caller| caller.request_id == id).map(|it| &mut it.answer)
    }

    #[inline]
    pub fn is_answered(&self, key: usize) -> bool {
        self.0[key].answer.is_some()
    }
}

impl Socket {
    /// An error means that the request never left, or that the socket has ended; how any other
    /// request fared is in its extras. The timeout also covers the wait for a peer with room.
    #[inline]
    pub fn call(
        self,
        target: Option<&[u8]>,
        parts: &mut [Message],
        timeout_ms: u32,
    ) -> Result<(Extras, Parts)> {
        let mut call = self.enter_informed()?;
        let mut request = call.outgoing_request(target, parts, timeout_ms)?;
        let key = match call.try_call(&mut request)? {
            Ok(key) => key,
            Err(obstacle) => call.call_waiting(&mut request, obstacle)?,
        };
        // The request's own timeout ends this wait.
        let waited = call.wait(Want::Answer(key), Time::NEVER);
        let answer = call.callers.0.remove(key).answer;
        answer.ok_or_else(|| waited.err().unwrap_or_else(|| error!(EIO, "a call lost its answer")))
    }
}

impl Call {
    #[inline]
    fn try_call(&mut self, request: &mut Outgoing<'_>) -> Result<Result<usize, Obstacle>> {
        // A DEALER that is said to wait settles on one peer, and any will do for a call.
        let (wait, key) = (request.target.is_some(), self.callers.0.vacant_key());
        let mut submit = Submit { wait, user_context: key, id: 0 };
        Ok(match self.try_submit(request, &mut submit)? {
            Some(obstacle) => Err(obstacle),
            None => Ok(self.callers.0.insert(Caller { request_id: submit.id, answer: None })),
        })
    }

    #[inline(never)]
    fn call_waiting(
        &mut self,
        request: &mut Outgoing<'_>,
        mut obstacle: Obstacle,
    ) -> Result<usize> {
        let deadline = Time::now().after_ms(request.head.extras.timeout_ms);
        request.has_waited = true;
        loop {
            self.wait(Want::Progress(self.progress), deadline)?;
            let left_ms = deadline.since(Time::now()).as_millis();
            if left_ms == 0 {
                return Err(obstacle.error(request, false).during("the request was never sent"));
            }
            request.head.extras.timeout_ms = left_ms as u32;
            match self.try_call(request)? {
                Ok(key) => return Ok(key),
                Err(still) => obstacle = still,
            }
        }
    }
}
