//! A listen's `fire`: where `lf` sends its receipts.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use lf_base::Secret;
use lf_protocol::Address;
use lf_yaml::{Table, Value};

use crate::scalars::{ca_file, non_empty, variable_name};
use crate::trigger::ModuleLookup;

const KEY_PREFIX: &str = "whsec_";
const KEY_ADVICE: &str = "set it to a key in base64, such as `openssl rand -base64 32` prints";

/// Where a listen's receipts go.
#[derive(Clone, Debug, PartialEq)]
pub enum Fire {
    /// Each receipt is posted to an address.
    Url {
        /// A socket's path is absolute.
        address: Address,
        /// The variable that holds the signing key.
        secret_env: Option<String>,
        /// What that variable held when the project was read.
        secret: Option<Secret>,
        /// PEM roots to trust besides the system's.
        ca: Option<PathBuf>,
    },
    /// Each receipt's event is passed to a plugin as its config.
    Plugin { module: String, plugin: String },
}

impl Fire {
    /// The key that signs posts. No error contains the key.
    pub fn signing_key(&self) -> Result<Option<Vec<u8>>> {
        let Self::Url { secret_env: Some(name), secret, .. } = self else { return Ok(None) };
        let key = secret.as_ref().context("is not set").and_then(|text| decode_key(text.expose()));
        let explain = |error| anyhow!("`secretEnv` names {name}, which {error}; {KEY_ADVICE}");
        key.map(Some).map_err(explain)
    }

    pub(crate) fn read(value: &Value<'_>, lookup: &ModuleLookup<'_>) -> Option<Self> {
        if !value.is_mapping() {
            return value.check(Err("write `{url: …}`, or `{module: …, plugin: …}`"));
        }
        value.with_table(|table| match table.take("url") {
            Some(url) => Self::url(&url, table, lookup),
            None => Self::plugin(table, lookup),
        })
    }

    fn url(url: &Value<'_>, table: &mut Table<'_>, lookup: &ModuleLookup<'_>) -> Option<Self> {
        for other in ["module", "plugin"].into_iter().filter_map(|key| table.take(key)) {
            other.refuse("conflicts with `url`; a listen fires a URL or a plugin, so keep one");
        }
        let address = url.address();
        let secret_env =
            table.read("secretEnv", |value| value.check(key_variable(value.written()?)));
        let secret = secret_env.as_ref().and_then(|name| lookup.env.vars.get(name));
        let secret = secret.map(|text| Secret::new(text.to_string_lossy().into()));
        let ca = table.read("ca", |value| ca_file(value, address.as_ref()));
        Some(Self::Url { address: address?, secret_env, secret, ca })
    }

    fn plugin(table: &mut Table<'_>, lookup: &ModuleLookup<'_>) -> Option<Self> {
        let for_url = ["secretEnv", "ca"].map(|key| table.take(key));
        if ["module", "plugin"].map(|key| table.take(key)).iter().all(Option::is_none) {
            table.refuse("names nothing to fire; add `url`, or `module` and `plugin`");
            return None;
        }
        for value in for_url.iter().flatten() {
            value.refuse("applies only with `url`; remove it");
        }
        let module = table.require("module", "the name of the module that has the plugin");
        let module = module.and_then(|value| lookup.module(&value));
        let plugin =
            table.require_with("plugin", "the plugin's name", |value| value.parse(non_empty));
        Some(Self::Plugin { module: module?, plugin: plugin? })
    }
}

/// Later messages quote the variable's name, so a key pasted in its place must be refused here.
fn key_variable(text: &str) -> Result<String> {
    if text.starts_with(KEY_PREFIX) {
        bail!("this is the key itself; put it in an environment variable, and name that here");
    }
    variable_name(text)
}

/// Decodes a key in the Standard Webhooks format.
pub(crate) fn decode_key(text: &str) -> Result<Vec<u8>> {
    let text = text.trim();
    match STANDARD_PAD_INDIFFERENT.decode(text.strip_prefix(KEY_PREFIX).unwrap_or(text)) {
        Ok(key) if key.is_empty() => bail!("is empty"),
        Ok(key) => Ok(key),
        Err(_) => bail!("is not base64"),
    }
}
