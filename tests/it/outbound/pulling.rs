//! An application claims receipts and settles them; an operator lists, replays and discards them.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::peers::Shop;
use super::{
    EMIT, claim, claim_next, claims_of, emit, event, get, listed, numbers, post, post_to_door,
    receipts_in, reconfigure, settle, status_of, wait_for_receipts,
};
use crate::harness::{Host, Project, Spy, assert_mentions, eventually, in_parallel};
use crate::kits::specimen::Direct;

const LISTENS: &str = "listens: {orders: {module: shop}, audit: {module: shop}}";

fn up(deliveries: &str) -> (Host, Project) {
    let project = Shop::plain().project(&format!("{LISTENS}\ndeliveries: {{{deliveries}}}"));
    (project.up(), project)
}

/// Fails every receipt of `orders` twice, which makes it dead if `retryAfter` has one delay.
fn fail_twice(host: &Host) {
    for _ in 0..2 {
        let mut receipts = claim_next(host, "orders");
        let pending = listed(host, "listen=orders&state=pending").len();
        while receipts.len() < pending {
            receipts.extend(claim_next(host, "orders"));
        }
        let mut nack = claims_of(&receipts);
        nack["error"] = "the printer is on fire".into();
        assert_eq!(post(host, "/v1/listens/orders/nack", nack)["settled"], pending);
    }
}

fn path_of(receipt: &Value) -> String {
    format!("/v1/events/{}", receipt["id"].as_str().unwrap())
}

#[test]
fn receipts_come_oldest_first_and_no_more_than_were_asked_for() {
    let (host, _project) = up("");
    emit(&host, 0..60);
    emit(&host, 60..120);

    assert_eq!(numbers(&claim(&host, "orders", json!({"max": 3}))), [0, 1, 2]);
    assert_eq!(numbers(&claim(&host, "orders", json!({}))), Vec::from_iter(3..103));
    assert_eq!(numbers(&claim(&host, "orders", json!({"max": 1000}))), Vec::from_iter(103..120));
    assert!(claim(&host, "orders", json!({})).is_empty());
    assert_eq!(numbers(&claim(&host, "audit", json!({"max": 1}))), [0]);
}

