//! Runs a plain process's command, and its scripts in the same folder, environment and sandbox.

use std::any::Any;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use lf_base::{Mask, Secret};
use lf_config::{ApiGrant, ProcessSpec, SHELL};
use parking_lot::Mutex;

use crate::command::CommandBuilder;
use crate::logs::{self, LogBuffer};
use crate::output::{Intercept, OutputSink};
use crate::process::{Process, ScratchDir};
use crate::reaper::{Reaper, Restrictions, describe_exit};
use crate::registry::Registry;
use crate::sandbox::Protected;
use crate::service::Dependency;
use crate::spawn::Command;

/// What the processes use of their host.
pub struct Resources {
    pub reaper: Arc<Reaper>,
    pub registry: Registry,
    pub log_buffer: Arc<LogBuffer>,
    pub protected: Protected,
    pub api: Arc<dyn Api>,
}

/// The host's API. A process that has `api` waits for it as for any other dependency.
pub trait Api: Dependency {
    /// An error completes a sentence that begins with the process's name.
    fn admit(&self, process: &str, grant: &ApiGrant) -> Result<ApiAccess>;
}

pub struct ApiAccess {
    pub url: String,
    pub token: Secret,
    /// Held for as long as the token is to work.
    pub guard: Box<dyn Any + Send + Sync>,
}

pub struct Launcher {
    pub spec: Arc<ProcessSpec>,
    resources: Arc<Resources>,
    command: Command,
    restrictions: Restrictions,
    mask: Mask,
    access: Mutex<Option<ApiAccess>>,
}

impl Launcher {
    /// Starts the process. `intercept` sees each line that it prints.
    pub async fn launch(
        resources: &Arc<Resources>,
        spec: &Arc<ProcessSpec>,
        intercept: Box<Intercept>,
    ) -> Result<(Self, Process)> {
        let state_dir = &spec.process.state_dir;
        (DirBuilder::new().recursive(true).mode(0o700).create(state_dir))
            .with_context(|| format!("cannot create {}", state_dir.display()))?;
        let (builder, scratch) = prepare(spec, &resources.protected)?;
        let mut command = builder.command()?;
        let access =
            spec.api.as_ref().map(|grant| resources.api.admit(&spec.name, grant)).transpose()?;
        if let Some(ApiAccess { url, token, .. }) = &access {
            command.env("LF_URL", url).env("LF_API_TOKEN", token.expose());
        }
        let launcher = Self {
            spec: Arc::clone(spec),
            resources: Arc::clone(resources),
            command: command.clone(),
            restrictions: builder.restrictions(),
            mask: Mask::new(access.iter().map(|access| &access.token).chain(&spec.secrets)),
            access: Mutex::new(access),
        };
        let process = launcher.spawn(command, scratch, intercept).await?;
        Ok((launcher, process))
    }

    /// Ends a token that was issued for the process, as dropping the launcher would.
    pub fn revoke_token(&self) {
        self.access.lock().take();
    }

    /// Runs a shell script to its end. Only an error shows its output, and only the last line.
    pub async fn run(&self, script: &str) -> Result<()> {
        let arguments = [SHELL, "-c", script].map(Into::into).into();
        let command = Command { program: SHELL.into(), arguments, ..self.command.clone() };
        let last_line = Arc::new(Mutex::new(String::new()));
        let seen = Arc::clone(&last_line);
        let keep = Box::new(move |_, line: &str| {
            *seen.lock() = format!(": {line}");
            true
        });
        let process = self.spawn(command, None, keep).await?;
        let exit = process.exited().await;
        drop(process);
        let last_line = logs::plain(&last_line.lock());
        ensure!(exit.success(), "{}{}", describe_exit(exit), self.mask.text(&last_line));
        Ok(())
    }

    async fn spawn(
        &self,
        command: Command,
        scratch: Option<ScratchDir>,
        intercept: Box<Intercept>,
    ) -> Result<Process> {
        let Resources { reaper, log_buffer, .. } = &*self.resources;
        let sink = OutputSink {
            name: self.spec.name.as_str().into(),
            log_buffer: Arc::clone(log_buffer),
            mask: self.mask.clone(),
            intercept,
        };
        Process::spawn(reaper, command, self.restrictions.clone(), scratch, sink).await
    }
}

fn prepare<'a>(
    spec: &'a ProcessSpec,
    protected: &Protected,
) -> Result<(CommandBuilder<'a>, Option<ScratchDir>)> {
    ensure!(spec.dir.is_dir(), "has no folder {}; create it, or fix `dir`", spec.dir.display());
    let mut builder = CommandBuilder::new(&spec.dir, &spec.process);
    let scratch = format!("lf-process-{:016x}", rand::random::<u64>());
    let scratch = builder.confine(protected, std::env::temp_dir().join(scratch))?;
    builder.check_open_files()?;
    Ok((builder, scratch))
}

/// Finds what would keep the process from starting, and runs nothing of the process's own.
pub async fn check(spec: &ProcessSpec, protected: &Protected, reaper: &Arc<Reaper>) -> Result<()> {
    let (builder, _scratch) = prepare(spec, protected)?;
    let command = builder.command()?;
    let is_literal = |word: &&String| !word.contains(['$', '=', '~', '(', '{', '?', '[']);
    let Some(program) = spec.words.first().filter(is_literal) else { return Ok(()) };
    let Err(missing) = builder.locate(program) else { return Ok(()) };
    // Only the shell knows which words are its own, such as `cd` and `exec`.
    let arguments = [SHELL, "-c", r#"command -v "$0" >/dev/null"#, program].map(Into::into).into();
    let question = Command { program: SHELL.into(), arguments, ..command };
    if program.contains('/') || !reaper.spawn(question).await?.exited().await.success() {
        bail!(missing);
    }
    Ok(())
}
