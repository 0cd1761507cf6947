//! A module's state, through its door, the operator's route and `lf kv`.

use serde_json::{Value, json};

use crate::harness::{Door, Project, assert_mentions, in_parallel};

fn shop() -> Project {
    Project::new().rogue("shop", &[])
}

#[track_caller]
pub fn get(kv: &Door, key: &str) -> Value {
    kv.ask(json!({"op": "get", "key": key}))
}

#[track_caller]
pub fn set(kv: &Door, key: &str, value: impl Into<Value>) {
    assert_eq!(kv.ask(json!({"op": "set", "key": key, "value": value.into()})), json!({}));
}

/// Returns whether the value was written. Values are JSON text, so that their spelling reaches the
/// host.
#[track_caller]
fn swap(kv: &Door, key: &str, expected: Option<&str>, value: &str) -> bool {
    let expected = expected.map(|text| format!(r#""expected":{text},"#)).unwrap_or_default();
    let request = format!(r#"{{"op":"compareAndSet","key":"{key}",{expected}"value":{value}}}"#);
    kv.ask(request)["wrote"].as_bool().unwrap()
}

fn keys(page: &Value) -> Vec<&str> {
    page["entries"].as_array().unwrap().iter().map(|entry| entry["key"].as_str().unwrap()).collect()
}

/// Goes through all five operations, and leaves nothing behind.
pub fn exercise_kv(kv: &Door) {
    assert_eq!(get(kv, "cursor"), json!({"found": false}));
    set(kv, "cursor", json!({"page": 1}));
    assert_eq!(get(kv, "cursor"), json!({"found": true, "value": {"page": 1}}));
    assert!(!swap(kv, "cursor", Some(r#"{"page":2}"#), "3"));
    assert!(swap(kv, "cursor", Some(r#"{"page":1}"#), "null"));
    let entries = json!({"entries": [{"key": "cursor", "value": null}]});
    assert_eq!(kv.ask(json!({"op": "list"})), entries);
    for deleted in [true, false] {
        assert_eq!(kv.ask(json!({"op": "delete", "key": "cursor"})), json!({"deleted": deleted}));
    }
}

#[test]
fn the_door_and_the_route_offer_the_same_state_on_every_listener() {
    let project = shop();
    let host = project.up();
    let (door, route) = (Door::kv(&host, "shop"), Door::kv_route(&host, "shop"));

    for kv in [&door, &door.through(&host.tcp), &route, &route.through(&host.tcp)] {
        exercise_kv(kv);
    }

    set(&door, "shared", 1);
    assert_eq!(get(&route, "shared")["value"], 1);
}

#[test]
fn each_install_has_its_own_keys() {
    let project = shop().rogue("shop_a", &[]);
    let host = project.up();
    let (shop, other) = (Door::kv(&host, "shop"), Door::kv(&host, "shop_a"));
    set(&shop, "_a", "mine");
    set(&shop, "cursor", "mine");

    exercise_kv(&other);

    let posing = json!({"op": "get", "key": "cursor", "install": "shop"});
    assert_ne!(other.post(posing).json()["found"], true);
    assert_eq!(keys(&shop.ask(json!({"op": "list"}))), ["_a", "cursor"]);
}

#[test]
fn null_is_a_value_and_unset_is_not() {
    let project = shop();
    let host = project.up();
    let kv = Door::kv(&host, "shop");

    assert!(!swap(&kv, "k", Some("null"), "1"));
    assert!(swap(&kv, "k", None, "null"));
    assert_eq!(get(&kv, "k"), json!({"found": true, "value": null}));
    assert!(!swap(&kv, "k", None, "1"));
    assert!(swap(&kv, "k", Some("null"), "1"));
}

#[test]
fn values_compare_as_json() {
    let project = shop();
    let host = project.up();
    let kv = Door::kv(&host, "shop");

    for (stored, expected, equal) in [
        (r#"{"a":1,"b":[2]}"#, r#"{ "b": [2.0], "a": 1 }"#, true),
        ("100", "1e2", true),
        (r#""é""#, r#""\u00e9""#, true),
        ("1", r#""1""#, false),
        ("[1,2]", "[2,1]", false),
        (r#"{"a":null}"#, "{}", false),
        ("9007199254740993", "9007199254740992", false),
        ("123456789012345678901234567890", "123456789012345678901234567891", false),
    ] {
        kv.ask(format!(r#"{{"op":"set","key":"k","value":{stored}}}"#));
        assert_eq!(swap(&kv, "k", Some(expected), "0"), equal, "{stored} and {expected}");
    }
}

#[test]
fn a_value_keeps_its_key_order_and_every_digit() {
    let project = shop();
    let value = r#"{"z":9007199254740993,"a":[1.0,1e2],"m":123456789012345678901234567890}"#;
    project.lf(&format!("kv set shop typed '{value}'")).exits(0);
    let host = project.up();
    let kv = Door::kv(&host, "shop");
    assert!(swap(&kv, "sent", None, value));

    for key in ["typed", "sent"] {
        assert_mentions(kv.post(json!({"op": "get", "key": key})).body, &[value]);
        assert_mentions(kv.post(json!({"op": "list", "prefix": key})).body, &[value]);
        assert_eq!(project.lf(&format!("kv get shop {key}")).exits(0).stdout.trim(), value);
        assert_mentions(project.lf(&format!("kv list shop {key}")).exits(0).stdout, &[value]);
    }
}

#[test]
fn of_many_writers_that_create_one_key_one_wins() {
    let project = shop();
    let host = project.up();
    let ways = [Door::kv(&host, "shop"), Door::kv_route(&host, "shop")];

    for key in ["a", "b", "c", "d"] {
        let wrote =
            in_parallel(16, |writer| swap(&ways[writer % 2], key, None, &writer.to_string()));

        let winners: Vec<_> = (0..16).filter(|&writer| wrote[writer]).collect();
        assert_eq!(json!(winners), json!([get(&ways[0], key)["value"]]));
    }
}

#[test]
fn a_prefix_is_literal_and_pages_follow_in_key_order() {
    let project = shop();
    let host = project.up();
    let kv = Door::kv(&host, "shop");
    let all = ["A%", "a", "a%", "a%b", "a'", "a*", "a\\", "a_", "ab", "aé", "b"];
    for key in all.iter().rev() {
        set(&kv, key, 0);
    }

    assert_eq!(keys(&kv.ask(json!({"op": "list", "prefix": "a%"}))), ["a%", "a%b"]);
    for prefix in ["a'", "a*", "a\\", "a_", "aé"] {
        assert_eq!(keys(&kv.ask(json!({"op": "list", "prefix": prefix}))), [prefix]);
    }
    let mut request = json!({"op": "list", "prefix": "a", "limit": 4});
    for expected in all[1..10].chunks(4) {
        let page = kv.ask(&request);
        assert_eq!(keys(&page), expected);
        assert_eq!(page.get("next").is_some(), expected.len() == 4, "{page}");
        request["after"] = page["next"].clone();
    }
}

#[test]
fn what_is_too_large_or_malformed_is_refused_and_changes_nothing() {
    let project = shop();
    let host = project.up();
    let (key, value) = ("é".repeat(512), "v".repeat(256 * 1024 - 2));

    for kv in [Door::kv(&host, "shop"), Door::kv_route(&host, "shop")] {
        set(&kv, &key, &*value);
        assert!(swap(&kv, &key, Some(&json!(value).to_string()), &json!(value).to_string()));
        for request in [
            json!({"op": "set", "key": format!("{key}k"), "value": 1}),
            json!({"op": "get", "key": format!("{key}k")}),
            json!({"op": "set", "key": key, "value": format!("{value}v")}),
            json!({"op": "compareAndSet", "key": "new", "value": format!("{value}v")}),
        ] {
            kv.refuses(request, 413, "payload_too_large");
        }
        for request in [
            json!([]),
            json!({"op": "clear"}),
            json!({"op": "get"}),
            json!({"op": "get", "key": 1}),
            json!({"op": "set", "key": key}),
            json!({"op": "compareAndSet", "key": "new"}),
            json!({"op": "list", "limit": -1}),
        ] {
            kv.refuses(request, 400, "bad_request");
        }
        assert!(
            kv.ask(json!({"op": "list"})) == json!({"entries": [{"key": key, "value": value}]})
        );
    }
}

#[test]
fn a_door_takes_its_modules_tokens_and_the_route_takes_the_operators() {
    let project = shop().rogue("bank", &[]);
    let host = project.up();
    let (door, route) = (Door::kv(&host, "shop"), Door::kv_route(&host, "shop"));
    let (own, other) = (host.inspect("shop")["env"].take(), host.inspect("bank")["env"].take());

    exercise_kv(&door.with_token(own["MODULE_TOKEN"].as_str()));

    let neighbours = [other["LF_HOST_TOKEN"].as_str(), other["MODULE_TOKEN"].as_str()];
    for token in [None, Some("wrong"), host.token.as_deref()].into_iter().chain(neighbours) {
        door.with_token(token).refuses("not even JSON", 401, "unauthorized");
    }
    let list = json!({"op": "list"});
    route.with_token(door.client.token.as_deref()).refuses(&list, 401, "unauthorized");
    let nobody = Door { path: door.path.replace("shop", "nobody"), ..door.clone() };
    nobody.refuses(&list, 401, "unauthorized");
    Door::kv_route(&host, "nobody").post(&list).expect(404);
    route.through(&door.client).post(&list).expect(404);
}

#[test]
fn a_remote_module_opens_its_door_with_its_secret() {
    let project = Project::new().secrets("far: {module: shop, token: the-shared-secret}");
    let remotes = ["shop", "open"].map(|name| project.standalone_rogue(name, &[], &[]));
    let [shop, open] = remotes.each_ref().map(|remote| remote.line_after("listening "));
    let project = project
        .module(
            "shop",
            &format!("url: http://127.0.0.1:{shop}\nauth: {{kind: bearer, field: token}}"),
        )
        .module("open", &format!("url: http://127.0.0.1:{open}"));
    let host = project.up();
    let door = |module: &str, token| Door {
        client: host.tcp.with_token(token),
        path: format!("/api/public/adapter/{module}/kv"),
    };

    exercise_kv(&door("shop", Some("the-shared-secret")));

    for token in [None, Some(""), Some("the-shared-secret")] {
        door("open", token).refuses(json!({"op": "list"}), 401, "unauthorized");
    }
}

#[test]
fn a_module_has_its_state_while_it_starts_and_while_it_stops() {
    let restore = r#"kv={"op":"get","key":"saved"}"#;
    let save = r#"on-term=kv={"op":"set","key":"saved","value":"at exit"}"#;
    let project = Project::new().rogue("shop", &[restore, "on-term=await=stop", save]);
    let host = project.up();
    let door = Door::kv(&host, "shop");
    let down = project.spawn("down");
    project.rogues.wait_until_reached("stop");
    // A whole request goes through the door before the module makes its own.
    door.ask(json!({"op": "get", "key": "saved"}));
    project.rogues.open("stop");
    down.wait().exits(0);
    host.process.wait().exits(0);

    project.lf("call shop echo").exits(0);

    let (unset, saved) = (json!({"found": false}), json!({"found": true, "value": "at exit"}));
    assert_eq!(project.rogues.details("shop", "kv"), [unset, json!({}), saved, json!({})]);
}

fn exercise_command(project: &Project) {
    let kv = |args: &str| project.lf(&format!("kv {args}"));
    assert_eq!(kv("get shop a").exits(1).stdout, "");
    kv("cas shop a null").exits(0);
    kv("cas shop a 1").exits(1);
    kv("cas shop a 2 --expected 1").exits(1);
    kv("cas shop a -3 --expected null").exits(0);
    assert_eq!(kv("get shop a").exits(0).stdout, "-3\n");
    project.spawn("kv set shop b -").feed("{\n  \"piped\": true\n}\n").wait().exits(0);
    kv("set shop b not-json").exits(2);

    let (a, b) = (r#"{"key":"a","value":-3}"#, r#"{"key":"b","value":{"piped":true}}"#);
    assert_eq!(kv("list shop").exits(0).stdout, format!("{a}\n{b}\n"));
    assert_eq!(kv("list shop b").exits(0).stdout, format!("{b}\n"));
    assert_eq!(kv("get shop a --json").exits(0).json(), json!({"found": true, "value": -3}));
    assert_eq!(kv("cas shop a 1 --json").exits(1).json(), json!({"wrote": false}));
    assert_eq!(kv("delete shop a --json").exits(0).json(), json!({"deleted": true}));
    kv("get shop a").exits(1);

    let unknown = kv("get shpo a");
    assert!(!unknown.status.success());
    assert_mentions(unknown.stderr, &["shpo", "shop"]);
}

#[test]
fn the_command_works_through_a_host() {
    let project = shop();
    let host = project.up();

    exercise_command(&project);

    assert_eq!(get(&Door::kv(&host, "shop"), "b")["value"], json!({"piped": true}));
}

#[test]
fn the_command_works_without_a_host_and_starts_no_module() {
    let project = shop();

    exercise_command(&project);

    let created = in_parallel(4, |n| project.lf(&format!("kv cas shop race {n}")).status.code());
    let count = |code| created.iter().filter(|&&found| found == Some(code)).count();
    assert_eq!((count(0), count(1)), (1, 3));
    assert_eq!(project.rogues.started("shop"), []);
}

#[test]
fn the_command_lists_past_the_first_page() {
    let project = shop();
    let host = project.up();
    let kv = Door::kv_route(&host, "shop");
    let all: Vec<_> = (0..1024).map(|n| format!("{n:04}")).collect();
    in_parallel(16, |writer| all.iter().skip(writer).step_by(16).for_each(|key| set(&kv, key, 0)));
    assert!(kv.ask(json!({"op": "list"}))["next"].is_string());

    let listed = project.lf("kv list shop").exits(0).stdout;

    assert!(listed.lines().eq(all.iter().map(|key| json!({"key": key, "value": 0}).to_string())));
}
