//! Holds calls within their modules' declared limits, and within the pauses that providers ask for.
//!
//! The limiter slot counts, and never waits. The waiting is done here: each caller has a `queue`,
//! in which only the first call asks the limiter. A module that counts its own requests gets a
//! `ticket` for the limits door instead.

mod account;
mod margin;
mod queue;
mod rule;
mod ticket;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use account::{Account, Permit};
use lf_base::json;
use lf_config::Source;
use lf_protocol::slots::Limiter;
use lf_protocol::{CallError, LimitScope};
use parking_lot::Mutex;
use queue::WaitQueue;
use rule::{LocalUsage, Rule};
use serde_json::value::RawValue;
use ticket::{Ticket, TicketHolder, Tickets};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::modules::{HostInfo, Instance, Module};

pub struct Limits {
    limiter: Arc<dyn Limiter>,
    tasks: TaskTracker,
    team: String,
    /// By caller. A caller that has never been limited or throttled has no queue.
    queues: Mutex<HashMap<String, Arc<WaitQueue>>>,
    /// By bucket.
    usage: Mutex<HashMap<String, Arc<LocalUsage>>>,
    tickets: Arc<Tickets>,
}

/// Permission to make one call. Dropping it releases whatever the call held.
#[derive(Default)]
pub(crate) struct Admission {
    _permit: Option<Permit>,
    ticket: Option<Ticket>,
}

impl Admission {
    /// The request's `hostLimits`, for a module that counts its own requests.
    pub fn host_limits(&self, host_info: &HostInfo, module: &str) -> Option<Box<RawValue>> {
        let ticket = self.ticket.as_ref()?.secret.expose();
        let url = host_info.door_url(module, "limits");
        Some(json::raw(&serde_json::json!({ "url": url, "ticket": ticket })))
    }
}

impl Limits {
    pub fn new(limiter: Arc<dyn Limiter>, team: String) -> Self {
        let (tasks, tickets) = (TaskTracker::new(), Arc::default());
        Self { limiter, tasks, team, queues: Mutex::default(), usage: Mutex::default(), tickets }
    }

    /// Whether calls to `instance` have to be admitted at all.
    pub(crate) fn apply_to(&self, instance: &Instance, connection: Option<&str>) -> bool {
        let has_queue = |queues: &HashMap<_, _>| {
            !queues.is_empty() && queues.contains_key(&caller(instance, connection))
        };
        !instance.manifest.limits.is_empty()
            || uses_door(instance)
            || has_queue(&self.queues.lock())
    }

    /// Waits for the call's turn. Fails as soon as it is known that this cannot come by `deadline`.
    pub(crate) async fn admit(
        &self,
        module: &Module,
        instance: &Instance,
        connection: Option<&str>,
        deadline: Instant,
    ) -> Result<Admission, CallError> {
        let account = Arc::new(self.account(instance, connection));
        // A module that uses the door has its requests counted there, so the call waits only for a
        // throttle.
        let uncounted = || Arc::new(Account { rules: Vec::new(), ..Account::clone(&account) });
        let payer = if uses_door(instance) { uncounted() } else { Arc::clone(&account) };
        let acquire = payer.acquire(module, deadline);
        let permit = payer.queue.run_in_turn(module, deadline, acquire).await?;
        let ticket = uses_door(instance).then(|| self.tickets.issue(module.name(), account));
        Ok(Admission { _permit: permit, ticket })
    }

    /// Sends no further call as this caller for `pause`.
    pub(crate) fn throttle(&self, instance: &Instance, connection: Option<&str>, pause: Duration) {
        drop(self.account(instance, connection).throttle(pause));
    }

    /// The call that holds `ticket` for `module`'s door.
    pub fn holder(&self, module: &str, ticket: &[u8]) -> Option<Arc<TicketHolder>> {
        self.tickets.holder(module, ticket)
    }

    /// Returns when the limiter has been told of every release and throttle so far.
    pub async fn settled(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn account(&self, instance: &Instance, connection: Option<&str>) -> Account {
        let Instance { spec, manifest, .. } = instance;
        let (module, caller) = (identity(instance), caller(instance, connection));
        let rule = |(index, limit): (usize, &lf_protocol::Limit)| {
            let key = match limit.scope {
                LimitScope::Team => format!("{module}/team:{}/{index}", self.team),
                LimitScope::Install => format!("{module}/install:{}/{index}", spec.name),
                LimitScope::Credential => format!("{caller}/{index}"),
                // `Module` is the widest scope, so it is also the safe choice for an unknown one.
                _ => format!("{module}/module/{index}"),
            };
            let usage = Arc::clone(self.usage.lock().entry(key.clone()).or_default());
            Rule { key, limit: limit.clone(), usage }
        };
        let rules = manifest.limits.iter().enumerate().map(rule).collect();
        let queue = Arc::clone(self.queues.lock().entry(caller.clone()).or_default());
        let (limiter, tasks) = (Arc::clone(&self.limiter), self.tasks.clone());
        Account { limiter, tasks, caller, queue, rules, max_hold: spec.timeouts.call }
    }
}

/// Two installs of one module share its `module` and `team` buckets.
fn identity(Instance { spec, manifest, .. }: &Instance) -> &str {
    manifest.adapter_type.as_ref().or(manifest.name.as_ref()).unwrap_or(&spec.name)
}

/// Who is queued and throttled: the connection that a call acts as, else the install.
fn caller(instance: &Instance, connection: Option<&str>) -> String {
    match connection {
        Some(name) => format!("{}/credential:{name}", identity(instance)),
        None => format!("{}/install:{}", identity(instance), instance.spec.name),
    }
}

fn uses_door(instance: &Instance) -> bool {
    instance.manifest.host_limits && matches!(instance.spec.source, Source::Local(_))
}
