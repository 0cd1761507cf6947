//! A connection's record: what the user wrote, or what `lf` has stored in its place. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use lf_base::Secret;
use lf_config::Entry;
use lf_protocol::{CredentialKind, CredentialSpec};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::fields::{self, ACCESS_TOKEN, EXPIRES_AT, Fields, REFRESH_TOKEN};

/// How long before its expiry a token is refreshed, unless it lives for less than twice this.
const REFRESH_MARGIN: Duration = Duration::from_secs(60);

/// What is kept for one connection. The record of an install has only `fields`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub credential: Option<String>,
    #[serde(default)]
    pub default: bool,
    #[serde(with = "fields")]
    pub fields: Fields,
    /// The digest of the file entry that this record overrides. The override ends when that
    /// entry changes.
    pub basis: Option<String>,
    /// When a command last replaced the fields.
    pub entered_at: Option<Timestamp>,
    pub renewed_at: Option<Timestamp>,
    /// When the provider refused the connection, which has needed a new sign-in since.
    pub refused_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    #[serde(skip)]
    pub origin: Origin,
}

/// Where a record's fields were read, and who wrote them.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    /// The store or the secrets file.
    #[default]
    Own,
    /// The `secrets` slot, as `lf` wrote them.
    Slot,
    /// The `secrets` slot, as an operator or another program wrote them.
    Elsewhere,
}

/// Why a connection was refused.
#[derive(Clone, Deserialize, Serialize)]
pub struct Refusal {
    pub reason: String,
    /// The digest of the install that was refused with it. Another install may be accepted.
    pub install: String,
}

impl Record {
    pub fn new(entry: &Entry, file_entry: Option<&Entry>) -> Self {
        let Entry { credential, default, fields, .. } = entry.clone();
        Self { credential, default, fields, basis: file_entry.map(digest), ..Self::default() }
    }

    /// The record that calls use, given what the file and the store each have for a connection.
    pub fn effective(file_entry: Option<&Entry>, stored: Option<Self>) -> Option<Self> {
        let basis = file_entry.map(digest);
        let stored = stored.filter(|stored| stored.counts_beside(file_entry));
        let stored = stored.map(|stored| Self { basis, ..stored });
        let Some(entry) = file_entry else { return stored };
        let record = stored.unwrap_or_else(|| Self::new(entry, file_entry));
        Some(Self { default: entry.default, ..record })
    }

    /// Whether this stored record counts. An override ends when its file entry changes. An entry of
    /// the slot is there for all to see, so it also counts if it never had a file entry, or has none.
    pub fn counts_beside(&self, file_entry: Option<&Entry>) -> bool {
        self.basis == file_entry.map(digest)
            || (self.origin != Origin::Own && (self.basis.is_none() || file_entry.is_none()))
    }

