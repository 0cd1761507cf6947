//! `lf store export` and `import`, and the commands that are built on them.

mod kills;
mod refusals;
mod rotation;
mod whole;

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::postgres::{CORE, KEY, Schema};
use crate::harness::{Door, Host, Project, assert_mentions, assert_omits, eventually};
use crate::outbound::awaits::{awaitable, landed};
use crate::outbound::peers::Shop;
use crate::outbound::{WAKE, claim, emit, get, listed, numbers, post, post_to_door, settle};

const LISTENS: &str = "listens: {all: {module: shop}}";
const VALUE: &str = "{\"z\": 12345678901234567890123,\n \"a\": [1.0, \"\\u0000\"]}";

/// A host whose store has one of everything.
struct Populated {
    host: Host,
    held: Vec<Value>,
    await_id: String,
}

fn shop() -> Shop {
    let shop = awaitable();
    let credential =
        json!({"name": "key", "kind": "static", "fields": [{"name": "api_key", "secret": true}]});
    shop.declare(json!({"methods": ["resolveAwait"], "credentials": [credential]}));
    shop
}

fn populate(shop: &Shop, project: &Project) -> Populated {
    let host = project.up();
    project.lf("credential add shop --set api_key=marked-key").exits(0);
    Door::kv_route(&host, "shop")
        .ask(format!(r#"{{"op": "set", "key": "a\u0000é", "value": {VALUE}}}"#));
    emit(&host, 0..4);
    let mut held = claim(&host, "all", json!({"max": 2, "leaseMs": 600_000}));
    settle(&host, "all", "ack", &[held.remove(0)]);
    let id = post(
        &host,
        "/v1/awaits",
        json!({"module": "shop", "recordId": "o1", "edge": "Notes"}),
    )["id"]
        .take();
    shop.is_asked("resolveAwait", 2);
    Populated { host, held, await_id: id.as_str().unwrap().into() }
}

/// Moves a running host's store to `target`, and asserts that all its state carries on there.
fn moves(shop: &Shop, source: &Project, target: &Project) {
    carries_on(shop, source, target, |host| {
        let export = source.lf("store export").exits(0).stdout;
        assert_omits(&export, &["marked-key"]);
        drop(host);

        target.write("backup.jsonl", &export);
        assert_eq!(target.lf("store import backup.jsonl --json").exits(0).json()["items"], 5);
        assert_eq!(target.lf("store export").exits(0).stdout, export);
    });
}

/// Asserts that all the state of a host of `source` carries on in `target`, once `copy` has run.
fn carries_on(shop: &Shop, source: &Project, target: &Project, copy: impl FnOnce(Host)) {
    let Populated { host, held, await_id } = populate(shop, source);
    let team = || shop.requests().pop().unwrap().headers["x-listen-fire-team"].clone();
    let (receipts, old_team) = (listed(&host, ""), team());
    copy(host);

    let host = target.up();
    assert_eq!((listed(&host, ""), team()), (receipts, old_team));
    assert_mentions(Door::kv_route(&host, "shop").post(r#"{"op": "list"}"#).body, &[VALUE]);
    emit(&host, [4]);
    assert_eq!(numbers(&claim(&host, "all", json!({}))), [2, 3, 4]);
    assert_eq!(settle(&host, "all", "ack", &held), 1);
    assert_eq!(host.status()["listens"][0]["pending"], 3);

    shop.on("resolveAwait", |params, _| landed(params, &["{}"]));
    post_to_door(&host, WAKE, json!({"keys": ["o1"]}));
    assert_eq!(get(&host, &format!("/v1/awaits/{await_id}?wait=40"))["status"], "landed");
    assert_eq!(
        shop.requests().pop().unwrap().json()["credential"]["fields"]["api_key"],
        "marked-key"
    );
}

fn on_sqlite(shop: &Shop) -> Project {
    shop.project(LISTENS).env("LF_SECRETS_KEY", KEY)
}

fn on_postgres(shop: &Shop, schema: &Schema) -> Project {
    schema.serve(shop.project(&format!("{CORE}\n{LISTENS}")))
}

fn refuses_and_keeps(project: &Project) {
    let source = on_sqlite(&Shop::plain());
    source.lf("kv set shop new 1").exits(0);
    source.lf("store export whole").exits(0);
    assert_eq!(source.path("whole").metadata().unwrap().permissions().mode() & 0o077, 0);
    let whole = source.read("whole");
    project.lf("kv set shop old 1").exits(0);
    let import = |text: &str, flags: &str| {
        project.write("in", text);
        project.lf(&format!("store import in {flags}"))
    };
    assert_mentions(import(&whole, "").exits(1).stderr, &["not empty", "--replace"]);
    for (text, flaw) in [
        ("", "not a file from"),
        (&whole.replace(r#""version":1"#, r#""version":2"#), "version 2"),
        (&whole[..whole.find("{\"sha256").unwrap()], "cut short"),
        (&whole[..whole.find("new").unwrap()], "cut short at line 3"),
        (&whole.replace("new", "now"), "has been changed"),
        (&whole.repeat(2), "past its end"),
    ] {
        assert_mentions(import(text, "--replace").exits(1).stderr, &[flaw]);
        project.lf("kv get shop old").exits(0);
    }
    let host = project.up();
    assert_mentions(import(&whole, "--replace").exits(1).stderr, &["every host stopped"]);
    drop(host);

    // The database may take a moment to see that the host has gone.
    let as_saved = format!("\u{feff}{}\r\n", whole.replace('\n', "\r\n"));
    eventually("it is imported", || import(&as_saved, "--replace").status.success());
    project.lf("kv get shop old").exits(1);
    project.lf("kv get shop new").exits(0);
}

#[test]
fn a_running_host_is_backed_up_and_restored() {
    let shop = shop();
    moves(&shop, &on_sqlite(&shop), &on_sqlite(&shop));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_moves_to_postgres_and_back() {
    let (schemas, shops) = ([Schema::new(), Schema::new()], [shop(), shop()]);
    moves(&shops[0], &on_sqlite(&shops[0]), &on_postgres(&shops[0], &schemas[0]));
    moves(&shops[1], &on_postgres(&shops[1], &schemas[1]), &on_sqlite(&shops[1]));
}

#[test]
fn a_refused_import_changes_nothing() {
    refuses_and_keeps(&on_sqlite(&Shop::plain()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nor_does_it_on_postgres_where_any_running_host_refuses_it() {
    let (schema, shop) = (Schema::new(), Shop::plain());
    let [project, other] = [(); 2].map(|()| on_postgres(&shop, &schema));
    refuses_and_keeps(&project);

    let _host = other.up();
    let is_listening = || {
        schema.query("SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%LISTEN \"' || current_schema() || '\"' AND state = 'idle'")
    };
    eventually("the other host listens", || is_listening().unwrap() == "1");
    assert_mentions(
        project.lf("store import in --replace").exits(1).stderr,
        &["in use by a running host"],
    );
}
