//! The database and schema that the settings name. No error message quotes the URL.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail};
use lf_kit::protocol::slots::Settings;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::failure::with_cause;
use crate::tls::{Checks, Tls};

const DEFAULT_SCHEMA: &str = "lf";
const DEFAULT_PORT: u16 = 5432;
const MAX_NAME_BYTES: usize = 63;
/// The keepalive probes, whose times are in seconds, check that the server is still there.
const DEFAULTS: &str =
    "application_name=lf&keepalives_idle=10&keepalives_interval=5&keepalives_retries=3";

#[derive(PartialEq)]
pub(crate) struct Target {
    pub config: Config,
    pub tls: Tls,
    pub schema: String,
}

impl Target {
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        let text = |key| settings.get(key).and_then(Value::as_str);
        let url = text("url")
            .context("settings.url is missing; give the module a secrets entry with one")?;
        let schema = text("schema").unwrap_or(DEFAULT_SCHEMA).to_owned();
        if !(1..=MAX_NAME_BYTES).contains(&schema.len()) || schema.contains('\0') {
            bail!("settings.schema: expected a name of 1 to {MAX_NAME_BYTES} bytes");
        }
        let (config, tls) = parse_url(url).context("settings.url")?;
        Ok(Self { config, tls, schema })
    }

    /// The schema's name, quoted for a statement. It also names the notification channel.
    pub fn identifier(&self) -> String {
        format!("\"{}\"", self.schema.replace('"', "\"\""))
    }
}

/// Parses `sslmode` and `sslrootcert` here, as the driver has only three modes and no root file.
fn parse_url(url: &str) -> Result<(Config, Tls)> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        bail!("expected a URL such as postgres://user:password@host/database");
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    // The driver would take the rest of such a password for the host name, which errors show.
    if url.matches('@').count() > usize::from(base.contains('@')) {
        bail!("percent-encode each `@` (%40) and `?` (%3F) in the password or a value");
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (mut mode, mut roots, mut rest) = (None, None, Vec::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", file)) => roots = Some(decode(file)),
            _ => rest.push(pair),
        }
    }
    // Anyone can get a certificate under the system's roots, so only the name proves anything.
    if roots.take_if(|file| file == "system").is_some()
        && *mode.get_or_insert("verify-full") != "verify-full"
    {
        bail!("`sslrootcert=system` needs `sslmode=verify-full`");
    }
    let (mode, checks) = match mode.unwrap_or("prefer") {
        "disable" => (SslMode::Disable, Checks::Nothing),
        "allow" | "prefer" => (SslMode::Prefer, Checks::Nothing),
        "require" if roots.is_none() => (SslMode::Require, Checks::Nothing),
        "require" | "verify-ca" => (SslMode::Require, Checks::Issuer),
        "verify-full" => (SslMode::Require, Checks::IssuerAndName),
        _ => bail!("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"),
    };
    // Later keys win, so the URL's own keys override the defaults.
    let parsed = format!("{base}?{DEFAULTS}&{}", rest.join("&")).trim_end_matches('&').parse();
    let mut config: Config = parsed.map_err(|error| anyhow!(with_cause(&error)))?;
    config.ssl_mode(mode);
    Ok((config, Tls { checks, roots }))
}

/// As in `db.example:5432/main`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.config;
        match config.get_hosts().first() {
            Some(Host::Tcp(name)) => f.write_str(name)?,
            Some(Host::Unix(folder)) => write!(f, "{}", folder.display())?,
            None => {}
        }
        let port = config.get_ports().first().unwrap_or(&DEFAULT_PORT);
        write!(f, ":{port}/{}", config.get_dbname().or(config.get_user()).unwrap_or_default())
    }
}
