//! How `lf` supervises a module: when it starts, how many instances run, their limits and timeouts.

use std::path::PathBuf;
use std::time::Duration;

use lf_protocol::parse_duration;
use lf_yaml::{Table, Value};
use serde::Deserialize;

use crate::scalars::{flag, number, positive_duration, size};

const MAX_REPLICAS: u64 = 256;
/// With fewer open files a process cannot start: the loader and the runtime need some.
const MIN_OPEN_FILES: u64 = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Supervision {
    /// For `start: lazy`, how long the module keeps running after its last call.
    pub idle_timeout: Option<Duration>,
    pub restart: Restart,
    pub replicas: usize,
    /// Whether a new instance may run beside the instance that it replaces. By default it may,
    /// unless that one listens on a fixed port.
    pub overlap: Option<bool>,
    /// Whether an instance is ready by exiting with status 0, as only a plain process can be.
    pub is_one_off: bool,
    pub health: Option<Health>,
    /// The limit on the resident memory of an instance and its descendants, in bytes.
    pub memory: Option<u64>,
    pub open_files: Option<u64>,
    pub sandbox: SandboxMode,
    /// Globs, relative to the module's folder, that replace the default set of watched files.
    pub watch: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Restart {
    Always,
    OnFailure,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Health {
    pub every: Duration,
    pub timeout: Duration,
    /// How many probes in a row must fail.
    pub failures: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SandboxMode {
    /// `sandbox: false`.
    Off,
    /// No `sandbox` key: the module reaches everything but what is private to `lf`.
    Standard,
    /// The module reaches only what it needs and what it lists.
    Strict(Sandbox),
}

/// The paths that a module in the strict sandbox may use besides its own folders.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Start {
    Eager,
    Lazy,
}

impl Supervision {
    /// `take` gives the value of one of the module's keys.
    pub(crate) fn read<'a>(
        mut take: impl FnMut(&'static str) -> Option<Value<'a>>,
        idle_timeout: Duration,
    ) -> Self {
        let is_lazy = take("start").and_then(|value| value.word()) == Some(Start::Lazy);
        let replicas =
            take("replicas").and_then(|value| value.parse(|text| number(text, 1, MAX_REPLICAS)));
        let (memory, open_files) =
            take("resources").and_then(|value| value.with_table(resources)).unwrap_or_default();
        Self {
            idle_timeout: is_lazy.then_some(idle_timeout),
            restart: take("restart").and_then(|value| value.word()).unwrap_or(Restart::Always),
            replicas: replicas.map_or(1, |replicas| replicas as usize),
            overlap: take("overlap").and_then(|value| value.parse(flag)),
            is_one_off: false,
            health: take("health")
                .map_or(Some(Health::default()), |value| flag_or(&value, Health::read)),
            memory,
            open_files,
            sandbox: take("sandbox").map_or(SandboxMode::Standard, |value| {
                flag_or(&value, Sandbox::read).map_or(SandboxMode::Off, SandboxMode::Strict)
            }),
            watch: take("watch").map(|list| list.items().iter().filter_map(glob).collect()),
        }
    }
}

impl Default for Health {
    fn default() -> Self {
        Self { every: Duration::from_secs(10), timeout: Duration::from_secs(5), failures: 3 }
    }
}

impl Health {
    fn read(table: &mut Table<'_>) -> Option<Self> {
        let defaults = Self::default();
        let every = table.parse("every", positive_duration).unwrap_or(defaults.every);
        let timeout = table.parse("timeout", positive_duration).unwrap_or(defaults.timeout);
        let failures = table.parse("failures", |text| number(text, 1, 1000));
        Some(Self { every, timeout, failures: failures.unwrap_or(defaults.failures) })
    }
}

impl Sandbox {
    fn read(table: &mut Table<'_>) -> Option<Self> {
        let mut paths = |key| {
            table.take(key).iter().flat_map(Value::items).filter_map(|item| item.path()).collect()
        };
        Some(Self { read: paths("read"), write: paths("write") })
    }
}

fn resources(table: &mut Table<'_>) -> Option<(Option<u64>, Option<u64>)> {
    let memory = table.parse("memory", size).map(|bytes| bytes as u64);
    let open_files = table.parse("openFiles", |text| number(text, MIN_OPEN_FILES, u32::MAX.into()));
    Some((memory, open_files))
}

/// A value that is `false`, `true` for the defaults, or a mapping of details.
fn flag_or<T: Default>(value: &Value<'_>, details: fn(&mut Table<'_>) -> Option<T>) -> Option<T> {
    if value.is_mapping() { value.with_table(details) } else { value.parse(flag)?.then(T::default) }
}

fn glob(value: &Value<'_>) -> Option<String> {
    let text = value.setting()?;
    value.check(fast_glob::validate(text)).map(|()| text.into())
}

/// How long `lf` waits for a module. `lf.yaml` sets these, and a module's file may override them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// To become ready. Never zero.
    pub start: Duration,
    /// To answer a call. Never zero.
    pub call: Duration,
    /// For calls in flight to end before a stop.
    pub drain: Duration,
    /// From SIGTERM to SIGKILL.
    pub stop: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            start: Duration::from_secs(30),
            call: Duration::from_secs(600),
            drain: Duration::from_secs(30),
            stop: Duration::from_secs(10),
        }
    }
}

impl Timeouts {
    pub(crate) fn overridden_by(self, table: &mut Table<'_>) -> Self {
        Self {
            start: table.parse("startTimeout", positive_duration).unwrap_or(self.start),
            call: table.parse("callTimeout", positive_duration).unwrap_or(self.call),
            drain: table.parse("drainTimeout", parse_duration).unwrap_or(self.drain),
            stop: table.parse("stopTimeout", parse_duration).unwrap_or(self.stop),
        }
    }
}
