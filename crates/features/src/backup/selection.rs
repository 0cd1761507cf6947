//! Chooses which of a project's files go into a backup.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lf_base::Secret;
use lf_call::credentials::key_draft;
use lf_config::Project;
use lf_discovery::{DOTENV_FILE, Location};

use super::encryption;
use super::format::{self, Writer};
use super::owner::AsOwner;
use super::tree::{self, Choice};

/// What a host makes anew in the state folder.
const TRANSIENT_STATE: [&str; 5] =
    [".gitignore", "host.json", "logs", "unwritten-costs.old", "unwritten-costs.spare"];
/// The folders that have a folder for each module or process.
pub const UNIT_FOLDERS: [&str; 2] = ["externals", "processes"];
/// Anything else in the state folder counts as a secret, since users keep keys there.
const PLAIN_STATE: [&str; 5] =
    ["files", "limiter.jsonl", "team", "throttles.json", "unwritten-costs.json"];
/// How the name of a stored file begins until the file is whole.
const DRAFT_PREFIX: &[u8] = b".tmp";
/// Names that hold secrets wherever they are in a project.
const SECRET_NAMES: [&str; 4] = [".lf", "lf-host", "secrets.yaml", "secrets.yml"];

pub struct Options<'a> {
    /// Without one, the key and the secrets are left out.
    pub passphrase: Option<&'a Secret>,
    /// Globs of paths below the project's folder.
    pub excluded: &'a [String],
    /// The path that the backup will have, unless it goes to a stream.
    pub output: Option<&'a Path>,
    /// What the backup is being written to, so that it is not copied into itself.
    pub written: &'a Metadata,
}

/// Chooses among a project's files, and notes what it leaves out. Its paths have no links in them.
pub struct Selection<'a> {
    project: &'a Project,
    options: &'a Options<'a>,
    /// What has an entry of its own in the backup, or needs none.
    apart: BTreeSet<PathBuf>,
    /// The secrets that cannot be told by their names.
    secrets: BTreeSet<PathBuf>,
    output_folder: Option<PathBuf>,
    /// What the project needs from outside its folder, and no link has led to yet.
    outside: BTreeSet<PathBuf>,
    /// The modules' and processes' state folders that lie outside, behind links.
    linked_state: BTreeSet<PathBuf>,
    secrets_left_out: BTreeSet<PathBuf>,
    backups_left_out: BTreeSet<PathBuf>,
}

impl<'a> Selection<'a> {
    pub fn new(project: &'a Project, options: &'a Options<'a>, database: &[PathBuf]) -> Self {
        let Project { location, secrets_file, key, externals, modules, tls, .. } = project;
        let resolve = |path: &Path| path.canonicalize().ok();
        let key_file = key.file().and_then(resolve);
        let apart = [key_file.as_deref().map(key_draft), key_file, resolve(secrets_file)];
        let needed = (externals.iter().chain([&location.file]))
            .chain(modules.iter().map(|module| &module.dir))
            .chain(tls.iter().flat_map(|tls| [&tls.cert, &tls.key]));
        Self {
            project,
            options,
            apart: (apart.into_iter().flatten().chain(database.iter().cloned()))
                .chain([location.state_dir.clone()])
                .chain(options.output.and_then(resolve))
                .collect(),
            secrets: (tls.iter().map(|tls| tls.key.clone()))
                .chain([location.root.join(DOTENV_FILE)])
                .filter_map(|path| resolve(&path).filter(|path| path.is_file()))
                .collect(),
            output_folder: options.output.and_then(|path| resolve(&path.with_file_name("."))),
            outside: needed
                .filter_map(|path| resolve(path))
                .filter(|path| is_outside(location, path))
                .collect(),
            linked_state: BTreeSet::new(),
            secrets_left_out: BTreeSet::new(),
            backups_left_out: BTreeSet::new(),
        }
    }

    pub fn add_project(&mut self, writer: &mut Writer<'_>) -> Result<()> {
        let (root, name) = (&self.project.location.root, Path::new(format::PROJECT));
        tree::add(writer, root, name, &mut |path, below| match below.strip_prefix(name) {
            Ok(relative) if path != root => self.choose_in_project(path, relative),
            _ => Choice::Copy,
        })
    }

