//! Reads the fields of a landing, to apply the `where` of a listen or an await.

use lf_base::json;
use lf_call::path::Caller;
use lf_protocol::{CallError, code};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::shared::params;

/// A record that has arrived on an edge, as its module wrote it.
#[derive(Clone, Copy)]
pub struct Landing<'a> {
    pub raw: &'a RawValue,
    /// Its type, unless it names one itself.
    pub target: Option<&'a str>,
}

impl<'a> Landing<'a> {
    /// The field, if the landing holds it under this name.
    pub fn field(self, name: &str) -> Option<&'a RawValue> {
        json::at(self.raw, ["fields", name])
    }

    /// Whether the module says that it could not read the field.
    pub fn is_unknown(self, name: &str) -> bool {
        let unknown = self.part("unknown").and_then(|names| Vec::<String>::deserialize(names).ok());
        unknown.is_some_and(|names| names.iter().any(|unknown| unknown == name))
    }

    /// A module chooses the keys of `fields`, so only it can find a field that is not among them.
    pub async fn read(self, caller: &Caller, name: &str) -> Result<Box<RawValue>, CallError> {
        if let Some(value) = self.field(name) {
            return Ok(value.to_owned());
        }
        let record_type = self.part("recordType").map(ToOwned::to_owned);
        let record_type = record_type.or_else(|| self.target.map(json::raw));
        let position =
            position(caller, record_type.as_deref(), self.part("recordId"), self.part("fields"));
        let params = json::object([("position", &*position), ("fieldId", &json::raw(name))]);
        match caller.call("getFieldValue", params).await {
            Err(error) if error.code == code::METHOD_NOT_IMPLEMENTED => {
                Ok(RawValue::NULL.to_owned())
            }
            answer => answer,
        }
    }

    fn part(self, key: &str) -> Option<&'a RawValue> {
        json::at(self.raw, [key]).filter(|value| value.get() != "null")
    }
}

/// The position by which a module is handed one of its records.
pub fn position(
    caller: &Caller,
    record_type: Option<&RawValue>,
    id: Option<&RawValue>,
    data: Option<&RawValue>,
) -> Box<RawValue> {
    let kind = json::raw(if id.is_some() { "stable" } else { "unstable" });
    let identity = params([("kind", Some(&kind)), ("recordId", id), ("data", data)]);
    params([
        ("adapterType", Some(&json::raw(caller.module.name()))),
        ("recordType", record_type),
        ("identity", Some(&identity)),
    ])
}
