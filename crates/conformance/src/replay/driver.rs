//! Makes each caller wait for its request's turn, and gives up when nothing progresses.

use std::collections::HashMap;
use std::time::Duration;

use lf_api::runs::Ending;
use lf_call::recording::Exchange;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::conversation::{Conversation, Divergence, ReplayRequest, Ticket, Verdict};
use super::script::Script;

/// After this many quiet periods, a request is taken to wait for one that will never come.
const QUIET_PERIODS: u32 = 2;

type Reply = Result<Exchange, Divergence>;

/// A [`Conversation`] with a timeout, shared by every connection.
pub struct Replay {
    state: Mutex<State>,
    stall_timeout: Duration,
}

struct State {
    conversation: Conversation,
    callers: HashMap<Ticket, oneshot::Sender<Reply>>,
    last_progress: Instant,
}

impl Replay {
    pub fn new(script: Script, quiet_period: Duration) -> Self {
        let conversation = Conversation::new(script);
        let state = State { conversation, callers: HashMap::new(), last_progress: Instant::now() };
        Self { state: state.into(), stall_timeout: quiet_period * QUIET_PERIODS }
    }

    /// Returns the request's counterpart once its turn comes. A cancelled request still counts.
    pub async fn ask(&self, request: ReplayRequest) -> Reply {
        let (caller, mut reply) = oneshot::channel();
        {
            let state = &mut *self.state.lock();
            state.callers.insert(state.conversation.ask(request)?, caller);
            state.last_progress = Instant::now();
            while let Some((ticket, counterpart)) = state.conversation.serve_next() {
                if let Some(caller) = state.callers.remove(&ticket) {
                    let _ = caller.send(Ok(counterpart.clone()));
                }
            }
        }
        loop {
            let since = self.state.lock().last_progress;
            if let Ok(reply) = timeout_at(since + self.stall_timeout, &mut reply).await {
                return reply.unwrap_or_else(|_| Err(Divergence("the replay has ended".into())));
            }
            let mut state = self.state.lock();
            if state.last_progress == since {
                state.give_up();
            }
        }
    }

    pub(super) fn has(&self, request: &ReplayRequest) -> bool {
        self.state.lock().conversation.has(request)
    }

    /// Compares the ending of the next run with the recorded ending.
    pub fn end(&self, ending: &Ending) -> Result<(), Divergence> {
        self.state.lock().conversation.end(ending)
    }

    /// Refuses the requests that still wait, and judges the whole replay.
    pub fn verdict(&self) -> Verdict {
        let mut state = self.state.lock();
        state.give_up();
        state.conversation.verdict()
    }
}

impl State {
    fn give_up(&mut self) {
        for (ticket, divergence) in self.conversation.give_up() {
            if let Some(caller) = self.callers.remove(&ticket) {
                // A caller that has left needs no answer.
                let _ = caller.send(Err(divergence));
            }
        }
    }
}
