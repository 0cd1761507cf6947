//! The two doors that a module pushes to: `emit` and `wake`.

use std::sync::Arc;

use lf_call::modules::Module;
use lf_config::Listen;
use lf_protocol::slots::queue::{Commit, ItemState};

use super::intake::{PUSHER_PATIENCE, Way, wakes};
use super::{EventError, Events};

impl Events {
    /// Keeps all of the events in `body` or none, and counts the new receipts.
    pub async fn emit(
        self: &Arc<Self>,
        module: &Arc<Module>,
        body: &[u8],
    ) -> Result<usize, EventError> {
        let events = lf_api::push::read_events(body).map_err(EventError::Issues)?;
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
        let keys = lf_api::push::read_keys(body).map_err(EventError::Issues)?;
        self.commit(Commit { wakes: wakes(module.name(), &keys), ..Commit::default() }).await?;
        Ok(keys.len())
    }
}
