//! The key that the store's secrets are encrypted with.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use lf_base::Secret;
use lf_config::KeySource;

const NONCE_LEN: usize = 24;

pub struct Key(XChaCha20Poly1305);

impl Key {
    /// Returns `None` only if `source` is the user's default key, and that does not exist yet.
    pub fn read(source: &KeySource) -> anyhow::Result<Option<Self>> {
        let text = match source {
            KeySource::Variable(key) => key.clone(),
            KeySource::Default(None) => return Ok(None),
            KeySource::Default(Some(path)) if matches!(path.try_exists(), Ok(false)) => {
                return Ok(None);
            }
            KeySource::File(path) | KeySource::Default(Some(path)) => {
                let read = fs::read_to_string(path).map(Secret::new);
                read.with_context(|| format!("cannot read the encryption key {source}"))?
            }
        };
        let digits = text.expose().trim_start_matches('\u{feff}').trim();
        let mut bytes = [0; 32];
        ensure!(
            hex::decode_to_slice(digits, &mut bytes).is_ok(),
            "the encryption key {source} is not 64 hex digits; `openssl rand -hex 32` makes one"
        );
        Ok(Some(Self(XChaCha20Poly1305::new(&bytes.into()))))
    }

    /// Creates the user's default key. If another process is first, its key is returned.
    pub fn create(source: &KeySource) -> anyhow::Result<Self> {
        let KeySource::Default(Some(path)) = source else {
            let advice = "set LF_SECRETS_KEY or `keyFile`";
            bail!("there is no home folder to keep an encryption key in; {advice}");
        };
        write_new(path).with_context(|| format!("cannot make the encryption key {source}"))?;
        Self::read(source)?.with_context(|| format!("the encryption key {source} has vanished"))
    }

    /// `path` is authenticated too, so that a record which is moved to another path does not open.
    pub fn seal(&self, path: &str, plain: &[u8]) -> anyhow::Result<String> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: plain, aad: path.as_bytes() });
        Ok(BASE64_STANDARD.encode([&nonce[..], &sealed.ok().context("cannot encrypt")?].concat()))
    }

    pub fn open(&self, path: &str, sealed: &str) -> Option<Vec<u8>> {
        let bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_LEN>()?;
        self.0.decrypt(&XNonce::from(*nonce), Payload { msg, aad: path.as_bytes() }).ok()
    }
}

/// Uses a hard link, so that the file appears whole and already on disk, and replaces nothing.
fn write_new(path: &Path) -> std::io::Result<()> {
    let folder = path.parent().map_or_else(PathBuf::new, Path::to_owned);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let temporary = folder.join(format!(".key-{:016x}", rand::random::<u64>()));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&temporary)?;
    let linked = writeln!(file, "{}", Secret::random().expose())
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::hard_link(&temporary, path));
    fs::remove_file(temporary)?;
    match linked {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => File::open(folder)?.sync_all(),
    }
}
