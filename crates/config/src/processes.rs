//! `processes:`, which runs what is no module: an application, a database, a migration.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use lf_base::{Secret, suggest};
use lf_protocol::{Kind, parse_duration};
use lf_yaml::{Problem, Report, Table, Value, Variables, quoted};
use nix::sys::signal::Signal;
use serde::Deserialize;

use crate::command::{CommandLine, simple_words};
use crate::module::ModuleSpec;
use crate::module_file::ProjectContext;
use crate::order::{LocatedName, Node};
use crate::process_api::ApiGrant;
use crate::process_env::ProcessEnv;
use crate::ready::Ready;
use crate::scalars::{non_empty, positive_duration};
use crate::source::{Process, Program};
use crate::supervision::{Restart, SandboxMode, Supervision, Timeouts};

/// What runs a process's scripts.
pub const SHELL: &str = "/bin/sh";
const MAX_NAME_BYTES: usize = 64;
/// A one-off has as long as it needs, since a migration that is cut short may leave half a change.
const ONE_OFF_TIMEOUT: Duration = Duration::from_secs(3650 * 86_400);
/// As in foreman, the first process's `$PORT` is 5000, and each later one's is 100 more.
const FIRST_PORT: usize = 5000;
const PORT_STEP: usize = 100;
/// The keys that mean for a process what they do for a module.
const SUPERVISION_KEYS: [&str; 6] =
    ["health", "replicas", "resources", "restart", "sandbox", "watch"];
/// Keys of process-compose, and what takes their place.
const COMPOSE_KEYS: [(&str, &str); 11] = [
    ("availability", "write `restart`"),
    ("depends_on", "list the processes and modules under `after`"),
    ("disabled", "write `start: manual`"),
    ("env_file", "lf reads the .env beside this file by itself"),
    ("environment", "write `env`, as a mapping of `NAME: value`"),
    ("is_daemon", "run it in the foreground, or write `ready: exit` and a `stopCommand`"),
    ("liveness_probe", "write `health`, which repeats the check of `ready`"),
    ("readiness_probe", "write `ready`"),
    ("ready_log_line", "write `ready: {log: …}`"),
    ("shutdown", "write `stopSignal`, `stopTimeout` or `stopCommand`"),
    ("working_dir", "write `dir`"),
];

/// Everything needed to run one plain process. Equal specs describe the same process.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessSpec {
    /// Unique among the project's processes and modules.
    pub name: String,
    /// The working folder, which may not exist yet.
    pub dir: PathBuf,
    /// Its `pass_env` is the whole environment.
    pub process: Process,
    /// The command's words, unless it is a script of more than one command.
    pub words: Vec<String>,
    /// The values in the environment that must not reach the log.
    pub secrets: Vec<Secret>,
    /// The processes and modules that must be ready first.
    pub after: Vec<String>,
    pub ready: Ready,
    /// Present if the process is given `LF_URL` and `LF_API_TOKEN`.
    pub api: Option<ApiGrant>,
    /// Whether the process starts only when it is asked for.
    pub is_manual: bool,
    pub stop_signal: Signal,
    /// A shell script that is run before the signal is sent.
    pub stop_command: Option<String>,
    pub timeouts: Timeouts,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Start {
    Eager,
    Manual,
}

/// A process as far as it could be read, for the checks that span files.
pub(crate) struct ProcessDraft {
    pub node: Node,
    pub spec: Option<Arc<ProcessSpec>>,
    /// The modules that its `api` names.
    scope: Vec<LocatedName>,
}

pub(crate) fn read(mapping: &Value<'_>, context: &ProjectContext<'_>) -> Vec<ProcessDraft> {
    let mut entries = mapping.table().map(Table::into_all_entries).unwrap_or_default();
    entries.retain(|(name, _)| !name.starts_with("x-"));
    let (mut drafts, mut ports) = (Vec::new(), HashMap::new());
    for (index, (name, value)) in entries.into_iter().enumerate() {
        value.check(check_name(name));
        let draft = ProcessReader { name, index, context }.read(&value);
        if let Some(spec) = draft.spec.as_ref().filter(|spec| !spec.is_manual)
            && let Some(port) = spec.ready.port()
            && let Some(other) = ports.insert(port, name)
        {
            value.refuse(format!("`{other}` is ready on port {port} too; give each its own"));
        }
        drafts.push(draft);
    }
    drafts
}

