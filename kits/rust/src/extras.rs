//! What an answer carries beside its outcome. It is kept outside the handler, so that it is sent
//! however the handler ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lf_protocol::slots::CostLine;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Who a call acts as at the provider. It has no `Debug`, so that no log holds it by accident.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    /// Which of the manifest's `credentials` it is.
    pub name: String,
    /// Its values, by field name.
    pub fields: BTreeMap<String, String>,
}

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
        match &mut self.0.lock().credential_update {
            Some(earlier) => earlier.fields.extend(changed.fields),
            none => *none = Some(changed),
        }
    }

    /// `sent`, with the changes so far.
    pub fn updated(&self, mut sent: Credential) -> Credential {
        if let Some(changed) = &self.0.lock().credential_update {
            sent.fields.extend(changed.fields.clone());
        }
        sent
    }

    pub fn charge(&self, microdollars: u64, label: String) {
        self.0.lock().cost.push(CostLine { microdollars: microdollars.into(), label });
    }

    /// Adds the lines of the `cost` in a JSON object, if it has one.
    pub fn charge_from_json(&self, json: &[u8]) {
        #[derive(Deserialize)]
        struct Billed {
            cost: Vec<CostLine>,
        }
        if let Ok(Billed { cost }) = serde_json::from_slice(json) {
            self.0.lock().cost.extend(cost);
        }
    }

    pub fn take_cost(&self) -> Vec<CostLine> {
        std::mem::take(&mut self.0.lock().cost)
    }

    pub fn retry_after(&self, delay: Duration) {
        let mut keys = self.0.lock();
        keys.retry_after = Some(delay.as_secs_f64().max(keys.retry_after.unwrap_or(0.0)));
    }

    /// Adds the extras to an answer's body, which is a JSON object, without reading its result
    /// again.
    pub fn append_to(&self, mut answer: Vec<u8>) -> Vec<u8> {
        let keys = self.0.lock();
        if keys.credential_update.is_none() && keys.cost.is_empty() && keys.retry_after.is_none() {
            return answer;
        }
        answer.pop();
        let start = answer.len();
        // Neither strings, numbers nor a `Vec` can make this fail.
        let _ = serde_json::to_writer(&mut answer, &*keys);
        answer[start] = b',';
        answer
    }
}