#[test]
fn a_receipt_holds_the_event_as_it_was_emitted() {
    let (host, _project) = up("");
    let event = r#"{"payload":{"z":123456789012345678901234567890,"a":1.10},"externalId":"é"}"#;
    post_to_door(&host, EMIT, format!(r#"{{"events":[{event}]}}"#));

    let answer = host.request("POST", "/v1/listens/orders/claim", "{}").expect(200);
    assert_mentions(&answer.body, &[event]);
    let receipt = &receipts_in(answer.json())[0];
    assert_eq!([&receipt["listen"], &receipt["module"]], ["orders", "shop"]);
    assert_eq!(receipt["attempts"], 1);
    receipt["receivedAt"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_mentions(host.request("GET", &path_of(receipt), "").expect(200).body, &[event]);
}

#[test]
fn claimants_at_once_each_get_receipts_of_their_own() {
    let (host, _project) = up("");
    emit(&host, 0..400);

    let terms = json!({"max": 50, "leaseMs": 600_000});
    let mut claimed = in_parallel(8, |_| numbers(&claim(&host, "orders", terms.clone()))).concat();
    claimed.sort_unstable();
    assert_eq!(claimed, Vec::from_iter(0..400));
}

#[test]
fn long_polls_end_when_events_come_or_their_time_is_up() {
    let (host, _project) = up("");
    let terms = json!({"waitMs": 60_000, "max": 1}).to_string();
    let waiting = [(); 3].map(|()| host.send("POST", "/v1/listens/orders/claim", &terms));

    let asked = Instant::now();
    assert!(claim(&host, "orders", json!({"waitMs": 200})).is_empty());
    assert!(asked.elapsed() >= Duration::from_millis(200));

    emit(&host, 0..3);
    let mut claimed = waiting.map(|poll| numbers(&receipts_in(poll.response().json())));
    claimed.sort();
    assert_eq!(claimed, [[0], [1], [2]]);
}

#[test]
fn a_long_poll_does_not_hold_up_the_end_of_the_host() {
    let project = Shop::plain().project(&format!("{LISTENS}\ndrainTimeout: 10m"));
    let host = project.up();
    let waiting = host.send("POST", "/v1/listens/orders/claim", r#"{"waitMs":60000}"#);
    claim(&host, "orders", json!({"waitMs": 100}));

    host.process.signal(Signal::SIGTERM);
    host.process.wait().exits(0);
    assert!(receipts_in(waiting.response().expect(200).json()).is_empty());
}

#[test]
fn a_lease_that_runs_out_passes_to_the_next_claim_and_the_stale_one_settles_nothing() {
    let (host, _project) = up("");
    emit(&host, [7]);
    let stale = claim(&host, "orders", json!({"leaseMs": 100}));

    let fresh = claim_next(&host, "orders");
    assert_eq!((&fresh[0]["id"], &fresh[0]["attempts"]), (&stale[0]["id"], &json!(2)));
    assert_eq!(settle(&host, "orders", "ack", &stale), 0);
    assert_eq!(settle(&host, "orders", "nack", &stale), 0);
    assert_eq!(settle(&host, "audit", "ack", &fresh), 0);
    assert_eq!(get(&host, &path_of(&fresh[0]))["state"], "pending");

    assert_eq!(settle(&host, "orders", "ack", &fresh), 1);
    assert_eq!(settle(&host, "orders", "nack", &fresh), 0);
    assert_eq!(get(&host, &path_of(&fresh[0]))["state"], "done");
}

#[test]
fn acks_and_leases_outlive_the_host() {
    let (host, project) = up("");
    emit(&host, 0..3);
    let claimed = claim(&host, "orders", json!({"max": 2, "leaseMs": 600_000}));
    assert_eq!(settle(&host, "orders", "ack", &claimed[..1]), 1);

    let host = host.crash(&project);
    assert_eq!(numbers(&claim(&host, "orders", json!({}))), [2]);
    assert_eq!(settle(&host, "orders", "ack", &claimed), 1);
    assert_eq!(numbers(&listed(&host, "state=done")), [0, 1]);
}

#[test]
fn a_nacked_receipt_backs_off_and_holds_up_no_later_one() {
    let (host, _project) = up("retryAfter: [300ms, 1h]");
    emit(&host, [0]);
    let first = claim_next(&host, "orders");
    let nacked = Instant::now();
    assert_eq!(settle(&host, "orders", "nack", &first), 1);

    let second = claim_next(&host, "orders");
    // The bound is below the delay, which has random jitter.
    assert!(nacked.elapsed() >= Duration::from_millis(200));
    assert_eq!(second[0]["attempts"], 2);
    assert_eq!(settle(&host, "orders", "nack", &second), 1);

    assert!(claim(&host, "orders", json!({"waitMs": 500})).is_empty());
    emit(&host, [1]);
    assert_eq!(numbers(&claim_next(&host, "orders")), [1]);
}

#[test]
fn a_receipt_that_keeps_failing_is_kept_as_dead_until_it_is_replayed() {
    let (host, _project) = up("retryAfter: [1ms]");
    emit(&host, 0..3);
    fail_twice(&host);

    let dead = wait_for_receipts(&host, 3, "dead", "orders");
    assert_mentions(&dead[0]["error"], &["the printer is on fire"]);
    assert!(claim(&host, "orders", json!({"waitMs": 50})).is_empty());
    let status = status_of(&host, "listens", "orders");
    assert_eq!([&status["pending"], &status["dead"]], [0, 3]);

    let waiting = host.send("POST", "/v1/listens/orders/claim", r#"{"waitMs":60000}"#);
    post(&host, &format!("{}/replay", path_of(&dead[1])), json!({}));
    let replayed = receipts_in(waiting.response().json());
    assert_eq!((numbers(&replayed), &replayed[0]["attempts"]), (vec![1], &json!(1)));
    settle(&host, "orders", "ack", &replayed);

    assert_eq!(post(&host, "/v1/listens/orders/replay", json!({}))["moved"], 2);
    assert_eq!(numbers(&claim(&host, "orders", json!({}))), [0, 2]);
    post(&host, &format!("{}/replay", path_of(&dead[1])), json!({}));
    assert_eq!(numbers(&claim(&host, "orders", json!({}))), [1]);
}

#[test]
fn discarding_settles_only_what_it_names() {
    let (host, _project) = up("retryAfter: [1ms]");
    emit(&host, 0..2);
    fail_twice(&host);
    emit(&host, 2..6);

    let held = claim(&host, "orders", json!({"max": 1}));
    post(&host, &format!("{}/discard", path_of(&held[0])), json!({}));
    assert_eq!(settle(&host, "orders", "nack", &held), 0);
    assert_eq!(post(&host, "/v1/listens/orders/discard?state=dead", json!({}))["moved"], 2);
    assert_eq!(numbers(&listed(&host, "listen=orders&state=pending")), [3, 4, 5]);
    assert_eq!(post(&host, "/v1/listens/orders/discard?state=pending", json!({}))["moved"], 3);

    assert!(claim(&host, "orders", json!({})).is_empty());
    assert_eq!(claim(&host, "audit", json!({})).len(), 6);
}

#[test]
fn a_removed_listen_keeps_its_receipts_and_gets_no_more() {
    let (host, project) = up("");
    emit(&host, 0..2);
    reconfigure(&project, "listens: {audit: {module: shop}}");
    emit(&host, [2]);

    let host = host.crash(&project);
    let status = status_of(&host, "listens", "orders");
    assert_eq!((&status["delivery"], &status["pending"]), (&json!("removed"), &json!(2)));
    let kept = claim(&host, "orders", json!({}));
    assert_eq!(numbers(&kept), [0, 1]);
    assert_eq!(settle(&host, "orders", "ack", &kept), 2);
}

#[test]
fn retention_sweeps_only_what_is_settled() {
    // 86 ms.
    let (host, _project) = up("retainDays: 0.000001, retryAfter: [1ms]");
    emit(&host, [0]);
    fail_twice(&host);
    emit(&host, 1..4);
    let claimed = claim(&host, "orders", json!({"max": 2}));
    settle(&host, "orders", "ack", &claimed[1..]);

    eventually("it is swept", || host.request("GET", &path_of(&claimed[1]), "").status == 404);
    assert_eq!(numbers(&listed(&host, "listen=orders")), [0, 1, 3]);
    assert_eq!(numbers(&listed(&host, "listen=audit")), [0, 1, 2, 3]);
}

#[test]
fn a_listing_starts_with_the_newest_and_follows_its_cursor() {
    let (host, _project) = up("");
    emit(&host, 0..5);
    let page = get(&host, "/v1/events?listen=orders&limit=2");
    let after = page["next"].to_string().replace('"', "");
    assert_eq!(numbers(&receipts_in(page)), [3, 4]);

    let tail = host.send("GET", &format!("/v1/events?listen=orders&after={after}&wait=60s"), "");
    assert!(listed(&host, &format!("listen=orders&after={after}&wait=50ms")).is_empty());
    post_to_door(&host, EMIT, json!({"events": [event(5), event(6)]}));
    assert_eq!(numbers(&receipts_in(tail.response().json())), [5, 6]);
}

#[test]
fn bad_requests_are_refused_and_claim_nothing() {
    let (host, _project) = up("");
    emit(&host, [0]);

    let bodies = [r#"{"max":0}"#, r#"{"max":1001}"#, r#"{"leaseMs":0}"#, r#"{"waitMs":-1}"#, "{"];
    for body in bodies {
        let refusal = host.request("POST", "/v1/listens/orders/claim", body);
        assert_eq!(refusal.status, 400, "{body}: {refusal:?}");
    }
    host.request("POST", "/v1/listens/orders/ack", r#"{"claims":7}"#).expect(400);
    host.request("GET", "/v1/events?state=asleep", "").expect(400);
    host.request("POST", "/v1/listens/nobody/claim", "{}").expect(404);
    host.request("GET", "/v1/events/nothing", "").expect(404);
    host.request("POST", "/v1/events/nothing/replay", "").expect(404);
    host.with_token(None).request("POST", "/v1/listens/orders/claim", "{}").expect(401);

    assert_eq!(claim(&host, "orders", json!({}))[0]["attempts"], 1);
}

#[test]
fn a_long_poll_whose_caller_has_left_claims_nothing() {
    let (host, _project) = up("");
    let terms = r#"{"waitMs":60000,"leaseMs":600000}"#;
    let waiting = host.send("POST", "/v1/listens/orders/claim", terms);
    claim(&host, "audit", json!({"waitMs": 100}));
    drop(waiting);
    claim(&host, "audit", json!({"waitMs": 100}));

    emit(&host, [0]);
    assert_eq!(numbers(&claim(&host, "orders", json!({}))), [0]);
}

#[test]
fn a_receipt_of_a_newer_format_is_shown_by_name_and_holds_back_no_other() {
    let spy = Spy::store();
    let config = "core: {store: spy}\nlistens: {new: {module: acme_crm}}";
    let project = spy.project(&[]).bundled().config(config);
    let host = project.up();
    let plant = |id: &str| {
        let push = json!({"id": id, "queue": "listen/new", "body": r#"{"version": 3}"#});
        spy.direct().ask("queue.commit", json!({"pushes": [push]})).result();
    };

    plant("alone");
    assert!(claim(&host, "new", json!({})).is_empty());
    assert_mentions(&listed(&host, "")[0]["error"], &["`alone` has events format version 3"]);

    plant("beside");
    host.call(
        "acme_crm",
        "createRecord",
        json!({"recordType": "Company", "fields": {"Name": "Vireo"}}),
    )
    .result();
    eventually("it has arrived", || status_of(&host, "listens", "new")["pending"] == 3);
    assert_eq!(claim(&host, "new", json!({})).len(), 1);
}
