//! Builds the command of a process: its file, its environment and its restrictions.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lf_config::{Bridge, Language, Process, Program, Runtime, SandboxMode};
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{AccessFlags, access};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::process::ScratchDir;
use crate::reaper::{Reaper, Restrictions};
use crate::sandbox::{Confinement, Protected, RequiredPaths};
use crate::spawn::{Command, Pipes};
use crate::{network, sys};

/// What every process inherits from `lf`, beside `LC_*` and the settings of the network.
const INHERITED_VARIABLES: [&str; 5] = ["PATH", "HOME", "LANG", "TZ", "TMPDIR"];
/// Searched when there is no `PATH`, as a shell would.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const VERSION_TIMEOUT: Duration = Duration::from_secs(10);

pub struct CommandBuilder<'a> {
    dir: &'a Path,
    process: &'a Process,
    env: BTreeMap<OsString, OsString>,
    confinement: Option<Arc<Confinement>>,
}

impl<'a> CommandBuilder<'a> {
    pub fn new(dir: &'a Path, process: &'a Process) -> Self {
        let passes = |name: &str| INHERITED_VARIABLES.contains(&name) || name.starts_with("LC_");
        let inherited = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(passes));
        let passed = process.pass_env.iter().map(|(name, value)| (name.into(), value.clone()));
        let configured = process.env.iter().map(|(name, value)| (name.into(), value.into()));
        let mut env = inherited.chain(passed).chain(configured).collect();
        network::inherit(&mut env);
        Self { dir, process, env, confinement: None }
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Unless the configuration opts out, puts every later command in a sandbox, with a new folder
    /// of its own at `path`.
    pub fn confine(&mut self, protected: &Protected, path: PathBuf) -> Result<Option<ScratchDir>> {
        let listed = match &self.process.supervision.sandbox {
            SandboxMode::Off => return Ok(None),
            SandboxMode::Standard => None,
            SandboxMode::Strict(listed) => Some(listed),
        };
        let scratch = ScratchDir::create(path)?;
        let required = RequiredPaths {
            folder: self.dir,
            state_dir: &self.process.state_dir,
            scratch: &scratch.0,
            programs: self.programs(),
            search_path: self.search_path(),
        };
        let confinement = match listed {
            Some(listed) => protected.strict(&required, listed)?,
            None => protected.standard(&required)?,
        };
        if confinement.needs_temporary_folder && !self.process.env.contains_key("TMPDIR") {
            self.env.insert("TMPDIR".into(), scratch.temporary().into());
        }
        self.confinement = Some(Arc::new(confinement));
        Ok(Some(scratch))
    }

    pub fn check_open_files(&self) -> Result<()> {
        let Some(wanted) = self.process.supervision.open_files else { return Ok(()) };
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        ensure!(
            wanted <= hard,
            "asks for {wanted} open files, but lf's own hard limit is {hard}; lower \
             `resources.openFiles`, or raise that limit (`ulimit -Hn`, or systemd's `LimitNOFILE`)"
        );
        Ok(())
    }

    pub fn restrictions(&self) -> Restrictions {
        let confinement = self.confinement.clone();
        Restrictions { open_files: self.process.supervision.open_files, confinement }
    }

    /// The files that the command runs, beside `lf`. Those that are missing are left out.
    fn programs(&self) -> Vec<PathBuf> {
        let (program, script) = match &self.process.program {
            Program::Command { program, .. } => (self.locate(program).ok(), None),
            Program::Bridge(bridge) => {
                (bridge.server.first().and_then(|program| self.locate(program).ok()), None)
            }
            Program::Bundled(_) | Program::Replay { .. } => (None, None),
            Program::Script { file, project_root } => {
                (self.interpreter(file, project_root).ok(), Some(file.clone()))
            }
        };
        let runtime =
            self.process.runtime.as_ref().and_then(|runtime| self.locate(&runtime.program).ok());
        [program, script, runtime].into_iter().flatten().collect()
    }

    /// Fails if the program is missing or cannot be run.
    pub fn command(&self) -> Result<Command> {
        match &self.process.program {
            Program::Command { program, args } => Ok(self.prepare(self.locate(program)?, args)),
            Program::Bundled(bundled) => self.run_lf(["serve-module", bundled.name]),
            Program::Bridge(Bridge { module, config, server, .. }) => {
                let program = server.first().map(|program| self.locate(program)).transpose()?;
                let mut command = self.run_lf(["serve-module", *module, "--"])?;
                command.arguments.extend(program.map(Into::into));
                command.arguments.extend(server.iter().skip(1).map(Into::into));
                command.env("LF_BRIDGE_CONFIG", config);
                Ok(command)
            }
            Program::Replay { file, module } => {
                self.run_lf(["replay".as_ref(), file.as_os_str(), "--as".as_ref(), module.as_ref()])
            }
            Program::Script { file, project_root } => {
                ensure!(file.is_file(), "has no file {}", file.display());
                let interpreter = self.interpreter(file, project_root)?;
                self.run_lf([
                    Path::new("serve-module"),
                    file,
                    Path::new("--interpreter"),
                    &interpreter,
                ])
            }
        }
    }

