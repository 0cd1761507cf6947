//! Answers from a recording, and says whether what was asked conforms to it.

mod compare;
mod conversation;
mod recorded_module;
mod script;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use conversation::{Conversation, Ticket};
pub use conversation::{ReplayRequest, Verdict};
use lf_api::runs::Ending;
use lf_call::recording::Exchange;
use parking_lot::Mutex;
pub use recorded_module::RecordedModule;
pub use script::Script;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

/// How many quiet spells show that a request is waiting for one that will never come.
const SPELLS: u32 = 2;

/// Why a request is not answered.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Divergence(pub String);

type Reply = Result<Exchange, Divergence>;

/// A [`Conversation`] on the clock, shared by every connection.
pub struct Replay {
    state: Mutex<State>,
    patience: Duration,
}

struct State {
    conversation: Conversation,
    callers: HashMap<Ticket, oneshot::Sender<Reply>>,
    last_progress: Instant,
}

impl Replay {
    pub fn new(script: Script, quiet_spell: Duration) -> Self {
        let conversation = Conversation::new(script);
        let state = State { conversation, callers: HashMap::new(), last_progress: Instant::now() };
        Self { state: state.into(), patience: quiet_spell * SPELLS }
    }

    /// The request's counterpart, once it is its turn. A caller that leaves has still asked.
    pub async fn ask(&self, asked: ReplayRequest) -> Reply {
        let (caller, mut reply) = oneshot::channel();
        {
            let state = &mut *self.state.lock();
            state.callers.insert(state.conversation.ask(asked)?, caller);
            state.last_progress = Instant::now();
            while let Some((ticket, counterpart)) = state.conversation.serve_next() {
                if let Some(caller) = state.callers.remove(&ticket) {
                    let _ = caller.send(Ok(counterpart.clone()));
                }
            }
        }
        loop {
            let since = self.state.lock().last_progress;
            if let Ok(reply) = timeout_at(since + self.patience, &mut reply).await {
                return reply.unwrap_or_else(|_| Err(Divergence("the replay has ended".into())));
            }
            let mut state = self.state.lock();
            if state.last_progress == since {
                state.give_up();
            }
        }
    }

    /// Holds the ending of the next run to the recorded one.
    pub fn end(&self, ending: &Ending) -> Result<(), Divergence> {
        self.state.lock().conversation.end(ending)
    }

    /// Refuses the requests that still wait, and judges the whole.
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
