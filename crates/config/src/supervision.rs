//! How `lf` looks after a process that it starts: when, how many, and within what bounds.

use std::path::PathBuf;
use std::time::Duration;

use lf_yaml::{Value, quoted};
use serde::Deserialize;

use super::project::size;
use super::timeouts::above_zero;

const MAX_REPLICAS: u64 = 256;
/// Fewer, and a process cannot even be started: the loader and the runtime need some.
const MIN_OPEN_FILES: u64 = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Supervision {
    /// For `start: lazy`: how long it runs on after its last call.
    pub idle_timeout: Option<Duration>,
    pub restart: Restart,
    pub replicas: usize,
    /// Whether a new copy may run beside the one that it replaces.
    pub overlap: bool,
    pub health: Option<Health>,
    /// The most resident memory of a copy with its descendants, in bytes.
    pub memory: Option<u64>,
    pub open_files: Option<u64>,
    pub sandbox: Option<Sandbox>,
    /// Globs from the module's folder, in place of the usual source files.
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

/// What a sandboxed module may reach beside its own.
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
    pub(super) fn read<'a>(
        mut take: impl FnMut(&'static str) -> Option<Value<'a>>,
        idle_timeout: Duration,
    ) -> Self {
        let is_lazy = take("start").and_then(|it| it.word()) == Some(Start::Lazy);
        let replicas =
            take("replicas").and_then(|it| it.parse(|text| number(text, 1, MAX_REPLICAS)));
        let (memory, open_files) =
            take("resources").and_then(|it| resources(&it)).unwrap_or_default();
        Self {
            idle_timeout: is_lazy.then_some(idle_timeout),
            restart: take("restart").and_then(|it| it.word()).unwrap_or(Restart::Always),
            replicas: replicas.map_or(1, |replicas| replicas as usize),
            overlap: take("overlap").and_then(|it| it.parse(flag)).unwrap_or(true),
            health: take("health")
                .map_or(Some(Health::default()), |it| switched(&it, Health::read)),
            memory,
            open_files,
            sandbox: take("sandbox").and_then(|it| switched(&it, Sandbox::read)),
            watch: take("watch")
                .map(|it| it.items().iter().filter_map(|it| it.parse(glob)).collect()),
        }
    }
}

impl Default for Health {
    fn default() -> Self {
        Self { every: Duration::from_secs(10), timeout: Duration::from_secs(5), failures: 3 }
    }
}

impl Health {
    fn read(value: &Value<'_>) -> Option<Self> {
        let (mut table, usual) = (value.table()?, Self::default());
        let health = Self {
            every: table.take("every").and_then(|it| it.parse(above_zero)).unwrap_or(usual.every),
            timeout: table
                .take("timeout")
                .and_then(|it| it.parse(above_zero))
                .unwrap_or(usual.timeout),
            failures: (table
                .take("failures")
                .and_then(|it| it.parse(|text| number(text, 1, 1000))))
            .unwrap_or(usual.failures),
        };
        table.finish();
        Some(health)
    }
}

impl Sandbox {
    fn read(value: &Value<'_>) -> Option<Self> {
        let mut table = value.table()?;
        let mut paths = |key| {
            table.take(key).iter().flat_map(Value::items).filter_map(|it| it.path()).collect()
        };
        let sandbox = Self { read: paths("read"), write: paths("write") };
        table.finish();
        Some(sandbox)
    }
}

fn resources(value: &Value<'_>) -> Option<(Option<u64>, Option<u64>)> {
    let mut table = value.table()?;
    let memory = table.take("memory").and_then(|it| it.parse(size)).map(|bytes| bytes as u64);
    let open_files = table
        .take("openFiles")
        .and_then(|it| it.parse(|text| number(text, MIN_OPEN_FILES, u32::MAX.into())));
    table.finish();
    Some((memory, open_files))
}

/// A value that is `false`, `true` for the defaults, or a mapping of details.
fn switched<T: Default>(value: &Value<'_>, details: fn(&Value<'_>) -> Option<T>) -> Option<T> {
    if value.is_mapping() { details(value) } else { value.parse(flag)?.then(T::default) }
}

pub(super) fn flag(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("expected `true` or `false`, found {}", quoted(text))),
    }
}

pub(super) fn number(text: &str, least: u64, most: u64) -> Result<u64, String> {
    let number = text.strip_suffix(".0").unwrap_or(text).parse().ok();
    number.filter(|number| (least..=most).contains(number)).ok_or_else(|| {
        format!("expected a whole number from {least} to {most}, found {}", quoted(text))
    })
}

fn glob(text: &str) -> Result<String, fast_glob::Error> {
    fast_glob::validate(text).map(|()| text.into())
}
