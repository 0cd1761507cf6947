//! The key that the store's secrets are encrypted with.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use lf_base::Secret;

const NONCE_LEN: usize = 24;

pub struct Key(XChaCha20Poly1305);

impl Key {
    /// `None` unless `text` is 64 hex digits.
    pub fn bytes(text: &Secret) -> Option<[u8; 32]> {
        let (digits, mut bytes) = (text.expose().trim_start_matches('\u{feff}').trim(), [0; 32]);
        hex::decode_to_slice(digits, &mut bytes).ok().map(|()| bytes)
    }

    pub fn parse(text: &Secret) -> Option<Self> {
        Self::bytes(text).map(|bytes| Self(XChaCha20Poly1305::new(&bytes.into())))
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
