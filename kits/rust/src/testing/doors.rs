//! The doors of a fake host. They keep what a module sends, and refuse what a host would refuse.

use std::time::Duration;

use lf_protocol::slots::{KvAnswer, KvEntry, KvOp, same_json};
use serde::Deserialize;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::activity::Activity;
use super::outputs::{Problem, check_arrivals, check_events, items};

pub(super) fn kv(Activity { kv, .. }: &mut Activity, body: &[u8]) -> Result<Value, Problem> {
    let answer = match KvOp::parse(body)? {
        KvOp::Get { key } => KvAnswer::Got(kv.get(&key).map(to_raw_value).transpose()?),
        KvOp::Set { key, value } => {
            kv.insert(key, Value::deserialize(&*value)?);
            KvAnswer::Set
        }
        KvOp::Delete { key } => KvAnswer::Deleted(kv.remove(&key).is_some()),
        KvOp::List { prefix, after, limit } => {
            let mut rest = kv
                .iter()
                .filter(|(key, _)| key.starts_with(&prefix) && Some(*key) > after.as_ref());
            let mut entries = Vec::new();
            for (key, value) in rest.by_ref().take(KvOp::page_size(limit)) {
                entries.push(KvEntry { key: key.clone(), value: to_raw_value(value)? });
            }
            let next = rest.next().and(entries.last()).map(|last| last.key.clone());
            KvAnswer::Listed { entries, next }
        }
        KvOp::CompareAndSet { key, expected, value } => {
            let wrote = match (kv.get(&key), expected) {
                (Some(held), Some(expected)) => same_json(&to_raw_value(held)?, &expected),
                (held, expected) => held.is_none() && expected.is_none(),
            };
            if wrote {
                kv.insert(key, Value::deserialize(&*value)?);
            }
            KvAnswer::Compared { wrote }
        }
    };
    Ok(serde_json::to_value(answer)?)
}

pub(super) fn emit(activity: &mut Activity, body: &Value) -> Result<Value, Problem> {
    let events = items(&body["events"]);
    check_events(events)?;
    activity.emitted.extend(events.iter().map(|event| with_connection(event, body)));
    Ok(json!({"accepted": events.len()}))
}

pub(super) fn wake(activity: &mut Activity, body: &Value) -> Result<Value, Problem> {
    let (keys, arrivals) = (items(&body["keys"]), items(&body["arrivals"]));
    check_arrivals(arrivals)?;
    activity.woken.extend(keys.iter().filter_map(Value::as_str).map(String::from));
    activity.arrived.extend(arrivals.iter().map(|arrival| with_connection(arrival, body)));
    Ok(json!({"accepted": keys.len() + arrivals.len()}))
}

pub(super) fn limits(activity: &mut Activity, body: &Value) -> Value {
    activity.throttles.extend(body["retryAfterMs"].as_u64().map(Duration::from_millis));
    if body["op"] != "acquire" {
        return json!({});
    }
    activity.permits += 1;
    json!({"outcome": "granted", "permit": activity.permits.to_string()})
}

pub(super) fn plugins(activity: &mut Activity, body: &Value) -> Value {
    activity.invalidated.push(body["params"].clone());
    json!({"result": null})
}

pub(super) fn browser(
    body: &Value,
    page: impl Fn(Value) -> serde_json::Result<Value>,
) -> serde_json::Result<Value> {
    let result = match body["method"].as_str() {
        Some("browser.open") => json!({"session": "test", "deadlineMs": 300_000}),
        Some("browser.page") => page(body["params"].clone())?,
        _ => Value::Null,
    };
    Ok(json!({"ok": true, "result": result}))
}

fn with_connection(item: &Value, body: &Value) -> Value {
    let mut item = item.clone();
    if let (Some(members), Some(using)) = (item.as_object_mut(), body.get("using")) {
        members.insert("using".into(), using.clone());
    }
    item
}
