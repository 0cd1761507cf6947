//! Connections and installs that a module keeps in place of the store.

mod kits;
mod refreshing;

use serde_json::{Value, json};

use crate::connections_using::keyed;
use crate::harness::{Project, assert_mentions, assert_omits, eventually, example};

const FILE: &str = "externals/vault/safe.json";
const CORE: &str = "core: {secrets: vault}";

/// Adds the module `vault`, and does not yet name it under `core`.
fn with_vault(project: Project) -> Project {
    let program = example("safe-vault", &["tests/vault", "kits/rust/src", "protocol/src"]);
    let keys = format!("kind: core\ncommand: {}\nsettings: {{file: safe.json}}", json!([program]));
    let project = project.module("vault", &keys);
    project.write(FILE, r#"{"entries": {}}"#);
    project
}

fn shop() -> Project {
    let mut manifest = keyed();
    manifest["settings"] = json!([{"name": "base", "optional": true}]);
    with_vault(Project::new().declaring("shop", manifest))
}

fn vault(project: &Project) -> Value {
    serde_json::from_str(&project.read(FILE)).unwrap()
}

/// Edits the vault's file, as an operator would.
fn edit(project: &Project, change: impl FnOnce(&mut Value)) {
    let mut file = vault(project);
    change(&mut file);
    project.write("externals/vault/next", &file.to_string());
    std::fs::rename(project.path("externals/vault/next"), project.path(FILE)).unwrap();
}

fn fields(project: &Project, name: &str) -> Value {
    vault(project)["entries"][name]["fields"].take()
}

fn by_hand(credential: &str, fields: Value) -> Value {
    json!({"external": "shop", "binding": {"credential": credential}, "fields": fields})
}

/// The calls about `name` that the vault has had, apart from reads.
fn changes(project: &Project, name: &str) -> Vec<String> {
    let log = project.read("externals/vault/safe.log");
    let methods = log.lines().filter_map(|line| line.strip_suffix(&format!(" {name}")));
    methods.filter(|method| *method != "resolve").map(String::from).collect()
}

/// The paths of the connections and installs that the store holds.
fn in_store(project: &Project) -> Vec<String> {
    let store = rusqlite::Connection::open(project.path(".lf/state.db")).unwrap();
    let query = "SELECT CAST(key AS TEXT) AS path FROM kv \
                 WHERE path LIKE 'connection/%' OR path LIKE 'install/%' ORDER BY path";
    let mut rows = store.prepare(query).unwrap();
    rows.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn add(project: &Project, name: &str, flags: &str) {
    let set = format!("--set key=key-of-{name} {flags}");
    project.lf(&format!("credential add shop --credential api --name {name} {set}")).exits(0);
}

fn fill(project: &Project, core: &str) {
    project.write("lf.yaml", &format!("listen: 127.0.0.1:0\n{core}\n"));
}

#[test]
fn connections_and_installs_live_in_the_module_and_not_in_the_store() {
    let project = shop().config(CORE);
    let host = project.up();

    project.lf("connect shop --set base=app123").exits(0);
    add(&project, "alice", "--set zone=north");
    add(&project, "bob", "--default");

    let entry = &vault(&project)["entries"]["alice"];
    assert_eq!(
        [&entry["external"], &entry["binding"]],
        [&json!("shop"), &json!({"credential": "api"})]
    );
    assert_eq!(entry["fields"], json!({"key": "key-of-alice", "zone": "north"}));
    assert_eq!(vault(&project)["entries"]["shop-install"]["binding"], "install");
    assert_eq!(host.inspect("shop")["envelope"]["settings"], json!({"base": "app123"}));
    assert_eq!(host.credential_of("shop")["key"], "key-of-bob");
    assert_eq!(in_store(&project), [""; 0]);

    project.lf("credential update alice --default --set key=second --set zone=").exits(0);
    assert_eq!(host.credential_of("shop"), json!({"key": "second"}));
    assert_eq!(fields(&project, "alice"), json!({"key": "second"}));

    // With no host running, a command starts the vault itself.
    project.lf("down").exits(0);
    assert_mentions(project.lf("credential list").exits(0).stdout, &["alice", "bob"]);
    project.lf("credential delete alice").exits(0);
    let locked = ["create", "replace", "delete"].map(|change| ["lock", change, "unlock"]);
    assert_eq!(changes(&project, "alice"), locked.concat());
    assert_eq!(project.up().credential_of("shop")["key"], "key-of-bob");
    assert_mentions(project.lf("connect vault --set a=b").exits(2).stderr, &["secrets file"]);
}

#[test]
fn entries_that_an_operator_wrote_work_and_a_read_only_module_gives_its_reason() {
    let project = shop().config(CORE);
    edit(&project, |file| {
        let app = json!({"external": "shop", "binding": "install", "fields": {"base": "by-hand"}});
        let (alice, bob) =
            (by_hand("api", json!({"key": "a"})), by_hand("api", json!({"key": "b"})));
        file["entries"] = json!({"team/app": app, "alice": alice, "bob": bob});
        file["readOnly"] = json!("edit it in Terraform");
    });
    let host = project.up();

    assert_eq!(host.inspect("shop?using=bob")["envelope"]["settings"]["base"], "by-hand");
    for command in [
        "credential add shop --credential api --name carol --set key=c",
        "credential update alice --set key=c",
        "credential delete alice",
        "connect shop --set base=other",
    ] {
        assert_mentions(project.lf(command).exits(1).stderr, &["vault", "edit it in Terraform"]);
    }
    let refusal = host.request("DELETE", "/v1/credentials/alice", "").expect(409).json();
    assert_eq!(refusal["error"], "read_only");

    project.lf("credential update alice --default").exits(0);
    assert_eq!(host.credential_of("shop")["key"], "a");
    edit(&project, |file| file["entries"]["alice"] = by_hand("api", json!({"key": "rotated"})));
    eventually("the edit counts", || host.credential_of("shop")["key"] == "rotated");
}

#[test]
fn an_entry_goes_only_to_its_own_module() {
    let project = shop().config(CORE).declaring("bank", keyed());
    edit(&project, |file| file["entries"]["alice"] = by_hand("api", json!({"key": "a"})));
    let host = project.up();

    let error = host.call("bank?using=alice", "inspect", json!({})).error("credential_missing");
    assert_mentions(error, &["bound to module `shop`"]);
}

#[test]
fn what_the_store_held_moves_to_the_module_and_works_until_it_can() {
    let project = shop();
    project.lf("connect shop --set base=app123").exits(0);
    add(&project, "alice", "--default");
    add(&project, "bob", "");
    fill(&project, CORE);

    edit(&project, |file| file["readOnly"] = json!("not today"));
    let host = project.up();
    assert_mentions(host.process.logged("`bob` stays in the store"), &["not today"]);
    assert_eq!(host.credential_of("shop")["key"], "key-of-alice");
    project.lf("down").exits(0);

    edit(&project, |file| file["readOnly"] = Value::Null);
    let host = project.up();
    host.process.logged("moved the connection `bob`");
    assert_eq!(in_store(&project), [""; 0]);
    assert_eq!(fields(&project, "shop-install"), json!({"base": "app123"}));
    assert_eq!(host.credential_of("shop"), fields(&project, "alice"));
    project.lf("down").exits(0);

    fill(&project, "");
    project.up().process.logged("`bob` was kept by the `secrets` slot");
    project.lf("credential delete bob").exits(0);
}

#[test]
fn no_caller_error_log_or_recording_gets_what_the_slot_holds() {
    let project = shop().config(CORE);
    let host =
        crate::harness::Host::adopt(&project, project.spawn("up --record runs.jsonl")).started();
    add(&project, "alice", "");

    for method in ["secrets.resolve", "secrets.list"] {
        let error = host.call("vault", method, json!({"ref": "alice"})).error("bad_request");
        assert_mentions(error, &["only lf calls it"]);
    }
    host.call("shop", "echo", json!({})).result();
    edit(&project, |file| file["blabs"] = json!(true));
    let said = project.lf("credential update alice --set key=marker-new").exits(1).stderr;
    assert_mentions(&said, &["cannot keep"]);
    eventually("it has printed", || project.lf("logs vault").stdout.contains("cannot keep"));
    let logs = project.lf("logs").exits(0).stdout;
    project.lf("down").exits(0);

    let recording = project.read("runs.jsonl");
    assert_omits(&recording, &["secrets."]);
    assert_omits(
        [said, logs, host.process.stderr(), recording].concat(),
        &["marker-new", "key-of-alice"],
    );
}

#[test]
fn the_module_passes_conformance_and_is_left_as_it_was() {
    let project = shop().config(CORE);
    edit(&project, |file| file["entries"]["alice"] = by_hand("api", json!({"key": "a"})));
    let names = || Vec::from_iter(vault(&project)["entries"].as_object().unwrap().keys().cloned());

    assert_mentions(project.lf("conformance vault").exits(0).stdout, &["secrets-delete"]);
    assert_eq!(names(), ["alice"]);
    edit(&project, |file| file["readOnly"] = json!("not today"));
    assert_mentions(project.lf("conformance vault").exits(0).stdout, &["read-only", "not today"]);
    edit(&project, |file| file["locked"] = json!(true));
    assert_mentions(project.lf("conformance vault").exits(1).stdout, &["to get the lock"]);
}
