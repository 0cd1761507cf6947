//! `@lf/acme-crm`, which keeps its records in `ctx.kv`.

use std::collections::BTreeSet;
use std::fs;

use hmac::{Hmac, KeyInit, Mac};
use nix::sys::signal::Signal::SIGTERM;
use serde_json::{Value, json};
use sha2::Sha256;

use super::files::{open, upload};
use super::mock::{Mock, reply};
use super::push::claim;
use super::specimen::{Direct, on_port};
use crate::harness::{Host, Process, Project, assert_mentions, eventually, in_parallel};

pub fn company(name: &str) -> Value {
    json!({"recordType": "Company", "fields": {"Name": name}})
}

fn first_company() -> Value {
    json!({"recordType": "Company", "externalId": "company-1"})
}

fn companies() -> Value {
    json!({"position": {"identity": {"kind": "stable", "recordId": "root"}}, "fieldId": "Company"})
}

fn serve(project: &Project, env: &[(&str, &str)]) -> Process {
    Process::spawn(project.command("serve-module @lf/acme-crm").envs(env.iter().copied()))
}

#[test]
fn records_survive_restarts() {
    let project = Project::new().bundled();
    let host = project.up();
    host.call("acme_crm", "createRecord", company("Vireo")).result();
    project.lf("restart acme_crm").exits(0);
    assert_eq!(host.call("acme_crm", "readRecord", first_company()).result()["Name"], "Vireo");
    project.lf("down").exits(0);
    host.process.wait().exits(0);

    let host = project.up();
    assert_eq!(host.call("acme_crm", "readRecord", first_company()).result()["Name"], "Vireo");
    let second = host.call("acme_crm", "createRecord", company("Wren")).result();
    assert_eq!(second["externalId"], "company-2");
}

#[test]
fn served_alone_it_keeps_records_only_with_a_state_folder() {
    let project = Project::in_folder("bare");
    let state = project.path("state");
    let folder = [("MODULE_STATE_DIR", state.to_str().unwrap())];
    for (env, id) in [(&folder[..], 1), (&folder, 2), (&[], 1), (&[], 1)] {
        let process = serve(&project, env);
        let created = on_port(&process).ask("createRecord", company("Vireo")).result();
        assert_eq!(created["externalId"], format!("company-{id}"));
        process.signal(SIGTERM);
        process.wait().exits(0);
    }
}

#[test]
fn several_processes_share_the_records() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let env = host.inspect("shop")["env"].take();
    let door = ["LF_KV_URL", "LF_HOST_TOKEN"].map(|name| (name, env[name].as_str().unwrap()));
    let processes = [(); 3].map(|()| serve(&project, &door));
    let crms = processes.each_ref().map(on_port);

    let ids = in_parallel(24, |n| {
        let created = crms[n % 3].ask("createRecord", company(&format!("No. {n}"))).result();
        created["externalId"].to_string()
    });
    assert_eq!(BTreeSet::from_iter(ids).len(), 24);
    let listed = crms[0].ask("getRelated", companies()).result();
    assert_eq!(listed.as_array().unwrap().len(), 24);

    let mut page = companies();
    page["cursor"] = crms[1].ask("iterateRelatedPage", companies()).result()["nextCursor"].take();
    let second = crms[2].ask("iterateRelatedPage", page).result();
    assert_eq!(second["items"], json!([listed[2], listed[3]]));

    // Each writes a field of its own, so a lost update would undo the other's.
    in_parallel(2, |n| {
        let field = ["Name", "Description"][n];
        for round in (0..20).map(|round| round.to_string()) {
            let mut update = first_company();
            update["fields"] = json!({field: round});
            crms[n].ask("updateRecord", update).result();
            assert_eq!(crms[2].ask("readRecord", first_company()).result()[field], round);
        }
    });
}

