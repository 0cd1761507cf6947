//! What the host must learn about a listen on an edge: its connection, its feed and its key.
//!
//! Routing an arrival needs no catalog, so that a module which is busy or has just started loses
//! none. The catalog only says whether the edge is polled or subscribed to.

mod catalog;
mod landing;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
pub use catalog::{Catalog, ListenableEdge, name_of};
pub use landing::{Landing, position};
use lf_api::status::State;
use lf_base::json;
use lf_call::credentials::Credentials;
use lf_call::modules::Module;
use lf_call::path::Caller;
use lf_config::{Listen, ListenEdge};
use lf_protocol::methods::{EdgeDelivery, HeadKey};
use lf_protocol::slots::{InstallKv, KvClient};
use lf_protocol::{CallError, Manifest, code};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::error::{EventError, Result};
use crate::listens::{Connections, Feed, Transport};
use crate::queues::stored;
use crate::shared::{Shared, params};

/// A provider that hangs must not hold up a reload.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Edges {
    shared: Shared,
    credentials: Arc<Credentials>,
    /// The key of the record that each feed's scope names, by module and then by feed.
    scope_keys: Mutex<HashMap<String, BTreeMap<Feed, Option<String>>>>,
}

impl Edges {
    pub fn new(shared: Shared, credentials: Arc<Credentials>) -> Self {
        Self { shared, credentials, scope_keys: Mutex::default() }
    }

    /// Finds the feed of a listen on an edge. Returns false if a call failed.
    pub async fn find_feed(
        &self,
        module: &Arc<Module>,
        manifest: &Manifest,
        listen: &Arc<Listen>,
    ) -> bool {
        let Some(edge) = &listen.edge else { return true };
        let outcome = self.resolve(module, manifest, listen, edge).await;
        let succeeded = !outcome.as_ref().is_err_and(|error| error.is::<EventError>());
        self.shared.listens.feeds.report(listen, outcome);
        succeeded
    }

    /// Why the module's catalog refuses the listen. `None` also if the module cannot say just now.
    pub async fn refusal(&self, listen: &Listen) -> Option<String> {
        let module = self
            .shared
            .supervisor
            .module(&listen.module)
            .filter(|module| !module.spec().is_replay())?;
        let is_up = matches!(module.view().state, State::Ready | State::Idle);
        let (edge, manifest) = (listen.edge.as_ref()?, module.manifest().filter(|_| is_up)?);
        let resolving = timeout(CHECK_TIMEOUT, self.resolve(&module, &manifest, listen, edge));
        let error = resolving.await.ok()?.err()?;
        (!error.is::<EventError>()).then(|| format!("{error:#}"))
    }

    async fn resolve(
        &self,
        module: &Arc<Module>,
        manifest: &Manifest,
        listen: &Listen,
        wanted: &ListenEdge,
    ) -> anyhow::Result<(Feed, Transport)> {
        let using = match &listen.using {
            Some(named) => Some(named.clone()),
            None => self.default_connection(module, manifest).await?,
        };
        let (caller, name) = (self.shared.calls.caller(module, using.as_deref()), &wanted.name);
        let catalog = Catalog::search(&caller, name).await.map_err(EventError::Module);
        let catalog = catalog.context("cannot read the module's catalog")?;
        let edge = catalog.for_listen(name, wanted.record_type.as_ref())?;
        let (feed, transport) = (Feed::of(wanted, using), edge.transport(module, manifest)?);
        let is_scoped = edge.delivery == Some(EdgeDelivery::Scope);
        ensure!(
            transport != Transport::Subscription || !is_scoped || feed.scope.is_some(),
            "`{name}` has a webhook for each parent record; give that record's id as `scope`"
        );
        ensure!(
            transport == Transport::Poll || listen.every.is_none(),
            "`{name}` is not polled; remove `every`"
        );
        if transport == Transport::Push {
            ensure!(
                feed.filter.is_none(),
                "`{name}` is neither polled nor subscribed to, so the module cannot be sent \
                 `filter`; use `where`"
            );
            ensure!(
                feed.scope.is_none()
                    || catalog.listenable(name).iter().any(|edge| edge.head.is_some()),
                "`{name}` is a root edge, so its arrivals belong to no record; remove `scope`"
            );
            // Ask early: a module that serves one request at a time cannot answer during a push.
            self.scope_key(&caller, manifest, &feed).await?;
        }
        Ok((feed, transport))
    }

