//! Checks what a module sends, by the shapes that a host checks it by.

use lf_protocol::{ARRIVAL, EVENT, Shape, signature};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// Why a host would refuse what the module sent.
pub(super) type Problem = Box<dyn std::error::Error>;

pub(super) fn check_result(method: &str, result: &RawValue) -> Result<Value, Problem> {
    signature(method).map_or(Ok(()), |signature| signature.check_result(result))?;
    let result = Value::deserialize(result)?;
    if matches!(method, "poll" | "preprocessInbound" | "checkInbound") {
        check_arrivals(items(&result["arrivals"]))?;
    }
    Ok(result)
}

pub(super) fn check_events(events: &[Value]) -> Result<(), Problem> {
    check_list("events", &EVENT, events)
}

pub(super) fn check_arrivals(arrivals: &[Value]) -> Result<(), Problem> {
    check_list("arrivals", &ARRIVAL, arrivals)?;
    for (index, arrival) in arrivals.iter().enumerate() {
        let needed: &[&str] = match arrival["gone"].as_bool() {
            Some(true) => &["edge", "key"],
            _ => &["edge", "landing", "identity"],
        };
        let is_missing = |key: &&&str| arrival[**key].is_null() || arrival[**key] == "";
        if let Some(key) = needed.iter().find(is_missing) {
            return Err(format!("arrivals[{index}].{key}: missing or empty").into());
        }
    }
    Ok(())
}

/// The items of a list that may be absent.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn check_list(name: &str, shape: &Shape, items: &[Value]) -> Result<(), Problem> {
    for (index, item) in items.iter().enumerate() {
        let checked = shape.check("item", &serde_json::value::to_raw_value(item)?);
        checked.map_err(|fault| format!("{name}[{index}]: {fault}"))?;
    }
    Ok(())
}
