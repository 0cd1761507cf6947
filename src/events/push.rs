//! The two doors that a module pushes to: `emit` and `wake`.

use std::collections::HashMap;
use std::sync::Arc;

use lf_protocol::slots::queue::{Commit, ItemState};
use lf_protocol::{EVENT, Malformed, Shape};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::intake::{Event, PUSHER_PATIENCE, Way, wakes};
use super::{EventError, Events};
use crate::config::Listen;
use crate::supervisor::Module;

/// The most bytes in a push.
pub const MAX_PUSH: usize = 1 << 20;
const MAX_ITEMS: usize = 1000;
const MAX_ISSUES: usize = 100;

impl Events {
    /// Keeps all of the events in `body` or none, and counts the new receipts.
    pub async fn emit(
        self: &Arc<Self>,
        module: &Arc<Module>,
        body: &[u8],
    ) -> Result<usize, EventError> {
        let events = items(body, "events", &EVENT, Event::read)?;
        let listens = self.listens_for_push(module).await;
        let commit = self.intake(module, &listens, &events, Way::Pushed).await?;
        let are_live =
            Vec::from_iter(commit.pushes.iter().map(|it| it.state == ItemState::Pending));
        let added = self.commit(commit).await?.into_iter().flatten();
        Ok(added.zip(are_live).filter(|&(is_new, is_live)| is_new && is_live).count())
    }

    /// A module may push before it has answered `manifest`, and may be unable to until the push is
    /// answered. Then no listen can be checked, and none may miss the events for that.
    async fn listens_for_push(&self, module: &Module) -> Vec<Arc<Listen>> {
        if module.manifest().is_none() {
            let _ = tokio::time::timeout(PUSHER_PATIENCE, module.ready()).await;
        }
        if let Some(manifest) = module.manifest() {
            return self.listens_on(module, &manifest);
        }
        self.plan().listens.values().filter(|it| it.module == module.name()).cloned().collect()
    }

    /// Makes due every await that is parked on one of the keys in `body`, and counts the keys.
    pub async fn wake(self: &Arc<Self>, module: &Module, body: &[u8]) -> Result<usize, EventError> {
        let keys = items(body, "keys", &Shape::Text, String::deserialize)?;
        self.commit(Commit { wakes: wakes(module.name(), &keys), ..Commit::default() }).await?;
        Ok(keys.len())
    }
}

/// How many events or keys the door named `door` would take from `body`, or why it would refuse.
pub fn check_push(door: &str, body: &[u8]) -> Result<usize, EventError> {
    match door {
        "emit" => items(body, "events", &EVENT, Event::read).map(|events| events.len()),
        _ => items(body, "keys", &Shape::Text, String::deserialize).map(|keys| keys.len()),
    }
}

/// The list at `key`, or everything that is wrong with it.
fn items<'a, T>(
    body: &'a [u8],
    key: &str,
    shape: &Shape,
    read: impl Fn(&'a RawValue) -> serde_json::Result<T>,
) -> Result<Vec<T>, EventError> {
    let issue =
        |path: &str, problem: String| Malformed { method: None, path: path.into(), problem };
    let refuse = |path, problem| EventError::Issues(vec![issue(path, problem)]);
    let keys: HashMap<String, &RawValue> =
        serde_json::from_slice(crate::json::without_bom(body))
            .map_err(|error| refuse("body", format!("expected a JSON object: {error}")))?;
    let list = keys.get(key).and_then(|&list| Vec::<&RawValue>::deserialize(list).ok());
    let list = (list.filter(|list| (1..=MAX_ITEMS).contains(&list.len())))
        .ok_or_else(|| refuse(key, format!("expected an array of 1 to {MAX_ITEMS} items")))?;
    let (mut items, mut issues) = (Vec::with_capacity(list.len()), Vec::new());
    for (index, item) in list.into_iter().enumerate() {
        let checked = shape.check("", item);
        match checked.and_then(|()| read(item).map_err(|error| issue("", error.to_string()))) {
            Ok(item) => items.push(item),
            Err(Malformed { path, problem, .. }) => {
                issues.push(issue(format!("{key}[{index}].{path}").trim_end_matches('.'), problem));
            }
        }
    }
    issues.truncate(MAX_ISSUES);
    if issues.is_empty() { Ok(items) } else { Err(EventError::Issues(issues)) }
}
