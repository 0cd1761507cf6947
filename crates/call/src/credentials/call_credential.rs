//! The credential that one call carries, and the changes to it that an answer brings back.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use lf_base::{Secret, json};
use lf_config::ModuleSpec;
use lf_protocol::{CallError, CredentialSpec, Manifest, code};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::fields::{self, ACCESS_TOKEN, EXPIRES_AT, Fields, REFRESH_TOKEN};
use super::record::{Origin, Record};
use super::stored::Credentials;
use crate::dispatch::Delivery;
use crate::modules::Instance;

pub const REFRESH_METHOD: &str = "refreshCredential";

/// A connection as it was when a call chose it, and the declared credential that it fills.
#[derive(Clone)]
pub struct CallCredential {
    pub(super) module: String,
    /// The module as it was configured when the connection was chosen.
    pub(super) recipient: Arc<ModuleSpec>,
    pub connection: String,
    pub(super) spec: CredentialSpec,
    pub(super) manifest: Arc<Manifest>,
    pub(super) record: Record,
}

/// A `credentialUpdate`, or the result of `refreshCredential`.
#[derive(Deserialize)]
struct Update {
    name: Option<String>,
    #[serde(with = "fields")]
    fields: Fields,
}

impl CallCredential {
    /// The request's `credential`: the declared fields, and nothing else that the connection holds.
    pub fn to_wire(&self) -> Box<RawValue> {
        let declared = self.record.declared(&self.spec);
        let fields: BTreeMap<_, _> =
            declared.map(|(name, value, _)| (name, value.expose())).collect();
        json::raw(&serde_json::json!({ "name": self.spec.name, "fields": fields }))
    }

    /// What the connection adds to a request's `settings`: its values for the `positionArgs`.
    pub fn settings(&self) -> Option<Box<RawValue>> {
        let values = self.manifest.position_args.iter().filter_map(|arg| {
            let value = self.record.field(&arg.name)?;
            self.recipient.may_be_setting(&arg.name, value).then(|| (&arg.name, value.expose()))
        });
        let values: BTreeMap<_, _> = values.collect();
        (!values.is_empty()).then(|| json::raw(&values))
    }

    pub fn secrets(&self) -> Vec<Secret> {
        let secrets = self.record.declared(&self.spec).filter(|&(_, _, is_secret)| is_secret);
        secrets.map(|(_, value, _)| value.clone()).collect()
    }

    /// Stores the declared fields among `changes`, in one try, unless the user has replaced the
    /// connection's secrets.
    pub async fn merge_into(
        &self,
        stored: &Credentials,
        mut changes: Fields,
    ) -> anyhow::Result<()> {
        changes
            .retain(|name, _| fields::allowed_by(&self.spec).any(|(allowed, _)| allowed == name));
        let merge = |record: &mut Record| {
            self.apply(record, |record| record.merge(&changes, Timestamp::now()));
        };
        stored.change(&self.module, &self.connection, merge).await.map(drop)
    }

    pub(crate) fn can_refresh(&self, instance: &Instance) -> bool {
        instance.manifest.offers(REFRESH_METHOD)
            || (self.spec.oauth2.is_some() && self.record.field(REFRESH_TOKEN).is_some())
    }

    /// Whether a module's error with this code says that the provider will not take an OAuth 2
    /// credential's token again, which calls for a refresh or else a new sign-in.
    pub(crate) fn is_spent(&self, error_code: &str) -> bool {
        self.spec.oauth2.is_some()
            && (error_code == code::CREDENTIAL_REFUSED || !self.record.is_usable(Timestamp::now()))
    }

    /// Whether only the module's word stands behind the connection's refusal, so that a call which
    /// succeeds disproves it.
    pub(crate) fn has_unconfirmed_refusal(&self, instance: &Instance) -> bool {
        self.record.refused_at.is_some() && !self.can_refresh(instance)
    }

    /// A digest of all that a refresh depends on, apart from the connection itself.
    pub(super) fn install_digest(&self) -> String {
        let install = self.recipient.install.iter().map(|(name, value)| (name, value.expose()));
        let parts = serde_json::json!([BTreeMap::from_iter(install), self.spec.oauth2]);
        hex::encode(Sha256::digest(parts.to_string()))
    }

    /// Makes a change that this call has brought back, unless newer secrets would be lost by it.
    pub(super) fn apply(&self, current: &mut Record, edit: impl Fn(&mut Record)) {
        if self.is_replaced_by(current) {
            return;
        }
        let mut edited = current.clone();
        edit(&mut edited);
        let is_ours = |name: &str| edited.field(name) != current.field(name);
        let is_theirs = |name: &str| current.field(name) != self.record.field(name);
        // If the entry still has the refresh token that was spent, only its successor is any good.
        let is_rotation = is_ours(REFRESH_TOKEN) && !is_theirs(REFRESH_TOKEN);
        let is_contested = current.origin == Origin::Elsewhere
            && fields::allowed_by(&self.spec).any(|(name, _)| is_ours(name) && is_theirs(name));
        if is_rotation || !is_contested {
            *current = edited;
        }
    }

    /// Whether the user has entered other secrets since. No answer to this call may change those.
    fn is_replaced_by(&self, current: &Record) -> bool {
        let differs =
            |(name, is_secret)| is_secret && current.field(name) != self.record.field(name);
        (current.basis != self.record.basis || current.entered_at != self.record.entered_at)
            && fields::allowed_by(&self.spec).any(differs)
    }

    /// Whether `current` needs no refresh on this call's account. For an OAuth 2 credential only a
    /// new token counts, because a change to another field renews nothing.
    pub(super) fn is_renewed_in(&self, current: &Record) -> bool {
        let differs = |name| current.field(name) != self.record.field(name);
        current.credential != self.record.credential
            || match self.spec.oauth2 {
                Some(_) => differs(ACCESS_TOKEN) || differs(EXPIRES_AT),
                None => current.fields != self.record.fields,
            }
    }

    /// The changed fields in `update`, which must all be declared. They are masked from here on,
    /// even if the update is refused. An error names `source` as where the update came from.
    pub(super) fn read_update(
        &self,
        update: &RawValue,
        delivery: &Delivery,
        source: &str,
    ) -> Result<Fields, CallError> {
        let invalid =
            |problem: &str| delivery.invalid(format_args!("{source}: {problem}; nothing was kept"));
        let update = Update::deserialize(update).map_err(|_| invalid("a field is not text"))?;
        let allowed: Vec<_> = fields::allowed_by(&self.spec).collect();
        let declared = |name: &str| allowed.iter().find(|(declared, _)| *declared == name);
        let is_secret = |name: &str| declared(name).is_none_or(|&(_, is_secret)| is_secret);
        let secrets = update.fields.iter().filter(|(name, _)| is_secret(name));
        let secrets: Vec<_> = secrets.map(|(_, value)| value.clone()).collect();
        delivery.instance.mask.learn(&secrets);

        let own = &self.spec.name;
        if update.name.is_some_and(|name| name != *own) {
            let problem =
                format!("it names another credential than `{own}`, which the call carried");
            return Err(invalid(&problem));
        }
        if let Some(name) = update.fields.keys().find(|name| declared(name).is_none()) {
            let name = &name[..name.floor_char_boundary(80)];
            return Err(invalid(&format!("`{own}` declares no field {name:?}")));
        }
        Ok(update.fields)
    }
}
