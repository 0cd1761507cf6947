//! A backup as a tar file: a manifest, the contents, and a hash of all that came before it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tar::{Archive, Builder, Entry, EntryType, Header};

use super::store::Counts;
use super::working_files::is_working_file;

pub const VERSION: u32 = 1;
const FORMAT: &str = "lf-backup";

/// A tar file begins with the name of its first entry.
pub const MAGIC: &[u8] = b"lf-backup.json\0";
const MANIFEST: &str = "lf-backup.json";
pub const PROJECT: &str = "project";
pub const STATE: &str = "state";
pub const STORE: &str = "store.jsonl";
pub const KEY: &str = "key";
pub const SECRETS: &str = "secrets.yaml";
const END: &str = "lf-backup.sha256";

const BLOCK: usize = 512;
/// A hash in hex, and a line break.
const END_LENGTH: usize = 65;
/// The most that is read of a manifest, and of the zeros that end the file.
const READ_LIMIT: u64 = 1 << 20;
/// The set-user-id bit and its like are not kept.
const MODE_BITS: u32 = 0o777;
const DAMAGED: &str = "the backup is cut short or damaged";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    format: String,
    version: u32,
    /// The release that wrote the backup.
    lf: String,
    created_at: Timestamp,
    /// The name of the project's `lf.yaml`.
    pub config: PathBuf,
    pub has_secrets: bool,
}

impl Manifest {
    pub fn new(config: PathBuf, has_secrets: bool) -> Self {
        let (lf, created_at) = (env!("CARGO_PKG_VERSION").into(), Timestamp::now());
        Self { format: FORMAT.into(), version: VERSION, lf, created_at, config, has_secrets }
    }

    fn parse(text: &[u8]) -> Result<Self> {
        // The version is read alone first, because another version's manifest may have any shape.
        let value: serde_json::Value = serde_json::from_slice(text).context(DAMAGED)?;
        let version = value["version"].as_u64().context(DAMAGED)?;
        ensure!(
            version == u64::from(VERSION),
            "the backup has format version {version}, and this lf reads {VERSION}; upgrade lf"
        );
        let manifest = Self::deserialize(value).context(DAMAGED)?;
        ensure!(manifest.config.file_name() == Some(manifest.config.as_os_str()), DAMAGED);
        Ok(manifest)
    }
}

/// What a backup holds.
#[derive(Default, Serialize)]
pub struct Summary {
    /// The files of the project and of its state folder.
    pub files: u64,
    #[serde(flatten)]
    pub store: Counts,
    /// Whether it has the key and the secrets.
    pub secrets: bool,
    /// What it lacks, and what the user can do about that.
    pub warnings: Vec<String>,
}

/// What has been written: two runs of entries are the same if these are equal.
#[derive(PartialEq)]
pub struct Written {
    sha256: String,
    length: u64,
    files: u64,
}

struct HashingWriter<'a> {
    out: &'a mut dyn Write,
    digest: Sha256,
    length: u64,
}

impl Write for HashingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.digest.update(&bytes[..written]);
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub struct Writer<'a> {
    tar: Builder<HashingWriter<'a>>,
    files: u64,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self {
            tar: Builder::new(HashingWriter { out, digest: Sha256::new(), length: 0 }),
            files: 0,
        }
    }

    pub fn manifest(&mut self, manifest: &Manifest) -> io::Result<()> {
        let text = serde_json::to_string(manifest)? + "\n";
        self.private(MANIFEST, text.len() as u64, &mut text.as_bytes())
    }

    /// Adds a file that only its owner may read.
    pub fn private(&mut self, name: &str, size: u64, contents: &mut dyn Read) -> io::Result<()> {
        self.tar.append_data(&mut private_header(size), name, contents)
    }

    pub fn folder(&mut self, name: &Path, metadata: &Metadata) -> io::Result<()> {
        self.tar.append_data(&mut header_of(EntryType::Directory, metadata), name, io::empty())
    }

    pub fn link(&mut self, name: &Path, metadata: &Metadata, target: &Path) -> io::Result<()> {
        self.tar.append_link(&mut header_of(EntryType::Symlink, metadata), name, target)
    }

    /// The entry has the length in `metadata`, even if the file grows or shrinks meanwhile.
    pub fn file(&mut self, name: &Path, metadata: &Metadata, file: &File) -> io::Result<()> {
        let mut header = header_of(EntryType::Regular, metadata);
        header.set_size(metadata.len());
        self.files += u64::from(name.components().count() > 1);
        self.tar.append_data(&mut header, name, file.chain(io::repeat(0)).take(metadata.len()))
    }

    pub fn written(&self) -> Written {
        let HashingWriter { digest, length, .. } = self.tar.get_ref();
        let sha256 = hex::encode(digest.clone().finalize());
        Written { sha256, length: *length, files: self.files }
    }

    /// Adds the entries that another writer has written.
    pub fn splice(&mut self, entries: &mut dyn Read, written: &Written) -> io::Result<()> {
        self.files += written.files;
        io::copy(&mut entries.take(written.length), self.tar.get_mut()).map(drop)
    }

    /// Ends the backup, and returns how many files it has.
    pub fn finish(mut self) -> io::Result<u64> {
        // The hash covers the header of its own entry, which a reader has passed by then.
        let mut header = private_header(END_LENGTH as u64);
        header.set_path(END)?;
        header.set_cksum();
        self.tar.get_mut().write_all(header.as_bytes())?;
        let mut block = (self.written().sha256 + "\n").into_bytes();
        block.resize(BLOCK, 0);
        self.tar.get_mut().write_all(&block)?;
        self.tar.into_inner()?.flush()?;
        Ok(self.files)
    }
}

