//! The webhook door, once a signature is right.

use serde_json::{Value, json};

use super::{
    ALL, Hook, KEY, SIGNATURE, answers, asked, assert_duplicate, assert_processed, assert_refused,
    emit, emit_door, hex_hmac, hooked, keyed_shop, payloads, plain, reconfigure, shop, webhook_in,
    with_id,
};
use crate::harness::{Client, Endpoint, in_parallel};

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
    let status = json!({"module": "shop", "entry": "app", "url": url, "state": "open", "pending": 0, "dead": 0});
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
fn wake_keys_is_asked_of_a_delivery_without_events() {
    let project = hooked(&["preprocessInbound", "wakeKeys"], "");
    answers(&project, "preprocessInbound", r#"{"events":[]}"#);
    answers(&project, "wakeKeys", json!(["thread:1"]));

    assert_processed(Hook::at(&project.up().tcp, "store/app").signed(KEY, "7"), 0);

    assert_eq!(asked(&project, "wakeKeys"), [json!({"raw": 7})]);
}

#[test]
fn the_webhook_key_signs_for_a_manifest_without_inbound() {
    let steps = [r#"manifest={"methods":["preprocessInbound"]}"#];
    for (keys, header) in
        [("", "x-listen-fire-signature"), ("", "x-hub-signature-256"), (", header: X-Mac", "x-mac")]
    {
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
