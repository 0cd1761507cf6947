//! The tools that read records.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use lf_api::catalog::{Catalog, CatalogType};
use lf_base::json::{self, Object};
use lf_protocol::methods::{
    self, GetFieldValue, GetRelated, IterateRelated, IterateRelatedPage, Method, ResolveEntity,
};
use lf_protocol::{CallError, code};
use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::answer::MAX_TEXT;
use super::scope::{Scope, find, record_type};
use crate::failure::{Failure, Result};

const DEFAULT_LIMIT: usize = 25;
const MAX_LIMIT: usize = 200;
/// Leaves room for the cursor.
const MAX_PAGE_BYTES: usize = MAX_TEXT - 4096;
/// A module without `readRecord` is called once for each field.
const MAX_FIELD_CALLS: usize = 50;

/// Lists the records of a type, or with `id` and `edge` those that are related to one record. To
/// look for particular records, use `find_records`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRecords {
    module: String,
    /// The type to list, or the type of the record `id`.
    r#type: String,
    /// The record to start from.
    id: Option<String>,
    /// The edge to follow from that record, as `describe` names it.
    edge: Option<String>,
    /// The most records to give, up to 200. The default is 25.
    limit: Option<usize>,
    /// The `nextCursor` of the previous answer. Give the other arguments again.
    cursor: Option<String>,
    /// The connection to act as, if not the default.
    using: Option<String>,
}

/// A module chooses the size of its pages, so an answer may end in the middle of one.
#[derive(Default, Deserialize, Serialize)]
struct Cursor {
    /// The module's own cursor.
    page: Option<Box<RawValue>>,
    skip: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    items: Vec<Object>,
    next_cursor: Option<Box<RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    records: Vec<Box<RawValue>>,
}

impl ListRecords {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        let target = scope.target(&self.module, &self.using)?;
        let cursor = self.cursor.as_deref().map(Cursor::decode).transpose()?.unwrap_or_default();
        let mut params: Object = decode(&json::raw(&self.start(&scope.catalog(target).await?)?))?;
        cursor.page.iter().for_each(|page| params.set("cursor", page.clone()));
        let outline = scope.outline(target).await?;
        let paged = [IterateRelatedPage::NAME, IterateRelated::NAME];
        let paged = paged.into_iter().find(|method| outline.serves(method));
        let (method, params) = (paged.unwrap_or(GetRelated::NAME), json::raw(&params));
        let result =
            scope.backend.call(target, method, &params).await.map_err(Failure::harmless)?;
        let page = match paged {
            Some(_) => decode(&result)?,
            None => Page { items: decode(&result)?, next_cursor: None },
        };

