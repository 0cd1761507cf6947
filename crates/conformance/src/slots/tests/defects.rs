//! For every check, a defect that it must catch in an otherwise sound module.

use std::collections::BTreeSet;

use Defect::{Came, Ignores, Lenient, Racy, Refuses, Respells, Sent};
use Slot::{Browser, Files, Judge, Limiter, LoopGuard, Models, Ocr, Store};

use super::*;
use crate::slots::probe::pause;

#[derive(Clone, Copy)]
enum Defect {
    /// It acts on other params than it was sent.
    Sent(fn(&mut Value)),
    /// It answers otherwise than it acted.
    Came(fn(&mut Value)),
    /// It reads this text of the params as that.
    Respells(&'static str, &'static str),
    /// It answers this where it should refuse.
    Lenient(&'static str),
    /// It does nothing, and answers this.
    Ignores(&'static str),
    Refuses,
    /// It compares and then sets, in two steps.
    Racy,
}

const SLOTS: [Slot; 8] = [Store, Limiter, Files, LoopGuard, Models, Judge, Ocr, Browser];

/// The check, the method that has the defect (or the start of several), and the defect.
#[rustfmt::skip]
const DEFECTS: &[(&str, &str, Defect)] = &[
    ("slot-methods", "manifest", Came(|it| it["methods"] = json!(["store.open"]))),
    ("store-open", "store.open", Came(|it| unset(it, "storeVersion"))),
    ("store-reopen", "store.open", Came(|it| it["tenant"] = random())),
    ("store-newer-version", "store.open", Sent(|it| it["storeVersion"] = json!(1))),
    ("store-set-get-delete", "kv.delete", Ignores(r#"{"deleted": true}"#)),
    ("store-installs-apart", "kv.", Sent(|it| it["install"] = json!("everyone"))),
    ("store-exact-values", "kv.set", Respells("9007199254740993", "9007199254740992")),
    ("store-unset-is-not-null", "kv.compareAndSet", Respells(r#""expected":null,"#, "")),
    ("store-compare-and-set", "kv.compareAndSet", Respells("9007199254740992", "9007199254740993")),
    ("store-list-prefix", "kv.list", Respells(r#""prefix":"%""#, r#""prefix":"""#)),
    ("store-list-pages", "kv.list", Came(|it| unset(it, "next"))),
    ("store-list-bounds", "kv.list", Sent(|it| it["limit"] = json!(999))),
    ("store-size-limits", "kv.set", Lenient("{}")),
    ("store-one-creator", "kv.compareAndSet", Racy),
    ("store-increments", "kv.compareAndSet", Racy),
    ("store-queue-item", "queue.commit", Respells(r"\u0000", "")),
    ("store-queue-ids", "queue.commit", Sent(|it| each(&mut it["pushes"], |push| push["id"] = random()))),
    ("store-queue-commit", "queue.commit", Sent(|it| unset(it, "limit"))),
    ("store-queue-swap", "queue.commit", Respells(": 1", ":1")),
    ("store-queue-bad-params", "queue.settle", Lenient("0")),
    ("store-queue-lease", "queue.claim", Sent(|it| it["leaseMs"] = json!(0))),
    ("store-queue-settle", "queue.settle", Respells(r#""mark":1"#, r#""mark":2"#)),
    ("store-queue-wake", "queue.commit", Sent(|it| unset(it, "wakes"))),
    ("store-queue-move", "queue.move", Sent(|it| unset(it, "id"))),
    ("store-queue-list", "queue.list", Sent(|it| unset(it, "newest"))),
    ("store-queue-count", "queue.count", Came(|it| each(it, |size| size["dead"] = json!(0)))),
    ("store-queue-racing-claims", "queue.claim", Sent(|it| it["leaseMs"] = json!(0))),
    ("store-queue-page-bytes", "queue.list", Sent(|it| it["max"] = json!(1))),
    ("store-queue-batches", "queue.claim", Sent(|it| it["max"] = json!(500))),
    ("store-queue-sweep", "queue.sweep", Sent(|it| it["ageMs"] = json!(0))),
    ("store-cleanup", "queue.sweep", Ignores(r#"{"deleted": 0}"#)),
    ("limiter-open", "limiter.open", Refuses),
    ("limiter-window", "limiter.acquire", Sent(|it| it["cost"] = json!(1))),
    ("limiter-large-cost", "limiter.acquire", Respells(r#""cost":9"#, r#""cost":1"#)),
    ("limiter-rolling", "limiter.acquire", Sent(|it| each(&mut it["limits"], |limit| limit["perMs"] = json!(1)))),
    ("limiter-all-or-none", "limiter.acquire", Sent(|it| it["limits"].as_array_mut().unwrap().truncate(1))),
    ("limiter-bucket-twice", "limiter.acquire", Sent(|it| it["cost"] = json!(it["limits"].as_array().unwrap().len()))),
    ("limiter-release", "limiter.release", Ignores("null")),
    ("limiter-lapse", "limiter.acquire", Sent(|it| it["holdMs"] = json!(3_600_000))),
    ("limiter-throttle", "limiter.throttle", Ignores("null")),
    ("limiter-racing-callers", "limiter.acquire", Respells(r#""calls":20"#, r#""calls":21"#)),
    ("files-ref", "files.put", Came(|it| it["size"] = json!(12))),
    ("files-bytes", "files.put", Respells("/w==", "Pw==")),
    ("files-new-document", "files.put", Came(|it| it["source"]["objectUri"] = json!("by-content"))),
    ("files-owner", "files.owns", Ignores("true")),
    ("files-unknown-uri", "files.open", Lenient(r#"{"bytes": ""}"#)),
    ("guard-open", "guard.open", Refuses),
    ("guard-echo", "guard.recordWrite", Ignores("null")),
    ("guard-changed", "guard.", Respells("9007199254740993", "9007199254740992")),
    ("guard-only-the-writer", "guard.", Sent(|it| it["writer"] = json!("anyone"))),
    ("guard-last-write", "guard.recordWrite", Respells(r#""n": 2"#, r#""n": 1"#)),
    ("guard-reopen", "guard.open", Sent(|it| it["settings"] = json!({"max_age": "1ms"}))),
    ("models-text", "models.call", Came(|it| it["text"] = json!(""))),
    ("models-schema", "models.call", Came(|it| it["data"] = it["text"].clone())),
    ("models-cost", "models.call", Came(|it| it["cost"] = json!([]))),
    ("models-prices", "models.prices", Came(|it| it["prices"]["big"]["input"] = json!(-3))),
    ("models-bad-request", "models.call", Lenient(r#"{"text": ""}"#)),
    ("judge-no-candidates", "judge.arbitrate", Ignores(r#"{"index": 0}"#)),
    ("judge-exact-match", "judge.arbitrate", Ignores(r#"{"index": null}"#)),
    ("judge-close-call", "judge.arbitrate", Ignores(r#"{"index": 2}"#)),
    ("ocr-image", "ocr.read", Came(|it| it["text"] = json!(""))),
    ("ocr-pdf", "ocr.read", Came(|it| it["text"] = json!(it["text"].as_str().unwrap().lines().next()))),
    ("ocr-unsupported-type", "ocr.read", Lenient(r#"{"text": "", "pages": 0}"#)),
    ("ocr-prices", "ocr.prices", Came(|it| it["perPage"] = json!(-1))),
    ("browser-open", "browser.open", Came(|it| it["deadlineMs"] = json!(0))),
    ("browser-content", "browser.page", Respells("<title>One", "<title>")),
    ("browser-evaluate", "browser.page", Came(|it| it["value"] = json!(it["value"].to_string()))),
    ("browser-locators", "browser.page", Respells(r#""click""#, r#""count""#)),
    ("browser-screenshot", "browser.page", Respells(r#""screenshot""#, r#""pdf""#)),
    ("browser-pdf", "browser.page", Respells(r#""pdf""#, r#""screenshot""#)),
    ("browser-two-sessions", "browser.page", Sent(|it| it["session"] = json!("0"))),
    ("browser-closed", "browser.close", Ignores("null")),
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
        let wrote = self.module.ask("kv.get", params.clone()).await["value"] == params["expected"];
        pause(20).await;
        if wrote {
            self.module.ask("kv.set", params).await;
        }
        to_raw_value(&json!({"wrote": wrote})).unwrap()
    }
}

impl Peer for Defective<'_> {
    fn call<'a>(
        &'a self,
        method: &'a str,
        params: &'a RawValue,
    ) -> LocalBoxFuture<'a, Checked<Result<Box<RawValue>, CallError>>> {
        Box::pin(async move {
            let call = async |params: &RawValue| self.module.call(method, params).await.unwrap();
            Ok(match self.defect {
                _ if !method.starts_with(self.method) => call(params).await,
                Sent(edit) => {
                    let answer = call(&edited(params, edit)).await;
                    // Lets a span that was cut short end.
                    pause(3).await;
                    answer
                }
                Came(edit) => call(params).await.map(|result| edited(&result, edit)),
                Respells(from, to) => call(&raw(&params.get().replace(from, to))).await,
                Lenient(result) => call(params).await.or_else(|_| Ok(raw(result))),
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
    let manifest = Manifest::parse(&peer.call("manifest", &raw("{}")).await.unwrap().unwrap());
    let manifest = manifest.unwrap();
    let subject = Probe::new(slot, &manifest, &module.settings, &peer);
    if name == "store-cleanup" {
        queue::push(&subject, &["left"]).await.unwrap();
        subject.tidy().await.unwrap();
    }
    match case.run(&subject).await {
        Err(Miss::Fail { expected, came }) => println!("{name}: expected {expected}; came {came}"),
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
    module
        .ask("queue.commit", json!({"pushes": [{"id": "a", "queue": "theirs", "body": ""}]}))
        .await;
    assert!(module.lines(&peer).await.iter().any(|it| matches!(it.finding, Finding::Fail { .. })));
    let pending = module.ask("queue.list", json!({"max": 9, "state": "pending"})).await;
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
