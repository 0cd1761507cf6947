//! `lf events`, `lf await`, and what the other commands and the client do about events.

use std::time::Duration;

use lf::{AwaitRequest, AwaitState, ReceiptQuery, ReceiptState};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{
    Door, Host, Process, Project, WAIT_TIMEOUT, assert_mentions, assert_omits, eventually, wait_for,
};

const PULLED: &str = "listens: {intake: {module: acme_crm}}\ndeliveries: {retryAfter: []}";

fn crm() -> Project {
    Project::new().config(PULLED).bundled()
}

fn create(project: &Project, params: Value) -> String {
    let record = project.lf(&format!("call acme_crm createRecord '{params}'")).exits(0).json();
    record["externalId"].as_str().unwrap().to_owned()
}

fn company(project: &Project, name: &str) -> String {
    create(project, json!({"recordType": "Company", "fields": {"Name": name}}))
}

fn comment(project: &Project, company: &str, text: &str) {
    let link = json!({"recordType": "Company", "externalId": company, "edgeName": "Comments"});
    create(
        project,
        json!({"recordType": "Comment", "fields": {"Text": text}, "parentLinks": [link]}),
    );
}

/// Starts `lf await`, and gives the await's id once it is parked.
fn waiting(project: &Project, args: &str) -> (Process, String) {
    let process = project.spawn(&format!("await {args}"));
    let id = wait_for("it waits", || {
        let said = process.stderr();
        assert!(process.is_running(), "{said}");
        Some(said.split_once("waiting for await ")?.1.split_once('\n')?.0.to_owned())
    });
    (process, id)
}

fn listed(project: &Project, flags: &str) -> Vec<Value> {
    let mut page = project.lf(&format!("events list --json {flags}")).exits(0).json();
    serde_json::from_value(page["receipts"].take()).unwrap()
}

/// Makes `count` companies, and gives the ids of their receipts.
fn received(project: &Project, count: usize) -> Vec<String> {
    (0..count).for_each(|n| drop(company(project, &format!("Company {n}"))));
    eventually("each has a receipt", || listed(project, "").len() == count);
    listed(project, "").iter().map(|receipt| receipt["id"].as_str().unwrap().to_owned()).collect()
}

fn kill_pending(host: &Host, error: &str) {
    let door = |verb| Door { client: (**host).clone(), path: format!("/v1/listens/intake/{verb}") };
    let claimed = door("claim").ask("{}");
    let claims: Vec<_> =
        claimed["receipts"].as_array().unwrap().iter().map(|receipt| &receipt["claim"]).collect();
    door("nack").ask(json!({"claims": claims, "error": error}));
}

#[test]
fn the_protocols_walkthrough_works_from_the_command_line() {
    let project = crm();
    let _host = project.up();
    let tail = project.spawn("events tail intake --json");
    tail.logged("waiting for new receipts");

    let vireo = company(&project, "Vireo Robotics");
    let (review, _) = waiting(&project, &format!("acme_crm {vireo} Comments"));
    comment(&project, &vireo, "Looks good");
    let landed = review.wait().exits(0).json();
    assert_eq!(landed["status"], "landed");
    assert_mentions(&landed["landing"], &["Looks good"]);

    company(&project, "Tern Freight");
    eventually("the listen fires", || tail.stdout().contains("Tern Freight"));
    let seen: Vec<Value> = tail.stdout().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(seen.len(), 2);
    assert_eq!([&seen[1]["listen"], &seen[1]["type"]], ["intake", "Company"]);
    assert_eq!(listed(&project, "intake --state pending").len(), 2, "tail claims nothing");
}

#[test]
fn tail_starts_after_what_is_there_and_ends_with_the_host() {
    let project = crm();
    let _host = project.up();
    received(&project, 1);
    let tail = project.spawn("events tail");
    tail.logged("waiting for new receipts");

    company(&project, "New\u{9b}2J");
    eventually("it is shown", || tail.stdout().contains("New"));
    project.lf("down").exits(0);

    let shown = tail.wait().exits(0).stdout;
    assert_mentions(&shown, &["intake Company {", r"New\u009b2J"]);
    assert_omits(&shown, &["Company 0"]);
}

