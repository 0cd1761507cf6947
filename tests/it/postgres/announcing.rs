//! A busy writer announces sparingly, and other hosts still learn of its last write.

use lf_protocol::slots::Store;
use lf_protocol::slots::queue::{QueueChanges, Watch};
use serde_json::json;
use tokio::join;
use tokio::time::timeout;

use super::{open_store, parse, runtime};
use crate::harness::WAIT_TIMEOUT;
use crate::harness::postgres::Schema;

async fn next_changes(store: &dyn Store, cursor: &mut Option<String>) -> QueueChanges {
    let watch = store.watch(Watch { wait_ms: 600_000, after: cursor.take() });
    let changes = timeout(WAIT_TIMEOUT, watch).await.expect("nothing was announced").unwrap();
    *cursor = Some(changes.next.clone());
    changes
}

/// How many changes a cursor is past.
fn position(cursor: &Option<String>) -> u64 {
    cursor.as_ref().unwrap().rsplit('-').next().unwrap().parse().unwrap()
}

/// Returns a cursor once the store listens, which it records as a gap.
async fn start_listening(store: &dyn Store) -> Option<String> {
    let mut cursor = None;
    while next_changes(store, &mut cursor).await.missed && position(&cursor) == 0 {}
    cursor
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_watcher_looks_again_after_the_last_commit_of_each_burst() {
    const BURST: u64 = 8;
    let schema = Schema::new();
    runtime().block_on(async {
        let (writer, watcher) = (open_store(&schema).await, open_store(&schema).await);
        let mut cursor = start_listening(&*watcher).await;
        for total in (1..=30).map(|bursts| bursts * BURST) {
            let write = async {
                for id in total - BURST..total {
                    let push = json!({"id": id.to_string(), "queue": "busy", "body": ""});
                    writer.commit(parse(json!({"pushes": [push]}))).await.unwrap();
                }
            };
            let follow = async {
                let mut seen = 0;
                while seen < total {
                    assert_eq!(next_changes(&*watcher, &mut cursor).await.queues, ["busy"]);
                    seen = watcher.count().await.unwrap()[0].pending;
                }
            };
            join!(write, follow);
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn repeats_of_a_change_are_left_out_and_another_change_is_not() {
    let schema = Schema::new();
    runtime().block_on(async {
        let watcher = open_store(&schema).await;
        let mut cursor = start_listening(&*watcher).await;
        let repeats = "DO $$ BEGIN
            FOR n IN 1 .. 1000 LOOP PERFORM announce('{qbusy}'); COMMIT; END LOOP;
            PERFORM announce('{qother}');
        END $$";
        schema.query(repeats).unwrap();

        while !next_changes(&*watcher, &mut cursor).await.queues.contains(&"other".into()) {}
        assert!(position(&cursor) < 1000, "{cursor:?}");
    });
}
