//! `lf conformance`.

mod current;
mod defects;
mod hosted;
mod proxy;
mod remote;
mod roots;
pub mod slots;

use serde_json::Value;

use crate::harness::{Client, Endpoint, Process, Project, wait_for};

const SECRET: &str = "open-sesame";

/// The flags that `@lf/acme-crm` needs so that no check of its methods is skipped.
const ALL_FLAGS: &str = r#"--scratch-type Company --scratch-fields '{"Name": "Conformance Co"}' --sample-delivery '{"companies": [{"id": "c1", "Name": "A"}]}'"#;

fn project() -> Project {
    Project::new().env("ADAPTER_CONFORMANCE_SECRET", SECRET)
}

/// The checks of a `--json` report that have this status.
fn named<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    let lines = report.as_array().unwrap().iter().filter(|line| line["status"] == status);
    lines.map(|line| line["name"].as_str().unwrap()).collect()
}

/// Asserts that no check was skipped but `check-inbound`: the CRM has its host verify its webhooks.
#[track_caller]
fn assert_all_ran(report: &Value) {
    assert!(named(report, "SKIP").iter().all(|&name| name == "check-inbound"), "{report:#}");
}

/// Pushes to a conformance run's mock host as `acme_crm`, and returns the status.
fn push(run: &Process, door: &str, bearer: &str, body: &str) -> u16 {
    let port = wait_for("the stand-in is announced", || {
        run.stderr().split_once("is at http://127.0.0.1:")?.1.split_once('\n')?.0.parse().ok()
    });
    let client = Client { endpoint: Endpoint::Tcp(port), token: Some(bearer.into()) };
    let framing = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    let path = format!("/api/public/adapter/acme_crm/{door}");
    client.begin("POST", &path, &framing).write(body).response().status
}