#[test]
fn dead_receipts_are_shown_replayed_and_discarded() {
    let project = crm();
    let host = project.up();
    let ids = received(&project, 3);
    kill_pending(&host, "it \x1b]0;title\x07broke\nbadly");
    let moved =
        |args: &str| project.lf(&format!("events {args} --json")).exits(0).json()["moved"].take();
    let states =
        || listed(&project, "").iter().map(|receipt| receipt["state"].clone()).collect::<Vec<_>>();

    let table = project.lf("events list intake --state dead -n 2").exits(0).stdout;
    assert_eq!(table.lines().count(), 3, "{table}");
    assert_mentions(&table, &[&ids[2], "dead", "broke"]);
    assert_omits(&table, &["\x1b", "\x07"]);
    let shown = project.lf(&format!("events show {}", ids[0])).exits(0).stdout;
    assert_mentions(shown, &["intake", "dead", "badly", "\"Company 0\""]);
    let status = project.lf("status").exits(0).stdout;
    let row = status.lines().find(|line| line.starts_with("intake")).expect(&status);
    assert_eq!(Vec::from_iter(row.split_whitespace()), ["intake", "acme_crm", "pull", "0", "3"]);

    assert_eq!(moved(&format!("discard {}", ids[0])), 1);
    let said = project.lf(&format!("events replay nonesuch {}", ids[1])).exits(1).stderr;
    assert_mentions(said, &["Replayed 1 receipt", "nonesuch"]);
    assert_eq!(states(), ["done", "pending", "dead"]);

    project.lf("down").exits(0);
    assert_eq!(moved("replay --listen intake"), 1);
    assert_eq!(moved("discard --listen intake"), 0);
    assert_eq!(moved("discard --listen intake --state pending"), 2);
    assert_eq!(states(), ["done"; 3]);
}

