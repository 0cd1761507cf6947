//! What `@lf/echo-guard` forgets, and when.

use lf_protocol::CallError;
use lf_protocol::slots::*;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Served, wait};
use crate::harness::{Project, assert_mentions, eventually};

both_ways! {
    a_record_that_has_differed_is_forgotten,
    the_oldest_writes_make_room,
    large_records_make_room_too,
    a_write_is_forgotten_in_time,
    a_setting_that_means_nothing_is_refused,
}

fn in_process(case: fn(&dyn LoopGuard)) {
    run(&*lf_echo_guard::guard(), case);
}

fn over_a_socket(case: fn(&dyn LoopGuard)) {
    let folder = Project::in_folder("empty");
    run(&Served::start(&folder, "@lf/echo-guard", "a"), case);
}

fn run(guard: &dyn LoopGuard, case: fn(&dyn LoopGuard)) {
    open(guard, json!({})).unwrap();
    case(guard);
}

fn open(guard: &dyn LoopGuard, settings: Value) -> Result<(), CallError> {
    wait(guard.open(serde_json::from_value(settings).unwrap()))
}

fn raw(text: &str) -> Box<RawValue> {
    RawValue::from_string(text.into()).unwrap()
}

fn write(guard: &dyn LoopGuard, id: &str, record: &str) {
    let [adapter, record_type, external_id, writer] =
        ["crm", "Company", id, "sync"].map(Into::into);
    let write = RecordWrite { adapter, record_type, external_id, writer, record: raw(record) };
    wait(guard.record_write(write)).unwrap();
}

fn about(id: &str) -> IsEcho {
    IsEcho { adapter: "crm".into(), external_id: id.into(), writer: "sync".into(), current: None }
}

fn remembers(guard: &dyn LoopGuard, question: IsEcho) -> bool {
    match wait(guard.is_echo(question)).unwrap() {
        Echo::Read { record_type } if record_type == "Company" => true,
        Echo::Is(false) => false,
        other => panic!("without the record, the guard answered {other:?}"),
    }
}

fn judge(guard: &dyn LoopGuard, id: &str, record: &str) -> Echo {
    let current = Some(Current { record_type: "Company".into(), record: raw(record) });
    wait(guard.is_echo(IsEcho { current, ..about(id) })).unwrap()
}

fn a_record_that_has_differed_is_forgotten(guard: &dyn LoopGuard) {
    let written = r#"{"n": 9007199254740993}"#;
    for changed in [r#"{"n": 9007199254740992}"#, "{}", "null"] {
        write(guard, "c1", written);

        assert_eq!(judge(guard, "c1", changed), Echo::Is(false));
        assert_eq!(judge(guard, "c1", written), Echo::Is(false), "someone else changed it back");
    }
}

fn the_oldest_writes_make_room(guard: &dyn LoopGuard) {
    open(guard, json!({"max_entries": 2})).unwrap();
    ["a", "b", "a", "c"].into_iter().for_each(|id| write(guard, id, "{}"));

    assert_eq!(["a", "b", "c"].map(|id| remembers(guard, about(id))), [true, false, true]);
}

fn large_records_make_room_too(guard: &dyn LoopGuard) {
    let large = format!("\"{}\"", "x".repeat(22 << 20));
    ["a", "b", "c"].into_iter().for_each(|id| write(guard, id, &large));

    assert_eq!(["a", "b", "c"].map(|id| remembers(guard, about(id))), [false, true, true]);
}

fn a_write_is_forgotten_in_time(guard: &dyn LoopGuard) {
    write(guard, "c1", "{}");
    assert!(remembers(guard, about("c1")));

    open(guard, json!({"max_age": "50ms"})).unwrap();
    eventually("the write is too old", || !remembers(guard, about("c1")));
}

fn a_setting_that_means_nothing_is_refused(guard: &dyn LoopGuard) {
    for (name, value) in
        [("max_age", "soon"), ("max_age", "0"), ("max_entries", "-1"), ("max_entries", "0")]
    {
        let error = open(guard, json!({name: value})).unwrap_err();
        assert_eq!(error.code, "bad_request");
        assert_mentions(error.message, &[name]);
    }
}

#[test]
fn the_answers_have_the_wires_keys() {
    let folder = Project::in_folder("empty");
    let served = Served::start(&folder, "@lf/echo-guard", "a");
    write(&served, "c1", "{}");

    let answers =
        ["c1", "c2"].map(|id| served.send("guard.isEcho", &about(id)).unwrap().to_string());
    assert_eq!(answers, [r#"{"read":{"recordType":"Company"}}"#, r#"{"echo":false}"#]);
}
