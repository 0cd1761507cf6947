//! A connection as it stands: what the user wrote, or what `lf` has kept in its place. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use lf_base::Secret;
use lf_config::Entry;
use lf_protocol::{CredentialKind, CredentialSpec};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{ACCESS_TOKEN, EXPIRES_AT, Fields, REFRESH_TOKEN};

/// How long before its expiry a token is refreshed, unless it lives for less than twice this.
const EARLY: Duration = Duration::from_secs(60);

/// What is encrypted in the store for one connection.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub credential: Option<String>,
    pub default: bool,
    #[serde(with = "exposed")]
    pub fields: Fields,
    /// The digest of the hand-written entry that this overrides, for as long as that is unchanged.
    pub basis: Option<String>,
    /// When a command last replaced it.
    pub entered_at: Option<Timestamp>,
    pub renewed_at: Option<Timestamp>,
    /// When the provider last refused its refresh token.
    pub refused_at: Option<Timestamp>,
}

impl Record {
    pub fn of(entry: &Entry, written: Option<&Entry>) -> Self {
        let Entry { credential, default, fields, .. } = entry.clone();
        Self { credential, default, fields, basis: written.map(digest), ..Self::default() }
    }

    /// The one of the two that counts.
    pub fn standing(written: Option<&Entry>, kept: Option<Self>) -> Option<Self> {
        let kept = kept.filter(|kept| kept.basis == written.map(digest));
        let Some(entry) = written else { return kept };
        Some(Self { default: entry.default, ..kept.unwrap_or_else(|| Self::of(entry, written)) })
    }

    /// The declared credential that it fills. An entry that is an install too need not name one.
    pub fn fills<'a>(&self, declared: &'a [CredentialSpec]) -> Option<&'a CredentialSpec> {
        declared.iter().find(|spec| match &self.credential {
            Some(name) => *name == spec.name,
            None => self.lacks(spec).is_none() && self.declared(spec).next().is_some(),
        })
    }

    /// A field without which it cannot serve as `spec`.
    pub fn lacks<'a>(&self, spec: &'a CredentialSpec) -> Option<&'a str> {
        let has_token = [ACCESS_TOKEN, REFRESH_TOKEN].iter().any(|name| self.field(name).is_some());
        let token = (spec.kind == CredentialKind::OAuth2 && !has_token).then_some(ACCESS_TOKEN);
        let mut required = spec.fields.iter().filter(|it| !it.optional).map(|it| it.name.as_str());
        required.find(|name| self.field(name).is_none()).or(token)
    }

    /// The fields that may be sent, and whether each is a secret.
    pub fn declared<'a>(
        &'a self,
        spec: &'a CredentialSpec,
    ) -> impl Iterator<Item = (&'a str, &'a Secret, bool)> {
        names(spec).filter_map(|(name, is_secret)| Some((name, self.field(name)?, is_secret)))
    }

    pub fn field(&self, name: &str) -> Option<&Secret> {
        lf_config::field(&self.fields, name)
    }

    /// Lays `changes` over the fields. A new token does not inherit the old one's expiry.
    pub fn merge(&mut self, changes: &Fields, now: Timestamp) {
        if changes.get(ACCESS_TOKEN).is_some_and(|new| Some(new) != self.field(ACCESS_TOKEN)) {
            self.fields.remove(EXPIRES_AT);
            (self.renewed_at, self.refused_at) = (Some(now), None);
        }
        if changes.get(REFRESH_TOKEN).is_some_and(|new| Some(new) != self.field(REFRESH_TOKEN)) {
            self.refused_at = None;
        }
        for (name, value) in changes {
            self.fields.remove(&name.to_lowercase());
            self.fields.insert(name.clone(), value.clone());
        }
    }

    /// As [`merge`](Self::merge), for a refresh: even the same token has a new life.
    pub fn renew(&mut self, changes: &Fields, now: Timestamp) {
        self.fields.remove(EXPIRES_AT);
        (self.renewed_at, self.refused_at) = (Some(now), None);
        self.merge(changes, now);
    }

    /// An ISO time, or seconds since 1970 as many tools print it.
    pub fn expires_at(&self) -> Option<Timestamp> {
        let text = self.field(EXPIRES_AT)?.expose();
        text.parse().ok().or_else(|| Timestamp::from_second(text.parse().ok()?).ok())
    }

    pub fn is_usable(&self, now: Timestamp) -> bool {
        let awaits_token =
            self.field(ACCESS_TOKEN).is_none() && self.field(REFRESH_TOKEN).is_some();
        !awaits_token && self.expires_at().is_none_or(|expiry| now < expiry)
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        let life =
            self.expires_at().zip(self.renewed_at).map(|(end, start)| end.duration_since(start));
        let early = life.map_or(EARLY, |life| EARLY.min(life.unsigned_abs() / 2));
        !self.is_usable(now.checked_add(early).unwrap_or(now))
    }
}

/// Every field that `spec` allows, and whether it is a secret.
pub fn names(spec: &CredentialSpec) -> impl Iterator<Item = (&str, bool)> {
    let tokens = [(ACCESS_TOKEN, true), (REFRESH_TOKEN, true), (EXPIRES_AT, false)];
    let tokens = tokens.into_iter().filter(|_| spec.kind == CredentialKind::OAuth2);
    spec.fields.iter().map(|field| (field.name.as_str(), field.secret)).chain(tokens)
}

/// `default` is left out: choosing another default must not cost a rotated token.
fn digest(entry: &Entry) -> String {
    let fields: BTreeMap<_, _> =
        entry.fields.iter().map(|(name, value)| (name, value.expose())).collect();
    hex::encode(Sha256::digest(serde_json::json!([entry.credential, fields]).to_string()))
}

/// The one place where secrets are serialised: on their way into and out of encryption.
pub mod exposed {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, Fields, Secret};

    pub fn serialize<S: Serializer>(fields: &Fields, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(fields.iter().map(|(name, value)| (name, value.expose())))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Fields, D::Error> {
        let fields = BTreeMap::<String, String>::deserialize(deserializer)?;
        Ok(fields.into_iter().map(|(name, value)| (name, Secret::new(value))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(token: &str) -> Entry {
        let fields = [(ACCESS_TOKEN.into(), Secret::new(token.into()))].into();
        Entry { module: "m".into(), credential: Some("c".into()), default: false, fields }
    }

    #[test]
    fn what_is_kept_overrides_an_entry_until_its_values_change() {
        let kept = Record::of(&entry("rotated"), Some(&entry("written")));
        let token = |written: Option<Entry>| {
            Some(
                Record::standing(written.as_ref(), Some(kept.clone()))?.fields[ACCESS_TOKEN]
                    .expose()
                    .to_owned(),
            )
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
            let mut record = Record { renewed_at: Some(at(0)), ..Record::of(&entry("a"), None) };
            record.fields.insert(EXPIRES_AT.into(), Secret::new(at(life).to_string()));
            assert!(!record.is_due(at(due - 1)) && record.is_due(at(due)));
            assert!(record.is_usable(at(life - 1)) && !record.is_usable(at(life)));
        }
    }
}
