//! `lf serve-module`. A JavaScript, TypeScript or Python file runs on a kit that the binary carries.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, bail, ensure};
use lf_config::Language;
use lf_supervisor::sys;
use sha2::{Digest, Sha256};

use super::exit::Usage;
use super::kit::Kit;
use super::project::ProjectArg;
use super::runtime::block_on;
use crate::bundled::BUNDLE;
use crate::server;

/// Serve one module as a process of its own
///
/// Listens at MODULE_SOCKET, else on loopback at PORT, and prints `listening …` once it answers.
/// Requires MODULE_TOKEN as a bearer if that is set. With no host, `ctx.kv` is kept under
/// MODULE_STATE_DIR.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  PORT=4200 lf serve-module @lf/text\n  MODULE_STATE_DIR=state lf serve-module crm.mjs"
)]
pub struct Args {
    /// A bundled module's name, or a JavaScript, TypeScript or Python file written on a kit
    module: String,
    /// The program that runs the file. A host passes the one that it has checked and granted
    #[arg(long, hide = true)]
    interpreter: Option<PathBuf>,
    /// The command of the server that a bridge starts
    #[arg(hide = true)]
    server: Vec<OsString>,
}

pub fn run(
    project: &ProjectArg,
    Args { module, interpreter, server }: &Args,
) -> anyhow::Result<ExitCode> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let state_dir = variable("MODULE_STATE_DIR").map(std::path::absolute).transpose()?;
    let standalone_state = state_dir.as_deref().filter(|_| variable("LF_KV_URL").is_none());
    sys::set_process_name(c"lf-module");
    if module == lf_mcp_bridge::NAME {
        return lf_mcp_bridge::run(server);
    }
    ensure!(server.is_empty(), Usage(format!("{module} takes no arguments; name one module")));

    let Some(language) = Language::of(Path::new(module)) else {
        let bundled = BUNDLE.find(module).map_err(|why| Usage(format!("{module}: {why}")))?;
        return match standalone_state.filter(|_| bundled.slot().is_none()) {
            Some(state_dir) => block_on(server::serve_with_kv(module, state_dir)),
            None => Ok((bundled.module)().run()),
        };
    };
    let file = std::path::absolute(module)?;
    ensure!(file.is_file(), Usage(format!("there is no file {}", file.display())));
    if let Some(state_dir) = standalone_state {
        return block_on(server::serve_with_kv(module, state_dir));
    }
    let parent = state_dir.unwrap_or_else(std::env::temp_dir);
    let runner = unpack_kit(language, &parent)
        .with_context(|| format!("cannot unpack the kit in {}", parent.display()))?;
    let cwd = std::env::current_dir()?;
    let mut command = Command::new(interpreter.clone().unwrap_or_else(|| {
        let root = project.locate().map_or_else(|_| cwd.clone(), |location| location.root);
        language.interpreter(&file, &cwd, &root)
    }));
    let error = command.arg(runner).arg(file).exec();
    bail!("cannot run {}, which {module} needs: {error}", command.get_program().display())
}

/// Writes a kit below `parent`, and returns the file to run. The folder is named for its contents,
/// so that two versions of `lf` never share one.
fn unpack_kit(language: Language, parent: &Path) -> anyhow::Result<PathBuf> {
    let (runner, files) = match language {
        Language::Node => ("src/run.mjs", Kit::Node.files()),
        Language::Python => ("lf_kit/__main__.py", Kit::Python.files()),
    };
    let user = nix::unistd::geteuid().as_raw();
    let digest = files.iter().fold(Sha256::new(), |digest, (_, text)| digest.chain_update(text));
    let folder = parent.join(format!(".lf-kit-{user}-{}", hex::encode(&digest.finalize()[..6])));
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let found = folder.symlink_metadata()?;
    ensure!(found.is_dir() && found.uid() == user, "{} is someone else's", folder.display());
    for (name, text) in files {
        let path = folder.join(name);
        // The file is renamed into place, since another instance may be reading it.
        if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            fs::create_dir_all(path.with_file_name(""))?;
            let temp = folder.join(format!(".{}", std::process::id()));
            fs::write(&temp, text).and_then(|()| fs::rename(&temp, &path))?;
        }
    }
    Ok(folder.join(runner))
}
