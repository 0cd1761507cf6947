//! A module that has been stopped stays stopped, whatever asks for it.

use serde_json::json;

use crate::harness::{Project, eventually, in_parallel};
use crate::outbound::peers::Server;

#[test]
fn calls_do_not_bring_back_a_remote_module_that_is_stopped_in_its_backoff() {
    let server = Server::answering(500);
    let project = Project::new().module("shop", &format!("url: {}", server.url));
    let host = project.up();

    for _ in 0..100 {
        host.request("POST", "/v1/modules/shop/start", "").expect(503);
        in_parallel(4, |index| match index {
            0 => host.request("POST", "/v1/modules/shop/stop", "").expect(200),
            _ => host.call("shop", "describe", json!({"typeId": "a"})),
        });
        assert_eq!(host.module("shop")["state"], "stopped");
    }
}

#[test]
fn a_stop_during_a_change_of_install_stands() {
    let settings = r#"manifest={"settings": [{"name": "base", "optional": true}]}"#;
    let project = Project::new().rogue("shop", &[settings, "if=slow:await=go"]);
    let host = project.up();
    project.rogues.open("slow");
    let change = host.send("PATCH", "/v1/modules/shop/install", r#"{"fields": {"base": "b"}}"#);
    project.rogues.wait_until_reached("go");
    project.rogues.close("slow");

    project.lf("stop shop").exits(0);
    change.response();

    assert_eq!(host.module("shop")["state"], "stopped");
}

#[test]
fn polls_calls_dependants_and_reloads_leave_a_stopped_module_alone() {
    let polling = r#"manifest={"methods": ["poll"], "poll": {"intervalSeconds": 0.01}}"#;
    let steps = [polling, r#"answer=poll:{"ok":true,"result":{"events":[]}}"#];
    let project = Project::new().config("listens: {all: {module: shop}}");
    let project = project.rogue("shop", &steps).rogue_with("top", &[], "after: [shop]");
    let host = project.up();
    eventually("the module is polled", || project.rogues.calls("shop", "poll") > 0);
    project.lf("stop shop").exits(0);

    host.call("shop", "describe", json!({"typeId": "a"})).error("module_unavailable");
    host.request("GET", "/v1/modules/shop/catalog", "").expect(503);
    let wait = r#"{"module": "shop", "recordId": "o1", "edge": "Notes"}"#;
    host.request("POST", "/v1/awaits", wait).expect(503);
    project.lf("restart top").exits(1);
    project.rewrite("shop", &steps, "callTimeout: 9s");
    project.lf("reload");
    project.lf("status").exits(0);

    project.process_start_barrier();
    assert_eq!(host.module("shop")["state"], "stopped");
    assert_eq!(project.rogues.started("shop").len(), 1);
}