    fn choose_in_project(&mut self, path: &Path, relative: &Path) -> Choice {
        let linked = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
        let target = linked.as_deref().unwrap_or(path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let matches = |glob: &String| {
            fast_glob::glob_match(
                glob.trim_end_matches('/'),
                relative.as_os_str().as_encoded_bytes(),
            )
        };
        if name == ".git" || self.options.excluded.iter().any(matches) || self.is_skipped(target) {
            return Choice::Skip;
        }
        let is_variables = is_variables_file(&name) && target.is_file();
        let is_secret =
            is_variables || SECRET_NAMES.contains(&&*name) || self.secrets.contains(target);
        let is_needed = self.outside.remove(target);
        match is_secret && !self.admit_secret(path) {
            true => Choice::Skip,
            false if is_variables || is_needed => Choice::Follow,
            false => Choice::Copy,
        }
    }

    /// Returns the folders that kept changing.
    pub fn add_state(&mut self, writer: &mut Writer<'_>) -> Result<Vec<PathBuf>> {
        let (state_dir, name) = (&self.project.location.state_dir, Path::new(format::STATE));
        // Root must not follow the owner's links to what the owner cannot read.
        let _owner = AsOwner::of(state_dir)?;
        let list = |folder: &Path| {
            tree::children(folder).with_context(|| format!("cannot read {}", folder.display()))
        };
        let mut unsettled = Vec::new();
        writer.folder(name, &state_dir.metadata()?)?;
        for top in list(state_dir)? {
            let name = tree::below(name, &top);
            let is_among = |names: &[&str]| names.iter().any(|name| top.ends_with(name));
            if is_among(&UNIT_FOLDERS) {
                writer.folder(&name, &top.metadata()?)?;
                for folder in list(&top)? {
                    let name = tree::below(&name, &folder);
                    // A link here is not followed, since a module may have made it.
                    let target = folder.is_symlink().then(|| folder.canonicalize().ok()).flatten();
                    self.linked_state
                        .extend(target.filter(|to| is_outside(&self.project.location, to)));
                    let is_settled = tree::add_settled(writer, &folder, &name, state_dir)?;
                    unsettled.extend((!is_settled).then_some(folder));
                }
            } else if !is_among(&TRANSIENT_STATE)
                && !self.is_skipped(&top.canonicalize().unwrap_or_else(|_| top.clone()))
                && (is_among(&PLAIN_STATE) || self.admit_secret(&top))
            {
                tree::add(writer, &top, &name, &mut |path, _| match path.file_name() {
                    _ if path == top => Choice::Follow,
                    Some(name) if name.as_encoded_bytes().starts_with(DRAFT_PREFIX) => Choice::Skip,
                    _ if self.apart.contains(path) => Choice::Skip,
                    _ => Choice::Copy,
                })?;
            }
        }
        Ok(unsettled)
    }

    /// Earlier backups are skipped too, or each backup would be twice as large as the last.
    fn is_skipped(&mut self, path: &Path) -> bool {
        if self.apart.contains(path) || self.is_being_written(path) {
            return true;
        }
        let mut start = Vec::new();
        if path.is_file() {
            // The walk reports a file that cannot be read.
            let _ = File::open(path).and_then(|file| file.take(64).read_to_end(&mut start));
        }
        let has_passphrase = start
            .strip_prefix(encryption::MAGIC)
            .is_some_and(|rest| rest.starts_with(b"-> scrypt"));
        // Elsewhere, a file under a passphrase may well be the project's own.
        let is_beside_output = self.output_folder.as_deref() == path.parent();
        let is_backup = start.starts_with(format::MAGIC) || (has_passphrase && is_beside_output);
        self.backups_left_out.extend(is_backup.then(|| path.into()));
        is_backup
    }

    fn is_being_written(&self, path: &Path) -> bool {
        let id = |metadata: &Metadata| (metadata.dev(), metadata.ino());
        path.metadata().is_ok_and(|found| id(&found) == id(self.options.written))
    }

    /// Whether a secret may go in. If not, it is noted.
    pub fn admit_secret(&mut self, path: &Path) -> bool {
        let is_admitted = self.options.passphrase.is_some();
        self.secrets_left_out.extend((!is_admitted).then(|| path.into()));
        is_admitted
    }

    pub fn warnings(&self, unsettled: &[PathBuf]) -> Vec<String> {
        let root = &self.project.location.root;
        let list = |paths: &mut dyn Iterator<Item = &PathBuf>| {
            let short =
                paths.map(|path| path.strip_prefix(root).unwrap_or(path).display().to_string());
            Some(Vec::from_iter(short).join(", ")).filter(|list| !list.is_empty())
        };
        let warnings = [
            list(&mut self.secrets_left_out.iter())
                .map(|list| format!("without a passphrase, these are left out: {list}")),
            list(&mut self.backups_left_out.iter())
                .map(|list| format!("these seem to be backups, and are left out: {list}")),
            list(&mut self.outside.union(&self.linked_state)).map(|list| {
                format!("these lie outside the project, so copy them yourself: {list}")
            }),
            list(&mut unsettled.iter()).map(|list| {
                format!(
                    "these kept changing, so their files may not agree with each other: {list}; \
                     `lf stop` their modules for an exact copy"
                )
            }),
        ];
        warnings.into_iter().flatten().collect()
    }
}

/// A folder above the project does not count, as a link to it would lead back here.
fn is_outside(Location { root, state_dir, .. }: &Location, path: &Path) -> bool {
    !path.starts_with(root) && !path.starts_with(state_dir) && !root.starts_with(path)
}

/// `.env` and its variants, such as `.env.local`.
fn is_variables_file(name: &str) -> bool {
    name.strip_prefix(DOTENV_FILE).is_some_and(|rest| {
        (rest.is_empty() || rest.starts_with('.')) && ![".example", ".sample"].contains(&rest)
    })
}