#[test]
fn a_write_stands_when_the_host_refuses_to_learn_of_it() {
    let door = Mock::new(|_| reply(401, &[], json!({"error": "unauthorized"})));
    let project = Project::in_folder("bare");
    let process = serve(&project, &[("LF_HOST_URL", &door.url)]);
    let crm = on_port(&process);
    crm.ask("createRecord", company("Vireo")).result();
    assert_eq!(crm.ask("readRecord", first_company()).result()["Name"], "Vireo");
    crm.ask("deleteRecord", first_company()).result();

    let said = door.bodies();
    assert_eq!(said[0]["events"][0]["payload"], json!({"id": "company-1", "Name": "Vireo"}));
    assert_mentions(&said, &[r#"{"keys":["thread:company-1"]}"#, r#""gone":true"#]);
    process.signal(SIGTERM);
    assert_mentions(
        process.wait().exits(0).stderr,
        &["not announced", "not woken", "not reported"],
    );
}

#[test]
fn writes_fire_listens_and_end_awaits() {
    let listens =
        "{usual: {module: acme_crm}, talk: {module: acme_crm, events: [comment.created]}}";
    let project = Project::new().bundled().config(&format!("listens: {listens}"));
    let host = project.up();
    let [commented, deleted] = ["Vireo", "Larch"].map(|name| {
        let created = host.call("acme_crm", "createRecord", company(name)).result();
        let terms =
            json!({"module": "acme_crm", "recordId": created["externalId"], "edge": "Comments"});
        let wait = host.request("POST", "/v1/awaits", &terms.to_string()).expect(200).json();
        assert_eq!(wait["status"], "pending");
        format!("/v1/awaits/{}?wait=30s", wait["id"].as_str().unwrap())
    });

    let on = json!([{"recordType": "Company", "externalId": "company-1", "edgeName": "Comments"}]);
    let comment =
        json!({"recordType": "Comment", "fields": {"Text": "approved"}, "parentLinks": on});
    host.call("acme_crm", "createRecord", comment).result();
    assert_eq!(host.request("GET", &commented, "").json()["landing"]["fields"]["Text"], "approved");
    let second = json!({"recordType": "Company", "externalId": "company-2"});
    host.call("acme_crm", "deleteRecord", second).result();
    assert_eq!(host.request("GET", &deleted, "").json()["status"], "empty");

    let fired = |listen| -> Value {
        claim(&host, listen)
            .iter()
            .map(|receipt| json!([receipt["type"], receipt["event"]["externalId"]]))
            .collect()
    };
    assert_eq!(fired("usual"), json!([["Company", "company-1"], ["Company", "company-2"]]));
    assert_eq!(fired("talk"), json!([["Comment", "comment-1"]]));
}

#[test]
fn its_kv_tells_how_to_send_it_a_webhook() {
    let project = Project::new().bundled().config("listens: {welcome: {module: acme_crm}}");
    let host = project.up();
    eventually("it is subscribed", || host.status()["webhooks"][0]["state"] == "subscribed");
    let body = json!({"companies": [{"id": "company-3", "Name": "Larch Bio"}]});
    deliver(&project, &host, "webhook", &body);
    assert_eq!(claim(&host, "welcome")[0]["event"]["payload"]["Name"], "Larch Bio");
}

/// Signs `body`, and posts it to the webhook whose URL and secret are under `prefix` in the kv.
pub fn deliver(project: &Project, host: &Host, prefix: &str, body: &Value) {
    let [url, secret] = ["url", "secret"].map(|key| {
        let held = project.lf(&format!("kv get acme_crm {prefix}/{key}")).exits(0).json();
        held.as_str().unwrap().to_owned()
    });
    let body = body.to_string();
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(&body);
    let signature = hex::encode(mac.finalize().into_bytes());
    let head = format!("content-length: {}\r\nx-listen-fire-signature: {signature}", body.len());
    let path = &url[url.find("/api/").unwrap()..];
    host.tcp.with_token(None).begin("POST", path, &head).write(body).response().expect(200);
}

#[test]
fn a_deck_is_kept_until_it_is_replaced_or_its_company_goes() {
    let project = Project::new().bundled();
    let host = project.up();
    let write = |name: &str, deck: &Value| {
        let fields = json!({"Name": name, "Deck": deck});
        let write = json!({"recordType": "Company", "fields": fields, "match": ["Name"]});
        host.request("POST", "/v1/modules/acme_crm/write", &write.to_string()).expect(200).json()
    };
    let deck = || host.call("acme_crm", "readRecord", first_company()).result()["Deck"].take();
    let kept = || fs::read_dir(project.path(".lf/externals/acme_crm/decks")).unwrap().count();

    for (size, outcome) in [(700_001, "created"), (0, "updated"), (9, "updated")] {
        let (content, file) = upload(&host, size);
        assert_eq!(write("Vireo", &file)["outcome"], outcome);
        project.lf("restart acme_crm").exits(0);
        assert!(open(&host, &deck()) == content);
        assert_eq!((kept(), &deck()["name"]), (1, &json!("deck.bin")));
    }

    let (original, content) = (deck(), open(&host, &deck()));
    let copy = write("Wren", &original)["record"]["data"]["Deck"].take();
    host.call("acme_crm", "deleteRecord", first_company()).result();
    assert_eq!((kept(), open(&host, &copy)), (1, content));
    let outside = format!("../decks/{}", copy["source"]["handle"].as_str().unwrap());
    for file in [original, json!({"source": {"handle": outside}})] {
        host.call("acme_crm", "resolveFileRef", json!({"ref": file})).error("bad_request");
    }
}
