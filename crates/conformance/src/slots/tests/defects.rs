//! For every check, a defect that it must catch in an otherwise sound module.

use std::collections::BTreeSet;
use std::time::Duration;

use Defect::{EditsParams, EditsResult, Ignores, Lenient, Racy, Refuses, Replaces};
use Slot::{Browser, Files, Judge, Limiter, LoopGuard, Models, Ocr, Secrets, Store, Wake};

use super::*;
use crate::slots::probe::pause;

#[derive(Clone, Copy)]
enum Defect {
    /// The module acts on other params than it was sent.
    EditsParams(fn(&mut Value)),
    /// The module's result is changed.
    EditsResult(fn(&mut Value)),
    /// The first text is replaced by the second in the params.
    Replaces(&'static str, &'static str),
    /// The module answers this where it should refuse.
    Lenient(&'static str),
    /// The module does nothing, and answers this.
    Ignores(&'static str),
    Refuses,
    /// The module compares and then sets, in two steps.
    Racy,
}

const SLOTS: [Slot; 10] =
    [Store, Limiter, Files, LoopGuard, Models, Judge, Ocr, Browser, Secrets, Wake];

/// The check, the method that has the defect (or the start of several), and the defect.
#[rustfmt::skip]
const DEFECTS: &[(&str, &str, Defect)] = &[
    ("slot-methods", "manifest", EditsResult(|json| json["methods"] = json!(["store.open"]))),
    ("store-open", "store.open", EditsResult(|json| unset(json, "storeVersion"))),
    ("store-reopen", "store.open", EditsResult(|json| json["tenant"] = random())),
    ("store-newer-version", "store.open", EditsParams(|json| json["storeVersion"] = json!(1))),
    ("store-set-get-delete", "kv.delete", Ignores(r#"{"deleted": true}"#)),
    ("store-installs-apart", "kv.", EditsParams(|json| json["install"] = json!("everyone"))),
    ("store-exact-values", "kv.set", Replaces("9007199254740993", "9007199254740992")),
    ("store-unset-is-not-null", "kv.compareAndSet", Replaces(r#""expected":null,"#, "")),
    ("store-compare-and-set", "kv.compareAndSet", Replaces("9007199254740992", "9007199254740993")),
    ("store-list-prefix", "kv.list", Replaces(r#""prefix":"%""#, r#""prefix":"""#)),
    ("store-list-pages", "kv.list", EditsResult(|json| unset(json, "next"))),
    ("store-list-bounds", "kv.list", EditsParams(|json| json["limit"] = json!(999))),
    ("store-size-limits", "kv.set", Lenient("{}")),
    ("store-one-creator", "kv.compareAndSet", Racy),
    ("store-increments", "kv.compareAndSet", Racy),
    ("store-queue-item", "queue.commit", Replaces(r"\u0000", "")),
    ("store-queue-ids", "queue.commit", EditsParams(|json| each(&mut json["pushes"], |push| push["id"] = random()))),
    ("store-queue-commit", "queue.commit", EditsParams(|json| unset(json, "limit"))),
    ("store-queue-swap", "queue.commit", Replaces(": 1", ":1")),
    ("store-queue-bad-params", "queue.settle", Lenient("0")),
    ("store-queue-lease", "queue.claim", EditsParams(|json| json["leaseMs"] = json!(0))),
    ("store-queue-settle", "queue.settle", Replaces(r#""mark":1"#, r#""mark":2"#)),
    ("store-queue-wake", "queue.commit", EditsParams(|json| unset(json, "wakes"))),
    ("store-queue-move", "queue.move", EditsParams(|json| unset(json, "id"))),
    ("store-queue-list", "queue.list", EditsParams(|json| unset(json, "newest"))),
    ("store-queue-count", "queue.count", EditsResult(|json| each(json, |size| size["dead"] = json!(0)))),
    ("store-queue-racing-claims", "queue.claim", EditsParams(|json| json["leaseMs"] = json!(0))),
    ("store-queue-page-bytes", "queue.list", EditsParams(|json| json["max"] = json!(1))),
    ("store-queue-batches", "queue.claim", EditsParams(|json| json["max"] = json!(500))),
    ("store-queue-sweep", "queue.sweep", EditsParams(|json| json["ageMs"] = json!(0))),
    ("store-cleanup", "queue.sweep", Ignores(r#"{"deleted": 0}"#)),
    ("limiter-open", "limiter.open", Refuses),
    ("limiter-window", "limiter.acquire", EditsParams(|json| json["cost"] = json!(1))),
    ("limiter-large-cost", "limiter.acquire", Replaces(r#""cost":9"#, r#""cost":1"#)),
    ("limiter-rolling", "limiter.acquire", EditsParams(|json| each(&mut json["limits"], |limit| limit["perMs"] = json!(1)))),
    ("limiter-all-or-none", "limiter.acquire", EditsParams(|json| json["limits"].as_array_mut().unwrap().truncate(1))),
    ("limiter-bucket-twice", "limiter.acquire", EditsParams(|json| json["cost"] = json!(json["limits"].as_array().unwrap().len()))),
    ("limiter-release", "limiter.release", Ignores("null")),
    ("limiter-lapse", "limiter.acquire", EditsParams(|json| json["holdMs"] = json!(3_600_000))),
    ("limiter-throttle", "limiter.throttle", Ignores("null")),
    ("limiter-racing-callers", "limiter.acquire", Replaces(r#""calls":20"#, r#""calls":21"#)),
    ("files-ref", "files.put", EditsResult(|json| json["size"] = json!(12))),
    ("files-bytes", "files.put", Replaces("/w==", "Pw==")),
    ("files-new-document", "files.put", EditsResult(|json| json["source"]["objectUri"] = json!("by-content"))),
    ("files-owner", "files.owns", Ignores("true")),
    ("files-unknown-uri", "files.open", Lenient(r#"{"bytes": ""}"#)),
    ("files-read", "files.read", EditsParams(|json| json["offset"] = json!(0))),
    ("files-list", "files.list", EditsParams(|json| unset(json, "after"))),
    ("files-delete", "files.delete", Ignores("true")),
    ("files-drafts", "files.write", Ignores("null")),
    ("guard-open", "guard.open", Refuses),
    ("guard-echo", "guard.recordWrite", Ignores("null")),
    ("guard-changed", "guard.", Replaces("9007199254740993", "9007199254740992")),
    ("guard-only-the-writer", "guard.", EditsParams(|json| json["writer"] = json!("anyone"))),
    ("guard-last-write", "guard.recordWrite", Replaces(r#""n": 2"#, r#""n": 1"#)),
    ("guard-reopen", "guard.open", EditsParams(|json| json["settings"] = json!({"max_age": "1ms"}))),
    ("models-text", "models.call", EditsResult(|json| json["text"] = json!(""))),
    ("models-schema", "models.call", EditsResult(|json| json["data"] = json["text"].clone())),
    ("models-cost", "models.call", EditsResult(|json| json["cost"] = json!([]))),
    ("models-prices", "models.prices", EditsResult(|json| json["prices"]["big"]["input"] = json!(-3))),
    ("models-bad-request", "models.call", Lenient(r#"{"text": ""}"#)),
    ("judge-no-candidates", "judge.arbitrate", Ignores(r#"{"index": 0}"#)),
    ("judge-exact-match", "judge.arbitrate", Ignores(r#"{"index": null}"#)),
    ("judge-close-call", "judge.arbitrate", Ignores(r#"{"index": 2}"#)),
    ("ocr-image", "ocr.read", EditsResult(|json| json["text"] = json!(""))),
    ("ocr-pdf", "ocr.read", EditsResult(|json| json["text"] = json!(json["text"].as_str().unwrap().lines().next()))),
    ("ocr-unsupported-type", "ocr.read", Lenient(r#"{"text": "", "pages": 0}"#)),
    ("ocr-prices", "ocr.prices", EditsResult(|json| json["perPage"] = json!(-1))),
    ("browser-open", "browser.open", EditsResult(|json| json["deadlineMs"] = json!(0))),
    ("browser-content", "browser.page", Replaces("<title>One", "<title>")),
    ("browser-evaluate", "browser.page", EditsResult(|json| json["value"] = json!(json["value"].to_string()))),
    ("browser-locators", "browser.page", Replaces(r#""click""#, r#""count""#)),
    ("browser-screenshot", "browser.page", Replaces(r#""screenshot""#, r#""pdf""#)),
    ("browser-pdf", "browser.page", Replaces(r#""pdf""#, r#""screenshot""#)),
    ("browser-two-sessions", "browser.page", EditsParams(|json| json["session"] = json!("0"))),
    ("browser-closed", "browser.close", Ignores("null")),
    ("secrets-unknown", "secrets.resolve", Ignores(r#"{"fields": {}, "version": 0}"#)),
    ("secrets-writable", "secrets.assertWritable", Ignores(r#"{"kind": "read_only", "reason": "no"}"#)),
    ("secrets-lock", "secrets.unlock", EditsParams(|json| json["token"] = json!("1"))),
    ("secrets-lock-lapse", "secrets.lock", EditsParams(|json| json["ttlMs"] = json!(3_600_000))),
    ("secrets-create", "secrets.create", Lenient("null")),
    ("secrets-list", "secrets.list", EditsResult(|json| each(json, |entry| entry["binding"] = json!("install")))),
    ("secrets-write-back", "secrets.writeBack", EditsResult(|json| unset(&mut json["record"]["fields"], "Zone"))),
    ("secrets-conflict", "secrets.writeBack", EditsParams(|json| json["expectedVersion"] = json!(1 + u8::from(json["fields"]["token"] == "second")))),
    ("secrets-racing-write-backs", "secrets.writeBack", EditsResult(|json| json["kind"] = json!("written"))),
    ("secrets-replace", "secrets.replace", EditsParams(|json| json["fields"]["Zone"] = json!("007"))),
    ("secrets-delete", "secrets.delete", Lenient("null")),
    ("wake-now", "wake.now", Refuses),
    ("wake-at", "wake.at", Refuses),
];

fn unset(object: &mut Value, key: &str) {
    object.as_object_mut().unwrap().remove(key);
}

fn each(array: &mut Value, edit: fn(&mut Value)) {
    array.as_array_mut().into_iter().flatten().for_each(edit);
}

fn random() -> Value {
    json!(rand::random::<u64>().to_string())
}

fn raw(text: &str) -> Box<RawValue> {
    RawValue::from_string(text.into()).unwrap()
}

fn edited(json: &RawValue, edit: fn(&mut Value)) -> Box<RawValue> {
    let mut value = serde_json::from_str(json.get()).unwrap();
    edit(&mut value);
    to_raw_value(&value).unwrap()
}

struct Defective<'a> {
    module: &'a InProcess,
    method: &'static str,
    defect: Defect,
}

impl Defective<'_> {
    async fn compare_then_set(&self, params: &RawValue) -> Box<RawValue> {
        let params: Value = serde_json::from_str(params.get()).unwrap();
        let wrote = self.module.call("kv.get", params.clone()).await["value"] == params["expected"];
        pause(20).await;
        if wrote {
            self.module.call("kv.set", params).await;
        }
        to_raw_value(&json!({"wrote": wrote})).unwrap()
    }
}

impl Peer for Defective<'_> {
    fn is_bundled(&self) -> bool {
        true
    }

    fn call_raw<'a>(&'a self, method: &'a str, params: &'a RawValue) -> CallFuture<'a> {
        Box::pin(async move {
            let call = |params: Box<RawValue>| async move {
                self.module.call_raw(method, &params).await.unwrap()
            };
            Ok(match self.defect {
                _ if !method.starts_with(self.method) => call(params.to_owned()).await,
                EditsParams(edit) => {
                    let answer = call(edited(params, edit)).await;
                    // Lets a span that was cut short end.
                    pause(3).await;
                    answer
                }
                EditsResult(edit) => {
                    call(params.to_owned()).await.map(|result| edited(&result, edit))
                }
                Replaces(from, to) => call(raw(&params.get().replace(from, to))).await,
                Lenient(result) => call(params.to_owned()).await.or_else(|_| Ok(raw(result))),
                Ignores(result) => Ok(raw(result)),
                Refuses => Err(CallError::new("module_error", "out of order")),
                Racy => Ok(self.compare_then_set(params).await),
            })
        })
    }
}

async fn is_caught(&(name, method, defect): &(&str, &'static str, Defect)) {
    let find = |slot| Some((slot, suite(slot).find(|case| case.name == name)?));
    let (slot, case) = SLOTS.into_iter().find_map(find).unwrap();
    let module = InProcess::new(slot);
    let peer = Defective { module: &module, method, defect };
    let manifest = Manifest::parse(&peer.call_raw("manifest", &raw("{}")).await.unwrap().unwrap());
    let manifest = manifest.unwrap();
    let mut subject = Probe::new(&manifest, &module.settings, &peer);
    if name.ends_with("-lapse") {
        // This permit or lock never lapses. A sound one does within 300 ms, so waiting longer shows no more.
        subject.wait_timeout = Duration::from_millis(500);
    }
    if name == "store-cleanup" {
        queue::push(&subject, &["left"]).await.unwrap();
        scratch::clean_up(&subject).await.unwrap();
    }
    match run_case(case, &subject).await {
        Err(CheckError::Fail { expected, came }) => {
            println!("{name}: expected {expected}; came {came}")
        }
        other => panic!("{name} missed its defect: {other:?}"),
    }
}

async fn are_caught(is_picked: fn(&str) -> bool) {
    for row in DEFECTS.iter().filter(|row| is_picked(row.0)) {
        is_caught(row).await;
    }
}

#[test]
fn every_check_has_one_defect() {
    let checks = BTreeSet::from_iter(SLOTS.into_iter().flat_map(suite).map(|case| case.name));
    assert_eq!(BTreeSet::from_iter(DEFECTS.iter().map(|row| row.0)), checks);
    assert_eq!(DEFECTS.len(), checks.len());
}

#[tokio::test]
async fn each_store_check_catches_its_defect() {
    are_caught(|name| name.starts_with("store-")).await;
}

#[tokio::test]
async fn each_other_check_catches_its_defect() {
    are_caught(|name| !name.starts_with("store-") && !name.starts_with("ocr-")).await;
}

#[tokio::test]
#[ignore = "needs tesseract-ocr and poppler-utils"]
async fn each_ocr_check_catches_its_defect() {
    are_caught(|name| name.starts_with("ocr-")).await;
}

#[tokio::test]
async fn a_failed_check_leaves_no_key_and_no_live_item() {
    let module = InProcess::new(Store);
    let peer = Defective { module: &module, method: "queue.claim", defect: Refuses };
    let theirs = json!({"id": "a", "queue": "theirs", "body": ""});
    module.call("queue.commit", json!({"pushes": [theirs]})).await;
    let lines = module.lines(&peer).await;
    assert!(lines.iter().any(|line| matches!(line.finding, Finding::Fail { .. })));
    let pending = module.call("queue.list", json!({"max": 9, "state": "pending"})).await;
    assert_eq!((pending.as_array().unwrap().len(), keys(&module)), (1, 0));
}

#[tokio::test]
async fn a_failed_open_skips_the_rest_and_shows_no_setting() {
    let mut module = InProcess::new(Limiter);
    module.settings.insert("url".into(), json!("marker-secret"));
    let peer = Defective { module: &module, method: "limiter.open", defect: Refuses };
    let lines = json!(module.lines(&peer).await);
    assert_eq!(lines[1]["expected"], r#"limiter.open {"settings":…} to succeed"#);
    assert!(lines[1]["came"].as_str().unwrap().contains("out of order"));
    for line in &lines.as_array().unwrap()[2..] {
        assert_eq!([&line["status"], &line["detail"]], ["SKIP", "`limiter-open` did not pass"]);
    }
}
