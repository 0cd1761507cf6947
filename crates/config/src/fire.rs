//! A listen's `fire`: where `lf` sends its receipts.

use std::env::{self, VarError};
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use lf_protocol::Address;
use lf_yaml::{Table, Value};

use super::listens::{Known, filled};
use super::source::{roots, variable_name};

const KEY_PREFIX: &str = "whsec_";
const MAKE_A_KEY: &str = "set it to a key in base64, such as `openssl rand -base64 32` prints";

/// Where a listen's receipts go.
#[derive(Clone, Debug, PartialEq)]
pub enum Fire {
    /// Each is posted.
    Url {
        /// Where to. A socket's path is absolute.
        address: Address,
        /// The variable that holds the signing key.
        secret_env: Option<String>,
        /// PEM roots to trust besides the system's.
        ca: Option<PathBuf>,
    },
    /// Each one's event is a plugin's config.
    Plugin {
        /// One of the project's modules.
        module: String,
        /// One of its plugins.
        plugin: String,
    },
}

impl Fire {
    /// The key that posts are signed with, read from the environment now. No error repeats it.
    pub fn signing_key(&self) -> anyhow::Result<Option<Vec<u8>>> {
        let Self::Url { secret_env: Some(name), .. } = self else { return Ok(None) };
        let key = match env::var(name) {
            Ok(text) => decode_key(&text),
            Err(VarError::NotPresent) => Err("is not set"),
            Err(VarError::NotUnicode(_)) => Err("is not base64"),
        };
        key.map(Some)
            .map_err(|flaw| anyhow::anyhow!("`secretEnv` names {name}, which {flaw}; {MAKE_A_KEY}"))
    }

    pub(super) fn read(value: &Value<'_>, known: &Known<'_>) -> Option<Self> {
        if !value.is_mapping() {
            return value.check(Err("write `{url: …}`, or `{module: …, plugin: …}`"));
        }
        let mut table = value.table()?;
        let fire = match table.take("url") {
            Some(url) => Self::url(&url, &mut table),
            None => Self::plugin(&mut table, known),
        };
        table.finish();
        fire
    }

    fn url(url: &Value<'_>, table: &mut Table<'_>) -> Option<Self> {
        for other in ["module", "plugin"].into_iter().filter_map(|key| table.take(key)) {
            other.refuse("conflicts with `url`; a listen fires a URL or a plugin, so keep one");
        }
        let address = url.address();
        let secret_env = table.take("secretEnv").and_then(|it| it.parse(key_variable));
        let ca = table.take("ca").and_then(|it| roots(&it, address.as_ref()));
        Some(Self::Url { address: address?, secret_env, ca })
    }

    fn plugin(table: &mut Table<'_>, known: &Known<'_>) -> Option<Self> {
        let for_url = ["secretEnv", "ca"].map(|key| table.take(key));
        if ["module", "plugin"].map(|key| table.take(key)).iter().all(Option::is_none) {
            table.refuse("names nothing to fire; add `url`, or `module` and `plugin`");
            return None;
        }
        for_url.iter().flatten().for_each(|it| it.refuse("applies only with `url`; remove it"));
        let module = table.require("module", "the name of the module that has the plugin");
        let module = module.and_then(|it| known.module(&it));
        let plugin = table.require("plugin", "the plugin's name").and_then(|it| it.parse(filled));
        Some(Self::Plugin { module: module?, plugin: plugin? })
    }
}

/// Later messages repeat the name, so a key that was pasted in its place must stop here.
fn key_variable(text: &str) -> Result<String, &'static str> {
    if text.starts_with(KEY_PREFIX) {
        return Err(
            "this is the key itself; put it in an environment variable, and name that here",
        );
    }
    variable_name(text)
}

/// A key as Standard Webhooks spells it.
pub(super) fn decode_key(text: &str) -> Result<Vec<u8>, &'static str> {
    let text = text.trim();
    match STANDARD_PAD_INDIFFERENT.decode(text.strip_prefix(KEY_PREFIX).unwrap_or(text)) {
        Ok(key) if key.is_empty() => Err("is empty"),
        Ok(key) => Ok(key),
        Err(_) => Err("is not base64"),
    }
}
