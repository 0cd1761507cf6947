//! What an answer carries beside its outcome. It is kept outside the handler, so that it is sent
//! however the handler ends.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lf_protocol::slots::CostLine;
use serde::{Deserialize, Serialize};

use crate::Credential;

/// One call's extras. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Extras(Arc<Mutex<Keys>>);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Keys {
    #[serde(skip_serializing_if = "Option::is_none")]
    credential_update: Option<Credential>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cost: Vec<CostLine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after: Option<f64>,
}

impl Extras {
    pub fn update_credential(&self, changed: Credential) {
        match &mut self.keys().credential_update {
            Some(earlier) => earlier.fields.extend(changed.fields),
            none => *none = Some(changed),
        }
    }

    /// `sent`, with the changes so far.
    pub fn updated(&self, mut sent: Credential) -> Credential {
        if let Some(changed) = &self.keys().credential_update {
            sent.fields.extend(changed.fields.clone());
        }
        sent
    }

    pub fn charge(&self, microdollars: u64, label: String) {
        self.keys().cost.push(CostLine { microdollars: microdollars.into(), label });
    }

    /// Adds the lines of the `cost` in a JSON object, if it has one.
    pub fn charge_as_in(&self, json: &[u8]) {
        #[derive(Deserialize)]
        struct Billed {
            cost: Vec<CostLine>,
        }
        if let Ok(Billed { cost }) = serde_json::from_slice(json) {
            self.keys().cost.extend(cost);
        }
    }

    pub fn take_cost(&self) -> Vec<CostLine> {
        std::mem::take(&mut self.keys().cost)
    }

    pub fn retry_after(&self, quiet: Duration) {
        let mut keys = self.keys();
        keys.retry_after = Some(quiet.as_secs_f64().max(keys.retry_after.unwrap_or(0.0)));
    }

    /// Adds the extras to an answer's body, which is a JSON object, without reading its result again.
    pub fn append_to(&self, mut answer: Vec<u8>) -> Vec<u8> {
        let keys = self.keys();
        if keys.credential_update.is_none() && keys.cost.is_empty() && keys.retry_after.is_none() {
            return answer;
        }
        answer.pop();
        let seam = answer.len();
        // Neither strings, numbers nor a `Vec` can make this fail.
        let _ = serde_json::to_writer(&mut answer, &*keys);
        answer[seam] = b',';
        answer
    }

    /// No handler's code runs under the lock, so a panic cannot leave the keys half changed.
    fn keys(&self) -> MutexGuard<'_, Keys> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
