//! The bodies of the `emit` and `wake` doors, and the answer to a webhook.

use std::collections::BTreeMap;

use lf_base::json;
use lf_base::readable::{self, MAX_DEPTH};
use lf_protocol::{EVENT, Malformed, Shape};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::arrivals::Arrival;

/// The most bytes in a push.
pub const MAX_PUSH: usize = 1 << 20;

const MAX_ITEMS: usize = 1000;

const MAX_ISSUES: usize = 100;

/// An event as it came, and the keys that route it.
pub struct Event<'a> {
    pub raw: &'a RawValue,
    pub head: Head<'a>,
    /// Why the event cannot be delivered, if it cannot.
    pub problem: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head<'a> {
    #[serde(borrow)]
    pub payload: Option<&'a RawValue>,
    pub tag: Option<String>,
    pub event_type: Option<String>,
    pub external_id: Option<String>,
    pub idempotency_key: Option<String>,
}

impl<'a> Event<'a> {
    pub fn read(raw: &'a RawValue) -> serde_json::Result<Self> {
        Ok(Self { raw, head: Head::deserialize(raw)?, problem: None })
    }

    /// Reads an event whose batch cannot be refused. If the event is bad, it gets a `problem`.
    pub fn read_any(raw: &'a RawValue) -> Self {
        let problem = match check_event(raw, MAX_DEPTH) {
            Ok(event) => return event,
            Err(fault) => Some(describe_fault(&fault)),
        };
        let head = Head::deserialize(raw).unwrap_or_else(|_| {
            let event_type = json::at(raw, ["eventType"]);
            let event_type = event_type.and_then(|name| String::deserialize(name).ok());
            Head { event_type, ..Head::default() }
        });
        Self { raw, head, problem }
    }
}

/// Reads an event that has the right shape, and that an ordinary reader can take. The values of its
/// keys, such as its payload, may be `max_depth` levels deep.
pub fn check_event(raw: &RawValue, max_depth: usize) -> Result<Event<'_>, Malformed> {
    let fault = |problem| Malformed { method: None, path: String::new(), problem };
    EVENT.check("", raw)?;
    readable::check(raw, max_depth + 1).map_err(|why| fault(why.to_string()))?;
    Event::read(raw).map_err(|error| fault(error.to_string()))
}

/// What [`check_event`] found, as a sentence.
pub fn describe_fault(Malformed { path, problem, .. }: &Malformed) -> String {
    format!("{}: {problem}", format!("event.{path}").trim_end_matches('.'))
}

/// The body of an `emit` request.
pub struct Emit<'a> {
    pub events: Vec<Event<'a>>,
    /// The connection that the events belong to.
    pub using: Option<String>,
}

/// Reads the body of an `emit` request, or lists everything that is wrong with it.
pub fn read_emit(body: &[u8]) -> Result<Emit<'_>, Vec<Malformed>> {
    let members = members(body, &["events", "using"])?;
    let events = items(&members, "events", |raw| check_event(raw, MAX_DEPTH))?;
    Ok(Emit { events, using: using(&members)? })
}

/// The body of a `wake` request.
#[derive(Default)]
pub struct Wake<'a> {
    pub keys: Vec<String>,
    pub arrivals: Vec<Arrival<'a>>,
    /// The connection that the arrivals belong to.
    pub using: Option<String>,
}

/// Reads the body of a `wake` request, or lists everything that is wrong with it.
pub fn read_wake(body: &[u8]) -> Result<Wake<'_>, Vec<Malformed>> {
    let (members, mut wake) = (members(body, &["keys", "arrivals", "using"])?, Wake::default());
    if members.contains_key("arrivals") {
        wake.arrivals = items(&members, "arrivals", Arrival::read)?;
    }
    if members.contains_key("keys") || wake.arrivals.is_empty() {
        wake.keys = items(&members, "keys", |key| {
            Shape::Text.check("", key)?;
            String::deserialize(key).map_err(|error| issue("", error))
        })?;
    }
    Ok(Wake { using: using(&members)?, ..wake })
}

fn using(members: &Members<'_>) -> Result<Option<String>, Vec<Malformed>> {
    let using = members.get("using").map(|&name| String::deserialize(name)).transpose();
    using.map_err(|_| vec![issue("using", "expected a connection's name")])
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

/// A member that is not `known` is refused, since it may hold something that would be lost.
fn members<'a>(body: &'a [u8], known: &[&str]) -> Result<Members<'a>, Vec<Malformed>> {
    let mut members: Members = serde_json::from_slice(json::without_bom(body))
        .map_err(|error| vec![issue("body", format!("expected a JSON object: {error}"))])?;
    members.retain(|_, value| value.get() != "null");
    let Some(unknown) = members.keys().find(|name| !known.contains(&name.as_str())) else {
        return Ok(members);
    };
    let problem = format!("unknown key; this door takes `{}`", known.join("`, `"));
    Err(vec![issue(&unknown[..unknown.floor_char_boundary(100)], problem)])
}

/// Reads the list at `key`, or lists everything that is wrong with it.
fn items<'a, T>(
    members: &Members<'a>,
    key: &str,
    read: impl Fn(&'a RawValue) -> Result<T, Malformed>,
) -> Result<Vec<T>, Vec<Malformed>> {
    let list = members.get(key).and_then(|&list| Vec::<&RawValue>::deserialize(list).ok());
    let list = (list.filter(|list| (1..=MAX_ITEMS).contains(&list.len())))
        .ok_or_else(|| vec![issue(key, format!("expected an array of 1 to {MAX_ITEMS} items"))])?;
    let (mut items, mut issues) = (Vec::with_capacity(list.len()), Vec::new());
    for (index, item) in list.into_iter().enumerate() {
        match read(item) {
            Ok(item) => items.push(item),
            Err(Malformed { path, problem, .. }) => {
                issues.push(issue(format!("{key}[{index}].{path}").trim_end_matches('.'), problem));
            }
        }
    }
    issues.truncate(MAX_ISSUES);
    if issues.is_empty() { Ok(items) } else { Err(issues) }
}

fn issue(path: &str, problem: impl ToString) -> Malformed {
    Malformed { method: None, path: path.into(), problem: problem.to_string() }
}

/// The answer of the `emit` and `wake` doors.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct Accepted {
    /// How many receipts the events made, or how many keys and arrivals were taken in.
    pub accepted: usize,
}

/// The answer to a provider's webhook delivery.
#[derive(Default, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct WebhookAccepted {
    pub ok: bool,
    /// Whether the same delivery has been received before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub duplicate: bool,
    /// Whether the delivery is on disk, and its module is still to read it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    pub events_processed: usize,
}
