//! What answers a module's calls: a process that `lf` starts, or an address.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::iter::zip;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use lf_discovery::Environment;
use lf_protocol::{Address, Origin};
use lf_yaml::{Table, Value, Variables, quoted};

use crate::bridge::Bridge;
use crate::bundled::{Bundle, Bundled};
use crate::command::CommandLine;
use crate::mcp;
use crate::module_env::ModuleEnv;
use crate::scalars::ca_file;
use crate::supervision::{SandboxMode, Supervision, Timeouts};

/// The keys of which a module has exactly one.
const SOURCE_KEYS: [&str; 5] = ["command", "module", "url", "mcp", "replay"];
/// The source keys for which `lf` starts a process.
const LOCAL_KEYS: &[&str] = &["command", "module", "mcp", "replay"];

/// Where a module comes from.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "most modules are the larger kind")]
pub enum Source {
    /// A process that `lf` starts.
    Local(Process),
    /// A server that someone else runs.
    Remote {
        /// A socket's path is absolute.
        address: Address,
        /// PEM roots to trust besides the system's.
        ca: Option<PathBuf>,
    },
}

/// How to start a module.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub program: Program,
    /// Variables to set, with `{lf}` already replaced.
    pub env: BTreeMap<String, String>,
    /// Variables copied from `lf`'s environment or the project's `.env`.
    pub pass_env: BTreeMap<String, OsString>,
    /// The module's state folder, which may not exist yet.
    pub state_dir: PathBuf,
    /// The program that must be installed for the module to run.
    pub runtime: Option<Runtime>,
    pub supervision: Supervision,
}

/// What a module's process runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Program {
    Command {
        /// A name to find on `PATH`, or a path from the module's folder.
        program: String,
        args: Vec<String>,
    },
    Bundled(&'static Bundled),
    Bridge(Bridge),
    /// A source file written on a kit. The project's root may hold its virtual environment.
    Script {
        file: PathBuf,
        project_root: PathBuf,
    },
    /// A recording, which answers the calls that it holds for `module`.
    Replay {
        file: PathBuf,
        module: String,
    },
}

/// A program and its lowest major version.
#[derive(Clone, Debug, PartialEq)]
pub struct Runtime {
    /// Such as `node`.
    pub program: String,
    /// Such as 22.
    pub major: u32,
}

pub(crate) struct SourceContext<'a> {
    pub bundle: Bundle,
    pub name: &'a str,
    pub dir: &'a Path,
    pub project_root: &'a Path,
    pub env: &'a Environment,
    pub variables: &'a Variables<'a>,
    pub state_dir: PathBuf,
    pub has_secrets: bool,
    pub idle_timeout: Duration,
    pub timeouts: Timeouts,
}

impl Source {
    pub(crate) fn is_replay(&self) -> bool {
        matches!(self, Self::Local(Process { program: Program::Replay { .. }, .. }))
    }

    /// The bridge that answers for another kind of server, if one does.
    pub fn bridge(&self) -> Option<&Bridge> {
        match self {
            Self::Local(Process { program: Program::Bridge(bridge), .. }) => Some(bridge),
            _ => None,
        }
    }

    pub(crate) fn read(table: &mut Table<'_>, context: SourceContext<'_>) -> Option<Self> {
        let values = SOURCE_KEYS.map(|key| table.take(key));
        let given =
            zip(SOURCE_KEYS, &values).filter_map(|(key, value)| Some((key, value.as_ref()?)));
        let chosen = exactly_one(table, &given.collect::<Vec<_>>());
        let mut take_for = |key, sources: &[&str]| {
            let value = table.take(key)?;
            let Some(chosen) = chosen.filter(|chosen| !sources.contains(chosen)) else {
                return Some(value);
            };
            value.check(Err(format!("does not apply to a module with `{chosen}`; remove it")))
        };
        let (mut env, variables) = (ModuleEnv::default(), context.variables);
        if let Some(value) = take_for("env", LOCAL_KEYS) {
            env.read_env(&value, variables, &context.state_dir);
        }
        if let Some(list) = take_for("passEnv", LOCAL_KEYS) {
            env.read_pass_env(&list, variables);
        }
        let runtime = take_for("runtime", LOCAL_KEYS);
        let runtime =
            runtime.and_then(|value| value.parse(|text| required_runtime(text, variables)));
        let ca = take_for("ca", &["url"]);
        let supervision = Supervision::read(|key| take_for(key, LOCAL_KEYS), context.idle_timeout);

        let [command, module, url, mcp, replay] = values;
        let command = command.and_then(|value| {
            let line = CommandLine::read(&value, variables)?;
            env.pass_to_script(&line, &value, variables);
            Some(Program::Command { program: line.program, args: line.args })
        });
        let bridge = mcp.and_then(|value| {
            let module = mcp::Module {
                name: context.name,
                variables,
                state_dir: &context.state_dir,
                timeouts: context.timeouts,
                is_sandboxed: supervision.sandbox != SandboxMode::Off,
            };
            mcp::read(&value, &mut env, &module)
        });
        let module =
            module.and_then(|value| value.parse(|module| served_program(module, &context)));
        let address = url.and_then(|value| address(&value, &context));
        let ca = ca.and_then(|value| ca_file(&value, address.as_ref()));
        let replay = replay.and_then(|value| value.readable_file());
        let (program, runtime, supervision) =
            match (replay, command.or(module).or(bridge.map(Program::Bridge))) {
                // The real module's keys may stay, so that one line swaps it for a replay.
                (Some(file), _) => {
                    let program = Program::Replay { file, module: context.name.into() };
                    // A lazy module would rewind its recording whenever it went idle.
                    let (replicas, sandbox, idle_timeout) = (1, SandboxMode::Off, None);
                    (program, None, Supervision { replicas, sandbox, idle_timeout, ..supervision })
                }
                (None, Some(program)) => (program, runtime, supervision),
                (None, None) => return Some(Self::Remote { address: address?, ca }),
            };
        let (state_dir, ModuleEnv { set: env, passed: pass_env }) = (context.state_dir, env);
        Some(Self::Local(Process { program, env, pass_env, state_dir, runtime, supervision }))
    }
}

