//! Hosts that write at the same time: none waits for another without need, and nothing is lost,
//! doubled or let past a limit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;
use lf_protocol::slots::queue::{Commit, Committed, ItemState, ListItems, Move};
use serde_json::{Value, json};

use super::{open_store, pair, parse, runtime};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Client, Project, eventually, in_parallel};
use crate::outbound::peers::{Gate, SECRET, Shop, ok};
use crate::outbound::{EMIT, claim, emit, event, get, listed, numbers, settle};

const LISTEN: &str = "listens: {all: {module: shop}}";

/// Holds up each transaction that inserts a row which meets `condition`, until `gate` has a row.
fn stall_inserts(schema: &Schema, table: &str, condition: &str) {
    let sql = format!(
        "CREATE TABLE gate ();
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.01); END LOOP;
            RETURN NULL;
        END $$;
        CREATE TRIGGER stall AFTER INSERT ON {table} FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION stall()"
    );
    schema.query(&sql).unwrap();
}

fn wait_until_stalled(schema: &Schema, table: &str) {
    let sql = format!(
        "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE relation = '{table}'::regclass AND wait_event = 'PgSleep'"
    );
    eventually("a write stalls", || schema.query(&sql).unwrap() != "0");
}

fn open_gate(schema: &Schema) {
    schema.query("INSERT INTO gate DEFAULT VALUES").unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_slow_commit_holds_up_no_other_host_and_no_reader_passes_it() {
    let (schema, shop) = (Schema::new(), Shop::plain());
    let projects = pair(&schema, &shop, LISTEN);
    let [slow, quick] = projects.each_ref().map(Project::up);
    stall_inserts(&schema, "items", r#"position('"n":1}' IN NEW.body) > 0"#);
    let body = json!({"events": [event(1)]}).to_string();
    let stalled = slow.with_token(Some(SECRET)).send("POST", EMIT, &body);
    wait_until_stalled(&schema, "items");

    emit(&quick, [2]);
    let claimed = claim(&quick, "all", json!({}));
    assert_eq!((numbers(&claimed), settle(&quick, "all", "ack", &claimed)), (vec![2], json!(1)));

    let reader = quick.send("GET", "/v1/events?after=0", "");
    let waiters = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted
        AND classid::bigint = (lane_key(0) >> 32) & 4294967295";
    eventually("the reader waits", || schema.query(waiters).unwrap() != "0");
    open_gate(&schema);
    stalled.response().expect(202);
    assert_eq!(numbers(reader.response().json()["receipts"].as_array().unwrap()), [1, 2]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_large_batch_does_not_wait_for_its_own_hosts_slow_commit() {
    let (schema, shop) = (Schema::new(), Shop::plain());
    let project = schema.serve(shop.project(&format!("{CORE}\n{LISTEN}")));
    let host = project.up();
    stall_inserts(&schema, "items", r#"position('"n":0}' IN NEW.body) > 0"#);
    let body = json!({"events": [event(0)]}).to_string();
    let stalled = host.with_token(Some(SECRET)).send("POST", EMIT, &body);
    wait_until_stalled(&schema, "items");

    emit(&host, 1..=100);

    open_gate(&schema);
    stalled.response().expect(202);
    assert_eq!(numbers(&listed(&host, "after=0&limit=1000")), Vec::from_iter(0..=100));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn racing_hosts_take_each_event_once_and_followers_skip_none() {
    const ROUNDS: u64 = 30;
    const SENDERS: u64 = 9;
    /// In each round, all senders send the same ten events, and each sends one of its own.
    const PER_ROUND: u64 = 10 + SENDERS;
    const TOTAL: usize = (ROUNDS * PER_ROUND) as usize;
    let (schema, shop) = (Schema::new(), Shop::plain());
    let projects = [(); 3].map(|()| schema.serve(shop.project(&format!("{CORE}\n{LISTEN}"))));
    let hosts = in_parallel(3, |index| projects[index].up());
    let (accepted, acked) = (AtomicUsize::new(0), AtomicUsize::new(0));

    let send = |host: &Client, sender: u64| {
        for first in (0..ROUNDS).map(|round| round * PER_ROUND) {
            let mut batch = Vec::from_iter((first..first + 10).chain([first + 10 + sender]));
            batch.rotate_left(sender as usize);
            let keyed = |n: &u64| json!({"payload": {"n": n}, "idempotencyKey": n.to_string()});
            let body = json!({"events": Vec::from_iter(batch.iter().map(keyed))}).to_string();
            let answer = host.with_token(Some(SECRET)).request("POST", EMIT, &body).expect(202);
            accepted.fetch_add(answer.json()["accepted"].as_u64().unwrap() as usize, SeqCst);
        }
    };
    let follow = |host: &Client| {
        let (mut after, mut seen) = (json!(0), Vec::new());
        eventually("a follower has seen every event", || {
            let mut page = get(host, &format!("/v1/events?after={after}&limit=50&wait=1"));
            seen.extend(numbers(page["receipts"].as_array().unwrap()));
            after = page["next"].take();
            seen.len() >= TOTAL
        });
        assert_eq!(seen, numbers(&listed(host, "after=0&limit=1000")));
    };
    let consume = |host: &Client| {
        eventually("every event is acknowledged", || {
            let claimed = claim(host, "all", json!({"max": 20, "leaseMs": 600_000}));
            if !claimed.is_empty() {
                assert_eq!(settle(host, "all", "ack", &claimed), claimed.len());
            }
            acked.fetch_add(claimed.len(), SeqCst) >= TOTAL
        });
    };
    in_parallel(6 + SENDERS as usize, |index| match index {
        0..3 => follow(&hosts[index]),
        3..6 => consume(&hosts[index % 3]),
        _ => send(&hosts[index % 3], index as u64 - 6),
    });

    assert_eq!([accepted, acked].map(AtomicUsize::into_inner), [TOTAL; 2]);
    let done = numbers(&listed(&hosts[0], "state=done&limit=1000"));
    assert_eq!(BTreeSet::from_iter(done), BTreeSet::from_iter(0..TOTAL as u64));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn checkpoints_wakes_and_settlements_in_opposite_orders_never_deadlock() {
    const STEPS: u64 = 25;
    let schema = Schema::new();
    let wins = in_parallel(4, |host| {
        let ordered = |mut parts: Vec<Value>| {
            (host % 2 == 0).then(|| parts.reverse());
            parts
        };
        let each = |part: &dyn Fn(u32) -> Value| ordered((0..6).map(part).collect());
        let runtime = runtime();
        let store = runtime.block_on(open_store(&schema));
        let step = async |step: u64, racer: usize| {
            let mut pushes = each(
                &|n| json!({"id": format!("w{n}"), "queue": "w", "body": "", "key": n.to_string()}),
            );
            let wakes = each(&|n| json!({"queue": "w", "key": n.to_string()}));
            let waking = parse(json!({"pushes": pushes, "wakes": wakes}));
            pushes.push(json!({"id": format!("{step}/{host}/{racer}"), "queue": "steps", "body": step.to_string()}));
            let expected = step.checked_sub(1).map(|last| last.to_string());
            let swaps = each(
                &|n| json!({"install": "i", "key": n.to_string(), "expected": expected, "value": step.to_string()}),
            );
            let outcome = store.commit(parse(json!({"pushes": pushes, "swaps": swaps}))).await;

            store.commit(waking).await.unwrap();
            store
                .claim(parse(json!({"queue": "w", "max": 6, "leaseMs": 0, "mark": 1})))
                .await
                .unwrap();
            let fate = json!({"kind": "wait", "ms": 0});
            let settlements = each(&|n| json!({"id": format!("w{n}"), "mark": 1, "fate": fate}));
            store.settle(parse(json!({"queue": "w", "settlements": settlements}))).await.unwrap();
            let (from, to) = (ItemState::Pending, ItemState::Pending);
            let id = (racer > 0).then(|| format!("w{}", (host + racer) % 6));
            store.move_items(Move { queue: "w".into(), from, to, id, note: None }).await.unwrap();
            outcome.unwrap() != Committed::Conflict
        };
        let race = |number| runtime.block_on(join_all((0..4).map(|racer| step(number, racer))));
        (0..STEPS).flat_map(race).filter(|&has_won| has_won).count()
    });

    // Only the commit that moved the checkpoints has left its item.
    assert_eq!(wins.iter().sum::<usize>() as u64, STEPS);
    runtime().block_on(async {
        let store = open_store(&schema).await;
        let list = ListItems { queue: Some("steps".into()), max: 1000, ..ListItems::default() };
        let steps =
            store.list(list).await.unwrap().into_iter().map(|item| item.body.parse().unwrap());
        assert_eq!(Vec::<u64>::from_iter(steps), Vec::from_iter(0..STEPS));
        let sizes = store.count().await.unwrap();
        assert_eq!(Vec::from_iter(sizes.iter().map(|size| size.pending)), [STEPS, 6]);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn racing_batches_fill_the_store_exactly_and_a_bad_commit_fails_alone() {
    let schema = Schema::new();
    let commit = |id: String| -> Commit {
        parse(json!({"pushes": [{"id": id, "queue": "q", "body": ""}], "limit": 50}))
    };
    let outcomes = in_parallel(4, |host| {
        runtime().block_on(async {
            let store = open_store(&schema).await;
            let ids = (0..30).map(|n| format!("{host}/{n}"));
            let good = join_all(ids.map(|id| store.commit(commit(id)))).await;
            let mixed =
                ["a", "\0", "b"].map(|id| Commit { limit: None, ..commit(format!("{host}{id}")) });
            let done = |mut commit: Commit| {
                commit.pushes[0].state = ItemState::Done;
                store.commit(commit)
            };
            let mixed = join_all(mixed.map(done)).await;
            assert_eq!(Vec::from_iter(mixed.iter().map(Result::is_ok)), [true, false, true]);
            good.into_iter().filter(|outcome| *outcome.as_ref().unwrap() != Committed::Full).count()
        })
    });
    assert_eq!(outcomes.iter().sum::<usize>(), 50);
    assert_eq!(schema.query("SELECT count(*) FROM items WHERE state = 'pending'").unwrap(), "50");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn waiting_calls_share_grants_and_a_window_holds_across_hosts_and_a_crash() {
    let limits = json!([{"scope": "module", "calls": 100, "per": "1h"}]);
    let (schema, shop) = (Schema::new(), Shop::new(json!({"limits": limits})));
    let projects = pair(&schema, &shop, "");
    let [doomed, other] = projects.each_ref().map(Project::up);
    let refused = |host: &Client| {
        host.call("shop", "listEntryPoints", json!({})).json()["error"]["code"] == "rate_limited"
    };
    stall_inserts(&schema, "calls", "true");
    let first = in_parallel(41, |caller| {
        if caller == 40 {
            wait_until_stalled(&schema, "calls");
            open_gate(&schema);
        }
        caller < 40 && refused(&doomed)
    });
    assert!(!first.contains(&true));
    let grants: usize = schema.query("SELECT count(*) FROM calls").unwrap().parse().unwrap();
    assert!(grants < 40, "each call had a statement of its own");

    drop(doomed);
    let hosts = [projects[0].up(), other];
    let refusals = in_parallel(80, |caller| refused(&hosts[caller % 2]));
    assert_eq!(refusals.into_iter().filter(|&is_refused| is_refused).count(), 20);
    assert_eq!(shop.calls("listEntryPoints").len(), 100);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hosts_fill_a_cap_on_calls_at_once_and_never_pass_it() {
    let shop = Shop::new(json!({"limits": [{"scope": "module", "concurrent": 7}]}));
    let (gate, inside) = (Gate::default(), Arc::new([0, 0].map(AtomicUsize::new)));
    let (held, counts) = (gate.clone(), Arc::clone(&inside));
    shop.on("listEntryPoints", move |_, _| {
        let [now, most] = &*counts;
        most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        held.wait();
        now.fetch_sub(1, SeqCst);
        ok("[]")
    });
    let schema = Schema::new();
    let projects = pair(&schema, &shop, "");
    let hosts = projects.each_ref().map(Project::up);
    in_parallel(41, |caller| {
        if caller == 40 {
            eventually("the cap is reached", || inside[0].load(SeqCst) >= 7);
            return gate.open();
        }
        for _ in 0..5 {
            let answer = hosts[caller % 2].call("shop", "listEntryPoints", json!({})).json();
            assert_eq!(answer["result"], json!([]), "{answer}");
        }
    });
    assert_eq!(inside[1].load(SeqCst), 7);
    let held = || schema.query("SELECT count(*) FROM holds").unwrap();
    eventually("every permit is released", || held() == "0");
}
