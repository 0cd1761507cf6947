//! What the tools need of a host.

use async_trait::async_trait;
use lf_api::actions::ActionOutcome;
use lf_api::catalog::Catalog;
use lf_api::writes::{Write, Written};
use lf_protocol::CallError;
use serde_json::value::RawValue;

/// A host, as the sender of one request may use it. Each method applies that sender's token.
#[async_trait]
pub trait Backend: Send + Sync {
    async fn outline(&self, module: &str) -> Result<Outline, CallError>;

    async fn catalog(&self, target: Target<'_>) -> Result<Catalog, CallError>;

    /// The module and the name of each connection.
    async fn connections(&self) -> Result<Vec<(String, String)>, CallError>;

    /// Calls a method of the protocol, with the params filled in that strict modules require.
    async fn call(
        &self,
        target: Target<'_>,
        method: &str,
        params: &RawValue,
    ) -> Result<Box<RawValue>, CallError>;

    async fn write(&self, target: Target<'_>, write: Write) -> Result<Written, CallError>;

    /// Refuses the type and fields that [`write`](Self::write) would refuse in an update.
    async fn check_update(&self, target: Target<'_>, write: &Write) -> Result<(), CallError>;

    /// The outcome has no value that the connector declares `sensitive`.
    async fn run_action(
        &self,
        target: Target<'_>,
        name: &str,
        input: Box<RawValue>,
        idempotency_key: Option<String>,
    ) -> Result<ActionOutcome, CallError>;

    /// `json` without the secrets of the modules that this request has used.
    fn mask(&self, json: Box<RawValue>) -> Box<RawValue>;
}

/// A module, and the connection to act as.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub module: &'a str,
    pub using: Option<&'a str>,
}

/// What a module's manifests tell, which takes no call and no connection.
pub struct Outline {
    /// Its `types` are empty.
    pub catalog: Catalog,
    pub has_types: bool,
    pub methods: Vec<String>,
}

impl Outline {
    pub(crate) fn serves(&self, method: &str) -> bool {
        self.methods.iter().any(|own| own == method)
    }
}