fn exactly_one(table: &Table<'_>, given: &[(&'static str, &Value<'_>)]) -> Option<&'static str> {
    let keys = SOURCE_KEYS.join(", ");
    match given {
        [(only, _)] => return Some(only),
        [] => table.refuse(format!("nothing says what answers its calls; add one of {keys}")),
        [(first, _), others @ ..] => others.iter().for_each(|(_, other)| {
            other.refuse(format!("conflicts with `{first}`; keep only one of {keys}"));
        }),
    }
    None
}

/// What runs a `module`: `lf serve-module`, unless `LF_SERVE_MODULE` names another runner.
fn served_program(module: &str, context: &SourceContext<'_>) -> Result<Program> {
    let SourceContext { bundle, dir, project_root, env, variables, .. } = context;
    let runner = env.vars.get("LF_SERVE_MODULE").map(|runner| runner.to_string_lossy());
    let runner = shell_words::split(&runner.unwrap_or_default());
    let mut runner = runner.map_err(|error| anyhow!("LF_SERVE_MODULE: {error}"))?.into_iter();
    if let Some(program) = runner.next() {
        let mut program = variables.tilde(&program)?;
        if program.contains('/') {
            program = env.cwd.join(program).to_string_lossy().into_owned();
        }
        return Ok(Program::Command { program, args: runner.chain([module.to_owned()]).collect() });
    }
    match Language::of(Path::new(module)) {
        Some(_) => Ok(Program::Script {
            file: dir.join(variables.tilde(module)?).components().collect(),
            project_root: project_root.into(),
        }),
        None if module.contains('.') => {
            bail!(
                "a kit runs only .js, .mjs, .cjs, .ts, .mts, .cts and .py files; for any other \
                 program, write `command`"
            )
        }
        None => bundle.find(module).map(Program::Bundled),
    }
}

fn required_runtime(text: &str, variables: &Variables<'_>) -> Result<Runtime> {
    if let [program, major] = text.split_whitespace().collect::<Vec<_>>()[..]
        && let Ok(major) = major.parse()
    {
        return Ok(Runtime { program: variables.tilde(program)?, major });
    }
    bail!("{} is not a program and its lowest major version, such as `node 22`", quoted(text))
}

fn address(value: &Value<'_>, context: &SourceContext<'_>) -> Option<Address> {
    let mut address = value.parse(str::parse::<Address>)?;
    if let Origin::Unix(socket) = &mut address.origin {
        let path = value.check(context.variables.tilde(&socket.to_string_lossy()))?;
        *socket = context.dir.join(path).components().collect();
    }
    if context.has_secrets && !address.is_confidential() {
        value.refuse(
            "this module has `auth` or install fields, and a secret is never sent over plain HTTP \
             beyond loopback; use https://",
        );
    }
    Some(address)
}

/// The language of a module that is one source file, run by an interpreter on one of the kits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Node,
    Python,
}

impl Language {
    /// The language of `file`, going by its extension.
    pub fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()? {
            "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" => Some(Self::Node),
            "py" => Some(Self::Python),
            _ => None,
        }
    }

    /// The program that runs `file` for a module in `dir`: a path, or a name to find on `PATH`.
    /// A virtual environment beside the file, in `dir` or at the project's root is preferred.
    pub fn interpreter(self, file: &Path, dir: &Path, project_root: &Path) -> PathBuf {
        match self {
            Self::Node => "node".into(),
            Self::Python => (file.parent().into_iter().chain([dir, project_root]))
                .map(|folder| folder.join(".venv/bin/python"))
                .find(|path| path.symlink_metadata().is_ok())
                .unwrap_or_else(|| "python3".into()),
        }
    }
}
