//! What a host reports of itself.

use std::path::PathBuf;

use lf_protocol::Kind;
use serde::{Deserialize, Serialize};

use crate::supervisor::{Module, State};

/// A running host and its modules.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The host's process.
    pub pid: u32,
    /// Its control socket.
    pub socket: PathBuf,
    /// Where it answers over TCP.
    pub url: String,
    /// In order of name.
    pub modules: Vec<ModuleStatus>,
    /// Lines that were not written because the host's output was stalled or closed.
    pub dropped_log_lines: u64,
}

/// One module of a running host.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModuleStatus {
    /// The name that it is called by.
    pub name: String,
    /// As its file says, else as its manifest does.
    pub kind: Kind,
    /// What it is doing.
    pub state: State,
    /// Its processes, also those that are starting or stopping. A remote module has none.
    pub pids: Vec<u32>,
    /// How often it has been started again, after a crash or on request.
    pub restarts: u64,
    /// The last thing that went wrong, until it is mended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl ModuleStatus {
    pub(crate) fn of(module: &Module) -> Self {
        let view = module.view();
        let declared = view.serving.first().map(|instance| instance.manifest.kind());
        Self {
            name: module.name().to_owned(),
            kind: view.spec.kind.or(declared).unwrap_or(Kind::Adapter),
            state: view.state,
            pids: view.pids.clone(),
            restarts: view.restarts,
            error: view.error.clone(),
        }
    }
}