fn header(kind: EntryType, mode: u32, modified: i64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & MODE_BITS);
    header.set_mtime(modified.try_into().unwrap_or_default());
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header
}

fn header_of(kind: EntryType, metadata: &Metadata) -> Header {
    header(kind, metadata.mode(), metadata.mtime())
}

fn private_header(size: u64) -> Header {
    let mut header = header(EntryType::Regular, 0o600, Timestamp::now().as_second());
    header.set_size(size);
    header
}

/// Reads up to a backup's last entry, so it takes the end of its input for an error.
struct HashingReader<'a> {
    input: &'a mut dyn Read,
    digest: &'a RefCell<Sha256>,
}

impl Read for HashingReader<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(bytes)?;
        if read == 0 && !bytes.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.digest.borrow_mut().update(&bytes[..read]);
        Ok(read)
    }
}

/// Unpacks a backup into an empty folder, and returns its manifest and how many files it has.
/// Nothing in the folder is to be trusted unless this succeeds.
pub fn unpack(input: &mut dyn Read, into: &Path) -> Result<(Manifest, u64)> {
    let digest = RefCell::new(Sha256::new());
    let mut archive = Archive::new(HashingReader { input, digest: &digest });
    let mut entries = archive.entries()?;
    let mut next = || entries.next().context(DAMAGED)?.context(DAMAGED);
    let manifest = Manifest::parse(&read_small(&mut next()?)?)?;
    let (mut folders, mut files) = (HashSet::new(), 0);
    loop {
        let mut entry = next()?;
        let name = entry.path().context(DAMAGED)?.into_owned();
        if name == Path::new(END) {
            let expected = hex::encode(digest.borrow().clone().finalize()) + "\n";
            let is_intact = read_small(&mut entry)? == expected.as_bytes();
            ensure!(is_intact, "the backup has been changed since it was written");
            break;
        }
        let kind = entry.header().entry_type();
        let is_allowed = is_allowed(&name, kind, &folders);
        ensure!(is_allowed, "the backup has an entry that lf never writes: {}", name.display());
        let extracted = extract(&mut entry, &into.join(&name));
        extracted.with_context(|| format!("cannot unpack {}", name.display()))?;
        files += u64::from(kind.is_file() && name.components().count() > 1);
        if kind.is_dir() {
            folders.insert(name);
        }
    }
    ensure!([PROJECT, STATE].iter().all(|name| folders.contains(Path::new(name))), DAMAGED);
    // Reading to the end also has the cipher check its last chunk.
    let rest = read_small(archive.into_inner().input)?;
    ensure!(rest.iter().all(|&byte| byte == 0), "the backup goes on past its end");
    ensure!(rest.len() >= 3 * BLOCK - END_LENGTH, DAMAGED);
    Ok((manifest, files))
}

fn read_small(input: &mut dyn Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(READ_LIMIT).read_to_end(&mut bytes).context(DAMAGED)?;
    Ok(bytes)
}

/// An entry must lie directly in a folder that the backup has made. So no path can leave the
/// backup's own folders, whether by `..`, from `/` or through a link.
fn is_allowed(name: &Path, kind: EntryType, folders: &HashSet<PathBuf>) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(name) if !is_working_file(name));
    match name.to_str().map(|name| name.trim_end_matches('/')) {
        Some(PROJECT | STATE) => kind.is_dir(),
        Some(STORE | KEY | SECRETS) => kind.is_file(),
        _ => {
            (kind.is_file() || kind.is_dir() || kind.is_symlink())
                && name.components().all(is_plain)
                && name.parent().is_some_and(|parent| folders.contains(parent))
        }
    }
}

/// Each call here fails if `path` exists, so a name that is repeated replaces nothing.
fn extract(entry: &mut Entry<'_, HashingReader<'_>>, path: &Path) -> Result<()> {
    let header = entry.header();
    let mode = header.mode().context(DAMAGED)? & MODE_BITS;
    let modified = UNIX_EPOCH.checked_add(Duration::from_secs(header.mtime().context(DAMAGED)?));
    match header.entry_type() {
        EntryType::Directory => {
            DirBuilder::new().mode(0o700).create(path)?;
            Ok(fs::set_permissions(path, Permissions::from_mode(mode | 0o700))?)
        }
        EntryType::Symlink => Ok(symlink(entry.link_name()?.context(DAMAGED)?, path)?),
        _ => {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            match io::copy(entry, &mut file) {
                // The system's errors are the disk's. The others are the reader's and the cipher's.
                Err(error) if error.raw_os_error().is_none() => bail!(DAMAGED),
                copied => copied?,
            };
            file.set_modified(modified.context(DAMAGED)?)?;
            Ok(file.set_permissions(Permissions::from_mode(mode))?)
        }
    }
}
