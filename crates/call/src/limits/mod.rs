//! Holds calls within their modules' declared limits, and within the pauses that providers ask for.
//!
//! The limiter slot counts, and never waits. The waiting is done here: each caller has a `queue`,
//! in which only the first call asks the limiter, for itself and for `spares` for the calls behind
//! it. A module that counts its own requests gets a `ticket` for the limits door instead.

mod account;
mod margin;
mod queue;
mod rule;
mod spares;
mod throttles;
mod ticket;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use account::{Account, Permit};
use jiff::Timestamp;
use lf_api::status::ThrottleStatus;
use lf_base::{clock, json};
use lf_config::Source;
use lf_protocol::slots::{Limiter, Throttle};
use lf_protocol::{CallError, LimitScope, Manifest};
use parking_lot::Mutex;
use queue::WaitQueues;
use rule::{LocalUsage, Rule};
use serde_json::value::RawValue;
use spares::Spares;
pub use throttles::VERSION as THROTTLES_VERSION;
use throttles::{Owner, Throttled};
use ticket::{Ticket, TicketHolder, Tickets};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::modules::{HostInfo, Instance, Module};

pub struct Limits {
    limiter: Arc<dyn Limiter>,
    /// Only the bundled limiters are sure to count a bucket once if a request names it twice.
    is_bundled: bool,
    tasks: TaskTracker,
    team: String,
    queues: Arc<WaitQueues>,
    /// By scope and place in the manifest.
    usage: Mutex<HashMap<String, Arc<LocalUsage>>>,
    /// By caller.
    spares: Mutex<HashMap<String, Arc<Spares<Permit>>>>,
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
    pub fn new(
        limiter: Arc<dyn Limiter>,
        is_bundled: bool,
        team: String,
        state_dir: &Path,
    ) -> anyhow::Result<Self> {
        let (tasks, tickets) = (TaskTracker::new(), Arc::default());
        let queues = Arc::new(WaitQueues::open(state_dir)?);
        let (usage, spares) = Default::default();
        Ok(Self { limiter, is_bundled, tasks, team, queues, usage, spares, tickets })
    }

    /// Whether calls to `instance` have to be admitted at all.
    pub(crate) fn apply_to(&self, instance: &Instance, connection: Option<&str>) -> bool {
        !instance.manifest.limits.is_empty()
            || uses_door(instance)
            || self.queues.contains(|| caller(&instance.spec.name, &instance.manifest, connection))
    }

    /// Waits for the call's turn. Fails as soon as it is known that this cannot come by `deadline`.
    pub(crate) async fn admit(
        &self,
        module: &Module,
        instance: &Instance,
        connection: Option<&str>,
        deadline: Instant,
    ) -> Result<Admission, CallError> {
        let account = self.account(instance, connection);
        // A module that uses the door has its requests counted there, so the call waits only for a
        // throttle.
        let uncounted = || Arc::new(Account { rules: Vec::new(), ..Account::clone(&account) });
        let payer = if uses_door(instance) { uncounted() } else { Arc::clone(&account) };
        let _want = payer.want();
        let acquire = pin!(payer.acquire(module, deadline));
        let permit = payer.queue.run_in_turn(module, deadline, acquire).await?;
        let ticket = uses_door(instance).then(|| self.tickets.issue(module.name(), account));
        Ok(Admission { _permit: permit, ticket })
    }

    /// Sends no further call as this caller for `pause`.
    pub(crate) fn throttle(&self, instance: &Instance, connection: Option<&str>, pause: Duration) {
        drop(self.account(instance, connection).throttle(pause));
    }

    /// The throttles that this host has been asked for, in order of module and connection.
    pub fn throttles(&self) -> Vec<ThrottleStatus> {
        let status = |Throttled { owner: Owner { module, connection }, left, .. }| ThrottleStatus {
            module,
            connection,
            seconds_left: clock::millis(left).div_ceil(1000),
        };
        let mut all = Vec::from_iter(self.queues.throttled().into_iter().map(status));
        all.sort_by_cached_key(|status| (status.module.clone(), status.connection.clone()));
        all
    }

