//! The tools that change records.

use lf_api::writes::{Write, WriteOutcome, Written};
use lf_base::json::{self, Object};
use lf_protocol::methods::{self, Method};
use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::reads::{not_found, written_record};
use super::scope::Scope;
use crate::failure::{Failure, Result};

/// Creates a record, or updates the one that it matches. Get the type's `writableFields` from
/// `describe` first. If you have the record's id, use `update_record`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteRecord {
    module: String,
    r#type: String,
    /// The values, by field name.
    fields: JsonObject,
    /// The names of the `fields` on which an existing record must agree. Without any, the module decides what matches.
    r#match: Option<Vec<String>>,
    /// The records to attach it to.
    #[serde(default)]
    parents: Vec<Parent>,
    /// The connection to act as, if not the default.
    using: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Parent {
    r#type: String,
    id: String,
    /// The parent's edge that leads to the record.
    edge: String,
}

impl WriteRecord {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        let target = scope.target(&self.module, &self.using)?;
        let links = Vec::from_iter(self.parents.iter().map(|parent| {
            json!({ "recordType": parent.r#type, "externalId": parent.id, "edgeName": parent.edge })
        }));
        let write = Write {
            r#match: self.r#match,
            parent_links: (!links.is_empty()).then(|| json::raw(&links)),
            ..Write::new(&self.r#type, json::raw(&self.fields))
        };
        let written = scope.backend.write(target, write).await.map_err(Failure::of_write)?;
        Ok(answer(&self.r#type, &written))
    }
}

/// Changes some fields of one record. Its other fields keep their values.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateRecord {
    module: String,
    r#type: String,
    id: String,
    /// The new values, by field name.
    fields: JsonObject,
    /// The connection to act as, if not the default.
    using: Option<String>,
}

impl UpdateRecord {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        let target = scope.target(&self.module, &self.using)?;
        let write = Write::new(&self.r#type, json::raw(&self.fields));
        scope.backend.check_update(target, &write).await.map_err(Failure::harmless)?;
        let params =
            json!({ "recordType": self.r#type, "externalId": self.id, "fields": self.fields });
        let params = json::raw(&params);
        let record = scope.backend.call(target, methods::UpdateRecord::NAME, &params).await;
        let record = record.map_err(Failure::of_write)?;
        if json::at(&record, ["notFound"]).is_some_and(|gone| gone.get() == "true") {
            return Err(not_found(&self.r#type, &self.id));
        }
        let written = Written { outcome: WriteOutcome::Updated, record, warnings: Vec::new() };
        Ok(answer(&self.r#type, &written))
    }
}

/// Deletes one record, of a type that `describe` calls `deletable`. `lf` cannot undo this.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteRecord {
    module: String,
    r#type: String,
    id: String,
    /// The connection to act as, if not the default.
    using: Option<String>,
}

impl DeleteRecord {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        let target = scope.target(&self.module, &self.using)?;
        let params = json::raw(&json!({ "recordType": self.r#type, "externalId": self.id }));
        let deleted = scope.backend.call(target, methods::DeleteRecord::NAME, &params).await;
        deleted.map_err(Failure::of_write)?;
        Ok(json::raw(&json!({ "outcome": "deleted" })))
    }
}

/// The record comes last, since a long answer is cut at its end.
fn answer(record_type: &str, Written { outcome, record, warnings }: &Written) -> Box<RawValue> {
    let mut answer = Object::default();
    answer.set("outcome", json::raw(outcome));
    if !warnings.is_empty() {
        answer.set("warnings", json::raw(warnings));
    }
    let record = Object::deserialize(&**record).unwrap_or_default();
    answer.set("record", written_record(record_type, &record));
    json::raw(&answer)
}
