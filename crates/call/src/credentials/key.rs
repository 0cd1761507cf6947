//! The key that the store's secrets are encrypted with.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use lf_base::Secret;
use lf_config::KeySource;

const NONCE: usize = 24;

pub struct Key(XChaCha20Poly1305);

impl Key {
    /// `None` only if the key is the user's default one, and has not been made yet.
    pub fn read(source: &KeySource) -> anyhow::Result<Option<Self>> {
        let text = match source {
            KeySource::Variable(key) => key.clone(),
            KeySource::Default(None) => return Ok(None),
            KeySource::File(path) | KeySource::Default(Some(path)) => {
                match fs::read_to_string(path) {
                    Err(error)
                        if error.kind() == ErrorKind::NotFound
                            && matches!(source, KeySource::Default(_)) =>
                    {
                        return Ok(None);
                    }
                    text => Secret::new(
                        text.with_context(|| format!("cannot read the encryption key {source}"))?,
                    ),
                }
            }
        };
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.expose().trim_start_matches('\u{feff}').trim(), &mut bytes).map_err(|_| {
            anyhow!("the encryption key {source} is not 64 hex digits; `openssl rand -hex 32` makes one")
        })?;
        Ok(Some(Self(XChaCha20Poly1305::new(&bytes.into()))))
    }

    /// Makes the user's default key. If another process is first, its key is the one returned.
    pub fn make(source: &KeySource) -> anyhow::Result<Self> {
        let KeySource::Default(Some(path)) = source else {
            anyhow::bail!(
                "there is no home folder to keep an encryption key in; set LF_SECRETS_KEY or `keyFile`"
            );
        };
        write_new(path).with_context(|| format!("cannot make the encryption key {source}"))?;
        Self::read(source)?.with_context(|| format!("the encryption key {source} has vanished"))
    }

    /// `place` is sealed in too, so that what is moved to another place does not open.
    pub fn seal(&self, place: &str, plain: &[u8]) -> anyhow::Result<String> {
        let nonce: [u8; NONCE] = rand::random();
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: plain, aad: place.as_bytes() });
        Ok(BASE64_STANDARD
            .encode([&nonce[..], &sealed.map_err(|_| anyhow!("cannot encrypt"))?].concat()))
    }

    pub fn open(&self, place: &str, sealed: &str) -> Option<Vec<u8>> {
        let bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE>()?;
        self.0.decrypt(&XNonce::from(*nonce), Payload { msg, aad: place.as_bytes() }).ok()
    }
}

/// By way of a link, so that the file is whole and on disk before it exists, and replaces nothing.
fn write_new(path: &Path) -> std::io::Result<()> {
    let folder = path.parent().map_or_else(PathBuf::new, Path::to_owned);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let draft = folder.join(format!(".key-{:016x}", rand::random::<u64>()));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let linked = writeln!(file, "{}", Secret::random().expose())
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(draft)?;
    match linked {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => File::open(folder)?.sync_all(),
    }
}