    /// The declared credential that this record fills. An entry that is also an install need not
    /// name its credential.
    pub fn matching_spec<'a>(&self, declared: &'a [CredentialSpec]) -> Option<&'a CredentialSpec> {
        declared.iter().find(|spec| match &self.credential {
            Some(name) => *name == spec.name,
            None => self.missing_field(spec).is_none() && self.declared(spec).next().is_some(),
        })
    }

    /// A field that `spec` requires and this record lacks.
    pub fn missing_field<'a>(&self, spec: &'a CredentialSpec) -> Option<&'a str> {
        let has_token = [ACCESS_TOKEN, REFRESH_TOKEN].iter().any(|name| self.field(name).is_some());
        let token = (spec.kind == CredentialKind::OAuth2 && !has_token).then_some(ACCESS_TOKEN);
        let mut required =
            spec.fields.iter().filter(|field| !field.optional).map(|field| &*field.name);
        required.find(|name| self.field(name).is_none()).or(token)
    }

    /// The fields that may be sent, and whether each is a secret.
    pub fn declared<'a>(
        &'a self,
        spec: &'a CredentialSpec,
    ) -> impl Iterator<Item = (&'a str, &'a Secret, bool)> {
        fields::allowed_by(spec)
            .filter_map(|(name, is_secret)| Some((name, self.field(name)?, is_secret)))
    }

    pub fn field(&self, name: &str) -> Option<&Secret> {
        lf_config::field(&self.fields, name)
    }

    /// A digest that changes when the record may stand for another account, but not when its token
    /// is refreshed.
    pub fn fingerprint(&self) -> String {
        let is_token = |name: &str| [ACCESS_TOKEN, REFRESH_TOKEN, EXPIRES_AT].contains(&name);
        let lasting = self.fields.iter().filter(|(name, _)| !is_token(name));
        let lasting: BTreeMap<_, _> = lasting.map(|(name, value)| (name, value.expose())).collect();
        let parts = serde_json::json!([self.credential, self.basis, self.entered_at, lasting]);
        hex::encode(Sha256::digest(parts.to_string()))
    }

    /// Lays `changes` over the fields. A new token does not inherit the old one's expiry.
    pub fn merge(&mut self, changes: &Fields, now: Timestamp) {
        if changes.get(ACCESS_TOKEN).is_some_and(|new| Some(new) != self.field(ACCESS_TOKEN)) {
            self.fields.remove(EXPIRES_AT);
            self.renewed_at = Some(now);
            self.clear_refusal();
        }
        if changes.get(REFRESH_TOKEN).is_some_and(|new| Some(new) != self.field(REFRESH_TOKEN)) {
            self.clear_refusal();
        }
        for (name, value) in changes {
            self.fields.remove(&name.to_lowercase());
            self.fields.insert(name.clone(), value.clone());
        }
    }

    /// As [`merge`](Self::merge), for a refresh: even the same token has a new life.
    pub fn renew(&mut self, changes: &Fields, now: Timestamp) {
        self.fields.remove(EXPIRES_AT);
        self.renewed_at = Some(now);
        self.clear_refusal();
        self.merge(changes, now);
    }

    pub fn clear_refusal(&mut self) {
        (self.refused_at, self.refusal) = (None, None);
    }

    /// Why the connection needs a new sign-in, if it does, and how to sign in.
    pub fn sign_in_advice(&self, module: &str, name: &str) -> Option<String> {
        let reason = self.refusal.as_ref().map(|refusal| refusal.reason.as_str());
        let reason = reason.unwrap_or("the provider refused its last refresh");
        self.refused_at.map(|_| sign_in_advice(module, name, reason))
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        fields::parse_time(self.field(EXPIRES_AT)?.expose())
    }

    pub fn is_usable(&self, now: Timestamp) -> bool {
        let awaits_token =
            self.field(ACCESS_TOKEN).is_none() && self.field(REFRESH_TOKEN).is_some();
        !awaits_token && self.expires_at().is_none_or(|expiry| now < expiry)
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        let life =
            self.expires_at().zip(self.renewed_at).map(|(end, start)| end.duration_since(start));
        let early = life.map_or(REFRESH_MARGIN, |life| REFRESH_MARGIN.min(life.unsigned_abs() / 2));
        !self.is_usable(now.checked_add(early).unwrap_or(now))
    }
}

pub fn sign_in_advice(module: &str, name: &str, reason: &str) -> String {
    format!(
        "`{name}` is no longer accepted ({reason}); sign in again with \
         `lf credential add {module} --name {}`",
        shell_words::quote(name)
    )
}

/// `default` is left out: choosing another default must not cost a rotated token.
fn digest(entry: &Entry) -> String {
    let fields: BTreeMap<_, _> =
        entry.fields.iter().map(|(name, value)| (name, value.expose())).collect();
    hex::encode(Sha256::digest(serde_json::json!([entry.credential, fields]).to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(token: &str) -> Entry {
        let fields = [(ACCESS_TOKEN.into(), Secret::new(token.into()))].into();
        Entry { module: "m".into(), credential: Some("c".into()), default: false, fields }
    }

    #[test]
    fn a_stored_record_overrides_a_file_entry_until_its_values_change() {
        let stored = Record::new(&entry("rotated"), Some(&entry("written")));
        let token = |file_entry: Option<Entry>| {
            let record = Record::effective(file_entry.as_ref(), Some(stored.clone()))?;
            Some(record.fields[ACCESS_TOKEN].expose().to_owned())
        };
        assert_eq!(token(Some(entry("written"))).unwrap(), "rotated");
        assert_eq!(token(Some(Entry { default: true, ..entry("written") })).unwrap(), "rotated");
        assert_eq!(token(Some(entry("edited"))).unwrap(), "edited");
        assert_eq!(token(None), None);
    }

    #[test]
    fn a_token_is_due_a_minute_early_or_at_half_of_a_short_life() {
        let at = |second: i64| Timestamp::from_second(1_800_000_000 + second).unwrap();
        for (life, due) in [(3600, 3540), (20, 10)] {
            let mut record = Record { renewed_at: Some(at(0)), ..Record::new(&entry("a"), None) };
            record.fields.insert(EXPIRES_AT.into(), Secret::new(at(life).to_string()));
            assert!(!record.is_due(at(due - 1)) && record.is_due(at(due)));
            assert!(record.is_usable(at(life - 1)) && !record.is_usable(at(life)));
        }
    }
}
