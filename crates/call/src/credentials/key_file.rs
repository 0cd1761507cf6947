//! Finds, creates, changes and moves the file that holds the encryption key.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use lf_base::Secret;
use lf_config::KeySource;

use super::key::Key;

/// The keys that the store's secrets may be encrypted with, the preferred one first. A former key
/// is among them if it could not be moved, or differs from the default key.
pub fn read_keys(source: &KeySource) -> Result<Vec<Key>> {
    let read =
        |path| read(path).with_context(|| format!("cannot read the encryption key {source}"));
    let (text, former) = match source {
        KeySource::Variable(key) => (Some(key.clone()), Vec::new()),
        KeySource::File(path) => (Some(read(path)?), Vec::new()),
        KeySource::Default { file, former } => {
            // The former keys are read first, since another process may be moving them.
            let former = Vec::from_iter(former.iter().filter_map(|path| read_digits(path)));
            let is_absent = |path: &Path| match path.try_exists() {
                Ok(exists) => !exists,
                Err(_) => !former.is_empty(),
            };
            (file.as_deref().filter(|path| !is_absent(path)).map(read).transpose()?, former)
        }
    };
    let invalid = || {
        format!(
            "the encryption key {source} is not 64 hex digits; `openssl rand -hex 32` makes one"
        )
    };
    let lists = text.iter().chain(&former).map(|text| Key::parse_all(text).with_context(invalid));
    Ok(lists.collect::<Result<Vec<_>>>()?.concat())
}

/// Replaces the list of keys in the key's file, all at once and durably, and returns the new list.
pub fn change_keys(source: &KeySource, change: impl FnOnce(&mut Vec<Key>)) -> Result<Vec<Key>> {
    let failed = || format!("cannot change the encryption key {source}");
    move_former_key(source);
    let path = source.file().with_context(failed)?;
    if !path.exists() {
        create_key(source)?;
    }
    let path = path.canonicalize().with_context(failed)?;
    // Several projects may share the file, and none may lose a key that another has just added.
    let folder = File::open(path.with_file_name(".")).with_context(failed)?;
    folder.lock().with_context(failed)?;
    let mut keys = read_keys(&KeySource::File(path.clone()))?;
    change(&mut keys);
    replace(&path, &Key::join(&keys)).and_then(|()| folder.sync_all()).with_context(failed)?;
    Ok(keys)
}

/// Where the next contents of a key's file are written first. A kill may leave it behind.
pub fn key_draft(path: &Path) -> PathBuf {
    path.with_added_extension("lf-new")
}

/// The file keeps its owner and its mode, so whoever could read it still can.
fn replace(path: &Path, keys: &Secret) -> io::Result<()> {
    let (draft, old) = (key_draft(path), path.metadata()?);
    let _ = fs::remove_file(&draft);
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let written = fchown(&file, Some(old.uid()), Some(old.gid()))
        .and_then(|()| file.set_permissions(old.permissions()))
        .and_then(|()| writeln!(file, "{}", keys.expose()))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&draft, path));
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Creates the user's default key. If another process is first, its key is returned.
pub fn create_key(source: &KeySource) -> Result<Key> {
    let KeySource::Default { file: Some(path), .. } = source else {
        let advice = "set LF_SECRETS_KEY or `keyFile`";
        bail!("there is no home folder to keep an encryption key in; {advice}");
    };
    let written = write_new(path, &Secret::random());
    written.with_context(|| format!("cannot make the encryption key {source}"))?;
    let key = read_keys(source)?.into_iter().next();
    key.with_context(|| format!("the encryption key {source} has vanished"))
}

/// Moves a former key to the default file.
pub fn move_former_key(source: &KeySource) {
    if let KeySource::Default { file: Some(file), former } = source {
        former.iter().for_each(|former| move_key(former, file));
    }
}

/// Deletes `former` only once `file` is on disk and holds the same key, so a move that was cut
/// short is finished by the next.
fn move_key(former: &Path, file: &Path) {
    let Some(digits) = read_digits(former) else { return };
    let link_target = former.canonicalize().ok().filter(|_| former.is_symlink());
    let (from, to) = (former.display(), file.display());
    if let Err(error) = write_new(file, &digits) {
        return tracing::warn!("cannot move the encryption key in {from} to {to}: {error}");
    }
    if read_digits(file) != Some(digits) {
        return tracing::warn!(
            "{from} holds another encryption key than {to}, so both are tried; to use one for a \
             project, move it to a private folder and name it in `keyFile`"
        );
    }
    // If one path is a link to the other, there is only one copy.
    if file.canonicalize().ok() == former.canonicalize().ok() {
        return;
    }
    let copied = format!("the encryption key in {from} has been copied to {to}");
    match (fs::remove_file(former), link_target) {
        (Err(error), _) if error.kind() == ErrorKind::NotFound => {}
        (Err(error), _) => tracing::warn!("{copied}; delete the first, which lf cannot: {error}"),
        (Ok(()), Some(target)) => {
            tracing::warn!("{copied}; delete {}, which it was a link to", target.display());
        }
        (Ok(()), None) => tracing::warn!("the encryption key has moved from {from} to {to}"),
    }
}

fn read(path: &Path) -> io::Result<Secret> {
    fs::read_to_string(path).map(Secret::new)
}

/// The keys in a file, in one spelling. `None` if the file cannot be read or holds no key.
fn read_digits(path: &Path) -> Option<Secret> {
    let text = path.is_file().then(|| read(path).ok())??;
    Key::parse_all(&text).map(|keys| Key::join(&keys))
}

/// Returns once `path` is on disk. Uses a hard link, so that the file appears whole and replaces
/// nothing.
fn write_new(path: &Path, key: &Secret) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    if !path.exists() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        let temporary = folder.join(format!(".key-{:016x}", rand::random::<u64>()));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&temporary)?;
        let linked = writeln!(file, "{}", key.expose())
            .and_then(|()| file.sync_all())
            .and_then(|()| fs::hard_link(&temporary, path));
        fs::remove_file(temporary)?;
        match linked {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    // The folders above may be new too. One that cannot be opened or synced is not new.
    for above in folder.ancestors().skip(1) {
        let _ = File::open(above).and_then(|above| above.sync_all());
    }
    File::open(folder)?.sync_all()
}
