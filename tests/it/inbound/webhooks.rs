//! The webhook door, once a signature is right.

use serde_json::{Value, json};

use super::{
    ALL, Hook, KEY, answers, asked, assert_duplicate, assert_processed, assert_refused, emit,
    emit_door, fails, hex_hmac, keyed_shop, payloads, reconfigure, shop, webhook_in,
};
use crate::harness::{Client, Endpoint, Project, Response, eventually, in_parallel};

const SIGNATURE: &str = "x-listen-fire-signature";

fn hooked(methods: &[&str], config: &str) -> Project {
    let inbound =
        json!({"providerKey": "store", "scheme": "remote", "deliveryId": {"header": "X-Id"}});
    keyed_shop(json!({"methods": methods, "inbound": inbound}), config)
}

fn plain(config: &str) -> Project {
    hooked(&["inspect", "preprocessInbound"], config)
}

fn with_id(hook: &Hook, id: &str, body: &str) -> Response {
    hook.post(&[(SIGNATURE, &hex_hmac(KEY, body)), ("x-id", id)], body)
}

#[test]
fn a_delivery_counts_its_events_and_reaches_every_listen() {
    let project = plain("listens: {one: {module: shop}, two: {module: shop, events: [made]}}");
    answers(&project, "preprocessInbound", "{raw}");
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");
    let body = json!({"events": [{"payload": 1}, {"payload": 2, "eventType": "made"}]});

    assert_processed(hook.signed(KEY, &body.to_string()), 2);
    assert_processed(hook.signed(KEY, r#"{"events":[]}"#), 0);

    assert_eq!(asked(&project, "preprocessInbound")[0], json!({"raw": body}));
    assert_eq!([payloads(&host, "one"), payloads(&host, "two")], [json!([1, 2]), json!([2])]);
    let url = format!("http://127.0.0.1:{}{}", host.tcp.endpoint.port(), hook.path);
    let status = json!({"module": "shop", "entry": "app", "url": url, "state": "open"});
    assert_eq!(host.status()["webhooks"], json!([status]));
}

#[test]
fn a_wrong_place_or_method_is_refused() {
    let project = plain(ALL);
    let host = project.up();
    let at = |place| Hook::at(&host.tcp, place).signed(KEY, "{}");

    assert_refused(at("elsewhere/app"), 400, "provider_mismatch");
    assert_refused(at("store/nobody"), 404, "subscription_not_found");
    assert_refused(at("elsewhere/nobody"), 404, "subscription_not_found");
    let get = Hook::at(&host.tcp, "store/app").send("GET", &[(SIGNATURE, &hex_hmac(KEY, ""))], "");
    assert!(matches!(get.status, 404 | 405), "{get:?}");
    assert_eq!(payloads(&host, "all"), json!([]));
}

#[test]
fn only_json_of_up_to_100_kb_is_read() {
    let project = plain(ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");
    let signature = hex_hmac(KEY, "1");
    let typed = |kind| hook.send("POST", &[("content-type", kind), (SIGNATURE, &signature)], "1");

    typed("Application/JSON; charset=utf-8").expect(200);
    assert_refused(typed("text/plain"), 401, "signature_invalid");
    assert_refused(typed("application/jsonp"), 401, "signature_invalid");
    hook.send("POST", &[(SIGNATURE, &signature)], "1").expect(401);
    hook.signed(KEY, &(" ".repeat(99_999) + "2")).expect(200);
    let promised = host.tcp.begin("POST", &hook.path, "content-length: 102401");
    assert_refused(promised.response(), 413, "payload_too_large");
    hook.signed(KEY, "{not json").expect(400);

    assert_eq!(payloads(&host, "all"), json!([1, 2]));
}

#[test]
fn a_module_that_cannot_read_a_delivery_has_it_sent_again() {
    let project = plain(ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");

    fails(&project, "preprocessInbound", "inner workings");
    let failed = with_id(&hook, "a", "1").expect(500);
    assert!(!failed.body.contains("inner workings"), "{failed:?}");
    answers(&project, "preprocessInbound", r#"{"events":{"payload":1}}"#);
    assert_refused(with_id(&hook, "a", "1"), 500, "internal");
    answers(&project, "preprocessInbound", r#"{"events":[{"payload":{raw}}]}"#);
    assert_processed(with_id(&hook, "a", "1"), 1);
    assert_eq!(payloads(&host, "all"), json!([1]));

    let deaf = hooked(&[], ALL);
    Hook::at(&deaf.up().tcp, "store/app").signed(KEY, "1").expect(500);
}

#[test]
fn each_delivery_gets_the_checkpoint_of_the_one_before() {
    let project = plain(ALL);
    answers(
        &project,
        "preprocessInbound",
        r#"{"events":[{"payload":1}],"checkpoint":[{checkpoint}]}"#,
    );
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");

    hook.signed(KEY, "0").expect(200);
    in_parallel(8, |n| hook.signed(KEY, &n.to_string()).expect(200));
    // An answer without a checkpoint keeps the previous checkpoint.
    answers(&project, "preprocessInbound", r#"{"events":[]}"#);
    hook.signed(KEY, "9").expect(200);
    let host = host.crash(&project);
    Hook::at(&host.tcp, "store/app").signed(KEY, "10").expect(200);

    let calls = asked(&project, "preprocessInbound");
    let depths: Vec<_> =
        calls.iter().map(|call| call["checkpoint"].to_string().matches('[').count()).collect();
    assert_eq!(calls[0].get("checkpoint"), None);
    assert_eq!(depths, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9]);
}

#[test]
fn first_deliveries_that_race_do_not_share_a_checkpoint() {
    let project = plain(ALL);
    let answer = r#"{"events":[{"payload":[{checkpoint}]}],"checkpoint":[{checkpoint}]}"#;
    answers(&project, "preprocessInbound", answer);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");

    in_parallel(4, |n| hook.signed(KEY, &n.to_string()).expect(200));

    assert_eq!(payloads(&host, "all"), json!([[null], [[null]], [[[null]]], [[[[null]]]]]));
}

#[test]
fn a_delivery_id_is_taken_once_even_across_a_crash() {
    let project = plain(ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");

    hook.post(&[(SIGNATURE, "00"), ("x-id", "a")], "0").expect(401);
    assert_processed(with_id(&hook, "a", "1"), 1);
    let racers = in_parallel(8, |_| with_id(&hook, "b", "2").expect(200).json());
    assert_eq!(racers.iter().filter(|answer| answer["duplicate"] == true).count(), 7);
    let host = host.crash(&project);
    let hook = Hook::at(&host.tcp, "store/app");
    assert_duplicate(with_id(&hook, "a", "1"));
    hook.post(&[(SIGNATURE, "00"), ("x-id", "a")], "1").expect(401);
    // Without an id, the same bytes may well be another occurrence.
    for _ in 0..2 {
        assert_processed(hook.signed(KEY, "3"), 1);
        assert_processed(with_id(&hook, "", "4"), 1);
    }

    assert_eq!(payloads(&host, "all"), json!([1, 2, 3, 4, 3, 4]));
}

#[test]
fn a_repeat_is_recognised_after_its_receipts_are_deleted() {
    let project = plain(crate::retention::CONFIG);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");
    assert_processed(with_id(&hook, "a", "1"), 1);

    crate::retention::sweep_receipts(&host);

    assert_duplicate(with_id(&hook, "a", "1"));
}

#[test]
fn a_resend_after_wake_keys_failed_retries_the_wakes_and_runs_nothing_twice() {
    for id in [&[][..], &[("x-id", "a")]] {
        let project = hooked(&["preprocessInbound", "wakeKeys"], ALL);
        fails(&project, "wakeKeys", "not now");
        let host = project.up();
        let signature = hex_hmac(KEY, "1");
        let headers = [&[(SIGNATURE, &*signature)], id].concat();
        let deliver = |listener: &Client| Hook::at(listener, "store/app").post(&headers, "1");

        for _ in 0..2 {
            deliver(&host.tcp).expect(500);
            assert_eq!(payloads(&host, "all"), json!([1]));
        }
        answers(&project, "wakeKeys", json!(["thread:1"]));
        let host = host.crash(&project);
        deliver(&host.tcp).expect(200);

        assert_eq!(asked(&project, "wakeKeys"), vec![json!({"raw": 1}); 3]);
        assert_eq!(payloads(&host, "all"), json!([1]));
    }
}

#[test]
fn wake_keys_is_asked_of_a_delivery_without_events() {
    let project = hooked(&["preprocessInbound", "wakeKeys"], "");
    answers(&project, "preprocessInbound", r#"{"events":[]}"#);
    answers(&project, "wakeKeys", json!(["thread:1"]));

    assert_processed(Hook::at(&project.up().tcp, "store/app").signed(KEY, "7"), 0);

    assert_eq!(asked(&project, "wakeKeys"), [json!({"raw": 7})]);
}

#[test]
fn a_full_store_keeps_neither_the_id_nor_the_checkpoint() {
    let project = plain(&format!("deliveries: {{maxWaiting: 1}}\n{ALL}"));
    answers(&project, "preprocessInbound", r#"{"events":[{"payload":{raw}}],"checkpoint":{raw}}"#);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");

    assert_processed(with_id(&hook, "a", "1"), 1);
    assert_refused(with_id(&hook, "b", "2"), 503, "store_full");
    host.request("POST", "/v1/listens/all/discard?state=pending", "").expect(200);
    eventually("there is room", || with_id(&hook, "b", "2").status == 200);

    assert_eq!(payloads(&host, "all"), json!([1, 2]));
    assert_eq!(asked(&project, "preprocessInbound").pop().unwrap()["checkpoint"], 1);
}

#[test]
fn the_webhook_key_signs_for_a_manifest_without_inbound() {
    let steps = [r#"manifest={"methods":["preprocessInbound"]}"#];
    for (keys, header) in [("", "x-hub-signature-256"), (", header: X-Mac", "x-mac")] {
        let webhook = format!(
            "webhook: {{signature: hmac-sha256, secretField: mac, deliveryIdHeader: X-Once{keys}}}"
        );
        let project = shop(json!({}), ALL)
            .rogue_with("shop", &steps, &webhook)
            .secrets("app: {module: shop, mac: the-right-key, webhook_secret: another-key}");
        let host = project.up();
        let deliver = |key| {
            let signature = format!("sha256={}", hex_hmac(key, "1"));
            Hook::at(&host.tcp, "shop/app").post(&[(header, &signature), ("x-once", "a")], "1")
        };

        assert_refused(deliver("another-key"), 401, "signature_invalid");
        assert_processed(deliver("the-right-key"), 1);
        assert_duplicate(deliver("the-right-key"));
    }
}

#[test]
fn a_changed_key_counts_from_the_reload() {
    let project = plain(ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");
    hook.signed(KEY, "1").expect(200);

    project.rewrite_secrets("app: {module: shop, webhook_secret: the-next-key}");
    project.lf("reload").exits(0);

    hook.signed(KEY, "2").expect(401);
    hook.signed("the-next-key", "3").expect(200);
}

#[test]
fn a_delivery_starts_a_lazy_module() {
    let manifest = json!({"methods": ["preprocessInbound"], "inbound": {"providerKey": "store", "scheme": "remote"}});
    let project = keyed_shop(json!({}), ALL).rogue_with(
        "shop",
        &[&format!("manifest={manifest}")],
        "start: lazy",
    );
    reconfigure(&project, &format!("moduleIdleTimeout: 100ms\n{ALL}"));
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");

    assert_processed(hook.signed(KEY, "1"), 1);
    host.wait_for_state("shop", "idle");
    assert_processed(hook.signed(KEY, "2"), 1);
}

#[test]
fn a_delivery_to_a_stopped_module_is_one_to_send_again() {
    let project = plain(ALL);
    let host = project.up();
    project.lf("stop shop").exits(0);

    let response = Hook::at(&host.tcp, "store/app").signed(KEY, "1");

    assert!(response.status >= 500, "{response:?}");
}

#[test]
fn the_public_listener_serves_the_doors_and_nothing_else() {
    let project = plain(&format!("publicListen: 127.0.0.1:0\n{ALL}"));
    let host = project.up();
    let url = |text: &Value| text.as_str().unwrap().parse::<http::Uri>().unwrap();
    let port = url(&host.status()["publicUrl"]).port_u16().unwrap();
    let public = Client { endpoint: Endpoint::Tcp(port), token: host.token.clone() };

    assert_ne!(port, host.tcp.endpoint.port());
    assert_eq!(url(&webhook_in(&host, "open")["url"]).port_u16(), Some(port));
    assert_processed(Hook::at(&public, "store/app").signed(KEY, "1"), 1);
    assert_eq!(emit(&emit_door(&host).through(&public), json!([{"payload": 2}])), 1);
    for (method, path) in [
        ("GET", "/v1/modules"),
        ("GET", "/v1/events"),
        ("GET", "/metrics"),
        ("POST", "/v1/modules/shop"),
        ("POST", "/v1/modules/shop/kv"),
        ("POST", "/v1/listens/all/claim"),
    ] {
        assert_ne!(host.tcp.request(method, path, "{}").status, 404, "{path}");
        public.request(method, path, "{}").expect(404);
    }
}

#[test]
fn a_bad_event_in_a_delivery_is_kept_as_dead_beside_the_good_ones() {
    let project = plain(ALL);
    answers(&project, "preprocessInbound", r#"{"events":[{"payload":{raw}},7,{"payload":1}]}"#);
    let host = project.up();
    let deep = "[".repeat(10_000) + &"]".repeat(10_000);

    assert_processed(with_id(&Hook::at(&host.tcp, "store/app"), "a", &deep), 3);

    assert_eq!(payloads(&host, "all"), json!([null, null, 1]));
    let listen = &host.status()["listens"][0];
    assert_eq!([&listen["pending"], &listen["dead"]], [1, 2]);
}
