//! The kinds of work that wait in the store, and the name of each one's queue.

use std::fmt;

/// What the names of all listens' queues start with.
pub const LISTENS: &str = "listen/";

/// One queue. Each has a worker of its own, so that none delays another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Duty {
    /// A listen's receipts.
    Deliver(String),
    /// A listen's next poll, or the next tick of its schedule trigger.
    Poll(String),
    /// The next run of a module's periodic task.
    Periodic { module: String, task: String },
    /// A module's awaits.
    Awaits(String),
}

impl Duty {
    pub fn of(queue: &str) -> Option<Self> {
        let (kind, name) = queue.split_once('/')?;
        match kind {
            "listen" => Some(Self::Deliver(name.into())),
            "poll" => Some(Self::Poll(name.into())),
            "periodic" => {
                let (module, task) = name.split_once('/')?;
                Some(Self::Periodic { module: module.into(), task: task.into() })
            }
            "awaits" => Some(Self::Awaits(name.into())),
            _ => None,
        }
    }

    pub fn queue(&self) -> String {
        self.to_string()
    }
}

impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deliver(listen) => write!(f, "{LISTENS}{listen}"),
            Self::Poll(listen) => write!(f, "poll/{listen}"),
            Self::Periodic { module, task } => write!(f, "periodic/{module}/{task}"),
            Self::Awaits(module) => write!(f, "awaits/{module}"),
        }
    }
}
