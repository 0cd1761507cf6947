//! The default store's file shrinks when data is deleted.

use rusqlite::Connection;
use serde_json::json;

use crate::harness::{Door, Host, Project, eventually};
use crate::outbound::peers::Shop;
use crate::outbound::{EMIT, claim_next, post_to_door, settle};

const MEBIBYTE: u64 = 1 << 20;

/// The size of the database and its log.
fn size(project: &Project) -> u64 {
    let size = |name| project.path(name).metadata().map_or(0, |file| file.len());
    size(".lf/state.db") + size(".lf/state.db-wal")
}

/// Rewrites the store without incremental vacuum, with `count` values of 200 kB.
fn fill_without_vacuum(project: &Project, count: u32) -> Connection {
    project.lf("file list").exits(0);
    let store = Connection::open(project.path(".lf/state.db")).unwrap();
    let fill = format!(
        "PRAGMA auto_vacuum = NONE; VACUUM;
         WITH RECURSIVE keys(key) AS (SELECT 0 UNION ALL SELECT key + 1 FROM keys LIMIT {count})
         INSERT INTO kv SELECT 'shop', CAST(key AS BLOB), json_quote(hex(zeroblob(100000))) FROM keys"
    );
    store.execute_batch(&fill).unwrap();
    store
}

fn kv(host: &Host, op: &str, key: u32) -> serde_json::Value {
    Door::kv_route(host, "shop").ask(json!({"op": op, "key": key.to_string()}))
}

#[test]
fn swept_receipts_give_their_space_back() {
    let shop = Shop::plain();
    let project = shop.project(crate::retention::CONFIG);
    let host = project.up();
    for _ in 0..11 {
        post_to_door(
            &host,
            EMIT,
            json!({"events": vec![json!({"payload": "x".repeat(8000)}); 100]}),
        );
    }
    assert!(size(&project) > 8 * MEBIBYTE);

    let mut settled = 0;
    while settled < 1100 {
        settled += settle(&host, "all", "ack", &claim_next(&host, "all")).as_u64().unwrap();
    }

    eventually("the file shrinks", || size(&project) < 2 * MEBIBYTE);
}

#[test]
fn a_file_without_incremental_vacuum_shrinks_as_its_keys_are_deleted() {
    let shop = Shop::plain();
    let project = shop.project("");
    drop(fill_without_vacuum(&project, 200));
    let host = project.up();
    assert!(size(&project) > 38 * MEBIBYTE);

    (1..200).for_each(|key| assert_eq!(kv(&host, "delete", key)["deleted"], true));

    eventually("the file shrinks", || size(&project) < 2 * MEBIBYTE);
    assert_eq!(kv(&host, "get", 0)["value"], "0".repeat(200_000));
}

#[test]
fn a_large_file_without_incremental_vacuum_that_is_half_empty_is_rebuilt_once() {
    let shop = Shop::plain();
    let project = shop.project("");
    let store = fill_without_vacuum(&project, 400);
    store.execute("DELETE FROM kv WHERE rowid > 180", []).unwrap();
    drop(store);

    let host = project.up();

    assert!(size(&project) < 40 * MEBIBYTE);
    assert_eq!(kv(&host, "get", 0)["found"], true);
    let store = Connection::open(project.path(".lf/state.db")).unwrap();
    assert_eq!(store.pragma_query_value(None, "auto_vacuum", |row| row.get(0)), Ok(2));
}
