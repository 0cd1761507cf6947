//! What the host tells the bridge: the module's `mcp` key, and the install's fields that it names.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use lf_kit::protocol::Limit;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

pub(crate) const CONFIG_VARIABLE: &str = "LF_BRIDGE_CONFIG";
pub(crate) const SETTINGS_VARIABLE: &str = "LF_BRIDGE_SETTINGS";

/// The most that one message from the server may take. It is the default of `maxBodySize`.
pub(crate) const MAX_MESSAGE_BYTES: usize = 128 << 20;

const RESERVED_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Config {
    pub module: String,
    pub transport: Transport,
    pub limits: Vec<Limit>,
    pub start_timeout: Duration,
    pub call_timeout: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Transport {
    Stdio(Stdio),
    Http(Http),
}

#[derive(Deserialize)]
pub(crate) struct Stdio {
    /// Set beside the variables that the server inherits.
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    /// False for a module with `sandbox: false`.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub sandboxed: bool,
}

#[derive(Deserialize)]
pub(crate) struct Http {
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub ca: Option<PathBuf>,
}

impl Config {
    /// Reads the configuration, with the install's values in place of their references.
    pub fn from_env() -> Result<Self> {
        let read = |name| {
            env::var(name)
                .ok()
                .context("only a host runs this module; write `mcp` in an lf-external.yaml")
        };
        let mut config: Self = serde_json::from_str(&read(CONFIG_VARIABLE)?)?;
        let install: BTreeMap<String, String> = serde_json::from_str(&read(SETTINGS_VARIABLE)?)?;
        let values = match &mut config.transport {
            Transport::Stdio(Stdio { env, .. }) => env,
            Transport::Http(Http { url, headers, .. }) => {
                let encode = |value: &str| utf8_percent_encode(value, RESERVED_IN_URL).to_string();
                *url = fill(url, &install, encode)?;
                headers
            }
        };
        for value in values.values_mut() {
            *value = fill(value, &install, str::to_owned)?;
        }
        Ok(config)
    }
}

/// Replaces each `{install.NAME}`. What a field holds is not looked at again.
fn fill(
    text: &str,
    install: &BTreeMap<String, String>,
    spell: fn(&str) -> String,
) -> Result<String> {
    let mut parts = text.split("{install.");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').unwrap_or_default();
        let value = install.get(name).with_context(|| format!("the install has no `{name}`"))?;
        filled.extend([&spell(value), rest]);
    }
    Ok(filled)
}