        let (limit, count) = (self.limit.unwrap_or(DEFAULT_LIMIT), page.items.len());
        let (mut records, mut bytes) = (Vec::new(), 0);
        for item in page.items.into_iter().skip(cursor.skip).take(limit.clamp(1, MAX_LIMIT)) {
            let record = flatten(item);
            bytes += record.get().len();
            if bytes > MAX_PAGE_BYTES && !records.is_empty() {
                break;
            }
            records.push(record);
        }
        let next = match cursor.skip + records.len() {
            skip if skip < count => Some(Cursor { skip, ..cursor }),
            _ => page.next_cursor.map(|page| Cursor { page: Some(page), skip: 0 }),
        };
        Ok(json::raw(&Listed { next_cursor: next.as_ref().map(Cursor::encode), records }))
    }

    /// The params that say which edge to walk. Without a `position`, the host starts from the root.
    fn start(&self, catalog: &Catalog) -> Result<Value> {
        let record = record_type(catalog, &self.r#type)?;
        match (&self.id, &self.edge) {
            (Some(id), Some(edge)) => {
                find("edge", edge, &record.edges, |edge| &edge.name)?;
                Ok(json!({ "position": position(record, id), "fieldId": edge }))
            }
            (None, None) if record.readable => {
                Ok(json!({ "fieldId": record.collection_name.as_ref().unwrap_or(&self.r#type) }))
            }
            (None, None) => Err(Failure::bad_request(format!(
                "`{}` is listed only from a related record; give that record's `type` and `id`, \
                 and its `edge`",
                self.r#type
            ))),
            _ => Err(Failure::bad_request("give both `id` and `edge`, or neither")),
        }
    }
}

impl Cursor {
    /// In the alphabet that the mask reads, since a module's cursor may hold a secret.
    fn encode(&self) -> String {
        BASE64_STANDARD_NO_PAD.encode(json::raw(self).get())
    }

    fn decode(text: &str) -> Result<Self> {
        let bytes = BASE64_STANDARD_NO_PAD.decode(text).unwrap_or_default();
        serde_json::from_slice(&bytes)
            .map_err(|_| Failure::bad_request("cursor: not a `nextCursor` of this tool"))
    }
}

/// An item along an edge as `{type, id, fields}`, with any keys of the edge's own under `edge`.
fn flatten(mut item: Object) -> Box<RawValue> {
    let position = item.object("position").unwrap_or_default();
    let identity = position.object("identity").unwrap_or_default();
    item.remove("position");
    let edge = item.iter().next().map(|_| json::raw(&item));
    let keys = [
        ("type", position.get("recordType")),
        ("id", identity.get("recordId")),
        ("fields", identity.get("data")),
        ("edge", edge.as_deref()),
    ];
    json::object(keys.into_iter().filter_map(|(key, value)| Some((key, value?))))
}

/// A record that a write or a match returns, in the shape that a list gives.
pub fn written_record(record_type: &str, record: &Object) -> Box<RawValue> {
    let record_type = json::raw(record_type);
    let keys = [
        ("type", record.get("recordType").or(Some(&record_type))),
        ("id", record.get("externalId")),
        ("url", record.get("url")),
        ("fields", record.get("data")),
    ];
    json::object(keys.into_iter().filter_map(|(key, value)| Some((key, value?))))
}

/// Finds the records of a type that have these values. The module matches them as it does to
/// detect duplicates, so give fields that identify a record, such as a name or an email address.
/// No match does not prove that there is none: `list_records` shows every record.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindRecords {
    module: String,
    r#type: String,
    /// The values, by field name.
    fields: JsonObject,
    /// The connection to act as, if not the default.
    using: Option<String>,
    /// The byte to continue from, after an answer that was cut.
    #[serde(rename = "offset")]
    _offset: Option<usize>,
}

impl FindRecords {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        let target = scope.target(&self.module, &self.using)?;
        if self.fields.is_empty() {
            return Err(Failure::bad_request("fields: give at least one, or use `list_records`"));
        }
        let catalog = scope.catalog(target).await?;
        check_fields(record_type(&catalog, &self.r#type)?, self.fields.keys())?;
        let all = Vec::from_iter(self.fields.keys().map(|name| json!({ "field": name })));
        let params = json!({
            "recordType": self.r#type,
            "record": self.fields,
            "constraints": { "any": [{ "all": all }] },
        });
        let result = scope.read(target, ResolveEntity::NAME, &params).await?;
        let found: Vec<Object> = decode(json::at(&result, ["candidates"]).unwrap_or(&result))?;
        let records = found.iter().map(|record| written_record(&self.r#type, record)).collect();
        Ok(json::raw(&Listed { next_cursor: None, records }))
    }
}

/// Reads the fields of one record.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadRecord {
    module: String,
    r#type: String,
    id: String,
    /// The fields that you need. The default is all of them.
    #[serde(default)]
    fields: Vec<String>,
    /// The connection to act as, if not the default.
    using: Option<String>,
    /// The byte to continue from, after an answer that was cut.
    #[serde(rename = "offset")]
    _offset: Option<usize>,
}

impl ReadRecord {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        let target = scope.target(&self.module, &self.using)?;
        let catalog = scope.catalog(target).await?;
        let record = record_type(&catalog, &self.r#type)?;
        check_fields(record, self.fields.iter())?;
        let mut fields = Object::default();
        if scope.outline(target).await?.serves(methods::ReadRecord::NAME) {
            let mut params = json!({ "recordType": self.r#type, "externalId": self.id });
            if !self.fields.is_empty() {
                params["fieldIds"] = json!(self.fields);
            }
            let result = scope.read(target, methods::ReadRecord::NAME, &params).await?;
            let whole = decode::<Option<Object>>(&result)?;
            let whole = whole.ok_or_else(|| not_found(&self.r#type, &self.id))?;
            // A module may give more than was asked for.
            for (name, value) in whole.iter().filter(|(name, _)| self.wants(name)) {
                fields.set(name, value.to_owned());
            }
        } else {
            for name in self.names(record)? {
                let params = json!({ "position": position(record, &self.id), "fieldId": name });
                fields.set(name, scope.read(target, GetFieldValue::NAME, &params).await?);
            }
        }
        let [r#type, id] = [&self.r#type, &self.id].map(json::raw);
        Ok(json::object([("type", &*r#type), ("id", &*id), ("fields", &*json::raw(&fields))]))
    }

    fn wants(&self, field: &str) -> bool {
        self.fields.is_empty() || self.fields.iter().any(|wanted| wanted == field)
    }

    /// The fields to ask for one by one.
    fn names<'a>(&'a self, record: &'a CatalogType) -> Result<Vec<&'a String>> {
        let names = match self.fields.is_empty() {
            true => Vec::from_iter(record.fields.iter().map(|field| &field.display_name)),
            false => Vec::from_iter(&self.fields),
        };
        if !(1..=MAX_FIELD_CALLS).contains(&names.len()) {
            let why = "this module reads a field at a time";
            return Err(Failure::bad_request(format!(
                "{why}; give 1 to {MAX_FIELD_CALLS} `fields`"
            )));
        }
        Ok(names)
    }
}

pub fn not_found(record_type: &str, id: &str) -> Box<Failure> {
    Failure::harmless(CallError::new("not_found", format!("there is no {record_type} `{id}`")))
}

fn position(record: &CatalogType, id: &str) -> Value {
    json!({ "recordType": record.display_name, "identity": { "kind": "stable", "recordId": id } })
}

/// A module may ignore a misspelt field, and its answer would then mislead.
fn check_fields<'a>(record: &CatalogType, names: impl Iterator<Item = &'a String>) -> Result<()> {
    for name in names.filter(|_| !record.open_fields) {
        find("field", name, &record.fields, |field| &field.display_name)?;
    }
    Ok(())
}

fn decode<T: DeserializeOwned>(result: &RawValue) -> Result<T> {
    serde_json::from_str(result.get())
        .map_err(|error| Failure::harmless(CallError::new(code::INVALID_RESULT, error.to_string())))
}
