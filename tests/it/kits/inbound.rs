//! The helpers for `checkInbound`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::specimen::{Direct, Kit};
use crate::harness::assert_mentions;

fn request(query: &str, body: &[u8]) -> Value {
    let (headers, body) = (json!({"x-delivery": "d1"}), STANDARD.encode(body));
    json!({"request": {"method": "POST", "path": "/hook", "query": query, "headers": headers, "body": body}})
}

pub fn a_request_is_read_in_every_way(kit: Kit) {
    let served = kit.serve(&[("SPECIMEN_INBOUND", "1")]);
    let read = |body: &[u8]| {
        let params = request("answer=read&hub.challenge=a+b%26c&answer=text", body);
        served.client.ask("checkInbound", params).result()["json"].take()
    };
    let binary = read(b"a\xff");
    let expected = json!({
        "method": "POST", "path": "/hook", "header": "d1",
        "bytes": [97, 255], "text": "a\u{fffd}", "json": null, "form": {"a\u{fffd}": ""},
        "query": {"answer": "read", "hub.challenge": "a b&c"},
    });
    assert_eq!(binary, expected);
    let json = read("\u{feff}{\"id\": 9007199254740993}".as_bytes());
    assert_eq!(json["json"], json!({"id": 9_007_199_254_740_993_u64}));
    let form = read(b"from=caf%C3%A9+1&from=2&empty=&odd=%zz&constructor=c");
    assert_eq!(
        form["form"],
        json!({"from": "café 1", "empty": "", "odd": "%zz", "constructor": "c"})
    );

    let mut garbled = request("", b"");
    garbled["request"]["body"] = "not base64!".into();
    let error = served.client.ask("checkInbound", garbled).error("bad_request");
    assert_mentions(error, &["checkInbound: request.body: expected base64"]);
}

pub fn each_answer_is_built(kit: Kit) {
    let served = kit.serve(&[("SPECIMEN_INBOUND", "1")]);
    let events = json!([{"payload": [1]}]);
    let everything = json!({
        "outcome": "accepted", "events": events,
        "wakeKeys": ["thread:1"], "checkpoint": 0, "deliveryId": "d1",
    });
    let arrivals = json!({
        "outcome": "accepted", "events": [], "reply": {"status": 201, "text": "ok"},
        "arrivals": [{"edge": "Books", "identity": "book-1", "landing": {"fields": {}}}],
    });
    for (query, verdict) in [
        ("answer=arrivals", arrivals),
        ("answer=html", json!({"outcome": "reply", "status": 200, "html": "[1]"})),
        ("answer=events", json!({"outcome": "accepted", "events": events})),
        ("answer=everything", everything),
        ("", json!({"outcome": "refused"})),
        ("answer=forbidden", json!({"outcome": "refused", "status": 403})),
        ("answer=text", json!({"outcome": "reply", "status": 200, "text": "[1]"})),
        ("answer=nothing", json!({"outcome": "reply", "status": 204})),
    ] {
        assert_eq!(served.client.ask("checkInbound", request(query, b"[1]")).result(), verdict);
    }
}