#[test]
fn the_status_of_an_await_tells_how_it_ended() {
    let project = crm();
    let _host = project.up();
    let id = company(&project, "Vireo");
    let ends = |args: &str, status| project.lf(&format!("await {args}")).exits(status).json();
    let thread = format!("acme_crm {id} Comments");

    assert_eq!(ends(&format!("{thread} --timeout 50ms"), 1)["status"], "timed_out");
    assert_eq!(ends("acme_crm company-999 Comments", 0)["status"], "empty");
    assert_mentions(project.lf(&format!("await acme_crm {id} Name")).exits(1).stderr, &["Name"]);

    comment(&project, &id, "not yet");
    let picky = ends(&format!(r#"{thread} --where '{{"Text": "yes"}}' --no-wait"#), 0);
    assert_eq!(picky["status"], "pending");
    let picky = picky["id"].as_str().unwrap();
    assert_eq!(ends(&format!("--id {picky} --cancel"), 0)["status"], "cancelled");
    assert_eq!(ends(&format!("--id {picky}"), 1)["status"], "cancelled");
}

#[test]
fn ctrl_c_cancels_only_an_await_that_the_command_made() {
    let project = crm();
    let _host = project.up();
    let (maker, id) = waiting(&project, &format!("acme_crm {} Comments", company(&project, "V")));
    let (onlooker, _) = waiting(&project, &format!("--id {id}"));
    let status = || project.lf(&format!("await --id {id} --no-wait")).json()["status"].take();

    onlooker.signal(Signal::SIGINT);
    onlooker.wait();
    assert_eq!(status(), "pending");

    maker.signal(Signal::SIGINT);
    assert_eq!(maker.wait().exits(1).json()["status"], "cancelled");
    assert_eq!(status(), "cancelled");
}

#[test]
fn an_await_command_lasts_through_a_restart_of_the_host() {
    let project = crm();
    let host = project.up();
    let id = company(&project, "Vireo");
    let (review, _) = waiting(&project, &format!("acme_crm {id} Comments"));

    project.lf("down").exits(0);
    host.process.wait();
    review.logged("waiting for it to come back");
    let _host = project.up();
    comment(&project, &id, "Still here");

    assert_mentions(review.wait().exits(0).json(), &["landed", "Still here"]);
}

#[test]
fn what_cannot_be_meant_is_bad_usage() {
    let project = crm();
    for args in [
        "await",
        "await acme_crm company-1",
        "await acme_crm company-1 Comments --cancel",
        "await acme_crm company-1 Comments --where '[1]'",
        "await acme_crm company-1 Comments --head-data '{'",
        "await --id a --timeout 1s",
        "events replay",
        "events replay a --listen intake",
        "events discard a --state dead",
        "events discard --listen intake --state done",
        "events list -n 1001",
    ] {
        assert_eq!(project.lf(args).exits(2).stdout, "", "{args}");
    }
}

#[test]
fn check_holds_listens_against_bundled_manifests_and_the_environment() {
    let fire =
        |variable| format!("{{module: acme_crm, fire: {{url: 'unix:a', secretEnv: {variable}}}}}");
    let project = crm().env("GOOD", "whsec_YWJj").env("BAD", "hunter 2!").config(&format!(
        "listens:\n  good: {}\n  bad: {}\n  unset: {}\n\
         \x20 typo: {{module: acme_crm, events: company.craeted}}\n\
         \x20 plug: {{module: acme_crm, fire: {{module: text, plugin: slugfy}}}}",
        fire("GOOD"),
        fire("BAD"),
        fire("UNSET"),
    ));

    let said = project.lf("check").exits(2).stderr;

    assert_mentions(
        &said,
        &[
            "lf.yaml:4: listens.bad: `secretEnv` names BAD, which is not base64",
            "lf.yaml:5: listens.unset: `secretEnv` names UNSET, which is not set",
            "lf.yaml:6: listens.typo: ",
            "company.created",
            "lf.yaml:7: listens.plug: `text` has no plugin `slugfy`; did you mean `slugify`?",
            "4 problems",
        ],
    );
    assert_omits(&said, &["hunter"]);
    project.lf("call acme_crm listEntryPoints").exits(0);
}

#[test]
fn check_takes_a_plugins_camel_name_and_a_webhook_key_from_the_environment() {
    let project = Project::new()
        .config("listens: {count: {module: acme_crm, fire: {module: text, plugin: wordCount}}}")
        .bundled()
        .rogue_with("shop", &[], "webhook: {signature: hmac-sha256, secretField: signingKey}")
        .env("LF_SECRET__SHOP__MODULE", "shop")
        .env("LF_SECRET__SHOP__SIGNINGKEY", "open-sesame");
    assert_omits(project.lf("check").exits(0).stderr, &["signingKey"]);
}

#[test]
fn connect_generates_the_key_that_the_webhook_key_names() {
    let webhook = "webhook: {signature: hmac-sha256, secretField: hook_key}";
    let project = Project::new().rogue_with("shop", &[], webhook);
    assert_mentions(project.lf("check").exits(0).stderr, &["`lf connect`", "`hook_key`"]);
    let _host = project.up();
    let connect = || project.spawn("connect shop --json").feed("").wait().exits(0).json();

    project.lf("connect shop --set hook_key=pending").exits(2);
    let first = connect();

    assert_eq!(first["fields"], json!(["hook_key"]));
    assert_eq!(hex::decode(first["webhookSecret"].as_str().unwrap()).unwrap().len(), 32);
    assert_eq!(connect().get("webhookSecret"), None);
    let url = "/api/public/webhook-sync/shop/shop";
    assert_mentions(project.lf("status").exits(0).stdout, &["WEBHOOK", " open ", url]);
}

#[tokio::test]
async fn the_client_claims_settles_and_awaits() {
    let project = crm();
    let _host = project.up();
    let ids = received(&project, 3);
    let client = lf::Client::for_project(project.path("")).unwrap();
    let intake = client.listen("intake").lease(WAIT_TIMEOUT);

    let claimed = intake.claim(2, Duration::ZERO).await.unwrap();
    assert_eq!(Vec::from_iter(claimed.iter().map(|receipt| &receipt.id)), [&ids[0], &ids[1]]);
    assert_eq!(intake.ack(&claimed[..1]).await.unwrap(), 1);
    assert_eq!(intake.nack(&claimed[1..], "no thanks").await.unwrap(), 1);
    let mut query = ReceiptQuery::default();
    query.state = Some(ReceiptState::Dead);
    assert_eq!(client.receipts(&query).await.unwrap().receipts[0].id, ids[1]);
    assert_eq!(client.receipt(&ids[1]).await.unwrap().error.unwrap(), "no thanks");
    assert_eq!(intake.replay().await.unwrap(), 1);
    assert_eq!(intake.discard(ReceiptState::Pending).await.unwrap(), 2);
    let unknown = client.listen("a/b?c").claim(1, Duration::ZERO).await;
    assert!(matches!(unknown, Err(lf::Error::Refused { status: 404, .. })), "{unknown:?}");

    let request = AwaitRequest::on_edge("acme_crm", "company-1", "Comments");
    let id = client.create_await(&request).await.unwrap().id;
    comment(&project, "company-1", "Hello");
    assert_eq!(client.get_await(&id, WAIT_TIMEOUT).await.unwrap().status, AwaitState::Landed);
    assert_eq!(client.cancel_await(&id).await.unwrap().status, AwaitState::Landed);
}

#[test]
fn status_says_what_is_failing_in_plain_text() {
    let manifest = json!({"subscribableEvents": ["made"], "methods": ["runPeriodic"],
        "periodic": [{"name": "tidy", "intervalSeconds": 3600}]});
    let failure =
        json!({"ok": false, "error": {"code": "adapter_error", "message": "no\u{1b}[2J luck"}});
    let steps = [&*format!("manifest={manifest}"), &format!("answer=runPeriodic:{failure}")];
    let project =
        Project::new().config("listens: {typo: {module: shop, events: mad}}").rogue("shop", &steps);
    let host = project.up();
    eventually("the task fails", || host.status()["schedules"][0]["error"].is_string());

    let shown = project.lf("status").exits(0).stdout;

    assert_mentions(
        &shown,
        &["listen typo ", "did you mean `made`?", "periodic shop/tidy ", "no luck"],
    );
    assert_omits(&shown, &["\x1b"]);
}
