//! A door refuses what it would not act on.

use serde_json::json;

use crate::harness::{Door, Project, assert_mentions};

#[test]
fn the_kv_door_refuses_a_member_that_its_operation_does_not_take() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    for door in [Door::kv(&host, "shop"), Door::kv_route(&host.tcp, "shop")] {
        for (body, member) in [
            (json!({"op": "set", "key": "a", "value": 1, "expected": 0}), "expected: unknown"),
            (json!({"op": "set", "key": "a", "value": 1, "ttlMs": 5}), "ttlMs: unknown"),
            (json!({"op": "list", "cursor": "a"}), "cursor: unknown"),
        ] {
            assert_mentions(door.refuses(body, 400, "bad_request"), &[member]);
        }
        let unset = door.ask(json!({"op": "get", "key": "a", "prefix": null}));
        assert_eq!(unset, json!({"found": false}));
    }
}

#[test]
fn the_limits_door_refuses_a_member_that_its_operation_does_not_take() {
    let manifest = json!({"hostLimits": true, "limits": [{"scope": "module", "concurrent": 1}]});
    let project = Project::new().declaring("shop", manifest);
    let host = project.up();
    let _call = host.hold(&project, "shop", "gate");
    let door = Door::limits(&project, "shop");

    let refusal = door.refuses(json!({"op": "acquire", "cost": 5}), 400, "bad_request");
    assert_mentions(refusal, &["cost: unknown"]);
    assert_eq!(door.ask(json!({"op": "acquire"}))["outcome"], "granted");
}

#[test]
fn a_door_refuses_a_query() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let door = Door::push(&host, "shop", "emit?using=alice");
    let refusal = door.refuses(json!({"events": [{"payload": 1}]}), 400, "bad_request");
    assert_mentions(refusal, &["no query"]);
}
