//! The options of a conformance run.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::ensure;
use lf_base::{Mask, Secret};
use lf_protocol::methods::Fields;
use serde_json::Value;
use tokio::sync::SetOnce;

pub struct Plan {
    pub scratch: Option<ScratchType>,
    pub sample_delivery: Option<Value>,
    /// Arguments, by the name of their plugin.
    pub plugin_args: Fields,
    pub using: Option<String>,
    /// The variable that holds a secret which no file gives.
    pub secret_env: String,
    pub wait_for_push: Duration,
    /// Where the stub host listens.
    pub host: SocketAddr,
    /// The time limit of each call.
    pub timeout: Duration,
    /// Once set, the current check finishes, what was written is removed, and no more checks begin.
    pub interrupt: SetOnce<()>,
    /// Shows the user a message that belongs to no check.
    pub note: fn(&str),
    /// Learns every secret that the module is given.
    pub mask: Mask,
}

/// A type that may be written, and fields that make a valid record of it.
pub struct ScratchType {
    pub name: String,
    pub fields: Fields,
}

impl Plan {
    pub fn secret(&self) -> anyhow::Result<Secret> {
        let name = &self.secret_env;
        let secret = std::env::var(name).unwrap_or_default().trim().to_owned();
        ensure!(
            !secret.is_empty(),
            "put the module's secret in {name}, or name another variable with --secret-env"
        );
        ensure!(!secret.contains(char::is_control), "{name} holds a control character");
        Ok(Secret::new(secret))
    }

    pub(crate) fn announce(&self, url: &str) {
        if !self.wait_for_push.is_zero() {
            (self.note)(&format!("the stand-in for the host is at {url}"));
        }
    }
}