    /// The connection of the module's listens that name none. They keep the first that they were
    /// given for as long as it exists, whichever is the default later.
    pub async fn default_connection(
        &self,
        module: &Arc<Module>,
        manifest: &Manifest,
    ) -> Result<Option<String>> {
        if manifest.credentials.is_empty() {
            return Ok(None);
        }
        let kv = InstallKv::new(Arc::clone(&self.shared.queues.store), stored::INSTALL);
        let key = format!("connection/{}", module.name());
        let kept = kv.get(&key).await?;
        let kept = kept.and_then(|kept| serde_json::from_str::<String>(kept.get()).ok());
        if kept.is_some() && self.find(module, kept.as_deref()).await?.is_some() {
            return Ok(kept);
        }
        let chosen = self.find(module, None).await?;
        if let Some(chosen) = &chosen {
            kv.set(&key, json::raw(chosen)).await?;
        }
        Ok(chosen)
    }

    /// The connection that some arrivals or pushed events belong to. Those that came with none are
    /// refused if the module has several, since they could reach another customer.
    pub async fn owner(
        &self,
        module: &Arc<Module>,
        manifest: &Manifest,
        named: Option<&str>,
    ) -> Result<Option<String>> {
        let name = module.name();
        if manifest.credentials.is_empty() {
            return Ok(None);
        }
        let found = self.find(module, named).await?;
        if let Some(named) = named {
            let named = json::excerpt(&json::raw(named));
            let unknown = format!("using: module `{name}` has no connection {named}");
            return found.map(Some).ok_or(EventError::BadRequest(unknown));
        }
        let install = module.spec().install_entry.clone();
        let mut others = self.credentials.list().await?;
        others.retain(|other| other.module == name && Some(&other.name) != found.as_ref());
        others.retain(|other| other.credential.is_some() || Some(&other.name) != install.as_ref());
        if others.is_empty() {
            return Ok(found);
        }
        Err(EventError::BadRequest(format!(
            "module `{name}` has several connections, and what it sent does not say whose it is; \
             send `using` beside `arrivals` or `events` at the door, and give a provider the \
             webhook URL of a listen that has `using`"
        )))
    }

    /// The `key` of the arrivals on the record that the feed's scope names, if the module tells it.
    pub async fn scope_key(
        &self,
        caller: &Caller,
        manifest: &Manifest,
        feed: &Feed,
    ) -> Result<Option<String>> {
        let Some(scope) = feed.scope.as_ref().filter(|_| manifest.offers("awaitKeys")) else {
            return Ok(None);
        };
        let module = caller.module.name();
        if let Some(key) = self.scope_keys.lock().get(module).and_then(|keys| keys.get(feed)) {
            return Ok(key.clone());
        }
        let key = match await_key(caller, &feed.edge, scope, None, None).await {
            // The module takes the scope for no record's id, so it can only be a key itself.
            Err(error) if error.code == code::BAD_REQUEST => None,
            asked => asked.map_err(EventError::Module)?,
        };
        // A record that is gone may yet be made.
        if key.is_some() {
            self.scope_keys
                .lock()
                .entry(module.into())
                .or_default()
                .insert(feed.clone(), key.clone());
        }
        Ok(key)
    }

    /// Forgets what the module has said, as its restart or a change of connection calls for.
    pub fn forget(&self, module: &str, connections: &Connections) {
        if let Some(keys) = self.scope_keys.lock().get_mut(module) {
            keys.retain(|feed, _| !connections.contains(feed.using.as_deref()));
        }
    }

    /// The connection that a call with this `using` would act as, if there is one.
    async fn find(&self, module: &Arc<Module>, using: Option<&str>) -> Result<Option<String>> {
        match self.shared.calls.caller(module, using).connection().await {
            Ok(found) => Ok(found.map(|connection| connection.name)),
            Err(error) if error.code == code::CREDENTIAL_MISSING => Ok(None),
            Err(error) => Err(EventError::Module(error)),
        }
    }
}

/// The `key` of the arrivals on one record's edge. `None` if the record is gone.
pub async fn await_key(
    caller: &Caller,
    edge: &str,
    record_id: &str,
    record_type: Option<&str>,
    data: Option<&RawValue>,
) -> Result<Option<String>, CallError> {
    let head = params([
        ("recordId", Some(&json::raw(record_id))),
        ("headData", data),
        ("recordType", record_type.map(json::raw).as_deref()),
    ]);
    let params = json::object([("edge", &*json::raw(edge)), ("heads", &json::raw(&[head]))]);
    let keys: Vec<HeadKey> = caller.ask("awaitKeys", &params).await?;
    match <[_; 1]>::try_from(keys) {
        Ok([HeadKey { key, gone }]) => Ok(key.filter(|_| !gone)),
        Err(keys) => {
            Err(caller.invalid_result("awaitKeys", format!("{} keys for one head", keys.len())))
        }
    }
}
