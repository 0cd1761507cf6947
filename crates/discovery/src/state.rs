//! The state folder, and the small files that are made there once and kept.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use lf_base::Secret;
use lf_yaml::Report;
use nix::unistd::{Uid, User};

use crate::environment::Environment;
use crate::location::Location;

const API_TOKEN_FILE: &str = "api-token";
const STICKY: u32 = 0o1000;

/// Makes the state folder, private and ignored by git.
pub fn prepare(Location { file, root, state_dir }: &Location) -> Result<()> {
    let context = || format!("cannot use {} as the state folder (stateDir)", state_dir.display());
    let file = file.display();
    let elsewhere =
        format!("set `stateDir` in {file} to a folder that lf may write, such as /var/lib/lf");
    (DirBuilder::new().recursive(true).mode(0o700).create(state_dir))
        .map_err(|error| anyhow!("{}: {error}; {elsewhere}", context()))?;
    let metadata = state_dir.metadata().with_context(context)?;
    let (mode, owner) = (metadata.mode(), Uid::from_raw(metadata.uid()));
    anyhow::ensure!(
        mode & STICKY == 0 && !root.starts_with(state_dir.canonicalize()?),
        "{}: lf makes that folder private, so it needs one of its own",
        context()
    );
    // Root could write here, and would leave files that lock the owner's host out.
    if owner != Uid::effective() {
        let name =
            User::from_uid(owner).ok().flatten().map_or(format!("#{owner}"), |user| user.name);
        bail!(
            "{}: it belongs to another user; start their service, run this with `sudo -u {}`, \
             or {elsewhere}",
            context(),
            shell_words::quote(&name)
        );
    }
    if mode & 0o077 != 0 {
        fs::set_permissions(state_dir, Permissions::from_mode(0o700)).with_context(context)?;
    }
    let ignore = state_dir.join(".gitignore");
    // A crash or a full disk may have left the file empty.
    if !ignore.metadata().is_ok_and(|found| found.len() > 0) {
        fs::write(ignore, "*\n").with_context(context)?;
    }
    Ok(())
}

/// The API token that a host has made or been given.
pub fn read_api_token(Location { root, state_dir, .. }: &Location) -> Result<Secret> {
    let path = state_dir.join(API_TOKEN_FILE);
    let missing = || format!("there is no {}; set LF_API_TOKEN as the host has it", path.display());
    let read = || read(&path)?.with_context(missing);
    given_api_token(root).map_or_else(read, Ok).map(Secret::new)
}

/// Whether a variable gives the API token, so that the folder need not hold it.
pub fn is_api_token_given(location: &Location) -> bool {
    given_api_token(&location.root).is_some()
}

/// Whether commands would no longer find `token` in the folder. A failed read shows nothing.
pub fn has_lost_api_token(state_dir: &Path, token: &Secret) -> bool {
    let differs = |stored: Option<String>| stored.as_deref() != Some(token.expose());
    read(&state_dir.join(API_TOKEN_FILE)).is_ok_and(differs)
}

/// The API token, made on first need. The caller holds the folder's lock.
pub fn api_token(Location { root, state_dir, .. }: &Location) -> Result<Secret> {
    let make = || Secret::random().expose().to_owned();
    let stored = || read_or_create(&state_dir.join(API_TOKEN_FILE), make);
    given_api_token(root).map_or_else(stored, Ok).map(Secret::new)
}

/// The team's id, made on first need. The caller holds the folder's lock.
pub fn team(state_dir: &Path) -> Result<String> {
    let make = || uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string();
    read_or_create(&state_dir.join("team"), make)
}

fn given_api_token(root: &Path) -> Option<String> {
    let env = Environment::of_process().for_project(root, &Report::default());
    Some(env.vars.get("LF_API_TOKEN")?.to_str()?.trim().to_owned())
        .filter(|token| !token.is_empty())
}

/// A file's trimmed text, or `None` if the file is missing or blank.
fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').trim().to_owned())
            .filter(|text| !text.is_empty())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn read_or_create(path: &Path, make: impl FnOnce() -> String) -> Result<String> {
    if let Some(stored) = read(path)? {
        return Ok(stored);
    }
    let value = make();
    // No line break, so that `$(cat …)` and a program's plain read give the same value.
    let write = || {
        // The file is renamed into place, so that no later start reads a part of the value.
        let draft = path.with_extension("new");
        let mut file =
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(value.as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(value)
}
