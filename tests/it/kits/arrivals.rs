//! Listenable edges in a kit: their declarations, their methods and `ctx.arrive`.

use serde_json::{Value, json};

use super::mock::{Mock, reply};
use super::push::behind;
use super::specimen::{Direct, Kit, Served};
use crate::harness::{Project, assert_mentions};

/// The specimen, with these further declarations and the methods in `handles`.
fn declaring(kit: Kit, declared: &Value, handles: &str) -> Served {
    kit.serve(&[("SPECIMEN_DECLARES", &declared.to_string()), ("SPECIMEN_HANDLES", handles)])
}

fn manifest(served: &Served) -> Value {
    served.client.ask("manifest", json!({})).result()
}

fn arrivals(count: u64) -> Vec<Value> {
    let arrival = |n: u64| {
        let landing = json!({"fields": {"Id": 9_007_199_254_740_993 + n}});
        json!({"edge": "Books", "identity": n.to_string(), "landing": landing})
    };
    (0..count).map(arrival).collect()
}

pub fn the_later_declarations_reach_the_manifest(kit: Kit) {
    let declared = json!({
        "protocolMinor": 10,
        "resendWindowSeconds": 0,
        "subscriptionScopeKeys": ["base"],
        "positionArgs": [{"name": "site", "optionsFrom": "Sites", "label": "Site"}],
        "inbound": {
            "providerKey": "specimen", "scheme": "hmac_sha256_hex",
            "captureHeaders": ["x-topic"], "redactFields": ["token"],
        },
    });
    let manifest = manifest(&declaring(kit, &declared, ""));
    for (key, value) in declared.as_object().unwrap() {
        assert_eq!(&manifest[key], value, "{key}");
    }
}

pub fn a_minor_is_stated_only_if_it_is_needed(kit: Kit) {
    let inbound = json!({"providerKey": "p", "scheme": "hmac_sha256_hex", "captureHeaders": []});
    let of_events = json!({"poll": {"intervalSeconds": 60}, "resendWindowSeconds": 60});
    for (declared, handles, minor) in [
        (of_events, "poll,ensureEventSubscription", None),
        (json!({}), "refreshEventSubscription", Some(4)),
        (json!({"protocolMinor": 1}), "awaitKeys,refreshEventSubscription", Some(5)),
        (json!({}), "poll,awaitKeys", Some(6)),
        (json!({"inbound": inbound}), "", Some(6)),
    ] {
        let manifest = manifest(&declaring(kit, &declared, handles));
        assert_eq!(manifest["protocolMinor"].as_u64(), minor, "{declared} {handles}");
    }
}

pub fn a_bad_declaration_is_refused_at_start(kit: Kit) {
    let site = json!({"name": "site", "optionsFrom": "Sites"});
    for (key, value) in [("resendWindowSeconds", json!(-1)), ("positionArgs", json!([site, site]))]
    {
        let (project, declared) = (Project::in_folder("bare"), json!({key: value}).to_string());
        let refused = kit.spawn(&project, &[("SPECIMEN_DECLARES", &declared)]).wait().exits(1);
        assert_mentions(refused.stderr, &[key]);
    }
}

pub fn methods_go_by_edge_or_by_events(kit: Kit) {
    let handles = "poll,awaitKeys,ensureEventSubscription,refreshEventSubscription";
    let served = declaring(kit, &json!({"poll": {"intervalSeconds": 60}}), handles);
    let ask = |method, params| served.client.ask(method, params).result();

    let book =
        json!({"edge": "Books", "key": "7", "identity": "book-1", "landing": {"fields": {}}});
    let polled = ask("poll", json!({"edge": "Books", "scope": "7", "cursor": 3}));
    assert_eq!(polled, json!({"arrivals": [book], "cursor": 3}));
    let polled = ask("poll", json!({"edge": null, "checkpoint": 4}));
    assert_eq!(polled, json!({"events": [], "checkpoint": 4}));

    let heads = json!([{"recordId": "shelf"}, {"recordId": "crate"}]);
    let keys = ask("awaitKeys", json!({"edge": "Books", "heads": heads}));
    assert_eq!(keys, json!([{"key": "Books:shelf"}, {"gone": true}]));
    let error = served.client.ask("awaitKeys", json!({"edge": "Books", "heads": [{}]}));
    assert_mentions(error.error("bad_request"), &["heads[0].recordId"]);

    // The handler reads both lists of events, which a subscription by edge does not send.
    let by_edge = json!({"edge": "Books", "callbackUrl": "u", "current": {"externalId": "Books"}});
    let made =
        json!({"externalId": "Books", "secret": "s3cret", "expiresAt": "2100-01-01T00:00:00Z"});
    assert_eq!(ask("ensureEventSubscription", by_edge), made);
    let by_events = json!({"events": ["a"], "callbackUrl": "u", "current": {"events": ["b"]}});
    assert_eq!(ask("ensureEventSubscription", by_events)["externalId"], "a+b");
    let refreshed = ask("refreshEventSubscription", json!({"externalId": "Books"}));
    assert_eq!(refreshed, json!({"expiresAt": "2101-01-01T00:00:00Z"}));
}