    /// Ends the throttles of `module` and of its `connections`, and returns how many this host had.
    /// The limiter may have more, from other hosts.
    pub async fn unthrottle(
        &self,
        module: &Module,
        connections: &[String],
    ) -> Result<u64, CallError> {
        let mut known = self.queues.throttled();
        known.retain(|throttled| throttled.owner.module == module.name());
        let mut callers = BTreeSet::from_iter(known.iter().map(|known| known.caller.clone()));
        let manifest = module.manifest();
        if let Some(manifest) = &manifest {
            let connections = connections.iter().map(|name| Some(name.as_str())).chain([None]);
            callers.extend(connections.map(|name| caller(module.name(), manifest, name)));
        }
        // The limiter comes first, since the calls that are woken ask it again at once.
        for key in callers.iter().cloned() {
            let throttle = Throttle { key, until: Timestamp::UNIX_EPOCH, replace: true };
            match self.limiter.throttle(throttle).await {
                // Calls to a module without limits do not depend on the limiter.
                Err(_) if manifest.as_ref().is_some_and(|known| known.limits.is_empty()) => break,
                outcome => outcome?,
            }
        }
        self.queues.clear(&callers);
        Ok(known.len() as u64)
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

    /// Lets the limiter store its exact counts, once no call is left.
    pub fn close(&self) {
        self.limiter.close();
    }

    fn account(&self, instance: &Instance, connection: Option<&str>) -> Arc<Account> {
        instance.by_connection.get(connection).unwrap_or_else(|| {
            let account = Arc::new(self.new_account(instance, connection));
            instance.by_connection.insert(connection, Arc::clone(&account));
            account
        })
    }

    fn new_account(&self, instance: &Instance, connection: Option<&str>) -> Account {
        let Instance { spec, manifest, .. } = instance;
        let (module, caller) =
            (identity(&spec.name, manifest), caller(&spec.name, manifest, connection));
        let rule = |(index, limit): (usize, &lf_protocol::Limit)| {
            let scope = match limit.scope {
                LimitScope::Team => format!("{module}/team:{}", self.team),
                LimitScope::Install => format!("{module}/install:{}", spec.name),
                LimitScope::Credential if connection.is_some() => caller.clone(),
                LimitScope::Credential => format!("{caller}/credential"),
                // `Module` is the widest scope, so it is also the safe choice for an unknown one.
                _ => format!("{module}/module"),
            };
            let own = format!("{scope}/{index}");
            let usage = Arc::clone(self.usage.lock().entry(own.clone()).or_default());
            // A scope's windows all count the same calls. They share a bucket, so that a window
            // which is added or moved in the manifest sees the calls that were made before.
            let key =
                if limit.calls.is_some() && self.is_bundled { format!("{scope}/0") } else { own };
            Rule { key, limit: limit.clone(), usage }
        };
        let rules = manifest.limits.iter().enumerate().map(rule).collect();
        let (queue, queues) = (self.queues.of(&caller), Arc::clone(&self.queues));
        let (limiter, tasks) = (Arc::clone(&self.limiter), self.tasks.clone());
        let spares = Arc::clone(self.spares.lock().entry(caller.clone()).or_default());
        let owner = Owner { module: spec.name.clone(), connection: connection.map(Into::into) };
        Account {
            limiter,
            tasks,
            caller,
            owner,
            queue,
            queues,
            rules,
            spares,
            max_hold: spec.timeouts.call,
        }
    }
}

/// Two installs of one module share its `module` and `team` buckets.
fn identity<'a>(module: &'a str, manifest: &'a Manifest) -> &'a str {
    manifest.adapter_type.as_deref().or(manifest.name.as_deref()).unwrap_or(module)
}

/// Who is queued and throttled: the connection that a call acts as, else the install.
fn caller(module: &str, manifest: &Manifest, connection: Option<&str>) -> String {
    match connection {
        Some(name) => format!("{}/credential:{name}", identity(module, manifest)),
        None => format!("{}/install:{module}", identity(module, manifest)),
    }
}

fn uses_door(instance: &Instance) -> bool {
    instance.manifest.host_limits && matches!(instance.spec.source, Source::Local(_))
}
