//! What a host reports of itself, its modules and its listens.

use std::path::PathBuf;

use jiff::Timestamp;
use lf_protocol::Kind;
use serde::{Deserialize, Serialize};

use crate::connections::Connection;
use crate::webhooks::WebhookRefusals;

/// A running host and its modules.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Status {
    /// The host's process id.
    pub pid: u32,
    /// The project's `lf.yaml`, as the host last read it, with its folder's links resolved.
    #[serde(default)]
    pub project: PathBuf,
    /// The path of the control socket.
    pub socket: PathBuf,
    /// Where the host answers over TCP.
    pub url: String,
    /// The URL at which the doors are reached from outside.
    #[serde(default)]
    pub public_url: String,
    /// How long the host has run.
    pub uptime_seconds: u64,
    /// How many reloads have ended since the host started, whatever they changed.
    #[serde(default)]
    pub reloads: u64,
    /// The modules, in order of name.
    pub modules: Vec<ModuleStatus>,
    /// The plain processes, in order of name.
    #[serde(default)]
    pub processes: Vec<ProcessStatus>,
    /// The listens and their groups, in order of name. A created listen is here only while it has
    /// a backlog or an error, and the same goes for its webhook and its poll.
    #[serde(default)]
    pub listens: Vec<ListenStatus>,
    /// How many listens applications have created.
    #[serde(default)]
    pub created_listens: u64,
    /// The URLs that providers deliver to.
    #[serde(default)]
    pub webhooks: Vec<WebhookStatus>,
    /// The deliveries that webhooks have refused, by cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub webhook_refusals: Vec<WebhookRefusals>,
    /// The pauses that modules have asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub throttles: Vec<ThrottleStatus>,
    /// Polls and periodic tasks.
    #[serde(default)]
    pub schedules: Vec<ScheduleStatus>,
    /// The connections that need a new sign-in, or are damaged.
    #[serde(default)]
    pub failing_connections: Vec<Connection>,
    /// Why the store takes no writes, until it does again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_error: Option<String>,
    /// Lines that were not written because the host's output was stalled or closed.
    pub dropped_log_lines: u64,
}

/// One module of a running host.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ModuleStatus {
    /// The name that calls use for the module.
    pub name: String,
    /// The kind that the module's file gives, or else its manifest.
    pub kind: Kind,
    /// What the module is doing.
    pub state: State,
    /// The module's processes, including any that are starting or stopping. Empty if it is remote.
    pub pids: Vec<u32>,
    /// How many times the module has been restarted, after a crash or on request.
    pub restarts: u64,
    /// How long the oldest instance has taken calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uptime_seconds: Option<u64>,
    /// The resident memory of the module's processes and their descendants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// Calls that have ended since the host started.
    pub calls: u64,
    /// How many of those calls failed.
    pub errors: u64,
    /// The cost that the module reported for those calls, in millionths of a US dollar.
    pub cost_microdollars: u64,
    /// The last time that a process exited unexpectedly, or had to be killed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<LastExit>,
    /// The last error, until the module recovers from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// One of the `processes` of a running host.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ProcessStatus {
    /// The process's name in `lf.yaml`.
    pub name: String,
    /// What the process is doing.
    pub state: State,
    /// The id of each copy that runs, including any that is starting or stopping.
    pub pids: Vec<u32>,
    /// How many times the process has been restarted, after an exit or on request.
    pub restarts: u64,
    /// How long the oldest copy has been ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uptime_seconds: Option<u64>,
    /// The resident memory of the process and its descendants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// The last time that the process exited by itself, or had to be killed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<LastExit>,
    /// The last error, until the process recovers from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What a module or a process is doing.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum State {
    /// Not ready yet. Calls wait.
    Starting,
    /// Taking calls.
    Ready,
    /// The module crashed or failed to start, and will be started again after a pause.
    Backoff,
    /// Not running until a call needs it.
    Idle,
    /// Finishing its calls, and taking no more.
    Stopping,
    /// Not running until someone starts it.
    Stopped,
    /// The module crashed, and its restart policy leaves it down.
    Failed,
    /// A one-off process has succeeded. A module is never in this state.
    Completed,
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// How and when a process of a module was lost.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct LastExit {
    /// When `lf` noticed the exit.
    #[cfg_attr(feature = "host", schemars(with = "String", extend("format" = "date-time")))]
    pub at: jiff::Timestamp,
    /// Such as "exited with code 3".
    pub reason: String,
}

/// A pause in the calls to a module, which the module has asked for with `retryAfter`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ThrottleStatus {
    /// The module that asked for the pause.
    pub module: String,
    /// The connection whose calls are held. Without one, the calls that use no connection are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// How long the pause still lasts.
    pub seconds_left: u64,
}

/// One listen, and its backlog.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ListenStatus {
    /// The name of the listen, or of the group.
    pub name: String,
    /// The module that the listen takes events from. A group or a removed listen has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// How receipts reach the application.
    pub delivery: Delivery,
    /// Receipts that are still to be delivered.
    pub pending: u64,
    /// Receipts that were given up on.
    pub dead: u64,
    /// What keeps the listen from working.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether an application has created the listen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub created: bool,
}

/// How a listen's receipts reach the application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Delivery {
    /// The application claims the receipts.
    Pull,
    /// The receipts are posted to a URL.
    Url,
    /// The receipts are handed to a plugin.
    Plugin,
    /// The listen has been removed. The receipts that it left can still be claimed.
    Removed,
}

/// One URL that a provider delivers to.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct WebhookStatus {
    /// The module that reads the deliveries.
    pub module: String,
    /// The connection or install that the webhook belongs to.
    pub entry: String,
    /// The URL to give the provider.
    pub url: String,
    /// Whether the provider knows the URL.
    pub state: WebhookState,
    /// Deliveries that the module is still to read.
    #[serde(default)]
    pub pending: u64,
    /// Deliveries that were given up on.
    #[serde(default)]
    pub dead: u64,
    /// Why the last attempt to subscribe or withdraw failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Whether a provider knows of a webhook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum WebhookState {
    /// The module does not subscribe: the URL is registered by hand.
    Open,
    /// The module has not answered yet.
    Subscribing,
    /// The module has registered the URL.
    Subscribed,
    /// The last attempt failed, and another will follow.
    Failed,
}

/// One poll, periodic task or schedule trigger.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ScheduleStatus {
    /// The module that is called.
    pub module: String,
    /// `poll`, `periodic` or `schedule`.
    #[cfg_attr(feature = "host", schemars(extend("enum" = ["poll", "periodic", "schedule"])))]
    pub kind: String,
    /// The listen's name, or the task's.
    pub name: String,
    /// When the last run started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<String>", extend("format" = "date-time")))]
    pub last_run: Option<Timestamp>,
    /// Why that run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
