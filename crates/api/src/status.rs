//! What a host reports of itself, its modules and its listens.

use std::path::PathBuf;

use jiff::Timestamp;
use lf_protocol::Kind;
use serde::{Deserialize, Serialize};

/// A running host and its modules.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Status {
    /// The host's process.
    pub pid: u32,
    /// Its control socket.
    pub socket: PathBuf,
    /// Where it answers over TCP.
    pub url: String,
    /// How the outside reaches its doors.
    #[serde(default)]
    pub public_url: String,
    /// How long it has run.
    pub uptime_seconds: u64,
    /// In order of name.
    pub modules: Vec<ModuleStatus>,
    /// In order of name.
    #[serde(default)]
    pub listens: Vec<ListenStatus>,
    /// The URLs that providers deliver to.
    #[serde(default)]
    pub webhooks: Vec<WebhookStatus>,
    /// Polls and periodic tasks.
    #[serde(default)]
    pub schedules: Vec<ScheduleStatus>,
    /// Lines that were not written because the host's output was stalled or closed.
    pub dropped_log_lines: u64,
}

/// One module of a running host.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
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
    /// How long its oldest copy has taken calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uptime_seconds: Option<u64>,
    /// The resident memory of its processes and their descendants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// Calls that have ended since the host started.
    pub calls: u64,
    /// Those of them that failed.
    pub errors: u64,
    /// What they cost, by the module's own account, in millionths of a US dollar.
    pub cost_microdollars: u64,
    /// The last time that one of its processes ended unasked, or had to be ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<LastExit>,
    /// The last thing that went wrong, until it is mended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What a module is doing.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum State {
    /// On its way up. Calls wait.
    Starting,
    /// Taking calls.
    Ready,
    /// It crashed or would not start, and will be started again after a pause.
    Backoff,
    /// Not running until a call needs it.
    Idle,
    /// Finishing its calls, and taking no more.
    Stopping,
    /// Not running until someone starts it.
    Stopped,
    /// It crashed, and its restart policy leaves it down.
    Failed,
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// How and when a process of a module was lost.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct LastExit {
    /// When `lf` learnt of it.
    pub at: jiff::Timestamp,
    /// Such as "exited with code 3".
    pub reason: String,
}

/// One listen, and its backlog.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ListenStatus {
    /// Its name in `lf.yaml`.
    pub name: String,
    /// The module that it listens to, unless it has been removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// How its receipts reach the application.
    pub delivery: Delivery,
    /// Receipts that are still to be delivered.
    pub pending: u64,
    /// Receipts that were given up on.
    pub dead: u64,
    /// What keeps it from working.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// How a listen's receipts reach the application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Delivery {
    /// The application claims them.
    Pull,
    /// They are posted.
    Url,
    /// They are handed to a plugin.
    Plugin,
    /// The listen is gone, and these are what it left. They can still be claimed.
    Removed,
}

/// One URL that a provider delivers to.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct WebhookStatus {
    /// The module that reads its deliveries.
    pub module: String,
    /// The connection or install that it belongs to.
    pub entry: String,
    /// What to give the provider.
    pub url: String,
    /// Whether the provider knows of it.
    pub state: WebhookState,
    /// Why the last attempt to subscribe or withdraw failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Whether a provider knows of a webhook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum WebhookState {
    /// The module does not subscribe: the URL is registered by hand.
    Open,
    /// The module has not answered yet.
    Subscribing,
    /// The module has registered it.
    Subscribed,
    /// The last attempt failed, and another will follow.
    Failed,
}

/// One poll, periodic task or schedule trigger.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ScheduleStatus {
    /// The module that it calls.
    pub module: String,
    /// `poll`, `periodic` or `schedule`.
    pub kind: String,
    /// The listen's name, or the task's.
    pub name: String,
    /// When it last started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_run: Option<Timestamp>,
    /// Why that run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
