//! The Rust client as a program on another machine uses it.

use lf::protocol::CallError;
use lf::{ActionRequest, ActionStatus, Client};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::harness::{Host, Project};

#[tokio::test]
async fn over_https_it_trusts_a_private_root_and_ends_its_runs() {
    let project = Project::new().https().bundled();
    let host = Host::adopt(&project, project.spawn("up --record runs.jsonl")).started();
    let (url, token) = (host.status()["url"].take(), host.token.as_ref().unwrap());
    let url = url.as_str().unwrap();
    assert!(async { Client::new(url, token)?.status().await }.await.is_err());
    let client = Client::with_ca(url, token, project.path("cert.pem")).unwrap();

    for (run, ending) in [("good", Ok(7)), ("bad", Err(CallError::new("halt", "no more")))] {
        let input = Some(to_raw_value(&json!({"name": run})).unwrap());
        let request = ActionRequest { input, run: Some(run.into()), ..ActionRequest::default() };
        let outcome = client.action("acme_crm.create_company", &request).await.unwrap();
        assert_eq!(outcome.status, ActionStatus::Success);
        client.end_run(run, ending).await.unwrap();
    }

    let recorded = project.read("runs.jsonl");
    let runs: Vec<Value> =
        recorded.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(runs[0]["result"], 7);
    assert_eq!(runs[1]["failure"]["code"], "halt");
}
