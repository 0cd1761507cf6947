//! What decides a module's subscriptions beside its listens: its pending awaits, and the connection
//! that its listens without `using` have subscribed as.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::changes::Connections;
use super::feed::Feed;

/// What one or more awaits need a webhook for.
#[derive(Clone, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Need {
    pub using: Option<String>,
    /// `None` for an await on an edge, which any event may wake.
    pub trigger: Option<String>,
    /// For an await on a listenable edge, which has a webhook of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feed: Option<Feed>,
}

impl From<Feed> for Need {
    fn from(feed: Feed) -> Self {
        Self { using: feed.using.clone(), trigger: None, feed: Some(feed) }
    }
}

/// This host's copy of what the store holds, by module.
#[derive(Default)]
pub struct Interests {
    needs: Mutex<HashMap<String, BTreeSet<Need>>>,
    pinned: Mutex<HashMap<String, Option<String>>>,
}

impl Interests {
    pub fn needs(&self, module: &str) -> BTreeSet<Need> {
        self.needs.lock().get(module).cloned().unwrap_or_default()
    }

    /// Replaces the needs of these connections.
    pub fn set_needs(&self, module: &str, connections: &Connections, needs: BTreeSet<Need>) {
        let mut all = self.needs.lock();
        let own = all.entry(module.into()).or_default();
        own.retain(|need| !connections.contains(need.using.as_deref()));
        own.extend(needs);
    }

    /// Says whether the need is new.
    pub fn add_need(&self, module: &str, need: Need) -> bool {
        self.needs.lock().entry(module.into()).or_default().insert(need)
    }

    /// The connection that stands in for a missing `using`.
    pub fn pinned(&self, module: &str) -> Option<String> {
        self.pinned.lock().get(module)?.clone()
    }

    pub fn pin(&self, module: &str, connection: Option<String>) {
        self.pinned.lock().insert(module.into(), connection);
    }
}
