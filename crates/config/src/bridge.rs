//! A bundled module that answers for a server which speaks another protocol.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use lf_base::Secret;
use lf_protocol::Field;

use crate::installs;

/// How to start a bridge. The host passes `config` on, and never reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct Bridge {
    /// The name that `lf serve-module` knows it by.
    pub module: &'static str,
    /// The key of the module's file that describes the server.
    pub key: &'static str,
    /// What that key says, as JSON.
    pub config: String,
    /// The program that the bridge starts, and its arguments. Empty if someone else runs the server.
    pub server: Vec<String>,
    /// The install's fields that the bridge needs before it can give a manifest.
    pub settings: Vec<Field>,
    /// The keys that are written out in `config`.
    pub(crate) plain_keys: Vec<Secret>,
}

impl Bridge {
    /// The values of [`settings`](Self::settings), as a JSON object. An error completes a sentence
    /// that begins with the module's name.
    pub fn settings_from(
        &self,
        module: &str,
        install: &BTreeMap<String, Secret>,
    ) -> Result<Secret> {
        let mut values = BTreeMap::new();
        for Field { name, .. } in &self.settings {
            let value = installs::field(install, name).with_context(|| {
                format!(
                    "has no `{name}` in its install; run `lf connect {module}`, or add it to the \
                     module's entry in the secrets file"
                )
            })?;
            values.insert(name, value.expose());
        }
        Ok(Secret::new(serde_json::to_string(&values)?))
    }
}
