//! Finds the record type of an event, by its module's `listEventTypes`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lf_api::push::Event;
use lf_base::json;
use lf_call::modules::Module;
use lf_call::path::CallPath;
use lf_config::Listen;
use lf_protocol::methods::{EventType, ListEventTypes};
use lf_protocol::slots::same_json;
use parking_lot::Mutex;

/// A module that is waiting for the answer to its push may be unable to answer a call, so its
/// events wait only this long for one.
pub const PUSHER_TIMEOUT: Duration = Duration::from_secs(2);

/// A module, and the connection that it is called as.
type Source = (String, Option<String>);

pub struct EventTypes {
    calls: Arc<CallPath>,
    last_known: Mutex<HashMap<Source, Arc<[EventType]>>>,
}

impl EventTypes {
    pub fn new(calls: Arc<CallPath>) -> Self {
        Self { calls, last_known: Mutex::default() }
    }

    /// Falls back on the last answer if the module cannot be asked, so that no event is lost.
    pub async fn load(&self, module: &Arc<Module>, listen: &Listen) -> Arc<[EventType]> {
        let manifest = module.manifest().unwrap_or_default();
        let source = (listen.module.clone(), listen.using.clone());
        if manifest.offers("listEventTypes") && !module.view().serving.is_empty() {
            let mut caller = self.calls.caller(module, listen.using.as_deref());
            caller.options.timeout = Some(PUSHER_TIMEOUT);
            match caller.cached(&ListEventTypes {}).await {
                Ok(types) => drop(self.last_known.lock().insert(source.clone(), types.into())),
                Err(error) => tracing::warn!("listen `{}`: listEventTypes: {error}", listen.name),
            }
        }
        self.last_known.lock().get(&source).cloned().unwrap_or_default()
    }
}

pub fn record_type<'t>(event: &Event<'_>, types: &'t [EventType]) -> Option<&'t String> {
    let tagged = types.iter().find(|candidate| Some(&candidate.tag) == event.head.tag.as_ref());
    let matching = |candidate: &'t EventType| {
        let test = candidate.r#match.as_ref()?;
        let found = json::at(event.head.payload?, test.path.split('.'))?;
        same_json(found, &json::raw(&test.equals)).then_some(&candidate.position_type)
    };
    tagged.map(|tagged| &tagged.position_type).or_else(|| types.iter().find_map(matching))
}
