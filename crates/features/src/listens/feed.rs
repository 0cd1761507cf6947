//! What listens and awaits on an edge share: one poll or one subscription. Free of I/O.

use std::collections::HashMap;
use std::sync::Arc;

use lf_base::json;
use lf_config::{Listen, ListenEdge};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::queues::stored;

/// One stream of arrivals that a module is asked for.
#[derive(Clone, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Feed {
    /// `None` if the module takes no connection.
    pub using: Option<String>,
    pub edge: String,
    /// As JSON text.
    pub filter: Option<String>,
    pub scope: Option<String>,
}

impl Feed {
    pub fn of(edge: &ListenEdge, using: Option<String>) -> Self {
        let filter = edge.filter.as_ref().map(Value::to_string);
        Self { using, edge: edge.name.clone(), filter, scope: edge.scope.clone() }
    }

    /// Names the edge, filter and scope, in whatever order the filter's keys are written.
    pub fn digest(&self) -> String {
        let mut filter = self.filter().unwrap_or_default();
        filter.sort_all_objects();
        stored::name_for([json::raw(&(&self.edge, filter, &self.scope)).get()])
    }

    /// Equal for feeds that are shared.
    pub fn name(&self) -> String {
        stored::name_for([self.using.as_deref().unwrap_or_default(), &self.digest()])
    }

    /// The params with which every call about the feed names it.
    pub fn params(&self) -> json::Object {
        let mut params = json::Object::default();
        params.set("edge", json::raw(&self.edge));
        self.filter().inspect(|filter| params.set("filter", json::raw(filter)));
        self.scope.as_ref().inspect(|scope| params.set("scope", json::raw(scope)));
        params
    }

    /// Whether this would be the listen's feed, for some choice of a missing `using`.
    pub fn may_serve(&self, listen: &Listen) -> bool {
        let is_same = |own: &ListenEdge| {
            (own.name == self.edge && own.scope == self.scope)
                && own.filter.clone().unwrap_or_default() == self.filter().unwrap_or_default()
        };
        (listen.using.is_none() || listen.using == self.using)
            && listen.edge.as_ref().is_some_and(is_same)
    }

    fn filter(&self) -> Option<Value> {
        serde_json::from_str(self.filter.as_ref()?).ok()
    }
}

/// How a feed's arrivals are asked for.
#[derive(Clone, Copy, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// They come unasked: at the `wake` door, or at a webhook that is registered by hand.
    Push,
    Poll,
    Subscription,
}

struct Resolution {
    listen: Arc<Listen>,
    /// What was last found, which an error leaves in place.
    found: Option<(Feed, Transport)>,
    error: Option<String>,
}

/// The feed of each listen on an edge, by the listen's name. Only the module's catalog can tell it.
#[derive(Default)]
pub struct Feeds(Mutex<HashMap<String, Resolution>>);

impl Feeds {
    /// Takes note of an attempt to find the listen's feed, and logs a new failure.
    pub fn report(&self, listen: &Arc<Listen>, outcome: anyhow::Result<(Feed, Transport)>) {
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if let Some(new) = error.as_ref().filter(|_| error != self.error(listen)) {
            tracing::error!("listen `{}`: {new}", listen.name);
        }
        let found = outcome.ok().or_else(|| self.get(listen));
        let resolution = Resolution { listen: Arc::clone(listen), found, error };
        self.0.lock().insert(listen.name.clone(), resolution);
    }

    pub fn get(&self, listen: &Listen) -> Option<(Feed, Transport)> {
        self.0.lock().get(&listen.name).filter(|last| *last.listen == *listen)?.found.clone()
    }

    pub fn forget(&self, listen: &str) {
        self.0.lock().remove(listen);
    }

    pub fn error(&self, listen: &Listen) -> Option<String> {
        self.0.lock().get(&listen.name).filter(|last| *last.listen == *listen)?.error.clone()
    }
}
