//! The key that the store's secrets are encrypted with.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use lf_base::Secret;

const NONCE_LEN: usize = 24;

#[derive(Clone)]
pub struct Key {
    cipher: XChaCha20Poly1305,
    digits: Secret,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.digits == other.digits
    }
}

impl Key {
    fn new(bytes: [u8; 32]) -> Self {
        Self {
            cipher: XChaCha20Poly1305::new(&bytes.into()),
            digits: Secret::new(hex::encode(bytes)),
        }
    }

    pub fn random() -> Self {
        Self::new(rand::random())
    }

    /// `None` unless `text` is one or more keys of 64 hex digits, between commas or white space.
    pub fn parse_all(text: &Secret) -> Option<Vec<Self>> {
        let words = text.expose().trim_start_matches('\u{feff}').split(',');
        let parse = |digits: &str| hex::FromHex::from_hex(digits).ok().map(Self::new);
        let keys: Option<Vec<_>> = words.flat_map(str::split_whitespace).map(parse).collect();
        keys.filter(|keys| !keys.is_empty())
    }

    /// The keys' digits, with a line break between each two keys.
    pub fn join(keys: &[Self]) -> Secret {
        Secret::new(Vec::from_iter(keys.iter().map(|key| key.digits.expose())).join("\n"))
    }

    /// `path` is authenticated too, so that a record which is moved to another path does not open.
    pub fn seal(&self, path: &str, plain: &[u8]) -> anyhow::Result<String> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let sealed =
            self.cipher.encrypt(&nonce.into(), Payload { msg: plain, aad: path.as_bytes() });
        Ok(BASE64_STANDARD.encode([&nonce[..], &sealed.ok().context("cannot encrypt")?].concat()))
    }

    pub fn open(&self, path: &str, sealed: &str) -> Option<Vec<u8>> {
        let bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_LEN>()?;
        self.cipher.decrypt(&XNonce::from(*nonce), Payload { msg, aad: path.as_bytes() }).ok()
    }
}
