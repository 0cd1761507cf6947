//! Which database and schema the settings name, and how to reach them. No message quotes the URL.

use std::fmt;
use std::time::Duration;

use lf_kit::protocol::slots::Settings;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::tls::{Checks, Tls};

const DEFAULT_SCHEMA: &str = "lf";
const DEFAULT_PORT: u16 = 5432;
const LONGEST_NAME: usize = 63;
/// With the probes below, how soon a peer that has silently gone is noticed.
const QUIET: Duration = Duration::from_secs(10);

#[derive(PartialEq)]
pub(crate) struct Target {
    pub config: Config,
    pub tls: Tls,
    pub schema: String,
}

impl Target {
    pub fn of(settings: &Settings) -> Result<Self, String> {
        let text = |key| settings.get(key).and_then(Value::as_str);
        let url = text("url")
            .ok_or("settings.url is missing; give the module a secrets entry with one")?;
        let schema = text("schema").unwrap_or(DEFAULT_SCHEMA).to_owned();
        if !(1..=LONGEST_NAME).contains(&schema.len()) || schema.contains('\0') {
            return Err(format!("settings.schema: expected a name of 1 to {LONGEST_NAME} bytes"));
        }
        let (config, tls) = read_url(url).map_err(|why| format!("settings.url: {why}"))?;
        Ok(Self { config, tls, schema })
    }

    /// The schema as it may stand in a statement. It is also the name of the channel for news.
    pub fn identifier(&self) -> String {
        format!("\"{}\"", self.schema.replace('"', "\"\""))
    }
}

/// The driver knows only three of libpq's modes and no root file, so those two keys are read here.
fn read_url(url: &str) -> Result<(Config, Tls), String> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err("expected a URL such as postgres://user:password@host/database".into());
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    // The driver would take the rest of such a password for the host's name, which errors show.
    if url.matches('@').count() > usize::from(base.contains('@')) {
        return Err("percent-encode each `@` (%40) and `?` (%3F) in the password or a value".into());
    }
    let (mut mode, mut roots, mut rest) = (None, None, Vec::new());
    for pair in query.split('&').filter(|it| !it.is_empty()) {
        match pair.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", file)) => {
                roots = Some(percent_decode_str(file).decode_utf8_lossy().into_owned())
            }
            _ => rest.push(pair),
        }
    }
    // Anyone can get a certificate under the system's roots, so only the name proves anything.
    if roots.take_if(|it| it == "system").is_some()
        && *mode.get_or_insert("verify-full") != "verify-full"
    {
        return Err("`sslrootcert=system` needs `sslmode=verify-full`".into());
    }
    let (mode, checks) = match mode.unwrap_or("prefer") {
        "disable" => (SslMode::Disable, Checks::Nothing),
        "allow" | "prefer" => (SslMode::Prefer, Checks::Nothing),
        "require" if roots.is_none() => (SslMode::Require, Checks::Nothing),
        "require" | "verify-ca" => (SslMode::Require, Checks::Issuer),
        "verify-full" => (SslMode::Require, Checks::IssuerAndName),
        _ => {
            return Err(
                "`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"
                    .into(),
            );
        }
    };
    // Later keys win, so the URL's own replace these.
    let defaults = format!(
        "application_name=lf&keepalives_idle={}&keepalives_interval=5&keepalives_retries=3",
        QUIET.as_secs()
    );
    let parsed = format!("{base}?{defaults}&{}", rest.join("&")).trim_end_matches('&').parse();
    let mut config: Config = parsed.map_err(|error| crate::failure::explain(&error))?;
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