pub fn arrivals_are_batched_and_retried_with_their_connection(kit: Kit) {
    let door = Mock::new(|seen| match seen {
        [_] => reply(503, &[], json!({"error": "store_full"})),
        _ => {
            let count = seen.last().unwrap().body["arrivals"].as_array().unwrap().len();
            reply(202, &[], json!({"accepted": count}))
        }
    });
    let (served, all) = (behind(&door, kit), arrivals(1001));
    let arrive = |params| served.client.ask("arrive", params).result();
    assert_eq!(arrive(json!({"arrivals": all, "using": "a\"b"})), 1001);
    assert_eq!(arrive(json!({"arrivals": []})), 0);
    assert_eq!(arrive(json!({"arrivals": all[..1]})), 1);

    let [first, rest] =
        [&all[..1000], &all[1000..]].map(|batch| json!({"arrivals": batch, "using": "a\"b"}));
    assert!(door.bodies() == json!([first, first, rest, {"arrivals": all[..1]}]));
    assert!(door.seen().iter().all(|request| request.path == "/api/public/adapter/specimen/wake"));
}

pub fn events_are_sent_with_their_connection(kit: Kit) {
    let door = Mock::new(|_| reply(202, &[], json!({"accepted": 1})));
    let body = json!({"events": [{"payload": 1}], "using": "larch"});

    assert_eq!(behind(&door, kit).client.ask("emitAs", body.clone()).result(), 1);

    assert!(door.bodies() == json!([body]));
}

pub fn a_real_host_takes_arrivals(kit: Kit) {
    let project = kit.installed("");
    let host = project.up();
    let arrive = |arrivals| host.call("specimen", "arrive", json!({"arrivals": arrivals}));
    let nameless = json!([{"edge": "Books", "landing": {"fields": {}}}]);
    assert_mentions(arrive(nameless).error("adapter_error"), &["arrivals[0].identity", "Books"]);
    assert_eq!(arrive(json!(arrivals(1001))).result(), 1001);
}

pub fn a_handler_sees_its_webhook_url_and_the_hosts_release(kit: Kit) {
    let served = kit.serve(&[]);
    let seen = |extra| served.client.ask_with("host", json!({}), extra).result();
    assert_eq!(seen(json!({})), json!({"inboundUrl": null, "hostRelease": null}));
    assert_eq!(
        seen(json!({"inbound": {"url": "https://lf.example/hook"}, "hostRelease": "1.2.3"})),
        json!({"inboundUrl": "https://lf.example/hook", "hostRelease": "1.2.3"})
    );
}

pub fn a_plugin_is_invalidated_at_its_door(kit: Kit) {
    let door = Mock::new(|_| reply(200, &[], json!({"result": null})));
    let served = behind(&door, kit);
    for params in [json!({"plugin": "say-hello"}), json!({"plugin": "p", "args": {"n": 1}})] {
        served.client.ask("invalidate", params.clone()).result();
        let request = door.seen().pop().unwrap();
        assert_eq!(request.body, json!({"method": "plugins.invalidate", "params": params}));
        assert_eq!(request.path, "/api/public/adapter/specimen/plugins");
        assert_eq!(request.authorization, "Bearer t0ken");
    }
}
