//! For every method: params and results that use each key, and some that are wrong.

use lf_protocol::methods::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Examples of one side of a call.
pub struct Side {
    /// Spelled as the typed structs write them.
    pub good: Vec<Value>,
    /// Each with the path that its refusal names.
    pub bad: Vec<(Value, &'static str)>,
    /// Reads JSON into the side's type and writes it again.
    pub retype: fn(&str) -> serde_json::Result<Value>,
}

pub struct Example {
    pub method: &'static str,
    pub params: Side,
    pub result: Side,
}

fn retype<T: Serialize + DeserializeOwned>(text: &str) -> serde_json::Result<Value> {
    serde_json::to_value(serde_json::from_str::<T>(text)?)
}

macro_rules! example {
    ($method:ty: $params:tt, not $bad_params:tt at $params_path:literal
        => $($result:tt)|+, $(not $bad_result:tt at $result_path:literal),*) => {
        Example {
            method: <$method>::NAME,
            params: Side {
                good: vec![json!($params)],
                bad: vec![(json!($bad_params), $params_path)],
                retype: retype::<$method>,
            },
            result: Side {
                good: vec![$(json!($result)),+],
                bad: vec![$((json!($bad_result), $result_path)),*],
                retype: retype::<<$method as Method>::Output>,
            },
        }
    };
}

pub fn all() -> Vec<Example> {
    [schema(), reads(), writes(), events(), functions()].into_iter().flatten().collect()
}

fn position() -> Value {
    json!({"adapterType": "crm", "recordType": "Company", "identity": {"kind": "stable", "recordId": "c1", "data": {"N": 1}}})
}

fn schema() -> Vec<Example> {
    let company = json!({
        "typeId": "co", "displayName": "Company", "deletable": true, "description": "d",
        "fields": [
            {"fieldId": "s", "displayName": "S", "kind": "enum", "enumValues": ["a"], "cardinality": "many",
             "writable": true, "required": false, "description": "d", "unit": "own key"},
            {"fieldId": "g", "displayName": "G", "kind": "geo", "writable": false, "required": false},
        ],
        "references": [
            {"fieldId": "c", "name": "Comments", "targetTypeId": "cm", "cardinality": "many", "direction": "outgoing",
             "readable": false, "writable": false, "awaitable": true, "watchable": true, "resolvesEmpty": true,
             "description": "d"},
        ],
    });
    vec![
        example! { GetManifest: {}, not [] at "params" => (crate::manifest::full()), not null at "result" },
        example! { ListEntryPoints: {}, not 1 at "params"
        => [{"typeId": "co", "displayName": "Co", "writable": true, "readable": false, "fires": true, "description": "d"}],
        not [{"typeId": "co"}] at "[0].displayName", not {} at "result" },
        example! { Describe: {"typeId": "co"}, not {} at "typeId" => company | null,
        not {"typeId": "co", "displayName": "Co", "fields": [{"fieldId": 1}]} at "fields[0].fieldId" },
        example! { EdgesFrom: {"position": position(), "cursor": 2}, not {"position": {}} at "position.identity"
        => {"descriptor": company, "targetPositions": {}, "nextCursor": 4} | null, not {} at "descriptor" },
    ]
}

fn reads() -> Vec<Example> {
    let walk = json!({"position": position(), "fieldId": "C", "direction": "incoming", "where": {}, "orderBy": [], "limit": 5});
    let root = json!({"identity": {"kind": "unstable"}, "originRef": {"kind": "extract"}});
    let file = json!({"__brand": "FileRef", "name": "a.pdf", "contentType": "application/pdf", "size": 9,
        "source": {"ownerAdapterType": "crm", "handle": "f"}, "url": "https://crm.example/f"});
    vec![
        example! { GetFieldValue: {"position": root, "fieldId": "N"},
        not {"position": {"identity": {"kind": "stable"}}, "fieldId": "N"} at "position.identity.recordId"
        => "text" | null | [{}], },
        example! { GetRelated: walk, not {"position": {"identity": {"kind": "firm"}}} at "position.identity.kind"
        => [{"position": position(), "edgeProperties": {}}],
        not [{"position": position()}, {"position": {"adapterType": "crm", "identity": {"kind": "unstable"}}}]
            at "[1].position.recordType" },
        example! { IterateRelatedPage: {"position": root, "fieldId": "C", "direction": "outgoing", "cursor": [2]},
        not {"direction": "up"} at "direction"
        => {"items": [{"position": position()}], "nextCursor": 4} | {"items": []}, not [] at "result" },
        example! { IterateRelated: walk, not {"limit": 1.5} at "limit"
        => {"items": []}, not {"items": [{}]} at "items[0].position" },
        example! { ReadRecord: {"recordType": "Co", "externalId": "c1", "fieldIds": ["N"]},
        not {"fieldIds": [1]} at "fieldIds[0]" => {"N": 1} | null, not [] at "result" },
        example! { ResolveFileRef: {"ref": file}, not {"ref": "f"} at "ref"
        => {"url": "https://crm.example/f", "contentType": "text/plain"}, not {} at "url" },
    ]
}

fn writes() -> Vec<Example> {
    let record = json!({"adapterType": "crm", "externalId": "c1", "recordType": "Co", "data": {"N": 1},
        "url": "https://crm.example/c1", "events": [{}], "association": "made"});
    let context =
        json!({"source": {"type": "structured_input"}, "occurredAt": "2026-10-07T09:54:31Z"});
    let parents = json!([{"recordType": "Deal", "externalId": "d1", "edgeName": "Co", "data": {}}]);
    let end = json!({"recordType": "Co", "externalId": "c1"});
    let link = json!({"from": end, "edgeName": "Owner", "to": end, "mutationContext": context});
    vec![
        example! { ResolveEntity: {"recordType": "Co", "record": {"N": 1}, "candidates": [], "constraints": {"any": []}},
        not {"recordType": "Co"} at "record"
        => {"candidates": [record]}, not [{"adapterType": "crm"}] at "[0].externalId", not {} at "candidates" },
        example! { CreateRecord:
        {"recordType": "Co", "fields": {"N": 1}, "mutationContext": context, "parentLinks": parents, "evidence": {}},
        not {"recordType": "Co", "fields": []} at "fields" => record, not {"externalId": 1} at "externalId" },
        example! { UpdateRecord:
        {"recordType": "Co", "externalId": "c1", "fields": {}, "mutationContext": context, "parentLinks": parents},
        not {"recordType": "Co", "fields": {}} at "externalId"
        => record | {"notFound": true}, not {"notFound": false} at "adapterType", not {"association": "x"} at "association" },
        example! { DeleteRecord: {"recordType": "Co", "externalId": "c1", "mutationContext": context},
        not {"externalId": "c1"} at "recordType" => {} | {"events": [1]}, not null at "result" },
        example! { LinkRecords: link, not {"from": {}} at "from.recordType" => {"created": true}, not {} at "created" },
        example! { UnlinkRecords: link, not {"from": end} at "edgeName"
        => {"removed": false}, not {"removed": 0} at "removed" },
    ]
}

fn events() -> Vec<Example> {
    let event = json!({"payload": {}, "externalId": "c1", "tag": "t", "eventType": "t", "changeType": "create",
        "recordType": "Co", "actor": {}, "occurredAt": "2026-10-07T09:54:31Z", "changedFields": ["N"], "idempotencyKey": "k"});
    let request =
        json!({"method": "GET", "path": "/", "query": "", "headers": {"a": "b"}, "body": ""});
    vec![
        example! { ListEventTypes: {}, not "" at "params"
        => [{"tag": "t", "positionType": "Co", "match": {"path": "a", "equals": 1}}], not [{"tag": "t"}] at "[0].positionType" },
        example! { EnsureEventSubscription:
        {"events": [], "callbackUrl": "u", "current": {"externalId": "s", "events": ["t"]}, "scope": {}},
        not {"events": []} at "callbackUrl" => {"externalId": "s", "secret": "k"} | null, not {"secret": 1} at "secret" },
        example! { RefreshEventSubscription: {"edge": "C", "filter": {}, "scope": "c1", "externalId": "s"}, not {} at "externalId"
        => {"expiresAt": "2026-10-07T09:54:31Z"} | null, not {"expiresAt": 1} at "expiresAt" },
        example! { AwaitKeys: {"edge": "C", "heads": [{"recordId": "c1", "headData": {}, "recordType": "Co"}]},
        not {"edge": "C", "heads": [{}]} at "heads[0].recordId" => [{"key": "k"}, {"gone": true}], not [{}] at "[0].key" },
        example! { RemoveEventSubscription: {"callbackUrl": "u", "externalId": "s", "scope": {}}, not {} at "callbackUrl"
        => null, not true at "result" },
        example! { PreprocessInbound: {"raw": [], "checkpoint": 1}, not {} at "raw"
        => {"events": [event], "checkpoint": 2}, not {"events": [{}]} at "events[0].payload" },
        example! { CheckInbound: {"request": request, "secret": "k", "checkpoint": 1, "replayed": true},
        not {"request": {"headers": {"a": ["b"]}}} at "request.headers.a"
        => {"outcome": "accepted", "events": [event], "wakeKeys": ["k"], "checkpoint": 2, "deliveryId": "d"}
            | {"outcome": "refused", "status": 403} | {"outcome": "reply", "status": 200, "text": "1", "json": {}},
        not {"outcome": "refused", "status": 200} at "status", not {} at "outcome" },
        example! { Poll: {"config": {}, "checkpoint": "a"}, not {"config": 1} at "config"
        => {"events": []}, not {} at "events" },
        example! { ResolveAwait: {"recordId": "c1", "edge": "C", "headData": {}}, not {"recordId": "c1"} at "edge"
        => {"status": "pending", "correlationKey": "k"} | {"status": "empty"}
            | {"status": "landed", "correlationKey": "k", "landings": [{"recordId": "m", "recordType": "C", "fields": {}}]},
        not {"status": "landed", "landings": []} at "correlationKey", not {"status": "done"} at "status" },
        example! { WakeKeys: {"raw": null}, not {} at "raw" => ["k"], not ["k", 1] at "[1]" },
    ]
}

fn functions() -> Vec<Example> {
    vec![
        example! { RunPeriodic: {"name": "renew"}, not {} at "name" => null, not "done" at "result" },
        example! { RefreshCredential: {}, not true at "params"
        => {"fields": {"token": "t"}}, not {"fields": {"token": 1}} at "fields.token" },
        example! { InvokeAction: {"action": "reply", "input": {"a": 1}, "connection": {},
            "context": {"step": "s", "attempt": 1, "timeoutMs": 5, "dryRun": false}}, not {"input": {}} at "action"
        => null | {"id": 1}, },
        example! { InvokePlugin: {"name": "pdf", "config": {"a": 1}, "extractedContext": {}}, not {"config": {}} at "name"
        => {} | {"text": "t", "data": {"a": 1}, "records": [], "outcome": "ok", "costMicrodollars": 5, "warnings": ["w"],
            "files": {"value": {"name": "a.pdf", "contentType": "application/pdf", "base64": ""}}},
        not {"files": {"value": {}}} at "files.value.base64" },
    ]
}