/// Refuses a module in a process's `api` that no token can call.
pub(crate) fn check_scopes(drafts: &[ProcessDraft], modules: &[Arc<ModuleSpec>], report: &Report) {
    let callable = modules.iter().filter(|module| module.kind != Some(Kind::Core));
    let callable = Vec::from_iter(callable.map(|module| module.name.as_str()));
    let named = drafts.iter().flat_map(|draft| &draft.scope);
    for name in named.filter(|name| !callable.contains(&name.text.as_str())) {
        let (shown, hint) = (quoted(&name.text), suggest::hint(&name.text, &callable));
        report.problem(name.problem(format!("{shown} is no module that a token can call; {hint}")));
    }
}

/// Where each process is written, by its name.
pub(crate) fn places(drafts: &[ProcessDraft]) -> BTreeMap<String, Problem> {
    let names = drafts.iter().map(|draft| &draft.node.name);
    names.map(|name| (name.text.clone(), name.place.clone())).collect()
}

struct ProcessReader<'a> {
    name: &'a str,
    /// How many processes are written before this one.
    index: usize,
    context: &'a ProjectContext<'a>,
}

impl ProcessReader<'_> {
    fn read(&self, value: &Value<'_>) -> ProcessDraft {
        // As in a Procfile, a name may have just its command.
        let (mut table, command) = match value.is_mapping() || value.is_null() {
            true => (value.table().unwrap_or_else(|| value.empty_table()), None),
            false => (value.empty_table(), Some(value.clone())),
        };
        let command =
            command.or_else(|| table.require("command", "what to run, as in `npm start`"));
        let after = LocatedName::read_list(table.take("after"));
        let mut scope = Vec::new();
        let api = table.read("api", |value| ApiGrant::read(value, &mut scope));
        let has_api = api.is_some();
        let spec = self.spec(&mut table, command, &after, api);
        table.finish_advising(&COMPOSE_KEYS);
        let name = LocatedName { text: self.name.into(), place: value.problem("") };
        ProcessDraft { node: Node::process(name, after, has_api), spec: spec.map(Arc::new), scope }
    }

    /// Takes every key before returning `None`, so that each is checked and none is called unknown.
    fn spec(
        &self,
        table: &mut Table<'_>,
        command: Option<Value<'_>>,
        after: &[LocatedName],
        api: Option<ApiGrant>,
    ) -> Option<ProcessSpec> {
        let ProjectContext { location, timeouts, .. } = self.context;
        let dir = table.read("dir", Value::path).unwrap_or_else(|| location.root.clone());
        let state_dir = location.state_dir.join("processes").join(self.name);
        let ready = table.take("ready").map_or(Some(Ready::Running), |value| Ready::read(&value));
        let port = ready.as_ref().and_then(Ready::port);
        let mut env = ProcessEnv::read(table, (&dir, &state_dir), port, self.context);
        let supervision = self.supervision(table, ready.as_ref());
        let is_manual = table.take("start").and_then(|value| value.word()) == Some(Start::Manual);
        let usual_start = if supervision.is_one_off { ONE_OFF_TIMEOUT } else { timeouts.start };
        let timeouts = Timeouts {
            start: table.parse("startTimeout", positive_duration).unwrap_or(usual_start),
            stop: table.parse("stopTimeout", parse_duration).unwrap_or(timeouts.stop),
            ..*timeouts
        };
        let stop_signal = table.parse("stopSignal", signal).unwrap_or(Signal::SIGTERM);
        let stop_command = table.read("stopCommand", |value| script(value, &env, api.is_some()));
        if let Some((Ready::Command(script), value)) = ready.as_ref().zip(table.take("ready")) {
            env.check_script(&value, script, api.is_some());
        }
        let (program, words) = self.program(&command?, &mut env, api.is_some())?;
        Some(ProcessSpec {
            name: self.name.into(),
            dir,
            words,
            secrets: env.secrets(),
            process: Process {
                program,
                env: BTreeMap::new(),
                pass_env: env.vars,
                state_dir,
                runtime: None,
                supervision,
            },
            after: after.iter().map(|name| name.text.clone()).collect(),
            ready: ready?,
            api,
            is_manual,
            stop_signal,
            stop_command,
            timeouts,
        })
    }

    /// A string is a script for the shell. A list is a program and its arguments.
    fn program(
        &self,
        command: &Value<'_>,
        env: &mut ProcessEnv<'_>,
        has_api: bool,
    ) -> Option<(Program, Vec<String>)> {
        let items = command.items();
        let texts: Vec<_> = items.iter().map(Value::written).collect::<Option<_>>()?;
        let variables = self.context.env.variables();
        if texts.iter().any(|text| variables.required_names(text).contains(&"PORT")) {
            let port = FIRST_PORT + PORT_STEP * self.index;
            env.vars.entry("PORT".into()).or_insert_with(|| port.to_string().into());
        }
        if command.is_list() {
            let CommandLine { program, args, .. } =
                CommandLine::read(command, &Variables::new(&env.vars))?;
            let words = [&program].into_iter().chain(&args).cloned().collect();
            return Some((Program::Command { program, args }, words));
        }
        let script = script(command, env, has_api)?;
        let words = simple_words(&script);
        Some((Program::Command { program: SHELL.into(), args: vec!["-c".into(), script] }, words))
    }

    /// `ready` is `None` if it could not be read.
    fn supervision(&self, table: &mut Table<'_>, ready: Option<&Ready>) -> Supervision {
        let take = |key| SUPERVISION_KEYS.contains(&key).then(|| table.take(key)).flatten();
        let mut read = Supervision::read(take, self.context.idle_timeout);
        read.is_one_off = ready == Some(&Ready::Exit);
        // Two copies of a server would contend for its port, and of a database for its files.
        read.overlap = Some(false);
        if table.take("sandbox").is_none() {
            read.sandbox = SandboxMode::Off;
        }
        match table.take("restart") {
            None if read.is_one_off => read.restart = Restart::Never,
            Some(value) if read.is_one_off && value.text() == Some("always") => {
                value.refuse("a one-off runs until it succeeds at most; write `on-failure`");
            }
            _ => {}
        }
        match table.take("health") {
            None => read.health = None,
            Some(value) if read.health.is_some() && ready.is_some_and(|r| !r.is_repeatable()) => {
                value.refuse("repeats the check of `ready`, which must be port, http or command");
            }
            Some(_) => {}
        }
        let is_single = read.is_one_off || ready.and_then(Ready::port).is_some();
        if let Some(value) = table.take("replicas").filter(|_| is_single && read.replicas > 1) {
            value.refuse("a one-off, or a process that is ready on a port, runs once; remove it");
        }
        read
    }
}

/// A script, which the shell expands itself.
fn script(value: &Value<'_>, env: &ProcessEnv<'_>, has_api: bool) -> Option<String> {
    let script = Variables::new(&env.vars).script(&value.check(non_empty(value.written()?))?);
    env.check_script(value, &script, has_api);
    Some(script)
}

fn check_name(name: &str) -> Result<()> {
    let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        && name.len() <= MAX_NAME_BYTES;
    ensure!(is_name, "not a valid name; use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`");
    Ok(())
}

/// Reads `SIGINT`, `INT` or `2`.
fn signal(text: &str) -> Result<Signal> {
    let name = text.to_ascii_uppercase();
    let by_name = |_| format!("SIG{}", name.trim_start_matches("SIG")).parse();
    let signal = text.parse::<i32>().map_or_else(by_name, Signal::try_from);
    signal.map_err(|_| anyhow!("{} is no signal; write one such as `SIGINT`", quoted(text)))
}
