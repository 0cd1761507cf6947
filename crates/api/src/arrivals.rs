//! Checks and reads arrivals, wherever they come from.

use lf_base::json;
use lf_base::readable::{self, MAX_DEPTH};
use lf_protocol::methods::About;
use lf_protocol::{ARRIVAL, Malformed};
use serde::Deserialize;
use serde_json::value::RawValue;

/// An arrival as it came, and the keys that route it.
pub struct Arrival<'a> {
    pub raw: &'a RawValue,
    pub edge: String,
    pub key: Option<String>,
    pub identity: String,
    pub version: Option<String>,
    /// `None` says that the record which `key` names is gone.
    pub landing: Option<&'a RawValue>,
    /// The landing's type.
    pub record_type: Option<String>,
    /// The id of the record concerned.
    pub record_id: Option<String>,
    pub not_for: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Members<'a> {
    edge: String,
    key: Option<String>,
    identity: Option<String>,
    version: Option<String>,
    #[serde(borrow)]
    landing: Option<&'a RawValue>,
    about: Option<About>,
    occurred_at: Option<String>,
    not_for: Option<String>,
    gone: Option<bool>,
}

impl<'a> Arrival<'a> {
    /// A fault's path starts below the arrival, and its problem names the edge.
    pub fn read(raw: &'a RawValue) -> Result<Self, Malformed> {
        Self::check(raw).map_err(|mut fault| {
            if let Some(edge) = json::at(raw, ["edge"]).filter(|_| fault.path != "edge") {
                fault.problem += &format!(" (on the edge {})", json::excerpt(edge));
            }
            fault
        })
    }

    fn check(raw: &'a RawValue) -> Result<Self, Malformed> {
        let fault = |path: &str, problem: &str| Malformed {
            method: None,
            path: path.into(),
            problem: problem.into(),
        };
        let require =
            |holds: bool, path, problem| if holds { Ok(()) } else { Err(fault(path, problem)) };
        ARRIVAL.check("", raw)?;
        readable::check(raw, MAX_DEPTH + 1).map_err(|why| fault("", &why.to_string()))?;
        let Members { edge, key, identity, version, landing, about, occurred_at, not_for, gone } =
            Members::deserialize(raw).map_err(|error| fault("", &error.to_string()))?;
        let identity = identity.unwrap_or_default();
        require(!edge.is_empty(), "edge", "is empty")?;
        if gone == Some(true) {
            require(key.is_some(), "key", "missing; `gone` needs the deleted record's key")?;
            require(landing.is_none(), "landing", "leave it out: the record is `gone`")?;
        } else {
            require(landing.is_some(), "landing", "missing; expected an object with `fields`")?;
            require(!identity.is_empty(), "identity", "is empty")?;
        }
        let is_instant = occurred_at.is_none_or(|text| text.parse::<jiff::Timestamp>().is_ok());
        require(is_instant, "occurredAt", "expected an instant, such as 2026-12-01T09:30:00Z")?;
        let text = |name| String::deserialize(json::at(landing?, [name])?).ok();
        let record_type = text("recordType");
        let record_id = about.map(|about| about.external_id).or_else(|| text("recordId"));
        Ok(Self { raw, edge, key, identity, version, landing, record_type, record_id, not_for })
    }
}

/// Reads the `arrivals` of a module's answer. One that is malformed refuses them all.
pub fn read_arrivals(list: &[Box<RawValue>]) -> Result<Vec<Arrival<'_>>, Malformed> {
    let read = |(index, raw)| {
        Arrival::read(Box::as_ref(raw)).map_err(|fault| Malformed {
            path: format!("arrivals[{index}].{}", fault.path).trim_end_matches('.').into(),
            ..fault
        })
    };
    list.iter().enumerate().map(read).collect()
}
