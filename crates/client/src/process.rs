//! One of a project's `processes`.

use http::Method;
use lf_api::status::ProcessStatus;

use crate::error::Result;
use crate::transport::{Transport, segment};

/// A plain process that the host runs. Made by [`Client::process`](crate::Client::process).
#[derive(Clone, Debug)]
pub struct Process {
    transport: Transport,
    route: String,
}

impl Process {
    pub(crate) fn new(transport: Transport, name: &str) -> Self {
        Self { transport, route: format!("/v1/processes/{}", segment(name)) }
    }

    /// What the process is doing.
    pub async fn status(&self) -> Result<ProcessStatus> {
        self.transport.send(Method::GET, &self.route).await
    }

    /// Starts the process and all that it comes after. Returns when it is ready.
    pub async fn start(&self) -> Result<ProcessStatus> {
        self.command("start").await
    }

    /// Returns when the process and its descendants are gone.
    pub async fn stop(&self) -> Result<ProcessStatus> {
        self.command("stop").await
    }

    /// Stops the process and starts it again, or runs a one-off again. Returns when it is ready.
    pub async fn restart(&self) -> Result<ProcessStatus> {
        self.command("restart").await
    }

    async fn command(&self, verb: &str) -> Result<ProcessStatus> {
        self.transport.send(Method::POST, &format!("{}/{verb}", self.route)).await
    }
}
