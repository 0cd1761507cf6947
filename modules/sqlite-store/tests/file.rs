//! What the store does with its file. The slot's contract is tested by the host.
#![cfg(test)]

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::{KvCall, KvOp, Store};
use lf_sqlite_store::store;
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use serde_json::{Value, json};
use tempfile::tempdir;

async fn open(store: &Arc<dyn Store>, settings: Value) -> Result<String, CallError> {
    let request = serde_json::from_value(json!({ "settings": settings })).unwrap();
    store.open(request).await.map(|opened| opened.tenant)
}

async fn kv(store: &Arc<dyn Store>, op: Value) -> Result<Value, CallError> {
    let op = KvOp::parse(op.to_string().as_bytes()).unwrap();
    store.kv(KvCall { install: "a".into(), op }).await.map(|answer| json!(answer))
}

/// Opens a store and sets `k` to 1.
async fn used(file: &Path) -> Arc<dyn Store> {
    let store = store(file.into());
    open(&store, json!({})).await.unwrap();
    kv(&store, json!({"op": "set", "key": "k", "value": 1})).await.unwrap();
    store
}

async fn holds_k(store: &Arc<dyn Store>) -> bool {
    kv(store, json!({"op": "get", "key": "k"})).await.unwrap()["found"] == true
}

/// Every file's bytes, except those of `-shm`, which is shared memory and holds no data.
fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(folder).unwrap().map(|entry| {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let bytes =
            if name.ends_with("-shm") { vec![] } else { fs::read(folder.join(&name)).unwrap() };
        (name, bytes)
    });
    files.collect()
}

#[tokio::test]
async fn nothing_happens_until_it_is_opened() {
    let folder = tempdir().unwrap();
    let store = store(folder.path().join("state.db"));
    let error = kv(&store, json!({"op": "get", "key": "k"})).await.unwrap_err();
    assert!(error.message.contains("store.open"), "{error}");
    assert!(contents(folder.path()).is_empty());
}

#[tokio::test]
async fn its_files_are_private_and_closing_leaves_one_that_has_everything() {
    let folder = tempdir().unwrap();
    let (inner, file) = (folder.path().join("new"), folder.path().join("new/state.db"));
    let first = used(&file).await;
    let tenant = open(&first, json!({})).await;
    for name in ["state.db", "state.db-wal", "state.db-shm"] {
        assert_eq!(fs::metadata(inner.join(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }

    drop(first);
    assert_eq!(Vec::from_iter(contents(&inner).into_keys()), ["state.db"]);
    let second = store(file);
    assert_eq!(open(&second, json!({})).await, tenant);
    assert!(holds_k(&second).await);
}

#[tokio::test]
async fn the_path_setting_moves_it_unless_that_fails() {
    let folder = tempdir().unwrap();
    let store = used(&folder.path().join("state.db")).await;
    for bad in [json!(7), json!(""), json!("state.db/below"), json!(".")] {
        open(&store, json!({ "path": bad })).await.unwrap_err();
        assert!(holds_k(&store).await);
    }

    let relative = open(&store, json!({"path": ":memory:"})).await.unwrap();
    assert!(!holds_k(&store).await);
    let absolute = open(&store, json!({"path": folder.path().join(":memory:")})).await.unwrap();
    assert_eq!(relative, absolute);
}

fn edit(file: &Path, sql: &str) -> Connection {
    let connection = Connection::open(file).unwrap();
    connection.execute_batch(sql).unwrap();
    connection
}

fn overwrite(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

#[tokio::test]
async fn a_newer_foreign_or_corrupt_file_is_refused_and_left_as_it_was() {
    type Damage = fn(&Path);
    let cases: &[(&str, Damage)] = &[
        ("newer lf (schema 99", |file| drop(edit(file, "PRAGMA user_version = 99"))),
        ("newer lf (schema 98", |file| {
            let crashed = edit(file, "PRAGMA user_version = 98");
            crashed.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
        }),
        ("another program", |file| drop(edit(file, "PRAGMA application_id = 1"))),
        ("another program", |file| {
            fs::remove_file(file).unwrap();
            edit(file, "CREATE TABLE notes (text)");
        }),
        ("corrupt", |file| drop(edit(file, "DROP TABLE kv"))),
        ("corrupt", |file| drop(edit(file, "DELETE FROM store"))),
        ("corrupt", |file| fs::write(file, "\n").unwrap()),
        ("corrupt", |file| fs::write(file, "some notes\n".repeat(500)).unwrap()),
        ("corrupt", |file| overwrite(file, |bytes| bytes.truncate(8192))),
        ("corrupt", |file| overwrite(file, |bytes| bytes[100..4096].fill(7))),
        ("corrupt", |file| overwrite(file, |bytes| bytes[8192..12288].fill(7))),
        ("corrupt", |file| overwrite(file, |bytes| bytes[12288..].fill(7))),
    ];
    for (index, (expected, damage)) in cases.iter().enumerate() {
        let folder = tempdir().unwrap();
        let file = folder.path().join("state.db");
        drop(used(&file).await);
        damage(&file);
        let before = contents(folder.path());

        let error = open(&store(file.clone()), json!({})).await.expect_err(expected);

        let named = [expected, file.to_str().unwrap()].map(|part| error.message.contains(part));
        assert!(named == [true; 2] && !error.retryable, "case {index}: {error}");
        assert!(contents(folder.path()) == before, "case {index} changed the folder");
    }
}

#[tokio::test]
async fn opening_and_reading_need_no_write_lock_and_a_write_waits_for_it() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("state.db");
    let writer = used(&file).await;
    let other = edit(&file, "BEGIN IMMEDIATE; DELETE FROM kv");

    let create = kv(&writer, json!({"op": "compareAndSet", "key": "k", "value": 2}));
    let (created, ()) = tokio::join!(create, async {
        let reader = store(file.clone());
        open(&reader, json!({})).await.unwrap();
        assert!(holds_k(&reader).await);
        other.execute_batch("COMMIT").unwrap();
    });
    assert_eq!(created, Ok(json!({"wrote": true})));
}
