//! The credential that one call carries, and the changes that its answer brings back.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use lf_base::Secret;
use lf_protocol::{CallError, CredentialSpec};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::record::{exposed, names};
use super::{Credentials, Fields, Record, unavailable};
use crate::dispatch::Delivery;

#[derive(Clone)]
pub struct Carried {
    pub(super) module: String,
    /// The connection's name.
    pub name: String,
    pub(super) spec: CredentialSpec,
    pub(super) record: Record,
}

/// A `credentialUpdate`, or the result of `refreshCredential`.
#[derive(Deserialize)]
struct Update {
    name: Option<String>,
    #[serde(with = "exposed")]
    fields: Fields,
}

impl Carried {
    /// The request's `credential`: the declared fields, and nothing else that the entry holds.
    pub fn to_wire(&self) -> Box<RawValue> {
        let fields: BTreeMap<_, _> =
            self.record.declared(&self.spec).map(|(name, it, _)| (name, it.expose())).collect();
        to_raw_value(&json!({ "name": self.spec.name, "fields": fields })).unwrap_or_default()
    }

    pub fn secrets(&self) -> Vec<Secret> {
        let secrets = self.record.declared(&self.spec).filter(|&(_, _, is_secret)| is_secret);
        secrets.map(|(_, value, _)| value.clone()).collect()
    }

    /// Whether the user has since put other secrets in its place, which no answer to it may change.
    pub(super) fn is_replaced_by(&self, current: &Record) -> bool {
        let origin = |record: &Record| (record.basis.clone(), record.entered_at);
        let differs =
            |(name, is_secret)| is_secret && current.field(name) != self.record.field(name);
        origin(current) != origin(&self.record) && names(&self.spec).any(differs)
    }

    /// The changed fields in `update`, if all are declared. They are masked from now on either way.
    pub(super) fn changes(
        &self,
        update: &RawValue,
        delivery: &Delivery,
        what: &str,
    ) -> Result<Fields, CallError> {
        let invalid =
            |problem: String| delivery.invalid(format_args!("{what}: {problem}; nothing was kept"));
        let Update { name, fields } =
            Update::deserialize(update).map_err(|_| invalid("a field is not text".into()))?;
        let declared = |name: &str| names(&self.spec).find(|&(declared, _)| declared == name);
        let secrets =
            fields.iter().filter(|(name, _)| declared(name).is_none_or(|(_, is_secret)| is_secret));
        delivery
            .instance()
            .mask
            .learn(&secrets.map(|(_, value)| value.clone()).collect::<Vec<_>>());

        let own = &self.spec.name;
        if name.is_some_and(|name| name != *own) {
            return Err(invalid(format!(
                "it names another credential than `{own}`, which the call carried"
            )));
        }
        match fields.keys().find(|name| declared(name).is_none()) {
            Some(name) => Err(invalid(format!(
                "`{own}` declares no field {:?}",
                &name[..name.floor_char_boundary(80)]
            ))),
            None => Ok(fields),
        }
    }
}

impl Credentials {
    /// Merges an answer's `credentialUpdate` into the connection that its call carried. It is
    /// durable on return, and is finished even if this future is dropped.
    pub async fn absorb(
        self: &Arc<Self>,
        carried: &Carried,
        update: &RawValue,
        delivery: &Delivery,
    ) -> Result<(), CallError> {
        let changes = carried.changes(update, delivery, "credentialUpdate")?;
        let (this, carried) = (Arc::clone(self), carried.clone());
        let keeping = self.tasks.spawn(async move {
            let Carried { module, name, .. } = &carried;
            let merge = |record: &mut Record| {
                if !carried.is_replaced_by(record) {
                    record.merge(&changes, Timestamp::now());
                }
            };
            let kept = this.change_patiently(module, name, merge).await;
            kept.inspect_err(|error| {
                tracing::error!(module, "a change to `{name}` is lost: {error:#}")
            })
        });
        let kept = keeping.await.map_err(anyhow::Error::from).flatten();
        let not_kept = |error: anyhow::Error| {
            unavailable(
                error.context("the call was answered, but its changed credential was not kept"),
            )
        };
        kept.map(drop).map_err(|error| CallError {
            dispatched: Some(true),
            retryable: false,
            ..not_kept(error)
        })
    }
}
