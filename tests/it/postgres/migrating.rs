//! What 0.1.0 has stored opens whole.

use lf_protocol::slots::Grant;
use lf_protocol::slots::queue::{Committed, QueueSize};
use serde_json::json;

use super::{open_store, parse, runtime, settings};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Process, Project, assert_mentions, eventually};

/// A migration is never edited, so these are the tables and functions of 0.1.0.
const VERSION_1: [&str; 3] = [
    include_str!("../../../modules/postgres/src/common.sql"),
    include_str!("../../../modules/postgres/src/store/1.sql"),
    include_str!("../../../modules/postgres/src/limiter/1.sql"),
];
const WRITES: &str = "INSERT INTO lf_versions VALUES ('store', 1), ('limiter', 1);
    SELECT commit_items('{a,b,c,d}', '{q,q,q,r}', '{pending,pending,dead,done}', '{A,B,C,D}', '{k,NULL,NULL,NULL}',
        '{}', '{}', '{i}', '{cursor}', '{NULL}', '{7}', NULL);
    SELECT claim('q', 1, 3600000000, 5, 1000, 1000);
    SELECT acquire('k', 2, 'old', 3600000000, 3600000000, '{w,c}', '{3,NULL}', '{3600000000,NULL}', '{NULL,1}')";

fn of_version_1() -> Schema {
    let schema = Schema::new();
    let create = format!(r#"CREATE SCHEMA "{}""#, schema.name);
    schema.query(&[&create, &VERSION_1.concat(), WRITES].join(";\n")).unwrap();
    schema
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_is_migrated_while_an_older_host_runs() {
    let schema = of_version_1();
    let project = schema.serve(Project::new().config(CORE));
    // This session holds the lock that a host of 0.1.0 does.
    let (path, lock) = (
        format!(r#"SET search_path = "{}""#, schema.name),
        "SELECT 'held', pg_advisory_lock_shared(lock_key('hosts'))",
    );
    let old = Process::spawn(project.program("psql").args([
        &schema.url,
        "-Xc",
        &path,
        "-c",
        lock,
        "-f-",
    ]));
    eventually("the lock is held", || old.stdout().contains("held"));

    assert_mentions(project.lf("backup all.tar").exits(1).stderr, &["host of an older lf"]);
    let new = project.spawn("up");
    new.logged("host of an older lf");
    assert_eq!(schema.query("SELECT max(version) FROM lf_versions").unwrap(), "1");

    old.feed("").wait().exits(0);
    new.line_after("listening unix:");
    assert_eq!(schema.query("SELECT min(version) FROM lf_versions").unwrap(), "2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn items_checkpoints_claims_windows_and_permits_of_version_1_go_on() {
    let schema = of_version_1();

    runtime().block_on(async {
        let store = open_store(&schema).await;
        let pushes = ["b", "e"].map(|id| json!({"id": id, "queue": "q", "body": "E"}));
        let swaps = json!([{"install": "i", "key": "cursor", "expected": "7", "value": "8"}]);
        let committed = store.commit(parse(json!({"pushes": pushes, "swaps": swaps}))).await;
        assert_eq!(committed.unwrap(), Committed::Done { added: vec![false, true] });
        let settlements = json!([{"id": "a", "mark": 5, "fate": {"kind": "done"}}]);
        let settled = store.settle(parse(json!({"queue": "q", "settlements": settlements}))).await;
        assert_eq!(settled.unwrap(), 1);
        let items = store.list(parse(json!({"max": 10}))).await.unwrap();
        assert_eq!(String::from_iter(items.into_iter().map(|item| item.body)), "ABCDE");
        let size =
            |queue: &str, pending, dead| QueueSize { queue: queue.into(), pending, dead, done: 1 };
        assert_eq!(store.count().await.unwrap(), [size("q", 2, 1), size("r", 0, 0)]);

        let limiter = lf_postgres::limiter();
        limiter.open(settings(&schema)).await.unwrap();
        let is_granted = async |limit| {
            let request = json!({"key": "k", "cost": 1, "limits": [limit], "holdMs": 1000});
            matches!(limiter.acquire(parse(request)).await.unwrap(), Grant::Granted { .. })
        };
        let window = || json!({"key": "w", "calls": 3, "perMs": 3_600_000});
        assert_eq!([is_granted(window()).await, is_granted(window()).await], [true, false]);
        let cap = || json!({"key": "c", "concurrent": 1});
        assert!(!is_granted(cap()).await);
        limiter.release(parse(json!({"permit": "old"}))).await.unwrap();
        assert!(is_granted(cap()).await);
    });

    // A host of 0.1.0 that still runs must fail, since its lock no longer keeps others out.
    assert_eq!(schema.query("SELECT * FROM sizes"), None);
    assert_eq!(schema.query("SELECT settle('q', '{}', '{}', '{}', '{}', '{}', '{}')"), None);
}
