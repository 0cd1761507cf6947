//! Finds what is encrypted in a store, and encrypts it again with another key.
//!
//! That is the vault's records, and the deliveries whose modules verify them. Whatever else comes to
//! be encrypted with the key must be added to [`Sealed::find`].

use anyhow::{Result, ensure};
use lf_call::credentials::{Key, Vault};
use lf_config::KeySource;
use lf_protocol::slots::Part;

use crate::queues::DELIVERIES_PREFIX;
use crate::webhooks::sealed_request;

struct Sealed<'a> {
    /// The name that the ciphertext is bound to.
    name: &'a str,
    /// The value or the body that holds the ciphertext.
    text: &'a str,
    ciphertext: String,
}

impl<'a> Sealed<'a> {
    /// Fails on a part in a newer format, which may hold anything.
    fn find(part: &'a Part) -> Result<Option<Self>> {
        let (name, text, ciphertext) = match part {
            Part::Entry { install, key, value } => {
                (key, value, Vault::ciphertext_in(install, key, value)?)
            }
            Part::Item { item, .. } if item.queue.starts_with(DELIVERIES_PREFIX) => {
                (&item.id, &item.body, sealed_request(item)?)
            }
            _ => return Ok(None),
        };
        Ok(ciphertext.map(|ciphertext| Self { name, text, ciphertext }))
    }
}

/// Tries keys on a store's parts, and counts what each opens.
pub struct Keyring {
    keys: Vec<(Key, u64)>,
    /// How many parts no key has opened.
    pub unopened: u64,
}

impl Keyring {
    pub fn new(keys: impl IntoIterator<Item = Key>) -> Self {
        Self { keys: keys.into_iter().map(|key| (key, 0)).collect(), unopened: 0 }
    }

    /// Counts a part, unless it has a newer format.
    pub fn survey(&mut self, part: &Part) -> Result<()> {
        Sealed::find(part)?.map(|sealed| self.open(&sealed));
        Ok(())
    }

    /// The part's value or body under the key `to`, if it is encrypted. All else in it stays as it is.
    pub fn reseal(&mut self, part: &Part, to: &Key) -> Result<Option<String>> {
        let Some(sealed) = Sealed::find(part)? else { return Ok(None) };
        let Some(plain) = self.open(&sealed) else { return Ok(None) };
        let Sealed { name, text, ciphertext } = sealed;
        ensure!(
            text.contains(&ciphertext),
            "`{name}` has been edited, so lf cannot encrypt it anew"
        );
        Ok(Some(text.replacen(&ciphertext, &to.seal(name, &plain)?, 1)))
    }

    fn open(&mut self, Sealed { name, ciphertext, .. }: &Sealed<'_>) -> Option<Vec<u8>> {
        let mut keys = self.keys.iter_mut();
        let plain =
            keys.find_map(|(key, count)| key.open(name, ciphertext).inspect(|_| *count += 1));
        self.unopened += u64::from(plain.is_none());
        plain
    }

    pub fn opened(&self) -> u64 {
        self.keys.iter().map(|(_, count)| count).sum()
    }

    /// Whether there were encrypted parts, and none opened.
    pub fn is_wrong(&self) -> bool {
        self.unopened > 0 && self.opened() == 0
    }

    pub fn check(&self, source: &KeySource) -> Result<()> {
        let fault = if self.keys.is_empty() { "missing" } else { "the wrong one" };
        let advice = "restore the key that the store's secrets were encrypted with";
        ensure!(!self.is_wrong(), "the encryption key {source} is {fault}; {advice}");
        Ok(())
    }

    /// The keys that have opened something, or else the first.
    pub fn into_used(mut self) -> Vec<Key> {
        match self.opened() {
            0 => self.keys.truncate(1),
            _ => self.keys.retain(|(_, count)| *count > 0),
        }
        self.keys.into_iter().map(|(key, _)| key).collect()
    }
}
