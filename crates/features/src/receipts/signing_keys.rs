//! The keys that a listen's posts are signed with.
//!
//! A listen without `secretEnv` has a random key of its own in the vault. The key is read for each
//! post, so every host that shares the store signs with the same one.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use lf_base::Secret;
use lf_call::credentials::Credentials;
use lf_config::Fire;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::{EventError, Result};
use crate::listens::Listens;

#[derive(Deserialize, Serialize)]
struct StoredKey {
    bytes: [u8; 32],
}

impl StoredKey {
    fn random() -> Self {
        Self { bytes: rand::random() }
    }

    /// The form that Standard Webhooks libraries take.
    fn text(&self) -> Secret {
        Secret::new(format!("whsec_{}", BASE64_STANDARD.encode(self.bytes)))
    }
}

pub struct SigningKeys {
    credentials: Arc<Credentials>,
    listens: Arc<Listens>,
    /// Why each listen's posts are waiting for their key.
    problems: Mutex<HashMap<String, String>>,
}

impl SigningKeys {
    pub(crate) fn new(credentials: Arc<Credentials>, listens: Arc<Listens>) -> Self {
        Self { credentials, listens, problems: Mutex::default() }
    }

    pub async fn show(&self, listen: &str) -> Result<Secret> {
        self.listens.find(listen).await?;
        self.check_has_key(listen)?;
        Ok(self.read_or_create(listen).await.map_err(failed)?.text())
    }

    /// Replaces the key, readable or not, and returns the new one.
    pub async fn rotate(&self, listen: &str) -> Result<Secret> {
        self.listens.find(listen).await?;
        self.check_has_key(listen)?;
        let key = StoredKey::random();
        self.credentials.vault().overwrite(&path(listen), &key).await.map_err(failed)?;
        Ok(key.text())
    }

    pub(super) async fn delete(&self, listen: &str) -> Result<()> {
        self.problems.lock().remove(listen);
        self.credentials.vault().delete(&path(listen)).await.map(drop).map_err(failed)
    }

    /// The key for a post. If it cannot be had, the reason is logged once, and kept for the status.
    pub(super) async fn for_post(&self, listen: &str, fire: &Fire) -> Option<Vec<u8>> {
        let key = match fire.signing_key().transpose() {
            Some(given) => given,
            None => self.read_or_create(listen).await.map(|key| key.bytes.into()),
        };
        let mut problems = self.problems.lock();
        let Err(error) = &key else {
            problems.remove(listen);
            return key.ok();
        };
        let problem = format!("its posts wait for their signing key: {error:#}");
        if problems.insert(listen.into(), problem.clone()).as_ref() != Some(&problem) {
            tracing::error!("listen `{listen}`: {problem}");
        }
        None
    }

    pub(super) fn problem(&self, listen: &str) -> Option<String> {
        let problem = self.problems.lock().get(listen).cloned();
        problem.filter(|_| self.check_has_key(listen).is_ok())
    }

    async fn read_or_create(&self, listen: &str) -> anyhow::Result<StoredKey> {
        let (vault, path) = (self.credentials.vault(), path(listen));
        loop {
            if let Some(opened) = vault.read(&path).await? {
                let remedy = format!("replace it with `lf events key {listen} --rotate`");
                return opened.contents.map_err(|unreadable| anyhow!(unreadable.advising(remedy)));
            }
            let key = StoredKey::random();
            if vault.replace(&path, None, &key).await? {
                return Ok(key);
            }
        }
    }

    fn check_has_key(&self, name: &str) -> Result<()> {
        let unknown = || EventError::NotFound(self.listens.plan().no_such_listen(name, 100));
        let why = match &self.listens.get(name).ok_or_else(unknown)?.fire {
            Some(Fire::Url { secret_env: None, .. }) => return Ok(()),
            Some(Fire::Url { secret_env: Some(variable), .. }) => {
                format!("signs with the key in {variable}; remove `secretEnv` to have lf make one")
            }
            _ => "posts nothing, so it has no signing key; give it `fire: {url}`".into(),
        };
        Err(EventError::BadRequest(format!("the listen `{name}` {why}")))
    }
}

fn path(listen: &str) -> String {
    format!("fire/{listen}")
}

fn failed(error: anyhow::Error) -> EventError {
    EventError::Store(format!("{error:#}"))
}
