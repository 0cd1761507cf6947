//! Holds calls within their modules' declared limits, and within the quiet that providers ask for.
//!
//! The limiter slot counts, and never waits. The waiting is here: each caller has a `gate`, where
//! calls queue in order and only the first asks. A module that counts its own requests gets a
//! `ticket` for the limits door instead.

mod account;
mod gate;
mod margin;
mod ticket;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use account::{Account, Counter, Permit, Rule, Tally};
use gate::Gate;
use lf_config::Source;
use lf_protocol::slots::Limiter;
use lf_protocol::{CallError, LimitScope};
use parking_lot::Mutex;
use ticket::{Holder, Ticket, Tickets};
use tokio::time::Instant;

use crate::modules::{Instance, Module};

pub struct Limits {
    counter: Counter,
    team: String,
    /// By caller. One that has never been limited or throttled has none.
    gates: Mutex<HashMap<String, Arc<Gate>>>,
    /// By bucket.
    tallies: Mutex<HashMap<String, Arc<Tally>>>,
    tickets: Arc<Tickets>,
}

/// Leave to make one call. Dropping it gives back whatever the call held.
pub enum Pass {
    Free,
    Counted(Permit),
    Door(Ticket),
}

impl Limits {
    pub fn new(limiter: Arc<dyn Limiter>, team: String) -> Self {
        let (gates, tallies, tickets) = Default::default();
        Self { counter: Counter::new(limiter), team, gates, tallies, tickets }
    }

    /// Whether calls to `instance` need a [`Pass`] at all.
    pub fn apply_to(&self, instance: &Instance, connection: Option<&str>) -> bool {
        let has_gate = |gates: &HashMap<_, _>| {
            !gates.is_empty() && gates.contains_key(&caller(instance, connection))
        };
        !instance.manifest.limits.is_empty() || uses_door(instance) || has_gate(&self.gates.lock())
    }

    /// Waits its turn. Fails at once if it is known that the turn cannot come by `deadline`.
    pub async fn admit(
        &self,
        module: &Module,
        instance: &Instance,
        connection: Option<&str>,
        deadline: Instant,
    ) -> Result<Pass, CallError> {
        let account = Arc::new(self.account(instance, connection));
        if uses_door(instance) {
            // Its requests are counted one by one, so the call itself waits only for quiet.
            let uncounted = Arc::new(Account { rules: Vec::new(), ..Account::clone(&account) });
            gate::pass(&uncounted, module, deadline).await?;
            return Ok(Pass::Door(self.tickets.issue(module.name(), account)));
        }
        gate::pass(&account, module, deadline).await.map(Pass::Counted)
    }

    /// Sends no further call as this caller for `quiet`.
    pub fn throttle(&self, instance: &Instance, connection: Option<&str>, quiet: Duration) {
        drop(self.account(instance, connection).throttle(quiet));
    }

    /// The call that holds `ticket` for `module`'s door.
    pub fn holder(&self, module: &str, ticket: &[u8]) -> Option<Arc<Holder>> {
        self.tickets.holder(module, ticket)
    }

    /// Returns when the limiter has heard of every release and throttle so far.
    pub async fn settled(&self) {
        self.counter.settled().await;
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
            let tally = Arc::clone(self.tallies.lock().entry(key.clone()).or_default());
            Rule { key, limit: limit.clone(), tally }
        };
        let rules = manifest.limits.iter().enumerate().map(rule).collect();
        let gate = Arc::clone(
            self.gates.lock().entry(caller.clone()).or_insert_with(|| Gate::new(caller)),
        );
        Account { counter: self.counter.clone(), gate, rules, hold: spec.timeouts.call }
    }
}

/// Two installs of one module share its `module` and `team` buckets.
fn identity(Instance { spec, manifest, .. }: &Instance) -> &str {
    manifest.adapter_type.as_ref().or(manifest.name.as_ref()).unwrap_or(&spec.name)
}

/// What a throttle closes: the connection that a call acts as, else the install.
fn caller(instance: &Instance, connection: Option<&str>) -> String {
    match connection {
        Some(name) => format!("{}/credential:{name}", identity(instance)),
        None => format!("{}/install:{}", identity(instance), instance.spec.name),
    }
}

fn uses_door(instance: &Instance) -> bool {
    instance.manifest.host_limits && matches!(instance.spec.source, Source::Local(_))
}
