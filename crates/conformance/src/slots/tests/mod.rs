//! Each bundled module passes its suite in this process, and each check catches its defect.

#[path = "../../../../../tests/browser/paper.rs"]
mod paper;
#[path = "../../../../../tests/vault/safe.rs"]
mod safe;

mod defects;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};

use lf_kit::{Module, Service};
use lf_protocol::slots::{Outcome, Settings, WakeAt, WakeNow, Waker};
use lf_protocol::{Answer, CallError, Manifest, signature};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::client::{CallFuture, Peer};
use crate::report::{CheckError, Finding, Line};

struct Idle;

impl Waker for Idle {
    fn now(&self, _: WakeNow) -> Outcome<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    fn at(&self, _: WakeAt) -> Outcome<'_, ()> {
        Box::pin(async { Ok(()) })
    }
}

/// A well-behaved module of a slot.
struct InProcess {
    slot: Slot,
    service: Service,
    settings: Settings,
    folder: TempDir,
}

impl InProcess {
    fn new(slot: Slot) -> Self {
        let (folder, mut settings) = (TempDir::new().unwrap(), json!({}));
        let module = match slot {
            Slot::Store => Module::store("store", lf_sqlite_store::store(folder.path().join("db"))),
            Slot::Files => Module::files("files", lf_local_files::files(folder.path().into())),
            Slot::Limiter => lf_memory_limiter::module(),
            Slot::LoopGuard => lf_echo_guard::module(),
            Slot::Judge => lf_judge::module(),
            Slot::Ocr => lf_tesseract::module(),
            Slot::Browser => paper::module(),
            Slot::Secrets => {
                settings = json!({"file": folder.path().join("safe.json")});
                safe::module()
            }
            Slot::Wake => Module::wake("idle", std::sync::Arc::new(Idle)),
            Slot::Models => {
                settings = json!({
                    "provider": "openai", "api_key": "marker-key", "base_url": provider(),
                    "model": "big", "prices": "3/15",
                });
                lf_models::module()
            }
            _ => panic!("no bundled module fills {slot}"),
        };
        let settings = serde_json::from_value(settings).unwrap();
        Self { slot, service: module.into_service().unwrap(), settings, folder }
    }

    async fn call(&self, method: &str, params: Value) -> Value {
        let result = self.call_raw(method, &to_raw_value(&params).unwrap()).await.unwrap().unwrap();
        serde_json::from_str(result.get()).unwrap()
    }

    async fn manifest(&self) -> Manifest {
        serde_json::from_value(self.call("manifest", json!({})).await).unwrap()
    }

    async fn lines(&self, peer: &dyn Peer) -> Vec<Line> {
        let mut report = Report::new(|_| ());
        let manifest = self.manifest().await;
        let probe = Probe::new(&manifest, &self.settings, peer);
        check(self.slot, &probe, &SetOnce::new(), &mut report).await;
        report.into_lines()
    }

    /// The names of the checks that were skipped. None may fail.
    async fn skipped(&self) -> Vec<String> {
        let mut lines = self.lines(self).await;
        assert_eq!(lines.len(), suite(self.slot).count());
        lines.retain(|line| !matches!(line.finding, Finding::Pass { .. }));
        let are_skipped = lines.iter().all(|line| matches!(line.finding, Finding::Skip { .. }));
        assert!(are_skipped, "{lines:#?}");
        lines.into_iter().map(|line| line.name).collect()
    }
}

impl Peer for InProcess {
    fn is_bundled(&self) -> bool {
        true
    }

    fn call_raw<'a>(&'a self, method: &'a str, params: &'a RawValue) -> CallFuture<'a> {
        Box::pin(async move {
            let settings = json!(self.settings);
            let body =
                format!(r#"{{"method":"{method}","params":{params},"settings":{settings}}}"#);
            let answer = self.service.answer(body.as_bytes(), None).await.unwrap();
            Ok(match Answer::parse(&answer).unwrap().outcome {
                Ok(result) => {
                    signature(method).unwrap().check_result(result).unwrap();
                    Ok(result.to_raw().to_owned())
                }
                Err(error) => Err(serde_json::from_str(error.get()).unwrap()),
            })
        })
    }
}

/// The address of a provider that has one answer for every question.
fn provider() -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let call = json!({"function": {"name": "answer", "arguments": r#"{"sum": 4}"#}});
    let body = json!({
        "choices": [{"message": {"content": "4", "tool_calls": [call]}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 20, "completion_tokens": 5},
    });
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            request.read_line(&mut String::new()).unwrap();
            write!(&stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}").unwrap();
            stream.shutdown(std::net::Shutdown::Write).unwrap();
            let _ = request.read_to_end(&mut Vec::new());
        }
    });
    url
}

#[tokio::test]
async fn each_module_passes_its_suite_twice() {
    use Slot::{Browser, Files, Judge, Limiter, LoopGuard, Models, Secrets, Wake};
    for slot in [Limiter, Files, LoopGuard, Models, Judge, Browser, Secrets, Wake] {
        let module = InProcess::new(slot);
        for _ in 0..2 {
            assert_eq!(module.skipped().await, [""; 0]);
        }
    }
}

#[tokio::test]
#[ignore = "needs tesseract-ocr and poppler-utils"]
async fn tesseract_passes_its_suite() {
    assert_eq!(InProcess::new(Slot::Ocr).skipped().await, [""; 0]);
}

/// The number of keys, of any install.
fn keys(store: &InProcess) -> u32 {
    let file = rusqlite::Connection::open(store.folder.path().join("db")).unwrap();
    file.query_row("SELECT count(*) FROM kv", [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn an_empty_store_passes_and_is_left_empty() {
    let store = InProcess::new(Slot::Store);
    assert_eq!(store.skipped().await, [""; 0]);
    assert_eq!((store.call("queue.count", json!({})).await, keys(&store)), (json!([]), 0));
}

#[tokio::test]
async fn a_store_in_use_passes_twice_and_keeps_what_it_had() {
    let store = InProcess::new(Slot::Store);
    let item = |state| json!({"id": state, "queue": "receipts", "body": "", "state": state});
    let swap = json!({"install": "crm", "key": "k", "value": "7"});
    let pushes = ["pending", "dead", "done"].map(item);
    store.call("queue.commit", json!({"pushes": pushes, "swaps": [swap]})).await;
    let list = async |filter| store.call("queue.list", filter).await;
    let before = list(json!({"max": 9})).await;

    let exclusive = Vec::from_iter(store::EXCLUSIVE.iter().map(|case| case.name));
    for _ in 0..2 {
        assert_eq!(store.skipped().await, exclusive);
    }

    assert_eq!(list(json!({"max": 9, "queue": "receipts"})).await, before);
    assert_eq!(list(json!({"max": 9, "state": "pending"})).await, json!([before[0]]));
    assert_eq!(list(json!({"max": 9, "state": "dead"})).await, json!([before[1]]));
    assert_eq!(store.call("kv.get", json!({"install": "crm", "key": "k"})).await["value"], 7);
    assert_eq!(keys(&store), 1);
}

#[tokio::test]
async fn an_optional_method_that_is_not_listed_is_skipped_by_name() {
    let module = InProcess::new(Slot::Models);
    let manifest = Manifest { methods: vec!["models.call".into()], ..module.manifest().await };
    let subject = Probe::new(&manifest, &module.settings, &module);
    let case = suite(Slot::Models).find(|case| case.name == "models-prices").unwrap();
    let checked = run_case(case, &subject).await;
    assert!(matches!(checked, Err(CheckError::Skip(why)) if why.contains("models.prices")));
}
