//! The listens whose application has asked for no posts, for a time or for good.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lf_base::{clock, display_duration};
use lf_config::{Fire, Listen};
use lf_http::MAX_RETRY_AFTER;
use lf_protocol::slots::{InstallKv, KvClient, KvEntry, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{EventError, Result};
use crate::listens::Listens;
use crate::queues::stored;

const PREFIX: &str = "paused/";
/// A pause of up to this long is not worth a write to the store.
const MAX_UNSTORED: Duration = Duration::from_secs(60);

#[derive(Clone, Deserialize, Serialize)]
struct Pause {
    /// Names the URL or the plugin that asked. The pause does not hold for another.
    target: String,
    /// On the steady clock. Without it, the pause lasts until someone ends it.
    until: Option<Timestamp>,
    cause: String,
}

impl Pause {
    fn left(&self) -> Duration {
        self.until.map_or(Duration::MAX, |until| clock::until(until, clock::now()))
    }
}

pub struct Pauses {
    kv: InstallKv,
    listens: Arc<Listens>,
    by_listen: Mutex<HashMap<String, Pause>>,
}

impl Pauses {
    pub fn new(store: &Arc<dyn Store>, listens: Arc<Listens>) -> Self {
        let kv = InstallKv::new(Arc::clone(store), stored::INSTALL);
        Self { kv, listens, by_listen: Mutex::default() }
    }

    /// Takes up the pauses in the store, and deletes those that are over. If the store fails, the
    /// next post finds out whether the application still wants a pause.
    pub async fn load(&self) {
        let Ok(()) = self.listens.created.catch_up().await else { return };
        let Ok(entries) = self.kv.list(PREFIX).await else { return };
        // A long pause that is not in the store has been ended by another host.
        self.by_listen.lock().retain(|_, pause| pause.left() <= MAX_UNSTORED);
        for KvEntry { key, value } in entries {
            let listen = key.strip_prefix(PREFIX).unwrap_or(&key);
            match stored::read::<Pause>(&key, value.get()) {
                Ok(mut pause) if self.holds(listen, &pause) => {
                    let latest = clock::after(clock::now(), MAX_RETRY_AFTER);
                    pause.until = pause.until.map(|until| until.min(latest));
                    self.by_listen.lock().insert(listen.into(), pause);
                }
                Err(EventError::Newer { .. }) => {}
                _ => drop(self.kv.delete(&key).await),
            }
        }
    }

    /// How long the listen's deliveries must still wait. `Duration::MAX` stands for no end.
    pub fn left(&self, listen: &str) -> Option<Duration> {
        self.get(listen).map(|pause| pause.left())
    }

    /// Why the listen makes no deliveries now.
    pub fn problem(&self, listen: &str) -> Option<String> {
        let pause = self.get(listen)?;
        let state = match pause.until {
            Some(_) => format!("is paused for another {}", display_duration(rounded(pause.left()))),
            None => "is stopped".into(),
        };
        Some(format!(
            "{state}, because {}; its receipts wait, and `lf events resume {listen}` goes on",
            pause.cause
        ))
    }

    /// Pauses `listen` for `length`, which is `Duration::MAX` for good. It never shortens a pause.
    pub async fn begin(&self, listen: &Listen, length: Duration, cause: &str) {
        let name = &listen.name;
        let until = (length < Duration::MAX).then(|| clock::after(clock::now(), length));
        let pause = Pause { target: target(listen), until, cause: cause.into() };
        if !self.holds(name, &pause) || self.left(name) >= Some(length) {
            return;
        }
        let record = stored::write(&pause).ok().and_then(|text| RawValue::from_string(text).ok());
        self.by_listen.lock().insert(name.clone(), pause);
        if let Some(record) = record.filter(|_| length > MAX_UNSTORED) {
            tracing::warn!("listen `{name}` {}", self.problem(name).unwrap_or_default());
            if let Err(error) = self.kv.set(&format!("{PREFIX}{name}"), record).await {
                tracing::warn!("listen `{name}`: a restart will end its pause: {}", error.message);
            }
        }
    }

    /// Says whether the listen was paused.
    pub async fn end(&self, listen: &str) -> Result<bool> {
        let was_stored = self.kv.delete(&format!("{PREFIX}{listen}")).await?;
        let was_known = self.get(listen).is_some();
        self.by_listen.lock().remove(listen);
        Ok(was_stored || was_known)
    }

    fn get(&self, listen: &str) -> Option<Pause> {
        let pause = self.by_listen.lock().get(listen).cloned();
        pause.filter(|pause| self.holds(listen, pause))
    }

    fn holds(&self, listen: &str, pause: &Pause) -> bool {
        !pause.left().is_zero()
            && self.listens.get(listen).is_some_and(|listen| target(&listen) == pause.target)
    }
}

/// Rounds up to seconds, or a long time to minutes.
fn rounded(left: Duration) -> Duration {
    let unit = if left > MAX_UNSTORED { 60 } else { 1 };
    Duration::from_secs(clock::millis(left).div_ceil(unit * 1000) * unit)
}

/// A digest, since a URL may hold a secret.
fn target(listen: &Listen) -> String {
    match &listen.fire {
        Some(Fire::Url { address, .. }) => stored::name_for([address.to_string()]),
        Some(Fire::Plugin { module, plugin }) => stored::name_for([module, plugin]),
        None => String::new(),
    }
}
