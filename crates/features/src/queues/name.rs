//! The kinds of queue, and their names in the store.

use std::fmt;

pub const RECEIPTS_PREFIX: &str = "listen/";

/// Each queue has a worker of its own, so that no queue delays another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum QueueName {
    /// A listen's receipts.
    Receipts(String),
    /// A listen's next poll, or the next tick of its schedule trigger.
    Poll(String),
    /// The next run of a module's periodic task.
    Periodic { module: String, task: String },
    /// A module's awaits.
    Awaits(String),
}

impl QueueName {
    pub fn parse(queue: &str) -> Option<Self> {
        match queue.split_once('/')? {
            ("listen", listen) => Some(Self::Receipts(listen.into())),
            ("poll", listen) => Some(Self::Poll(listen.into())),
            ("periodic", rest) => {
                let (module, task) = rest.split_once('/')?;
                Some(Self::Periodic { module: module.into(), task: task.into() })
            }
            ("awaits", module) => Some(Self::Awaits(module.into())),
            _ => None,
        }
    }
}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Receipts(listen) => write!(f, "{RECEIPTS_PREFIX}{listen}"),
            Self::Poll(listen) => write!(f, "poll/{listen}"),
            Self::Periodic { module, task } => write!(f, "periodic/{module}/{task}"),
            Self::Awaits(module) => write!(f, "awaits/{module}"),
        }
    }
}
