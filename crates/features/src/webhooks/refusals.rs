//! Counts, logs and remembers the deliveries that were refused.
//!
//! Anyone can cause a refusal, so nothing here touches the disk, no body is kept, and the memory
//! grows only with the number of webhooks.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use lf_api::webhooks::{WebhookDelivery, WebhookDeliveryState, WebhookRefusals};
use lf_supervisor::logs::LimitedLog;
use parking_lot::Mutex;

use super::webhook::Webhook;
use crate::queues::stored;

/// How many refusals are remembered for each webhook and cause, so that a flood of one kind hides
/// no other.
const MAX_REMEMBERED: usize = 10;
const MAX_TEXT_LENGTH: usize = 300;
const LOG: LimitedLog = LimitedLog { topic: "refused webhook deliveries", max_alike: 2 };

/// A webhook's module and entry, and a cause.
type Kind = (String, String, String);

#[derive(Default)]
struct Recent {
    count: u64,
    latest: VecDeque<WebhookDelivery>,
}

#[derive(Default)]
pub struct Refusals(Mutex<BTreeMap<Kind, Recent>>);

impl Refusals {
    /// `cause` is one of the host's own words. There is no `hook` if the `path` named none.
    pub fn record(
        &self,
        hook: Option<&Webhook>,
        path: &str,
        cause: &str,
        reason: &str,
    ) -> WebhookDelivery {
        let [path, reason] =
            [path, reason].map(|text| &text[..text.floor_char_boundary(MAX_TEXT_LENGTH)]);
        let module = hook.map(|hook| hook.module.name());
        LOG.warn(module, cause, || format!("webhook {path}: refused as `{cause}`: {reason}"));
        let module = module.unwrap_or_default().to_owned();
        let entry = hook.map(|hook| hook.entry.clone()).unwrap_or_default();
        let kind = (module.clone(), entry.clone(), cause.to_owned());
        let delivery = WebhookDelivery {
            id: format!("ref_{}", stored::fresh_name()),
            module,
            entry,
            received_at: Timestamp::now(),
            state: WebhookDeliveryState::Refused,
            cause: Some(cause.into()),
            error: Some(hook.map_or_else(|| format!("{path}: {reason}"), |_| reason.into())),
            ..WebhookDelivery::default()
        };
        let mut kinds = self.0.lock();
        let recent = kinds.entry(kind).or_default();
        recent.count += 1;
        recent.latest.push_front(delivery.clone());
        recent.latest.truncate(MAX_REMEMBERED);
        delivery
    }

    pub fn counts(&self) -> Vec<WebhookRefusals> {
        let count = |(kind, Recent { count, latest }): (&Kind, &Recent)| {
            let (module, entry, cause) = kind.clone();
            let error = latest.front().and_then(|last| last.error.clone()).unwrap_or_default();
            WebhookRefusals { module, entry, cause, count: *count, error }
        };
        self.0.lock().iter().map(count).collect()
    }

    pub fn latest(&self) -> Vec<WebhookDelivery> {
        self.0.lock().values().flat_map(|recent| recent.latest.iter().cloned()).collect()
    }
}
