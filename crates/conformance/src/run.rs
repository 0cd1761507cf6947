//! A conformance run: its options, and how each check is added to the report.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::ensure;
use lf_base::{Mask, Secret};
use lf_protocol::methods::Fields;
use serde_json::Value;
use tokio::sync::SetOnce;

use crate::report::{CheckResult, Report};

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
        let advice = "or name another variable with --secret-env";
        ensure!(!secret.is_empty(), "put the module's secret in {name}, {advice}");
        ensure!(!secret.contains(char::is_control), "{name} holds a control character");
        Ok(Secret::new(secret))
    }
}

pub struct Run<'a, 'r> {
    pub plan: &'a Plan,
    pub report: &'a mut Report<'r>,
}

impl<'a, 'r> Run<'a, 'r> {
    pub fn new(plan: &'a Plan, report: &'a mut Report<'r>) -> Self {
        report.mask = plan.mask.clone();
        Self { plan, report }
    }

    /// A check that has begun is never cancelled, so that it learns which records it must remove.
    pub async fn check(&mut self, name: &str, check: impl Future<Output = CheckResult>) {
        if !self.plan.interrupt.initialized() {
            self.report.add(name, check.await);
        }
    }
}

pub fn random_name() -> String {
    format!("lf-conformance-{}", hex::encode(rand::random::<[u8; 6]>()))
}
