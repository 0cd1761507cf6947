//! `lf up --record`, `lf replay`, and a recording in a module's place.

mod flows;
mod host_values;

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::*;

fn recording_host(project: &Project) -> Host {
    Host::adopt(project, project.spawn("up --record runs.jsonl")).started()
}

fn stop(process: &Process) -> (i32, String) {
    process.signal(Signal::SIGTERM);
    let output = process.wait();
    (output.status.code().unwrap(), output.stdout)
}

fn lines(project: &Project) -> Vec<Value> {
    project.read("runs.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A new project, with no secret and no state, in which the recording of `live` answers as `shop`.
fn replaying(live: &Project, config: &str) -> Project {
    let project = Project::new().config(config).module("shop", "replay: ../../runs.jsonl");
    project.write("runs.jsonl", &live.read("runs.jsonl"));
    project
}

/// Stops the replayed `shop`, and waits for the verdict that every recorded call was made.
fn assert_conforms(project: &Project, host: &Host) {
    project.lf("stop shop").exits(0);
    host.process.logged("conforms: ");
}

fn replay_server(project: &Project, flags: &str) -> (Process, Client) {
    let process = project.spawn(&format!("replay runs.jsonl {flags}"));
    let port = process.line_after("listening ").parse().unwrap();
    (process, Client { endpoint: Endpoint::Tcp(port), token: None })
}

fn with_recording(requests: Value) -> Project {
    let line = json!({
        "kit": "host", "version": 3, "entry": "run", "input": {}, "methods": [],
        "requests": requests, "result": {"rows": [1, 2]},
    });
    let project = Project::new();
    project.write("runs.jsonl", &format!("{line}\n"));
    project
}

fn in_sequence() -> Project {
    with_recording(json!([
        {"family": "clock", "method": "now", "args": {"b": 1, "a": {"deep": "é"}}, "after": [], "answer": null},
        {"family": "park.sink", "method": "commit", "args": {}, "after": [0]},
        {"family": "ids", "method": "mint", "args": {}, "after": [1], "error": {"class": "Halt", "message": "no"}},
    ]))
}

/// Four branches, each of which describes, creates and reads back. `call` gives the result.
fn application(call: impl Fn(&str, Value) -> Value + Sync) -> Vec<Value> {
    in_parallel(4, |branch| {
        let described = call("describe", json!({"typeId": "Company"}));
        let fields = json!({"Name": format!("Company {branch}")});
        let made = call("createRecord", json!({"recordType": "Company", "fields": fields}));
        let id = &made["externalId"];
        let read = call("readRecord", json!({"recordType": "Company", "externalId": id}));
        json!([described, made, read])
    })
}

#[test]
fn a_concurrent_run_replays_with_no_module_running() {
    let project = Project::new().bundled();
    let host = recording_host(&project);
    let live = application(|method, args| host.call("acme_crm?run=r1", method, args).result());
    host.request("POST", "/v1/runs/r1/end", r#"{"result": 4}"#).expect(200);
    assert_eq!(lines(&project)[0]["requests"].as_array().unwrap().len(), 12);
    stop(&host.process);

    let (replay, client) = replay_server(&project, "--quiet-spell 20s");
    let replayed = application(|method, args| {
        let route = format!("/host/acme_crm/{method}");
        client.request("POST", &route, &args.to_string()).expect(200).json()["answer"].take()
    });
    assert_eq!(replayed, live);
    client.request("POST", "/end", r#"{"result": 4.0}"#).expect(200);
    let (status, said) = stop(&replay);
    assert_eq!((status, said.lines().last()), (0, Some("conforms: 12 requests served")));

    let project = project.module("acme_crm", "replay: ../../runs.jsonl");
    let host = project.up();
    assert_eq!(application(|method, args| host.call("acme_crm", method, args).result()), live);
    let extra = host.call("acme_crm", "describe", json!({"typeId": "Company"}));
    assert_mentions(extra.error("replay_diverged"), &["made already"]);
}

#[test]
fn a_run_is_one_line_with_the_least_after_lists() {
    let project = Project::new().rogue("slow", &[]).bundled();
    let host = recording_host(&project);
    let describe =
        |run: &str| host.call(&format!("acme_crm{run}"), "describe", json!({"typeId": "Deal"}));
    describe("?run=a").result();
    let held = host.hold(&project, "slow?run=a", "gate");
    describe("?run=a").result();
    describe("").result();
    describe("?run=b").result();
    project.rogues.open("gate");
    held.response().result();
    host.call("acme_crm?run=a", "describe", json!({})).error("bad_request");
    assert_eq!(project.read("runs.jsonl"), "");

    for bad in ["{}", r#"{"result": 1, "failure": {"message": "x"}}"#, r#"{"failure": 1}"#] {
        host.request("POST", "/v1/runs/a/end", bad).expect(400);
    }
    let ended = host.request("POST", "/v1/runs/a/end", r#"{"failure": {"message": "gave up"}}"#);
    assert_eq!(ended.expect(200).json(), json!({}));
    assert_eq!(stop(&host.process).0, 0);

    let [a, without_run, b] = &lines(&project)[..] else { panic!("{:?}", lines(&project)) };
    let head = ["kit", "version", "entry", "input", "failure"].map(|key| &a[key]);
    assert_eq!(
        json!(head),
        json!(["host", 3, "run", {}, {"class": "Error", "message": "gave up"}])
    );
    assert!(a["methods"].as_array().unwrap().contains(&json!("acme_crm.createRecord")));
    let column = |key| {
        Value::from_iter(
            a["requests"].as_array().unwrap().iter().map(|request| request[key].clone()),
        )
    };
    assert_eq!(column("family"), json!(["acme_crm", "slow", "acme_crm", "acme_crm"]));
    assert_eq!(column("after"), json!([[], [0], [0], [1, 2]]));
    assert_eq!(column("error")[3]["code"], "bad_request");
    for open in [without_run, b] {
        assert_eq!(
            (open["requests"].as_array().unwrap().len(), open.get("result")),
            (1, Some(&Value::Null))
        );
    }
    assert_eq!(project.path("runs.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn no_secret_is_recorded_and_none_is_needed_to_replay() {
    let manifest = json!({
        "settings": [{"name": "region", "label": "Region"}],
        "credentials": [{"name": "key", "kind": "static", "label": "Key", "fields": [{"name": "api_key", "label": "Key"}]}],
    });
    let project = Project::new().declaring("crm", manifest).secrets(
        "install: {module: crm, region: north-s3cret}\nalice: {module: crm, credential: key, api_key: key-s3cret}",
    );
    let host = recording_host(&project);
    // The rogue answers with all that it was sent, and with its environment.
    let seen = host.inspect("crm?using=alice");
    assert_mentions(&seen, &["north-s3cret", "key-s3cret"]);
    let token = |name: &str| seen["env"][name].as_str().unwrap().to_owned();
    let api_token = host.token.clone().unwrap();
    host.request("POST", "/v1/runs/x/end", &json!({"result": api_token}).to_string()).expect(200);
    stop(&host.process);
    let recorded = project.read("runs.jsonl");
    assert_omits(
        recorded,
        &["s3cret", &token("MODULE_TOKEN"), &token("LF_HOST_TOKEN"), &api_token],
    );

    let keys = "replay: ../../runs.jsonl\nauth: {kind: bearer, field: token}";
    let project = project.secrets("").module("crm", keys);
    let replayed = project.up().inspect("crm?using=alice");
    assert_eq!(replayed["envelope"]["settings"]["region"], "[secret]");
}

#[test]
fn writes_plugins_catalogs_and_failures_replay_through_a_replay_module() {
    let project = Project::new().bundled();
    let work = |host: &Host| {
        let write = r#"{"recordType": "Company", "fields": {"Name": "Vireo"}, "match": ["Name"]}"#;
        let written = host.request("POST", "/v1/modules/acme_crm/write", write).expect(200).json();
        let id = &written["record"]["externalId"];
        let plugin = json!({"name": "wordCount", "config": {"text": "a b"}});
        json!([
            host.call("text", "invokePlugin", plugin).json(),
            host.call(
                "acme_crm",
                "deleteRecord",
                json!({"recordType": "Company", "externalId": id})
            )
            .json(),
            host.request("GET", "/v1/modules/acme_crm/catalog", "").expect(200).json()["types"],
            host.call("acme_crm", "noSuchMethod", json!({})).json(),
            written,
        ])
    };
    let host = recording_host(&project);
    let live = work(&host);
    stop(&host.process);

    let project = project
        .module("acme_crm", "replay: ../../runs.jsonl")
        .module("text", "kind: plugin\nreplay: ../../runs.jsonl");
    project.lf("check").exits(0);
    let host = project.up();
    assert_eq!(work(&host), live);
    project.lf("stop acme_crm").exits(0);
    host.process.logged("conforms");

    let project =
        project.module("acme", "replay: ../../runs.jsonl").module("lost", "replay: nowhere");
    assert_mentions(
        project.lf("check").exits(2).stderr,
        &["lost/lf-external.yaml", "replay", "nowhere"],
    );
    let project = project.module("lost", "replay: lf-external.yaml");
    let said = project.lf("check").exits(2).stderr;
    assert_mentions(said, &["no call to `acme`", "acme_crm", "is not a recording"]);
}

#[test]
fn the_double_answers_as_recorded_and_an_early_request_waits() {
    let project = in_sequence();
    let socket = project.runtime_folder().join("double.sock");
    let mut command = project.command("replay runs.jsonl --quiet-spell 20s --json");
    let replay = Process::spawn(command.env("MODULE_SOCKET", &socket).env("MODULE_TOKEN", "t0ken"));
    assert_eq!(replay.line_after("listening unix:"), socket.to_str().unwrap());
    let client = Client { endpoint: Endpoint::Unix(socket.clone()), token: Some("t0ken".into()) };

    let early = [
        client.send("POST", "/host/ids/mint", "{}"),
        client.send("POST", "/host/park.sink/commit", "{}"),
    ];
    client.with_token(None).request("POST", "/host/clock/now", "{}").expect(401);
    client.request("POST", "/host/clock/now", "{").expect(400);
    client.request("GET", "/host/clock/now", "").expect(405);
    client.request("POST", "/clock/now", "{}").expect(404);
    let first = client.request("POST", "/host/clock/now", r#"{"a": {"deep": "\u00e9"}, "b": 1.0}"#);
    assert_eq!(first.expect(200).json(), json!({"answer": null}));
    let answers = early.map(|call| call.response().expect(200).json());
    assert_eq!(answers, [json!({"error": {"class": "Halt", "message": "no"}}), json!({})]);

    let (status, said) = stop(&replay);
    assert_eq!(
        (status, said.lines().last()),
        (0, Some(r#"{"conforms":true,"served":3,"recorded":3}"#))
    );
    assert!(!socket.exists());
}

#[test]
fn the_verdict_names_the_first_divergence() {
    const NOW: (&str, &str) = ("/host/clock/now", r#"{"b":1,"a":{"deep":"é"}}"#);
    const COMMIT: (&str, &str) = ("/host/park.sink/commit", "{}");
    const MINT: (&str, &str) = ("/host/ids/mint", "{}");
    let changed = ("/host/clock/now", r#"{"b":1,"a":{"deep":"\u001b[2J"}}"#);
    let project = in_sequence();
    for (requests, parts) in [
        (
            &[changed, MINT][..],
            &["no counterpart", "nearest is request 0", "args.a.deep", "unmatched: {"][..],
        ),
        (&[NOW, MINT], &["request 2, ids.mint {} is reordered", "request 1, park.sink.commit"]),
        (&[NOW, COMMIT], &["request 2, ids.mint {} was never made"]),
        (&[NOW, COMMIT, MINT, ("/end", r#"{"result": {"rows": [1, 3]}}"#)], &["result.rows[1]"]),
        (
            &[NOW, COMMIT, MINT, ("/end", r#"{"failure": {"message": "x"}}"#)],
            &["ended differently"],
        ),
    ] {
        let (replay, client) = replay_server(&project, "--quiet-spell 20ms");
        let answers: Vec<_> =
            requests.iter().map(|(to, args)| client.request("POST", to, args)).collect();
        let (status, said) = stop(&replay);
        assert_eq!(status, 1, "{said}");
        assert_mentions(&said, parts);
        assert_omits(&said, &["\x1b"]);
        if let Some(refused) = answers.iter().find(|response| response.status != 200) {
            assert_eq!(refused.status, 409);
            assert_mentions(&said, &[refused.json()["divergence"].as_str().unwrap()]);
        }
    }
}

#[test]
fn versions_two_and_three_are_read_and_the_rest_refused_by_name() {
    let project = in_sequence();
    let clean = project.read("runs.jsonl");
    let older = clean.replace(r#""version":3"#, r#""version":2"#);
    for (text, parts) in [
        (clean.replace(":3", ":4"), &["runs.jsonl:1", "host recording version 4", "2 and 3"][..]),
        (clean.clone() + &clean.replace(":3", ":1"), &["runs.jsonl:2", "version 1"]),
        (older.replace(r#""run""#, r#""callbackBody""#), &["callback body", "callbackBody"]),
        (
            clean.replace(r#""input":{}"#, r#""input":{"lf":{"version":2}}"#),
            &["runs.jsonl:1", "recording notes version 2", "upgrade lf"],
        ),
        (clean.replace("[1]", "[2]"), &["requests[2].after"]),
        (clean.replace(r#""result""#, r#""other""#), &["exactly one of"]),
        (clean.replace("host", "language"), &["not a host recording"]),
        (clean[..40].to_owned(), &["is not a recording"]),
        (String::new(), &["is empty"]),
    ] {
        project.write("runs.jsonl", &text);
        assert_mentions(project.lf("replay runs.jsonl").exits(2).stderr, parts);
    }

    project.write("runs.jsonl", &format!("\u{feff}{clean}\n{older}").replace('\n', "\r\n"));
    assert_mentions(project.lf("replay runs.jsonl --line 2").exits(2).stderr, &["line 2"]);
    assert_mentions(stop(&replay_server(&project, "--line 3 --json").0).1, &[r#""recorded":3"#]);
    assert_mentions(
        stop(&replay_server(&project, "--json").0).1,
        &[r#""recorded":6"#, "of line 1"],
    );
}

#[test]
fn a_file_that_cannot_be_written_is_said_and_the_run_is_kept() {
    let project = Project::new().bundled();
    assert_mentions(project.lf("up --record no/such/file").exits(1).stderr, &["no/such/file"]);

    let host = Host::adopt(&project, project.spawn("up --record /dev/full")).started();
    host.call("acme_crm?run=a", "listEntryPoints", json!({})).result();
    let refused = host.request("POST", "/v1/runs/a/end", r#"{"result": 1}"#).expect(500);
    assert_mentions(refused.body, &["/dev/full"]);
    assert_eq!(stop(&host.process).0, 1);
}

#[test]
fn the_methods_by_edge_replay_and_no_webhook_key_is_recorded() {
    let url = "https://hooks.invalid/a";
    let arrival = json!({"edge": "Tickets", "identity": "1", "landing": {"fields": {"n": 1}}});
    let request = json!({"method": "POST", "path": "/", "headers": {}, "body": ""});
    let edge = json!({"fieldId": "Replies", "targetTypeId": "Ticket", "listenable": true, "delivery": "scope"});
    #[rustfmt::skip]
    let calls = [
        ("listEntryPoints", json!({}), json!([{"typeId": "Ticket", "displayName": "Ticket", "listenable": true}])),
        ("describe", json!({"typeId": "Ticket"}), json!({"typeId": "Ticket", "displayName": "Ticket", "fields": [], "references": [edge]})),
        ("poll", json!({"edge": "Tickets", "cursor": 1}), json!({"arrivals": [arrival], "cursor": 2})),
        ("awaitKeys", json!({"edge": "Replies", "heads": [{"recordId": "1"}]}), json!([{"key": "t:1"}])),
        ("ensureEventSubscription", json!({"edge": "Replies", "callbackUrl": url}), json!({"secret": "[secret]"})),
        ("refreshEventSubscription", json!({"edge": "Replies", "externalId": "s"}), json!({"expiresAt": "2999-01-01T00:00:00Z"})),
        ("checkInbound", json!({"request": request, "secret": "[secret]"}), json!({"outcome": "refused"})),
    ];
    let manifest = json!({
        "methods": calls.each_ref().map(|call| call.0),
        "inbound": {"providerKey": "desk", "scheme": "module"},
    });
    let project = Project::new().declaring("desk", manifest);
    let with_key = |method: &str, json: &Value| -> Value {
        let key = format!("s3cret-of-{method}");
        serde_json::from_str(&json.to_string().replace("[secret]", &key)).unwrap()
    };
    for (method, _, result) in &calls {
        let answer = json!({"ok": true, "result": with_key(method, result)});
        project.rogues.script("desk", method, answer);
    }
    let catalog = |host: &Host| host.request("GET", "/v1/modules/desk/catalog", "").expect(200);
    let host = recording_host(&project);
    let live = catalog(&host).json()["types"].take();
    for (method, params, result) in &calls {
        let answer = host.call("desk", method, with_key(method, params)).result();
        assert_eq!(answer, with_key(method, result));
    }
    stop(&host.process);
    assert_omits(project.read("runs.jsonl"), &["s3cret"]);
    assert_eq!(lines(&project)[0]["version"], 3);

    let project = project.module("desk", "replay: ../../runs.jsonl");
    let host = project.up();
    assert_eq!(live[0]["edges"][0]["listenable"], true);
    assert_eq!(catalog(&host).json()["types"], live);
    for (method, params, result) in calls {
        assert_eq!(host.call("desk", method, params).result(), result);
    }
}