    fn interpreter(&self, script: &Path, project_root: &Path) -> Result<PathBuf> {
        let language = Language::of(script).context("no kit runs such a file")?;
        self.locate(&language.interpreter(script, self.dir, project_root).to_string_lossy())
    }

    fn run_lf(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Command> {
        let mut command = self.prepare(sys::own_binary()?, args);
        command.arguments[0] = "lf".into();
        Ok(command)
    }

    /// Asks the declared runtime, if any, for its version.
    pub async fn check_runtime(&self, reaper: &Arc<Reaper>) -> Result<()> {
        let Some(Runtime { program, major }) = &self.process.runtime else { return Ok(()) };
        let needs = format!("needs {program} {major} or later");
        let late = |_| anyhow!("`{program} --version` did not finish");
        let printed = timeout(VERSION_TIMEOUT, self.ask_version(program, reaper)).await;
        let printed = printed.map_err(late).flatten().with_context(|| needs.clone())?;
        let (found, version) = find_version(&printed)
            .with_context(|| format!("{needs}, but `{program} --version` printed no version"))?;
        let is_recent = found >= *major;
        ensure!(is_recent, "{needs}, but {program} {version} is too old; install a newer one");
        Ok(())
    }

    async fn ask_version(&self, program: &str, reaper: &Arc<Reaper>) -> Result<String> {
        let command = self.prepare(self.locate(program)?, ["--version"]);
        let restrictions = Restrictions { open_files: None, ..self.restrictions() };
        let (_group, Pipes { stdin, stdout, stderr }) =
            reaper.spawn_piped(command, restrictions).await?;
        drop(stdin);
        let [stdout, stderr] = [stdout, stderr].map(pipe::Receiver::from_owned_fd);
        let mut printed = Vec::new();
        stdout?.chain(stderr?).take(4096).read_to_end(&mut printed).await?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    fn prepare(&self, file: PathBuf, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let args = args.into_iter().map(|argument| argument.as_ref().to_owned());
        let arguments = [file.clone().into()].into_iter().chain(args).collect();
        let (environment, folder) = (self.env.clone(), Some(self.dir.into()));
        Command { program: file, arguments, environment, folder }
    }

    fn search_path(&self) -> &OsStr {
        self.variable("PATH").unwrap_or(OsStr::new(DEFAULT_PATH))
    }

    /// Finds `program` as a shell in the working folder would. Each failure has its own message.
    pub(crate) fn locate(&self, program: &str) -> Result<PathBuf> {
        let is_path = program.contains('/');
        let search = self.search_path();
        let folders = std::env::split_paths(if is_path { OsStr::new("") } else { search });
        let mut forbidden = None;
        for file in folders.map(|folder| self.dir.join(folder).join(program)) {
            if file.is_file() && access(&file, AccessFlags::X_OK).is_ok() {
                return Ok(file);
            }
            forbidden = forbidden.or(file.exists().then_some(file));
        }
        match forbidden {
            Some(file) if file.is_file() => {
                let file: PathBuf = file.components().collect();
                let file = file.to_string_lossy();
                bail!("`{program}` is not executable; run `chmod +x {}`", shell_words::quote(&file))
            }
            Some(_) => bail!("`{program}` is not executable: it is no regular file"),
            None if is_path => bail!("`{program}` was not found from {}", self.dir.display()),
            None if self.dir.join(program).exists() => bail!(
                "`{program}` was not found on PATH; for the file in the module's folder, write \
                 `./{program}`"
            ),
            None => bail!("`{program}` was not found on PATH; install it, or give its full path"),
        }
    }
}

/// The major and full version in text such as `v22.1.0` or `Python 3.11.7`.
fn find_version(text: &str) -> Option<(u32, &str)> {
    let pieces = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    let mut numbers = pieces.map(|piece| piece.trim_matches('.')).filter(|piece| !piece.is_empty());
    let version = numbers.clone().find(|number| number.contains('.')).or(numbers.next())?;
    Some((version.split('.').next()?.parse().ok()?, version))
}

#[cfg(test)]
mod tests {
    use super::find_version;

    #[test]
    fn versions_are_found_as_runtimes_print_them() {
        assert_eq!(find_version("v22.1.0\n"), Some((22, "22.1.0")));
        assert_eq!(find_version("python3 3.11.7."), Some((3, "3.11.7")));
        assert_eq!(find_version("openjdk 21 2023-09-19"), Some((21, "21")));
        assert_eq!(find_version("unknown option."), None);
    }
}
